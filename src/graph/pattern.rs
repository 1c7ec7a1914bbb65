//! Patterns over the names of ops and tensors.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use globset::{GlobBuilder, GlobMatcher};

use crate::error::{Result, invalid};
use crate::names::{op_keyword, suggest};

/// The most names in one pair of braces, which keeps a line readable.
const MAX_ALTERNATIVES: usize = 12;

/// Something that a pattern can match: its name, and its type if it has one.
pub(crate) type Thing<'a> = (&'a str, &'a str);

/// How a pattern matches. Where two give one thing a value, the later of these wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
    Type,
    Glob,
    Name,
}

fn glob(pattern: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).backslash_escape(true).build();
    Ok(glob
        .map_err(|error| invalid!("`{pattern}` is not a glob: {}", error.kind()))?
        .compile_matcher())
}

/// The places of the things that a pattern matches. It is taken for a name, or else a type, or else a
/// glob, in which `*` crosses `/`.
pub(crate) fn find(pattern: &str, things: &[Thing<'_>]) -> Result<(Match, Vec<usize>)> {
    let those = |how: Match, test: &dyn Fn(Thing<'_>) -> bool| {
        (how, Vec::from_iter((0..things.len()).filter(|&at| test(things[at]))))
    };
    let named = those(Match::Name, &|it| it.0 == pattern);
    if !named.1.is_empty() {
        return Ok(named);
    }
    let as_type = op_keyword(pattern);
    let typed = those(Match::Type, &|it| it.1.eq_ignore_ascii_case(&as_type) && !it.1.is_empty());
    if !typed.1.is_empty() {
        return Ok(typed);
    }
    let glob = glob(pattern)?;
    Ok(those(Match::Glob, &|it| glob.is_match(it.0)))
}

/// The names that a pattern matches, of which there must be some.
pub(crate) fn matching<'a>(
    pattern: &str,
    what: &str,
    things: &[Thing<'a>],
) -> Result<Vec<&'a str>> {
    let (_, found) = find(pattern, things)?;
    if found.is_empty() {
        let types = things.iter().map(|it| it.1).filter(|kind| !kind.is_empty());
        let known = things.iter().map(|it| it.0).chain(types);
        return Err(invalid!("`{pattern}` matches no {what}; {}", suggest(pattern, known)));
    }
    Ok(found.into_iter().map(|at| things[at].0).collect())
}

/// A few patterns that together match the `wanted` names, and no others of `things`.
pub(crate) fn patterns_for(wanted: &[&str], things: &[Thing<'_>]) -> Vec<String> {
    let all: HashSet<&str> = wanted.iter().copied().collect();
    let (mut left, mut patterns) = (BTreeSet::from_iter(wanted.iter().copied()), Vec::new());
    let mut offer = |pattern: String, left: &mut BTreeSet<&str>| {
        let found = find(&pattern, things).map(|it| it.1).unwrap_or_default();
        let names = || found.iter().map(|&at| things[at].0);
        let new = HashSet::<&str>::from_iter(names().filter(|name| left.contains(name)));
        if new.len() > 1 && names().all(|name| all.contains(name)) {
            left.retain(|name| !new.contains(name));
            patterns.push(pattern);
        }
    };
    let types = things.iter().filter(|it| all.contains(it.0) && !it.1.is_empty()).map(|it| it.1);
    BTreeSet::from_iter(types).into_iter().for_each(|kind| offer(kind.to_owned(), &mut left));
    let mut alike: BTreeMap<Vec<&str>, Vec<&str>> = BTreeMap::new();
    for name in wanted.iter().filter(|name| left.contains(*name)) {
        let skeleton = pieces(name).map(|piece| if is_number(piece) { "" } else { piece });
        alike.entry(skeleton.collect()).or_default().push(name);
    }
    alike
        .values()
        .filter(|names| names.len() > 1)
        .for_each(|names| offer(with_wildcards(names), &mut left));
    let rest = Vec::from_iter(wanted.iter().copied().filter(|name| left.contains(name)));
    rest.chunks(MAX_ALTERNATIVES).for_each(|names| offer(with_braces(names), &mut left));
    patterns.extend(wanted.iter().filter(|name| left.remove(*name)).map(|&name| name.to_owned()));
    patterns
}

fn is_number(piece: &str) -> bool {
    piece.starts_with(|c: char| c.is_ascii_digit())
}

/// The runs of digits, and of all else.
fn pieces(name: &str) -> impl Iterator<Item = &str> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.filter_map(|run| str::from_utf8(run).ok())
}

fn escaped(text: &str) -> String {
    let escape = |c: char| ["\\*?[]{},".contains(c).then_some('\\'), Some(c)];
    text.chars().flat_map(escape).flatten().collect()
}

/// For names that differ only in their numbers.
fn with_wildcards(names: &[&str]) -> String {
    let others = Vec::from_iter(names.iter().map(|name| Vec::from_iter(pieces(name))));
    let piece = |(at, piece): (usize, &str)| match others.iter().all(|it| it[at] == piece) {
        true => escaped(piece),
        false => "*".to_owned(),
    };
    pieces(names[0]).enumerate().map(piece).collect()
}

fn with_braces(names: &[&str]) -> String {
    let first = names[0];
    let ends = first.char_indices().map(|it| it.0);
    let is_common =
        |&end: &usize| names.iter().all(|it| it.len() > end && it.starts_with(&first[..end]));
    // A name is only parted between words, or before a number.
    let is_break = |&end: &usize| {
        let (before, after) = first.split_at(end);
        !before.ends_with(char::is_alphanumeric)
            || (is_number(after) && !before.ends_with(|c: char| c.is_ascii_digit()))
    };
    let shared = ends.take_while(is_common).filter(is_break).last().unwrap_or(0);
    let tails = Vec::from_iter(names.iter().map(|name| escaped(&name[shared..])));
    format!("{}{{{}}}", escaped(&first[..shared]), tails.join(","))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn equal_layers_share_a_pattern() {
        let things = [
            ("/l.0/a", "Add"),
            ("/l.10/a", "Add"),
            ("/l.0/b", "Add"),
            ("n1", "Mul"),
            ("n2", "Mul"),
        ];
        assert_eq!(patterns_for(&["/l.0/a", "/l.10/a", "n1", "n2"], &things), ["Mul", "/l.*/a"]);
        assert_eq!(patterns_for(&["/l.0/a", "/l.0/b"], &things), ["/l.0/{a,b}"]);
    }

    #[test]
    fn patterns_match_exactly_what_was_wanted() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        let parts = ["a", "1", "23", "/", "*", "{", ",", "\\", "é", "[", "Add", " "];
        for _ in 0..200 {
            let mut name =
                || String::from_iter([0; 3].map(|_| parts[rng.random_range(0..parts.len())]));
            let names = BTreeSet::from_iter([0; 30].map(|_| name()));
            let things =
                Vec::from_iter(names.iter().map(|it| (&**it, ["Add", "Mul"][it.len() % 2])));
            let wanted = Vec::from_iter(things.iter().map(|it| it.0).filter(|_| rng.random()));
            let patterns = patterns_for(&wanted, &things);
            let matched = patterns.iter().flat_map(|it| matching(it, "op", &things).unwrap());
            assert_eq!(Vec::from_iter(BTreeSet::from_iter(matched)), wanted, "{patterns:?}");
        }
    }
}
