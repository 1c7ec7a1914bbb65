//! The example scenarios, built in so that an installed program has them.

use crate::error::{Result, invalid};
use crate::names::{keyword, suggest};
use crate::report::table::Table;

macro_rules! examples {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../examples/", $name, ".toml")))),+] };
}

const EXAMPLES: [(&str, &str); 8] =
    examples!["sort", "top_k", "median", "mean", "expand", "bucketize", "matmul_top_k", "layers"];

/// A scenario's text or, with no name, each name with the first line of its scenario.
pub(super) fn text(name: Option<&str>) -> Result<String> {
    let Some(name) = name else {
        let mut table = Table::new(["Example", "About"]);
        for (name, text) in EXAMPLES {
            table.row([name, text.lines().next().unwrap_or_default().trim_start_matches("# ")]);
        }
        return Ok(table.to_string());
    };
    let found = EXAMPLES
        .iter()
        .find(|example| keyword(example.0) == keyword(name.trim_end_matches(".toml")));
    let unknown = || {
        invalid!(
            "there is no example `{name}`; {}",
            suggest(name, EXAMPLES.map(|example| example.0))
        )
    };
    found.map(|example| example.1.to_owned()).ok_or_else(unknown)
}
