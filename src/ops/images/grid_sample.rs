//! GridSample: one lookup of all the pixels around each position, and their weighted sum.

use super::filter::{CUBIC_A, Filter, polynomial, weighted_sum};
use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::constants::{filled, known};
use crate::ops::elementwise::converted;
use crate::ops::indexing::gathered_by_batch;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::operator::Net;
use crate::ops::value::Value;
use crate::ops::views::{joined, sliced};
use crate::tensor::shape::{checked_len, strides};
use crate::tensor::{Array, DType, TensorType};

/// No filter reaches the image from this far outside, so an infinite position can be moved there.
const MARGIN: f64 = 3.0;

#[derive(Clone, Copy)]
struct Sampling {
    /// With none, the nearest pixel is taken.
    filter: Option<Filter>,
    padding: &'static str,
    aligns_corners: bool,
}

pub(crate) fn grid_sample(args: &mut Args<'_>) -> Result<Value> {
    let (x, grid) = (args.input(0)?, args.floats(1)?);
    let filter =
        match args.choice("mode", &["linear", "nearest", "cubic", "bilinear", "bicubic"])? {
            "nearest" => None,
            "linear" | "bilinear" => Some(Filter::Linear),
            _ => Some(Filter::Cubic { a: CUBIC_A }),
        };
    let padding = args.choice("padding_mode", &["zeros", "border", "reflection"])?;
    let sampling = Sampling { filter, padding, aligns_corners: args.flag("align_corners", false)? };
    ensure!(
        x.rank() > 2
            && grid.rank() == x.rank()
            && grid.shape()[0] == x.shape()[0]
            && grid.shape()[x.rank() - 1] == x.rank() - 2,
        "the grid {} does not address {}",
        grid.kind,
        x.kind
    );
    let (field, outputs) = (&x.shape()[2..], &grid.shape()[1..x.rank() - 1]);
    ensure!(!field.contains(&0), "the field of {} is empty", x.kind);
    let (batch, channels, pixels, points) =
        (x.shape()[0], x.shape()[1], checked_len(field)?, checked_len(outputs)?);
    let shape = [&[batch, channels], outputs].concat();
    let (at, weights) = sampling.taps(args, &grid.seen_as([batch, points, field.len()]), field)?;

    let mut table = x.seen_as([batch, channels, pixels]);
    if padding == "zeros" {
        // Taps outside read one more pixel, since a weight of 0 would not hide an infinite neighbour.
        let zero = filled(args, &TensorType::new(x.dtype(), [batch, channels, 1]), 0.0)?;
        table = joined(args, &[table, zero], 2)?;
    }
    let taps = checked_len(&at.shape()[1..=field.len()])?;
    let read = gathered_by_batch(args, &table, &at.seen_as([batch, taps * points]), [0, 2])?;
    let Some(weights) = weights else { return Ok(read.seen_as(shape)) };
    let working = if x.dtype().is_float() { x.dtype().widened() } else { DType::F64 };
    let weights = converted(args, &weights.seen_as([batch, 1, taps, points]), working)?;
    let sums = weighted_sum(args, &read.seen_as([batch, channels, taps, points]), &weights, 2)?;
    Ok(converted(args, &sums, x.dtype())?.seen_as(shape))
}

impl Sampling {
    /// From `[batch, points, axes]`, the pixels' numbers and weights as `[batch, taps.., points]`.
    fn taps(
        self,
        net: &mut dyn Net,
        grid: &Value,
        field: &[usize],
    ) -> Result<(Value, Option<Value>)> {
        let (axes, dtype) = (field.len(), grid.dtype().widened());
        let of_position = [&grid.shape()[..1], &vec![1; axes], &grid.shape()[1..2]].concat();
        let (mut indices, mut weights) = (Vec::new(), Vec::new());
        for (axis, &len) in field.iter().enumerate() {
            // Coordinates are listed from the last axis to the first.
            let given = sliced(net, grid, &[Window::span(2, axes - 1 - axis, 1)])?;
            let given = converted(net, &given.seen_as(&*of_position), dtype)?;
            let position = mapped(net, self.position(&Expr::Input(0), len), &[&given], dtype)?;
            let (index, weight) = self.along(net, &position, len, axes - axis)?;
            indices.push(index);
            weights.extend(weight);
        }
        let scaled = |(axis, stride): (usize, usize)| match stride {
            1 => Expr::Input(axis),
            _ => Expr::Input(axis) * stride as f64,
        };
        let terms = Vec::from_iter(strides(field).into_iter().enumerate().map(scaled));
        let mut number = Expr::fold(Binary::Add, &terms);
        if self.padding == "zeros" {
            let least = Expr::fold(Binary::Min, &Vec::from_iter((0..axes).map(Expr::Input)));
            number = least.with(Binary::Less, 0.0).select(checked_len(field)? as f64, number);
        }
        let at = mapped(net, number, &Vec::from_iter(&indices), DType::I32)?;
        if weights.len() < 2 {
            return Ok((at, weights.pop()));
        }
        let product = Expr::fold(Binary::Mul, &Vec::from_iter((0..axes).map(Expr::Input)));
        Ok((at, Some(mapped(net, product, &Vec::from_iter(&weights), dtype)?)))
    }

    /// The taps' indices and weights along one axis, whose taps have `after` axes after them.
    fn along(
        self,
        net: &mut dyn Net,
        position: &Value,
        len: usize,
        after: usize,
    ) -> Result<(Value, Option<Value>)> {
        let (dtype, [at, tap]) = (position.dtype(), inputs());
        let Some(filter) = self.filter else {
            let nearest = self.padded(&at.then(Unary::Round), len);
            return Ok((mapped(net, nearest, &[position], DType::I32)?, None));
        };
        let taps = Vec::from_iter(1 - filter.reach() as i64..=filter.reach() as i64);
        let shape = [vec![taps.len()], vec![1; after]].concat();
        let offsets = known(net, Array::from_numbers(dtype, &shape, &taps)?);
        let index = self.padded(&(at.then(Unary::Floor) + tap), len);
        let index = mapped(net, index, &[position, &offsets], DType::I32)?;

        let polynomials = Vec::from_iter(taps.iter().map(|&tap| filter.of_fraction(tap)));
        let mut read = vec![mapped(net, &at - at.then(Unary::Floor), &[position], dtype)?];
        for power in 0..polynomials[0].len() {
            let coefficients = Vec::from_iter(polynomials.iter().map(|all| all[power]));
            read.push(known(net, Array::from_numbers(dtype, &shape, &coefficients)?));
        }
        let weight = polynomial((1..read.len()).map(Expr::Input), &at);
        Ok((index, Some(mapped(net, weight, &Vec::from_iter(&read), dtype)?)))
    }

    /// In pixels, from a coordinate that goes from -1 to 1.
    fn position(self, given: &Expr, len: usize) -> Expr {
        let len = len as f64;
        let position = if self.aligns_corners {
            (given + 1.0) * ((len - 1.0) / 2.0)
        } else {
            (given + 1.0) * (len / 2.0) - 0.5
        };
        if self.padding == "reflection" { position } else { position.clamp(-MARGIN, len + MARGIN) }
    }

    /// The pixel that a whole position shows, which is negative where it shows a zero.
    fn padded(self, whole: &Expr, len: usize) -> Expr {
        let last = len as f64 - 1.0;
        let folded =
            |x: &Expr, period: f64| (x - (x / period).then(Unary::Round) * period).then(Unary::Abs);
        match self.padding {
            "zeros" => whole.with(Binary::LessOrEqual, last).select(whole, -1.0),
            "reflection" if len > 1 && self.aligns_corners => {
                folded(whole, 2.0 * last).clamp(0.0, last)
            }
            "reflection" if len > 1 => {
                (folded(&(whole + 0.5), 2.0 * len as f64) - 0.5).clamp(0.0, last)
            }
            _ => whole.clamp(0.0, last),
        }
    }
}
