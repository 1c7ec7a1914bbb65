//! The memory that a model needs whatever its plans.

use super::Profile;

impl Profile {
    /// Those of one replica.
    pub(crate) fn weight_bytes(&self) -> u64 {
        let weights = self.inputs.iter().filter(|input| input.is_weight && input.tiles_used > 0);
        weights.map(|it| (it.shape.iter().product::<usize>() * it.dtype.tile_bytes()) as u64).sum()
    }

    /// What one IPU has beside its reserve.
    pub(crate) fn room_on_an_ipu(&self) -> u64 {
        let target = &self.target.full;
        (target.tile_bytes.saturating_sub(target.reserved_bytes) * target.tiles as u64).max(1)
    }

    /// A replica cannot fit on fewer.
    pub(crate) fn ipus_for_weights(&self) -> usize {
        self.weight_bytes().div_ceil(self.room_on_an_ipu()) as usize
    }
}
