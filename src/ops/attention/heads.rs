//! Tensors whose heads either have an axis of their own or share the last one.

use crate::error::{Result, ensure, invalid};
use crate::ops::args::Args;
use crate::ops::mechanisms::cut::Window;
use crate::ops::operator::Net;
use crate::ops::value::Value;
use crate::ops::views::{permuted, sliced};

/// Swaps heads and tokens.
pub(super) const SWAP: [usize; 4] = [0, 2, 1, 3];

pub(super) fn sizes(x: &Value) -> [usize; 4] {
    std::array::from_fn(|axis| x.shape()[axis])
}

/// From `[batch, tokens, heads × size]` to `[batch, heads, tokens, size]`, for the input called `name`.
pub(super) fn split_heads(net: &mut dyn Net, name: &str, x: &Value, heads: usize) -> Result<Value> {
    let &[batch, tokens, width] = x.shape() else {
        return Err(invalid!("`{name}` must have three axes, and is {}", x.kind));
    };
    ensure!(
        width > 0 && width.is_multiple_of(heads),
        "`{name}` is {}, which does not split into {heads} heads",
        x.kind
    );
    permuted(net, &x.seen_as([batch, tokens, heads, width / heads]), SWAP)
}

/// The inverse of [`split_heads`].
pub(super) fn merged_heads(net: &mut dyn Net, x: &Value) -> Result<Value> {
    let [batch, heads, tokens, size] = sizes(x);
    Ok(permuted(net, x, SWAP)?.seen_as([batch, tokens, heads * size]))
}

/// The queries, keys and values that lie end to end along an axis, with these lengths.
pub(super) fn unpacked(
    net: &mut dyn Net,
    x: &Value,
    axis: usize,
    [q, k, v]: [usize; 3],
) -> Result<[Value; 3]> {
    let mut part = |first, len| sliced(net, x, &[Window::span(axis, first, len)]);
    Ok([part(0, q)?, part(q, k)?, part(q + k, v)?])
}

/// `[batch, tokens, heads, size]` for a tensor of three axes, by the attribute `name`. One of four
/// axes is `[batch, heads, tokens, size]` already, and stays so.
pub(super) fn with_head_axis(args: &mut Args<'_>, x: &Value, name: &'static str) -> Result<Value> {
    let heads = args.int(name)?.filter(|&heads| heads != 0);
    match *x.shape() {
        [batch, tokens, width] => {
            let heads = heads.ok_or_else(|| invalid!("it needs `{name}` to split {}", x.kind))?;
            ensure!(
                heads > 0 && width.is_multiple_of(heads as usize),
                "`{name}` is {heads}, which does not divide the last axis of {}",
                x.kind
            );
            let shape = [batch, tokens, heads as usize, width / heads as usize];
            crate::tensor::shape::checked_len(&shape)?;
            Ok(x.seen_as(shape))
        }
        [_, own, _, _] => {
            let written = heads.unwrap_or(own as i64);
            ensure!(written == own as i64, "`{name}` is {written}, but {} has {own} heads", x.kind);
            Ok(x.clone())
        }
        _ => Err(invalid!("{} must have three or four axes", x.kind)),
    }
}
