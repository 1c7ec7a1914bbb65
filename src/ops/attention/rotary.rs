//! RotaryEmbedding, as one map over the input and a view of it with each pair swapped.

use super::heads::with_head_axis;
use crate::error::{Result, ensure};
use crate::ops::args::{Args, check_same_type};
use crate::ops::constants::known;
use crate::ops::indexing::gathered;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::inputs;
use crate::ops::value::Value;
use crate::ops::views::{joined, sliced};
use crate::tensor::Array;

pub(crate) fn rotary_embedding(args: &mut Args<'_>) -> Result<Value> {
    let given = args.floats(0)?;
    let [a, b, c, d] = inputs();
    let dtype = check_same_type(&[&given, &args.input(1)?, &args.input(2)?])?;
    let x = with_head_axis(args, &given, "num_heads")?;
    let token_axis = given.rank() - 2;
    let size = x.shape()[3];
    let turned = args.int("rotary_embedding_dim")?.filter(|&len| len != 0).unwrap_or(size as i64);
    ensure!(
        (0..=size as i64).contains(&turned) && turned % 2 == 0,
        "it cannot turn {turned} of a head's {size} elements in pairs"
    );
    let turned = turned as usize;
    let half = turned / 2;
    // A pair is two neighbours, or an element from each half.
    let (pair_axis, pairs, one_each) = if args.flag("interleaved", false)? {
        (4, [half, 2], [half, 1])
    } else {
        (3, [2, half], [1, half])
    };
    let mut table = |index| -> Result<Value> {
        let rows = for_each_token(args, index, [x.shape()[0], x.shape()[token_axis], half])?;
        let mut shape = [rows.shape()[0], 1, 1, one_each[0], one_each[1]];
        shape[token_axis] = rows.shape()[1];
        Ok(rows.seen_as(shape))
    };
    let cos = table(1)?;
    let sin = table(2)?;
    let signs = known(args, Array::from_numbers(dtype, &[2, 1][..5 - pair_axis], &[-1.0, 1.0])?);
    let sin = mapped(args, &a * &b, &[&sin, &signs], dtype)?;

    let part = sliced(args, &x, &[Window::span(3, 0, turned)])?;
    let paired = part.seen_as([&x.shape()[..3], &pairs].concat());
    let swapped =
        sliced(args, &paired, &[Window { axis: pair_axis, first: 1, count: 2, step: -1 }])?;
    let mut y = mapped(args, a * b + c * d, &[&paired, &cos, &swapped, &sin], dtype)?;
    if turned < size {
        let rest = sliced(args, &x, &[Window::span(3, turned, size - turned)])?;
        y = joined(args, &[y.seen_as(part.shape()), rest], 3)?;
    }
    Ok(y.seen_as(given.shape()))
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
