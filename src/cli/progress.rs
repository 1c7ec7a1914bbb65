//! Saying what a long run is doing: on one line of a terminal, or now and then in a log.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, WeakProgressBar};

use super::output;
use crate::engine::Progress;
use crate::report::format::printable;

/// Shorter runs show nothing on a terminal.
const DELAY: Duration = Duration::from_millis(500);
/// A log gets a line this often.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// The line is cleared when this is dropped.
pub(super) struct ProgressLine(ProgressBar);

fn count(elapsed: Duration, done: u64, total: Option<u64>) -> String {
    format!("[{:.0} s, {done}/{}]", elapsed.as_secs_f64(), total.unwrap_or(0))
}

fn unfinished(bar: &WeakProgressBar) -> Option<ProgressBar> {
    bar.upgrade().filter(|bar| !bar.is_finished())
}

fn show_on_the_terminal(bar: &WeakProgressBar) {
    std::thread::sleep(DELAY);
    if let Some(bar) = unfinished(bar) {
        bar.set_draw_target(ProgressDrawTarget::stderr());
        bar.enable_steady_tick(DELAY / 2);
    }
}

fn write_to_the_log(bar: &WeakProgressBar) {
    loop {
        std::thread::sleep(LOG_INTERVAL);
        let Some(bar) = unfinished(bar) else { return };
        let count = count(bar.elapsed(), bar.position(), bar.length());
        output::warn(&format!("{count} {}{}\n", bar.prefix(), bar.message().trim_end()));
    }
}

impl ProgressLine {
    pub(super) fn new() -> Self {
        let line = |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| {
            let _ = out.write_str(&count(state.elapsed(), state.pos(), state.len()));
        };
        let style = ProgressStyle::with_template("{count} {prefix}{wide_msg}")
            .map(|style| style.with_key("count", line));
        let bar = ProgressBar::hidden()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_message("reading");
        let watched = bar.downgrade();
        let show =
            if std::io::stderr().is_terminal() { show_on_the_terminal } else { write_to_the_log };
        // A run goes on without a word if no thread can be started.
        let _ = std::thread::Builder::new().spawn(move || show(&watched));
        Self(bar)
    }

    /// Says which of several runs the reports that follow are about.
    pub(super) fn set_heading(&self, heading: &str) {
        self.0.set_prefix(printable(heading));
    }

    /// Takes the line away while something else is printed.
    pub(super) fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }

    pub(super) fn reporter(&self) -> Progress {
        let bar = self.0.clone();
        Arc::new(move |activity: &str, subject: &str, done: usize, total: usize| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
            bar.set_message(format!("{activity} {}", printable(subject)));
        })
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
