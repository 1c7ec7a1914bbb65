//! Ops along rows: reductions, scans, normalisation and attention.

use super::entry::table;
use crate::ops::mechanisms::reduce::Combine;
use crate::ops::mechanisms::sort::Direction;
use crate::ops::reductions::{Reduction, global_average_pool, position_of_extreme, reduction};
use crate::ops::{cumsum, norms, softmax};

table! {
    "reductions" {
        ArgMax: Kernel => |args| position_of_extreme(args, Direction::Descending),
        ArgMin: Kernel => |args| position_of_extreme(args, Direction::Ascending),
        CumSum: Kernel => cumsum::cumsum,
        ReduceL2: Kernel => |args| reduction(args, Reduction::L2),
        ReduceMax: Kernel => |args| reduction(args, Reduction::Plain(Combine::Max)),
        ReduceMean: Kernel => |args| reduction(args, Reduction::Mean),
        ReduceMin: Kernel => |args| reduction(args, Reduction::Plain(Combine::Min)),
        ReduceSum: Kernel => |args| reduction(args, Reduction::Plain(Combine::Sum)),
        ReduceSumSquare: Kernel => |args| reduction(args, Reduction::Plain(Combine::SumOfSquares)),
        Softmax: Kernel => softmax::softmax,
        GlobalAveragePool: Expands => global_average_pool,
    }
    "normalisation" {
        BatchNormalization: Kernel => norms::batch_norm,
        LayerNormalization: Kernel => norms::layer_norm,
        LRN: Kernel => norms::lrn,
    }
}
