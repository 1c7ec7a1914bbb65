//! A table by tile that is walked and cleared in time that follows the tiles in it.

use crate::tensor::TileId;

/// Room for about a chip is made at once, since growing to it would copy every entry twice.
const USUAL_TILES: usize = 1536;

pub(super) struct TileMap<T> {
    /// For each tile, one more than its index in `entries`, or 0 if it has no entry.
    places: Vec<u32>,
    entries: Vec<(TileId, T)>,
}

impl<T: Default> TileMap<T> {
    pub(super) fn new(tiles: usize) -> Self {
        Self { places: vec![0; tiles], entries: Vec::with_capacity(tiles.min(USUAL_TILES)) }
    }

    #[inline]
    pub(super) fn entry(&mut self, tile: TileId) -> &mut T {
        let place = &mut self.places[tile.index()];
        if *place == 0 {
            self.entries.push((tile, T::default()));
            *place = self.entries.len() as u32;
        }
        let (_, value) = &mut self.entries[*place as usize - 1];
        value
    }

    /// Joins `value` to the tile's entry, or makes it the entry.
    #[inline]
    pub(super) fn merge(&mut self, tile: TileId, value: T, join: impl FnOnce(&mut T, T)) {
        match &mut self.places[tile.index()] {
            place @ 0 => {
                self.entries.push((tile, value));
                *place = self.entries.len() as u32;
            }
            place => {
                let (_, entry) = &mut self.entries[*place as usize - 1];
                join(entry, value);
            }
        }
    }

    pub(super) fn get(&self, tile: TileId) -> Option<&T> {
        let place = (self.places[tile.index()] as usize).checked_sub(1)?;
        let (_, value) = &self.entries[place];
        Some(value)
    }

    /// The entries, in the order in which the tiles were first used.
    pub(super) fn entries(&self) -> &[(TileId, T)] {
        &self.entries
    }

    pub(super) fn ascending(&self) -> impl Iterator<Item = &(TileId, T)> {
        let mut tiles: Vec<_> = self.entries.iter().map(|&(tile, _)| tile).collect();
        tiles.sort_unstable();
        tiles.into_iter().map(|tile| &self.entries[self.places[tile.index()] as usize - 1])
    }

    pub(super) fn clear(&mut self) {
        for (tile, _) in self.entries.drain(..) {
            self.places[tile.index()] = 0;
        }
    }
}
