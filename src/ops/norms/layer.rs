//! LayerNormalization.

use crate::error::{Result, ensure};
use crate::ops::args::{Args, check_same_type};
use crate::ops::broadcast::unbroadcast;
use crate::ops::constants::filled;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Unary, inputs};
use crate::ops::mechanisms::map::{cast, map};
use crate::ops::mechanisms::reduce::{Combine, mean, reduce, reduced_shape};
use crate::ops::operator::{Backward, Net, Op, Operator, Real, Request, Role, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Tensor, TensorType, shape};

pub(crate) fn layer_norm(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let all: Vec<Value> =
        [args.floats(0)?, args.floats(1)?].into_iter().chain(args.optional(2)).collect();
    let x = all[0].clone();
    check_same_type(&Vec::from_iter(&all))?;
    for other in &all[1..] {
        ensure!(
            shape::broadcast(other.shape(), x.shape())? == x.shape(),
            "{} cannot be broadcast to {}",
            other.kind,
            x.kind
        );
    }
    let axes: Vec<usize> = (args.axis(-1, x.rank())?..x.rank()).collect();
    let (epsilon, stash) =
        (args.epsilon()?, DType::from_onnx(args.int("stash_type")?.unwrap_or(1))?);
    ensure!(stash.is_float(), "`stash_type` must be a floating-point type, not {stash}");
    args.add(Op::new(LayerNorm { axes, epsilon: Real(epsilon), stash }, &Vec::from_iter(&all))?)
}

/// From the input, a scale and perhaps a bias. It also gives the mean and the inverse deviation.
#[derive(Clone, Debug, Hash)]
pub(crate) struct LayerNorm {
    pub(crate) axes: Vec<usize>,
    pub(crate) epsilon: Real,
    /// The type of those statistics.
    pub(crate) stash: DType,
}

impl Operator for LayerNorm {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        let statistic = TensorType::new(self.stash, reduced_shape(inputs[0].shape(), &self.axes));
        Ok(vec![inputs[0].kind.clone(), statistic.clone(), statistic])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let ([a, b, c, d], given, dtype) = (inputs(), at.inputs, at.inputs[0].dtype());
        let wide = Combine::Sum.partial_type(dtype);
        let count: usize = self.axes.iter().map(|&axis| given[0].shape()[axis]).product();
        let average = mean(builder, &given[0], &self.axes, Combine::Sum, wide)?;
        let centred = map(builder, "subtract the mean", &a - &b, &[&given[0], &average], dtype)?;
        let squares = reduce(builder, &centred, &self.axes, Combine::SumOfSquares, wide)?;
        let inverse =
            (&a / count as f64 + self.epsilon.0).then(Unary::Sqrt).then(Unary::Reciprocal);
        let inverse = map(builder, "invert the deviation", inverse, &[&squares], wide)?;
        let expr = if given.len() > 2 { a * b * c + d } else { a * b * c };
        let y = map(
            builder,
            "scale and shift",
            expr,
            &[&centred, &inverse].into_iter().chain(&given[1..]).collect::<Vec<_>>(),
            dtype,
        )?;
        let mut stashed = |slot: usize, statistic: Tensor| {
            if at.wanted[slot] { cast(builder, &statistic, self.stash) } else { Ok(statistic) }
        };
        Ok(vec![y, stashed(1, average)?, stashed(2, inverse)?])
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        let (x, average, inverse) = (&op.inputs[0], back.output(1), back.output(2));
        let dy = back.incoming(0).map_or_else(|| filled(back, &x.kind, 0.0), Ok)?;
        let (read, [a, b, c, d]) = ([&dy, x, &average, &inverse], inputs());
        let full = match input {
            0 => {
                let reached = [1, 2].map(|slot| back.incoming(slot));
                let gradient = LayerNormGrad {
                    axes: self.axes.clone(),
                    has_mean_gradient: reached[0].is_some(),
                };
                let read = read.into_iter().chain([&op.inputs[1]]).chain(reached.iter().flatten());
                apply(back, gradient, &Vec::from_iter(read))?
            }
            1 => mapped(back, a * (b - c) * d, &read, x.dtype())?,
            _ => dy,
        };
        unbroadcast(back, full, &op.inputs[input])
    }

    fn role(&self, _: &Op, input: usize) -> Role {
        if input == 0 { Role::Passes } else { Role::DeadEnd }
    }
}

/// From the output's gradient, the input, its mean and inverse deviation, the scale, and the gradients
/// of those two statistics where they have any.
#[derive(Clone, Debug, Hash)]
struct LayerNormGrad {
    axes: Vec<usize>,
    has_mean_gradient: bool,
}

impl Operator for LayerNormGrad {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[1].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let (given, dtype) = (at.inputs, at.outputs[0].dtype);
        let count = shape::pick(given[1].shape(), &self.axes).iter().product::<usize>() as f64;
        let wide = Combine::Sum.partial_type(dtype);
        let ([a, b, c, d, e], inverse, mut extra) = (inputs(), &given[3], given[5..].iter());
        let normal = map(
            builder,
            "normalise again",
            (&a - &b) * &c,
            &[&given[1], &given[2], inverse],
            dtype,
        )?;
        let scaled = map(builder, "scale the gradient", &a * &b, &[&given[0], &given[4]], dtype)?;
        let aligned = map(builder, "project the gradient", &a * &b, &[&scaled, &normal], dtype)?;
        let (mut shift, mut slope) = (
            mean(builder, &scaled, &self.axes, Combine::Sum, wide)?,
            mean(builder, &aligned, &self.axes, Combine::Sum, wide)?,
        );
        if let Some(of_mean) = self.has_mean_gradient.then(|| extra.next()).flatten() {
            shift = map(
                builder,
                "add the mean's gradient",
                &a - &b / &c / count,
                &[&shift, of_mean, inverse],
                wide,
            )?;
        }
        if let Some(of_inverse) = extra.next() {
            slope = map(
                builder,
                "add the deviation's gradient",
                &a + &b * &c / count,
                &[&slope, of_inverse, inverse],
                wide,
            )?;
        }
        map(
            builder,
            "combine the gradient",
            (a - b - c * d) * e,
            &[&scaled, &shift, &normal, &slope, inverse],
            dtype,
        )
        .map(|dx| vec![dx])
    }
}
