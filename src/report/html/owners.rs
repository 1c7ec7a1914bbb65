//! The tile of every element of a tensor, in about as many numbers as it has tiles.

use serde::Serialize;

use super::pool::Pool;
use crate::tensor::Tensor;

/// A tree with a level for each axis, in which equal branches are held once.
#[derive(Serialize)]
pub(super) struct Owners {
    shape: Vec<usize>,
    /// Along each axis, one element in so many is held. All are 1 unless the tree would be too large.
    steps: Vec<usize>,
    /// The axis of each level.
    axes: Vec<usize>,
    /// A branch: a tile's number, or -1 less a place in `nodes`.
    root: i64,
    /// Each is pairs of a count of indices and their branch.
    nodes: Pool<Vec<i64>>,
    /// How many numbers `nodes` holds.
    #[serde(skip)]
    pub(super) size: usize,
}

impl Owners {
    /// Of at most `size` numbers, from a look at no more than `elements`. None if it has no element.
    pub(super) fn of(view: &Tensor, size: usize, elements: usize) -> Option<Self> {
        let mut sample = view.clone();
        let mut steps = vec![1; view.rank()];
        while sample.len() > 0 {
            if sample.len() <= elements.max(1) {
                // In the order of storage, a tile's elements are mostly neighbours.
                let axes = sample.in_storage_order(&(0..view.rank()).collect::<Vec<_>>());
                let shape = view.shape().to_vec();
                let steps = steps.clone();
                let nodes = Pool::default();
                let ordered = sample.permute(&axes).ok()?;
                let mut owners = Self { shape, steps, axes, root: 0, nodes, size: 0 };
                owners.root = owners.branch(&tiles(&ordered), ordered.shape());
                if owners.size <= size {
                    return Some(owners);
                }
            }
            // An odd step, since layouts tend to repeat at powers of two.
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
        self.size += if place == known { size } else { 0 };
        -1 - place as i64
    }
}

/// In row-major order.
fn tiles(view: &Tensor) -> Vec<u32> {
    let mut tiles = vec![0; view.len()];
    view.locate_all(|_, tile, nest| {
        nest.for_each(|point| tiles[point.to as usize] = tile.index() as u32);
    });
    tiles
}
