//! Placing ops on tiles changes no value, and keeps all their work there.

use std::ops::Range;

use ipusim::DType::{F32, I32};
use ipusim::{DType, Profile, Run, Simulation};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Folder, Scenario, pick, seeded};

const FAMILIES: usize = 14;

/// A Neg of a matrix `x`, and then an op of one family.
fn graph(family: usize, rng: &mut Pcg64) -> Scenario {
    let rows = rng.random_range(2..24);
    let columns = rng.random_range(4..90);
    let axis = rng.random_range(0..2);
    let sort = pick(rng, &["merge", "bitonic"]);
    let along = format!("axis = {axis}");
    let over = format!("axes = [{axis}]");
    let start = Scenario::default().input("x", F32, &[rows, columns]).op("Neg", &["x"], &["h"], "");
    let image = |s: Scenario| {
        s.op("Reshape", &["h"], &["image"], &format!("shape = [1, 1, {rows}, {columns}]"))
    };
    let sorted = |op_type: &str, attributes: &str| {
        let choice = format!("{attributes}\n[algorithms]\n{op_type} = \"{sort}\"");
        start.clone().op(op_type, &["h"], &["y", "where"], &choice)
    };
    match family {
        0 => sorted("Sort", &along),
        1 => sorted("TopK", &format!("{along}\nk = 2")),
        2 => sorted("ReduceMedian", &over),
        3 => start.op(pick(rng, &["ReduceSum", "ReduceMax", "ReduceMean"]), &["h"], &["y"], &over),
        4 => start.op(pick(rng, &["CumSum", "Softmax"]), &["h"], &["y"], &along),
        5 => start.input("w", F32, &[columns, 17]).op("MatMul", &["h", "w"], &["y"], ""),
        6 => image(start.input("w", F32, &[3, 1, 2, 3])).op("Conv", &["image", "w"], &["y"], ""),
        7 => {
            let pool = pick(rng, &["MaxPool", "AveragePool"]);
            image(start).op(pool, &["image"], &["y"], "kernel_shape = [2, 2]")
        }
        8 => start.input("at", I32, &[31]).op("Gather", &["h", "at"], &["y"], &along),
        9 => start.input("at", I32, &[2, 4]).input("u", F32, &[2, 4]).op(
            "ScatterElements",
            &["h", "at", "u"],
            &["y"],
            &format!("{along}\nreduction = \"add\""),
        ),
        10 => start.input("s", F32, &[columns]).op("LayerNormalization", &["h", "s"], &["y"], ""),
        11 => start.input("edges", F32, &[5]).op("Bucketize", &["h", "edges"], &["y"], ""),
        12 => start
            .op("Pad", &["h"], &["padded"], "pads = [1, 0, 2, 3]")
            .op("Transpose", &["padded"], &["turned"], "")
            .op("Concat", &["turned", "turned"], &["both"], &along)
            .op("Tanh", &["both"], &["y"], ""),
        _ => start.input("row", F32, &[columns]).op("Mul", &["h", "row"], &["y"], ""),
    }
}

fn assert_same_values(run: &Run, expected: &Run, context: &str) {
    for ((name, ours), (_, theirs)) in run.outputs().zip(expected.outputs()) {
        if ours.dtype() != DType::F32 {
            assert_eq!(ours, theirs, "{name} of {context}");
            continue;
        }
        let ours = ours.to_vec::<f32>().unwrap();
        let theirs = theirs.to_vec::<f32>().unwrap();
        let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-3 * b.abs().max(1.0);
        assert!(ours.iter().zip(&theirs).all(is_close), "{name} of {context}");
    }
}

fn assert_idle_outside(profile: &Profile, scopes: &[Range<usize>], context: &str) {
    let tiles = &profile.tiles;
    let idle_bytes = *tiles.peak_bytes.iter().min().unwrap();
    for tile in (0..tiles.peak_bytes.len()).filter(|t| !scopes.iter().any(|s| s.contains(t))) {
        let work = [&tiles.compute_cycles, &tiles.bytes_sent, &tiles.bytes_received];
        assert_eq!(work.map(|figures| figures[tile]), [0; 3], "tile {tile} of {context}");
        assert_eq!(tiles.peak_bytes[tile], idle_bytes, "tile {tile} of {context}");
    }
}

#[test]
fn every_family_under_random_scopes_equals_one_tile() {
    for seed in 0..6 * FAMILIES {
        let rng = &mut seeded(seed as u64);
        let scenario = graph(seed % FAMILIES, rng);
        let tiles = pick(rng, &[3, 8, 20]);
        let ipus = rng.random_range(1..4);
        let mut scope = || {
            if rng.random() {
                let ipu = rng.random_range(0..ipus);
                return (format!("ipu:{ipu}"), ipu * tiles..(ipu + 1) * tiles);
            }
            let start = rng.random_range(0..tiles * ipus);
            let end = rng.random_range(start..tiles * ipus) + 1;
            (format!("tiles:{start}..{end}"), start..end)
        };
        let (rest_place, rest_tiles) = scope();
        let (first_place, first_tiles) = scope();
        let simulation = if rng.random() { scenario.load().grad("x") } else { scenario.load() };
        let placed = simulation.clone().tiles(tiles).ipus(ipus);
        let placed = placed.place("*", &rest_place).place("Neg", &first_place);
        let run = placed.run().unwrap();
        let context = format!("seed {seed}:\n{}", scenario.text());

        assert_same_values(&run, &simulation.tiles(1).run().unwrap(), &context);
        assert_eq!(run.profile(), &placed.cost().unwrap(), "{context}");
        for op in &run.profile().ops {
            // A gradient that no path leads to is made where its tensor lies.
            let is_first = matches!(&*op.op_type, "Neg" | "NegGrad" | "Zeros");
            let scope = if is_first { &first_tiles } else { &rest_tiles };
            assert_eq!(op.tiles, [scope.start, scope.end], "{} of {context}", op.name);
        }
        assert_idle_outside(run.profile(), &[rest_tiles, first_tiles], &context);
    }
}

/// Ops `a/first`, `a/second` and `b/third`, of which the last two read the first's 4,096 bytes.
fn fork(attribute: &str) -> Simulation {
    let scenario = Scenario::default()
        .input("x", F32, &[1024])
        .op("Relu", &["x"], &["h"], "name = \"a/first\"")
        .op("Exp", &["h"], &["y"], &format!("name = \"a/second\"\n{attribute}"))
        .op("Tanh", &["h"], &["z"], "name = \"b/third\"");
    scenario.load().tiles(4).ipus(2)
}

fn scopes(simulation: Simulation) -> Vec<[usize; 2]> {
    simulation.cost().unwrap().ops.iter().map(|op| op.tiles).collect()
}

#[test]
fn a_later_rule_wins_and_other_ops_have_the_whole_machine() {
    let placed = fork("").place("a/*", "ipu:1").place("Relu", "tiles:1..3");
    assert_eq!(scopes(placed), [[1, 3], [4, 8], [0, 8]]);
}

#[test]
fn a_tensor_crosses_to_an_ipu_once() {
    let profile = fork("").place("*", "ipu:1").place("a/first", "ipu:0").cost().unwrap();
    assert_eq!(profile.totals.bytes_between_ipus, 4096);
    let stages = &profile.schedule.stages;
    assert_eq!(stages.iter().map(|stage| stage.ipu).collect::<Vec<_>>(), [0, 1]);
    assert_eq!(stages[0].cycles + stages[1].cycles, profile.schedule.elapsed_cycles);
}

#[test]
fn poparts_attribute_places_an_op_unless_a_rule_does() {
    let marked = || fork("__ipu_number = 1\n__pipeline_stage = 3");
    assert_eq!(scopes(marked())[1], [4, 8]);
    assert_eq!(scopes(marked().place("Exp", "ipu:0"))[1], [0, 4]);
    assert!(marked().cost().unwrap().notes.iter().any(|note| note.contains("__pipeline_stage")));
}

#[test]
fn a_mistake_in_a_rule_names_the_rule() {
    let places = ["ipu:2", "ipu:-1", "tiles:3..3", "tiles:0..9", "tiles:4", "1", ""];
    let rules = places.map(|place| ("*", place));
    for (pattern, place) in rules.into_iter().chain([("c/*", "ipu:0"), ("[", "ipu:0")]) {
        let error = fork("").place(pattern, place).cost().unwrap_err().to_string();
        assert!(error.contains(&format!("`{pattern}={place}`")), "{error}");
    }
    let folder = Folder::new();
    let text = "tiles = 4\nplace = [\"*=ipu:1\"]\n[inputs.x]\ndtype = \"f32\"\nshape = [4]\n\
                [[ops]]\ntype = \"Neg\"\ninputs = [\"x\"]\noutputs = [\"y\"]";
    let error = Simulation::load(folder.write("bad.toml", text)).unwrap().cost().unwrap_err();
    assert_eq!(error.line(), Some(2));
}
