//! RotaryEmbedding, as one map over the input and a view of it with each pair swapped.

use super::heads::with_head_axis;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ops::args::{Args, check_kind, check_same_type};
use crate::ops::constants::{Iota, counting};
use crate::ops::indexing::gathered;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::inputs;
use crate::ops::operator::{Net, Real, apply};
use crate::ops::value::Value;
use crate::ops::views::{joined, sliced};
use crate::tensor::TensorType;

/// The angles by which the first elements of each token's heads are turned, in pairs.
pub(super) struct Rotation {
    /// These have five axes, of which the last two hold the pairs.
    cos: Value,
    signed_sin: Value,
    /// The axis that runs within a pair.
    pair_axis: usize,
}

impl Rotation {
    /// From tables of `[batch, tokens, pairs]`, for tensors of four axes whose tokens are on `token_axis`.
    fn new(
        net: &mut dyn Net,
        tables: [Value; 2],
        token_axis: usize,
        is_interleaved: bool,
    ) -> Result<Self> {
        // A pair is two neighbours, or an element from each half.
        let (pair_axis, angle_axis) = if is_interleaved { (4, 3) } else { (3, 4) };
        let [cos, sin] = tables.map(|table| {
            let mut shape = [table.shape()[0], 1, 1, 1, 1];
            shape[token_axis] = table.shape()[1];
            shape[angle_axis] = table.shape()[2];
            table.seen_as(shape)
        });
        let kind = TensorType::new(sin.dtype(), &[2, 1][..5 - pair_axis]);
        let signs = apply(net, Iota { kind, start: Real(-1.0), step: Real(2.0) }, &[])?;
        let [a, b] = inputs();
        let signed_sin = mapped(net, a * b, &[&sin, &signs], sin.dtype())?;
        Ok(Self { cos, signed_sin, pair_axis })
    }

    /// From onnxruntime's caches, which have a row for each position, at `positions` of `[batch, tokens]`.
    pub(super) fn at_positions(
        net: &mut dyn Net,
        [cos, sin]: [&Value; 2],
        positions: &Value,
        token_axis: usize,
        is_interleaved: bool,
    ) -> Result<Self> {
        let tables = [gathered(net, cos, positions, 0)?, gathered(net, sin, positions, 0)?];
        Self::new(net, tables, token_axis, is_interleaved)
    }

    pub(super) fn apply(&self, net: &mut dyn Net, x: &Value) -> Result<Value> {
        let Self { cos, signed_sin, pair_axis } = self;
        let [a, b, c, d] = inputs();
        let pairs = &signed_sin.shape()[3..];
        let turned = pairs[0] * pairs[1];
        let size = x.shape()[3];
        ensure!(turned <= size, "it cannot turn {turned} of a head's {size} elements");
        let part = sliced(net, x, &[Window::span(3, 0, turned)])?;
        let paired = part.seen_as([&x.shape()[..3], pairs].concat());
        let swapped =
            sliced(net, &paired, &[Window { axis: *pair_axis, first: 1, count: 2, step: -1 }])?;
        let y = mapped(net, a * b + c * d, &[&paired, cos, &swapped, signed_sin], x.dtype())?;
        if turned == size {
            return Ok(y.seen_as(x.shape()));
        }
        let rest = sliced(net, x, &[Window::span(3, turned, size - turned)])?;
        joined(net, &[y.seen_as(part.shape()), rest], 3)
    }
}

pub(crate) fn rotary_embedding(args: &mut Args<'_>) -> Result<Value> {
    let given = args.floats(0)?;
    check_same_type(&[&given, &args.input(1)?, &args.input(2)?])?;
    let x = with_head_axis(args, &given, "num_heads")?;
    let token_axis = given.rank() - 2;
    let wanted = [x.shape()[0], x.shape()[token_axis], turned_pairs(args, x.shape()[3])?];
    let is_interleaved = args.flag("interleaved", false)?;
    let tables = [for_each_token(args, 1, wanted)?, for_each_token(args, 2, wanted)?];
    let rotation = Rotation::new(args, tables, token_axis, is_interleaved)?;
    Ok(rotation.apply(args, &x)?.seen_as(given.shape()))
}

pub(crate) fn microsoft_rotary_embedding(args: &mut Args<'_>) -> Result<Value> {
    args.refuse_unless_zero(&["is_packed_batching"])?;
    if let Some(scale) = args.float("scale")?.filter(|&scale| scale != 1.0) {
        return Err(unsupported!("`scale` = {scale} is not supported"));
    }
    let given = args.floats(0)?;
    let [cos, sin] = caches(args, 2, &given)?;
    let cached = 2 * cos.shape()[1];
    let has_heads = args.int("num_heads")?.is_some_and(|heads| heads != 0);
    let x = match *given.shape() {
        // With no count of heads, all of each head is turned.
        [batch, tokens, width] if !has_heads && cached > 0 && width.is_multiple_of(cached) => {
            given.seen_as([batch, tokens, width / cached, cached])
        }
        _ => with_head_axis(args, &given, "num_heads")?,
    };
    let pairs = turned_pairs(args, x.shape()[3])?;
    check_kind("cos_cache", &cos, x.dtype(), &[cos.shape()[0], pairs])?;
    let token_axis = given.rank() - 2;
    let tokens = x.shape()[token_axis];
    let mut positions = args.integers(1)?;
    let is_interleaved = args.flag("interleaved", false)?;
    let net = &mut args.shared();
    if positions.rank() < 2 && positions.kind.len() == 1 {
        positions = counted_from(net, &positions, tokens)?;
    } else {
        check_kind("position_ids", &positions, positions.dtype(), &[x.shape()[0], tokens])?;
    }
    let rotation =
        Rotation::at_positions(net, [&cos, &sin], &positions, token_axis, is_interleaved)?;
    Ok(rotation.apply(args, &x)?.seen_as(given.shape()))
}

/// The positions of `tokens` tokens from one `first` position, as `[1, tokens]`.
pub(super) fn counted_from(net: &mut dyn Net, first: &Value, tokens: usize) -> Result<Value> {
    let [a, b] = inputs();
    let offsets = counting(net, TensorType::new(first.dtype(), [1, tokens]))?;
    mapped(net, a + b, &[first, &offsets], first.dtype())
}

/// onnxruntime's `cos_cache` and `sin_cache` for `x`, which are the inputs from `first` on.
pub(super) fn caches(args: &mut Args<'_>, first: usize, x: &Value) -> Result<[Value; 2]> {
    let missing = || invalid!("it needs `cos_cache` and `sin_cache`");
    let cos = args.optional(first).ok_or_else(missing)?;
    let sin = args.optional(first + 1).ok_or_else(missing)?;
    check_same_type(&[x, &cos])?;
    ensure!(cos.rank() == 2, "`cos_cache` must have a row for each position, and is {}", cos.kind);
    check_kind("sin_cache", &sin, cos.dtype(), cos.shape())?;
    Ok([cos, sin])
}

/// How many pairs are turned in a head of `size` elements.
fn turned_pairs(args: &mut Args<'_>, size: usize) -> Result<usize> {
    let turned = args.int("rotary_embedding_dim")?.filter(|&len| len != 0).unwrap_or(size as i64);
    ensure!(
        (0..=size as i64).contains(&turned) && turned % 2 == 0,
        "it cannot turn {turned} of a head's {size} elements in pairs"
    );
    Ok(turned as usize / 2)
}

/// The cosines or sines in input `index`, as a tensor of three axes that broadcasts to `wanted`.
fn for_each_token(args: &mut Args<'_>, index: usize, wanted: [usize; 3]) -> Result<Value> {
    let cache = args.input(index)?;
    let [batch, tokens, half] = wanted;
    let suits = |shape: &[usize]| {
        shape.len() == 2 && [1, batch].contains(&shape[0]) && [1, tokens].contains(&shape[1])
    };
    if args.optional(3).is_none() {
        ensure!(
            cache.rank() == 3 && suits(&cache.shape()[..2]) && cache.shape()[2] == half,
            "with no positions, input {} must have the shape {wanted:?}, and is {}",
            index + 1,
            cache.kind
        );
        return Ok(cache);
    }
    let positions = args.integers(3)?;
    ensure!(
        suits(positions.shape()),
        "the positions must have the shape [{batch}, {tokens}], and are {}",
        positions.kind
    );
    ensure!(
        cache.rank() == 2 && cache.shape()[1] == half,
        "input {} must have a row of {half} for each position, and is {}",
        index + 1,
        cache.kind
    );
    gathered(args, &cache, &positions, 0)
}
