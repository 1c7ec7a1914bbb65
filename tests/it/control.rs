//! Branches, loops, functions and recurrent layers, and models that are only partly there.

use ipusim::{Array, DType, ErrorKind, Simulation};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Folder, Scenario, pick, random_tiles, seeded};
use crate::onnx::{
    Message, floats, graph, integer, load, model, model_at, node, random, run, values,
};

/// Checks each input's gradient against a difference along a random direction.
fn check_gradients(simulation: &Simulation, inputs: &[(&str, Array)], rng: &mut Pcg64) {
    const STEP: f32 = 4e-3;
    let given = inputs
        .iter()
        .fold(simulation.clone(), |simulation, (name, x)| simulation.input(name, x.clone()));
    let gradients =
        run(&inputs.iter().fold(given.clone(), |simulation, (name, _)| simulation.grad(name)));
    for (name, x) in inputs {
        let direction = random(rng, x.shape()).to_vec::<f32>().unwrap();
        let loss = |step: f32| {
            let moved: Vec<_> = x
                .to_vec::<f32>()
                .unwrap()
                .iter()
                .zip(&direction)
                .map(|(x, d)| x + step * d)
                .collect();
            let run = given.clone().input(name, floats(x.shape(), &moved)).run().unwrap();
            run.outputs().flat_map(|(_, y)| y.to_vec::<f32>().unwrap()).map(f64::from).sum::<f64>()
        };
        let slope = ((loss(STEP) - loss(-STEP)) / f64::from(2.0 * STEP)) as f32;
        let got: f32 = values(&gradients, &format!("grad:{name}"))
            .iter()
            .zip(&direction)
            .map(|(g, d)| g * d)
            .sum();
        assert!((got - slope).abs() <= 0.02 * (1.0 + slope.abs()), "{name}: {got}, not {slope}");
    }
}

#[test]
fn a_condition_from_the_data_chooses_the_side_that_runs() {
    let branch = |op: &str| graph("", [node(&format!("r = {op} x x"))], "r");
    let choice =
        node("y = If is").body("then_branch", branch("Add")).body("else_branch", branch("Mul"));
    let nodes = [node("sum = ReduceSum x"), node("is = Less sum limit"), choice];
    let simulation =
        load(model("x limit", graph("", nodes, "y"))).input("x", floats(&[2], &[3.0, 4.0]));
    for (limit, want) in [(9.0, [6.0, 8.0]), (5.0, [9.0, 16.0])] {
        let run = run(&simulation.clone().input("limit", floats(&[], &[limit])));
        assert_eq!(values(&run, "y"), want);
        assert!(run.profile().notes.iter().any(|note| note.contains("the costlier branch")));
    }
}

#[test]
fn a_side_that_is_not_taken_does_not_run_and_the_dearer_is_costed() {
    let lookup =
        graph("", [node("at = Cast i").int("to", 7), node("found = Gather x at")], "found");
    let choice = node("y = If is")
        .body("then_branch", lookup)
        .body("else_branch", graph("", [node("no = Neg i")], "no"));
    let guarded = load(model("x i n", graph("", [node("is = Less i n"), choice], "y")));
    let guarded = guarded.input("x", floats(&[2], &[3.0, 4.0])).input("n", floats(&[], &[2.0]));
    for (i, want) in [(1.0, 4.0), (7.0, -7.0)] {
        let run = run(&guarded.clone().input("i", floats(&[], &[i])));
        assert_eq!(values(&run, "y"), [want]);
        let cycles = |op_type: &str| {
            run.profile().ops.iter().find(|op| op.op_type == op_type).unwrap().counts.cycles
        };
        assert!(cycles("Gather") > 0 && cycles("Neg") == 0);
    }
}

#[test]
fn a_branch_in_a_loop_has_a_gradient() {
    let side = |op: &str| graph("", [node("m = Mul s w"), node(&format!("r = {op} m"))], "r");
    let choice =
        node("t = If is").body("then_branch", side("Tanh")).body("else_branch", side("Sin"));
    let inner = [integer("two", 2), node("is = Less i two"), choice];
    let looped = node("y = Loop trips _ x").body("body", graph("i go s", inner, "go t"));
    let simulation = load(model("x w", graph("", [integer("trips", 4), looped], "y")));
    let mut rng = seeded(3);
    let inputs = ["x", "w"].map(|name| (name, random(&mut rng, &[5])));
    check_gradients(&simulation, &inputs, &mut rng);
}

#[test]
fn a_branch_that_is_not_taken_adds_nothing_to_a_gradient() {
    let branch = |op: &str| graph("", [node(&format!("r = {op} x"))], "r");
    let choice =
        node("y = If is").body("then_branch", branch("Sqrt")).body("else_branch", branch("Neg"));
    let nodes = [node("least = ReduceMin x"), node("is = Greater least zero"), choice];
    let simulation =
        load(model("x zero", graph("", nodes, "y"))).input("zero", floats(&[], &[0.0]));
    for (x, want) in [([-1.0, 0.0], [-1.0, -1.0]), ([1.0, 4.0], [0.5, 0.25])] {
        let run = run(&simulation.clone().input("x", floats(&[2], &x)).grad("x"));
        assert_eq!(values(&run, "grad:x"), want);
    }
    let inner = simulation.input("x", floats(&[1], &[1.0])).grad("r").cost().unwrap_err();
    assert!(inner.to_string().contains("`r` is inside `If:y`"), "{inner}");
}

#[test]
fn batch_normalisation_before_opset_14_trains_if_it_names_its_statistics() {
    let nodes = [node("y mean variance saved_mean saved_variance = BatchNormalization x s b m v")];
    let graph = graph("", nodes, "y mean variance saved_mean saved_variance");
    let mut simulation =
        load(model_at(9, "x s b m v", graph)).input("x", floats(&[2, 1], &[1.0, 5.0]));
    for (name, value) in [("s", 2.0), ("b", 1.0), ("m", 10.0), ("v", 20.0)] {
        simulation = simulation.input(name, floats(&[1], &[value]));
    }
    let got: Vec<_> =
        run(&simulation).outputs().flat_map(|(_, y)| y.to_vec::<f32>().unwrap()).collect();
    let want = [-1.0, 3.0, 9.3, 18.4, 3.0, 4.0];
    assert!(got.len() == 6 && got.iter().zip(want).all(|(a, b)| (a - b).abs() < 1e-4), "{got:?}");
}

#[test]
fn a_condition_from_a_shape_leaves_one_branch() {
    let choice = node("y = If is")
        .body("then_branch", graph("", [node("flat = Squeeze x")], "flat"))
        .body("else_branch", graph("", [node("same = Exp x")], "same"));
    let nodes = [node("n = Size x"), integer("two", 2), node("is = Equal n two"), choice];
    let run =
        run(&load(model("x", graph("", nodes, "y"))).input("x", floats(&[2, 1], &[1.0, 2.0])));
    assert_eq!((run.output("y").unwrap().shape(), run.profile().totals.cycles), (&[2][..], 0));
}

/// Each trip multiplies the state by `w`, and adds the row of `x` at its number.
fn multiplying_loop(trips: i64) -> Simulation {
    let inner = [
        node("row = Gather x i"),
        node("p = MatMul s w"),
        node("t = Add p row"),
        node("u = Neg t"),
    ];
    let looped = node("y ys = Loop trips _ first").body("body", graph("i go s", inner, "go t u"));
    load(model("x w first", graph("", [integer("trips", trips), looped], "y ys")))
}

#[test]
fn a_product_in_a_loop_starts_afresh_on_every_trip() {
    let inputs = [
        ("x", floats(&[3, 2], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0])),
        ("w", floats(&[2, 2], &[0.0, 1.0, 2.0, 0.0])),
        ("first", floats(&[2], &[1.0, -1.0])),
    ];
    let given = |trips| {
        inputs.iter().fold(multiplying_loop(trips), |simulation, (name, x)| {
            simulation.input(name, x.clone())
        })
    };
    let three = run(&given(3));
    assert_eq!(values(&three, "ys"), [2.0, -2.0, -6.0, -1.0, -6.0, -11.0]);
    assert_eq!(values(&three, "y"), [6.0, 11.0]);
    let none = run(&given(0));
    assert_eq!(
        (values(&none, "y"), none.output("ys").unwrap().shape()),
        (vec![1.0, -1.0], &[0, 2][..])
    );
    check_gradients(&multiplying_loop(3), &inputs, &mut seeded(1));
}

#[test]
fn a_loop_whose_state_grows_or_that_counts_to_its_end_is_unrolled() {
    let inner =
        [node("t = Concat s x").int("axis", 0), integer("last", 2), node("on = Less i last")];
    let start = [integer("one", 1), node("start = Cast one").int("to", 9)];
    let looped = node("y = Loop _ start x").body("body", graph("i go s", inner, "on t"));
    let simulation = load(model("x", graph("", start.into_iter().chain([looped]), "y")));
    assert_eq!(values(&run(&simulation.input("x", floats(&[1], &[7.0]))), "y"), [7.0; 4]);
}

#[test]
fn scans_within_a_scan_have_gradients() {
    let inner = graph("s e", [node("m = Mul s e"), node("n = Add m k"), node("t = Tanh n")], "t m");
    let scan = |text: &str, body| node(text).int("num_scan_inputs", 1).body("body", body);
    let inner = scan("last all = Scan a row", inner).ints("scan_input_directions", &[1]);
    let outer = graph("a row", [node("k = Sigmoid w"), inner], "last all");
    let outer = scan("y ys = Scan first x", outer)
        .ints("scan_output_axes", &[1])
        .ints("scan_output_directions", &[1]);
    let mut rng = seeded(2);
    let inputs = [("x", &[3, 4, 5][..]), ("first", &[5]), ("w", &[5])]
        .map(|(name, shape)| (name, random(&mut rng, shape)));
    check_gradients(&load(model("x first w", graph("", [outer], "y ys"))), &inputs, &mut rng);
}

#[test]
fn each_call_of_a_function_has_its_own_attributes_and_names() {
    let factor = node("t = Constant").attribute("value_int", 2, Message::default().field(21, "k"));
    let nodes = [factor, node("f = CastLike t a"), node("b = Mul a f")];
    let function = Message::default()
        .field(1, "Scale")
        .field(10, "own")
        .field(4, "a")
        .field(5, "b")
        .each(7, nodes);
    let calls = [
        node("t = own.Scale x").int("k", 3),
        node("u = own.Scale t").int("k", 5),
        node("y = Sub u t"),
    ];
    let simulation = load(model("x", graph("", calls, "y")).field(25, function));
    assert_eq!(values(&run(&simulation.input("x", floats(&[2], &[1.0, 2.0]))), "y"), [12.0, 24.0]);

    let endless = Message::default()
        .field(1, "F")
        .field(10, "own")
        .field(4, "a")
        .field(5, "b")
        .field(7, node("b = own.F a"));
    let file = model("x", graph("", [node("y = own.F x")], "y")).field(25, endless);
    assert_eq!(
        Simulation::load(Folder::new().write("endless.onnx", file)).unwrap_err().kind(),
        ErrorKind::Limit
    );
}

#[test]
fn a_slice_from_a_run_time_start_costs_the_same_for_any() {
    let nodes = [
        node("start = ArgMax x"),
        node("two = Constant").ints("value_ints", &[2]),
        node("end = Add start two"),
        node("y = Slice t start end"),
    ];
    let table = floats(&[4], &[5.0, 6.0, 7.0, 8.0]);
    let simulation = load(model("x t", graph("", nodes, "y"))).input("t", table);
    let at = |x: [f32; 4]| simulation.clone().input("x", floats(&[4], &x));
    let early = run(&at([1.0, 0.0, 0.0, 0.0]));
    let late = run(&at([0.0, 0.0, 1.0, 0.0]));
    assert_eq!((values(&early, "y"), values(&late, "y")), (vec![5.0, 6.0], vec![7.0, 8.0]));
    assert_eq!(early.profile(), late.profile());
    assert!(
        at([0.0, 0.0, 0.0, 1.0])
            .run()
            .unwrap_err()
            .to_string()
            .contains("its size depends on values")
    );
}

#[test]
fn one_refusal_lists_all_that_is_unsupported_and_offers_a_cut() {
    let inner = graph("", [node("d = Det h")], "d");
    let choice = node("z = If is").body("then_branch", inner.clone()).body("else_branch", inner);
    let nodes =
        [node("h = Relu x"), node("n = NonZero h"), node("is = Cast n").int("to", 9), choice];
    let simulation = load(model("x", graph("", nodes, "z"))).input("x", floats(&[1], &[-1.0]));
    let said = simulation.cost().unwrap_err().to_string();
    assert!(
        ["Det (", "NonZero (", "depends on values", "--output h"]
            .iter()
            .all(|phrase| said.contains(phrase)),
        "{said}"
    );
    assert_eq!(values(&run(&simulation.output("h")), "h"), [0.0]);
}

#[test]
fn weights_that_are_absent_are_costed_and_those_in_a_hub_cache_are_read() {
    let location = Message::default().field(1, "location").field(2, "w.bin");
    let weight = Message::default()
        .number(1, 2)
        .number(2, 1)
        .field(8, "w")
        .field(13, location)
        .number(14, 1);
    let file = model("x", graph("", [node("y = Mul x w")], "y").field(5, weight));
    let folder = Folder::new();
    let open = |name: &str| {
        Simulation::load(folder.path(name)).unwrap().input("x", floats(&[2], &[2.0, 3.0]))
    };
    folder.write("blob", file);
    let absent = open("blob");
    assert!(absent.run().unwrap_err().to_string().contains("w.bin"));
    #[cfg(unix)]
    {
        folder.write("data", [4f32, 5.0].map(f32::to_le_bytes).concat());
        std::fs::create_dir(folder.path("snapshot")).unwrap();
        std::os::unix::fs::symlink("../blob", folder.path("snapshot/model.onnx")).unwrap();
        std::os::unix::fs::symlink("../data", folder.path("snapshot/w.bin")).unwrap();
        let linked = run(&open("snapshot/model.onnx"));
        assert_eq!(
            (values(&linked, "y"), linked.profile()),
            (vec![8.0, 15.0], &absent.cost().unwrap())
        );
        let loaded = open("snapshot/model.onnx");
        folder.write("data", [0; 12]);
        assert!(loaded.run().unwrap_err().to_string().contains("has changed since"));
    }
}

/// One row of one direction of a layer, a unit at a time. It gives the hidden state after each step.
fn plain_layer(
    cell: &str,
    resets_after: bool,
    rows: &[&[f32]],
    [w, r, b]: [&[f32]; 3],
    first: &[f32],
) -> Vec<Vec<f32>> {
    let size = first.len();
    let sigmoid = |x: f32| 1.0 / (1.0 + (-x).exp());
    let dot = |weights: &[f32], unit: usize, x: &[f32]| -> f32 {
        weights[unit * x.len()..].iter().zip(x).map(|(w, x)| w * x).sum()
    };
    let mut hidden = first.to_vec();
    let mut memory = vec![0.0; size];
    let mut all = Vec::new();
    for x in rows {
        let given = |unit: usize| dot(w, unit, x) + b[unit];
        let own = |unit: usize, hidden: &[f32]| dot(r, unit, hidden) + b[b.len() / 2 + unit];
        let sum = |gate: usize, at: usize| given(gate * size + at) + own(gate * size + at, &hidden);
        let next = |at: usize| match cell {
            "RNN" => sum(0, at).tanh(),
            "GRU" => {
                let reset: Vec<_> = (0..size).map(|at| sigmoid(sum(1, at)) * hidden[at]).collect();
                let unit = 2 * size + at;
                let kept = if resets_after {
                    sigmoid(sum(1, at)) * own(unit, &hidden)
                } else {
                    own(unit, &reset)
                };
                (1.0 - sigmoid(sum(0, at))) * (given(unit) + kept).tanh()
                    + sigmoid(sum(0, at)) * hidden[at]
            }
            _ => {
                memory[at] =
                    sigmoid(sum(2, at)) * memory[at] + sigmoid(sum(0, at)) * sum(3, at).tanh();
                sigmoid(sum(1, at)) * memory[at].tanh()
            }
        };
        hidden = (0..size).map(next).collect();
        all.push(hidden.clone());
    }
    all
}

#[test]
fn recurrent_layers_match_plain_loops_in_both_directions() {
    let mut rng = seeded(3);
    for (cell, gates, resets_after) in
        [("RNN", 1, false), ("GRU", 3, false), ("GRU", 3, true), ("LSTM", 4, false)]
    {
        let [steps, batch, features, size] = [(); 4].map(|()| pick(&mut rng, &[2, 3, 5]));
        let shapes = [
            ("x", vec![steps, batch, features]),
            ("w", vec![2, gates * size, features]),
            ("r", vec![2, gates * size, size]),
            ("b", vec![2, 2 * gates * size]),
            ("first", vec![2, batch, size]),
        ];
        let lengths: Vec<_> = (0..batch).map(|_| rng.random_range(1..=steps as i32)).collect();
        let scenario = shapes.iter().fold(Scenario::default(), |scenario, (name, shape)| {
            scenario.input(name, DType::F32, shape)
        });
        let extra = if resets_after { "\nlinear_before_reset = 1" } else { "" };
        let names = ["x", "w", "r", "b", "lengths", "first"];
        let scenario = scenario.input("lengths", DType::I32, &[batch]).op(
            cell,
            &names,
            &["y", "h"],
            &format!("direction = 'bidirectional'{extra}"),
        );
        let simulation = scenario
            .load()
            .tiles(random_tiles(&mut rng))
            .input("lengths", Array::new(&[batch], &lengths).unwrap());
        let inputs = shapes.map(|(name, shape)| (name, random(&mut rng, &shape)));
        let got = values(
            &run(&inputs.iter().fold(simulation.clone(), |simulation, (name, x)| {
                simulation.input(name, x.clone())
            })),
            "y",
        );
        let [x, w, r, b, first] =
            inputs.each_ref().map(|(_, array)| array.to_vec::<f32>().unwrap());
        let mut want = vec![0.0; got.len()];
        for (direction, row) in
            (0..2).flat_map(|direction| (0..batch).map(move |row| (direction, row)))
        {
            let mut times: Vec<_> = (0..lengths[row] as usize).collect();
            if direction == 1 {
                times.reverse();
            }
            let rows: Vec<_> = times
                .iter()
                .map(|time| &x[(time * batch + row) * features..][..features])
                .collect();
            let weights = [&w, &r, &b].map(|all| all.chunks(all.len() / 2).nth(direction).unwrap());
            let all = plain_layer(
                cell,
                resets_after,
                &rows,
                weights,
                &first[(direction * batch + row) * size..][..size],
            );
            for (time, hidden) in times.into_iter().zip(all) {
                want[((time * 2 + direction) * batch + row) * size..][..size]
                    .copy_from_slice(&hidden);
            }
        }
        assert!(
            got.iter().zip(&want).all(|(got, want)| (got - want).abs() < 1e-5),
            "{cell}: {got:?}, not {want:?}"
        );
        check_gradients(&simulation, &inputs, &mut rng);
    }
}

/// Each trip negates `a`, swaps `b` with `c`, and leaves `d` as it is.
fn carrying_loop(trips: i64, len: usize) -> Simulation {
    let body = graph("i go p q r s", [node("n = Neg p")], "go n r q s");
    let looped = node("w x y z = Loop trips _ a b c d").body("body", body);
    let mut simulation =
        load(model("a b c d", graph("", [integer("trips", trips), looped], "w x y z")));
    for (name, value) in [("a", 1.0), ("b", 2.0), ("c", 3.0), ("d", 4.0)] {
        simulation = simulation.input(name, floats(&[len], &vec![value; len]));
    }
    simulation
}

#[test]
fn a_loop_carries_the_same_values_with_its_copies_and_in_place() {
    for (trips, want) in [(3, [-1.0, 3.0, 2.0, 4.0]), (4, [1.0, 2.0, 3.0, 4.0])] {
        for plan in ["auto", "in-place"] {
            let run = run(&carrying_loop(trips, 100).plan("Loop", plan));
            assert_eq!(["w", "x", "y", "z"].map(|name| values(&run, name)), want.map(|x| [x; 100]));
        }
    }
}

#[test]
fn a_trip_copies_every_state_twice_unless_it_runs_in_place() {
    // What a trip's own steps gain when each state grows by 8,000 bytes on one tile, at 8 bytes a cycle.
    let growth = |plan: &str| {
        let cycles = |trips, len| {
            let profile = carrying_loop(trips, len).tiles(1).plan("Loop", plan).cost().unwrap();
            profile.ops.iter().find(|op| op.op_type == "Loop").unwrap().counts.cycles
        };
        (cycles(3, 4000) - cycles(2, 4000)) - (cycles(3, 2000) - cycles(2, 2000))
    };
    assert_eq!(growth("auto"), 2 * 4 * 1000);
    assert_eq!(growth("in-place"), 3 * 1000);
}

#[test]
fn only_a_trip_of_popart_s_loop_tells_every_tile_whether_to_go_on() {
    let received = |plan: &str| {
        let mut simulation = carrying_loop(10, 6).tiles(5).plan("Loop", plan);
        for name in ["a", "b", "c", "d"] {
            simulation = simulation.layout(name, "tile:0".parse().unwrap());
        }
        simulation.cost().unwrap().totals.bytes_received
    };
    assert_eq!([received("auto"), received("in-place")], [10 * 4, 0]);
}

#[test]
fn tune_runs_a_loop_in_place_unless_it_must_keep_to_the_vendor_s_plans() {
    let is_in_place = |simulation: Simulation| {
        let tuning = simulation.tune(ipusim::Objective::Cycles, None).unwrap();
        tuning.changes.iter().any(|change| change.to == "in-place")
    };
    assert!(is_in_place(carrying_loop(50, 3000)));
    assert!(!is_in_place(carrying_loop(50, 3000).vendor(true)));
}
