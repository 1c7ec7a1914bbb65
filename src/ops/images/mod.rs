//! Ops that resample or rearrange images.

mod affine_grid;
mod blocks;
mod filter;
mod grid_sample;
mod resample;
mod resize;

pub(super) use affine_grid::affine_grid;
pub(super) use blocks::{depth_to_space, space_to_depth};
pub(super) use grid_sample::grid_sample;
pub(super) use resize::{resize, upsample};
