//! Calling the library: errors, JSON, and long work that Ctrl-C can stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pyo3::exceptions::{PyException, PyRuntimeError};
use pyo3::prelude::*;

pyo3::create_exception!(ipusim, Error, PyException, "Bad input, with the command's message.");

/// How often a long call looks for a signal.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// The worker has the stack that a process's main thread usually has. Views and nested graphs are
/// walked recursively.
const STACK_BYTES: usize = 8 << 20;

pub(crate) fn raised(error: ipusim::Error) -> PyErr {
    Error::new_err(error.to_string())
}

pub(crate) fn json(document: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(document).map_err(|error| PyRuntimeError::new_err(error.to_string()))
}

/// Runs `work` on a thread of its own, without the interpreter's lock. A signal whose handler raises
/// sets the flag that `work` is given, until `work` has ended.
pub(crate) fn stoppable<T: Send>(
    py: Python<'_>,
    stop: &Arc<AtomicBool>,
    work: impl FnOnce() -> ipusim::Result<T> + Send,
) -> PyResult<T> {
    let caller = std::thread::current();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let worker =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
                let result = work();
                is_done.store(true, Ordering::Release);
                caller.unpark();
                result
            })?;
        let mut signalled = Ok(());
        while signalled.is_ok() && !is_done.load(Ordering::Acquire) && !worker.is_finished() {
            py.detach(|| std::thread::park_timeout(SIGNAL_INTERVAL));
            signalled = py.check_signals();
        }
        if signalled.is_err() {
            stop.store(true, Ordering::Relaxed);
        }
        let result = py.detach(|| worker.join());
        // A result that shares the flag may be asked for more work later.
        if signalled.is_err() {
            stop.store(false, Ordering::Relaxed);
        }
        signalled?;
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(raised)
    })
}
