//! Ops that draw numbers.
