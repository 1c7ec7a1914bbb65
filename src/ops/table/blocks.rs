//! Ops that a planner cuts into blocks: products, images and lookups.

use super::entry::table;
use crate::ops::{indexing, pool, products};

table! {
    "products" {
        Conv: Kernel => products::conv,
        Gemm: Kernel => products::gemm,
        MatMul: Kernel => products::matmul,
    }
    "images" {
        AveragePool: Kernel => pool::average_pool,
        MaxPool: Kernel => pool::max_pool,
    }
    "indexing" {
        Gather: Kernel => indexing::gather,
        GatherElements: Kernel => indexing::gather_elements,
        GatherND: Kernel => indexing::gather_nd,
        ScatterElements: Kernel => indexing::scatter_elements,
    }
}
