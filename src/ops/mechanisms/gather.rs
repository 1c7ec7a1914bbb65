//! Reading rows of a table at indices that are known only at run time.

use std::sync::Arc;

use super::iota::iota;
use super::lookup::{self, COLUMN, GROUP, INDEX, Lookup, ROW, Sizes, TiledLookup};
use super::partition::{Block, Partition, boxes};
use super::planner::Split;
use crate::error::{Result, ensure};
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::{DType, Footprint, Mapping, Regions, Tensor, TensorType};
use crate::tiles::Kernel;

/// From a table `[groups, rows, width]` and indices `[groups, count]`, gives `[groups, count, width]`.
pub(crate) fn gather(
    builder: &mut ProgramBuilder,
    lookup: Lookup,
    table: &Tensor,
    indices: &Tensor,
    split: Option<&Split>,
) -> Result<Tensor> {
    let Lookup { groups, rows, width, dtype, .. } = lookup;
    if indices.len() * width == 0 {
        return Ok(Tensor::empty(TensorType::new(dtype, [groups, lookup.indices, width])));
    }
    ensure!(rows > 0, "there is nothing to gather from an empty axis");
    let plan = match TiledLookup::following(lookup, table, builder.site())? {
        Some(plan) => plan,
        None => lookup.divided(builder.site(), split)?,
    };
    plan.describe(builder);
    let mut parts = Vec::new();
    for chunk in plan.chunks() {
        let partition = plan.partition(chunk.len());
        let indices = indices.slice(1, chunk)?;
        let candidates = look_up(builder, lookup, &partition, table, &indices)?;
        parts.push(if candidates.shape()[ROW] == 1 {
            candidates.reshape(&[groups, indices.shape()[1], width])?
        } else {
            let positions = find_positions(builder, lookup, &partition, &indices);
            choose(builder, &plan, &partition, &candidates, &positions)?
        });
    }
    Tensor::concat(&parts, 1)
}

/// Each tile answers the indices that name its rows, giving `[groups, row blocks, count, width]`.
fn look_up(
    builder: &mut ProgramBuilder,
    lookup: Lookup,
    partition: &Partition,
    table: &Tensor,
    indices: &Tensor,
) -> Result<Tensor> {
    let planned = builder.plan(("look up", &partition.cuts), || {
        let mut cuts = partition.cuts.clone();
        cuts[ROW] = (0..cuts[ROW].len()).collect();
        Ok((Mapping::grid(&cuts, partition.tiles()), Arc::new(partition.blocks())))
    })?;
    let (mapping, blocks) = &*planned;
    let candidates = builder.allocate("gathered rows", lookup.dtype, mapping);
    let size = lookup.dtype.host_bytes();
    let kernel = Kernel::new(
        blocks.clone(),
        move |blocks, site, target| lookup.estimate(target, &Sizes::of(&blocks[site])),
        move |blocks, site, memory| {
            let table = memory.input_bytes(0);
            let indices = memory.load::<i64>(1);
            let len = blocks[site][COLUMN].len() * size;
            lookup.for_each_hit(&blocks[site], &indices, |value, row| {
                memory.output_bytes(0)[value * size..][..len]
                    .copy_from_slice(&table[row * size..][..len]);
            })
        },
    );
    let operands = vec![
        lookup::operand(builder, table, partition, &[GROUP, ROW, COLUMN])?,
        lookup::operand(builder, indices, partition, &[GROUP, INDEX])?,
    ];
    builder.compute(
        "look up the rows that each tile holds",
        mapping.footprint().tiles(),
        operands,
        &[&candidates],
        kernel,
    );
    Ok(candidates)
}

/// Gives the position of each index's answer among candidates `[row blocks, groups, count]`. As in
/// PopLibs this runs where the indices lie, which is on few tiles.
fn find_positions(
    builder: &mut ProgramBuilder,
    lookup: Lookup,
    partition: &Partition,
    indices: &Tensor,
) -> Tensor {
    let mapping = builder.clone_mapping(indices);
    let positions = iota(builder, DType::U32, &mapping, 0.0, 1.0);
    let row_cuts = partition.cuts[ROW].clone();
    let block_rows = lookup.rows.div_ceil(row_cuts.len() - 1);
    let all = indices.len() as i64;
    let kernel = Kernel::by_size(
        mapping.footprint().clone(),
        Footprint::share,
        move |_, held, target| lookup::positions_estimate(target, held, block_rows),
        move |_, _, memory| {
            let indices = memory.load::<i64>(0);
            memory.update(0, |positions: &mut [i64]| {
                for (position, &index) in positions.iter_mut().zip(indices.iter()) {
                    let row = lookup.row(index)?;
                    let holder = row_cuts.partition_point(|&cut| cut <= row) - 1;
                    *position += holder as i64 * all;
                }
                Ok(())
            })
        },
    );
    builder.compute(
        "find which tile holds the row of each index",
        mapping.footprint().tiles(),
        vec![Operand::like(indices, &mapping)],
        &[&positions],
        kernel,
    );
    positions
}

/// Where each tile's answers lie, and what it needs to choose them.
struct Choice {
    mapping: Mapping,
    /// Each tile's groups, indices and columns.
    blocks: Arc<Vec<Block>>,
    candidates: Arc<Regions>,
    positions: Arc<Regions>,
}

impl Choice {
    fn new(plan: &TiledLookup, partition: &Partition, candidates: &[usize]) -> Self {
        let spread = plan.spread(partition, [GROUP, INDEX, COLUMN]);
        let mut blocks = Vec::new();
        let mut of_candidates = Vec::new();
        let mut of_positions = Vec::new();
        for (tile, block) in spread.blocks() {
            let mut all_holders = block.clone();
            all_holders.insert(ROW, 0..candidates[ROW]);
            of_candidates.push((tile, all_holders));
            of_positions.push((tile, block[..2].to_vec()));
            blocks.push(block);
        }
        let positions = [candidates[GROUP], candidates[INDEX]];
        Self {
            mapping: spread.mapping(),
            blocks: Arc::new(blocks),
            candidates: Arc::new(boxes(candidates, of_candidates).disjoint()),
            positions: Arc::new(boxes(&positions, of_positions).disjoint()),
        }
    }
}

/// Where rows are split, one tile has the answer to each index. The exchange cannot know which, so all
/// of them send theirs.
fn choose(
    builder: &mut ProgramBuilder,
    plan: &TiledLookup,
    partition: &Partition,
    candidates: &Tensor,
    positions: &Tensor,
) -> Result<Tensor> {
    let choice = builder.plan(("choose", plan.lookup, &partition.cuts), || {
        Ok(Choice::new(plan, partition, candidates.shape()))
    })?;
    let output = builder.allocate("gathered rows", plan.lookup.dtype, &choice.mapping);
    let operands = vec![
        Operand::regions(candidates, choice.candidates.clone()),
        Operand::regions(positions, choice.positions.clone()),
    ];
    let size = plan.lookup.dtype.host_bytes();
    let [groups, holders, count] = [GROUP, ROW, INDEX].map(|dim| candidates.shape()[dim]);
    let kernel = Kernel::new(
        choice.blocks.clone(),
        |blocks, site, target| {
            let [groups, indices, width] = std::array::from_fn(|axis| blocks[site][axis].len());
            lookup::slice_estimate(target, groups * indices, width)
        },
        move |blocks, site, memory| {
            let [own_groups, own_indices, columns] =
                std::array::from_fn(|axis| &blocks[site][axis]);
            let len = columns.len() * size;
            let candidates = memory.input_bytes(0);
            let positions = memory.load::<i64>(1);
            for (&position, answer) in positions.iter().zip(memory.output_bytes(0).chunks_mut(len))
            {
                let position = position as usize;
                let holder = position / count / groups;
                let group = position / count % groups - own_groups.start;
                let index = position % count - own_indices.start;
                let candidate = (group * holders + holder) * own_indices.len() + index;
                answer.copy_from_slice(&candidates[candidate * len..][..len]);
            }
            Ok(())
        },
    );
    builder.compute(
        "keep the answer of the tile that held the row",
        choice.mapping.footprint().tiles(),
        operands,
        &[&output],
        kernel,
    );
    Ok(output)
}
