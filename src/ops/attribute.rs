//! The attributes of a node, as a file gives them.

use crate::tensor::Array;

/// An attribute's value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Int(i64),
    Float(f64),
    Text(String),
    Texts(Vec<String>),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Tensor(Array),
    /// A subgraph, which the node keeps, or a kind that no supported op takes.
    Other,
}

/// A named value, with its line if it was written in a scenario.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Attribute {
    pub(crate) name: String,
    pub(crate) value: Value,
    pub(crate) line: Option<usize>,
}

impl Attribute {
    /// ONNX leaves names that start with two underscores to tools, for notes of their own.
    pub(crate) fn is_a_tools_own(&self) -> bool {
        self.name.starts_with("__")
    }
}
