//! What differs from one trip or micro-batch to the next: states, slices, ranges and draws.

use ipusim::{Array, DType, Simulation};

use crate::common::{Scenario, seeded};
use crate::onnx::{Message, floats, graph, integer, load, model, node, random, run, values};

fn list(name: &str, values: &[i64]) -> Message {
    node(&format!("{name} = Constant")).ints("value_ints", values)
}

/// From `x` to `y`, by a body from `old` to `new`.
fn looped(trips: i64, body: Vec<Message>) -> Vec<Message> {
    let body = graph("trip on old", body, "on new");
    vec![integer("trips", trips), node("y = Loop trips _ x").field(3, "loop").body("body", body)]
}

fn stencil(old: &str, new: &str) -> Vec<Message> {
    vec![
        list("pads", &[1, 1, 0, 0]),
        node(&format!("padded = Pad {old} pads")),
        list("top", &[0, 1]),
        list("bottom", &[64, 65]),
        list("left", &[1, 0]),
        list("right", &[65, 64]),
        node("north = Slice padded top bottom"),
        node("west = Slice padded left right"),
        node(&format!("{new} = Sum {old} north west")),
    ]
}

#[test]
fn each_trip_of_a_stencil_moves_what_one_step_does_under_the_given_layout() {
    let bytes = |nodes: Vec<Message>, layout: &str| {
        let simulation = load(model("x", graph("", nodes, "y"))).tiles(16);
        let simulation = simulation.input("x", floats(&[64, 64], &[0.0; 4096]));
        simulation.layout("x", layout.parse().unwrap()).cost().unwrap().totals.bytes_received
    };
    let mut seen = Vec::new();
    for layout in ["grid:4x4", "grid:16x1"] {
        let once = bytes(stencil("x", "y"), layout);
        // Each trip also sends its exit flag, of one byte, to the 15 other tiles.
        assert_eq!(bytes(looped(20, stencil("old", "new")), layout), 20 * (once + 15), "{layout}");
        seen.push(once);
    }
    assert!(seen[0] < seen[1], "{seen:?}");
}

fn cell() -> Simulation {
    let body = vec![node("p = MatMul old w"), node("new = Tanh p")];
    let rng = &mut seeded(1);
    let simulation = load(model("x w", graph("", looped(40, body), "y"))).tiles(4);
    simulation.input("x", random(rng, &[256, 8])).input("w", random(rng, &[8, 8]))
}

#[test]
fn a_loop_recomputes_its_body_and_gives_the_same_gradient() {
    let kept = run(&cell().grad("w"));
    let again = run(&cell().grad("w").recompute(true));
    assert_eq!(values(&kept, "grad:w"), values(&again, "grad:w"));
    let [kept, again] = [kept, again].map(|run| run.profile().memory.max_tile_bytes);
    assert!(10 * again < 7 * kept, "{again} against {kept}");
}

#[test]
fn a_placed_loop_takes_its_body_unless_a_rule_names_that() {
    let first_tile = |simulation: Simulation| {
        let ops = simulation.place("loop", "ipu:1").cost().unwrap().ops;
        ops.iter().find(|op| op.op_type == "Tanh").unwrap().tiles[0]
    };
    assert_eq!(first_tile(cell().ipus(2).place("*", "ipu:0")), 4);
    assert_eq!(first_tile(cell().ipus(2).place("Tanh", "ipu:0")), 0);
}

#[test]
fn a_slice_from_a_given_start_is_what_onnx_defines() {
    let window = Scenario::default().input("x", DType::F32, &[6]).input("i", DType::I64, &[1]);
    let window = window.op("Constant", &[], &["two"], "value_ints = [2]");
    let window =
        window.op("Add", &["i", "two"], &["e"], "").op("Slice", &["x", "i", "e"], &["y"], "");
    let window = window.load().tiles(2).input("x", floats(&[6], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]));
    for start in -9i64..9 {
        let within = |bound: i64| (if bound < 0 { bound + 6 } else { bound }).clamp(0, 6);
        let want: Vec<_> = (within(start)..within(start + 2)).map(|at| at as f32).collect();
        let given = window.clone().input("i", Array::new(&[1], &[start]).unwrap());
        assert_eq!(values(&run(&given), "y"), want, "from {start}");
    }
    let differing = window.input("x", floats(&[2, 6], &[0.0; 12])).pipeline(2);
    let refusal =
        differing.input("i", Array::new(&[2, 1], &[0i64, -2]).unwrap()).cost().unwrap_err();
    assert!(refusal.to_string().contains("its size depends on its start"), "{refusal}");
}

#[test]
fn a_loop_over_chunks_stays_a_loop_unless_its_last_chunk_is_short() {
    let chunk = [
        node("e = Add s four"),
        node("w = Slice t s e"),
        node("r = ReduceSum w"),
        node("new = Add old r"),
    ];
    let by_trip =
        [node("j = Unsqueeze trip zero"), node("s = Mul j four")].into_iter().chain(chunk.clone());
    let by_trip = node("y = Loop trips _ x").body("body", graph("trip on old", by_trip, "on new"));
    let by_state =
        node("y end = Loop trips _ x zero").body("body", graph("trip on old s", chunk, "on new e"));
    for sum in [by_trip, by_state] {
        let nodes = [integer("trips", 3), list("zero", &[0]), list("four", &[4]), sum];
        let simulation = load(model("x t", graph("", nodes, "y"))).input("x", floats(&[1], &[0.0]));
        for len in [10, 12] {
            let run = run(&simulation.clone().input("t", floats(&[len], &vec![1.0; len])));
            assert_eq!(values(&run, "y"), [len as f32]);
            let looks_up =
                |op: &ipusim::profile::OpProfile| op.op_type == "Slice" && op.counts.cycles > 0;
            assert_eq!(run.profile().ops.iter().any(looks_up), len == 12);
        }
    }
}

#[test]
fn a_range_of_fixed_size_starts_at_a_run_time_value() {
    let range = Scenario::default().input("step", DType::I64, &[]);
    let range = range.op("Constant", &[], &["five"], "value_int = 5").op(
        "Constant",
        &[],
        &["two"],
        "value_int = 2",
    );
    let range = range.op("Add", &["step", "five"], &["e"], "").op(
        "Range",
        &["step", "e", "two"],
        &["y"],
        "",
    );
    let run = run(&range.load().pipeline(2).input("step", Array::new(&[2], &[-1i64, 40]).unwrap()));
    assert_eq!(run.output("y").unwrap().to_vec::<i64>().unwrap(), [-1, 1, 3, 40, 42, 44]);
}

#[track_caller]
fn assert_all_differ(draws: &[f32], len: usize) {
    let each: Vec<_> = draws.chunks(len).collect();
    assert!(each.len() > 1);
    for (nth, draw) in each.iter().enumerate() {
        assert!(!each[..nth].contains(draw), "draw {nth} repeats an earlier one");
    }
}

#[test]
fn every_replica_and_micro_batch_has_its_own_mask_which_its_gradient_shares() {
    let dropout = Scenario::default().input("x", DType::F32, &[64]);
    let dropout =
        dropout.op("Dropout", &["x"], &["d"], "training_mode = 1").op("Abs", &["d"], &["y"], "");
    let step = dropout
        .load()
        .tiles(2)
        .replicas(2)
        .pipeline(3)
        .grad("x")
        .input("x", floats(&[6, 64], &[1.0; 384]));
    let staged =
        step.clone().ipus(4).place("Dropout", "ipu:0").place("Abs", "ipu:1").recompute(true);
    let first = run(&step);
    assert_all_differ(&values(&first, "y"), 64);
    for other in [run(&staged), first.clone()] {
        assert_eq!(values(&other, "y"), values(&first, "y"));
        assert_eq!(values(&other, "grad:x"), values(&first, "y"));
    }
}

#[test]
fn every_trip_draws_anew_and_its_gradient_sees_that_draw() {
    let body = [node("noise = RandomUniformLike old"), node("new = Mul old noise")];
    let nodes = [
        integer("trips", 3),
        node("y all = Loop trips _ x").body("body", graph("trip on old", body, "on new noise")),
    ];
    let simulation =
        load(model("x", graph("", nodes, "y all"))).input("x", floats(&[8], &[1.0; 8])).grad("x");
    for recomputes in [false, true] {
        let run = run(&simulation.clone().recompute(recomputes));
        assert_all_differ(&values(&run, "all"), 8);
        for (y, slope) in values(&run, "y").into_iter().zip(values(&run, "grad:x")) {
            assert!((y - slope).abs() < 1e-6);
        }
    }
}

#[test]
fn a_branch_and_its_gradient_are_costed_on_the_same_side() {
    let choice = node("y = If is")
        .body("then_branch", graph("", [node("a = Exp x"), node("b = Exp a")], "b"))
        .body("else_branch", graph("", [node("c = Abs x")], "c"));
    let simulation = load(model("x t", graph("", [node("is = Less t t"), choice], "y")));
    let simulation =
        simulation.input("x", floats(&[512], &[0.5; 512])).input("t", floats(&[], &[0.0]));
    let profile = simulation.grad("x").cost().unwrap();
    let runs =
        |op_type: &str| profile.ops.iter().any(|op| op.op_type == op_type && op.counts.cycles > 0);
    assert_eq!((runs("Exp"), runs("Abs")), (runs("ExpGrad"), runs("AbsGrad")));
    assert_ne!(runs("Exp"), runs("Abs"));
}
