//! The search for what fits: the largest size of a dimension, or the fewest IPUs.

mod fewest;
mod largest;
mod trials;

pub(crate) use fewest::fewest_ipus;
pub(crate) use largest::{inputs_that_fix, largest};
pub(crate) use trials::{Fit, Trial, Watcher};
