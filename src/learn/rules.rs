//! What an exercise lets the student change, so that an easier problem does not pass for a solution.

use serde::Deserialize;

use super::page::listed;
use crate::error::{Error, Result};
use crate::model::graph::{Graph, Input, Node};
use crate::model::settings::{FloatType, Key, Setting, Settings, Slot};
use crate::names::op_keyword;
use crate::simulation::Simulation;
use crate::tensor::Rule;
use crate::tiles::Target;

/// All else must stay as it is in the lesson's scenario, and so must any setting that is added later.
#[derive(Debug, Deserialize)]
pub(super) struct Rules(Vec<Freedom>);

/// One thing that may change. It is written as `ops`, as an option such as `layout`, or as an option
/// for one name, such as `layout x`.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
enum Freedom {
    Ops,
    Option(Key),
    Entry(Slot),
}

impl TryFrom<String> for Freedom {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Ok(match text.split_once(' ') {
            Some((option, name)) => Self::Entry(Key::named(option)?.slot(name)),
            None if text == "ops" => Self::Ops,
            None => Self::Option(Key::named(&text)?),
        })
    }
}

impl Freedom {
    fn in_words(&self) -> String {
        match self {
            Self::Ops => "the ops".to_owned(),
            Self::Option(key) => format!("`{}`", key.option()),
            Self::Entry(slot) => slot_in_words(slot),
        }
    }
}

impl Rules {
    /// Tells the student what the attempt has changed that it should not have, if anything.
    pub(super) fn objection(
        &self,
        start: &Simulation,
        attempt: &Simulation,
    ) -> Result<Option<String>> {
        let Some(change) = self.forbidden_change(start, attempt)? else { return Ok(None) };
        let Self(freedoms) = self;
        let allowed: Vec<_> = freedoms.iter().map(Freedom::in_words).collect();
        Ok(Some(format!(
            "That is worth trying, but changing {change} makes it a different problem from this \
             exercise. Put that back as the lesson had it. Here you may change {}.",
            listed(&allowed)
        )))
    }

    fn allows(&self, freedom: &Freedom) -> bool {
        let Self(freedoms) = self;
        freedoms.contains(freedom)
    }

    fn forbidden_change(&self, start: &Simulation, attempt: &Simulation) -> Result<Option<String>> {
        if !has_same_inputs(start, attempt) {
            return Ok(Some("the inputs".to_owned()));
        }
        if !self.allows(&Freedom::Ops) {
            if !has_same_ops(&start.graph, &attempt.graph) {
                return Ok(Some("the ops".to_owned()));
            }
            if start.settings().outputs_of(&start.graph)
                != attempt.settings().outputs_of(&attempt.graph)
            {
                return Ok(Some("the outputs".to_owned()));
            }
        }
        if !self.allows(&Freedom::Option(Key::Target))
            && target_of(start.settings())? != target_of(attempt.settings())?
        {
            return Ok(Some("the kind of IPU".to_owned()));
        }
        let before = choices(start.settings());
        let after = choices(attempt.settings());
        let added = after.iter().filter(|setting| !before.contains(setting));
        let removed = before.iter().filter(|setting| !after.contains(setting));
        let forbidden = added.chain(removed).map(Setting::slot).find(|slot| {
            !self.allows(&Freedom::Option(slot.key)) && !self.allows(&Freedom::Entry(slot.clone()))
        });
        Ok(forbidden.as_ref().map(slot_in_words))
    }
}

fn slot_in_words(slot: &Slot) -> String {
    let option = slot.key.option();
    if slot.title() == option {
        format!("`{option}`")
    } else {
        format!("the `{option}` setting for `{}`", slot.title())
    }
}

fn target_of(settings: &Settings) -> Result<Target> {
    settings.target.as_ref().map_or_else(|| Ok(Target::default()), |choice| choice.load())
}

/// Lists the settings to compare one by one.
fn choices(settings: &Settings) -> Vec<Setting> {
    let mut all: Vec<_> = Key::ALL.iter().flat_map(|&key| settings.of_key(key)).collect();
    all.retain(|setting| match setting {
        // These are compared by their meaning, since they have several spellings.
        Setting::Target(_) | Setting::Output(_) => false,
        // These make no problem easier.
        Setting::Seed(_) | Setting::Vendor(_) => false,
        // These only spell out a default.
        Setting::Ipus(1) | Setting::Replicas(1) => false,
        Setting::Precision(FloatType::F32) | Setting::Partials(FloatType::F32) => false,
        Setting::Layout(entry) => entry.value.rule != Rule::Auto,
        _ => true,
    });
    all
}

/// Inputs may be declared in any order.
fn has_same_inputs(start: &Simulation, attempt: &Simulation) -> bool {
    let is_kept = |input: &Input| {
        let values_in = |simulation: &Simulation| {
            simulation.settings().values.get(&input.name).map(|given| given.array.clone())
        };
        let is_same = |other: &Input| {
            other.name == input.name
                && other.dtype == input.dtype
                && other.shape == input.shape
                && other.is_weight == input.is_weight
        };
        attempt.graph.inputs.iter().any(is_same) && values_in(start) == values_in(attempt)
    };
    start.graph.inputs.len() == attempt.graph.inputs.len() && start.graph.inputs.iter().all(is_kept)
}

/// Ops may be renamed, and may be written on other lines or in another order.
fn has_same_ops(start: &Graph, attempt: &Graph) -> bool {
    let is_kept = |node: &Node| attempt.nodes.iter().any(|other| is_same_op(node, other));
    start.nodes.len() == attempt.nodes.len() && start.nodes.iter().all(is_kept)
}

fn is_same_op(node: &Node, other: &Node) -> bool {
    let has_same_attributes = node.attributes.len() == other.attributes.len()
        && node.attributes.iter().all(|ours| {
            other
                .attributes
                .iter()
                .any(|theirs| ours.name == theirs.name && ours.value == theirs.value)
        });
    op_keyword(&node.op_type) == op_keyword(&other.op_type)
        && node.inputs == other.inputs
        && node.outputs == other.outputs
        && has_same_attributes
}
