//! Bringing tensors into a scope.

use super::builder::ProgramBuilder;
use crate::error::Result;
use crate::tensor::{Mapping, Tensor, TileRange};
use crate::tiles::Cause;

/// A layout crosses as it is unless its fullest tile holds this many times a linear one's (assumed).
const MAX_UNEVENNESS: u32 = 2;

impl ProgramBuilder {
    /// From the first tile that holds any of a view's variables to the last.
    fn extent(&self, view: &Tensor) -> Option<TileRange> {
        let ends = view.vars().iter().flat_map(|var| {
            let tiles = self.program.variables[var.index()].footprint().tiles();
            [tiles.first(), tiles.last()].into_iter().flatten().map(|tile| tile.index())
        });
        Some(TileRange { start: ends.clone().min()?, end: ends.max()? + 1 })
    }

    pub(crate) fn is_within(&self, view: &Tensor, tiles: TileRange) -> bool {
        self.extent(view).is_none_or(|extent| tiles.covers(extent))
    }

    /// A layout in the scope for a copy of `view`. From one IPU to another each element keeps its place
    /// on the chip, as in PopART, so that each tile sends one message.
    pub(crate) fn mapping_here(&self, view: &Tensor) -> Mapping {
        let tiles = self.tiles();
        let chip = self.target().stage_ipus * self.target().tiles;
        let linear = Mapping::linear(view.kind(), tiles);
        let is_on_a_chip = self.extent(view).is_some_and(|extent| extent.ipu(chip).is_some());
        let is_even = |kept: &Mapping| {
            kept.footprint().largest_share() <= MAX_UNEVENNESS * linear.footprint().largest_share()
        };
        if is_on_a_chip
            && tiles.start.is_multiple_of(chip)
            && tiles.len() == self.target().tiles_of(0).len()
            && let Some(kept) = self.mapping_in_place(view).filter(is_even)
            && let Ok(moved) = kept.moved(|tile| tiles.tile(tile.index() % chip))
        {
            return moved;
        }
        linear
    }

    /// A copy, in the current scope, of the tensor of this name. What it repeats is copied once.
    pub(crate) fn copied_into_scope(&mut self, name: &str, view: &Tensor) -> Result<Tensor> {
        let (once, repeated) = view.without_repeats()?;
        let copy =
            self.copied(Cause::Crossing(name.to_owned()), &once, &self.mapping_here(&once))?;
        self.name_after(&format!("a copy of {name}"), &copy)?;
        copy.broadcast(&repeated)?.reshape(view.shape())
    }
}
