//! Where the stages are cut, once each op has its choices.
//!
//! The search keeps each op where it was. Settings do not: a layout or a plan can move a cut of `--shard`,
//! or spread ops that were on one IPU. So the result is costed both ways, and then its cuts are moved.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::objective::{Figures, Objective};
use crate::error::Result;
use crate::graph::pattern::patterns_for;
use crate::graph::{Period, numbered_ipu};
use crate::model::placement::Placement;
use crate::profile::Profile;
use crate::simulation::{Prepared, Simulation};

/// A cut is moved by so many ops, and at most this many cuts are costed.
const STEPS: [isize; 6] = [-1, 1, -3, 3, -9, 9];
const MAX_TRIALS: usize = 24;

pub(super) struct Settled {
    pub(super) simulation: Simulation,
    pub(super) profile: Profile,
}

/// The file's ops in runs that end with one that takes cycles, each with its IPU.
struct Stretches<'a> {
    names: Vec<Vec<&'a str>>,
    ipus: Vec<usize>,
}

impl<'a> Stretches<'a> {
    fn of(prepared: &'a Prepared, profile: &Profile) -> Self {
        let network = &prepared.network;
        let mut names = Vec::<Vec<&str>>::new();
        let mut ipus = Vec::new();
        let cycles =
            HashMap::<_, _>::from_iter(profile.ops.iter().map(|op| (&*op.name, op.counts.cycles)));
        let mut nodes: Vec<_> =
            network.nodes().map(|it| it.1).filter(|it| it.slot.period == Period::Forward).collect();
        nodes.sort_by_key(|node| node.slot.unit);
        let mut is_open = false;
        for unit in nodes.chunk_by(|a, b| a.slot.unit == b.slot.unit) {
            let Some(ipu) =
                unit.iter().find_map(|node| node.slot.tiles?.ipu(prepared.target.tiles))
            else {
                continue;
            };
            if !is_open || ipus.last() != Some(&ipu) {
                names.push(Vec::new());
                ipus.push(ipu);
            }
            let fused = unit.iter().flat_map(|node| &node.row.fused);
            let own = unit.iter().map(|node| &node.row.name).chain(fused).map(String::as_str);
            names.last_mut().expect("one was begun").extend(own);
            is_open = unit.iter().all(|node| cycles.get(&*node.row.name).is_none_or(|&it| it == 0));
        }
        Self { names, ipus }
    }

    /// `simulation` with each op held on its IPU. The user's own rules, and the file's, still win.
    fn pinned(&self, simulation: &Simulation, ipus: &[usize]) -> Simulation {
        let own = self
            .names
            .iter()
            .zip(ipus)
            .flat_map(|(names, &ipu)| names.iter().map(move |&it| (it, ipu)));
        let known = HashMap::<_, _>::from_iter(own);
        let nodes = simulation.graph.all_nodes();
        // What does not run goes with the op before it.
        let mut groups = BTreeMap::<usize, Vec<&str>>::new();
        let mut ipu = ipus.first().copied().unwrap_or(0);
        for node in &nodes {
            ipu = known.get(&*node.name).copied().unwrap_or(ipu);
            groups.entry(numbered_ipu(node).unwrap_or(ipu)).or_default().push(&node.name);
        }
        let things: Vec<_> = nodes.iter().map(|node| (&*node.name, &*node.op_type)).collect();
        let rules = groups.iter().enumerate().flat_map(|(nth, (ipu, names))| {
            let patterns =
                if nth == 0 { vec!["*".to_owned()] } else { patterns_for(names, &things) };
            patterns.into_iter().map(move |pattern| Placement::new(&pattern, &format!("ipu:{ipu}")))
        });
        let mut pinned = simulation.clone();
        pinned.settings.placements.splice(..0, rules);
        pinned
    }
}

/// The IPUs with the `nth` cut moved by `by` stretches, if that leaves both its stages some.
fn moved(ipus: &[usize], nth: usize, by: isize) -> Option<Vec<usize>> {
    let cut = (1..ipus.len()).filter(|&at| ipus[at] != ipus[at - 1]).nth(nth)?;
    let to = cut.checked_add_signed(by).filter(|&to| to > 0)?;
    let mut moved = ipus.to_vec();
    if ipus.get(to - 1..=to)? != [ipus[if by < 0 { cut - 1 } else { cut }]; 2] {
        return None;
    }
    moved[to.min(cut)..to.max(cut)].fill(ipus[if by < 0 { cut } else { cut - 1 }]);
    Some(moved)
}

/// `found` is what the search got for `tuned`, with its ops where `prepared` has them.
pub(super) fn settle(
    tuned: Simulation,
    prepared: &Prepared,
    (before, found): (&Profile, Figures),
    objective: Objective,
) -> Result<Settled> {
    let cost = |mut simulation: Simulation| {
        let host = std::mem::replace(&mut simulation.host, tuned.host.quiet());
        let profile = simulation.cost()?;
        simulation.host = host;
        Ok(Settled { simulation, profile })
    };
    let score = |it: &Result<Settled>| {
        it.as_ref().map_or((u64::MAX, 0, 0), |it| objective.score(&Figures::of(&it.profile)))
    };
    let mut best = cost(tuned.clone());
    let asked = &tuned.settings;
    let stretches = Stretches::of(prepared, before);
    let is_unplaced = asked.placements.is_empty()
        && tuned.graph.all_nodes().into_iter().all(|node| numbered_ipu(node).is_none());
    let mut ipus = stretches.ipus.clone();
    let is_sharded = asked.deployment.shard || (asked.deployment.pipeline.is_some() && is_unplaced);
    if prepared.target.ipus == 1 || ipus.is_empty() || !(is_sharded || is_unplaced) {
        return best;
    }
    let offer = |best: &mut Result<Settled>, ipus: &[usize]| {
        let other = cost(stretches.pinned(&tuned, ipus));
        (score(&other) < score(best)).then(|| *best = other).is_some()
    };
    if score(&best) > objective.score(&found) {
        offer(&mut best, &ipus);
    } else if let Ok(Settled { simulation, profile }) = &best {
        let recut = simulation.prepare()?;
        let recut = Stretches::of(&recut, profile);
        if recut.names == stretches.names {
            ipus = recut.ipus;
        }
    }
    let cuts = if is_sharded { prepared.target.ipus - 1 } else { 0 };
    let mut trials = 0;
    for (by, nth) in STEPS.into_iter().flat_map(|by| (0..cuts).map(move |nth| (by, nth))) {
        while let Some(other) = moved(&ipus, nth, by).filter(|_| trials < MAX_TRIALS) {
            tuned.host.report("moving the cuts", "", trials, MAX_TRIALS);
            trials += 1;
            if !offer(&mut best, &other) {
                break;
            }
            ipus = other;
        }
    }
    best
}

/// The op that each stage after the first starts with.
pub(super) fn starts(profile: &Profile, simulation: &Simulation) -> String {
    let nodes = simulation.graph.all_nodes();
    let in_file = HashSet::<&str>::from_iter(nodes.iter().map(|node| &*node.name));

    let chip = profile.target.full.tiles;
    let first = |ipu: usize| {
        profile.ops.iter().find(|op| {
            op.tiles == [ipu * chip, (ipu + 1) * chip]
                && in_file.contains(&*op.name)
                && op.counts.compute_cycles > op.counts.copy_cycles
        })
    };
    let names = profile.schedule.stages.iter().skip(1).filter_map(|stage| first(stage.ipu));
    names.map(|op| &*op.name).collect::<Vec<_>>().join(", ")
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
