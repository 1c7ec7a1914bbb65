//! The host time that planning, scheduling, a whole sort and the other mechanisms take.

use std::hint::black_box;

use criterion::{BatchSize, Criterion, criterion_group, criterion_main};
use ipusim::{Array, DType, Program, ProgramBuilder, Result, Simulation, Target};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const SIDE: usize = 2048;
const LAYOUTS: [&str; 3] = ["linear", "grid:32x46", "rows:1"];

/// Transposes a square matrix between two variables of one layout.
fn transposition(layout: &str) -> Result<Program> {
    let (mut builder, layout) = (ProgramBuilder::new(Target::named("mk2")?), layout.parse()?);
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
        let (program, cost) = (|| transposition(layout).unwrap(), |p: Program| p.cost().unwrap());
        group.bench_function(layout, |b| b.iter_batched(program, cost, BatchSize::PerIteration));
    }
}

/// The values and the indices of each column, stably sorted.
fn plain_sort(x: &[f32]) -> (Vec<f32>, Vec<i32>) {
    let (mut values, mut indices) = (vec![0.0; x.len()], vec![0; x.len()]);
    for column in 0..SIDE {
        let mut pairs: Vec<(f32, i32)> =
            x[column..].iter().copied().step_by(SIDE).zip(0..).collect();
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (row, pair) in pairs.into_iter().enumerate() {
            (values[row * SIDE + column], indices[row * SIDE + column]) = pair;
        }
    }
    (values, indices)
}

/// All on one thread, like the baseline.
fn sort(criterion: &mut Criterion) {
    let mut rng = Pcg64::seed_from_u64(0);
    let x: Vec<f32> = (0..SIDE * SIDE).map(|_| rng.random()).collect();
    let sort = Simulation::load("examples/sort.toml").unwrap().threads(1);
    let sort = sort.dim("rows", SIDE).dim("columns", SIDE);
    let sort = sort.input("x", Array::new(&[SIDE, SIDE], &x).unwrap());
    let mut group = criterion.benchmark_group("sort");
    group.sample_size(10);
    group.bench_function("plain Rust", |b| b.iter(|| plain_sort(black_box(&x))));
    for layout in ["linear", "rows:0"] {
        let sort = sort.clone().layout("x", layout.parse().unwrap());
        group.bench_function(format!("{layout}, full"), |b| b.iter(|| sort.run().unwrap()));
        group.bench_function(format!("{layout}, cost only"), |b| b.iter(|| sort.cost().unwrap()));
    }
}

/// One example for each mechanism: reductions, loops, multicasts, and products with a top-k. A
/// cost-only run, which is all planning, is the baseline of each full one.
fn mechanisms(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("mechanisms");
    group.sample_size(10);
    let example = |name| (name, Simulation::load(format!("examples/{name}.toml")).unwrap());
    let convolution = Simulation::load("tests/formats/model.onnx").unwrap().dim("batch", 4096);
    let examples = ["mean", "bucketize", "expand", "matmul_top_k"].map(example);
    for (name, simulation) in examples.into_iter().chain([("convolution", convolution)]) {
        let simulation = simulation.threads(1);
        group.bench_function(format!("{name}, full"), |b| b.iter(|| simulation.run().unwrap()));
        group.bench_function(format!("{name}, cost only"), |b| {
            b.iter(|| simulation.cost().unwrap())
        });
    }
}

criterion_group!(benches, planning, scheduling, sort, mechanisms);
criterion_main!(benches);
