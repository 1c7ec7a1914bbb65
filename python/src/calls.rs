//! Calling the library: errors, JSON, and long work that Ctrl-C can stop.

use std::error::Error as _;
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

/// An exception of a user's vertex or lowering is raised again as itself, with a note of where it was.
pub(crate) fn raised(error: ipusim::Error) -> PyErr {
    let Some(own) = error.source().and_then(|source| source.downcast_ref::<PyErr>()) else {
        return Error::new_err(error.to_string());
    };
    Python::attach(|py| {
        let message = error.to_string();
        let place = message.strip_suffix(&format!(": {own}")).unwrap_or(&message);
        // The exception is worth more than its note, so a note that is refused is left out.
        let _ = own.add_note(py, format!("in {place}"));
        own.clone_ref(py)
    })
}

/// Calls a user's Python from the library.
pub(crate) fn from_python<T>(call: impl FnOnce(Python<'_>) -> PyResult<T>) -> ipusim::Result<T> {
    Python::attach(|py| {
        call(py).map_err(|error| {
            if error.get_type(py).is(py.get_type::<Error>()) {
                ipusim::Error::invalid(error.value(py))
            } else {
                ipusim::Error::caused_by(error)
            }
        })
    })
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
                // Python then keeps this thread's state from one vertex to the next.
                let result = Python::attach(|py| py.detach(work));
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
