//! What each tile wants of a tensor.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::ids::{Fingerprint, TileId};
use super::nest::{MAX_LOOPS, Nest, Point};
use super::structure::Structure;

/// For each of some tiles, nests from row-major positions of a tensor to places in a buffer.
///
/// Tiles that want the same elements share a pattern, which an exchange plans once and multicasts.
#[derive(Debug)]
pub(crate) struct Regions {
    id: Structure,
    /// Each tile with its pattern, in ascending order.
    tiles: Vec<(TileId, u32)>,
    patterns: Vec<Pattern>,
    /// Nests, each as `from, to, loops` and then `count, from, to` for each loop.
    words: Vec<i32>,
    overlapping: bool,
}

#[derive(Clone, Debug)]
struct Pattern {
    words: Range<usize>,
    len: usize,
}

impl Regions {
    pub(crate) fn structure(&self) -> Structure {
        self.id
    }

    /// Whether a position may be wanted twice by one pattern, or by two patterns.
    pub(crate) fn is_overlapping(&self) -> bool {
        self.overlapping
    }

    /// Each tile that wants anything, in ascending order, with its pattern.
    pub(crate) fn tiles(&self) -> impl ExactSizeIterator<Item = (TileId, usize)> + '_ {
        self.tiles.iter().map(|&(tile, pattern)| (tile, pattern as usize))
    }

    pub(crate) fn pattern_count(&self) -> usize {
        self.patterns.len()
    }

    pub(crate) fn pattern_on(&self, tile: TileId) -> Option<usize> {
        let index = tile.position_in(&self.tiles, |&(tile, _)| tile).ok()?;
        let (_, pattern) = self.tiles[index];
        Some(pattern as usize)
    }

    /// How many elements a pattern holds.
    pub(crate) fn len(&self, pattern: usize) -> usize {
        self.patterns[pattern].len
    }

    /// The nests of a tile's pattern, if it has one.
    pub(crate) fn on(&self, tile: TileId) -> impl Iterator<Item = Nest> + '_ {
        self.pattern_on(tile).into_iter().flat_map(|pattern| self.nests(pattern))
    }

    pub(crate) fn nests(&self, pattern: usize) -> impl Iterator<Item = Nest> + '_ {
        let mut words = &self.words[self.patterns[pattern].words.clone()];
        std::iter::from_fn(move || {
            let (&[from, to, depth], rest) = words.split_first_chunk()?;
            let (loops, later) = rest.split_at(3 * depth as usize);
            words = later;
            let mut nest = Nest::at(Point::new(from, to));
            let (loops, _) = loops.as_chunks();
            for &[count, from, to] in loops {
                nest.repeat(count, Point::new(from, to));
            }
            Some(nest)
        })
    }
}

/// Collects [`Regions`] a tile at a time, in any order of tiles.
#[derive(Default)]
pub(crate) struct RegionsBuilder {
    tiles: Vec<(TileId, u32)>,
    patterns: Vec<Pattern>,
    known: FxHashMap<Fingerprint, u32>,
    words: Vec<i32>,
    /// Where the current tile's words start.
    start: usize,
    /// How many elements the current tile has so far.
    len: usize,
    /// Equal runs at equal distances wait here to become one nest.
    series: Option<Series>,
}

#[derive(Clone, Copy)]
struct Series {
    first: usize,
    len: usize,
    count: usize,
    distance: i64,
}

impl RegionsBuilder {
    /// Adds a nest that says for itself where its elements go.
    pub(crate) fn nest(&mut self, nest: &Nest) {
        self.words.extend([nest.base.from, nest.base.to, nest.loops().len() as i32]);
        self.words.extend(
            nest.loops().iter().flat_map(|level| [level.count, level.step.from, level.step.to]),
        );
        self.len += nest.len();
    }

    /// Appends neighbouring positions to the tile's buffer.
    pub(crate) fn run(&mut self, positions: Range<usize>) {
        let first = positions.start;
        let len = positions.len();
        if let Some(series) = self.series.as_mut().filter(|series| series.len == len) {
            let offset = first as i64 - series.first as i64;
            if series.count == 1 || offset == series.distance * series.count as i64 {
                series.distance = offset / series.count as i64;
                series.count += 1;
                return;
            }
        }
        self.flush();
        self.series = (len > 0).then_some(Series { first, len, count: 1, distance: 0 });
    }

    fn flush(&mut self) {
        if let Some(Series { first, len, count, distance }) = self.series.take() {
            let step = Point::new(distance as i32, len as i32);
            let mut nest = Nest::run(first, self.len, len).repeated(count as i32, step);
            nest.tidy();
            self.nest(&nest);
        }
    }

    /// Appends a box of a tensor of `shape` to the tile's buffer, in row-major order.
    pub(crate) fn block(&mut self, shape: &[usize], ranges: &[Range<usize>]) {
        self.flush();
        if ranges.iter().any(Range::is_empty) {
            return;
        }
        // Each loop is a count and its two steps, and the innermost is first. A loop that goes on
        // where the last one ends is merged into it.
        let mut loops = [[0; 3]; MAX_LOOPS];
        let mut depth = 0;
        let mut first = 0;
        let mut stride = 1;
        let mut len = 1;
        for (axis, (range, &size)) in ranges.iter().zip(shape).enumerate().rev() {
            let count = range.len() as i32;
            let step = stride as i32;
            match &mut loops[..depth] {
                _ if count == 1 => {}
                [.., [trips, from, _]] if *trips * *from == step => *trips *= count,
                _ if depth == MAX_LOOPS => {
                    // One nest cannot hold so many axes, so the outermost goes a position at a time.
                    let outer = ranges.iter().position(|range| range.len() > 1).unwrap_or(axis);
                    let mut thinner = ranges.to_vec();
                    for position in ranges[outer].clone() {
                        thinner[outer] = position..position + 1;
                        self.block(shape, &thinner);
                    }
                    return;
                }
                _ => {
                    loops[depth] = [count, step, len];
                    depth += 1;
                }
            }
            first += range.start * stride;
            stride *= size;
            len *= count;
        }
        self.words.extend([first as i32, self.len as i32, depth as i32]);
        self.words.extend_from_slice(loops[..depth].as_flattened());
        self.len += len as usize;
    }

    /// Gives everything added since the last call to `tile`, which must not have had its turn.
    pub(crate) fn give_to(&mut self, tile: TileId) {
        self.flush();
        if self.len > 0 {
            let fresh = self.patterns.len() as u32;
            let id = Fingerprint::of_words(&self.words[self.start..]);
            let pattern = *self.known.entry(id).or_insert(fresh);
            if pattern == fresh {
                self.patterns.push(Pattern { words: self.start..self.words.len(), len: self.len });
            } else {
                self.words.truncate(self.start);
            }
            self.tiles.push((tile, pattern));
        }
        self.start = self.words.len();
        self.len = 0;
    }

    /// Finishes regions in which different patterns share no position, and none has one twice.
    pub(crate) fn disjoint(self) -> Regions {
        self.finish(false)
    }

    /// Finishes regions of any kind. Planning their exchange takes a search for shared elements.
    pub(crate) fn overlapping(self) -> Regions {
        self.finish(true)
    }

    fn finish(mut self, overlapping: bool) -> Regions {
        self.tiles.sort_unstable();
        let Self { tiles, patterns, words, .. } = self;
        let owned: Vec<i32> = tiles.iter().map(|&(_, pattern)| pattern as i32).collect();
        let ends: Vec<i32> = patterns.iter().map(|pattern| pattern.words.end as i32).collect();
        let details = [&owned, &ends, &words].map(|words| Fingerprint::of_words(words));
        let id = Structure::on_tiles(details, tiles.iter().map(|&(tile, _)| tile));
        Regions { id, tiles, patterns, words, overlapping }
    }
}
