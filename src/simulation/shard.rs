//! Choosing each op's IPU. One costing on a single IPU gives each unit's cycles. Memory is guessed, and
//! the guess is corrected by costing the cuts that it leads to.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::evaluator::{Evaluator, Trial};
use super::moves::Move;
use super::partition::{self, Load};
use super::prepared::Forward;
use crate::error::Result;
use crate::graph::{Network, Period, Training};
use crate::lower::Places;
use crate::tensor::DType;
use crate::tiles::Target;

/// The most cuts that are costed.
const MAX_ATTEMPTS: usize = 5;

/// A cut that has been costed. The least is the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cut {
    worst: Load,
    /// The first unit of each stage.
    starts: Vec<usize>,
}

pub(super) fn places(forward: &Arc<Forward>, evaluator: &mut Evaluator) -> Result<Places> {
    let target = forward.target();
    let on_one_ipu = evaluator.cost(forward.deployed(Some(Places::default()), None)?)?;
    let model = Model::new(forward, &on_one_ipu)?;
    let places = |starts: &[usize]| {
        Places::of_units(&forward.network, |unit| {
            starts.partition_point(|&start| start <= unit).saturating_sub(1)
        })
    };
    let mut shortfalls = vec![target.reserved_bytes as i64; target.ipus];
    let mut tried: Vec<Cut> = Vec::new();
    while tried.len() < MAX_ATTEMPTS {
        let starts = model.starts(&shortfalls);
        if tried.iter().any(|cut| cut.starts == starts) {
            break;
        }
        evaluator.report("costing cuts between stages", "", tried.len(), MAX_ATTEMPTS);
        let trial = evaluator.cost(on_one_ipu.candidate.after(&[Move::Place(places(&starts))])?)?;
        let stages = &trial.profile.schedule.stages;
        for stage in stages.iter().filter(|stage| stage.ipu < starts.len()) {
            let end = starts.get(stage.ipu + 1).copied().unwrap_or(model.prices.len());
            let guess = model.bytes(stage.ipu, starts[stage.ipu]..end);
            shortfalls[stage.ipu] = stage.max_tile_bytes as i64 - guess as i64;
        }
        let cycles = stages.iter().map(|stage| stage.cycles).max().unwrap_or(0);
        let excess_bytes = trial.figures.excess_bytes;
        tried.push(Cut { worst: Load { excess_bytes, cycles }, starts });
        // The first cut is the fastest that could fit.
        if excess_bytes == 0 && tried.len() == 1 {
            break;
        }
    }
    Ok(tried.iter().min().map_or_else(Places::default, |best| places(&best.starts)))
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
            let own = node.slot.tiles.map(|tiles| tiles.start / target.tiles);
            given_ipus[node.slot.unit] = given_ipus[node.slot.unit].or(own);
        }
        let mut placed = vec![Placed::default(); target.ipus];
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
        let training = Training::of(network, &simulation.graph, simulation.settings())?;
        Ok(Self {
            target,
            prices: prices_of_cuts(
                network,
                &cycles,
                if has_backward_pass { 2.0 } else { 1.0 },
                target,
            ),
            cycles: of_free_units(&cycles),
            weights: of_free_units(&weight_bytes_of_units(network, training.as_ref())),
            saved: of_free_units(&deployed.saved_bytes()),
            kept_inputs: if has_backward_pass { network.crossing_bytes() } else { Vec::new() },
            placed,
            micro_batches: network.batches.micro_batches(),
            recomputes: simulation.settings().recompute,
        })
    }

    /// Those on a tile, if all lay evenly.
    fn bytes(&self, stage: usize, units: Range<usize>) -> u64 {
        let in_flight = self.micro_batches.min(2 * (self.target.ipus - 1 - stage) + 1) as u64;
        let stashed = if self.recomputes {
            self.kept_inputs.get(units.start).copied().unwrap_or(0)
        } else {
            self.saved.over(&units)
        };
        (self.weights.over(&units) + in_flight * stashed) / self.target.tiles as u64
    }

    /// `shortfalls` are the bytes by which each stage's guess is known to be low.
    fn starts(&self, shortfalls: &[i64]) -> Vec<usize> {
        let load = |stage: usize, units: Range<usize>| {
            let bytes = self.bytes(stage, units.clone()) as i64 + shortfalls[stage];
            Load {
                excess_bytes: (bytes - self.target.tile_bytes as i64).max(0) as u64,
                cycles: self.placed[stage].cycles + self.cycles.over(&units),
            }
        };
        // If it can, each stage takes in the units that are placed on its IPU.
        let in_order = partition::starts(&self.prices, self.target.ipus, |stage, units| {
            let span = self.placed[stage].span.as_ref();
            let holds_its_own =
                span.is_none_or(|own| units.start <= own.start && own.end <= units.end);
            holds_its_own.then(|| load(stage, units))
        });
        let in_any_order = || {
            partition::starts(&self.prices, self.target.ipus, |stage, units| {
                Some(load(stage, units))
            })
        };
        in_order.or_else(in_any_order).unwrap_or_else(|| vec![0])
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
            cycles[unit] += op.counts.cycles / network.batches.micro_batches() as u64;
        }
    }
    cycles
}

/// A weight counts for the unit that first reads it.
fn weight_bytes_of_units(forward: &Network, training: Option<&Training>) -> Vec<u64> {
    let mut bytes = vec![0; forward.unit_count()];
    for id in forward.ids().filter(|&id| forward.tensor(id).storage.is_permanent()) {
        let tensor = forward.tensor(id);
        let Some(first) = forward.readers().first_use(id) else { continue };
        let wide_copies = match training {
            Some(training) if training.weights.binary_search(&id).is_ok() => {
                training.optimizer.states() + usize::from(forward.batches.pipeline.is_some())
            }
            _ => 0,
        };
        let wide_bytes = (wide_copies * DType::F32.tile_bytes()) as u64 * tensor.kind.len() as u64;
        bytes[forward.node(first.node).slot.unit] += tensor.bytes() + wide_bytes;
    }
    bytes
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
