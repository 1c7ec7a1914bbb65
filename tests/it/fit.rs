//! `ipusim fit`, and what a run that does not fit suggests.

use ipusim::Simulation;
use serde_json::Value;

use crate::command::{Printed, ipusim};
use crate::common::Folder;

const LAYERS: &str = include_str!("../../examples/layers.toml");

/// The project has tiles of 26 KiB, so that sizes stay small.
fn project() -> Folder {
    let folder = Folder::new();
    folder.write("small.toml", "tile_bytes = 26624");
    let small = LAYERS.replace("tiles = 64", "tiles = 8\ntarget = \"small.toml\"");
    folder.write("layers.toml", small.replace("width = 512", "width = 48"));
    folder
}

fn fit(folder: &Folder, arguments: &str, code: i32) -> Value {
    serde_json::from_str(&ipusim(folder, &format!("fit {arguments} --json"), code).stdout).unwrap()
}

fn value(document: &Value) -> usize {
    document["value"].as_u64().unwrap() as usize
}

fn layers(folder: &Folder) -> Simulation {
    Simulation::load(folder.path("layers.toml")).unwrap()
}

fn fits(simulation: Simulation) -> bool {
    simulation.cost().unwrap().memory.fits
}

/// The arguments of each command in a report.
fn commands(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| line.trim_start().strip_prefix("ipusim ")).collect()
}

#[test]
fn the_largest_size_fits_and_the_next_does_not() {
    let folder = project();
    let found = fit(&folder, "layers.toml --largest batch --memory-share 0.6", 0);
    let size = value(&found);
    let model = layers(&folder);
    let profile = model.clone().dim("batch", size).cost().unwrap();
    let printed = serde_json::to_string(&profile).unwrap();
    assert_eq!(found["profile"], serde_json::from_str::<Value>(&printed).unwrap());
    assert!(profile.memory.fits && !fits(model.dim("batch", size + 1)));
    assert!(value(&fit(&folder, "layers.toml --largest batch", 0)) >= size);
}

#[test]
fn it_looks_past_sizes_that_miss() {
    let folder = project();
    let rows = "[inputs.x]\ndtype = \"f32\"\nshape = [\"n\", 200]\n[[ops]]\ntype = \"Reshape\"\n\
                inputs = [\"x\"]\noutputs = [\"y\"]\nshape = [-1, 800]\n";
    folder.write("fours.toml", rows);
    // Only multiples of four make sense, and 30 rows fill the tile.
    assert_eq!(value(&fit(&folder, "fours.toml --target small.toml --tiles 1 --largest n", 0)), 28);
}

#[test]
fn the_text_ends_with_a_command_that_fits_and_names_the_share() {
    let folder = project();
    let Printed { stdout: text, .. } =
        ipusim(&folder, "fit layers.toml --largest batch --html page.html", 0);
    assert!(text.contains("needs a memory share") && folder.path("page.html").is_file(), "{text}");
    let command = text.lines().last().unwrap().trim().strip_prefix("ipusim ").unwrap();
    assert!(command.starts_with("run ") && !command.contains("--html"), "{command}");
    ipusim(&folder, command, 0);
}

#[test]
fn a_size_that_passes_a_limit_is_a_miss() {
    let folder = project();
    folder.write("huge.toml", "tile_bytes = 1073741824");
    let relu = "[inputs.x]\ndtype = \"f32\"\nshape = [\"n\", 1048576]\n[[ops]]\ntype = \"Relu\"\n\
                inputs = [\"x\"]\noutputs = [\"y\"]\n";
    folder.write("relu.toml", relu);
    assert_eq!(
        value(&fit(&folder, "relu.toml --target huge.toml --tiles 16 --largest n", 0)),
        1024
    );
}

#[test]
fn when_nothing_fits_it_gives_the_nearest_miss() {
    let folder = project();
    for question in ["--largest batch", "--fewest-ipus"] {
        let found = fit(&folder, &format!("layers.toml --dim width=512 {question}"), 3);
        assert!(found["value"].is_null() && found["profile"]["memory"]["fits"] == false);
    }
}

#[test]
fn the_fewest_ipus_count_all_replicas_of_a_pipelined_step() {
    let folder = project();
    let step = "layers.toml --fewest-ipus --memory-share 0.6 --train adam --pipeline 4 --replicas 3 --dim batch=4";
    let ipus = value(&fit(&folder, step, 0));
    let model = layers(&folder).dim("batch", 4).train("adam").pipeline(4).replicas(3).shard(true);
    assert!(ipus > 3 && ipus.is_multiple_of(3) && fits(model.clone().ipus(ipus)));
    assert!((3..ipus).step_by(3).all(|fewer| !fits(model.clone().ipus(fewer))));
}

#[test]
fn the_fewest_ipus_include_those_that_places_name() {
    assert_eq!(value(&fit(&project(), "layers.toml --fewest-ipus --place layer7/*=ipu:2", 0)), 3);
}

#[test]
fn outputs_are_those_of_the_answer() {
    let folder = project();
    ipusim(&folder, "fit layers.toml --fewest-ipus --save y.npz", 0);
    ipusim(&folder, "run layers.toml --expect y.npz", 0);
    ipusim(&folder, "fit layers.toml --fewest-ipus --seed 1 --expect y.npz", 1);
}

#[test]
fn what_makes_no_sense_is_refused() {
    let folder = project();
    folder.write("given.toml", "[inputs.x]\ndtype = \"f32\"\nshape = [\"n\"]\nvalues = [1]\n[[ops]]\ntype = \"Relu\"\ninputs = [\"x\"]\noutputs = [\"y\"]");
    for (arguments, named) in [
        ("layers.toml", "--largest"),
        ("layers.toml --largest batch --fewest-ipus", "--fewest-ipus"),
        ("layers.toml --largest bach", "did you mean `batch`"),
        ("layers.toml --largest batch --dim batch=4", "--dim"),
        ("layers.toml --largest batch --steps", "--steps"),
        ("layers.toml --largest batch --tiles 4 --tiles 8", "--tiles"),
        ("layers.toml --largest batch --pipeline 2000000", "limit"),
        ("layers.toml --fewest-ipus --ipus 2", "--ipus"),
        ("layers.toml --fewest-ipus --replicas 0", "--replicas"),
        ("layers.toml --fewest-ipus --place nothing=ipu:0", "nothing"),
        ("given.toml --largest n", "values of `x`"),
    ] {
        let Printed { stderr: error, .. } = ipusim(&folder, &format!("fit {arguments}"), 2);
        assert!(error.contains(named), "{arguments}: {error}");
    }
}

#[test]
fn too_many_weights_call_for_more_ipus_and_not_a_smaller_batch() {
    let folder = project();
    let Printed { stdout: text, .. } =
        ipusim(&folder, "run layers.toml --dim width=80 --dim batch=4 --cost-only", 3);
    let suggested = commands(&text);
    assert_eq!(
        suggested[0],
        "run layers.toml --dim width=80 --dim batch=4 --cost-only --ipus 2 --shard"
    );
    assert!(!text.contains("--largest") && !text.contains("--recompute"), "{text}");
    for command in suggested {
        ipusim(&folder, command, 0);
    }
}

#[test]
fn too_many_activations_call_for_recomputing_on_standard_error_under_json() {
    let folder = project();
    let run = "run layers.toml --dim=batch=256 --dim width=32 --train sgd --json";
    let Printed { stdout: json, stderr: text, .. } = ipusim(&folder, run, 3);
    assert!(serde_json::from_str::<Value>(&json).is_ok());
    assert!(text.contains("--recompute") && text.contains("not simulated"), "{text}");
    let smaller = "fit layers.toml --dim width=32 --train sgd --json --largest batch";
    assert!(commands(&text).contains(&smaller), "{text}");
}

#[test]
fn ipus_that_are_there_already_are_sharded_over() {
    let run = "run layers.toml --target mk2 --tiles 64 --dim width=1152 --ipus 4 --cost-only";
    let Printed { stdout: text, .. } = ipusim(&project(), run, 3);
    assert!(!text.contains("--largest"), "{text}");
    assert!(text.contains("--cost-only --ipus 4 --shard"), "{text}");
}

#[test]
fn values_that_fix_the_batch_are_left_out_of_the_search() {
    let folder = project();
    ipusim(&folder, "run layers.toml --dim batch=999 --tiles 64 --output x --save x.npz", 0);
    let Printed { stdout: text, .. } =
        ipusim(&folder, "run layers.toml --dim batch=999 --inputs x.npz", 3);
    assert!(commands(&text).contains(&"fit layers.toml --dim width=48 --largest batch"), "{text}");
}

#[test]
fn a_layout_that_fills_a_tile_is_named() {
    let folder = project();
    let Printed { stdout: text, .. } =
        ipusim(&folder, "run layers.toml --dim batch=128 --layout x=tile:0", 3);
    assert_eq!(commands(&text)[0], "run layers.toml --dim batch=128 --layout x=auto");
}

#[test]
fn suggested_commands_are_quoted() {
    let folder = project();
    std::fs::rename(folder.path("layers.toml"), folder.path("it's$x.toml")).unwrap();
    let Printed { stdout: text, .. } =
        ipusim(&folder, "run it's$x.toml --dim batch=999 --train sgd --freeze w[01]", 3);
    assert!(
        text.contains(r"fit 'it'\''s$x.toml' --train sgd --freeze 'w[01]' --largest"),
        "{text}"
    );
}

#[test]
fn a_run_that_fits_suggests_nothing() {
    assert!(commands(&ipusim(&project(), "run layers.toml", 0).stdout).is_empty());
}
