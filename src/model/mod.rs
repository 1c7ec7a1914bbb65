//! The graph of ops, and the readers of ONNX, scenarios and arrays.

pub(crate) mod graph;
pub(crate) mod settings;
