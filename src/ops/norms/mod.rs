//! Normalisation, from maps and reductions.

mod batch;
mod gradient;
mod half;
mod layer;
mod local;
mod lp;
mod moments;
pub(super) mod short_rows;

pub(crate) use batch::BatchNorm;
pub(super) use batch::batch_norm;
pub(crate) use layer::LayerNorm;
pub(super) use layer::{group_norm, instance_norm, layer_norm};
pub(super) use local::lrn;
pub(super) use lp::{global_lp_pool, lp_norm};
pub(crate) use moments::rms_norm_of;
pub(super) use moments::{mean_variance_norm, rms_norm};
