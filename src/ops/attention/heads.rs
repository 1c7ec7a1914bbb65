//! Tensors whose heads either have an axis of their own or share the last one.

use crate::error::{Result, ensure, invalid};
use crate::ops::args::Args;
use crate::ops::value::Value;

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
