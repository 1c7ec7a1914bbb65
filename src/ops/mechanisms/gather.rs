//! Reading rows of a table at indices that are known only at run time.

use std::sync::Arc;

use super::expr::SELECT_ISSUES;
use super::lookup::{self, Access, COLUMN, GROUP, INDEX, Lookup, ROW};
use super::map;
use super::partition::{Partition, boxes, volume};
use super::planner::Split;
use crate::error::{Result, ensure};
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::{Mapping, Tensor, TensorType};
use crate::tiles::Kernel;

/// From a table `[groups, rows, width]` and indices `[groups, count]`, gives `[groups, count, width]`.
pub(crate) fn gather(
    builder: &mut ProgramBuilder,
    table: &Tensor,
    indices: &Tensor,
    split: Option<&Split>,
) -> Result<Tensor> {
    let groups = table.shape()[0];
    let rows = table.shape()[1];
    let width = table.shape()[2];
    let dtype = table.dtype();
    let lookup =
        Lookup { groups, rows, indices: indices.shape()[1], width, dtype, access: Access::Read };
    if indices.len() * width == 0 {
        return Ok(Tensor::empty(TensorType::new(dtype, [groups, lookup.indices, width])));
    }
    ensure!(rows > 0, "there is nothing to gather from an empty axis");
    let plan = lookup.divided(builder.site(), split)?;
    plan.describe(builder);
    let mut parts = Vec::new();
    for chunk in plan.chunks() {
        let partition = plan.partition(chunk.len());
        let indices = indices.slice(1, chunk)?;
        let candidates = look_up(builder, lookup, &partition, table, &indices)?;
        parts.push(if candidates.shape()[ROW] == 1 {
            candidates.reshape(&[groups, indices.shape()[1], width])?
        } else {
            choose(builder, lookup, &partition, &candidates, &indices)?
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
        move |blocks, site, target| lookup.estimate(target, lookup::sizes(&blocks[site])),
        move |blocks, site, memory| {
            let table = memory.input_bytes(0);
            let indices = memory.load::<i64>(1);
            let len = blocks[site][COLUMN].len() * size;
            lookup::for_each_hit(&lookup, &blocks[site], &indices, |value, row| {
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

/// Where rows are split, one tile has the answer to each index. The exchange cannot know which, so all
/// of them send theirs.
fn choose(
    builder: &mut ProgramBuilder,
    lookup: Lookup,
    partition: &Partition,
    candidates: &Tensor,
    indices: &Tensor,
) -> Result<Tensor> {
    let row_cuts = partition.cuts[ROW].clone();
    let size = lookup.dtype.host_bytes();
    let choices = row_cuts.len() - 1;
    let planned = builder.plan(("choose", lookup, &partition.cuts), || {
        let axes = [GROUP, INDEX, COLUMN].map(|dim| (dim, partition.cuts[dim].clone()));
        let spread = partition.spread_over(&axes, lookup::whole_rows(&lookup));
        let blocks: Vec<_> = spread.blocks().collect();
        let of_candidates = blocks
            .iter()
            .map(|(tile, b)| (*tile, vec![b[0].clone(), 0..choices, b[1].clone(), b[2].clone()]));
        let of_indices = blocks.iter().map(|(tile, block)| (*tile, block[..2].to_vec()));
        let wanted = [boxes(candidates.shape(), of_candidates), boxes(indices.shape(), of_indices)];
        let blocks: Vec<_> = blocks.into_iter().map(|(_, block)| block).collect();
        Ok((spread.mapping(), wanted.map(|regions| Arc::new(regions.disjoint())), Arc::new(blocks)))
    })?;
    let (mapping, [of_candidates, of_indices], blocks) = (*planned).clone();
    let output = builder.allocate("gathered rows", lookup.dtype, &mapping);
    let operands =
        vec![Operand::regions(candidates, of_candidates), Operand::regions(indices, of_indices)];
    let kernel = Kernel::new(
        blocks,
        |blocks, site, target| map::estimate(target, volume(&blocks[site]), SELECT_ISSUES),
        move |blocks, site, memory| {
            let count = blocks[site][1].len();
            let len = blocks[site][2].len() * size;
            let candidates = memory.input_bytes(0);
            let indices = memory.load::<i64>(1);
            for (at, (&index, answer)) in
                indices.iter().zip(memory.output_bytes(0).chunks_mut(len)).enumerate()
            {
                let row = lookup.row(index)?;
                let holder = row_cuts.partition_point(|&cut| cut <= row) - 1;
                let candidate = (at / count * choices + holder) * count + at % count;
                answer.copy_from_slice(&candidates[candidate * len..][..len]);
            }
            Ok(())
        },
    );
    builder.compute(
        "keep the answer of the tile that held the row",
        mapping.footprint().tiles(),
        operands,
        &[&output],
        kernel,
    );
    Ok(output)
}
