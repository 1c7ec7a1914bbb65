//! Attention and its parts.

mod bias;
mod cache;
mod dot_product;
mod grouped;
mod heads;
mod multi_head;
mod rotary;

pub(super) use dot_product::attention;
pub(super) use grouped::group_query_attention;
pub(super) use multi_head::{multi_head_attention, projected_attention};
pub(super) use rotary::{microsoft_rotary_embedding, rotary_embedding};
