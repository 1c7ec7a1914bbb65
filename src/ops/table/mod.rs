//! Every op, by name.

mod blocks;
mod elements;
mod entry;
mod rows;
mod structure;

pub(crate) use self::entry::{Lowering, OpType};
use super::algorithm::Algorithm;
use super::mechanisms::sort::SORTS;
use super::{broadcast, bucketize, indexing, median};
use crate::names::op_keyword;

/// Family by family.
pub(crate) fn op_types() -> impl Iterator<Item = &'static OpType> + Clone {
    [structure::OPS, elements::OPS, rows::OPS, blocks::OPS].into_iter().flatten()
}

/// The op types that have a choice of algorithms.
const ALGORITHMS: &[(&str, &[Algorithm])] = &[
    ("Sort", SORTS),
    ("TopK", SORTS),
    ("ReduceMedian", SORTS),
    ("ReduceMedianGrad", median::GRADIENT_ALGORITHMS),
    ("Bucketize", bucketize::ALGORITHMS),
    ("Expand", broadcast::ALGORITHMS),
    ("Scatter", indexing::SCATTER_ALGORITHMS),
    ("ScatterElements", indexing::SCATTER_ALGORITHMS),
    ("ScatterND", indexing::SCATTER_ALGORITHMS),
    ("TensorScatter", indexing::SCATTER_ALGORITHMS),
];

impl OpType {
    /// A scenario names no domain, so an empty one matches any op.
    pub(crate) fn find(domain: &str, name: &str) -> Option<&'static Self> {
        let name = op_keyword(name);
        op_types().find(|op| {
            op.name.eq_ignore_ascii_case(&name) && (domain.is_empty() || domain == op.domain)
        })
    }
}

/// Empty for an op type with only one way of running.
pub(crate) fn algorithms_of(op_type: &str) -> &'static [Algorithm] {
    ALGORITHMS.iter().find(|entry| entry.0 == op_type).map_or(&[], |entry| entry.1)
}

#[cfg(feature = "cli")]
pub(crate) fn algorithm_types() -> impl Iterator<Item = &'static str> {
    ALGORITHMS.iter().map(|entry| entry.0)
}
