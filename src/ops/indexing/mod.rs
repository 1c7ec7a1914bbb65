//! Gathers and scatters, each reshaped to the table and indices of the one lookup mechanism.

mod creation;
mod gather_elements;
mod lines;
mod scatter_elements;
mod slices;

pub(super) use gather_elements::{gather_elements, gathered_along, scattered_along};
pub(super) use scatter_elements::{SCATTER_ALGORITHMS, scatter_elements};
pub(super) use slices::{gather, gather_nd};
