//! Keeping weights in streaming memory. Each is loaded just before it is read, and stored once it has
//! changed.

use std::collections::{HashMap, HashSet};

use super::draft::{Draft, NewRow};
use super::network::Network;
use super::node::{Item, Label, Node, NodeId, Period, Slot};
use super::readers::Homes;
use super::tensor::Source;
use crate::error::Result;
use crate::model::settings::{Offload, Settings};
use crate::ops::ValueId;
use crate::ops::deployment::{Load, Share, Store, Update};
use crate::profile::Note;
use crate::program::{LEAST_OFFLOADED, Sent, Storage};
use crate::tiles::{Phase, Purpose, Target};

pub(super) fn pass(network: Network, settings: &Settings, target: &Target) -> Result<Network> {
    if !settings.offload.contains(&Offload::Weights) {
        return Ok(network);
    }
    let weights = offloaded(&network, target);
    if weights.is_empty() {
        return Ok(network.with_note(Note::NothingOffloaded { least: LEAST_OFFLOADED }));
    }
    let homes = Homes::of(&network);
    let overwritten = network.nodes().flat_map(|(_, node)| node.op.overwritten()).collect();
    let mut offloader = Offloader {
        draft: network.into_draft(),
        overwritten,
        remote: weights.iter().map(|&id| (id, Remote { id, home: homes.slot(id) })).collect(),
        views: HashSet::new(),
        copies: HashMap::new(),
        origins: HashMap::new(),
        latest: None,
    };
    for id in weights {
        offloader.draft.tensor_mut(id).storage = Storage::Remote;
    }
    for item in std::mem::take(&mut offloader.draft.body) {
        offloader.serve(item)?;
    }
    Ok(offloader.draft.finish())
}

/// The large constants and trained weights. Those that the host reads stay, and so do the literals of
/// which several IPUs each have their own.
fn offloaded(network: &Network, target: &Target) -> Vec<ValueId> {
    let mut shown = HashSet::new();
    for output in network.outputs.iter().filter(|output| output.sent != Sent::Never) {
        let source =
            |id: &ValueId| network.maker(*id).filter(|node| node.op.is_view())?.inputs().next();
        shown.extend(std::iter::successors(Some(output.id), source));
    }
    let can_go = |&id: &ValueId| {
        let tensor = network.tensor(id);
        let readers = || network.readers().of_tensor(id).iter().map(|&node| network.node(node));
        let is_trained = || readers().any(|node| node.op.is::<Update>());
        let ipu_of = |node: &Node| node.slot.tiles.map(|tiles| tiles.start / target.tiles);
        let is_repeated = matches!(tensor.source, Source::Literal(_))
            && readers().map(ipu_of).collect::<HashSet<_>>().len() > 1;
        tensor.is_live
            && tensor.kind.len() >= LEAST_OFFLOADED
            && (tensor.storage == Storage::Constant
                || (tensor.storage == Storage::State && is_trained()))
            && !is_repeated
            && !shown.contains(&id)
    };
    network.ids().filter(can_go).collect()
}

/// A tensor in streaming memory, and the place that it is loaded to.
#[derive(Clone, Copy)]
struct Remote {
    id: ValueId,
    home: Slot,
}

/// A tensor on the tiles that stands for one that is not, and the reader that it was made for.
#[derive(Clone, Copy)]
struct Loaded {
    id: ValueId,
    reader: Slot,
}

struct Offloader {
    draft: Draft,
    /// The tensors that some node of the network changes in place.
    overwritten: HashSet<ValueId>,
    /// By the tensor that the network's nodes read.
    remote: HashMap<ValueId, Remote>,
    /// The tensors that only show remote ones.
    views: HashSet<ValueId>,
    copies: HashMap<ValueId, Loaded>,
    /// For each loaded copy, and each tensor that has taken one over, the remote tensor that it came from.
    origins: HashMap<ValueId, Remote>,
    /// The remote tensor that was loaded last.
    latest: Option<ValueId>,
}

impl Offloader {
    fn is_away(&self, id: ValueId) -> bool {
        self.remote.contains_key(&id) || self.views.contains(&id)
    }

    /// Adds an item, with the loads before it and the stores after it. A loop keeps its weights on the
    /// tiles for all its trips.
    fn serve(&mut self, item: Item) -> Result<()> {
        let first = self.draft.node(item.first()).clone();
        if first.op.is_view() && first.inputs().any(|input| self.is_away(input)) {
            // Each of its readers gets a view of its own.
            self.views.extend(&first.outputs);
            self.draft.body.push(item);
            return Ok(());
        }
        for reader in item.nodes() {
            let op = self.draft.node(reader).op.clone();
            for (input, value) in op.inputs.iter().enumerate() {
                if self.is_away(value.id) && !op.operator.reads_only_layout(&op, input) {
                    self.draft.node_mut(reader).op.inputs[input].id =
                        self.on_tiles(value.id, &first)?;
                }
            }
        }
        let last = item.last();
        self.draft.body.push(item);
        self.store_results(last)
    }

    /// A copy serves the rest of its unit, and any later one that no other load comes before.
    fn on_tiles(&mut self, id: ValueId, reader: &Label) -> Result<ValueId> {
        let Some(&remote) = self.remote.get(&id) else { return self.view_on_tiles(id, reader) };
        if let Some(copy) = self.copies.get(&id)
            && copy.reader.part() == reader.slot.part()
            && (copy.reader.unit == reader.slot.unit || self.latest == Some(id))
        {
            return Ok(copy.id);
        }
        let label = self.label(id, "load", "RemoteLoad", remote, reader);
        let copy = self.draft.add(&label, Load, &[remote.id])?;
        let name = format!("{}/loaded", self.draft.tensor(id).name);
        self.draft.offer_name(copy, &name);
        self.copies.insert(id, Loaded { id: copy, reader: reader.slot });
        self.origins.insert(copy, remote);
        self.latest = Some(id);
        Ok(copy)
    }

    fn view_on_tiles(&mut self, id: ValueId, reader: &Label) -> Result<ValueId> {
        let (maker, slot) = self.draft.made_as(id).expect("a node makes each view");
        let Node { label, mut op, .. } = self.draft.node(maker).clone();
        op.inputs[0].id = self.on_tiles(op.inputs[0].id, reader)?;
        Ok(self.draft.add_node(&Label::new(label.row, reader.slot), op)[slot].id)
    }

    /// Stores each weight that a node is the last to change, and another IPU's copy of a weight.
    fn store_results(&mut self, id: NodeId) -> Result<()> {
        let node = self.draft.node(id).clone();
        let origin_of =
            |this: &Self, input: usize| this.origins.get(&node.op.inputs[input].id).copied();
        for (slot, &output) in node.outputs.iter().enumerate() {
            if node.op.is::<Share>() && self.draft.tensor(output).kind.len() >= LEAST_OFFLOADED {
                let home = node.slot;
                let label =
                    self.label(output, "store", "RemoteStore", Remote { id: output, home }, &node);
                let stored = self.draft.add(&label, Store, &[output])?;
                self.remote.insert(output, Remote { id: stored, home });
            }
            let overwritten = node.op.operator.overwrites(&node.op, slot);
            let Some(remote) = overwritten.and_then(|input| origin_of(self, input)) else {
                continue;
            };
            if self.overwritten.contains(&output) {
                self.origins.insert(output, remote);
                continue;
            }
            let label = self.label(remote.id, "store", "RemoteStore", remote, &node);
            let stored = self.draft.add(&label, Store, &[output, remote.id])?;
            for shown in self.draft.outputs.iter_mut().filter(|shown| shown.id == output) {
                shown.id = stored;
            }
        }
        Ok(())
    }

    /// A new row, for a transfer of the tensor `named` that serves another node.
    fn label(
        &mut self,
        named: ValueId,
        verb: &str,
        op_type: &str,
        remote: Remote,
        served: &Label,
    ) -> Label {
        let is_update = served.slot.period == Period::Update;
        let row = NewRow {
            name: format!("{}/{verb}", self.draft.tensor(named).name),
            op_type,
            phase: if is_update { Phase::Update } else { served.row.phase },
            purpose: Purpose::Offload,
            module: &served.row.module,
        };
        self.draft.label(row, Slot { tiles: remote.home.tiles, ..served.slot })
    }
}
