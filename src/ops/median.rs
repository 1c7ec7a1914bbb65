//! ReduceMedian: the lower median of each row, by sorting it. Unlike the sorts, it creates no input.

use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::ops::algorithm::Algorithm;
use crate::ops::args::{Args, resolve_axes};
use crate::ops::mechanisms::counted_loop::{counted_loop, dynamic_slice, slice_estimate};
use crate::ops::mechanisms::expr::Expr;
use crate::ops::mechanisms::lookup::{Access, Lookup};
use crate::ops::mechanisms::map::map_into;
use crate::ops::mechanisms::rows::Rows;
use crate::ops::mechanisms::scatter::{Updates, scatter};
use crate::ops::mechanisms::sort::{Direction, Job, SORTS, Sorted, sort_rows};
use crate::ops::operator::{Backward, Net, Op, Operator, Request, apply};
use crate::ops::reductions::output_shape;
use crate::ops::value::Value;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::shape::{inverse, pick};
use crate::tensor::{DType, Mapping, Tensor, TensorType};
use crate::tiles::{Decision, Kernel};

pub(super) const GRADIENT_ALGORITHMS: &[Algorithm] =
    &[Algorithm::LoopingScatter, Algorithm::ParallelScatter];

pub(super) fn median(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let x = args.numbers(0)?;
    let axes = args.ints("axes")?.unwrap_or_else(|| (0..x.rank() as i64).collect());
    let mut axes = resolve_axes(&axes, x.rank())?;
    axes.sort_unstable();
    ensure!(
        !pick(x.shape(), &axes).contains(&0),
        "the axes {axes:?} of {} are empty, and have no median",
        x.kind
    );
    let shape = output_shape(args, &x, &axes)?;
    args.add(Op::new(Median { axes, shape }, &[&x])?)
}

#[derive(Clone, Debug, Hash)]
struct Median {
    axes: Vec<usize>,
    shape: Vec<usize>,
}

impl Operator for Median {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok([inputs[0].dtype(), DType::I32].map(|dtype| TensorType::new(dtype, &*self.shape)).into())
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        if let [axis] = self.axes[..] {
            builder.describe(Decision::SortAxis(axis));
        }
        let rows = Rows::new(&at.inputs[0], &self.axes)?;
        let job = Job {
            k: rows.len,
            direction: Direction::Ascending,
            index_type: DType::I32,
            wants_keys: at.wanted[0],
            is_charged_as_stable: false,
        };
        let mut sorted = sort_rows(builder, &rows, &job, at.plan.algorithm)?;
        if at.plan.algorithm == Some(Algorithm::Bitonic) {
            // PopART sorts in place, so the network's result goes back to the input's layout.
            let key_type = sorted.keys.as_ref().map(Tensor::dtype);
            let mapping = builder.clone_mapping(&rows.view);
            let in_place = Sorted::allocate(builder, key_type, &job, &mapping);
            let pairs: Vec<_> = sorted.tensors().into_iter().zip(in_place.tensors()).collect();
            builder.copy_all("copy back to the input's layout", &pairs)?;
            sorted = in_place;
        }
        let middle = (rows.len - 1) / 2;
        let column =
            |all: &Tensor| rows.restore(&all.slice(1, middle..middle + 1)?)?.reshape(&self.shape);
        Ok(sorted.view(column)?.into_outputs())
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let [indices, dy] =
            [back.output(1), back.dy()].map(|value| value.seen_as([value.kind.len()]));
        apply(
            back,
            MedianGrad { axes: self.axes.clone(), kind: op.inputs[0].kind.clone() },
            &[&indices, &dy],
        )
    }

    fn algorithms(&self) -> &'static [Algorithm] {
        SORTS
    }
}

/// Zeros, with the output's gradient at the position of each median.
#[derive(Clone, Debug, Hash)]
struct MedianGrad {
    axes: Vec<usize>,
    kind: TensorType,
}

impl Operator for MedianGrad {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![self.kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let Self { axes, kind } = self;
        let indices = &at.inputs[0];
        let dy = &at.inputs[1];
        let order: Vec<usize> = (0..kind.rank())
            .filter(|axis| !axes.contains(axis))
            .chain(axes.iter().copied())
            .collect();
        let count = dy.len();
        let len = pick(&kind.shape, axes).iter().product();
        if at.plan.algorithm == Some(Algorithm::LoopingScatter) {
            let dx = builder.allocate(
                "the gradient",
                kind.dtype,
                &Mapping::linear(kind, builder.tiles()),
            );
            map_into(builder, "zero the gradient", Expr::Constant(0.0), &[], &dx)?;
            scatter_in_a_loop(builder, &dx.permute(&order)?.reshape(&[count, len])?, indices, dy)?;
            return Ok(vec![dx]);
        }
        let indices = indices.reshape(&[count, 1])?;
        let dy = dy.reshape(&[count, 1, 1])?;
        let lookup = Lookup::new(&[count, len, 1], 1, kind.dtype, Access::Write);
        let updates = Updates { indices: &indices, values: &dy, combine: None };
        let dx = scatter(builder, lookup, None, updates, None)?;
        Ok(vec![dx.reshape(&pick(&kind.shape, &order))?.permute(&inverse(&order))?])
    }

    fn algorithms(&self) -> &'static [Algorithm] {
        GRADIENT_ALGORITHMS
    }
}

/// PopLibs' looping scatter. A dynamic update runs on the tiles of the table's first row, so unless all
/// rows lie alike, the whole table goes there and back on every trip.
fn scatter_in_a_loop(
    builder: &mut ProgramBuilder,
    table: &Tensor,
    indices: &Tensor,
    values: &Tensor,
) -> Result<()> {
    let count = table.shape()[0];
    let len = table.shape()[1];
    let dtype = table.dtype();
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
                    nest.for_each(|point| {
                        if i64::from(point.from) == column {
                            place = Some(point.to as usize);
                        }
                    });
                }
                if let Some(place) = place {
                    let value = memory.input_bytes(2);
                    let start = (place * count + row as usize) * value.len();
                    memory.output_bytes(0)[start..][..value.len()].copy_from_slice(value);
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
