//! Making settings give the result that the search found.
//!
//! The search keeps each op where it was. Settings do not: a layout can move a cut between stages, or
//! spread ops that were on one IPU.

use super::objective::Figures;
use crate::error::Result;
use crate::model::placement::Placement;
use crate::profile::Profile;
use crate::simulation::{Prepared, Simulation};

/// `tuned` and its cost, with every op held in its place if it would otherwise miss `found`.
pub(super) fn settled(
    mut tuned: Simulation,
    prepared: &Prepared,
    found: Figures,
) -> Result<(Simulation, Profile)> {
    let mut after = tuned.cost();
    if prepared.target.ipus > 1 && !after.as_ref().is_ok_and(|it| Figures::of(it) == found) {
        // The user's own rules come later, and so still win.
        let places = places(&tuned, prepared)?;
        tuned.settings.placements.splice(..0, places);
        after = tuned.cost();
    }
    Ok((tuned, after?))
}

fn places(simulation: &Simulation, prepared: &Prepared) -> Result<Vec<Placement>> {
    let nodes = prepared.network.live_nodes().map(|entry| entry.1);
    let mut ipus: Vec<(&str, usize)> = nodes
        .filter(|node| simulation.graph.node(&node.name).is_some())
        .filter_map(|node| Some((&*node.name, node.tiles?.ipu(prepared.target.tiles)?)))
        .collect();
    ipus.dedup();
    if let [(_, first), ..] = ipus[..]
        && simulation.settings.placements.is_empty()
        && ipus.iter().all(|entry| entry.1 == first)
    {
        ipus = vec![("*", first)];
    }
    ipus.into_iter().map(|(name, ipu)| format!("{name}=ipu:{ipu}").parse()).collect()
}
