//! Pairing the items of two lists by their places, as a diff does, since names may be renumbered.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::ops::Range;

/// About this many pairs are weighed at most. Longer lists are compared only near the diagonal.
const MOST_PAIRS: usize = 1 << 24;
/// A pair scores these for an equal kind and an equal state. Scopes and names only break ties.
const KIND: u64 = 4 << 32;
const STATE: u64 = 3 << 32;
const SCOPE: u64 = 2;
const NAME: u64 = 1;

pub(super) struct ListItem<'a> {
    pub(super) name: &'a str,
    /// Only items of one kind are paired.
    pub(super) kind: String,
    /// Two items have equal states if nothing has changed.
    pub(super) state: String,
}

/// Indices into the two lists: a pair, one item alone, or several that took the place of others.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Alignment {
    pub(super) was: Vec<usize>,
    pub(super) now: Vec<usize>,
}

/// Gives what comes before the last `/` of a name.
pub(super) fn scope(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(scope, _)| scope)
}

/// An item with its texts numbered, so that they compare quickly.
#[derive(Clone, Copy)]
struct InternedItem {
    name: usize,
    scope: usize,
    kind: usize,
    state: usize,
}

/// An index into the old list, and one into the new list.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Pair {
    old: usize,
    new: usize,
}

/// Puts every item in exactly one link. The links are in the order of `now`.
pub(super) fn align<'a>(was: &'a [ListItem<'a>], now: &'a [ListItem<'a>]) -> Vec<Alignment> {
    let mut numbers = HashMap::new();
    let mut key = |item: &'a ListItem<'a>| {
        let texts = [item.name, scope(item.name), &item.kind, &item.state];
        let [name, scope, kind, state] = texts.map(|text| {
            let next = numbers.len();
            *numbers.entry(text).or_insert(next)
        });
        InternedItem { name, scope, kind, state }
    };
    let was: Vec<_> = was.iter().map(&mut key).collect();
    let now: Vec<_> = now.iter().map(&mut key).collect();
    let in_order = in_order(&was, &now, MOST_PAIRS);
    let mut pairing = Pairing { old_of: vec![None; now.len()], is_taken: vec![false; was.len()] };
    // An item that only moved must not be taken for a change to the one in its new place.
    for &pair in &in_order {
        if was[pair.old].state == now[pair.new].state {
            pairing.add_if_free(pair);
        }
    }
    pairing.join(&was, &now, |item| (item.kind, item.state, item.name));
    for &pair in &in_order {
        pairing.add_if_free(pair);
    }
    pairing.join(&was, &now, |item| (item.kind, item.name));
    pairing.join(&was, &now, |item| (item.kind, item.state));
    pairing.links(&in_order)
}

/// The pairs that have been chosen so far.
struct Pairing {
    /// Each new item has the index of its partner here.
    old_of: Vec<Option<usize>>,
    /// Each old item is marked here once it has a partner.
    is_taken: Vec<bool>,
}

impl Pairing {
    fn add_if_free(&mut self, Pair { old, new }: Pair) {
        if !self.is_taken[old] && self.old_of[new].is_none() {
            self.old_of[new] = Some(old);
            self.is_taken[old] = true;
        }
    }

    /// Pairs free items that have the same `mark`, wherever they are.
    fn join<M: Eq + Hash>(
        &mut self,
        was: &[InternedItem],
        now: &[InternedItem],
        mark: impl Fn(InternedItem) -> M,
    ) {
        let mut free = HashMap::<M, VecDeque<usize>>::new();
        for old in (0..was.len()).filter(|&old| !self.is_taken[old]) {
            free.entry(mark(was[old])).or_default().push_back(old);
        }
        for (new, &item) in now.iter().enumerate() {
            if self.old_of[new].is_none()
                && let Some(old) = free.get_mut(&mark(item)).and_then(VecDeque::pop_front)
            {
                self.add_if_free(Pair { old, new });
            }
        }
    }

    /// Free items that lie between the same two kept pairs have replaced one another.
    fn links(&self, in_order: &[Pair]) -> Vec<Alignment> {
        let kept = in_order.iter().filter(|pair| self.old_of[pair.new] == Some(pair.old));
        let past_the_end = Pair { old: self.is_taken.len(), new: self.old_of.len() };
        let mut links = Vec::new();
        let mut start = Pair { old: 0, new: 0 };
        for end in kept.chain([&past_the_end]) {
            let was: Vec<_> = (start.old..end.old).filter(|&old| !self.is_taken[old]).collect();
            let now: Vec<_> =
                (start.new..end.new).filter(|&new| self.old_of[new].is_none()).collect();
            if was.is_empty() || now.is_empty() {
                links.extend(was.into_iter().map(|old| Alignment { was: vec![old], now: vec![] }));
                links.extend(now.into_iter().map(|new| Alignment { was: vec![], now: vec![new] }));
            } else {
                links.push(Alignment { was, now });
            }
            for new in start.new..=end.new {
                if let Some(&Some(old)) = self.old_of.get(new) {
                    links.push(Alignment { was: vec![old], now: vec![new] });
                }
            }
            start = Pair { old: end.old + 1, new: end.new + 1 };
        }
        links
    }
}

#[derive(Clone, Copy)]
enum Edit {
    Pair,
    SkipOld,
    SkipNew,
}

fn score(old: InternedItem, new: InternedItem) -> u64 {
    KIND + STATE * u64::from(old.state == new.state)
        + SCOPE * u64::from(old.scope == new.scope)
        + NAME * u64::from(old.name == new.name)
}

/// Finds the pairs of highest total score that keep the order of both lists, by dynamic programming.
fn in_order(was: &[InternedItem], now: &[InternedItem], most_pairs: usize) -> Vec<Pair> {
    let reach = most_pairs.max(now.len()).div_ceil(was.len().max(1));
    let window = |old: usize| -> Range<usize> {
        let centre = old * now.len() / was.len();
        centre.saturating_sub(reach)..now.len().min(centre + reach + 1)
    };
    // `best[n]` is the score of the old items so far against the first `n` new ones.
    let mut best = vec![0; now.len() + 1];
    let mut edits = Vec::with_capacity(was.len());
    for (old, &old_item) in was.iter().enumerate() {
        let mut without_both = best[window(old).start];
        let mut row = Vec::with_capacity(window(old).len());
        for new in window(old) {
            let without_old = best[new + 1];
            let without_new = best[new];
            let paired = without_both + score(old_item, now[new]);
            if old_item.kind == now[new].kind && paired > without_old.max(without_new) {
                best[new + 1] = paired;
                row.push(Edit::Pair);
            } else if without_old >= without_new {
                row.push(Edit::SkipOld);
            } else {
                best[new + 1] = without_new;
                row.push(Edit::SkipNew);
            }
            without_both = without_old;
        }
        edits.push(row);
    }

    let mut pairs = Vec::new();
    let mut old = was.len();
    let mut new = now.len();
    while old > 0 && new > 0 {
        // Outside the window, the way back leads towards it.
        let edit = match (new - 1).checked_sub(window(old - 1).start) {
            Some(column) => edits[old - 1].get(column).copied().unwrap_or(Edit::SkipNew),
            None => Edit::SkipOld,
        };
        match edit {
            Edit::Pair => {
                old -= 1;
                new -= 1;
                pairs.push(Pair { old, new });
            }
            Edit::SkipOld => old -= 1,
            Edit::SkipNew => new -= 1,
        }
    }
    pairs.reverse();
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives the links that are changes. An item is written `NAME:STATE`, and its first letter is its
    /// kind.
    fn changes(was: &str, now: &str) -> Vec<String> {
        fn item(text: &str) -> ListItem<'_> {
            let (name, state) = text.split_once(':').unwrap();
            ListItem { name, kind: name[..1].to_owned(), state: state.to_owned() }
        }
        let was: Vec<_> = was.split_whitespace().map(item).collect();
        let now: Vec<_> = now.split_whitespace().map(item).collect();
        let names = |items: &[ListItem], at: &[usize]| {
            at.iter().map(|&at| items[at].name).collect::<Vec<_>>().join("+")
        };
        let mut links = align(&was, &now);
        assert_eq!(links.iter().map(|link| link.was.len()).sum::<usize>(), was.len());
        assert_eq!(links.iter().map(|link| link.now.len()).sum::<usize>(), now.len());
        links.retain(|link| match (&link.was[..], &link.now[..]) {
            (&[a], &[b]) => (&was[a].kind, &was[a].state) != (&now[b].kind, &now[b].state),
            _ => true,
        });
        links.iter().map(|link| names(&was, &link.was) + ">" + &names(&now, &link.now)).collect()
    }

    #[test]
    fn only_what_was_edited_is_a_change() {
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
            assert_eq!(changes(was, now), expected, "{was} to {now}");
        }
    }

    #[test]
    fn long_lists_are_paired_near_the_diagonal() {
        let key = |at: usize| InternedItem { name: 0, scope: 0, kind: at % 3, state: at };
        let was: Vec<_> = (0..1000).map(key).collect();
        let now: Vec<_> = (0..400).chain(5000..5004).chain(400..1000).map(key).collect();
        let expected =
            (0..1000).map(|old| Pair { old, new: if old < 400 { old } else { old + 4 } });
        assert_eq!(in_order(&was, &now, 10_000), expected.collect::<Vec<_>>());
    }
}
