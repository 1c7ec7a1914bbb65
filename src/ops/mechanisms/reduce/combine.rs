//! The ways in which a reduction combines elements.

use crate::tensor::DType;
use crate::tensor::number::Number;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Combine {
    Sum,
    SumOfSquares,
    Product,
    Max,
    Min,
}

impl Combine {
    pub(crate) fn identity<N: Number>(self) -> N {
        match self {
            Self::Sum | Self::SumOfSquares => N::ZERO,
            Self::Product => N::ONE,
            Self::Max => N::LOWEST,
            Self::Min => N::HIGHEST,
        }
    }

    #[inline]
    pub(crate) fn apply<N: Number>(self, partial: N, element: N) -> N {
        match self {
            Self::Sum => partial.plus(element),
            Self::SumOfSquares => partial.plus(element.times(element)),
            Self::Product => partial.times(element),
            Self::Max => partial.greater(element),
            Self::Min => partial.lesser(element),
        }
    }

    /// How partials are combined.
    pub(super) fn of_partials(self) -> Self {
        if self == Self::SumOfSquares { Self::Sum } else { self }
    }

    /// Sums and products of narrow floats are kept in f32.
    pub(crate) fn partial_type(self, dtype: DType) -> DType {
        if matches!(self, Self::Max | Self::Min) { dtype } else { dtype.widened() }
    }

    /// The result for no elements.
    pub(crate) fn of_nothing(self, dtype: DType) -> f64 {
        let bits = dtype.width().bits as i32;
        let (lowest, highest) = match dtype {
            DType::Bool => (0.0, 1.0),
            _ if dtype.is_unsigned() => (0.0, 2f64.powi(bits) - 1.0),
            _ if dtype.has_fractions() => (f64::NEG_INFINITY, f64::INFINITY),
            _ => (-(2f64.powi(bits - 1)), 2f64.powi(bits - 1) - 1.0),
        };
        self.identity::<f64>().clamp(lowest, highest)
    }
}
