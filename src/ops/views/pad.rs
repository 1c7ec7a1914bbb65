//! Pad: a concatenation of views of the input, or of one constant.

use crate::error::{Result, ensure, invalid, limit};
use crate::ops::args::{Args, resolve_axes};
use crate::ops::indexing::FixedRows;
use crate::ops::mechanisms::cut::{Window, cut, paste, side_by_side};
use crate::ops::mechanisms::expr::Binary;
use crate::ops::mechanisms::reduce::sum_to;
use crate::ops::operator::{Backward, Op, Operator, Real, Request, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::shape::MAX_ELEMENTS;
use crate::tensor::{Tensor, TensorType};

/// The most times that a reflected or wrapped border may go over the input.
const MAX_LAPS: usize = 1024;

/// What is added to one axis, after any negative pad has cropped it.
#[derive(Clone, Copy, Debug, Hash)]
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
        let mut windows = Vec::new();
        let mut done = 0;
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
            return side_by_side(x, &self.windows());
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
        let mut shape = dy.shape().to_vec();
        let listed = std::mem::replace(&mut shape[self.axis], self.size);
        let shown = self.windows().into_iter().flat_map(Window::positions).collect();
        FixedRows::over(&shape, self.axis..self.axis + 1, &[listed], shown).written(
            builder,
            None,
            dy,
            Some(Binary::Add),
            None,
        )
    }
}

pub(crate) fn pad(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let mode = args.choice("mode", &["constant", "reflect", "edge", "wrap"])?;
    let pads = args.required_ints(if args.opset < 2 { "paddings" } else { "pads" }, 1)?;
    let written = args.float(if args.opset < 11 { "value" } else { "constant_value" })?;
    let constant = args.optional(2).filter(|constant| constant.kind.len() > 0);
    ensure!(
        written.is_none() || constant.is_none(),
        "the constant is given both as an attribute and as an input"
    );
    let is_scalar =
        constant.as_ref().is_none_or(|given| given.kind.len() == 1 && given.dtype() == x.dtype());
    ensure!(is_scalar, "`constant_value` must be one {}", x.dtype());
    let axes = args.ints_at("axes", 3)?.unwrap_or_else(|| (0..x.rank() as i64).collect());
    let axes = resolve_axes(&axes, x.rank())?;
    ensure!(
        pads.len() == 2 * axes.len(),
        "`pads` needs {} numbers, not {}",
        2 * axes.len(),
        pads.len()
    );

    let mut crops = Vec::new();
    let mut borders = Vec::new();
    let mut shape = x.shape().to_vec();
    for (index, &axis) in axes.iter().enumerate() {
        let limited = |pad: i64| pad.clamp(-2 * MAX_ELEMENTS as i64, 2 * MAX_ELEMENTS as i64);
        let before = limited(pads[index]);
        let after = limited(pads[index + axes.len()]);
        let whole = x.shape()[axis] as i64;
        let len = usize::try_from(whole + before + after);
        let len = len.map_err(|_| invalid!("`pads` crops more than all of axis {axis}"))?;
        // A crop that passes the far end goes on into that end's border.
        let first = (-before).clamp(0, whole);
        let size = whole + before.min(0) + after.min(0);
        let before = (before.max(0) as usize).min(len);
        let size = size.max(0) as usize;
        let border = Border { axis, before, size, after: len - before - size, mode };
        ensure!(
            size > 0 || border.len() == 0 || mode == "constant",
            "an empty axis has nothing to {mode} with"
        );
        if matches!(mode, "reflect" | "wrap") && size > 1 && border.len() > MAX_LAPS * size {
            return Err(limit!("the padding repeats axis {axis} over {MAX_LAPS} times; use Tile"));
        }
        crops.push(Window::span(axis, first as usize, size));
        if border.len() > size {
            borders.push(border);
        }
        shape[axis] = border.len();
    }

    let constant = if mode == "constant" { constant.map(|given| given.seen_as([])) } else { None };
    let inputs: Vec<_> = [&x].into_iter().chain(&constant).collect();
    let value = (mode == "constant" && !borders.is_empty())
        .then(|| Real(args.storable(written.unwrap_or(0.0), x.dtype())));
    apply(args, Pad { crops, borders, value, shape }, &inputs)
}

#[derive(Clone, Debug, Hash)]
struct Pad {
    crops: Vec<Window>,
    borders: Vec<Border>,
    /// What constant borders hold, unless a second input says.
    value: Option<Real>,
    shape: Vec<usize>,
}

impl Operator for Pad {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), &*self.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let constant = match (at.inputs.get(1), self.value) {
            (None, Some(Real(value))) => {
                Some(builder.filled(&TensorType::new(at.outputs[0].dtype, []), value)?)
            }
            (given, _) => given.cloned(),
        };
        let mut padded = cut(&at.inputs[0], &self.crops)?;
        for border in &self.borders {
            padded = border.add(&padded, constant.as_ref())?;
        }
        Ok(vec![padded])
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        let kind = op.inputs[0].kind.clone();
        let dy = back.dy();
        apply(back, PadGrad { pad: self.clone(), kind, is_of_constant: input == 1 }, &[&dy])
    }
}

#[derive(Clone, Debug, Hash)]
struct PadGrad {
    pad: Pad,
    /// The type of the tensor that was padded.
    kind: TensorType,
    is_of_constant: bool,
}

impl Operator for PadGrad {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![if self.is_of_constant {
            TensorType::new(self.kind.dtype, [])
        } else {
            self.kind.clone()
        }])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let Pad { crops, borders, .. } = &self.pad;
        let dy = &at.inputs[0];
        let zeros = builder.filled(&self.kind, 0.0)?;
        if self.is_of_constant {
            let inside: Vec<Window> = borders.iter().map(Border::inside).collect();
            return Ok(vec![sum_to(
                builder,
                &paste(&cut(&zeros, crops)?, dy, &inside)?,
                &at.outputs[0],
            )?]);
        }
        let mut dx = dy.clone();
        for border in borders {
            dx = border.fold_back(builder, &dx)?;
        }
        Ok(vec![paste(&dx, &zeros, crops)?])
    }
}
