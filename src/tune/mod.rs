//! The search for the best layouts and algorithms.

mod objective;
mod search;
mod settle;
mod space;

use std::collections::HashSet;

use serde::Serialize;

pub(crate) use self::objective::{Figures, Objective, Stop};
use self::search::{Search, evaluate};
pub(crate) use self::space::Kind;
use self::space::Move;
use crate::error::{Result, invalid};
use crate::lower::Choices;
use crate::ops::Algorithm;
use crate::profile::Profile;
use crate::simulation::{Prepared, Simulation};

/// One difference between the tuned settings and the user's.
#[derive(Serialize)]
pub(crate) struct Change {
    pub(crate) kind: Kind,
    /// The op's or the tensor's name.
    pub(crate) subject: String,
    pub(crate) from: String,
    pub(crate) to: String,
    /// With this change and all before it.
    pub(crate) figures: Figures,
}

pub(crate) struct Tuning {
    pub(crate) objective: Objective,
    pub(crate) before: Profile,
    pub(crate) after: Profile,
    /// Algorithms first, then layouts in the model's order.
    pub(crate) changes: Vec<Change>,
    /// Results that no other beats in both cycles and memory, fastest first.
    pub(crate) frontier: Vec<Figures>,
    pub(crate) evaluated: usize,
    pub(crate) stopped: Stop,
    /// The user's simulation with the changes made.
    pub(crate) tuned: Simulation,
}

/// Searches what the user has not fixed, in at most `limit` cost-only evaluations.
pub(crate) fn tune(simulation: &Simulation, objective: Objective, limit: usize) -> Result<Tuning> {
    let (prepared, host) = (simulation.prepare()?, &simulation.host);
    if let Some((op, algorithm)) = prepared.op_that_needs_values() {
        return Err(invalid!(
            "op `{op}` uses {algorithm}, whose cost depends on values; tune needs another algorithm"
        ));
    }
    let before = prepared.cost(&prepared.lower(host)?, host)?;
    let fixed = simulation.settings.layouts.keys().map(|name| prepared.network.find(name));
    let knobs =
        space::knobs(&prepared, &fixed.collect::<Result<HashSet<_>>>()?, simulation.settings.seed);
    let mut search = Search::new(&prepared, host, objective, limit.max(1))?;
    let stopped = search.run(&knobs);

    let (mut tuned, mut changes, mut choices) =
        (simulation.clone(), Vec::new(), prepared.choices.clone());
    for step in needed(&prepared, objective, &search.best.choices, search.best.figures) {
        choices = step.applied_to(&choices);
        let change =
            describe(&prepared, &before, &step, evaluate(&prepared, choices.clone())?.figures);
        tuned = match step {
            Move::Layout(_, Some(layout)) => tuned.layout(&change.subject, layout),
            _ => tuned.algorithm(&change.subject, &change.to),
        };
        changes.push(change);
    }
    tuned.settings.dims = prepared.network.dims.clone();
    let found = changes.last().map_or(Figures::of(&before), |change| change.figures);
    let (tuned, after) = settle::settled(tuned, &prepared, found)?;
    search.seen.push(Figures::of(&after));
    Ok(Tuning {
        objective,
        before,
        after,
        changes,
        frontier: frontier(search.seen),
        evaluated: search.evaluated,
        stopped,
        tuned,
    })
}

/// The moves from the user's choices to `best`, less any that later ones have made pointless.
fn needed(
    prepared: &Prepared,
    objective: Objective,
    best: &Choices,
    mut figures: Figures,
) -> Vec<Move> {
    let given = &prepared.choices;
    let algorithms = best.plans.iter().filter(|entry| !given.plans.contains_key(entry.0));
    let algorithms = algorithms
        .map(|(&node, plan)| (Move::Algorithm(node, plan.algorithm), Move::Algorithm(node, None)));
    let layouts = best.layouts.iter().filter(|entry| !given.layouts.contains_key(entry.0));
    let layouts = layouts
        .map(|(&id, layout)| (Move::Layout(id, Some(layout.clone())), Move::Layout(id, None)));
    let (mut kept, mut current) = (Vec::new(), best.clone());
    for (step, undo) in algorithms.chain(layouts) {
        match evaluate(prepared, undo.applied_to(&current)) {
            Ok(without) if objective.score(&without.figures) <= objective.score(&figures) => {
                (current, figures) = (without.choices, without.figures);
            }
            _ => kept.push(step),
        }
    }
    kept
}

fn describe(prepared: &Prepared, before: &Profile, step: &Move, figures: Figures) -> Change {
    let network = &prepared.network;
    match *step {
        Move::Algorithm(node, algorithm) => {
            let (node, name) = (network.node(node), |algorithm: Option<Algorithm>| {
                algorithm.map_or("", Algorithm::name).to_owned()
            });
            let from = name(node.op.operator.algorithms().first().copied());
            Change {
                kind: Kind::Algorithm,
                subject: node.name.clone(),
                from,
                to: name(algorithm),
                figures,
            }
        }
        Move::Layout(id, ref layout) => {
            let (subject, is_remapping) =
                (network.tensor(id).name.clone(), !network.is_created(id));
            let created = before
                .inputs
                .iter()
                .find(|input| input.name == subject)
                .map(|input| input.layout.clone());
            let to = layout.as_ref().map(ToString::to_string).unwrap_or_default();
            // Asking for the layout that a tensor had anyway still moves those that start after it.
            let from = created
                .filter(|created| *created != to)
                .unwrap_or_else(|| if is_remapping { "as computed" } else { "auto" }.to_owned());
            Change {
                kind: if is_remapping { Kind::Remapping } else { Kind::Layout },
                subject,
                from,
                to,
                figures,
            }
        }
    }
}

fn frontier(mut seen: Vec<Figures>) -> Vec<Figures> {
    seen.sort_by_key(|figures| (figures.cycles, figures.max_tile_bytes));
    // A saving of under a fiftieth is no trade worth showing.
    seen.dedup_by(|slower, kept| slower.max_tile_bytes * 50 > kept.max_tile_bytes * 49);
    seen
}
