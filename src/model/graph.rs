//! The graph of ops as a file describes it, before any shape is known.

use std::path::PathBuf;

use crate::ops::attribute::Attribute;
use crate::tensor::{Array, DType};

/// The most nodes in a graph.
pub(crate) const MAX_NODES: usize = 200_000;

/// A checked graph: every tensor is defined once, and before any node that reads it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    /// The file that the nodes were written in.
    pub(crate) path: PathBuf,
    /// Every file that was read with it, or that one of its scenarios names.
    pub(crate) files: Vec<PathBuf>,
    /// How many scenarios lead to it.
    pub(crate) nesting: usize,
    /// The version of `ai.onnx` whose meanings apply; `None` is the newest.
    pub(crate) opset: Option<i64>,
    pub(crate) inputs: Vec<Input>,
    pub(crate) weights: Vec<Weight>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<String>,
}

impl Graph {
    pub(crate) fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name == name)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) dtype: DType,
    /// `None` when not even the rank is declared.
    pub(crate) shape: Option<Vec<Dim>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Dim {
    Fixed(usize),
    /// Bound by `--dim` or by an input's values. A dimension that the file leaves nameless is
    /// called `INPUT.AXIS`.
    Named(String),
}

impl Dim {
    /// A declared shape as a scenario writes it, less the quotes.
    pub(crate) fn list(shape: &[Self]) -> String {
        let size = |dim: &Self| match dim {
            Self::Fixed(size) => size.to_string(),
            Self::Named(name) => name.clone(),
        };
        format!("[{}]", shape.iter().map(size).collect::<Vec<_>>().join(", "))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Weight {
    pub(crate) name: String,
    pub(crate) values: Array,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// Unique in the graph.
    pub(crate) name: String,
    /// As written, so in any letter case.
    pub(crate) op_type: String,
    /// Empty for `ai.onnx`, and in scenarios.
    pub(crate) domain: String,
    /// An empty name is an optional input left out.
    pub(crate) inputs: Vec<String>,
    /// An empty name is an optional output left out.
    pub(crate) outputs: Vec<String>,
    pub(crate) attributes: Vec<Attribute>,
    /// The line of its `[[ops]]` header in a scenario.
    pub(crate) line: Option<usize>,
}
