//! `ipusim fit --fastest`, and searches that end at a time limit.

use ipusim::Simulation;
use serde_json::Value;

use crate::command::ipusim;
use crate::common::Folder;

/// The project has tiles of 48 KiB, so that memory binds at small sizes.
fn project() -> Folder {
    let folder = Folder::new();
    folder.write("small.toml", "tile_bytes = 49152\nhost_ns = 200");
    let layers = include_str!("../../examples/layers.toml");
    let small = layers.replace("tiles = 64", "tiles = 8\ntarget = \"small.toml\"");
    folder.write("layers.toml", small.replace("width = 512", "width = 48"));
    folder
}

fn json(folder: &Folder, arguments: &str, code: i32) -> Value {
    serde_json::from_str(&ipusim(folder, &format!("{arguments} --json"), code).stdout).unwrap()
}

fn options(found: &Value) -> String {
    let words = found["options"].as_array().unwrap().iter();
    words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn it_is_as_fast_as_the_best_of_a_grid() {
    let folder = project();
    let model = Simulation::load(folder.path("layers.toml")).unwrap().ipus(4).pipeline(8);
    for (model, can_recompute) in [(model.clone(), false), (model.train("adam"), true)] {
        let mut by_hand = 0.0f64;
        for batch in (0..10).map(|power| 1 << power) {
            for replicas in [1, 2, 4] {
                for recompute in [false, can_recompute] {
                    let tried = model.clone().dim("batch", batch).replicas(replicas);
                    let profile = tried.recompute(recompute).cost().unwrap();
                    if profile.memory.fits {
                        by_hand = by_hand.max(profile.schedule.samples_per_second);
                    }
                }
            }
        }
        let found = model.fastest("batch", None).unwrap();
        let rate = found.profile.schedule.samples_per_second;
        assert!(found.profile.memory.fits && by_hand > 0.0 && rate >= 0.98 * by_hand, "{found}");
        assert!(
            found.tried.iter().all(|tried| !tried.fits || tried.samples_per_second <= 1.003 * rate)
        );
    }
}

#[test]
fn its_options_and_its_scenario_give_its_answer_which_tune_takes() {
    let folder = project();
    let given = "layers.toml --ipus 4 --train adam";
    let search =
        format!("fit {given} --fastest batch --global-batch 960 --out fast.toml --html f.html");
    let found = json(&folder, &search, 0);
    assert_eq!(found["profile"]["schedule"]["samples"], 960);
    for run in [format!("{given} {}", options(&found)), "fast.toml".to_owned()] {
        assert_eq!(json(&folder, &format!("run {run} --cost-only"), 0), found["profile"], "{run}");
    }
    let tuned = json(&folder, "tune fast.toml --evaluations 2", 0);
    assert_eq!(tuned["before"]["schedule"], found["profile"]["schedule"]);
    // The answer has a ring as well as its dot.
    let page = std::fs::read_to_string(folder.path("f.html")).unwrap();
    assert_eq!(page.matches("<circle").count(), found["tried"].as_array().unwrap().len() + 1);
}

#[test]
fn it_leaves_what_the_user_has_set_even_to_off() {
    let folder = project();
    let given = "--ipus 4 --pipeline 8 --train adam --replicas 2 --memory-share 0.5 --recompute=off \
                 --shard-optimizer=off --offload optimizer --tensor-parallel 1";
    let found = json(&folder, &format!("fit layers.toml {given} --fastest batch"), 0);
    for tried in found["tried"].as_array().unwrap() {
        assert_eq!(tried["options"].as_array().unwrap().len(), 2, "{tried}");
    }
}

#[test]
fn it_offloads_what_cannot_fit_and_says_when_nothing_does() {
    let folder = project();
    let found = json(&folder, "fit layers.toml --dim width=128 --fastest batch", 0);
    assert!(options(&found).contains("--offload weights"), "{found}");
    let search = "fit layers.toml --dim width=1024 --fastest batch --out none.toml";
    assert!(json(&folder, search, 3)["value"].is_null() && !folder.path("none.toml").exists());
}

#[test]
fn it_weighs_more_stages_wider_stages_and_streamed_weights() {
    let folder = project();
    let rate = |profile: &Value| profile["schedule"]["samples_per_second"].as_f64().unwrap();
    for (given, by_hand) in [
        ("--dim width=224 --ipus 8 --pipeline 32", "--dim batch=32"),
        (
            "--dim width=128 --ipus 4 --pipeline 32",
            "--dim batch=128 --tensor-parallel 2 --memory-share 0.3",
        ),
        (
            "--dim width=192 --ipus 4",
            "--dim batch=160 --replicas 2 --tensor-parallel 2 --memory-share 0.2 --offload weights",
        ),
    ] {
        let found = json(&folder, &format!("fit layers.toml {given} --fastest batch"), 0);
        let known = json(&folder, &format!("run layers.toml {given} {by_hand} --cost-only"), 0);
        assert!(rate(&found["profile"]) >= rate(&known), "{given}: {}", options(&found));
    }
}

#[test]
fn it_starts_from_the_least_size_that_the_limits_allow() {
    let found = json(&project(), "fit layers.toml --fastest batch --global-batch 2097152", 0);
    assert_eq!(found["profile"]["schedule"]["samples"], 2_097_152);
}

#[test]
fn it_says_why_the_next_ones_lost() {
    let text =
        ipusim(&project(), "fit layers.toml --ipus 4 --pipeline 8 --fastest batch", 0).stdout;
    assert!(text.contains("These came next") && text.contains("slower. The answer "), "{text}");
    assert!(text.contains("\n  ipusim run layers.toml --ipus 4 --pipeline 8"), "{text}");
}

#[test]
fn what_would_make_its_answer_meaningless_is_refused() {
    let folder = project();
    for (arguments, cause) in [
        ("fit layers.toml --fastest width", "does not change the number of samples"),
        ("fit layers.toml --fastest batch --dim batch=4", "leave one of them out"),
        ("fit layers.toml --fastest batch --samples 4", "--samples fixes"),
        ("fit layers.toml --fastest batches", "`batch`"),
        ("fit layers.toml --fastest batch --global-batch 8 --pipeline 2", "leave one of them out"),
        ("fit layers.toml --fastest batch --global-batch 9 --replicas 2", "equal parts"),
        ("fit layers.toml --largest batch --out fast.toml", "--out"),
        ("fit layers.toml --largest batch --time-limit soon", "seconds"),
        ("run layers.toml --time-limit 1", "--advise"),
    ] {
        let said = ipusim(&folder, arguments, 2).stderr;
        assert!(said.contains(cause), "{arguments}: {said}");
    }
}

#[test]
fn with_no_time_every_search_gives_its_first_result_and_says_so() {
    let folder = project();
    for search in ["fit --largest batch", "fit --fastest batch", "tune", "run --advise --cost-only"]
    {
        let arguments = format!("{search} layers.toml --ipus 2 --pipeline 4 --time-limit");
        let hurried = ipusim(&folder, &format!("{arguments} 0"), 0).stdout.replace('\n', " ");
        assert!(hurried.contains("time limit"), "{search}: {hurried}");
        let patient = ipusim(&folder, &format!("{arguments} 1e6"), 0).stdout.replace('\n', " ");
        assert!(!patient.contains("time limit"), "{search}: {patient}");
    }
}

#[test]
fn weights_that_no_machine_could_hold_take_one_costing() {
    let text = ipusim(&project(), "fit layers.toml --dim width=4096 --fewest-ipus", 3).stdout;
    let text = text.replace('\n', " ");
    assert!(text.contains("Nothing can fit") && text.contains("took 1 cost-only run."), "{text}");
}
