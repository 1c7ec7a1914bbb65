//! `ipusim example`.

use crate::error::Result;
use crate::learn::Example;
use crate::report::table::Table;

/// Gives an example's scenario or, with no name, a table of the examples.
pub(super) fn text(name: Option<&str>) -> Result<String> {
    if let Some(name) = name {
        return Ok(Example::find(name)?.scenario.to_owned());
    }
    let mut table = Table::new(["Example", "About"]);
    for example in Example::all() {
        table.row([example.name, example.about()]);
    }
    Ok(table.to_string())
}
