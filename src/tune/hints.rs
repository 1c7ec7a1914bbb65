//! Single changes that are worth making, each found by costing it alone.

use std::collections::HashMap;

use crate::error::{ErrorKind, Result};
use crate::lower::Lowered;
use crate::model::settings::Setting;
use crate::ops::ValueId;
use crate::profile::{Profile, ResidentKind};
use crate::simulation::{Prepared, Simulation, costliest};
use crate::tensor::DType;

const MAX_HINTS: usize = 5;
/// A change must save one part in this many of the cycles, unless it makes the model fit.
const WORTH_SAYING: u64 = 50;
/// Of the user's own layouts and plans, and of the tensors that hand down one mapping.
const MAX_TENSORS: usize = 3;
const MICRO_BATCHES: u64 = 16;

/// Why a change was tried.
#[derive(Clone)]
pub(crate) enum Reason {
    /// It is for the ops that cost most.
    Costliest,
    /// It takes back one of the user's choices.
    Own,
    /// So many tensors have their mapping from this one.
    HandedDown(usize),
    Largest,
    Resident,
    Seeded,
    Fuse,
    Partials,
    Precision,
    Share,
    Recompute,
    Shard,
    Pipeline,
}

/// Options, each with its value, which for a flag is `on`.
type Options = Vec<(Setting, String)>;

pub(crate) struct Hint {
    pub(crate) reason: Reason,
    pub(crate) options: Options,
    pub(crate) replaced: Options,
    pub(crate) profile: Profile,
}

/// Alternatives, of which only the best is given.
type Idea = (Reason, Vec<Options>);

fn each(setting: &Setting, values: impl IntoIterator<Item = impl ToString>) -> Vec<Options> {
    values.into_iter().map(|value| vec![(setting.clone(), value.to_string())]).collect()
}

/// The profile as things stand, and the hints, best first.
pub(crate) fn tried(base: &Simulation) -> Result<(Profile, Vec<Hint>)> {
    let prepared = base.prepare()?;
    let mut quiet = base.clone();
    quiet.host = base.host.quiet();
    let lowered = prepared.lower(&quiet.host)?;
    let before = prepared.profile(&lowered, &quiet.host)?;
    let mut ideas = of_layouts(base, &prepared, &lowered, &before);
    for (setting, values) in costliest::alternatives(base, &prepared, &lowered, &before)? {
        ideas.push((Reason::Costliest, each(&setting, &values[1..])));
    }
    ideas.extend(if before.memory.fits {
        for_speed(&prepared, &before)
    } else {
        for_memory(&before)
    });

    let mut hints = Vec::<Hint>::new();
    let count = ideas.len();
    for (nth, (reason, alternatives)) in ideas.into_iter().enumerate() {
        base.host.report("trying advice", "", nth, count);
        for options in alternatives {
            let changed = options
                .iter()
                .try_fold(quiet.clone(), |it, (setting, value)| setting.apply(it, value));
            let profile = match changed.and_then(|it| it.profile()) {
                Ok(profile) => profile,
                Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
                // An idea may not suit the model.
                Err(_) => continue,
            };
            let is_faster = time(&profile) < time(&before) - time(&before) / WORTH_SAYING as f64
                && (profile.totals.cycles < before.totals.cycles
                    || matches!(reason, Reason::Pipeline));
            if profile.memory.fits && (is_faster || !before.memory.fits) {
                let replaced =
                    options.iter().filter_map(|it| Some((it.0.clone(), given(base, &it.0)?)));
                hints.push(Hint {
                    reason: reason.clone(),
                    replaced: replaced.collect(),
                    options,
                    profile,
                });
                // More IPUs and lower shares come at a price, so the first that will do is given.
                if matches!(reason, Reason::Share | Reason::Shard) {
                    break;
                }
            }
        }
    }
    hints.sort_by(|a, b| time(&a.profile).total_cmp(&time(&b.profile)));
    let mut given = Vec::<Hint>::new();
    for hint in hints {
        let is_repeat = |other: &Hint| {
            other.options[0].0 == hint.options[0].0
                || matches!(
                    (&other.reason, &hint.reason),
                    (Reason::HandedDown(_), Reason::HandedDown(_))
                )
        };
        given.extend((given.len() < MAX_HINTS && !given.iter().any(is_repeat)).then_some(hint));
    }
    Ok((before, given))
}

/// Cycles on the clock for each micro-batch.
fn time(profile: &Profile) -> f64 {
    profile.schedule.elapsed_cycles as f64 / profile.schedule.micro_batches as f64
}

/// The value that the user has given a setting.
fn given(simulation: &Simulation, setting: &Setting) -> Option<String> {
    let settings = &simulation.settings;
    match setting {
        Setting::Layout(name) => settings.layouts.get(name).map(ToString::to_string),
        Setting::Algorithm(name) => settings.algorithms.get(name).cloned(),
        Setting::Plan(name) => settings.plans.get(name).cloned(),
        Setting::MemoryShare => settings.memory_share.map(|it| it.to_string()),
        Setting::Ipus => settings.ipus.map(|it| it.to_string()),
        Setting::Pipeline => settings.deployment.pipeline.map(|it| it.to_string()),
        Setting::Precision => settings.numerics.precision.clone(),
        Setting::Partials => settings.numerics.partials.clone(),
        _ => None,
    }
}

fn of_layouts(
    base: &Simulation,
    prepared: &Prepared,
    lowered: &Lowered,
    before: &Profile,
) -> Vec<Idea> {
    let network = &prepared.network;
    let lay = |name: &str, layouts: &[&str]| each(&Setting::Layout(name.to_owned()), layouts);
    let layouts = base.settings.layouts.keys().take(MAX_TENSORS).cloned().map(Setting::Layout);
    let own =
        layouts.chain(base.settings.plans.keys().take(MAX_TENSORS).cloned().map(Setting::Plan));
    let mut ideas: Vec<_> = own.map(|setting| (Reason::Own, each(&setting, ["auto"]))).collect();
    let largest = before.memory.peak.largest.iter().find(|it| it.kind == ResidentKind::Variable);
    ideas.extend(
        largest
            .filter(|_| !before.memory.fits)
            .map(|it| (Reason::Largest, lay(&it.name, &["linear"]))),
    );

    // Each tensor's heirs, which come after it.
    let mut heirs = HashMap::<ValueId, usize>::new();
    for &id in network.nodes().rev().flat_map(|(_, node)| &node.outputs) {
        if let Some(parent) = lowered.mapped_after(network, &prepared.choices, id) {
            *heirs.entry(parent).or_default() += heirs.get(&id).map_or(1, |count| count + 1);
        }
    }
    let mut heirs: Vec<_> = heirs.into_iter().filter(|it| it.1 > MAX_TENSORS).collect();
    heirs.sort_unstable_by_key(|&(id, count)| (std::cmp::Reverse(count), id));
    let handed = heirs.into_iter().take(MAX_TENSORS);
    ideas.extend(handed.map(|(id, count)| {
        (Reason::HandedDown(count), lay(&network.tensor(id).name, &["linear"]))
    }));
    ideas
}

fn for_speed(prepared: &Prepared, before: &Profile) -> Vec<Idea> {
    let settings = &before.settings;
    let schedule = &before.schedule;
    let has =
        |dtype| prepared.network.tensors.iter().any(|it| it.is_live && it.kind.dtype == dtype);
    let has_products = before.totals.macs > 0;
    let plan = |ops: &str, plan| each(&Setting::Plan(ops.to_owned()), [plan]);
    let ideas = [
        (true, Reason::Resident, plan("*", "resident")),
        (has_products, Reason::Seeded, plan("*", "seeded")),
        (!settings.fuse && before.ops.len() > 1, Reason::Fuse, each(&Setting::Fuse, ["on"])),
        (
            has_products && has(DType::F16) && settings.partials != "f16",
            Reason::Partials,
            each(&Setting::Partials, ["f16"]),
        ),
        (
            has_products && has(DType::F32) && settings.precision != "f16",
            Reason::Precision,
            each(&Setting::Precision, ["f16"]),
        ),
        (
            schedule.stages.len() > 1 && schedule.micro_batches < MICRO_BATCHES,
            Reason::Pipeline,
            each(&Setting::Pipeline, [MICRO_BATCHES]),
        ),
    ];
    ideas.into_iter().filter(|idea| idea.0).map(|idea| (idea.1, idea.2)).collect()
}

fn for_memory(before: &Profile) -> Vec<Idea> {
    let settings = &before.settings;
    let replicas = before.schedule.replicas;
    let shares = [2.0, 4.0, 8.0].map(|divisor| settings.memory_share / divisor);
    let least = before.ipus_for_weights().max(before.schedule.stages.len() + 1);
    let sharded = [least, least + 1, 2 * least].map(|ipus| {
        let shard = (!settings.shard).then(|| (Setting::Shard, "on".to_owned()));
        [(Setting::Ipus, (ipus * replicas).to_string())].into_iter().chain(shard).collect()
    });
    let ideas = [
        (true, Reason::Share, each(&Setting::MemoryShare, shares)),
        (
            settings.has_backward_pass() && !settings.recompute,
            Reason::Recompute,
            each(&Setting::Recompute, ["on"]),
        ),
        (settings.precision != "f16", Reason::Precision, each(&Setting::Precision, ["f16"])),
        (settings.place.is_empty(), Reason::Shard, sharded.into()),
    ];
    ideas.into_iter().filter(|idea| idea.0).map(|idea| (idea.1, idea.2)).collect()
}
