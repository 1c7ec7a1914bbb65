//! What dominates a run, in words, and what its figures suggest trying.
//!
//! Names and options stand between backticks. The shares at which a remark is made are assumed.

use std::collections::{BTreeMap, BTreeSet};

use super::format::{bytes, count, counted, duration, percent, shortened};
use super::schedule::bubble::{Bubble, Causes};
use super::schedule::roles::{Role, role};
use crate::ops::{Algorithm, SORTS, algorithms_of};
use crate::profile::{Memory, OpProfile, Profile, Resident, ResidentKind, StepProfile};
use crate::tensor::Layout;
use crate::tiles::{Cause, Decision};

pub(crate) struct Advice {
    /// What the figures show.
    pub(crate) finding: String,
    /// What follows from it. It has not been simulated, unless another run tries its `setting`.
    pub(crate) suggestion: String,
    setting: Option<Setting>,
}

/// A suggestion that is exact enough to recognise in another run. Each is about the op it names.
enum Setting {
    Merge { op: String },
    WholeRows { op: String, layout: String },
}

impl Advice {
    /// Whether `other`, a run of the same model, does what is suggested.
    pub(crate) fn is_tried_by(&self, other: &Profile) -> bool {
        let find = |name: &str| other.ops.iter().position(|op| op.name == name);
        match &self.setting {
            None => false,
            Some(Setting::Merge { op }) => {
                find(op).is_some_and(|op| algorithm(&other.ops[op]) == Some(Algorithm::Merge))
            }
            // The layout may be on an unrelated tensor, so the op's rows must be whole too.
            Some(Setting::WholeRows { op, layout }) => {
                other.settings.layouts.values().any(|set| set.to_string() == *layout)
                    && find(op).is_some_and(|op| {
                        !is_bitonic(&other.ops[op]) && split_row_bytes(other, op) == 0
                    })
            }
        }
    }
}

pub(crate) fn summary(profile: &Profile) -> String {
    let totals = &profile.totals;
    let Some(op) =
        profile.ops.iter().max_by_key(|op| op.counts.cycles).filter(|_| totals.cycles > 0)
    else {
        return "Nothing runs on the tiles, so the run takes no cycles.".to_owned();
    };
    let (cycles, phase) = (totals.compute_cycles, "Compute")
        .max((totals.exchange_cycles, "Exchange"))
        .max((totals.sync_cycles, "Sync"));
    let whole = match profile.schedule.elapsed_cycles < totals.cycles {
        true => ", which is the sum over IPUs that work at once".to_owned(),
        false => format!(" ({})", duration(totals.cycles, profile.target.clock_hz)),
    };
    let mut text = format!(
        "{phase} takes most: {} of an estimated {}{whole}. The costliest op is {}, with {}.",
        percent(cycles, totals.cycles),
        counted(totals.cycles, "cycle"),
        quoted(&op.name),
        percent(op.counts.cycles, totals.cycles),
    );
    if let Some((step, cycles)) = heaviest(profile, |step| step.counts.cycles) {
        let share = percent(cycles, totals.cycles);
        text += &format!(" The costliest kind of step is {}, with {share}.", named(profile, step));
    }
    text
}

/// The most pressing first.
pub(crate) fn advice(profile: &Profile) -> Vec<Advice> {
    [overflow, bubble, sort_traffic, idle_tiles, heavy_exchange, links, copies, short_exchanges]
        .iter()
        .filter_map(|rule| rule(profile))
        .collect()
}

/// The share of all tiles' time in the compute phases that is spent working, as a part and a whole.
pub(crate) fn utilisation(profile: &Profile) -> (u64, u64) {
    let busy: u128 = profile.tiles.compute_cycles.iter().map(|&cycles| u128::from(cycles)).sum();
    let tiles = tiles_for_a_step(profile) * profile.schedule.replicas;
    ((busy / tiles as u128) as u64, profile.totals.compute_cycles)
}

/// A stage has only its own IPU, and the others' waiting is the bubble.
fn tiles_for_a_step(profile: &Profile) -> usize {
    let chip = profile.target.full.tiles;
    let ops = profile.ops.iter().filter(|op| role(op) == Role::Model && op.counts.cycles > 0);
    ops.map(|op| op.tiles[1].div_ceil(chip) - op.tiles[0] / chip).max().unwrap_or(1).max(1) * chip
}

fn bubble(profile: &Profile) -> Option<Advice> {
    let elapsed = profile.schedule.elapsed_cycles;
    let bubble =
        Bubble::of(profile).filter(|it| it.idle > 0 && is_at_least(it.idle, elapsed, 25))?;
    let suggestion = match bubble.causes {
        None => {
            "The stages take turns. Try `--pipeline`, which gives each a micro-batch of its own."
        }
        Some(Causes { ramps, imbalance, copies }) if ramps >= imbalance.max(copies) => {
            "Ramp-up and ramp-down cost most. Try more micro-batches, which share them."
        }
        Some(Causes { imbalance, copies, .. }) if imbalance >= copies => {
            "Waiting for the slowest stage costs most. Try other places, or fewer IPUs."
        }
        Some(_) => "The copies cost most. Try fewer stages, or cuts at smaller tensors.",
    };
    Some(Advice {
        finding: format!("The IPUs are idle for {} of their time.", bubble.share(profile)),
        suggestion: suggestion.to_owned(),
        setting: None,
    })
}

/// The largest thing at the peak that a user can change, which the target's reserve is not.
pub(crate) fn largest_besides_reserve(memory: &Memory) -> Option<&Resident> {
    memory.peak.largest.iter().find(|resident| resident.kind != ResidentKind::Reserve)
}

fn overflow(profile: &Profile) -> Option<Advice> {
    let memory = &profile.memory;
    let largest = largest_besides_reserve(memory).filter(|_| !memory.fits)?;
    Some(Advice {
        finding: format!(
            "It does not fit: tile {} needs {} and has {}.",
            memory.peak.tile,
            bytes(memory.max_tile_bytes),
            bytes(profile.target.tile_bytes)
        ),
        suggestion: format!(
            "Besides the reserve, the largest thing there is {}, at {}. Spread it over more \
             tiles, or make it smaller.",
            quoted(&largest.name),
            bytes(largest.bytes)
        ),
        setting: None,
    })
}

fn sort_traffic(profile: &Profile) -> Option<Advice> {
    let is_sort = |op: &OpProfile| algorithm(op).is_some_and(|it| SORTS.contains(&it));
    let sorts = profile.ops.iter().enumerate().filter(|(_, op)| is_sort(op));
    let (index, op) = sorts.clone().max_by_key(|(_, op)| op.counts.bytes_received)?;
    let (name, received) = (quoted(&op.name), op.counts.bytes_received);
    let sorting = sorts.map(|(_, op)| op.counts.cycles).fold(0, u64::saturating_add);
    if received == 0 || !is_at_least(sorting, profile.totals.cycles, 10) {
        return None;
    }
    if is_bitonic(op) {
        return Some(Advice {
            finding: format!(
                "{name} receives {} in {}, because bitonic re-maps its data as it goes.",
                bytes(received),
                counted(op.counts.supersteps, "exchange")
            ),
            suggestion: format!(
                "No input layout prevents that. Try `--algo {}=merge`, which starts from the \
                 layout that it is given.",
                op.op_type
            ),
            setting: Some(Setting::Merge { op: op.name.clone() }),
        });
    }
    let split = split_row_bytes(profile, index);
    let (words, layout) = whole_rows(profile, op);
    let moving = op.counts.exchange_cycles + op.counts.sync_cycles + op.counts.copy_cycles;
    is_at_least(split, received, 50).then(|| Advice {
        finding: format!(
            "{} of the {} that {name} receives comes from rows split across tiles. Exchange, sync \
             and copies take {} of its cycles.",
            percent(split, received),
            bytes(received),
            percent(moving, op.counts.cycles)
        ),
        suggestion: format!("Try {words}, which keeps each row on one tile."),
        setting: layout.map(|layout| Setting::WholeRows { op: op.name.clone(), layout }),
    })
}

fn algorithm(op: &OpProfile) -> Option<Algorithm> {
    algorithms_of(&op.op_type).iter().copied().find(|it| Some(it.name()) == op.algorithm.as_deref())
}

fn is_bitonic(op: &OpProfile) -> bool {
    algorithm(op) == Some(Algorithm::Bitonic)
}

fn split_row_bytes(profile: &Profile, op: usize) -> u64 {
    (profile.steps.iter())
        .filter(|step| step.op == op && matches!(step.cause, Cause::SplitRows(_)))
        .map(|step| step.counts.times(step.runs).bytes_received)
        .fold(0, u64::saturating_add)
}

/// What to try, in words, and the layout itself if the axis is known.
fn whole_rows(profile: &Profile, op: &OpProfile) -> (String, Option<String>) {
    let created = profile
        .inputs
        .iter()
        .find(|input| input.chosen_by == op.name && input.layout.parse::<Layout>().is_ok());
    let axis = op.plan.iter().find_map(|decision| match *decision {
        Decision::SortAxis(axis) => Some(axis),
        Decision::Division(_) | Decision::Resident => None,
    });
    let words = match (created, axis) {
        (Some(input), Some(axis)) => {
            format!("`--layout {}=rows:{axis}`", shortened(&input.name, 60))
        }
        (None, Some(axis)) => format!("the layout `rows:{axis}` for its input"),
        (_, None) => "the layout `rows:K` for its input, with K the sort axis".to_owned(),
    };
    (words, axis.map(|axis| format!("rows:{axis}")))
}

fn idle_tiles(profile: &Profile) -> Option<Advice> {
    let ((busy, compute), tiles) = (utilisation(profile), tiles_for_a_step(profile));
    if is_at_least(busy, compute, 50) || !is_at_least(compute, profile.totals.cycles, 30) {
        return None;
    }
    let (step, _) = heaviest(profile, |step| step.phases.kernel)?;
    let remedy = if step.kernel_tiles * 2 <= tiles {
        "A layout over more tiles may shorten it, if the work can be divided further."
    } else {
        "Look in the timeline for steps that keep few tiles busy, or some for longer than the rest."
    };
    Some(Advice {
        finding: format!("The mean tile works for {} of the compute time.", percent(busy, compute)),
        suggestion: format!(
            "The costliest kernel is {}, which at its longest runs on {} of {}. {remedy}",
            named(profile, step),
            count(step.kernel_tiles),
            counted(tiles, "tile")
        ),
        setting: None,
    })
}

fn heavy_exchange(profile: &Profile) -> Option<Advice> {
    let totals = &profile.totals;
    let (tile, &sent) = profile.tiles.bytes_sent.iter().enumerate().max_by_key(|pair| pair.1)?;
    let is_lopsided = sent / 4 > totals.bytes_sent / profile.target.total_tiles as u64;
    if !is_at_least(totals.exchange_cycles, totals.cycles, 25) {
        return None;
    }
    let (step, cycles) = heaviest(profile, |step| step.counts.exchange_cycles)?;
    // The advice on links covers these, and no layout would help.
    if role(&profile.ops[step.op]) != Role::Model {
        return None;
    }
    let remedy = if is_lopsided {
        format!(
            "Tile {tile} sends {} of all bytes through its one port. Try spreading what it holds.",
            percent(sent, totals.bytes_sent)
        )
    } else {
        "Try laying out that step's operands alike, so that less has to move.".to_owned()
    };
    Some(Advice {
        finding: format!(
            "Exchange takes {} of the run, and {} of that is {}.",
            percent(totals.exchange_cycles, totals.cycles),
            percent(cycles, totals.exchange_cycles),
            named(profile, step)
        ),
        suggestion: remedy,
        setting: None,
    })
}

fn links(profile: &Profile) -> Option<Advice> {
    let (step, crossing) = heaviest(profile, |step| step.counts.bytes_between_ipus)?;
    let total = profile.totals.bytes_between_ipus;
    let remedy = match role(&profile.ops[step.op]) {
        Role::AllReduce => "It is paid once a step, so more micro-batches make it matter less.",
        _ if profile.schedule.stages.len() > 1 => "A cut at a smaller tensor would send less.",
        _ => "Try keeping that step's operands on one IPU.",
    };
    Some(Advice {
        finding: format!(
            "{} goes between IPUs, over links slower than a chip's own.",
            bytes(total)
        ),
        suggestion: format!(
            "{} of it is sent for {}. {remedy}",
            percent(crossing, total),
            named(profile, step)
        ),
        setting: None,
    })
}

fn copies(profile: &Profile) -> Option<Advice> {
    let totals = &profile.totals;
    let (step, cycles) = heaviest(profile, |step| step.counts.copy_cycles)?;
    is_at_least(totals.copy_cycles, totals.cycles, 20).then(|| Advice {
        finding: format!(
            "On-tile copies take {} of the run.",
            percent(totals.copy_cycles, totals.cycles)
        ),
        suggestion: format!(
            "{} of that is {}. Try storing its operand in the order in which it is read.",
            percent(cycles, totals.copy_cycles),
            named(profile, step)
        ),
        setting: None,
    })
}

fn short_exchanges(profile: &Profile) -> Option<Advice> {
    let totals = &profile.totals;
    let fixed = (profile.steps.iter())
        .map(|step| (step.phases.sync + step.phases.latency).saturating_mul(step.runs))
        .fold(0, u64::saturating_add);
    (totals.supersteps > 1 && is_at_least(fixed, totals.cycles, 30)).then(|| Advice {
        finding: format!(
            "Sync and latency take {} of the run, in {}.",
            percent(fixed, totals.cycles),
            counted(totals.supersteps, "exchange")
        ),
        suggestion: "Each exchange pays them however little it moves, so aim for fewer exchanges."
            .to_owned(),
        setting: None,
    })
}

/// A network repeats its steps, so those with one cause in ops of one type are counted together.
fn kind<'a>(profile: &'a Profile, step: &'a StepProfile) -> (&'a str, String) {
    (&profile.ops[step.op].op_type, step.cause.to_string())
}

/// The kind of step with most of a figure, as its heaviest step and its total, unless none has any.
fn heaviest(
    profile: &Profile,
    figure: impl Fn(&StepProfile) -> u64,
) -> Option<(&StepProfile, u64)> {
    let weight = |step: &StepProfile| figure(step).saturating_mul(step.runs);
    let mut kinds = BTreeMap::new();
    for step in &profile.steps {
        let (top, total) = kinds.entry(kind(profile, step)).or_insert((step, 0u64));
        *total = total.saturating_add(weight(step));
        if weight(step) > weight(top) {
            *top = step;
        }
    }
    kinds.into_values().filter(|pair| pair.1 > 0).max_by_key(|pair| pair.1)
}

fn is_at_least(part: u64, whole: u64, percent: u128) -> bool {
    100 * u128::from(part) >= percent * u128::from(whole)
}

fn named(profile: &Profile, step: &StepProfile) -> String {
    let alike = profile.steps.iter().filter(|other| kind(profile, other) == kind(profile, step));
    let op = &profile.ops[step.op];
    let place = match alike.map(|other| other.op).collect::<BTreeSet<_>>().len() {
        1 => quoted(&op.name),
        ops => format!("{} {} ops", count(ops), op.op_type),
    };
    format!("“{}” in {place}", shortened(&step.cause.to_string(), 80))
}

fn quoted(name: &str) -> String {
    format!("`{}`", shortened(name, 60).replace('`', "'"))
}
