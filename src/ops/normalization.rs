//! Normalisation of batches, layers and neighbouring channels, from maps and reductions.

use super::args::{Args, refuse_training};
use super::elementwise::{check_same_type, differentiable};
use super::expand::unbroadcast;
use super::mechanisms::expr::{Binary, Expr, Unary, inputs};
use super::mechanisms::map::{cast, map};
use super::mechanisms::reduce::{Combine, mean, reduce, reduced_shape};
use super::op::{Domain, Op, Role, Value, zeros};
use crate::error::{Result, ensure, invalid, within_limit};
use crate::tensor::{DType, Tensor, TensorType, shape};

const DEFAULT_EPSILON: f64 = 1e-5;
/// The most channels in LRN's window, each of which is an operand of one map.
const MAX_WINDOW: i64 = 63;

/// Inference only: the statistics are inputs.
pub(super) fn batch_norm(args: &mut Args<'_>) -> Result<Op> {
    let (x, epsilon) = (args.floats(0)?, args.float("epsilon")?.unwrap_or(DEFAULT_EPSILON));
    // Momentum updates the statistics in training alone.
    args.float("momentum")?;
    refuse_training(args.is_training()? || args.outputs > 1)?;
    let is_spatial = args.opset >= 9 || args.flag("spatial", true)?;
    let size = |axis: usize| if axis == 1 || !is_spatial { x.shape()[axis] } else { 1 };
    let (along, mut all): (Vec<usize>, _) = ((1..x.rank()).map(size).collect(), vec![x.clone()]);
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
    let ([value, scale, bias, average, variance], dtype) = (inputs(), x.dtype());
    let (centred, deviation) = (&value - &average, (&variance + epsilon).then(Unary::Sqrt));
    let expr = &centred / &deviation * &scale + bias;
    let op =
        differentiable(
            &all.iter().collect::<Vec<_>>(),
            dtype,
            expr,
            move |index, _, dy| match index {
                0 => dy * &scale / &deviation,
                1 => dy * &centred / &deviation,
                2 => dy,
                3 => -(dy * &scale / &deviation),
                _ => dy * &scale * &centred / (&deviation * (&variance + epsilon)) * -0.5,
            },
        )?;
    // Each channel's four numbers first become two, so that the large map is one multiply-add.
    let lowering =
        Op::simple(&all.iter().collect::<Vec<_>>(), x.kind.clone(), move |builder, given| {
            let [a, b, c] = inputs();
            let factor = map(
                builder,
                "find each channel's factor",
                &a / (&b + epsilon).then(Unary::Sqrt),
                &[&given[1], &given[4]],
                dtype,
            )?;
            let offset = map(
                builder,
                "find each channel's offset",
                &c - &a * &b,
                &[&factor, &given[3], &given[2]],
                dtype,
            )?;
            map(builder, "scale and shift", a * b + c, &[&given[0], &factor, &offset], dtype)
        });
    Ok(Op { lower: lowering.lower, ..op }.domain(4, Domain::Positive))
}

pub(super) fn layer_norm(args: &mut Args<'_>) -> Result<Op> {
    let all: Vec<Value> =
        [args.floats(0)?, args.floats(1)?].into_iter().chain(args.optional(2)).collect();
    let (x, dtype) = (all[0].clone(), check_same_type(&all.iter().collect::<Vec<_>>())?);
    for other in &all[1..] {
        ensure!(
            shape::broadcast(other.shape(), x.shape())? == x.shape(),
            "{} cannot be broadcast to {}",
            other.kind,
            x.kind
        );
    }
    let axes: Vec<usize> = (args.axis(-1, x.rank())?..x.rank()).collect();
    let (epsilon, stash) = (
        args.float("epsilon")?.unwrap_or(DEFAULT_EPSILON),
        DType::from_onnx(args.int("stash_type")?.unwrap_or(1))?,
    );
    ensure!(stash.is_float(), "`stash_type` must be a floating-point type, not {stash}");
    let (statistic, wide, along) = (
        TensorType::new(stash, reduced_shape(x.shape(), &axes)),
        Combine::Sum.partial_type(dtype),
        axes.clone(),
    );
    let outputs = vec![x.kind.clone(), statistic.clone(), statistic];
    let op = Op::new(&all.iter().collect::<Vec<_>>(), outputs, move |builder, request| {
        let ([a, b, c, d], given) = (inputs(), request.inputs);
        let count: usize = along.iter().map(|&axis| given[0].shape()[axis]).product();
        let average = mean(builder, &given[0], &along, Combine::Sum, wide)?;
        let centred = map(builder, "subtract the mean", &a - &b, &[&given[0], &average], dtype)?;
        let squares = reduce(builder, &centred, &along, Combine::SumOfSquares, wide)?;
        let inverse = (&a / count as f64 + epsilon).then(Unary::Sqrt).then(Unary::Reciprocal);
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
            if request.wanted[slot] { cast(builder, &statistic, stash) } else { Ok(statistic) }
        };
        Ok(vec![y, stashed(1, average)?, stashed(2, inverse)?])
    });
    Ok(op.role(0, Role::Passes).gradient(move |backward, index| {
        let dy = backward.incoming(0).unwrap_or_else(|| backward.emit(zeros(x.kind.clone())));
        let mut read = vec![dy.clone(), x.clone(), backward.output(1), backward.output(2)];
        if index > 0 {
            let [dy_in, value, average, inverse] = inputs();
            let of_scale = || {
                super::elementwise::mapped(
                    &read.iter().collect::<Vec<_>>(),
                    x.kind.clone(),
                    dy_in * (value - average) * inverse,
                )
            };
            let full = if index == 1 { backward.emit(of_scale()) } else { dy };
            return Ok(unbroadcast(full, &all[index], backward));
        }
        read.push(all[1].clone());
        let reached = [1, 2]
            .map(|slot| backward.incoming(slot).map(|gradient| read.push(gradient)).is_some());
        Ok(backward.emit(layer_norm_gradient(&read, reached, axes.clone())))
    }))
}

/// From the output's gradient, the input, its mean and inverse deviation, the scale, and the gradients
/// of those two statistics where they are `reached`.
fn layer_norm_gradient(read: &[Value], reached: [bool; 2], axes: Vec<usize>) -> Op {
    let (kind, dtype) = (read[1].kind.clone(), read[1].dtype());
    let (count, wide) = (
        shape::pick(&kind.shape, &axes).iter().product::<usize>() as f64,
        Combine::Sum.partial_type(dtype),
    );
    Op::simple(&read.iter().collect::<Vec<_>>(), kind, move |builder, given| {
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
            mean(builder, &scaled, &axes, Combine::Sum, wide)?,
            mean(builder, &aligned, &axes, Combine::Sum, wide)?,
        );
        if let Some(of_mean) = reached[0].then(|| extra.next()).flatten() {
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
    })
}

/// Local response normalisation. It has no gradient.
pub(super) fn lrn(args: &mut Args<'_>) -> Result<Op> {
    let (x, size) =
        (args.floats(0)?, args.int("size")?.ok_or_else(|| invalid!("it needs `size`"))?);
    ensure!(x.rank() >= 2, "the input needs a batch and channels, and is {}", x.kind);
    ensure!(size > 0, "`size` must be at least 1, not {size}");
    within_limit!(
        size <= MAX_WINDOW,
        "`size` is {size}, over the limit of {MAX_WINDOW}; use a smaller one"
    );
    let (alpha, beta, bias) = (
        args.float("alpha")?.unwrap_or(1e-4),
        args.float("beta")?.unwrap_or(0.75),
        args.float("bias")?.unwrap_or(1.0),
    );
    let (size, kind) = (size as usize, x.kind.clone());
    Ok(Op::simple(&[&x], kind.clone(), move |builder, x| {
        let squares =
            map(builder, "square", Expr::Input(0).then(Unary::Square), &[&x[0]], kind.dtype)?;
        let zero = builder.filled(&TensorType::new(kind.dtype, []), 0.0)?;
        let border = |channels: usize| {
            zero.broadcast(&[&[kind.shape[0], channels], &kind.shape[2..]].concat())
        };
        let padded = Tensor::concat(&[border((size - 1) / 2)?, squares, border(size / 2)?], 1)?;
        let shifted = (0..size)
            .map(|shift| padded.slice(1, shift..shift + kind.shape[1]))
            .collect::<Result<Vec<_>>>()?;
        let sum = Expr::fold(Binary::Add, &(1..=size).map(Expr::Input).collect::<Vec<_>>());
        let expr = Expr::Input(0) * (sum * (alpha / size as f64) + bias).with(Binary::Pow, -beta);
        map(
            builder,
            "normalise by the neighbouring channels",
            expr,
            &x.iter().chain(&shifted).collect::<Vec<_>>(),
            kind.dtype,
        )
    }))
}
