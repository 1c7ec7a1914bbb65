//! What `--train` asks for: an optimiser, a rate, and the weights to train.

use std::collections::{BTreeSet, HashSet};

use super::network::Network;
use super::node::{Node, Period};
use super::pattern::{Named, matching};
use crate::error::{Result, invalid};
use crate::model::graph::Graph;
use crate::model::settings::{Key, Settings};
use crate::ops::deployment::Optimizer;
use crate::ops::{Product, ValueId};
use crate::profile::Note;

const LEARNING_RATE: f64 = 0.01;

pub(crate) struct Training {
    pub(crate) optimizer: Optimizer,
    pub(crate) rate: f64,
    pub(crate) weights: Vec<ValueId>,
}

impl Training {
    /// The rate of a step, if the settings ask for one.
    pub(crate) fn rate(settings: &Settings) -> Option<f64> {
        settings.train.map(|_| settings.learning_rate.unwrap_or(LEARNING_RATE))
    }

    /// Refuses a setting that only training reads, in a run that does not train.
    fn check_unused(settings: &Settings) -> Result<()> {
        let unused = if settings.learning_rate.is_some() {
            Key::LearningRate
        } else if !settings.freeze.is_empty() {
            Key::Freeze
        } else if settings.recompute && settings.grad.is_empty() {
            Key::Recompute
        } else {
            return Ok(());
        };
        let error =
            invalid!("--{} is for training; add --train sgd or --train adam", unused.option());
        Err(settings.blame(unused, error))
    }

    /// `network` is the forward pass.
    pub(crate) fn of(
        network: &Network,
        graph: &Graph,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let Some((optimizer, rate)) = settings.train.zip(Self::rate(settings)) else {
            return Self::check_unused(settings).map(|()| None);
        };
        if !(rate >= 0.0 && rate.is_finite()) {
            let error = invalid!("the learning rate must be a number from 0 up, not {rate}");
            return Err(settings.blame(Key::LearningRate, error));
        }
        let parameters = network.tensors.iter().filter(|tensor| tensor.is_parameter);
        let named: Vec<_> = parameters.map(|tensor| Named::tensor(&tensor.name)).collect();
        let mut fixed = statistics(graph);
        for pattern in &settings.freeze {
            fixed.extend(
                matching(pattern.trim(), "weight", &named)
                    .map_err(|error| settings.blame(Key::Freeze, error.about("--freeze")))?,
            );
        }
        let is_trained = |&id: &ValueId| {
            let tensor = network.tensor(id);
            tensor.is_live && tensor.could_be_trained() && !fixed.contains(&*tensor.name)
        };
        let weights: Vec<_> = network.ids().filter(is_trained).collect();
        let refuse = |cause: &str| Err(settings.blame(Key::Train, invalid!("{cause}")));
        if !network.outputs.iter().any(|output| output.dtype.is_float()) {
            return refuse(
                "--train needs a floating-point output, as the loss is their sum; name one with --output",
            );
        }
        if weights.is_empty() {
            return refuse(
                "--train finds no weight to train. It takes the floating-point initializers of rank 1 or \
                 more that are not frozen, and in a scenario the inputs with `weight = true`",
            );
        }
        Ok(Some(Self { optimizer, rate, weights }))
    }
}

/// The names of BatchNormalization's running statistics. Exporters keep equal weights once, behind Identity.
fn statistics(graph: &Graph) -> HashSet<&str> {
    let nodes = graph.all_nodes();
    let mut names = HashSet::new();
    for node in nodes.iter().filter(|node| node.op_type.eq_ignore_ascii_case("BatchNormalization"))
    {
        names.extend(node.inputs.iter().skip(3).map(String::as_str));
    }
    for node in nodes.iter().rev().filter(|node| matches!(&*node.op_type, "Identity" | "Cast")) {
        if node.outputs.iter().any(|name| names.contains(name.as_str())) {
            names.extend(node.inputs.iter().map(String::as_str));
        }
    }
    names
}

/// Some files make their products' weights with Constant or ConstantOfShape, and so train less than it seems.
pub(super) fn note_on_constants(network: &Network) -> Option<Note> {
    let is_product = |node: &&Node| {
        node.slot.period == Period::Forward && node.op.is::<Product>() && !node.is_expansion
    };
    let read = network.nodes().map(|(_, node)| node).filter(is_product).flat_map(Node::inputs);
    let is_constant = |&id: &ValueId| {
        let tensor = network.tensor(id);
        network.maker(id).is_none() && !tensor.is_parameter && !tensor.is_streamed()
    };
    let constants: BTreeSet<_> = read.filter(is_constant).collect();
    let first = network.tensor(*constants.first()?).name.clone();
    Some(Note::UntrainedConstants { count: constants.len(), first })
}
