//! Ops that draw numbers. A draw follows from a seed and the element's index, so no layout changes it.

mod generator;
mod operators;
mod readers;

pub(super) use operators::survivors;
pub(super) use readers::{
    bernoulli, declared_type, input_type, multinomial, normal, seed, uniform,
};
