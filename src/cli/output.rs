//! Writing to standard output and standard error without ever panicking.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

use crate::error::{Error, Result, ensure, invalid};
use crate::files::{leads_to, write_standard_output};

/// Whether a file that the user asked for goes to standard output.
static CARRIES_A_FILE: AtomicBool = AtomicBool::new(false);

/// If this destination is standard output, text goes to standard error so that the file stays whole.
pub(super) fn make_way_for(destination: &Path) {
    if leads_to(destination, std::io::stdout()) {
        CARRIES_A_FILE.store(true, Ordering::Relaxed);
    }
}

/// Refuses an option that would print a second document.
pub(super) fn keep_for(option: &str) -> Result<()> {
    ensure!(
        !CARRIES_A_FILE.load(Ordering::Relaxed),
        "{option} and a file cannot both go to standard output; write the file elsewhere"
    );
    Ok(())
}

/// Prints text for people.
pub(super) fn print(text: &str) -> Result<()> {
    if CARRIES_A_FILE.load(Ordering::Relaxed) {
        warn(text);
        return Ok(());
    }
    print_document(text)
}

/// Prints what an option has asked for on standard output.
pub(super) fn print_document(text: &str) -> Result<()> {
    write_standard_output(text.as_bytes()).map_err(failed)
}

/// Only a terminal needs clap's own printing, for its colours.
pub(super) fn print_help(help: &clap::Error) -> Result<()> {
    if std::io::stdout().is_terminal() {
        help.print().map_err(failed)
    } else {
        print_document(&help.to_string())
    }
}

fn failed(cause: std::io::Error) -> Error {
    Error::io("standard output".as_ref(), cause)
}

pub(super) fn print_json(document: &impl Serialize) -> Result<()> {
    print_document(&(serde_json::to_string(document).map_err(|error| invalid!("{error}"))? + "\n"))
}

/// Writes to standard error, and ignores a failure, since there is nowhere left to report one.
pub(super) fn warn(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// For a search that has no finished answer to save.
pub(super) fn warn_of_unwritten(path: &std::path::Path) {
    let name = crate::report::format::printable(&path.display().to_string());
    warn(&format!("{name} was not written, since the search has no answer or was interrupted.\n"));
}
