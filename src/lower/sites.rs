//! Where each node runs, and where each tensor belongs.

use crate::graph::{Network, Node, NodeId, Source};
use crate::ops::ValueId;
use crate::program::{Cache, Site};

pub(crate) struct Sites<'a> {
    pub(super) network: &'a Network,
    cache: &'a Cache,
    first_readers: Vec<Option<(NodeId, usize)>>,
}

impl<'a> Sites<'a> {
    pub(crate) fn new(network: &'a Network, cache: &'a Cache) -> Self {
        Self { network, cache, first_readers: network.first_readers() }
    }

    pub(super) fn first_reader(&self, id: ValueId) -> Option<(NodeId, usize)> {
        self.first_readers[id.0]
    }

    pub(crate) fn of_node(&self, node: &Node) -> Site<'a> {
        self.of(Some(node))
    }

    /// That of the op that makes it or, for an input or a weight, of the first that reads it.
    pub(crate) fn of_tensor(&self, id: ValueId) -> Site<'a> {
        let node = match self.network.tensor(id).source {
            Source::Node(node) => Some(node),
            _ => self.first_reader(id).map(|reader| reader.0),
        };
        self.of(node.map(|node| self.network.node(node)))
    }

    fn of(&self, node: Option<&Node>) -> Site<'a> {
        let target = &self.cache.target;
        let tiles = node.and_then(|node| node.tiles).unwrap_or(target.all_tiles());
        Site { cache: self.cache, scope: target.scope(tiles) }
    }
}
