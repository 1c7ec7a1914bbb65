//! Quantised ops.
