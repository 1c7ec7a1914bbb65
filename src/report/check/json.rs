//! For scripts.

use serde_json::{Value, json};

use super::wording::{ORPHANED, error_message};
use crate::gate::{Case, Suite};
use crate::profile::{COST_MODEL, FORMAT};

pub(crate) fn json(suite: &Suite) -> Value {
    let orphans = (suite.orphans.iter())
        .map(|path| json!({ "path": path.to_string_lossy(), "passed": false, "error": ORPHANED }));
    json!({
        "format": FORMAT,
        "cost_model": COST_MODEL,
        "passed": suite.passed() == suite.total(),
        "cases": Vec::from_iter(suite.cases.iter().map(case).chain(orphans)),
        "passed_over": Vec::from_iter(suite.only_included.iter().map(|it| it.to_string_lossy())),
    })
}

fn case(case: &Case) -> Value {
    let path = case.path.to_string_lossy();
    match &case.outcome {
        Ok(verdict) => json!({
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
        }),
        Err(error) => {
            json!({ "path": path, "passed": false, "error": error_message(&case.path, error) })
        }
    }
}
