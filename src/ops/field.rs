//! The attributes that say how a window slides over a field.

use super::args::Args;
use super::mechanisms::window::Slide;
use super::value::Value;
use crate::error::{Result, ensure, invalid, within_limit};
use crate::tensor::shape::{MAX_ELEMENTS, checked_len};

/// The most axes that a window slides along. The planner's search grows steeply with them.
const MAX_AXES: usize = 4;
/// The most elements in a window, which a kernel lists.
const MAX_TAPS: usize = 1 << 24;

#[derive(Clone, Debug, Hash)]
pub(super) struct Field {
    pub(super) slides: Vec<Slide>,
    /// The padding after each axis. A window that `ceil_mode` adds may reach past it.
    pub(super) pads_after: Vec<usize>,
}

/// A window's attributes, as they are written.
struct Written {
    taps: Vec<usize>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    pads: Vec<usize>,
    auto_pad: &'static str,
}

fn list(
    args: &mut Args<'_>,
    name: &'static str,
    len: usize,
    least: i64,
) -> Result<Option<Vec<usize>>> {
    let Some(values) = args.ints(name)? else { return Ok(None) };
    let is_valid = values.len() == len
        && values.iter().all(|value| (least..MAX_ELEMENTS as i64).contains(value));
    ensure!(is_valid, "`{name}` must be {len} numbers from {least} up, not {values:?}");
    Ok(Some(values.into_iter().map(|value| value as usize).collect()))
}

impl Written {
    fn read(args: &mut Args<'_>, x: &Value, taps: Option<&[usize]>) -> Result<Self> {
        ensure!(x.rank() > 2, "the input needs a batch, channels and a field, and is {}", x.kind);
        let axes = x.rank() - 2;
        within_limit!(
            axes <= MAX_AXES,
            "a field of {axes} axes is over the limit of {MAX_AXES}; merge some"
        );
        let written = list(args, "kernel_shape", axes, 1)?;
        let pads = list(args, "pads", 2 * axes, 0)?;
        let [strides, dilations] =
            [list(args, "strides", axes, 1)?, list(args, "dilations", axes, 1)?]
                .map(|given| given.unwrap_or(vec![1; axes]));
        let taps =
            taps.or(written.as_deref()).ok_or_else(|| invalid!("it needs `kernel_shape`"))?;
        ensure!(
            written.as_deref().is_none_or(|written| written == taps),
            "`kernel_shape` is not the weights' {taps:?}"
        );
        ensure!(checked_len(taps)? > 0, "the window {taps:?} is empty");
        within_limit!(
            checked_len(taps)? <= MAX_TAPS,
            "the window {taps:?} is over the limit of {MAX_TAPS} elements; use a smaller one, or a reduction"
        );
        let auto_pad = args.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
        let pads = pads.unwrap_or(vec![0; 2 * axes]);
        ensure!(
            auto_pad == "NOTSET" || pads.iter().all(|&pad| pad == 0),
            "`pads` cannot be given with `auto_pad`"
        );
        Ok(Self { taps: taps.to_vec(), strides, dilations, pads, auto_pad })
    }

    fn span(&self, axis: usize) -> i64 {
        ((self.taps[axis] - 1) * self.dilations[axis] + 1) as i64
    }

    fn pads(&self, axis: usize) -> (i64, i64) {
        (self.pads[axis] as i64, self.pads[axis + self.taps.len()] as i64)
    }

    fn is_same(&self) -> bool {
        self.auto_pad.starts_with("SAME")
    }

    fn slide(&self, axis: usize, input: usize, output: usize, pad: i64) -> Slide {
        let taps = self.taps[axis];
        let stride = self.strides[axis];
        let dilation = self.dilations[axis];
        Slide { input, output, taps, stride, dilation, spacing: 1, pad }
    }
}

impl Field {
    /// Reads the field of an input of batch, channels and field. `taps` is given where weights fix the window's size.
    pub(super) fn read(
        args: &mut Args<'_>,
        x: &Value,
        taps: Option<&[usize]>,
        rounds_up: bool,
    ) -> Result<Self> {
        let written = Written::read(args, x, taps)?;
        let axis = |(axis, &size): (usize, &usize)| {
            let input = size as i64;
            let stride = written.strides[axis] as i64;
            let span = written.span(axis);
            let (before, after) = if written.is_same() {
                let total = (input - 1).max(0) / stride * stride + span - input;
                // Windows that leave inputs over start some way in. onnxruntime rounds that towards the
                // start, and by one more for a convolution than for a pool.
                let shared = total + i64::from(total < 0 && taps.is_some());
                let before = (shared + i64::from(written.auto_pad == "SAME_LOWER")) / 2;
                (before, (total - before).max(0))
            } else {
                written.pads(axis)
            };
            let padded = input + before + after;
            let room = padded + if rounds_up { stride - 1 } else { 0 } - span;
            ensure!(room >= 0, "a window of {span} does not fit a padded axis of {padded}");
            let mut output = room / stride + 1;
            // Rounding up adds no window that starts in the padding.
            output -= i64::from(rounds_up && output > 1 && (output - 1) * stride >= input + before);
            Ok((written.slide(axis, size, output as usize, before), after as usize))
        };
        let (slides, pads_after) =
            x.shape()[2..].iter().enumerate().map(axis).collect::<Result<_>>()?;
        Ok(Self { slides, pads_after })
    }
}

/// From a transposed convolution's attributes, the slides of the convolution whose output is like `x`.
pub(super) fn transposed_slides(
    args: &mut Args<'_>,
    x: &Value,
    taps: &[usize],
) -> Result<Vec<Slide>> {
    let written = Written::read(args, x, Some(taps))?;
    let axes = taps.len();
    let extra = list(args, "output_padding", axes, 0)?.unwrap_or(vec![0; axes]);
    // Some exporters write the batch and the channels too.
    let has_all_axes = args.ints("output_shape")?.is_some_and(|shape| shape.len() == x.rank());
    let skipped = if has_all_axes { 2 } else { 0 };
    let asked = list(args, "output_shape", skipped + axes, 0)?;
    let axis = |(axis, &size): (usize, &usize)| {
        let stride = written.strides[axis] as i64;
        let full = (size as i64 - 1) * stride + written.span(axis) + extra[axis] as i64;
        let (before, after) = written.pads(axis);
        let wanted = match &asked {
            Some(asked) => Some(asked[skipped + axis] as i64),
            None => written.is_same().then(|| full.min(size as i64 * stride)),
        };
        let (len, before) = match wanted {
            Some(len) => {
                let padding = (full - len).max(0);
                (len, (padding + i64::from(written.auto_pad != "SAME_UPPER")) / 2)
            }
            None => (full - before - after, before),
        };
        ensure!(len >= 0, "the padding is more than all of an output axis of {full}");
        Ok(written.slide(axis, len as usize, size, before))
    };
    x.shape()[2..].iter().enumerate().map(axis).collect()
}
