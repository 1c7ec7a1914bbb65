//! Views of part of a tensor.

use super::dynamic::{Bounds, moving_slice};
use super::operators::{View, sliced};
use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, resolve_axes, sizes};
use crate::ops::mechanisms::cut::Window;
use crate::ops::operator::{Net, Op};
use crate::ops::value::Value;

pub(crate) fn slice(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let mut bounds = Bounds::of_fixed_size(args).map_or_else(|| Bounds::folded(args), Ok)?;
    let axes = args.ints_at("axes", 3)?.unwrap_or_else(|| (0..bounds.len() as i64).collect());
    let axes = resolve_axes(&axes, x.rank())?;
    let steps = args.ints_at("steps", 4)?.unwrap_or_else(|| vec![1; bounds.len()]);
    ensure!(
        axes.len() == bounds.len() && steps.len() == bounds.len(),
        "`starts`, `ends`, `axes` and `steps` must be equally long"
    );
    ensure!(!steps.contains(&0), "`steps` cannot hold 0");
    let keeps_size =
        |nth: usize| bounds[nth].keep_their_size(args, x.shape()[axes[nth]], steps[nth]);
    if !(0..bounds.len()).all(keeps_size) {
        bounds =
            Bounds::folded(args).map_err(|error| error.about("its size depends on its start"))?;
    }
    let mut windows = Vec::new();
    for (nth, &bounds) in bounds.iter().enumerate() {
        if let Bounds::Known { start, end } = bounds {
            windows.push(window(axes[nth], x.shape()[axes[nth]] as i64, [start, end, steps[nth]]));
        }
    }
    let mut y = sliced(args, &x, &windows)?;
    for (nth, &bounds) in bounds.iter().enumerate() {
        if let Bounds::Moving { span, .. } = bounds {
            let starts = args.input(1)?;
            y = moving_slice(args, &y, &starts, nth, axes[nth], [span, steps[nth]])?;
        }
    }
    Ok(y)
}

/// Bounds may count from the end of the axis, and are brought within it.
fn window(axis: usize, size: i64, [start, end, step]: [i64; 3]) -> Window {
    let from_front = |bound: i64| if bound < 0 { bound.saturating_add(size) } else { bound };
    let start = from_front(start);
    let end = from_front(end);
    let step = step.clamp(-size.max(1), size.max(1));
    let (first, end) = if step > 0 {
        (start.clamp(0, size), end.clamp(0, size))
    } else {
        (start.max(0).min(size - 1), end.clamp(-1, size - 1))
    };
    let count = (((end - first) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
    Window { axis, first: first.max(0) as usize, count: count as usize, step }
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
