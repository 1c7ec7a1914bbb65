//! The ops into which onnxruntime fuses norms, products and activations.

mod activations;
mod norms;
mod products;

pub(super) use activations::{bias_gelu, fast_gelu, gelu, quick_gelu};
pub(super) use norms::{
    embed_layer_norm, simplified_layer_norm, skip_layer_norm, skip_simplified_layer_norm,
};
pub(super) use products::{fused_conv, fused_gemm, fused_matmul};
