//! The tile of every element of a tensor, in about as many numbers as it has tiles.

use serde::Serialize;

use super::pool::Interner;
use crate::tensor::Tensor;

/// A tree with a level for each axis, in which equal branches are held once.
#[derive(Serialize)]
pub(super) struct TileTree {
    shape: Vec<usize>,
    /// Along each axis, one element in so many is held. All are 1 unless the tree would be too large.
    steps: Vec<usize>,
    /// The axis of each level.
    axes: Vec<usize>,
    /// A branch is a tile's number, or else -1 minus an index into `nodes`.
    root: i64,
    /// Each node is a list of pairs: a count of indices, and the branch that they have.
    nodes: Interner<Vec<i64>>,
    /// How many numbers `nodes` holds.
    #[serde(skip)]
    pub(super) size: usize,
}

impl TileTree {
    /// Makes a tree of at most `size` numbers, and looks at no more than `elements` elements. A view
    /// with no element has no tree.
    pub(super) fn of(view: &Tensor, size: usize, elements: usize) -> Option<Self> {
        let mut sample = view.clone();
        let mut steps = vec![1; view.rank()];
        while sample.len() > 0 {
            if sample.len() <= elements.max(1) {
                // In the order of storage, a tile's elements are mostly neighbours.
                let axes = sample.storage_order();
                let shape = view.shape().to_vec();
                let steps = steps.clone();
                let nodes = Interner::default();
                let ordered = sample.permute(&axes).ok()?;
                let mut owners = Self { shape, steps, axes, root: 0, nodes, size: 0 };
                owners.root = owners.branch(&tiles(&ordered), ordered.shape());
                if owners.size <= size {
                    return Some(owners);
                }
            }
            // The step is odd, since layouts tend to repeat at powers of two.
            let longest = (0..view.rank()).max_by_key(|&axis| sample.shape()[axis])?;
            sample = sample.step_by(longest, 3).ok()?;
            steps[longest] *= 3;
        }
        None
    }

    pub(super) fn is_sample(&self) -> bool {
        self.steps.iter().any(|&step| step > 1)
    }

    fn branch(&mut self, tiles: &[u32], shape: &[usize]) -> i64 {
        if tiles.iter().all(|&tile| tile == tiles[0]) {
            return tiles[0].into();
        }
        let mut node = Vec::new();
        let mut last = &[][..];
        for part in tiles.chunks(tiles.len() / shape[0]) {
            if part != last {
                node.extend([0, self.branch(part, &shape[1..])]);
            }
            let count = node.len() - 2;
            node[count] += 1;
            last = part;
        }
        let known = self.nodes.len();
        let size = node.len();
        let place = self.nodes.place(node);
        if place == known {
            self.size += size;
        }
        -1 - place as i64
    }
}

/// Lists each element's tile, in row-major order.
fn tiles(view: &Tensor) -> Vec<u32> {
    let mut tiles = vec![0; view.len()];
    view.locate_all(|_, tile, nest| {
        nest.for_each(|point| tiles[point.to as usize] = tile.index() as u32);
    });
    tiles
}
