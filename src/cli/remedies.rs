//! What may make a run fit, as commands. It is read off the profile, so none of it has been costed.

use super::command_line::CommandLine;
use crate::graph::Dims;
use crate::model::settings::{Entry, Key, Setting};
use crate::profile::Profile;
use crate::report::format::{bytes, counted, wrapped};
use crate::simulation::Prepared;
use crate::tune::ideas::{self, Reason};

/// These options are about the outputs of one run, whose shapes a search may change.
const OF_OUTPUTS: [&str; 4] = ["save", "expect", "rtol", "atol"];

/// The dimension that is most worth making smaller.
pub(super) struct Shrinkable {
    pub(super) name: String,
    /// Whether it has its size from the values that options give.
    pub(super) is_from_values: bool,
}

struct Remedy {
    sentence: String,
    commands: Vec<String>,
}

pub(super) fn text(
    prepared: &Prepared,
    profile: &Profile,
    typed: &CommandLine,
    dim: Option<&Shrinkable>,
) -> String {
    let mut on_this_machine = Vec::new();
    let mut on_more_ipus = Vec::new();
    for idea in ideas::for_memory(prepared, profile) {
        let Some(likely) = idea.remedy else { continue };
        let list = if matches!(idea.reason, Reason::Shard | Reason::Spread) {
            &mut on_more_ipus
        } else {
            &mut on_this_machine
        };
        list.extend(worded(idea.reason, &idea.alternatives[likely], profile, typed));
    }
    let mut remedies = on_this_machine;
    if let Some(dim) = dim
        && profile.has_room_for_weights()
    {
        let simulation = prepared.simulation();
        remedies.push(smaller(
            dim,
            &Dims::of(&simulation.graph, simulation.settings()),
            profile,
            typed,
        ));
    }
    remedies.extend(on_more_ipus);
    if remedies.is_empty() {
        let tune = typed.clone().with_option("objective", Some("memory")).text("tune");
        remedies.push(Remedy {
            sentence: "Other layouts and algorithms:".to_owned(),
            commands: vec![tune],
        });
    }
    let mut text =
        "What may make it fit (untried; --advise costs some of these first):\n".to_owned();
    for Remedy { sentence, commands } in remedies {
        text += &wrapped(&format!("- {sentence}"), "  ");
        text.extend(commands.iter().map(|command| format!("    {command}\n")));
    }
    text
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
        (Reason::Recompute, _) => {
            "Computing activations again for the backward pass, not keeping them:".to_owned()
        }
        (Reason::Shard, &Setting::Ipus(ipus)) => return sharding(ipus, profile, typed),
        (Reason::Spread, Setting::Ipus(ipus)) => {
            format!("Spreading each op over {}:", counted(ipus / profile.schedule.replicas, "IPU"))
        }
        _ => return None,
    };
    Some(Remedy { sentence, commands: vec![typed.clone().with(settings).text("run")] })
}

fn sharding(ipus: usize, profile: &Profile, typed: &CommandLine) -> Option<Remedy> {
    // Placed ops would stay where they are, and no option removes a scenario's places.
    if typed.count_of(Key::Place) != profile.settings.place.len() {
        return None;
    }
    let free = typed.clone().without(&[Key::Place, Key::Ipus, Key::Shard].map(Key::option));
    let sentence = format!(
        "Sharding, so that each IPU has some of the ops and of the {} of weights. The bytes suggest {ipus} \
         IPUs, and `fit` looks for the fewest:",
        bytes(profile.weight_bytes())
    );
    let run = free.clone().with(&[Setting::Ipus(ipus), Setting::Shard(true)]).text("run");
    let fit = free.without(&OF_OUTPUTS).with_option("fewest-ipus", None).text("fit");
    Some(Remedy { sentence, commands: vec![run, fit] })
}

fn smaller(
    Shrinkable { name, is_from_values }: &Shrinkable,
    declared: &Dims<'_>,

    profile: &Profile,
    typed: &CommandLine,
) -> Remedy {
    let mut command = typed.clone().without(&OF_OUTPUTS);
    if *is_from_values {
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
    Remedy { sentence, commands: vec![command.text("fit")] }
}
