//! The functions that expressions are made of: their values, and what each costs.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::erf::narrow_erf;
use crate::tensor::DType;
use crate::tensor::number::Number;

/// GELU's tanh is flat well before `x²` is this, where an infinite square would give 0·∞.
const GELU_FLAT_SQUARE: f64 = 1e3;
/// The coefficients of `x` and, relative to that, of `x³` inside GELU's tanh.
pub(super) const GELU_LINEAR: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
pub(crate) const GELU_CUBIC: f64 = 0.044_715;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Neg,
    Abs,
    Square,
    Sqrt,
    Reciprocal,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Sigmoid,
    Softplus,
    Softsign,
    Erf,
    Gelu,
    /// The approximation by tanh.
    GeluTanh,
    Relu,
    Floor,
    Ceil,
    /// Halves go to the even neighbour.
    Round,
    /// A NaN stays one.
    Sign,
    IsNan,
    Not,
    BitwiseNot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers truncate, and give 0 for a divisor of 0.
    Div,
    /// The remainder takes the divisor's sign.
    Mod,
    /// The remainder takes the dividend's sign.
    Fmod,
    Pow,
    Min,
    Max,
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    Xor,
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,
    /// A negative count, or one beyond the type's width, shifts every bit out.
    ShiftLeft,
    /// The count is taken as in `ShiftLeft`, and the sign fills the empty bits.
    ShiftRight,
    /// The gradient of Relu's input, from its output and that output's gradient.
    ReluGrad,
    /// The gradient of the input of Gelu's tanh form, from that input and the output's gradient.
    GeluTanhGrad,
}

// Issues for each element of f32, f16 and integers: PopLibs' loop costs over their vector widths
// (`popopsCycleEstimators.cpp`).
pub(crate) const SELECT_ISSUES: f64 = 5.0;
pub(super) const CLAMP_ISSUES: [f64; 3] = [1.0, 0.5, 7.0];

/// A type's place in each list of rates.
pub(crate) fn rate_column(dtype: DType) -> usize {
    if dtype.is_half() {
        1
    } else if dtype.is_float() {
        0
    } else {
        2
    }
}

impl Unary {
    pub(super) fn gives_truth(self) -> bool {
        self == Self::IsNan
    }

    pub(super) fn issues(self) -> [f64; 3] {
        match self {
            Self::Neg => [1.0, 0.5, 6.0],
            Self::Abs => [5.0, 5.0, 6.0],
            Self::Square => [1.0, 0.5, 2.5],
            Self::Sqrt => [5.0, 5.75, 114.0],
            Self::Reciprocal => [3.0, 3.75, 277.0],
            Self::Exp => [3.0, 1.0, 3.0],
            Self::Log | Self::Tanh => [6.0, 1.0, 6.0],
            Self::Sigmoid => [6.0, 1.5, 6.0],
            Self::Erf => [41.0, 13.0, 41.0],
            Self::Gelu => [22.0, 16.0, 22.0],
            // `NonLinearityLoop_gelu.S` takes 8 issues for 4 of f16. For f32 the same loop is assumed, on
            // vectors half as long and with f32's tanh.
            Self::GeluTanh => [8.0, 2.0, 8.0],
            Self::Relu => [1.5, 0.75, 7.0],
            Self::Floor | Self::Ceil | Self::Round => [3.0, 1.5, 3.0],
            Self::Not => [21.0; 3],
            Self::Sin | Self::Cos => [2304.0, 25.0, 2304.0],
            // The rest are assumed: each is the sum over the formula beside it.
            Self::Tan => [2309.0, 30.25, 2309.0], // one sine's series, and a division
            Self::Asin | Self::Acos => [46.0, 18.75, 46.0], // a polynomial like erf's, and a root
            Self::Atan => [44.0, 16.75, 44.0],    // the same polynomial, and a reciprocal
            Self::Expm1 => [4.0, 1.5, 4.0],       // exp(x) - 1
            Self::Log1p => [7.0, 1.5, 7.0],       // log(x + 1)
            Self::Sinh | Self::Cosh => [8.5, 6.0, 8.5], // (e ± 1/e) · 0.5, for e = exp(x)
            Self::Asinh | Self::Acosh => [14.5, 8.5, 14.5], // log(x + sqrt(x² ± 1))
            Self::Atanh => [14.0, 7.75, 14.0],    // log((1 + x) / (1 - x)) · 0.5
            Self::Softplus => [19.0, 9.5, 19.0],  // relu(x) + log1p(exp(-|x|))
            Self::Softsign => [11.0, 10.75, 11.0], // x / (|x| + 1)
            Self::Sign => [8.5, 5.25, 18.0],      // (x > 0) - (x < 0)
            Self::IsNan => Binary::Equal.issues(false),
            Self::BitwiseNot => Self::Neg.issues(),
        }
    }

    pub(super) fn apply<N: Number>(self, values: Vec<N>) -> Vec<N> {
        fn each<N: Number>(mut values: Vec<N>, function: impl Fn(N) -> N) -> Vec<N> {
            for value in &mut values {
                *value = function(*value);
            }
            values
        }
        // `libm` gives the same bits on every machine, which the standard library does not promise.
        let real: fn(f64) -> f64 = match self {
            Self::Sqrt => f64::sqrt,
            Self::Reciprocal => f64::recip,
            Self::Exp => libm::exp,
            Self::Log => libm::log,
            Self::Sigmoid => |x| 1.0 / (1.0 + libm::exp(-x)),
            Self::Expm1 => libm::expm1,
            Self::Log1p => libm::log1p,
            Self::Sin => libm::sin,
            Self::Cos => libm::cos,
            Self::Tan => libm::tan,
            Self::Asin => libm::asin,
            Self::Acos => libm::acos,
            Self::Atan => libm::atan,
            Self::Sinh => libm::sinh,
            Self::Cosh => libm::cosh,
            Self::Tanh => libm::tanh,
            Self::Asinh => libm::asinh,
            Self::Acosh => |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
            Self::Atanh => libm::atanh,
            Self::Softplus => |x| x.max(0.0) + libm::log1p(libm::exp(-x.abs())),
            Self::Softsign => |x| x / (x.abs() + 1.0),
            Self::Sign => |x| if x == 0.0 { 0.0 } else { x.signum() },
            Self::Erf if N::DTYPE == DType::F32 => narrow_erf,
            Self::Erf => libm::erf,
            Self::Floor => f64::floor,
            Self::Ceil => f64::ceil,
            Self::Round => f64::round_ties_even,
            Self::Gelu => |x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
            Self::GeluTanh => {
                |x| 0.5 * x * (1.0 + libm::tanh(GELU_LINEAR * x * (1.0 + GELU_CUBIC * x * x)))
            }
            // The rest work in the number's own type, which keeps integers exact.
            Self::Neg => return each(values, negate),
            Self::Abs => {
                return each(values, |x| if x < N::ZERO { negate(x) } else { x.plus(N::ZERO) });
            }
            Self::Square => return each(values, |x| x.times(x)),
            Self::Relu => return each(values, |x| if x < N::ZERO { N::ZERO } else { x }),
            Self::IsNan => return each(values, |x| truth(x.is_nan())),
            Self::Not => return each(values, |x| truth(x == N::ZERO)),
            Self::BitwiseNot => return each(values, |x| N::from_i64(!x.to_i64())),
        };
        each(values, |x| N::from_f64(real(x.to_f64())))
    }
}

impl Binary {
    pub(super) fn gives_truth(self) -> bool {
        use Binary::*;
        matches!(self, Equal | Less | LessOrEqual | Greater | GreaterOrEqual | And | Or | Xor)
    }

    pub(crate) fn issues(self, by_scalar: bool) -> [f64; 3] {
        match self {
            Self::Add | Self::Sub | Self::Mul if by_scalar => [1.0, 0.5, 6.0],
            Self::Add | Self::Sub | Self::Mul => [1.5, 0.75, 7.0],
            Self::Div if by_scalar => [3.0, 4.0, 277.0],
            Self::Div => [5.0, 5.25, 277.0],
            Self::Mod | Self::Fmod if by_scalar => [46.5, 56.25, 280.0],
            Self::Mod | Self::Fmod => [66.5, 75.0, 292.0],
            Self::Pow => [312.0, 325.0, 32.0],
            Self::Min | Self::Max => [1.5, 1.0, 7.0],
            Self::Equal | Self::Less | Self::Greater => [3.5, 2.25, 5.5],
            Self::LessOrEqual | Self::GreaterOrEqual => [3.5, 2.25, 6.5],
            Self::And | Self::Or | Self::Xor => [1.25; 3],
            // Assumed: one instruction, as an integer's addition is.
            Self::BitwiseAnd
            | Self::BitwiseOr
            | Self::BitwiseXor
            | Self::ShiftLeft
            | Self::ShiftRight => Self::Add.issues(by_scalar),
            // `popnn/PerformanceEstimation.hpp` gives 3 issues a vector.
            Self::ReluGrad => [1.5, 0.75, 7.0],
            // `NonLinearityGradLoop_gelu.S` takes 15 issues for 4 of f16. f32 is assumed as for Gelu.
            Self::GeluTanhGrad => [11.5, 3.75, 11.5],
        }
    }

    pub(super) fn apply<N: Number>(self, mut left: Vec<N>, right: &[N]) -> Vec<N> {
        fn each<N: Number>(left: &mut [N], right: &[N], function: impl Fn(N, N) -> N) {
            for (a, &b) in left.iter_mut().zip(right) {
                *a = function(*a, b);
            }
        }
        /// Applies an operation that means one thing on floats and another on integers.
        fn either<N: Number>(
            a: N,
            b: N,
            real: fn(f64, f64) -> f64,
            whole: fn(i128, i128) -> i128,
        ) -> N {
            if N::DTYPE.is_float() {
                N::from_f64(real(a.to_f64(), b.to_f64()))
            } else {
                on_bits(a, b, whole)
            }
        }
        let remainder =
            |a: N, b: N| either(a, b, |a, b| a % b, |a, b| a.checked_rem(b).unwrap_or(0));
        let out = &mut left[..];
        match self {
            Self::Add => each(out, right, N::plus),
            Self::Sub => each(out, right, |a, b| a.plus(negate(b))),
            Self::Mul => each(out, right, N::times),
            Self::Div => each(out, right, |a, b| {
                either(a, b, |a, b| a / b, |a, b| if b == 0 { 0 } else { a.wrapping_div(b) })
            }),
            Self::Fmod => each(out, right, remainder),
            Self::Mod => each(out, right, |a, b| {
                let rest = remainder(a, b);
                if rest == N::ZERO {
                    N::from_f64(0f64.copysign(b.to_f64()))
                } else if (rest < N::ZERO) != (b < N::ZERO) {
                    rest.plus(b)
                } else {
                    rest
                }
            }),
            Self::Pow => each(out, right, |a, b| either(a, b, libm::pow, whole_power)),
            Self::Min => each(out, right, N::lesser),
            Self::Max => each(out, right, N::greater),
            Self::Equal => each(out, right, |a, b| truth(a == b)),
            Self::Less => each(out, right, |a, b| truth(a < b)),
            Self::LessOrEqual => each(out, right, |a, b| truth(a <= b)),
            Self::Greater => each(out, right, |a, b| truth(a > b)),
            Self::GreaterOrEqual => each(out, right, |a, b| truth(a >= b)),
            Self::And => each(out, right, |a, b| truth(a != N::ZERO && b != N::ZERO)),
            Self::Or => each(out, right, |a, b| truth(a != N::ZERO || b != N::ZERO)),
            Self::Xor => each(out, right, |a, b| truth((a != N::ZERO) != (b != N::ZERO))),
            Self::BitwiseAnd => each(out, right, |a, b| on_bits(a, b, |a, b| a & b)),
            Self::BitwiseOr => each(out, right, |a, b| on_bits(a, b, |a, b| a | b)),
            Self::BitwiseXor => each(out, right, |a, b| on_bits(a, b, |a, b| a ^ b)),
            Self::ShiftLeft => each(out, right, |a, b| on_bits(a, b, |a, b| a << shift_count(b))),
            Self::ShiftRight => each(out, right, |a, b| on_bits(a, b, |a, b| a >> shift_count(b))),
            Self::ReluGrad => each(out, right, |y, dy| if y > N::ZERO { dy } else { N::ZERO }),
            Self::GeluTanhGrad => {
                each(out, right, |x, dy| N::from_f64(dy.to_f64() * gelu_tanh_slope(x.to_f64())))
            }
        }
        left
    }
}

fn gelu_tanh_slope(x: f64) -> f64 {
    let square = (x * x).min(GELU_FLAT_SQUARE);
    let curve = libm::tanh(GELU_LINEAR * x * (1.0 + GELU_CUBIC * square));
    let slope = (1.0 - curve * curve) * GELU_LINEAR * (1.0 + 3.0 * GELU_CUBIC * square);
    0.5 * (1.0 + curve + x * slope)
}

/// Works in a type that holds every integer, and wraps the result.
fn on_bits<N: Number>(a: N, b: N, operation: impl Fn(i128, i128) -> i128) -> N {
    N::from_i64(operation(a.to_i128(), b.to_i128()) as i64)
}

fn shift_count(count: i128) -> i128 {
    if (0..64).contains(&count) { count } else { 64 }
}

fn negate<N: Number>(x: N) -> N {
    x.times(N::from_i64(-1))
}

fn truth<N: Number>(holds: bool) -> N {
    if holds { N::ONE } else { N::ZERO }
}

fn whole_power(base: i128, exponent: i128) -> i128 {
    match (base, u32::try_from(exponent)) {
        (_, Ok(exponent)) => base.wrapping_pow(exponent),
        (1 | -1, _) => base.pow((exponent & 1) as u32),
        _ => 0,
    }
}
