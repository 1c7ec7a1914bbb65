//! What `--precision f16` keeps in f32, and what it says of values that overflow.

use half::f16;
use ipusim::DType::{self, F16, F32, I8, I64};
use ipusim::{Array, Simulation};

use crate::common::Scenario;
use crate::onnx::{floats, run, values};

fn constant(scenario: Scenario, name: &str, value: f64) -> Scenario {
    scenario.op("Constant", &[], &[name], &format!("value_float = {value:e}"))
}

fn halves(shape: &[usize], values: &[f32]) -> Array {
    Array::new(shape, &values.iter().copied().map(f16::from_f32).collect::<Vec<_>>()).unwrap()
}

/// `y` in f16 is near what it is in f32, whether or not it is fused.
#[track_caller]
fn assert_survives(simulation: &Simulation) {
    let y = |simulation: Simulation| {
        let y = simulation.tiles(3).run().unwrap().output("y").unwrap().clone();
        let widened = |halves: Vec<f16>| halves.into_iter().map(f32::from).collect();
        y.to_vec::<f32>().or_else(|_| y.to_vec().map(widened)).unwrap()
    };
    let want = y(simulation.clone());
    for fuses in [false, true] {
        let got = y(simulation.clone().precision("f16").fuse(fuses));
        let is_near = |(got, want): (&f32, &f32)| (got - want).abs() <= 1e-2 * want.abs().max(0.1);
        assert!(got.iter().zip(&want).all(is_near), "{got:?}, not {want:?}");
    }
}

#[test]
fn positions_and_their_frequencies_stay_wide_until_they_are_sines() {
    let rotary = Scenario::default().input("at", I64, &[3, 1]).weight("rates", F32, &[2]).input(
        "q",
        F32,
        &[3, 2],
    );
    let rotary = (rotary.op("Cast", &["at"], &["p"], "to = 'f32'"))
        .op("Unsqueeze", &["rates"], &["row"], "axes = [0]")
        .op("MatMul", &["p", "row"], &["angles"], "")
        .op("Sin", &["angles"], &["sines"], "")
        .op("Mul", &["q", "sines"], &["y"], "")
        .load()
        .input("at", Array::new(&[3, 1], &[2049i64, 4175, 70_001]).unwrap())
        .input("rates", floats(&[2], &[1.0, 0.316_227_8]));
    assert_survives(&rotary);
    let inputs = rotary.precision("f16").cost().unwrap().inputs;
    assert_eq!(inputs.iter().map(|input| input.dtype).collect::<Vec<DType>>(), [I64, F32, F16]);
}

#[test]
fn a_norm_that_the_file_widens_stays_wide() {
    let norm = (Scenario::default().input("x", F16, &[2]).op("Cast", &["x"], &["f"], "to = 'f32'"))
        .op("Mul", &["f", "f"], &["s"], "")
        .op("ReduceMean", &["s"], &["v"], "")
        .op("Sqrt", &["v"], &["d"], "")
        .op("Div", &["f", "d"], &["n"], "")
        .op("Cast", &["n"], &["y"], "to = 'f16'");
    assert_survives(&norm.load().input("x", halves(&[2], &[300.0, -400.0])));
}

#[test]
fn an_integer_sum_is_scaled_before_it_is_narrowed() {
    let linear = Scenario::default().input("x", F32, &[1, 8]).weight("w", I8, &[8, 1]);
    let linear = constant(linear, "ws", 1e-3)
        .op("DynamicQuantizeLinear", &["x"], &["q", "s", "z"], "")
        .op("MatMulInteger", &["q", "w", "z"], &["m"], "")
        .op("Cast", &["m"], &["f"], "to = 'f32'")
        .op("Mul", &["s", "ws"], &["k"], "")
        .op("Mul", &["f", "k"], &["y"], "")
        .load();
    let linear = linear.input("w", Array::new(&[8, 1], &[127i8; 8]).unwrap());
    for size in [1.0, 0.02] {
        assert_survives(&linear.clone().input("x", floats(&[1, 8], &[size; 8])));
    }
}

#[test]
fn a_tiny_constant_keeps_its_value() {
    let start = || constant(Scenario::default().input("x", F32, &[2, 2]), "eps", 1e-12);
    let normalize = (start().op("ReduceL2", &["x"], &["n"], "axes = [1]"))
        .op("Max", &["n", "eps"], &["d"], "")
        .op("Div", &["x", "d"], &["y"], "");
    let logarithm = start().op("Add", &["x", "eps"], &["s"], "").op("Log", &["s"], &["y"], "");
    for scenario in [normalize, logarithm] {
        assert_survives(&scenario.load().input("x", floats(&[2, 2], &[0.0, 0.0, 3.0, 4.0])));
    }
}

#[test]
fn a_huge_scale_keeps_its_value() {
    for (op_type, x) in [("Div", [3e4, -5e4]), ("Mul", [1e-3, -4e-2])] {
        let scaled = constant(Scenario::default().input("x", F32, &[2]), "k", 1e6);
        assert_survives(
            &scaled.op(op_type, &["x", "k"], &["y"], "").load().input("x", floats(&[2], &x)),
        );
    }
}

#[test]
fn a_mask_or_a_pad_with_a_huge_number_stays_finite() {
    let start = || Scenario::default().input("x", F32, &[2]);
    let masked = constant(start().input("hidden", I64, &[2]), "low", -3.4e38)
        .op("Cast", &["hidden"], &["f"], "to = 'f32'")
        .op("Mul", &["f", "low"], &["bias"], "")
        .op("Add", &["x", "bias"], &["s"], "")
        .op("Softmax", &["s"], &["y"], "");
    let zeros = floats(&[2], &[0.0; 2]);
    assert_survives(
        &masked
            .load()
            .input("x", zeros.clone())
            .input("hidden", Array::new(&[2], &[1i64, 1]).unwrap()),
    );
    let padded = start().op("Pad", &["x"], &["p"], "pads = [1, 0]\nconstant_value = -1e9").op(
        "Sub",
        &["p", "p"],
        &["y"],
        "",
    );
    assert_survives(&padded.load().input("x", zeros));
}

#[test]
fn a_product_is_scaled_and_biased_before_it_is_rounded() {
    let gemm = |inputs: &[&str], attributes: &str| {
        let scenario = Scenario::default().input("a", F32, &[1, 1]).input("c", F32, &[1]);
        let simulation = scenario.op("Gemm", inputs, &["y"], attributes).load();
        simulation.input("a", floats(&[1, 1], &[256.0])).input("c", floats(&[1], &[-60_000.0]))
    };
    assert_survives(&gemm(&["a", "a"], "alpha = 0.125"));
    assert_survives(&gemm(&["a", "a", "c"], ""));
}

#[test]
fn an_overflow_is_put_down_to_its_op() {
    let scenario = (Scenario::default().input("x", F32, &[1, 1]))
        .op("MatMul", &["x", "x"], &["s"], "name = 'square'")
        .op("Neg", &["s"], &["y"], "");
    for partials in ["f32", "f16"] {
        let half = scenario.load().precision("f16").partials(partials);
        let at = |x: f32| half.clone().input("x", floats(&[1, 1], &[x]));
        let overflowing = at(300.0).run().unwrap();
        assert_eq!(values(&overflowing, "y"), [f32::NEG_INFINITY]);
        assert_eq!(
            overflowing.profile().notes,
            ["a value overflows f16, and becomes infinite, in op `square`"]
        );
        assert!(run(&at(200.0)).profile().notes.is_empty());
    }
}
