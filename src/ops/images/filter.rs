//! Interpolation: the weights of the pixels around a position, and their sum.

use crate::error::Result;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary};
use crate::ops::mechanisms::reduce::Combine;
use crate::ops::operator::{Net, apply};
use crate::ops::reductions::{Reduce, Reduction};
use crate::ops::value::Value;
use crate::ops::views::without;

/// The coefficient of Keys' cubic, where no attribute gives one.
pub(super) const CUBIC_A: f64 = -0.75;

#[derive(Clone, Copy)]
pub(super) enum Filter {
    Linear,
    Cubic { a: f64 },
}

impl Filter {
    /// For each whole distance that it reaches, a polynomial in the distance, highest power first.
    fn pieces(self) -> Vec<Vec<f64>> {
        match self {
            Self::Linear => vec![vec![-1.0, 1.0]],
            Self::Cubic { a } => {
                vec![vec![a + 2.0, -a - 3.0, 0.0, 1.0], vec![a, -5.0 * a, 8.0 * a, -4.0 * a]]
            }
        }
    }

    /// The distance from which every weight is 0.
    pub(super) fn reach(self) -> usize {
        self.pieces().len()
    }

    /// The weight of a pixel at any offset.
    pub(super) fn weight(self, offset: &Expr) -> Expr {
        let distance = offset.then(Unary::Abs);
        let mut weight = Expr::from(0.0);
        for (nth, piece) in self.pieces().into_iter().enumerate().rev() {
            let own = polynomial(piece.into_iter().map(Expr::from), &distance);
            weight = distance.with(Binary::Less, nth as f64 + 1.0).select(own, weight);
        }
        weight
    }

    /// The weight of the pixel `tap` after a position's floor, as a polynomial in the position's fraction.
    pub(super) fn of_fraction(self, tap: i64) -> Vec<f64> {
        let (piece, slope) = if tap > 0 { (tap - 1, -1.0) } else { (-tap, 1.0) };
        // This is Horner's rule, with the distance written as `slope · fraction + |tap|`.
        let mut terms: Vec<f64> = Vec::new();
        for &coefficient in &self.pieces()[piece as usize] {
            let raised = terms.iter().map(|term| term * slope).chain([coefficient]);
            let kept = [0.0].into_iter().chain(terms.iter().map(|term| term * tap.abs() as f64));
            terms = raised.zip(kept).map(|(raised, kept)| raised + kept).collect();
        }
        terms
    }
}

/// The polynomial in `x` that has these coefficients. The highest power comes first.
pub(super) fn polynomial(coefficients: impl Iterator<Item = Expr>, x: &Expr) -> Expr {
    coefficients.reduce(|sum, coefficient| sum * x + coefficient).unwrap_or(Expr::from(0.0))
}

pub(super) fn summed(net: &mut dyn Net, x: &Value, axis: usize) -> Result<Value> {
    let kind = Reduction::Plain(Combine::Sum);
    let shape = without(x.shape(), &[axis]);
    apply(net, Reduce { kind, axes: vec![axis], shape }, &[x])
}
