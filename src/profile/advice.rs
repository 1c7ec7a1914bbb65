//! A change that has been tried.

use serde::Serialize;

/// One change to the settings, and what that change alone gives.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// The advice in sentences, in which names and options stand between backticks.
    pub text: String,
    /// The words to add to the command.
    pub options: Vec<String>,
    /// The option that those take the place of, if one is set.
    pub replaces: Vec<String>,
    /// The estimated cycles of all ops.
    pub cycles: u64,
    /// The estimated cycles on the clock.
    pub elapsed_cycles: u64,
    /// The highest peak of any tile, which always fits.
    pub max_tile_bytes: u64,
}
