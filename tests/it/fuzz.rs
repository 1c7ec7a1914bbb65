//! A seeded mutator over every reader, through lowering and a run. Any input may be refused, but none
//! may panic, and a fair share must get past the reader. `FUZZ_ROUNDS=100` runs a hundred times as many cases.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use assert_cmd::cargo::cargo_bin_cmd;
use ipusim::{DType, Gate, Layout, Simulation, Target};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Folder, Scenario, pick, rounds, seeded};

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

/// Valid uses of ops: the types, then each input as a type and a shape (`-` for none), then the attributes.
const OPS: &[(&str, &str, &str)] = &[
    ("Sort", "f32[4,6]", "axis = 0"),
    ("TopK", "f32[3,9]", "k = 2; largest = 0"),
    (
        "ReduceMedian ReduceMean ReduceSum ReduceMax ReduceMin ReduceL2 ReduceSumSquare",
        "f32[3,4,5]",
        "axes = [0, 2]; keepdims = 0",
    ),
    ("ArgMax ArgMin Softmax CumSum Flatten Split Concat", "f32[3,4]", "axis = 1"),
    ("Bucketize", "f32[3,4] f32[5]", "right = 1"),
    ("Expand Reshape", "f32[3,1]", "shape = [1, 3, 1]"),
    ("ConstantOfShape", "", "shape = [1, 3, 1]"),
    ("Concat", "f32[3,4] f32[1,4]", "axis = 0"),
    ("Squeeze Unsqueeze", "f32[3,1]", "axes = [1]"),
    ("Transpose", "f32[2,3,4]", "perm = [2, 0, 1]"),
    ("Tile", "f32[2,3]", "repeats = [2, 3]"),
    ("Slice", "f32[5,6]", "starts = [4, 1]; ends = [0, 6]; axes = [0, 1]; steps = [-2, 3]"),
    ("Pad", "f32[3,4]", "pads = [1, -1, 2, 5]; mode = 'reflect'"),
    ("Pad", "f32[3,4]", "pads = [1, -1, 2, 5]; mode = 'edge'"),
    ("Pad", "f32[3,4]", "pads = [1, -1, 2, 5]"),
    ("Range", "", "start = 1; limit = 200; delta = 2"),
    ("Add Div Mod Pow Max Sum Less Equal CastLike", "f32[3,4] f32[1,4]", ""),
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
    (
        "Acos Asinh Ceil Cos Exp Expm1 Floor IsInf IsNaN Log Log1p Reciprocal Round Sign Tan",
        "f32[3,4]",
        "",
    ),
    (
        "HardSwish Mish Sigmoid Softplus Softsign GlobalMaxPool MeanVarianceNormalization",
        "f32[2,3,2,2]",
        "",
    ),
    ("Celu Elu HardSigmoid LeakyRelu Selu Swish ThresholdedRelu", "f32[3,4]", "alpha = 2"),
    ("Shrink", "f32[3,4]", "lambd = 1; bias = 2"),
    ("PRelu Mean Min Sub Mul GreaterOrEqual", "f32[3,4] f32[4]", ""),
    ("SwiGLU GeGLU", "f32[3,4] f32[3,4]", ""),
    ("BitwiseAnd BitwiseOr BitwiseXor", "i32[3,4] i32[4]", ""),
    ("And Or Xor", "bool[3,4] bool[4]", ""),
    ("BitShift", "u32[3,4] u32[4]", "direction = 'LEFT'"),
    ("BitCast", "f32[3,4]", "to = 6"),
    ("EyeLike Trilu", "f32[3,4]", "k = 1"),
    ("OneHot", "i64[3,2] - f32[2]", "depth = 5; axis = 1"),
    ("Bernoulli RandomNormalLike RandomUniformLike", "f32[3,4]", "seed = 3"),
    ("RandomNormal RandomUniform", "", "shape = [3, 4]"),
    ("Multinomial", "f32[3,4]", "sample_size = 2"),
    ("CumProd LogCumSumExp Hardmax LogSoftmax LpNormalization", "f32[3,4]", "axis = 1"),
    ("ReduceL1 ReduceLogSum ReduceLogSumExp ReduceProd", "f32[3,4,5]", "axes = [0, 2]"),
    ("GlobalLpPool", "f32[2,3,4]", "p = 3"),
    ("GroupNormalization", "f32[2,4,3] f32[4] f32[4]", "num_groups = 2"),
    ("InstanceNormalization", "f32[2,4,3] f32[4] f32[4]", ""),
    ("RMSNormalization", "f32[2,3,4] f32[4]", "axis = 2"),
    ("Attention", "f32[2,4,3,2] f32[2,2,5,2] f32[2,2,5,3] f32[3,5]", "softcap = 2"),
    (
        "Attention",
        "f32[2,3,8] f32[2,3,4] f32[2,3,4]",
        "q_num_heads = 4; kv_num_heads = 2; is_causal = 1",
    ),
    ("RotaryEmbedding", "f32[2,2,3,4] f32[5,2] f32[5,2] i64[2,3]", "interleaved = 1"),
    ("Einsum", "f32[2,3,4] f32[2,4,5] f32[5,5]", "equation = '...ij,...jk,kk->...i'"),
    (
        "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        "f32[3,4,2] i64[3,2] f32[4]",
        "ignore_index = 1",
    ),
    (
        "ConvTranspose",
        "f32[2,4,3,2] f32[4,3,3,2] f32[6]",
        "group = 2; strides = [2, 3]; pads = [1, 0, 1, 1]; output_padding = [1, 0]",
    ),
    ("LpPool", "f32[2,3,6]", "kernel_shape = [3]; strides = [2]; p = 3"),
    ("DepthToSpace SpaceToDepth", "f32[1,4,2,4]", "blocksize = 2"),
    ("Resize", "f32[1,2,3,4]", "sizes = [1, 2, 5, 2]; mode = 'cubic'; antialias = 1"),
    ("Resize Upsample", "f32[1,2,3,4]", "scales = [1, 1, 2, 3]"),
    ("AffineGrid", "f32[2,2,3]", "size = [2, 1, 3, 4]; align_corners = 1"),
    ("GridSample", "f32[2,2,3,4] f32[2,3,2,2]", "padding_mode = 'reflection'"),
    ("ReverseSequence", "f32[4,3] i64[3]", "batch_axis = 1; time_axis = 0"),
    ("ScatterND", "f32[4,5,2] i64[3,2] f32[3,2]", "reduction = 'add'"),
    ("TensorScatter", "f32[2,5,3] f32[2,2,3] i64[2]", "axis = 1; mode = 'circular'"),
    ("QuantizeLinear", "f32[3,4] f32[4] u8[4]", "axis = 1"),
    ("DequantizeLinear", "i8[3,4] f32[3,2] i8[3,2]", "axis = 1; block_size = 2"),
    ("DynamicQuantizeLinear", "f32[3,4]", ""),
    ("MatMulInteger", "u8[3,4] i8[4,5] u8[1] i8[5]", ""),
    ("ConvInteger", "u8[1,2,5] u8[3,2,2] u8[1]", "pads = [1, 1]"),
    ("QLinearMatMul", "u8[3,4] f32[1] u8[1] u8[4,2] f32[1] u8[1] f32[1] u8[1]", ""),
    ("QLinearConv", "u8[1,2,5] f32[1] u8[1] u8[3,2,2] f32[3] u8[3] f32[1] u8[1]", ""),
    ("RNN", "f32[3,2,4] f32[2,5,4] f32[2,5,5]", "hidden_size = 5; direction = 'bidirectional'"),
    (
        "GRU",
        "f32[3,2,4] f32[1,6,4] f32[1,6,2] f32[1,12]",
        "hidden_size = 2; linear_before_reset = 1",
    ),
    ("LSTM", "f32[3,2,4] f32[1,8,4] f32[1,8,2] f32[1,16]", "hidden_size = 2; layout = 1; clip = 3"),
];

/// Valid options for [`network`] on two IPUs of 8 tiles.
const OPTIONS: &[(&str, &str)] = &[
    ("plan", "Conv=rows:2,taps0:3,seeded,resident"),
    ("plan", "net/conv=out0:2,passes:2,serial:out0"),
    ("plan", "net/{conv,dense}=share:0.001"),
    ("plan", "net/d*=rows:2,inner:3,near:rows"),
    ("plan", "Gemm=whole,seeded"),
    ("plan", "MaxPool=channels:2,out1:2"),
    ("plan", "Add=follow:1"),
    ("plan", "net/*=resident"),
    ("layout", "[xh]*=linear@3"),
    ("layout", "h?=rows:0"),
    ("layout", "h2=like:h1"),
    ("layout", "w=grid:2x1x3x1"),
    ("algo", "*/best=bitonic"),
    ("algo", "TopK=edge-swap"),
    ("place", "net/*=ipu:1"),
    ("place", "Conv=tiles:1..7"),
    ("place", "net/[bd]e*=tiles:9..16"),
    ("shard", "on"),
    ("pipeline", "3"),
    ("replicas", "2"),
    ("train", "sgd"),
    ("train", "adam"),
    ("grad", "x"),
    ("output", "h3"),
    ("memory-share", "0.001"),
    ("precision", "f16"),
    ("fuse", "on"),
    ("vendor", "on"),
    ("tiles", "9"),
    ("ipus", "4"),
];

/// How far a case got.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reached {
    Nothing,
    /// The file or the text was taken, and what it says was then refused.
    Read,
    /// It was costed, and then its values were refused, as an index out of range is.
    RefusedValues,
    Costed,
}

/// Tries `count` cases, and lists all that panic. At least these percentages must be read, and costed.
#[track_caller]
fn survive<T: AsRef<[u8]>>(
    count: u64,
    [read, costed]: [u64; 2],
    make: impl Fn(&mut Pcg64) -> T,
    attempt: impl Fn(&T, &mut Pcg64) -> Reached,
) {
    let count = count * rounds();
    let mut failures = Vec::new();
    let mut ends = Vec::new();
    for seed in 0..count {
        let rng = &mut seeded(seed);
        let case = make(&mut seeded(!seed));
        match catch_unwind(AssertUnwindSafe(|| attempt(&case, rng))) {
            Ok(reached) => ends.push(reached),
            Err(_) => {
                eprintln!("seed {seed}: {:?}", String::from_utf8_lossy(case.as_ref()));
                failures.push(seed);
            }
        }
    }
    assert!(failures.is_empty(), "these seeds panicked: {failures:?}");
    let share = |stage| 100 * ends.iter().filter(|&&end| end >= stage).count() as u64 / count;
    let shares = [Reached::Read, Reached::Costed].map(share);
    println!("{}: {shares:?}% were read and costed", std::panic::Location::caller());
    assert!(shares[0] >= read && shares[1] >= costed, "too few cases got far enough");
    let refused = share(Reached::RefusedValues) - share(Reached::Costed);
    assert!(refused <= 3, "{refused}% were costed, and then failed with values");
}

/// Costs it, and runs it too if it is small. The two must agree.
fn simulate(simulation: ipusim::Result<Simulation>) -> Reached {
    let Ok(simulation) = simulation.map(|simulation| simulation.threads(1)) else {
        return Reached::Nothing;
    };
    let Ok(profile) = simulation.cost() else { return Reached::Read };
    let is_small = profile.memory.total_bytes + profile.host.bytes_out < 1 << 20
        && profile.totals.cycles < 1 << 20;
    if is_small {
        let Ok(run) = simulation.run() else { return Reached::RefusedValues };
        let mut with_values = run.profile().clone();
        with_values.notes.retain(|note| !note.contains("overflows f16"));
        assert_eq!(with_values, profile);
    }
    Reached::Costed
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
            2 => {
                bytes.splice(at..at, [0xff; 4]);
            }
            3 | 4 => bytes[at] = pick(rng, b"\x00\x01\x02\x03\x7f\xff09-"),
            _ => bytes[at] ^= 1 << rng.random_range(0..8),
        }
    }
    bytes
}

fn sample(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(name)
}

fn mutate(rng: &mut Pcg64, bytes: &[u8]) -> Vec<u8> {
    match std::str::from_utf8(bytes) {
        Ok(text) if rng.random() => mutate_text(rng, text).into_bytes(),
        _ => mutate_bytes(rng, bytes.to_vec()),
    }
}

fn mutated(name: &str) -> impl Fn(&mut Pcg64) -> Vec<u8> {
    let bytes = std::fs::read(sample(name)).unwrap();
    move |rng| mutate(rng, &bytes)
}

/// A scenario for each type of each row of [`OPS`].
fn op_scenarios() -> Vec<(&'static str, String)> {
    let mut scenarios = Vec::new();
    for (types, inputs, attributes) in OPS {
        let mut text = String::new();
        let mut names = Vec::new();
        for (input, name) in inputs.split_whitespace().zip("x a b c d e f g".split(' ')) {
            let Some((dtype, shape)) = input.split_once('[') else {
                names.push("");
                continue;
            };
            text += &format!("inputs.{name} = {{ dtype = '{dtype}', shape = [{shape} }}\n");
            names.push(name);
        }
        let rest =
            format!("inputs = {names:?}\noutputs = ['y']\n{}\n", attributes.replace("; ", "\n"));
        let scenario = |op_type| (op_type, format!("{text}[[ops]]\ntype = '{op_type}'\n{rest}"));
        scenarios.extend(types.split(' ').map(scenario));
    }
    scenarios
}

fn network() -> Simulation {
    let weights: [(&str, &[usize]); 4] =
        [("w", &[4, 4, 3, 3]), ("b", &[4]), ("v", &[36, 5]), ("c", &[5])];
    let start = Scenario::default().input("x", DType::F32, &[2, 4, 6, 6]);
    (weights.iter().fold(start, |scenario, (name, shape)| scenario.weight(name, DType::F32, shape)))
        .op("Conv", &["x", "w", "b"], &["h1"], "name = 'net/conv'\npads = [1, 1, 1, 1]")
        .op("BatchNormalization", &["h1", "b", "b", "b", "b"], &["n"], "epsilon = 9.0")
        .op("Add", &["n", "x"], &["h2"], "name = 'net/skip'")
        .op("Relu", &["h2"], &["r"], "")
        .op("MaxPool", &["r"], &["h3"], "kernel_shape = [2, 2]\nstrides = [2, 2]")
        .op("Flatten", &["h3"], &["flat"], "")
        .op("Gemm", &["flat", "v", "c"], &["h4"], "name = 'net/dense'")
        .op("TopK", &["h4"], &["y", "at"], "name = 'net/best'\nk = 2")
        .load()
        .tiles(8)
        .ipus(2)
}

#[test]
fn the_cases_are_valid_until_they_are_mutated() {
    let folder = Folder::new();
    let ops =
        op_scenarios().into_iter().map(|(_, text)| Simulation::load(folder.write("op.toml", text)));
    let ops = ops.map(|op| op?.tiles(3).cost().map(drop));
    let options =
        OPTIONS.iter().map(|(option, value)| network().set(option, value)?.run().map(drop));
    let errors: Vec<_> =
        ops.chain(options).filter_map(|outcome| Some(outcome.err()?.to_string())).collect();
    assert!(errors.is_empty(), "{errors:#?}");
}

#[test]
fn ops_with_odd_shapes_types_and_attributes() {
    let folder = Folder::new();
    let scenarios = op_scenarios();
    let scenario = |rng: &mut Pcg64| {
        // By row, so that a long list of alike ops gets no more cases than one with many attributes.
        let (types, _, _) = pick(rng, OPS);
        let types: Vec<_> = types.split(' ').collect();
        let op_type = pick(rng, &types);
        let texts: Vec<_> = scenarios
            .iter()
            .filter(|&&(own, _)| own == op_type)
            .map(|(_, text)| text.as_str())
            .collect();
        let text = pick(rng, &texts);
        mutate_text(rng, text)
    };
    survive(4000, [70, 30], scenario, |text, rng| {
        let Ok(mut simulation) = Simulation::load(folder.write("op.toml", text)) else {
            return Reached::Nothing;
        };
        for name in ["x", "a"].into_iter().take(pick(rng, &[0, 0, 1, 2])) {
            if text.contains(&format!("inputs.{name} = {{ dtype = 'f")) {
                simulation = simulation.grad(name);
            }
        }
        simulation = simulation.vendor(rng.random()).fuse(rng.random_ratio(1, 4));
        if rng.random_ratio(1, 4) {
            simulation = simulation.precision("f16").partials(pick(rng, &["f16", "f32"]));
        }
        simulate(Ok(simulation.tiles(pick(rng, &[1, 3, 16]))))
    });
}

#[test]
fn plans_patterns_places_and_schedules() {
    let model = network();
    let options = |rng: &mut Pcg64| {
        let line = |nth: usize| {
            let (option, value) = pick(rng, OPTIONS);
            let value = format!("{value} ");
            let value = if nth == 0 { mutate(rng, value.as_bytes()) } else { value.into_bytes() };
            format!("{option} {}\n", String::from_utf8_lossy(&value).replace('\n', " ").trim())
        };
        (0..4).map(line).collect::<String>()
    };
    survive(600, [50, 20], options, |text, rng| {
        let mut options = text.lines().filter_map(|line| line.split_once(' '));
        let model = options
            .try_fold(model.clone(), |simulation, (option, value)| simulation.set(option, value));
        let trains = text.contains("train ");
        simulate(model.map(|model| {
            let model = model.recompute(trains && rng.random());
            if trains && rng.random() { model.freeze("[wb]*") } else { model }
        }))
    });
}

#[test]
fn layout_files() {
    let folder = Folder::new();
    let sort = Scenario::default().input("x", DType::F32, &[2, 6]).op("Sort", &["x"], &["y"], "");
    let model = sort.load().tiles(4);
    let header = "{'descr': '|i1', 'fortran_order': False, 'shape': (2, 6), }\n";
    let tiles = [0, 0, 3, 3, 1, 1, 1, 2, 0, 0, 3, 2];
    let npy =
        [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), &tiles].concat();
    let json = b"[[[0, 4], [8, 10]], [], [[4, 8]], [[10, 12]]]".to_vec();
    let intervals = |rng: &mut Pcg64| mutate(rng, &json);
    let elements = |rng: &mut Pcg64| {
        let mut bytes = npy.clone();
        bytes[npy.len() - rng.random_range(1..=tiles.len())] = pick(rng, &[0, 1, 2, 3, 4, 0xff]);
        if rng.random() { mutate_bytes(rng, bytes) } else { bytes }
    };
    let attempt = |name, bytes: &Vec<u8>, rng: &mut Pcg64| {
        let layout = format!("file:{}", folder.write(name, bytes).display()).parse().unwrap();
        simulate(Ok(model.clone().layout(pick(rng, &["x", "y"]), layout)))
    };
    // The file is read only when the model is costed.
    survive(600, [100, 8], intervals, |bytes, rng| attempt("x.json", bytes, rng));
    survive(600, [100, 20], elements, |bytes, rng| attempt("x.npy", bytes, rng));
}

#[test]
fn onnx_models_and_arrays() {
    let folder = Folder::new();
    let model = Simulation::load(sample("model.onnx")).unwrap().tiles(4);
    survive(1500, [15, 10], mutated("model.onnx"), |bytes, rng| {
        let model = Simulation::load(folder.write("model.onnx", bytes));
        simulate(model.map(|model| model.tiles(4).dim("batch", 2).fuse(rng.random())))
    });
    for name in ["x.npy", "x.pb"] {
        survive(300, [20, 20], mutated(name), |bytes, _| {
            simulate(model.clone().input_file("x", folder.write(name, bytes)))
        });
    }
    survive(60, [5, 5], mutated("expected.npz"), |bytes, _| {
        let mut command = cargo_bin_cmd!("ipusim");
        command.arg("run").arg(sample("tuned.toml"));
        command.arg("--expect").arg(folder.write("expected.npz", bytes));
        match command.output().unwrap().status.code() {
            Some(0 | 1) => Reached::Costed,
            Some(2) => Reached::Nothing,
            other => panic!("it ended with {other:?}"),
        }
    });
}

#[test]
fn scenarios_targets_and_baselines() {
    let folder = Folder::new();
    let scenario = Simulation::load(sample("scenario.toml")).unwrap();
    folder.write("target.toml", std::fs::read(sample("target.toml")).unwrap());
    for name in ["scenario.toml", "placed.toml", "deployed.toml", "cut.toml"] {
        survive(400, [20, 10], mutated(name), |bytes, _| {
            simulate(Simulation::load(folder.write("case.toml", bytes)))
        });
    }
    survive(500, [20, 20], mutated("whole-target.toml"), |bytes, _| {
        let target = Target::load(folder.write("other.toml", bytes));
        simulate(target.map(|target| scenario.clone().target(target)))
    });
    survive(500, [25, 25], mutated("scenario.baseline.json"), |bytes, _| {
        let gate = Gate::new().baseline(folder.write("case.baseline.json", bytes));
        let Ok(verdict) = gate.check(&scenario) else { return Reached::Nothing };
        assert!(!verdict.to_string().is_empty());
        Reached::Costed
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
        mutate(rng, layout.as_bytes())
    };
    survive(1000, [35, 15], layout, |bytes, rng| {
        let layout = String::from_utf8_lossy(bytes).parse::<Layout>();
        simulate(
            layout.map(|layout| model.clone().layout(pick(rng, &["x", "w", "a", "b"]), layout)),
        )
    });
}
