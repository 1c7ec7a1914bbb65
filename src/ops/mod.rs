//! The ops. Each is a reader of a node's attributes, and the operators that it adds to the graph.

mod activations;
mod algorithm;
mod args;
mod attention;
pub(crate) mod attribute;
mod broadcast;
mod bucketize;
mod constants;
mod control;
mod cumsum;
pub(crate) mod deployment;
mod dropout;
mod elementwise;
mod extremes;
mod field;
mod images;
mod indexing;
mod losses;
mod map;
mod mechanisms;
mod median;
mod norms;
mod operator;
mod plan;
mod pool;
mod products;
mod quantised;
mod random;
mod reductions;
mod softmax;
mod sort;
mod table;
mod value;
mod views;

pub(crate) use algorithm::Algorithm;
pub(crate) use args::{Args, Constants, Mark};
pub(crate) use constants::{MAX_LITERAL, filled};
pub(crate) use control::{BranchEnd, BranchMiddle, BranchStart, LoopEnd, LoopStart, Slicing};
pub(crate) use elementwise::converted;
pub(crate) use map::{Map, sum_of};
pub(crate) use mechanisms::expr::{Binary, Expr, GELU_CUBIC, Unary};

pub(crate) use mechanisms::reduce::Combine;
pub(crate) use norms::{BatchNorm, LayerNorm, rms_norm_of};
pub(crate) use operator::{Backward, Boundary, Domain, Known, Net, Op, Operator, Real, Role, Wish};
pub(crate) use plan::{Plan, Spelling, Variant, splits_within};
pub(crate) use products::{Convolution, Product};
pub(crate) use reductions::{Reduce, Reduction};
pub(crate) use softmax::Softmax;
#[cfg(feature = "cli")]
pub(crate) use table::{Lowering, algorithm_types};
pub(crate) use table::{OpType, algorithms_of, op_types};
pub(crate) use value::{Value, ValueId};
pub(crate) use views::{View, reshaped};
