//! What may make a run fit, as commands. It is read off the profile, so none of it has been costed.

use super::advice::why;
use super::command_line::CommandLine;
use super::format::{bytes, counted, wrapped};
use crate::graph::Dims;
use crate::model::graph::Dim;
use crate::model::settings::{Entry, Key, Offload, Setting, words};
use crate::profile::{Advice, Profile};
use crate::simulation::{Prepared, Simulation};
use crate::tune::fit::inputs_that_fix;
use crate::tune::ideas::{self, Reason};

/// These options are about the outputs of one run, whose shapes a search may change.
const OF_OUTPUTS: [&str; 4] = ["save", "expect", "rtol", "atol"];

pub(crate) struct Remedies {
    list: Vec<Remedy>,
    /// Whether the commands are whole, and not just options to add to one.
    pub(super) are_whole: bool,
    can_be_advised: bool,
}

pub(super) struct Remedy {
    /// Names stand between backticks.
    pub(super) sentence: String,
    pub(super) commands: Vec<String>,
    /// The options that its run adds. A search has none.
    options: Vec<String>,
}

impl Remedy {
    fn without_options(sentence: String, commands: Vec<String>) -> Self {
        Self { sentence, commands, options: Vec::new() }
    }
}

impl Remedies {
    pub(crate) fn of(prepared: &Prepared, profile: &Profile, typed: &CommandLine) -> Self {
        let mut list = Vec::new();
        let mut on_more_ipus = Vec::new();
        let mut slowest = Vec::new();
        for idea in ideas::for_memory(prepared, profile) {
            let Some(likely) = idea.remedy else { continue };
            let remedy = worded(idea.reason, &idea.alternatives[likely], profile, typed);
            if idea.reason == Reason::Offload(Offload::Weights) {
                slowest.extend(remedy);
            } else if matches!(idea.reason, Reason::Shard | Reason::TensorParallel | Reason::Spread)
            {
                on_more_ipus.extend(remedy);
            } else {
                list.extend(remedy);
            }
        }
        if profile.has_room_for_weights() {
            list.extend(smaller(prepared.simulation(), profile, typed));
        }
        list.extend(on_more_ipus);
        list.extend(slowest);
        if list.is_empty() {
            let tune = typed.clone().with_option("objective", Some("memory")).text("tune");
            let sentence = "Other layouts and algorithms:".to_owned();
            list.push(Remedy::without_options(sentence, vec![tune]));
        }
        Self {
            list,
            are_whole: typed.is_known(),
            can_be_advised: !typed.generates && profile.advice.is_none(),
        }
    }

    /// No option changes a program that was built by hand.
    pub(crate) fn by_hand(profile: &Profile) -> Self {
        let tile = profile.memory.peak.tile;
        let sentence = format!(
            "Spreading the largest things on tile {tile} over more tiles. The view of memory lists them."
        );
        Self {
            list: vec![Remedy::without_options(sentence, Vec::new())],
            are_whole: true,
            can_be_advised: false,
        }
    }

    /// Lists those that are not among these pieces of advice, which have been costed.
    pub(super) fn beyond(&self, advice: &[Advice]) -> Vec<&Remedy> {
        let is_new = |remedy: &&Remedy| advice.iter().all(|piece| piece.options != remedy.options);
        self.list.iter().filter(is_new).collect()
    }

    pub(crate) fn text(&self) -> String {
        let advice = if self.can_be_advised { "; --advise simulates some of these" } else { "" };
        let mut text = format!("What may make it fit (not simulated{advice}):\n");
        for Remedy { sentence, commands, .. } in &self.list {
            text += &wrapped(&format!("- {sentence}"), "  ");
            text.extend(commands.iter().map(|command| format!("    {command}\n")));
        }
        text
    }
}

fn worded(
    reason: Reason,
    settings: &[Setting],
    profile: &Profile,
    typed: &CommandLine,
) -> Option<Remedy> {
    let sentence = match (reason, &settings[0]) {
        (Reason::Own, Setting::Layout(Entry { name, .. })) => {
            let held = profile.memory.peak.largest.iter().find(|held| held.name == *name)?;
            format!("Another layout for `{name}`, which has {} on that tile:", bytes(held.bytes))
        }
        (Reason::Share, _) => {
            format!(
                "A lower memory share, so that `{}` may work in smaller parts:",
                profile.memory.peak.op.as_ref()?
            )
        }
        (
            Reason::Recompute
            | Reason::ShardOptimizer
            | Reason::Offload(_)
            | Reason::Accumulate
            | Reason::Precision
            | Reason::TensorParallel,
            setting,
        ) => {
            format!("{}:", why(reason, setting))
        }
        (Reason::Shard, &Setting::Ipus(ipus)) => return sharding(ipus, profile, typed),
        (Reason::Spread, Setting::Ipus(ipus)) => {
            format!("Spreading each op over {}:", counted(ipus / profile.schedule.replicas, "IPU"))
        }
        _ => return None,
    };
    let commands = vec![typed.clone().with(settings).text("run")];
    Some(Remedy { sentence, commands, options: words(settings) })
}

fn sharding(ipus: usize, profile: &Profile, typed: &CommandLine) -> Option<Remedy> {
    // Placed ops would stay where they are, and no option removes a scenario's places.
    if typed.count_of(Key::Place) != profile.settings.place.len() {
        return None;
    }
    let free = typed.clone().without(&[Key::Place, Key::Ipus, Key::Shard].map(Key::option));
    let sentence = format!(
        "Sharding, so that each IPU has some of the ops and of the {} of weights. The total size suggests {ipus} \
         IPUs, and `fit` looks for the fewest:",
        bytes(profile.weight_bytes())
    );
    let settings = [Setting::Ipus(ipus), Setting::Shard(true)];
    let run = free.clone().with(&settings).text("run");
    let fit = free.without(&OF_OUTPUTS).with_option("fewest-ipus", None).text("fit");
    Some(Remedy { sentence, commands: vec![run, fit], options: words(&settings) })
}

/// Chooses a batch if there is one, or else the outermost dimension that sizes no weight and that `fit`
/// is free to change.
fn shrinkable<'a>(
    simulation: &'a Simulation,
    declared: &Dims<'_>,
    profile: &Profile,
    typed: &CommandLine,
) -> Option<&'a str> {
    let dims = |of_weights: bool| {
        let inputs =
            simulation.graph.inputs.iter().filter(move |input| input.is_weight == of_weights);
        let axes = inputs.flat_map(|input| input.shape.iter().flatten().enumerate());
        axes.filter_map(|(axis, dim)| match dim {
            Dim::Named(name) => Some((axis, name)),
            Dim::Fixed(_) => None,
        })
    };
    let (_, name) = dims(false)
        .filter(|(_, name)| !declared.is_derived(name))
        .filter(|(_, name)| profile.settings.dims.get(*name).is_some_and(|&size| size > 1))
        .filter(|(_, name)| dims(true).all(|(_, other)| other != *name))
        .filter(|(_, name)| {
            inputs_that_fix(simulation, name).all(|input| typed.gives_values_of(input))
        })
        .min_by_key(|&(axis, name)| (!name.to_lowercase().contains("batch"), axis))?;
    Some(name)
}

fn smaller(simulation: &Simulation, profile: &Profile, typed: &CommandLine) -> Option<Remedy> {
    if profile.settings.context.is_some() {
        let command = typed.clone().without(&OF_OUTPUTS).without(&[Key::Context.option()]);
        let sentence =
            "A shorter context. This looks for the longest that a decoding step fits:".to_owned();
        let fit = command.with_option("largest", Some("context")).text("fit");
        return Some(Remedy::without_options(sentence, vec![fit]));
    }
    let declared = Dims::of(&simulation.graph, simulation.settings());
    let name = shrinkable(simulation, &declared, profile, typed)?;
    let mut command = typed.clone().without(&OF_OUTPUTS);
    let is_from_values = inputs_that_fix(simulation, name).next().is_some();
    if is_from_values {
        let dims: Vec<_> = profile
            .settings
            .dims
            .iter()
            .filter(|(dim, _)| !declared.is_derived(dim))
            .map(|(dim, &size)| Setting::Dim(Entry::new(dim, size)))
            .collect();
        command = command.without(&["input", "inputs"]).with(&dims);
    }
    let command = command.without_slot(&Key::Dim.slot(name)).with_option("largest", Some(name));
    let sentence = format!("A smaller `{name}`. This looks for the largest that fits:");
    Some(Remedy::without_options(sentence, vec![command.text("fit")]))
}
