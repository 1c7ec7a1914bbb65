//! Attention and its parts.
