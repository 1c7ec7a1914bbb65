//! A table by tile that is walked and cleared in time that follows the tiles in it.

use crate::tensor::TileId;

/// Room for about a chip is made at once, since growing to it would copy every entry twice.
const USUAL_TILES: usize = 1536;

pub(super) struct TileMap<T> {
    /// One more than each tile's place in `entries`; 0 where it has none.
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
        &mut self.entries[*place as usize - 1].1
    }

    /// Joins `value` to the tile's entry, or makes it the entry.
    #[inline]
    pub(super) fn merge(&mut self, tile: TileId, value: T, join: impl FnOnce(&mut T, T)) {
        match &mut self.places[tile.index()] {
            place @ 0 => {
                self.entries.push((tile, value));
                *place = self.entries.len() as u32;
            }
            place => join(&mut self.entries[*place as usize - 1].1, value),
        }
    }

    pub(super) fn get(&self, tile: TileId) -> Option<&T> {
        let place = (self.places[tile.index()] as usize).checked_sub(1)?;
        Some(&self.entries[place].1)
    }

    /// In the order in which the tiles were first used.
    pub(super) fn entries(&self) -> &[(TileId, T)] {
        &self.entries
    }

    pub(super) fn ascending(&self) -> impl Iterator<Item = &(TileId, T)> {
        let mut tiles: Vec<_> = self.entries.iter().map(|entry| entry.0).collect();
        tiles.sort_unstable();
        tiles.into_iter().map(|tile| &self.entries[self.places[tile.index()] as usize - 1])
    }

    pub(super) fn clear(&mut self) {
        self.entries.drain(..).for_each(|(tile, _)| self.places[tile.index()] = 0);
    }
}
