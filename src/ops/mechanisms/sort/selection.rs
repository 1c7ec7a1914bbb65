//! A top-k in which each tile sends only its best `k` of a row, and those lists merge in stages.

use super::job::{Job, Sorted};
use super::on_tile::{self, merge_estimate};
use super::order::{self, Entry};

use crate::error::Result;
use crate::ops::mechanisms::placement::Owners;
use crate::ops::mechanisms::rows::Rows;
use crate::ops::mechanisms::stages::{Shape, Stages};
use crate::program::{Operand, ProgramBuilder};

use crate::tensor::number::{Number, with_number};
use crate::tiles::Kernel;

/// The index of an empty place in the list of a tile that holds fewer than `k` of a row. No key can
/// mark one, since any key may be real.
const ABSENT: i64 = -1;

/// Merging this many keys takes about as long as a superstep's fixed costs (assumed).
const KEYS_A_STAGE: usize = 64;
const LEAST_FAN_IN: usize = 4;

/// How many lists a tile merges at once.
pub(super) fn fan_in(k: usize) -> usize {
    (KEYS_A_STAGE / k).max(LEAST_FAN_IN)
}

pub(super) fn select(builder: &mut ProgramBuilder, rows: &Rows, job: &Job) -> Result<Sorted> {
    let dtype = rows.view.dtype();
    let direction = job.direction;
    let k = job.k;
    let tiles = builder.tiles();
    let spread = rows.spread(builder)?;
    let shape = Shape { rows: rows.count, width: k, fan_in: fan_in(k), grain: 1, tiles };
    let key = ("select", rows.view.structure(), rows.len, dtype, k);
    let owners = Owners::planned(builder, rows)?;
    let stages = builder.plan(key, || Stages::plan(&spread, &shape, || owners.runs.clone()))?;
    builder.describe(format!(
        "{} rows of {}: each of {} tiles picks its best {k}, which merge in {} stages",
        rows.count,
        rows.len,
        spread.tiles().len(),
        stages.later.len()
    ));
    let key_type = |stage: usize| (job.wants_keys || stage < stages.later.len()).then_some(dtype);

    let mut best = Sorted::allocate(builder, key_type(0), job, &stages.first);
    let kernel = Kernel::new(
        spread.clone(),
        move |spread, site, target| {
            let share = &spread.shares[site];
            let len = share.len.div_ceil(share.row_count());
            on_tile::estimate(target, dtype, share.row_count(), len, k.min(len))
        },
        move |spread, site, memory| {
            let share = &spread.shares[site];
            with_number!(dtype, N => {
                let (keys, mut candidates) = (memory.load::<N>(0), Vec::with_capacity(share.len));
                for nest in &share.nests {
                    nest.for_each(|p| {
                        candidates.push((share.slot(p.from), direction.entry(keys[p.to as usize], p.digit.into())));
                    });
                }
                order::store(memory, &best_of(candidates, share.row_count(), k));
            });
            Ok(())
        },
    );
    builder.compute(
        "pick each tile's best",
        spread.tiles(),
        vec![spread.operand(rows)],
        &best.tensors(),
        kernel,
    );

    for (index, stage) in stages.later.iter().enumerate() {
        let operands =
            best.tensors().into_iter().map(|t| Operand::regions(t, stage.wanted.clone())).collect();
        best = Sorted::allocate(builder, key_type(index + 1), job, &stage.mapping);
        let kernel = Kernel::new(
            stage.jobs.clone(),
            move |jobs, site, target| merge_estimate(target, dtype, jobs[site].received * k),
            move |jobs, site, memory| {
                with_number!(dtype, N => {
                    let entries = direction.entries::<N>(&memory.load(1), &memory.load(0));
                    let slots = jobs[site].runs.iter().cloned().flatten().flat_map(|slot| std::iter::repeat_n(slot, k));
                    let candidates = slots.zip(entries).filter(|candidate| candidate.1.index != ABSENT);
                    order::store(memory, &best_of(candidates.collect(), jobs[site].records, k));
                });
                Ok(())
            },
        );
        builder.compute(
            "merge the best",
            stage.mapping.footprint().tiles(),
            operands,
            &best.tensors(),
            kernel,
        );
    }
    Ok(best)
}

/// The first `k` candidates for each of `lists` lists.
fn best_of<N: Number>(
    mut candidates: Vec<(usize, Entry<N>)>,
    lists: usize,
    k: usize,
) -> Vec<Entry<N>> {
    candidates.sort_unstable_by_key(|(list, entry)| (*list, entry.place()));
    let mut best = vec![order::Direction::Ascending.entry(N::ZERO, ABSENT); lists * k];
    for of_list in candidates.chunk_by(|a, b| a.0 == b.0) {
        let places = &mut best[of_list[0].0 * k..][..k];
        places.iter_mut().zip(of_list).for_each(|(place, candidate)| *place = candidate.1);
    }
    best
}
