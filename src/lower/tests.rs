//! Every plan that an op offers can be lowered, and gives the same values.

use crate::engine::Host;
use crate::simulation::Simulation;

/// A scenario of one op, on 16 tiles that start at tile 3.
fn one_op(op_type: &str, inputs: &[(&str, &[usize])], attributes: &str) -> Simulation {
    let names = Vec::from_iter((0..inputs.len()).map(|nth| format!("x{nth}")));
    let mut text = format!("[[ops]]\ntype = {op_type:?}\ninputs = {names:?}\noutputs = [\"y\"]\n");
    text += attributes;
    for (name, (dtype, shape)) in names.iter().zip(inputs) {
        text += &format!("\n[inputs.{name}]\ndtype = {dtype:?}\nshape = {shape:?}");
    }
    let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    std::fs::write(&file, text).unwrap();
    Simulation::load(&file).unwrap().tiles(20).place("*", "tiles:3..19")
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
    for simulation in
        simulations.iter().flat_map(|it| [0.6, 0.002].map(|s| it.clone().memory_share(s)))
    {
        let (prepared, host) = (simulation.prepare().unwrap(), Host::default());
        let (id, node) = prepared.network.live_nodes().next().unwrap();
        let plans = node.op.plans(prepared.sites().of_node(node), 4).unwrap();
        assert!(plans.len() > 1, "{} has {plans:?}", node.op_type);
        let default = simulation.run().unwrap();
        let expected = default.output("y").unwrap().to_vec::<f32>().unwrap();
        let mut is_any_different = false;
        for (nth, plan) in plans.iter().enumerate() {
            let mut choices = prepared.choices.clone();
            choices.plans.insert(id, plan.clone());
            let run = prepared.run(&prepared.lower_with(&choices, &host).unwrap(), &host).unwrap();
            let values = run.output("y").unwrap().to_vec::<f32>().unwrap();
            let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * b.abs().max(1.0);
            assert!(values.iter().zip(&expected).all(is_close), "{} by {plan:?}", node.op_type);
            let is_default = run.profile() == default.profile();
            assert!(nth > 0 || is_default, "{}'s first plan is its default", node.op_type);
            is_any_different |= !is_default;
        }
        assert!(is_any_different, "{} ignores its plan", node.op_type);
    }
}
