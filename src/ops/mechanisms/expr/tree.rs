//! Element-wise expressions.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::Arc;

use super::functions::{Binary, CLAMP_ISSUES, SELECT_ISSUES, Unary, rate_column};
use crate::tensor::number::Number;
use crate::tensor::{DType, Fingerprint, TensorType};

/// All of an expression is computed in one [`Number`]; true is 1 and false is 0.
#[derive(Clone, Debug)]
pub(crate) enum Expr {
    Input(usize),
    Constant(f64),
    Unary(Unary, Arc<Expr>),
    Binary(Binary, Arc<[Expr; 2]>),
    /// The condition, then the values for true and for false.
    Select(Arc<[Expr; 3]>),
    /// A value, then its least and its most. If those cross, the most wins.
    Clamp(Arc<[Expr; 3]>),
}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Input(index) => index.hash(state),
            Self::Constant(value) => value.to_bits().hash(state),
            Self::Unary(operation, _) => operation.hash(state),
            Self::Binary(operation, _) => operation.hash(state),
            Self::Select(_) | Self::Clamp(_) => {}
        }
        self.parts().hash(state);
    }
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

    pub(crate) fn clamp(&self, least: impl Into<Self>, most: impl Into<Self>) -> Self {
        Self::Clamp(Arc::new([self.clone(), least.into(), most.into()]))
    }

    /// Clamped to the finite range of `dtype`, if that is an 8-bit float.
    pub(crate) fn saturated(self, dtype: DType) -> Self {
        match dtype.fp8() {
            Some(format) => self.clamp(-format.largest(), format.largest()),
            None => self,
        }
    }

    /// The expression times `factor`. A factor of 1 costs nothing.
    pub(crate) fn scaled(&self, factor: f64) -> Self {
        if factor == 1.0 { self.clone() } else { self * factor }
    }

    /// Its operands.
    pub(crate) fn parts(&self) -> &[Self] {
        match self {
            Self::Input(_) | Self::Constant(_) => &[],
            Self::Unary(_, x) => std::slice::from_ref(x),
            Self::Binary(_, pair) => &pair[..],
            Self::Select(parts) | Self::Clamp(parts) => &parts[..],
        }
    }

    /// The number of its operations. A part that appears twice counts twice, as it is computed twice.
    pub(crate) fn operations(&self) -> usize {
        usize::from(!self.parts().is_empty())
            + self.parts().iter().map(Self::operations).sum::<usize>()
    }

    /// It is equal for expressions that differ only in their constants and in the order of their inputs.
    pub(crate) fn form(&self) -> Fingerprint {
        let parts: Vec<_> = self.parts().iter().map(Self::form).collect();
        let node = std::mem::discriminant(self);
        match self {
            Self::Unary(operation, _) => Fingerprint::of((node, operation, parts)),
            Self::Binary(operation, _) => Fingerprint::of((node, operation, parts)),
            _ => Fingerprint::of((node, parts)),
        }
    }

    /// Whether it is 0 or 1, whatever its inputs are.
    pub(crate) fn is_truth(&self) -> bool {
        match self {
            Self::Unary(operation, _) => operation.gives_truth() || *operation == Unary::Not,
            Self::Binary(operation, _) => operation.gives_truth(),
            _ => false,
        }
    }

    /// The same expression with each input replaced.
    pub(crate) fn substituted(&self, input: &mut impl FnMut(usize) -> Self) -> Self {
        let mut of = |part: &Self| part.substituted(input);
        match self {
            &Self::Input(index) => input(index),
            Self::Constant(_) => self.clone(),
            Self::Unary(operation, x) => of(x).then(*operation),
            Self::Binary(operation, pair) => {
                Self::Binary(*operation, Arc::new(pair.each_ref().map(of)))
            }
            Self::Select(parts) => Self::Select(Arc::new(parts.each_ref().map(of))),
            Self::Clamp(parts) => Self::Clamp(Arc::new(parts.each_ref().map(of))),
        }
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
        self.substituted(&mut |old| {
            let new = read.iter().position(|&seen| seen == old).unwrap_or(read.len());
            if new == read.len() {
                read.push(old);
            }
            Self::Input(new)
        })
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
            Self::Clamp(parts) => {
                let [x, least, most] = parts.each_ref().map(|part| part.evaluate(inputs, len));
                (0..len).map(|i| x[i].greater(least[i]).lesser(most[i])).collect()
            }
        })
    }

    /// A worker's issues for each element. Each operation runs in the widest type of its own operands,
    /// or in `dtype` if they are constants and truths.
    pub(crate) fn issues(&self, inputs: &[&TensorType], dtype: DType) -> f64 {
        self.rate(inputs, rate_column(dtype)).issues
    }

    fn rate(&self, inputs: &[&TensorType], default: usize) -> Rate {
        let parts: Vec<_> = self.parts().iter().map(|part| part.rate(inputs, default)).collect();
        let values = &parts[usize::from(matches!(self, Self::Select(_)))..];
        let own = values.iter().filter_map(|part| part.column).min();
        let is_scalar = |part: &Self| match *part {
            Self::Input(index) => inputs[index].len() == 1,
            Self::Constant(_) => true,
            _ => false,
        };
        let (rates, column) = match self {
            &Self::Input(index) => {
                let dtype = inputs[index].dtype;
                ([0.0; 3], (dtype != DType::Bool).then(|| rate_column(dtype)))
            }
            Self::Constant(_) => ([0.0; 3], None),
            Self::Unary(operation, _) => {
                (operation.issues(), if operation.gives_truth() { None } else { own })
            }
            Self::Binary(operation, pair) => {
                let commutes = matches!(operation, Binary::Add | Binary::Mul);
                let by_scalar = is_scalar(&pair[1]) || (commutes && is_scalar(&pair[0]));
                (operation.issues(by_scalar), if operation.gives_truth() { None } else { own })
            }
            Self::Select(_) => ([SELECT_ISSUES; 3], own),
            Self::Clamp(_) => (CLAMP_ISSUES, own),
        };
        let of_parts: f64 = parts.iter().map(|part| part.issues).sum();
        Rate { issues: rates[own.unwrap_or(default)] + of_parts, column }
    }
}

/// What an expression costs for each element.
struct Rate {
    issues: f64,
    /// The [`rate_column`] of its value's type. A constant or a truth has none.
    column: Option<usize>,
}
