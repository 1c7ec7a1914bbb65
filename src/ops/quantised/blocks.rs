//! onnxruntime's MatMulNBits and GatherBlockQuantized, whose weights are quantised in blocks.

use super::unpack::Unpack;
use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, check_kind, check_same_type};
use crate::ops::indexing::gathered;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, inputs};
use crate::ops::operator::{Net, apply};
use crate::ops::products::matrix_product;
use crate::ops::value::Value;
use crate::ops::views::{joined, permuted, sliced};
use crate::tensor::DType;
use crate::tensor::shape::{checked_len, resolve_axis};

/// A weight is unpacked in parts of at most this many elements, which in f16 take about 2% of a Mk2's
/// memory (assumed).
const PART_ELEMENTS: usize = 1 << 23;
/// A larger weight has larger parts, since no more ops than this have a say in one tensor's layout.
const MAX_PARTS: usize = 8;
/// A part's rows are a multiple of this, so that they fill the matrix unit's columns.
const PART_GRAIN: usize = 16;

/// Rows of packed codes, with a scale and perhaps a zero point for each block. All three are matrices.
struct PackedRows {
    codes: Value,
    scales: Value,
    /// These are packed as the codes are, or else are floats.
    zeros: Option<Value>,
    bits: usize,
    block: usize,
    /// How many codes of a row are not padding.
    len: usize,
}

impl PackedRows {
    fn part(&self, net: &mut dyn Net, rows: Window) -> Result<Self> {
        let mut cut = |x: &Value| sliced(net, x, &[rows]);
        Ok(Self {
            codes: cut(&self.codes)?,
            scales: cut(&self.scales)?,
            zeros: self.zeros.as_ref().map(cut).transpose()?,
            ..*self
        })
    }

    fn unpacked(&self, net: &mut dyn Net) -> Result<Value> {
        let Self { bits, block, len, .. } = *self;
        let dtype = self.scales.dtype();
        let zeros = match &self.zeros {
            Some(packed) if packed.dtype() == DType::U8 => {
                let blocks = self.scales.shape()[1];
                Some(apply(net, Unpack { bits, block, len: blocks, dtype }, &[packed])?)
            }
            floats => floats.clone(),
        };
        let read: Vec<_> = [&self.codes, &self.scales].into_iter().chain(&zeros).collect();
        apply(net, Unpack { bits, block, len, dtype }, &read)
    }
}

fn bits(args: &mut Args<'_>) -> Result<usize> {
    let bits = args.int("bits")?.unwrap_or(4);
    ensure!([2, 4, 8].contains(&bits), "`bits` must be 2, 4 or 8, not {bits}");
    Ok(bits as usize)
}

fn block_size(args: &mut Args<'_>, default: Option<i64>) -> Result<usize> {
    let size =
        args.int("block_size")?.or(default).ok_or_else(|| invalid!("it needs `block_size`"))?;
    ensure!(
        (16..1 << 31).contains(&size) && size.count_ones() == 1,
        "`block_size` must be a power of two from 16, not {size}"
    );
    Ok(size as usize)
}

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
    let mut results = Vec::new();
    for first in (0..outputs).step_by(step) {
        let rows = Window::span(0, first, step.min(outputs - first));
        let part = weight.part(args, rows)?;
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
    apply(net, matrix_product(check_same_type(&[x, &matrix])?, x, &matrix)?, &read)
}

/// Only the rows that are looked up are unpacked.
pub(crate) fn gather_block_quantized(args: &mut Args<'_>) -> Result<Value> {
    let data = args.typed(0, "u8", |dtype| dtype == DType::U8)?;
    let indices = args.integers(1)?;
    let scales = args.floats(2)?;
    let zeros = args.optional(3);
    let bits = bits(args)?;
    let block = block_size(args, Some(128))?;
    let axis = resolve_axis(args.int("gather_axis")?.unwrap_or(0), data.rank())?;
    let block_axis = resolve_axis(args.int("quantize_axis")?.unwrap_or(1), data.rank())?;
    ensure!(
        block_axis + 1 == data.rank() && axis != block_axis,
        "with u8 data, `quantize_axis` must be the last axis, and `gather_axis` another"
    );
    let len = data.shape()[block_axis] * 8 / bits;
    let mut shape = data.shape().to_vec();
    shape[block_axis] = len.div_ceil(block);
    check_kind("scales", &scales, scales.dtype(), &shape)?;
    if let Some(zeros) = &zeros {
        shape[block_axis] = (shape[block_axis] * bits).div_ceil(8);
        check_kind("zero_points", zeros, data.dtype(), &shape)?;
    }

    // An index that is out of range reads row 0, with a scale of 0.
    let [a, b] = inputs();
    let size = data.shape()[axis] as f64;
    let is_valid =
        a.with(Binary::GreaterOrEqual, -size).with(Binary::And, a.with(Binary::Less, size));
    let is_valid = mapped(args, is_valid, &[&indices], DType::Bool)?;
    let indices = mapped(args, a.select(&b, 0.0), &[&is_valid, &indices], indices.dtype())?;
    let is_valid = is_valid.seen_as([indices.shape(), &vec![1; data.rank() - axis - 1]].concat());
    let scales = gathered(args, &scales, &indices, axis)?;
    let scales = mapped(args, a.select(b, 0.0), &[&is_valid, &scales], scales.dtype())?;
    let codes = gathered(args, &data, &indices, axis)?;
    let zeros = zeros.map(|zeros| gathered(args, &zeros, &indices, axis)).transpose()?;

    let leading = &codes.shape()[..codes.rank() - 1];
    let as_rows = |x: &Value| x.seen_as([leading.iter().product(), x.shape()[leading.len()]]);
    let zeros = zeros.as_ref().map(as_rows);
    let rows =
        PackedRows { codes: as_rows(&codes), scales: as_rows(&scales), zeros, bits, block, len };
    Ok(rows.unpacked(args)?.seen_as([leading, &[len]].concat()))
}
