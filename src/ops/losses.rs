//! Losses. One over classes looks up the one score that a label names.

use crate::error::{Result, ensure};
use crate::ops::args::{Args, check_same_type};
use crate::ops::elementwise::converted;
use crate::ops::indexing::gathered_along;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::mechanisms::reduce::Combine;
use crate::ops::operator::{Net, apply};
use crate::ops::reductions::{Reduction, widely_reduced};
use crate::ops::softmax::LogSoftmax;
use crate::ops::value::Value;
use crate::ops::views::without;
use crate::tensor::DType;

pub(super) fn negative_log_likelihood(args: &mut Args<'_>) -> Result<Value> {
    let scores = scores(args)?;
    loss(args, &scores)
}

pub(super) fn softmax_cross_entropy(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let scores = scores(args)?;
    let log_probabilities = apply(args, LogSoftmax { axes: vec![1] }, &[&scores])?;
    Ok(vec![loss(args, &log_probabilities)?, log_probabilities])
}

/// The mean cross-entropy of scores whose classes lie along some neighbouring `axes`, in a wide type.
pub(crate) fn cross_entropy(
    net: &mut dyn Net,
    scores: &Value,
    axes: &[usize],
    labels: &Value,
) -> Result<Value> {
    let shape = scores.shape();
    let [before, classes, after] =
        [&shape[..axes[0]], &shape[axes[0]..][..axes.len()], &shape[axes[0] + axes.len()..]]
            .map(|sizes| sizes.iter().product::<usize>());
    ensure!(scores.kind.len() > 0, "the scores {} are empty", scores.kind);
    let logs = apply(net, LogSoftmax { axes: axes.to_vec() }, &[scores])?;
    let lines = logs.seen_as([before, classes, after]);
    let chosen = gathered_along(net, &lines, &labels.seen_as([before, 1, after]), 1)?;
    let sum = total(net, &chosen.seen_as([before * after]))?;
    mapped(net, Expr::Input(0) / -((before * after) as f64), &[&sum], sum.dtype())
}

/// The result has a wide type.
pub(crate) fn mean_squared_error(net: &mut dyn Net, y: &Value, labels: &Value) -> Result<Value> {
    let count = y.kind.len();
    ensure!(count > 0, "{} is empty", y.kind);
    let [found, wanted] = inputs();
    let squares =
        mapped(net, (found - wanted).then(Unary::Square), &[y, labels], y.dtype().widened())?;
    let sum = total(net, &squares.seen_as([count]))?;
    mapped(net, Expr::Input(0) / count as f64, &[&sum], sum.dtype())
}

fn scores(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    ensure!(x.rank() >= 2, "the scores need a batch and classes, and are {}", x.kind);
    Ok(x)
}

fn loss(args: &mut Args<'_>, x: &Value) -> Result<Value> {
    let labels = args.integers(1)?;
    let [a, b] = inputs();
    ensure!(
        labels.shape() == without(x.shape(), &[1]),
        "the labels {} do not suit the scores {}",
        labels.kind,
        x.kind
    );
    let classes = x.shape()[1];
    let count = labels.kind.len();
    let dtype = x.dtype();
    ensure!(classes > 0 || count == 0, "the scores {} have no classes", x.kind);
    let reduction = args.choice("reduction", &["mean", "sum", "none"])?;

    // An ignored label may be out of range, so class 0 is looked up in its place.
    let mut at = labels.seen_as([count]);
    let mut is_ignored = None;
    if let Some(ignored) = args.int("ignore_index")? {
        let flags = mapped(args, a.with(Binary::Equal, ignored as f64), &[&at], DType::Bool)?;
        at = mapped(args, a.select(0.0, &b), &[&flags, &at], at.dtype())?;
        is_ignored = Some(flags);
    }
    let batch = x.shape()[0];
    let places = x.shape()[2..].iter().product();
    let lines = x.seen_as([batch, classes, places]);
    let chosen = gathered_along(args, &lines, &at.seen_as([batch, 1, places]), 1)?.seen_as([count]);
    let mut weights = None;
    if let Some(given) = args.optional(2) {
        check_same_type(&[x, &given])?;
        ensure!(
            given.shape() == [classes],
            "the weights must be a vector of {classes}, not {}",
            given.kind
        );
        weights = Some(gathered_along(args, &given, &at, 0)?);
    }

    let unless_ignored = |net: &mut dyn Net, expr: Expr, mut read: Vec<_>, dtype| {
        let flag = Expr::Input(read.len());
        read.extend(&is_ignored);
        mapped(net, if is_ignored.is_some() { flag.select(0.0, expr) } else { expr }, &read, dtype)
    };
    let term = if weights.is_some() { -(&a * &b) } else { -a.clone() };
    let read = [&chosen].into_iter().chain(&weights).collect();
    if reduction == "none" {
        return Ok(unless_ignored(args, term, read, dtype)?.seen_as(labels.shape()));
    }
    let terms = unless_ignored(args, term, read, dtype.widened())?;
    let sum = total(args, &terms)?;
    if reduction == "sum" {
        return converted(args, &sum, dtype);
    }
    let counted = match (&weights, &is_ignored) {
        (None, None) => return mapped(args, a / count as f64, &[&sum], dtype),
        (Some(weights), None) => weights.clone(),
        (Some(weights), Some(_)) => unless_ignored(args, a.clone(), vec![weights], dtype)?,
        (None, Some(_)) => unless_ignored(args, 1.0.into(), Vec::new(), dtype)?,
    };
    let divisor = total(args, &counted)?;
    mapped(args, a / b, &[&sum, &divisor], dtype)
}

/// The wide sum of a vector, with no axes.
fn total(net: &mut dyn Net, terms: &Value) -> Result<Value> {
    Ok(widely_reduced(net, terms, &[0], Reduction::Plain(Combine::Sum))?.seen_as([]))
}
