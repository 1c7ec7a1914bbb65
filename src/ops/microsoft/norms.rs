//! Norms, with the sums and lookups that come before them.

use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, check_kind, check_same_type};
use crate::ops::constants::filled;
use crate::ops::indexing::gathered;
use crate::ops::map::{mapped, sum_of};
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, Expr};
use crate::ops::mechanisms::reduce::Combine;
use crate::ops::norms::{LayerNorm, rms_norm, rms_norm_of};
use crate::ops::operator::{Net, Op, Real, apply};
use crate::ops::reductions::{Reduce, Reduction};
use crate::ops::value::Value;
use crate::ops::views::sliced;
use crate::tensor::{DType, TensorType, shape};

pub(crate) fn simplified_layer_norm(args: &mut Args<'_>) -> Result<Value> {
    args.refuse_outputs(1, &["inv_std_var"])?;
    rms_norm(args)
}

pub(crate) fn skip_layer_norm(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let sum = skip_sum(args, 4)?;
    let mut outputs = layer_norm(args, &sum, 2)?;
    outputs[3] = sum;
    Ok(outputs)
}

pub(crate) fn skip_simplified_layer_norm(args: &mut Args<'_>) -> Result<Vec<Value>> {
    args.refuse_outputs(1, &["mean", "inv_std_var"])?;
    let sum = skip_sum(args, 3)?;
    let gamma = args.input(2)?;
    check_row("gamma", &gamma, &sum)?;
    let epsilon = epsilon(args)?;
    let last = rms_norm_of(args, &sum, Some(&gamma), &[sum.rank() - 1], epsilon)?;
    // The refused outputs have no names, so any tensor can hold their places.
    let mut outputs = vec![sum; 4];
    outputs[0] = args.add(last)?.swap_remove(0);
    Ok(outputs)
}

pub(crate) fn embed_layer_norm(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let ids = args.integers(0)?;
    let &[batch, tokens] = ids.shape() else {
        return Err(invalid!("`input_ids` must have two axes, and is {}", ids.kind));
    };
    let words = args.floats(2)?;
    ensure!(words.rank() == 2, "`word_embedding` must be a matrix, and is {}", words.kind);
    let check_table = |name, table: &Value| {
        let rows = table.shape().first().copied().unwrap_or(1);
        check_kind(name, table, words.dtype(), &[rows, words.shape()[1]])
    };
    let mut terms = vec![gathered(args, &words, &ids, 0)?];

    let places = args.input(3)?;
    check_table("position_embedding", &places)?;
    if args.optional(8).is_some() {
        let positions = args.integers(8)?;
        if positions.shape() != [1, tokens] {
            check_kind("position_ids", &positions, positions.dtype(), ids.shape())?;
        }
        terms.push(gathered(args, &places, &positions, 0)?);
    } else {
        let known = places.shape()[0];
        ensure!(
            tokens <= known,
            "`position_embedding` has {known} positions, too few for {tokens} tokens"
        );
        terms.push(sliced(args, &places, &[Window::span(0, 0, tokens)])?);
    }
    match (args.optional(1), args.optional(4)) {
        (None, None) => {}
        (Some(segments), Some(table)) => {
            check_kind("segment_ids", &segments, ids.dtype(), ids.shape())?;
            check_table("segment_embedding", &table)?;
            terms.push(gathered(args, &table, &segments, 0)?);
        }
        _ => return Err(invalid!("`segment_ids` and `segment_embedding` must be given together")),
    }
    let sum = sum_of(args, &terms)?;
    let y = layer_norm(args, &sum, 5)?.swap_remove(0);

    // This says only whether the lengths are wanted, as naming that output does.
    args.flag("mask_index_type", true)?;
    let lengths = match args.optional(7) {
        Some(mask) => {
            check_kind("mask", &mask, ids.dtype(), ids.shape())?;
            let kept = mapped(args, Expr::Input(0).with(Binary::Equal, 1.0), &[&mask], DType::I32)?;
            let kind = Reduction::Plain(Combine::Sum);
            apply(args, Reduce { kind, axes: vec![1], shape: vec![batch] }, &[&kept])?
        }
        None => filled(args, &TensorType::new(DType::I32, [batch]), 0.0)?,
    };
    Ok(vec![y, lengths, sum])
}

fn epsilon(args: &mut Args<'_>) -> Result<f64> {
    Ok(args.float("epsilon")?.unwrap_or(1e-12))
}

/// Refuses the input called `name` unless it is like one row of `x`.
fn check_row(name: &str, given: &Value, x: &Value) -> Result<()> {
    check_kind(name, given, x.dtype(), &x.shape()[x.rank() - 1..])
}

/// The sum of the first two inputs and of any in input `bias`.
fn skip_sum(args: &mut Args<'_>, bias: usize) -> Result<Value> {
    let x = args.floats(0)?;
    let skip = args.input(1)?;
    check_same_type(&[&x, &skip])?;
    ensure!(
        x.rank() > 0
            && shape::broadcast(x.shape(), skip.shape()).is_ok_and(|both| both == x.shape()),
        "`skip` is {}, which does not suit the input {}",
        skip.kind,
        x.kind
    );
    let mut terms = vec![x, skip];
    if let Some(bias) = args.optional(bias) {
        check_row("bias", &bias, &terms[0])?;
        terms.push(bias);
    }
    sum_of(args, &terms)
}

/// The outputs of a [`LayerNorm`] over the last axis. Its scale is the input `gamma`, and any bias the next.
fn layer_norm(args: &mut Args<'_>, x: &Value, gamma: usize) -> Result<Vec<Value>> {
    let scale = args.input(gamma)?;
    check_row("gamma", &scale, x)?;
    let beta = args.optional(gamma + 1);
    if let Some(beta) = &beta {
        check_row("beta", beta, x)?;
    }
    let norm =
        LayerNorm { axes: vec![x.rank() - 1], epsilon: Real(epsilon(args)?), stash: DType::F32 };
    let read: Vec<_> = [x, &scale].into_iter().chain(&beta).collect();
    args.add(Op::new(norm, &read)?)
}
