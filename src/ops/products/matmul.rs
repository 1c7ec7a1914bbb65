//! MatMul and Gemm.

use super::product::Product;
use crate::error::{Result, ensure};
use crate::ops::args::{Args, check_same_type};
use crate::ops::elementwise::converted;
use crate::ops::map::mapped;
use crate::ops::mechanisms::arrangement::Arrangement;
use crate::ops::mechanisms::contraction::Contraction;
use crate::ops::mechanisms::expr::{Binary, Expr};
use crate::ops::mechanisms::planner::Held;
use crate::ops::operator::{Net, Real, apply};
use crate::ops::value::Value;
use crate::tensor::{DType, shape};

/// Makes the operator from the arrangements of the two operands and the result.
fn product(dtype: DType, sides: [Arrangement; 3], shape: Vec<usize>) -> Product {
    let left = &sides[0].merged;
    let columns = sides[1].merged[2];
    let problem = Contraction {
        dtype,
        rows: left[0],
        groups: left[1],
        inner: left[2],
        columns,
        field: Vec::new(),
        has_channel_rows: false,
        is_lean: false,
        held: Held::Left,
        has_half_partials: None,
    };
    Product::new(problem, sides, shape)
}

pub(crate) fn matmul(args: &mut Args<'_>) -> Result<Value> {
    let a = args.numbers(0)?;
    let b = args.numbers(1)?;
    multiplied(args, &a, &b)
}

/// The matrix product, with NumPy's rules for vectors and batches.
pub(crate) fn multiplied(net: &mut dyn Net, a: &Value, b: &Value) -> Result<Value> {
    apply(net, matrix_product(check_same_type(&[a, b])?, a, b)?, &[a, b])
}

/// The same product as [`multiplied`], planned for little memory before few cycles.
pub(crate) fn leanly_multiplied(net: &mut dyn Net, a: &Value, b: &Value) -> Result<Value> {
    let mut product = matrix_product(check_same_type(&[a, b])?, a, b)?;
    product.problem.is_lean = true;
    apply(net, product, &[a, b])
}

/// The operator of [`multiplied`], working in `dtype`.
pub(crate) fn matrix_product(dtype: DType, a: &Value, b: &Value) -> Result<Product> {
    ensure!(
        a.rank() > 0 && b.rank() > 0,
        "{} and {} cannot be multiplied as matrices",
        a.kind,
        b.kind
    );
    // A vector is a matrix of one row or one column, and both get the same number of batch axes.
    let rank = a.rank().max(b.rank()).max(2);
    let padded = |shape: &[usize]| [&vec![1; rank - shape.len()], shape].concat();
    let left = padded(a.shape());
    let right = if b.rank() == 1 { padded(&[b.shape()[0], 1]) } else { padded(b.shape()) };
    let row = rank - 2;
    let column = rank - 1;
    ensure!(
        left[column] == right[row],
        "{} and {} cannot be multiplied as matrices",
        a.kind,
        b.kind
    );
    let batch = shape::broadcast(&left[..row], &right[..row])?;
    let result = [&batch[..], &[left[row], right[column]]].concat();
    shape::checked_len(&result)?;

    // A batch axis that only one operand has is more of that operand's rows or columns.
    let axes = |keep: &dyn Fn(usize) -> bool, more: &[usize]| {
        (0..row).filter(|&axis| keep(axis)).chain(more.iter().copied()).collect::<Vec<_>>()
    };
    let is_rows = |axis: usize| right[axis] == 1;
    let is_columns = |axis: usize| right[axis] != 1 && left[axis] == 1;
    let rows = axes(&is_rows, &[row]);
    let columns = axes(&is_columns, &[column]);
    let groups = axes(&|axis| !is_rows(axis) && !is_columns(axis), &[]);
    let sides = [
        Arrangement::new(&left, &[rows.clone(), groups.clone(), axes(&is_columns, &[column])]),
        Arrangement::new(&right, &[axes(&is_rows, &[row]), groups.clone(), columns.clone()]),
        Arrangement::new(&result, &[rows, groups, columns]),
    ];
    let mut shape = batch;
    if a.rank() > 1 {
        shape.push(left[row]);
    }
    if b.rank() > 1 {
        shape.push(right[column]);
    }
    Ok(product(dtype, sides, shape))
}

pub(crate) fn gemm(args: &mut Args<'_>) -> Result<Value> {
    let a = args.numbers(0)?;
    let b = args.numbers(1)?;
    let c = args.optional(2);
    let dtype = check_same_type(&[&a, &b].into_iter().chain(&c).collect::<Vec<_>>())?;
    ensure!(
        a.rank() > 0 && b.rank() == 2,
        "it takes vectors and a matrix, not {} and {}",
        a.kind,
        b.kind
    );
    if args.opset < 7 {
        args.flag("broadcast", false)?;
    }
    // Every axis but the last is more rows.
    let axes = |rank: usize, is_transposed: bool| {
        let last = rank - 1 - usize::from(is_transposed && rank > 1);
        [(0..rank).filter(|&axis| axis != last).collect::<Vec<_>>(), Vec::new(), vec![last]]
    };
    let mut is_set = |name| args.int(name).map(|flag| flag.is_some_and(|flag| flag != 0));
    let of_left = axes(a.rank(), is_set("transA")?);
    let left = Arrangement::new(a.shape(), &of_left);
    let right = Arrangement::new(b.shape(), &axes(2, is_set("transB")?));
    ensure!(
        left.merged[2] == right.merged[0],
        "{} and {} cannot be multiplied as matrices",
        a.kind,
        b.kind
    );
    let shape = [shape::pick(a.shape(), &of_left[0]), vec![right.merged[2]]].concat();
    shape::checked_len(&shape)?;
    let alpha = args.float("alpha")?.unwrap_or(1.0);
    let beta = args.float("beta")?.unwrap_or(1.0);
    if let Some(c) = &c {
        ensure!(
            shape::broadcast(c.shape(), &shape)? == shape,
            "{} cannot be broadcast to {shape:?}",
            c.kind
        );
    }
    let result = Arrangement::new(&shape, &axes(shape.len(), false));
    let plain = product(dtype, [left, right, result], shape);
    // As in BLAS, a `beta` of 0 leaves the term out even where it is not finite.
    let c = if beta == 0.0 { None } else { c };
    let has_fraction = alpha.fract() != 0.0 || (c.is_some() && beta.fract() != 0.0);
    if dtype.is_integer() && has_fraction {
        let terms = [(apply(args, plain, &[&a, &b])?, alpha)];
        return truncated_sum(args, terms.into_iter().chain(c.map(|c| (c, beta))), dtype);
    }
    let inputs: Vec<_> = [&a, &b].into_iter().chain(&c).collect();
    apply(args, Product { scale: Real(alpha), bias_scale: Real(beta), ..plain }, &inputs)
}

/// Integers, each times a fraction, are added as floats and truncated once.
fn truncated_sum(
    net: &mut dyn Net,
    terms: impl Iterator<Item = (Value, f64)>,
    dtype: DType,
) -> Result<Value> {
    let mut floats = Vec::new();
    let mut scaled = Vec::new();
    for (term, scale) in terms {
        scaled.push(Expr::Input(floats.len()) * scale);
        floats.push(converted(net, &term, DType::F64)?);
    }
    mapped(net, Expr::fold(Binary::Add, &scaled), &floats.iter().collect::<Vec<_>>(), dtype)
}
