//! Gathers and scatters, each reshaped to the table and indices of the one lookup mechanism.

mod creation;
mod gather_elements;
mod lines;
mod numbering;
mod scatter_elements;
mod scatter_nd;
mod sequences;
mod slices;

pub(super) use gather_elements::{gather_elements, gathered_along, scattered_along};
pub(super) use scatter_elements::{SCATTER_ALGORITHMS, scatter_elements};
pub(super) use scatter_nd::scatter_nd;
pub(super) use sequences::{reverse_sequence, tensor_scatter};
pub(crate) use slices::GatherGrad;
pub(super) use slices::{gather, gather_nd, gathered, gathered_by_batch};
