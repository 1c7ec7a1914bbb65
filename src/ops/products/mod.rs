//! MatMul, Gemm, Einsum, Conv and ConvTranspose, which share the contraction's planner.

mod conv;
mod einsum;
mod equation;
mod exact;
mod matmul;
mod outer;
mod product;

pub(super) use conv::{conv, conv_transpose, convolution};
pub(super) use einsum::einsum;
pub(super) use exact::{Quantised, exact_product};
pub(super) use matmul::{gemm, leanly_multiplied, matmul, matrix_product, multiplied};
pub(crate) use outer::Along;
pub(crate) use product::{Convolution, Product};
