//! Views of part of a tensor.

use super::dynamic::Bounds;
use super::operators::{View, sliced};
use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, resolve_axes, sizes};
use crate::ops::mechanisms::cut::Window;
use crate::ops::operator::{Net, Op};
use crate::ops::value::Value;

pub(crate) fn slice(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let bounds = Bounds::read(args)?;
    let starts = &bounds.starts;
    let ends = &bounds.ends;
    let axes = args.ints_at("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let axes = resolve_axes(&axes, x.rank())?;
    let steps = args.ints_at("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    let counts = [ends.len(), axes.len(), steps.len()];
    ensure!(
        counts == [starts.len(); 3],
        "`starts`, `ends`, `axes` and `steps` must be equally long"
    );
    ensure!(!steps.contains(&0), "`steps` cannot hold 0");
    let window = |index: usize| {
        let axis = axes[index];
        let size = x.shape()[axes[index]] as i64;
        let from_front = |bound: i64| if bound < 0 { bound.saturating_add(size) } else { bound };
        let start = from_front(starts[index]);
        let end = from_front(ends[index]);
        let step = steps[index].clamp(-size.max(1), size.max(1));
        let (first, end) = if step > 0 {
            (start.clamp(0, size), end.clamp(0, size))
        } else {
            (start.max(0).min(size - 1), end.clamp(-1, size - 1))
        };
        let count = (((end - first) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
        Window { axis, first: first.max(0) as usize, count: count as usize, step }
    };
    let (moving, fixed): (Vec<_>, Vec<_>) = (0..starts.len()).partition(|&nth| bounds.moves(nth));
    let mut y = sliced(args, &x, &fixed.into_iter().map(window).collect::<Vec<_>>())?;
    for nth in moving {
        y = bounds.slice(args, &y, nth, axes[nth], steps[nth])?;
    }
    Ok(y)
}

pub(crate) fn split(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let x = args.input(0)?;
    let axis = args.axis(0, x.rank())?;
    let parts = args.outputs.max(1);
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
    let mut windows = Vec::new();
    let mut start = 0;
    for len in lens {
        windows.push(Window::span(axis, start, len));
        start += len;
    }
    args.add(Op::new(View::Split(windows), &[&x])?)
}
