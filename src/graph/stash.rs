//! Connecting the stages of a pipeline. A tensor moves one stage a round: it is copied to the next, or
//! waits in a stash for a later stage of its own IPU.

use std::collections::HashMap;

use super::network::{Label, Network, NodeId, Phase};
use crate::error::Result;
use crate::ops::ValueId;
use crate::ops::deployment::{Count, Receive, Restore, Stash};
use crate::program::{COPIES, Sent};
use crate::tiles::Target;

/// When a node runs within its stage: the number of a span, and before it, with it or after it.
type Moment = (usize, i8);
const START: Moment = (0, -4);
const END: Moment = (usize::MAX, 0);

/// Gives the backward pass stages of its own, and has each stage read only what it holds.
pub(super) fn pass(mut network: Network, target: &Target) -> Result<Network> {
    if network.batches.pipeline.is_none() {
        return Ok(network);
    }
    let homes = network.homes();
    for at in 0..network.outputs.len() {
        let (name, id) = network.outputs[at].clone();
        let is_made = network.maker(id).is_some_and(|maker| maker.phase.is_for_each_batch());
        if !is_made && network.sent(&name) == Sent::ForEachBatch {
            let phase =
                if homes[id.0].phase == Phase::Backward { Phase::Backward } else { Phase::Forward };
            let label = homes[id.0].beside(format!("{name}/output"), "Identity", phase);
            network.outputs[at].1 = network.add_alias(&label, id)?;
        }
    }
    network.mark_live();
    number_stages(&mut network, target);
    let spans = network.spans();
    let mut wiring = Wiring {
        network,
        target,
        moments: HashMap::new(),
        versions: HashMap::new(),
        counters: HashMap::new(),
    };
    for (number, span) in spans.into_iter().enumerate() {
        wiring.moments.extend(span.clone().map(|node| (NodeId(node), (number, 0))));
        for reader in span.map(NodeId) {
            wiring.connect(reader, number)?;
        }
    }
    let Wiring { mut network, moments, .. } = wiring;
    network.sort_spans(|network, node| (network.node(node).part(), moments.get(&node).copied()));
    network.mark_live();
    Ok(network)
}

/// The backward pass goes through the IPUs the other way, and shares its first stage with the last
/// forward one.
fn number_stages(network: &mut Network, target: &Target) {
    let forward = network.stages.len();
    let back: Vec<_> = network.stages.iter().rev().skip(1).copied().collect();
    network.stages.extend(back);
    for span in network.spans() {
        let Label { phase, stage, .. } = network.nodes[span.start].label;
        let stage = if phase == Phase::Backward { 2 * forward - 2 - stage } else { stage };
        let own = target.tiles_of(network.stages[stage]);
        for label in network.nodes[span]
            .iter_mut()
            .map(|node| &mut node.label)
            .filter(|it| it.phase != Phase::Reduce)
        {
            (label.stage, label.tiles) =
                (stage, label.tiles.filter(|&tiles| own.covers(tiles)).or(Some(own)));
        }
    }
    let used =
        network.live_nodes().filter(|it| it.1.phase.is_for_each_batch()).map(|it| it.1.stage + 1);
    network.stages.truncate(used.max().unwrap_or(1));
    network.sort_spans(|network, node| network.node(node).part());
}

/// A tensor as one stage has it.
#[derive(Clone, Copy)]
struct Version {
    id: ValueId,
    stage: usize,
    ready: Moment,
}

struct Wiring<'a> {
    network: Network,
    target: &'a Target,
    moments: HashMap<NodeId, Moment>,
    /// Of each tensor that has been read, in the order of their stages.
    versions: HashMap<ValueId, Vec<Version>>,
    /// For each stage, the number of the micro-batch that it has.
    counters: HashMap<usize, ValueId>,
}

impl Wiring<'_> {
    fn connect(&mut self, reader: NodeId, span: usize) -> Result<()> {
        let node = self.network.node(reader);
        let stage = node.stage;
        if !self.network.is_live(node) || !node.phase.is_for_each_batch() {
            return Ok(());
        }
        for at in 0..node.op.inputs.len() {
            let network = &self.network;
            let id = self.network.node(reader).op.inputs[at].id;
            let first = match network.maker_id(id) {
                Some(maker) if network.node(maker).phase.is_for_each_batch() => {
                    Version { id, stage: network.node(maker).stage, ready: self.moments[&maker] }
                }
                None if network.tensor(id).is_streamed() => {
                    Version { id, stage, ready: (START.0, START.1 + 1) }
                }
                _ => continue,
            };
            self.versions.entry(id).or_insert_with(|| vec![first]);
            self.network.nodes[reader.0].op.inputs[at].id = self.bring(id, stage, (span, -1))?;
        }
        Ok(())
    }

    /// A tensor as a stage has it, by the moment `due`.
    fn bring(&mut self, tensor: ValueId, stage: usize, due: Moment) -> Result<ValueId> {
        let ipus = &self.network.stages;
        let on_this_ipu = self.versions[&tensor]
            .iter()
            .rfind(|it| it.stage <= stage && ipus[it.stage] == ipus[stage]);
        let name = self.network.tensor(tensor).name.clone();
        let (id, ready) = match on_this_ipu.copied() {
            Some(here) if here.stage == stage => return Ok(here.id),
            Some(earlier) => {
                let entries = self.network.batches.micro_batches().min(stage - earlier.stage + 1);
                let then = self.counter(earlier.stage)?;
                let now = self.counter(stage)?;
                let label = self.label(earlier.stage, "stash", "Stash");
                let after = (earlier.ready.0, earlier.ready.1 + 1);
                let stash = self.network.add(&label, Stash { entries }, &[earlier.id, then])?;
                self.network.offer_name(stash, &format!("{name}/stash"));
                self.runs_at(after);
                (
                    self.network.add(
                        &self.label(stage, "restore", "Restore"),
                        Restore,
                        &[stash, now],
                    )?,
                    due,
                )
            }
            None => {
                let source = self.bring(tensor, stage - 1, END)?;
                let label = Label { name: COPIES.0.to_owned(), ..self.label(stage, "", COPIES.1) };
                (self.network.add(&label, Receive, &[source])?, (START.0, START.1 + 1))
            }
        };
        self.runs_at(ready);
        self.network.offer_name(id, &format!("{name}/stage{stage}"));
        let versions = self.versions.entry(tensor).or_default();
        versions
            .insert(versions.partition_point(|it| it.stage < stage), Version { id, stage, ready });
        Ok(id)
    }

    fn counter(&mut self, stage: usize) -> Result<ValueId> {
        if !self.counters.contains_key(&stage) {
            let label = self.label(stage, "count", "Counter");
            let zero =
                self.network.add(&Label { phase: Phase::Setup, ..label.clone() }, Count, &[])?;
            let counter = self.network.add(&label, Count, &[zero])?;
            self.runs_at(START);
            self.counters.insert(stage, counter);
        }
        Ok(self.counters[&stage])
    }

    fn label(&self, stage: usize, what: &str, op_type: &str) -> Label {
        let tiles = Some(self.target.tiles_of(self.network.stages[stage]));
        Label { stage, tiles, ..Label::default() }.beside(
            format!("stage{stage}/{what}"),
            op_type,
            Phase::Forward,
        )
    }

    /// Of the node that was just added.
    fn runs_at(&mut self, moment: Moment) {
        self.moments.insert(NodeId(self.network.nodes.len() - 1), moment);
    }
}
