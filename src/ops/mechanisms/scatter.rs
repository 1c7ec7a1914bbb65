//! Writing rows of a table at indices that are known only at run time.

use std::sync::Arc;

use super::arrangement::Arrangement;
use super::expr::{Binary, Expr, inputs};
use super::gather::gather;
use super::iota::iota;
use super::lookup::{self, Access, COLUMN, GROUP, INDEX, Lookup, ROW, Sizes, TiledLookup};
use super::map::{map, map_into};
use super::partition::volume;
use super::planner::Split;
use super::reduce::{Combine, reduce};
use crate::error::{Result, ensure};
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::number::{Number, with_number};
use crate::tensor::{DType, Mapping, RegionsBuilder, Tensor, TensorType};
use crate::tiles::Kernel;

/// Partials are combined by whole rows, unless a block has over this many shares for each of its rows and
/// so would leave most of its tiles idle (assumed).
const MAX_SHARES_A_ROW: usize = 4;

/// What a scatter does to a table `[groups, rows, width]`.
#[derive(Clone, Copy)]
pub(crate) struct Updates<'a> {
    /// The rows, as `[groups, count]`.
    pub(crate) indices: &'a Tensor,
    /// What goes to them, as `[groups, count, width]`.
    pub(crate) values: &'a Tensor,
    /// With none, the last update of a row wins.
    pub(crate) combine: Option<Binary>,
}

/// A copy of `base`, or zeros, with the updates applied.
pub(crate) fn scatter(
    builder: &mut ProgramBuilder,
    lookup: Lookup,
    base: Option<&Tensor>,
    updates: Updates<'_>,
    split: Option<&Split>,
) -> Result<Tensor> {
    let Lookup { groups, rows, width, dtype, .. } = lookup;
    if updates.values.len() == 0 {
        return match base {
            Some(base) => Ok(base.clone()),
            None => builder.filled(&TensorType::new(dtype, [groups, rows, width]), 0.0),
        };
    }
    ensure!(rows > 0, "there is nowhere to scatter to in an empty axis");
    let plan = lookup.divided(builder.site(), split)?;
    let table = builder.allocate("the table", dtype, &plan.table_mapping());
    match base {
        Some(base) => builder.copy_all("copy the table", &[(base, &table)])?,
        None => map_into(builder, "zero the table", Expr::Constant(0.0), &[], &table)?,
    }
    plan.describe(builder);
    // As in PopTorch, updates are summed apart from the data and then added to it.
    let is_summed_apart = base.is_some() && lookup.access == Access::Accumulate;
    if plan.shares() == 1 && !is_summed_apart {
        update(builder, &plan, &table, updates, None)?;
    } else {
        let [old, new] = inputs();
        let totals = totals(builder, &plan, updates)?;
        let merged = old.with(updates.combine.expect("overwrites are not shared out"), new);
        map_into(builder, "update the table in place", merged, &[&table, &totals], &table)?;
    }
    Ok(table)
}

/// Adds `scale` times the `values` to the rows that `indices` name, in place. The table is a `variable`
/// as it is seen under `arrangement`.
pub(crate) fn add_to_rows(
    builder: &mut ProgramBuilder,
    lookup: Lookup,
    variable: &Tensor,
    arrangement: &Arrangement,
    [indices, values]: [&Tensor; 2],
    scale: f64,
) -> Result<()> {
    if lookup.is_empty() {
        return Ok(());
    }
    let updates = Updates { indices, values, combine: Some(Binary::Add) };
    let table = arrangement.apply(variable)?;
    let plan = match TiledLookup::following(lookup, &table, builder.site())? {
        Some(plan) => plan,
        None => lookup.divided_in_place(builder.site())?,
    };
    plan.describe(builder);
    if plan.shares() > 1 {
        let [old, sum] = inputs();
        let read = [variable, &arrangement.undo(&totals(builder, &plan, updates)?)?];
        return map_into(builder, "update the table in place", old + sum * scale, &read, variable);
    }
    let own = builder.arranged("bring the table to its tiles", &table, &plan.table_mapping())?;
    update(builder, &plan, &own, updates, Some(scale))?;
    if own.vars() != table.vars() {
        builder.copy_all("put the table back", &[(&arrangement.undo(&own)?, variable)])?;
    }
    Ok(())
}

/// The sum or the maximum of each row's updates. Each share of the indices goes into a zeroed table of its
/// own.
fn totals(
    builder: &mut ProgramBuilder,
    plan: &TiledLookup,
    updates: Updates<'_>,
) -> Result<Tensor> {
    let Lookup { groups, rows, indices, width, dtype, .. } = plan.lookup;
    let partition = plan.partition(indices);
    let mut cuts = partition.cuts.clone();
    cuts[INDEX] = (0..=plan.shares()).collect();
    let across = if updates.combine == Some(Binary::Max) { Combine::Max } else { Combine::Sum };
    let stored = if plan.shares() > 1 { across.partial_type(dtype) } else { dtype };
    let partials = builder.allocate("partials", stored, &Mapping::grid(&cuts, partition.tiles()));
    map_into(builder, "zero the partials", Expr::Constant(0.0), &[], &partials)?;
    update(builder, plan, &partials, updates, None)?;
    let block_rows = rows / partition.counts()[ROW];
    if plan.shares() == 1 {
        partials.reshape(&[groups, rows, width])
    } else if plan.shares() <= MAX_SHARES_A_ROW * block_rows {
        Ok(combine_partials(builder, plan, &partials, across))
    } else {
        reduce(builder, &partials, &[INDEX], across, stored)?.reshape(&[groups, rows, width])
    }
}

/// The tiles that have partials of one block each combine some of its rows.
fn combine_partials(
    builder: &mut ProgramBuilder,
    plan: &TiledLookup,
    partials: &Tensor,
    combine: Combine,
) -> Tensor {
    let spread = plan.table_spread();
    let (tiles, blocks): (Vec<_>, Vec<_>) = spread.blocks().unzip();
    let shares = plan.shares();
    let dtype = partials.dtype();
    let output = builder.allocate("the totals", dtype, &spread.mapping());
    // With the shares outermost, each arrives in one piece.
    let mut regions = RegionsBuilder::default();
    for (&tile, block) in tiles.iter().zip(&blocks) {
        for share in 0..shares {
            let part = [block[0].clone(), block[1].clone(), share..share + 1, block[2].clone()];
            regions.block(partials.shape(), &part);
        }
        regions.give_to(tile);
    }
    let operand = Operand::regions(partials, Arc::new(regions.disjoint()));
    let kernel = Kernel::new(
        Arc::new(blocks),
        move |blocks, site, target| {
            lookup::partials_estimate(target, shares * volume(&blocks[site]), dtype)
        },
        move |blocks, site, memory| {
            with_number!(dtype, N => {
                let mut results = vec![combine.identity::<N>(); volume(&blocks[site])];
                for share in memory.load::<N>(0).chunks(results.len()) {
                    for (result, &partial) in results.iter_mut().zip(share) {
                        *result = combine.apply(*result, partial);
                    }
                }
                memory.store(0, &results);
            });
            Ok(())
        },
    );
    builder.compute("combine the tiles' partials", &tiles, vec![operand], &[&output], kernel);
    output
}

/// Applies the updates, times any `scale`, to a variable of which each of the plan's tiles has its block.
fn update(
    builder: &mut ProgramBuilder,
    plan: &TiledLookup,
    tables: &Tensor,
    Updates { indices, values, combine }: Updates<'_>,
    scale: Option<f64>,
) -> Result<()> {
    let lookup = plan.lookup;
    for chunk in plan.chunks() {
        let partition = plan.partition(chunk.len());
        let indices = indices.slice(1, chunk.clone())?;
        let values = values.slice(1, chunk)?;
        let operands = vec![
            lookup::operand(builder, &indices, &partition, &[GROUP, INDEX])?,
            lookup::operand(builder, &values, &partition, &[GROUP, INDEX, COLUMN])?,
        ];
        let kernel = Kernel::new(
            Arc::new(partition.blocks()),
            move |blocks, site, target| lookup.estimate(target, &Sizes::of(&blocks[site])),
            move |blocks, site, memory| {
                with_number!(lookup.dtype, N => {
                    let scaled = |new: N| scale.map_or(new, |scale| new.times(N::from_f64(scale)));
                    let indices = memory.load(0);
                    let values = memory.load::<N>(1);
                    let width = blocks[site][COLUMN].len();
                    memory.update(0, |table: &mut [N]| {
                        lookup.for_each_hit(&blocks[site], &indices, |value, row| {
                            for (old, &new) in table[row..][..width].iter_mut().zip(&values[value..]) {
                                *old = combined(combine, *old, scaled(new));
                            }
                        })
                    })
                })
            },
        );
        builder.compute(
            "update the rows that each tile holds",
            &partition.tiles(),
            operands,
            &[tables],
            kernel,
        );
    }
    Ok(())
}

/// Overwrites rows of a copy of `base` as [`scatter`] does, but with the indices shared out among the
/// tiles, so that each looks at fewer. Tiles have no order, so it first finds the last update of each row.
pub(crate) fn overwrite_in_parallel(
    builder: &mut ProgramBuilder,
    base: &Tensor,
    indices: &Tensor,
    values: &Tensor,
) -> Result<Tensor> {
    if values.len() == 0 {
        return Ok(base.clone());
    }
    let [a, b, c] = inputs();
    let [groups, rows] = [0, 1].map(|axis| base.shape()[axis]);
    let count = indices.shape()[1];
    let dtype = base.dtype();
    let mapping = Mapping::linear(&TensorType::new(DType::I32, [count, 1]), builder.tiles());
    let numbers = iota(builder, DType::I32, &mapping, 1.0, 1.0).broadcast(&[groups, count, 1])?;
    let numbered = Updates { indices, values: &numbers, combine: Some(Binary::Max) };
    // The numbers are positive, so their maxima may start from zeros.
    let numbering = Lookup::new(&[groups, rows, 1], count, DType::I32, Access::Accumulate);
    let last = scatter(builder, numbering, None, numbered, None)?;
    let places = map(builder, "count the updates from 0", &a - 1.0, &[&last], DType::I32)?;
    let reading = Lookup::new(values.shape(), rows, dtype, Access::Read);
    let written = gather(builder, reading, values, &places.reshape(&[groups, rows])?, None)?;
    let is_written =
        map(builder, "find the rows with an update", Expr::Input(0), &[&last], DType::Bool)?;
    map(builder, "keep the other rows", a.select(b, c), &[&is_written, &written, base], dtype)
}

#[inline]
pub(super) fn combined<N: Number>(combine: Option<Binary>, old: N, new: N) -> N {
    match combine {
        None => new,
        Some(Binary::Mul) => old.times(new),
        Some(Binary::Max) => old.greater(new),
        Some(Binary::Min) => old.lesser(new),
        Some(_) => old.plus(new),
    }
}
