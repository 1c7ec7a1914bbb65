//! Evenly spaced numbers, made on the tiles that hold them.

use crate::program::ProgramBuilder;
use crate::tensor::number::Number;
use crate::tensor::{DType, Grain, Mapping, Tensor};
use crate::tiles::{Estimate, Kernel};

/// Makes a tensor that has `start + position·step` at each row-major position.
pub(crate) fn iota(
    builder: &mut ProgramBuilder,
    dtype: DType,
    mapping: &Mapping,
    start: f64,
    step: f64,
) -> Tensor {
    count(builder, dtype, mapping, start, step)
}

/// Does what [`iota`] does, in any type of number.
pub(crate) fn count<N: Number>(
    builder: &mut ProgramBuilder,
    dtype: DType,
    mapping: &Mapping,
    start: N,
    step: N,
) -> Tensor {
    let output = builder.allocate("a range", dtype, mapping);
    let footprint = mapping.footprint().clone();
    let tiles = footprint.clone();
    let kernel = Kernel::new(
        mapping.holdings(),
        move |_, site, target| {
            // These are the rates of PopLibs' `Iota`.
            let vectors = footprint.share(site).div_ceil(Grain::of(dtype).size);
            Estimate::launch(target, vectors).worker("set-up", 1, 14.0).worker(
                "vectors on the busiest worker",
                target.per_worker(vectors),
                3.0,
            )
        },
        move |holdings, site, memory| {
            let mut values = vec![N::ZERO; tiles.share(site)];
            for nest in holdings.on(tiles.tiles()[site]) {
                nest.for_each(|point| {
                    values[point.to as usize] =
                        start.plus(N::from_i64(point.from.into()).times(step))
                });
            }
            memory.store(0, &values);
            Ok(())
        },
    );
    builder.compute(
        "count on each tile",
        mapping.footprint().tiles(),
        Vec::new(),
        &[&output],
        kernel,
    );
    output
}
