//! What a search changed, as a list and as settings.

use std::collections::BTreeMap;

use serde::Serialize;

use super::knobs::{ChangeKind, Knob, Space};
use super::search::KnobState;
use crate::error::Result;
use crate::graph::pattern::{Named, patterns_for};
use crate::lower::{Handles, spelled};
use crate::model::settings::{Entry, Setting};
use crate::names::layer_of;
use crate::profile::Profile;
use crate::simulation::{Figures, Move};

/// One difference between the tuned settings and the user's. Equal layers share one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// What sort of thing it changes.
    pub kind: ChangeKind,
    /// The op's or the tensor's name, or patterns for several.
    pub subject: String,
    /// The names of all that it changes.
    pub names: Vec<String>,
    /// The part of the model that those are in, if their names say.
    pub layer: String,
    /// What it was.
    pub from: String,
    /// What it is, as it would be typed.
    pub to: String,
    /// Its share of the objective's fall, which is less than none where it only makes the model fit.
    pub saved: i64,
    /// With this change, those that were made together with it, and all before it.
    pub figures: Figures,
}

/// A knob that the search has left at another move than its default.
struct Turned<'a> {
    knob: &'a Knob,
    step: &'a Move,
    saved: i64,
    figures: Figures,
}

/// The changes in the order in which they were last made, and the settings that make them all.
pub(super) fn of(
    space: &Space<'_>,
    states: &[KnobState],
    before: &Profile,
) -> Result<(Vec<Change>, Vec<Setting>)> {
    let names = Names::of(space);
    let mut changes = Vec::new();
    // Knobs with the same value share their patterns.
    let mut by_value = BTreeMap::<_, (&Move, Vec<&str>)>::new();
    for Turned { knob, step, saved, figures } in turned(space, states) {
        let (from, to) = spell(space, knob, step, before);
        let own = names.of_knob(knob);
        let kind = if knob.kind == ChangeKind::Remapping { ChangeKind::Layout } else { knob.kind };
        let (_, sharers) = by_value.entry((kind, to.clone())).or_insert((step, Vec::new()));
        sharers.extend(&own);
        changes.push(Change {
            kind: knob.kind,
            subject: patterns_for(&own, &names.all(kind)).join(", "),
            layer: layer_of(&own),
            names: own.into_iter().map(str::to_owned).collect(),
            from,
            to,
            saved,
            figures,
        });
    }
    let mut settings = Vec::new();
    for ((kind, to), (step, sharers)) in by_value {
        for pattern in patterns_for(&sharers, &names.all(kind)) {
            settings.push(match step {
                Move::Layout(_, Some(layout)) => {
                    Setting::Layout(Entry::new(&pattern, layout.clone()))
                }
                Move::Algorithm(..) => Setting::Algorithm(Entry::new(&pattern, to.clone())),
                _ => Setting::Plan(Entry::new(&pattern, to.parse()?)),
            });
        }
    }
    Ok((changes, settings))
}

/// In the order in which they were last turned.
fn turned<'a>(space: &'a Space<'_>, states: &'a [KnobState]) -> Vec<Turned<'a>> {
    let mut changed = Vec::new();
    for (knob, state) in space.knobs.iter().zip(states) {
        if let Some(adoption) = state.last_change {
            changed.push((adoption, knob, state));
        }
    }
    changed.sort_by_key(|(adoption, _, _)| adoption.costing);
    let mut turned = Vec::new();
    let mut taken_back = Vec::new();
    for (adoption, knob, state) in changed {
        match state.chosen() {
            Some(step) => {
                turned.push(Turned { knob, step, saved: state.saved, figures: adoption.figures })
            }
            None => taken_back.push((knob, state.saved)),
        }
    }
    // What a change that was taken back had saved goes to the one that made it pointless.
    for (undone, saved) in taken_back {
        let heir = turned.iter_mut().max_by_key(|heir| {
            let moves_tensors =
                heir.knob.kind != ChangeKind::Plan || heir.step.plan().split.is_some();
            let shared_rows =
                heir.knob.reach.iter().filter(|row| undone.reach.binary_search(row).is_ok());
            (moves_tensors, shared_rows.count())
        });
        if let Some(heir) = heir {
            heir.saved += saved;
        }
    }
    turned
}

/// What the settings call the things that knobs change.
struct Names<'a> {
    space: &'a Space<'a>,
    handles: Handles<'a>,
}

impl<'a> Names<'a> {
    fn of(space: &'a Space<'a>) -> Self {
        Self { space, handles: Handles::of(space.network) }
    }

    fn of_knob(&self, knob: &Knob) -> Vec<&str> {
        let network = self.space.network;
        match knob.kind {
            ChangeKind::Plan => knob.nodes.iter().map(|&node| self.handles.name(node)).collect(),
            ChangeKind::Algorithm => {
                knob.nodes.iter().map(|&node| &*network.node(node).row.name).collect()
            }
            _ => knob.tensors.iter().map(|&id| &*network.tensor(id).name).collect(),
        }
    }

    /// All that a pattern for this kind of change could match.
    fn all(&self, kind: ChangeKind) -> Vec<Named<'_>> {
        let network = self.space.network;
        match kind {
            ChangeKind::Plan => {
                let (_, candidates) = self.handles.candidates();
                candidates
            }
            ChangeKind::Algorithm => network
                .nodes()
                .map(|(_, node)| Named::op(&node.row.name, &node.row.op_type))
                .collect(),
            _ => network
                .tensors
                .iter()
                .filter(|tensor| tensor.is_live)
                .map(|tensor| Named::tensor(&tensor.name))
                .collect(),
        }
    }
}

/// What a knob was, and what it is.
fn spell(space: &Space<'_>, knob: &Knob, step: &Move, before: &Profile) -> (String, String) {
    let network = space.network;
    match step {
        Move::Algorithm(nodes, Some(algorithm)) => {
            let default = network.node(nodes[0]).op.operator.algorithms()[0];
            (default.name().to_owned(), algorithm.name().to_owned())
        }
        Move::Layout(tensors, Some(layout)) => {
            let name = &network.tensor(tensors[0]).name;
            let to = layout.to_string();
            let created = before.inputs.iter().find(|input| input.name == *name);
            // Asking for the layout that a tensor had anyway still moves those that start after it.
            let from = created.map(|input| &*input.layout).filter(|created| *created != to);
            let otherwise = if knob.kind == ChangeKind::Remapping { "as computed" } else { "auto" };
            (from.unwrap_or(otherwise).to_owned(), to)
        }
        _ => ("auto".to_owned(), spelled(network.node(knob.nodes[0]), &step.plan())),
    }
}
