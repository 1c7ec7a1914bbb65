//! What a search changed, as a list and as settings.

use std::collections::BTreeMap;

use serde::Serialize;

use super::knobs::{ChangeKind, Knob, Move, Space};
use super::objective::Figures;
use super::search::State;
use crate::graph::pattern::{Thing, patterns_for};
use crate::lower::{Handles, spelled};
use crate::names::layer_of;

use crate::profile::Profile;
use crate::simulation::Simulation;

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

/// The changes in the order in which they were last made, and `tuned` with them all.
pub(super) fn of(
    space: &Space<'_>,
    states: &[State],
    before: &Profile,
    mut tuned: Simulation,
) -> (Vec<Change>, Simulation) {
    let network = space.network;
    let handles = Handles::of(network);
    let tensors = network.tensors.iter().filter(|tensor| tensor.is_live);
    let tensors: Vec<_> = tensors.map(|tensor| (&*tensor.name, "")).collect();
    let ops: Vec<_> =
        network.nodes().map(|(_, node)| (&*node.row.name, &*node.row.op_type)).collect();
    let names = |knob: &Knob| -> Vec<&str> {
        match knob.kind {
            ChangeKind::Plan => knob.nodes.iter().map(|&node| handles.name(node)).collect(),
            ChangeKind::Algorithm => {
                knob.nodes.iter().map(|&it| &*network.node(it).row.name).collect()
            }
            _ => knob.tensors.iter().map(|&id| &*network.tensor(id).name).collect(),
        }
    };
    let parts = handles.things().1;
    let things = |kind: ChangeKind| -> &[Thing<'_>] {
        match kind {
            ChangeKind::Plan => &parts,
            ChangeKind::Algorithm => &ops,
            _ => &tensors,
        }
    };
    let mut made: Vec<_> =
        space.knobs.iter().zip(states).filter(|it| it.1.changed.is_some()).collect();
    made.sort_by_key(|it| it.1.changed.map(|changed| changed.0));
    let mut changes = Vec::<Change>::new();
    let mut settings = BTreeMap::<_, (&Move, Vec<&str>)>::new();
    let (made, undone): (Vec<_>, Vec<_>) =
        made.into_iter().partition(|it| *it.1.current() != Move::Default);
    let mut savings: Vec<_> = made.iter().map(|it| it.1.saved).collect();
    // What a change that was taken back had saved goes to the one that made it pointless.
    for (knob, state) in undone {
        let overlap = |&at: &usize| {
            made[at].0.reach.iter().filter(|row| knob.reach.binary_search(row).is_ok()).count()
        };
        let moves_tensors = |&at: &usize| {
            made[at].0.kind != ChangeKind::Plan || made[at].1.current().plan().split.is_some()
        };
        let heir = (0..made.len()).max_by_key(|at| (moves_tensors(at), overlap(at)));
        heir.into_iter().for_each(|heir| savings[heir] += state.saved);
    }
    for ((knob, state), saved) in made.into_iter().zip(savings) {
        let (Some((from, to)), Some((_, figures))) =
            (spell(space, knob, state.current(), before), state.changed)
        else {
            continue;
        };
        let kind = knob.kind;
        let names = names(knob);
        let setting = if kind == ChangeKind::Remapping { ChangeKind::Layout } else { kind };
        settings
            .entry((setting, to.clone()))
            .or_insert((state.current(), Vec::new()))
            .1
            .extend(&names);
        changes.push(Change {
            kind,
            subject: patterns_for(&names, things(kind)).join(", "),
            layer: layer_of(&names),
            names: names.into_iter().map(str::to_owned).collect(),
            from,
            to,
            saved,
            figures,
        });
    }
    for ((kind, to), (step, names)) in settings {
        for pattern in patterns_for(&names, things(kind)) {
            tuned = match step {
                Move::Layout(layout) => tuned.layout(&pattern, layout.clone()),
                Move::Algorithm(_) => tuned.algorithm(&pattern, &to),
                _ => tuned.plan(&pattern, &to),
            };
        }
    }
    (changes, tuned)
}

/// What a knob was and what it is, unless it is as it was.
fn spell(
    space: &Space<'_>,
    knob: &Knob,
    step: &Move,
    before: &Profile,
) -> Option<(String, String)> {
    let node = || space.network.node(knob.nodes[0]);
    Some(match step {
        Move::Default => return None,
        Move::Algorithm(to) => {
            (node().op.operator.algorithms()[0].name().to_owned(), to.name().to_owned())
        }
        Move::Plan(plan) => ("auto".to_owned(), spelled(node(), plan)),
        Move::Layout(layout) => {
            let name = &space.network.tensor(knob.tensors[0]).name;
            let to = layout.to_string();
            let created = before.inputs.iter().find(|input| input.name == *name);
            // Asking for the layout that a tensor had anyway still moves those that start after it.
            let from = created.map(|input| &*input.layout).filter(|created| *created != to);
            let otherwise = if knob.kind == ChangeKind::Remapping { "as computed" } else { "auto" };
            (from.unwrap_or(otherwise).to_owned(), to)
        }
    })
}
