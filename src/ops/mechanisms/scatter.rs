//! Writing rows of a table at indices that are known only at run time.

use std::borrow::Cow;
use std::sync::Arc;

use super::expr::{Binary, Expr};
use super::lookup::{self, Access, COLUMN, GROUP, INDEX, Lookup};
use super::map::map_into;
use super::reduce::{Combine, reduce};
use crate::error::{Result, ensure};
use crate::ops::op::filled;
use crate::program::ProgramBuilder;
use crate::tensor::number::{Number, with_number};
use crate::tensor::{Mapping, Tensor, TensorType};
use crate::tiles::Kernel;

pub(crate) fn access(has_base: bool, combine: Option<Binary>) -> Access {
    if !has_base && combine == Some(Binary::Add) { Access::Accumulate } else { Access::Write }
}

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
    let (groups, width, dtype) = (updates.shape()[0], updates.shape()[2], updates.dtype());
    let shape = [groups, rows, width];
    if updates.len() == 0 {
        return base
            .cloned()
            .map_or_else(|| filled(builder, &TensorType::new(dtype, shape), 0.0), Ok);
    }
    ensure!(rows > 0, "there is nowhere to scatter to in an empty axis");
    let lookup = Lookup {
        groups,
        rows,
        indices: indices.shape()[1],
        width,
        dtype,
        access: access(base.is_some(), combine),
    };
    let plan = lookup.plan(builder)?;
    plan.describe(builder);
    // One table for each share of the indices.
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
    for chunk in plan.chunks() {
        let partition = plan.partition(chunk.len());
        let operands = vec![
            lookup::operand(&indices.narrow(1, chunk.clone())?, &partition, &[GROUP, INDEX]),
            lookup::operand(&updates.narrow(1, chunk)?, &partition, &[GROUP, INDEX, COLUMN]),
        ];
        let kernel = Kernel::new(
            Arc::new(partition.blocks()),
            move |blocks, site, target| lookup.estimate(target, lookup::sizes(&blocks[site])),
            move |blocks, site, memory| {
                with_number!(dtype, N => {
                    let (mut table, updates): (_, Cow<'_, [N]>) = (memory.current::<N>(0), memory.load(1));
                    let width = blocks[site][COLUMN].len();
                    lookup::for_each_hit(&lookup, &blocks[site], &memory.load(0), |value, row| {
                        let pairs = table[row..][..width].iter_mut().zip(&updates[value..]);
                        pairs.for_each(|(old, &new)| *old = combined(combine, *old, new));
                    })?;
                    memory.store(0, &table);
                });
                Ok(())
            },
        );
        builder.compute(
            "update the rows that each tile holds",
            &partition.tiles(),
            operands,
            &[&tables],
            kernel,
        );
    }
    if copies > 1 { reduce(builder, &tables, &[INDEX], Combine::Sum, dtype)? } else { tables }
        .reshape(&shape)
}

#[inline]
fn combined<N: Number>(combine: Option<Binary>, old: N, new: N) -> N {
    match combine {
        None => new,
        Some(Binary::Mul) => old.times(new),
        Some(Binary::Max) => old.greater(new),
        Some(Binary::Min) => old.lesser(new),
        Some(_) => old.plus(new),
    }
}
