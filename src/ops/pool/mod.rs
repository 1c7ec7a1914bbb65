//! MaxPool and AveragePool. A window is never split, so each tile receives a halo and sums nothing
//! with other tiles.

mod kernel;
mod plan;

use self::plan::{Plan, estimate};
use super::args::Args;
use super::field::Field;
use super::mechanisms::partition::volume;
use super::mechanisms::window::Slide;
use super::op::Op;
use crate::error::{Result, ensure};
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::number::with_number;
use crate::tensor::shape::{checked_len, inverse, pick};
use crate::tensor::{DType, Grain, Tensor, TensorType};
use crate::tiles::Kernel;

#[derive(Clone, Copy)]
enum Kind {
    Max { is_column_major: bool },
    Average { counts_padding: bool },
}

#[derive(Clone)]
struct Pool {
    kind: Kind,
    field: Field,
    dtype: DType,
    channels: usize,
}

pub(super) fn max_pool(args: &mut Args<'_>) -> Result<Op> {
    let kind = Kind::Max { is_column_major: args.flag("storage_order", false)? };
    pool(args, kind)
}

pub(super) fn average_pool(args: &mut Args<'_>) -> Result<Op> {
    args.floats(0)?;
    let kind = Kind::Average { counts_padding: args.flag("count_include_pad", false)? };
    pool(args, kind)
}

fn pool(args: &mut Args<'_>, kind: Kind) -> Result<Op> {
    let (x, rounds_up) = (args.numbers(0)?, args.flag("ceil_mode", false)?);
    let field = Field::read(args, &x, None, rounds_up)?;
    ensure!(!x.shape()[2..].contains(&0), "the field of {} is empty", x.kind);
    let shape = [&x.shape()[..2], &field.outputs()[..]].concat();
    checked_len(&shape)?;
    let mut outputs = vec![TensorType::new(x.dtype(), &*shape)];
    outputs.extend(matches!(kind, Kind::Max { .. }).then(|| TensorType::new(DType::I64, shape)));
    let pool = Pool { kind, field, dtype: x.dtype(), channels: x.shape()[1] };
    let forward = pool.clone();
    let op = Op::new(&[&x], outputs, move |builder, request| {
        let types = [forward.dtype, DType::I64];
        let types = &types[..1 + usize::from(request.wanted.get(1) == Some(&true))];
        let mut outputs = forward.slide(builder, request.inputs, types, false)?;
        outputs.resize(request.wanted.len(), outputs[0].clone());
        Ok(outputs)
    });
    Ok(op.gradient(move |backward, _| {
        let (pool, mut read) = (pool.clone(), vec![backward.dy()]);
        read.extend(matches!(kind, Kind::Max { .. }).then(|| backward.output(1)));
        Ok(backward.emit(Op::new(
            &read.iter().collect::<Vec<_>>(),
            vec![x.kind.clone()],
            move |builder, request| pool.slide(builder, request.inputs, &[pool.dtype], true),
        )))
    }))
}

impl Pool {
    /// Forward, from the input; or backward, from the output's gradient and, for a maximum, its indices.
    fn slide(
        &self,
        builder: &mut ProgramBuilder,
        inputs: &[Tensor],
        types: &[DType],
        is_backward: bool,
    ) -> Result<Vec<Tensor>> {
        let slides: Vec<Slide> =
            self.field.slides.iter().map(|&s| if is_backward { s.to_input() } else { s }).collect();
        let order: Vec<usize> = [0].into_iter().chain(2..inputs[0].rank()).chain([1]).collect();
        let (read, dtype) = (pick(inputs[0].shape(), &order), self.dtype);
        let plan = builder.plan((&slides, &read, dtype), || {
            Ok(Plan::best(builder.target(), &slides, &read, dtype))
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
        let (pool, with_indices) = (self.clone(), inputs.len().max(outputs.len()));
        let kernel = Kernel::new(
            plan.clone(),
            move |plan, site, target| {
                estimate(
                    target,
                    &slides,
                    with_indices * volume(&plan.blocks[site][0]).div_ceil(Grain::of(dtype).size),
                )
            },
            move |plan, site, memory| {
                let [written, read] = &plan.blocks[site];
                with_number!(dtype, N => if is_backward { pool.spread::<N>(written, read, memory) } else { pool.combine::<N>(read, written, memory) });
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
        outputs.iter().map(|output| output.permute(&inverse(&order))).collect()
    }
}
