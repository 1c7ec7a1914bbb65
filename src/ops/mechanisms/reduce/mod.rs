//! Reductions: each tile reduces what it holds, and the partials meet in stages.

mod combine;
mod kernels;
mod plan;

use std::sync::Arc;

pub(crate) use self::combine::Combine;
use self::kernels::{Across, OnTile};
pub(crate) use self::kernels::{combine_estimate, strided_estimate};
use self::plan::ReductionPlan;
use super::expr::Expr;
use super::map::{cast, map};
use super::rows::Rows;
use crate::error::Result;
use crate::program::{Operand, ProgramBuilder};

use crate::tensor::{DType, Tensor, TensorType};
use crate::tiles::Kernel;

/// The code of one reduction's vertex (fitted to graphcore/popliner's Softmax and norm).
const CODE_BYTES: u64 = 280;

/// `shape` with `axes` at size 1.
pub(crate) fn reduced_shape(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    shape
        .iter()
        .enumerate()
        .map(|(axis, &size)| if axes.contains(&axis) { 1 } else { size })
        .collect()
}

/// Reduces `axes` of `x` to size 1, giving elements of `dtype`.
pub(crate) fn reduce(
    builder: &mut ProgramBuilder,
    x: &Tensor,
    axes: &[usize],
    combine: Combine,
    dtype: DType,
) -> Result<Tensor> {
    if x.len() == 0 {
        let kind = TensorType::new(dtype, reduced_shape(x.shape(), axes));
        return builder.filled(&kind, combine.of_nothing(dtype));
    }
    let rows = Rows::new(x, &x.in_storage_order(axes))?;
    let holdings = rows.holdings(builder)?;
    let key = (
        "reduce",
        rows.view.structure(),
        rows.len,
        x.dtype(),
        combine,
        dtype,
        holdings.is_storage_of(&rows),
    );
    let plan = builder
        .plan(key, || Ok(ReductionPlan::of(&rows, &holdings, combine, dtype, builder.tiles())))?;
    builder.describe(format!(
        "{} rows of {}: {} partials on {} tiles{}",
        rows.count,
        rows.len,
        holdings.partials(),
        holdings.tiles().len(),
        match plan.across.len() {
            0 => String::new(),
            1 => ", then 1 stage across tiles".to_owned(),
            stages => format!(", then {stages} stages across tiles"),
        }
    ));

    let type_after =
        |stage: usize| if stage == plan.across.len() { dtype } else { plan.partial_type };
    let (mut partials, mut next) = match &plan.on_tile {
        None => (builder.storage_of(&rows.view), combine),
        Some(mapping) => {
            let partials = builder.allocate("partials", type_after(0), mapping);
            let on_tile = OnTile { holdings: holdings.clone(), combine, dtype: x.dtype() };
            let kernel = Kernel::new(Arc::new(on_tile), OnTile::estimate, OnTile::run)
                .with_code(combine, CODE_BYTES);
            let operands = vec![holdings.operand(&rows)];
            builder.compute(
                "reduce on each tile",
                holdings.tiles(),
                operands,
                &[&partials],
                kernel,
            );
            (partials, combine.of_partials())
        }
    };
    for (index, stage) in plan.across.iter().enumerate() {
        let operand = Operand::regions(&partials, stage.wanted.clone());
        let across =
            Across { merges: stage.merges.clone(), combine: next, dtype: partials.dtype() };
        partials = builder.allocate("partials", type_after(index + 1), &stage.mapping);
        let kernel = Kernel::new(Arc::new(across), Across::estimate, Across::run)
            .with_code(next, CODE_BYTES);
        next = combine.of_partials();
        builder.compute(
            "combine partials",
            stage.mapping.footprint().tiles(),
            vec![operand],
            &[&partials],
            kernel,
        );
    }
    rows.restore(&partials)
}

/// The mean over `axes`, in `dtype`. The sum is divided before it is rounded to f16.
pub(crate) fn mean(
    builder: &mut ProgramBuilder,
    x: &Tensor,
    axes: &[usize],
    combine: Combine,
    dtype: DType,
) -> Result<Tensor> {
    let count: usize = axes.iter().map(|&axis| x.shape()[axis]).product();
    let is_short_integer = x.dtype().is_integer() && x.dtype().host_bytes() < 8;
    let wide = if is_short_integer { DType::I64 } else { combine.partial_type(x.dtype()) };
    let sum = reduce(builder, x, axes, combine, wide)?;
    map(builder, "divide by the count", Expr::Input(0) / count as f64, &[&sum], dtype)
}

/// Sums a gradient over the axes along which a tensor of this `kind` was broadcast to it.
pub(crate) fn sum_to(
    builder: &mut ProgramBuilder,
    x: &Tensor,
    kind: &TensorType,
) -> Result<Tensor> {
    let shape = &kind.shape[..];
    let added = x.rank() - shape.len();
    let was_stretched =
        |&axis: &usize| x.shape()[axis] != 1 && (axis < added || shape[axis - added] == 1);
    let axes: Vec<usize> = (0..x.rank()).filter(was_stretched).collect();
    if axes.is_empty() {
        return cast(builder, x, kind.dtype)?.reshape(shape);
    }
    reduce(builder, x, &axes, Combine::Sum, kind.dtype)?.reshape(shape)
}
