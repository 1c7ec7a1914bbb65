//! Ops along rows: against plain formulas, against finite differences, and at the ends of narrow types.

use ipusim::{Array, DType, Run, Simulation, f16};
use rand::RngExt;

use crate::common::{Scenario, random_layout, random_tiles, seeded};

const INF: f64 = f64::INFINITY;

#[derive(Clone)]
struct Input {
    dtype: DType,
    shape: Vec<usize>,
    values: Vec<f64>,
}

/// One op, whose inputs are given in order.
#[derive(Clone)]
struct Case {
    op: &'static str,
    attributes: String,
    inputs: Vec<Option<Input>>,
    outputs: Vec<&'static str>,
}

fn op(op: &'static str, attributes: &str) -> Case {
    Case { op, attributes: attributes.replace("; ", "\n"), inputs: Vec::new(), outputs: vec!["y"] }
}

fn random(seed: u64, len: usize) -> Vec<f64> {
    let rng = &mut seeded(seed);
    (0..len).map(|_| rng.random_range(-1.5..1.5)).collect()
}

fn array(dtype: DType, shape: &[usize], values: &[f64]) -> Array {
    fn each<T>(values: &[f64], convert: fn(f64) -> T) -> Vec<T> {
        values.iter().copied().map(convert).collect()
    }
    match dtype {
        DType::F16 => Array::new(shape, &each(values, f16::from_f64)),
        DType::F32 => Array::new(shape, &each(values, |x| x as f32)),
        DType::I32 => Array::new(shape, &each(values, |x| x as i32)),
        DType::Bool => Array::new(shape, &each(values, |x| x != 0.0)),
        _ => Array::new(shape, values),
    }
    .unwrap()
}

fn numbers(run: &Run, name: &str) -> Vec<f64> {
    fn each<T: ipusim::Element + Into<f64>>(array: &Array) -> Vec<f64> {
        array.to_vec::<T>().unwrap().into_iter().map(Into::into).collect()
    }
    let array = run.output(name).unwrap();
    match array.dtype() {
        DType::F16 => each::<f16>(array),
        DType::F32 => each::<f32>(array),
        DType::I32 => each::<i32>(array),
        _ => each::<f64>(array),
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Case {
    fn with(mut self, dtype: DType, shape: &[usize], values: &[f64]) -> Self {
        self.inputs.push(Some(Input { dtype, shape: shape.to_vec(), values: values.to_vec() }));
        self
    }

    fn half(self, shape: &[usize], values: &[f64]) -> Self {
        self.with(DType::F16, shape, values)
    }

    fn random(self, shapes: &[&[usize]]) -> Self {
        shapes.iter().fold(self, |case, shape| {
            let values = random(case.inputs.len() as u64, shape.iter().product());
            case.with(DType::F64, shape, &values)
        })
    }

    fn skip(mut self) -> Self {
        self.inputs.push(None);
        self
    }

    fn outputs(self, names: &'static str) -> Self {
        Self { outputs: names.split(' ').collect(), ..self }
    }

    fn values(&self, input: usize) -> &[f64] {
        &self.inputs[input].as_ref().unwrap().values
    }

    fn simulation(&self, seed: u64) -> Simulation {
        let name = |(nth, input): (usize, &Option<_>)| {
            input.as_ref().map_or(String::new(), |_| format!("x{nth}"))
        };
        let names: Vec<String> = self.inputs.iter().enumerate().map(name).collect();
        let given = || {
            names.iter().zip(&self.inputs).filter_map(|(name, input)| Some((name, input.as_ref()?)))
        };
        let scenario = given()
            .fold(Scenario::default(), |text, (name, x)| text.input(name, x.dtype, &x.shape));
        let read: Vec<_> = names.iter().map(String::as_str).collect();
        let scenario = scenario.op(self.op, &read, &self.outputs, &self.attributes).outputs(&["y"]);
        let rng = &mut seeded(seed);
        let tiles = random_tiles(rng);
        let mut simulation = scenario.load().tiles(tiles);
        for (name, Input { dtype, shape, values }) in given() {
            simulation = simulation.input(name, array(*dtype, shape, values));
            if !shape.is_empty() && !values.is_empty() {
                simulation = simulation.layout(name, random_layout(rng, shape, tiles));
            }
        }
        simulation
    }

    fn compare(&self, got: &[f64], want: &[f64], tolerance: f64) {
        assert_eq!(got.len(), want.len(), "{} {}", self.op, self.attributes);
        for (&got, &want) in got.iter().zip(want) {
            let is_near = want.is_finite() && (got - want).abs() <= tolerance * (0.1 + want.abs());
            assert!(got == want || is_near, "{} {}: {got}, not {want}", self.op, self.attributes);
        }
    }

    fn gives(self, want: &[f64]) -> Self {
        let is_exact = self.inputs[0].as_ref().unwrap().dtype == DType::F64;
        for seed in 0..4 {
            let simulation = self.simulation(seed);
            let run = simulation.run().unwrap();
            assert_eq!(run.profile(), &simulation.cost().unwrap());
            let is_whole = run.output("y").unwrap().dtype() == DType::I32;
            let tolerance = if is_exact || is_whole { 1e-9 } else { 1e-3 };
            self.compare(&numbers(&run, "y"), want, tolerance);
        }
        self
    }

    /// Compares each f64 input's gradient with the slope along a random direction.
    fn has_gradients(self) {
        const STEP: f64 = 1e-6;
        for (nth, input) in self.inputs.iter().enumerate() {
            let Some(Input { dtype: DType::F64, shape, values: point }) = input else { continue };
            let name = format!("x{nth}");
            let forward = self.simulation(nth as u64);
            let y = forward.run().unwrap().output("y").unwrap().clone();
            let weights = random(50, y.shape().iter().product());
            let direction = random(51, point.len());
            let loss = |step: f64| {
                let moved: Vec<_> =
                    point.iter().zip(&direction).map(|(x, d)| x + step * d).collect();
                let run =
                    forward.clone().input(&name, array(DType::F64, shape, &moved)).run().unwrap();
                dot(&weights, &numbers(&run, "y"))
            };
            let backward = forward.clone().input("grad:y", array(DType::F64, y.shape(), &weights));
            let gradient = numbers(&backward.grad(&name).run().unwrap(), &format!("grad:{name}"));
            self.compare(
                &[dot(&gradient, &direction)],
                &[(loss(STEP) - loss(-STEP)) / (2.0 * STEP)],
                1e-5,
            );
        }
    }

    /// Compares the output and the gradients of f16 inputs with those of the same numbers in f64.
    fn agrees_with_f64(self, dy: &[f64]) {
        self.agrees_with_f64_within(4e-3, dy);
    }

    fn agrees_with_f64_within(self, tolerance: f64, dy: &[f64]) {
        let rounded =
            |values: &[f64]| values.iter().map(|&x| f16::from_f64(x).to_f64()).collect::<Vec<_>>();
        let mut wide = self.clone();
        for input in wide.inputs.iter_mut().flatten() {
            input.dtype = DType::F64;
            input.values = rounded(&input.values);
        }
        let names: Vec<_> = (0..self.inputs.len()).map(|nth| format!("x{nth}")).collect();
        let [got, want] = [&self, &wide].map(|case| {
            let y = case.simulation(1).run().unwrap().output("y").unwrap().clone();
            let seeded =
                case.simulation(1).input("grad:y", array(y.dtype(), y.shape(), &rounded(dy)));
            names.iter().fold(seeded, |simulation, name| simulation.grad(name)).run().unwrap()
        });
        for name in names.iter().map(|name| format!("grad:{name}")).chain(["y".to_owned()]) {
            self.compare(&numbers(&got, &name), &rounded(&numbers(&want, &name)), tolerance);
        }
    }

    fn fails_with(self, cause: &str) {
        let error = self.simulation(0).run().err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

fn sum(row: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    row.iter().map(|&x| term(x)).sum()
}

fn log_sum_exp(row: &[f64]) -> f64 {
    sum(row, f64::exp).ln()
}

fn standardised(row: &[f64], epsilon: f64) -> Vec<f64> {
    let mean = sum(row, |x| x) / row.len() as f64;
    let variance = sum(row, |x| (x - mean).powi(2)) / row.len() as f64;
    row.iter().map(|x| (x - mean) / (variance + epsilon).sqrt()).collect()
}

/// The op must do to each row of its last axis what `of_row` does.
fn along_rows(name: &'static str, attributes: &str, of_row: impl Fn(&[f64]) -> Vec<f64>) {
    let case = op(name, attributes).random(&[&[2, 3, 13]]);
    let want: Vec<f64> = case.values(0).chunks(13).flat_map(of_row).collect();
    case.gives(&want).has_gradients();
}

fn each(row: &[f64], of: impl Fn(f64) -> f64) -> Vec<f64> {
    row.iter().map(|&x| of(x)).collect()
}

#[test]
fn reductions_follow_their_formulas() {
    let largest = |row: &[f64]| row.iter().copied().fold(-INF, f64::max);
    along_rows("ReduceL1", "axes = [2]", |row| vec![sum(row, f64::abs)]);
    along_rows("ReduceProd", "axes = [2]; keepdims = 0", |row| vec![row.iter().product()]);
    along_rows("ReduceLogSumExp", "axes = [-1]; keepdims = 0", |row| vec![log_sum_exp(row)]);
    along_rows("LogSoftmax", "", |row| each(row, |x| x - log_sum_exp(row)));
    along_rows("Hardmax", "", |row| each(row, |x| f64::from(x == largest(row))));
    along_rows("GlobalMaxPool", "", |row| vec![largest(row)]);
    for p in 1..4 {
        let norm = |row: &[f64]| sum(row, |x| x.abs().powi(p)).powf(1.0 / f64::from(p));
        along_rows("GlobalLpPool", &format!("p = {p}"), |row| vec![norm(row)]);
        if p < 3 {
            along_rows("LpNormalization", &format!("p = {p}"), |row| each(row, |x| x / norm(row)));
        }
    }
    op("ReduceLogSum", "")
        .with(DType::F64, &[3], &[1.0, 2.0, 4.0])
        .gives(&[7f64.ln()])
        .has_gradients();
    op("ReduceProd", "").random(&[&[0, 2]]).gives(&[1.0]);
    op("ReduceLogSumExp", "").random(&[&[0, 2]]).gives(&[-INF]);
    let extremes = [-INF, -INF, INF, 1.0, 1e4, 1e4, -INF, 3.0];
    op("ReduceLogSumExp", "axes = [1]").with(DType::F64, &[4, 2], &extremes).gives(&[
        -INF,
        INF,
        1e4 + 2f64.ln(),
        3.0,
    ]);
}

#[test]
fn scans_follow_their_formulas_in_long_rows_too() {
    along_rows("LogCumSumExp", "axis = 2", |row| {
        (1..=13).map(|end| log_sum_exp(&row[..end])).collect()
    });
    along_rows("CumProd", "axis = 2; reverse = 1; exclusive = 1", |row| {
        (1..=13).map(|start| row[start..].iter().product()).collect()
    });
    let long = each(&random(0, 3000), |x| 1.0 + x / 50.0);
    let prefixes =
        |of: fn(&[f64]) -> f64| (1..=3000).map(|end| of(&long[..end])).collect::<Vec<_>>();
    op("CumProd", "axis = 0")
        .with(DType::F64, &[3000], &long)
        .gives(&prefixes(|row| row.iter().product()));
    op("LogCumSumExp", "").with(DType::F64, &[3000], &long).gives(&prefixes(log_sum_exp));
    op("LogCumSumExp", "")
        .with(DType::F64, &[5], &[-INF, -INF, 900.0, INF, INF])
        .gives(&[-INF, -INF, 900.0, INF, INF]);
}

#[test]
fn products_have_gradients_at_zeros() {
    let rows = [2.0, 0.0, 3.0, 5.0, 0.0, 2.0, 0.0, 3.0, 2.0, 3.0, 4.0, 0.0];
    op("ReduceProd", "axes = [1]").with(DType::F64, &[3, 4], &rows).has_gradients();
    for (exclusive, reverse) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let attributes = format!("axis = 1; exclusive = {exclusive}; reverse = {reverse}");
        op("CumProd", &attributes).with(DType::F64, &[3, 4], &rows).has_gradients();
    }
}

#[test]
fn norms_follow_their_formulas() {
    along_rows("MeanVarianceNormalization", "axes = [2]; epsilon = 0", |row| {
        standardised(row, 0.0)
    });
    for (name, attributes, group) in
        [("GroupNormalization", "num_groups = 2", 10), ("InstanceNormalization", "", 5)]
    {
        let case = op(name, attributes).random(&[&[3, 4, 5], &[4], &[4]]);
        let normal = case.values(0).chunks(group).flat_map(|row| standardised(row, 1e-5));
        let affine =
            |(at, x): (usize, f64)| x * case.values(1)[at / 5 % 4] + case.values(2)[at / 5 % 4];
        let want: Vec<f64> = normal.enumerate().map(affine).collect();
        case.gives(&want).has_gradients();
    }
    let case = op("RMSNormalization", "epsilon = 0.5").random(&[&[3, 8], &[8]]);
    let of_row = |row: &[f64]| {
        let root = (sum(row, |x| x * x) / 8.0 + 0.5).sqrt();
        row.iter().zip(case.values(1)).map(|(x, scale)| x / root * scale).collect::<Vec<_>>()
    };
    let want: Vec<f64> = case.values(0).chunks(8).flat_map(of_row).collect();
    case.gives(&want).has_gradients();
    op("LpNormalization", "")
        .with(DType::F32, &[2, 2], &[0.0, 0.0, 3e30, -4e30])
        .gives(&[0.0, 0.0, 0.6, -0.8]);
}

#[test]
fn batch_normalisation_trains_on_the_batch() {
    let given = |values: &[&[f64]]| {
        let x = op("BatchNormalization", "training_mode = 1; momentum = 0.75; epsilon = 0");
        let x = x.with(DType::F64, &[2, 2], &[1.0, 10.0, 3.0, 2.0]);
        values.iter().fold(x, |case, values| case.with(DType::F64, &[2], values))
    };
    let case = given(&[&[2.0, 3.0], &[0.5, 0.0], &[4.0, 8.0], &[1.0, 4.0]]);
    case.clone().gives(&[-1.5, 3.0, 2.5, -3.0]);
    case.clone().outputs("n y v").gives(&[3.5, 7.5]).has_gradients();
    case.outputs("n m y").gives(&[1.0, 7.0]).has_gradients();
    op("BatchNormalization", "training_mode = 1")
        .random(&[&[3, 2, 4], &[2], &[2], &[2], &[2]])
        .has_gradients();
}

#[test]
fn narrow_types_keep_wide_intermediates() {
    let batch = |x: &[f64], dtype, mean, variance| {
        let case =
            op("BatchNormalization", "").half(&[1, 1, 2], x).half(&[1], &[1.0]).half(&[1], &[0.0]);
        case.with(dtype, &[1], &[mean]).with(dtype, &[1], &[variance])
    };
    batch(&[200.0, 200.25], DType::F16, 200.0, 0.015_625).gives(&[0.0, 1.999_36]);
    batch(&[-300.0, 900.0], DType::F32, 0.0, 9e4).gives(&[-1.0, 3.0]);
    batch(&[-2000.0, 2000.0], DType::F16, 0.0, 1.0).agrees_with_f64(&[100.0, 100.0]);

    let wild = [-5e4, 5e4, 5e4, 5e4];
    let layer = op("LayerNormalization", "").half(&[1, 4], &wild).half(&[4], &[4.0; 4]);
    layer
        .gives(&each(&standardised(&wild, 0.0), |x| 4.0 * x))
        // One gradient is 0, as the difference of terms near 1 that are stored in f16.
        .agrees_with_f64_within(2e-2, &[1e4, 3e4, -2e4, 5e3]);
    op("MeanVarianceNormalization", "axes = [0]")
        .half(&[4], &wild)
        .gives(&standardised(&wild, 0.0));
    op("RMSNormalization", "")
        .half(&[4], &wild)
        .half(&[4], &[1.0; 4])
        .agrees_with_f64(&[1e3, 3e3, -2e3, 5e2]);
    op("LRN", "size = 1; alpha = 1; beta = 0.5")
        .half(&[1, 2], &[1000.0, -300.0])
        .gives(&[1.0, -1.0]);
    op("ReduceLogSum", "").half(&[2], &[4e4, 4e4]).gives(&[8e4f64.ln()]);
    op("ReduceProd", "").half(&[3], &[1024.0, 1024.0, 1.0 / 1024.0]).gives(&[1024.0]);
    op("LogCumSumExp", "").half(&[3], &[1000.0, 1000.5, 1000.0]).agrees_with_f64(&[1.0, -2.0, 4.0]);
    op("ReduceLogSumExp", "").half(&[2], &[1000.0, 1000.5]).agrees_with_f64(&[3.0]);
    op("Einsum", "equation = 'i,j->j'")
        .half(&[2], &[4e4, 4e4])
        .half(&[2], &[0.5, 0.25])
        .gives(&[4e4, 2e4]);

    let mut tail = vec![-17.5; 20_000];
    tail[19_999] = 0.0;
    op("ReduceLogSumExp", "").half(&[20_000], &tail).gives(&[log_sum_exp(&tail)]);
    op("ReduceL2", "").with(DType::I32, &[2], &[60_000.0, -80_000.0]).gives(&[1e5]);
    op("ReduceMean", "").with(DType::I32, &[64], &[2e9; 64]).gives(&[2e9]);
}

#[test]
fn a_constant_row_normalises_to_its_bias() {
    let case = op("LayerNormalization", "").with(DType::F32, &[1, 128], &[7777.0; 128]);
    case.with(DType::F32, &[1], &[1.0]).with(DType::F32, &[1], &[0.25]).gives(&[0.25; 128]);
}

#[test]
fn a_mask_that_overflows_f16_hides_its_scores() {
    op("Softmax", "").half(&[3], &[-200.0, -200.0 - 65504.0, -200.0]).gives(&[0.5, 0.0, 0.5]);
}

/// Four query heads of 3 tokens share two key heads of 5, and every head has 2 elements.
fn attends(case: Case, cap: f64, sees: impl Fn(usize, usize) -> bool) {
    let row = |input: usize, at: usize| &case.values(input)[2 * at..2 * at + 2];
    let mut want = Vec::new();
    for query in 0..12 {
        let keys: Vec<_> =
            (0..5).filter(|&key| sees(query % 3, key)).map(|key| query / 6 * 5 + key).collect();
        let score = |&key: &usize| {
            let plain = dot(row(0, query), row(1, key)) / 2f64.sqrt();
            if cap > 0.0 { cap * (plain / cap).tanh() } else { plain }
        };
        let scores: Vec<_> = keys.iter().map(score).collect();
        let weights = each(&scores, |score| (score - log_sum_exp(&scores)).exp());
        want.extend(
            (0..2).map(|at| {
                dot(&weights, &keys.iter().map(|&key| row(2, key)[at]).collect::<Vec<_>>())
            }),
        );
    }
    case.gives(&want).has_gradients();
}

#[test]
fn attention_sees_only_the_keys_in_reach() {
    let base = |attributes| {
        op("Attention", attributes).random(&[&[1, 4, 3, 2], &[1, 2, 5, 2], &[1, 2, 5, 2]])
    };
    attends(base("softcap = 0.5"), 0.5, |_, _| true);
    attends(base("is_causal = 1"), 0.0, |query, key| key <= query);
    attends(base("left_window_size = 1; right_window_size = 2"), 0.0, |query, key| {
        key + 1 >= query && key <= query + 2
    });
    let short_mask = [1.0, 0.0, 0.0, 0.0, 1.0, 1.0];
    attends(base("").with(DType::Bool, &[3, 2], &short_mask), 0.0, |query, key| {
        key < 2 && short_mask[2 * query + key] > 0.0
    });
    let padded = |attributes| base(attributes).skip().skip().skip().with(DType::I32, &[1], &[2.0]);
    attends(padded(""), 0.0, |_, key| key < 2);
    attends(padded("is_causal = 1"), 0.0, |query, key| key < query);

    let cached = op("Attention", "q_num_heads = 2; kv_num_heads = 1; is_causal = 1; scale = 2");
    cached
        .random(&[&[2, 2, 6], &[2, 2, 3], &[2, 2, 4], &[2, 5], &[2, 1, 3, 3], &[2, 1, 3, 4]])
        .has_gradients();
    op("Attention", "").random(&[&[1, 1, 2, 2], &[1, 1, 0, 2], &[1, 1, 0, 1]]).gives(&[0.0, 0.0]);
}

#[test]
fn rotary_embeddings_turn_pairs() {
    for (interleaved, pairs) in [(0, [[0, 2], [1, 3]]), (1, [[0, 1], [2, 3]])] {
        let attributes =
            format!("num_heads = 2; rotary_embedding_dim = 4; interleaved = {interleaved}");
        let positions = [4.0, 0.0, 4.0];
        let case = op("RotaryEmbedding", &attributes).random(&[&[1, 3, 12], &[5, 2], &[5, 2]]);
        let mut want = case.values(0).to_vec();
        for (head, x) in want.chunks_mut(6).enumerate() {
            for (nth, [a, b]) in pairs.into_iter().enumerate() {
                let [cos, sin] =
                    [1, 2].map(|input| case.values(input)[2 * positions[head / 2] as usize + nth]);
                (x[a], x[b]) = (cos * x[a] - sin * x[b], sin * x[a] + cos * x[b]);
            }
        }
        case.with(DType::I32, &[1, 3], &positions).gives(&want).has_gradients();
    }
}

/// Compares an equation with a sum over every value of the letters in `spelt_out`.
fn einsum(equation: &str, spelt_out: &str) {
    let size = |letter: u8| [2, 3, 4, 2, 1, 3][usize::from(letter - b'a')];
    let (terms, output) = spelt_out.split_once("->").unwrap();
    let shapes: Vec<_> =
        terms.split(',').map(|term| term.bytes().map(size).collect::<Vec<_>>()).collect();
    let case = op("Einsum", &format!("equation = '{equation}'"))
        .random(&shapes.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let mut want = vec![0.0; output.bytes().map(size).product()];
    let used: Vec<_> = (b'a'..=b'f').filter(|letter| terms.as_bytes().contains(letter)).collect();
    for mut flat in 0..used.iter().copied().map(size).product() {
        let mut at = [0; 128];
        for &letter in &used {
            at[usize::from(letter)] = flat % size(letter);
            flat /= size(letter);
        }
        let place = |term: &str| {
            term.bytes().fold(0, |place, letter| place * size(letter) + at[usize::from(letter)])
        };
        want[place(output)] += terms
            .split(',')
            .enumerate()
            .map(|(nth, term)| case.values(nth)[place(term)])
            .product::<f64>();
    }
    case.gives(&want).has_gradients();
}

#[test]
fn einsum_sums_over_its_labels() {
    for equation in [
        "ab,bc->ca",
        "aba->b",
        "bbb->b",
        "cc->",
        "ab,c->cba",
        "ab,cd,bc,df->fa",
        "abc,abd,a->a",
        ",ab->b",
    ] {
        einsum(equation, equation);
    }
    einsum("cb, bA", "cb,ba->ac");
    einsum("...ij,...jk->...ik", "aebc,efcd->afbd");
    einsum("...ii->...i", "abb->ab");
    einsum("i...,...i", "cab,bc->ab");
    op("Einsum", "equation = 'ij,jk'").random(&[&[2, 0], &[0, 1]]).gives(&[0.0, 0.0]);
}

#[test]
fn losses_weigh_and_ignore_labels() {
    let labels = [2.0, -100.0, 0.0, 2.0];
    for name in ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"] {
        for (reduction, weights) in [
            ("none", Some([0.5, 1.0, 2.0])),
            ("sum", None),
            ("mean", None),
            ("mean", Some([0.5, 1.0, 2.0])),
        ] {
            let case = op(name, &format!("reduction = '{reduction}'; ignore_index = -100"));
            let mut case = case.random(&[&[4, 3]]).with(DType::I32, &[4], &labels);
            if let Some(weights) = weights {
                case = case.with(DType::F64, &[3], &weights);
            }
            let counted = each(&labels, |label| {
                if label < 0.0 { 0.0 } else { weights.map_or(1.0, |w| w[label as usize]) }
            });
            let loss = |(nth, row): (usize, &[f64])| {
                let shift = if name.starts_with("Softmax") { log_sum_exp(row) } else { 0.0 };
                counted[nth] * (shift - row[labels[nth] as usize])
            };
            let losses: Vec<_> = case.values(0).chunks(3).enumerate().map(loss).collect();
            let want = match reduction {
                "none" => losses,
                "sum" => vec![sum(&losses, |x| x)],
                _ => vec![sum(&losses, |x| x) / sum(&counted, |x| x)],
            };
            case.gives(&want).has_gradients();
        }
    }
}

#[test]
fn bad_attributes_are_explained() {
    op("GroupNormalization", "num_groups = 0")
        .random(&[&[1, 4], &[4], &[4]])
        .fails_with("does not divide");
    op("Attention", "").random(&[&[1, 2, 4][..]; 3]).fails_with("needs `q_num_heads`");
    op("Attention", "").random(&[&[1, 3, 1, 2], &[1, 2, 1, 2], &[1, 2, 1, 2]]).fails_with("evenly");
    op("RotaryEmbedding", "")
        .random(&[&[1, 1, 1, 3], &[1, 1, 1], &[1, 1, 1]])
        .fails_with("in pairs");
    for (equation, cause) in [
        ("ii", "no diagonal"),
        ("ij->k", "no input has"),
        ("i.j", "must be letters"),
        ("i", "does not suit"),
    ] {
        op("Einsum", &format!("equation = '{equation}'")).random(&[&[2, 3]]).fails_with(cause);
    }
}
