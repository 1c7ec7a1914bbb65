//! Patterns over the names of ops and tensors.

use globset::GlobBuilder;

use crate::error::{Result, invalid};
use crate::names::{op_keyword, suggest};

/// The names that a pattern matches, of things that each have a name and perhaps a type. A name wins
/// over a type, and that over a glob, in which `*` crosses `/`.
pub(super) fn matching<'a>(
    pattern: &str,
    what: &str,
    things: &[(&'a str, &'a str)],
) -> Result<Vec<&'a str>> {
    let those = |test: &dyn Fn(&str, &str) -> bool| {
        let found = Vec::from_iter(things.iter().filter(|it| test(it.0, it.1)).map(|it| it.0));
        (!found.is_empty()).then_some(found)
    };
    let as_type = op_keyword(pattern);
    let is_of_type = |_: &str, kind: &str| !kind.is_empty() && op_keyword(kind) == as_type;
    if let Some(found) = those(&|name, _| name == pattern).or_else(|| those(&is_of_type)) {
        return Ok(found);
    }
    let glob = GlobBuilder::new(pattern).backslash_escape(true).build();
    let glob = glob
        .map_err(|error| invalid!("`{pattern}` is not a glob: {}", error.kind()))?
        .compile_matcher();
    those(&|name, _| glob.is_match(name)).ok_or_else(|| {
        let known = things
            .iter()
            .map(|it| it.0)
            .chain(things.iter().map(|it| it.1).filter(|kind| !kind.is_empty()));
        invalid!("`{pattern}` matches no {what}; {}", suggest(pattern, known))
    })
}
