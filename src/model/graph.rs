//! The graph of ops as a file describes it, before any shape is known.

use std::collections::HashSet;
use std::path::PathBuf;

use super::weights::Weights;
use crate::error::Error;
use crate::ops::attribute::Attribute;
use crate::tensor::DType;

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
    /// The weights of subgraphs are here too.
    pub(crate) weights: Vec<Weight>,
    pub(crate) unreadable: Vec<Unreadable>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<String>,
}

/// An input or a weight of a kind that is not supported, which matters only if it is needed.
#[derive(Clone, Debug)]
pub(crate) struct Unreadable {
    pub(crate) name: String,
    pub(crate) error: Error,
}

impl Graph {
    pub(crate) fn node(&self, name: &str) -> Option<&Node> {
        self.all_nodes().into_iter().find(|node| node.name == name)
    }

    /// Lists the tensors of the main graph, and not those of subgraphs.
    pub(crate) fn tensor_names(&self) -> impl Iterator<Item = &str> {
        let made = self.nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty());
        let inputs = self.inputs.iter().map(|input| &input.name);
        inputs.chain(made).chain(self.weights.iter().map(|weight| &weight.name)).map(String::as_str)
    }

    /// Lists each node, followed by those in its bodies.
    pub(crate) fn all_nodes(&self) -> Vec<&Node> {
        self.nodes.iter().flat_map(Node::with_inner).collect()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) dtype: DType,
    /// The shape is `None` when not even the rank is declared.
    pub(crate) shape: Option<Vec<Dim>>,
    /// Whether it stays on the tiles between runs, and can be trained.
    pub(crate) is_weight: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Dim {
    Fixed(usize),
    /// The size is bound by `--dim` or by an input's values. A dimension that the file leaves nameless
    /// is called `INPUT.AXIS`.
    Named(String),
}

impl Dim {
    /// Reads a size that is written as a word. Exporters write some words for one that they do not
    /// know.
    pub(super) fn named(word: &str, input: &str, axis: usize) -> Self {
        Self::Named(if matches!(word, "" | "?" | "None") {
            format!("{input}.{axis}")
        } else {
            word.to_owned()
        })
    }

    /// Writes a declared shape as a scenario does, less the quotes.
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
    pub(crate) values: Weights,
    /// Whether it is a parameter and not a buffer, if its exporter says.
    pub(crate) is_marked_trainable: Option<bool>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// The name is unique in the graph.
    pub(crate) name: String,
    /// The type is as it was written, so it may be in any letter case.
    pub(crate) op_type: String,
    /// The domain is empty for `ai.onnx`, and in scenarios.
    pub(crate) domain: String,
    /// Some exporters say which module a node is in.
    pub(super) module: Option<String>,
    /// An empty name is an optional input left out.
    pub(crate) inputs: Vec<String>,
    /// An empty name is an optional output left out.
    pub(crate) outputs: Vec<String>,
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) bodies: Vec<Body>,
    /// The line of its `[[ops]]` header in a scenario.
    pub(crate) line: Option<usize>,
}

/// A subgraph. No name in it is used anywhere else in the model.
#[derive(Clone, Debug)]
pub(crate) struct Body {
    /// The attribute that holds it.
    pub(crate) name: String,
    pub(crate) inputs: Vec<String>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<String>,
}

impl Body {
    /// Lists the tensors that it reads from the graph around it.
    pub(crate) fn captures(&self) -> Vec<&str> {
        let Self { inputs, nodes, outputs, .. } = self;
        let defined = inputs.iter().chain(nodes.iter().flat_map(|node| &node.outputs));
        let own: HashSet<&str> = defined.map(String::as_str).collect();
        let read = nodes.iter().flat_map(Node::reads).chain(outputs.iter().map(String::as_str));
        read.filter(|name| !own.contains(name)).collect()
    }
}

impl Node {
    pub(crate) fn new(
        name: &str,
        op_type: &str,
        inputs: Vec<String>,
        outputs: Vec<String>,
        attributes: Vec<Attribute>,
    ) -> Self {
        Self {
            name: name.to_owned(),
            op_type: op_type.to_owned(),
            domain: String::new(),
            module: None,
            inputs,
            outputs,
            attributes,
            bodies: Vec::new(),
            line: None,
        }
    }

    /// Gives its scope in the model, such as `/encoder/layer.0/attention`.
    pub(crate) fn module(&self) -> &str {
        if let Some(module) = &self.module {
            return module;
        }
        // A node that had no name is called `TYPE:OUTPUT`, and is in its output's scope.
        let output = self.name.strip_prefix(&self.op_type).and_then(|rest| rest.strip_prefix(':'));
        output.unwrap_or(&self.name).rsplit_once('/').map_or("", |(scope, _)| scope)
    }

    /// Lists the node itself, and then the nodes in its bodies at any depth.
    pub(crate) fn with_inner(&self) -> Vec<&Self> {
        let inner = self.bodies.iter().flat_map(|body| &body.nodes).flat_map(Self::with_inner);
        [self].into_iter().chain(inner).collect()
    }

    /// Lists its inputs, and whatever its bodies read from around it.
    pub(crate) fn reads(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.inputs.iter().map(String::as_str).collect();
        names.extend(self.bodies.iter().flat_map(Body::captures));
        names.retain(|name| !name.is_empty());
        names
    }
}
