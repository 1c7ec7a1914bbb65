//! A line on the terminal that says what a long run is doing.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::engine::Progress;
use crate::report::format::printable;

/// Shorter runs show nothing.
const DELAY: Duration = Duration::from_millis(500);

/// The line is cleared when this is dropped.
pub(super) struct ProgressLine(Option<ProgressBar>);

impl ProgressLine {
    pub(super) fn new() -> Self {
        Self(std::io::stderr().is_terminal().then(|| {
            let line = |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| {
                let done = state.pos();
                let total = state.len().unwrap_or(0);
                let _ = write!(out, "[{:.0} s, {done}/{total}]", state.elapsed().as_secs_f64());
            };
            let style = ProgressStyle::with_template("{count} {prefix}{wide_msg}")
                .map(|style| style.with_key("count", line));
            let bar = ProgressBar::hidden()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            // The bar stays hidden until the run has gone on for a while.
            let waiting = bar.downgrade();
            std::thread::spawn(move || {
                std::thread::sleep(DELAY);
                if let Some(bar) = waiting.upgrade().filter(|bar| !bar.is_finished()) {
                    bar.set_draw_target(indicatif::ProgressDrawTarget::stderr());
                    bar.enable_steady_tick(DELAY / 2);
                }
            });
            bar
        }))
    }

    /// Says which of several runs the reports that follow are about.
    pub(super) fn set_heading(&self, heading: &str) {
        if let Some(bar) = &self.0 {
            bar.set_prefix(printable(heading));
        }
    }

    pub(super) fn reporter(&self) -> Option<Progress> {
        let bar = self.0.clone()?;
        Some(Arc::new(move |activity: &str, subject: &str, done: usize, total: usize| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
            bar.set_message(format!("{activity} {}", printable(subject)));
        }))
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if let Some(bar) = &self.0 {
            bar.finish_and_clear();
        }
    }
}
