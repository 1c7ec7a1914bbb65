//! The parts of a model that stay in f32 under `--precision f16`, since f16 would lose their values.
//!
//! An island starts where the file casts to f32, at a float Range, or at a constant that is too small for
//! f16. It takes in the ops that follow, and ends where it meets the rest of the model or a weight's product.

use std::collections::{HashMap, HashSet};

use half::f16;

use super::network::Network;
use super::tensor::{Source, TensorInfo};
use crate::model::graph::{Graph, Node};
use crate::ops::{OpType, Product};
use crate::tensor::DType;

/// A constant is too small for f16 if rounding changes it by more than this share (assumed).
const MOST_ERROR: f32 = 1.0 / 256.0;
/// A larger constant stays narrow even where an island reads it (assumed).
const MAX_WIDE_CONSTANT: usize = 4096;

/// What a tensor that the file declares as f32 needs. The variants from `Integers` on are wide.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// It follows from weights alone, and is as wide as its readers are.
    Constant,
    Narrow,
    /// It follows from integers, such as positions.
    Integers,
    /// It is the sum of an integer product, which is about to be scaled.
    Unscaled,
    /// It follows from a half that the file widened, or from a tiny constant.
    Widened,
    /// It is a constant, such as an epsilon, that f16 would round to 0 or nearly.
    Tiny,
}

impl Need {
    fn is_wide(self) -> bool {
        self >= Self::Integers
    }
}

/// It goes by the file's names.
pub(super) struct Islands<'a> {
    /// The tensors that are stored as f32.
    tensors: HashSet<&'a str>,
    /// The nodes that read f32 and compute in it.
    nodes: HashSet<&'a str>,
}

impl<'a> Islands<'a> {
    pub(super) fn of(graph: &'a Graph, declared: &Network) -> Self {
        let mut survey = Survey::new(graph, declared);
        for node in &graph.nodes {
            survey.follow(node);
        }
        survey.settle(graph)
    }

    pub(super) fn has_tensor(&self, name: &str) -> bool {
        self.tensors.contains(name)
    }

    pub(super) fn has_node(&self, node: &Node) -> bool {
        self.nodes.contains(&*node.name)
    }
}

struct Survey<'a, 'n> {
    declared: &'n Network,
    /// Those of the f32 tensors that have been met.
    needs: HashMap<&'a str, Need>,
    /// The nodes that have been met, each after all that it reads from.
    order: Vec<&'a Node>,
    wide_nodes: HashSet<&'a str>,
    /// The outputs of integer products.
    sums: HashSet<&'a str>,
    /// The nodes that sum products of their inputs.
    products: HashSet<&'n str>,
}

impl<'a, 'n> Survey<'a, 'n> {
    fn new(graph: &'a Graph, declared: &'n Network) -> Self {
        let nodes = declared.nodes().map(|(_, node)| node);
        let products = nodes
            .filter(|node| node.op.as_a::<Product>().is_some_and(|product| !product.is_outer()));
        let mut survey = Self {
            declared,
            needs: HashMap::new(),
            order: Vec::new(),
            wide_nodes: HashSet::new(),
            sums: HashSet::new(),
            products: products.map(|node| &*node.row.name).collect(),
        };
        for input in &graph.inputs {
            survey.set(&input.name, if input.is_weight { Need::Constant } else { Need::Narrow });
        }
        for weight in &graph.weights {
            survey.set(&weight.name, Need::Constant);
        }
        survey
    }

    fn tensor(&self, name: &str) -> Option<&'n TensorInfo> {
        self.declared.names.get(name).map(|&id| self.declared.tensor(id))
    }

    /// The value of a tensor that is one constant number.
    fn number(&self, name: &str) -> Option<f32> {
        let tensor = self.tensor(name).filter(|tensor| tensor.kind.len() == 1)?;
        let values = match &tensor.source {
            Source::Literal(values) => values,
            Source::Weight(values) => values.read().ok()?,
            _ => return None,
        };
        values.numbers().pop()
    }

    fn set(&mut self, name: &'a str, need: Need) {
        if self.tensor(name).is_some_and(|tensor| tensor.kind.dtype == DType::F32) {
            let is_tiny = need == Need::Constant && self.number(name).is_some_and(is_tiny);
            self.needs.insert(name, if is_tiny { Need::Tiny } else { need });
        }
    }

    fn needs_of(&self, names: impl IntoIterator<Item = &'a String>) -> Vec<Need> {
        names.into_iter().filter_map(|name| self.needs.get(name.as_str()).copied()).collect()
    }

    fn follow(&mut self, node: &'a Node) {
        let (is_wide, need) =
            if node.bodies.is_empty() { self.verdict_on(node) } else { self.follow_bodies(node) };
        if is_wide {
            self.wide_nodes.insert(&node.name);
        }
        for output in &node.outputs {
            self.set(output, need);
        }
        match op_type(node) {
            "MatMulInteger" | "ConvInteger" => {
                self.sums.extend(node.outputs.iter().map(String::as_str))
            }
            // Its scale is f32 by ONNX's definition, and is far below 1.
            "DynamicQuantizeLinear" => {
                for output in &node.outputs {
                    self.set(output, Need::Widened);
                }
            }
            _ => {}
        }
        self.order.push(node);
    }

    /// All that enters or leaves a loop or a branch is of one width.
    fn follow_bodies(&mut self, node: &'a Node) -> (bool, Need) {
        let need = |is_wide: bool| if is_wide { Need::Widened } else { Need::Narrow };
        let mut is_wide = self.needs_of(&node.inputs).into_iter().any(Need::is_wide);
        for body in &node.bodies {
            for input in &body.inputs {
                self.set(input, need(is_wide));
            }
            for inner in &body.nodes {
                self.follow(inner);
            }
        }
        if node.bodies.iter().all(|body| body.inputs.is_empty()) {
            let results = node.bodies.iter().flat_map(|body| &body.outputs);
            is_wide = self.needs_of(results).into_iter().any(Need::is_wide);
        }
        (is_wide, need(is_wide))
    }

    /// Whether a node computes in f32, and what its outputs need.
    fn verdict_on(&self, node: &'a Node) -> (bool, Need) {
        let op_type = op_type(node);
        if let Some(need) = self.started_by(node) {
            return (need.is_wide(), need);
        }
        let needs = self.needs_of(&node.inputs);
        let has = |need: Need| needs.contains(&need);
        let is_constant = node.inputs.iter().all(|name| self.is_constant(name));
        let narrow = (false, if is_constant { Need::Constant } else { Need::Narrow });
        let huge = || {
            node.inputs.iter().filter_map(|name| self.number(name)).filter(|&n| is_beyond_half(n))
        };
        let Some(widest) = needs.iter().copied().filter(|need| need.is_wide()).max() else {
            // A huge scale must keep its value. A mask's factor is negative, and any will do.
            let is_scale = op_type == "Div" || (op_type == "Mul" && huge().all(|n| n > 0.0));
            return (is_scale && !is_constant && huge().next().is_some(), narrow.1);
        };
        if self.products.contains(&*node.name) && !needs.iter().all(|need| need.is_wide()) {
            return narrow;
        }
        if widest == Need::Tiny {
            return (true, if is_constant { Need::Tiny } else { Need::Widened });
        }
        // A mask's huge number stands for any that is large enough, and f16's largest will do.
        if widest == Need::Integers && huge().next().is_some() && op_type != "Div" {
            return narrow;
        }
        let scales = matches!(op_type, "Mul" | "Div");
        if has(Need::Narrow) {
            // A wide factor may bring a value back within f16's range, which a wide term would not.
            let is_unsafe = |name: &String| {
                self.needs.get(name.as_str()).is_some_and(|need| need.is_wide())
                    && !self.number(name).is_some_and(is_normal_half)
            };
            let gives_floats = node
                .outputs
                .iter()
                .any(|name| self.tensor(name).is_some_and(|tensor| tensor.kind.dtype.is_float()));
            return ((scales || !gives_floats) && node.inputs.iter().any(is_unsafe), Need::Narrow);
        }
        let ends = matches!(op_type, "Sin" | "Cos") || (scales && has(Need::Unscaled));
        (true, if ends { Need::Narrow } else { widest })
    }

    fn is_constant(&self, name: &str) -> bool {
        match self.needs.get(name) {
            Some(need) => matches!(need, Need::Constant | Need::Tiny),
            None => {
                self.tensor(name).is_none_or(|tensor| tensor.is_foldable || tensor.is_parameter)
            }
        }
    }

    /// What the output of a node needs, if it makes f32 of something else.
    fn started_by(&self, node: &Node) -> Option<Need> {
        let makes_f32 = self.tensor(node.outputs.first()?)?.kind.dtype == DType::F32;
        match op_type(node) {
            "Range" if makes_f32 => Some(Need::Integers),
            "Cast" | "CastLike" if makes_f32 => {
                let name = node.inputs.first()?;
                let from = self.tensor(name)?.kind.dtype;
                if self.sums.contains(name.as_str()) {
                    Some(Need::Unscaled)
                } else if from.is_integer() && from.host_bytes() > 1 {
                    Some(Need::Integers)
                } else {
                    (from.is_half() && !self.is_constant(name)).then_some(Need::Widened)
                }
            }
            _ => None,
        }
    }

    /// From the last node back, keeps wide only what a wide node reads, with the constants that it needs.
    fn settle(self, graph: &'a Graph) -> Islands<'a> {
        let mut islands = Islands { tensors: HashSet::new(), nodes: HashSet::new() };
        for output in &graph.outputs {
            if self.needs.get(output.as_str()).is_some_and(|need| need.is_wide()) {
                islands.tensors.insert(output);
            }
        }
        for &node in self.order.iter().rev() {
            let is_read_wide = node.outputs.iter().any(|name| islands.has_tensor(name));
            let is_wide = if self.wide_nodes.contains(&*node.name) {
                is_read_wide || !self.only_moves(node)
            } else {
                is_read_wide
                    && self.needs_of(&node.outputs).iter().all(|&need| need != Need::Narrow)
                    && node.inputs.iter().all(|name| self.is_constant(name))
            };
            if !is_wide {
                continue;
            }
            islands.nodes.insert(&node.name);
            for name in node.inputs.iter().chain(node.bodies.iter().flat_map(|body| &body.outputs))
            {
                let is_small =
                    self.tensor(name).is_some_and(|tensor| tensor.kind.len() <= MAX_WIDE_CONSTANT);
                match self.needs.get(name.as_str()) {
                    None | Some(Need::Narrow) => {}
                    Some(Need::Constant) if !is_small => {}
                    Some(_) => drop(islands.tensors.insert(name)),
                }
            }
        }
        islands
    }

    /// Whether a node does no arithmetic, and so gains nothing from f32 if its result is narrow.
    fn only_moves(&self, node: &Node) -> bool {
        let Some(output) = node.outputs.first().and_then(|name| self.tensor(name)) else {
            return false;
        };
        let is_view = match output.source {
            Source::Node(maker) => {
                let maker = self.declared.node(maker);
                maker.op.is_view() && !maker.is_expansion && node.bodies.is_empty()
            }
            _ => false,
        };
        output.kind.dtype == DType::F32 && (is_view || matches!(op_type(node), "Cast" | "CastLike"))
    }
}

fn op_type(node: &Node) -> &'static str {
    OpType::find(&node.domain, &node.op_type).map_or("", |found| found.name)
}

pub(super) fn is_beyond_half(value: f32) -> bool {
    value.is_finite() && value.abs() > f16::MAX.to_f32()
}

fn is_tiny(value: f32) -> bool {
    value.abs() < 1.0 && (f16::from_f32(value).to_f32() - value).abs() > MOST_ERROR * value.abs()
}

fn is_normal_half(value: f32) -> bool {
    !is_tiny(value) && !is_beyond_half(value)
}
