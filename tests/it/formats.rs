//! Files that users have stored must open in every later release. The samples in `formats/` are never
//! regenerated: a new version of a format adds new ones.

use std::collections::BTreeMap;

use assert_cmd::cargo::cargo_bin_cmd;
use ipusim::{Simulation, Target};
use serde_json::Value;

use crate::common::Folder;

fn sample(name: &str) -> String {
    format!("{}/tests/formats/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn stored(name: &str) -> String {
    std::fs::read_to_string(sample(name)).unwrap()
}

/// What a command prints when it is run beside the samples.
fn printed(arguments: &str) -> String {
    let output =
        cargo_bin_cmd!("ipusim").args(arguments.split(' ')).current_dir(sample("")).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

/// Every key of `then` is still there, with a value of the same type.
fn assert_keeps(now: &Value, then: &Value, path: &str) {
    assert_eq!(std::mem::discriminant(now), std::mem::discriminant(then), "{path}");
    for (key, value) in then.as_object().into_iter().flatten() {
        assert_keeps(&now[key], value, &format!("{path}.{key}"));
    }
    if let Some(first) = then.get(0) {
        assert_keeps(&now[0], first, path);
    }
}

#[test]
fn a_scenario_with_every_key_runs_on_its_target_file() {
    let run = Simulation::load(sample("scenario.toml")).unwrap().run().unwrap();
    assert_eq!(run.output("indices").unwrap().to_vec::<i32>().unwrap(), [1, 2, 0, 0, 2, 1]);
    assert_eq!(run.output("grad:x").unwrap().to_vec::<f32>().unwrap(), [1.0; 6]);
    let target = &run.profile().target;
    assert_eq!((&*target.name, target.total_tiles, target.tile_bytes), ("sample", 8, 65536));
}

#[test]
fn a_scenario_with_places_runs_there_and_keeps_its_keys() {
    let run = Simulation::load(sample("placed.toml")).unwrap().run().unwrap();
    assert_eq!(run.output("y").unwrap().to_vec::<i32>().unwrap(), [-1, -3, -6]);
    assert_eq!(run.profile().ops.iter().map(|op| op.tiles).collect::<Vec<_>>(), [[0, 4], [5, 8]]);
    let then = serde_json::from_str(&stored("placed.json")).unwrap();
    assert_keeps(&serde_json::to_value(run.profile()).unwrap(), &then, "profile");
}

#[test]
fn a_scenario_that_is_cut_has_a_weight_and_bf16_and_u64() {
    let run = Simulation::load(sample("cut.toml")).unwrap().run().unwrap();
    let y = run.output("y").unwrap().to_vec::<ipusim::bf16>().unwrap();
    assert_eq!(y, [3.0, 196_608.0].map(ipusim::bf16::from_f32));
    assert_eq!(run.output("next").unwrap().to_vec::<u64>().unwrap(), [u64::MAX - 1]);
    let weights = run.profile().inputs.iter().filter(|input| input.is_weight);
    assert_eq!(weights.map(|input| &*input.name).collect::<Vec<_>>(), ["scale"]);
}

/// Each micro-batch has `y = x * a * b`, so the gradient of `b` is the mean of `x * a`.
#[test]
fn a_scenario_that_is_deployed_takes_its_training_step() {
    let x = ipusim::Array::new(&[4, 2], &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]).unwrap();
    let run = Simulation::load(sample("deployed.toml")).unwrap().input("x", x).run().unwrap();
    assert_eq!(run.output("new:b").unwrap().to_vec::<f32>().unwrap(), [-1.0, -6.5]);
    assert!(run.output("new:a").is_err());
    let schedule = &run.profile().schedule;
    let settings = &run.profile().settings;
    assert_eq!((schedule.micro_batches, schedule.replicas, schedule.stages.len()), (2, 2, 2));
    assert!(settings.shard && settings.recompute);
}

/// With `x` of 1 and labels of 0 each gradient is its weight, so the steps take 0.5 w and then 0.7 w away.
#[test]
fn a_scenario_with_state_and_streaming_memory_takes_its_steps() {
    let filled = |value: f32| ipusim::Array::new(&[4, 2], &[value; 8]).unwrap();
    let model = Simulation::load(sample("offloaded.toml")).unwrap();
    let run = model.input("x", filled(1.0)).input("label:y", filled(0.0)).run().unwrap();
    let new = run.output("new:w").unwrap().to_vec::<f32>().unwrap();
    assert!((new[0] + 0.2).abs() < 1e-6 && (new[1] + 0.4).abs() < 1e-6, "{new:?}");
    assert_eq!(run.output("next").unwrap().to_vec::<i32>().unwrap(), [2, 2]);
    assert_eq!(run.profile().target.clock_hz, 1_850_000_000);
}

/// With today's cost model a stored baseline is judged, and a figure that was half as large has then risen.
fn assert_baseline_is_judged(name: &str) {
    let mut baseline: Value =
        serde_json::from_str(&stored(&format!("{name}.baseline.json"))).unwrap();
    let simulation = Simulation::load(sample(&format!("{name}.toml"))).unwrap();
    let now = simulation.cost().unwrap();
    baseline["cost_model"] = now.cost_model.into();
    baseline["totals"]["bytes_received"] = (now.totals.bytes_received / 2).into();
    let folder = Folder::new();
    let gate =
        ipusim::Gate::new().baseline(folder.write("old.baseline.json", baseline.to_string()));
    let verdict = gate.check(&simulation).unwrap();
    assert!(!verdict.passed() && verdict.to_string().contains("received"), "{verdict}");
}

#[test]
fn a_baseline_with_a_schedule_is_read_whole() {
    assert_baseline_is_judged("offloaded");
}

#[test]
fn the_scenario_of_a_fastest_deployment_has_its_global_batch() {
    let profile = Simulation::load(sample("fastest.toml")).unwrap().cost().unwrap();
    assert_eq!((profile.schedule.samples, profile.target.ipus), (8, 2));
}

#[test]
fn a_scenario_with_plans_and_layout_files_follows_them() {
    for name in ["planned.toml", "searched.toml"] {
        let run = Simulation::load(sample(name)).unwrap().run().unwrap();
        assert_eq!(run.output("y").unwrap().to_vec::<f32>().unwrap(), [28.0, 52.0, 44.0, 68.0]);
    }
    let planned = Simulation::load(sample("planned.toml")).unwrap();
    let tiles = |name| planned.tile_of(name).unwrap().to_vec::<i32>().unwrap();
    assert_eq!((tiles("x"), tiles("y")), (vec![0, 0, 1, 1, 3, 3, 1, 1], vec![0, 1, 3, 3]));
}

#[test]
fn fit_and_a_deployed_profile_keep_their_keys() {
    let now = serde_json::from_str(&printed("fit deployed.toml --fewest-ipus --json")).unwrap();
    assert_keeps(&now, &serde_json::from_str(&stored("fit.json")).unwrap(), "fit");
}

#[test]
fn a_target_with_every_key_loads() {
    assert_eq!(Target::load(sample("whole-target.toml")).unwrap().total_tiles(), 1472);
}

/// The expected outputs are onnxruntime's.
#[test]
fn a_tuned_scenario_of_an_onnx_model_reads_each_kind_of_array() {
    for input in ["x.npy", "x.pb"] {
        let mut command = cargo_bin_cmd!("ipusim");
        command.args(["run", &sample("tuned.toml"), "--expect", &sample("expected.npz")]);
        command.args(["--input", &format!("x={}", sample(input))]).assert().success();
    }
}

/// Its figures are those of an earlier cost model, so they are shown and not judged.
#[test]
fn a_baseline_is_read_whole() {
    for name in ["scenario", "planned"] {
        let scenario = sample(&format!("{name}.toml"));
        let output = cargo_bin_cmd!("ipusim").args(["check", &scenario]).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(
            output.status.code() == Some(1) && text.contains("from another cost model"),
            "{text}"
        );
        assert_baseline_is_judged(name);
    }
}

#[test]
fn a_profile_keeps_every_key_that_it_has_had() {
    let now =
        serde_json::to_value(Simulation::load(sample("scenario.toml")).unwrap().cost().unwrap());
    let then = serde_json::from_str(&stored("profile.json"));
    assert_keeps(&now.unwrap(), &then.unwrap(), "profile");
}

#[test]
fn each_command_keeps_the_keys_of_its_json() {
    let documents = |name| serde_json::from_str::<BTreeMap<String, Value>>(&stored(name)).unwrap();
    for (command, then) in
        ["documents.json", "answers.json", "searches.json"].into_iter().flat_map(documents)
    {
        assert_keeps(
            &serde_json::from_str(&printed(&format!("{command} --json"))).unwrap(),
            &then,
            &command,
        );
    }
}

#[test]
fn a_comparison_keeps_its_columns_in_their_order() {
    let now = printed("compare scenario.toml --tiles 4 --tiles 8 --csv");
    let then = stored("comparison.csv");
    assert!(now.starts_with(then.lines().next().unwrap()), "{now}");
}

#[test]
fn each_command_keeps_its_flags() {
    for line in (stored("flags.txt") + &stored("later-flags.txt")).lines() {
        let mut words = line.split(' ');
        let help = printed(&format!("{} --help", words.next().unwrap()));
        assert!(help.contains("Example"), "{line}");
        for flag in words {
            assert!(help.split([' ', '\n', '[']).any(|word| word == flag), "{flag}");
        }
    }
}

#[test]
fn the_headline_scenario_needs_no_checkout() {
    let folder = Folder::new();
    let printed = cargo_bin_cmd!("ipusim").args(["example", "sort"]).output().unwrap();
    let profile =
        Simulation::load(folder.write("sort.toml", printed.stdout)).unwrap().cost().unwrap();
    assert_eq!(profile.ops[0].op_type, "Sort");
}
