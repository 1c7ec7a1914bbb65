//! BatchNormalization.

use super::layer::LayerNorm;
use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::elementwise::converted;
use crate::ops::map::{gradient_by, mapped, passes_if_alike};
use crate::ops::mechanisms::expr::{Expr, Unary, inputs};
use crate::ops::mechanisms::map::map;
use crate::ops::operator::{Backward, Domain, Net, Op, Operator, Real, Request, Role, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{Tensor, TensorType};

pub(crate) fn batch_norm(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let x = args.floats(0)?;
    let epsilon = Real(args.epsilon()?);
    let momentum = args.float("momentum")?.unwrap_or(0.9);
    // Between these opsets a node trains by naming the statistics as outputs.
    let is_training =
        args.is_training()? || ((7..14).contains(&args.opset) && args.named_outputs > 1);
    let is_spatial = args.opset >= 9 || args.flag("spatial", true)?;
    let size = |axis: usize| if axis == 1 || !is_spatial { x.shape()[axis] } else { 1 };
    let along: Vec<usize> = (1..x.rank()).map(size).collect();
    let mut all = vec![x.clone()];
    for index in 1..5 {
        let given = args.floats(index)?;
        ensure!(
            given.kind.len() == along.iter().product::<usize>(),
            "input {} is {}, which does not suit {}",
            index + 1,
            given.kind,
            x.kind
        );
        all.push(given.seen_as(&*along));
    }
    if !is_training {
        return Ok(vec![apply(args, BatchNorm { epsilon }, &all.iter().collect::<Vec<_>>())?]);
    }

    let axes = (0..x.rank()).filter(|&axis| axis == 0 || (axis > 1 && is_spatial)).collect();
    let norm = LayerNorm { axes, epsilon, stash: x.dtype().widened() };
    let found = args.add(Op::new(norm, &all[..3].iter().collect::<Vec<_>>())?)?;
    let mut outputs = vec![found[0].clone()];
    let mut saved = Vec::new();
    let [old, new] = inputs();
    let blend = old * momentum + new * (1.0 - momentum);
    for (index, statistic) in [(3, &found[1]), (4, &found[3])] {
        let running = args.input(index)?;
        let statistic = statistic.seen_as(running.shape());
        let state = args.constants.statistic(index, &running);
        let old = state.as_ref().unwrap_or(&running);
        let blended = mapped(args, blend.clone(), &[old, &statistic], running.dtype())?;
        args.constants.update_statistic(index, &blended)?;
        outputs.push(blended);
        if args.opset < 14 {
            saved.push(converted(args, &statistic, running.dtype())?);
        }
    }
    Ok([outputs, saved].concat())
}

/// Batch normalisation for inference. It reads the input, and each channel's scale, bias, mean and variance.
#[derive(Clone, Debug, Hash)]
pub(crate) struct BatchNorm {
    pub(crate) epsilon: Real,
}

impl Operator for BatchNorm {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    /// Each channel's four numbers first become two, so that the large map is one multiply-add.
    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let [x, scale, bias, mean, variance] = std::array::from_fn(|nth| &at.inputs[nth]);
        let [a, b, c] = inputs();
        let dtype = x.dtype();
        let Real(epsilon) = self.epsilon;
        let factor = &a / (&b + epsilon).then(Unary::Sqrt);
        let wide = dtype.widened();
        let factor = map(builder, "find each channel's factor", factor, &[scale, variance], wide)?;
        if wide != dtype {
            // An offset that took in the mean would cancel away a narrow type's few digits.
            let expr = (a - b) * c + Expr::Input(3);
            let read = [x, mean, &factor, bias];
            return Ok(vec![map(builder, "scale and shift", expr, &read, dtype)?]);
        }
        let offset = map(
            builder,
            "find each channel's offset",
            &c - &a * &b,
            &[&factor, mean, bias],
            dtype,
        )?;
        Ok(vec![map(builder, "scale and shift", a * b + c, &[x, &factor, &offset], dtype)?])
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        let [x, scale, _, mean, variance, _, dy] = inputs();
        let Real(epsilon) = self.epsilon;
        if input == 0 {
            // The root and the division are done once for each channel.
            let [a, b] = inputs();
            let dtype = op.inputs[0].dtype();
            let factor = &a / (&b + epsilon).then(Unary::Sqrt);
            let factor = mapped(back, factor, &[&op.inputs[1], &op.inputs[4]], dtype.widened())?;
            let dy = back.dy();
            return mapped(back, a * b, &[&dy, &factor], dtype);
        }
        let centred = x - mean;
        let variance = variance + epsilon;
        let deviation = variance.then(Unary::Sqrt);
        let slope = match input {
            1 => dy * centred / deviation,
            2 => dy,
            3 => -(dy * scale / deviation),
            _ => dy * scale * centred / (deviation * variance) * -0.5,
        };
        gradient_by(back, op, input, &slope)
    }

    fn role(&self, op: &Op, input: usize) -> Role {
        passes_if_alike(op, input)
    }

    fn domain(&self, input: usize) -> Domain {
        if input == 4 { Domain::Positive } else { Domain::Any }
    }
}
