//! The plan that gathers and scatters share: a grid over a table's groups, rows and columns, and over
//! the indices. It is fixed before any index is known, so their values never change the cost.

mod cycles;
mod plan;
mod problem;
mod search;

use std::sync::Arc;

pub(super) use self::cycles::{partials_estimate, positions_estimate, slice_estimate};
pub(crate) use self::plan::TiledLookup;
pub(super) use self::plan::operand;
pub(crate) use self::problem::{Access, Lookup};
pub(super) use self::problem::{COLUMN, GROUP, INDEX, ROW, Sizes};
use self::search::{Goal, MAX_CHUNKS, Search};
use super::planner::{Dimension, Planner, Split};
use crate::error::Result;
use crate::program::Site;

/// The numbers of copies of a resident table that are worth trying (assumed).
const TABLE_COPIES: [usize; 3] = [2, 4, 8];

impl Planner for Lookup {
    fn is_empty(&self) -> bool {
        self.is_empty()
    }

    fn dimensions(&self) -> Vec<Dimension> {
        Dimension::all(["groups", "rows", "indices", "columns"].map(str::to_owned), &self.units())
    }

    fn splits(&self, site: Site<'_>, most: usize) -> Result<Arc<Vec<Split>>> {
        let goal = if self.is_embedding { Goal::Memory } else { Goal::VendorsCycles };
        self.best_splits(site, goal, most)
    }

    fn has_own_split(&self) -> bool {
        true
    }

    fn own_split(&self, site: Site<'_>) -> Result<Option<Split>> {
        Ok(self.best_splits(site, Goal::AllCycles, 1)?.first().cloned())
    }

    /// Each copy of the table answers a part of the indices.
    fn resident_splits(&self, site: Site<'_>, input: usize) -> Result<Vec<Split>> {
        if self.access != Access::Read || input != 0 {
            return Ok(Vec::new());
        }
        let search = Search::new(*self, site, Goal::AllCycles);
        let most_copies = self.indices.min(site.tiles().len());
        let copies = TABLE_COPIES.into_iter().filter(|&copies| copies <= most_copies);
        Ok(copies.map(|copies| search.best_with_copies(copies)).collect())
    }

    fn check(&self, split: &Split) -> Result<()> {
        split.check_plain(MAX_CHUNKS.min(self.indices / split.parts[INDEX]))
    }
}

impl Lookup {
    fn best_splits(&self, site: Site<'_>, goal: Goal, most: usize) -> Result<Arc<Vec<Split>>> {
        let best = || Ok(Search::new(*self, site, goal).best(most));
        site.anywhere().plan((self, goal, most), best)
    }

    /// Cuts the lookup by `split`, or else by the split that PopLibs would choose.
    pub(crate) fn divided(self, site: Site<'_>, split: Option<&Split>) -> Result<TiledLookup> {
        Ok(match split {
            Some(split) => TiledLookup::new(self, split, site.tiles()),
            None => TiledLookup::new(self, &self.splits(site, 1)?[0], site.tiles()),
        })
    }

    /// Cuts an addition to a table that a read's plan has laid out. That plan serves again if it was made
    /// for both, or if the table can then stay where it is.
    pub(crate) fn divided_in_place(self, site: Site<'_>) -> Result<TiledLookup> {
        let read = &Self { access: Access::Read, ..self }.splits(site, 1)?[0];
        let serves_again = self.is_embedding || read.parts[INDEX] == 1;
        self.divided(site, serves_again.then_some(read))
    }
}
