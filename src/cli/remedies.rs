//! What may make a run fit. It is read off the profile, so none of it has been costed.

use super::command_line::CommandLine;
use crate::profile::Profile;
use crate::report::format::{bytes, counted, wrapped};

/// Parts of the names of the op types, backward ones too, whose plans heed the memory share.
const PLANNED: [&str; 9] =
    ["MatMul", "Gemm", "Conv", "Gather", "Einsum", "Attention", "LSTM", "GRU", "RNN"];
/// Below this share, plans are already about as small as they get.
const LEAST_SHARE: f64 = 0.02;
/// These are about the outputs of one run, whose shapes a search may change.
const OF_OUTPUTS: [&str; 4] = ["save", "expect", "rtol", "atol"];

/// The dimension that is most worth making smaller.
pub(super) struct Shrinkable {
    pub(super) name: String,
    /// Whether it has its size from the values that options give.
    pub(super) is_from_values: bool,
}

/// A sentence, and its commands.
type Remedy = (String, Vec<String>);

/// Empty if the run fits.
pub(super) fn text(profile: &Profile, typed: &CommandLine, dim: Option<&Shrinkable>) -> String {
    if profile.memory.fits {
        return String::new();
    }
    let run = Overflow { profile, typed };
    let mut remedies = vec![run.other_layout()];
    // Nothing else makes room for weights.
    if profile.ipus_for_weights() <= run.ipus_in_use() {
        remedies.extend([run.lower_share(), run.recompute(), dim.map(|dim| run.smaller(dim))]);
    }
    remedies.push(run.shard().or_else(|| run.spread()));
    let mut remedies: Vec<_> = remedies.into_iter().flatten().collect();
    if remedies.is_empty() {
        let tune = typed.clone().with("objective", "memory").text("tune");
        remedies.push(("Other layouts and algorithms:".to_owned(), vec![tune]));
    }
    let mut text =
        "What may make it fit (untried; --advise costs some of these first):\n".to_owned();
    for (sentence, commands) in remedies {
        text += &wrapped(&format!("- {sentence}"), "  ");
        text.extend(commands.iter().map(|command| format!("    {command}\n")));
    }
    text
}

struct Overflow<'a> {
    profile: &'a Profile,
    typed: &'a CommandLine,
}

impl Overflow<'_> {
    fn excess(&self) -> u64 {
        self.profile.memory.max_tile_bytes.saturating_sub(self.profile.target.tile_bytes)
    }

    /// By one replica. An op may have the whole machine and still plan on one IPU.
    fn ipus_in_use(&self) -> usize {
        let Profile { target, tiles, schedule, .. } = self.profile;
        let holds_data = |ipu: &&[u64]| ipu.iter().any(|&peak| peak > target.full.reserved_bytes);
        let used = tiles.peak_bytes.chunks(target.full.tiles).filter(holds_data).count();
        (used / schedule.replicas).max(1)
    }

    /// For all replicas: enough for the sum of the tiles' peaks, more than `in_use` each, and no fewer
    /// than there are. `None` if no machine is so large.
    fn ipus_wanted(&self, in_use: usize) -> Option<usize> {
        let Profile { target, schedule, memory, .. } = self.profile;
        let reserves = target.full.reserved_bytes * target.total_tiles as u64;
        let each = memory.total_bytes.saturating_sub(reserves) / schedule.replicas as u64;
        let by_bytes = each.div_ceil(self.profile.room_on_an_ipu()) as usize;
        let ipus = by_bytes.max(in_use + 1).saturating_mul(schedule.replicas);
        let ipus = ipus.max(target.ipus);
        target.full.clone().with_ipus(ipus).is_ok().then_some(ipus)
    }

    fn other_layout(&self) -> Option<Remedy> {
        let Profile { memory, settings, .. } = self.profile;
        let is_fixed =
            |name: &str| settings.layouts.get(name).is_some_and(|it| it.to_string() != "auto");
        let held = memory.peak.largest.iter().find(|resident| is_fixed(&resident.name))?;
        let sentence = format!(
            "Another layout for `{}`, which has {} on that tile:",
            held.name,
            bytes(held.bytes)
        );
        let command = self.typed.clone().with_key("layout", &held.name, "auto");
        let matters = held.bytes >= self.excess().min(memory.max_tile_bytes / 8);
        matters.then(|| (sentence, vec![command.text("run")]))
    }

    fn lower_share(&self) -> Option<Remedy> {
        let op = self.profile.op(self.profile.memory.peak.op.as_ref()?)?;
        let share = self.profile.settings.memory_share / 2.0;
        // A plan can give back no more than it was allowed.
        let could_do = 2.0 * share * self.profile.target.tile_bytes as f64 >= self.excess() as f64;
        let is_planned = PLANNED.iter().any(|part| op.op_type.contains(part));
        (is_planned && could_do && share >= LEAST_SHARE).then(|| {
            let sentence =
                format!("A lower memory share, so that `{}` may work in smaller parts:", op.name);
            (sentence, vec![self.typed.clone().with("memory-share", share).text("run")])
        })
    }

    fn recompute(&self) -> Option<Remedy> {
        (self.profile.settings.has_backward_pass() && !self.profile.settings.recompute).then(|| {
            let sentence = "Computing activations again for the backward pass, not keeping them:";
            (sentence.to_owned(), vec![self.typed.clone().with_flag("recompute").text("run")])
        })
    }

    fn smaller(&self, Shrinkable { name, is_from_values }: &Shrinkable) -> Remedy {
        let mut command = self.typed.clone().without(&OF_OUTPUTS);
        if *is_from_values {
            command = command.without(&["input", "inputs"]);
            for (other, size) in &self.profile.settings.dims {
                command = command.with_key("dim", other, size);
            }
        }
        let command = command.without_key("dim", name).with("largest", name);
        (
            format!("A smaller `{name}`. This looks for the largest that fits:"),
            vec![command.text("fit")],
        )
    }

    fn shard(&self) -> Option<Remedy> {
        let Profile { settings, ops, target, schedule, .. } = self.profile;
        // Ops that are spread over several IPUs are still one stage.
        let in_use = schedule.stages.len().max(1);
        let weights = self.profile.weight_bytes();
        // A stage has fewer weights and saved activations, but each op needs what it did.
        let sheds_enough = self.profile.settings.has_backward_pass()
            || weights / (in_use * target.full.tiles) as u64 >= self.excess();
        let working = ops.iter().filter(|op| op.counts.cycles > 0).count();
        let ipus = self.ipus_wanted(in_use)?.min(working * schedule.replicas);
        // Placed ops would stay where they are, and no option removes a scenario's places.
        let can_move = self.typed.values_of("place").count() == settings.place.len();
        (sheds_enough && can_move && working > in_use).then(|| {
            let free = self.typed.clone().without(&["place", "ipus", "shard"]);
            let sentence = format!(
                "Sharding, so that each IPU has some of the ops and of the {} of weights. The bytes \
                 suggest {ipus} IPUs, and `fit` looks for the fewest:",
                bytes(weights)
            );
            let run = free.clone().with("ipus", ipus).with_flag("shard").text("run");
            (sentence, vec![run, free.without(&OF_OUTPUTS).with_flag("fewest-ipus").text("fit")])
        })
    }

    fn spread(&self) -> Option<Remedy> {
        let Profile { settings, target, schedule, .. } = self.profile;
        let ipus = self.ipus_wanted(self.ipus_in_use())?;
        let each = ipus / schedule.replicas;
        let is_free = settings.place.is_empty() && settings.layouts.is_empty();
        (is_free && !settings.shard && settings.pipeline.is_none()).then(|| {
            let place = format!("*=tiles:0..{}", each * target.full.tiles);
            let command = self.typed.clone().with("ipus", ipus).with("place", place);
            (format!("Spreading each op over {}:", counted(each, "IPU")), vec![command.text("run")])
        })
    }
}
