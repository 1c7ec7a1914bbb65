//! Block-cyclic mappings, which deal blocks to a grid of tiles in turn.

use super::dtype::DType;
use super::ids::TileId;
use super::mapping::Mapping;
use super::view::Tensor;
use crate::error::{Result, within_limit};

/// A mapping has two parts for each axis that is dealt, so the parts double with each such axis.
const MAX_DEALT_AXES: usize = 6;

/// How one axis is dealt.
#[derive(Clone, Copy)]
pub(super) struct Deal {
    pub(super) size: usize,
    pub(super) tiles: usize,
    pub(super) block: usize,
}

/// A stretch of an axis that is stored tile by tile.
#[derive(Clone)]
struct Stretch {
    /// Where each tile's elements end.
    cuts: Vec<usize>,
    /// How many times it goes round the tiles.
    rounds: usize,
}

impl Deal {
    /// The rounds in which every tile gets a whole block, and then what is left.
    fn stretches(self) -> Vec<Stretch> {
        let Self { size, tiles, block } = self;
        if tiles == 1 {
            return vec![Stretch { cuts: vec![0, size], rounds: 1 }];
        }
        let block = block.min(size);
        let rounds = size / block / tiles;
        let left = size - rounds * block * tiles;
        let whole = (0..=tiles).map(|tile| tile * rounds * block).collect();
        let last = (0..=tiles).map(|tile| tile.saturating_mul(block).min(left)).collect();
        let both = [Stretch { cuts: whole, rounds }, Stretch { cuts: last, rounds: 1 }];
        both.into_iter().filter(|stretch| stretch.cuts[tiles] > 0).collect()
    }
}

impl Mapping {
    /// `tiles` is the grid in row-major order. No axis may be empty.
    pub(super) fn cyclic(deals: &[Deal], tiles: &[TileId]) -> Result<Self> {
        within_limit!(
            deals.iter().filter(|deal| deal.tiles > 1).count() <= MAX_DEALT_AXES,
            "it deals along over the limit of {MAX_DEALT_AXES} axes"
        );
        joined(deals, &[], tiles)?.mapping()
    }
}

/// The part that has the `chosen` stretches of the first axes, and all of the others.
fn joined(deals: &[Deal], chosen: &[Stretch], tiles: &[TileId]) -> Result<Tensor> {
    let Some(deal) = deals.get(chosen.len()) else { return dealt(chosen, tiles) };
    let mut parts = Vec::new();
    for stretch in deal.stretches() {
        parts.push(joined(deals, &[chosen, &[stretch]].concat(), tiles)?);
    }
    Tensor::concat(&parts, chosen.len())
}

/// One block is stored on each tile, and is seen with the tiles' rounds interleaved.
fn dealt(stretches: &[Stretch], tiles: &[TileId]) -> Result<Tensor> {
    let cuts: Vec<_> = stretches.iter().map(|stretch| stretch.cuts.clone()).collect();
    let mut view = Mapping::grid(&cuts, tiles.to_vec()).preview(DType::U8);
    let shape = view.shape().to_vec();
    for (axis, Stretch { cuts, rounds }) in stretches.iter().enumerate() {
        if *rounds > 1 {
            let outer = shape[..axis].iter().product();
            let inner: usize = shape[axis + 1..].iter().product();
            let by_tile = [outer, cuts.len() - 1, *rounds, cuts[1] / rounds * inner];
            view = view.reshape(&by_tile)?.permute(&[0, 2, 1, 3])?.reshape(&shape)?;
        }
    }
    Ok(view)
}
