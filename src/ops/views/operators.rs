//! The views, each of which is the gradient of another.

use crate::error::Result;
use crate::ops::broadcast::Expand;
use crate::ops::constants::filled;
use crate::ops::mechanisms::cut::{Window, cut, paste};
use crate::ops::operator::{Backward, Domain, Net, Op, Operator, Request, Role, apply};
use crate::ops::value::{Value, ValueId};
use crate::program::ProgramBuilder;
use crate::tensor::shape::inverse;
use crate::tensor::{Mapping, Tensor, TensorType, TileId};

pub(crate) fn reshaped(
    net: &mut dyn Net,
    x: &Value,
    shape: impl Into<Vec<usize>>,
) -> Result<Value> {
    apply(net, View::Reshape(shape.into()), &[x])
}

pub(crate) fn permuted(
    net: &mut dyn Net,
    x: &Value,
    order: impl Into<Vec<usize>>,
) -> Result<Value> {
    apply(net, View::Permute(order.into()), &[x])
}

pub(crate) fn sliced(net: &mut dyn Net, x: &Value, windows: &[Window]) -> Result<Value> {
    apply(net, View::Cut { windows: windows.to_vec(), shape: cut_shape(x.shape(), windows) }, &[x])
}

/// The last slice along an axis, which keeps that axis.
pub(crate) fn last_along(net: &mut dyn Net, x: &Value, axis: usize) -> Result<Value> {
    sliced(net, x, &[Window::span(axis, x.shape()[axis] - 1, 1)])
}

impl Op {
    /// The input that it only shows again as it is, if it does.
    pub(crate) fn unchanged_input(&self) -> Option<ValueId> {
        let [output] = &self.outputs[..] else { return None };
        let input = self.inputs.iter().find(|input| input.kind == *output)?;
        let is_unchanged = match self.as_a::<View>() {
            Some(View::Permute(order)) => order.is_sorted(),
            Some(View::Cut { windows, .. }) => windows.iter().all(|window| window.step > 0),
            Some(_) => true,
            None => self.is::<Concat>() || self.is::<Expand>(),
        };
        is_unchanged.then_some(input.id)
    }
}

pub(crate) fn joined(net: &mut dyn Net, parts: &[Value], axis: usize) -> Result<Value> {
    let mut cuts = vec![0];
    // A part that lacks the axis is refused when the op is added.
    for len in parts.iter().map_while(|part| part.shape().get(axis)) {
        cuts.push(cuts[cuts.len() - 1] + len);
    }
    apply(net, Concat { axis, cuts }, &parts.iter().collect::<Vec<_>>())
}

/// `shape` less some axes.
pub(crate) fn without(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect()
}

fn cut_shape(shape: &[usize], windows: &[Window]) -> Vec<usize> {
    let mut shape = shape.to_vec();
    for window in windows {
        shape[window.axis] = window.count;
    }
    shape
}

/// A tensor with no storage, on which views can be tried.
pub(super) fn placeholder(kind: &TensorType) -> Tensor {
    Mapping::on_tile(&kind.shape, TileId::default()).preview(kind.dtype)
}

/// Views of one input that show no element twice.
#[derive(Clone, Debug, Hash)]
pub(crate) enum View {
    Reshape(Vec<usize>),
    Permute(Vec<usize>),
    /// What the windows show, reshaped.
    Cut {
        windows: Vec<Window>,
        shape: Vec<usize>,
    },
    /// An output for each window. They lie end to end along one axis.
    Split(Vec<Window>),
}

impl View {
    fn of(&self, x: &Tensor) -> Result<Vec<Tensor>> {
        Ok(match self {
            Self::Reshape(shape) => vec![x.reshape(shape)?],
            Self::Permute(order) => vec![x.permute(order)?],
            Self::Cut { windows, shape } => vec![cut(x, windows)?.reshape(shape)?],
            Self::Split(windows) => {
                windows.iter().map(|&window| cut(x, &[window])).collect::<Result<_>>()?
            }
        })
    }

    fn undo(&self, slot: usize, y: &Tensor, rest: &Tensor) -> Result<Tensor> {
        match self {
            Self::Reshape(_) => y.reshape(rest.shape()),
            Self::Permute(order) => y.permute(&inverse(order)),
            Self::Cut { windows, .. } => {
                paste(&y.reshape(&cut_shape(rest.shape(), windows))?, rest, windows)
            }
            Self::Split(windows) if windows[slot].axis == 0 => {
                let mut parts = self.of(rest)?;
                // A slice of a join would forget the order in which the other parts are stored.
                let joined = rest.joined_parts().unwrap_or_default();
                if joined.iter().map(Tensor::len).eq(parts.iter().map(Tensor::len)) {
                    for (part, whole) in parts.iter_mut().zip(joined) {
                        *part = whole.reshape(part.shape())?;
                    }
                }
                parts[slot] = y.clone();
                Tensor::concat(&parts, 0)
            }
            Self::Split(windows) => paste(y, rest, &windows[slot..=slot]),
        }
    }
}

impl Operator for View {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(self.of(&placeholder(&inputs[0].kind))?.iter().map(|y| y.kind().clone()).collect())
    }

    fn emit(&self, _: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        self.of(&at.inputs[0])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let Self::Split(windows) = self else {
            let dy = back.dy();
            return apply(
                back,
                Unview { view: self.clone(), kind: op.inputs[0].kind.clone() },
                &[&dy],
            );
        };
        // The parts are joined at once, since pasting them one by one would nest as deep as there are parts.
        let part = |(slot, kind)| match back.incoming(slot) {
            Some(gradient) => Ok(gradient),
            None => filled(back, kind, 0.0),
        };
        let parts = op.outputs.iter().enumerate().map(part).collect::<Result<Vec<_>>>()?;
        joined(back, &parts, windows[0].axis)
    }

    fn role(&self, _: &Op, _: usize) -> Role {
        Role::Unwinds
    }

    fn unwind(&self, _: &Op, _: usize, slot: usize, y: &Tensor, rest: &Tensor) -> Result<Tensor> {
        self.undo(slot, y, rest)
    }

    fn view(&self, x: &Tensor) -> Option<Result<Vec<Tensor>>> {
        Some(self.of(x))
    }

    fn domain(&self, _: usize) -> Domain {
        Domain::OfOutput
    }
}

/// The gradient of a view: its input in the place that the view shows, and zeros in the rest.
#[derive(Clone, Debug, Hash)]
struct Unview {
    view: View,
    kind: TensorType,
}

impl Operator for Unview {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![self.kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let is_covered = at.inputs[0].len() == self.kind.len();
        let rest =
            if is_covered { placeholder(&self.kind) } else { builder.filled(&self.kind, 0.0)? };
        Ok(vec![self.view.undo(0, &at.inputs[0], &rest)?])
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Concat {
    axis: usize,
    /// Where the parts meet, from 0 to the end.
    pub(super) cuts: Vec<usize>,
}

impl Concat {
    fn window(&self, input: usize) -> [Window; 1] {
        [Window::span(self.axis, self.cuts[input], self.cuts[input + 1] - self.cuts[input])]
    }
}

impl Operator for Concat {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::joined(inputs.iter().map(|part| &part.kind), self.axis)?])
    }

    fn emit(&self, _: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![Tensor::concat(at.inputs, self.axis)?])
    }

    fn gradient(&self, _: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        let dy = back.dy();
        sliced(back, &dy, &self.window(input))
    }

    fn role(&self, _: &Op, _: usize) -> Role {
        Role::Unwinds
    }

    fn unwind(&self, _: &Op, input: usize, _: usize, y: &Tensor, _: &Tensor) -> Result<Tensor> {
        cut(y, &self.window(input))
    }

    fn domain(&self, _: usize) -> Domain {
        Domain::OfOutput
    }
}
