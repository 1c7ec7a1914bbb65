//! Having the host's transfers pass through I/O tiles.

use std::ops::RangeInclusive;

use super::draft::NewRow;
use super::network::Network;
use super::node::Slot;
use crate::ops::deployment::Load;
use crate::profile::Note;
use crate::tiles::{Phase, Purpose, Target};

/// PopTorch takes an even number of I/O tiles in this range.
const VENDORS_IO_TILES: RangeInclusive<usize> = 32..=192;

pub(super) fn pass(network: Network, target: &Target) -> Network {
    let count = target.io_tiles;
    if count == 0 {
        return network;
    }
    let batches = network.batches;
    let has_loads = network.nodes().any(|(_, node)| node.op.is::<Load>());
    let mut draft = network.into_draft();
    if batches.iterations() * batches.micro_batches() == 1 && !has_loads {
        draft.notes.push(Note::NothingToOverlap);
    }
    if !(VENDORS_IO_TILES.contains(&count) && count.is_multiple_of(2)) {
        draft.notes.push(Note::UnusualIoTiles(VENDORS_IO_TILES));
    }
    let row = NewRow {
        name: "io-tiles/copies".to_owned(),
        op_type: "IoTileCopy",
        phase: Phase::Forward,
        purpose: Purpose::Copy,
        module: "",
    };
    draft.io_row = Some(draft.label(row, Slot::default()).row.id);
    draft.finish()
}
