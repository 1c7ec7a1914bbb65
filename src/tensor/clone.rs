//! Clones: the mapping that puts each element of a view on the tile where it is now.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::grid::{self, Footprint, Grid};
use super::ids::TileId;
use super::mapping::Mapping;
use super::nest::GO_ON;
use super::tree::{Axis, Kind, Node, Part};
use super::view::Tensor;
use crate::error::{Result, limit};

/// The most separate runs that the clone of a partial view is described by.
const MAX_RUNS: usize = 1 << 22;

impl Tensor {
    /// The mapping that keeps each element on the tile that holds it now, even where the view repeats elements.
    pub(crate) fn mapping(&self) -> Result<Mapping> {
        let shape = self.shape().to_vec();
        if let Some(footprint) = self.node.whole.clone() {
            return Ok(Mapping { shape, node: self.node.clone(), footprint });
        }
        let mut grids = Vec::new();
        Ok(Draft::of(&self.node, &mut grids)?.mapping(grids, shape))
    }

    /// The longest runs of row-major positions that each lie on one tile, as length and tile.
    pub(crate) fn tile_runs(&self, limit: usize) -> Option<Vec<(usize, TileId)>> {
        tile_runs(&self.node, limit)
    }
}

impl Mapping {
    /// The same blocks on other tiles.
    pub(crate) fn moved(&self, to: impl Fn(TileId) -> TileId) -> Result<Self> {
        let mut grids = Vec::new();
        let draft = Draft::of(&self.node, &mut grids)?;
        for grid in &mut grids {
            grid.move_to(&to);
        }
        Ok(draft.mapping(grids, self.shape.clone()))
    }

    /// Stacks `count` copies along a new first axis, with each block's copies side by side. It
    /// also gives each tile's blocks, as their lengths in the order of their addresses.
    pub(crate) fn stacked(&self, count: usize) -> Result<(Self, Vec<Vec<usize>>)> {
        let shape = [&[count], &self.shape[..]].concat();
        super::shape::checked_len(&shape)?;
        let mut grids = Vec::new();
        let tiles = self.footprint.tiles();
        let mut draft = Draft::of(&self.node, &mut grids)?;
        let mut blocks = vec![Vec::new(); tiles.len()];
        for (tile, len) in grids.iter().flat_map(Grid::blocks) {
            blocks[tiles.partition_point(|&other| other < tile)].push(len);
        }
        for grid in &mut grids {
            grid.stack(count);
        }
        draft.stack(count as i32);
        Ok((draft.mapping(grids, shape), blocks))
    }
}

/// A clone's tree, before its grids have addresses.
enum Draft {
    Stored,
    Strided { axes: Vec<Axis>, offset: i32, child: Box<Draft> },
    Joined { cuts: Vec<i32>, parts: Vec<Draft> },
}

impl Draft {
    fn mapping(self, mut grids: Vec<Grid>, shape: Vec<usize>) -> Mapping {
        let footprint = Arc::new(grid::allocate(&mut grids));
        let node = self.build(&mut grids.into_iter(), &footprint);
        Mapping { shape, node, footprint }
    }

    fn stack(&mut self, count: i32) {
        match self {
            Self::Stored => {}
            Self::Strided { axes, child, .. } => {
                let stride = axes.iter().map(|axis| axis.size).product();
                axes.insert(0, Axis { size: count, stride });
                child.stack(count);
            }
            Self::Joined { parts, .. } => {
                for part in parts {
                    part.stack(count);
                }
            }
        }
    }

    /// Keeps every level that shows all that is below it, and collects the grids in order.
    fn of(node: &Node, grids: &mut Vec<Grid>) -> Result<Self> {
        Ok(match &node.kind {
            Kind::Stored(grid) => {
                grids.push(grid.clone());
                Self::Stored
            }
            Kind::Joined { cuts, parts } => {
                let parts = parts.iter().map(|part| Self::of(&part.node, grids));
                Self::Joined { cuts: cuts.clone(), parts: parts.collect::<Result<_>>()? }
            }
            Kind::Strided { axes, offset, child } if node.is_reordering() => {
                let child = Box::new(Self::of(child, grids)?);
                Self::Strided { axes: axes.clone(), offset: *offset, child }
            }
            Kind::Strided { axes, offset, child } => Self::of_part(axes, *offset, child, grids)?,
            Kind::Picked { .. } => {
                grids.push(grid_of_runs(node)?);
                Self::Stored
            }
        })
    }

    /// A slice or a broadcast is stored in the order of what it reads, where its runs are longest.
    fn of_part(
        axes: &[Axis],
        offset: i32,
        child: &Arc<Node>,
        grids: &mut Vec<Grid>,
    ) -> Result<Self> {
        let mut order: Vec<usize> = (0..axes.len()).collect();
        order.sort_by_key(|&axis| -axes[axis].stride.abs());
        let sorted = Node::strided(&super::shape::pick(axes, &order), offset, child.clone());
        grids.push(grid_of_box(&sorted).map_or_else(|| grid_of_runs(&sorted), Ok)?);
        let mut axes = axes.to_vec();
        let mut stride = 1;
        for &axis in order.iter().rev() {
            axes[axis].stride = stride;
            stride *= axes[axis].size;
        }
        Ok(Self::Strided { axes, offset: 0, child: Box::new(Self::Stored) })
    }

    fn build(
        self,
        grids: &mut impl Iterator<Item = Grid>,
        footprint: &Arc<Footprint>,
    ) -> Arc<Node> {
        match self {
            Self::Stored => Node::stored(grids.next().expect("a grid for each leaf"), footprint),
            Self::Strided { axes, offset, child } => {
                Node::strided(&axes, offset, child.build(grids, footprint))
            }
            Self::Joined { cuts, parts } => {
                let part =
                    |draft: Self| Part { node: draft.build(grids, footprint), slots: vec![0] };
                let parts: Vec<Part> = parts.into_iter().map(part).collect();
                let len: usize = parts.iter().map(|part| part.node.len).sum();
                Node::joined(cuts, parts, (len == footprint.len()).then(|| footprint.clone()))
            }
        }
    }
}

/// A box of a grid keeps its blocks, which are far fewer than their rows.
fn grid_of_box(node: &Node) -> Option<Grid> {
    let Kind::Strided { axes, offset, child } = &node.kind else { return None };
    let Kind::Stored(grid) = &child.kind else { return None };
    if node.len == 0 || !grid.has_rows() {
        return None;
    }
    grid.within(&axes.iter().map(|axis| (axis.size, axis.stride)).collect::<Vec<_>>(), *offset)
}

/// Keeps each of a node's elements on its tile, in row-major order.
fn grid_of_runs(node: &Node) -> Result<Grid> {
    let runs = tile_runs(node, MAX_RUNS).ok_or_else(|| {
        limit!(
            "a view lies in over {MAX_RUNS} separate runs, too many to copy its layout; \
             give the tensor a named layout"
        )
    })?;
    let mut cuts = vec![0];
    let mut tiles = Vec::with_capacity(runs.len());
    for (len, tile) in runs {
        cuts.push(cuts[tiles.len()] + len);
        tiles.push(tile);
    }
    Ok(Grid::new(&[cuts], tiles))
}

fn tile_runs(node: &Node, limit: usize) -> Option<Vec<(usize, TileId)>> {
    struct Piece {
        position: i32,
        len: i32,
        tile: TileId,
    }

    let mut pieces = Vec::new();
    let walk = node.locate_all(&mut |_, tile, nest| {
        let (starts, len) = nest.reversed().source_runs();
        if pieces.len() + starts.len() > limit {
            return ControlFlow::Break(());
        }
        starts.for_each(|start| pieces.push(Piece { position: start.from, len, tile }));
        GO_ON
    });
    walk.continue_value()?;
    pieces.sort_unstable_by_key(|piece| piece.position);
    let runs = pieces.chunk_by(|a, b| a.tile == b.tile);
    Some(runs.map(|run| (run.iter().map(|piece| piece.len as usize).sum(), run[0].tile)).collect())
}
