//! Element-wise expressions: their values, their cost and their derivatives.

mod erf;
mod functions;
mod slope;
mod tree;

pub(crate) use functions::{Binary, GELU_CUBIC, SELECT_ISSUES, Unary, rate_column};
pub(crate) use tree::{Expr, inputs};
