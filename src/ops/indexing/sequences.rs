//! TensorScatter and ReverseSequence, which work out their indices from one number for each sequence.

use super::numbering::valid_below;
use super::reduction::Reduction;
use super::scatter_elements::scattered_slices;
use super::slices::gathered_by_batch;
use crate::error::{Result, ensure};
use crate::ops::args::{Args, check_same_type};
use crate::ops::constants::counting;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, Expr, inputs};
use crate::ops::operator::Net;
use crate::ops::value::Value;
use crate::ops::views::{joined, sliced, tiled, without};
use crate::tensor::{DType, TensorType};

pub(crate) fn tensor_scatter(args: &mut Args<'_>) -> Result<Value> {
    let cache = args.input(0)?;
    let update = args.input(1)?;
    check_same_type(&[&cache, &update])?;
    let axis = args.axis(-2, cache.rank())?;
    let is_circular = args.choice("mode", &["linear", "circular"])? == "circular";
    ensure!(axis > 0, "`axis` cannot be the batch's");
    ensure!(
        update.rank() == cache.rank()
            && without(update.shape(), &[axis]) == without(cache.shape(), &[axis])
            && update.shape()[axis] <= cache.shape()[axis],
        "the update {} does not fit the cache {} along axis {axis}",
        update.kind,
        cache.kind
    );
    let batch = cache.shape()[0];
    let rows = cache.shape()[axis];
    let count = update.shape()[axis];
    if args.optional(2).is_none() {
        let rest = sliced(args, &cache, &[Window::span(axis, count, rows - count)])?;
        return joined(args, &[update, rest], axis);
    }
    let starts = args.integers(2)?;
    let [start, step] = inputs();
    ensure!(starts.shape() == [batch], "`write_indices` must have the shape [{batch}]");
    let (row, bound) = if is_circular {
        ((start + step).with(Binary::Mod, rows as f64), rows)
    } else {
        (start + step, rows - count + 1)
    };
    let at = indices(args, row, &starts, bound, count)?;
    let [heads, width] =
        [&cache.shape()[1..axis], &cache.shape()[axis + 1..]].map(|sizes| sizes.iter().product());
    let at = tiled(args, &at.seen_as([batch, 1, count]), &[1, heads, 1])?;
    let [table, update] =
        [(&cache, rows), (&update, count)].map(|(x, len)| x.seen_as([batch * heads, len, width]));
    Ok(scattered_slices(args, [&table, &at, &update], Reduction::None)?.seen_as(cache.shape()))
}

pub(crate) fn reverse_sequence(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let lens = args.integers(1)?;
    let axes = [args.int("batch_axis")?.unwrap_or(1), args.int("time_axis")?.unwrap_or(0)];
    ensure!(
        matches!(axes, [0, 1] | [1, 0]),
        "of `batch_axis` and `time_axis`, one must be 0 and the other 1"
    );
    ensure!(x.rank() > 1, "the input needs a batch and a time axis, and is {}", x.kind);
    let axes = axes.map(|axis| axis as usize);
    let [len, step] = inputs();
    let [batch, steps] = axes.map(|axis| x.shape()[axis]);
    ensure!(lens.shape() == [batch], "`sequence_lens` must have the shape [{batch}]");
    let source = step.with(Binary::Less, &len).select(&len - &step - 1.0, &step);
    let at = indices(args, source, &lens, steps + 1, steps)?;
    gathered_by_batch(args, &x, &at, axes)
}

/// Indices of shape `[sequences, steps]`. `expr` reads a sequence's number, which is valid below
/// `bound`, and the step.
fn indices(
    net: &mut dyn Net,
    expr: Expr,
    numbers: &Value,
    bound: usize,
    steps: usize,
) -> Result<Value> {
    let numbers = valid_below(net, &numbers.seen_as([numbers.kind.len(), 1]), bound)?;
    let kind = TensorType::new(DType::I32, [steps]);
    let steps = counting(net, kind)?;
    mapped(net, expr, &[&numbers, &steps], DType::I64)
}
