//! Writing small ONNX models, and running them.

use ipusim::{Array, Run, Simulation};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::Folder;
pub use crate::protobuf::Message;

/// Makes a node from `outputs = Type inputs`, where `_` is an input that is left out.
pub fn node(text: &str) -> Message {
    let (outputs, rest) = text.split_once(" = ").unwrap();
    let mut words = rest.split(' ').map(|word| word.trim_start_matches('_'));
    let typed = words.next().unwrap();
    let (domain, op_type) = typed.split_once('.').unwrap_or(("", typed));
    Message::default().field(4, op_type).field(7, domain).each(1, words).each(2, outputs.split(' '))
}

pub fn integer(name: &str, value: i64) -> Message {
    node(&format!("{name} = Constant")).int("value_int", value)
}

pub fn graph(inputs: &str, nodes: impl IntoIterator<Item = Message>, outputs: &str) -> Message {
    let named = |names: &str| {
        names.split_whitespace().map(|name| Message::default().field(1, name)).collect::<Vec<_>>()
    };
    Message::default().each(1, nodes).each(11, named(inputs)).each(12, named(outputs))
}

/// Its inputs are f32, of the shapes that their values have.
pub fn model(inputs: &str, graph: Message) -> Message {
    model_at(21, inputs, graph)
}

pub fn model_at(opset: i64, inputs: &str, graph: Message) -> Message {
    let floats = Message::default().field(1, Message::default().number(1, 1));
    let inputs = inputs.split(' ').map(|name| Message::default().field(1, name).field(2, &floats));
    Message::default()
        .number(1, 10)
        .field(8, Message::default().number(2, opset))
        .field(7, graph.each(11, inputs))
}

pub fn load(model: Message) -> Simulation {
    Simulation::load(Folder::new().write("model.onnx", model)).unwrap().tiles(3)
}

pub fn floats(shape: &[usize], values: &[f32]) -> Array {
    Array::new(shape, values).unwrap()
}

pub fn random(rng: &mut Pcg64, shape: &[usize]) -> Array {
    floats(
        shape,
        &(0..shape.iter().product())
            .map(|_: usize| rng.random_range(-1.0..1.0))
            .collect::<Vec<_>>(),
    )
}

pub fn values(run: &Run, name: &str) -> Vec<f32> {
    run.output(name).unwrap().to_vec().unwrap()
}

/// A run whose profile is also that of a cost-only run.
pub fn run(simulation: &Simulation) -> Run {
    let run = simulation.run().unwrap();
    assert_eq!(*run.profile(), simulation.cost().unwrap());
    run
}
