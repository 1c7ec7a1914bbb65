//! What the reader and the writer of scenarios agree on.

/// The newest format that is read, and the one that is written.
pub(super) const FORMAT: usize = 1;
/// The most scenarios in a chain of `model` keys.
pub(super) const MAX_DEPTH: usize = 16;
