//! Resize and Upsample, one axis after another.

use super::filter::{CUBIC_A, Filter};
use super::resample::{Interpolation, Positions, evaluated, nearest};
use crate::error::{Result, ensure, invalid, within_limit};
use crate::ops::args::{Args, resolve_axes, sizes};
use crate::ops::constants::{counting, filled};
use crate::ops::elementwise::converted;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::mechanisms::reduce::Combine;
use crate::ops::operator::Net;
use crate::ops::value::Value;
use crate::ops::views::sliced;
use crate::tensor::shape::checked_len;
use crate::tensor::{DType, TensorType};

/// The longest axis that is resized, since its tables are listed. f32 holds every half below this.
const MAX_LEN: usize = 1 << 22;
const CROPS: &str = "tf_crop_and_resize";
const TRANSFORMS: &[&str] = &[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    CROPS,
];
/// Before opset 11 onnxruntime rounds down along an axis that grows, and up along one that shrinks.
const OLD_ROUNDING: &str = "";

/// What happens to one axis.
struct Stretch {
    axis: usize,
    input: usize,
    output: usize,
    /// It need not be the ratio of the sizes, which are whole.
    scale: f64,
    region: Region,
}

/// Where the output starts and ends, as fractions of the input.
enum Region {
    Known([f64; 2]),
    AtRunTime([Value; 2]),
}

struct Method {
    /// Without a filter, the nearest input is taken.
    filter: Option<Filter>,
    transform: &'static str,
    rounding: &'static str,
    antialiases: bool,
    excludes_outside: bool,
    /// The value at positions that a crop puts outside the input.
    outside: f64,
}

pub(crate) fn resize(args: &mut Args<'_>) -> Result<Value> {
    if args.opset < 11 {
        return upsample(args);
    }
    let x = args.input(0)?;
    let a = args.float("cubic_coeff_a")?.unwrap_or(CUBIC_A);
    let method = Method {
        filter: match args.choice("mode", &["nearest", "linear", "cubic"])? {
            "nearest" => None,
            "linear" => Some(Filter::Linear),
            _ => Some(Filter::Cubic { a }),
        },
        transform: args.choice("coordinate_transformation_mode", TRANSFORMS)?,
        rounding: args.choice(
            "nearest_mode",
            &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
        )?,
        antialiases: args.flag("antialias", false)?,
        excludes_outside: args.flag("exclude_outside", false)?,
        outside: args.float("extrapolation_value")?.unwrap_or(0.0),
    };
    let axes = args.ints("axes")?.unwrap_or_else(|| (0..x.rank() as i64).collect());
    let axes = resolve_axes(&axes, x.rank())?;
    let policy =
        args.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    let asked = args.ints_at("sizes", 3)?.filter(|asked| !asked.is_empty());
    let mut stretches = match (scales(args, 2)?, asked) {
        (Some(scales), None) => by_scales(&x, &axes, &scales)?,
        (None, Some(asked)) => by_sizes(&x, &axes, &sizes("sizes", &asked)?, policy)?,
        _ => return Err(invalid!("it needs one of `scales` and `sizes`")),
    };
    if args.optional(1).is_some_and(|roi| roi.kind.len() > 0) && method.transform == CROPS {
        read_regions(args, &mut stretches)?;
    }
    method.apply(args, &x, stretches)
}

pub(crate) fn upsample(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let is_linear = args.choice("mode", &["nearest", "linear", "bilinear"])? != "nearest";
    let scales = if args.opset < 7 {
        let both = args.float("height_scale")?.zip(args.float("width_scale")?);
        let (height, width) =
            both.ok_or_else(|| invalid!("it needs `height_scale` and `width_scale`"))?;
        vec![1.0, 1.0, height, width]
    } else {
        scales(args, 1)?.ok_or_else(|| invalid!("it needs `scales`"))?
    };
    let method = Method {
        filter: is_linear.then_some(Filter::Linear),
        transform: "asymmetric",
        rounding: OLD_ROUNDING,
        antialiases: false,
        excludes_outside: false,
        outside: 0.0,
    };
    method.apply(args, &x, by_scales(&x, &(0..x.rank()).collect::<Vec<_>>(), &scales)?)
}

/// Reads `scales`. Scenarios and older opsets give them as an attribute. An empty input stands for none.
fn scales(args: &mut Args<'_>, index: usize) -> Result<Option<Vec<f64>>> {
    let is_empty = args.optional(index).is_none_or(|given| given.kind.len() == 0);
    match args.float_list("scales")? {
        written if is_empty => Ok(written),
        Some(_) => Err(invalid!("`scales` is given both as an attribute and as an input")),
        None => Ok(args.folded("scales", index)?.map(|given| given.numbers())),
    }
}

fn by_scales(x: &Value, axes: &[usize], scales: &[f64]) -> Result<Vec<Stretch>> {
    ensure!(
        scales.len() == axes.len() && scales.iter().all(|&scale| scale > 0.0 && scale.is_finite()),
        "`scales` must be {} positive numbers, not {scales:?}",
        axes.len()
    );
    let stretch = |(&axis, &scale): (&usize, &f64)| {
        let input = x.shape()[axis];
        // The product is taken in f32, as the scale is, so that 0.7 of 10 is 7.
        let output = if scale == 1.0 { input } else { (input as f32 * scale as f32) as usize };
        Stretch::new(x, axis, output, scale)
    };
    Ok(axes.iter().zip(scales).map(stretch).collect())
}

fn by_sizes(x: &Value, axes: &[usize], sizes: &[usize], policy: &str) -> Result<Vec<Stretch>> {
    ensure!(sizes.len() == axes.len(), "`sizes` must be {} numbers, not {sizes:?}", axes.len());
    let ratio = |(&axis, &size): (&usize, &usize)| size as f64 / x.shape()[axis] as f64;
    let ratios = axes.iter().zip(sizes).map(ratio);
    let common = match policy {
        "not_larger" => ratios.reduce(f64::min),
        "not_smaller" => ratios.reduce(f64::max),
        _ => None,
    };
    let stretch = |(&axis, &size): (&usize, &usize)| match common {
        Some(scale) => {
            Stretch::new(x, axis, (scale * x.shape()[axis] as f64).round() as usize, scale)
        }
        None => Stretch::new(x, axis, size, ratio((&axis, &size))),
    };
    Ok(axes.iter().zip(sizes).map(stretch).collect())
}

/// `roi` fixes no shape, so unless it is a constant the tiles work out the positions.
fn read_regions(args: &mut Args<'_>, stretches: &mut [Stretch]) -> Result<()> {
    let roi = args.floats(1)?;
    let count = stretches.len();
    ensure!(roi.shape() == [2 * count], "`roi` must be {} numbers, and is {}", 2 * count, roi.kind);
    let bounds = args.literal(&roi).or_else(|| args.known(&roi)).map(|roi| roi.numbers::<f64>());
    for (nth, stretch) in stretches.iter_mut().enumerate() {
        let mut bound = |at| sliced(args, &roi, &[Window::span(0, at, 1)]);
        stretch.region = match &bounds {
            Some(bounds) => Region::Known([bounds[nth], bounds[count + nth]]),
            None => Region::AtRunTime([bound(nth)?, bound(count + nth)?]),
        };
    }
    Ok(())
}

impl Stretch {
    fn new(x: &Value, axis: usize, output: usize, scale: f64) -> Self {
        Self { axis, input: x.shape()[axis], output, scale, region: Region::Known([0.0, 1.0]) }
    }

    fn changes_nothing(&self) -> bool {
        self.input == self.output
            && self.scale == 1.0
            && matches!(self.region, Region::Known([0.0, 1.0]))
    }

    /// The position of output `at` among the inputs, in a region from `start` to `end`.
    fn position(&self, transform: &str, [at, start, end]: [Expr; 3]) -> Expr {
        let input = self.input as f64;
        let output = self.output as f64;
        let scale = self.scale;
        let centre = (&at + 0.5) / scale;
        match transform {
            CROPS if self.output == 1 => (start + end) * (0.5 * (input - 1.0)) + at,
            CROPS => at * (end - &start) * (input - 1.0) / (output - 1.0) + start * (input - 1.0),
            "align_corners" | "pytorch_half_pixel" if self.output == 1 => at,
            "align_corners" => at * (input - 1.0) / (output - 1.0),
            "asymmetric" => at / scale,
            "tf_half_pixel_for_nn" => centre,
            "half_pixel_symmetric" => centre + (input - output / scale) / 2.0 - 0.5,
            _ => centre - 0.5,
        }
    }

    fn positions(&self, net: &mut dyn Net, transform: &str) -> Result<Positions> {
        match &self.region {
            &Region::Known([start, end]) => {
                let position = self.position(transform, [Expr::Input(0), start.into(), end.into()]);
                let outputs: Vec<_> = (0..self.output).map(|at| at as f64).collect();
                // Scales are f32. A position that in f32 is whole, or a tie, is meant to be one.
                let settled = |position: f64| match f64::from(position as f32) {
                    narrow if (2.0 * narrow).fract() == 0.0 => narrow,
                    _ => position,
                };
                Ok(Positions::Known(
                    evaluated(&position, &[&outputs]).into_iter().map(settled).collect(),
                ))
            }
            Region::AtRunTime([start, end]) => {
                let dtype = start.dtype().widened();
                let kind = TensorType::new(dtype, [self.output]);
                let outputs = counting(net, kind)?;
                mapped(net, self.position(transform, inputs()), &[&outputs, start, end], dtype)
                    .map(Positions::AtRunTime)
            }
        }
    }
}

impl Method {
    fn apply(&self, net: &mut dyn Net, x: &Value, mut stretches: Vec<Stretch>) -> Result<Value> {
        let mut shape = x.shape().to_vec();
        for stretch in &stretches {
            shape[stretch.axis] = stretch.output;
        }
        if checked_len(&shape)? == 0 {
            return filled(net, &TensorType::new(x.dtype(), shape), 0.0);
        }
        ensure!(x.kind.len() > 0, "{} is empty, so it cannot be resized to {shape:?}", x.kind);
        stretches.retain(|stretch| !stretch.changes_nothing());
        // Axes that shrink go first, to leave less for the others.
        stretches.sort_by(|a, b| a.scale.total_cmp(&b.scale));
        let working = match x.dtype() {
            dtype if dtype.is_float() => dtype.widened(),
            dtype if dtype.host_bytes() <= 2 => DType::F32,
            _ => DType::F64,
        };
        let mut y = x.clone();
        let mut insides = Vec::new();
        for stretch in &stretches {
            let &Stretch { axis, input, output, scale, .. } = stretch;
            within_limit!(
                input.max(output) <= MAX_LEN,
                "resizing an axis of {input} to {output} is over the limit of {MAX_LEN}; split the axis"
            );
            let positions = stretch.positions(net, self.transform)?;
            y = match self.filter {
                None => nearest(net, &y, axis, &positions, &self.rounded(scale))?,
                Some(filter) => {
                    let scale = if self.antialiases { scale.min(1.0) } else { 1.0 };
                    Interpolation { filter, scale, excludes_outside: self.excludes_outside }
                        .apply(net, &y, axis, &positions, working)?
                }
            };
            if self.transform == CROPS {
                let at = Expr::Input(0);
                let is_inside = at.clamp(0.0, input as f64 - 1.0).with(Binary::Equal, at);
                let shape = [vec![output], vec![1; x.rank() - axis - 1]].concat();
                insides.push(positions.each(net, is_inside, DType::Bool)?.seen_as(shape));
            }
        }
        self.finished(net, &y, &insides, x.dtype())
    }

    /// The expression that takes a position to the nearest input.
    fn rounded(&self, scale: f64) -> Expr {
        let at = Expr::Input(0);
        match self.rounding {
            "round_prefer_floor" => (at - 0.5).then(Unary::Ceil),
            "round_prefer_ceil" => (at + 0.5).then(Unary::Floor),
            "ceil" => at.then(Unary::Ceil),
            OLD_ROUNDING if scale < 1.0 => at.then(Unary::Ceil),
            _ => at.then(Unary::Floor),
        }
    }

    /// Fills what lies outside the input, and returns to the input's type.
    fn finished(
        &self,
        net: &mut dyn Net,
        y: &Value,
        insides: &[Value],
        dtype: DType,
    ) -> Result<Value> {
        let mut value = Expr::Input(0);
        if !insides.is_empty() {
            let each: Vec<_> = (1..=insides.len()).map(Expr::Input).collect();
            value = Expr::fold(Binary::And, &each).select(value, self.outside);
        }
        if y.dtype().is_float() && !dtype.is_float() {
            value = value
                .then(Unary::Round)
                .clamp(Combine::Max.of_nothing(dtype), Combine::Min.of_nothing(dtype));
        }
        match value {
            Expr::Input(_) => converted(net, y, dtype),
            _ => mapped(net, value, &[y].into_iter().chain(insides).collect::<Vec<_>>(), dtype),
        }
    }
}
