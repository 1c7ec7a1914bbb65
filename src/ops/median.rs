//! ReduceMedian: the lower median of each row, by sorting it. Unlike the sorts, it creates no input.

use std::sync::Arc;

use super::args::{Args, resolve_axes};
use super::mechanisms::counted_loop::{counted_loop, dynamic_slice, slice_estimate};
use super::mechanisms::expr::Expr;
use super::mechanisms::map::map_into;
use super::mechanisms::rows::Rows;
use super::mechanisms::scatter::scatter;
use super::op::{Op, Value};
use super::reductions::output_shape;
use super::sort::{Direction, Job, SORT_AXIS_NOTE, Sorted, sort_rows};
use super::table::Algorithm;
use crate::error::{Result, ensure};
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::shape::{inverse, pick};
use crate::tensor::{DType, Mapping, Tensor, TensorType};
use crate::tiles::Kernel;

pub(super) const GRADIENT_ALGORITHMS: &[Algorithm] = &[
    Algorithm::new("parallel", "ours, one scatter of all the outputs"),
    Algorithm::new("loop", "PopART's loop, with one trip for each output").used_by_vendor(),
];

pub(super) fn median(args: &mut Args<'_>) -> Result<Op> {
    let x = args.numbers(0)?;
    let mut axes = resolve_axes(
        &args.ints("axes")?.unwrap_or_else(|| (0..x.rank() as i64).collect()),
        x.rank(),
    )?;
    axes.sort_unstable();
    ensure!(
        !pick(x.shape(), &axes).contains(&0),
        "the axes {axes:?} of {} are empty, and have no median",
        x.kind
    );
    let (shape, along) = (output_shape(args, &x, &axes)?, axes.clone());
    let outputs = vec![TensorType::new(x.dtype(), &*shape), TensorType::new(DType::I32, &*shape)];
    let op = Op::new(&[&x], outputs, move |builder, request| {
        if let [axis] = along[..] {
            builder.describe(format!("{SORT_AXIS_NOTE}{axis}"));
        }
        let rows = Rows::new(&request.inputs[0], &along)?;
        let job = Job {
            k: rows.len,
            direction: Direction::Ascending,
            index_type: DType::I32,
            wants_keys: request.wanted[0],
            is_charged_as_stable: false,
        };
        let mut sorted = sort_rows(builder, &rows, &job, request.algorithm)?;
        if request.algorithm == "bitonic" {
            // PopART sorts in place, so the network's result goes back to the input's layout.
            let in_place = Sorted::allocate(
                builder,
                sorted.keys.as_ref().map(Tensor::dtype),
                &job,
                &builder.clone_mapping(&rows.view),
            );
            let pairs: Vec<_> = sorted.tensors().into_iter().zip(in_place.tensors()).collect();
            builder.copy_all("copy back to the input's layout", &pairs)?;
            sorted = in_place;
        }
        let middle = (rows.len - 1) / 2;
        Ok(sorted
            .view(|all| rows.restore(&all.slice(1, middle..middle + 1)?)?.reshape(&shape))?
            .into_outputs())
    });
    Ok(op.gradient(move |backward, _| {
        Ok(backward.emit(gradient(&x.kind, &axes, &backward.output(1), &backward.dy())))
    }))
}

/// Zeros, with `dy` at the position of each median.
fn gradient(x: &TensorType, axes: &[usize], indices: &Value, dy: &Value) -> Op {
    let order: Vec<usize> =
        (0..x.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
    let (count, len, kind) = (dy.kind.len(), pick(&x.shape, axes).iter().product(), x.clone());
    Op::new(
        &[&indices.seen_as([count]), &dy.seen_as([count])],
        vec![x.clone()],
        move |builder, request| {
            let (indices, dy) = (&request.inputs[0], &request.inputs[1]);
            if request.algorithm == "loop" {
                let dx = builder.allocate(
                    "the gradient",
                    kind.dtype,
                    &Mapping::linear(&kind, builder.tiles()),
                );
                map_into(builder, "zero the gradient", Expr::Constant(0.0), &[], &dx)?;
                scatter_in_a_loop(
                    builder,
                    &dx.permute(&order)?.reshape(&[count, len])?,
                    indices,
                    dy,
                )?;
                return Ok(vec![dx]);
            }
            let dx = scatter(
                builder,
                None,
                len,
                &indices.reshape(&[count, 1])?,
                &dy.reshape(&[count, 1, 1])?,
                None,
            )?;
            Ok(vec![dx.reshape(&pick(&kind.shape, &order))?.permute(&inverse(&order))?])
        },
    )
}

/// PopLibs' looping scatter. A dynamic update runs on the tiles of the table's first row, so unless all
/// rows lie alike, the whole table goes there and back on every trip.
fn scatter_in_a_loop(
    builder: &mut ProgramBuilder,
    table: &Tensor,
    indices: &Tensor,
    values: &Tensor,
) -> Result<()> {
    let (count, len, dtype) = (table.shape()[0], table.shape()[1], table.dtype());
    let runs = table.slice(0, 0..1)?.tile_runs(usize::MAX).unwrap_or_default();
    let first_row = Mapping::runs(&[len], runs);
    let by_columns =
        first_row.preview(dtype).reshape(&[len, 1])?.broadcast(&[len, count])?.mapping()?;
    let columns = table.permute(&[1, 0])?;
    counted_loop(builder, count, |builder, row| {
        let column = dynamic_slice(builder, "slice out one position", indices, row);
        let value = dynamic_slice(builder, "slice out one gradient", values, row);
        let gathered = builder.arranged(
            "bring the table to the tiles of its first row",
            &columns,
            &by_columns,
        )?;
        let footprint = first_row.footprint().clone();
        let one_each = Mapping::runs(
            &[footprint.tiles().len()],
            footprint.tiles().iter().map(|&tile| (1, tile)),
        );
        let on_each_tile = |scalar: &Tensor| {
            Ok(Operand::broadcast(&scalar.broadcast(one_each.shape())?, &one_each))
        };
        let operands =
            [row, &column, &value].map(on_each_tile).into_iter().collect::<Result<_>>()?;
        let kernel = Kernel::new(
            Arc::new((footprint.clone(), first_row.holdings())),
            move |(footprint, _), site, target| {
                slice_estimate(target, footprint.share(site), dtype)
            },
            move |(footprint, holdings), site, memory| {
                let [row, column] = [0, 1].map(|input| memory.load::<i64>(input)[0]);
                let mut place = None;
                for nest in holdings.on(footprint.tiles()[site]) {
                    nest.for_each(|p| {
                        place = place.or((i64::from(p.from) == column).then_some(p.to as usize))
                    });
                }
                if let Some(place) = place {
                    let value = memory.inputs[2].1;
                    memory.outputs[0].1[(place * count + row as usize) * value.len()..]
                        [..value.len()]
                        .copy_from_slice(value);
                }
                Ok(())
            },
        );
        builder.compute("update one element", footprint.tiles(), operands, &[&gathered], kernel);
        if gathered.vars() == columns.vars() {
            Ok(())
        } else {
            builder.copy_all("send the table back", &[(&gathered, &columns)])
        }
    })
}
