//! RMSNormalization and MeanVarianceNormalization, as formulas over wide statistics.

use super::layer::{as_stashed, check_broadcasts, storable_difference};
use crate::error::Result;
use crate::ops::args::{Args, resolve_axes};
use crate::ops::map::{Map, mapped};
use crate::ops::mechanisms::expr::{Unary, inputs};
use crate::ops::mechanisms::reduce::Combine;
use crate::ops::operator::{Net, Op};
use crate::ops::reductions::{Reduction, widely_reduced};
use crate::ops::value::Value;
use crate::tensor::shape;

pub(crate) fn rms_norm(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let scale = args.floats(1)?;
    check_broadcasts(&scale, &x)?;
    let x = as_stashed(args, &x)?;
    let axes: Vec<_> = (args.axis(-1, x.rank())?..x.rank()).collect();
    let epsilon = args.epsilon()?;
    let last = rms_norm_of(args, &x, Some(&scale), &axes, epsilon)?;
    Ok(args.add(last)?.swap_remove(0))
}

/// Adds the ops that find each row's factor, and gives the one that applies it.
pub(crate) fn rms_norm_of(
    net: &mut dyn Net,
    x: &Value,
    scale: Option<&Value>,
    axes: &[usize],
    epsilon: f64,
) -> Result<Op> {
    let [a, b, c] = inputs();
    let squares = widely_reduced(net, x, axes, Reduction::Plain(Combine::SumOfSquares))?;
    let inverse = (&a / count(x, axes) + epsilon).then(Unary::Sqrt).then(Unary::Reciprocal);
    let inverse = mapped(net, inverse, &[&squares], squares.dtype())?;
    match scale {
        Some(scale) => {
            Op::new(Map { expr: a * b * c, dtype: scale.dtype() }, &[x, &inverse, scale])
        }
        None => Op::new(Map { expr: a * b, dtype: x.dtype() }, &[x, &inverse]),
    }
}

pub(crate) fn mean_variance_norm(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let [a, b, c] = inputs();
    let mut axes = resolve_axes(&args.ints("axes")?.unwrap_or(vec![0, 2, 3]), x.rank())?;
    if axes.is_empty() {
        axes.extend(0..x.rank());
    }
    let epsilon = args.float("epsilon")?.unwrap_or(1e-9);
    let mean = widely_reduced(args, &x, &axes, Reduction::Mean)?;
    let (difference, factor) = storable_difference(x.dtype());
    let centred = mapped(args, difference, &[&x, &mean], x.dtype())?;
    let length = widely_reduced(args, &centred, &axes, Reduction::L2)?;
    // Unlike in the other norms, epsilon is added after the root.
    let inverse = (&a * (factor / count(&x, &axes).sqrt()) + epsilon).then(Unary::Reciprocal);
    let inverse = mapped(args, inverse, &[&length], length.dtype())?;
    mapped(args, (a - b) * c, &[&x, &mean, &inverse], x.dtype())
}

fn count(x: &Value, axes: &[usize]) -> f64 {
    shape::pick(x.shape(), axes).iter().product::<usize>() as f64
}
