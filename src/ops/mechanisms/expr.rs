//! Element-wise expressions: their values, and what each operation costs.

use std::borrow::Cow;
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::Arc;

use crate::tensor::DType;
use crate::tensor::number::Number;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unary {
    Neg,
    Abs,
    Square,
    Sqrt,
    Reciprocal,
    Exp,
    Log,
    Sigmoid,
    Tanh,
    Erf,
    Relu,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers truncate, and give 0 for a divisor of 0.
    Div,
    /// Takes the divisor's sign.
    Mod,
    /// Takes the dividend's sign.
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
}

/// All of an expression is computed in one [`Number`]; true is 1 and false is 0.
#[derive(Clone, Debug)]
pub(crate) enum Expr {
    Input(usize),
    Constant(f64),
    Unary(Unary, Arc<Expr>),
    Binary(Binary, Arc<[Expr; 2]>),
    /// The condition, then the values for true and for false.
    Select(Arc<[Expr; 3]>),
}

/// The first `N` inputs.
pub(crate) fn inputs<const N: usize>() -> [Expr; N] {
    std::array::from_fn(Expr::Input)
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self::Constant(value)
    }
}

impl From<&Self> for Expr {
    fn from(expr: &Self) -> Self {
        expr.clone()
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),+) => {$(
        impl<R: Into<Expr>> $operator<R> for Expr {
            type Output = Expr;
            fn $method(self, right: R) -> Expr {
                self.with(Binary::$operator, right)
            }
        }
        impl<R: Into<Expr>> $operator<R> for &Expr {
            type Output = Expr;
            fn $method(self, right: R) -> Expr {
                self.with(Binary::$operator, right)
            }
        }
    )+};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Expr {
    type Output = Self;
    fn neg(self) -> Self {
        self.then(Unary::Neg)
    }
}

impl Expr {
    pub(crate) fn then(&self, operation: Unary) -> Self {
        Self::Unary(operation, Arc::new(self.clone()))
    }

    pub(crate) fn with(&self, operation: Binary, right: impl Into<Self>) -> Self {
        Self::Binary(operation, Arc::new([self.clone(), right.into()]))
    }

    pub(crate) fn select(&self, if_true: impl Into<Self>, if_false: impl Into<Self>) -> Self {
        Self::Select(Arc::new([self.clone(), if_true.into(), if_false.into()]))
    }

    /// `terms` joined by `operation` as a balanced tree, which stays shallow however many there are.
    pub(crate) fn fold(operation: Binary, terms: &[Self]) -> Self {
        match terms.split_at(terms.len().div_ceil(2)) {
            ([only], []) => only.clone(),
            (left, right) => {
                Self::fold(operation, left).with(operation, Self::fold(operation, right))
            }
        }
    }

    /// The same expression over only the inputs that it reads, whose old numbers go into `read`.
    pub(crate) fn renumbered(&self, read: &mut Vec<usize>) -> Self {
        match self {
            Self::Input(old) => {
                Self::Input(read.iter().position(|seen| seen == old).unwrap_or_else(|| {
                    read.push(*old);
                    read.len() - 1
                }))
            }
            Self::Constant(_) => self.clone(),
            Self::Unary(operation, x) => x.renumbered(read).then(*operation),
            Self::Binary(operation, pair) => {
                Self::Binary(*operation, Arc::new(pair.each_ref().map(|x| x.renumbered(read))))
            }
            Self::Select(parts) => {
                Self::Select(Arc::new(parts.each_ref().map(|x| x.renumbered(read))))
            }
        }
    }

    /// The values for `len` elements.
    pub(crate) fn evaluate<'a, N: Number>(
        &self,
        inputs: &'a [Cow<'_, [N]>],
        len: usize,
    ) -> Cow<'a, [N]> {
        let owned = |expr: &Self| expr.evaluate(inputs, len).into_owned();
        Cow::Owned(match self {
            &Self::Input(index) => return Cow::Borrowed(&inputs[index]),
            &Self::Constant(value) => vec![N::from_f64(value); len],
            Self::Unary(operation, x) => operation.apply(owned(x)),
            Self::Binary(operation, pair) => {
                operation.apply(owned(&pair[0]), &pair[1].evaluate(inputs, len))
            }
            Self::Select(parts) => {
                let [condition, yes, no] = parts.each_ref().map(|part| part.evaluate(inputs, len));
                (0..len).map(|i| if condition[i] != N::ZERO { yes[i] } else { no[i] }).collect()
            }
        })
    }

    /// A worker's issues for each element. `is_scalar` says which inputs have one element.
    pub(crate) fn issues(&self, dtype: DType, is_scalar: &[bool]) -> f64 {
        let of =
            |parts: &[Self]| parts.iter().map(|part| part.issues(dtype, is_scalar)).sum::<f64>();
        let scalar = |part: &Self| match *part {
            Self::Input(index) => is_scalar[index],
            Self::Constant(_) => true,
            _ => false,
        };
        let column = match dtype {
            DType::F32 | DType::F64 => 0,
            DType::F16 => 1,
            _ => 2,
        };
        match self {
            Self::Input(_) | Self::Constant(_) => 0.0,
            Self::Unary(operation, x) => operation.issues()[column] + x.issues(dtype, is_scalar),
            Self::Binary(operation, pair) => {
                operation.issues(scalar(&pair[1]))[column] + of(&pair[..])
            }
            Self::Select(parts) => SELECT_ISSUES + of(&parts[..]),
        }
    }
}

// Issues for each element of f32, f16 and integers: PopLibs' loop costs over their vector widths
// (`popopsCycleEstimators.cpp`).
pub(crate) const SELECT_ISSUES: f64 = 5.0;

impl Unary {
    fn issues(self) -> [f64; 3] {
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
            Self::Relu => [1.5, 0.75, 7.0],
            Self::Not => [21.0; 3],
        }
    }

    fn apply<N: Number>(self, mut values: Vec<N>) -> Vec<N> {
        fn each<N: Number>(values: &mut [N], function: impl Fn(N) -> N) {
            values.iter_mut().for_each(|value| *value = function(*value));
        }
        // `libm` gives the same bits on every machine, which the standard library does not promise.
        let real: fn(f64) -> f64 = match self {
            Self::Sqrt => f64::sqrt,
            Self::Reciprocal => f64::recip,
            Self::Exp => libm::exp,
            Self::Log => libm::log,
            Self::Sigmoid => |x| 1.0 / (1.0 + libm::exp(-x)),
            Self::Tanh => libm::tanh,
            Self::Erf => libm::erf,
            Self::Neg | Self::Abs | Self::Square | Self::Relu | Self::Not => {
                match self {
                    Self::Neg => each(&mut values, negate),
                    Self::Abs => {
                        each(&mut values, |x| if x < N::ZERO { negate(x) } else { x.plus(N::ZERO) })
                    }
                    Self::Square => each(&mut values, |x| x.times(x)),
                    Self::Relu => each(&mut values, |x| if x < N::ZERO { N::ZERO } else { x }),
                    _ => each(&mut values, |x| truth(x == N::ZERO)),
                }
                return values;
            }
        };
        each(&mut values, |x| N::from_f64(real(x.to_f64())));
        values
    }
}

impl Binary {
    pub(crate) fn issues(self, by_scalar: bool) -> [f64; 3] {
        match self {
            Self::Add | Self::Sub | Self::Mul if by_scalar => [1.0, 0.5, 6.0],
            Self::Add | Self::Sub | Self::Mul => [1.5, 0.75, 7.0],
            Self::Div if by_scalar => [3.0, 4.0, 277.0],
            Self::Div | Self::Mod | Self::Fmod => [5.0, 5.25, 277.0],
            Self::Pow => [312.0, 325.0, 32.0],
            Self::Min | Self::Max => [1.5, 1.0, 7.0],
            Self::Equal | Self::Less | Self::Greater => [3.5, 2.25, 5.5],
            Self::LessOrEqual | Self::GreaterOrEqual => [3.5, 2.25, 6.5],
            Self::And | Self::Or => [1.25; 3],
        }
    }

    fn apply<N: Number>(self, mut left: Vec<N>, right: &[N]) -> Vec<N> {
        fn each<N: Number>(left: &mut [N], right: &[N], function: impl Fn(N, N) -> N) {
            left.iter_mut().zip(right).for_each(|(a, &b)| *a = function(*a, b));
        }
        /// For operations that mean one thing on floats and another on integers.
        fn either<N: Number>(
            a: N,
            b: N,
            real: fn(f64, f64) -> f64,
            whole: fn(i64, i64) -> i64,
        ) -> N {
            if N::DTYPE.is_float() {
                N::from_f64(real(a.to_f64(), b.to_f64()))
            } else {
                N::from_i64(whole(a.to_i64(), b.to_i64()))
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
                if rest != N::ZERO && (rest < N::ZERO) != (b < N::ZERO) {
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
        }
        left
    }
}

fn negate<N: Number>(x: N) -> N {
    x.times(N::from_i64(-1))
}

fn truth<N: Number>(holds: bool) -> N {
    if holds { N::ONE } else { N::ZERO }
}

fn whole_power(base: i64, exponent: i64) -> i64 {
    match (base, u32::try_from(exponent)) {
        (_, Ok(exponent)) => base.wrapping_pow(exponent),
        (1 | -1, _) => base.pow((exponent & 1) as u32),
        _ => 0,
    }
}
