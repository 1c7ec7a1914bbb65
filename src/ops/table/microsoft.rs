//! onnxruntime's own ops. They come last, since some share their names with ONNX's.

use super::entry::table;
use crate::ops::{attention, microsoft, quantised};

table! {
    "onnxruntime" {
        Attention in MICROSOFT: Expands => attention::projected_attention,
        BiasGelu in MICROSOFT: Expands => microsoft::bias_gelu,
        EmbedLayerNormalization in MICROSOFT: Expands[Some(2)] => microsoft::embed_layer_norm,
        FastGelu in MICROSOFT: Expands => microsoft::fast_gelu,
        FusedConv in MICROSOFT: Expands => microsoft::fused_conv,
        FusedGemm in MICROSOFT: Expands => microsoft::fused_gemm,
        FusedMatMul in MICROSOFT: Expands => microsoft::fused_matmul,
        GatherBlockQuantized in MICROSOFT: Expands => quantised::gather_block_quantized,
        Gelu in MICROSOFT: Kernel => microsoft::gelu,
        GroupQueryAttention in MICROSOFT: Expands[Some(3)] => attention::group_query_attention,
        MatMulNBits in MICROSOFT: Expands => quantised::matmul_n_bits,
        MultiHeadAttention in MICROSOFT: Expands => attention::multi_head_attention,
        QuickGelu in MICROSOFT: Expands => microsoft::quick_gelu,
        RotaryEmbedding in MICROSOFT: Expands => attention::microsoft_rotary_embedding,
        SimplifiedLayerNormalization: Expands => microsoft::simplified_layer_norm,
        SkipLayerNormalization in MICROSOFT: Expands => microsoft::skip_layer_norm,
        SkipSimplifiedLayerNormalization in MICROSOFT: Expands => microsoft::skip_simplified_layer_norm,
    }
}
