//! The host's threads, and its reports of progress.

use std::sync::Arc;

use crate::threads::Threads;

/// Is told what is being done, to which op, and how many of how many steps are finished.
pub(crate) type Progress = Arc<dyn Fn(&str, &str, usize, usize) + Send + Sync>;

/// How to run, which changes no result.
#[derive(Clone, Default)]
pub(crate) struct Host {
    pub(crate) threads: Threads,
    pub(crate) progress: Option<Progress>,
}

impl Host {
    /// For the many runs of a search, which reports for them.
    pub(crate) fn quiet(&self) -> Self {
        Self { threads: self.threads, progress: None }
    }

    pub(crate) fn report(&self, activity: &str, op: &str, done: usize, total: usize) {
        if let Some(progress) = &self.progress {
            progress(activity, op, done, total);
        }
    }
}
