//! Where the stages are cut, once each op has its choices.
//!
//! The search keeps each op where it was. Settings do not: a layout or a plan can move a cut of `--shard`,
//! or spread ops that were on one IPU. So the result is costed both ways, and then its cuts are moved.

use std::collections::{BTreeMap, HashMap};

use crate::error::Result;
use crate::graph::pattern::{Named, patterns_for};
use crate::graph::{Network, numbered_ipu};
use crate::lower::Places;
use crate::model::settings::{Location, Placement};
use crate::profile::{OpProfile, Profile};
use crate::simulation::{Evaluator, Figures, Move, Objective, Prepared, Simulation, Trial, Values};
use crate::tiles::Purpose;

/// A cut is moved by so many stretches, and at most this many cuts are costed.
const DISTANCES: [isize; 6] = [-1, 1, -3, 3, -9, 9];
const MAX_TRIALS: usize = 24;

/// The units of a forward pass, in runs that each end with one that takes cycles.
struct Stretches {
    /// For each unit, the number of its stretch.
    of_unit: Vec<usize>,
    /// The IPU of each stretch.
    ipus: Vec<usize>,
}

impl Stretches {
    fn of(forward: &Network, profile: &Profile, places: &Places) -> Self {
        let cycles: HashMap<_, _> =
            profile.ops.iter().map(|op| (op.row.id, op.counts.cycles)).collect();
        let mut takes_cycles = vec![false; forward.unit_count()];
        for (_, node) in forward.nodes() {
            takes_cycles[node.slot.unit] |=
                cycles.get(&node.row.id).is_some_and(|&cycles| cycles > 0);
        }
        let mut stretches = Self { of_unit: Vec::new(), ipus: Vec::new() };
        for (unit, ipu) in places.by_unit(forward).into_iter().enumerate() {
            if stretches.ipus.last() != Some(&ipu) || takes_cycles[unit - 1] {
                stretches.ipus.push(ipu);
            }
            stretches.of_unit.push(stretches.ipus.len() - 1);
        }
        stretches
    }

    fn places(&self, forward: &Network, ipus: &[usize]) -> Places {
        Places::of_units(forward, |unit| ipus[self.of_unit[unit]])
    }
}

/// The IPUs with the `nth` cut moved by some stretches, if that leaves both its stages some.
fn moved(ipus: &[usize], nth: usize, distance: isize) -> Option<Vec<usize>> {
    let cut = (1..ipus.len()).filter(|&stretch| ipus[stretch] != ipus[stretch - 1]).nth(nth)?;
    let to = cut.checked_add_signed(distance).filter(|&to| to > 0)?;
    let (shrinking, growing) =
        if distance < 0 { (ipus[cut - 1], ipus[cut]) } else { (ipus[cut], ipus[cut - 1]) };
    if ipus.get(to - 1..=to)? != [shrinking; 2] {
        return None;
    }
    let mut moved = ipus.to_vec();
    moved[to.min(cut)..to.max(cut)].fill(growing);
    Some(moved)
}

/// The best that settings can give. `found` is what the search got for the choices of `tuned`, with the
/// ops at the places of `searched`.
pub(super) fn settle(
    tuned: &Simulation,
    searched: &Prepared,
    found: Figures,
    objective: Objective,
    search: &mut Evaluator,
) -> Result<Trial> {
    // The result is costed even if the search has been cut short.
    let mut evaluator = Evaluator::new(&tuned.host, Values::Never);
    let Some(searched_places) = &searched.choices.places else {
        return evaluator.cost(tuned.prepare()?);
    };
    let score = |trial: &Trial| objective.score(&trial.figures);
    let pinned_as_searched = || pinned(tuned, searched, searched_places).prepare();
    let Ok(as_typed) = evaluator.attempt(tuned.prepare())? else {
        return evaluator.cost(pinned_as_searched()?);
    };
    let movable = as_typed.candidate.clone();
    let mut places = movable.choices.places.as_ref().unwrap_or(searched_places);
    let mut best = as_typed;
    if score(&best) > objective.score(&found)
        && let Ok(as_searched) = evaluator.attempt(pinned_as_searched())?
        && score(&as_searched) < score(&best)
    {
        best = as_searched;
        places = searched_places;
    }
    if let Some(places) = better_cuts(&movable, &best, places, objective, search)?
        && let Ok(recut) = evaluator.attempt(pinned(tuned, &movable, &places).prepare())?
    {
        best = std::cmp::min_by_key(best, recut, score);
    }
    Ok(best)
}

/// Moves one cut at a time, for as long as that beats `start`, whose ops are at these places.
fn better_cuts(
    movable: &Prepared,
    start: &Trial,
    places: &Places,
    objective: Objective,
    evaluator: &mut Evaluator,
) -> Result<Option<Places>> {
    let forward = &movable.forward.network;
    let stretches = Stretches::of(forward, &start.profile, places);
    let mut ipus = stretches.ipus.clone();
    let mut best = objective.score(&start.figures);
    let mut trials = 0;
    for distance in DISTANCES {
        for nth in 0..movable.target().ipus - 1 {
            while trials < MAX_TRIALS
                && let Some(other) = moved(&ipus, nth, distance)
            {
                evaluator.report("moving the cuts", "", trials, MAX_TRIALS);
                trials += 1;
                let trial = evaluator
                    .try_moves(movable, &[Move::Place(stretches.places(forward, &other))])?;
                match trial.map(|trial| objective.score(&trial.figures)) {
                    Some(score) if score < best => best = score,
                    _ => break,
                }
                ipus = other;
            }
        }
    }
    Ok((ipus != stretches.ipus).then(|| stretches.places(forward, &ipus)))
}

/// `simulation` with rules that hold each op of `placed` at its place. The user's own rules, and the
/// file's, still win.
fn pinned(simulation: &Simulation, placed: &Prepared, places: &Places) -> Simulation {
    let forward = &placed.forward.network;
    let ipus = places.by_unit(forward);
    let mut known = HashMap::new();
    for (_, node) in forward.nodes() {
        for name in node.row.fused.iter().chain([&node.row.name]) {
            known.insert(name.as_str(), ipus[node.slot.unit]);
        }
    }
    let nodes = simulation.graph.all_nodes();
    let mut names_by_ipu = BTreeMap::<usize, Vec<&str>>::new();
    let mut ipu = ipus.first().copied().unwrap_or(0);
    for node in &nodes {
        // What does not run goes with the op before it.
        ipu = known.get(&*node.name).copied().unwrap_or(ipu);
        names_by_ipu.entry(numbered_ipu(node).unwrap_or(ipu)).or_default().push(&node.name);
    }
    let candidates: Vec<_> =
        nodes.iter().map(|node| Named::op(&node.name, &node.op_type)).collect();
    let mut rules = Vec::new();
    for (ipu, names) in names_by_ipu {
        let patterns =
            if rules.is_empty() { vec!["*".to_owned()] } else { patterns_for(&names, &candidates) };
        rules.extend(
            patterns.into_iter().map(|pattern| Placement { pattern, location: Location::Ipu(ipu) }),
        );
    }
    let mut pinned = simulation.clone();
    pinned.settings_mut().place.splice(..0, rules);
    pinned
}

/// The op that each stage after the first starts with.
pub(super) fn starts(profile: &Profile) -> String {
    let works = |op: &&OpProfile| {
        op.row.purpose == Purpose::Written && op.counts.compute_cycles > op.counts.copy_cycles
    };
    let chip = profile.target.full.tiles;
    let first_on =
        |ipu: usize| profile.ops.iter().filter(works).find(|op| op.tiles[0] == ipu * chip);
    let firsts = profile.schedule.stages.iter().skip(1).filter_map(|stage| first_on(stage.ipu));
    firsts.map(|op| &*op.name).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cut_moves_within_its_two_stages() {
        let moved = |nth, by| super::moved(&[0, 0, 1, 1, 1, 2], nth, by);
        assert_eq!(moved(0, -1), Some(vec![0, 1, 1, 1, 1, 2]));
        assert_eq!(moved(0, 2), Some(vec![0, 0, 0, 0, 1, 2]));
        assert_eq!([moved(0, -2), moved(0, 3), moved(1, 1), moved(2, 1)], [None, None, None, None]);
    }
}
