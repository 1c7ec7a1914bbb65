//! MaxPool, AveragePool and LpPool. A window is never split, so each tile receives a halo and sums nothing
//! with other tiles.

mod kernel;
mod plan;

use self::kernel::{Kind, Pool};
use self::plan::{TileBlocks, TiledPool, estimate};
use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::elementwise::converted;
use crate::ops::field::Field;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary};
use crate::ops::mechanisms::partition::volume;
use crate::ops::mechanisms::planner::Planner;
use crate::ops::mechanisms::window::Slide;
use crate::ops::operator::{Backward, Net, Op, Operator, Request, apply};
use crate::ops::value::Value;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::number::with_number;
use crate::tensor::shape::{inverse, pick};
use crate::tensor::{DType, Grain, Tensor, TensorType};
use crate::tiles::Kernel;

pub(super) fn max_pool(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let kind = Kind::Max { is_column_major: args.flag("storage_order", false)? };
    let x = args.numbers(0)?;
    pool(args, &x, kind)
}

pub(super) fn average_pool(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let x = args.floats(0)?;
    let kind = Kind::Average { counts_padding: args.flag("count_include_pad", false)? };
    pool(args, &x, kind)
}

pub(super) fn lp_pool(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let p = args.float("p")?.unwrap_or(2.0);
    ensure!(p > 0.0 && p.is_finite(), "`p` must be positive, not {p}");
    // The Relu changes no sum, but gives a window of zeros a gradient of 0 and not NaN.
    let size = Expr::Input(0).then(Unary::Abs);
    let sum = Expr::Input(0).then(Unary::Relu);
    let (power, root) = match p {
        1.0 => (size, Expr::Input(0)),
        2.0 => (Expr::Input(0).then(Unary::Square), sum.then(Unary::Sqrt)),
        _ => (size.with(Binary::Pow, p), sum.with(Binary::Pow, p.recip())),
    };
    let wide = converted(args, &x, x.dtype().widened())?;
    let powers = mapped(args, power, &[&wide], wide.dtype())?;
    let sums = pool(args, &powers, Kind::Sum)?.swap_remove(0);
    match root {
        Expr::Input(_) => converted(args, &sums, x.dtype()),
        root => mapped(args, root, &[&sums], x.dtype()),
    }
}

fn pool(args: &mut Args<'_>, x: &Value, kind: Kind) -> Result<Vec<Value>> {
    let rounds_up = args.flag("ceil_mode", false)?;
    let field = Field::read(args, x, None, rounds_up)?;
    ensure!(!x.shape()[2..].contains(&0), "the field of {} is empty", x.kind);
    let pool = Pool { kind, field, dtype: x.dtype(), channels: x.shape()[1] };
    args.add(Op::new(Pooling { pool, is_backward: false }, &[x])?)
}

/// A pool, which reads the input; or its gradient, which reads the output's gradient and, for a
/// maximum, its indices.
#[derive(Clone, Debug, Hash)]
struct Pooling {
    pool: Pool,
    is_backward: bool,
}

impl Pooling {
    fn slides(&self) -> Vec<Slide> {
        self.pool
            .field
            .slides
            .iter()
            .map(|&slide| if self.is_backward { slide.to_input() } else { slide })
            .collect()
    }

    fn has_indices(&self) -> bool {
        matches!(self.pool.kind, Kind::Max { .. })
    }
}

fn channels_last(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

impl Operator for Pooling {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        let field = self.slides().into_iter().map(|slide| slide.output);
        let shape: Vec<usize> = inputs[0].shape()[..2].iter().copied().chain(field).collect();
        let mut outputs = vec![TensorType::new(self.pool.dtype, &*shape)];
        if self.has_indices() && !self.is_backward {
            outputs.push(TensorType::new(DType::I64, shape));
        }
        Ok(outputs)
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let slides = self.slides();
        let order = channels_last(at.inputs[0].rank());
        let inputs = at.inputs;
        let read = pick(inputs[0].shape(), &order);
        let dtype = self.pool.dtype;
        let is_backward = self.is_backward;
        let wants_indices = at.wanted.get(1) == Some(&true);
        let types: &[DType] = if wants_indices { &[dtype, DType::I64] } else { &[dtype] };
        let split = at.plan.split.as_ref().expect("a pool with outputs has a split");
        let plan = builder.plan((&slides, &read, dtype, split), || {
            Ok(TiledPool::new(&slides, &read, dtype, split, builder.tiles()))
        })?;
        builder.describe(format!(
            "the work is cut over {} tiles, each with the halo of its windows",
            plan.blocks.len()
        ));
        let operand =
            |input: &Tensor| Ok(Operand::regions(&input.permute(&order)?, plan.wanted.clone()));
        let operands = inputs.iter().map(operand).collect::<Result<_>>()?;
        let outputs: Vec<Tensor> = types
            .iter()
            .map(|&dtype| builder.allocate("the result", dtype, &plan.mapping))
            .collect();
        let pool = self.pool.clone();
        // Indices take a pass of their own.
        let passes = inputs.len().max(outputs.len());
        let kernel = Kernel::new(
            plan.clone(),
            move |plan, site, target| {
                let vectors = volume(&plan.blocks[site].written).div_ceil(Grain::of(dtype).size);
                estimate(target, &slides, passes * vectors)
            },
            move |plan, site, memory| {
                let TileBlocks { written, read } = &plan.blocks[site];
                with_number!(dtype, N => if is_backward {
                    pool.spread::<N>(written, read, memory);
                } else {
                    pool.combine::<N>(read, written, memory);
                });
                Ok(())
            },
        );
        builder.compute(
            "pool each window",
            plan.mapping.footprint().tiles(),
            operands,
            &outputs.iter().collect::<Vec<_>>(),
            kernel,
        );

        let all = (0..at.outputs.len()).map(|slot| outputs.get(slot).unwrap_or(&outputs[0]));
        all.map(|output| output.permute(&inverse(&order))).collect()
    }

    fn gradient(&self, _: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let dy = back.dy();
        let indices = self.has_indices().then(|| back.output(1));
        let read: Vec<_> = [&dy].into_iter().chain(&indices).collect();
        apply(back, Self { pool: self.pool.clone(), is_backward: true }, &read)
    }

    fn planner(&self, op: &Op) -> Option<Box<dyn Planner>> {
        let x = &op.inputs[0];
        let read = pick(x.shape(), &channels_last(x.rank()));
        Some(Box::new(plan::PoolPlanner { slides: self.slides(), read, dtype: x.dtype() }))
    }
}
