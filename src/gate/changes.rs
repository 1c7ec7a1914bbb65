//! What changed besides the figures, which may explain why they moved.

use std::collections::BTreeMap;

use serde::Serialize;

use super::baseline::Baseline;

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

type Described = BTreeMap<String, String>;

pub(super) fn of_cost_model(was: &Baseline, now: &Baseline) -> Option<Change> {
    single("cost model", was.cost_model, now.cost_model)
}

/// Empty if the machine is the same, whatever it is called.
pub(super) fn of_target(was: &Baseline, now: &Baseline) -> Vec<Change> {
    let constant = |(key, now): (&String, &serde_json::Number)| {
        let was = was.target.constants.get(key)?;
        let (a, b) = (was.as_f64()?, now.as_f64()?);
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

pub(super) fn of_model(was: &Baseline, now: &Baseline) -> Vec<Change> {
    let all =
        |what, describe: fn(&Baseline) -> Described| keyed(what, describe(was), describe(now));
    // An input or op that is new or gone is reported once, and not for each of its properties.
    let kept = |what, describe| {
        let mut changes = all(what, describe);
        changes.retain(|change| change.was.is_some() && change.now.is_some());
        changes
    };
    let grad = |run: &Baseline| format!("{:?}", run.settings.grad);
    let mut changes = [
        kept("layout of input", input_layouts),
        all("layout set for", |run| run.settings.layouts.clone()),
        kept("algorithm of op", algorithms),
        all("dimension", dims),
        all("option", |run| run.settings.options.clone()),
        all("input", input_types),
        all("op", |run| run.ops.iter().map(|op| (op.name.clone(), op.op_type.clone())).collect()),
        Vec::from_iter(single("seed", was.settings.seed, now.settings.seed)),
        Vec::from_iter(single("list of gradients", grad(was), grad(now))),
    ];
    let [of_inputs, set, ..] = &mut changes;
    set.retain(|setting| of_inputs.iter().all(|input| input.name != setting.name));
    changes.concat()
}

fn input_layouts(run: &Baseline) -> Described {
    let described = run.inputs.iter().map(|input| {
        (input.name.clone(), format!("{} (chosen by {})", input.layout, input.chosen_by))
    });
    described.collect()
}

fn input_types(run: &Baseline) -> Described {
    run.inputs.iter().map(|it| (it.name.clone(), format!("{} {:?}", it.dtype, it.shape))).collect()
}

fn algorithms(run: &Baseline) -> Described {
    run.ops.iter().filter_map(|op| Some((op.name.clone(), op.algorithm.clone()?))).collect()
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

fn keyed(what: &'static str, was: Described, now: Described) -> Vec<Change> {
    let names = was.keys().chain(now.keys().filter(|name| !was.contains_key(*name)));
    let changes = names.map(|name| Change {
        what,
        name: Some(name.clone()),
        was: was.get(name).cloned(),
        now: now.get(name).cloned(),
    });
    changes.filter(|change| change.was != change.now).collect()
}
