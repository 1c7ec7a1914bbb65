//! Ending a search early, so that it gives the best that it has found.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use serde::Serialize;

/// Why a search ended before it was finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CutShort {
    /// Its [time limit](crate::Simulation::time_limit) was reached.
    TimeLimit,
    /// The user pressed Ctrl-C.
    Interrupt,
}

impl fmt::Display for CutShort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TimeLimit => "its time limit was reached",
            Self::Interrupt => "it was interrupted",
        })
    }
}

/// Where Ctrl-C and a search meet.
pub(crate) struct Interrupt {
    /// Whether a search has something to show if it ends now.
    pub(crate) is_awaited: AtomicBool,
    pub(crate) has_come: AtomicBool,
}

/// What ends one search.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cutoff {
    pub(crate) deadline: Option<Instant>,
    pub(crate) interrupt: Option<&'static Interrupt>,
}

impl Cutoff {
    pub(crate) fn reached(self) -> Option<CutShort> {
        if self.interrupt.is_some_and(|interrupt| interrupt.has_come.load(Ordering::SeqCst)) {
            Some(CutShort::Interrupt)
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Some(CutShort::TimeLimit)
        } else {
            None
        }
    }

    pub(crate) fn await_interrupt(self, is_awaited: bool) {
        if let Some(interrupt) = self.interrupt {
            interrupt.is_awaited.store(is_awaited, Ordering::SeqCst);
        }
    }
}
