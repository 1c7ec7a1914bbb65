//! Where an op is planned.

use std::any::Any;
use std::hash::Hash;
use std::sync::Arc;

use super::cache::Cache;
use crate::error::Result;
use crate::tensor::shape::even_part;
use crate::tensor::{Grain, Layout, Mapping, Rule, TensorType, TileId, TileRange};
use crate::tiles::{Scope, Target};

/// A scope of a machine, with the plans that have been made for that machine.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) cache: &'a Cache,
    pub(crate) scope: Scope,
}

impl<'a> Site<'a> {
    /// The same tiles, with another memory share.
    pub(crate) fn within(self, share: f64) -> Self {
        let planning_bytes = (self.target().tile_bytes as f64 * share) as usize;
        Self { scope: Scope { planning_bytes, ..self.scope }, ..self }
    }

    pub(crate) fn target(self) -> &'a Target {
        &self.cache.target
    }

    pub(crate) fn tiles(self) -> TileRange {
        self.scope.tiles
    }

    /// The `nth` IPU of a scope that spans several.
    pub(crate) fn on_ipu(self, nth: usize) -> Self {
        let chip = self.target().tiles;
        let tiles = TileRange::new(self.tiles().start + nth * chip, chip);
        Self { scope: Scope { tiles, ..self.scope }, ..self }
    }

    /// For a plan that follows from the scope's size, and so serves every IPU alike.
    pub(crate) fn anywhere(self) -> Self {
        let tiles = TileRange::new(0, self.tiles().len());
        Self { scope: Scope { tiles, ..self.scope }, ..self }
    }

    /// A plan that depends only on `key` and the site, made once.
    pub(crate) fn plan<T: Any + Send + Sync>(
        self,
        key: impl Hash,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.cache.get_or_make((self.scope, key), self.tiles().len(), make)
    }

    /// The default mapping, from the scope's `first` tile.
    pub(crate) fn linear(self, kind: &TensorType, first: usize) -> Mapping {
        let make = || Mapping::spread(&kind.shape, Grain::of(kind.dtype), self.tiles(), first);
        self.plan((kind, first), || Ok(make()))
            .map_or_else(|_| make(), |known| Mapping::clone(&known))
    }

    /// For a stage that spans IPUs, a mapping that gives each its part of a batch of matrices, as a product of
    /// them is divided. Each part is linear on its IPU.
    pub(crate) fn linear_on_each_ipu(self, kind: &TensorType) -> Mapping {
        let ipus = self.target().stage_ipus;
        let matrices: usize = kind.shape.iter().rev().skip(2).product();
        let units = if 2 * matrices > ipus { matrices } else { kind.len() };
        let mut runs = Vec::new();
        for ipu in 0..ipus.min(units) {
            let len = even_part(units, ipus.min(units), ipu).len() * (kind.len() / units);
            let tiles = self.on_ipu(ipu).tiles();
            let cuts = Grain::of(kind.dtype).cuts(len, tiles.len());
            runs.extend(
                cuts.windows(2).enumerate().map(|(nth, run)| (run[1] - run[0], tiles.tile(nth))),
            );
        }
        Mapping::runs(&kind.shape, runs)
    }

    /// A layout whose tile 0 is the scope's first, as in Poplar's virtual graphs.
    pub(crate) fn mapping_from_tile_zero(
        self,
        layout: &Layout,
        kind: &TensorType,
    ) -> Result<Mapping> {
        let tiles = self.tiles();
        let mapping = Mapping::from_layout(layout, kind, self.anywhere().tiles())?;
        if tiles.start == 0 { Ok(mapping) } else { mapping.moved(|tile| tiles.tile(tile.index())) }
    }

    /// A named layout over the scope or, if it names a tile outside that, over the whole machine.
    pub(crate) fn mapping(self, layout: &Layout, kind: &TensorType) -> Result<Mapping> {
        let is_inside = layout.named_tile().is_none_or(|at| self.tiles().contains(TileId::new(at)));
        let is_inside = is_inside && !matches!(layout.rule, Rule::Tiles(_));
        let tiles = if is_inside { self.tiles() } else { self.target().all_tiles() };
        let make = || Mapping::from_layout(layout, kind, tiles);
        self.plan((layout, kind, tiles), make).map(|mapping| Mapping::clone(&mapping))
    }
}
