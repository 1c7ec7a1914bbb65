//! Connecting the stages of a pipeline. A tensor moves one stage a round: it is copied to the next, or
//! waits in a stash for a later stage of its own IPU.

use std::collections::HashMap;
use std::sync::Arc;

use super::draft::{Draft, NewRow};
use super::network::Network;
use super::node::{Label, NodeId, Period, Slot};
use super::readers::Homes;
use crate::error::Result;
use crate::ops::deployment::{Count, Receive, Restore, Stash};
use crate::ops::{Operator, ValueId};
use crate::program::Sent;
use crate::tiles::{Phase, Purpose, Row, Target};

/// When a node runs within its stage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Moment {
    /// The stage counts its micro-batch first.
    Count,
    /// Its inputs come from the host, and from the stage before.
    Arrival,
    AfterArrival,
    /// It runs the item with this number.
    Item(usize, Timing),
    /// It gets ready what it only passes on.
    Departure,
    AfterDeparture,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timing {
    Before,
    During,
    After,
}

impl Moment {
    /// When a tensor that is ready now can be stashed.
    fn next(self) -> Self {
        match self {
            Self::Count | Self::Arrival | Self::AfterArrival => Self::AfterArrival,
            Self::Item(number, Timing::Before) => Self::Item(number, Timing::During),
            Self::Item(number, _) => Self::Item(number, Timing::After),
            Self::Departure | Self::AfterDeparture => Self::AfterDeparture,
        }
    }
}

/// Gives the backward pass stages of its own, and has each stage read only what it holds.
pub(super) fn pass(network: Network, target: &Target) -> Result<Network> {
    if network.batches.pipeline.is_none() {
        return Ok(network);
    }
    let turn = network.stages.len() - 1;
    let network = with_backward_stages(with_makers_for_outputs(network)?, target);
    let mut wiring = Wiring {
        draft: network.into_draft(),
        target,
        turn,
        moments: HashMap::new(),
        versions: HashMap::new(),
        counters: HashMap::new(),
        rows: HashMap::new(),
    };
    for (number, item) in wiring.draft.body.clone().iter().enumerate() {
        let nodes = item.nodes();
        wiring
            .moments
            .extend(nodes.iter().map(|&node| (node, Moment::Item(number, Timing::During))));
        for reader in nodes {
            wiring.connect(reader, Moment::Item(number, Timing::Before))?;
        }
    }
    let Wiring { mut draft, moments, .. } = wiring;
    draft.sort_items(|id, node| (node.slot.part(), moments.get(&id).copied()));
    Ok(draft.finish())
}

/// The stage that makes an output gives it to the host, so an output that is an input or a weight gets
/// a node that shows it.
fn with_makers_for_outputs(network: Network) -> Result<Network> {
    let homes = Homes::of(&network);
    let mut draft = network.into_draft();
    for (number, output) in draft.outputs.clone().into_iter().enumerate() {
        let is_made =
            draft.maker(output.id).is_some_and(|maker| maker.slot.period.is_for_each_batch());
        if is_made || output.sent != Sent::ForEachBatch {
            continue;
        }
        let home = homes.slot(output.id);
        let (period, phase) = match home.period {
            Period::Backward => (Period::Backward, Phase::Backward),
            _ => (Period::Forward, Phase::Forward),
        };
        let row = NewRow {
            name: format!("{}/output", output.name),
            op_type: "Identity",
            phase,
            purpose: Purpose::Copy,
            module: homes.module(output.id),
        };
        let label = draft.label(row, home.during(period));
        draft.outputs[number].id = draft.add_alias(&label, output.id)?;
    }
    Ok(draft.finish())
}

/// The backward pass goes through the IPUs the other way, and shares its first stage with the last
/// forward one.
fn with_backward_stages(network: Network, target: &Target) -> Network {
    let mut draft = network.into_draft();
    let turn = draft.stages.len() - 1;
    let returning: Vec<_> = draft.stages[..turn].iter().rev().copied().collect();
    draft.stages.extend(returning);
    let mut used = 1;
    for item in draft.body.clone() {
        let Slot { period, stage, .. } = draft.node(item.first()).slot;
        if period == Period::Reduce {
            continue;
        }
        let stage = if period == Period::Backward { 2 * turn - stage } else { stage };
        let own = target.tiles_of(draft.stages[stage]);
        for node in item.nodes() {
            let slot = &mut draft.node_mut(node).label.slot;
            slot.stage = stage;
            slot.tiles = Some(slot.tiles.filter(|&tiles| own.covers(tiles)).unwrap_or(own));
        }
        if period.is_for_each_batch() {
            used = used.max(stage + 1);
        }
    }
    draft.stages.truncate(used);
    draft.sort_items(|_, node| node.slot.part());
    draft.finish()
}

/// A tensor as one stage has it.
#[derive(Clone, Copy)]
struct Version {
    id: ValueId,
    stage: usize,
    ready: Moment,
}

/// The kinds of node that this pass adds. Each has one row for each stage, but the copies share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Job {
    Count,
    Stash,
    Restore,
    Receive,
}

struct Wiring<'a> {
    draft: Draft,
    target: &'a Target,
    /// The last stage of the forward pass.
    turn: usize,
    moments: HashMap<NodeId, Moment>,
    /// Those of each tensor that has been read, in the order of their stages.
    versions: HashMap<ValueId, Vec<Version>>,
    /// For each stage, the number of the micro-batch that it has.
    counters: HashMap<usize, ValueId>,
    rows: HashMap<(Job, Option<usize>), Arc<Row>>,
}

impl Wiring<'_> {
    /// Has a node read its inputs as its own stage holds them by the moment `due`.
    fn connect(&mut self, reader: NodeId, due: Moment) -> Result<()> {
        let Slot { period, stage, .. } = self.draft.node(reader).slot;
        if !period.is_for_each_batch() {
            return Ok(());
        }
        let inputs: Vec<ValueId> = self.draft.node(reader).inputs().collect();
        for (input, id) in inputs.into_iter().enumerate() {
            let first = match self.draft.maker_id(id) {
                Some(maker) if self.draft.node(maker).slot.period.is_for_each_batch() => Version {
                    id,
                    stage: self.draft.node(maker).slot.stage,
                    ready: self.moments[&maker],
                },
                None if self.draft.tensor(id).is_streamed() => {
                    Version { id, stage, ready: Moment::Arrival }
                }
                _ => continue,
            };
            self.versions.entry(id).or_insert_with(|| vec![first]);
            self.draft.node_mut(reader).op.inputs[input].id = self.bring(id, stage, due)?;
        }
        Ok(())
    }

    /// A tensor as a stage has it, by the moment `due`.
    fn bring(&mut self, tensor: ValueId, stage: usize, due: Moment) -> Result<ValueId> {
        let ipus = &self.draft.stages;
        let is_on_this_ipu =
            |version: &&Version| version.stage <= stage && ipus[version.stage] == ipus[stage];
        let version = match self.versions[&tensor].iter().rfind(is_on_this_ipu).copied() {
            Some(here) if here.stage == stage => return Ok(here.id),
            Some(earlier) => Version {
                id: self.through_a_stash(tensor, earlier, stage, due)?,
                stage,
                ready: due,
            },
            None => {
                let source = self.bring(tensor, stage - 1, Moment::Departure)?;
                let id = self.add(Job::Receive, stage, Moment::Arrival, Receive, &[source])?;
                Version { id, stage, ready: Moment::Arrival }
            }
        };
        let name = format!("{}/stage{stage}", self.draft.tensor(tensor).name);
        self.draft.offer_name(version.id, &name);
        let versions = self.versions.entry(tensor).or_default();
        versions.insert(versions.partition_point(|other| other.stage < stage), version);
        Ok(version.id)
    }

    fn through_a_stash(
        &mut self,
        tensor: ValueId,
        earlier: Version,
        stage: usize,
        due: Moment,
    ) -> Result<ValueId> {
        let entries = self.draft.batches.micro_batches().min(stage - earlier.stage + 1);
        let then = self.counter(earlier.stage)?;
        let now = self.counter(stage)?;
        let stash = self.add(
            Job::Stash,
            earlier.stage,
            earlier.ready.next(),
            Stash { entries },
            &[earlier.id, then],
        )?;
        let name = format!("{}/stash", self.draft.tensor(tensor).name);
        self.draft.offer_name(stash, &name);
        self.add(Job::Restore, stage, due, Restore, &[stash, now])
    }

    fn counter(&mut self, stage: usize) -> Result<ValueId> {
        if let Some(&counter) = self.counters.get(&stage) {
            return Ok(counter);
        }
        let mut start = self.label(Job::Count, stage);
        start.slot.period = Period::Setup;
        let zero = self.draft.add(&start, Count, &[])?;
        let counter = self.add(Job::Count, stage, Moment::Count, Count, &[zero])?;
        self.counters.insert(stage, counter);
        Ok(counter)
    }

    fn add(
        &mut self,
        job: Job,
        stage: usize,
        moment: Moment,
        operator: impl Operator,
        inputs: &[ValueId],
    ) -> Result<ValueId> {
        self.moments.insert(NodeId(self.draft.node_count()), moment);
        let label = self.label(job, stage);
        self.draft.add(&label, operator, inputs)
    }

    fn label(&mut self, job: Job, stage: usize) -> Label {
        let tiles = Some(self.target.tiles_of(self.draft.stages[stage]));
        let slot = Slot { stage, tiles, ..Slot::default() };
        let own_stage = (job != Job::Receive).then_some(stage);
        let row = self.rows.entry((job, own_stage)).or_insert_with(|| {
            let (name, op_type, purpose) = match job {
                Job::Count => (format!("stage{stage}/count"), "Counter", Purpose::Stash),
                Job::Stash => (format!("stage{stage}/stash"), "Stash", Purpose::Stash),
                Job::Restore => (format!("stage{stage}/restore"), "Restore", Purpose::Stash),
                Job::Receive => ("pipeline/copies".to_owned(), "IpuCopy", Purpose::Copy),
            };
            let is_backward = own_stage.is_some_and(|stage| stage > self.turn);
            let phase = if is_backward { Phase::Backward } else { Phase::Forward };
            self.draft.label(NewRow { name, op_type, phase, purpose, module: "" }, slot).row
        });
        Label::new(row.clone(), slot)
    }
}
