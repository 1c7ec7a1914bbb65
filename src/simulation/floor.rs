//! The memory that a model needs whatever its plans and cuts, which rules a candidate out before it is costed.

use super::prepared::Forward;
use crate::error::Result;
use crate::graph::Training;
use crate::model::settings::Offload;
use crate::program::LEAST_OFFLOADED;

/// What one replica keeps on its tiles all through a run: weights, state, sums of gradients and the
/// optimiser's state.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Floor {
    pub(crate) bytes: u64,
    /// Those that the bytes fill.
    pub(crate) ipus: usize,
}

impl Forward {
    pub(crate) fn floor(&self) -> Result<Floor> {
        let target = self.target();
        let bytes: u64 = self.kept_bytes_of_units()?.iter().sum();
        let room = target.tile_bytes.saturating_sub(target.reserved_bytes) * target.tiles as u64;
        let ipus = usize::try_from(bytes.div_ceil(room.max(1))).unwrap_or(usize::MAX);
        Ok(Floor { bytes, ipus })
    }

    pub(crate) fn cannot_fit(&self) -> bool {
        self.floor().is_ok_and(|floor| floor.ipus > self.target().ipus)
    }

    /// A tensor counts for the unit that first reads it.
    pub(super) fn kept_bytes_of_units(&self) -> Result<Vec<u64>> {
        let network = &self.network;
        let settings = self.simulation.settings();
        let training = Training::of(network, settings)?;
        let offloads_weights = settings.offload.contains(&Offload::Weights);
        let mut bytes = vec![0; network.unit_count()];
        for id in network.ids() {
            let tensor = network.tensor(id);
            let Some(first) = network.readers().first_use(id) else { continue };
            let of_unit = &mut bytes[network.node(first.node).slot.unit];
            if tensor.is_carried && !settings.offload.contains(&Offload::State) {
                *of_unit += tensor.bytes() * network.batches.micro_batches() as u64;
            }
            if !tensor.storage.is_permanent() {
                continue;
            }
            if !offloads_weights || tensor.kind.len() < LEAST_OFFLOADED {
                *of_unit += tensor.bytes();
            }
            *of_unit += training.as_ref().map_or(0, |training| training.bytes_beside(network, id));
        }
        Ok(bytes)
    }
}
