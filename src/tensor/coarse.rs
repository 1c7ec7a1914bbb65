//! The layout of a matrix whose elements each stand for several of another's, as packed codes do.

use super::mapping::Mapping;
use super::shape::pick;
use super::view::Tensor;

impl Tensor {
    /// For a matrix that lies in a grid of blocks, a mapping of one with `columns` columns, each of which
    /// stands for `factor` of its own and lies with the first of those. Its blocks are stored with
    /// their axes in `order`.
    pub(crate) fn coarsened(
        &self,
        factor: usize,
        columns: usize,
        order: &[usize],
    ) -> Option<Mapping> {
        let &[rows, width] = self.shape() else { return None };
        let mut cuts = [vec![0, rows], vec![0, columns]];
        let mut pieces = 0;
        self.locate_all(|_, _, nest| {
            let corner = nest.base.to as usize;
            let column = (corner % width).div_ceil(factor);
            cuts[0].push(corner / width);
            if column * factor < width {
                cuts[1].push(column);
            }
            pieces += 1;
        });
        for axis in &mut cuts {
            axis.sort_unstable();
            axis.dedup();
        }
        // Pieces that do not line up would make far more blocks than there are pieces.
        if pieces == 0 || (cuts[0].len() - 1) * (cuts[1].len() - 1) > pieces {
            return None;
        }

        let strides = pick(&[width, factor], order);
        let cuts = pick(&cuts, order);
        let mut tiles = Vec::new();
        for outer in &cuts[0][..cuts[0].len() - 1] {
            for inner in &cuts[1][..cuts[1].len() - 1] {
                tiles.push(self.element(outer * strides[0] + inner * strides[1]).tile);
            }
        }
        Mapping::grid(&cuts, tiles).stored_as(order).ok()
    }
}
