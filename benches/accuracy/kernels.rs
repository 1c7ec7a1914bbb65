//! The programs whose irregular kernels were timed on one Bow.

use ipusim::DType::{F16, F32, I32};
use ipusim::{Profile, Result, Simulation, Target};

use crate::kernel_timings::{ATTENTIONS, GATHERS, SCATTERS, SCHNET_BLOCKS, TOP_KS, Timings};
use crate::onnx::{Graph, Input, node};
use crate::protobuf::Message;
use crate::score::Case;

/// The trips of the PopTorch loop in which the gathers, scatters and SchNet blocks ran.
const TRIPS: usize = 128;
/// The features of one of SchNet's edges.
const EDGE_FEATURES: usize = 50;
/// The width of an attention head.
const HEAD: usize = 128;

pub fn gathers() -> Result<Vec<Case>> {
    cases(GATHERS, TRIPS, |[rows, width, picked]| {
        let read = [Input::new("table", F32, &[rows, width]), Input::new("at", I32, &[picked])];
        in_a_loop(read, &[picked, width], |graph, [table, at]| graph.op("Gather", &[table, at]))
    })
}

pub fn scatters() -> Result<Vec<Case>> {
    cases(SCATTERS, TRIPS, |[count, width, rows]| {
        let read =
            [Input::new("updates", F32, &[count, width]), Input::new("at", I32, &[count, 1])];
        in_a_loop(read, &[rows, width], |graph, [updates, at]| {
            summed_into_rows(graph, &[rows, width], at, updates)
        })
    })
}

pub fn schnet_blocks() -> Result<Vec<Case>> {
    cases(SCHNET_BLOCKS, TRIPS, schnet_block)
}

pub fn attentions() -> Result<Vec<Case>> {
    cases(ATTENTIONS, 1, attention)
}

pub fn top_ks() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for &([rows, length, k], measured) in TOP_KS {
        let cycles = |length, k| -> Result<f64> {
            Ok(on_bow(top_k(rows, length, k)?)?.totals.cycles as f64)
        };
        let whole = on_bow(top_k(rows, length, k)?)?;
        let estimated =
            whole.totals.cycles as f64 - cycles(length, 64)? - cycles(1024, k)? + cycles(1024, 64)?;
        cases.push(Case { measured: measured.into(), estimated, fits: whole.memory.fits });
    }
    Ok(cases)
}

fn on_bow(simulation: Simulation) -> Result<Profile> {
    simulation.target(Target::named("bow")?).cost()
}

/// Each timing is for one of a model's `trips`.
fn cases<const SIZES: usize>(
    timings: Timings<SIZES>,
    trips: usize,
    model: impl Fn([usize; SIZES]) -> Result<Simulation>,
) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for &(sizes, measured) in timings {
        let profile = on_bow(model(sizes)?)?;
        let estimated = profile.totals.cycles as f64 / trips as f64;
        cases.push(Case { measured: measured.into(), estimated, fits: profile.memory.fits });
    }
    Ok(cases)
}

/// A loop that carries the tensors that `step` reads, unchanged, and a result of this shape, which it
/// replaces on each trip.
fn in_a_loop<const READ: usize>(
    read: [Input; READ],
    result: &[usize],
    step: impl FnOnce(&mut Graph, [&str; READ]) -> String,
) -> Result<Simulation> {
    let carried = read.each_ref().map(|input| format!("carried_{}", input.name));
    let carried = carried.each_ref().map(String::as_str);
    let mut body = Graph::new(F32, "inner");
    let next = step(&mut body, carried);
    let body = body.into_body(
        &[&["trip", "goes_on"], &carried[..], &["carried_result"]].concat(),
        &[&["goes_on"], &carried[..], &[&next]].concat(),
    );

    let inputs = [&read[..], &[Input::new("result", F32, result)]].concat();
    let mut graph = Graph::new(F32, "outer");
    let trips = graph.add(node("Constant", &[]).int("value_int", TRIPS as i64));
    let mut given = vec![&*trips, ""];
    given.extend(inputs.iter().map(|input| input.name));
    let last = graph.add_with_outputs(node("Loop", &given).body("body", body), inputs.len());
    graph.into_simulation(&inputs, &[&last[READ]])
}

/// Zeros of this shape, with each of the `updates` added to the row that `at` names.
fn summed_into_rows(graph: &mut Graph, shape: &[usize], at: &str, updates: &str) -> String {
    let zero = graph.number(0.0);
    let shape = graph.integers(shape);
    let zeros = graph.op("Expand", &[&zero, &shape]);
    let add = Message::default().field(4, "add");
    graph.add(node("ScatterND", &[&zeros, at, updates]).attribute("reduction", 3, add))
}

fn linear(graph: &mut Graph, x: &str, from: usize, to: usize) -> String {
    let weight = graph.weight(&[from, to]);
    graph.op("MatMul", &[x, &weight])
}

fn dense(graph: &mut Graph, x: &str, from: usize, to: usize) -> String {
    let product = linear(graph, x, from, to);
    let bias = graph.weight(&[to]);
    graph.op("Add", &[&product, &bias])
}

/// log(1 + exp(-|x|)) + max(x, 0) - log 2.
fn shifted_softplus(graph: &mut Graph, x: &str) -> String {
    let mut tail = x.to_owned();
    for op_type in ["Abs", "Neg", "Exp"] {
        tail = graph.op(op_type, &[&tail]);
    }
    let tail = graph.by_number("Add", &tail, 1.0);
    let tail = graph.op("Log", &[&tail]);
    let ramp = graph.op("Relu", &[x]);
    let softplus = graph.op("Add", &[&tail, &ramp]);
    graph.by_number("Sub", &softplus, std::f32::consts::LN_2)
}

/// Two dense layers, with SchNet's activation between them.
fn perceptron(graph: &mut Graph, x: &str, from: usize, width: usize) -> String {
    let hidden = dense(graph, x, from, width);
    let hidden = shifted_softplus(graph, &hidden);
    dense(graph, &hidden, width, width)
}

/// One interaction block of SchNet. Each edge filters its source's features, and each node sums what its
/// edges bring.
fn schnet_block([nodes, width, edges]: [usize; 3]) -> Result<Simulation> {
    let read = [
        Input::new("x", F32, &[nodes, width]),
        Input::new("sources", I32, &[edges]),
        Input::new("targets", I32, &[edges, 1]),
        Input::new("distances", F32, &[edges, 1]),
        Input::new("features", F32, &[edges, EDGE_FEATURES]),
    ];
    in_a_loop(read, &[nodes, width], |graph, [x, sources, targets, distances, features]| {
        let angles = graph.by_number("Mul", distances, std::f32::consts::FRAC_PI_6);
        let cutoff = graph.op("Cos", &[&angles]);
        let cutoff = graph.by_number("Add", &cutoff, 1.0);
        let cutoff = graph.by_number("Mul", &cutoff, 0.5);
        let filters = perceptron(graph, features, EDGE_FEATURES, width);
        let filters = graph.op("Mul", &[&filters, &cutoff]);
        let mixed = linear(graph, x, width, width);
        let messages = graph.op("Gather", &[&mixed, sources]);
        let messages = graph.op("Mul", &[&messages, &filters]);
        let sums = summed_into_rows(graph, &[nodes, width], targets, &messages);
        perceptron(graph, &sums, width, width)
    })
}

/// One query for each head. The benchmark laid its operands out linearly, with the summed axis innermost.
fn attention([heads, tokens]: [usize; 2]) -> Result<Simulation> {
    let inputs = [
        Input::new("queries", F16, &[heads, 1, HEAD]),
        Input::new("keys", F16, &[heads, tokens, HEAD]),
        Input::new("values", F16, &[heads, HEAD, tokens]),
    ];
    let mut graph = Graph::new(F16, "t");
    let keys = graph.add(node("Transpose", &["keys"]).ints("perm", &[0, 2, 1]));
    let values = graph.add(node("Transpose", &["values"]).ints("perm", &[0, 2, 1]));
    let scores = graph.op("MatMul", &["queries", &keys]);
    let scores = graph.by_number("Mul", &scores, (HEAD as f32).sqrt().recip());
    let weights = graph.op("Softmax", &[&scores]);
    let mixed = graph.op("MatMul", &[&weights, &values]);
    let mut simulation = graph.into_simulation(&inputs, &[&mixed])?;
    for input in &inputs {
        simulation = simulation.layout(input.name, "linear".parse()?);
    }
    Ok(simulation)
}

fn top_k(rows: usize, length: usize, k: usize) -> Result<Simulation> {
    let mut graph = Graph::new(F16, "t");
    let k = graph.integers(&[k]);
    let top = graph.add_with_outputs(node("TopK", &["x", &k]).int("sorted", 0), 2);
    graph.into_simulation(&[Input::new("x", F16, &[rows, length])], &[&top[0], &top[1]])
}
