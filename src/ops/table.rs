//! Every op, by name.

use super::args::Args;
use super::elementwise::{self, arithmetic, predicate, unary, variadic};
use super::mechanisms::expr::{Binary, Unary};
use super::mechanisms::reduce::Combine;
use super::op::Op;
use super::reductions::{Reduction, global_average_pool, position_of_extreme, reduction};
use super::sort::{self, Direction};
use super::views::{join, pad, reshape, slice};
use super::{
    bucketize, constants, cumsum, expand, indexing, median, normalization, pool, products, softmax,
};
use crate::error::Result;
use crate::names::op_keyword;

const ONNX: &str = "";
const GRAPHCORE: &str = "ai.graphcore";

/// One of an op's ways of running. The first in a list is the default.
#[derive(Clone, Copy, Debug, PartialEq)]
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
        ReduceMedian in GRAPHCORE => median::median,
        Bucketize in GRAPHCORE => bucketize::bucketize,
    }
    "constants" {
        Constant => constants::constant,
        ConstantOfShape => constants::constant_of_shape,
        Range => constants::range,
        Shape => constants::shape,
        Size => constants::size,
    }
    "views" {
        Concat => join::concat,
        Expand => expand::expand,
        Flatten => reshape::flatten,
        Identity => reshape::identity,
        Pad => pad::pad,
        Reshape => reshape::reshape,
        Slice => slice::slice,
        Split => slice::split,
        Squeeze => reshape::squeeze,
        Tile => join::tile,
        Transpose => reshape::transpose,
        Unsqueeze => reshape::unsqueeze,
    }
    "element-wise" {
        Abs => |args| unary(args, Unary::Abs),
        Add => |args| arithmetic(args, Binary::Add),
        And => |args| predicate(args, Binary::And),
        Cast => elementwise::cast,
        CastLike => elementwise::cast_like,
        Clip => elementwise::clip,
        Div => |args| arithmetic(args, Binary::Div),
        Equal => |args| predicate(args, Binary::Equal),
        Erf => |args| unary(args, Unary::Erf),
        Exp => |args| unary(args, Unary::Exp),
        Gelu => elementwise::gelu,
        Greater => |args| predicate(args, Binary::Greater),
        GreaterOrEqual => |args| predicate(args, Binary::GreaterOrEqual),
        Less => |args| predicate(args, Binary::Less),
        LessOrEqual => |args| predicate(args, Binary::LessOrEqual),
        Log => |args| unary(args, Unary::Log),
        Max => |args| variadic(args, Binary::Max),
        Min => |args| variadic(args, Binary::Min),
        Mod => elementwise::modulo,
        Mul => |args| arithmetic(args, Binary::Mul),
        Neg => |args| unary(args, Unary::Neg),
        Not => |args| unary(args, Unary::Not),
        Or => |args| predicate(args, Binary::Or),
        Pow => |args| arithmetic(args, Binary::Pow),
        Reciprocal => |args| unary(args, Unary::Reciprocal),
        Relu => |args| unary(args, Unary::Relu),
        Sigmoid => |args| unary(args, Unary::Sigmoid),
        Sqrt => |args| unary(args, Unary::Sqrt),
        Sub => |args| arithmetic(args, Binary::Sub),
        Sum => |args| variadic(args, Binary::Add),
        Tanh => |args| unary(args, Unary::Tanh),
        Where => elementwise::select,
    }
    "reductions" {
        ArgMax => |args| position_of_extreme(args, Direction::Descending),
        ArgMin => |args| position_of_extreme(args, Direction::Ascending),
        CumSum => cumsum::cumsum,
        ReduceL2 => |args| reduction(args, Reduction::L2),
        ReduceMax => |args| reduction(args, Reduction::Plain(Combine::Max)),
        ReduceMean => |args| reduction(args, Reduction::Mean),
        ReduceMin => |args| reduction(args, Reduction::Plain(Combine::Min)),
        ReduceSum => |args| reduction(args, Reduction::Plain(Combine::Sum)),
        ReduceSumSquare => |args| reduction(args, Reduction::Plain(Combine::SumOfSquares)),
        Softmax => softmax::softmax,
    }
    "networks" {
        AveragePool => pool::average_pool,
        BatchNormalization => normalization::batch_norm,
        Conv => products::conv,
        Dropout => elementwise::dropout,
        Gemm => products::gemm,
        GlobalAveragePool => global_average_pool,
        LayerNormalization => normalization::layer_norm,
        LRN => normalization::lrn,
        MatMul => products::matmul,
        MaxPool => pool::max_pool,
    }
    "indexing" {
        Gather => indexing::gather,
        GatherElements => indexing::gather_elements,
        GatherND => indexing::gather_nd,
        ScatterElements => indexing::scatter_elements,
    }
}

/// The op types that have a choice of algorithms.
const ALGORITHMS: &[(&str, &[Algorithm])] = &[
    ("Sort", sort::ALGORITHMS),
    ("TopK", sort::ALGORITHMS),
    ("ReduceMedian", sort::ALGORITHMS),
    ("ReduceMedianGrad", median::GRADIENT_ALGORITHMS),
    ("Bucketize", bucketize::ALGORITHMS),
    ("Expand", expand::ALGORITHMS),
    ("ScatterElements", indexing::SCATTER_ALGORITHMS),
];

impl OpType {
    /// A scenario names no domain, so an empty one matches any op.
    pub(crate) fn find(domain: &str, name: &str) -> Option<&'static Self> {
        let name = op_keyword(name);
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
