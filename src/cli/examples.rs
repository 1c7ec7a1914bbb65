//! The example scenarios, built in so that an installed program has them.

use crate::error::{Result, invalid};
use crate::names::{keyword, suggest};
use crate::report::table::Table;

struct Example {
    name: &'static str,
    text: &'static str,
}

macro_rules! examples {
    ($($name:literal),+) => {
        [$(Example { name: $name, text: include_str!(concat!("../../examples/", $name, ".toml")) }),+]
    };
}

const EXAMPLES: [Example; 8] =
    examples!["sort", "top_k", "median", "mean", "expand", "bucketize", "matmul_top_k", "layers"];

/// Gives a scenario's text or, with no name, each name with the first line of its scenario.
pub(super) fn text(name: Option<&str>) -> Result<String> {
    let Some(name) = name else {
        let mut table = Table::new(["Example", "About"]);
        for Example { name, text } in EXAMPLES {
            table.row([name, text.lines().next().unwrap_or_default().trim_start_matches("# ")]);
        }
        return Ok(table.to_string());
    };
    let wanted = keyword(name.trim_end_matches(".toml"));
    match EXAMPLES.iter().find(|example| keyword(example.name) == wanted) {
        Some(example) => Ok(example.text.to_owned()),
        None => {
            let hint = suggest(name, EXAMPLES.map(|example| example.name));
            Err(invalid!("there is no example `{name}`; {hint}"))
        }
    }
}
