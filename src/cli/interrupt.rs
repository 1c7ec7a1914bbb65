//! Ctrl-C during a search, which prints its best so far before the signal ends the command.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::engine::Interrupt;

pub(super) static INTERRUPT: Interrupt =
    Interrupt { is_awaited: AtomicBool::new(false), has_come: AtomicBool::new(false) };

/// Once it has, a command writes no files and starts no more runs.
pub(super) fn has_come() -> bool {
    INTERRUPT.has_come.load(Ordering::SeqCst)
}
