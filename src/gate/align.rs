//! Pairing the items of two lists by their places, as a diff does, since names may be renumbered.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::ops::Range;

/// About the most pairs that are weighed. Longer lists are compared only near the diagonal.
const MOST_PAIRS: usize = 1 << 24;
/// What a pair is worth for its kind, and for being unchanged. Scopes and names only break ties.
const KIND: u64 = 4 << 32;
const STATE: u64 = 3 << 32;
const SCOPE: u64 = 2;
const NAME: u64 = 1;

pub(super) struct Item<'a> {
    pub(super) name: &'a str,
    /// Only items of one kind are paired.
    pub(super) kind: String,
    /// Equal if the item is unchanged.
    pub(super) state: String,
}

/// Indices into the two lists: a pair, one item alone, or several that took the place of others.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Link {
    pub(super) was: Vec<usize>,
    pub(super) now: Vec<usize>,
}

/// What comes before the last `/` of a name.
pub(super) fn scope(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |parts| parts.0)
}

/// An item with its texts numbered, so that they compare quickly.
#[derive(Clone, Copy)]
struct Key {
    name: usize,
    scope: usize,
    kind: usize,
    state: usize,
}

/// Every item is in one link. They are in the order of `now`.
pub(super) fn align<'a>(was: &'a [Item<'a>], now: &'a [Item<'a>]) -> Vec<Link> {
    let mut numbers = HashMap::new();
    let mut key = |item: &'a Item<'a>| {
        let texts = [item.name, scope(item.name), &item.kind, &item.state];
        let [name, scope, kind, state] = texts.map(|text| {
            let next = numbers.len();
            *numbers.entry(text).or_insert(next)
        });
        Key { name, scope, kind, state }
    };
    let [was, now] = [was, now].map(|items| items.iter().map(&mut key).collect::<Vec<_>>());
    let in_order = in_order(&was, &now, MOST_PAIRS);
    let mut pairs = Pairs { old_of: vec![None; now.len()], is_taken: vec![false; was.len()] };
    // An item that only moved must not be taken for a change to the one in its new place.
    pairs.keep(in_order.iter().filter(|&&(old, new)| was[old].state == now[new].state));
    pairs.join(&was, &now, |it| (it.kind, it.state, it.name));
    pairs.keep(in_order.iter());
    pairs.join(&was, &now, |it| (it.kind, it.name));
    pairs.join(&was, &now, |it| (it.kind, it.state));
    pairs.links(&in_order)
}

struct Pairs {
    old_of: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl Pairs {
    /// Adds those whose items are both still free.
    fn keep<'a>(&mut self, pairs: impl Iterator<Item = &'a (usize, usize)>) {
        for &(old, new) in pairs {
            if !self.is_taken[old] && self.old_of[new].is_none() {
                (self.old_of[new], self.is_taken[old]) = (Some(old), true);
            }
        }
    }

    /// Pairs free items that have the same `mark`, wherever they are.
    fn join<M: Eq + Hash>(&mut self, was: &[Key], now: &[Key], mark: impl Fn(Key) -> M) {
        let mut free = HashMap::<M, VecDeque<usize>>::new();
        for old in (0..was.len()).filter(|&old| !self.is_taken[old]) {
            free.entry(mark(was[old])).or_default().push_back(old);
        }
        let pairs = (0..now.len())
            .filter(|&new| self.old_of[new].is_none())
            .filter_map(|new| Some((free.get_mut(&mark(now[new]))?.pop_front()?, new)));
        self.keep(pairs.into_iter().collect::<Vec<_>>().iter());
    }

    /// Free items between the same two neighbours have replaced one another.
    fn links(&self, in_order: &[(usize, usize)]) -> Vec<Link> {
        let neighbours = in_order.iter().filter(|&&(old, new)| self.old_of[new] == Some(old));
        let end = (self.is_taken.len(), self.old_of.len());
        let mut links = Vec::new();
        let mut start = (0, 0);
        let pair = |new: usize| Some(Link { was: vec![(*self.old_of.get(new)?)?], now: vec![new] });
        for &(old, new) in neighbours.chain([&end]) {
            let was: Vec<_> = (start.0..old).filter(|&old| !self.is_taken[old]).collect();
            let now: Vec<_> = (start.1..new).filter(|&new| self.old_of[new].is_none()).collect();
            if was.is_empty() || now.is_empty() {
                links.extend(was.into_iter().map(|it| Link { was: vec![it], now: vec![] }));
                links.extend(now.into_iter().map(|it| Link { was: vec![], now: vec![it] }));
            } else {
                links.push(Link { was, now });
            }
            links.extend((start.1..=new).filter_map(pair));
            start = (old + 1, new + 1);
        }
        links
    }
}

#[derive(Clone, Copy)]
enum Move {
    Pair,
    SkipOld,
    SkipNew,
}

/// The pairs of greatest worth that keep the order of both lists.
fn in_order(was: &[Key], now: &[Key], most_pairs: usize) -> Vec<(usize, usize)> {
    let reach = most_pairs.max(now.len()).div_ceil(was.len().max(1));
    let window = |old: usize| -> Range<usize> {
        let centre = old * now.len() / was.len();
        centre.saturating_sub(reach)..now.len().min(centre + reach + 1)
    };
    // The worth of the old items so far, against each number of new ones.
    let mut best = vec![0; now.len() + 1];
    let mut moves = Vec::with_capacity(was.len());
    for (old, a) in was.iter().enumerate() {
        let mut without_both = best[window(old).start];
        moves.push(
            window(old)
                .map(|new| {
                    let b = now[new];
                    let without_old = best[new + 1];
                    let without_new = best[new];
                    let paired = without_both
                        + KIND
                        + STATE * u64::from(a.state == b.state)
                        + SCOPE * u64::from(a.scope == b.scope)
                        + NAME * u64::from(a.name == b.name);
                    let (worth, choice) =
                        if a.kind == b.kind && paired > without_old.max(without_new) {
                            (paired, Move::Pair)
                        } else if without_old >= without_new {
                            (without_old, Move::SkipOld)
                        } else {
                            (without_new, Move::SkipNew)
                        };
                    (best[new + 1], without_both) = (worth, without_old);
                    choice
                })
                .collect::<Vec<_>>(),
        );
    }
    let mut pairs = Vec::new();
    let mut old = was.len();
    let mut new = now.len();
    while old > 0 && new > 0 {
        let column = (new - 1).checked_sub(window(old - 1).start);
        match column.map_or(Some(&Move::SkipOld), |column| moves[old - 1].get(column)) {
            Some(Move::Pair) => {
                (old, new) = (old - 1, new - 1);
                pairs.push((old, new));
            }
            Some(Move::SkipOld) => old -= 1,
            Some(Move::SkipNew) | None => new -= 1,
        }
    }
    pairs.reverse();
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Items are `NAME:STATE`, of the kind of their first letter. Gives the links that are news.
    fn news(was: &str, now: &str) -> Vec<String> {
        fn item(text: &str) -> Item<'_> {
            let (name, state) = text.split_once(':').unwrap();
            Item { name, kind: name[..1].to_owned(), state: state.to_owned() }
        }
        let [was, now] = [was, now].map(|it| it.split_whitespace().map(item).collect::<Vec<_>>());
        let names = |items: &[Item], at: &[usize]| {
            at.iter().map(|&at| items[at].name).collect::<Vec<_>>().join("+")
        };
        let mut links = align(&was, &now);
        assert_eq!(links.iter().map(|it| it.was.len()).sum::<usize>(), was.len());
        assert_eq!(links.iter().map(|it| it.now.len()).sum::<usize>(), now.len());
        links.retain(|link| match (&link.was[..], &link.now[..]) {
            (&[a], &[b]) => (&was[a].kind, &was[a].state) != (&now[b].kind, &now[b].state),
            _ => true,
        });
        links.iter().map(|it| names(&was, &it.was) + ">" + &names(&now, &it.now)).collect()
    }

    #[test]
    fn only_what_was_edited_is_news() {
        for (was, now, expected) in [
            ("a0:1 a1:2 a2:3", "a0:1 a1:9 a2:2 a3:3", &[">a1"][..]),
            ("a0:1 a1:2 a2:3", "a0:2 a1:3", &["a0>"]),
            ("a0:1 b1:2 a2:1 b3:2", "a0:1 c1:5 c2:5 b3:2 a4:1 b5:2", &[">c1", ">c2"]),
            ("ax:1 ay:1", "ax:1 anew:1 ay:1", &[">anew"]),
            ("ax:1 ay:2", "ax:5 anew:6 ay:7", &["ax>ax", ">anew", "ay>ay"]),
            ("aw:1 ax:2 ay:3 az:4", "az:4 ay:3 ax:2 aw:9", &["aw>aw"]),
            ("ax:1 ay:2", "ax:2 ay:1", &["ax>ax", "ay>ay"]),
            ("a0:1 b1:2 c2:3 a3:4", "a0:1 d1:1 a2:4", &["b1+c2>d1"]),
            ("b0:9 a1:1", "a0:1 c1:2", &["b0>", ">c1"]),
            ("", "a:1", &[">a"]),
            ("a:1", "", &["a>"]),
        ] {
            assert_eq!(news(was, now), expected, "{was} to {now}");
        }
    }

    #[test]
    fn long_lists_are_paired_near_the_diagonal() {
        let key = |at: usize| Key { name: 0, scope: 0, kind: at % 3, state: at };
        let was: Vec<_> = (0..1000).map(key).collect();
        let now: Vec<_> = (0..400).chain(5000..5004).chain(400..1000).map(key).collect();
        let expected = (0..1000).map(|old| (old, if old < 400 { old } else { old + 4 }));
        assert_eq!(in_order(&was, &now, 10_000), Vec::from_iter(expected));
    }
}
