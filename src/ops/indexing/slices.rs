//! Gather and GatherND, in which an index picks a whole slice.

use super::{Arrangement, indices};
use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::mechanisms::expr::{Binary, Expr};
use crate::ops::mechanisms::gather;
use crate::ops::mechanisms::lookup::{Access, Lookup, Plan};
use crate::ops::mechanisms::map::map;
use crate::ops::mechanisms::scatter::scatter;
use crate::ops::op::{Domain, Op, Value};
use crate::ops::views::slice::{Window, sliced};
use crate::program::ProgramBuilder;
use crate::tensor::shape::strides;
use crate::tensor::{DType, Tensor, TensorType};

pub(crate) fn gather(args: &mut Args<'_>) -> Result<Op> {
    let (x, at) = (args.input(0)?, indices(args, 1)?);
    let axis = args.axis(0, x.rank())?;
    let (rows, shape) =
        (x.shape()[axis], [&x.shape()[..axis], at.shape(), &x.shape()[axis + 1..]].concat());
    if let Some(&[index]) = args.literal(&at).map(|at| at.numbers::<i64>()).as_deref() {
        ensure!(
            (-(rows as i64)..rows as i64).contains(&index),
            "the index {index} is out of range for an axis of {rows}"
        );
        return sliced(
            &x,
            vec![Window::span(axis, index.rem_euclid(rows as i64) as usize, 1)],
            Some(shape),
        );
    }
    crate::tensor::shape::checked_len(&shape)?;
    let around = |shape: &[usize], len: usize| {
        let others = (0..axis).chain(axis + len..shape.len()).collect();
        Arrangement::new(shape, &[Vec::new(), (axis..axis + len).collect(), others])
    };
    let (table, output) = (around(x.shape(), 1), around(&shape, at.rank()));
    let at = at.seen_as([1, at.kind.len()]);
    Ok(gathered(&x, &at, vec![rows], table, output, shape))
}

pub(crate) fn gather_nd(args: &mut Args<'_>) -> Result<Op> {
    let (x, at, batch) = (args.input(0)?, indices(args, 1)?, args.int("batch_dims")?.unwrap_or(0));
    ensure!(
        (0..x.rank().min(at.rank()) as i64).contains(&batch),
        "`batch_dims` is {batch}, for {} and {}",
        x.kind,
        at.kind
    );
    let (batch, last) = (batch as usize, at.rank() - 1);
    let end = batch + at.shape()[last];
    ensure!(
        batch < end && end <= x.rank() && x.shape()[..batch] == at.shape()[..batch],
        "the indices {} do not address {} with {batch} batch axes",
        at.kind,
        x.kind
    );
    let shape = [&at.shape()[..last], &x.shape()[end..]].concat();
    crate::tensor::shape::checked_len(&shape)?;
    let in_three = |shape: &[usize], end: usize| {
        Arrangement::new(
            shape,
            &[(0..batch).collect(), (batch..end).collect(), (end..shape.len()).collect()],
        )
    };
    let (table, output) = (in_three(x.shape(), end), in_three(&shape, last));
    let coordinates = (end - batch > 1).then_some(end - batch);
    let at = at.seen_as(
        [output.merged[0], output.merged[1]].into_iter().chain(coordinates).collect::<Vec<_>>(),
    );
    Ok(gathered(&x, &at, x.shape()[batch..end].to_vec(), table, output, shape))
}

/// `at` is `[groups, count]`, with a third axis of coordinates if several `sizes` make up the rows.
fn gathered(
    x: &Value,
    at: &Value,
    sizes: Vec<usize>,
    table: Arrangement,
    output: Arrangement,
    shape: Vec<usize>,
) -> Op {
    let [groups, rows, width] = std::array::from_fn(|axis| table.merged[axis]);
    let lookup = Lookup {
        groups,
        rows,
        indices: at.shape()[1],
        width,
        dtype: x.dtype(),
        access: Access::Read,
    };
    let forward = (sizes.clone(), table.clone(), output.clone());
    let mut op = Op::simple(&[x, at], TensorType::new(x.dtype(), shape), move |builder, inputs| {
        let (sizes, table, output) = &forward;
        let rows = row_numbers(builder, &inputs[1], sizes)?;
        output.undo(&gather::gather(builder, &table.apply(&inputs[0])?, &rows)?)
    });
    op = table.create(op, 0, lookup, Plan::table_mapping);
    if sizes.len() == 1 {
        op = Arrangement::new(at.shape(), &[vec![0], vec![1]]).create(
            op,
            1,
            lookup,
            Plan::index_mapping,
        );
    }
    let (kind, at, narrowest) =
        (x.kind.clone(), at.clone(), sizes.iter().copied().min().unwrap_or(1));
    op.domain(0, Domain::OfOutput).domain(1, Domain::Below(narrowest)).gradient(
        move |backward, _| {
            let (sizes, table, output) = (sizes.clone(), table.clone(), output.clone());
            Ok(backward.emit(Op::simple(
                &[&at, &backward.dy()],
                kind.clone(),
                move |builder, inputs| {
                    let at = row_numbers(builder, &inputs[0], &sizes)?;
                    table.undo(&scatter(
                        builder,
                        None,
                        rows,
                        &at,
                        &output.apply(&inputs[1])?,
                        Some(Binary::Add),
                    )?)
                },
            )))
        },
    )
}

/// Turns coordinates into row numbers. One that is out of range gives a number past the last row.
fn row_numbers(builder: &mut ProgramBuilder, at: &Tensor, sizes: &[usize]) -> Result<Tensor> {
    if sizes.len() == 1 {
        return Ok(at.clone());
    }
    let (mut terms, mut checks, mut coordinates) = (Vec::new(), Vec::new(), Vec::new());
    for (axis, (&size, stride)) in sizes.iter().zip(strides(sizes)).enumerate() {
        let (given, size) = (Expr::Input(axis), size as f64);
        terms.push(given.with(Binary::Less, 0.0).select(&given + size, &given) * stride as f64);
        checks.extend([given.with(Binary::GreaterOrEqual, -size), given.with(Binary::Less, size)]);
        coordinates.push(at.slice(2, axis..axis + 1)?.reshape(&at.shape()[..2])?);
    }
    let row = Expr::fold(Binary::And, &checks)
        .select(Expr::fold(Binary::Add, &terms), sizes.iter().product::<usize>() as f64);
    map(builder, "number the rows", row, &coordinates.iter().collect::<Vec<_>>(), DType::I32)
}
