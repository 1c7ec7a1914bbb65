//! Every op, by name.

use super::args::Args;
use super::op::Op;
use super::{expand, sort, views};
use crate::error::Result;
use crate::names::keyword;

const ONNX: &str = "";
const GRAPHCORE: &str = "ai.graphcore";

/// One of an op's ways of running. The first in a list is the default.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Algorithm {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    /// Whether Graphcore's current release does it this way.
    pub(crate) is_vendors: bool,
    /// Whether its steps depend on values.
    pub(crate) needs_values: bool,
}

impl Algorithm {
    pub(super) const fn new(name: &'static str, about: &'static str) -> Self {
        Self { name, about, is_vendors: false, needs_values: false }
    }

    pub(super) const fn used_by_vendor(self) -> Self {
        Self { is_vendors: true, ..self }
    }

    pub(super) const fn needing_values(self) -> Self {
        Self { needs_values: true, ..self }
    }
}

pub(crate) struct OpType {
    pub(crate) name: &'static str,
    pub(crate) domain: &'static str,
    pub(crate) family: &'static str,
    pub(crate) build: fn(&mut Args<'_>) -> Result<Op>,
}

macro_rules! table {
    ($($family:literal { $($name:ident $(in $domain:ident)? => $build:expr,)+ })+) => {
        pub(crate) const OPS: &[OpType] = &[$($(OpType {
            name: stringify!($name),
            domain: [$($domain,)? ONNX][0],
            family: $family,
            build: $build,
        },)+)+];
    };
}

table! {
    "sorting" {
        Sort in GRAPHCORE => sort::sort,
        TopK => sort::top_k,
    }
    "views" {
        Identity => views::identity,
        Reshape => views::reshape,
        Transpose => views::transpose,
        Expand => expand::expand,
    }
}

/// The op types that have a choice of algorithms.
const ALGORITHMS: &[(&str, &[Algorithm])] =
    &[("Sort", sort::ALGORITHMS), ("TopK", sort::ALGORITHMS), ("Expand", expand::ALGORITHMS)];

impl OpType {
    /// A scenario names no domain, so an empty one matches any op.
    pub(crate) fn find(domain: &str, name: &str) -> Option<&'static Self> {
        let name = keyword(name).replace('-', "");
        OPS.iter().find(|op| {
            op.name.eq_ignore_ascii_case(&name) && (domain.is_empty() || domain == op.domain)
        })
    }
}

/// Empty for an op type with only one way of running.
pub(crate) fn algorithms_of(op_type: &str) -> &'static [Algorithm] {
    ALGORITHMS.iter().find(|entry| entry.0 == op_type).map_or(&[], |entry| entry.1)
}

pub(crate) fn algorithm_types() -> impl Iterator<Item = &'static str> {
    ALGORITHMS.iter().map(|entry| entry.0)
}
