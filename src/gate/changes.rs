//! What changed besides the figures, which may explain why they moved.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::baseline::{Baseline, Input, Op};
use super::matching::{self, Match};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Change {
    /// What kind of thing changed, worded to go before its name.
    pub(crate) what: &'static str,
    pub(crate) name: Option<String>,
    /// `None` if it is new.
    pub(crate) was: Option<String>,
    /// `None` if it is gone.
    pub(crate) now: Option<String>,
}

impl Change {
    /// The `what` of an op that is new, gone or replaced.
    pub(crate) const OP: &str = "op";
    /// The `what` of an op that has only another name.
    pub(crate) const RENAMED: &str = "name of op";
    /// The `what` of a default layout that only starts on another tile.
    pub(crate) const SHIFTED: &str = "first tile of input";
}

type Described = BTreeMap<String, String>;

pub(super) fn of_cost_model(was: &Baseline, now: &Baseline) -> Option<Change> {
    single("cost model", was.cost_model, now.cost_model)
}

/// Empty if the machine is the same, whatever it is called.
pub(super) fn of_target(was: &Baseline, now: &Baseline) -> Vec<Change> {
    let constant = |(key, now): (&String, &serde_json::Number)| {
        let was = was.target.constants.get(key)?;
        let a = was.as_f64()?;
        let b = now.as_f64()?;
        // Reading JSON may change a fraction's last bits.
        ((a - b).abs() > 4.0 * f64::EPSILON * b.abs()).then(|| Change {
            what: "target constant",
            name: Some(key.clone()),
            was: Some(was.to_string()),
            now: Some(now.to_string()),
        })
    };
    let constants: Vec<Change> = now.target.constants.iter().filter_map(constant).collect();
    let name = single("target", &was.target.name, &now.target.name);
    name.filter(|_| !constants.is_empty()).into_iter().chain(constants).collect()
}

/// What users set comes before what follows from it.
pub(super) fn of_model(was: &Baseline, now: &Baseline, ops: &[Match<'_>]) -> Vec<Change> {
    let all =
        |what, describe: fn(&Baseline) -> Described| keyed(what, describe(was), describe(now));
    let grad = |run: &Baseline| format!("{:?}", run.settings.grad);
    let kept = || ops.iter().filter_map(Match::kept);
    let algorithms = kept().filter_map(|(was, now)| {
        let old = was.algorithm.clone()?;
        let new = now.algorithm.clone()?;
        named("algorithm of op", &now.name, Some(old), Some(new))
    });
    let renamed = kept().filter_map(|(was, now)| {
        named(Change::RENAMED, &now.name, Some(was.name.clone()), Some(now.name.clone()))
    });
    let inputs = matching::inputs(was, now);
    let types = inputs.iter().filter_map(|&[was, now]| {
        named("input", &now.or(was)?.name, was.map(Input::type_name), now.map(Input::type_name))
    });
    let layouts = input_layouts(&inputs, ops);
    let mut set = all("layout set for", |run| run.settings.layouts.clone());
    set.retain(|setting| layouts.iter().all(|input| input.name != setting.name));
    [
        all("dimension", dims),
        all("option", |run| run.settings.options.clone()),
        single("list of gradients", grad(was), grad(now)).into_iter().collect::<Vec<_>>(),
        ops.iter().filter_map(edit).collect(),
        types.collect(),
        set,
        algorithms.collect(),
        layouts,
        single("seed", was.settings.seed, now.settings.seed).into_iter().collect::<Vec<_>>(),
        renamed.collect(),
    ]
    .concat()
}

/// Ops that are new, gone or replaced, by their types.
fn edit(ops: &Match<'_>) -> Option<Change> {
    let types = |ops: &[&Op]| {
        (!ops.is_empty()).then(|| ops.iter().map(|op| &*op.op_type).collect::<Vec<_>>().join(", "))
    };
    named(Change::OP, &ops.chief().name, types(&ops.was), types(&ops.now))
}

/// An op that chooses a layout under a new name has changed nothing.
fn input_layouts(inputs: &[[Option<&Input>; 2]], ops: &[Match<'_>]) -> Vec<Change> {
    let new_names: HashMap<&String, &String> =
        (ops.iter()).flat_map(|it| it.was.iter().map(|op| (&op.name, &it.chief().name))).collect();
    let described = |it: &Input| Some(format!("{} (chosen by {})", it.layout, it.chosen_by));
    let change = |&[was, now]: &[Option<&Input>; 2]| {
        let was = was?;
        let now = now?;
        let chooser = new_names.get(&was.chosen_by).copied().unwrap_or(&was.chosen_by);
        let is_same = (&was.layout, chooser) == (&now.layout, &now.chosen_by);
        let is_shifted = [was, now].iter().all(|it| it.chosen_by == "default")
            && was.layout.split('@').next() == now.layout.split('@').next();
        let what = if is_shifted { Change::SHIFTED } else { "layout of input" };
        named(what, &now.name, described(was), described(now)).filter(|_| !is_same)
    };
    let mut changes: Vec<_> = inputs.iter().filter_map(change).collect();
    changes.sort_by_key(|it| it.what == Change::SHIFTED);
    changes
}

fn dims(run: &Baseline) -> Described {
    run.settings.dims.iter().map(|(name, size)| (name.clone(), size.to_string())).collect()
}

fn single<T: PartialEq + ToString>(what: &'static str, was: T, now: T) -> Option<Change> {
    (was != now).then(|| Change {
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
) -> Option<Change> {
    (was != now).then(|| Change { what, name: Some(name.to_owned()), was, now })
}

fn keyed(what: &'static str, was: Described, now: Described) -> Vec<Change> {
    let names = was.keys().chain(now.keys().filter(|name| !was.contains_key(*name)));
    names.filter_map(|it| named(what, it, was.get(it).cloned(), now.get(it).cloned())).collect()
}
