//! Conv.

use super::product::Product;
use crate::error::{Result, ensure};
use crate::ops::args::{Args, check_same_type};
use crate::ops::field::Field;
use crate::ops::mechanisms::arrangement::Arrangement;
use crate::ops::mechanisms::contraction::Contraction;
use crate::ops::operator::apply;
use crate::ops::value::Value;
use crate::tensor::shape;

pub(crate) fn conv(args: &mut Args<'_>) -> Result<Value> {
    let (x, w, bias) = (args.floats(0)?, args.floats(1)?, args.optional(2));
    let dtype = check_same_type(&[&x, &w].into_iter().chain(&bias).collect::<Vec<_>>())?;
    ensure!(
        x.rank() > 2 && x.rank() == w.rank(),
        "the input {} and the weights {} need the same 3 or more axes",
        x.kind,
        w.kind
    );
    let (rows, filters, inner, groups) =
        (x.shape()[0], w.shape()[0], w.shape()[1], args.int("group")?.unwrap_or(1));
    ensure!(
        groups > 0
            && filters.is_multiple_of(groups as usize)
            && inner.checked_mul(groups as usize) == Some(x.shape()[1]),
        "the weights {} do not suit the input {} in {groups} groups",
        w.kind,
        x.kind
    );
    ensure!(
        bias.as_ref().is_none_or(|bias| bias.shape() == [filters]),
        "the bias must have the shape [{filters}]"
    );
    let (groups, field) = (groups as usize, Field::read(args, &x, Some(&w.shape()[2..]), false)?);
    let (columns, outputs) = (filters / groups, field.outputs());
    let shape = [&[rows, filters], &outputs[..]].concat();
    shape::checked_len(&shape)?;

    // Channels are cut into groups, and go last: `order` names the first axis, the groups and the last.
    let side = |front: [usize; 3], sizes: &[usize], order: [usize; 3]| {
        let axes = [order[0]].into_iter().chain(3..3 + sizes.len()).chain([order[1], order[2]]);
        Arrangement::new(
            &[&front, sizes].concat(),
            &axes.map(|axis| vec![axis]).collect::<Vec<_>>(),
        )
    };
    let sides = [
        side([rows, groups, inner], &x.shape()[2..], [0, 1, 2]),
        side([groups, columns, inner], &w.shape()[2..], [2, 0, 1]),
        side([rows, groups, columns], &outputs, [0, 1, 2]),
    ];
    let bias = bias.map(|bias| bias.seen_as([vec![filters], vec![1; outputs.len()]].concat()));
    let problem = Contraction {
        dtype,
        groups,
        rows,
        inner,
        columns,
        field: field.slides,
        has_channel_rows: false,
    };
    apply(
        args,
        Product::new(problem, sides, shape),
        &Vec::from_iter([&x, &w].into_iter().chain(&bias)),
    )
}
