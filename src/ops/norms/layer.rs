//! LayerNormalization, and the norms that differ from it only in their axes.

use super::gradient::NormGrad;
use super::{half, short_rows};
use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, check_same_type};
use crate::ops::constants::filled;
use crate::ops::elementwise::converted;

use crate::ops::mechanisms::expr::{Expr, Unary, inputs};
use crate::ops::mechanisms::map::{cast, map};
use crate::ops::mechanisms::reduce::{Combine, mean, reduce, reduced_shape};
use crate::ops::operator::{Backward, Net, Op, Operator, Real, Request, Role, Wish, apply};
use crate::ops::plan::Plan;
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{DType, Tensor, TensorType, shape};

pub(crate) fn layer_norm(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let all: Vec<Value> =
        [args.floats(0)?, args.floats(1)?].into_iter().chain(args.optional(2)).collect();
    let x = all[0].clone();
    check_same_type(&all.iter().collect::<Vec<_>>())?;
    for other in &all[1..] {
        check_broadcasts(other, &x)?;
    }
    let axes: Vec<usize> = (args.axis(-1, x.rank())?..x.rank()).collect();
    let epsilon = Real(args.epsilon()?);
    let stash = stash_type(args)?;
    let all = all.iter().map(|input| as_stashed(args, input)).collect::<Result<Vec<_>>>()?;
    let mut outputs =
        args.add(Op::new(LayerNorm { axes, epsilon, stash }, &all.iter().collect::<Vec<_>>())?)?;
    outputs.truncate(3);
    outputs[0] = converted(args, &outputs[0], x.dtype())?;
    Ok(outputs)
}

pub(crate) fn group_norm(args: &mut Args<'_>) -> Result<Value> {
    let (x, channels) = with_channels(args)?;
    let groups = args.int("num_groups")?.ok_or_else(|| invalid!("it needs `num_groups`"))?;
    ensure!(
        groups > 0 && channels.is_multiple_of(groups as usize),
        "`num_groups` is {groups}, which does not divide {channels} channels"
    );
    let groups = [groups as usize, channels / groups as usize];
    // Before opset 21 a whole group shares its scale and bias.
    let (each, stashed) =
        if args.opset < 21 { (1, x.clone()) } else { (groups[1], as_stashed(args, &x)?) };
    let y = in_groups(args, &stashed, groups, each)?;
    Ok(converted(args, &y, x.dtype())?.seen_as(x.shape()))
}

pub(crate) fn instance_norm(args: &mut Args<'_>) -> Result<Value> {
    let (x, channels) = with_channels(args)?;
    Ok(in_groups(args, &x, [channels, 1], 1)?.seen_as(x.shape()))
}

fn with_channels(args: &mut Args<'_>) -> Result<(Value, usize)> {
    let x = args.floats(0)?;
    ensure!(x.rank() >= 2, "the input needs a batch and channels, and is {}", x.kind);
    let channels = x.shape()[1];
    Ok((x, channels))
}

/// Normalises `groups` of `size` channels, where each group has `each` scales and biases.
fn in_groups(
    args: &mut Args<'_>,
    x: &Value,
    [groups, size]: [usize; 2],
    each: usize,
) -> Result<Value> {
    let scale = args.floats(1)?;
    let bias = args.floats(2)?;
    check_same_type(&[&args.input(0)?, &scale, &bias])?;
    for (name, given) in [("scale", &scale), ("bias", &bias)] {
        let len = groups * each;
        ensure!(given.shape() == [len], "the {name} must be a vector of {len}, not {}", given.kind);
    }
    let [scale, bias] = [scale, bias].map(|given| given.seen_as([groups, each, 1]));
    let x = x.seen_as([x.shape()[0], groups, size, x.shape()[2..].iter().product()]);
    let epsilon = Real(args.epsilon()?);
    let stash = x.dtype().widened();
    apply(args, LayerNorm { axes: vec![2, 3], epsilon, stash }, &[&x, &scale, &bias])
}

pub(super) fn check_broadcasts(other: &Value, x: &Value) -> Result<()> {
    ensure!(
        shape::broadcast(other.shape(), x.shape())? == x.shape(),
        "{} cannot be broadcast to {}",
        other.kind,
        x.kind
    );
    Ok(())
}

fn stash_type(args: &mut Args<'_>) -> Result<DType> {
    let stash = DType::from_onnx(args.int("stash_type")?.unwrap_or(1))?;
    ensure!(stash.is_float(), "`stash_type` must be a floating-point type, not {stash}");
    Ok(stash)
}

/// `x` in its `stash_type`, if that is wider than its statistics would be anyway.
pub(super) fn as_stashed(args: &mut Args<'_>, x: &Value) -> Result<Value> {
    let stash = stash_type(args)?;
    let is_wider = stash.host_bytes() > x.dtype().widened().host_bytes();
    converted(args, x, if is_wider { stash } else { x.dtype() })
}

/// An element less its row's mean, and what that must be multiplied by. A narrow type can hold half
/// of any such difference, but not the whole.
pub(super) fn storable_difference(dtype: DType) -> (Expr, f64) {
    let [x, mean] = inputs();
    if dtype == dtype.widened() { (x - mean, 1.0) } else { ((x - mean) * 0.5, 2.0) }
}

/// A layer norm, which reads the input, a scale and perhaps a bias. It also gives the mean, the inverse deviation and the
/// variance.
#[derive(Clone, Debug, Hash)]
pub(crate) struct LayerNorm {
    pub(crate) axes: Vec<usize>,
    pub(crate) epsilon: Real,
    /// The type of those statistics.
    pub(crate) stash: DType,
}

impl Operator for LayerNorm {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        let statistic = TensorType::new(self.stash, reduced_shape(inputs[0].shape(), &self.axes));
        Ok(vec![inputs[0].kind.clone(), statistic.clone(), statistic.clone(), statistic])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let [a, b, c, d] = inputs();
        let given = at.inputs;
        let dtype = at.inputs[0].dtype();
        let Real(epsilon) = self.epsilon;
        if dtype == DType::F16 {
            return half::layer_norm(builder, at, &self.axes, epsilon);
        }
        let wide = Combine::Sum.partial_type(dtype);
        let count: usize = self.axes.iter().map(|&axis| given[0].shape()[axis]).product();
        let average = mean(builder, &given[0], &self.axes, Combine::Sum, wide)?;
        let (difference, factor) = storable_difference(dtype);
        let centred = map(builder, "subtract the mean", difference, &[&given[0], &average], dtype)?;
        let squares = reduce(builder, &centred, &self.axes, Combine::SumOfSquares, wide)?;
        let variance = &a / (count as f64 / (factor * factor));
        let inverse = (&variance + epsilon).then(Unary::Sqrt).then(Unary::Reciprocal);
        let inverse = map(builder, "invert the deviation", inverse, &[&squares], wide)?;
        // A narrow difference has been rounded, so it is taken again.
        let (mut expr, mut read) = if wide == dtype {
            (a * b * c, vec![&centred, &inverse, &given[1]])
        } else {
            ((a - b) * c * d, vec![&given[0], &average, &inverse, &given[1]])
        };
        if let Some(bias) = given.get(2) {
            expr = expr + Expr::Input(read.len());
            read.push(bias);
        }
        let y = map(builder, "scale and shift", expr, &read, dtype)?;
        let variance = if at.wanted[3] {
            map(builder, "find the variance", variance, &[&squares], self.stash)?
        } else {
            inverse.clone()
        };
        let mut stashed = |slot: usize, statistic: Tensor| {
            if at.wanted[slot] { cast(builder, &statistic, self.stash) } else { Ok(statistic) }
        };
        Ok(vec![y, stashed(1, average)?, stashed(2, inverse)?, variance])
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        let x = &op.inputs[0];
        let average = back.output(1);
        let inverse = back.output(2);
        let dy = match back.incoming(0) {
            Some(gradient) => gradient,
            None => filled(back, &x.kind, 0.0)?,
        };
        let reached = [1, 2, 3].map(|slot| back.incoming(slot));
        let gradient = NormGrad {
            axes: self.axes.clone(),
            epsilon: self.epsilon,
            bias: op.inputs.get(2).map(|bias| bias.kind.clone()),
            is_reached: reached.each_ref().map(Option::is_some),
        };
        let mut read = vec![&dy, x, &average, &inverse, &op.inputs[1]];
        read.extend(reached.iter().flatten());
        Ok(back.add_once(Op::new(gradient, &read)?)?.swap_remove(input))
    }

    fn role(&self, op: &Op, input: usize) -> Role {
        if input == 0 { short_rows::role(&op.inputs[0].kind, &self.axes) } else { Role::DeadEnd }
    }

    fn wish(&self, op: &Op, _: usize, _: &Plan, site: Site<'_>) -> Result<Wish> {
        Ok(short_rows::wish(&op.inputs[0].kind, &self.axes, site))
    }
}
