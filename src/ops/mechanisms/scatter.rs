//! Writing rows of a table at indices that are known only at run time.

use std::sync::Arc;

use super::cut::Window;
use super::expr::{Binary, Expr, inputs};
use super::gather::gather;
use super::iota::iota;
use super::lookup::{self, Access, COLUMN, GROUP, INDEX, Lookup};
use super::map::{map, map_into};
use super::reduce::{Combine, reduce};
use crate::error::{Result, ensure, unsupported};
use crate::program::ProgramBuilder;
use crate::tensor::number::{Number, with_number};
use crate::tensor::shape::inverse;
use crate::tensor::{Array, DType, Mapping, Tensor, TensorType};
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
    let (groups, width, dtype) = (updates.shape()[0], updates.shape()[2], updates.dtype());
    let shape = [groups, rows, width];
    if updates.len() == 0 {
        return base
            .cloned()
            .map_or_else(|| builder.filled(&TensorType::new(dtype, shape), 0.0), Ok);
    }
    ensure!(rows > 0, "there is nowhere to scatter to in an empty axis");
    let across = match combine {
        Some(Binary::Add) if base.is_none() => Some(Combine::Sum),
        Some(Binary::Max) if base.is_none() => Some(Combine::Max),
        _ => None,
    };
    let access = match (across, combine) {
        (Some(_), _) => Access::Accumulate,
        (None, Some(_)) => Access::Update,
        (None, None) => Access::Write,
    };
    let lookup = Lookup { groups, rows, indices: indices.shape()[1], width, dtype, access };
    let plan = lookup.divided(builder.site(), None)?;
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
            lookup::operand(&indices.slice(1, chunk.clone())?, &partition, &[GROUP, INDEX]),
            lookup::operand(&updates.slice(1, chunk)?, &partition, &[GROUP, INDEX, COLUMN]),
        ];
        let kernel = Kernel::new(
            Arc::new(partition.blocks()),
            move |blocks, site, target| lookup.estimate(target, lookup::sizes(&blocks[site])),
            move |blocks, site, memory| {
                with_number!(dtype, N => {
                    let (indices, updates) = (memory.load(0), memory.load::<N>(1));
                    let width = blocks[site][COLUMN].len();
                    memory.update(0, |table: &mut [N]| {
                        lookup::for_each_hit(&lookup, &blocks[site], &indices, |value, row| {
                            let pairs = table[row..][..width].iter_mut().zip(&updates[value..]);
                            pairs.for_each(|(old, &new)| *old = combined(combine, *old, new));
                        })
                    })
                })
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
    match across.filter(|_| copies > 1) {
        Some(across) => reduce(builder, &tables, &[INDEX], across, dtype)?.reshape(&shape),
        None => tables.reshape(&shape),
    }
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
    let ([a, b, c], rows, dtype) = (inputs(), base.shape()[1], base.dtype());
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

/// The gradient of [`side_by_side`](super::cut::side_by_side) along an axis of `size`: each position of
/// `dy` is added to the one that it shows.
pub(crate) fn sum_shown(
    builder: &mut ProgramBuilder,
    dy: &Tensor,
    windows: &[Window],
    size: usize,
) -> Result<Tensor> {
    let (axis, windows) = (windows[0].axis, windows.to_vec());
    let (len, order) = (
        dy.shape()[axis],
        Vec::from_iter([axis].into_iter().chain((0..dy.rank()).filter(|&a| a != axis))),
    );
    let mapping = Mapping::linear(&TensorType::new(DType::I32, [1, len]), builder.tiles());
    let shown = builder.constant("the positions that are shown", DType::I32, &mapping, move || {
        let positions = |&w: &Window| (0..w.count as i64).map(move |i| w.first as i64 + i * w.step);
        let positions: Vec<i64> = windows.iter().flat_map(positions).collect();
        Array::from_numbers(DType::I32, &[1, len], &positions)
            .expect("an axis is within the limits")
    });
    let dy = dy.permute(&order)?;
    let rows = dy.reshape(&[1, len, dy.len() / len])?;
    let sums = scatter(builder, None, size, &shown, &rows, Some(Binary::Add))?;
    sums.reshape(&[&[size], &dy.shape()[1..]].concat())?.permute(&inverse(&order))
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
