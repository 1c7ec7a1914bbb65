//! Ops against references that work out one element at a time, under random layouts and tile counts.

use std::f64::consts::PI;
use std::fmt::Debug;

use ipusim::{Array, Element, Run};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Sample, Scenario, pick, random_layout, random_tiles, samples, seeded};

const CASES: u64 = 60;

/// A tensor on the host, in row-major order.
struct Dense<T> {
    shape: Vec<usize>,
    values: Vec<T>,
}

impl<T: Element> Dense<T> {
    fn from_fn(shape: &[usize], mut value: impl FnMut(&[usize]) -> T) -> Self {
        Self { shape: shape.to_vec(), values: indices(shape).map(|at| value(&at)).collect() }
    }

    /// Broadcasts: extra leading axes are dropped, and an axis of size 1 repeats.
    fn at(&self, index: &[usize]) -> T {
        let axes = self.shape.iter().zip(&index[index.len() - self.shape.len()..]);
        self.values[axes.fold(0, |flat, (&size, &at)| flat * size + if size == 1 { 0 } else { at })]
    }

    fn array(&self) -> Array {
        Array::new(&self.shape, &self.values).unwrap()
    }
}

impl Dense<f32> {
    fn wide(&self, index: &[usize]) -> f64 {
        self.at(index).into()
    }
}

fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(|mut flat: usize| {
        let mut index = vec![0; shape.len()];
        for axis in (0..shape.len()).rev() {
            index[axis] = flat % shape[axis];
            flat /= shape[axis];
        }
        index
    })
}

/// One axis is long enough to be spread over tiles.
fn random_shape(rng: &mut Pcg64, least_rank: usize) -> Vec<usize> {
    let rank = rng.random_range(least_rank..=4);
    let long = rng.random_range(0..rank);
    (0..rank).map(|axis| rng.random_range(1..if axis == long { 50 } else { 5 })).collect()
}

/// A shape that broadcasts to this one.
fn narrowed(rng: &mut Pcg64, shape: &[usize]) -> Vec<usize> {
    let dropped = rng.random_range(0..=shape.len());
    shape[dropped..].iter().map(|&size| pick(rng, &[1, size, size])).collect()
}

/// `count` shapes that broadcast together to this one.
fn operand_shapes(rng: &mut Pcg64, shape: &[usize], count: usize) -> Vec<Vec<usize>> {
    let mut shapes: Vec<_> = (0..count).map(|_| narrowed(rng, shape)).collect();
    shapes[rng.random_range(0..count)] = shape.to_vec();
    shapes
}

/// Counted from either end.
fn spelt(rng: &mut Pcg64, position: usize, size: usize) -> i64 {
    position as i64 - pick(rng, &[0, size as i64])
}

fn uniform(rng: &mut Pcg64, shape: &[usize], least: f32, most: f32) -> Dense<f32> {
    Dense::from_fn(shape, |_| rng.random_range(least..most))
}

fn awkward<T: Sample>(rng: &mut Pcg64, shape: &[usize]) -> Dense<T> {
    Dense { shape: shape.to_vec(), values: samples(rng, shape) }
}

/// One op's run, and the words that reproduce it.
struct Outcome {
    run: Run,
    case: String,
}

fn for_each_case(check: impl Fn(&mut Pcg64)) {
    for seed in 0..CASES {
        check(&mut seeded(seed));
    }
}

fn run(rng: &mut Pcg64, op: &str, inputs: &[Array], outputs: &[&str], attributes: &str) -> Outcome {
    let names = &["a", "b", "c", "d", "e"][..inputs.len()];
    let named = || names.iter().zip(inputs);
    let scenario = named().fold(Scenario::default(), |scenario, (name, x)| {
        scenario.input(name, x.dtype(), x.shape())
    });
    let scenario = scenario.op(op, names, outputs, attributes);
    let tiles = random_tiles(rng);
    let mut case = format!("{}on {tiles} tiles", scenario.text());
    let mut simulation = scenario.load().tiles(tiles);
    for (name, x) in named() {
        simulation = simulation.input(name, x.clone());
        if !x.shape().is_empty() {
            let layout = random_layout(rng, x.shape(), tiles);
            case += &format!(", {name}={layout}");
            simulation = simulation.layout(name, layout);
        }
    }
    let run = simulation.run().unwrap_or_else(|error| panic!("{error}\n{case}"));
    assert_eq!(run.profile(), &simulation.cost().unwrap(), "{case}");
    Outcome { run, case }
}

impl Outcome {
    fn assert_each<T: Element + Debug, Wanted: Debug>(
        &self,
        output: &str,
        shape: &[usize],
        reference: impl Fn(&[usize]) -> Wanted,
        agrees: impl Fn(T, &Wanted) -> bool,
    ) {
        let array = self.run.output(output).unwrap();
        let case = &self.case;
        assert_eq!(array.shape(), shape, "{case}");
        for (at, found) in indices(shape).zip(array.to_vec::<T>().unwrap()) {
            let wanted = reference(&at);
            assert!(agrees(found, &wanted), "{output}{at:?} is {found:?}, not {wanted:?}\n{case}");
        }
    }

    fn assert_exact<T: Sample>(&self, shape: &[usize], reference: impl Fn(&[usize]) -> T) {
        let agrees = |found: T, wanted: &T| found == *wanted || (is_nan(found) && is_nan(*wanted));
        self.assert_each("y", shape, reference, agrees);
    }

    /// To a part in 10,000, or to `floor` where terms may cancel.
    fn assert_close(
        &self,
        output: &str,
        shape: &[usize],
        floor: f64,
        reference: impl Fn(&[usize]) -> f64,
    ) {
        self.assert_each(output, shape, reference, |found: f32, wanted| {
            (f64::from(found) - wanted).abs() <= floor + 1e-4 * wanted.abs()
        });
    }
}

fn is_nan<T: PartialOrd>(value: T) -> bool {
    value.partial_cmp(&value).is_none()
}

#[test]
fn softmax() {
    for_each_case(|rng| {
        let shape = random_shape(rng, 1);
        // The exponential of the larger centre overflows unless the maximum is taken off first.
        let axis = rng.random_range(0..shape.len());
        let centre = pick(rng, &[0.0, 1000.0, -1000.0]);
        let x = uniform(rng, &shape, centre - 10.0, centre + 10.0);
        let attributes = format!("axis = {}", spelt(rng, axis, shape.len()));
        run(rng, "Softmax", &[x.array()], &["y"], &attributes).assert_close(
            "y",
            &shape,
            0.0,
            |at| {
                let along = |i| x.wide(&[&at[..axis], &[i], &at[axis + 1..]].concat());
                1.0 / (0..shape[axis]).map(|i| (along(i) - x.wide(at)).exp()).sum::<f64>()
            },
        );
    });
}

#[test]
fn layer_normalization() {
    for_each_case(|rng| {
        let shape = random_shape(rng, 1);
        let axis = rng.random_range(0..shape.len());
        let epsilon = pick(rng, &[1e-3, 0.5]);
        let x = uniform(rng, &shape, -3.0, 5.0);
        let [scale, bias] = [(); 2].map(|()| {
            let shape = narrowed(rng, &shape[axis..]);
            uniform(rng, &shape, -2.0, 2.0)
        });
        let has_bias: bool = rng.random();
        let inputs = &[x.array(), scale.array(), bias.array()][..2 + usize::from(has_bias)];
        let attributes = format!("axis = {}\nepsilon = {epsilon}", spelt(rng, axis, shape.len()));
        let outcome =
            run(rng, "LayerNormalization", inputs, &["y", "mean", "inverse"], &attributes);

        let reduced = [&shape[..axis], &vec![1; shape.len() - axis]].concat();
        let average = |at: &[usize], of: &dyn Fn(f64) -> f64| {
            let row = indices(&shape[axis..]).map(|rest| x.wide(&[&at[..axis], &rest].concat()));
            row.map(of).sum::<f64>() / shape[axis..].iter().product::<usize>() as f64
        };
        let mean = Dense::from_fn(&reduced, |at| average(at, &|value| value));
        let inverse = Dense::from_fn(&reduced, |at| {
            (average(at, &|value| (value - mean.at(at)).powi(2)) + epsilon).powf(-0.5)
        });
        outcome.assert_close("mean", &reduced, 1e-5, |at| mean.at(at));
        outcome.assert_close("inverse", &reduced, 0.0, |at| inverse.at(at));
        outcome.assert_close("y", &shape, 1e-4, |at| {
            let shift = if has_bias { bias.wide(at) } else { 0.0 };
            (x.wide(at) - mean.at(at)) * inverse.at(at) * scale.wide(at) + shift
        });
    });
}

#[test]
fn batch_normalization() {
    for_each_case(|rng| {
        let shape = random_shape(rng, 2);
        let epsilon = pick(rng, &[1e-5, 0.5]);
        let x = uniform(rng, &shape, -4.0, 4.0);
        let [scale, bias, mean, variance] =
            [-2.0, -2.0, -2.0, 0.1].map(|least| uniform(rng, &shape[1..2], least, 2.0));
        let inputs = [&x, &scale, &bias, &mean, &variance].map(Dense::array);
        let outcome =
            run(rng, "BatchNormalization", &inputs, &["y"], &format!("epsilon = {epsilon}"));
        outcome.assert_close("y", &shape, 1e-5, |at| {
            let channel = &at[1..2];
            let deviation = (variance.wide(channel) + epsilon).sqrt();
            (x.wide(at) - mean.wide(channel)) / deviation * scale.wide(channel) + bias.wide(channel)
        });
    });
}

/// A series with positive terms only, so that it owes nothing to the library that the kernel uses.
fn erf_by_series(x: f64) -> f64 {
    let mut term = x;
    let mut sum = 0.0;
    for n in 1..200 {
        sum += term;
        term *= 2.0 * x * x / f64::from(2 * n + 1);
    }
    2.0 / PI.sqrt() * (-x * x).exp() * sum
}

fn check_curve(op: &str, attributes: &str, curve: fn(f64) -> f64) {
    for_each_case(|rng| {
        let shape = random_shape(rng, 1);
        let x = uniform(rng, &shape, -6.0, 6.0);
        let outcome = run(rng, op, &[x.array()], &["y"], attributes);
        outcome.assert_close("y", &shape, 1e-6, |at| curve(x.wide(at)));
    });
}

#[test]
fn erf() {
    check_curve("Erf", "", erf_by_series);
}

#[test]
fn gelu_in_both_forms() {
    check_curve("Gelu", "", |x| 0.5 * x * (1.0 + erf_by_series(x / 2f64.sqrt())));
    check_curve("Gelu", "approximate = 'tanh'", |x| {
        0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044_715 * x.powi(3))).tanh())
    });
}

/// The position that a padded axis shows at `at`, which is counted from the first real element.
fn shown(mode: &str, mut at: i64, size: i64) -> Option<i64> {
    while !(0..size).contains(&at) {
        at = match mode {
            "constant" => return None,
            "wrap" => at.rem_euclid(size),
            "reflect" if size > 1 && at < 0 => -at,
            "reflect" if size > 1 => 2 * (size - 1) - at,
            _ => at.clamp(0, size - 1),
        };
    }
    Some(at)
}

#[test]
fn pad_in_every_mode() {
    for mode in ["constant", "reflect", "edge", "wrap"] {
        for_each_case(|rng| {
            let shape = random_shape(rng, 1);
            let x = awkward::<i32>(rng, &shape);
            // Negative pads crop first, and leave at least one element.
            let most = if shape.len() > 2 { 2 } else { 9 };
            let mut pad = |&size: &usize| rng.random_range(-((size as i64 - 1) / 2).min(2)..=most);
            let [before, after]: [Vec<i64>; 2] =
                [(); 2].map(|()| shape.iter().map(&mut pad).collect());
            let pads = [&before[..], &after].concat();
            let attributes = format!("mode = '{mode}'\npads = {pads:?}\nconstant_value = 7");
            let padded = |axis: usize| (shape[axis] as i64 + before[axis] + after[axis]) as usize;
            let padded: Vec<usize> = (0..shape.len()).map(padded).collect();
            run(rng, "Pad", &[x.array()], &["y"], &attributes).assert_exact(&padded, |at| {
                let source = (0..shape.len()).map(|axis| {
                    let kept = shape[axis] as i64 + before[axis].min(0) + after[axis].min(0);
                    let at = shown(mode, at[axis] as i64 - before[axis].max(0), kept)?;
                    Some((at - before[axis].min(0)) as usize)
                });
                source.collect::<Option<Vec<_>>>().map_or(7, |source| x.at(&source))
            });
        });
    }
}

#[test]
fn gather_nd() {
    for_each_case(|rng| {
        let shape = random_shape(rng, 1);
        let batch = rng.random_range(0..shape.len());
        let depth = rng.random_range(1..=shape.len() - batch);
        let mut lookups = shape[..batch].to_vec();
        lookups.extend((0..rng.random_range(0..3)).map(|_| rng.random_range(1..6usize)));
        let x = awkward::<f32>(rng, &shape);
        let places = Dense::from_fn(&[&lookups[..], &[depth]].concat(), |at| {
            let size = shape[batch + at[lookups.len()]] as i64;
            rng.random_range(-size..size)
        });
        let attributes = format!("batch_dims = {batch}");
        let outcome = run(rng, "GatherND", &[x.array(), places.array()], &["y"], &attributes);
        outcome.assert_exact(&[&lookups[..], &shape[batch + depth..]].concat(), |at| {
            let (lookup, within) = at.split_at(lookups.len());
            let place = (0..depth).map(|axis| {
                places.at(&[lookup, &[axis]].concat()).rem_euclid(shape[batch + axis] as i64)
                    as usize
            });
            x.at(&[&at[..batch], &place.collect::<Vec<_>>(), within].concat())
        });
    });
}

fn check_where<T: Sample>() {
    for_each_case(|rng| {
        let shape = random_shape(rng, 1);
        let shapes = operand_shapes(rng, &shape, 3);
        let condition = Dense::<bool>::from_fn(&shapes[0], |_| rng.random());
        let a = awkward::<T>(rng, &shapes[1]);
        let b = awkward::<T>(rng, &shapes[2]);
        run(rng, "Where", &[condition.array(), a.array(), b.array()], &["y"], "")
            .assert_exact(&shape, |at| if condition.at(at) { a.at(at) } else { b.at(at) });
    });
}

#[test]
fn where_with_broadcasting() {
    check_where::<f32>();
    check_where::<i64>();
}

fn check_mod<T: Sample>(fmod: u8, reference: impl Fn(T, T) -> T) {
    for_each_case(|rng| {
        let shape = random_shape(rng, 1);
        let shapes = operand_shapes(rng, &shape, 2);
        let a = awkward::<T>(rng, &shapes[0]);
        let b = awkward::<T>(rng, &shapes[1]);
        run(rng, "Mod", &[a.array(), b.array()], &["y"], &format!("fmod = {fmod}"))
            .assert_exact(&shape, |at| reference(a.at(at), b.at(at)));
    });
}

fn check_integer_mod<T: Sample + Into<i128> + TryFrom<i128, Error: Debug>>() {
    for fmod in [0, 1] {
        check_mod::<T>(fmod, |a, b| {
            let a: i128 = a.into();
            let b: i128 = b.into();
            let rest = match fmod {
                // As in NumPy.
                _ if b == 0 => 0,
                0 => (a % b + b) % b,
                _ => a % b,
            };
            rest.try_into().unwrap()
        });
    }
}

#[test]
fn mod_of_integers() {
    check_integer_mod::<i8>();
    check_integer_mod::<u32>();
    check_integer_mod::<i64>();
}

#[test]
fn mod_of_floats() {
    check_mod::<f32>(1, |a, b| a % b);
    check_mod::<f64>(1, |a, b| a % b);
    check_mod::<f32>(0, |a, b| match a % b {
        rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
        rest => rest,
    });
}

fn check_clip<T: Sample>() {
    for_each_case(|rng| {
        let shape = random_shape(rng, 1);
        let x = awkward::<T>(rng, &shape);
        // The lower bound is often the larger, and then the upper one wins.
        let count = pick(rng, &[0, 1, 2, 2]);
        let bounds = std::iter::repeat_with(|| T::sample(rng)).filter(|&bound| !is_nan(bound));
        let bounds: Vec<T> = bounds.take(count).collect();
        let mut inputs = vec![x.array()];
        inputs.extend(bounds.iter().map(|&bound| Array::new(&[], &[bound]).unwrap()));
        run(rng, "Clip", &inputs, &["y"], "").assert_exact(&shape, |at| {
            let raised = bounds.first().copied().filter(|&low| x.at(at) < low).unwrap_or(x.at(at));
            bounds.get(1).copied().filter(|&high| raised > high).unwrap_or(raised)
        });
    });
}

#[test]
fn clip() {
    check_clip::<f32>();
    check_clip::<i64>();
    check_clip::<u8>();
}
