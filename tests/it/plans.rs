//! Plans, patterns and layout files: what users fix by hand, and what a search fixes for them.

use ipusim::DType::{F16, F32};
use ipusim::{Array, ChangeKind, Layout, Objective, Run, Simulation};
use rand::RngExt;

use crate::common::{Folder, Scenario, pick, seeded};

/// Equal layers, in each of which two products read one tensor and a convolution has a bias.
fn layers(count: usize, dtype: ipusim::DType) -> Scenario {
    let start = Scenario::default().input("t0", dtype, &[2, 16, 6, 24]);
    (0..count).fold(start, |model, at| {
        let names = ["t", "q", "k", "s", "wq", "wk", "w", "b"].map(|name| format!("{name}{at}"));
        let [x, q, k, s, wq, wk, w, b] = names.each_ref().map(String::as_str);
        let y = format!("t{}", at + 1);
        let name = |op: &str| format!("name = '/layer.{at}/{op}'");
        (model.weight(wq, dtype, &[24, 24]).weight(wk, dtype, &[24, 24]))
            .weight(w, dtype, &[16, 16, 3, 3])
            .weight(b, dtype, &[16])
            .op("MatMul", &[x, wq], &[q], &name("q"))
            .op("MatMul", &[x, wk], &[k], &name("k"))
            .op("Add", &[q, k], &[s], &name("sum"))
            .op("Conv", &[s, w, b], &[&y], &(name("conv") + "\npads = [1, 1, 1, 1]"))
    })
}

fn assert_alike(got: &Run, want: &Run, case: &str) {
    let [got, want] = [got, want].map(|run| {
        let (_, last) = run.outputs().last().unwrap();
        last.to_vec::<f32>().unwrap()
    });
    let scale = want.iter().fold(0.0, |most, value| value.abs().max(most));
    assert!(got.iter().zip(&want).all(|(a, b)| (a - b).abs() <= 1e-5 * scale), "{case}");
}

fn refusal(simulation: Simulation) -> String {
    simulation.cost().unwrap_err().to_string()
}

#[test]
fn no_plan_changes_a_value_and_each_costs_the_same_without_values() {
    let mut rng = seeded(1);
    let model = layers(2, F32).load().tiles(24);
    let want = model.clone().tiles(1).run().unwrap();
    let splits =
        ["auto", "whole", "share:0.001", "rows:2,columns:2,near:rows", "inner:2,taps0:3,out1:4"];
    let passes =
        ["out0:2,passes:3,serial:out0", "out1:6,passes:2", "rows:2,passes:2,serial:columns"];
    for split in splits.into_iter().chain(passes) {
        let conv = format!("{split}{}", pick(&mut rng, &[",seeded", ",seeded,resident"]));
        let planned =
            model.clone().plan("Conv", &conv).plan("/layer.*/[qk]", "rows:8,inner:3,resident");
        let planned = planned.plan("Add", &format!("follow:{}", rng.random_range(0..2)));
        let run = planned.run().unwrap();
        assert_alike(&run, &want, &conv);
        assert_eq!(*run.profile(), planned.cost().unwrap());
    }
}

#[test]
fn what_stays_on_the_tiles_is_not_received_and_takes_memory() {
    let model = layers(1, F32).outputs(&["s0"]);
    let [plain, kept] = ["rows:8", "rows:8,resident"]
        .map(|plan| model.load().tiles(8).plan("MatMul", plan).cost().unwrap());
    let received = |profile: &ipusim::Profile, op| profile.op(op).unwrap().counts.bytes_received;
    assert_eq!(received(&plain, "/layer.0/k"), 7 * 24 * 24 * 4);
    assert_eq!(kept.totals.bytes_received, 0);
    let copies =
        kept.memory.peak.largest.iter().find(|held| held.name.contains("resident")).unwrap();
    assert_eq!(copies.bytes, 2 * 24 * 24 * 4);

    let shared = model.load().tiles(3).plan("MatMul", "columns:3,resident").cost().unwrap();
    assert_eq!(["/layer.0/q", "/layer.0/k"].map(|op| received(&shared, op)), [2 * 4608 * 4, 0]);
}

#[test]
fn a_trained_weight_is_never_resident() {
    let step = layers(1, F32).load().tiles(8).train("sgd").pipeline(2);
    assert!(refusal(step.clone().plan("/layer.0/q", "resident")).contains("not trained"));
    let cost = |plan| step.clone().plan("/layer.0/q", plan).cost().unwrap().totals;
    assert_eq!(cost("rows:8,resident"), cost("rows:8"));
}

#[test]
fn a_wrong_plan_names_its_cause() {
    for (ops, plan, cause) in [
        ("MatMul", "rows:9", "9 blocks, but the op has 8 tiles"),
        ("MatMul", "columns:4", "at most 3"),
        ("MatMul", "colums:2", "did you mean `columns`"),
        ("MatMul", "rows:2,rows:2", "twice"),
        ("MatMul", "rows:0", "a number from 1"),
        ("MatMul", "inner:2,passes:2,serial:rows", "only cut `inner`"),
        ("MatMul", "passes:2", "numbers of parts"),
        ("MatMul", "residnet", "did you mean `resident`"),
        ("MatMul", "seeded", "with a bias"),
        ("Add", "rows:2", "only products"),
        ("Add", "follow:2", "`follow` takes"),
        ("/layer.7/*", "auto", "no op"),
    ] {
        let message = refusal(layers(1, F32).load().tiles(8).plan(ops, plan));
        assert!(message.contains(cause) && message.contains(plan), "{message}");
    }
}

#[test]
fn the_narrower_pattern_wins_and_a_tie_is_refused() {
    let model = layers(2, F32).load().tiles(8);
    let tiles = |simulation: Simulation| {
        let inputs = simulation.cost().unwrap().inputs;
        ["wq0", "wq1", "wk0"]
            .map(|name| inputs.iter().find(|input| input.name == name).unwrap().tiles_used)
    };
    let laid = |simulation: Simulation, name, layout: &str| {
        simulation.layout(name, layout.parse().unwrap())
    };
    let nested =
        laid(laid(laid(model.clone(), "w[qk]*", "grid:2x1"), "wq*", "grid:3x1"), "wq1", "tile:0");
    assert_eq!(tiles(nested), [3, 1, 2]);
    assert!(
        refusal(laid(laid(model, "wq*", "tile:0"), "w?0", "tile:1"))
            .contains("overlap and disagree")
    );
}

#[test]
fn a_layout_file_is_read_as_people_save_it_and_refused_by_its_element() {
    let folder = Folder::new();
    let copy = Scenario::default().input("x", F32, &[2, 4]).op("Relu", &["x"], &["y"], "");
    let with = |text: &str| {
        folder.write("x.JSON", text);
        let scenario = format!("{}\n[layouts]\nx = 'File: x.JSON'", copy.text());
        Simulation::load(folder.write("s.toml", scenario)).unwrap().tiles(3)
    };
    let given =
        Layout::from_tiles(&Array::new(&[2, 4], &[2, 2, 0, 0, 0, 2, 2, 2]).unwrap()).unwrap();
    let from_file = with("\u{feff}[[[2,5]],\r\n [], [[5.0, 8e0], [0,2], [3,3]]]").cost().unwrap();
    assert_eq!(from_file.tiles, copy.load().tiles(3).layout("x", given).cost().unwrap().tiles);
    for (text, cause) in [
        ("[[[0,5]],[[4,8]]]", "element 4 is on tiles 0 and 1"),
        ("[[[0,3],[4,8]]]", "element 3 is on no tile"),
        ("[[[0,7]]]", "element 7 is on no tile"),
        ("[[[0,9]]]", "element 8"),
        ("[[],[],[],[[0,8]]]", "on tile 3"),
        ("[[[0,7.5]]]", "7.5 is not a whole number"),
        ("[[[-1,8]]]", "-1 is not a whole number"),
        ("[[0,8]]", "[begin, end] pairs"),
    ] {
        let message = refusal(with(text));
        assert!(message.contains(cause) && message.contains("x.JSON"), "{message}");
    }
}

#[test]
fn equal_layers_decide_together_and_the_savings_add_up() {
    let model = layers(4, F32).load().tiles(32);
    let tuning = model.tune(Objective::Cycles, Some(120)).unwrap();
    let [before, after] = [&tuning.before, &tuning.after].map(|run| run.totals.cycles);
    assert!(tuning.lower_bound.cycles < after && 10 * after < 9 * before, "{after} from {before}");
    assert_eq!(
        tuning.changes.iter().map(|change| change.saved).sum::<i64>(),
        (before - after) as i64
    );
    assert!(
        tuning
            .changes
            .iter()
            .any(|change| change.kind == ChangeKind::Plan && change.layer == "/layer.*")
    );
    assert_alike(&tuning.tuned.run().unwrap(), &model.run().unwrap(), "tuned");
}

#[test]
fn a_model_that_does_not_fit_is_first_made_to() {
    let product = Scenario::default().input("x", F16, &[256, 256]).weight("w", F16, &[256, 256]);
    let product = product.op("MatMul", &["x", "w"], &["y"], "");
    let peak = product.load().tiles(16).cost().unwrap().memory.max_tile_bytes;
    let folder = Folder::new();
    let target = format!("base = 'mk2'\ntile_bytes = {}\nmemory_share = 1.0", peak - 1024);
    let target = ipusim::Target::load(folder.write("small.toml", target)).unwrap();
    let tuning = product.load().target(target).tiles(16).tune(Objective::Cycles, Some(40)).unwrap();
    assert!(!tuning.before.memory.fits && tuning.after.memory.fits);
}

#[test]
fn a_pool_refuses_a_memory_share() {
    let x = Scenario::default().input("x", F32, &[1, 4, 8, 8]);
    let pool = x.op("MaxPool", &["x"], &["y"], "kernel_shape = [2, 2]").load();
    assert!(refusal(pool.plan("MaxPool", "share:0.1")).contains("products and lookups"));
}

#[test]
fn a_glob_chooses_the_algorithm_of_what_is_computed_again() {
    let start = Scenario::default().input("t0", F32, &[4, 64]);
    let model = (0..9).fold(start, |model, at| {
        let [x, sorted, order, y] =
            [format!("t{at}"), format!("s{at}"), format!("i{at}"), format!("t{}", at + 1)];
        let sort = model.op("Sort", &[&x], &[&sorted, &order], &format!("name = '/{at}/sort'"));
        sort.op("Tanh", &[&sorted], &[&y], "")
    });
    let backward = model.outputs(&["t9"]).load().tiles(4).grad("t0").recompute(true);
    let profile = backward.algorithm("*/sort", "bitonic").cost().unwrap();
    let sorts: Vec<_> = profile.ops.iter().filter(|op| op.op_type == "Sort").collect();
    assert!(sorts.len() > 9 && sorts.iter().all(|op| op.algorithm.as_deref() == Some("bitonic")));
}

/// A convolution rearranges its operands in steps of their own, unless it is resident.
#[test]
fn a_resident_plan_takes_no_costs_from_a_run_without_it() {
    let model = || {
        let scenario = Scenario::default()
            .input("x", F16, &[1, 64, 28, 28])
            .weight("w", F16, &[256, 64, 1, 1])
            .op("Relu", &["x"], &["h"], "")
            .op("Conv", &["h", "w"], &["y"], "");
        scenario.load().layout("x", "linear".parse().unwrap())
    };
    let used = model();
    let plain = used.cost().unwrap();
    let resident = model().plan("Conv", "resident").cost().unwrap();
    assert!(plain.totals.supersteps > resident.totals.supersteps);
    assert_eq!(used.plan("Conv", "resident").cost().unwrap(), resident);
}
