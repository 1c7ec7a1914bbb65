//! Pad: a concatenation of views of the input, or of one constant.

use super::slice::{Window, cut, paste};
use crate::error::{Result, ensure, invalid, limit};
use crate::ops::args::{Args, resolve_axes};
use crate::ops::mechanisms::expr::Binary;
use crate::ops::mechanisms::reduce::sum_to;
use crate::ops::mechanisms::scatter::scatter;
use crate::ops::op::Op;
use crate::program::ProgramBuilder;
use crate::tensor::shape::{MAX_ELEMENTS, inverse};
use crate::tensor::{Array, DType, Mapping, Tensor, TensorType};

/// The most times that a reflected or wrapped border may go over the input.
const MAX_LAPS: usize = 1024;

/// What is added to one axis, after any negative pad has cropped it.
#[derive(Clone, Copy)]
struct Border {
    axis: usize,
    before: usize,
    size: usize,
    after: usize,
    mode: &'static str,
}

impl Border {
    fn len(&self) -> usize {
        self.before + self.size + self.after
    }

    /// The padded axis as windows of the input. A step of 0 repeats one position.
    fn windows(&self) -> Vec<Window> {
        let Self { axis, before, size, after, mode } = *self;
        let repeat = |first, count| Window { axis, first, count, step: 0 };
        if mode == "edge" || size == 1 {
            return vec![repeat(0, before), Window::span(axis, 0, size), repeat(size - 1, after)];
        }
        let period = if mode == "wrap" { size } else { 2 * size - 2 };
        let (mut windows, mut done) = (Vec::new(), 0);
        while done < self.len() {
            let phase = (done + period - before % period) % period;
            let (first, step, run) = if phase < size {
                (phase, 1, size - phase)
            } else {
                (period - phase, -1, period - phase)
            };
            windows.push(Window { axis, first, count: run.min(self.len() - done), step });
            done += run;
        }
        windows
    }

    fn add(&self, x: &Tensor, constant: Option<&Tensor>) -> Result<Tensor> {
        let Some(constant) = constant else {
            let parts = self.windows().into_iter().map(|window| cut(x, &[window]));
            return Tensor::concat(&parts.collect::<Result<Vec<_>>>()?, self.axis);
        };
        let side = |len: usize| {
            constant
                .broadcast(&[&x.shape()[..self.axis], &[len], &x.shape()[self.axis + 1..]].concat())
        };
        Tensor::concat(&[side(self.before)?, x.clone(), side(self.after)?], self.axis)
    }

    fn inside(&self) -> Window {
        Window::span(self.axis, self.before, self.size)
    }

    /// Adds each padded position's gradient to the position that it shows.
    fn fold_back(self, builder: &mut ProgramBuilder, dy: &Tensor) -> Result<Tensor> {
        if self.mode == "constant" {
            return cut(dy, &[self.inside()]);
        }
        let mapping =
            Mapping::linear(&TensorType::new(DType::I32, [1, self.len()]), builder.tiles());
        let shown = builder.constant(
            "the positions that the padding shows",
            DType::I32,
            &mapping,
            move || {
                let positions =
                    |w: Window| (0..w.count as i64).map(move |i| w.first as i64 + i * w.step);
                let positions: Vec<i64> = self.windows().into_iter().flat_map(positions).collect();
                Array::from_numbers(DType::I32, &[1, self.len()], &positions)
                    .expect("an axis is within the limits")
            },
        );
        let order: Vec<usize> =
            [self.axis].into_iter().chain((0..dy.rank()).filter(|&a| a != self.axis)).collect();
        let (dy, width) = (dy.permute(&order)?, dy.len() / self.len());
        let sums = scatter(
            builder,
            None,
            self.size,
            &shown,
            &dy.reshape(&[1, self.len(), width])?,
            Some(Binary::Add),
        )?;
        sums.reshape(&[&[self.size], &dy.shape()[1..]].concat())?.permute(&inverse(&order))
    }
}

pub(crate) fn pad(args: &mut Args<'_>) -> Result<Op> {
    let (x, mode) =
        (args.input(0)?, args.choice("mode", &["constant", "reflect", "edge", "wrap"])?);
    let pads = args.required_ints(if args.opset < 2 { "paddings" } else { "pads" }, 1)?;
    let written = args.float(if args.opset < 11 { "value" } else { "constant_value" })?;
    let constant = args.optional(2).filter(|constant| constant.kind.len() > 0);
    ensure!(
        written.is_none() || constant.is_none(),
        "the constant is given both as an attribute and as an input"
    );
    let is_scalar = constant.as_ref().is_none_or(|c| c.kind.len() == 1 && c.dtype() == x.dtype());
    ensure!(is_scalar, "`constant_value` must be one {}", x.dtype());
    let axes = resolve_axes(
        &args.ints_at("axes", 3)?.unwrap_or_else(|| (0..x.rank() as i64).collect()),
        x.rank(),
    )?;
    ensure!(
        pads.len() == 2 * axes.len(),
        "`pads` needs {} numbers, not {}",
        2 * axes.len(),
        pads.len()
    );

    let (mut crops, mut borders, mut output) = (Vec::new(), Vec::new(), x.kind.clone());
    for (index, &axis) in axes.iter().enumerate() {
        let limited = |pad: i64| pad.clamp(-2 * MAX_ELEMENTS as i64, 2 * MAX_ELEMENTS as i64);
        let (before, after) = (limited(pads[index]), limited(pads[index + axes.len()]));
        let size = usize::try_from(x.shape()[axis] as i64 + before.min(0) + after.min(0));
        let size = size.map_err(|_| invalid!("`pads` crops more than all of axis {axis}"))?;
        let border = Border {
            axis,
            before: before.max(0) as usize,
            size,
            after: after.max(0) as usize,
            mode,
        };
        ensure!(
            size > 0 || border.len() == 0 || mode == "constant",
            "an empty axis has nothing to {mode} with"
        );
        if matches!(mode, "reflect" | "wrap") && size > 1 && border.len() > MAX_LAPS * size {
            return Err(limit!("the padding repeats axis {axis} over {MAX_LAPS} times; use Tile"));
        }
        crops.push(Window::span(axis, before.min(0).unsigned_abs() as usize, size));
        borders.extend((border.len() > size).then_some(border));
        output.shape[axis] = border.len();
    }

    let constant = constant.filter(|_| mode == "constant").map(|constant| constant.seen_as([]));
    let inputs: Vec<_> = [&x].into_iter().chain(&constant).collect();
    let (cuts, sides) = (crops.clone(), borders.clone());
    let op = Op::simple(&inputs, output, move |builder, inputs| {
        let scalar = TensorType::new(inputs[0].dtype(), []);
        let constant = match inputs.get(1) {
            None if mode == "constant" && !sides.is_empty() => {
                Some(builder.filled(&scalar, written.unwrap_or(0.0))?)
            }
            given => given.cloned(),
        };
        sides
            .iter()
            .try_fold(cut(&inputs[0], &cuts)?, |x, border| border.add(&x, constant.as_ref()))
    });
    Ok(op.gradient(move |backward, index| {
        let (crops, borders, kind) = (crops.clone(), borders.clone(), x.kind.clone());
        let output = if index == 0 { kind.clone() } else { TensorType::new(kind.dtype, []) };
        Ok(backward.emit(Op::simple(&[&backward.dy()], output, move |builder, dy| {
            let zeros = builder.filled(&kind, 0.0)?;
            if index == 1 {
                let inside: Vec<Window> = borders.iter().map(Border::inside).collect();
                return sum_to(builder, &paste(&cut(&zeros, &crops)?, &dy[0], &inside)?, &[]);
            }
            let dx = borders
                .iter()
                .try_fold(dy[0].clone(), |dy, border| border.fold_back(builder, &dy))?;
            paste(&dx, &zeros, &crops)
        })))
    }))
}
