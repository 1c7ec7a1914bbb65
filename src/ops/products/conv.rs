//! Conv, and ConvTranspose, which is the gradient of a convolution's input.

use super::product::{Convolution, Product};
use crate::error::{Result, ensure};
use crate::ops::args::{Args, check_same_type};
use crate::ops::field::{Field, transposed_slides};
use crate::ops::mechanisms::arrangement::Arrangement;
use crate::ops::mechanisms::contraction::{Contraction, Rearranging};
use crate::ops::mechanisms::planner::Held;
use crate::ops::mechanisms::window::Slide;
use crate::ops::operator::apply;
use crate::ops::value::Value;
use crate::tensor::{DType, shape};

pub(crate) fn conv(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let w = args.floats(1)?;
    let product = convolution(args, x.dtype(), &x, &w)?;
    with_bias(args, Product { convolution: Some(Convolution::Direct), ..product }, &x, &w)
}

/// The operator that a node's attributes ask for, working in `dtype`.
pub(crate) fn convolution(
    args: &mut Args<'_>,
    dtype: DType,
    x: &Value,
    w: &Value,
) -> Result<Product> {
    let groups = groups(args, x, w, |groups| w.shape()[1].checked_mul(groups))?;
    let field = Field::read(args, x, Some(&w.shape()[2..]), false)?;
    product(dtype, x.shape()[0], groups, w.shape(), field.slides)
}

pub(crate) fn conv_transpose(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let w = args.floats(1)?;
    let groups = groups(args, &x, &w, |_| Some(w.shape()[0]))?;
    let rows = x.shape()[0];
    let slides = transposed_slides(args, &x, &w.shape()[2..])?;
    let front = [rows, w.shape()[1].saturating_mul(groups)];
    let shape: Vec<_> = front.into_iter().chain(slides.iter().map(|slide| slide.input)).collect();
    shape::checked_len(&shape)?;
    let product = product(x.dtype(), rows, groups, w.shape(), slides)?.to_left(&shape);
    with_bias(
        args,
        Product {
            convolution: Some(Convolution::Transposed),
            rearranging: Rearranging::Convolution,
            ..product
        },
        &x,
        &w,
    )
}

/// The attribute `group`, from which `channels` gives those that the weights expect.
fn groups(
    args: &mut Args<'_>,
    x: &Value,
    w: &Value,
    channels: impl Fn(usize) -> Option<usize>,
) -> Result<usize> {
    ensure!(
        x.rank() > 2 && x.rank() == w.rank(),
        "the input {} and the weights {} need the same 3 or more axes",
        x.kind,
        w.kind
    );
    let groups = args.int("group")?.unwrap_or(1);
    ensure!(
        groups > 0
            && w.shape()[0].is_multiple_of(groups as usize)
            && channels(groups as usize) == Some(x.shape()[1]),
        "the weights {} do not suit the input {} in {groups} groups",
        w.kind,
        x.kind
    );
    Ok(groups as usize)
}

fn product(
    dtype: DType,
    rows: usize,
    groups: usize,
    weights: &[usize],
    field: Vec<Slide>,
) -> Result<Product> {
    let filters = weights[0];
    let inner = weights[1];
    let columns = weights[0] / groups;
    let (inputs, outputs): (Vec<_>, Vec<_>) =
        field.iter().map(|slide| (slide.input, slide.output)).unzip();
    let shape = [&[rows, filters], &outputs[..]].concat();
    shape::checked_len(&shape)?;

    // A window that covers a whole axis does not slide, so its taps are more inner elements.
    let is_whole = |slide: &Slide| {
        (slide.output, slide.taps, slide.pad, slide.dilation) == (1, slide.input, 0, 1)
            && slide.taps > 1
    };
    let (whole, sliding): (Vec<usize>, Vec<usize>) =
        (0..field.len()).partition(|&axis| is_whole(&field[axis]));
    // Channels are cut into groups, and go last. `order` names the first axis, the groups and the last,
    // and the whole axes join the one that is `joined`.
    let side = |front: [usize; 3], sizes: &[usize], order: [usize; 3], joined: usize| {
        let [first, groups, last] = order.map(|axis| {
            let merged = if axis == joined { &whole[..] } else { &[] };
            merged.iter().map(|field_axis| 3 + field_axis).chain([axis]).collect::<Vec<_>>()
        });
        let axes = [first].into_iter().chain(sliding.iter().map(|axis| vec![3 + axis]));
        Arrangement::new(&[&front, sizes].concat(), &axes.chain([groups, last]).collect::<Vec<_>>())
    };
    let sides = [
        side([rows, groups, inner], &inputs, [0, 1, 2], 2),
        side([groups, columns, inner], &weights[2..], [2, 0, 1], 2),
        side([rows, groups, columns], &outputs, [0, 1, 2], 0),
    ];
    let inner = inner * shape::pick(&inputs, &whole).iter().product::<usize>();
    let field = shape::pick(&field, &sliding);
    let problem = Contraction {
        dtype,
        groups,
        rows,
        inner,
        columns,
        field,
        has_channel_rows: false,
        is_lean: false,
        held: Held::Right,
        has_half_partials: None,
    };
    Ok(Product { rearranging: Rearranging::Convolution, ..Product::new(problem, sides, shape) })
}

fn with_bias(args: &mut Args<'_>, product: Product, x: &Value, w: &Value) -> Result<Value> {
    let bias = args.optional(2);
    let channels = product.shape[1];
    check_same_type(&[x, w].into_iter().chain(&bias).collect::<Vec<_>>())?;
    ensure!(
        bias.as_ref().is_none_or(|bias| bias.shape() == [channels]),
        "the bias must have the shape [{channels}]"
    );
    let bias = bias.map(|bias| bias.seen_as([vec![channels], vec![1; x.rank() - 2]].concat()));
    apply(args, product, &[x, w].into_iter().chain(&bias).collect::<Vec<_>>())
}
