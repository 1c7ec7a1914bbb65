//! The user's layouts and algorithms, checked against the network.

use std::collections::{BTreeMap, HashMap};

use super::sites::Sites;
use crate::error::{Error, Result, ensure, invalid};
use crate::graph::{AGAIN, Phase};
use crate::graph::{Network, Node, NodeId};
use crate::model::settings::{Setting, Settings};
use crate::names::{keyword, op_keyword, suggest};
use crate::ops::{Algorithm, Plan, ValueId};
use crate::program::Site;
use crate::tensor::{Layout, Rule};

/// What may differ between two lowerings of one network.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Choices {
    /// Never `auto`.
    pub(crate) layouts: BTreeMap<ValueId, Layout>,
    /// What these leave open is the op's default.
    pub(crate) plans: BTreeMap<NodeId, Plan>,
}

impl Choices {
    pub(crate) fn resolve(sites: &Sites<'_>, settings: &Settings) -> Result<Self> {
        let (network, mut choices) = (sites.network, Self::default());
        for (name, layout) in &settings.layouts {
            let blame = |error: Error| {
                let error = error.about(format_args!("the layout of `{name}`"));
                settings.blame(&Setting::Layout(name.clone()), error)
            };
            let id = laid_out(sites, name, layout).map_err(blame)?;
            if layout.rule != Rule::Auto {
                choices.layouts.insert(id, layout.clone());
            }
        }
        let mut by_name: HashMap<&str, Vec<NodeId>> = HashMap::new();
        for (id, node) in network.live_nodes() {
            let mut algorithms = node.op.operator.algorithms().iter().copied();
            if let Some(vendors) = algorithms.find(|it| settings.numerics.vendor && it.is_vendors())
            {
                choices.plans.entry(id).or_default().algorithm = Some(vendors);
            }
            // An op is computed again as it was the first time.
            let first = node.name.strip_suffix(AGAIN).filter(|_| node.phase == Phase::Backward);
            first
                .into_iter()
                .chain([&*node.name])
                .for_each(|name| by_name.entry(name).or_default().push(id));
        }
        // Types go first, so that an op's own name overrides its type.
        let (named, typed): (Vec<_>, Vec<_>) =
            settings.algorithms.iter().partition(|entry| by_name.contains_key(entry.0.as_str()));
        for (key, algorithm) in typed.into_iter().chain(named) {
            let blame = |error: Error| {
                let error = error.about(format_args!("the algorithm `{key}={algorithm}`"));
                settings.blame(&Setting::Algorithm(key.clone()), error)
            };
            let nodes =
                by_name.get(key.as_str()).cloned().map_or_else(|| of_type(network, key), Ok);
            let mut nodes = nodes.map_err(blame)?;
            // Of the nodes of an expansion, only some have a choice.
            if nodes.iter().any(|&node| has_choice(network.node(node))) {
                nodes.retain(|&node| has_choice(network.node(node)));
            }
            for node in nodes {
                let algorithm = algorithm_of(network.node(node), algorithm).map_err(blame)?;
                choices.plans.entry(node).or_default().algorithm = Some(algorithm);
            }
        }
        Ok(choices)
    }

    pub(crate) fn algorithm(&self, network: &Network, node: NodeId) -> Option<Algorithm> {
        let chosen = self.plans.get(&node).and_then(|plan| plan.algorithm);
        chosen.or(network.node(node).op.operator.algorithms().first().copied())
    }

    pub(super) fn plan(&self, network: &Network, node: NodeId, site: Site<'_>) -> Result<Plan> {
        let split = match self.plans.get(&node).and_then(|plan| plan.split.clone()) {
            None => network.node(node).op.plans(site, 1)?.swap_remove(0).split,
            chosen => chosen,
        };
        Ok(Plan { algorithm: self.algorithm(network, node), split })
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
fn laid_out(sites: &Sites<'_>, name: &str, layout: &Layout) -> Result<ValueId> {
    let network = sites.network;
    let id = on_tiles(network, name)?;
    let own = &network.tensor(id).kind;
    if let Rule::Like(other) = &layout.rule {
        let model = network.tensor(on_tiles(network, other)?);
        ensure!(
            model.varies_with.is_none(),
            "`{other}` exists only inside a loop, so nothing can lie like it"
        );
        let theirs = &model.kind;
        ensure!(own.shape == theirs.shape, "`{name}` is {own}, but `{other}` is {theirs}");
    } else {
        sites.of_tensor(id).mapping(layout, own)?;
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
    let with_choice = network.live_nodes().filter(|(_, node)| has_choice(node));
    let mut known: Vec<&str> =
        with_choice.flat_map(|(_, node)| [&*node.name, &*node.op_type]).collect();
    known.sort_unstable();
    known.dedup();
    let stands_for_it = |node: &Node| {
        network.fused.get(&node.name).is_some_and(|names| names.iter().any(|name| name == typed))
    };
    let hint = if let Some((_, node)) = network.live_nodes().find(|it| stands_for_it(it.1)) {
        format!("--fuse makes it part of `{}`", node.name)
    } else if wanted.ends_with("grad") {
        "backward ops need --grad".to_owned()
    } else {
        suggest(typed, known)
    };
    ensure!(!nodes.is_empty(), "no op that runs has the name or type `{typed}`; {hint}");
    Ok(nodes)
}

fn has_choice(node: &Node) -> bool {
    !node.op.operator.algorithms().is_empty()
}

fn algorithm_of(node: &Node, typed: &str) -> Result<Algorithm> {
    let (op_type, known) = (&node.op_type, node.op.operator.algorithms());
    ensure!(!known.is_empty(), "{op_type} has no choice of algorithms");
    let names: Vec<String> =
        known.iter().map(|algorithm| format!("`{}`", algorithm.name())).collect();
    let found = known.iter().copied().find(|algorithm| algorithm.name() == keyword(typed));
    found.ok_or_else(|| {
        invalid!("{op_type} has no algorithm `{typed}`; choose from {}", names.join(", "))
    })
}
