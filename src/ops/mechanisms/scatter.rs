//! Writing rows of a table at indices that are known only at run time.

use std::sync::Arc;

use super::expr::{Binary, Expr, inputs};
use super::gather::gather;
use super::iota::iota;
use super::lookup::{self, Access, COLUMN, GROUP, INDEX, Lookup, ROW, TiledLookup};
use super::map::{map, map_into};
use super::partition::{Partition, volume};
use super::reduce::{Combine, combine_estimate, reduce};
use crate::error::{Result, ensure, unsupported};
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::number::{Number, with_number};

use crate::tensor::{DType, Mapping, RegionsBuilder, Tensor, TensorType};
use crate::tiles::Kernel;

/// A copy of `base`, or zeros, of `[groups, rows, width]`, with `updates` of `[groups, count, width]`
/// at `indices` of `[groups, count]`. They are applied in order, so with no `combine` the last wins.
pub(crate) fn scatter(
    builder: &mut ProgramBuilder,
    base: Option<&Tensor>,
    rows: usize,
    indices: &Tensor,
    updates: &Tensor,
    combine: Option<Binary>,
) -> Result<Tensor> {
    let groups = updates.shape()[0];
    let width = updates.shape()[2];
    let dtype = updates.dtype();
    let shape = [groups, rows, width];
    if updates.len() == 0 {
        return match base {
            Some(base) => Ok(base.clone()),
            None => builder.filled(&TensorType::new(dtype, shape), 0.0),
        };
    }
    ensure!(rows > 0, "there is nowhere to scatter to in an empty axis");
    let access = match combine {
        Some(Binary::Add | Binary::Max) if base.is_none() => Access::Accumulate,
        Some(_) => Access::Update,
        None => Access::Write,
    };
    let lookup = Lookup { groups, rows, indices: indices.shape()[1], width, dtype, access };
    let plan = lookup.divided(builder.site(), None)?;
    scatter_by(builder, &plan, base, [indices, updates], combine)
}

/// Adds `scale` times `updates` to the rows of `table` that `indices` name, in place. Shapes are as for
/// [`scatter`], and `variable` is the table as it is stored, which `undo` gives of a view like `table`.
pub(crate) fn add_to_rows(
    builder: &mut ProgramBuilder,
    table: &Tensor,
    variable: &Tensor,
    undo: impl Fn(&Tensor) -> Result<Tensor>,
    [indices, updates]: [&Tensor; 2],
    scale: f64,
) -> Result<()> {
    let [groups, rows, width] = std::array::from_fn(|axis| table.shape()[axis]);
    let count = indices.shape()[1];
    let dtype = table.dtype();
    let lookup = Lookup { groups, rows, indices: count, width, dtype, access: Access::Accumulate };
    if lookup.is_empty() {
        return Ok(());
    }
    let plan = lookup.divided_in_place(builder.site())?;
    let add = Some(Binary::Add);
    if plan.shares_indices() {
        let sums = scatter_by(builder, &plan, None, [indices, updates], add)?;
        let [old, sum] = inputs();
        let read = [variable, &undo(&sums)?];
        return map_into(builder, "update the table in place", old + sum * scale, &read, variable);
    }
    plan.describe(builder);
    let own = builder.arranged("bring the table to its tiles", table, &plan.table_mapping())?;
    update(builder, &plan, &own, [indices, updates], add, Some(scale))?;
    if own.vars() != table.vars() {
        builder.copy_all("put the table back", &[(&undo(&own)?, variable)])?;
    }
    Ok(())
}

fn scatter_by(
    builder: &mut ProgramBuilder,
    plan: &TiledLookup,
    base: Option<&Tensor>,
    operands: [&Tensor; 2],
    combine: Option<Binary>,
) -> Result<Tensor> {
    let lookup = plan.lookup;
    let shape = [lookup.groups, lookup.rows, lookup.width];
    let dtype = lookup.dtype;
    plan.describe(builder);
    // There is one table for each share of the indices.
    let whole = plan.partition(lookup.indices);
    let mut cuts = whole.cuts.clone();
    cuts[INDEX] = (0..cuts[INDEX].len()).collect();
    let copies = cuts[INDEX].len() - 1;
    let stored = if copies > 1 { Combine::Sum.partial_type(dtype) } else { dtype };
    let tables = builder.allocate("the table", stored, &Mapping::grid(&cuts, whole.tiles()));
    match base {
        Some(base) => builder.copy_all("copy the table", &[(base, &tables.reshape(&shape)?)])?,
        None => map_into(builder, "zero the table", Expr::Constant(0.0), &[], &tables)?,
    }
    update(builder, plan, &tables, operands, combine, None)?;
    let across = if combine == Some(Binary::Max) { Combine::Max } else { Combine::Sum };
    if copies == 1 {
        tables.reshape(&shape)
    } else if lookup.rows / whole.counts()[ROW] >= copies {
        Ok(combine_tables(builder, lookup, &whole, &tables, across))
    } else {
        reduce(builder, &tables, &[INDEX], across, dtype)?.reshape(&shape)
    }
}

/// The tiles that have a copy of one block each combine some of its rows.
fn combine_tables(
    builder: &mut ProgramBuilder,
    lookup: Lookup,
    partition: &Partition,
    tables: &Tensor,
    combine: Combine,
) -> Tensor {
    let axes = [GROUP, ROW, COLUMN].map(|dim| (dim, partition.cuts[dim].clone()));
    let spread = partition.spread_over(&axes, lookup::whole_rows(&lookup));
    let (tiles, blocks): (Vec<_>, Vec<_>) = spread.blocks().unzip();
    let copies = tables.shape()[INDEX];
    let stored = tables.dtype();
    let output = builder.allocate("the table", lookup.dtype, &spread.mapping());
    // With the copies outermost, each arrives in one piece.
    let mut regions = RegionsBuilder::default();
    for (&tile, block) in tiles.iter().zip(&blocks) {
        for copy in 0..copies {
            let part = [block[0].clone(), block[1].clone(), copy..copy + 1, block[2].clone()];
            regions.block(tables.shape(), &part);
        }
        regions.give_to(tile);
    }
    let operand = Operand::regions(tables, Arc::new(regions.disjoint()));
    let kernel = Kernel::new(
        Arc::new(blocks),
        move |blocks, site, target| combine_estimate(target, volume(&blocks[site]), copies, stored),
        move |blocks, site, memory| {
            with_number!(stored, N => {
                let mut results = vec![combine.identity::<N>(); volume(&blocks[site])];
                for copy in memory.load::<N>(0).chunks(results.len()) {
                    for (result, &partial) in results.iter_mut().zip(copy) {
                        *result = combine.apply(*result, partial);
                    }
                }
                memory.store(0, &results);
            });
            Ok(())
        },
    );
    builder.compute("combine the tiles' tables", &tiles, vec![operand], &[&output], kernel);
    output
}

/// Applies the updates, times any `scale`, to a variable of which each of the plan's tiles has its block.
fn update(
    builder: &mut ProgramBuilder,
    plan: &TiledLookup,
    tables: &Tensor,
    [indices, updates]: [&Tensor; 2],
    combine: Option<Binary>,
    scale: Option<f64>,
) -> Result<()> {
    let lookup = plan.lookup;
    for chunk in plan.chunks() {
        let partition = plan.partition(chunk.len());
        let operands = vec![
            lookup::operand(
                builder,
                &indices.slice(1, chunk.clone())?,
                &partition,
                &[GROUP, INDEX],
            )?,
            lookup::operand(
                builder,
                &updates.slice(1, chunk)?,
                &partition,
                &[GROUP, INDEX, COLUMN],
            )?,
        ];
        let kernel = Kernel::new(
            Arc::new(partition.blocks()),
            move |blocks, site, target| lookup.estimate(target, lookup::sizes(&blocks[site])),
            move |blocks, site, memory| {
                with_number!(lookup.dtype, N => {
                    let scaled = |new: N| scale.map_or(new, |scale| new.times(N::from_f64(scale)));
                    let indices = memory.load(0);
                    let updates = memory.load::<N>(1);
                    let width = blocks[site][COLUMN].len();
                    memory.update(0, |table: &mut [N]| {
                        lookup::for_each_hit(&lookup, &blocks[site], &indices, |value, row| {
                            for (old, &new) in table[row..][..width].iter_mut().zip(&updates[value..]) {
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

/// As [`scatter`] onto `base`, but with the indices shared out among the tiles, so that each looks at
/// fewer. An overwrite has no order across tiles, so it first finds the last update of each row.
pub(crate) fn scatter_split(
    builder: &mut ProgramBuilder,
    base: &Tensor,
    indices: &Tensor,
    updates: &Tensor,
    combine: Option<Binary>,
) -> Result<Tensor> {
    let [a, b, c] = inputs();
    let rows = base.shape()[1];
    let dtype = base.dtype();
    if updates.len() == 0 {
        return Ok(base.clone());
    }
    if combine.is_some() {
        if combine != Some(Binary::Add) {
            return Err(unsupported!(
                "the algorithm `split` can overwrite or add, but no other reduction"
            ));
        }
        let sums = scatter(builder, None, rows, indices, updates, combine)?;
        return map(builder, "add the table", a + b, &[&sums, base], dtype);
    }
    let mapping =
        Mapping::linear(&TensorType::new(DType::I32, [indices.shape()[1], 1]), builder.tiles());
    let numbers = iota(builder, DType::I32, &mapping, 1.0, 1.0)
        .broadcast(&[indices.shape(), &[1]].concat())?;
    let last = scatter(builder, None, rows, indices, &numbers, Some(Binary::Max))?;
    let places = map(builder, "count the updates from 0", &a - 1.0, &[&last], DType::I32)?;
    let written = gather(builder, updates, &places.reshape(&base.shape()[..2])?, None)?;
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
