//! ONNX graphs, for models that a scenario cannot describe because they have a loop.

use ipusim::{DType, Result, Simulation, f16};

use crate::protobuf::Message;

const OPSET: i64 = 20;

/// A graph's input.
#[derive(Clone)]
pub struct Input {
    pub name: &'static str,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Input {
    pub fn new(name: &'static str, dtype: DType, shape: &[usize]) -> Self {
        Self { name, dtype, shape: shape.to_vec() }
    }

    fn declared(&self) -> Message {
        let dims = self.shape.iter().map(|&size| Message::default().number(1, size as i64));
        let shape = Message::default().each(1, dims);
        let tensor = Message::default().number(1, type_code(self.dtype)).field(2, shape);
        named(self.name).field(2, Message::default().field(1, tensor))
    }
}

fn type_code(dtype: DType) -> i64 {
    match dtype {
        DType::F32 => 1,
        DType::I32 => 6,
        DType::F16 => 10,
        other => panic!("no model here has {other}"),
    }
}

fn named(name: &str) -> Message {
    Message::default().field(1, name)
}

/// A node with no outputs yet.
pub fn node(op_type: &str, inputs: &[&str]) -> Message {
    Message::default().field(4, op_type).each(1, inputs)
}

/// Nodes, added one at a time. Each gives the name of its output.
pub struct Graph {
    /// The type of its numbers and weights.
    dtype: DType,
    prefix: &'static str,
    nodes: Vec<Message>,
}

impl Graph {
    /// The names of its tensors start with `prefix`.
    pub fn new(dtype: DType, prefix: &'static str) -> Self {
        Self { dtype, prefix, nodes: Vec::new() }
    }

    /// Adds a node with so many outputs.
    pub fn add_with_outputs(&mut self, node: Message, count: usize) -> Vec<String> {
        let name = |slot| format!("{}{}_{slot}", self.prefix, self.nodes.len());
        let outputs: Vec<_> = (0..count).map(name).collect();
        self.nodes.push(node.each(2, &outputs));
        outputs
    }

    pub fn add(&mut self, node: Message) -> String {
        self.add_with_outputs(node, 1).remove(0)
    }

    pub fn op(&mut self, op_type: &str, inputs: &[&str]) -> String {
        self.add(node(op_type, inputs))
    }

    pub fn integers(&mut self, values: &[usize]) -> String {
        let values: Vec<_> = values.iter().map(|&value| value as i64).collect();
        self.add(node("Constant", &[]).ints("value_ints", &values))
    }

    /// Gives a node the attribute `value`, which is one number.
    fn with_value(&self, node: Message, value: f32) -> Message {
        let bytes = match self.dtype {
            DType::F16 => f16::from_f32(value).to_le_bytes().to_vec(),
            _ => value.to_le_bytes().to_vec(),
        };
        let tensor = Message::default().number(2, type_code(self.dtype)).field(9, bytes);
        node.attribute("value", 4, Message::default().field(5, tensor))
    }

    pub fn number(&mut self, value: f32) -> String {
        self.add(self.with_value(node("Constant", &[]), value))
    }

    /// An op of a tensor and a number.
    pub fn by_number(&mut self, op_type: &str, x: &str, value: f32) -> String {
        let number = self.number(value);
        self.op(op_type, &[x, &number])
    }

    pub fn weight(&mut self, shape: &[usize]) -> String {
        let shape = self.integers(shape);
        self.add(self.with_value(node("ConstantOfShape", &[&shape]), 0.01))
    }

    fn finished(self, inputs: Vec<Message>, outputs: &[&str]) -> Message {
        let outputs = outputs.iter().map(|name| named(name));
        Message::default().each(1, self.nodes).each(11, inputs).each(12, outputs)
    }

    /// The graph as a loop's body, whose inputs take their types from the loop.
    pub fn into_body(self, inputs: &[&str], outputs: &[&str]) -> Message {
        self.finished(inputs.iter().map(|name| named(name)).collect(), outputs)
    }

    pub fn into_simulation(self, inputs: &[Input], outputs: &[&str]) -> Result<Simulation> {
        let graph = self.finished(inputs.iter().map(Input::declared).collect(), outputs);
        let opset = Message::default().number(2, OPSET);
        let model = Message::default().number(1, 10).field(8, opset).field(7, graph);
        Simulation::from_onnx("model", model.as_ref().to_vec())
    }
}
