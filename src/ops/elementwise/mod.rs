//! Ops that work out each element by itself.

mod arithmetic;
mod casts;
mod masks;

pub(super) use arithmetic::{
    arithmetic, bit_shift, bitwise, clip, is_inf, is_nan, mean, modulo, predicate, select, unary,
    variadic,
};
pub(super) use casts::{bit_cast, cast, cast_like};
pub(crate) use casts::{converted, type_attribute};
pub(super) use masks::{eye_like, one_hot, trilu};
