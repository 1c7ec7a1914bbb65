//! A simulator of Graphcore's IPU that measures what a tensor layout costs.

mod error;
mod exchange;
mod threads;
mod tiles;
mod files;
mod model;
mod names;
mod ops;
mod tensor;

pub use error::{Error, Place, Result};
pub use tensor::{Array, DType, Element, Layout};
