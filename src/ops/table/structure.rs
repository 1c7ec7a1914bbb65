//! Sorts, views and control flow.

use super::entry::table;
use crate::ops::control::{self, Cell, recurrent};
use crate::ops::mechanisms::sort::SORTS;
use crate::ops::views::{join, pad, reshape, slice};
use crate::ops::{broadcast, bucketize, median, sort};

table! {
    "sorting" {
        Sort in GRAPHCORE: Kernel[Some(2)] with SORTS => sort::sort,
        TopK: Kernel[Some(2)] with SORTS => sort::top_k,
        ReduceMedian in GRAPHCORE: Kernel[Some(2)] with SORTS, median::GRADIENT_ALGORITHMS => median::median,
        Bucketize in GRAPHCORE: Kernel with bucketize::ALGORITHMS => bucketize::bucketize,
    }
    "views" {
        Concat: View => join::concat,
        Expand: View with broadcast::ALGORITHMS => broadcast::expand,
        Flatten: View => reshape::flatten,
        Identity: View => |args| args.input(0),
        Pad: View => pad::pad,
        Reshape: View => reshape::reshape,
        Slice: View => slice::slice,
        Split: View[None] => slice::split,
        Squeeze: View => reshape::squeeze,
        Tile: View => join::tile,
        Transpose: View => reshape::transpose,
        Unsqueeze: View => reshape::unsqueeze,
    }
    "control" {
        GRU: Expands[Some(2)] => |args| recurrent(args, Cell::Gru),
        If: Expands => control::branch,
        Loop: Kernel => control::counted,
        LSTM: Expands[Some(3)] => |args| recurrent(args, Cell::Lstm),
        RNN: Expands[Some(2)] => |args| recurrent(args, Cell::Rnn),
        Scan: Kernel => control::scan,
    }
}
