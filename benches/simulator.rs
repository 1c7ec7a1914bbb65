//! The host time of each hot path.

use std::hint::black_box;

use criterion::measurement::WallTime;
use criterion::{BatchSize, BenchmarkGroup, Criterion, criterion_group, criterion_main};
use ipusim::{Array, DType, Program, ProgramBuilder, Result, Simulation, Target};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const SIDE: usize = 2048;
const LAYOUTS: [&str; 3] = ["linear", "grid:32x46", "rows:1"];

/// Transposes a square matrix between two variables of one layout.
fn transposition(layout: &str) -> Result<Program> {
    let mut builder = ProgramBuilder::new(Target::named("mk2")?);
    let layout = layout.parse()?;
    let x = builder.variable("x", DType::F32, &[SIDE, SIDE], &layout)?;
    let y = builder.variable("y", DType::F32, &[SIDE, SIDE], &layout)?;
    builder.copy(&x.permute(&[1, 0])?, &y)?;
    Ok(builder.finish())
}

/// From layouts and views to a program's routes.
fn planning(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("planning");
    for layout in LAYOUTS {
        group.bench_function(layout, |b| b.iter(|| transposition(black_box(layout)).unwrap()));
    }
}

/// From routes to messages and their schedule. A program keeps its schedules, so each is new.
fn scheduling(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("scheduling");
    group.sample_size(10);
    for layout in LAYOUTS {
        let program = || transposition(layout).unwrap();
        let cost = |p: Program| p.cost().unwrap();
        group.bench_function(layout, |b| b.iter_batched(program, cost, BatchSize::PerIteration));
    }
}

/// The values and the indices of each column, stably sorted.
fn plain_sort(x: &[f32]) -> (Vec<f32>, Vec<i32>) {
    let mut values = vec![0.0; x.len()];
    let mut indices = vec![0; x.len()];
    for column in 0..SIDE {
        let mut pairs: Vec<(f32, i32)> =
            x[column..].iter().copied().step_by(SIDE).zip(0..).collect();
        pairs.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        for (row, (value, index)) in pairs.into_iter().enumerate() {
            values[row * SIDE + column] = value;
            indices[row * SIDE + column] = index;
        }
    }
    (values, indices)
}

/// Times a run with values and one without, on one thread. A simulation keeps its plans, so each is
/// loaded anew.
fn full_and_cost_only(
    group: &mut BenchmarkGroup<'_, WallTime>,
    name: &str,
    load: impl Fn() -> Simulation,
) {
    let load = || load().threads(1);
    group.sample_size(10);
    group.bench_function(format!("{name}, full"), |b| {
        b.iter_batched(load, |simulation| simulation.run().unwrap(), BatchSize::PerIteration)
    });
    group.bench_function(format!("{name}, cost only"), |b| {
        b.iter_batched(load, |simulation| simulation.cost().unwrap(), BatchSize::PerIteration)
    });
}

fn example(name: &str) -> Simulation {
    Simulation::load(format!("examples/{name}.toml")).unwrap()
}

fn scenario(text: &str) -> Simulation {
    let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    std::fs::write(&file, text).unwrap();
    Simulation::load(&file).unwrap()
}

fn random(len: usize) -> Vec<f32> {
    let mut rng = Pcg64::seed_from_u64(0);
    (0..len).map(|_| rng.random()).collect()
}

fn sort(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("sort");
    let x = random(SIDE * SIDE);
    let array = Array::new(&[SIDE, SIDE], &x).unwrap();
    for layout in ["linear", "rows:0"] {
        full_and_cost_only(&mut group, layout, || {
            let sort = example("sort").dim("rows", SIDE).dim("columns", SIDE);
            sort.input("x", array.clone()).layout("x", layout.parse().unwrap())
        });
    }
    group.bench_function("plain Rust", |b| b.iter(|| plain_sort(black_box(&x))));
}

/// The square of a matrix, a row at a time.
fn plain_product(x: &[f32], side: usize) -> Vec<f32> {
    let mut product = vec![0.0; x.len()];
    for (sums, row) in product.chunks_mut(side).zip(x.chunks(side)) {
        for (&factor, other) in row.iter().zip(x.chunks(side)) {
            for (sum, element) in sums.iter_mut().zip(other) {
                *sum += factor * element;
            }
        }
    }
    product
}

fn product(criterion: &mut Criterion) {
    const SQUARE: &str = "inputs.x = { dtype = 'f32', shape = [1024, 1024] }
        ops = [{ type = 'MatMul', inputs = ['x', 'x'], outputs = ['y'] }]";
    const CONVOLUTION: &str = "inputs.x = { dtype = 'f32', shape = [1, 128, 28, 28] }
        inputs.w = { dtype = 'f32', shape = [128, 128, 3, 3] }
        ops = [{ type = 'Conv', inputs = ['x', 'w'], outputs = ['y'], pads = [1, 1, 1, 1] }]";
    let mut group = criterion.benchmark_group("product");
    let x = random(1024 * 1024);
    full_and_cost_only(&mut group, "matmul", || scenario(SQUARE));
    group.bench_function("matmul, plain Rust", |b| b.iter(|| plain_product(black_box(&x), 1024)));
    full_and_cost_only(&mut group, "convolution", || scenario(CONVOLUTION));
}

/// A reduction, a loop, a multicast, a top-k, and many small element-wise steps.
fn mechanisms(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("mechanisms");
    for name in ["mean", "bucketize", "expand", "top_k"] {
        full_and_cost_only(&mut group, name, || example(name));
    }
    let negation =
        |at| format!("[[ops]]\ntype = 'Neg'\ninputs = ['t{at}']\noutputs = ['t{}']\n", at + 1);
    let chain =
        (0..200).map(negation).collect::<String>() + "[inputs.t0]\ndtype = 'f32'\nshape = [100000]";
    full_and_cost_only(&mut group, "chain", || scenario(&chain));
}

/// Equal layers are planned and scheduled once.
fn layers(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("layers");
    let weight = |at: usize| {
        format!("inputs.w{at} = {{ dtype = 'f32', shape = [512, 512], weight = true }}\n",)
    };
    let product = |at: usize| {
        format!(
            "[[ops]]\ntype = 'MatMul'\ninputs = ['t{at}', 'w{at}']\noutputs = ['t{}']\n",
            at + 1
        )
    };
    group.sample_size(10);
    for count in [12, 48] {
        let input = "inputs.t0 = { dtype = 'f32', shape = [128, 512] }\n".to_owned();
        let parts =
            [input].into_iter().chain((0..count).map(weight)).chain((0..count).map(product));
        let text = parts.collect::<String>();
        group.bench_function(count.to_string(), |b| {
            let load = || scenario(&text).threads(1);
            b.iter_batched(load, |simulation| simulation.cost().unwrap(), BatchSize::PerIteration)
        });
    }
}

/// One evaluation of a search, with the plans of earlier ones and without.
fn search(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("search");
    let known = example("matmul_top_k").threads(1);
    group.sample_size(10);
    group
        .bench_function("first", |b| b.iter(|| example("matmul_top_k").threads(1).cost().unwrap()));
    group.bench_function("again", |b| b.iter(|| known.cost().unwrap()));
}

criterion_group!(benches, planning, scheduling, sort, product, mechanisms, layers, search);
criterion_main!(benches);
