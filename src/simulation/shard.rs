//! Choosing each op's IPU. One costing on a single IPU gives each unit's cycles. Memory is guessed, and
//! the guess is corrected by costing the cuts that it leads to.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::evaluator::{Evaluator, Trial};

use super::partition::{self, Load};
use super::prepared::{Forward, Values};
use crate::error::Result;
use crate::graph::{Network, Period};
use crate::lower::{Extent, Places};

use crate::profile::Note;

use crate::tiles::Target;

/// The most cuts that are costed.
const MAX_ATTEMPTS: usize = 5;

/// How many ever lower ceilings on the price of a cut are tried for a pipeline (assumed).
const CEILINGS: usize = 4;
/// A pipeline leaves IPUs idle only if that saves one part in this many of its time (assumed).
const WORTH_IDLING: u64 = 100;

/// A way to cut, and what it costs. The least is the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cut {
    /// The cycles are those of a whole pipeline, or else of the slowest stage.
    worst: Load,
    /// The first unit of each stage.
    starts: Vec<usize>,
}

pub(super) fn places(
    forward: &Arc<Forward>,
    evaluator: &mut Evaluator,
) -> Result<(Places, Option<Note>)> {
    let target = forward.target();
    let on_one_ipu = forward.deployed(Some(Places::default()), None)?;
    let host = forward.simulation.host.quiet();
    let lowered = on_one_ipu.lower_part(Extent::WithoutUpdates, &host)?;
    let profile = on_one_ipu.run(&lowered, Values::Guessed, &host)?.profile;
    drop(lowered);
    let on_one_ipu = evaluator.record(on_one_ipu, profile);
    let model = Model::new(forward, &on_one_ipu)?;
    let places = |starts: &[usize]| {
        Places::of_units(&forward.network, |unit| {
            starts.partition_point(|&start| start <= unit).saturating_sub(1) * target.stage_ipus
        })
    };
    let mut shortfalls = vec![target.reserved_bytes as i64; target.most_stages()];
    let mut tried: Vec<Cut> = Vec::new();
    while tried.len() < MAX_ATTEMPTS {
        let starts = model.starts(&shortfalls);
        if tried.iter().any(|cut| cut.starts == starts) {
            break;
        }
        evaluator.report("costing cuts between stages", "", tried.len(), MAX_ATTEMPTS);
        let trial = evaluator.cost(forward.deployed(Some(places(&starts)), None)?)?;
        let stages = &trial.profile.schedule.stages;
        for stage in stages {
            let number = stage.ipu / target.stage_ipus;
            let Some(&start) = starts.get(number) else { continue };
            let end = starts.get(number + 1).copied().unwrap_or(model.prices.len());
            let guess = model.bytes(number, start..end);
            shortfalls[number] = stage.max_tile_bytes as i64 - guess as i64;
        }
        let slowest = stages.iter().map(|stage| stage.cycles).max().unwrap_or(0);
        let cycles = if model.is_pipelined { trial.figures.cycles } else { slowest };
        let excess_bytes = trial.figures.excess_bytes;
        tried.push(Cut { worst: Load { excess_bytes, cycles }, starts });
        // The first cut is the fastest that could fit.
        if excess_bytes == 0 && tried.len() == 1 {
            break;
        }
    }
    let starts = tried.into_iter().min().map_or(vec![0], |best| best.starts);
    let could_use = (1 + model.prices.iter().flatten().count()).min(target.most_stages());
    let note = (starts.len() < could_use)
        .then_some(Note::IdleIpus { used: starts.len() * target.stage_ipus, ipus: target.ipus });
    Ok((places(&starts), note))
}

/// The sums of a figure over the units before each.
struct PrefixSums(Vec<u64>);

impl PrefixSums {
    fn new(figures: impl IntoIterator<Item = u64>) -> Self {
        let mut sums = vec![0];
        let mut sum = 0u64;
        for figure in figures {
            sum = sum.saturating_add(figure);
            sums.push(sum);
        }
        Self(sums)
    }

    fn over(&self, units: &Range<usize>) -> u64 {
        self.0[units.end] - self.0[units.start]
    }
}

/// The units that the user has placed on one IPU.
#[derive(Clone, Default)]
struct Placed {
    cycles: u64,
    /// From the first of them to the last.
    span: Option<Range<usize>>,
}

/// What each unit adds to its stage, unless it has a place of its own.
struct Model<'a> {
    target: &'a Target,
    cycles: PrefixSums,
    /// The bytes of weights, their gradients' sums and their optimiser's state.
    weights: PrefixSums,
    /// The bytes that one micro-batch keeps for its backward pass.
    saved: PrefixSums,
    /// The bytes that a stage which starts there keeps, if it recomputes the rest.
    kept_inputs: Vec<u64>,
    /// The cycles that a cut before it costs, if one can be there.
    prices: Vec<Option<u64>>,
    /// For each IPU.
    placed: Vec<Placed>,
    micro_batches: usize,
    is_pipelined: bool,
    recomputes: bool,
}

impl<'a> Model<'a> {
    fn new(forward: &'a Forward, on_one_ipu: &Trial) -> Result<Self> {
        let Forward { simulation, network, .. } = forward;
        let target = forward.target();
        let deployed = &on_one_ipu.candidate.network;
        let count = network.unit_count();
        let cycles = cycles_of_units(on_one_ipu, count);

        let mut given_ipus = vec![None; count];
        for (_, node) in network.nodes() {
            let own = node.slot.tiles.map(|tiles| tiles.start / (target.stage_ipus * target.tiles));
            given_ipus[node.slot.unit] = given_ipus[node.slot.unit].or(own);
        }
        let mut placed = vec![Placed::default(); target.most_stages()];
        for (unit, &ipu) in given_ipus.iter().enumerate() {
            if let Some(ipu) = ipu {
                placed[ipu].cycles += cycles[unit];
                placed[ipu].span.get_or_insert(unit..unit).end = unit + 1;
            }
        }
        let of_free_units = |figures: &[u64]| {
            let own = |unit: usize| {
                if given_ipus[unit].is_some() { 0 } else { figures.get(unit).copied().unwrap_or(0) }
            };
            PrefixSums::new((0..count).map(own))
        };

        let has_backward_pass =
            deployed.nodes().any(|(_, node)| node.slot.period == Period::Backward);

        Ok(Self {
            target,
            prices: prices_of_cuts(
                network,
                &cycles,
                if has_backward_pass { 2.0 } else { 1.0 },
                target,
            ),
            cycles: of_free_units(&cycles),
            weights: of_free_units(&forward.kept_bytes_of_units()?),
            saved: of_free_units(&deployed.saved_bytes()),
            kept_inputs: if has_backward_pass { network.crossing_bytes() } else { Vec::new() },
            placed,
            micro_batches: network.batches.micro_batches(),
            is_pipelined: network.batches.pipeline.is_some(),
            recomputes: simulation.settings().recompute,
        })
    }

    /// Those on a tile, if all lay evenly.
    fn bytes(&self, stage: usize, units: Range<usize>) -> u64 {
        let in_flight =
            self.micro_batches.min(2 * (self.target.most_stages() - 1 - stage) + 1) as u64;
        let stashed = if self.recomputes {
            self.kept_inputs.get(units.start).copied().unwrap_or(0)
        } else {
            self.saved.over(&units)
        };
        (self.weights.over(&units) + in_flight * stashed) / self.target.tiles_of(0).len() as u64
    }

    /// `shortfalls` are the bytes by which each stage's guess is known to be low.
    fn load(&self, stage: usize, units: Range<usize>, shortfalls: &[i64]) -> Load {
        let bytes = self.bytes(stage, units.clone()) as i64 + shortfalls[stage];
        Load {
            excess_bytes: (bytes - self.target.tile_bytes as i64).max(0) as u64,
            cycles: self.placed[stage].cycles + self.cycles.over(&units),
        }
    }

    fn starts(&self, shortfalls: &[i64]) -> Vec<usize> {
        if self.is_pipelined && self.placed.iter().all(|placed| placed.span.is_none()) {
            return self.fastest_pipeline(shortfalls);
        }
        let with_all_ipus = |keeps_order: bool| {
            let mut all =
                partition::starts(&self.prices, self.target.most_stages(), |stage, units| {
                    let span = self.placed[stage].span.as_ref();
                    let holds_its_own =
                        span.is_none_or(|own| units.start <= own.start && own.end <= units.end);
                    (holds_its_own || !keeps_order).then(|| self.load(stage, units, shortfalls))
                });
            all.pop().flatten()
        };
        // If it can, each stage takes in the units that are placed on its IPU.
        with_all_ipus(true).or_else(|| with_all_ipus(false)).unwrap_or_else(|| vec![0])
    }

    /// Every round waits for the dearest copy as well as for the slowest stage, and every stage adds a
    /// round. So cheaper cuts, and fewer of them, may be faster than the most even ones.
    fn fastest_pipeline(&self, shortfalls: &[i64]) -> Vec<usize> {
        let mut prices = self.prices.clone();
        let mut cuts = Vec::new();
        for _ in 0..CEILINGS {
            let all = partition::starts(&prices, self.target.most_stages(), |stage, units| {
                Some(self.load(stage, units, shortfalls))
            });
            cuts.extend(
                all.into_iter().flatten().map(|starts| self.as_pipeline(starts, shortfalls)),
            );
            let Some(dearest) = cuts.last().map(|cut| self.dearest_copy(&cut.starts)) else {
                break;
            };
            for price in &mut prices {
                price.take_if(|price| *price >= dearest);
            }
        }
        let most = cuts.iter().map(|cut| cut.starts.len()).max().unwrap_or(0);
        for cut in cuts.iter_mut().filter(|cut| cut.starts.len() < most) {
            cut.worst.cycles = cut.worst.cycles.saturating_add(1 + cut.worst.cycles / WORTH_IDLING);
        }
        cuts.into_iter().min().map_or(vec![0], |best| best.starts)
    }

    fn dearest_copy(&self, starts: &[usize]) -> u64 {
        starts.iter().filter_map(|&start| *self.prices.get(start)?).max().unwrap_or(0)
    }

    /// A pipeline is judged with at least a micro-batch for each IPU, as PopART asks.
    fn as_pipeline(&self, starts: Vec<usize>, shortfalls: &[i64]) -> Cut {
        let end_of = |stage: usize| starts.get(stage + 1).copied().unwrap_or(self.prices.len());
        let stages = starts.len();
        let loads: Vec<_> = (0..stages)
            .map(|stage| self.load(stage, starts[stage]..end_of(stage), shortfalls))
            .collect();
        let copy = self.dearest_copy(&starts);
        let round =
            |active: &[Load]| copy + active.iter().map(|load| load.cycles).max().unwrap_or(0);
        let full_rounds = self.micro_batches.max(self.target.most_stages()) + 1 - stages;
        let mut cycles = round(&loads).saturating_mul(full_rounds as u64);
        for active in 1..stages {
            cycles = cycles.saturating_add(round(&loads[..active]) + round(&loads[active..]));
        }
        let excess_bytes = loads.iter().map(|load| load.excess_bytes).max().unwrap_or(0);
        Cut { worst: Load { excess_bytes, cycles }, starts }
    }
}

/// Those of one micro-batch, forwards and backwards.
fn cycles_of_units(trial: &Trial, count: usize) -> Vec<u64> {
    let network = &trial.candidate.network;
    let mut unit_of_row = HashMap::new();
    for (_, node) in network.nodes() {
        if node.slot.period.is_for_each_batch() && node.slot.unit < count {
            unit_of_row.entry(node.row.id).or_insert(node.slot.unit);
        }
    }
    let mut cycles = vec![0; count];
    for op in &trial.profile.ops {
        if let Some(&unit) = unit_of_row.get(&op.row.id) {
            cycles[unit] += op.counts.cycles
                / (network.batches.micro_batches() * network.batches.iterations()) as u64;
        }
    }
    cycles
}

/// A stage starts with work, and what only prepares weights stays with the unit that reads them. Each
/// tensor that a cut parts is sent so many `times`.
fn prices_of_cuts(
    forward: &Network,
    cycles: &[u64],
    times: f64,
    target: &Target,
) -> Vec<Option<u64>> {
    let invariant = forward.invariant_tensors();
    let mut reads_an_input = vec![false; cycles.len()];
    for (_, node) in forward.nodes() {
        reads_an_input[node.slot.unit] |= !invariant.contains_all(node.outputs.iter().copied());
    }
    let mut working = (0..cycles.len()).filter(|&unit| cycles[unit] > 0);
    let first = working.next().unwrap_or(cycles.len());
    let last = working.next_back().unwrap_or(0);
    let price = |(unit, bytes): (usize, u64)| {
        let may_cut = unit > first && unit <= last && reads_an_input[unit - 1];
        may_cut.then(|| target.cycles_in(times * bytes as f64 / target.link_gb_per_s) as u64)
    };
    forward.crossing_bytes().into_iter().enumerate().map(price).collect()
}
