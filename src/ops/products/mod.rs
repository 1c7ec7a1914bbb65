//! MatMul, Gemm and Conv, which share the contraction's planner.

mod conv;
mod matmul;
mod product;

pub(super) use conv::conv;
pub(super) use matmul::{gemm, matmul, multiplied};
