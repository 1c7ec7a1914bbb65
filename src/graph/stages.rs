//! Giving each node of a pipeline's forward pass its stage, and each stage weights of its own.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use super::network::{Label, Network, Node, Phase, Source};
use crate::error::{Result, invalid, within_limit};
use crate::model::settings::Settings;
use crate::ops::ValueId;
use crate::ops::deployment::Share;
use crate::tiles::Target;

const MAX_STAGES: usize = 128;

/// For a weight that several stages read, what stands for it in each but the first.
pub(super) type Shares = HashMap<ValueId, Vec<ValueId>>;

pub(super) fn pass(
    mut network: Network,
    settings: &Settings,
    target: &Target,
) -> Result<(Network, Shares)> {
    if network.batches.pipeline.is_none() {
        return Ok((network, Shares::new()));
    }
    assign(&mut network, target)?;
    // What follows from weights alone is worked out again, which is cheaper than to send it each time.
    let fixed = network.fixed_tensors();
    let is_asked: Vec<_> =
        network.tensors.iter().map(|tensor| settings.grad.contains(&tensor.name)).collect();
    network.remake(|maker, reader| {
        let is_remade = maker.stage != reader.stage
            && maker.outputs.iter().all(|id| fixed[id.0] && !is_asked[id.0]);
        is_remade.then(|| {
            reader.beside(
                format!("{}/stage{}", maker.name, reader.stage),
                &maker.op_type,
                Phase::Forward,
            )
        })
    });
    let shares = share_weights(&mut network)?;
    Ok((network, shares))
}

/// A stage is a run of units on one IPU. They are first sorted by IPU, if nothing flows the other way.
fn assign(network: &mut Network, target: &Target) -> Result<()> {
    let units = network.units();
    let live = network.unit_count();
    let live = units.partition_point(|unit| network.nodes[unit.start].unit < live);
    let ipus = ipus_of(network, &units[..live], target)?;
    let mut ipu_of = vec![0; network.nodes.len()];
    units.iter().zip(&ipus).for_each(|(unit, &ipu)| ipu_of[unit.clone()].fill(ipu));
    let flows_on = |(id, node): (super::NodeId, &Node)| {
        let mut makers = node.op.inputs.iter().filter_map(|input| network.maker_id(input.id));
        makers.all(|maker| ipu_of[maker.0] <= ipu_of[id.0])
    };
    let mut order: Vec<_> = (0..units.len()).collect();
    if network.live_nodes().all(flows_on) {
        order[..live].sort_by_key(|&unit| ipus[unit]);
    }
    let mut stages: Vec<usize> = Vec::new();
    for &unit in &order {
        let ipu = ipus.get(unit).or(stages.last()).copied().unwrap_or(0);
        if stages.last() != Some(&ipu) {
            stages.push(ipu);
        }
        for label in network.nodes[units[unit].clone()].iter_mut().map(|node| &mut node.label) {
            (label.stage, label.tiles) =
                (stages.len() - 1, label.tiles.or(Some(target.tiles_of(ipu))));
        }
    }
    within_limit!(
        stages.len() <= MAX_STAGES,
        "the places change IPU so often that the pipeline has {} stages, over the limit of {MAX_STAGES}; \
         place runs of ops together",
        stages.len()
    );
    network.stages = if stages.is_empty() { vec![0] } else { stages };
    network.arrange_units(order.into_iter().map(|unit| units[unit].clone()));
    Ok(())
}

/// A unit with no place goes with the one before it or, if it depends on no input, with the next.
fn ipus_of(network: &Network, units: &[Range<usize>], target: &Target) -> Result<Vec<usize>> {
    let fixed = network.fixed_tensors();
    let mut ipus = Vec::new();
    let mut last = None;
    for nodes in units.iter().map(|unit| &network.nodes[unit.clone()]) {
        let mut own = None;
        for (node, tiles) in nodes.iter().filter_map(|node| Some((node, node.tiles?))) {
            let spans =
                || invalid!("its place lies on several IPUs, but a stage of a pipeline has one");
            let ipu = tiles.ipu(target.tiles).ok_or_else(|| node.blame(spans()))?;
            if *own.get_or_insert(ipu) != ipu {
                return Err(node.blame(invalid!(
                    "it is on another IPU than the rest of `{}`, which a pipeline cannot part",
                    nodes[0].name
                )));
            }
        }
        last = own.or(last);
        let is_fixed = nodes.iter().flat_map(|node| &node.outputs).all(|id| fixed[id.0]);
        ipus.push(if is_fixed { own } else { last });
    }
    let mut next = last.unwrap_or(0);
    let mut filled: Vec<_> = ipus
        .into_iter()
        .rev()
        .map(|ipu| {
            next = ipu.unwrap_or(next);
            next
        })
        .collect();
    filled.reverse();
    Ok(filled)
}

/// A weight belongs to the first stage that reads it. Other IPUs get a copy before the pipeline starts.
fn share_weights(network: &mut Network) -> Result<Shares> {
    let homes = network.homes();
    let mut shares = Shares::new();
    let mut made = HashMap::new();
    let readers: Vec<_> = network.live_nodes().map(|it| it.0).collect();
    for reader in readers {
        for at in 0..network.node(reader).op.inputs.len() {
            let Node { label, op, .. } = network.node(reader);
            let id = op.inputs[at].id;
            let stage = label.stage;
            let tensor = network.tensor(id);
            let is_weight = tensor.is_parameter || matches!(tensor.source, Source::Weight(_));
            if !is_weight || homes[id.0].stage == stage {
                continue;
            }
            if let Entry::Vacant(slot) = made.entry((id, stage)) {
                let name = format!("{}/stage{stage}", tensor.name);
                let label: Label = label.beside(name.clone(), "IpuCopy", Phase::Share);
                let copy = if network.stages[homes[id.0].stage] == network.stages[stage] {
                    network.add_alias(&label, id)?
                } else {
                    network.add(&label, Share, &[id])?
                };
                network.offer_name(copy, &name);
                shares.entry(id).or_default().push(copy);
                slot.insert(copy);
            }
            network.nodes[reader.0].op.inputs[at].id = made[&(id, stage)];
        }
    }
    network.sort_spans(|network, node| network.node(node).phase);
    network.mark_live();
    Ok(shares)
}
