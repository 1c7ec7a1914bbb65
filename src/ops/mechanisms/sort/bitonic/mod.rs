//! `bitonic`: the top-k network of today's PopLibs, which re-maps the data at every step.
//!
//! Rows are interleaved, so position `p` of row `r` is element `p·rows + r`. Keys are compared by
//! their place in the wanted order, which makes every sort "smallest first".

mod network;
mod placement;
mod swaps;

use self::network::{Action, Compare};
use self::placement::Placement;
use self::swaps::Swaps;
use super::job::{Job, Sorted, positions};

use crate::error::Result;
use crate::ops::mechanisms::map::cast;
use crate::ops::mechanisms::rows::Rows;
use crate::program::ProgramBuilder;
use crate::tensor::number::with_number;
use crate::tensor::{DType, Tensor};
use crate::tiles::{Estimate, Kernel, Target};

pub(super) fn sort(builder: &mut ProgramBuilder, rows: &Rows, job: &Job) -> Result<Sorted> {
    let count = rows.count;
    let dtype = rows.view.dtype();
    let keys =
        if dtype.is_half() { cast(builder, &rows.view, DType::F32)? } else { rows.view.clone() };
    let indices = positions(builder, rows.len, job.index_type).broadcast(rows.view.shape())?;
    let mut data = Sorted { indices, keys: Some(keys) }
        .view(|tensor| Ok(tensor.permute(&[1, 0])?.flatten()))?;
    let mut steps = 0;
    for action in network::actions(rows.len, job.k) {
        let len = data.indices.len();
        data = match action {
            Action::Keep(positions) => {
                data.view(|tensor| tensor.slice(0, positions.start * count..positions.end * count))?
            }
            Action::Remove(positions) => data.view(|tensor| {
                Tensor::concat(
                    &[
                        tensor.slice(0, 0..positions.start * count)?,
                        tensor.slice(0, positions.end * count..len)?,
                    ],
                    0,
                )
            })?,
            Action::DropOddBlocks(size) => data.view(|tensor| even_blocks(tensor, size * count))?,
            Action::Compare(compare) => {
                steps += 1;
                let is_copy = steps > 1;
                compare_and_swap(builder, data, is_copy, compare, count, job)?
            }
        };
    }
    builder.describe(format!(
        "{count} interleaved rows of {}, in {steps} steps of compare-and-swap",
        rows.len
    ));
    let mut sorted = data.view(|tensor| tensor.reshape(&[job.k, count])?.permute(&[1, 0]))?;
    sorted.keys = match sorted.keys {
        Some(keys) if job.wants_keys => Some(cast(builder, &keys, dtype)?),
        _ => None,
    };
    Ok(sorted)
}

fn even_blocks(flat: &Tensor, size: usize) -> Result<Tensor> {
    let pairs = flat.len() / (2 * size);
    let paired = 2 * size * pairs;
    let kept = flat.slice(0, 0..paired)?.reshape(&[pairs, 2 * size])?.slice(1, 0..size)?.flatten();
    Tensor::concat(&[kept, flat.slice(0, paired..flat.len().min(paired + size))?], 0)
}

/// Copies keys and indices to the step's placement, unless our own copy is there, and swaps in place.
fn compare_and_swap(
    builder: &mut ProgramBuilder,
    data: Sorted,
    is_copy: bool,
    compare: Compare,
    rows: usize,
    job: &Job,
) -> Result<Sorted> {
    let len = data.indices.len();
    let tiles = builder.tiles();
    let distance = compare.distance * rows;
    let active = compare.active * rows;
    let placement = builder
        .plan((len, distance, active), || Ok(Placement::new(len, distance, active, tiles)))?;
    let dtype = data.keys.as_ref().map_or(job.index_type, Tensor::dtype);
    let is_placed = data.indices.whole_variable().is_some()
        && data.indices.structure() == placement.mapping.structure();
    let data = if is_copy && is_placed {
        data
    } else {
        let placed = Sorted::allocate(builder, Some(dtype), job, &placement.mapping);
        let pairs: Vec<_> = data.tensors().into_iter().zip(placed.tensors()).collect();
        builder.copy_all("bring each pair to one tile", &pairs)?;
        placed
    };
    let direction = job.direction;
    let has_wide_indices = job.index_type.host_bytes() == size_of::<i64>();
    let rates = Rates::of(dtype, job.is_charged_as_stable);
    let kernel = Kernel::new(
        placement.clone(),
        move |placement, site, target| rates.estimate(target, placement, site, compare.run * rows),
        move |placement, site, memory| {
            let step = Swaps { placement, site, compare, rows, direction };
            with_number!(dtype, N => memory.update_with_payload::<N>(|keys, indices| {
                if has_wide_indices {
                    step.run::<N, i64>(keys, bytemuck::cast_slice_mut(indices));
                } else {
                    step.run::<N, i32>(keys, bytemuck::cast_slice_mut(indices));
                }
            }));
            Ok(())
        },
    );
    builder.compute("compare and swap", &placement.tiles, Vec::new(), &data.tensors(), kernel);
    Ok(data)
}

/// A worker's issues in PopLibs' `CompareAndSwapAtDistance` with a payload.
#[derive(Clone, Copy)]
struct Rates {
    start: f64,
    item: f64,
    pair: f64,
    run: f64,
}

impl Rates {
    fn of(dtype: DType, is_stable: bool) -> Self {
        let [unstable, stable] = if dtype.is_float() {
            [[23.0, 4.0, 11.0, 11.0], [45.0, 30.0, 25.0, 24.0]]
        } else {
            [[43.0, 30.0, 17.0, 22.0], [49.0, 30.0, 27.0, 25.0]]
        };
        let [start, item, pair, run] = if is_stable { stable } else { unstable };
        Self { start, item, pair, run }
    }

    fn estimate(
        &self,
        target: &Target,
        placement: &Placement,
        site: usize,
        same_way: usize,
    ) -> Estimate {
        let (items, pairs) = placement.work(site);
        let own = target.per_worker(pairs);
        Estimate::launch(target, pairs)
            .tile("sharing out the pairs", 1, 8.0)
            .worker("set-up", 1, self.start)
            .worker("work items", items, self.item)
            .worker("pairs on the busiest worker", own, self.pair)
            .worker("runs of pairs", own.div_ceil(placement.distance), self.run)
            .worker("changes of direction", own / same_way, 2.0)
    }
}
