//! Sharing independent jobs among host threads.

use std::num::NonZero;

use parking_lot::Mutex;

use crate::error::{Result, ensure};

/// The most host threads that may be asked for.
pub(crate) const MAX_THREADS: usize = 1024;

/// A number of host threads. Results never depend on it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Threads(usize);

impl Threads {
    pub(crate) const ONE: Self = Self(1);

    pub(crate) fn new(count: usize) -> Self {
        Self(count)
    }

    pub(crate) fn check(self) -> Result<()> {
        ensure!(
            (1..=MAX_THREADS).contains(&self.0),
            "threads must be from 1 to {MAX_THREADS}, not {}",
            self.0
        );
        Ok(())
    }

    pub(crate) fn count(self) -> usize {
        self.0
    }

    /// Runs `work` on each job and gives the results in the jobs' order.
    pub(crate) fn map<J: Send, R: Send>(
        self,
        jobs: Vec<J>,
        work: impl Fn(J) -> R + Sync,
    ) -> Vec<R> {
        self.map_with(jobs, || (), |(), job| work(job))
    }

    /// Does what [`Self::map`] does, with scratch space that each thread keeps between its jobs.
    pub(crate) fn map_with<J: Send, R: Send, S>(
        self,
        jobs: Vec<J>,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, J) -> R + Sync,
    ) -> Vec<R> {
        let helpers = self.0.min(jobs.len()).saturating_sub(1);
        let queue = Mutex::new(jobs.into_iter().enumerate());
        let drain = || {
            let mut scratch = scratch();
            let next = || queue.lock().next();
            std::iter::from_fn(next).map(|(index, job)| (index, work(&mut scratch, job))).collect()
        };
        let mut done: Vec<(usize, R)> = crossbeam_utils::thread::scope(|scope| {
            // A thread that the system refuses leaves its share to the others.
            let spawn = |_| scope.builder().spawn(|_| drain()).ok();
            let handles: Vec<_> = (0..helpers).filter_map(spawn).collect();
            let mut done: Vec<_> = drain();
            for handle in handles {
                done.extend(handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            done
        })
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        done.sort_unstable_by_key(|&(index, _)| index);
        done.into_iter().map(|(_, result)| result).collect()
    }
}

impl Default for Threads {
    fn default() -> Self {
        Self::new(std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS))
    }
}
