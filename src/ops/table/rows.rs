//! Ops along rows: reductions, scans, normalisation, attention and losses.

use super::entry::table;
use crate::ops::extremes::position_of_extreme;
use crate::ops::mechanisms::reduce::Combine;
use crate::ops::mechanisms::scan::Total;
use crate::ops::mechanisms::sort::Direction;
use crate::ops::reductions::{self, Reduction, global_pool, reduction};
use crate::ops::{attention, cumsum, losses, norms, products, softmax};

table! {
    "reductions" {
        ArgMax: Kernel => |args| position_of_extreme(args, Direction::Descending),
        ArgMin: Kernel => |args| position_of_extreme(args, Direction::Ascending),
        CumProd: Kernel => |args| cumsum::cumulative(args, Total::Product),
        CumSum: Kernel => |args| cumsum::cumulative(args, Total::Sum),
        LogCumSumExp: Kernel => cumsum::log_cum_sum_exp,
        ReduceL1: Expands => reductions::reduce_l1,
        ReduceL2: Kernel => |args| reduction(args, Reduction::L2),
        ReduceLogSum: Expands => reductions::reduce_log_sum,
        ReduceLogSumExp: Kernel => softmax::reduce_log_sum_exp,
        ReduceMax: Kernel => |args| reduction(args, Reduction::Plain(Combine::Max)),
        ReduceMean: Kernel => |args| reduction(args, Reduction::Mean),
        ReduceMin: Kernel => |args| reduction(args, Reduction::Plain(Combine::Min)),
        ReduceProd: Kernel => |args| reduction(args, Reduction::Plain(Combine::Product)),
        ReduceSum: Kernel => |args| reduction(args, Reduction::Plain(Combine::Sum)),
        ReduceSumSquare: Kernel => |args| reduction(args, Reduction::Plain(Combine::SumOfSquares)),
        Hardmax: Expands => softmax::hardmax,
        LogSoftmax: Kernel => softmax::log_softmax,
        Softmax: Kernel => softmax::softmax,
        GlobalAveragePool: Expands => |args| global_pool(args, Reduction::Mean),
        GlobalLpPool: Kernel => norms::global_lp_pool,
        GlobalMaxPool: Expands => |args| global_pool(args, Reduction::Plain(Combine::Max)),
    }
    "normalisation" {
        BatchNormalization: Kernel => norms::batch_norm,
        GroupNormalization: Kernel => norms::group_norm,
        InstanceNormalization: Kernel => norms::instance_norm,
        LayerNormalization: Kernel => norms::layer_norm,
        LpNormalization: Expands => norms::lp_norm,
        LRN: Kernel => norms::lrn,
        MeanVarianceNormalization: Expands => norms::mean_variance_norm,
        RMSNormalization: Expands => norms::rms_norm,
    }
    "attention" {
        Attention: Expands => attention::attention,
        Einsum: Expands => products::einsum,
        RotaryEmbedding: Expands => attention::rotary_embedding,
    }
    "losses" {
        NegativeLogLikelihoodLoss: Expands => losses::negative_log_likelihood,
        SoftmaxCrossEntropyLoss: Expands => losses::softmax_cross_entropy,
    }
}
