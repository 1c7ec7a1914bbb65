//! Patterns over the names of ops and tensors.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use globset::{GlobBuilder, GlobMatcher};

use crate::error::{Result, invalid};
use crate::names::{op_keyword, suggest};

/// The most names in one pair of braces, which keeps a line readable.
const MAX_ALTERNATIVES: usize = 12;

/// An op or a tensor, as a pattern sees it.
#[derive(Clone, Copy)]
pub(crate) struct Named<'a> {
    name: &'a str,
    op_type: Option<&'a str>,
}

impl<'a> Named<'a> {
    pub(crate) fn op(name: &'a str, op_type: &'a str) -> Self {
        Self { name, op_type: Some(op_type) }
    }

    pub(crate) fn tensor(name: &'a str) -> Self {
        Self { name, op_type: None }
    }
}

/// What a pattern matches in a list.
pub(crate) struct Matches {
    pub(crate) kind: MatchKind,
    pub(crate) indices: Vec<usize>,
}

/// How a pattern matches. Where two give one thing a value, the later of these wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MatchKind {
    /// The pattern is `*` alone, which sets a default.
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

/// Finds what a pattern matches. It is taken for a name, or else a type, or else a glob, in which `*`
/// crosses `/`.
pub(crate) fn find(pattern: &str, candidates: &[Named<'_>]) -> Result<Matches> {
    let matches = |kind: MatchKind, test: &dyn Fn(Named<'_>) -> bool| {
        let indices = (0..candidates.len()).filter(|&index| test(candidates[index]));
        Matches { kind, indices: indices.collect() }
    };
    let by_name = matches(MatchKind::Name, &|candidate| candidate.name == pattern);
    if !by_name.indices.is_empty() {
        return Ok(by_name);
    }
    let as_type = op_keyword(pattern);
    let by_type = matches(MatchKind::Type, &|candidate| {
        candidate.op_type.is_some_and(|op_type| op_type.eq_ignore_ascii_case(&as_type))
    });
    if !by_type.indices.is_empty() {
        return Ok(by_type);
    }
    let glob = glob(pattern)?;
    let kind = if pattern == "*" { MatchKind::Anything } else { MatchKind::Glob };
    Ok(matches(kind, &|candidate| glob.is_match(candidate.name)))
}

fn names_matching<'a>(pattern: &str, candidates: &[Named<'a>]) -> Result<Vec<&'a str>> {
    let found = find(pattern, candidates)?;
    Ok(found.indices.into_iter().map(|index| candidates[index].name).collect())
}

/// Lists the names that a pattern matches, of which there must be some. `what` names their kind.
pub(crate) fn matching<'a>(
    pattern: &str,
    what: &str,
    candidates: &[Named<'a>],
) -> Result<Vec<&'a str>> {
    let names = names_matching(pattern, candidates)?;
    if names.is_empty() {
        let types = candidates.iter().filter_map(|candidate| candidate.op_type);
        let known = candidates.iter().map(|candidate| candidate.name).chain(types);
        return Err(invalid!("`{pattern}` matches no {what}; {}", suggest(pattern, known)));
    }
    Ok(names)
}

/// A growing list of patterns that match only wanted names.
struct Cover<'a> {
    candidates: &'a [Named<'a>],
    wanted: HashSet<&'a str>,
    /// No pattern matches these wanted names yet.
    uncovered: HashSet<&'a str>,
    patterns: Vec<String>,
}

impl Cover<'_> {
    /// Takes a pattern if it covers several more names, and matches none that is not wanted.
    fn offer(&mut self, pattern: String) {
        let names = names_matching(&pattern, self.candidates).unwrap_or_default();
        let new: HashSet<&str> =
            names.iter().copied().filter(|name| self.uncovered.contains(name)).collect();
        if new.len() > 1 && names.iter().all(|name| self.wanted.contains(name)) {
            self.uncovered.retain(|name| !new.contains(name));
            self.patterns.push(pattern);
        }
    }
}

/// Finds a few patterns that together match the `wanted` names, and no other candidates. It tries types,
/// then wildcards for numbers, then lists in braces, and gives what is left by name.
pub(crate) fn patterns_for(wanted: &[&str], candidates: &[Named<'_>]) -> Vec<String> {
    let all: HashSet<&str> = wanted.iter().copied().collect();
    let of_wanted = candidates.iter().filter(|candidate| all.contains(candidate.name));
    let types: BTreeSet<&str> = of_wanted.filter_map(|candidate| candidate.op_type).collect();
    let mut cover = Cover { candidates, uncovered: all.clone(), wanted: all, patterns: Vec::new() };
    for op_type in types {
        cover.offer(op_type.to_owned());
    }

    let mut by_skeleton: BTreeMap<Vec<&str>, Vec<&str>> = BTreeMap::new();
    for name in wanted.iter().filter(|name| cover.uncovered.contains(*name)) {
        by_skeleton.entry(skeleton(name)).or_default().push(name);
    }
    for names in by_skeleton.values().filter(|names| names.len() > 1) {
        cover.offer(with_wildcards(names));
    }

    let mut seen = HashSet::new();
    let mut rest = wanted.to_vec();
    rest.retain(|&name| cover.uncovered.contains(name) && seen.insert(name));
    for names in rest.chunks(MAX_ALTERNATIVES) {
        cover.offer(with_braces(names));
    }

    rest.retain(|name| cover.uncovered.contains(name));
    cover.patterns.extend(rest.into_iter().map(str::to_owned));
    cover.patterns
}

/// Finds one pattern for the `wanted` names, and no other candidates. It is one of `given` if that will do.
pub(crate) fn pattern_for<'a>(
    wanted: &[&str],
    candidates: &[Named<'_>],
    mut given: impl Iterator<Item = &'a String>,
) -> String {
    let all: BTreeSet<&str> = wanted.iter().copied().collect();
    let is_exact = |pattern: &&String| {
        names_matching(pattern, candidates).is_ok_and(|names| all == names.into_iter().collect())
    };
    if let Some(pattern) = given.find(is_exact) {
        return pattern.clone();
    }
    match &patterns_for(wanted, candidates)[..] {
        [pattern] => pattern.clone(),
        _ => with_braces(&all.into_iter().collect::<Vec<_>>()),
    }
}

fn is_number(piece: &str) -> bool {
    piece.starts_with(|c: char| c.is_ascii_digit())
}

/// Splits a name into runs of bytes of one class. The classes must not part a character.
fn runs<C: Eq>(name: &str, class: fn(&u8) -> C) -> impl Iterator<Item = &str> {
    let runs = name.as_bytes().chunk_by(move |a, b| class(a) == class(b));
    runs.filter_map(|run| str::from_utf8(run).ok())
}

/// Splits a name into runs of digits, and runs of all else.
fn pieces(name: &str) -> impl Iterator<Item = &str> {
    runs(name, u8::is_ascii_digit)
}

/// Gives a name without its numbers, which equal layers' ops share.
pub(crate) fn skeleton(name: &str) -> Vec<&str> {
    pieces(name).map(|piece| if is_number(piece) { "" } else { piece }).collect()
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if "\\*?[]{},".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Makes a glob for names that differ only in their numbers.
fn with_wildcards(names: &[&str]) -> String {
    let others: Vec<_> = names.iter().map(|name| pieces(name).collect::<Vec<_>>()).collect();
    let piece = |(at, piece): (usize, &str)| {
        if others.iter().all(|other| other[at] == piece) { escaped(piece) } else { "*".to_owned() }
    };
    pieces(names[0]).enumerate().map(piece).collect()
}

/// Makes a glob of what the names begin and end with, around braces that list the rest of each. Names
/// are parted only between words.
fn with_braces(names: &[&str]) -> String {
    let words =
        |name| runs(name, |c| (c.is_ascii_digit(), c.is_ascii_punctuation())).collect::<Vec<_>>();
    let names: Vec<_> = names.iter().map(|&name| words(name)).collect();
    let first = &names[0];
    let shortest = names.iter().map(Vec::len).min().unwrap_or(0);
    let spare = shortest.saturating_sub(1);
    let head = (0..spare).take_while(|&at| names.iter().all(|name| name[at] == first[at])).count();
    let ends_alike =
        |back| names.iter().all(|name| name[name.len() - back] == first[first.len() - back]);
    let tail = (1..=spare - head).take_while(|&back| ends_alike(back)).count();
    let text = |words: &[&str]| escaped(&words.concat());
    let middles: Vec<_> = names.iter().map(|name| text(&name[head..name.len() - tail])).collect();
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
        let candidates = [
            ("/l.0/a", "Add"),
            ("/l.10/a", "Add"),
            ("/l.0/b", "Add"),
            ("n1", "Mul"),
            ("n2", "Mul"),
        ]
        .map(|(name, op_type)| Named::op(name, op_type));
        assert_eq!(
            patterns_for(&["/l.0/a", "/l.10/a", "n1", "n2"], &candidates),
            ["Mul", "/l.*/a"]
        );
        assert_eq!(patterns_for(&["/l.0/a", "/l.0/b"], &candidates), ["/l.0/{a,b}"]);
        let candidates = ["/l.0/a", "/l.1/a", "/l.2/a"].map(Named::tensor);
        assert_eq!(patterns_for(&["/l.0/a", "/l.1/a", "/l.0/a"], &candidates), ["/l.{0,1}/a"]);
    }

    #[test]
    fn patterns_match_exactly_what_was_wanted() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        let parts = ["a", "1", "23", "/", "*", "{", ",", "\\", "é", "[", "Add", " "];
        for _ in 0..200 {
            let mut names = BTreeSet::new();
            for _ in 0..30 {
                names.insert([0; 3].map(|_| parts[rng.random_range(0..parts.len())]).concat());
            }
            let candidates: Vec<_> =
                names.iter().map(|name| Named::op(name, ["Add", "Mul"][name.len() % 2])).collect();
            let mut wanted: Vec<_> = names.iter().map(String::as_str).collect();
            wanted.retain(|_| rng.random());
            let patterns = patterns_for(&wanted, &candidates);
            let matched: BTreeSet<_> = patterns
                .iter()
                .flat_map(|pattern| matching(pattern, "op", &candidates).unwrap())
                .collect();
            assert_eq!(matched.into_iter().collect::<Vec<_>>(), wanted, "{patterns:?}");
        }
    }
}
