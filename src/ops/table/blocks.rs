//! Ops that a planner cuts into blocks: products, images and lookups.

use super::entry::table;
use crate::ops::indexing::{self, SCATTER_ALGORITHMS};
use crate::ops::{images, pool, products, quantised};

table! {
    "products" {
        Conv: Kernel => products::conv,
        ConvTranspose: Kernel => products::conv_transpose,
        Gemm: Kernel => products::gemm,
        MatMul: Kernel => products::matmul,
    }
    "images" {
        AffineGrid: Expands => images::affine_grid,
        AveragePool: Kernel => pool::average_pool,
        DepthToSpace: View => images::depth_to_space,
        GridSample: Expands => images::grid_sample,
        LpPool: Expands => pool::lp_pool,
        MaxPool: Kernel => pool::max_pool,
        Resize: Expands => images::resize,
        SpaceToDepth: View => images::space_to_depth,
        Upsample: Expands => images::upsample,
    }
    "indexing" {
        Gather: Kernel => indexing::gather,
        GatherElements: Kernel => indexing::gather_elements,
        GatherND: Kernel => indexing::gather_nd,
        ReverseSequence: Expands => indexing::reverse_sequence,
        Scatter: Kernel with SCATTER_ALGORITHMS => indexing::scatter_elements,
        ScatterElements: Kernel with SCATTER_ALGORITHMS => indexing::scatter_elements,
        ScatterND: Kernel with SCATTER_ALGORITHMS => indexing::scatter_nd,
        TensorScatter: Expands with SCATTER_ALGORITHMS => indexing::tensor_scatter,
    }
    "quantised" {
        ConvInteger: Kernel => quantised::conv_integer,
        DequantizeLinear: Expands => quantised::dequantize_linear,
        DynamicQuantizeLinear: Expands[Some(3)] => quantised::dynamic_quantize_linear,
        MatMulInteger: Kernel => quantised::matmul_integer,
        QLinearConv: Expands => quantised::qlinear_conv,
        QLinearMatMul: Expands => quantised::qlinear_matmul,
        QuantizeLinear: Expands => quantised::quantize_linear,
    }
}
