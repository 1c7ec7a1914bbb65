//! A seeded mutator over every reader, through lowering and a run. Any input may be refused, but none
//! may panic. `FUZZ_ROUNDS=100` runs a hundred times as many cases.

mod common;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use assert_cmd::cargo::cargo_bin_cmd;
use common::{Folder, pick, seeded};
use ipusim::{Gate, Layout, Simulation, Target};
use rand::RngExt;
use rand_pcg::Pcg64;

const NUMBERS: [&str; 16] = [
    "0",
    "0",
    "1",
    "1",
    "2",
    "3",
    "5",
    "9",
    "-1",
    "-2",
    "-7",
    "300",
    "1073741824",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
];
const TYPES: [&str; 7] = ["f16", "f64", "i8", "i32", "i64", "u32", "bool"];

/// Valid uses of ops: the types, then each input as a type and a shape, then the attributes.
const OPS: &[(&str, &str, &str)] = &[
    ("Sort TopK", "f32[4,6]", "axis = 0"),
    ("TopK", "f32[3,9]", "k = 2; largest = 0"),
    (
        "ReduceMedian ReduceMean ReduceSum ReduceMax ReduceMin ReduceL2 ReduceSumSquare",
        "f32[3,4,5]",
        "axes = [0, 2]; keepdims = 0",
    ),
    ("ArgMax ArgMin Softmax CumSum Flatten Split Concat", "f32[3,4]", "axis = 1"),
    ("Bucketize", "f32[3,4] f32[5]", "right = 1"),
    ("Expand Reshape ConstantOfShape", "f32[3,1]", "shape = [1, 3, 1]"),
    ("Squeeze Unsqueeze", "f32[3,1]", "axes = [1]"),
    ("Transpose", "f32[2,3,4]", "perm = [2, 0, 1]"),
    ("Tile", "f32[2,3]", "repeats = [2, 3]"),
    ("Slice", "f32[5,6]", "starts = [4, 1]; ends = [0, 6]; axes = [0, 1]; steps = [-2, 3]"),
    ("Pad", "f32[3,4]", "pads = [1, -1, 2, 5]; mode = 'reflect'"),
    ("Pad", "f32[3,4]", "pads = [1, -1, 2, 5]; mode = 'edge'"),
    ("Pad", "f32[3,4]", "pads = [1, -1, 2, 5]"),
    ("Range", "", "start = 1; limit = 200; delta = 2"),
    ("Add Div Mod Pow Max Sum Less Equal CastLike Concat", "f32[3,4] f32[1,4]", ""),
    (
        "Neg Abs Sqrt Tanh Relu Erf Gelu Dropout Shape Size Identity GlobalAveragePool",
        "f32[2,3,4]",
        "",
    ),
    ("Clip", "f32[3,4]", "min = 0; max = 1"),
    ("Cast", "f32[3,4]", "to = 6"),
    ("Where", "bool[3,1] f32[3,4] f32[4]", ""),
    ("Gather GatherElements", "f32[4,5] i64[2,3]", "axis = 1"),
    ("GatherND", "f32[2,4,5,3] i64[2,3,2]", "batch_dims = 1"),
    ("ScatterElements", "f32[4,5] i64[3,3] f32[3,3]", "axis = 1"),
    ("ScatterElements", "f32[4,5] i64[3,3] f32[3,3]", "reduction = 'mul'"),
    ("MatMul", "f32[2,1,3,4] f32[3,4,5]", ""),
    ("Gemm", "f32[4,3] f32[4,5] f32[5]", "transA = 1; beta = 2"),
    (
        "Conv",
        "f32[2,4,6,5] f32[6,2,3,2] f32[6]",
        "group = 2; strides = [2, 1]; pads = [1, 0, 1, 2]; dilations = [1, 2]",
    ),
    (
        "MaxPool AveragePool",
        "f32[2,3,6,5]",
        "kernel_shape = [3, 2]; strides = [2, 2]; pads = [1, 0, 1, 1]; dilations = [1, 2]; ceil_mode = 1",
    ),
    ("BatchNormalization", "f32[2,3,4] f32[3] f32[3] f32[3] f32[3]", ""),
    ("LayerNormalization", "f32[2,3,4] f32[4] f32[4]", "axis = 2"),
    ("LRN", "f32[2,5,3]", "size = 3"),
];

/// Tries `count` cases, and lists all that panic.
fn survive<T: AsRef<[u8]>>(
    count: u64,
    make: impl Fn(&mut Pcg64) -> T,
    attempt: impl Fn(&T, &mut Pcg64),
) {
    let rounds: u64 = std::env::var("FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let panics = |&seed: &u64| {
        let (rng, case) = (&mut seeded(seed), make(&mut seeded(!seed)));
        let failed = catch_unwind(AssertUnwindSafe(|| attempt(&case, rng))).is_err();
        if failed {
            eprintln!("seed {seed}: {:?}", String::from_utf8_lossy(case.as_ref()));
        }
        failed
    };
    let failures: Vec<u64> = (0..count * rounds).filter(panics).collect();
    assert!(failures.is_empty(), "these seeds panicked: {failures:?}");
}

/// Costs it, and runs it too if it is small. The two must agree.
fn simulate(simulation: ipusim::Result<Simulation>) {
    let Ok(simulation) = simulation.map(|simulation| simulation.threads(1)) else { return };
    let Ok(profile) = simulation.cost() else { return };
    let is_small = profile.memory.total_bytes + profile.host.bytes_out < 1 << 20
        && profile.totals.cycles < 1 << 20;
    if let Some(Ok(run)) = is_small.then(|| simulation.run()) {
        assert_eq!(run.profile(), &profile);
    }
}

/// Replaces a few of the numbers and element types in a text, and sometimes drops a list's entry.
fn mutate_text(rng: &mut Pcg64, text: &str) -> String {
    let mut words: Vec<String> = text
        .split_inclusive(|c: char| !c.is_alphanumeric() && c != '-')
        .map(str::to_owned)
        .collect();
    let is_number = |word: &str| word.len() > 1 && word[..word.len() - 1].parse::<i64>().is_ok();
    let places: Vec<usize> = (0..words.len())
        .filter(|&at| is_number(&words[at]) || words[at].starts_with("f32"))
        .collect();
    for _ in 0..rng.random_range(0..4).min(places.len()) {
        let word = &mut words[pick(rng, &places)];
        let Some(end) = word.pop() else { continue };
        *word = match (word.parse::<i64>(), end) {
            (Ok(_), ',') if rng.random_ratio(1, 6) => String::new(),
            (Ok(_), _) => format!("{}{end}", pick(rng, &NUMBERS)),
            _ => format!("{}{end}", pick(rng, &TYPES)),
        };
    }
    let text = words.concat();
    if rng.random_ratio(1, 4) { text.replace("f32", pick(rng, &TYPES)) } else { text }
}

fn mutate_bytes(rng: &mut Pcg64, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..rng.random_range(1..4) {
        let at = rng.random_range(0..bytes.len());
        match rng.random_range(0..8) {
            0 => bytes.truncate(at + 1),
            1 => bytes.insert(at, rng.random()),
            2 => _ = bytes.splice(at..at, [0xff; 4]),
            3 | 4 => bytes[at] = pick(rng, b"\x00\x01\x02\x03\x7f\xff09-"),
            _ => bytes[at] ^= 1 << rng.random_range(0..8),
        }
    }
    bytes
}

fn sample(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(name)
}

fn mutated(name: &str) -> impl Fn(&mut Pcg64) -> Vec<u8> {
    let bytes = std::fs::read(sample(name)).unwrap();
    move |rng| match std::str::from_utf8(&bytes) {
        Ok(text) if rng.random() => mutate_text(rng, text).into_bytes(),
        _ => mutate_bytes(rng, bytes.clone()),
    }
}

#[test]
fn ops_with_odd_shapes_types_and_attributes() {
    let scenario = |rng: &mut Pcg64| {
        let (types, inputs, attributes) = pick(rng, OPS);
        let (op_type, mut text, mut names) =
            (pick(rng, &types.split(' ').collect::<Vec<_>>()), String::new(), Vec::new());
        for ((dtype, shape), name) in inputs
            .split(' ')
            .filter_map(|input| input.split_once('['))
            .zip(["x", "a", "b", "c", "d"])
        {
            text += &format!("inputs.{name} = {{ dtype = '{dtype}', shape = [{shape} }}\n");
            names.push(name);
        }
        let op = format!(
            "[[ops]]\ntype = '{op_type}'\ninputs = {names:?}\noutputs = ['y']\n{}\n",
            attributes.replace("; ", "\n")
        );
        mutate_text(rng, &(text + &op))
    };
    let folder = Folder::new();
    survive(3000, scenario, |text, rng| {
        let Ok(mut simulation) = Simulation::load(folder.write("op.toml", text)) else { return };
        for name in ["x", "a"].into_iter().take(rng.random_range(0..3)) {
            simulation = simulation.grad(name);
        }
        if ["Sort", "TopK", "Median"].iter().any(|op| text.contains(op)) && rng.random() {
            simulation = simulation.algorithm(
                text.split("type = '").last().unwrap().split('\'').next().unwrap(),
                "bitonic",
            );
        }
        simulate(Ok(simulation.tiles(pick(rng, &[1, 3, 16]))));
    });
}

#[test]
fn onnx_models_and_arrays() {
    let (folder, model) = (Folder::new(), Simulation::load(sample("model.onnx")).unwrap().tiles(4));
    survive(1500, mutated("model.onnx"), |bytes, _| {
        simulate(
            Simulation::load(folder.write("model.onnx", bytes))
                .map(|model| model.tiles(4).dim("batch", 2)),
        );
    });
    for name in ["x.npy", "x.pb"] {
        survive(300, mutated(name), |bytes, _| {
            simulate(model.clone().input_file("x", folder.write(name, bytes)))
        });
    }
    survive(40, mutated("expected.npz"), |bytes, _| {
        let mut command = cargo_bin_cmd!("ipusim");
        command
            .arg("run")
            .arg(sample("tuned.toml"))
            .arg("--expect")
            .arg(folder.write("expected.npz", bytes));
        assert!(matches!(command.output().unwrap().status.code(), Some(0..=2)));
    });
}

#[test]
fn scenarios_targets_and_baselines() {
    let (folder, scenario) = (Folder::new(), Simulation::load(sample("scenario.toml")).unwrap());
    folder.write("target.toml", std::fs::read(sample("target.toml")).unwrap());
    survive(1000, mutated("scenario.toml"), |bytes, _| {
        simulate(Simulation::load(folder.write("case.toml", bytes)))
    });
    survive(500, mutated("whole-target.toml"), |bytes, _| {
        simulate(
            Target::load(folder.write("other.toml", bytes))
                .map(|target| scenario.clone().target(target)),
        );
    });
    survive(500, mutated("scenario.baseline.json"), |bytes, _| {
        let verdict =
            Gate::new().baseline(folder.write("case.baseline.json", bytes)).check(&scenario);
        verdict.into_iter().for_each(|verdict| assert!(!verdict.to_string().is_empty()));
    });
}

#[test]
fn layouts() {
    let model = Simulation::load(sample("model.onnx")).unwrap().tiles(12).dim("batch", 3);
    let layout = |rng: &mut Pcg64| {
        let layout = pick(
            rng,
            &[
                "order:3,1,0,2@5 ",
                "grid:1 x 2 x 3 x 2 @ 1 ",
                "rows:2@3 ",
                "axis-last:1 ",
                "tile:4 ",
                "like:a",
            ],
        );
        if rng.random() {
            mutate_text(rng, layout).into_bytes()
        } else {
            mutate_bytes(rng, layout.into())
        }
    };
    survive(1000, layout, |bytes, rng| {
        let layout = String::from_utf8_lossy(bytes).parse::<Layout>();
        simulate(
            layout.map(|layout| model.clone().layout(pick(rng, &["x", "w", "a", "b"]), layout)),
        );
    });
}
