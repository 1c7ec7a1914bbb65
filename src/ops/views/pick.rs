//! A view of chosen positions along one axis.

use super::operators::View;
use crate::error::Result;
use crate::ops::mechanisms::cut::{Window, side_by_side};
use crate::ops::mechanisms::scatter::sum_shown;
use crate::ops::operator::{Backward, Domain, Net, Op, Operator, Request, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{Tensor, TensorType};

/// The most runs of evenly spaced positions in one view. More are quicker to look up.
const MAX_RUNS: usize = 1024;

/// The `positions` of `x` along an axis, under `shape`, unless they are too irregular for a view.
pub(crate) fn picked(
    net: &mut dyn Net,
    x: &Value,
    axis: usize,
    positions: &[usize],
    shape: &[usize],
) -> Result<Option<Value>> {
    let mut windows = Vec::new();
    let mut rest = positions;
    let shape = shape.to_vec();
    while let Some(&first) = rest.first() {
        if windows.len() == MAX_RUNS {
            return Ok(None);
        }
        let step = rest.get(1).map_or(1, |&next| next as i64 - first as i64);
        let count =
            1 + rest.windows(2).take_while(|pair| pair[1] as i64 - pair[0] as i64 == step).count();
        windows.push(Window { axis, first, count, step });
        rest = &rest[count..];
    }
    match windows[..] {
        [] => Ok(None),
        [only] if only.step != 0 => apply(net, View::Cut { windows, shape }, &[x]).map(Some),
        _ => apply(net, Pick { windows, shape }, &[x]).map(Some),
    }
}

/// Windows side by side, which may show an element twice.
#[derive(Clone, Debug, Hash)]
struct Pick {
    windows: Vec<Window>,
    shape: Vec<usize>,
}

impl Operator for Pick {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), &*self.shape)])
    }

    fn emit(&self, _: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![side_by_side(&at.inputs[0], &self.windows)?.reshape(&self.shape)?])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let kind = op.inputs[0].kind.clone();
        let windows = self.windows.clone();
        let mut shape = kind.shape.clone();
        shape[windows[0].axis] = windows.iter().map(|window| window.count).sum();
        let dy = back.dy().seen_as(shape);
        apply(back, PickGrad { windows, kind }, &[&dy])
    }

    fn domain(&self, _: usize) -> Domain {
        Domain::OfOutput
    }
}

#[derive(Clone, Debug, Hash)]
struct PickGrad {
    windows: Vec<Window>,
    kind: TensorType,
}

impl Operator for PickGrad {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![self.kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let size = self.kind.shape[self.windows[0].axis];
        Ok(vec![sum_shown(builder, &at.inputs[0], &self.windows, size)?])
    }
}
