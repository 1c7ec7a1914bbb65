//! The user's layouts and algorithms, checked against the network.

use std::collections::{BTreeMap, HashMap};

use super::network::{Network, Node, NodeId};
use crate::error::{Error, Result, ensure, invalid};
use crate::model::settings::{Setting, Settings};
use crate::names::{keyword, op_keyword, suggest};
use crate::ops::{Algorithm, ValueId, algorithms_of};
use crate::program::Cache;
use crate::tensor::{Layout, Rule};

/// What may differ between two lowerings of one network.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Choices {
    /// Never `auto`.
    pub(crate) layouts: BTreeMap<ValueId, Layout>,
    /// Other nodes take their default.
    pub(crate) algorithms: BTreeMap<NodeId, &'static Algorithm>,
}

impl Choices {
    pub(crate) fn resolve(network: &Network, settings: &Settings, cache: &Cache) -> Result<Self> {
        let mut choices = Self::default();
        for (name, layout) in &settings.layouts {
            let blame = |error: Error| {
                let error = error.about(format_args!("the layout of `{name}`"));
                settings.blame(&Setting::Layout(name.clone()), error)
            };
            let id = laid_out(network, name, layout, cache).map_err(blame)?;
            if layout.rule != Rule::Auto {
                choices.layouts.insert(id, layout.clone());
            }
        }
        let by_name: HashMap<&str, NodeId> =
            network.live_nodes().map(|(id, node)| (&*node.name, id)).collect();
        // Types go first, so that an op's own name overrides its type.
        let (named, typed): (Vec<_>, Vec<_>) =
            settings.algorithms.iter().partition(|entry| by_name.contains_key(entry.0.as_str()));
        for (key, algorithm) in typed.into_iter().chain(named) {
            let blame = |error: Error| {
                let error = error.about(format_args!("the algorithm `{key}={algorithm}`"));
                settings.blame(&Setting::Algorithm(key.clone()), error)
            };
            let nodes = by_name
                .get(key.as_str())
                .map_or_else(|| of_type(network, key), |&node| Ok(vec![node]));
            for node in nodes.map_err(blame)? {
                choices
                    .algorithms
                    .insert(node, algorithm_of(network.node(node), algorithm).map_err(blame)?);
            }
        }
        Ok(choices)
    }

    pub(crate) fn algorithm(&self, network: &Network, node: NodeId) -> Option<&'static Algorithm> {
        self.algorithms.get(&node).copied().or(algorithms_of(&network.node(node).op_type).first())
    }

    /// The tensor that must be lowered before this one's layout is known.
    pub(super) fn waits_for(&self, network: &Network, id: ValueId) -> Option<ValueId> {
        let is_known =
            |model: ValueId| network.is_created(model) && self.model_of(network, model).is_none();
        self.model_of(network, id).filter(|&model| !is_known(model))
    }

    /// The tensor whose layout this one's is to follow.
    pub(super) fn model_of(&self, network: &Network, id: ValueId) -> Option<ValueId> {
        match &self.layouts.get(&id)?.rule {
            Rule::Like(name) => network.find(name).ok(),
            _ => None,
        }
    }

    /// Through how many of `siblings` a tensor's layout follows another's, unless they go in a circle.
    pub(super) fn steps_among(
        &self,
        network: &Network,
        id: ValueId,
        siblings: &[ValueId],
    ) -> Option<usize> {
        let model =
            |&id: &ValueId| self.model_of(network, id).filter(|model| siblings.contains(model));
        let steps = std::iter::successors(model(&id), model).take(siblings.len()).count();
        (steps < siblings.len()).then_some(steps)
    }
}

/// The tensor of this name, if it can have the layout.
fn laid_out(network: &Network, name: &str, layout: &Layout, cache: &Cache) -> Result<ValueId> {
    let id = on_tiles(network, name)?;
    let own = &network.tensor(id).kind;
    if let Rule::Like(other) = &layout.rule {
        let theirs = &network.tensor(on_tiles(network, other)?).kind;
        ensure!(own.shape == theirs.shape, "`{name}` is {own}, but `{other}` is {theirs}");
    } else {
        cache.mapping(layout, own)?;
    }
    Ok(id)
}

fn on_tiles(network: &Network, name: &str) -> Result<ValueId> {
    let id = network.find(name)?;
    ensure!(
        network.tensor(id).is_live,
        "`{name}` is never on the tiles: no output needs it, or it is folded into a shape"
    );
    Ok(id)
}

fn of_type(network: &Network, typed: &str) -> Result<Vec<NodeId>> {
    let wanted = op_keyword(typed);
    let matching =
        network.live_nodes().filter(|(_, node)| node.op_type.eq_ignore_ascii_case(&wanted));
    let nodes: Vec<NodeId> = matching.map(|entry| entry.0).collect();
    let with_choice =
        network.live_nodes().filter(|(_, node)| !algorithms_of(&node.op_type).is_empty());
    let mut known: Vec<&str> =
        with_choice.flat_map(|(_, node)| [&*node.name, &*node.op_type]).collect();
    known.sort_unstable();
    known.dedup();
    let hint = if wanted.ends_with("grad") {
        "backward ops need --grad".to_owned()
    } else {
        suggest(typed, known)
    };
    ensure!(!nodes.is_empty(), "no op that runs has the name or type `{typed}`; {hint}");
    Ok(nodes)
}

fn algorithm_of(node: &Node, typed: &str) -> Result<&'static Algorithm> {
    let (op_type, known) = (&node.op_type, algorithms_of(&node.op_type));
    ensure!(!known.is_empty(), "{op_type} has no choice of algorithms");
    let names: Vec<String> =
        known.iter().map(|algorithm| format!("`{}`", algorithm.name)).collect();
    let found = known.iter().find(|algorithm| algorithm.name == keyword(typed));
    found.ok_or_else(|| {
        invalid!("{op_type} has no algorithm `{typed}`; choose from {}", names.join(", "))
    })
}
