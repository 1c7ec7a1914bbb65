//! Element types, host arrays, layouts and views.

mod array;
mod dtype;
mod layout;
pub(crate) mod number;
pub(crate) mod shape;

pub use array::Array;
pub use dtype::{DType, Element};
pub use layout::Layout;
pub(crate) use layout::Rule;
pub(crate) use shape::TensorType;
