//! Running totals along rows. A long row is cut into blocks, which exchange only their totals.

use std::sync::Arc;

use super::map;
use super::placement::{Blocks, Owners, RowBlock};
use super::rows::Rows;
use crate::error::Result;
use crate::program::{Operand, ProgramBuilder, guess_cycles};
use crate::tensor::number::{Number, with_number};
use crate::tensor::shape::wide_product;
use crate::tensor::{DType, RegionsBuilder, Tensor};
use crate::tiles::{Estimate, Kernel, Target};

/// Issues for each element: PopLibs' scalar load, add and store. Each sum waits for the one before,
/// so there are no vectors.
fn scan_issues(dtype: DType) -> f64 {
    if dtype.is_float() { 3.0 } else { 7.0 }
}

/// Issues for each element that is only added to a total: one load paired with one add.
const TOTAL_ISSUES: f64 = 1.0;

/// Further issues to add two numbers that are held as logarithms: a maximum, a minimum, a subtraction,
/// an exponential, a logarithm and two additions, each at its cost for one pass of its f32 loop.
const LOG_ADD_ISSUES: f64 = 32.0;

/// What a scan keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Total {
    Sum,
    Product,
    /// The logarithm of a sum of exponentials.
    LogSumExp,
}

impl Total {
    fn of_nothing<N: Number>(self) -> N {
        match self {
            Self::Sum => N::ZERO,
            Self::Product => N::ONE,
            Self::LogSumExp => N::LOWEST,
        }
    }

    #[inline]
    fn with<N: Number>(self, total: N, element: N) -> N {
        match self {
            Self::Sum => total.plus(element),
            Self::Product => total.times(element),
            Self::LogSumExp => {
                let high = total.greater(element).to_f64();
                let low = total.lesser(element).to_f64();
                let rest = if high.is_finite() { libm::log1p(libm::exp(low - high)) } else { 0.0 };
                N::from_f64(high + rest)
            }
        }
    }

    fn of<N: Number>(self, values: &[N]) -> N {
        values.iter().fold(self.of_nothing(), |total, &value| self.with(total, value))
    }

    /// Its issues, given those that a plain sum takes.
    fn issues(self, of_sum: f64) -> f64 {
        if self == Self::LogSumExp { of_sum + LOG_ADD_ISSUES } else { of_sum }
    }

    /// With fewer rows than workers, each worker first totals its part of a row, to give the next a start.
    fn estimate(self, target: &Target, dtype: DType, rows: usize, len: usize) -> Estimate {
        let is_shared = !rows.is_multiple_of(target.workers as usize);
        let first_pass = if is_shared { target.per_worker(rows * len) } else { 0 };
        map::estimate(target, rows * len, self.issues(scan_issues(dtype))).worker(
            "elements totalled first",
            first_pass,
            self.issues(TOTAL_ISSUES),
        )
    }

    /// The names of the variable, of the step on whole rows, and of the step on blocks.
    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Sum | Self::LogSumExp => [
                "running sums",
                "sum along each row",
                "sum along each block from the totals before it",
            ],
            Self::Product => [
                "running products",
                "multiply along each row",
                "multiply along each block from the totals before it",
            ],
        }
    }
}

/// The running totals of each row, as `[rows, len]`.
pub(crate) fn scan(builder: &mut ProgramBuilder, rows: &Rows, scan: Scan) -> Result<Tensor> {
    let total = scan.total;
    let [variable, step, _] = scan.total.names();
    let dtype = rows.view.dtype();
    let tiles = builder.tiles();
    let len = rows.len;
    let target = builder.target();
    let owners = Owners::planned(builder, rows)?;
    let guess = |&blocks: &usize| {
        let count = rows.count.div_ceil(tiles.len());
        let size = len.div_ceil(blocks);
        let receive = |elements: usize| {
            guess_cycles(
                target,
                wide_product([dtype.tile_bytes(), elements]) as f64,
                wide_product([dtype.tile_bytes(), rows.view.len()]) as f64,
                tiles.len().min(rows.count * blocks),
            )
        };
        let totals = if blocks > 1 {
            receive(blocks)
                + map::estimate(target, size + blocks, total.issues(TOTAL_ISSUES)).cycles() as f64
        } else {
            0.0
        };
        (receive(count * size) + totals) as u64
            + total.estimate(target, dtype, count, size).cycles()
    };
    let mut counts = vec![1];
    if !owners.any_was_whole {
        counts.extend(Blocks::counts(rows, tiles));
    }
    let count = counts.into_iter().min_by_key(guess).unwrap_or(1);
    if count > 1 {
        return in_blocks(builder, rows, Blocks::of(rows, count, tiles), scan);
    }
    let mapping = owners.mapping(len);
    let sums = builder.allocate(variable, dtype, &mapping);
    let kernel = Kernel::new(
        mapping.footprint().clone(),
        move |footprint, site, target| {
            total.estimate(target, dtype, footprint.share(site) / len, len)
        },
        move |_, _, memory| {
            with_number!(dtype, N => {
                let mut values = memory.load::<N>(0).into_owned();
                for row in values.chunks_mut(len) {
                    scan.accumulate(row, total.of_nothing());
                }
                memory.store(0, &values);
            });
            Ok(())
        },
    );
    builder.compute(
        step,
        mapping.footprint().tiles(),
        vec![Operand::like(&rows.view, &mapping)],
        &[&sums],
        kernel,
    );
    Ok(sums)
}

/// Which running total a scan keeps, and in which direction.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Scan {
    pub(crate) total: Total,
    pub(crate) is_exclusive: bool,
    pub(crate) is_reversed: bool,
}

impl Scan {
    fn accumulate<N: Number>(self, values: &mut [N], mut total: N) {
        let len = values.len();
        for step in 0..len {
            let value = &mut values[if self.is_reversed { len - 1 - step } else { step }];
            let before = total;
            total = self.total.with(total, *value);
            *value = if self.is_exclusive { before } else { total };
        }
    }
}

fn in_blocks(
    builder: &mut ProgramBuilder,
    rows: &Rows,
    blocks: Blocks,
    scan: Scan,
) -> Result<Tensor> {
    let dtype = rows.view.dtype();
    let blocks = Arc::new(blocks);
    let total = scan.total;
    let [variable, _, step] = scan.total.names();
    let total_issues = total.issues(TOTAL_ISSUES);
    builder.describe(format!(
        "{} rows of {}, each in {} blocks of {}",
        rows.count, rows.len, blocks.per_row, blocks.size
    ));
    let x = builder.arranged("cut each row into blocks", &rows.view, &blocks.mapping)?;
    let totals = builder.allocate("the blocks' totals", dtype.widened(), &blocks.one_each);
    let kernel = Kernel::new(
        blocks.clone(),
        move |blocks, site, target| {
            map::estimate(target, blocks.columns(blocks.sites[site].block).len(), total_issues)
        },
        move |_, _, memory| {
            with_number!(dtype, N => memory.store(0, &[total.of(&memory.load::<N>(0))]));
            Ok(())
        },
    );
    builder.compute("total each block", &blocks.tiles, vec![Operand::own(&x)], &[&totals], kernel);

    // Every block gets all of its row's totals, which is one multicast from each.
    let mut wanted = RegionsBuilder::default();
    for (&tile, &RowBlock { row, .. }) in blocks.tiles.iter().zip(&blocks.sites) {
        wanted.run(row * blocks.per_row..(row + 1) * blocks.per_row);
        wanted.give_to(tile);
    }
    let sums = builder.allocate(variable, dtype, &blocks.mapping);
    let kernel = Kernel::new(
        blocks.clone(),
        move |blocks, site, target| {
            let own =
                total.estimate(target, dtype, 1, blocks.columns(blocks.sites[site].block).len());
            own.worker("other blocks' totals", target.per_worker(blocks.per_row), total_issues)
        },
        move |blocks, site, memory| {
            with_number!(dtype, N => {
                let mut values = memory.load::<N>(0).into_owned();
                let totals = memory.load::<N>(1);
                let block = blocks.sites[site].block;
                let earlier = if scan.is_reversed { &totals[block + 1..] } else { &totals[..block] };
                scan.accumulate(&mut values, total.of(earlier));
                memory.store(0, &values);
            });
            Ok(())
        },
    );
    let operands = vec![Operand::own(&x), Operand::regions(&totals, Arc::new(wanted.disjoint()))];
    builder.compute(step, &blocks.tiles, operands, &[&sums], kernel);
    Ok(sums)
}
