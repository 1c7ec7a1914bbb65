//! Resampling one axis at given positions.

use std::borrow::Cow;

use super::filter::{Filter, summed};
use crate::error::Result;
use crate::ops::broadcast::expanded;
use crate::ops::constants::known;
use crate::ops::indexing::gathered;
use crate::ops::indexing::picked;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::operator::Net;
use crate::ops::value::Value;
use crate::tensor::shape::checked_len;
use crate::tensor::{Array, DType};

/// For each output along an axis, where it lies among the inputs.
pub(super) enum Positions {
    Known(Vec<f64>),
    AtRunTime(Value),
}

impl Positions {
    fn len(&self) -> usize {
        match self {
            Self::Known(positions) => positions.len(),
            Self::AtRunTime(positions) => positions.kind.len(),
        }
    }

    /// Evaluates `expr` at each position.
    pub(super) fn each(&self, net: &mut dyn Net, expr: Expr, dtype: DType) -> Result<Value> {
        match self {
            Self::Known(positions) => {
                let values = evaluated(&expr, &[positions]);
                Ok(known(net, Array::from_numbers(dtype, &[values.len()], &values)?))
            }
            Self::AtRunTime(positions) => mapped(net, expr, &[positions], dtype),
        }
    }
}

/// Evaluates an expression on the host, for tables that follow from shapes and attributes.
pub(super) fn evaluated(expr: &Expr, inputs: &[&[f64]]) -> Vec<f64> {
    let columns: Vec<_> = inputs.iter().copied().map(Cow::Borrowed).collect();
    expr.evaluate(&columns, inputs[0].len()).into_owned()
}

/// The inputs that `rounding` takes the positions to: a view, if those are known and regular enough.
pub(super) fn nearest(
    net: &mut dyn Net,
    x: &Value,
    axis: usize,
    positions: &Positions,
    rounding: &Expr,
) -> Result<Value> {
    let len = x.shape()[axis];
    let mut shape = x.shape().to_vec();
    let index = rounding.clamp(0.0, len as f64 - 1.0);
    shape[axis] = positions.len();
    if let Positions::Known(positions) = positions {
        let indices: Vec<_> =
            evaluated(&index, &[positions]).into_iter().map(|at| at as usize).collect();
        let times = indices.len() / len;
        if indices.len() == times * len
            && indices.iter().enumerate().all(|(nth, &at)| at == nth / times)
        {
            let (front, back) = x.shape().split_at(axis + 1);
            let [single, repeated] = [1, times].map(|times| [front, &[times], back].concat());
            return Ok(expanded(net, &x.seen_as(single), &repeated)?.seen_as(shape));
        }
        return picked(net, x, axis, indices, &shape[axis..=axis]);
    }
    let at = positions.each(net, index, DType::I32)?;
    gathered(net, x, &at, axis)
}

/// A filter, as it is applied along one axis.
pub(super) struct Interpolation {
    pub(super) filter: Filter,
    /// Below 1, the filter is widened by its inverse, against aliasing.
    pub(super) scale: f64,
    pub(super) excludes_outside: bool,
}

impl Interpolation {
    /// Looks up each output's taps, and sums them in `dtype`.
    pub(super) fn apply(
        &self,
        net: &mut dyn Net,
        x: &Value,
        axis: usize,
        positions: &Positions,
        dtype: DType,
    ) -> Result<Value> {
        let (at, weights) = self.tables(net, positions, x.shape()[axis], dtype)?;
        let weights = weights.seen_as([weights.shape(), &vec![1; x.rank() - axis - 1]].concat());
        let pixels = gathered(net, x, &at, axis)?;
        let terms = mapped(net, Expr::Input(0) * Expr::Input(1), &[&pixels, &weights], dtype)?;
        summed(net, &terms, axis + 1)
    }

    /// The taps' indices along an axis of `len`, and their weights, as `[outputs, taps]`.
    fn tables(
        &self,
        net: &mut dyn Net,
        positions: &Positions,
        len: usize,
        dtype: DType,
    ) -> Result<(Value, Value)> {
        let reach = (self.filter.reach() as f64 / self.scale).ceil() as usize;
        let shape = [positions.len(), reach.saturating_mul(2)];
        checked_len(&shape)?;
        let offsets: Vec<_> = (1..=shape[1]).map(|nth| nth as f64 - reach as f64).collect();
        let [position, offset] = inputs();
        let tap = position.then(Unary::Floor) + offset;
        let index = tap.clamp(0.0, len as f64 - 1.0);
        let mut weight = self.filter.weight(&((&tap - &position) * self.scale));
        if self.excludes_outside {
            weight = index.with(Binary::Equal, &tap).select(weight, 0.0);
        }
        let [part, total] = inputs();
        let share = part / total.select(&total, 1.0);
        match positions {
            Positions::Known(positions) => {
                let for_each_tap = |values: &[f64]| {
                    values
                        .iter()
                        .flat_map(|&value| std::iter::repeat_n(value, shape[1]))
                        .collect::<Vec<_>>()
                };
                let positions = for_each_tap(positions);
                let offsets = offsets.repeat(shape[0]);
                let [at, weights] =
                    [index, weight].map(|expr| evaluated(&expr, &[&positions, &offsets]));
                let totals: Vec<_> =
                    weights.chunks(shape[1]).map(|taps| taps.iter().sum()).collect();
                let weights = evaluated(&share, &[&weights, &for_each_tap(&totals)]);
                let at = known(net, Array::from_numbers(DType::I32, &shape, &at)?);
                Ok((at, known(net, Array::from_numbers(dtype, &shape, &weights)?)))
            }
            Positions::AtRunTime(positions) => {
                let offsets =
                    known(net, Array::from_numbers(positions.dtype(), &shape[1..], &offsets)?);
                let read = [&positions.seen_as([shape[0], 1]), &offsets];
                let at = mapped(net, index, &read, DType::I32)?;
                let weights = mapped(net, weight, &read, dtype)?;
                let totals = summed(net, &weights, 1)?.seen_as([shape[0], 1]);
                Ok((at, mapped(net, share, &[&weights, &totals], dtype)?))
            }
        }
    }
}
