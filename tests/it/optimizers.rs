//! Many steps of each optimiser give what plain code gives, wherever weights and state lie.

use ipusim::{Array, DType, Simulation};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Scenario, pick, seeded};

/// The square weight is large enough to be sharded and offloaded, and the bias is not.
const WIDTH: usize = 91;
const RATE: f64 = 0.05;
const DECAY: f64 = 0.1;
const OPTIMIZERS: [&str; 5] = ["sgd", "momentum", "adam", "adamw", "lamb"];

/// `y = tanh(x w + bias) w`, whose two products share their weight.
fn model() -> Simulation {
    Scenario::default()
        .input("x", DType::F32, &[1, WIDTH])
        .weight("w", DType::F32, &[WIDTH, WIDTH])
        .weight("bias", DType::F32, &[WIDTH])
        .op("MatMul", &["x", "w"], &["p"], "name = \"first\"")
        .op("Add", &["p", "bias"], &["q"], "name = \"add\"")
        .op("Tanh", &["q"], &["h"], "name = \"tanh\"")
        .op("MatMul", &["h", "w"], &["y"], "name = \"second\"")
        .load()
}

struct Trained {
    values: Vec<f64>,
    first: Vec<f64>,
    second: Vec<f64>,
}

impl Trained {
    fn new(values: &[f32]) -> Self {
        let zeros = vec![0.0; values.len()];
        Self {
            values: values.iter().map(|&x| x.into()).collect(),
            first: zeros.clone(),
            second: zeros,
        }
    }

    fn step(&mut self, optimizer: &str, number: i32, gradient: &[f64]) {
        let mut changes = Vec::new();
        for (at, &weight) in self.values.iter().enumerate() {
            let is_decoupled = matches!(optimizer, "adamw" | "lamb");
            let (joined, apart) = if is_decoupled { (0.0, DECAY) } else { (DECAY, 0.0) };
            let g = gradient[at] + joined * weight;
            let (first, second) = (&mut self.first[at], &mut self.second[at]);
            changes.push(match optimizer {
                "sgd" => g,
                "momentum" => {
                    *first = 0.9 * *first + g;
                    *first
                }
                _ => {
                    *first = 0.9 * *first + 0.1 * g;
                    *second = 0.999 * *second + 0.001 * g * g;
                    let spread = (*second / (1.0 - 0.999f64.powi(number))).sqrt() + 1e-8;
                    *first / (1.0 - 0.9f64.powi(number)) / spread + apart * weight
                }
            });
        }
        let norm = |all: &[f64]| all.iter().map(|x| x * x).sum::<f64>().sqrt();
        let is_scaled = optimizer == "lamb" && norm(&self.values) > 0.0;
        let trust = if is_scaled { norm(&self.values) / norm(&changes) } else { 1.0 };
        for (weight, change) in self.values.iter_mut().zip(changes) {
            *weight -= RATE * trust * change;
        }
    }
}

/// Trains on each iteration's rows, and gives every row's output.
fn train(optimizer: &str, [w, bias]: [&mut Trained; 2], x: &[f32], iterations: usize) -> Vec<f64> {
    let mut outputs = Vec::new();
    for (rows, number) in x.chunks(x.len() / iterations).zip(1..) {
        let share = WIDTH as f64 / rows.len() as f64;
        let mut of_w = vec![0.0; WIDTH * WIDTH];
        let mut of_bias = vec![0.0; WIDTH];
        let times_w = |row: &[f64], column: usize| -> f64 {
            row.iter().enumerate().map(|(at, x)| x * w.values[at * WIDTH + column]).sum()
        };
        for row in rows.chunks(WIDTH) {
            let row: Vec<f64> = row.iter().map(|&x| x.into()).collect();
            let h: Vec<_> =
                (0..WIDTH).map(|j| (times_w(&row, j) + bias.values[j]).tanh()).collect();
            outputs.extend((0..WIDTH).map(|column| times_w(&h, column)));
            for j in 0..WIDTH {
                let dq = (1.0 - h[j] * h[j]) * w.values[j * WIDTH..][..WIDTH].iter().sum::<f64>();
                of_bias[j] += share * dq;
                for i in 0..WIDTH {
                    of_w[i * WIDTH + j] += share * (row[i] * dq + h[i]);
                }
            }
        }
        w.step(optimizer, number, &of_w);
        bias.step(optimizer, number, &of_bias);
    }
    outputs
}

fn draws(rng: &mut Pcg64, len: usize, range: std::ops::Range<f32>) -> Vec<f32> {
    (0..len).map(|_| rng.random_range(range.clone())).collect()
}

fn check(simulation: Simulation, optimizer: &str, [iterations, each]: [usize; 2], rng: &mut Pcg64) {
    // Positive values keep every gradient far from 0, where Adam would magnify rounding.
    let x = draws(rng, iterations * each * WIDTH, 0.01..0.1);
    let w = draws(rng, WIDTH * WIDTH, 0.2..0.3);
    let bias = vec![0.0; WIDTH];
    let simulation = simulation
        .train(optimizer)
        .learning_rate(RATE)
        .weight_decay(DECAY)
        .iterations(iterations)
        .input("x", Array::new(&[iterations * each, 1, WIDTH], &x).unwrap())
        .input("w", Array::new(&[WIDTH, WIDTH], &w).unwrap())
        .input("bias", Array::new(&[WIDTH], &bias).unwrap());
    let run = simulation.run().unwrap();
    let settings = &run.profile().settings;
    assert!(simulation.cost().unwrap() == *run.profile(), "cost-only differs under {settings:?}");

    let (mut w, mut bias) = (Trained::new(&w), Trained::new(&bias));
    let y = train(optimizer, [&mut w, &mut bias], &x, iterations);
    for (name, want) in [("y", y), ("new:w", w.values), ("new:bias", bias.values)] {
        let got: Vec<f32> = run.output(name).unwrap().to_vec().unwrap();
        assert_eq!(got.len(), want.len());
        for (&got, want) in got.iter().zip(want) {
            let is_close = (f64::from(got) - want).abs() <= 2e-4 * (1.0 + want.abs());
            assert!(is_close, "{name} has {got} for {want} under {settings:?}");
        }
    }
}

#[test]
fn every_optimiser_gives_the_same_weights_under_every_schedule() {
    for seed in 0..100 {
        let rng = &mut seeded(seed);
        let optimizer = pick(rng, &OPTIMIZERS);
        let ipus = pick(rng, &[1, 2]);
        let replicas = pick(rng, &[1, 1, 2, 3, 4, 7]);
        let micro_batches = pick(rng, &[None, Some(1), Some(3)]);
        let mut simulation = model()
            .tiles(pick(rng, &[2, 5, 16]))
            .ipus(ipus * replicas)
            .io_tiles(pick(rng, &[0, 0, 1]))
            .shard_optimizer(rng.random())
            .recompute(rng.random());
        for op in ["first", "add", "tanh", "second"] {
            simulation = simulation.place(op, &format!("ipu:{}", rng.random_range(0..ipus)));
        }
        if replicas > 1 {
            simulation = simulation.replicas(replicas);
        }
        if let Some(count) = micro_batches {
            simulation = simulation.pipeline(count);
        }
        if rng.random() {
            simulation = simulation.offload("weights");
        }
        if optimizer != "sgd" && rng.random() {
            simulation = simulation.offload("optimizer");
        }
        if rng.random_bool(0.2) {
            simulation = simulation.grad("w");
        }
        let iterations = rng.random_range(1..4);
        check(simulation, optimizer, [iterations, replicas * micro_batches.unwrap_or(1)], rng);
    }
}

#[test]
fn replicas_in_several_pods_reach_the_same_weights() {
    let rng = &mut seeded(0);
    for (replicas, ipus, is_sharded) in
        [(4, 32, true), (6, 32, false), (5, 16, true), (3, 64, true)]
    {
        let machine = model().tiles(2).ipus(replicas * ipus).replicas(replicas).place("*", "ipu:0");
        check(machine.shard_optimizer(is_sharded), "lamb", [2, replicas], rng);
    }
}

#[test]
fn a_weight_large_enough_for_the_ring_pair_is_averaged() {
    let len = 400_000;
    let x = draws(&mut seeded(0), 3 * len, -1.0..1.0);
    let model = Scenario::default()
        .input("x", DType::F32, &[len])
        .weight("w", DType::F32, &[len])
        .op("Mul", &["x", "w"], &["y"], "")
        .load()
        .input("x", Array::new(&[3, len], &x).unwrap());
    let run = model.tiles(7).replicas(3).grad("w").run().unwrap();
    let got: Vec<f32> = run.output("grad:w").unwrap().to_vec().unwrap();
    for (at, got) in got.into_iter().enumerate() {
        assert!((got - x[at..].iter().step_by(len).sum::<f32>() / 3.0).abs() < 1e-6);
    }
}

#[test]
fn a_tied_table_has_one_accumulator_that_takes_its_rows_in_place() {
    let tied = Scenario::default()
        .input("ids", DType::I32, &[3])
        .weight("table", DType::F32, &[4096, 16])
        .op("Gather", &["table", "ids"], &["rows"], "name = \"lookup\"")
        .op("Tanh", &["rows"], &["h"], "name = \"middle\"")
        .op("Gemm", &["h", "table"], &["y"], "name = \"head\"\ntransB = 1")
        .load()
        .tiles(4)
        .pipeline(4)
        .input("ids", Array::new(&[4, 3], &[0, 7, 7, 1, 2, 3, 7, 4095, 9, 9, 9, 9]).unwrap())
        .train("sgd");
    let staged = tied.clone().ipus(2).place("*", "ipu:0").place("middle", "ipu:1").run().unwrap();
    let [got, want] = [&staged, &tied.run().unwrap()]
        .map(|run| run.output("new:table").unwrap().to_vec::<f32>().unwrap());
    assert!(got.iter().zip(want).all(|(got, want)| (got - want).abs() < 1e-4));
    let profile = staged.profile();
    assert!(profile.ops.iter().all(|op| op.op_type != "GatherGrad"));
    let held = profile.memory.peak.largest.iter();
    assert_eq!(held.filter(|held| held.name.ends_with("/gradients")).count(), 1);
}
