//! Random graphs under random places, plans, layouts and schedules at once, against one tile.
//! `FUZZ_ROUNDS=100` runs a hundred times as many.

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use ipusim::DType::{F32, I32};
use ipusim::{Array, Profile, Run, Simulation};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Scenario, pick, random_layout, rounds, seeded};

/// Every layer keeps this shape, so that any may read any other.
const SHAPE: [usize; 4] = [2, 4, 6, 6];
const WEIGHTS: [(&str, &[usize]); 7] = [
    ("w", &[6, 6]),
    ("v", &[6, 6]),
    ("bias", &[6]),
    ("filter", &[4, 4, 3, 3]),
    ("halves", &[4, 2, 3, 3]),
    ("offset", &[4]),
    ("cell", &[1, 6, 6]),
];
const PRODUCT: &[&str] = &["groups", "rows", "columns", "inner"];
const CONVOLUTION: &[&str] = &["rows", "columns", "inner", "taps0", "taps1", "out0", "out1"];

/// An op, what a plan may cut its work along, and the other words that may suit it.
struct Layer {
    name: String,
    dimensions: &'static [&'static str],
    words: &'static [&'static str],
}

/// With `is_smooth`, no op's gradient depends on which of two nearly equal values is larger.
fn random_graph(rng: &mut Pcg64, is_smooth: bool) -> (Scenario, Vec<Layer>) {
    let start = Scenario::default().input("h0", F32, &SHAPE).weight("at", I32, &[6]);
    let mut graph =
        WEIGHTS.iter().fold(start, |scenario, (name, shape)| scenario.weight(name, F32, shape));
    let count = rng.random_range(3..9);
    let mut layers = Vec::new();
    for at in 1..=count {
        let [x, y, any] = [at - 1, at, rng.random_range(0..at)].map(|at| format!("h{at}"));
        let x = pick(rng, &[&*x, &x, &any]);
        let name = format!("op{at}");
        let before = format!("in{at}");
        let after = format!("out{at}");
        let w = pick(rng, &["w", "v"]);
        let named = |more: &str| format!("name = '{name}'\n{more}");
        let plain = |op_type, inputs: &[&str], more: &str| {
            graph.clone().op(op_type, inputs, &[&y], &named(more))
        };
        let reshaped = |shape: &str, op_type, inputs: &[&str], more| {
            let there = format!("shape = {shape}");
            let back = format!("shape = {SHAPE:?}");
            (graph.clone().op("Reshape", &[x], &[&before], &there))
                .op(op_type, &[&[&*before], inputs].concat(), &[&after], &named(more))
                .op("Reshape", &[&after], &[&y], &back)
        };
        let pads = "pads = [1, 1, 1, 1]";
        let axis = format!("axis = {}", rng.random_range(2..4));
        let biased = &["seeded", "resident"][..];
        let follows = &["follow:0", "follow:1"][..];
        let (grown, dimensions, words): (_, &[&str], &[&str]) =
            match if at == 1 { 0 } else { rng.random_range(0..18) } {
                0 | 1 => (plain("MatMul", &[x, w], ""), &PRODUCT[1..], &biased[1..]),
                2 => (plain("MatMul", &[x, &any], ""), PRODUCT, &biased[1..]),
                3 => {
                    let turned = pick(rng, &["", "transB = 1"]);
                    (reshaped("[48, 6]", "Gemm", &[w, "bias"], turned), &PRODUCT[1..], biased)
                }
                4 | 5 => {
                    let op_type = pick(rng, &["Conv", "Conv", "ConvTranspose"]);
                    let (filter, groups) = pick(rng, &[("filter", 1), ("halves", 2)]);
                    let more = format!("{pads}\ngroup = {groups}");
                    (plain(op_type, &[x, filter, "offset"], &more), CONVOLUTION, biased)
                }
                6 | 7 => {
                    (plain(pick(rng, &["Add", "Mul", "Sub"]), &[x, &any], ""), &[][..], follows)
                }
                8 => (plain("Add", &[x, "bias"], ""), &[][..], &["follow:0", "resident"][..]),
                9 => (plain("Transpose", &[x], "perm = [0, 1, 3, 2]"), &[][..], &[][..]),
                10 => {
                    let pool = if is_smooth || rng.random() { "AveragePool" } else { "MaxPool" };
                    let more = format!("{pads}\nkernel_shape = [3, 3]");
                    (plain(pool, &[x], &more), &["rows", "channels", "out0", "out1"][..], &[][..])
                }
                11 => {
                    let dimensions = &["groups", "rows", "indices", "columns"][..];
                    (plain("Gather", &[x, "at"], &axis), dimensions, &biased[1..])
                }
                12 => (
                    plain("LayerNormalization", &[x, "bias", "bias"], "epsilon = 0.1"),
                    &[][..],
                    &biased[1..],
                ),
                13 => (plain("Attention", &[x, &any, x], ""), PRODUCT, &biased[1..]),
                14 => {
                    let rnn = reshaped("[3, 16, 6]", "RNN", &["cell", "cell"], "hidden_size = 6");
                    (rnn, &PRODUCT[1..], &["resident", "seeded", "follow:0"][..])
                }
                15 if !is_smooth => (plain("Sort", &[x], &axis), &[][..], &[][..]),
                16 => (plain("Softmax", &[x], &axis), &[][..], &[][..]),
                _ => (plain("Tanh", &[x], ""), &[][..], &follows[..1]),
            };
        graph = grown;
        layers.push(Layer { name, dimensions, words });
    }
    // All are read, so that every op runs; but only some are kept, so that the rest are written over.
    let all: Vec<_> = (1..=count).map(|at| format!("h{at}")).collect();
    let mut last = "h1".to_owned();
    let is_unread = |name: &&String| graph.text().matches(&format!("\"{name}\"")).count() == 1;
    let unread: Vec<_> = all.iter().skip(1).filter(is_unread).collect();
    for layer in unread {
        graph = graph.op("Add", &[&last, layer], &[&format!("sum_{layer}")], "");
        last = format!("sum_{layer}");
    }
    (graph.outputs(&[&last, &all[rng.random_range(0..count)]]), layers)
}

fn random_plan(rng: &mut Pcg64, layer: &Layer) -> String {
    let mut words = Vec::new();
    if !layer.dimensions.is_empty() {
        for dimension in layer.dimensions {
            if rng.random_ratio(3, 2 * layer.dimensions.len() as u32) {
                words.push(format!("{dimension}:{}", pick(rng, &[2, 2, 3])));
            }
        }
        let along = pick(rng, layer.dimensions);
        match rng.random_range(0..8) {
            0 | 1 if !layer.dimensions.contains(&"channels") => {
                words = vec![format!("share:{}", pick(rng, &[0.0, 0.0005, 0.002, 1.0]))]
            }
            _ if words.is_empty() => words.push(pick(rng, &["auto", "whole"]).to_owned()),
            2 => words.push("passes:2".to_owned()),
            3 | 5 | 6 => words.push(format!("passes:2,serial:{along}")),
            4 => words.push(format!("near:{along}")),
            _ => {}
        }
    }
    match layer.words {
        ["follow:0", "follow:1"] => words.push(pick(rng, layer.words).to_owned()),
        others => {
            for &word in others {
                if rng.random() {
                    words.push(word.to_owned());
                }
            }
        }
    }
    if words.is_empty() { "auto".to_owned() } else { words.join(",") }
}

/// It also gives the number of micro-batches over all replicas, if they have an axis.
fn random_deployment(
    rng: &mut Pcg64,
    model: Simulation,
    layers: &[Layer],
) -> (Simulation, Option<usize>) {
    let tiles = pick(rng, &[4, 9, 24]);
    let ipus = rng.random_range(1..4);
    let pipeline = pick(rng, &[None, None, Some(1), Some(3)]);
    let replicas = pick(rng, &[None, None, None, Some(2)]);
    let mut model = model.tiles(tiles).ipus(ipus * replicas.unwrap_or(1));
    if let Some(micro_batches) = pipeline {
        model = model.pipeline(micro_batches);
    }
    if let Some(replicas) = replicas {
        model = model.replicas(replicas);
    }
    let placed = pick(rng, &[0.0, 0.3, 1.0]);
    let shards = rng.random_ratio(1, 3);
    for layer in layers {
        let ipu = rng.random_range(0..ipus);
        // A stage lies on one IPU.
        let is_staged = shards || pipeline.is_some();
        let within = if is_staged { ipu * tiles..(ipu + 1) * tiles } else { 0..ipus * tiles };
        let start = rng.random_range(within.clone());
        let range = format!("tiles:{start}..{}", rng.random_range(start..within.end) + 1);
        if rng.random_bool(placed) {
            model = model.place(&layer.name, pick(rng, &[&format!("ipu:{ipu}"), &range]));
        }
    }
    if ipus == 1 && placed == 0.0 {
        for tensor in ["h0", "h1", "h2"].into_iter().take(rng.random_range(0..4)) {
            model = model.layout(tensor, random_layout(rng, &SHAPE, tiles));
        }
    }
    let count = pipeline.unwrap_or(1) * replicas.unwrap_or(1);
    (model.shard(shards), pipeline.or(replicas).map(|_| count))
}

/// Drops each plan that is refused by name, as one with more blocks than tiles is.
fn planned(model: &Simulation, plans: &mut Vec<(&str, String)>) -> (Simulation, Profile) {
    loop {
        let planned =
            plans.iter().fold(model.clone(), |simulation, (op, plan)| simulation.plan(op, plan));
        let error = match planned.cost() {
            Ok(profile) => return (planned, profile),
            Err(error) => error.to_string(),
        };
        let is_named = |(op, plan): &(&str, String)| error.contains(&format!("`{op}={plan}`"));
        let refused = plans.iter().position(is_named);
        plans.remove(refused.unwrap_or_else(|| panic!("{error}")));
    }
}

fn random_values(rng: &mut Pcg64, shape: &[usize]) -> Array {
    let values = (0..shape.iter().product()).map(|_: usize| rng.random_range(-0.5f32..0.5));
    Array::new(shape, &values.collect::<Vec<_>>()).unwrap()
}

/// Shows the case if any step of it panics.
struct Case(String);

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}

/// Gives the plans that were in force.
fn check(seed: u64) -> Vec<String> {
    let rng = &mut seeded(seed);
    let has_gradient = rng.random_ratio(1, 3);
    let trains = rng.random_ratio(1, 3);
    let (graph, layers) = random_graph(rng, has_gradient || trains);
    let mut model = graph.load().threads(1);
    model = model.input("at", Array::new(&[6], &[4, 0, 5, 5, -3, 1]).unwrap());
    for (name, shape) in WEIGHTS {
        model = model.input(name, random_values(rng, shape));
    }
    if has_gradient {
        model = model.grad("h0");
    }
    if trains {
        model = model.train("sgd").loss("sum").learning_rate(0.25);
    }
    let (mut deployed, axis) = random_deployment(rng, model.clone(), &layers);
    deployed = deployed.recompute(trains && rng.random()).vendor(rng.random());
    let x = random_values(rng, &[axis.as_slice(), &SHAPE].concat());
    let mut plans: Vec<_> =
        layers.iter().map(|layer| (&*layer.name, random_plan(rng, layer))).collect();
    plans.retain(|(_, plan)| plan != "auto");
    let _case = Case(format!("seed {seed}, under {plans:?}:\n{}", graph.text()));
    let (deployed, profile) = planned(&deployed.input("h0", x.clone()), &mut plans);
    let run = deployed.run().unwrap();
    assert!(*run.profile() == profile, "cost-only differs");

    let floats = |array: &Array| array.to_vec::<f32>().unwrap();
    let alone = |x: &[f32]| model.clone().tiles(1).input("h0", Array::new(&SHAPE, x)?).run();
    let batches: ipusim::Result<Vec<Run>> =
        floats(&x).chunks(SHAPE.iter().product()).map(alone).collect();
    let batches = batches.unwrap();
    assert_eq!(run.outputs().count(), batches[0].outputs().count());
    for (name, got) in run.outputs() {
        let got = floats(got);
        let mut want: Vec<_> =
            batches.iter().flat_map(|batch| floats(batch.output(name).unwrap())).collect();
        if name.starts_with("new:") {
            // SGD is linear, so a step on the mean gradient is the mean of the steps.
            let sum = |at: usize| want[at..].iter().step_by(got.len()).sum::<f32>();
            want = (0..got.len()).map(|at| sum(at) / batches.len() as f32).collect();
        }
        let scale = want.iter().fold(1.0, |most, value| value.abs().max(most));
        let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * scale;
        let is_same = got.len() == want.len() && got.iter().zip(&want).all(is_close);
        assert!(is_same, "`{name}` differs under {:?}", profile.settings);
    }
    plans.into_iter().map(|(_, plan)| plan).collect()
}

#[test]
fn no_mix_of_choices_changes_a_result() {
    let mut failed = Vec::new();
    let mut uses = BTreeMap::new();
    for seed in 0..300 * rounds() {
        let plans = catch_unwind(|| check(seed)).unwrap_or_else(|_| {
            failed.push(seed);
            Vec::new()
        });
        for word in plans.iter().flat_map(|plan| plan.split([',', ':'])) {
            *uses.entry(word.to_owned()).or_insert(0) += 1;
        }
    }
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    for word in "resident seeded follow share whole passes serial near rows inner out0".split(' ') {
        assert!(uses.get(word) >= Some(&3), "too few plans with `{word}` ran: {uses:?}");
    }
}
