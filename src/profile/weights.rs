//! The memory that a model needs whatever its plans.

use super::Profile;

/// The count of a tile's memory may be low by one part in this many. It leaves out the gaps between
/// variables, and one real compile of BERT-Large has more code than it counts (assumed).
const MEMORY_ERROR_PARTS: u64 = 14;

impl Profile {
    /// Gives the most bytes on a tile that leave room for the error in their count.
    pub(crate) fn safe_tile_bytes(&self) -> u64 {
        self.target.tile_bytes - self.target.tile_bytes / MEMORY_ERROR_PARTS
    }

    /// Gives the bytes of the weights that one replica keeps on its tiles.
    pub(crate) fn weight_bytes(&self) -> u64 {
        let weights = self
            .inputs
            .iter()
            .filter(|input| input.is_weight && !input.is_offloaded && input.tiles_used > 0);
        weights
            .map(|weight| {
                weight.dtype.tile_width().bytes(weight.shape.iter().product::<usize>() as u64)
            })
            .sum()
    }

    /// Gives the bytes that one IPU has beside its reserve.
    pub(crate) fn room_on_an_ipu(&self) -> u64 {
        let target = &self.target.full;
        (target.tile_bytes.saturating_sub(target.reserved_bytes) * target.tiles as u64).max(1)
    }

    /// Counts the IPUs that one replica uses. An op may have the whole machine and still plan on one
    /// IPU.
    pub(crate) fn ipus_in_use(&self) -> usize {
        let target = &self.target.full;
        let holds_data = |peaks: &&[u64]| peaks.iter().any(|&peak| peak > target.reserved_bytes);
        let used = self.tiles.peak_bytes.chunks(target.tiles).filter(holds_data).count();
        (used / self.schedule.replicas).max(1)
    }

    /// Whether the IPUs in use can hold the weights. If they cannot, only more IPUs make the model fit.
    pub(crate) fn has_room_for_weights(&self) -> bool {
        self.ipus_for_weights() <= self.ipus_in_use()
    }

    /// Counts the IPUs that the weights alone fill. A replica cannot fit on fewer.
    pub(crate) fn ipus_for_weights(&self) -> usize {
        self.weight_bytes().div_ceil(self.room_on_an_ipu()) as usize
    }
}
