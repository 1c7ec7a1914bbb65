//! The kernels of the backward pass: their values against plain formulas, their rates, and their code.

use ipusim::{Array, DType, Profile, Run, Simulation, f16};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Scenario, pick, random_layout, seeded};

/// Random numbers about `centre` that f16 holds exactly.
fn halves(rng: &mut Pcg64, len: usize, centre: f64) -> Vec<f64> {
    (0..len).map(|_| f16::from_f64(centre + rng.random_range(-2.0..2.0)).to_f64()).collect()
}

fn half_array(shape: &[usize], values: &[f64]) -> Array {
    Array::new(shape, &values.iter().copied().map(f16::from_f64).collect::<Vec<_>>()).unwrap()
}

/// Asserts that an f16 output is within a few roundings of the largest wanted value.
fn assert_near(run: &Run, name: &str, want: &[f64]) {
    let got = run.output(name).unwrap().to_vec::<f16>().unwrap();
    let largest = want.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
    assert_eq!(got.len(), want.len());
    for (got, want) in got.iter().zip(want) {
        assert!((got.to_f64() - want).abs() <= 3e-3 * largest, "{name}: {got}, not {want}");
    }
}

fn cycles_of(profile: &Profile, op_type: &str) -> u64 {
    profile.ops.iter().filter(|op| op.op_type == op_type).map(|op| op.counts.cycles).sum()
}

#[test]
fn the_gradients_of_relu_and_gelu_follow_their_formulas() {
    fn gelu(x: f64) -> f64 {
        let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044_715 * x.powi(3));
        0.5 * x * (1.0 + inner.tanh())
    }
    let relu_slope: fn(f64) -> f64 = |x| f64::from(x > 0.0);
    let gelu_slope: fn(f64) -> f64 = |x| (gelu(x + 1e-4) - gelu(x - 1e-4)) / 2e-4;
    let rng = &mut seeded(0);
    let mut x = halves(rng, 96, 0.0);
    x.extend([0.0, -0.0, 60000.0, -60000.0]);
    let dy = halves(rng, 100, 0.0);
    for (op, attributes, slope) in
        [("Relu", "", relu_slope), ("Gelu", "approximate = 'tanh'", gelu_slope)]
    {
        let model = Scenario::default().input("x", DType::F16, &[100]);
        let model = model.op(op, &["x"], &["y"], attributes).load().tiles(3).grad("x");
        let given = model.input("x", half_array(&[100], &x));
        let run = given.input("grad:y", half_array(&[100], &dy)).run().unwrap();
        let want: Vec<_> = x.iter().zip(&dy).map(|(&x, dy)| dy * slope(x)).collect();
        assert_near(&run, "grad:x", &want);
    }
}

/// A norm of an input of [`SHAPE`]. Its functions take an element's place in that input.
struct Norm {
    op: &'static str,
    attributes: &'static str,
    scales: usize,
    row_of: fn(usize) -> usize,
    scale_of: fn(usize) -> usize,
}

const SHAPE: [usize; 3] = [5, 6, 16];
const LEN: usize = 5 * 6 * 16;
const NORMS: [Norm; 3] = [
    Norm {
        op: "LayerNormalization",
        attributes: "",
        scales: 16,
        row_of: |at| at / 16,
        scale_of: |at| at % 16,
    },
    Norm {
        op: "GroupNormalization",
        attributes: "num_groups = 2",
        scales: 6,
        row_of: |at| at / 48,
        scale_of: |at| at / 16 % 6,
    },
    Norm {
        op: "BatchNormalization",
        attributes: "training_mode = 1",
        scales: 6,
        row_of: |at| at / 16 % 6,
        scale_of: |at| at / 16 % 6,
    },
];

impl Norm {
    fn model(&self, shape: &[usize], epsilon: f64) -> Simulation {
        let reads = if self.op == "BatchNormalization" { 5 } else { 3 };
        let names = &["x", "scale", "bias", "mean", "variance"][..reads];
        let mut model = Scenario::default().input("x", DType::F16, shape);
        for name in &names[1..] {
            model = model.input(name, DType::F16, &[self.scales]);
        }
        let attributes = format!("{}\nepsilon = {epsilon:e}", self.attributes);
        let model = model.op(self.op, names, &["y"], &attributes).load();
        model.grad("x").grad("scale").grad("bias")
    }

    /// The result, and the gradients of the input, the scale and the bias, an element at a time.
    fn plain(&self, [x, scale, bias, dy]: [&[f64]; 4], epsilon: f64) -> [Vec<f64>; 4] {
        let mut y = Vec::new();
        let mut dx = Vec::new();
        let mut of_scale = vec![0.0; self.scales];
        let mut of_bias = vec![0.0; self.scales];
        for at in 0..LEN {
            let row: Vec<_> =
                (0..LEN).filter(|&other| (self.row_of)(other) == (self.row_of)(at)).collect();
            let mean_of = |term: &dyn Fn(usize) -> f64| {
                row.iter().map(|&other| term(other)).sum::<f64>() / row.len() as f64
            };
            let mean = mean_of(&|other| x[other]);
            let deviation = (mean_of(&|other| (x[other] - mean).powi(2)) + epsilon).sqrt();
            let normal = |other: usize| (x[other] - mean) / deviation;
            let scaled = |other: usize| dy[other] * scale[(self.scale_of)(other)];
            let slope = mean_of(&|other| scaled(other) * normal(other));
            let own = (self.scale_of)(at);
            y.push(normal(at) * scale[own] + bias[own]);
            dx.push((scaled(at) - mean_of(&scaled) - normal(at) * slope) / deviation);
            of_scale[own] += dy[at] * normal(at);
            of_bias[own] += dy[at];
        }
        [y, dx, of_scale, of_bias]
    }
}

#[test]
fn f16_norms_and_their_gradients_follow_their_formulas() {
    for (seed, norm) in (0..).zip(NORMS.iter().cycle().take(24)) {
        let rng = &mut seeded(seed);
        // About 1,000, f16 cannot hold a mean to within a tenth of the deviation.
        let centre = pick(rng, &[0.0, 1000.0]);
        let epsilon = pick(rng, &[1e-5, 1e-12]);
        let tiles = pick(rng, &[1, 4, 23]);
        let x = halves(rng, LEN, centre);
        let scale = halves(rng, norm.scales, 0.0);
        let bias = halves(rng, norm.scales, 0.0);
        let dy = halves(rng, LEN, 0.0);
        let simulation = (norm.model(&SHAPE, epsilon).tiles(tiles))
            .input("x", half_array(&SHAPE, &x))
            .input("scale", half_array(&[norm.scales], &scale))
            .input("bias", half_array(&[norm.scales], &bias))
            .input("grad:y", half_array(&SHAPE, &dy))
            .layout("x", random_layout(rng, &SHAPE, tiles))
            .layout("grad:y", random_layout(rng, &SHAPE, tiles));
        let run = simulation.run().unwrap();
        assert_eq!(run.profile(), &simulation.cost().unwrap());
        let wanted = norm.plain([&x, &scale, &bias, &dy], epsilon);
        for (name, want) in ["y", "grad:x", "grad:scale", "grad:bias"].iter().zip(wanted) {
            assert_near(&run, name, &want);
        }
    }
}

#[test]
fn f16_gradients_run_at_the_rates_of_their_kernels() {
    const SHAPE: [usize; 3] = [4, 6, 6000];
    let rate = |model: Simulation, op_type: &str| {
        cycles_of(&model.tiles(1).cost().unwrap(), op_type) as f64 / (4 * 6 * 6000) as f64
    };
    let of_x = |op: &str, attributes: &str| {
        let model = Scenario::default().input("x", DType::F16, &SHAPE);
        model.op(op, &["x"], &["y"], attributes).load().grad("x")
    };
    let gelu = of_x("Gelu", "approximate = 'tanh'");
    let batch_norm = NORMS[2].model(&SHAPE, 1e-5);
    let cases = [
        (of_x("Relu", ""), "ReluGrad", 0.75),
        (gelu.clone(), "Gelu", 2.0),
        (gelu, "GeluGrad", 3.75),
        (of_x("Softmax", ""), "SoftmaxGrad", 2.5),
        (batch_norm.clone(), "BatchNormalization", 4.0),
        (batch_norm, "BatchNormalizationGrad", 8.5),
    ];
    for (model, op_type, want) in cases {
        let got = rate(model, op_type);
        assert!((got / want - 1.0).abs() < 0.03, "{op_type} takes {got} cycles an element");
    }
}

/// Whole numbers, whose sums f32 holds exactly in any order.
fn whole(rng: &mut Pcg64, shape: &[usize]) -> Vec<f32> {
    (0..shape.iter().product()).map(|_: usize| rng.random_range(-3..4_i8).into()).collect()
}

#[test]
fn rearranged_operands_and_sums_in_stages_give_the_plain_convolution() {
    for seed in 0..12 {
        let rng = &mut seeded(seed);
        let batch = pick(rng, &[1, 3, 8, 16]);
        let channels = pick(rng, &[3, 16, 40]);
        let filters = pick(rng, &[5, 32]);
        let side = pick(rng, &[6, 13]);
        let taps = pick(rng, &[1, 3]);
        let stride = pick(rng, &[1, 2]);
        let pad = taps / 2;
        let out = (side + 2 * pad - taps) / stride + 1;
        let x_shape = [batch, channels, side, side];
        let w_shape = [filters, channels, taps, taps];
        let y_shape = [batch, filters, out, out];
        let [x, w, dy] = [x_shape, w_shape, y_shape].map(|shape| whole(rng, &shape));

        let mut y = vec![0.0; dy.len()];
        let mut dx = vec![0.0; x.len()];
        let mut dw = vec![0.0; w.len()];
        for at in 0..y.len() {
            let sample = at / (filters * out * out);
            let filter = at / (out * out) % filters;
            for tap in 0..channels * taps * taps {
                let row = (at / out % out * stride + tap / taps % taps).wrapping_sub(pad);
                let column = (at % out * stride + tap % taps).wrapping_sub(pad);
                if row < side && column < side {
                    let input =
                        ((sample * channels + tap / (taps * taps)) * side + row) * side + column;
                    let weight = filter * channels * taps * taps + tap;
                    y[at] += x[input] * w[weight];
                    dx[input] += dy[at] * w[weight];
                    dw[weight] += dy[at] * x[input];
                }
            }
        }

        let attributes = format!("pads = {:?}\nstrides = {:?}", [pad; 4], [stride; 2]);
        let model = Scenario::default().input("x", DType::F32, &x_shape);
        let model =
            model.input("w", DType::F32, &w_shape).op("Conv", &["x", "w"], &["y"], &attributes);
        let tiles = pick(rng, &[30, 200, 1472]);
        let simulation = (model.load().tiles(tiles).grad("x").grad("w"))
            .input("x", Array::new(&x_shape, &x).unwrap())
            .input("w", Array::new(&w_shape, &w).unwrap())
            .input("grad:y", Array::new(&y_shape, &dy).unwrap())
            .layout("x", random_layout(rng, &x_shape, tiles));
        let run = simulation.run().unwrap();
        assert_eq!(run.profile(), &simulation.cost().unwrap());
        for (name, want) in [("y", y), ("grad:x", dx), ("grad:w", dw)] {
            let got = run.output(name).unwrap().to_vec::<f32>().unwrap();
            assert!(got == want, "{name}, with seed {seed}");
        }
    }
}

#[test]
fn many_shares_are_summed_in_stages_with_little_exchange_code() {
    let shapes = [[8, 2400], [2400, 512]];
    let rng = &mut seeded(0);
    let [x, w] = shapes.map(|shape| whole(rng, &shape));
    let sum = |at: usize| (0..2400).map(|k| x[at / 512 * 2400 + k] * w[k * 512 + at % 512]).sum();
    let want: Vec<f32> = (0..8 * 512).map(sum).collect();
    let model = Scenario::default().input("x", DType::F32, &shapes[0]);
    let model = model.input("w", DType::F32, &shapes[1]).op("MatMul", &["x", "w"], &["y"], "");
    let model = (model.load().tiles(300))
        .input("x", Array::new(&shapes[0], &x).unwrap())
        .input("w", Array::new(&shapes[1], &w).unwrap());
    for (shares, stages) in [(15, 1), (16, 2), (101, 2), (257, 3)] {
        let run = model.clone().plan("*", &format!("inner:{shares}")).run().unwrap();
        let profile = run.profile();
        assert!(run.output("y").unwrap().to_vec::<f32>().unwrap() == want, "{shares} shares");
        assert_eq!(profile.totals.supersteps, stages);
        assert!(profile.memory.by_kind.exchange_code < 700, "{:?}", profile.memory.by_kind);
    }
}

#[test]
fn a_convolutions_gradients_take_little_exchange_code() {
    let model = Scenario::default().input("x", DType::F16, &[16, 64, 56, 56]);
    let model = model.weight("w", DType::F16, &[64, 64, 3, 3]);
    let model = model.op("Conv", &["x", "w"], &["y"], "pads = [1, 1, 1, 1]").load();
    let kinds = model.grad("x").grad("w").cost().unwrap().memory.by_kind;
    assert!(kinds.exchange_code < 5000, "{kinds:?}");
}

#[test]
fn an_operand_in_short_pieces_is_unpacked_once_and_not_by_every_tile() {
    let model = Scenario::default().input("x", DType::F16, &[512, 256]);
    let model = model.weight("w", DType::F16, &[256, 1024]).op("MatMul", &["x", "w"], &["y"], "");
    let model = model.load().tiles(64).plan("*", "columns:64");
    let cycles = |layout: &str| {
        model.clone().layout("x", layout.parse().unwrap()).cost().unwrap().totals.cycles
    };
    let in_rows = cycles("grid:64x1");
    let in_fours = cycles("grid:1x64");
    assert!(in_fours < in_rows + in_rows / 4, "{in_fours} against {in_rows}");
}
