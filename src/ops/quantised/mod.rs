//! Quantised ops. Integers stay narrow in memory, and are widened only where they are used.

mod blocks;
mod linear;
mod products;
mod scaling;
mod unpack;

pub(super) use blocks::{gather_block_quantized, matmul_n_bits};
pub(super) use linear::{dequantize_linear, dynamic_quantize_linear, quantize_linear};
pub(super) use products::{conv_integer, matmul_integer, qlinear_conv, qlinear_matmul};
