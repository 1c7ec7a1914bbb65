//! AffineGrid: one expression over the transforms and the coordinates along each axis.

use crate::error::{Result, ensure};
use crate::ops::args::{Args, sizes};
use crate::ops::constants::Iota;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::Expr;
use crate::ops::operator::{Real, apply};
use crate::ops::value::Value;
use crate::ops::views::sliced;
use crate::tensor::TensorType;

pub(crate) fn affine_grid(args: &mut Args<'_>) -> Result<Value> {
    let theta = args.floats(0)?;
    let size = sizes("size", &args.required_ints("size", 1)?)?;
    let aligns_corners = args.flag("align_corners", false)?;
    ensure!(matches!(size.len(), 4 | 5), "`size` must be 4 or 5 numbers, not {size:?}");
    let batch = size[0];
    let axes = size.len() - 2;
    let expected = [batch, axes, axes + 1];
    ensure!(
        theta.shape() == expected,
        "`theta` must have the shape {expected:?}, and is {}",
        theta.kind
    );
    let of_column = [&[batch], &vec![1; axes][..], &[axes]].concat();
    let column = |args: &mut Args<'_>, nth| -> Result<Value> {
        Ok(sliced(args, &theta, &[Window::span(2, nth, 1)])?.seen_as(&*of_column))
    };
    let mut sum = Expr::Input(0);
    let mut read = vec![column(args, axes)?];
    // Coordinates are listed from the last axis to the first.
    for (nth, &len) in size[2..].iter().rev().enumerate() {
        let (start, step) = if len <= 1 {
            (0.0, 0.0)
        } else if aligns_corners {
            (-1.0, 2.0 / (len as f64 - 1.0))
        } else {
            ((len as f64).recip() - 1.0, 2.0 / len as f64)
        };
        let kind = TensorType::new(theta.dtype().widened(), [vec![len], vec![1; nth + 1]].concat());
        let coordinates = apply(args, Iota { kind, start: Real(start), step: Real(step) }, &[])?;
        sum = sum + Expr::Input(read.len()) * Expr::Input(read.len() + 1);
        read.extend([column(args, nth)?, coordinates]);
    }
    mapped(args, sum, &read.iter().collect::<Vec<_>>(), theta.dtype())
}
