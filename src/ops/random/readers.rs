//! The Random ops, Bernoulli and Multinomial.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::operators::{Distribution, drawn, successes};
use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, sizes};
use crate::ops::constants::counting;
use crate::ops::elementwise::type_attribute;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Unary, inputs};
use crate::ops::mechanisms::reduce::Combine;
use crate::ops::operator::{Net, Real, apply};
use crate::ops::reductions::{Reduce, Reduction};
use crate::ops::value::Value;
use crate::tensor::{DType, TensorType};

/// The node's own seed, mixed with its attribute `seed`.
pub(crate) fn seed(args: &mut Args<'_>) -> Result<u32> {
    let written = args.float("seed")?;
    Ok(written.map_or(args.seed, |seed| xxh3_64_with_seed(&seed.to_le_bytes(), args.seed)) as u32)
}

/// Reads the type of an op's output.
type TypeReader = fn(&mut Args<'_>) -> Result<TensorType>;

/// The type that is given by the attributes `shape` and `dtype`.
pub(crate) fn declared_type(args: &mut Args<'_>) -> Result<TensorType> {
    let shape = args.ints("shape")?.ok_or_else(|| invalid!("it needs `shape`"))?;
    let dtype = type_attribute(args, "dtype")?.unwrap_or(args.constants.stored_type(DType::F32));
    Ok(TensorType::new(dtype, sizes("shape", &shape)?))
}

/// The input's type, unless the attribute `dtype` gives another.
pub(crate) fn input_type(args: &mut Args<'_>) -> Result<TensorType> {
    let x = args.input(0)?;
    Ok(TensorType::new(type_attribute(args, "dtype")?.unwrap_or(x.dtype()), x.shape()))
}

fn parameter(args: &mut Args<'_>, name: &'static str, default: f64) -> Result<Real> {
    let value = args.float(name)?.unwrap_or(default);
    ensure!(value.is_finite(), "`{name}` must be finite, not {value}");
    Ok(Real(value))
}

pub(crate) fn uniform(args: &mut Args<'_>, kind: TypeReader) -> Result<Value> {
    let Real(low) = parameter(args, "low", 0.0)?;
    let Real(high) = parameter(args, "high", 1.0)?;
    let is_ordered = low <= high;
    ensure!(is_ordered, "`low` is {low}, above `high`, which is {high}");
    floats(args, kind, Distribution::Uniform { low: Real(low), high: Real(high) })
}

pub(crate) fn normal(args: &mut Args<'_>, kind: TypeReader) -> Result<Value> {
    let mean = parameter(args, "mean", 0.0)?;
    let scale = parameter(args, "scale", 1.0)?;
    floats(args, kind, Distribution::Normal { mean, scale })
}

fn floats(args: &mut Args<'_>, kind: TypeReader, distribution: Distribution) -> Result<Value> {
    let kind = kind(args)?;
    let seed = seed(args)?;
    ensure!(kind.dtype.is_float(), "`dtype` must be floating-point, not {}", kind.dtype);
    drawn(args, seed, kind, distribution)
}

pub(crate) fn bernoulli(args: &mut Args<'_>) -> Result<Value> {
    let chances = args.floats(0)?;
    let kind = input_type(args)?;
    let seed = seed(args)?;
    successes(args, seed, &chances, kind.dtype)
}

/// A sample is the class whose log-probability is highest once Gumbel noise is added. That takes no
/// sum, whose rounding would depend on the layout.
pub(crate) fn multinomial(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let seed = seed(args)?;
    let &[batch, classes @ 1..=usize::MAX] = x.shape() else {
        return Err(invalid!(
            "its input must be [batch, classes] with a class or more, not {}",
            x.kind
        ));
    };
    let samples = sizes("sample_size", &[args.int("sample_size")?.unwrap_or(1)])?[0];
    let dtype = type_attribute(args, "dtype")?.unwrap_or(DType::I32);
    ensure!(matches!(dtype, DType::I32 | DType::I64), "`dtype` must be i32 or i64, not {dtype}");

    let x = x.seen_as([batch, 1, classes]);
    let wide = x.dtype().widened();
    // Without this, large log-probabilities would round the noise away.
    let likeliest = over_classes(args, Combine::Max, &x, &[batch, 1, 1])?;
    // The draws are above 0, so that the noise is finite and a class of probability 0 never ties with another.
    let open = Distribution::Uniform { low: Real(f32::MIN_POSITIVE.into()), high: Real(1.0) };
    let draws = drawn(args, seed, TensorType::new(wide, [batch, samples, classes]), open)?;
    let [logit, most, fraction] = inputs();
    let noisy = logit - most - (-fraction.then(Unary::Log)).then(Unary::Log);
    let scores = mapped(args, noisy, &[&x, &likeliest, &draws], wide)?;

    let highest = over_classes(args, Combine::Max, &scores, &[batch, samples, 1])?;
    let kind = TensorType::new(dtype, [classes]);
    let numbers = counting(args, kind)?;
    let [score, best, number] = inputs();
    let if_best = score.with(Binary::Equal, best).select(number, (classes - 1) as f64);
    let winners = mapped(args, if_best, &[&scores, &highest, &numbers], dtype)?;
    over_classes(args, Combine::Min, &winners, &[batch, samples])
}

fn over_classes(net: &mut dyn Net, combine: Combine, x: &Value, shape: &[usize]) -> Result<Value> {
    apply(
        net,
        Reduce { kind: Reduction::Plain(combine), axes: vec![2], shape: shape.to_vec() },
        &[x],
    )
}
