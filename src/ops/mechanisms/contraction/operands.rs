//! The form in which an operand travels to the tiles that multiply it.
//!
//! One that many tiles need is first rearranged, as in PopLibs (`Convolution.cpp`). A few of those tiles
//! each collect a piece of their block and put it in order, and then multicast it whole. The scattered
//! transfers, with their exchange code and their unpacking, then happen once and not on every tile.

use std::sync::Arc;

use super::kernel::upright;
use super::plan::TiledContraction;

use crate::error::Result;
use crate::ops::mechanisms::map::{self, MOVE_ISSUES};
use crate::ops::mechanisms::partition::{Block, boxes, volume};
use crate::ops::mechanisms::planner::{Held, Split};
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::number::with_number;
use crate::tensor::{DType, Mapping, Regions, Tensor};
use crate::tiles::{COPY_CODE_BYTES, Estimate, Kernel, Target, TileMemory};

/// An operand that is bound for more tiles than this is rearranged (documented).
const MOST_RECEIVERS: usize = 7;
/// A tile's piece of a rearranged operand takes at most one part in this many of the memory share, or
/// the operand travels as it lies (assumed).
const LEAST_SHARE_PARTS: usize = 4;

/// Which of a product's operands are rearranged before they are multicast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rearranging {
    Neither,
    /// For a matrix product: either, if it is bound for many tiles that would all have to unpack it.
    MatrixProduct,
    /// For a convolution: either, if it is bound for many tiles.
    Convolution,
    /// For the gradient of a product's left operand: the result's gradient if it is bound for many
    /// tiles, and the weights, which must be transposed, if for several.
    DataGradient,
    /// For the gradient of its right operand: either, if it is bound for several tiles.
    WeightGradient,
}

impl Rearranging {
    /// The most tiles to which an operand is sent as it lies.
    fn most_receivers(self, side: Held) -> usize {
        match (self, side) {
            (Self::Neither, _) => usize::MAX,
            (Self::MatrixProduct | Self::Convolution, _) | (Self::DataGradient, Held::Left) => {
                MOST_RECEIVERS
            }
            (Self::DataGradient, Held::Right) | (Self::WeightGradient, _) => 1,
        }
    }
}

/// Which tiles transpose a rearranged operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Swap {
    /// It is stored with its last axis innermost, as the product reads it.
    Unneeded,
    ByCollectors,
    /// Transposed, its runs would be too short to send.
    ByReceivers,
}

/// An operand as it is sent.
pub(super) struct Sent {
    pub(super) tensor: Tensor,
    /// Whether its first and last axes are swapped, for the receivers to transpose.
    pub(super) is_transposed: bool,
}

impl Sent {
    /// An operand travels in the order in which it is stored, so that it goes in long runs.
    fn as_stored(operand: &Tensor) -> Result<Self> {
        let last = operand.rank() - 1;
        let innermost = operand.storage_order()[last];
        if operand.shape()[last] == 1
            || innermost == last
            || (innermost > 0 && operand.shape()[0] > 1)
        {
            return Ok(Self { tensor: operand.clone(), is_transposed: false });
        }
        let mut order: Vec<usize> = (0..=last).collect();
        order.swap(0, last);
        Ok(Self { tensor: operand.permute(&order)?, is_transposed: true })
    }

    /// Whether its rows, to judge by the first, lie in pieces too short for a kernel to read in place.
    fn is_in_fragments(&self, target: &Target) -> bool {
        let tensor = &self.tensor;
        let least = target.fragment_bytes as usize / tensor.dtype().tile_bytes();
        if least < 2 || tensor.shape()[tensor.rank() - 1] < least {
            return false;
        }
        let first = tensor.element(0);
        let last = tensor.element(least - 1);
        first.tile != last.tile
    }

    pub(super) fn of(
        builder: &mut ProgramBuilder,
        plan: &TiledContraction,
        split: &Split,
        operand: &Tensor,
        side: Held,
        rearranging: Rearranging,
    ) -> Result<Self> {
        let stored = Self::as_stored(operand)?;
        if plan.receivers(side) <= rearranging.most_receivers(side) {
            return Ok(stored);
        }
        if rearranging == Rearranging::MatrixProduct
            && !(plan.has_whole_grains(side) && stored.is_in_fragments(builder.target()))
        {
            return Ok(stored);
        }
        let swap = if !stored.is_transposed {
            Swap::Unneeded
        } else if plan.has_whole_grains(side) {
            Swap::ByCollectors
        } else {
            Swap::ByReceivers
        };
        let key = ("rearrange", &plan.problem, split, side, swap);
        let pieces = builder.plan(key, || Ok(Pieces::new(plan, operand, side, swap, &stored)))?;
        let room =
            builder.site().scope.planning_bytes / LEAST_SHARE_PARTS / operand.dtype().tile_bytes();
        let is_in_place = operand.structure() == pieces.planned.structure();
        if is_in_place || pieces.mapping.footprint().largest_share() as usize > room {
            return Ok(stored);
        }
        let copy = builder.allocate("a rearranged operand", operand.dtype(), &pieces.mapping);
        builder.compute(
            "rearrange an operand before it is multicast",
            pieces.mapping.footprint().tiles(),
            vec![Operand::regions(&stored.tensor, pieces.wanted.clone())],
            &[&copy],
            Kernel::by_size(pieces.clone(), Pieces::len, Pieces::estimate, Pieces::run)
                .with_code(pieces.transposes, COPY_CODE_BYTES),
        );
        Ok(Self { tensor: copy, is_transposed: swap == Swap::ByReceivers })
    }
}

/// The piece of an operand that each tile collects.
struct Pieces {
    mapping: Mapping,
    /// The layout in which the product would have created the operand, which needs no rearranging.
    planned: Mapping,
    /// There is one for each tile of `mapping`.
    blocks: Vec<Block>,
    /// The same, in the operand as it is stored.
    wanted: Arc<Regions>,
    transposes: bool,
    dtype: DType,
}

impl Pieces {
    fn new(
        plan: &TiledContraction,
        operand: &Tensor,
        side: Held,
        swap: Swap,
        stored: &Sent,
    ) -> Self {
        let spread = plan.collected(side, operand.shape(), swap);
        let transposes = swap == Swap::ByCollectors;
        let swapped = if transposes { operand.rank() - 1 } else { 0 };
        let wanted = spread.blocks().map(|(tile, mut block)| {
            block.swap(0, swapped);
            (tile, block)
        });
        Self {
            mapping: spread.mapping(),
            planned: match side {
                Held::Left => plan.left_mapping(operand.shape()),
                Held::Right => plan.right_mapping(),
            },
            blocks: spread.blocks().map(|(_, block)| block).collect(),
            wanted: Arc::new(boxes(stored.tensor.shape(), wanted).disjoint()),
            transposes,
            dtype: operand.dtype(),
        }
    }

    fn len(&self, site: usize) -> usize {
        volume(&self.blocks[site])
    }

    /// Transposing runs at the slopes of PopLibs' kernels, and a plain copy moves a vector an issue.
    fn estimate(&self, len: usize, target: &Target) -> Estimate {
        let issues = match (self.transposes, self.dtype.is_half()) {
            (_, true) => 0.25,
            (true, false) => 0.75,
            (false, false) => MOVE_ISSUES,
        };
        map::estimate(target, len, issues)
    }

    fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
        let block = &self.blocks[site];
        let first = block[0].len();
        let last = block[block.len() - 1].len();
        with_number!(self.dtype, N => {
            memory.store(0, &upright(memory.load::<N>(0), self.transposes, first, last));
        });
        Ok(())
    }
}
