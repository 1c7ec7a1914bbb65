//! MatMulNBits, which unpacks its weight a part at a time for an ordinary product.

use super::packed::{PackedRows, bits, block_size};
use crate::error::{Result, ensure};
use crate::ops::args::{Args, check_kind};
use crate::ops::mechanisms::cut::Window;
use crate::ops::operator::{Net, apply};
use crate::ops::products::matrix_product;
use crate::ops::value::Value;
use crate::ops::views::{joined, permuted, sliced};
use crate::tensor::DType;
use crate::tensor::shape::checked_len;

/// A weight is unpacked in parts of at most this many elements, which in f16 take about 2% of a Mk2's
/// memory (assumed).
const PART_ELEMENTS: usize = 1 << 23;
/// A larger weight has larger parts, since no more ops than this have a say in one tensor's layout.
const MAX_PARTS: usize = 8;
/// A part's rows are a multiple of this, so that they fill the matrix unit's columns.
const PART_GRAIN: usize = 16;

/// The input called `name` as a matrix of this shape, which it may hold flat or with more axes.
fn as_matrix(name: &str, given: &Value, dtype: DType, shape: [usize; 2]) -> Result<Value> {
    let [rows, columns] = shape;
    let has_rows = given.rank() == 1 || given.shape().first() == Some(&rows);
    ensure!(
        given.dtype() == dtype && has_rows && given.kind.len() == checked_len(&shape)?,
        "`{name}` must be {dtype}, with {columns} for each of {rows} outputs, and is {}",
        given.kind
    );
    Ok(given.seen_as(shape))
}

pub(crate) fn matmul_n_bits(args: &mut Args<'_>) -> Result<Value> {
    args.refuse_inputs(4, &["g_idx"])?;
    args.refuse_unless_zero(&["weight_prepacked"])?;
    // This only allows the input to be rounded, and it never is.
    args.int("accuracy_level")?;
    let x = args.floats(0)?;
    let dtype = x.dtype();
    let weight = weight(args, dtype)?;
    let outputs = weight.codes.shape()[0];
    ensure!(
        x.shape().last() == Some(&weight.len),
        "`K` is {}, but the input is {}",
        weight.len,
        x.kind
    );
    let bias = args.optional(5);
    if let Some(bias) = &bias {
        check_kind("bias", bias, dtype, &[outputs])?;
    }

    let parts = (outputs * weight.len).div_ceil(PART_ELEMENTS).min(MAX_PARTS);
    let step = outputs.div_ceil(parts).next_multiple_of(PART_GRAIN);
    if step >= outputs {
        return product(args, &x, &weight, bias.as_ref());
    }
    let window = |first| Window::span(0, first, step.min(outputs - first));
    let windows: Vec<_> = (0..outputs).step_by(step).map(window).collect();
    let mut results = Vec::new();
    for (part, rows) in weight.split(args, &windows)?.into_iter().zip(windows) {
        let bias = bias.as_ref().map(|bias| sliced(args, bias, &[rows])).transpose()?;
        results.push(product(args, &x, &part, bias.as_ref())?);
    }
    joined(args, &results, x.rank() - 1)
}

/// MatMulNBits' weight, which has a row for each output.
fn weight(args: &mut Args<'_>, dtype: DType) -> Result<PackedRows> {
    let len = args.count("K")?;
    let rows = args.count("N")?;
    let bits = bits(args)?;
    let block = block_size(args, None)?;
    let blocks = len.div_ceil(block);
    let codes = as_matrix("B", &args.input(1)?, DType::U8, [rows, blocks * block * bits / 8])?;
    let scales = as_matrix("scales", &args.input(2)?, dtype, [rows, blocks])?;
    let zeros = match args.optional(3) {
        Some(packed) if packed.dtype() == DType::U8 => {
            Some(as_matrix("zero_points", &packed, DType::U8, [rows, (blocks * bits).div_ceil(8)])?)
        }
        Some(floats) => Some(as_matrix("zero_points", &floats, dtype, [rows, blocks])?),
        None => None,
    };
    Ok(PackedRows { codes, scales, zeros, bits, block, len })
}

fn product(
    net: &mut dyn Net,
    x: &Value,
    weight: &PackedRows,
    bias: Option<&Value>,
) -> Result<Value> {
    let rows = weight.unpacked(net)?;
    let matrix = permuted(net, &rows, [1, 0])?;
    let read: Vec<_> = [x, &matrix].into_iter().chain(bias).collect();
    apply(net, matrix_product(x.dtype(), x, &matrix)?, &read)
}
