//! Every plan that an op offers can be lowered, and gives the same values.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::engine::Host;
use crate::ops::Plan;
use crate::simulation::{Move, Simulation, Values};

/// A scenario of one op, on 16 tiles that start at tile 3.
fn one_op(op_type: &str, inputs: &[(&str, &[usize])], attributes: &str) -> Simulation {
    let names: Vec<_> = (0..inputs.len()).map(|nth| format!("x{nth}")).collect();
    let mut text = format!("[[ops]]\ntype = {op_type:?}\ninputs = {names:?}\noutputs = [\"y\"]\n");
    text += attributes;
    for (name, (dtype, shape)) in names.iter().zip(inputs) {
        text += &format!("\n[inputs.{name}]\ndtype = {dtype:?}\nshape = {shape:?}");
    }
    Simulation::from_scenario("one op", &text).unwrap().tiles(20).place("*", "tiles:3..19")
}

#[test]
fn each_plan_gives_the_same_values() {
    let simulations = [
        one_op("MatMul", &[("f32", &[24, 160]), ("f32", &[160, 40])], ""),
        one_op("Conv", &[("f32", &[2, 16, 9, 9]), ("f32", &[24, 16, 3, 3])], "pads = [1, 0, 1, 2]"),
        one_op("MaxPool", &[("f32", &[2, 6, 17, 13])], "kernel_shape = [3, 2]"),
        one_op("Gather", &[("f32", &[50, 24]), ("i32", &[70])], ""),
    ];
    // The lower share brings in serial passes.
    for simulation in simulations
        .iter()
        .flat_map(|simulation| [0.6, 0.002].map(|share| simulation.clone().memory_share(share)))
    {
        let prepared = simulation.prepare().unwrap();
        let host = Host::default();
        let (id, node) = prepared.network.nodes().next().unwrap();
        let plans = super::Repertoire::All
            .plans(&prepared.sites(), node, &prepared.network.constant_views())
            .unwrap();
        assert!(plans.len() > 1, "{} has {plans:?}", node.row.op_type);
        let default = simulation.run().unwrap();
        let expected = default.output("y").unwrap().to_vec::<f32>().unwrap();
        let mut is_any_different = false;
        for (nth, plan) in plans.iter().enumerate() {
            let planned = prepared
                .after(&[Move::Plan([id].into(), plan.clone())], &Default::default())
                .unwrap();
            let run = planned.run(&planned.lower(&host).unwrap(), Values::Always, &host).unwrap();
            let values = run.output("y").unwrap().to_vec::<f32>().unwrap();
            let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * b.abs().max(1.0);
            assert!(values.iter().zip(&expected).all(is_close), "{} by {plan:?}", node.row.op_type);
            let is_default = run.profile() == default.profile();
            assert!(nth > 0 || is_default, "{}'s first plan is its default", node.row.op_type);
            is_any_different |= !is_default;
        }
        assert!(is_any_different, "{} ignores its plan", node.row.op_type);
    }
}

fn random_op(rng: &mut Pcg64) -> (String, Simulation) {
    let dtype = if rng.random_ratio(2, 3) { "f16" } else { "f32" };
    let [rows, inner, columns] = [400, 300, 300].map(|most| rng.random_range(1..most));
    let [channels, filters, side] = [40, 40, 30].map(|most| rng.random_range(3..most));
    let image = vec![2, channels, side, side];
    let (op_type, shapes, attributes) = match rng.random_range(0..6) {
        0 | 1 => ("MatMul", vec![vec![rows, inner], vec![inner, columns]], ""),
        2 | 3 => ("Conv", vec![image, vec![filters, channels, 3, 3]], "pads = [1, 1, 1, 1]"),
        4 => ("MaxPool", vec![image], "kernel_shape = [3, 3]"),
        _ => ("Gather", vec![vec![10 * inner, columns], vec![rows]], ""),
    };
    let kind = |shape: &[usize]| if shape.len() == 1 { "i32" } else { dtype };
    let inputs: Vec<_> = shapes.iter().map(|shape| (kind(shape), &shape[..])).collect();
    let simulation = one_op(op_type, &inputs, attributes).tiles(131).place("*", "tiles:3..131");
    // A pool creates no input, and is planned for one that a convolution has made.
    let layout = if op_type == "MaxPool" { "order:0,2,3,1" } else { "auto" };
    (format!("{op_type} of {inputs:?}"), simulation.layout("x0", layout.parse().unwrap()))
}

/// A guess that left out something which the engine charges would put a costly plan first.
#[test]
fn planners_rank_plans_as_the_engine_does() {
    const CASES: usize = 120;
    let mut rng = Pcg64::seed_from_u64(1);
    let host = Host::default();
    let mut sum = 0.0;
    for _ in 0..CASES {
        let (case, simulation) = random_op(&mut rng);
        let prepared = simulation.prepare().unwrap();
        let (id, node) = prepared.network.nodes().next().unwrap();
        let cycles = |plan: &Plan| {
            let planned = prepared
                .after(&[Move::Plan([id].into(), plan.clone())], &Default::default())
                .unwrap();
            planned.profile(Values::Never, &host).unwrap().totals.cycles
        };
        let planner = node.op.planner().unwrap();
        let sites = prepared.sites();
        // PopLibs' planner of lookups has blind spots on purpose, so ours is judged in its place.
        let mut splits = Vec::from_iter(planner.own_split(sites.of_node(node)).unwrap());
        splits.extend_from_slice(&planner.splits(sites.of_node(node), 8).unwrap());
        let plans: Vec<_> = splits
            .iter()
            .map(|split| Plan { split: Some(split.clone()), ..Plan::default() })
            .collect();
        let regret = cycles(&plans[0]) as f64 / plans.iter().map(cycles).min().unwrap() as f64;
        // A lookup also spares its reader, and a pool cannot know how its input is cut.
        let most = if matches!(&*node.row.op_type, "MatMul" | "Conv") { 1.4 } else { 2.0 };
        assert!(regret < most, "{case}: the first plan takes {regret:.2} times the best");
        sum += regret;
    }
    assert!(sum < 1.12 * CASES as f64, "{sum}");
}
