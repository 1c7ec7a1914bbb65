//! Views of part of a tensor.

use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, resolve_axes, sizes};
use crate::ops::op::{Op, Value};
use crate::tensor::Tensor;

/// `count` positions along an axis, `step` apart.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) axis: usize,
    pub(crate) first: usize,
    pub(crate) count: usize,
    pub(crate) step: i64,
}

impl Window {
    pub(crate) fn span(axis: usize, first: usize, count: usize) -> Self {
        Self { axis, first, count, step: 1 }
    }

    fn cut(&self, x: &Tensor) -> Result<Tensor> {
        x.stepped(self.axis, self.first, self.count, self.step)
    }

    /// A view of `rest` with `part` in place of what the window shows.
    fn paste(&self, part: &Tensor, rest: &Tensor) -> Result<Tensor> {
        let Self { axis, first, count, step } = *self;
        if part.len() == 0 {
            return Ok(rest.clone());
        }
        let (last, stride) =
            ((first as i64 + (count as i64 - 1) * step) as usize, step.unsigned_abs() as usize);
        let (low, high, part) =
            if step < 0 { (last, first, part.reverse(axis)?) } else { (first, last, part.clone()) };
        let mut pieces = vec![rest.slice(axis, 0..low)?];
        if stride > 1 && count > 1 {
            let grouped = |x: Tensor, size: usize| {
                x.reshape(
                    &[&x.shape()[..axis], &[count - 1, size], &x.shape()[axis + 1..]].concat(),
                )
            };
            let body = rest.slice(axis, low..high)?;
            let gaps = grouped(body.clone(), stride)?.slice(axis + 1, 1..stride)?;
            let woven =
                Tensor::concat(&[grouped(part.slice(axis, 0..count - 1)?, 1)?, gaps], axis + 1)?;
            pieces.extend([woven.reshape(body.shape())?, part.slice(axis, count - 1..count)?]);
        } else {
            pieces.push(part);
        }
        pieces.push(rest.slice(axis, high + 1..rest.shape()[axis])?);
        Tensor::concat(&pieces, axis)
    }
}

pub(crate) fn cut(x: &Tensor, windows: &[Window]) -> Result<Tensor> {
    windows.iter().try_fold(x.clone(), |x, window| window.cut(&x))
}

/// The inverse of [`cut`]: a view of `rest` with `part` in place of what the windows show.
pub(crate) fn paste(part: &Tensor, rest: &Tensor, windows: &[Window]) -> Result<Tensor> {
    match windows {
        [] => Ok(part.clone()),
        [first, others @ ..] => first.paste(&paste(part, &first.cut(rest)?, others)?, rest),
    }
}

/// The windows of `x`, under `shape` if that is given.
pub(crate) fn sliced(x: &Value, windows: Vec<Window>, shape: Option<Vec<usize>>) -> Result<Op> {
    let mut cut_shape = x.shape().to_vec();
    windows.iter().for_each(|window| cut_shape[window.axis] = window.count);
    let (shape, for_paste) = (shape.unwrap_or(cut_shape.clone()), windows.clone());
    Op::views(
        x,
        move |x| Ok(vec![cut(x, &windows)?.reshape(&shape)?]),
        move |_, y, rest| paste(&y.reshape(&cut_shape)?, rest, &for_paste),
    )
}

pub(crate) fn slice(args: &mut Args<'_>) -> Result<Op> {
    let (x, starts, ends) =
        (args.input(0)?, args.required_ints("starts", 1)?, args.required_ints("ends", 2)?);
    let axes = resolve_axes(
        &args.ints_at("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect()),
        x.rank(),
    )?;
    let steps = args.ints_at("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    let counts = [ends.len(), axes.len(), steps.len()];
    ensure!(
        counts == [starts.len(); 3],
        "`starts`, `ends`, `axes` and `steps` must be equally long"
    );
    ensure!(!steps.contains(&0), "`steps` cannot hold 0");
    let window = |index: usize| {
        let (axis, size) = (axes[index], x.shape()[axes[index]] as i64);
        let from_front = |bound: i64| if bound < 0 { bound.saturating_add(size) } else { bound };
        let (start, end) = (from_front(starts[index]), from_front(ends[index]));
        let step = steps[index].clamp(-size.max(1), size.max(1));
        let (first, end) = match step > 0 {
            true => (start.clamp(0, size), end.clamp(0, size)),
            false => (start.max(0).min(size - 1), end.clamp(-1, size - 1)),
        };
        let count = (((end - first) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
        Window { axis, first: first.max(0) as usize, count: count as usize, step }
    };
    sliced(&x, (0..starts.len()).map(window).collect(), None)
}

pub(crate) fn split(args: &mut Args<'_>) -> Result<Op> {
    let x = args.input(0)?;
    let (axis, parts) = (args.axis(0, x.rank())?, args.outputs.max(1));
    let declared = args.int("num_outputs")?.unwrap_or(parts as i64);
    ensure!(declared == parts as i64, "`num_outputs` is {declared}, but it has {parts} outputs");
    let size = x.shape()[axis];
    let lens: Vec<usize> = match args.ints_at("split", 1)? {
        Some(lens) => {
            lens.iter().map(|&len| Ok(sizes("split", &[len])?[0])).collect::<Result<_>>()?
        }
        None => (0..parts)
            .map(|part| size.div_ceil(parts).min(size.saturating_sub(part * size.div_ceil(parts))))
            .collect(),
    };
    if lens.len() != parts || lens.iter().sum::<usize>() != size {
        return Err(invalid!(
            "`split` is {lens:?}, which is not {parts} parts of an axis of {size}"
        ));
    }
    let window = |start: &mut usize, &len: &usize| {
        *start += len;
        Some(Window::span(axis, *start - len, len))
    };
    let windows: Vec<Window> = lens.iter().scan(0, window).collect();
    let (for_paste, for_gradient, kind) = (windows.clone(), windows.clone(), x.kind.clone());
    let op = Op::views(
        &x,
        move |x| windows.iter().map(|window| window.cut(x)).collect(),
        move |slot, y, rest| for_paste[slot].paste(y, rest),
    )?;
    // One concatenation, where pasting the parts one by one would nest as deep as there are parts.
    Ok(op.gradient(move |backward, _| {
        let part = |(slot, window): (usize, &Window)| {
            let mut kind = kind.clone();
            kind.shape[axis] = window.count;
            backward.incoming(slot).unwrap_or_else(|| backward.emit(crate::ops::zeros(kind)))
        };
        let parts: Vec<Value> = for_gradient.iter().enumerate().map(part).collect();
        Ok(backward.emit(super::join::joined(&parts, axis)?))
    }))
}
