//! The ops: for each, a shape rule, a layout wish, a lowering onto tiles, kernels and a gradient.

mod args;
pub(crate) mod attribute;
mod bucketize;
mod constants;
mod cumsum;
mod elementwise;
mod expand;
mod field;
mod indexing;
mod mechanisms;
mod median;
mod normalization;
mod op;
mod pool;
mod products;
mod reductions;
mod softmax;
mod sort;
mod table;
mod views;

pub(crate) use args::{Args, Constants};
pub(crate) use elementwise::sum_of;
pub(crate) use op::{Backward, Domain, Known, Op, Request, Role, Value, ValueId, Wish, zeros};
pub(crate) use sort::{SORT_AXIS_NOTE, SPLIT_ROW_CAUSES};
pub(crate) use table::{Algorithm, OPS, OpType, algorithm_types, algorithms_of};
pub(crate) use views::reshaped;
