//! onnxruntime's weights that are quantised in blocks, and packed into bytes.

use super::unpack::Unpack;
use crate::error::{Result, ensure, invalid};
use crate::ops::args::Args;
use crate::ops::mechanisms::cut::Window;
use crate::ops::operator::{Net, Op, apply};
use crate::ops::value::Value;
use crate::ops::views::View;
use crate::tensor::DType;

/// Rows of packed codes, with a scale and perhaps a zero point for each block. All three are matrices.
pub(super) struct PackedRows {
    pub(super) codes: Value,
    pub(super) scales: Value,
    /// These are packed as the codes are, or else are floats.
    pub(super) zeros: Option<Value>,
    pub(super) bits: usize,
    pub(super) block: usize,
    /// How many codes of a row are not padding.
    pub(super) len: usize,
}

impl PackedRows {
    /// A part for each window of rows.
    pub(super) fn split(&self, net: &mut dyn Net, windows: &[Window]) -> Result<Vec<Self>> {
        let mut split = |x: &Value| net.add(Op::new(View::Split(windows.to_vec()), &[x])?);
        let codes = split(&self.codes)?;
        let scales = split(&self.scales)?;
        let zeros = self.zeros.as_ref().map(split).transpose()?;
        let part = |nth: usize| Self {
            codes: codes[nth].clone(),
            scales: scales[nth].clone(),
            zeros: zeros.as_ref().map(|zeros| zeros[nth].clone()),
            ..*self
        };
        Ok((0..windows.len()).map(part).collect())
    }

    pub(super) fn unpacked(&self, net: &mut dyn Net) -> Result<Value> {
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

pub(super) fn bits(args: &mut Args<'_>) -> Result<usize> {
    let bits = args.int("bits")?.unwrap_or(4);
    ensure!([2, 4, 8].contains(&bits), "`bits` must be 2, 4 or 8, not {bits}");
    Ok(bits as usize)
}

pub(super) fn block_size(args: &mut Args<'_>, default: Option<i64>) -> Result<usize> {
    let size =
        args.int("block_size")?.or(default).ok_or_else(|| invalid!("it needs `block_size`"))?;
    ensure!(
        (16..1 << 31).contains(&size) && size.count_ones() == 1,
        "`block_size` must be a power of two from 16, not {size}"
    );
    Ok(size as usize)
}
