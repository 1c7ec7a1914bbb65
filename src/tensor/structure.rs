//! What stands for the way that elements lie on tiles, so that equal plans are made and costed once.

use std::hash::Hash;

use super::ids::{Fingerprint, TileId, TileRange};

/// Its form and its place are kept apart, so that equal layers on different IPUs can be recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Structure {
    /// It counts tiles from the first.
    form: Fingerprint,
    /// From its first tile to its last, if it has any.
    extent: Option<TileRange>,
}

impl Structure {
    /// Of something that names these tiles, in this order.
    pub(super) fn on_tiles(details: impl Hash, tiles: impl Iterator<Item = TileId>) -> Self {
        let mut tiles: Vec<i32> = tiles.map(|tile| tile.index() as i32).collect();
        let first = tiles.iter().copied().min().unwrap_or(0);
        let last = tiles.iter().copied().max();
        for tile in &mut tiles {
            *tile -= first;
        }
        Self {
            form: Fingerprint::of((details, Fingerprint::of_words(&tiles))),
            extent: last.map(|last| TileRange { start: first as usize, end: last as usize + 1 }),
        }
    }

    /// Of something that is made of these parts.
    pub(crate) fn of(details: impl Hash, parts: &[Self]) -> Self {
        let extent = parts
            .iter()
            .filter_map(|part| part.extent)
            .reduce(|a, b| TileRange { start: a.start.min(b.start), end: a.end.max(b.end) });
        let first = extent.map_or(0, |extent| extent.start);
        let parts: smallvec::SmallVec<[_; 4]> =
            parts.iter().map(|part| part.seen_from(first)).collect();
        Self { form: Fingerprint::of((details, &parts[..])), extent }
    }

    pub(crate) fn extent(self) -> Option<TileRange> {
        self.extent
    }

    /// It is equal for structures that lie alike, each counted from its own `origin`.
    pub(crate) fn seen_from(self, origin: usize) -> (Fingerprint, i64) {
        (self.form, self.extent.map_or(0, |extent| extent.start as i64 - origin as i64))
    }
}
