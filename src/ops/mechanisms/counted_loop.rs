//! PopLibs' counted loop and dynamic slice, from which PopART builds its slowest lowerings.

use std::sync::Arc;

use super::expr::Expr;
use super::map::map_into;
use crate::error::Result;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::{DType, Grain, Mapping, Tensor};
use crate::tiles::{Estimate, Kernel, Target};

/// Repeats `body`, which gets the trip's number in a u32 on the scope's first tile.
pub(crate) fn counted_loop(
    builder: &mut ProgramBuilder,
    trips: usize,
    body: impl FnOnce(&mut ProgramBuilder, &Tensor) -> Result<()>,
) -> Result<()> {
    let counter = start_counter(builder)?;
    builder.repeat(trips as u64, |builder| {
        body(builder, &counter)?;
        count(builder, &counter)
    })
}

pub(crate) fn start_counter(builder: &mut ProgramBuilder) -> Result<Tensor> {
    let counter = builder.allocate(
        "the loop counter",
        DType::U32,
        &Mapping::on_tile(&[], builder.tiles().tile(0)),
    );
    map_into(builder, "start the counter", Expr::Constant(0.0), &[], &counter)?;
    Ok(counter)
}

pub(crate) fn count(builder: &mut ProgramBuilder, counter: &Tensor) -> Result<()> {
    map_into(builder, "count the trip", Expr::Input(0) + 1.0, &[counter], counter)
}

/// PopLibs' contiguous `DynamicSlice` or `DynamicUpdateSlice` of one slice with `columns` on the tile.
pub(crate) fn slice_estimate(target: &Target, columns: usize, dtype: DType) -> Estimate {
    let vectors = target.per_worker(columns) / Grain::of(dtype).size;
    Estimate::launch(target, columns)
        .tile("reading the offset", 1, 14.0)
        .worker("set-up and one slice", 1, 63.0)
        .worker("vectors on the busiest worker", vectors, 2.0)
}

/// One element of a one-axis tensor. The vertex runs on the tile of element 0, which cannot know in
/// advance which it will need, and so receives all of them every time.
pub(crate) fn dynamic_slice(
    builder: &mut ProgramBuilder,
    cause: &'static str,
    base: &Tensor,
    offset: &Tensor,
) -> Tensor {
    let tile = base.element(0).tile;
    let dtype = base.dtype();
    let on_tile = |tensor: &Tensor| Operand::like(tensor, &Mapping::on_tile(tensor.shape(), tile));
    let slice = builder.allocate("a dynamic slice", dtype, &Mapping::on_tile(&[], tile));
    let kernel = Kernel::new(
        Arc::new(dtype.host_bytes()),
        move |_, _, target| slice_estimate(target, 1, dtype),
        |&size, _, memory| {
            let base = memory.input_bytes(0);
            let offset = memory.load::<i64>(1)[0] as usize;
            memory.output_bytes(0).copy_from_slice(&base[offset * size..][..size]);
            Ok(())
        },
    );
    builder.compute(cause, &[tile], vec![on_tile(base), on_tile(offset)], &[&slice], kernel);
    slice
}
