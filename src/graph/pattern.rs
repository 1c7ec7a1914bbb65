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
    /// `*` alone, which is a default.
    Anything,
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
        (how, (0..things.len()).filter(|&at| test(things[at])).collect::<Vec<_>>())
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
    Ok(those(if pattern == "*" { Match::Anything } else { Match::Glob }, &|it| glob.is_match(it.0)))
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
    let mut left = BTreeSet::from_iter(wanted.iter().copied());
    let mut patterns = Vec::new();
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
        alike.entry(skeleton(name)).or_default().push(name);
    }
    alike
        .values()
        .filter(|names| names.len() > 1)
        .for_each(|names| offer(with_wildcards(names), &mut left));
    let mut unlisted = left.clone();
    let rest: Vec<_> = wanted.iter().copied().filter(|name| unlisted.remove(name)).collect();

    rest.chunks(MAX_ALTERNATIVES).for_each(|names| offer(with_braces(names), &mut left));
    patterns.extend(wanted.iter().filter(|name| left.remove(*name)).map(|&name| name.to_owned()));
    patterns
}

/// One pattern for the `wanted` names, and no others of `things`. It is one of `given` if that will do.
pub(crate) fn pattern_for<'a>(
    wanted: &[&str],
    things: &[Thing<'_>],
    mut given: impl Iterator<Item = &'a String>,
) -> String {
    let all = BTreeSet::from_iter(wanted.iter().copied());
    let is_exact = |pattern: &&String| {
        find(pattern, things).is_ok_and(|it| all == it.1.iter().map(|&at| things[at].0).collect())
    };
    match (given.find(is_exact), &patterns_for(wanted, things)[..]) {
        (Some(pattern), _) | (_, [pattern]) => pattern.clone(),
        _ => with_braces(&all.into_iter().collect::<Vec<_>>()),
    }
}

fn is_number(piece: &str) -> bool {
    piece.starts_with(|c: char| c.is_ascii_digit())
}

/// The runs of bytes of one class, which must not part a character.
fn runs<C: Eq>(name: &str, class: fn(&u8) -> C) -> impl Iterator<Item = &str> {
    let runs = name.as_bytes().chunk_by(move |a, b| class(a) == class(b));
    runs.filter_map(|run| str::from_utf8(run).ok())
}

/// The runs of digits, and of all else.
fn pieces(name: &str) -> impl Iterator<Item = &str> {
    runs(name, u8::is_ascii_digit)
}

/// A name without its numbers, which equal layers' ops share.
pub(crate) fn skeleton(name: &str) -> Vec<&str> {
    pieces(name).map(|piece| if is_number(piece) { "" } else { piece }).collect()
}

fn escaped(text: &str) -> String {
    let escape = |c: char| ["\\*?[]{},".contains(c).then_some('\\'), Some(c)];
    text.chars().flat_map(escape).flatten().collect()
}

/// For names that differ only in their numbers.
fn with_wildcards(names: &[&str]) -> String {
    let others: Vec<_> = names.iter().map(|name| pieces(name).collect::<Vec<_>>()).collect();
    let piece = |(at, piece): (usize, &str)| {
        if others.iter().all(|it| it[at] == piece) { escaped(piece) } else { "*".to_owned() }
    };
    pieces(names[0]).enumerate().map(piece).collect()
}

/// What the names begin and end with, around the rest of each. They are parted only between words.
fn with_braces(names: &[&str]) -> String {
    let words = |name| {
        runs(name, |c| (c.is_ascii_digit(), c.is_ascii_punctuation()))
            .into_iter()
            .collect::<Vec<_>>()
    };
    let names: Vec<_> = names.iter().map(|&name| words(name)).collect();
    let first = &names[0];
    let shortest = names.iter().map(Vec::len).min().unwrap_or(0);
    let spare = shortest.saturating_sub(1);
    let head = (0..spare).take_while(|&at| names.iter().all(|it| it[at] == first[at])).count();
    let ends_alike = |back| names.iter().all(|it| it[it.len() - back] == first[first.len() - back]);
    let tail = (1..=spare - head).take_while(|&back| ends_alike(back)).count();
    let text = |words: &[&str]| escaped(&words.concat());
    let middles: Vec<_> = names.iter().map(|it| text(&it[head..it.len() - tail])).collect();
    format!(
        "{}{{{}}}{}",
        text(&first[..head]),
        middles.join(","),
        text(&first[first.len() - tail..])
    )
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
        let things = ["/l.0/a", "/l.1/a", "/l.2/a"].map(|name| (name, ""));
        assert_eq!(patterns_for(&["/l.0/a", "/l.1/a", "/l.0/a"], &things), ["/l.{0,1}/a"]);
    }

    #[test]
    fn patterns_match_exactly_what_was_wanted() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        let parts = ["a", "1", "23", "/", "*", "{", ",", "\\", "é", "[", "Add", " "];
        for _ in 0..200 {
            let mut name =
                || String::from_iter([0; 3].map(|_| parts[rng.random_range(0..parts.len())]));
            let names = BTreeSet::from_iter([0; 30].map(|_| name()));
            let things: Vec<_> =
                names.iter().map(|it| (&**it, ["Add", "Mul"][it.len() % 2])).collect();
            let wanted: Vec<_> = things.iter().map(|it| it.0).filter(|_| rng.random()).collect();
            let patterns = patterns_for(&wanted, &things);
            let matched = patterns.iter().flat_map(|it| matching(it, "op", &things).unwrap());
            assert_eq!(Vec::from_iter(BTreeSet::from_iter(matched)), wanted, "{patterns:?}");
        }
    }
}
