//! DepthToSpace and SpaceToDepth: views that trade channels for square blocks of pixels.

use crate::error::{Result, ensure, invalid};
use crate::ops::args::Args;
use crate::ops::value::Value;
use crate::ops::views::permuted;
use crate::tensor::shape::{MAX_ELEMENTS, checked_len, inverse, pick};

/// What both ops read of their node.
struct Blocking {
    x: Value,
    shape: [usize; 4],
    /// The side of a block, in pixels.
    size: usize,
    /// The axes of the deep tensor, numbered as those of the wide one:
    /// `[batch, channels, rows, row in block, columns, column in block]`.
    order: [usize; 6],
}

fn read(args: &mut Args<'_>) -> Result<Blocking> {
    let x = args.input(0)?;
    let shape =
        x.shape().try_into().map_err(|_| invalid!("the input needs 4 axes, and is {}", x.kind))?;
    let size = args.int("blocksize")?.ok_or_else(|| invalid!("it needs `blocksize`"))?;
    ensure!((1..=MAX_ELEMENTS.isqrt() as i64).contains(&size), "`blocksize` cannot be {size}");
    let order = match args.choice("mode", &["DCR", "CRD"])? {
        "DCR" => [0, 3, 5, 1, 2, 4],
        _ => [0, 1, 3, 5, 2, 4],
    };
    Ok(Blocking { x, shape, size: size as usize, order })
}

pub(crate) fn depth_to_space(args: &mut Args<'_>) -> Result<Value> {
    let Blocking { x, shape: [batch, depth, rows, columns], size, order } = read(args)?;
    ensure!(
        depth.is_multiple_of(size * size),
        "{depth} channels do not fill blocks of {size} by {size}"
    );
    let channels = depth / (size * size);
    let wide = [batch, channels, rows, size, columns, size];
    checked_len(&wide)?;
    let y = permuted(args, &x.seen_as(pick(&wide, &order)), inverse(&order))?;
    Ok(y.seen_as([batch, channels, rows * size, columns * size]))
}

pub(crate) fn space_to_depth(args: &mut Args<'_>) -> Result<Value> {
    let Blocking { x, shape: [batch, channels, height, width], size, order } = read(args)?;
    ensure!(
        height.is_multiple_of(size) && width.is_multiple_of(size),
        "{height} by {width} pixels do not fill blocks of {size} by {size}"
    );
    let rows = height / size;
    let columns = width / size;
    let wide = [batch, channels, rows, size, columns, size];
    checked_len(&wide)?;
    let y = permuted(args, &x.seen_as(wide), order)?;
    Ok(y.seen_as([batch, channels * size * size, rows, columns]))
}
