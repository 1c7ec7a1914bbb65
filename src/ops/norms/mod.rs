//! Normalisation, from maps and reductions.

mod batch;
mod layer;
mod local;

pub(super) use batch::batch_norm;
pub(super) use layer::layer_norm;
pub(super) use local::lrn;
