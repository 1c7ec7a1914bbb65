//! What changed besides the figures, which may explain why they moved.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::baseline::{Baseline, RecordedInput, RecordedOp};
use super::matching::{self, InputMatch, OpMatch};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ModelChange {
    /// This says what kind of thing changed, in words that go before its name.
    pub(crate) what: &'static str,
    pub(crate) name: Option<String>,
    /// A new thing has no old value.
    pub(crate) was: Option<String>,
    /// A thing that is gone has no new value.
    pub(crate) now: Option<String>,
}

impl ModelChange {
    /// The `what` of an op that is new, gone or replaced.
    pub(crate) const OP: &str = "op";
    /// The `what` of an op that has only another name.
    pub(crate) const RENAMED: &str = "name of op";
    /// The `what` of the number of samples that a run takes.
    pub(crate) const SAMPLES: &str = "samples";
    /// The `what` of a default layout that only starts on another tile.
    pub(crate) const SHIFTED: &str = "first tile of input";
}

type Described = BTreeMap<String, String>;

pub(super) fn of_cost_model(was: &Baseline, now: &Baseline) -> Option<ModelChange> {
    single("cost model", was.cost_model, now.cost_model)
}

/// Finds no changes if the machine is the same, whatever it is called.
pub(super) fn of_target(was: &Baseline, now: &Baseline) -> Vec<ModelChange> {
    let constant = |(key, now): (&String, &serde_json::Number)| {
        let was = was.target.constants.get(key)?;
        let old = was.as_f64()?;
        let new = now.as_f64()?;
        // Reading JSON may change a fraction's last bits.
        ((old - new).abs() > 4.0 * f64::EPSILON * new.abs()).then(|| ModelChange {
            what: "target constant",
            name: Some(key.clone()),
            was: Some(was.to_string()),
            now: Some(now.to_string()),
        })
    };
    let constants: Vec<ModelChange> = now.target.constants.iter().filter_map(constant).collect();
    if constants.is_empty() {
        return Vec::new();
    }
    let name = single("target", &was.target.name, &now.target.name);
    name.into_iter().chain(constants).collect()
}

/// Lists the changes that users made before those that follow from them.
pub(super) fn of_model(was: &Baseline, now: &Baseline, ops: &[OpMatch<'_>]) -> Vec<ModelChange> {
    let all =
        |what, describe: fn(&Baseline) -> Described| keyed(what, describe(was), describe(now));
    let grad = |run: &Baseline| format!("{:?}", run.settings.grad);
    let kept = || ops.iter().filter_map(OpMatch::kept);
    let algorithms = kept().filter_map(|(was, now)| {
        let old = was.algorithm.clone()?;
        let new = now.algorithm.clone()?;
        named("algorithm of op", &now.name, Some(old), Some(new))
    });
    let renamed = kept().filter_map(|(was, now)| {
        named(ModelChange::RENAMED, &now.name, Some(was.name.clone()), Some(now.name.clone()))
    });
    let inputs = matching::inputs(was, now);
    let types = inputs.iter().filter_map(|&InputMatch { was, now }| {
        named(
            "input",
            &now.or(was)?.name,
            was.map(RecordedInput::type_name),
            now.map(RecordedInput::type_name),
        )
    });
    let layouts = input_layouts(&inputs, ops);
    let mut set = all("layout set for", |run| run.settings.layouts.clone());
    set.retain(|setting| layouts.iter().all(|input| input.name != setting.name));
    let mut changes = all("dimension", dims);
    changes.extend(all("option", |run| run.settings.options.clone()));
    if let Some((was, now)) = was.rate.zip(now.rate) {
        changes.extend(single(ModelChange::SAMPLES, was.samples, now.samples));
    }
    changes.extend(single("list of gradients", grad(was), grad(now)));
    changes.extend(ops.iter().filter_map(edit));
    changes.extend(types);
    changes.extend(set);
    changes.extend(algorithms);
    changes.extend(layouts);
    changes.extend(single("seed", was.settings.seed, now.settings.seed));
    changes.extend(renamed);
    changes
}

/// Describes ops that are new, gone or replaced, by their types.
fn edit(ops: &OpMatch<'_>) -> Option<ModelChange> {
    let types = |ops: &[&RecordedOp]| {
        (!ops.is_empty()).then(|| ops.iter().map(|op| &*op.op_type).collect::<Vec<_>>().join(", "))
    };
    named(ModelChange::OP, &ops.chief().name, types(&ops.was), types(&ops.now))
}

/// Lists the inputs whose layout changed. It is no change if the op that chose one only has a new name.
fn input_layouts(inputs: &[InputMatch<'_>], ops: &[OpMatch<'_>]) -> Vec<ModelChange> {
    let mut new_names = HashMap::new();
    for matched in ops {
        for op in &matched.was {
            new_names.insert(&op.name, &matched.chief().name);
        }
    }
    let described =
        |input: &RecordedInput| Some(format!("{} (chosen by {})", input.layout, input.chosen_by));
    let mut changes = Vec::new();
    for input in inputs {
        let InputMatch { was: Some(was), now: Some(now) } = input else { continue };
        let chooser = new_names.get(&was.chosen_by).copied().unwrap_or(&was.chosen_by);
        if was.layout == now.layout && *chooser == now.chosen_by {
            continue;
        }
        let is_shifted = was.chosen_by == "default"
            && now.chosen_by == "default"
            && was.layout.split('@').next() == now.layout.split('@').next();
        let what = if is_shifted { ModelChange::SHIFTED } else { "layout of input" };
        changes.extend(named(what, &now.name, described(was), described(now)));
    }
    changes.sort_by_key(|change| change.what == ModelChange::SHIFTED);
    changes
}

fn dims(run: &Baseline) -> Described {
    run.settings.dims.iter().map(|(name, size)| (name.clone(), size.to_string())).collect()
}

fn single<T: PartialEq + ToString>(what: &'static str, was: T, now: T) -> Option<ModelChange> {
    (was != now).then(|| ModelChange {
        what,
        name: None,
        was: Some(was.to_string()),
        now: Some(now.to_string()),
    })
}

fn named(
    what: &'static str,
    name: &str,
    was: Option<String>,
    now: Option<String>,
) -> Option<ModelChange> {
    (was != now).then(|| ModelChange { what, name: Some(name.to_owned()), was, now })
}

fn keyed(what: &'static str, was: Described, now: Described) -> Vec<ModelChange> {
    let names = was.keys().chain(now.keys().filter(|name| !was.contains_key(*name)));
    names
        .filter_map(|name| named(what, name, was.get(name).cloned(), now.get(name).cloned()))
        .collect()
}
