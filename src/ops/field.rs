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

impl Field {
    /// For an input of batch, channels and field. `taps` is given where weights fix the window's size.
    pub(super) fn read(
        args: &mut Args<'_>,
        x: &Value,
        taps: Option<&[usize]>,
        rounds_up: bool,
    ) -> Result<Self> {
        ensure!(x.rank() > 2, "the input needs a batch, channels and a field, and is {}", x.kind);
        let (inputs, axes) = (&x.shape()[2..], x.rank() - 2);
        within_limit!(
            axes <= MAX_AXES,
            "a field of {axes} axes is over the limit of {MAX_AXES}; merge some"
        );
        let mut list = |name: &'static str, len: usize, least: i64| {
            let Some(values) = args.ints(name)? else { return Ok(None) };
            let is_valid = values.len() == len
                && values.iter().all(|value| (least..MAX_ELEMENTS as i64).contains(value));
            ensure!(is_valid, "`{name}` must be {len} numbers from {least} up, not {values:?}");
            Ok(Some(values.into_iter().map(|value| value as usize).collect::<Vec<_>>()))
        };
        let (written, pads) = (list("kernel_shape", axes, 1)?, list("pads", 2 * axes, 0)?);
        let [strides, dilations] = [list("strides", axes, 1)?, list("dilations", axes, 1)?]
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
        let auto = args.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
        let pads = pads.unwrap_or(vec![0; 2 * axes]);
        ensure!(
            auto == "NOTSET" || pads.iter().all(|&pad| pad == 0),
            "`pads` cannot be given with `auto_pad`"
        );

        let axis = |axis: usize| {
            let (input, stride, span) =
                (inputs[axis], strides[axis], (taps[axis] - 1) * dilations[axis] + 1);
            let same =
                (input.div_ceil(stride).saturating_sub(1) * stride + span).saturating_sub(input);
            let (before, after) = match auto {
                "SAME_UPPER" => (same / 2, same.div_ceil(2)),
                "SAME_LOWER" => (same.div_ceil(2), same / 2),
                _ => (pads[axis], pads[axis + axes]),
            };
            let room =
                (input + before + after + if rounds_up { stride - 1 } else { 0 }).checked_sub(span);
            let mut output = room.ok_or_else(|| {
                invalid!(
                    "a window of {span} does not fit a padded axis of {}",
                    input + before + after
                )
            })? / stride
                + 1;
            // Rounding up adds no window that starts in the padding.
            output -=
                usize::from(rounds_up && output > 1 && (output - 1) * stride >= input + before);
            Ok((
                Slide {
                    input,
                    output,
                    taps: taps[axis],
                    stride,
                    dilation: dilations[axis],
                    spacing: 1,
                    pad: before as i64,
                },
                after,
            ))
        };
        let (slides, pads_after) = (0..axes).map(axis).collect::<Result<_>>()?;
        Ok(Self { slides, pads_after })
    }

    pub(super) fn outputs(&self) -> Vec<usize> {
        self.slides.iter().map(|slide| slide.output).collect()
    }
}
