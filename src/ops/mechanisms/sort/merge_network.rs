//! Sorting a row across a group of tiles: each sorts a block, and pairs of tiles then merge and
//! split their blocks, in the order of a bitonic network.
//!
//! Every merge leaves the lower keys on the lower block. A short or missing block at the end
//! therefore acts as if it were padded with keys that come last, though none is ever stored.

use std::sync::Arc;

use super::job::{Job, Sorted};
use super::on_tile::{INDEX_BYTES, Runs, merge_estimate, sort_on_tiles};
use super::order::{self, Entry};

use crate::error::Result;
use crate::ops::mechanisms::placement::{Blocks, RowBlock};
use crate::ops::mechanisms::rows::Rows;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::RegionsBuilder;
use crate::tensor::number::{Number, with_number};
use crate::tensor::shape::wide_product;
use crate::tiles::Kernel;

/// For each step, the number that turns a block's into its partner's by exclusive or.
pub(super) fn steps(blocks: usize) -> impl Iterator<Item = usize> {
    (0..blocks.next_power_of_two().ilog2()).flat_map(|phase| {
        std::iter::once((2 << phase) - 1).chain((0..phase).rev().map(|bit| 1 << bit))
    })
}

pub(super) fn sort(
    builder: &mut ProgramBuilder,
    rows: &Rows,
    blocks: Blocks,
    job: &Job,
) -> Result<Sorted> {
    let dtype = rows.view.dtype();
    let direction = job.direction;
    builder.describe(format!(
        "{} rows of {}, each in {} blocks of {} that merge in {} steps",
        rows.count,
        rows.len,
        blocks.per_row,
        blocks.size,
        steps(blocks.per_row).count()
    ));
    let sorted = Sorted::allocate(builder, Some(dtype), job, &blocks.mapping);
    let run = |&RowBlock { block, .. }: &RowBlock| {
        let columns = blocks.columns(block);
        Runs { count: 1, len: columns.len(), k: columns.len(), first_index: columns.start }
    };
    let runs = blocks.sites.iter().map(run).collect();
    sort_on_tiles(
        builder,
        "sort each block of a row".into(),
        rows,
        &blocks.mapping,
        runs,
        job,
        &sorted,
    );

    for flip in steps(blocks.per_row) {
        let mut wanted = RegionsBuilder::default();
        let mut tiles = Vec::new();
        let mut halves = Vec::new();
        for (&tile, &RowBlock { row, block }) in blocks.tiles.iter().zip(&blocks.sites) {
            if block ^ flip < blocks.per_row {
                wanted.block(rows.view.shape(), &[row..row + 1, blocks.columns(block ^ flip)]);
                wanted.give_to(tile);
                tiles.push(tile);
                halves.push(Half {
                    is_lower: block < block ^ flip,
                    len: blocks.columns(block).len(),
                });
            }
        }
        let wanted = Arc::new(wanted.disjoint());
        let operands = sorted
            .tensors()
            .into_iter()
            .map(|tensor| Operand::regions(tensor, wanted.clone()))
            .collect();
        let kernel = Kernel::new(
            Arc::new(halves),
            move |halves, site, target| {
                let len = halves[site].len;
                merge_estimate(target, dtype, len)
                    .scratch(wide_product([len, dtype.tile_bytes() + INDEX_BYTES]))
            },
            move |halves, site, memory| {
                with_number!(dtype, N => {
                    let own = direction.entries::<N>(&memory.current(1), &memory.current(0));
                    let other = direction.entries::<N>(&memory.load(1), &memory.load(0));
                    order::store(memory, &half(&own, &other, halves[site].is_lower));
                });
                Ok(())
            },
        );
        builder.compute("merge blocks in pairs", &tiles, operands, &sorted.tensors(), kernel);
    }
    sorted.view(|result| result.slice(1, 0..job.k))
}

/// The part of a merged pair of blocks that one tile keeps.
struct Half {
    is_lower: bool,
    len: usize,
}

/// As many of the lowest, or of the highest, of two sorted blocks as `own` holds, in order.
fn half<N: Number>(own: &[Entry<N>], other: &[Entry<N>], is_lower: bool) -> Vec<Entry<N>> {
    let mut both = [own, other].concat();
    // The stable sort finds the two runs and merges them.
    both.sort_by_key(Entry::place);
    if is_lower {
        both.truncate(own.len());
        both
    } else {
        both.split_off(other.len())
    }
}
