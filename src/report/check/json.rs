//! The report as JSON, for scripts.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::wording::{ORPHANED, error_message};
use crate::gate::{CheckedFile, Suite, grouped};
use crate::profile::{COST_MODEL, FORMAT};

impl Suite {
    /// Gives what `ipusim check --json` prints.
    ///
    /// ```
    /// let suite = ipusim::Gate::new().check_paths(&["examples/mean.toml"])?;
    /// assert!(suite.to_json().contains(r#""standing":"same""#));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn to_json(&self) -> String {
        format!("{}\n", document(self))
    }
}

impl Serialize for Suite {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        document(self).serialize(serializer)
    }
}

fn document(suite: &Suite) -> Value {
    let mut cases: Vec<Value> = suite.cases.iter().map(case).collect();
    for path in &suite.orphans {
        cases.push(json!({ "path": path.to_string_lossy(), "passed": false, "error": ORPHANED }));
    }
    let passed_over: Vec<_> =
        suite.only_included.iter().map(|path| path.to_string_lossy()).collect();
    json!({
        "format": FORMAT,
        "cost_model": COST_MODEL,
        "passed": suite.passed(),
        "cases": cases,
        "passed_over": passed_over,
    })
}

fn case(case: &CheckedFile) -> Value {
    let path = case.path.to_string_lossy();
    match &case.outcome {
        Ok(verdict) => {
            let mut case = json!({
                "path": path,
                "passed": verdict.passed(),
                "baseline": verdict.baseline.as_ref().map(|path| path.to_string_lossy()),
                "standing": verdict.standing,
                "totals": verdict.totals,
                "schedule": { "elapsed_cycles": verdict.elapsed_cycles },
                "memory": verdict.memory,
                "differences": verdict.differences,
                "changes": verdict.changes,
                "over_budget": verdict.overruns,
            });
            if let Some(by) = verdict.by {
                case["groups"] = json!(grouped(&verdict.differences, by));
            }
            case
        }
        Err(error) => {
            json!({ "path": path, "passed": false, "error": error_message(&case.path, error) })
        }
    }
}
