//! `--fuse`, `--precision` and `--vendor`, each against the same model without it.

use half::f16;
use ipusim::{Array, DType, Profile, Simulation};

use crate::common::{Scenario, pick, random_tiles, seeded};

const SHAPE: [usize; 2] = [6, 20];

/// From lines such as `y = Add a b`, with any attributes after `|`, over the input `x` and the weights
/// `g` and `b`. A number stands for a constant.
fn model(dtype: DType, lines: &str, outputs: &[&str]) -> Simulation {
    let mut scenario = Scenario::default().outputs(outputs).input("x", dtype, &SHAPE);
    scenario = scenario.weight("g", dtype, &SHAPE[1..]).weight("b", dtype, &SHAPE[1..]);
    for line in lines.split(';') {
        let (op, attributes) = line.split_once('|').unwrap_or((line, ""));
        let mut words: Vec<_> = op.split_whitespace().map(str::to_owned).collect();
        let name = words[0].clone();
        for (at, word) in words.iter_mut().enumerate() {
            if let Ok(number) = word.parse::<f64>() {
                *word = format!("{name}{at}");
                scenario =
                    scenario.op("Constant", &[], &[word], &format!("value_float = {number:?}"));
            }
        }
        let inputs: Vec<_> = words[3..].iter().map(String::as_str).collect();
        let attributes = format!("name = \"{name}.op\"\n{attributes}");
        scenario = scenario.op(&words[2], &inputs, &[&name], &attributes);
    }
    scenario.load().tiles(4)
}

fn floats(lines: &str) -> Simulation {
    model(DType::F32, lines, &["y"])
}

/// Each fused op's type, and how many nodes it stands for.
fn fused(profile: &Profile) -> Vec<(&str, usize)> {
    let ops = profile.ops.iter().filter(|op| !op.fused.is_empty());
    ops.map(|op| (&*op.op_type, op.fused.len())).collect()
}

/// The profile of `changed`, whose f32 outputs must be those of `plain`.
fn agreeing(plain: &Simulation, changed: &Simulation, outputs: &[&str], tolerance: f32) -> Profile {
    let want = plain.run().unwrap();
    let got = changed.run().unwrap();
    for name in outputs {
        let [want, got] =
            [&want, &got].map(|run| run.output(name).unwrap().to_vec::<f32>().unwrap());
        assert_eq!(want.len(), got.len());
        for (want, got) in want.into_iter().zip(got) {
            assert!(
                (want - got).abs() <= tolerance * (1.0 + want.abs()),
                "{name}: {got}, not {want}"
            );
        }
    }
    assert_eq!(got.profile(), &changed.cost().unwrap());
    got.profile().clone()
}

fn when_fused(plain: &Simulation, outputs: &[&str]) -> Profile {
    agreeing(plain, &plain.clone().fuse(true), outputs, 1e-4)
}

const MOMENTS: &str = "m = ReduceMean x | axes = [-1]; c = Sub x m; s = Mul c c; \
    v = ReduceMean s | axes = [1]; e = Add v 0.001; r = Sqrt e";

#[test]
fn decomposed_functions_become_one_op_and_slow_no_gradient() {
    let tensorflow =
        "i = Reciprocal r; f = Mul i g; p = Mul x f; q = Mul m f; o = Sub b q; y = Add p o";
    let cases = [
        (format!("{MOMENTS}; n = Div c r; k = Mul g n; y = Add k b"), "LayerNormalization", 9),
        (format!("{MOMENTS}; y = Div c r"), "LayerNormalization", 7),
        (format!("{MOMENTS}; {tensorflow}"), "LayerNormalization", 12),
        (
            "s = Pow x 2; v = ReduceMean s | axes = [1]; e = Add v 1e-6; r = Sqrt e; i = Div 1 r; \
             n = Mul x i; a = Identity n; y = Mul g a"
                .into(),
            "RMSNormalization",
            7,
        ),
        ("d = Div x 1.4142135; e = Erf d; a = Add e 1; m = Mul x a; y = Mul m 0.5".into(), "Gelu", 5),
        (
            "h = Mul x 0.5; p = Pow x 3; k = Mul p 0.044715; s = Add x k; u = Mul s 0.7978846; \
             t = Tanh u; a = Add t 1; y = Mul h a"
                .into(),
            "Gelu",
            8,
        ),
        ("s = Sigmoid x; y = Mul s x".into(), "Swish", 2),
        ("a = Add x 3; c = Clip a 0 6; m = Mul x c; y = Div m 6".into(), "HardSwish", 4),
        (
            "m = ReduceMax x | axes = [0]; c = Sub x m; e = Exp c; s = ReduceSum e | axes = [0]; y = Div e s"
                .into(),
            "Softmax",
            5,
        ),
    ];
    for (lines, op_type, nodes) in cases {
        assert_eq!(fused(&when_fused(&floats(&lines), &["y"])), [(op_type, nodes)], "{lines}");
        let plain = floats(&lines).grad("x");
        let profile = when_fused(&plain, &["y", "grad:x"]);
        assert!(profile.totals.cycles <= plain.cost().unwrap().totals.cycles, "{lines}");
    }
}

#[test]
fn what_only_resembles_a_function_keeps_its_values() {
    let norm = format!("{MOMENTS}; y = Div c r");
    let cases = [
        (floats(&norm.replace("axes = [1]", "axes = [0]")), "y"),
        (floats(&norm.replace("Mul c c", "Mul x c")), "y"),
        (model(DType::F32, &norm, &["y", "c"]), "c"),
        (floats(&norm).grad("v"), "grad:v"),
        (floats(&norm).layout("s", "tile:1".parse().unwrap()), "y"),
        (floats(&norm).place("m.op", "tiles:0..2"), "y"),
        (floats("d = Div x 1.414; e = Erf d; a = Add e 1; m = Mul x a; y = Mul m 0.5"), "y"),
    ];
    for (plain, output) in cases {
        let profile = when_fused(&plain, &["y", output]);
        assert!(
            profile.ops.iter().all(|op| !matches!(&*op.op_type, "LayerNormalization" | "Gelu"))
        );
    }
}

#[test]
fn random_chains_keep_their_values_gradients_and_updates() {
    let rng = &mut seeded(1);
    let mut merged = 0;
    for _ in 0..40 {
        let mut lines = vec!["t0 = Mul x g".to_owned()];
        for at in 1..7 {
            let other = pick(rng, &["x", "b", "0.75", "t0"]);
            let op =
                pick(rng, &["Add", "Sub", "Mul", "Max", "Tanh", "Relu", "Elu", "Floor", "Neg"]);
            let other = if matches!(op, "Add" | "Sub" | "Mul" | "Max") { other } else { "" };
            lines.push(format!("t{at} = {op} t{} {other}", at - 1));
        }
        lines.push("is = Less x b; y = Where is t6 t0".to_owned());
        let plain = floats(&lines.join(";")).tiles(random_tiles(rng));
        merged += fused(&when_fused(&plain, &["y"])).len();
        when_fused(&plain.grad("x").train("sgd"), &["y", "grad:x", "new:g"]);
    }
    assert!(merged >= 40);
}

#[test]
fn a_chain_saves_cycles_and_repeats_no_work() {
    let plain = floats("a = Mul x 0.125; y = Add a b");
    let profile = when_fused(&plain, &["y"]);
    assert_eq!(profile.ops.last().unwrap().fused, ["a.op", "y.op"]);
    assert!(profile.totals.cycles < plain.cost().unwrap().totals.cycles);
    let refusal = plain.fuse(true).algorithm("a.op", "merge").cost().unwrap_err().to_string();
    assert!(refusal.contains("part of `y.op`"), "{refusal}");
    for lines in [
        "a = Exp g; y = Add a x",
        "a = Exp x; y = Mul a a",
        "a = Exp x; y = LeakyRelu a",
        "a = Cast x | to = \"f16\"; y = Cast a | to = \"f32\"",
    ] {
        assert_eq!(fused(&when_fused(&floats(lines), &["y"])), [], "{lines}");
    }
}

#[test]
fn narrow_integers_still_wrap() {
    for lines in ["a = Mul x x; y = Max a g", "a = Mul x x; c = Sub a b; y = Div c g"] {
        let plain = model(DType::I8, lines, &["y"]);
        let want = plain.run().unwrap();
        let got = plain.fuse(true).run().unwrap();
        assert_eq!(got.output("y").unwrap(), want.output("y").unwrap(), "{lines}");
    }
}

#[test]
fn batch_norm_folds_into_constant_weights() {
    let constant = |scenario: Scenario, name: &str, len: usize| {
        let values: Vec<_> =
            (0..len).map(|at| 0.5 + ((at + name.len()) * 7 % 11) as f32 / 8.0).collect();
        scenario.op("Constant", &[], &[name], &format!("value_floats = {values:?}"))
    };
    for (op_type, shape) in [("Conv", [6, 2, 3]), ("ConvTranspose", [4, 3, 3])] {
        let mut scenario =
            constant(Scenario::default().input("x", DType::F32, &[2, 4, 9]), "flat", 36);
        for name in ["b", "scale", "bias", "mu", "variance"] {
            scenario = constant(scenario, name, 6);
        }
        let plain = scenario
            .op("Reshape", &["flat"], &["w"], &format!("shape = {shape:?}"))
            .op(op_type, &["x", "w", "b"], &["c"], "group = 2")
            .op("BatchNormalization", &["c", "scale", "bias", "mu", "variance"], &["y"], "")
            .load()
            .tiles(3);
        assert_eq!(fused(&when_fused(&plain.clone().grad("x"), &["y", "grad:x"])), [(op_type, 2)]);
        assert_eq!(fused(&when_fused(&plain.grad("w"), &["y", "grad:w"])), []);
    }
}

#[test]
fn batch_norm_folds_before_it_is_narrowed() {
    let with_scale = |scale: f32| {
        let mut scenario = Scenario::default().input("x", DType::F32, &[1, 2, 5]);
        let constants = [
            ("flat", vec![300.0, -500.0, 700.0, 200.0]),
            ("scale", vec![scale, 2.0]),
            ("bias", vec![0.5, -0.25]),
            ("mu", vec![90.0, -7e4]),
            ("variance", vec![4e5, 1e9]),
        ];
        for (name, values) in constants {
            scenario = scenario.op("Constant", &[], &[name], &format!("value_floats = {values:?}"));
        }
        scenario
            .op("Reshape", &["flat"], &["w"], "shape = [2, 2, 1]")
            .op("Conv", &["x", "w"], &["c"], "")
            .op("BatchNormalization", &["c", "scale", "bias", "mu", "variance"], &["y"], "")
            .load()
            .tiles(3)
    };
    let deployed = |scale: f32| with_scale(scale).precision("f16").fuse(true);
    let clamped = |profile: &Profile| {
        profile.notes.iter().filter(|note| note.contains("clamped")).cloned().collect::<Vec<_>>()
    };
    let profile = agreeing(&with_scale(1.5), &deployed(1.5), &["y"], 5e-3);
    assert_eq!((fused(&profile), clamped(&profile)), (vec![("Conv", 2)], vec![]));

    let refusal = deployed(2e5).run().unwrap_err().to_string();
    assert!(refusal.contains("f16 cannot hold; run without --fuse"), "{refusal}");
}

#[test]
fn half_precision_saves_f16_values_as_f32() {
    let plain = floats("a = Mul x g; c = Cast a | to = \"f32\"; y = Tanh c").grad("x").train("sgd");
    let half = plain.clone().precision("f16");
    let outputs = ["y", "grad:x", "new:g"];
    let profile = agreeing(&plain, &half, &outputs, 3e-3);
    assert!(profile.inputs.iter().all(|input| input.dtype == DType::F16));
    for name in outputs {
        let values = half.run().unwrap().output(name).unwrap().to_vec::<f32>().unwrap();
        assert!(values.iter().all(|&value| f16::from_f32(value).to_f32() == value), "{name}");
    }
}

#[test]
fn half_precision_clamps_constants_and_keeps_shapes() {
    let zeros = Array::new(&SHAPE, &[0f32; 120]).unwrap();
    let run = floats("y = Add x -3e38").input("x", zeros).precision("f16").run().unwrap();
    assert_eq!(run.output("y").unwrap().to_vec::<f32>().unwrap(), [-65504.0; 120]);
    assert!(run.profile().notes.iter().any(|note| note.contains("clamped")));

    let plain = floats("n = Mul 683 3; y = Range 0 n 1");
    let profile = agreeing(&plain, &plain.clone().precision("f16"), &["y"], 1e-3);
    assert!(profile.notes.iter().all(|note| !note.contains("clamped")));
}

#[test]
fn the_vendors_sort_is_bitonic_unless_another_is_named() {
    let vendors = floats("y = TopK x | k = 3").vendor(true);
    let algorithm = |of: &Simulation| of.cost().unwrap().ops[0].algorithm.clone().unwrap();
    assert_eq!(algorithm(&vendors), "bitonic");
    assert_eq!(algorithm(&vendors.algorithm("TopK", "merge")), "merge");
}
