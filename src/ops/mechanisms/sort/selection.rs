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
    let holdings = rows.holdings(builder)?;
    let shape = Shape { rows: rows.count, width: k, fan_in: fan_in(k), grain: 1, tiles };
    let key = ("select", rows.view.structure(), rows.len, dtype, k);
    let owners = Owners::planned(builder, rows)?;
    let stages = builder.plan(key, || Stages::plan(&holdings, &shape, || owners.runs.clone()))?;
    builder.describe(format!(
        "{} rows of {}: each of {} tiles picks its best {k}, which merge in {} stages",
        rows.count,
        rows.len,
        holdings.tiles().len(),
        stages.later.len()
    ));
    let key_type = |stage: usize| (job.wants_keys || stage < stages.later.len()).then_some(dtype);

    let mut best = Sorted::allocate(builder, key_type(0), job, &stages.first);
    let kernel = Kernel::new(
        holdings.clone(),
        move |holdings, site, target| {
            let share = &holdings.by_tile[site];
            let len = share.len.div_ceil(share.row_count());
            on_tile::estimate(target, dtype, share.row_count(), len, k.min(len))
        },
        move |holdings, site, memory| {
            let share = &holdings.by_tile[site];
            with_number!(dtype, N => {
                let keys = memory.load::<N>(0);
                let mut candidates = Vec::with_capacity(share.len);
                for nest in &share.nests {
                    nest.for_each(|point| {
                        let entry = direction.entry(keys[point.to as usize], point.digit.into());
                        candidates.push(Candidate { list: share.slot(point.from), entry });
                    });
                }
                order::store(memory, &best_of(candidates, share.row_count(), k));
            });
            Ok(())
        },
    );
    builder.compute(
        "pick each tile's best",
        holdings.tiles(),
        vec![holdings.operand(rows)],
        &best.tensors(),
        kernel,
    );

    for (index, stage) in stages.later.iter().enumerate() {
        let operands = best
            .tensors()
            .into_iter()
            .map(|tensor| Operand::regions(tensor, stage.wanted.clone()))
            .collect();
        best = Sorted::allocate(builder, key_type(index + 1), job, &stage.mapping);
        let kernel = Kernel::new(
            stage.merges.clone(),
            move |merges, site, target| merge_estimate(target, dtype, merges[site].received * k),
            move |merges, site, memory| {
                with_number!(dtype, N => {
                    let entries = direction.entries::<N>(&memory.load(1), &memory.load(0));
                    let lists = merges[site].runs.iter().cloned().flatten();
                    let candidates = lists
                        .flat_map(|list| std::iter::repeat_n(list, k))
                        .zip(entries)
                        .filter(|(_, entry)| entry.index != ABSENT)
                        .map(|(list, entry)| Candidate { list, entry });
                    order::store(memory, &best_of(candidates.collect(), merges[site].records, k));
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

/// An entry that competes for a place in one of a tile's lists.
struct Candidate<N> {
    list: usize,
    entry: Entry<N>,
}

/// The first `k` candidates for each of `lists` lists.
fn best_of<N: Number>(mut candidates: Vec<Candidate<N>>, lists: usize, k: usize) -> Vec<Entry<N>> {
    candidates.sort_unstable_by_key(|candidate| (candidate.list, candidate.entry.place()));
    let mut best = vec![order::Direction::Ascending.entry(N::ZERO, ABSENT); lists * k];
    for of_list in candidates.chunk_by(|a, b| a.list == b.list) {
        let places = &mut best[of_list[0].list * k..][..k];
        for (place, candidate) in places.iter_mut().zip(of_list) {
            *place = candidate.entry;
        }
    }
    best
}
