//! Choosing each op's IPU. One costing on a single IPU gives each unit's cycles. Memory is guessed, and
//! the guess is corrected by costing the cuts that it leads to.

use std::collections::HashMap;
use std::ops::Range;

use super::partition;
use crate::error::Result;
use crate::graph::{Network, Period, Training};
use crate::model::settings::Settings;
use crate::profile::Profile;
use crate::tensor::DType;
use crate::tiles::Target;

/// The most cuts that are costed.
const MAX_ATTEMPTS: usize = 5;

/// The IPU of each unit. `cost` deploys a forward pass, and costs it.
pub(super) fn ipus(
    forward: &Network,
    settings: &Settings,
    training: Option<&Training>,
    target: &Target,
    cost: impl Fn(Network) -> Result<(Network, Profile)>,
) -> Result<Vec<usize>> {
    let (network, profile) = cost(forward.placed(|_| target.tiles_of(0)))?;
    let model = Model::new(forward, &network, &profile, settings, training, target);
    let mut misses = vec![target.reserved_bytes as i64; target.ipus];
    let mut tried = Vec::<(_, Vec<usize>)>::new();
    while tried.len() < MAX_ATTEMPTS {
        let starts = model.starts(&misses);
        if tried.iter().any(|it| it.1 == starts) {
            break;
        }
        let (_, profile) = cost(forward.placed(|unit| target.tiles_of(stage_of(&starts, unit))))?;
        let stages = &profile.schedule.stages;
        for stage in stages.iter().filter(|stage| stage.ipu < starts.len()) {
            let units =
                starts[stage.ipu]..starts.get(stage.ipu + 1).copied().unwrap_or(model.prices.len());
            misses[stage.ipu] = stage.max_tile_bytes as i64 - model.bytes(stage.ipu, units) as i64;
        }
        let over = profile.memory.max_tile_bytes.saturating_sub(target.tile_bytes);
        tried.push(((over, stages.iter().map(|stage| stage.cycles).max()), starts));
        // The first cut is the fastest that could fit.
        if over == 0 && tried.len() == 1 {
            break;
        }
    }
    let best = tried.into_iter().min().map(|it| it.1).unwrap_or_default();
    Ok((0..model.prices.len()).map(|unit| stage_of(&best, unit)).collect())
}

fn stage_of(starts: &[usize], unit: usize) -> usize {
    starts.partition_point(|&start| start <= unit).saturating_sub(1)
}

/// The sums of a figure over the units before each.
struct Sums(Vec<u64>);

impl Sums {
    fn new(figures: impl IntoIterator<Item = u64>) -> Self {
        let sums = figures.into_iter().scan(0u64, |sum, figure| {
            *sum = sum.saturating_add(figure);
            Some(*sum)
        });
        Self([0].into_iter().chain(sums).collect())
    }

    fn over(&self, units: &Range<usize>) -> u64 {
        self.0[units.end] - self.0[units.start]
    }
}

/// What each unit adds to its stage, unless it has a place of its own.
struct Model<'a> {
    target: &'a Target,
    cycles: Sums,
    /// Of weights, their gradients' sums and their optimiser's state.
    weights: Sums,
    /// For one micro-batch's backward pass.
    saved: Sums,
    crossing: Vec<u64>,
    /// The cycles that a cut before it costs, if one can be there.
    prices: Vec<Option<u64>>,
    /// The units that have a place, each with its IPU and its cycles.
    placed: Vec<(usize, usize, u64)>,
    micro_batches: usize,
    recomputes: bool,
}

impl<'a> Model<'a> {
    fn new(
        forward: &Network,
        network: &Network,
        profile: &Profile,
        settings: &Settings,
        training: Option<&Training>,
        target: &'a Target,
    ) -> Self {
        let count = forward.unit_count();
        let batches = network.batches;
        let mut cycles = vec![0; count];
        let mut weights = vec![0; count];
        let mut places = vec![None; count];
        let each_batch = network
            .nodes()
            .rev()
            .filter(|it| it.1.slot.period.is_for_each_batch() && it.1.slot.unit < count);
        let unit_of: HashMap<_, _> =
            each_batch.map(|(_, node)| (node.row.id, node.slot.unit)).collect();
        for (op, &unit) in profile.ops.iter().filter_map(|op| Some((op, unit_of.get(&op.row.id)?)))
        {
            cycles[unit] += op.counts.cycles / batches.micro_batches() as u64;
        }
        for id in forward.ids() {
            let tensor = forward.tensor(id);
            let Some(reader) = forward.readers().first_use(id).map(|first| first.node) else {
                continue;
            };
            let trained = training.filter(|it| it.weights.binary_search(&id).is_ok());
            let wide = trained
                .map_or(0, |it| it.optimizer.states() + usize::from(batches.pipeline.is_some()));
            if forward.maker(id).is_none() && !tensor.is_streamed() {
                weights[forward.node(reader).slot.unit] +=
                    tensor.bytes() + (wide * tensor.kind.len() * DType::F32.tile_bytes()) as u64;
            }
        }
        let mut leads = vec![false; count];
        let fixed = forward.invariant_tensors();
        for (_, node) in forward.nodes() {
            places[node.slot.unit] =
                places[node.slot.unit].or(node.slot.tiles.map(|tiles| tiles.start / target.tiles));
            leads[node.slot.unit] |= node.outputs.iter().any(|id| !fixed.contains(*id));
        }
        let placed =
            (0..count).filter_map(|unit| Some((unit, places[unit]?, cycles[unit]))).collect();
        let free = |figures: Vec<u64>| {
            Sums::new((0..count).map(|unit| {
                if places[unit].is_some() { 0 } else { figures.get(unit).copied().unwrap_or(0) }
            }))
        };
        let ways = if network.nodes().any(|(_, node)| node.slot.period == Period::Backward) {
            2.0
        } else {
            1.0
        };
        // A stage starts with work, and what only prepares weights stays with the unit that reads them.
        let crossing = forward.crossing_bytes();
        let mut works = cycles.iter().enumerate().filter(|it| *it.1 > 0).map(|it| it.0);
        let first = works.next().unwrap_or(count);
        let last = works.next_back().unwrap_or(0);
        let price = |unit: usize| {
            let may_cut = unit > first && unit <= last && leads[unit - 1];
            may_cut.then(|| {
                target.cycles_in(ways * crossing[unit] as f64 / target.link_gb_per_s) as u64
            })
        };
        Self {
            target,
            prices: (0..count).map(price).collect(),
            cycles: free(cycles),
            weights: free(weights),
            saved: free(network.saved_bytes()),
            crossing: if ways > 1.0 { crossing } else { vec![0; count] },
            placed,
            micro_batches: batches.micro_batches(),
            recomputes: settings.deployment.recompute,
        }
    }

    /// On a tile, if all lay evenly.
    fn bytes(&self, stage: usize, units: Range<usize>) -> u64 {
        let entries = self.micro_batches.min(2 * (self.target.ipus - 1 - stage) + 1) as u64;
        let stashed = if self.recomputes {
            self.crossing.get(units.start).copied().unwrap_or(0)
        } else {
            self.saved.over(&units)
        };
        (self.weights.over(&units) + entries * stashed) / self.target.tiles as u64
    }

    /// `misses` are the bytes by which each stage's guess is known to be low.
    fn starts(&self, misses: &[i64]) -> Vec<usize> {
        let mut given = vec![(0, None::<Range<usize>>); self.target.ipus];
        for &(unit, ipu, cycles) in &self.placed {
            given[ipu].0 += cycles;
            given[ipu].1.get_or_insert(unit..unit).end = unit + 1;
        }
        // If it can, each stage takes in the units that are placed on its IPU.
        let cut = |keeps_order: bool| {
            partition::starts(&self.prices, self.target.ipus, |stage, units| {
                let (cycles, own) = &given[stage];
                let holds_its_own =
                    own.as_ref().is_none_or(|own| units.start <= own.start && own.end <= units.end);
                let over = self.bytes(stage, units.clone()) as i64 + misses[stage]
                    - self.target.tile_bytes as i64;
                (holds_its_own || !keeps_order)
                    .then(|| (over.max(0) as u64, cycles + self.cycles.over(&units)))
            })
        };
        cut(true).or_else(|| cut(false)).unwrap_or_else(|| vec![0])
    }
}
