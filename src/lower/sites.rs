//! Where each node runs, and where each tensor belongs.

use crate::graph::{Network, Node};
use crate::ops::ValueId;
use crate::program::{Cache, Site};

pub(crate) struct Sites<'a> {
    pub(super) network: &'a Network,
    cache: &'a Cache,
}

impl<'a> Sites<'a> {
    pub(crate) fn new(network: &'a Network, cache: &'a Cache) -> Self {
        Self { network, cache }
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
        let target = &self.cache.target;
        let tiles = node.and_then(|node| node.slot.tiles).unwrap_or(target.all_tiles());
        let site = Site { cache: self.cache, scope: target.scope(tiles) };
        node.and_then(|node| node.slot.memory_share).map_or(site, |share| site.within(share))
    }
}
