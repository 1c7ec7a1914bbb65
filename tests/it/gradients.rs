//! Every gradient against central finite differences, in f64, under random layouts.

use ipusim::{Array, DType, Simulation};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Scenario, random_layout, random_tiles, seeded};

const STEP: f64 = 1e-6;

/// A scenario whose first output is `y`, with the shapes of its floating-point inputs.
#[derive(Default)]
struct Case {
    scenario: Scenario,
    floats: Vec<(&'static str, Vec<usize>)>,
    given: Vec<(&'static str, Array)>,
    algorithm: Option<(&'static str, &'static str)>,
}

fn of(inputs: &[(&'static str, &[usize])]) -> Case {
    inputs.iter().fold(Case::default(), |mut case, &(name, shape)| {
        case.scenario = case.scenario.input(name, DType::F64, shape);
        case.floats.push((name, shape.to_vec()));
        case
    })
}

impl Case {
    fn indices(mut self, shape: &[usize], values: &[i64]) -> Self {
        self.scenario = self.scenario.input("at", DType::I64, shape);
        self.given.push(("at", Array::new(shape, values).unwrap()));
        self
    }

    fn op(mut self, op_type: &str, inputs: &str, outputs: &str, attributes: &str) -> Self {
        let [inputs, outputs] = [inputs, outputs].map(|names| names.split(' ').collect::<Vec<_>>());
        self.scenario =
            self.scenario.op(op_type, &inputs, &outputs, &attributes.replace("; ", "\n"));
        self
    }

    /// Compares the gradient with the slope along a few random directions.
    fn check(self) {
        let text = self.scenario.text().to_owned();
        let base = self.scenario.outputs(&["y"]).load();
        let base = self.given.into_iter().fold(base, |base, (name, array)| base.input(name, array));
        for seed in 0..3 {
            let rng = &mut seeded(seed);
            let tiles = random_tiles(rng);
            let mut forward = base.clone().tiles(tiles);
            let mut points = Vec::new();
            for (name, shape) in &self.floats {
                points.push(random(rng, shape, 0.2, 1.8));
                forward =
                    forward.input(name, Array::new(shape, &points[points.len() - 1]).unwrap());
                if !shape.is_empty() {
                    forward = forward.layout(name, random_layout(rng, shape, tiles));
                }
            }
            let y = forward.run().unwrap().output("y").unwrap().clone();
            let weights = random(rng, y.shape(), -1.0, 1.0);
            let mut backward =
                forward.clone().input("grad:y", Array::new(y.shape(), &weights).unwrap());
            backward = self.floats.iter().fold(backward, |backward, (name, _)| backward.grad(name));
            if let Some((op, algorithm)) = self.algorithm {
                backward = backward.algorithm(op, algorithm);
            }
            let run = backward.run().unwrap();
            assert_eq!(run.profile(), &backward.cost().unwrap(), "{text}");

            for ((name, shape), point) in self.floats.iter().zip(&points) {
                let direction = random(rng, shape, -1.0, 1.0);
                let loss = |step: f64| {
                    let moved: Vec<f64> =
                        point.iter().zip(&direction).map(|(x, d)| x + step * d).collect();
                    dot(
                        &weights,
                        &output(&forward.clone().input(name, Array::new(shape, &moved).unwrap())),
                    )
                };
                let slope = (loss(STEP) - loss(-STEP)) / (2.0 * STEP);
                let gradient = run.output(&format!("grad:{name}")).unwrap();
                assert_eq!(gradient.shape(), shape);
                let claimed = dot(&gradient.to_vec().unwrap(), &direction);
                assert!(
                    (slope - claimed).abs() <= 1e-5 * (1.0 + slope.abs()),
                    "{name}: {claimed}, not {slope}\n{text}"
                );
            }
        }
    }
}

fn random(rng: &mut Pcg64, shape: &[usize], low: f64, high: f64) -> Vec<f64> {
    (0..shape.iter().product()).map(|_: usize| rng.random_range(low..high)).collect()
}

fn output(simulation: &Simulation) -> Vec<f64> {
    simulation.run().unwrap().output("y").unwrap().to_vec().unwrap()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn x(shape: &[usize]) -> Case {
    of(&[("x", shape)])
}

#[test]
fn element_wise_ops() {
    for op in ["Neg", "Sqrt", "Reciprocal", "Exp", "Log", "Sigmoid", "Tanh"] {
        x(&[5, 7]).op(op, "x", "y", "").check();
    }
    let pair = || of(&[("a", &[4, 1, 5]), ("b", &[3, 1])]);
    for op in ["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Mod"] {
        pair().op(op, "a b", "y", "").check();
    }
    pair().op("Sub", "a b", "d", "").op("Abs", "d", "y", "").check();
    pair().op("Less", "a b", "c", "").op("Where", "c a b", "y", "").check();
    x(&[40]).op("Clip", "x", "y", "min = 0.5; max = 1.5").check();
    of(&[("x", &[40]), ("low", &[]), ("high", &[1])]).op("Clip", "x low high", "y", "").check();
}

#[test]
fn a_tensor_that_is_read_twice_sums_its_gradients() {
    x(&[6, 5]).op("Tanh", "x", "t", "").op("Mul", "t x", "p", "").op("Mul", "p p", "y", "").check();
}

#[test]
fn integers_end_a_path_and_leave_zeros() {
    x(&[9]).op("Cast", "x", "i", "to = 'i32'").op("Cast", "i", "y", "to = 'f64'").check();
}

#[test]
fn views() {
    for (op, attributes) in [
        ("Transpose", "perm = [2, 0, 1]"),
        ("Reshape", "shape = [7, -1]"),
        ("Flatten", "axis = 2"),
        ("Unsqueeze", "axes = [0, -1]"),
        ("Expand", "shape = [3, 5, 4, 7]"),
        ("Tile", "repeats = [2, 1, 3]"),
        ("Slice", "starts = [1, -1]; ends = [5, 0]; axes = [0, 2]; steps = [2, -2]"),
        ("Slice", "starts = [3]; ends = [3]"),
        ("Pad", "pads = [1, 0, -2, 2, 1, 3]"),
        ("Pad", "pads = [1, 0, -2, 9, 1, 3]; mode = 'reflect'"),
        ("Pad", "pads = [2, 0, 1, 0, 3, 9]; mode = 'wrap'"),
        ("Pad", "pads = [2, 0, 1, 0, 3, 2]; mode = 'edge'"),
    ] {
        x(&[5, 1, 7]).op(op, "x", "y", attributes).check();
    }
    x(&[4, 9])
        .op("Split", "x", "a b c", "axis = 1; split = [2, 3, 4]")
        .op("Concat", "c a c", "y", "axis = 1")
        .check();
    of(&[("x", &[3, 4]), ("c", &[])]).op("Pad", "x  c", "y", "pads = [1, 2, 0, -1]").check();
}

#[test]
fn reductions_and_scans() {
    for op in ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"] {
        x(&[5, 6, 7]).op(op, "x", "y", "axes = [2, 0]; keepdims = 0").check();
    }
    x(&[3, 200]).op("Softmax", "x", "y", "").check();
    for attributes in ["axis = 0", "axis = 1; exclusive = 1", "axis = 1; reverse = 1"] {
        x(&[3, 900]).op("CumSum", "x", "y", attributes).check();
    }
}

#[test]
fn sorts_and_medians() {
    x(&[9, 8]).op("Sort", "x", "y i", "axis = 0; descending = 1").check();
    x(&[3, 90]).op("TopK", "x", "y i", "k = 4").check();
    for algorithm in ["parallel", "loop"] {
        let case = x(&[4, 5, 6]).op("ReduceMedian", "x", "y i", "axes = [0, 2]");
        Case { algorithm: Some(("ReduceMedianGrad", algorithm)), ..case }.check();
    }
}

#[test]
fn gathers_and_scatters_with_repeated_indices() {
    let at = [2, 0, -1, 2, 2, 1];
    x(&[4, 3, 5]).indices(&[2, 3], &at).op("Gather", "x at", "y", "axis = 1").check();
    x(&[3, 4]).indices(&[2, 3], &at).op("GatherElements", "x at", "y", "axis = 1").check();
    x(&[3, 4, 2]).indices(&[3, 2], &at).op("GatherND", "x at", "y", "").check();
    let many: Vec<i64> = (0..3000).map(|i| i * i % 3).collect();
    x(&[3, 2]).indices(&[3000], &many).op("Gather", "x at", "y", "").check();
    for reduction in ["none", "add", "mul", "max", "min", "mean"] {
        let case = of(&[("x", &[3, 4]), ("u", &[2, 3])]).indices(&[2, 3], &at);
        case.op("ScatterElements", "x at u", "y", &format!("axis = 1; reduction = '{reduction}'"))
            .check();
    }
}

#[test]
fn activations_and_normalisation() {
    for (op, attributes) in
        [("Relu", ""), ("Erf", ""), ("Gelu", ""), ("Gelu", "approximate = 'tanh'"), ("Dropout", "")]
    {
        of(&[("a", &[5, 6]), ("b", &[6])])
            .op("Sub", "a b", "x", "")
            .op(op, "x", "y", attributes)
            .check();
    }
    of(&[("a", &[3, 4]), ("b", &[4])]).op("Sum", "a b a", "y", "").check();
    x(&[2, 3, 4, 5]).op("GlobalAveragePool", "x", "y", "").check();
    x(&[3, 9]).op("ReduceSumSquare", "x", "y", "axes = [1]").check();
    let channels = of(&[("x", &[2, 3, 5]), ("s", &[3]), ("b", &[3]), ("m", &[3]), ("v", &[3])]);
    channels.op("BatchNormalization", "x s b m v", "y", "").check();
    let layer = of(&[("x", &[3, 4, 5]), ("s", &[4, 5]), ("b", &[5])]);
    layer
        .op("LayerNormalization", "x s b", "n m i", "axis = 1; stash_type = 11")
        .op("Sum", "n m i", "y", "")
        .check();
}

#[test]
fn matrix_products() {
    let shapes: [(&[usize], &[usize]); 5] = [
        (&[9, 70], &[70, 20]),
        (&[2, 1, 3, 5], &[4, 5, 6]),
        (&[3, 4, 5], &[3, 5, 2]),
        (&[5], &[2, 5, 3]),
        (&[4, 5], &[5]),
    ];
    for (a, b) in shapes {
        of(&[("a", a), ("b", b)]).op("MatMul", "a b", "y", "").check();
    }
    let gemm = of(&[("a", &[5, 3]), ("b", &[4, 5]), ("c", &[4])]);
    gemm.op("Gemm", "a b c", "y", "transA = 1; transB = 1; alpha = 0.5; beta = 3").check();
}

#[test]
fn convolutions_and_pools() {
    let cases: [(&[usize], &str); 5] = [
        (&[6, 4, 3, 2], "pads = [1, 0, 2, 1]; strides = [2, 1]; dilations = [1, 2]"),
        (&[6, 2, 3, 3], "group = 2; strides = [3, 2]"),
        (&[4, 1, 3, 3], "group = 4; auto_pad = 'SAME_UPPER'"),
        (&[6, 4, 1, 1], "strides = [2, 2]"),
        (&[6, 4, 1, 1], "pads = [2, 1, 0, 0]"),
    ];
    for (weights, attributes) in cases {
        of(&[("x", &[2, 4, 8, 7]), ("w", weights), ("b", &weights[..1])])
            .op("Conv", "x w b", "y", attributes)
            .check();
    }
    let window = "kernel_shape = [3, 2]; strides = [2, 3]; pads = [1, 0, 1, 1]; ceil_mode = 1";
    for (op, more) in [
        ("MaxPool", "storage_order = 1"),
        ("AveragePool", ""),
        ("AveragePool", "count_include_pad = 1"),
    ] {
        x(&[2, 3, 8, 7]).op(op, "x", "y", &format!("{window}; {more}")).check();
    }
}
