//! GatherBlockQuantized, which dequantises only the slices that it looks up.

use super::linear::{Sharing, dequantised};
use super::packed::{PackedRows, bits, block_size};
use crate::error::{Result, ensure};
use crate::ops::args::{Args, check_kind};
use crate::ops::broadcast::expanded;
use crate::ops::indexing::gathered;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, inputs};
use crate::ops::operator::Net;
use crate::ops::value::Value;
use crate::tensor::DType;
use crate::tensor::shape::{broadcast, resolve_axis};

const DEFAULT_BLOCK: i64 = 128;

struct Table {
    codes: Value,
    scales: Value,
    zeros: Option<Value>,
    /// How many codes along `block_axis` share a scale.
    block: usize,
    block_axis: usize,
}

pub(crate) fn gather_block_quantized(args: &mut Args<'_>) -> Result<Value> {
    let bits = bits(args)?;
    let table = Table::read(args, bits)?;
    let indices = args.integers(1)?;
    let rank = table.codes.rank();
    let axis = resolve_axis(args.int("gather_axis")?.unwrap_or(0), rank)?;
    let is_packed = table.codes.dtype() == DType::U8;
    ensure!(
        !is_packed || (table.block_axis + 1 == rank && axis != table.block_axis),
        "with u8 data, `quantize_axis` must be the last axis, and `gather_axis` another"
    );
    let Table { codes, scales, zeros, block, block_axis } =
        table.looked_up(args, &indices, axis)?;
    if is_packed {
        let leading = &codes.shape()[..block_axis];
        let len = codes.shape()[block_axis] * 8 / bits;
        let as_rows = |x: &Value| x.seen_as([leading.iter().product(), x.shape()[block_axis]]);
        let zeros = zeros.as_ref().map(as_rows);
        let rows = PackedRows {
            codes: as_rows(&codes),
            scales: as_rows(&scales),
            zeros,
            bits,
            block,
            len,
        };
        return Ok(rows.unpacked(args)?.seen_as([leading, &[len]].concat()));
    }
    let sharing = if codes.shape() == scales.shape() {
        Sharing::Element
    } else {
        Sharing::Blocks { axis: block_axis, size: block.min(codes.shape()[block_axis]) }
    };
    dequantised(args, &codes, &scales, zeros.as_ref(), sharing, scales.dtype())
}

impl Table {
    fn read(args: &mut Args<'_>, bits: usize) -> Result<Self> {
        let codes = args.input(0)?;
        let dtype = codes.dtype();
        ensure!(
            dtype == DType::U8 || dtype.is_narrow(),
            "`data` must be u8, 4-bit integers or 8-bit floats, not {}",
            codes.kind
        );
        ensure!(!dtype.is_packed() || bits == 4, "`bits` must be 4 for {dtype}, not {bits}");
        let block_axis = resolve_axis(args.int("quantize_axis")?.unwrap_or(1), codes.rank())?;
        let per_element = if dtype == DType::U8 { 8 / bits } else { 1 };
        let len = codes.shape()[block_axis] * per_element;
        let is_one_block = dtype.is_fp8() && args.int("block_size")? == Some(0);
        let block = if is_one_block { len.max(1) } else { block_size(args, Some(DEFAULT_BLOCK))? };

        let mut shape = codes.shape().to_vec();
        shape[block_axis] = len.div_ceil(block);
        let mut scales = args.floats(2)?;
        if dtype.is_fp8() {
            args.refuse_inputs(3, &["zero_points"])?;
            if scales.shape() != shape
                && broadcast(scales.shape(), &shape).is_ok_and(|both| both == shape)
            {
                scales = expanded(args, &scales, &shape)?;
            }
        }
        check_kind("scales", &scales, scales.dtype(), &shape)?;
        let zeros = args.optional(3);
        if let Some(zeros) = &zeros {
            shape[block_axis] = shape[block_axis].div_ceil(per_element);
            check_kind("zero_points", zeros, dtype, &shape)?;
        }
        Ok(Self { codes, scales, zeros, block, block_axis })
    }

    /// Its slices at `indices` along `axis`. An index that is out of range reads slice 0, with scales of 0.
    fn looked_up(&self, net: &mut dyn Net, indices: &Value, axis: usize) -> Result<Self> {
        let [a, b] = inputs();
        let size = self.codes.shape()[axis] as f64;
        let is_valid =
            a.with(Binary::GreaterOrEqual, -size).with(Binary::And, a.with(Binary::Less, size));
        let is_valid = mapped(net, is_valid, &[indices], DType::Bool)?;
        let indices = mapped(net, a.select(&b, 0.0), &[&is_valid, indices], indices.dtype())?;
        let blocks = if axis == self.block_axis {
            let from_front = a.with(Binary::Less, 0.0).select(&a + size, &a);
            mapped(net, from_front / self.block as f64, &[&indices], indices.dtype())?
        } else {
            indices.clone()
        };
        let scales = gathered(net, &self.scales, &blocks, axis)?;
        let is_valid =
            is_valid.seen_as([indices.shape(), &vec![1; self.codes.rank() - axis - 1]].concat());
        let is_after = self.block_axis > axis;
        Ok(Self {
            scales: mapped(net, a.select(b, 0.0), &[&is_valid, &scales], scales.dtype())?,
            codes: gathered(net, &self.codes, &indices, axis)?,
            zeros: self
                .zeros
                .as_ref()
                .map(|zeros| gathered(net, zeros, &blocks, axis))
                .transpose()?,
            block: self.block,
            block_axis: if is_after {
                self.block_axis + indices.rank() - 1
            } else {
                self.block_axis
            },
        })
    }
}
