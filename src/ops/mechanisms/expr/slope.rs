//! The derivative of an expression, by the chain rule. Ties and kinks follow PyTorch.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::functions::{Binary, GELU_LINEAR, Unary};
use super::tree::Expr;

impl Expr {
    /// The gradient of one input, given the expression's value `y` and that value's gradient `dy`.
    /// It is `None` where the input has no bearing on the value but through steps.
    pub(crate) fn slope(&self, input: usize, y: &Self, dy: &Self) -> Option<Self> {
        let operands = match *self {
            Self::Input(index) => return (index == input).then(|| dy.clone()),
            // Choosing last keeps an overflow in the branch that is not taken out of the result.
            Self::Select(ref parts) => {
                let [yes, no] = [&parts[1], &parts[2]].map(|part| part.slope(input, part, dy));
                let or_zero = |slope: Option<Self>| slope.unwrap_or(Self::Constant(0.0));
                return (yes.is_some() || no.is_some())
                    .then(|| parts[0].select(or_zero(yes), or_zero(no)));
            }
            Self::Binary(operation @ (Binary::Min | Binary::Max), _) => self.terms(operation),
            _ => self.parts().iter().collect(),
        };
        let through = |(nth, operand): (usize, &&Self)| {
            if !operand.reads(input) {
                return None;
            }
            let inner = self.by_operand(&operands, nth, y, dy)?;
            operand.slope(input, operand, &inner)
        };
        operands.iter().enumerate().filter_map(through).reduce(|sum, part| sum + part)
    }

    /// Whether its slope finds which operand was chosen by comparing each with its value.
    pub(crate) fn is_extreme(&self) -> bool {
        matches!(self, Self::Clamp(_) | Self::Binary(Binary::Min | Binary::Max, _))
    }

    /// Whether its value is always one of its inputs or constants.
    pub(crate) fn only_chooses(&self) -> bool {
        self.parts().is_empty()
            || (self.is_extreme() && self.parts().iter().all(Self::only_chooses))
    }

    fn reads(&self, input: usize) -> bool {
        matches!(*self, Self::Input(index) if index == input)
            || self.parts().iter().any(|part| part.reads(input))
    }

    /// What a chain of one operation joins.
    fn terms(&self, operation: Binary) -> Vec<&Self> {
        match self {
            Self::Binary(own, pair) if *own == operation => {
                pair.iter().flat_map(|part| part.terms(operation)).collect()
            }
            _ => vec![self],
        }
    }

    fn by_operand(&self, operands: &[&Self], nth: usize, y: &Self, dy: &Self) -> Option<Self> {
        match (self, operands) {
            (Self::Unary(operation, x), _) => operation.slope(x, y, dy),
            // Equal extremes share the gradient evenly.
            (Self::Binary(Binary::Min | Binary::Max, _), _) => {
                let ties: Vec<Self> = operands.iter().map(|x| x.with(Binary::Equal, y)).collect();
                Some(ties[nth].select(dy / Self::fold(Binary::Add, &ties), 0.0))
            }
            (Self::Binary(operation, pair), _) => operation.slope(pair, nth, y, dy),
            (Self::Clamp(_), &[x, least, most]) => {
                let is_capped = x.with(Binary::Max, least).with(Binary::Greater, most);
                Some(match nth {
                    0 => x.with(Binary::Equal, y).select(dy, 0.0),
                    1 => is_capped.select(0.0, x.with(Binary::Less, least).select(dy, 0.0)),
                    _ => is_capped.select(dy, 0.0),
                })
            }
            _ => None,
        }
    }
}

impl Unary {
    fn slope(self, x: &Expr, y: &Expr, dy: &Expr) -> Option<Expr> {
        let square = x.then(Self::Square);
        let one_less = |term: Expr| Expr::from(1.0) - term;
        // Written as factors, `1 - x²` keeps its digits when `x` is near 1.
        let one_less_square = || one_less(x.clone()) * (x + 1.0);
        Some(match self {
            Self::Neg => -dy.clone(),
            Self::Abs => dy * (x.with(Binary::Greater, 0.0) - x.with(Binary::Less, 0.0)),
            Self::Square => dy * x * 2.0,
            Self::Sqrt => dy / y * 0.5,
            Self::Reciprocal => -(dy * y.then(Self::Square)),
            Self::Exp => dy * y,
            Self::Expm1 => dy * x.then(Self::Exp),
            Self::Log => dy / x,
            Self::Log1p => dy / (x + 1.0),
            Self::Sin => dy * x.then(Self::Cos),
            Self::Cos => -(dy * x.then(Self::Sin)),
            Self::Tan => dy * (y.then(Self::Square) + 1.0),
            Self::Asin => dy / one_less_square().then(Self::Sqrt),
            Self::Acos => -(dy / one_less_square().then(Self::Sqrt)),
            Self::Atan => dy / (square + 1.0),
            Self::Sinh => dy * x.then(Self::Cosh),
            Self::Cosh => dy * x.then(Self::Sinh),
            Self::Asinh => dy / (square + 1.0).then(Self::Sqrt),
            Self::Acosh => dy / ((x - 1.0) * (x + 1.0)).then(Self::Sqrt),
            Self::Atanh => dy / one_less_square(),
            Self::Softplus => dy * x.then(Self::Sigmoid),
            Self::Softsign => dy / (x.then(Self::Abs) + 1.0).then(Self::Square),
            Self::Sigmoid => dy * (y - y.then(Self::Square)),
            Self::Tanh => dy * one_less(y.then(Self::Square)),
            Self::Erf => dy * (-square).then(Self::Exp) * FRAC_2_SQRT_PI,
            // PopLibs has no kernel for the exact form's gradient.
            Self::Gelu => {
                let curve = (x * FRAC_1_SQRT_2).then(Self::Erf);
                let slope = (square * -0.5).then(Self::Exp) * GELU_LINEAR;
                dy * (curve + x * slope + 1.0) * 0.5
            }
            Self::GeluTanh => x.with(Binary::GeluTanhGrad, dy),
            Self::Relu => y.with(Binary::ReluGrad, dy),
            Self::Floor
            | Self::Ceil
            | Self::Round
            | Self::Sign
            | Self::IsNan
            | Self::Not
            | Self::BitwiseNot => return None,
        })
    }
}

impl Binary {
    fn slope(self, [a, b]: &[Expr; 2], nth: usize, y: &Expr, dy: &Expr) -> Option<Expr> {
        Some(match (self, nth) {
            (Self::Add, _) | (Self::Sub | Self::Mod | Self::Fmod, 0) => dy.clone(),
            (Self::Sub, _) => -dy.clone(),
            (Self::Mul, 0) => dy * b,
            (Self::Mul, _) => dy * a,
            (Self::Div, 0) => dy / b,
            (Self::Div, _) => -(dy * y / b),
            (Self::Mod | Self::Fmod, _) => dy * ((y - a) / b),
            (Self::Pow, 0) => b.select(dy * b * a.with(Self::Pow, b - 1.0), 0.0),
            (Self::Pow, _) => a.select(dy * y * a.then(Unary::Log), 0.0),
            _ => return None,
        })
    }
}
