//! Storage: which blocks of a shape lie on which tile, and where.

use std::ops::Range;

use super::ids::{Fingerprint, TileId};
use super::nest::{Flow, Nest, Point};
use super::structure::Structure;

/// How many elements of a variable each tile holds. A variable's addresses run tile by tile.
#[derive(Debug)]
pub(crate) struct Footprint {
    tiles: Vec<TileId>,
    starts: Vec<u32>,
    largest: u32,
}

impl Footprint {
    pub(crate) fn len(&self) -> usize {
        self.starts[self.tiles.len()] as usize
    }

    /// The tiles that hold anything, in ascending order.
    pub(crate) fn tiles(&self) -> &[TileId] {
        &self.tiles
    }

    /// Each tile with its element count.
    pub(crate) fn shares(&self) -> impl Iterator<Item = (TileId, usize)> + '_ {
        let counts = self.starts.windows(2).map(|pair| (pair[1] - pair[0]) as usize);
        self.tiles.iter().copied().zip(counts)
    }

    /// Combines each tile's element count with its entry of `figures`, and gives the range of those tiles.
    #[inline]
    pub(crate) fn join_to(
        &self,
        figures: &mut [u64],
        join: impl Fn(u64, u32) -> u64,
    ) -> Range<usize> {
        let (Some(first), Some(last)) = (self.tiles.first(), self.tiles.last()) else {
            return 0..0;
        };
        let tiles = first.index()..last.index() + 1;
        let lens = self.starts[1..].iter().zip(&self.starts);
        if tiles.len() == self.tiles.len() {
            for (figure, (end, start)) in figures[tiles.clone()].iter_mut().zip(lens) {
                *figure = join(*figure, end - start);
            }
        } else {
            for (tile, (end, start)) in self.tiles.iter().zip(lens) {
                figures[tile.index()] = join(figures[tile.index()], end - start);
            }
        }
        tiles
    }

    pub(crate) fn largest_share(&self) -> u32 {
        self.largest
    }

    /// The element count of the tile at `site` in [`Self::tiles`].
    pub(crate) fn share(&self, site: usize) -> usize {
        (self.starts[site + 1] - self.starts[site]) as usize
    }

    /// The addresses on `tile`. Where it holds none, the range is empty and in its place.
    #[inline]
    pub(crate) fn addresses(&self, tile: TileId) -> Range<usize> {
        let start = |index: usize| self.starts[index] as usize;
        match tile.position_in(&self.tiles, |&tile| tile) {
            Ok(index) => start(index)..start(index + 1),
            Err(index) => start(index)..start(index),
        }
    }
}

/// A shape cut at points along each axis. Each block is stored row-major on one tile.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    /// The cut points of each axis, which ascend from 0 to its size.
    cuts: Vec<Vec<i32>>,
    /// The tile of each block, in row-major order.
    tiles: Vec<TileId>,
    addresses: Vec<i32>,
}

impl Grid {
    /// A grid with no addresses yet: [`allocate`] gives it those.
    pub(super) fn new(cuts: &[Vec<usize>], tiles: Vec<TileId>) -> Self {
        let mut merged: Vec<Vec<i32>> = Vec::new();
        for axis in cuts {
            match (merged.last_mut(), &axis[..]) {
                // An uncut axis is just more of the axis outside it.
                (Some(outer), &[_, size]) => {
                    for cut in outer {
                        *cut *= size as i32;
                    }
                }
                (Some(outer), _) if outer[..] == [0, 1] => {
                    *outer = axis.iter().map(|&cut| cut as i32).collect();
                }
                _ => merged.push(axis.iter().map(|&cut| cut as i32).collect()),
            }
        }
        if merged.is_empty() {
            merged.push(vec![0, 1]);
        }
        Self { cuts: merged, tiles, addresses: Vec::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.cuts.iter().map(|axis| axis[axis.len() - 1] as usize).product()
    }

    pub(super) fn move_to(&mut self, to: impl Fn(TileId) -> TileId) {
        for tile in &mut self.tiles {
            *tile = to(*tile);
        }
    }

    /// The blocks of a box, if that is what these axes show, from `offset` on. Each is a size and a stride,
    /// and the outermost is first.
    pub(super) fn within(&self, axes: &[(i32, i32)], offset: i32) -> Option<Self> {
        let mut axes = axes.to_vec();
        let mut cuts = Vec::new();
        // The blocks that are kept, by their number among those of the axes so far.
        let mut blocks = vec![0];
        let mut block_stride = 1;
        let mut stride = 1;
        for along in self.cuts.iter().rev() {
            let whole = along[along.len() - 1];
            let start = offset / stride % whole;
            let mut size = axes.pop_if(|&mut (_, own)| own == stride).map_or(1, |(size, _)| size);
            // An axis that takes in all of this one may go on along the next.
            if size > whole && size % whole == 0 {
                axes.push((size / whole, stride * whole));
                size = whole;
            }
            if size > whole - start {
                return None;
            }
            let first = along.partition_point(|&cut| cut <= start) - 1;
            let end = along.partition_point(|&cut| cut < start + size);
            let clipped = |&cut: &i32| (cut - start).clamp(0, size) as usize;
            cuts.insert(0, along[first..=end].iter().map(clipped).collect());
            let row = |index: usize| blocks.iter().map(move |block| index * block_stride + block);
            blocks = (first..end).flat_map(row).collect();
            block_stride *= along.len() - 1;
            stride *= whole;
        }
        let tiles = blocks.into_iter().map(|block| self.tiles[block]).collect();
        axes.is_empty().then(|| Self::new(&cuts, tiles))
    }

    /// Whether it is cut along several axes, so that a block may have many rows.
    pub(super) fn has_rows(&self) -> bool {
        self.cuts.len() > 1
    }

    /// Gives it a first axis that is not cut.
    pub(super) fn stack(&mut self, count: usize) {
        self.cuts.insert(0, vec![0, count as i32]);
    }

    /// The tile and the length of each block that holds anything.
    pub(super) fn blocks(&self) -> impl Iterator<Item = (TileId, usize)> + '_ {
        let lens = self.block_lens().into_iter().map(|len| len as usize);
        self.tiles.iter().copied().zip(lens).filter(|&(_, len)| len > 0)
    }

    pub(super) fn structure(&self) -> Structure {
        let cuts: Vec<_> = self.cuts.iter().map(|axis| Fingerprint::of_words(axis)).collect();
        Structure::on_tiles(
            (cuts, Fingerprint::of_words(&self.addresses)),
            self.tiles.iter().copied(),
        )
    }

    fn block_lens(&self) -> Vec<i32> {
        self.cuts.iter().fold(vec![1], |lens, axis| {
            let along = |len: i32| axis.windows(2).map(move |pair| len * (pair[1] - pair[0]));
            lens.into_iter().flat_map(along).collect()
        })
    }

    /// Turns row-major positions into tiles and addresses.
    pub(super) fn locate(&self, nest: &Nest, emit: &mut dyn FnMut(TileId, &Nest) -> Flow) -> Flow {
        self.locate_along(self.cuts.len() - 1, nest, Inner { block: 0, blocks: 1, len: 1 }, emit)
    }

    fn locate_along(
        &self,
        axis: usize,
        nest: &Nest,
        inner: Inner,
        emit: &mut dyn FnMut(TileId, &Nest) -> Flow,
    ) -> Flow {
        let cuts = &self.cuts[axis];
        if axis == 0 {
            let mut nest = *nest;
            nest.transform(|point| point.digit = point.from);
            let address = |point: &mut Point| {
                *point = Point::new(point.partial + point.digit * inner.len, point.to)
            };
            return nest.cut::<true>(cuts, address, &mut |index, part| {
                let block = inner.block + index * inner.blocks;
                part.base.from += self.addresses[block];
                emit(self.tiles[block], part)
            });
        }
        nest.peel(cuts[cuts.len() - 1], &mut |nest| {
            nest.cut::<false>(
                cuts,
                |point| point.partial += point.digit * inner.len,
                &mut |index, part| {
                    let inner = Inner {
                        block: inner.block + index * inner.blocks,
                        blocks: inner.blocks * (cuts.len() - 1),
                        len: inner.len * (cuts[index + 1] - cuts[index]),
                    };
                    self.locate_along(axis - 1, part, inner, emit)
                },
            )
        })
    }
}

/// What the axes already located say about a block.
#[derive(Clone, Copy)]
struct Inner {
    block: usize,
    blocks: usize,
    len: i32,
}

/// Gives the blocks of all `grids` addresses in one variable.
pub(super) fn allocate(grids: &mut [Grid]) -> Footprint {
    struct Block {
        tile: TileId,
        grid: usize,
        index: usize,
        len: i32,
    }

    let mut blocks = Vec::new();
    for (which, grid) in grids.iter_mut().enumerate() {
        grid.addresses = vec![0; grid.tiles.len()];
        let sized = grid.tiles.iter().zip(grid.block_lens()).enumerate();
        blocks.extend(sized.map(|(index, (&tile, len))| Block { tile, grid: which, index, len }));
    }
    blocks.retain(|block| block.len > 0);
    blocks.sort_by_key(|block| block.tile);
    let mut tiles = Vec::new();
    let mut starts = Vec::new();
    let mut address = 0;
    for Block { tile, grid, index, len } in blocks {
        if tiles.last() != Some(&tile) {
            tiles.push(tile);
            starts.push(address as u32);
        }
        grids[grid].addresses[index] = address;
        address += len;
    }
    starts.push(address as u32);
    let largest = starts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
    Footprint { tiles, starts, largest }
}
