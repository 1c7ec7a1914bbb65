//! For scripts.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::wording::{ORPHANED, error_message};
use crate::gate::{Case, Suite, grouped};
use crate::profile::{COST_MODEL, FORMAT};

impl Suite {
    /// What `ipusim check --json` prints.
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
    let orphans = (suite.orphans.iter())
        .map(|path| json!({ "path": path.to_string_lossy(), "passed": false, "error": ORPHANED }));
    json!({
        "format": FORMAT,
        "cost_model": COST_MODEL,
        "passed": suite.passed(),
        "cases": Vec::from_iter(suite.cases.iter().map(case).chain(orphans)),
        "passed_over": Vec::from_iter(suite.only_included.iter().map(|it| it.to_string_lossy())),
    })
}

fn case(case: &Case) -> Value {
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
