//! Ops whose outputs follow from attributes and shapes alone.

use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, sizes};
use crate::ops::attribute::AttributeValue;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::inputs;
use crate::ops::mechanisms::iota::{count, iota};
use crate::ops::operator::{Known, Net, Operator, Real, Request, apply};
use crate::ops::value::Value;
use crate::ops::views::term;
use crate::program::ProgramBuilder;
use crate::tensor::{Array, DType, Mapping, Tensor, TensorType};

/// A larger constant is a weight: it is laid out, and work on it is costed and never folded away.
pub(crate) const MAX_LITERAL: usize = 64;

pub(crate) fn known(net: &mut dyn Net, values: Array) -> Value {
    let kind = values.kind().clone();
    let is_weight = kind.len() > MAX_LITERAL;
    net.constant(kind, if is_weight { Known::Weight(values) } else { Known::Literal(values) })
}

/// One number, broadcast.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Fill {
    pub(crate) kind: TensorType,
    pub(crate) value: Real,
}

impl Operator for Fill {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![self.kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, _: &Request<'_>) -> Result<Vec<Tensor>> {
        let Real(value) = self.value;
        Ok(vec![builder.filled(&self.kind, value)?])
    }
}

pub(crate) fn filled(net: &mut dyn Net, kind: &TensorType, value: f64) -> Result<Value> {
    apply(net, Fill { kind: kind.clone(), value: Real(value) }, &[])
}

/// 0, 1, 2 and so on, in row-major order.
pub(crate) fn counting(net: &mut dyn Net, kind: TensorType) -> Result<Value> {
    apply(net, Iota { kind, start: Real(0.0), step: Real(1.0) }, &[])
}

/// Evenly spaced numbers, in row-major order.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Iota {
    pub(crate) kind: TensorType,
    pub(crate) start: Real,
    pub(crate) step: Real,
}

impl Operator for Iota {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![self.kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, _: &Request<'_>) -> Result<Vec<Tensor>> {
        let mapping = Mapping::linear(&self.kind, builder.tiles());
        let Self { start: Real(start), step: Real(step), .. } = *self;
        Ok(vec![iota(builder, self.kind.dtype, &mapping, start, step)])
    }
}

/// An attribute's values, as f32 or i64 unless they have a type of their own.
fn array_of(name: &str, value: &AttributeValue) -> Result<Array> {
    match value {
        AttributeValue::Tensor(values) => Ok(values.clone()),
        &AttributeValue::Int(value) => Ok(Array::scalar(DType::I64, value)),
        &AttributeValue::Float(value) => Ok(Array::scalar(DType::F32, value)),
        AttributeValue::Ints(values) => Array::from_numbers(DType::I64, &[values.len()], values),
        AttributeValue::Floats(values) => Array::from_numbers(DType::F32, &[values.len()], values),
        _ => Err(invalid!("`{name}` must be numbers")),
    }
}

pub(super) fn constant(args: &mut Args<'_>) -> Result<Value> {
    let names = ["value", "value_float", "value_floats", "value_int", "value_ints"];
    let given: Vec<_> =
        names.into_iter().filter_map(|name| Some((name, args.attribute(name)?))).collect();
    let [(name, value)] = given[..] else {
        return Err(invalid!(
            "it needs one of `{}`; strings and sparse tensors are not supported",
            names.join("`, `")
        ));
    };
    let values = array_of(name, value)?;
    Ok(known(args, if name.starts_with("value_float") { values.cast(DType::F32) } else { values }))
}

pub(super) fn constant_of_shape(args: &mut Args<'_>) -> Result<Value> {
    let shape = match args.ints("shape")? {
        Some(shape) if args.optional(0).is_none() => shape,
        written => match (written, args.ints_at("input", 0)?) {
            (None, Some(shape)) => shape,
            _ => return Err(invalid!("it needs one `shape`")),
        },
    };
    let value = match args.attribute("value") {
        Some(value) => array_of("value", value)?,
        None => Array::scalar(DType::F32, 0.0),
    };
    ensure!(value.kind().len() == 1, "`value` must be one number, not {}", value.kind());
    let kind = TensorType::new(value.dtype(), sizes("shape", &shape)?);
    if kind.dtype.is_float() || kind.len() > MAX_LITERAL {
        let scalar = Array::from_bytes(value.dtype(), &[], value.bytes().clone())?;
        return Ok(args.constant(kind, Known::Weight(scalar)));
    }
    let bytes = value.bytes().repeat(kind.len());
    Ok(known(args, Array::from_bytes(kind.dtype, &kind.shape, bytes.into())?))
}

pub(super) fn shape(args: &mut Args<'_>) -> Result<Value> {
    let sizes: Vec<i64> = args.input(0)?.shape().iter().map(|&size| size as i64).collect();
    let rank = sizes.len() as i64;
    let within = |axis: i64| {
        let from_front = if axis < 0 { axis.saturating_add(rank) } else { axis };
        from_front.clamp(0, rank) as usize
    };
    let start = within(args.int("start")?.unwrap_or(0));
    let end = within(args.int("end")?.unwrap_or(rank));
    let sizes = &sizes[start..end.max(start)];
    Ok(known(args, Array::new(&[sizes.len()], sizes)?))
}

pub(super) fn size(args: &mut Args<'_>) -> Result<Value> {
    let len = args.input(0)?.kind.len();
    Ok(known(args, Array::scalar(DType::I64, len as i64)))
}

pub(super) fn range(args: &mut Args<'_>) -> Result<Value> {
    // Values are worked out in the widest type, whatever this asks for.
    args.int("stash_type")?;
    if let Some(range) = range_from_run_time_start(args)? {
        return Ok(range);
    }
    let mut number = |name: &'static str, index: usize| {
        let written = args.attribute(name);
        match (written, args.folded(name, index)?) {
            (Some(value), None) => array_of(name, value),
            (None, Some(value)) => Ok(value),
            _ => Err(invalid!("it needs one `{name}`")),
        }
    };
    let bounds = [number("start", 0)?, number("limit", 1)?, number("delta", 2)?];
    ensure!(
        bounds.iter().all(|bound| bound.kind().len() == 1),
        "`start`, `limit` and `delta` must each be one number"
    );
    let dtype =
        bounds.iter().map(Array::dtype).find(|dtype| dtype.is_float()).unwrap_or(bounds[0].dtype());
    if !dtype.is_float() {
        return integer_range(args, dtype, bounds.each_ref().map(|bound| bound.integers()[0]));
    }
    let [start, limit, delta] = bounds.each_ref().map(|bound| bound.numbers::<f64>()[0]);
    let len = ((limit - start) / delta).ceil();
    ensure!(len.is_finite(), "there is no range from {start} to {limit} in steps of {delta}");
    let kind = TensorType::new(args.constants.stored_type(dtype), [len.max(0.0) as usize]);
    apply(args, Iota { kind, start: Real(start), step: Real(delta) }, &[])
}

/// A range of integers whose limit is a known distance from its start.
fn range_from_run_time_start(args: &mut Args<'_>) -> Result<Option<Value>> {
    let [Some(start), Some(limit), Some(delta)] = [0, 1, 2].map(|index| args.optional(index))
    else {
        return Ok(None);
    };
    let is_one_integer = |bound: &Value| bound.kind.len() == 1 && bound.dtype().is_integer();
    if ![&start, &limit, &delta].into_iter().all(is_one_integer) || args.known(&start).is_some() {
        return Ok(None);
    }
    let span = term(args, &start, 0).distance_to(term(args, &limit, 0));
    let Some((span, delta)) = span.zip(term(args, &delta, 0).known()) else { return Ok(None) };
    let offsets = integer_range(args, start.dtype(), [0, span.into(), delta.into()])?;
    let [offset, first] = inputs();
    mapped(args, offset + first, &[&offsets, &start.seen_as([])], start.dtype()).map(Some)
}

fn integer_range(
    net: &mut dyn Net,
    dtype: DType,
    [start, limit, delta]: [i128; 3],
) -> Result<Value> {
    ensure!(delta != 0, "there is no range from {start} to {limit} in steps of 0");
    let span = ((limit - start) * delta.signum()).max(0).unsigned_abs();
    let len = usize::try_from(span.div_ceil(delta.unsigned_abs())).unwrap_or(usize::MAX);
    let kind = TensorType::new(dtype, [len]);
    apply(net, IntegerIota { kind, start: start as i64, step: delta as i64 }, &[])
}

/// An [`Iota`] of integers that an f64 may not hold.
#[derive(Clone, Debug, Hash)]
struct IntegerIota {
    kind: TensorType,
    start: i64,
    step: i64,
}

impl Operator for IntegerIota {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![self.kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, _: &Request<'_>) -> Result<Vec<Tensor>> {
        let mapping = Mapping::linear(&self.kind, builder.tiles());
        Ok(vec![count(builder, self.kind.dtype, &mapping, self.start, self.step)])
    }
}
