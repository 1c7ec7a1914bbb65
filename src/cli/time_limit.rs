//! The option that bounds a search's time.

use std::time::Duration;

use clap::Args;

use crate::simulation::{Simulation, seconds};

#[derive(Args)]
pub(super) struct TimeLimit {
    /// Stop searching after this long, with the best so far. The first costing always finishes
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Search")]
    time_limit: Option<Duration>,
}

impl TimeLimit {
    pub(super) fn is_given(&self) -> bool {
        self.time_limit.is_some()
    }

    pub(super) fn applied_to(&self, simulation: Simulation) -> Simulation {
        match self.time_limit {
            Some(limit) => simulation.time_limit(limit),
            None => simulation,
        }
    }
}
