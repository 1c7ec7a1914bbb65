//! The single changes that may make a run faster, or make it fit. Advice costs them. A run that does not
//! fit lists the likeliest uncosted, as remedies.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::costliest;
use crate::error::Result;
use crate::lower::{Lowered, Repertoire};
use crate::model::settings::{Entry, FloatType, Location, Offload, Placement, Setting};
use crate::ops::ValueId;
use crate::profile::{Profile, ResidentKind};
use crate::simulation::Prepared;
use crate::tensor::{DType, Rule, TileRange};
use crate::tiles::MAX_SPREAD_TILES;

/// The most that are tried of the user's own layouts and plans, and of the tensors that others inherit a
/// layout from.
const MAX_TENSORS: usize = 3;
const MICRO_BATCHES: usize = 16;
/// The fewest that Graphcore's stack takes, and the most.
const IO_TILES: [usize; 2] = [32, 192];
/// How many lower memory shares are tried for a whole model.
pub(super) const LOWER_SHARES: usize = 3;
/// Below this share, plans are already about as small as they get.
const LEAST_USEFUL_SHARE: f64 = 0.02;

/// A change is a remedy if it frees one part in this many of the excess, since several may be needed.
const TELLING_PARTS: u64 = 2;

/// Why a change is worth trying.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    /// It is for the ops that cost most.
    Costliest,
    /// It takes back one of the user's choices.
    Own,
    /// So many tensors have their mapping from this one.
    Inherited(usize),
    Largest,
    Resident,
    Seeded,
    Fuse,
    Partials,
    Precision,
    Share,
    Recompute,
    ShardOptimizer,
    Offload(Offload),
    Accumulate,
    IoTiles,
    Shard,
    TensorParallel,
    Spread,
    Pipeline,
}

impl Reason {
    /// Whether the network has the same ops after the change, so that the same cuts can serve.
    pub(super) fn keeps_the_ops(self) -> bool {
        matches!(
            self,
            Self::Costliest
                | Self::Own
                | Self::Inherited(_)
                | Self::Resident
                | Self::Seeded
                | Self::Partials
                | Self::IoTiles
        )
    }
}

pub(crate) struct Idea {
    pub(crate) reason: Reason,
    /// Each is some settings to make together. Where they come at a price, the cheapest is first.
    pub(crate) alternatives: Vec<Vec<Setting>>,
    /// The number of the one that the profile suggests would make the run fit, if any would.
    pub(crate) remedy: Option<usize>,
}

impl Idea {
    fn new(reason: Reason, alternatives: impl IntoIterator<Item = Setting>) -> Self {
        Self {
            reason,
            alternatives: alternatives.into_iter().map(|setting| vec![setting]).collect(),
            remedy: None,
        }
    }

    fn remedy_if(self, is_likely: bool) -> Self {
        Self { remedy: is_likely.then_some(0), ..self }
    }
}

/// All that advice tries.
pub(super) fn all(prepared: &Prepared, lowered: &Lowered, profile: &Profile) -> Result<Vec<Idea>> {
    let settings = prepared.simulation().settings();
    let mut ideas = Vec::new();
    for tensor in settings.layouts.keys().take(MAX_TENSORS) {
        ideas.push(Idea::new(Reason::Own, [layout(tensor, Rule::Auto)]));
    }
    for ops in settings.plans.keys().take(MAX_TENSORS) {
        ideas.push(Idea::new(Reason::Own, [plan(ops, "auto")?]));
    }
    ideas.extend(for_inherited_layouts(prepared, lowered));
    for factor in costliest::factors(prepared, lowered, profile)? {
        ideas.push(Idea::new(Reason::Costliest, factor.into_iter().skip(1)));
    }
    ideas.extend(if profile.memory.fits {
        for_speed(prepared, profile)?
    } else {
        for_memory(prepared, profile)
    });
    Ok(ideas)
}

fn layout(tensor: &str, rule: Rule) -> Setting {
    Setting::Layout(Entry::new(tensor, rule.into()))
}

fn plan(ops: &str, plan: &str) -> Result<Setting> {
    Ok(Setting::Plan(Entry::new(ops, plan.parse()?)))
}

/// An even layout for each of the tensors that most others have their mapping from.
fn for_inherited_layouts(prepared: &Prepared, lowered: &Lowered) -> Vec<Idea> {
    let network = &prepared.network;
    let mut heirs = HashMap::<ValueId, usize>::new();
    for &id in network.nodes().rev().flat_map(|(_, node)| &node.outputs) {
        if let Some(parent) = lowered.mapped_after(network, &prepared.choices, id) {
            *heirs.entry(parent).or_default() += heirs.get(&id).map_or(1, |count| count + 1);
        }
    }
    let mut heirs: Vec<_> = heirs.into_iter().filter(|&(_, count)| count > MAX_TENSORS).collect();
    heirs.sort_unstable_by_key(|&(id, count)| (Reverse(count), id));
    let idea = |(id, count)| {
        Idea::new(Reason::Inherited(count), [layout(&network.tensor(id).name, Rule::Linear)])
    };
    heirs.into_iter().take(MAX_TENSORS).map(idea).collect()
}

fn for_speed(prepared: &Prepared, profile: &Profile) -> Result<Vec<Idea>> {
    let settings = prepared.simulation().settings();
    let has = |dtype| {
        prepared.network.tensors.iter().any(|tensor| tensor.is_live && tensor.kind.dtype == dtype)
    };
    let has_products = profile.totals.macs > 0;
    let mut ideas = Vec::new();
    if prepared.repertoire() == Repertoire::All {
        ideas.push(Idea::new(Reason::Resident, [plan("*", "resident")?]));
        if has_products {
            ideas.push(Idea::new(Reason::Seeded, [plan("*", "seeded")?]));
        }
    }
    if !settings.fuse && profile.ops.len() > 1 {
        ideas.push(Idea::new(Reason::Fuse, [Setting::Fuse(true)]));
    }
    if has_products && has(DType::F16) && settings.partials != Some(FloatType::F16) {
        ideas.push(Idea::new(Reason::Partials, [Setting::Partials(FloatType::F16)]));
    }
    if has_products && has(DType::F32) && settings.precision != Some(FloatType::F16) {
        ideas.push(Idea::new(Reason::Precision, [Setting::Precision(FloatType::F16)]));
    }
    if profile.schedule.stages.len() > 1 && profile.schedule.micro_batches < MICRO_BATCHES as u64 {
        ideas.push(Idea::new(Reason::Pipeline, [Setting::Pipeline(MICRO_BATCHES)]));
    }
    let has_overlap =
        profile.schedule.runs_of_a_stage() > 1 || settings.offload.contains(&Offload::Weights);
    if has_overlap && settings.io_tiles.is_none() {
        ideas.push(Idea::new(Reason::IoTiles, IO_TILES.map(Setting::IoTiles)));
    }
    Ok(ideas)
}

/// For a run that does not fit.
pub(crate) fn for_memory(prepared: &Prepared, profile: &Profile) -> Vec<Idea> {
    let settings = prepared.simulation().settings();
    let overflow = Overflow { prepared, profile };
    let mut ideas = overflow.other_layouts();
    ideas.push(overflow.lower_shares());
    if profile.settings.has_backward_pass() && !settings.recompute {
        ideas.push(
            Idea::new(Reason::Recompute, [Setting::Recompute(true)])
                .remedy_if(profile.has_room_for_weights()),
        );
    }
    ideas.extend(overflow.of_state());
    if settings.precision != Some(FloatType::F16) {
        // Language models are served in f16, whatever they were exported in.
        let is_usual = settings.context.is_some()
            && profile.inputs.iter().any(|input| input.is_weight && input.dtype == DType::F32);
        ideas.push(
            Idea::new(Reason::Precision, [Setting::Precision(FloatType::F16)]).remedy_if(is_usual),
        );
    }
    let shard = overflow.shard();
    let is_sharding_likely = shard.remedy.is_some();
    ideas.push(shard);
    // Stages add to the time of a token, and spanning takes from it.
    let is_spanning_likely = settings.context.or(settings.tensor_parallel).is_some();
    ideas.extend(
        overflow
            .tensor_parallel()
            .map(|span| span.remedy_if(is_spanning_likely || !is_sharding_likely)),
    );
    ideas.extend(overflow.spread().map(|spread| spread.remedy_if(!is_sharding_likely)));
    ideas
}

struct Overflow<'a> {
    prepared: &'a Prepared,
    profile: &'a Profile,
}

impl Overflow<'_> {
    fn excess(&self) -> u64 {
        self.profile.memory.max_tile_bytes.saturating_sub(self.profile.target.tile_bytes)
    }

    /// For all replicas: enough for the sum of the tiles' peaks, more than `in_use` each, and no fewer
    /// than there are. `None` if no machine is so large.
    fn ipus_wanted(&self, in_use: usize) -> Option<usize> {
        let Profile { target, schedule, memory, .. } = self.profile;
        let reserves = target.full.reserved_bytes * target.total_tiles as u64;
        let each = memory.total_bytes.saturating_sub(reserves) / schedule.replicas as u64;
        let by_bytes = each.div_ceil(self.profile.room_on_an_ipu()) as usize;
        let ipus = by_bytes.max(in_use + 1).saturating_mul(schedule.replicas).max(target.ipus);
        target.full.clone().with_ipus(ipus).is_ok().then_some(ipus)
    }

    /// For the largest tensor on the fullest tile, and for the largest there that the user has laid out.
    fn other_layouts(&self) -> Vec<Idea> {
        let Profile { memory, settings, .. } = self.profile;
        let mut ideas = Vec::new();
        if let Some(largest) =
            memory.peak.largest.iter().find(|held| held.kind == ResidentKind::Variable)
        {
            ideas.push(Idea::new(Reason::Largest, [layout(&largest.name, Rule::Linear)]));
        }
        let is_given =
            |name: &str| settings.layouts.get(name).is_some_and(|layout| layout.rule != Rule::Auto);
        if let Some(held) = memory.peak.largest.iter().find(|held| is_given(&held.name)) {
            let matters = held.bytes >= self.excess().min(memory.max_tile_bytes / 8);
            ideas.push(Idea::new(Reason::Own, [layout(&held.name, Rule::Auto)]).remedy_if(matters));
        }
        ideas
    }

    fn lower_shares(&self) -> Idea {
        let target = self.prepared.target();
        let mut nodes = self.prepared.network.nodes().map(|(_, node)| node);
        let is_heeded = nodes.any(|node| {
            Some(node.row.id) == self.profile.memory.peak.row
                && node.op.planner().is_some_and(|planner| planner.heeds_memory_share())
        });
        // A plan can give back no more than it was allowed.
        let could_do = target.memory_share * target.tile_bytes as f64 >= self.excess() as f64;
        let can_halve = target.memory_share / 2.0 >= LEAST_USEFUL_SHARE;
        let shares = target.lower_memory_shares().take(LOWER_SHARES).map(Setting::MemoryShare);
        Idea::new(Reason::Share, shares)
            .remedy_if(is_heeded && could_do && can_halve && self.profile.has_room_for_weights())
    }

    /// For what stays on the fullest tile all through the run. Each is a remedy if it frees a good part of
    /// the excess.
    fn of_state(&self) -> Vec<Idea> {
        let settings = self.prepared.simulation().settings();
        let Profile { memory, schedule, target, .. } = self.profile;
        let held = memory.by_kind;
        let mut ideas = Vec::new();
        let mut offer = |reason, setting, freed: u64| {
            if freed > 0 {
                ideas.push(
                    Idea::new(reason, [setting]).remedy_if(freed >= self.excess() / TELLING_PARTS),
                );
            }
        };
        if !settings.shard_optimizer {
            let freed = held.optimizer - held.optimizer / schedule.replicas as u64;
            offer(Reason::ShardOptimizer, Setting::ShardOptimizer(true), freed);
        }
        for (kind, freed) in [
            (Offload::Optimizer, held.optimizer),
            (Offload::State, held.state),
            (Offload::Weights, held.weights),
        ] {
            if target.full.stream_bytes > 0 && !settings.offload.contains(&kind) {
                offer(Reason::Offload(kind), Setting::Offload(kind), freed);
            }
        }
        let mut weights = self.profile.inputs.iter().filter(|input| input.is_weight);
        let has_wide_sums = settings.train.is_some()
            && settings.pipeline.or(settings.replicas).is_some()
            && settings.accumulate != Some(FloatType::F16)
            && weights.any(|weight| weight.dtype == DType::F16);
        if has_wide_sums {
            offer(Reason::Accumulate, Setting::Accumulate(FloatType::F16), held.weights);
        }
        ideas
    }

    fn shard(&self) -> Idea {
        let Profile { settings, ops, target, schedule, .. } = self.profile;
        // Ops that are spread over several IPUs are still one stage.
        let stages = schedule.stages.len().max(1);
        // A stage has fewer weights and saved activations, but each op needs what it did.
        let sheds_enough = settings.has_backward_pass()
            || self.profile.weight_bytes() / (stages * target.full.tiles) as u64 >= self.excess();
        let working = ops.iter().filter(|op| op.counts.cycles > 0).count();
        let likely = if sheds_enough && working > stages {
            self.ipus_wanted(stages * target.full.stage_ipus)
        } else {
            None
        };
        let likely = likely.map(|ipus| ipus.min(working * schedule.replicas));

        let least = self.profile.ipus_for_weights().max(stages + 1);
        let mut counts = vec![least, least + 1, 2 * least];
        for count in &mut counts {
            *count *= schedule.replicas;
        }
        counts.extend(likely);
        let whole_stages =
            |ipus: usize| ipus.next_multiple_of(schedule.replicas * target.full.stage_ipus);
        let likely = likely.map(whole_stages);
        let mut counts: Vec<_> = counts.into_iter().map(whole_stages).collect();
        counts.sort_unstable();
        counts.dedup();
        let sharded = |&ipus: &usize| {
            if settings.shard {
                vec![Setting::Ipus(ipus)]
            } else {
                vec![Setting::Ipus(ipus), Setting::Shard(true)]
            }
        };
        let remedy = counts.iter().position(|&count| Some(count) == likely);
        Idea { reason: Reason::Shard, alternatives: counts.iter().map(sharded).collect(), remedy }
    }

    /// For a model of products. The IPUs are a power of two, which divides heads and columns evenly.
    fn tensor_parallel(&self) -> Option<Idea> {
        let Profile { settings, schedule, totals, .. } = self.profile;
        if totals.macs == 0 || !settings.place.is_empty() || settings.io_tiles.is_some() {
            return None;
        }
        let stages = schedule.stages.len().max(1);
        let each = self.ipus_wanted(self.profile.ipus_in_use())? / schedule.replicas;
        let span = each.div_ceil(stages).next_power_of_two();
        let ipus = span * stages * schedule.replicas;
        self.profile.target.full.clone().with_ipus(ipus).ok()?;
        let alternatives = vec![vec![Setting::TensorParallel(span), Setting::Ipus(ipus)]];
        Some(Idea { reason: Reason::TensorParallel, alternatives, remedy: None })
    }

    fn spread(&self) -> Option<Idea> {
        let Profile { settings, target, schedule, .. } = self.profile;
        let has_stages = settings.shard || settings.pipeline.or(settings.tensor_parallel).is_some();
        if has_stages || settings.io_tiles.is_some() || !settings.place.is_empty() {
            return None;
        }
        let ipus = self.ipus_wanted(self.profile.ipus_in_use())?;
        let tiles = TileRange { start: 0, end: ipus / schedule.replicas * target.full.tiles };
        if tiles.len() > MAX_SPREAD_TILES {
            return None;
        }
        let everywhere = Placement { pattern: "*".to_owned(), location: Location::Tiles(tiles) };
        let alternatives = vec![vec![Setting::Ipus(ipus), Setting::Place(everywhere)]];
        Some(Idea { reason: Reason::Spread, alternatives, remedy: None })
    }
}
