//! Writing to standard output and standard error without ever panicking.

use std::io::{ErrorKind, Write};

use serde::Serialize;

use crate::error::{Error, Result, invalid};

pub(super) fn print(text: &str) -> Result<()> {
    check(std::io::stdout().write_all(text.as_bytes()))
}

/// Finishes a write to standard output. A reader that has gone away, as `head` does, is no error.
pub(super) fn check(written: std::io::Result<()>) -> Result<()> {
    match written.and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::io("standard output".as_ref(), error))
        }
        _ => Ok(()),
    }
}

pub(super) fn print_json(document: &impl Serialize) -> Result<()> {
    print(&(serde_json::to_string(document).map_err(|error| invalid!("{error}"))? + "\n"))
}

/// There is nowhere left to report a failure of this.
pub(super) fn warn(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}
