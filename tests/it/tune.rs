//! `ipusim tune`, through its JSON and the scenario that it writes.

use std::path::Path;

use assert_cmd::cargo::cargo_bin_cmd;
use ipusim::{DType, Objective, Simulation, Target};
use serde_json::Value;

use crate::common::{Folder, Scenario};

fn tune(file: &Path, options: &str) -> Value {
    let mut command = cargo_bin_cmd!("ipusim");
    let done = command
        .arg("tune")
        .arg(file)
        .arg("--json")
        .args(options.split_whitespace())
        .assert()
        .success();
    serde_json::from_slice(&done.get_output().stdout).unwrap()
}

fn cycles(profile: &Value) -> u64 {
    profile["totals"]["cycles"].as_u64().unwrap()
}

fn chain() -> Scenario {
    let start =
        Scenario::default().input("x", DType::F32, &[20_000]).op("Identity", &["x"], &["t0"], "");
    (0..6).fold(start, |chain, i| {
        chain.op("Tanh", &[&format!("t{i}")], &[&format!("t{}", i + 1)], "")
    })
}

#[test]
fn a_small_space_is_searched_whole_and_no_plain_layout_does_better() {
    let scenario = Scenario::default().input("x", DType::F32, &[20, 30, 40]).op(
        "ReduceMedian",
        &["x"],
        &["y", "i"],
        "axes = [0]",
    );
    let result = tune(&Folder::new().write("median.toml", scenario.text()), "--tiles 64");
    assert_eq!(result["stopped"], "every combination was tried");
    for layout in ["auto", "linear", "order:1,2,0", "axis-last:0", "rows:0", "rows:1"] {
        let plain = scenario.load().tiles(64).layout("x", layout.parse().unwrap()).cost().unwrap();
        assert!(cycles(&result["after"]) <= plain.totals.cycles, "{layout}");
    }
}

#[test]
fn a_fixed_input_stays_and_leaving_it_is_charged() {
    let folder = Folder::new();
    let file = folder.write("chain.toml", chain().text());
    let out = folder.path("tuned.toml");
    let result = tune(&file, &format!("--tiles 64 --layout x=tile:0 --out {}", out.display()));
    let after = cycles(&result["after"]);
    assert_eq!(result["after"]["inputs"][0]["layout"], "tile:0");
    assert!(after > 19_000 && 4 * after < cycles(&result["before"]), "{after}");
    assert_eq!(
        serde_json::to_value(Simulation::load(out).unwrap().cost().unwrap()).unwrap(),
        result["after"]
    );
}

#[test]
fn spare_memory_holds_copies_of_a_table_that_share_out_its_indices() {
    let embedding = Scenario::default()
        .weight("table", DType::F16, &[8192, 64])
        .input("words", DType::I32, &[512])
        .op("Gather", &["table", "words"], &["y"], "name = \"embed\"");
    let tuning = embedding.load().tiles(64).tune(Objective::Cycles, Some(60)).unwrap();
    let plan = &tuning.changes.iter().find(|change| change.names == ["embed"]).unwrap().to;
    assert!(plan.contains("indices:") && plan.contains("resident"), "{plan}");
    assert!(2 * tuning.after.totals.cycles < tuning.before.totals.cycles);
    assert!(tuning.after.memory.fits);
}

#[test]
fn a_bounded_search_repeats_on_any_number_of_threads() {
    let folder = Folder::new();
    let file = folder.write("chain.toml", chain().text());
    let [one, two] = [1, 2]
        .map(|threads| tune(&file, &format!("--tiles 64 --evaluations 6 --threads {threads}")));
    assert_eq!(
        (&one["evaluated"], &one["stopped"]),
        (&6.into(), &"that is the limit, which --evaluations raises".into())
    );
    assert_eq!(one, two);
}

#[test]
fn each_objective_wins_on_its_own_figure() {
    let folder = Folder::new();
    // With only its last output, the chain would run in place, and be smallest where it starts.
    let file = folder.write("chain.toml", chain().outputs(&["t2", "t4", "t6"]).text());
    let after = |objective| {
        tune(&file, &format!("--tiles 16 --layout x=tile:0 --objective {objective}"))["after"]
            .take()
    };
    let [fast, quiet, small] = ["cycles", "exchange", "memory"].map(after);
    assert!(cycles(&fast) < cycles(&quiet));
    assert_eq!(quiet["totals"]["exchange_cycles"], 0);
    let peak = |profile: &Value| profile["memory"]["max_tile_bytes"].as_u64().unwrap();
    assert!(peak(&small) < peak(&quiet) && peak(&small) <= peak(&fast));
}

#[test]
fn a_search_over_several_ipus_shortens_the_clock_and_its_scenario_gives_the_same() {
    let elapsed = |profile: &Value| profile["schedule"]["elapsed_cycles"].as_u64().unwrap();
    let folder = Folder::new();
    let model = Path::new("examples/layers.toml");
    let out = folder.path("tuned.toml");
    let small =
        format!("--tiles 4 --dim width=64 --dim batch=32 --evaluations 60 --out {}", out.display());
    for options in [
        "--ipus 2",
        "--ipus 3 --shard",
        "--ipus 3 --pipeline 8",
        "--ipus 4 --pipeline 4 --replicas 2 --train sgd",
    ] {
        let result = tune(model, &format!("{small} {options}"));
        let before = elapsed(&result["before"]);
        let after = elapsed(&result["after"]);
        let last = result["changes"].as_array().unwrap().last();
        assert_eq!(
            last.map_or(before, |change| change["figures"]["cycles"].as_u64().unwrap()),
            after,
            "{options}"
        );
        assert!(after < before, "{options}: from {before} to {after}");
        assert_eq!(Simulation::load(&out).unwrap().cost().unwrap().schedule.elapsed_cycles, after);
    }
}

#[test]
fn new_layouts_do_not_spread_ops_that_were_on_one_ipu() {
    let scenario = (Scenario::default().input("x", DType::F32, &[20, 110]))
        .input("a", DType::F32, &[64, 64])
        .op("ReduceMedian", &["x"], &["y", "i"], "axes = [0]")
        .op("MatMul", &["a", "a"], &["b"], "")
        .op("Softmax", &["b"], &["c"], "")
        .op("MatMul", &["c", "a"], &["d"], "");
    let folder = Folder::new();
    let result =
        tune(&folder.write("s.toml", scenario.text()), "--ipus 2 --tiles 64 --evaluations 60");
    assert!(cycles(&result["after"]) < cycles(&result["before"]));
    assert_eq!(result["after"]["totals"]["bytes_between_ipus"], 0);
}

#[test]
fn a_saved_search_keeps_what_the_caller_changed_and_spares_its_own_files() {
    let folder = Folder::new();
    let file = folder.write("chain.toml", format!("fuse = true\n{}", chain().text()));
    let machine = Target::named("mk1").unwrap().with_tiles(8).unwrap();
    let given = Simulation::load(&file).unwrap().target(machine).fuse(false);
    assert!(given.tune(Objective::Cycles, Some(0)).is_err());
    let tuning = given.tune(Objective::Cycles, Some(usize::MAX)).unwrap();
    tuning.save(folder.path("tuned.toml")).unwrap();
    let saved = Simulation::load(folder.path("tuned.toml")).unwrap();
    assert_eq!(saved.cost().unwrap(), tuning.after);

    let again = saved.tune(Objective::Cycles, Some(1)).unwrap();
    assert!(again.save(folder.path("tuned.toml")).is_err());
    assert_eq!(given.set("target", "bow").unwrap().cost().unwrap().target.name, "bow");
}

#[test]
fn an_op_that_its_file_places_stays_there() {
    let heavy = |model: Scenario, at: usize| {
        let place = if at < 3 { "__ipu_number = 0" } else { "" };
        model.op("Tanh", &[&format!("t{at}")], &[&format!("t{}", at + 1)], place)
    };
    let model = (0..4).fold(Scenario::default().input("t0", DType::F32, &[20_000]), heavy);
    let piped = model.load().tiles(4).ipus(2).shard(true).pipeline(16);
    let after = piped.tune(Objective::Cycles, Some(20)).unwrap().after;
    let placed = after.ops.iter().filter(|op| op.op_type == "Tanh").take(3);
    assert_eq!(placed.map(|op| op.tiles).collect::<Vec<_>>(), [[0, 4]; 3]);
}
