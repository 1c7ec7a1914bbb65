//! Every op, by name.

use super::algorithm::Algorithm;
use super::args::Args;
use super::elementwise::{self, arithmetic, predicate, unary, variadic};
use super::mechanisms::expr::{Binary, Unary};
use super::mechanisms::reduce::Combine;
use super::mechanisms::sort::{Direction, SORTS};
use super::reductions::{Reduction, global_average_pool, position_of_extreme, reduction};
use super::value::Value;
use super::views::{join, pad, reshape, slice};
use super::{
    broadcast, bucketize, constants, cumsum, dropout, indexing, median, norms, pool, products,
    softmax, sort,
};
use crate::error::Result;
use crate::names::op_keyword;

const ONNX: &str = "";
const GRAPHCORE: &str = "ai.graphcore";

pub(crate) struct OpType {
    pub(crate) name: &'static str,
    pub(crate) domain: &'static str,
    pub(crate) family: &'static str,
    /// Adds a node's ops to the graph, and gives its outputs.
    pub(crate) read: fn(&mut Args<'_>) -> Result<Vec<Value>>,
}

/// Lets a reader give one output or several.
fn outputs<T: Into<Vec<Value>>>(
    args: &mut Args<'_>,
    read: impl FnOnce(&mut Args<'_>) -> Result<T>,
) -> Result<Vec<Value>> {
    read(args).map(Into::into)
}

macro_rules! table {
    ($($family:literal { $($name:ident $(in $domain:ident)? => $read:expr,)+ })+) => {
        pub(crate) const OPS: &[OpType] = &[$($(OpType {
            name: stringify!($name),
            domain: [$($domain,)? ONNX][0],
            family: $family,
            read: |args| outputs(args, $read),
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
        Expand => broadcast::expand,
        Flatten => reshape::flatten,
        Identity => |args| args.input(0),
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
        BatchNormalization => norms::batch_norm,
        Conv => products::conv,
        Dropout => dropout::dropout,
        Gemm => products::gemm,
        GlobalAveragePool => global_average_pool,
        LayerNormalization => norms::layer_norm,
        LRN => norms::lrn,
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
    ("Sort", SORTS),
    ("TopK", SORTS),
    ("ReduceMedian", SORTS),
    ("ReduceMedianGrad", median::GRADIENT_ALGORITHMS),
    ("Bucketize", bucketize::ALGORITHMS),
    ("Expand", broadcast::ALGORITHMS),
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
