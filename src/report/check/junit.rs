//! JUnit XML, for a CI server's page of tests.

use maud::html;

use super::wording::{ORPHANED, VerdictText, backticks, error_message};
use crate::gate::Suite;
use crate::report::format::printable;

impl Suite {
    /// Gives what `ipusim check --format junit` prints.
    ///
    /// ```
    /// let suite = ipusim::Gate::new().check_paths(&["examples/mean.toml"])?;
    /// assert!(suite.to_junit().contains(r#"failures="0""#));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn to_junit(&self) -> String {
        junit(self)
    }
}

fn junit(suite: &Suite) -> String {
    let tests = suite.total();
    let failures = suite.failed();
    let errors = suite.errors();
    let suites = html! {
        testsuites tests=(tests) failures=(failures) errors=(errors) {
            testsuite name="ipusim check" tests=(tests) failures=(failures) errors=(errors) {
                @for case in &suite.cases {
                    "\n"
                    testcase classname="ipusim" name=(printable(&case.path.to_string_lossy())) {
                        @match &case.outcome {
                            Ok(verdict) if verdict.passed() => system-out { (verdict) },
                            Ok(verdict) => {
                                @let headline = VerdictText::of(verdict, backticks).headline;
                                failure message=(printable(&headline)) { (verdict) }
                            },
                            Err(cause) => {
                                @let message = error_message(&case.path, cause);
                                error message=(printable(&message)) {
                                    @for line in message.lines() { (printable(line)) "\n" }
                                }
                            },
                        }
                    }
                }
                @for path in &suite.orphans {
                    "\n"
                    testcase classname="ipusim" name=(printable(&path.to_string_lossy())) {
                        failure message=(ORPHANED) { (ORPHANED) }
                    }
                }
                "\n"
            }
        }
    };
    // Besides control characters, XML forbids these two.
    let suites = suites.into_string().replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{suites}\n")
}
