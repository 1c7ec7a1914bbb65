//! GridSample: one lookup of all the pixels around each position, and their weighted sum.

use super::filter::{CUBIC_A, Filter, polynomial, summed};
use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::constants::known;
use crate::ops::elementwise::converted;
use crate::ops::indexing::gathered_by_batch;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::operator::Net;
use crate::ops::value::Value;
use crate::ops::views::sliced;
use crate::tensor::shape::{checked_len, strides};
use crate::tensor::{Array, DType};

/// No filter reaches the image from this far outside, so an infinite position can be moved there.
const MARGIN: f64 = 3.0;

#[derive(Clone, Copy)]
struct Sampling {
    /// Without a filter, the nearest pixel is taken.
    filter: Option<Filter>,
    padding: &'static str,
    aligns_corners: bool,
}

pub(crate) fn grid_sample(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let grid = args.floats(1)?;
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
    let field = &x.shape()[2..];
    let outputs = &grid.shape()[1..x.rank() - 1];
    ensure!(!field.contains(&0), "the field of {} is empty", x.kind);
    let batch = x.shape()[0];
    let channels = x.shape()[1];
    let pixels = checked_len(field)?;
    let points = checked_len(outputs)?;
    let shape = [&[batch, channels], outputs].concat();
    let Taps { at, insides, weights } =
        sampling.taps(args, &grid.seen_as([batch, points, field.len()]), field)?;

    let taps = checked_len(&at.shape()[1..=field.len()])?;
    let table = x.seen_as([batch, channels, pixels]);
    let at = at.seen_as([batch, taps * points]);
    let read =
        gathered_by_batch(args, &table, &at, [0, 2])?.seen_as([batch, channels, taps, points]);
    let for_each_channel = |of_taps: Value| of_taps.seen_as([batch, 1, taps, points]);
    let mut term = Expr::Input(0);
    let mut operands = vec![read];
    // A weight of 0 would not hide an infinite pixel.
    if let Some(insides) = insides {
        term = Expr::Input(1).select(term, 0.0);
        operands.push(for_each_channel(insides));
    }
    let y = match weights {
        None if operands.len() == 1 => operands.swap_remove(0),
        None => mapped(args, term, &operands.iter().collect::<Vec<_>>(), x.dtype())?,
        Some(weights) => {
            let working = if x.dtype().is_float() { x.dtype().widened() } else { DType::F64 };
            term = term * Expr::Input(operands.len());
            operands.push(converted(args, &for_each_channel(weights), working)?);
            let terms = mapped(args, term, &operands.iter().collect::<Vec<_>>(), working)?;
            summed(args, &terms, 2)?
        }
    };
    Ok(converted(args, &y, x.dtype())?.seen_as(shape))
}

/// The pixels around each point, as `[batch, taps.., points]`.
struct Taps {
    at: Value,
    /// Which of them lie in the image, if the others count as zeros.
    insides: Option<Value>,
    weights: Option<Value>,
}

impl Sampling {
    /// The taps for a grid of `[batch, points, axes]`.
    fn taps(self, net: &mut dyn Net, grid: &Value, field: &[usize]) -> Result<Taps> {
        let axes = field.len();
        let dtype = grid.dtype().widened();
        let of_position = [&grid.shape()[..1], &vec![1; axes], &grid.shape()[1..2]].concat();
        let mut indices = Vec::new();
        let mut weights = Vec::new();
        for (axis, &len) in field.iter().enumerate() {
            // Coordinates are listed from the last axis to the first.
            let given = sliced(net, grid, &[Window::span(2, axes - 1 - axis, 1)])?;
            let given = converted(net, &given.seen_as(&*of_position), dtype)?;
            let position = mapped(net, self.position(&Expr::Input(0), len), &[&given], dtype)?;
            let (index, weight) = self.along(net, &position, len, axes - axis)?;
            indices.push(index);
            weights.extend(weight);
        }
        let each: Vec<_> = (0..axes).map(Expr::Input).collect();
        let mut indices: Vec<_> = indices.iter().collect();
        let scaled = |(index, stride): (&Expr, usize)| {
            if stride == 1 { index.clone() } else { index * stride as f64 }
        };
        let mut number = Expr::fold(
            Binary::Add,
            &each.iter().zip(strides(field)).map(scaled).collect::<Vec<_>>(),
        );
        let is_inside = Expr::fold(Binary::Min, &each).with(Binary::Greater, -1.0);
        let insides = if self.padding == "zeros" {
            Some(mapped(net, is_inside, &indices, DType::Bool)?)
        } else {
            None
        };
        if let Some(insides) = &insides {
            number = Expr::Input(axes).select(number, 0.0);
            indices.push(insides);
        }
        let at = mapped(net, number, &indices, DType::I32)?;
        let weights = match weights.len() {
            0 | 1 => weights.pop(),
            _ => Some(mapped(
                net,
                Expr::fold(Binary::Mul, &each),
                &weights.iter().collect::<Vec<_>>(),
                dtype,
            )?),
        };
        Ok(Taps { at, insides, weights })
    }

    /// The taps' indices and weights along one axis, whose taps have `after` axes after them.
    fn along(
        self,
        net: &mut dyn Net,
        position: &Value,
        len: usize,
        after: usize,
    ) -> Result<(Value, Option<Value>)> {
        let dtype = position.dtype();
        let [at, tap] = inputs();
        let Some(filter) = self.filter else {
            let nearest = self.padded(&at.then(Unary::Round), len);
            return Ok((mapped(net, nearest, &[position], DType::I32)?, None));
        };
        let taps: Vec<_> = (1 - filter.reach() as i64..=filter.reach() as i64).collect();
        let shape = [vec![taps.len()], vec![1; after]].concat();
        let offsets = known(net, Array::from_numbers(dtype, &shape, &taps)?);
        let index = self.padded(&(at.then(Unary::Floor) + tap), len);
        let index = mapped(net, index, &[position, &offsets], DType::I32)?;

        let polynomials: Vec<_> = taps.iter().map(|&tap| filter.of_fraction(tap)).collect();
        let mut read = vec![mapped(net, &at - at.then(Unary::Floor), &[position], dtype)?];
        for power in 0..polynomials[0].len() {
            let coefficients: Vec<_> = polynomials.iter().map(|all| all[power]).collect();
            read.push(known(net, Array::from_numbers(dtype, &shape, &coefficients)?));
        }
        let weight = polynomial((1..read.len()).map(Expr::Input), &at);
        Ok((index, Some(mapped(net, weight, &read.iter().collect::<Vec<_>>(), dtype)?)))
    }

    /// A position in pixels, from a coordinate that goes from -1 to 1.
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
