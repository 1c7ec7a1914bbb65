//! Gathers and scatters, by constant indices or by a lookup of those that come at run time.

mod creation;
mod fixed;
mod gather_elements;
mod lines;
mod numbering;
mod reduction;
mod scatter_elements;
mod scatter_nd;
mod sequences;
mod slices;
mod spanning;

pub(super) use fixed::{FixedRows, picked};
pub(super) use gather_elements::{gather_elements, gathered_along, scattered_along};
pub(super) use scatter_elements::{SCATTER_ALGORITHMS, scatter_elements};
pub(super) use scatter_nd::scatter_nd;
pub(super) use sequences::{reverse_sequence, tensor_scatter};
pub(crate) use slices::{GatherGrad, as_embedding, as_tied, gathered};
pub(super) use slices::{gather, gather_nd, gathered_by_batch};
pub(crate) use spanning::SpanningLookup;
