//! Letting a file be written whole, or a search print its best, before a signal takes effect.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal, raise};

use super::interrupt::{self, INTERRUPT};
use crate::files::between_writes;

/// A second Ctrl-C does not wait for a search. But `timeout` sends each signal twice, within this time.
const ECHO: Duration = Duration::from_millis(200);

/// Holds back the signals that end a process, and raises each again between writes. So the process dies
/// by that signal, as a shell expects, or goes on if it was started with the signal ignored. It must be
/// called before any thread is started.
pub(super) fn wait_for_writes() {
    let held: SigSet = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].into_iter().collect();
    let pass_on = move || {
        let mut interrupted_at: Option<Instant> = None;
        while let Ok(signal) = held.wait() {
            if signal == Signal::SIGINT {
                match interrupted_at {
                    None if INTERRUPT.is_awaited.load(Ordering::SeqCst) => {
                        INTERRUPT.has_come.store(true, Ordering::SeqCst);
                        interrupted_at = Some(Instant::now());
                        continue;
                    }
                    Some(first) if first.elapsed() < ECHO => continue,
                    _ => {}
                }
            }
            between_writes(|| {
                let _ = held.thread_unblock();
                let _ = raise(signal);
                let _ = held.thread_block();
            });
        }
    };
    // If no thread can be started, a signal can at worst leave a draft beside an untouched file.
    if held.thread_block().is_ok() && std::thread::Builder::new().spawn(pass_on).is_err() {
        let _ = held.thread_unblock();
    }
}

/// Raises the Ctrl-C that a search has held back.
pub(super) fn end_if_interrupted() {
    if interrupt::has_come() {
        let _ = SigSet::from(Signal::SIGINT).thread_unblock();
        let _ = raise(Signal::SIGINT);
    }
}
