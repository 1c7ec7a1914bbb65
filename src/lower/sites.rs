//! Where each node runs, and where each tensor belongs.

use crate::graph::{Network, Node};
use crate::ops::ValueId;
use crate::program::{Cache, Site};
use crate::tiles::Scope;

#[derive(Clone, Copy)]
pub(crate) struct Sites<'a> {
    pub(super) network: &'a Network,
    cache: &'a Cache,
    /// That of a node with no place.
    scope: Scope,
}

impl<'a> Sites<'a> {
    pub(crate) fn new(network: &'a Network, cache: &'a Cache) -> Self {
        Self { network, cache, scope: cache.target.scope(cache.target.all_tiles()) }
    }

    pub(super) fn within(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    pub(crate) fn of_node(&self, node: &Node) -> Site<'a> {
        self.of(Some(node))
    }

    /// That of the op that makes it or, for an input or a weight, of the first that reads it.
    pub(crate) fn of_tensor(&self, id: ValueId) -> Site<'a> {
        let reader = || Some(self.network.node(self.network.readers().first_use(id)?.node));
        self.of(self.network.maker(id).or_else(reader))
    }

    fn of(&self, node: Option<&Node>) -> Site<'a> {
        let tiles = node.and_then(|node| node.slot.tiles);
        let scope = tiles.map_or(self.scope, |tiles| self.cache.target.scope(tiles));
        let site = Site { cache: self.cache, scope };
        node.and_then(|node| node.slot.memory_share).map_or(site, |share| site.within(share))
    }
}
