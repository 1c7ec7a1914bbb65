//! Bucketize: for each element, how many boundaries lie below it.
//!
//! As in PopART, the output exists before the op runs, and takes its layout from its own readers and
//! never from the input. The work runs where the output lives.

use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::ops::algorithm::Algorithm;
use crate::ops::args::{Args, check_same_type};
use crate::ops::mechanisms::counted_loop::{counted_loop, dynamic_slice};
use crate::ops::mechanisms::expr::{Binary, Expr, SELECT_ISSUES, inputs, rate_column};
use crate::ops::mechanisms::map::{self, checked_map_into, map, map_into};
use crate::ops::mechanisms::partition::boxes;
use crate::ops::operator::{Domain, Operator, Request, apply};
use crate::ops::value::Value;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::number::{Number, with_number};
use crate::tensor::{DType, Tensor, TensorType};
use crate::tiles::{Kernel, TileMemory};

pub(super) const ALGORITHMS: &[Algorithm] = &[Algorithm::BoundaryLoop, Algorithm::BinarySearch];

pub(super) fn bucketize(args: &mut Args<'_>) -> Result<Value> {
    let x = args.numbers(0)?;
    let boundaries = args.input(1)?;
    let right = args.flag("right", false)?;
    check_same_type(&[&x, &boundaries])?;
    ensure!(
        boundaries.rank() == 1,
        "the boundaries must have one axis, and are {}",
        boundaries.kind
    );
    apply(args, Bucketize { right }, &[&x, &boundaries])
}

#[derive(Clone, Debug, Hash)]
struct Bucketize {
    right: bool,
}

impl Operator for Bucketize {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(DType::I32, inputs[0].shape())])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let x = &at.inputs[0];
        let boundaries = &at.inputs[1];
        let mapping = at.created[0].as_ref().expect("the output is created before the op runs");
        let buckets = builder.allocate("the buckets", DType::I32, mapping);
        let searches = at.plan.algorithm == Some(Algorithm::BinarySearch) && boundaries.len() > 0;
        let lower = if searches { search } else { scan };
        lower(builder, x, boundaries, self.right, &buckets)?;
        Ok(vec![buckets])
    }

    fn algorithms(&self) -> &'static [Algorithm] {
        ALGORITHMS
    }

    fn domain(&self, input: usize) -> Domain {
        if input == 1 { Domain::Ascending } else { Domain::Any }
    }

    fn creates_output(&self, _: usize) -> bool {
        true
    }
}

/// Other boundaries would give each algorithm a result of its own.
fn check_ascending<N: Number>(boundaries: &[N]) -> Result<()> {
    ensure!(
        boundaries.is_sorted() && !boundaries.iter().any(|&boundary| Number::is_nan(boundary)),
        "the boundaries must ascend, and hold no NaN"
    );
    Ok(())
}

/// Checks the boundaries that a tile holds as these operands, the lowest first.
fn check_operands(
    operands: &'static [usize],
    dtype: DType,
) -> impl Fn(&TileMemory<'_>) -> Result<()> {
    move |memory| {
        with_number!(dtype, N => {
            let held: Vec<N> = operands.iter().map(|&operand| memory.load::<N>(operand)[0]).collect();
            check_ascending(&held)
        })
    }
}

/// Every element starts in the last bucket, where a NaN stays, and each other bucket is tried in turn.
fn scan(
    builder: &mut ProgramBuilder,
    x: &Tensor,
    boundaries: &Tensor,
    right: bool,
    buckets: &Tensor,
) -> Result<()> {
    let count = boundaries.len();
    if x.dtype() == DType::U64 && count > 0 {
        // Beside the signed buckets, a u64 would be compared as an i64.
        let signed = Expr::Input(0) + 2f64.powi(63);
        let [x, boundaries] = [x, boundaries]
            .map(|keys| map(builder, "flip the sign", signed.clone(), &[keys], DType::I64));
        return scan(builder, &x?, &boundaries?, right, buckets);
    }
    let (is_below, is_above) = if right {
        (Binary::Less, Binary::GreaterOrEqual)
    } else {
        (Binary::LessOrEqual, Binary::Greater)
    };
    let [bucket, value, upper, lower, number] = inputs();
    map_into(builder, "start in the last bucket", Expr::Constant(count as f64), &[], buckets)?;
    if count > 0 {
        let first = boundaries.slice(0, 0..1)?.reshape(&[])?;
        checked_map_into(
            builder,
            "try the first bucket",
            value.with(is_below, &upper).select(0.0, &bucket),
            &[buckets, x, &first],
            buckets,
            check_operands(&[2], x.dtype()),
        )?;
    }
    if count < 2 {
        return Ok(());
    }
    counted_loop(builder, count - 1, |builder, trip| {
        let index = map(
            builder,
            "number the bucket",
            Expr::from(count as f64 - 1.0) - Expr::Input(0),
            &[trip],
            DType::U32,
        )?;
        let before =
            map(builder, "number the bucket before", Expr::Input(0) - 1.0, &[&index], DType::U32)?;
        let high = dynamic_slice(builder, "slice out the upper boundary", boundaries, &index);
        let low = dynamic_slice(builder, "slice out the lower boundary", boundaries, &before);
        let index = map::cast(builder, &index, DType::I32)?;
        let is_inside = value.with(is_below, upper).with(Binary::And, value.with(is_above, lower));
        checked_map_into(
            builder,
            "try one bucket",
            is_inside.select(number, bucket),
            &[buckets, x, &high, &low, &index],
            buckets,
            check_operands(&[3, 2], x.dtype()),
        )
    })
}

fn search(
    builder: &mut ProgramBuilder,
    x: &Tensor,
    boundaries: &Tensor,
    right: bool,
    buckets: &Tensor,
) -> Result<()> {
    let mapping = buckets.mapping()?;
    let dtype = x.dtype();
    let count = boundaries.len();
    let tiles = mapping.footprint().tiles();
    let all = 0..count;
    let everywhere = boxes(&[count], tiles.iter().map(|&tile| (tile, std::slice::from_ref(&all))));
    let operands = vec![
        Operand::like(x, &mapping),
        Operand::regions(boundaries, Arc::new(everywhere.disjoint())),
    ];
    // A probe is a scalar comparison and a choice of half, at PopLibs' rates for those.
    let probe = Binary::Less.issues(false)[rate_column(dtype)] + SELECT_ISSUES;
    let kernel = Kernel::new(
        mapping.footprint().clone(),
        move |footprint, site, target| {
            map::estimate(target, footprint.share(site), f64::from(count.ilog2() + 1) * probe)
        },
        move |_, _, memory| {
            with_number!(dtype, N => {
                            let values = memory.load::<N>(0);
                            let boundaries = memory.load::<N>(1);
            check_ascending(&boundaries)?;
                            let is_past = |x: N, boundary: N| {
                                Number::is_nan(x) || boundary < x || (right && boundary == x)
                            };
                            let bucket = |&x: &N| boundaries.partition_point(|&boundary| is_past(x, boundary)) as i64;
                            memory.store(0, &values.iter().map(bucket).collect::<Vec<_>>());
                        });
            Ok(())
        },
    );
    builder.compute("search the boundaries", tiles, operands, &[buckets], kernel);
    Ok(())
}
