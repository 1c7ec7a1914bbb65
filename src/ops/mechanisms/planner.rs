//! The frame of every planner: the ways to cut work, and the search for the best few.

use std::rc::Rc;
use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::program::Site;
use crate::tensor::shape::fewest_parts;

/// Past the first few, the numbers of parts that are tried grow by one part in this many (assumed).
const GROWTH_DIVISOR: usize = 5;

/// Numbers of parts worth trying for `len`, up to `most`: each gives smaller parts than the last.
fn counts(len: usize, most: usize) -> impl Iterator<Item = usize> {
    let most = most.min(len).max(1);
    std::iter::successors(Some(1), move |&count| {
        let size = len.div_ceil(count);
        if size <= 1 {
            return None;
        }
        let next = len.div_ceil(size - 1);
        (next <= most)
            .then(|| fewest_parts(len, (count + count / GROWTH_DIVISOR).clamp(next, most)))
    })
}

/// Visits ways of cutting dimensions of `lens` into at most `tiles` blocks.
pub(crate) fn for_each_split(lens: &[usize], tiles: usize, visit: &mut impl FnMut(&[usize])) {
    /// For each dimension, its [`counts`] by the tiles that are left for it.
    type Known = [Vec<Option<Rc<[usize]>>>];
    fn extend(
        lens: &[usize],
        tiles: usize,
        known: &mut Known,
        split: &mut Vec<usize>,
        visit: &mut impl FnMut(&[usize]),
    ) {
        let Some(&len) = lens.get(split.len()) else { return visit(split) };
        let most = tiles.min(len);
        let counts = known[split.len()][most].get_or_insert_with(|| counts(len, most).collect());
        for &count in counts.clone().iter() {
            split.push(count);
            if split.len() == lens.len() {
                visit(split)
            } else {
                extend(lens, tiles / count, known, split, visit)
            }
            split.pop();
        }
    }
    let mut known: Vec<_> = lens.iter().map(|len| vec![None; tiles.min(*len) + 1]).collect();
    extend(lens, tiles, &mut known, &mut Vec::new(), visit);
}

/// Visits every way of cutting dimensions of `lens` into at most `tiles` blocks in which no fewer parts
/// of a dimension would be as small.
pub(crate) fn for_each_distinct_split(
    lens: &[usize],
    tiles: usize,
    visit: &mut impl FnMut(&[usize]),
) {
    fn extend(
        lens: &[usize],
        tiles: usize,
        split: &mut Vec<usize>,
        visit: &mut impl FnMut(&[usize]),
    ) {
        let Some(&len) = lens.get(split.len()) else { return visit(split) };
        let mut count = 1;
        while count <= tiles {
            split.push(count);
            extend(lens, tiles / count, split, visit);
            split.pop();
            match len.div_ceil(count) {
                0 | 1 => break,
                size => count = len.div_ceil(size - 1),
            }
        }
    }
    extend(lens, tiles, &mut Vec::new(), visit);
}

/// Visits what `split` becomes when one dimension is cut more finely, onto tiles that it leaves idle.
/// [`for_each_split`] steps over some of these.
pub(crate) fn for_each_filling(
    lens: &[usize],
    tiles: usize,
    split: &[usize],
    visit: &mut impl FnMut(&[usize]),
) {
    let used: usize = split.iter().product();
    for (dim, (&len, &count)) in lens.iter().zip(split).enumerate() {
        let most = tiles / (used / count);
        if most > count && len.div_ceil(most) < len.div_ceil(count) {
            let mut filled = split.to_vec();
            filled[dim] = fewest_parts(len, most);
            visit(&filled);
        }
    }
}

/// How work is cut over tiles and in time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Split {
    /// The number of parts along each dimension. Each block gets a tile.
    pub(crate) parts: Vec<usize>,
    /// A tile takes its block in this many passes, one after another, to save memory.
    pub(crate) passes: usize,
    /// The dimension that the passes cut, if that is not the usual one.
    pub(crate) serial: Option<usize>,
    /// The dimension whose tiles are neighbours, if that is not the last.
    pub(crate) innermost: Option<usize>,
    /// The operand that a product holds in the matrix unit.
    pub(crate) held: Option<Held>,
}

/// The operand that stays in the matrix unit while the other streams by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Held {
    Left,
    Right,
}

impl Held {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Left => "left",
            Self::Right => "right",
        }
    }

    pub(crate) fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}

impl Split {
    /// Checks a split for a planner that has no `serial`, `near` or `hold`.
    pub(crate) fn check_plain(&self, most_passes: usize) -> Result<()> {
        ensure!(
            self.serial.is_none() && self.innermost.is_none() && self.held.is_none(),
            "only a product takes `serial`, `near` and `hold`"
        );
        self.check_passes(most_passes)
    }

    pub(crate) fn check_passes(&self, most: usize) -> Result<()> {
        ensure!(self.passes <= most, "`passes` can be at most {most} here, not {}", self.passes);
        Ok(())
    }
}

/// A dimension along which work can be cut.
pub(crate) struct Dimension {
    pub(crate) name: String,
    pub(crate) most_parts: usize,
}

impl Dimension {
    pub(crate) fn all(names: impl IntoIterator<Item = String>, most_parts: &[usize]) -> Vec<Self> {
        let each = names.into_iter().zip(most_parts);
        each.map(|(name, &most_parts)| Self { name, most_parts }).collect()
    }
}

/// Work that can be cut in many ways, and a guess at what each costs.
pub(crate) trait Planner {
    /// Whether there is no work, and so no split.
    fn is_empty(&self) -> bool {
        false
    }

    fn heeds_memory_share(&self) -> bool {
        true
    }

    fn dimensions(&self) -> Vec<Dimension>;

    /// The best splits, of which there are at most `most`.
    fn splits(&self, site: Site<'_>, most: usize) -> Result<Arc<Vec<Split>>>;

    /// Whether our own planner counts costs which PopLibs' overlooks.
    fn has_own_split(&self) -> bool {
        false
    }

    /// The best split by our own planner, if it has one.
    fn own_split(&self, _: Site<'_>) -> Result<Option<Split>> {
        Ok(None)
    }

    /// Splits that would be good if this input stayed on the tiles, from those that keep least of it.
    fn resident_splits(&self, _: Site<'_>, _input: usize) -> Result<Vec<Split>> {
        Ok(Vec::new())
    }

    /// Refuses passes that it cannot make. The parts suit its dimensions.
    fn check(&self, split: &Split) -> Result<()>;

    /// A split that the user has given, with what that leaves to the planner.
    fn completed(&self, split: Split, _: Site<'_>) -> Result<Split> {
        self.check(&split).map(|()| split)
    }
}

/// Keeps the cheapest few distinct offers. Of offers that cost the same, the earlier wins.
pub(crate) struct Shortlist<C, T> {
    most: usize,
    kept: Vec<(C, T)>,
}

impl<C: PartialOrd + Copy, T: PartialEq> Shortlist<C, T> {
    pub(crate) fn new(most: usize) -> Self {
        Self { most, kept: Vec::new() }
    }

    /// The cost that an offer must beat, once the list is full.
    pub(crate) fn bar(&self) -> Option<C> {
        self.kept.get(self.most - 1).map(|&(cost, _)| cost)
    }

    pub(crate) fn offer(&mut self, cost: C, make: impl FnOnce() -> T) {
        if self.bar().is_none_or(|bar| cost < bar) {
            let offer = (cost, make());
            if !self.kept.contains(&offer) {
                self.kept.insert(self.kept.partition_point(|&(kept, _)| kept <= cost), offer);
                self.kept.truncate(self.most);
            }
        }
    }

    pub(crate) fn into_vec(self) -> Vec<T> {
        self.kept.into_iter().map(|(_, offer)| offer).collect()
    }
}

/// The `most` splits that `cost` puts lowest. Of equals, those that cut later dimensions most win.
pub(crate) fn best_splits<C: PartialOrd + Copy>(
    lens: &[usize],
    tiles: usize,
    most: usize,
    mut cost: impl FnMut(&[usize]) -> C,
) -> Vec<Vec<usize>> {
    let mut best = Shortlist::new(most);
    for_each_split(lens, tiles, &mut |split| best.offer(cost(split), || split.to_vec()));
    best.into_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_give_ever_smaller_parts_and_reach_the_most() {
        assert_eq!(counts(10, 100).collect::<Vec<_>>(), [1, 2, 3, 4, 5, 10]);
        assert_eq!(counts(1_000_000, 368).last(), Some(368));
        assert_eq!(counts(0, 8).collect::<Vec<_>>(), [1]);
    }

    #[test]
    fn fillings_use_idle_tiles_only_for_smaller_blocks() {
        let fillings = |split: [usize; 2]| {
            let mut all = Vec::new();
            for_each_filling(&[768, 256], 1472, &split, &mut |filled| all.push(filled.to_vec()));
            all
        };
        assert_eq!(fillings([10, 128]), [[11, 128]]);
        assert_eq!(fillings([4, 100]), [[14, 100], [4, 256]]);
        assert!(fillings([23, 64]).is_empty());
    }
}
