//! The host's threads, and its reports of progress.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::cutoff::{Cutoff, Interrupt};

use crate::error::{Error, ErrorKind, Result};
use crate::threads::Threads;

/// Is told what is being done, to which op, and how many of how many steps are finished.
pub(crate) type Progress = Arc<dyn Fn(&str, &str, usize, usize) + Send + Sync>;

/// How to run, which changes no result unless it ends a search early.
#[derive(Clone, Default)]
pub(crate) struct Host {
    pub(crate) threads: Threads,
    pub(crate) progress: Option<Progress>,
    /// Once it is set, work ends at its next step.
    pub(crate) stop: Option<Arc<AtomicBool>>,
    /// These two end any search that has a result.
    pub(crate) time_limit: Option<Duration>,
    pub(crate) interrupt: Option<&'static Interrupt>,
    /// That of the search that it is working for.
    pub(crate) cutoff: Cutoff,
}

impl Host {
    /// For the many runs of a search, which reports for them.
    pub(crate) fn quiet(&self) -> Self {
        Self { progress: None, ..self.clone() }
    }

    pub(crate) fn go_on(&self) -> Result<()> {
        let is_stopped = self.stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed));
        if is_stopped || self.cutoff.reached().is_some() {
            Err(Error::new(ErrorKind::Stopped, "it was asked to stop"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn report(&self, activity: &str, op: &str, done: usize, total: usize) {
        if let Some(progress) = &self.progress {
            progress(activity, op, done, total);
        }
    }
}
