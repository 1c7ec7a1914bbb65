//! Mappings: a layout applied to a shape, ready to become a variable.

use std::sync::Arc;

use super::cyclic::Deal;
use super::dtype::DType;
use super::grid::{self, Footprint, Grid};
use super::ids::{ProgramId, TileId, TileRange, VarId};
use super::layout::{Layout, Rule};
use super::pieces::Pieces;
use super::regions::Regions;
use super::shape::{self, TensorType, even_cuts, fewest_parts, fraction_of, resolve_axis};
use super::structure::Structure;
use super::tree::Node;
use super::view::Tensor;
use crate::error::{Result, ensure, invalid};

/// PopLibs' linear mapping keeps this many bytes together: one vector.
const GRAIN_BYTES: usize = 8;
/// PopLibs' linear mapping gives a tile at least this many bytes.
const MIN_TILE_BYTES: usize = 128;

/// A tile and an address for each element of a shape.
#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    pub(super) shape: Vec<usize>,
    pub(super) node: Arc<Node>,
    pub(super) footprint: Arc<Footprint>,
}

impl PartialEq for Mapping {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape && self.structure() == other.structure()
    }
}

/// How a linear mapping cuts elements into runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grain {
    /// Runs are multiples of this many elements.
    pub(crate) size: usize,
    /// The fewest elements that are worth a tile.
    pub(crate) least: usize,
}

impl Grain {
    /// PopLibs' default.
    pub(crate) fn of(dtype: DType) -> Self {
        Self { size: GRAIN_BYTES / dtype.tile_bytes(), least: MIN_TILE_BYTES / dtype.tile_bytes() }
    }

    /// PopLibs' cut points for `len` elements: the fewest runs that reach the smallest longest run.
    pub(crate) fn cuts(self, len: usize, tiles: usize) -> Vec<usize> {
        if len == 0 {
            return vec![0];
        }
        let grains = len.div_ceil(self.size);
        let budget = (grains / self.least.div_ceil(self.size).max(1)).clamp(1, tiles);
        let used = fewest_parts(grains, budget);
        (0..=used).map(|run| (self.size * fraction_of(grains, run, used)).min(len)).collect()
    }
}

impl Mapping {
    /// Blocks between `cuts` along each axis, on `tiles` in row-major order.
    pub(crate) fn grid(cuts: &[Vec<usize>], tiles: Vec<TileId>) -> Self {
        let shape: Vec<usize> = cuts.iter().map(|axis| axis[axis.len() - 1]).collect();
        let mut grids = [Grid::new(cuts, tiles)];
        let footprint = Arc::new(grid::allocate(&mut grids));
        let [grid] = grids;
        Self { shape, node: Node::stored(grid, &footprint), footprint }
    }

    /// Consecutive runs of the row-major elements, each a length and a tile.
    pub(crate) fn runs(shape: &[usize], runs: impl IntoIterator<Item = (usize, TileId)>) -> Self {
        let mut cuts = vec![0];
        let mut tiles = Vec::new();
        for (len, tile) in runs.into_iter().filter(|&(len, _)| len > 0) {
            let end = cuts[tiles.len()] + len;
            if tiles.last() == Some(&tile) {
                cuts.pop();
            } else {
                tiles.push(tile);
            }
            cuts.push(end);
        }
        Self { shape: shape.to_vec(), ..Self::grid(&[cuts], tiles) }
    }

    /// A linear mapping over `tiles` that starts at the `first` of them and wraps.
    pub(crate) fn spread(shape: &[usize], grain: Grain, tiles: TileRange, first: usize) -> Self {
        let cuts = grain.cuts(shape.iter().product(), tiles.len());
        let runs = cuts.windows(2).enumerate();
        Self::runs(shape, runs.map(|(i, run)| (run[1] - run[0], tiles.tile(first + i))))
    }

    /// PopLibs' default linear mapping.
    pub(crate) fn linear(kind: &TensorType, tiles: TileRange) -> Self {
        Self::spread(&kind.shape, Grain::of(kind.dtype), tiles, 0)
    }

    pub(crate) fn on_tile(shape: &[usize], tile: TileId) -> Self {
        Self::runs(shape, [(shape.iter().product(), tile)])
    }

    /// Applies a named layout. `auto` is taken as `linear`, and `like` is the caller's to resolve. Any
    /// tile that it names must not be before `tiles`.
    pub(crate) fn from_layout(
        layout: &Layout,
        kind: &TensorType,
        tiles: TileRange,
    ) -> Result<Self> {
        Self::apply(layout, kind, tiles)
            .map_err(|error| error.about(format_args!("`{layout}` does not suit {kind}")))
    }

    fn apply(layout: &Layout, kind: &TensorType, tiles: TileRange) -> Result<Self> {
        let rank = kind.rank();
        let named = layout.named_tile().unwrap_or(tiles.start);
        ensure!(named < tiles.end, "there is no tile {named}; the last is {}", tiles.end - 1);
        let first = named - tiles.start;
        let mut order: Vec<usize> = (0..rank).collect();
        let mut grain = Grain::of(kind.dtype);
        match &layout.rule {
            Rule::Auto | Rule::Linear => {}
            Rule::Order(axes) => {
                order = axes.iter().map(|&axis| resolve_axis(axis, rank)).collect::<Result<_>>()?;
                ensure!(shape::is_permutation(&order, rank), "name each of the {rank} axes once");
            }
            &Rule::AxisLast(axis) | &Rule::Rows(axis) => {
                let axis = resolve_axis(axis, rank)?;
                order.swap(axis, rank - 1);
                if matches!(layout.rule, Rule::Rows(_)) {
                    grain.size = kind.shape[axis].max(1);
                }
            }
            Rule::Grid(counts) => {
                let grid = grid_of_tiles(rank, counts, tiles, first)?;
                let axes = kind.shape.iter().zip(counts);
                let cuts: Vec<_> = axes.map(|(&size, &count)| even_cuts(size, count)).collect();
                return Ok(Self::grid(&cuts, grid));
            }
            Rule::Cyclic { counts, blocks } => {
                let grid = grid_of_tiles(rank, counts, tiles, first)?;
                let deal = |axis: usize| Deal {
                    size: kind.shape[axis],
                    tiles: counts[axis],
                    block: blocks[axis],
                };
                if kind.len() > 0 {
                    return Self::cyclic(&(0..rank).map(deal).collect::<Vec<_>>(), &grid);
                }
            }
            &Rule::Tile(tile) => return Ok(Self::on_tile(&kind.shape, TileId::new(tile))),
            Rule::Tiles(runs) => {
                return Ok(Self::runs(&kind.shape, runs.checked(kind, tiles.end)?));
            }
            Rule::File(..) => {
                return Err(invalid!("its file has not been read; call `Layout::read`"));
            }
            Rule::Like(name) => return Err(invalid!("there is no tensor `{name}`")),
        }
        Self::spread(&shape::pick(&kind.shape, &order), grain, tiles, first).stored_as(&order)
    }

    /// The mapping of a tensor whose axes, put in `order`, have this one.
    pub(crate) fn stored_as(&self, order: &[usize]) -> Result<Self> {
        self.preview(DType::U8).permute(&shape::inverse(order))?.mapping()
    }

    /// The same places for the same row-major elements, in a shape of equal size.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Self {
        debug_assert_eq!(shape.iter().product::<usize>(), self.node.len);
        Self { shape: shape.to_vec(), ..self.clone() }
    }

    /// The tensor that a program's variable is under this mapping.
    pub(crate) fn bind(&self, dtype: DType, program: ProgramId, var: VarId) -> Tensor {
        Tensor { vars: vec![var], program: Some(program), ..self.preview(dtype) }
    }

    /// A tensor with this mapping and no storage, from which views can plan other mappings.
    pub(crate) fn preview(&self, dtype: DType) -> Tensor {
        let kind = TensorType::new(dtype, &*self.shape);
        Tensor { kind, node: self.node.clone(), vars: vec![VarId::PLANNED], program: None }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn footprint(&self) -> &Arc<Footprint> {
        &self.footprint
    }

    pub(crate) fn structure(&self) -> Structure {
        self.node.id
    }

    /// For each tile, the positions that it holds and their places in its share.
    pub(crate) fn holdings(&self) -> Arc<Regions> {
        let find = || {
            let mut pieces = Pieces::default();
            self.preview(DType::U8).locate_all(|_, tile, nest| pieces.add(tile, nest));
            Arc::new(pieces.regions_within(&self.footprint))
        };
        self.node.holdings.get_or_init(find).clone()
    }
}

/// The tiles of a grid in row-major order, from the `first` of `tiles`.
fn grid_of_tiles(
    rank: usize,
    counts: &[usize],
    tiles: TileRange,
    first: usize,
) -> Result<Vec<TileId>> {
    ensure!(counts.len() == rank, "a grid needs one count for each of the {rank} axes");
    ensure!(!counts.contains(&0), "a grid's counts must be at least 1");
    let blocks = counts.iter().fold(1, |blocks: usize, &count| blocks.saturating_mul(count));
    ensure!(
        blocks <= tiles.len(),
        "the grid has {blocks} blocks, but there are {} tiles",
        tiles.len()
    );
    Ok((0..blocks).map(|block| tiles.tile(first + block)).collect())
}

impl Tensor {
    /// A view of nothing, which needs no variable.
    pub(crate) fn empty(kind: TensorType) -> Self {
        let mut tensor = Mapping::runs(&[0], []).preview(kind.dtype);
        tensor.kind = kind;
        tensor.vars = Vec::new();
        tensor
    }
}
