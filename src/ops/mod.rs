//! The ops. Each is a reader of a node's attributes, and the operators that it adds to the graph.

mod algorithm;
mod args;
pub(crate) mod attribute;
mod broadcast;
mod bucketize;
mod constants;
mod cumsum;
mod dropout;
mod elementwise;
mod field;
mod indexing;
mod map;
mod mechanisms;
mod median;
mod norms;
mod operator;
mod pool;
mod products;
mod reductions;
mod softmax;
mod sort;
mod table;
mod value;
mod views;

pub(crate) use algorithm::Algorithm;
pub(crate) use args::{Args, Constants};
pub(crate) use constants::{MAX_LITERAL, filled};
pub(crate) use map::sum_of;
pub(crate) use mechanisms::sort::SORTS;
pub(crate) use operator::{Backward, Domain, Known, Net, Op, Plan, Role, Wish};
pub(crate) use table::{OPS, OpType, algorithm_types, algorithms_of};
pub(crate) use value::{Value, ValueId};
pub(crate) use views::reshaped;
