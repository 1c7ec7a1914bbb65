//! Attention and its parts.

mod bias;
mod dot_product;
mod heads;
mod rotary;

pub(super) use dot_product::attention;
pub(super) use rotary::rotary_embedding;
