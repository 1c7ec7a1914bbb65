//! Giving each node of a pipeline's forward pass its stage, and each stage weights of its own.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::draft::{Draft, NewRow};
use super::network::Network;
use super::node::{Node, NodeId, Period};
use super::readers::Homes;
use super::remake::{Reason, remake};
use super::tensor::Source;
use super::units::Unit;
use crate::error::{Result, invalid, within_limit};
use crate::model::settings::Settings;
use crate::ops::ValueId;
use crate::ops::deployment::Share;
use crate::tiles::{Phase, Purpose, Target};

const MAX_STAGES: usize = 128;

/// For a weight that several stages read, what stands for it in each but the first.
pub(super) type Shares = HashMap<ValueId, Vec<ValueId>>;

pub(super) fn pass(
    network: Network,
    settings: &Settings,
    target: &Target,
) -> Result<(Network, Shares)> {
    if network.batches.pipeline.is_none() {
        return Ok((network, Shares::new()));
    }
    let network = assign_stages(network, target)?;
    // What follows from weights alone is worked out again, which is cheaper than to send it each time.
    let invariant = network.invariant_tensors();
    let differentiated: Vec<_> =
        settings.grad.iter().filter_map(|name| network.find(name).ok()).collect();
    let network = remake(network, Reason::OtherStage, |maker, reader| {
        maker.slot.stage != reader.stage
            && maker
                .outputs
                .iter()
                .all(|&id| invariant.contains(id) && !differentiated.contains(&id))
    });
    share_weights(network)
}

/// What the units of one stage have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Seat {
    asked_stage: usize,
    ipu: usize,
}

/// A stage is a run of units with one seat. They are first sorted by that, if nothing flows the other way.
fn assign_stages(network: Network, target: &Target) -> Result<Network> {
    let units = network.units();
    let ipus = ipus_of(&network, &units, target)?;
    let stages = asked_stages(&network, &units);
    let seats = stages.into_iter().zip(ipus).map(|(asked_stage, ipu)| Seat { asked_stage, ipu });
    let mut placed: Vec<_> = units.iter().zip(seats).collect();
    let seat_of_node: Vec<_> =
        placed.iter().flat_map(|&(unit, seat)| unit.nodes.iter().map(move |_| seat)).collect();
    let flows_on = |(id, node): (NodeId, &Node)| {
        let mut makers = node.inputs().filter_map(|input| network.maker_id(input));
        makers.all(|maker| seat_of_node[maker.0] <= seat_of_node[id.0])
    };
    if network.nodes().all(flows_on) {
        placed.sort_by_key(|&(_, seat)| seat);
    }

    let mut draft = network.into_draft();
    let mut last_seat = None;
    for &(unit, seat @ Seat { ipu, .. }) in &placed {
        if last_seat.replace(seat) != Some(seat) {
            draft.stages.push(ipu);
        }
        let stage = draft.stages.len() - 1;
        for &node in &unit.nodes {
            let slot = &mut draft.node_mut(node).label.slot;
            slot.stage = stage;
            slot.tiles = slot.tiles.or(Some(target.tiles_of(ipu)));
        }
    }
    within_limit!(
        draft.stages.len() <= MAX_STAGES,
        "the places change IPU so often that the pipeline has {} stages, over the limit of {MAX_STAGES}; \
         place runs of ops together",
        draft.stages.len()
    );
    if draft.stages.is_empty() {
        draft.stages.push(0);
    }
    draft.arrange_units(placed.into_iter().map(|(unit, _)| unit));
    Ok(draft.finish())
}

fn ipus_of(network: &Network, units: &[Unit], target: &Target) -> Result<Vec<usize>> {
    let given = units.iter().map(|unit| given_ipu(network, unit, target));
    Ok(filled_in(network, units, given.collect::<Result<_>>()?))
}

fn asked_stages(network: &Network, units: &[Unit]) -> Vec<usize> {
    let given =
        units.iter().map(|unit| unit.nodes_in(network).find_map(|node| node.slot.asked_stage));
    filled_in(network, units, given.collect())
}

/// A unit that is given no number has that of the one before it or, if it depends on no input, of the next.
fn filled_in(network: &Network, units: &[Unit], given: Vec<Option<usize>>) -> Vec<usize> {
    let invariant = network.invariant_tensors();
    let mut known = Vec::new();
    let mut previous = None;
    for (unit, own) in units.iter().zip(given) {
        previous = own.or(previous);
        let outputs = unit.nodes_in(network).flat_map(|node| node.outputs.iter().copied());
        known.push(if invariant.contains_all(outputs) { own } else { previous });
    }
    let mut numbers = vec![0; units.len()];
    let mut next = previous.unwrap_or(0);
    for (number, known) in numbers.iter_mut().zip(known).rev() {
        next = known.unwrap_or(next);
        *number = next;
    }
    numbers
}

/// The one IPU of those of a unit's nodes that have places.
fn given_ipu(network: &Network, unit: &Unit, target: &Target) -> Result<Option<usize>> {
    let mut given = None;
    for node in unit.nodes_in(network) {
        let Some(tiles) = node.slot.tiles else { continue };
        let Some(seat) = tiles.ipu(target.stage_ipus * target.tiles) else {
            return Err(node.blame(invalid!(
                "its place lies on several IPUs, but a stage of a pipeline has one, or those of --tensor-parallel"
            )));
        };
        let ipu = seat * target.stage_ipus;
        if *given.get_or_insert(ipu) != ipu {
            return Err(node.blame(invalid!(
                "it is on another IPU than the rest of `{}`, which a pipeline cannot part",
                network.node(unit.nodes[0]).row.name
            )));
        }
    }
    Ok(given)
}

/// A weight belongs to the first stage that reads it. Other IPUs get a copy before the pipeline starts.
fn share_weights(network: Network) -> Result<(Network, Shares)> {
    let homes = Homes::of(&network);
    let mut draft = network.into_draft();
    let mut shares = Shares::new();
    let mut copies = HashMap::new();
    for reader in (0..draft.node_count()).map(NodeId) {
        let stage = draft.node(reader).slot.stage;
        let inputs: Vec<_> = draft.node(reader).inputs().collect();
        for (input, id) in inputs.into_iter().enumerate() {
            let tensor = draft.tensor(id);
            let is_weight = tensor.is_parameter || matches!(tensor.source, Source::Weight(_));
            let owner = homes.slot(id).stage;
            if !is_weight || owner == stage {
                continue;
            }
            if let Entry::Vacant(entry) = copies.entry((id, stage)) {
                let copy = share(&mut draft, id, owner, reader)?;
                shares.entry(id).or_default().push(copy);
                entry.insert(copy);
            }
            draft.node_mut(reader).op.inputs[input].id = copies[&(id, stage)];
        }
    }
    draft.sort_items(|_, node| node.slot.period);
    Ok((draft.finish(), shares))
}

/// Adds what stands for a weight of the stage `owner` in the stage of `reader`.
fn share(draft: &mut Draft, weight: ValueId, owner: usize, reader: NodeId) -> Result<ValueId> {
    let reader = draft.node(reader).label.clone();
    let name = format!("{}/stage{}", draft.tensor(weight).name, reader.slot.stage);
    let row = NewRow {
        name: name.clone(),
        op_type: "IpuCopy",
        phase: Phase::Setup,
        purpose: Purpose::Copy,
        module: &reader.row.module,
    };
    let label = draft.label(row, reader.slot.during(Period::Share));
    let copy = if draft.stages[owner] == draft.stages[reader.slot.stage] {
        draft.add_alias(&label, weight)?
    } else {
        draft.add(&label, Share, &[weight])?
    };
    draft.offer_name(copy, &name);
    Ok(copy)
}
