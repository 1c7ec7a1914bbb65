//! ScatterND, in which an index names a whole slice.

use super::fixed::{FixedRows, rows_at};
use super::numbering::RowNumbers;
use super::reduction::Reduction;
use super::scatter_elements::scattered_slices;
use crate::error::{Result, ensure};
use crate::ops::args::{Args, check_same_type};
use crate::ops::constants::filled;
use crate::ops::operator::apply;
use crate::ops::value::Value;
use crate::tensor::{DType, TensorType};

pub(crate) fn scatter_nd(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let at = args.integers(1)?;
    let updates = args.input(2)?;
    check_same_type(&[&x, &updates])?;
    let reduction = Reduction::read(args)?;
    ensure!(
        at.shape().last().is_some_and(|&depth| depth <= x.rank()),
        "the indices {} do not address {}",
        at.kind,
        x.kind
    );
    let listed = &at.shape()[..at.rank() - 1];
    let depth = at.shape()[at.rank() - 1];
    let (sizes, slice) = x.shape().split_at(depth);
    let expected = [listed, slice].concat();
    ensure!(
        updates.shape() == expected,
        "the updates must have the shape {expected:?}, and are {}",
        updates.kind
    );
    if depth > 0
        && let Some(coordinates) = args.known(&at)
    {
        let rows = FixedRows::over(x.shape(), 0..depth, listed, rows_at(&coordinates, sizes)?);
        return rows.scattered(args, [&x, &updates], reduction);
    }
    let [count, rows, width] = [listed, sizes, slice].map(|sizes| sizes.iter().product());
    let at = match depth {
        0 => filled(args, &TensorType::new(DType::I32, [1, count]), 0.0)?,
        1 => at.seen_as([1, count]),
        _ => apply(args, RowNumbers { sizes: sizes.to_vec() }, &[&at.seen_as([1, count, depth])])?,
    };
    let table = x.seen_as([1, rows, width]);
    let updates = updates.seen_as([1, count, width]);
    Ok(scattered_slices(args, [&table, &at, &updates], reduction)?.seen_as(x.shape()))
}
