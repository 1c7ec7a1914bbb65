//! Activations, each a formula.
