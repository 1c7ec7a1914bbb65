//! Quantised ops. Their codes stay narrow in memory, and are widened only where they are used.

mod gather;
mod linear;
mod n_bits;
mod packed;
mod products;
mod scaling;
mod unpack;

pub(super) use gather::gather_block_quantized;
pub(super) use linear::{dequantize_linear, dynamic_quantize_linear, quantize_linear};
pub(super) use n_bits::matmul_n_bits;
pub(super) use products::{conv_integer, matmul_integer, qlinear_conv, qlinear_matmul};
