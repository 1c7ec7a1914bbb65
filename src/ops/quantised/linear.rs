//! QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

use super::scaling::{as_fp8, rounded, widened};
use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::broadcast::expanded;
use crate::ops::elementwise::converted;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, inputs};
use crate::ops::mechanisms::reduce::Combine;
use crate::ops::operator::{Net, apply};
use crate::ops::reductions::{Reduce, Reduction};
use crate::ops::value::Value;
use crate::ops::views::sliced;
use crate::tensor::DType;
use crate::tensor::shape::{checked_len, resolve_axis};

/// Which elements share a scale and a zero point.
#[derive(Clone, Copy)]
pub(super) enum Sharing {
    /// Each element has its own.
    Element,
    Tensor,
    Axis(usize),
    Blocks {
        axis: usize,
        size: usize,
    },
}

impl Sharing {
    fn read(args: &mut Args<'_>, x: &Value, scale: &Value, zero: Option<&Value>) -> Result<Self> {
        let axis = args.int("axis")?.unwrap_or(1);
        let size = args.int("block_size")?.unwrap_or(0);
        ensure!(size >= 0, "`block_size` cannot be {size}");
        let is_single = |given: &Value| given.kind.len() == 1;
        ensure!(
            zero.is_none_or(
                |zero| zero.shape() == scale.shape() || is_single(zero) && is_single(scale)
            ),
            "the zero point must have the shape of the scale {}",
            scale.kind
        );
        if is_single(scale) {
            return Ok(Self::Tensor);
        }
        let axis = if x.rank() == 1 { 0 } else { resolve_axis(axis, x.rank())? };
        let len = x.shape()[axis];
        let mut expected = x.shape().to_vec();
        let sharing = if size == 0 {
            expected = vec![len];
            Self::Axis(axis)
        } else {
            expected[axis] = len.div_ceil(size as usize);
            Self::Blocks { axis, size: len.min(size as usize) }
        };
        ensure!(
            scale.shape() == expected,
            "the scale must be one number or have the shape {expected:?}, and is {}",
            scale.kind
        );
        Ok(sharing)
    }

    /// A scale or a zero point as `dtype`, in a view that broadcasts to `x`.
    fn spread(self, net: &mut dyn Net, given: &Value, dtype: DType, x: &Value) -> Result<Value> {
        let given = converted(net, given, dtype)?;
        match self {
            Self::Element => Ok(given),
            Self::Tensor => Ok(given.seen_as([])),
            Self::Axis(axis) => {
                Ok(given.seen_as([given.shape(), &vec![1; x.rank() - axis - 1]].concat()))
            }
            Self::Blocks { axis, size } => {
                let (front, back) = given.shape().split_at(axis + 1);
                let [single, blocks] = [1, size].map(|size| [front, &[size], back].concat());
                checked_len(&blocks)?;
                let mut shape = given.shape().to_vec();
                shape[axis] *= size;
                let repeated = expanded(net, &given.seen_as(single), &blocks)?.seen_as(shape);
                sliced(net, &repeated, &[Window::span(axis, 0, x.shape()[axis])])
            }
        }
    }
}

/// An attribute that names an element type. 0 stands for none.
fn named_type(args: &mut Args<'_>, name: &'static str) -> Result<Option<DType>> {
    args.int(name)?.filter(|&code| code != 0).map(DType::from_onnx).transpose()
}

pub(crate) fn quantize_linear(args: &mut Args<'_>) -> Result<Value> {
    let x = args.numbers(0)?;
    let scale = args.numbers(1)?;
    let zero = args.optional(2);
    let saturates = args.flag("saturate", true)?;
    let of_zero = zero.as_ref().map(Value::dtype);
    let dtype = named_type(args, "output_dtype")?.or(of_zero).unwrap_or(DType::U8);
    ensure!(
        dtype.is_fp8() || (dtype.is_integer() && dtype.host_bytes() <= 2),
        "it makes 8-bit floats or integers of up to 16 bits, not {dtype}"
    );
    ensure!(
        of_zero.is_none_or(|own| own == dtype),
        "the zero point must be {dtype}, as `output_dtype` is"
    );
    let of_scale = if scale.dtype().is_float() { scale.dtype() } else { DType::F32 };
    let precision = named_type(args, "precision")?.unwrap_or(of_scale);
    ensure!(precision.is_float(), "`precision` must be a floating-point type, not {precision}");

    let sharing = Sharing::read(args, &x, &scale, zero.as_ref())?;
    let [a, b] = inputs();
    let scale = sharing.spread(args, &scale, precision, &x)?;
    let zero = zero.map(|zero| sharing.spread(args, &zero, precision.widened(), &x)).transpose()?;
    let x = converted(args, &x, precision)?;
    let stored = |net: &mut dyn Net, steps, read: &[&Value]| {
        if dtype.is_fp8() {
            as_fp8(net, steps, read, zero.as_ref(), dtype, saturates)
        } else {
            rounded(net, steps, read, zero.as_ref(), dtype)
        }
    };
    if precision == precision.widened() {
        return stored(args, a / b, &[&x, &scale]);
    }
    // A narrow quotient is rounded to its own type first.
    let steps = mapped(args, &a / b, &[&x, &scale], precision)?;
    stored(args, a, &[&steps])
}

pub(crate) fn dequantize_linear(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    ensure!(
        x.dtype().is_integer() || x.dtype().is_fp8(),
        "input 1 must be integers or 8-bit floats, not {}",
        x.kind
    );
    let scale = args.floats(1)?;
    let zero = args.optional(2);
    let dtype = named_type(args, "output_dtype")?.unwrap_or(scale.dtype());
    ensure!(dtype.is_float(), "`output_dtype` must be a floating-point type, not {dtype}");
    ensure!(
        zero.as_ref().is_none_or(|zero| zero.dtype() == x.dtype()),
        "the zero point must be {}, as the input is",
        x.dtype()
    );
    let sharing = Sharing::read(args, &x, &scale, zero.as_ref())?;
    dequantised(args, &x, &scale, zero.as_ref(), sharing, dtype)
}

/// `(x - zero) × scale`, as `dtype`.
pub(super) fn dequantised(
    net: &mut dyn Net,
    x: &Value,
    scale: &Value,
    zero: Option<&Value>,
    sharing: Sharing,
    dtype: DType,
) -> Result<Value> {
    let [a, b, c] = inputs();
    // Every type of float holds an 8-bit float exactly, and the difference of two 8-bit integers.
    let is_exact = x.dtype().host_bytes() == 1 && scale.dtype() == dtype;
    let working = if is_exact { dtype } else { dtype.widened() };
    let scale = sharing.spread(net, scale, working, x)?;
    let zero = zero.map(|zero| sharing.spread(net, zero, working, x)).transpose()?;
    let x = widened(net, x, working)?;
    match zero {
        Some(zero) => mapped(net, (a - c) * b, &[&x, &scale, &zero], dtype),
        None => mapped(net, a * b, &[&x, &scale], dtype),
    }
}

pub(crate) fn dynamic_quantize_linear(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let x = args.input(0)?;
    let [a, b] = inputs();
    let is_f32 = x.dtype() == args.constants.stored_type(DType::F32);
    ensure!(is_f32, "input 1 must be f32, not {}", x.kind);
    let mut extreme = |combine| {
        let kind = Reduction::Plain(combine);
        let axes = (0..x.rank()).collect();
        apply(args, Reduce { kind, axes, shape: Vec::new() }, &[&x])
    };
    let least = extreme(Combine::Min)?;
    let most = extreme(Combine::Max)?;
    // The range always holds 0, and is empty only if every element is 0.
    let low = a.with(Binary::Min, 0.0);
    let range = b.with(Binary::Max, 0.0) - &low;
    let scale = range.select(&range / f64::from(u8::MAX), 1.0);
    let scale = mapped(args, scale, &[&least, &most], DType::F32)?;
    let zero = rounded(args, -low / &b, &[&least, &scale], None, DType::U8)?;
    let shift = converted(args, &zero, DType::F32)?;
    Ok(vec![rounded(args, a / b, &[&x, &scale], Some(&shift), DType::U8)?, scale, zero])
}
