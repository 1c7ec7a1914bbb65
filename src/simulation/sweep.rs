//! Simulations that differ in some settings.

use super::front::Simulation;
use crate::error::{Result, limit};
use crate::graph::Source;
use crate::lower::plain_layouts;
use crate::model::settings::Setting;
use crate::tensor::{Layout, Rule};

const MAX_RUNS: usize = 1000;

/// A setting and the values given for it.
pub(crate) type Factor = (Setting, Vec<String>);

/// The settings that vary, and each run's value of each.
type Plan = (Vec<Setting>, Vec<Vec<String>>);

pub(crate) struct Sweep {
    /// Those that vary.
    pub(crate) settings: Vec<Setting>,
    /// For each simulation, its value of each.
    pub(crate) plan: Vec<Vec<String>>,
    pub(crate) simulations: Vec<Simulation>,
}

impl Sweep {
    /// Every combination of the factors or, with none, the obvious alternatives. `own` holds all the
    /// settings that were given.
    pub(crate) fn new(
        base: &Simulation,
        factors: Vec<Factor>,
        mut own: Vec<(Setting, String)>,
    ) -> Result<Self> {
        // An op's own algorithm overrides its type's, also when the type's is what varies.

        own.retain(|(setting, _)| {
            let is_fixed = !factors.is_empty() && factors.iter().all(|f| f.0 != *setting);
            is_fixed && setting.is_for_one_op(base)
        });
        let (settings, plan) =
            if factors.is_empty() { obvious(base)? } else { combinations(factors)? };
        let simulation = |levels: &Vec<String>| {
            let own = own.iter().map(|(setting, value)| (setting, value));
            let mut given: Vec<_> = settings.iter().zip(levels).chain(own).collect();
            given.sort_by_key(|entry| entry.0.is_for_one_op(base));
            given.into_iter().try_fold(base.clone(), |simulation, (setting, value)| {
                setting.apply(simulation, value)
            })
        };
        let simulations = plan.iter().map(simulation).collect::<Result<Vec<_>>>()?;
        // A mistake in the last alternative is refused before the first one runs.
        simulations.iter().skip(1).try_for_each(|simulation| simulation.prepare().map(drop))?;

        Ok(Self { settings, plan, simulations })
    }
}

/// Every combination, with the first factor changing slowest.
fn combinations(factors: Vec<Factor>) -> Result<Plan> {
    if factors.iter().fold(1, |runs: usize, factor| runs.saturating_mul(factor.1.len())) > MAX_RUNS
    {
        return Err(limit!(
            "that is over the limit of {MAX_RUNS} combinations; give fewer alternatives"
        ));
    }
    let plan = factors.iter().fold(vec![Vec::new()], |plan: Vec<Vec<String>>, (_, values)| {
        plan.iter()
            .flat_map(|run| {
                values.iter().map(|value| [&run[..], std::slice::from_ref(value)].concat())
            })
            .collect()
    });
    Ok((factors.into_iter().map(|factor| factor.0).collect(), plan))
}

/// The file as it stands; then the plain layouts of its largest input that differ; then, one at a
/// time, the other algorithms of each type of op in it, unless the vendor's were asked for.
fn obvious(base: &Simulation) -> Result<Plan> {
    let prepared = base.prepare()?;
    let network = &prepared.network;
    let mut factors: Vec<Factor> = Vec::new();
    let inputs = network.ids().filter(|&id| matches!(network.tensor(id).source, Source::Input(_)));
    if let Some(id) = inputs.rev().max_by_key(|&id| network.tensor(id).kind.len()) {
        let (input, site) = (network.tensor(id), prepared.sites().of_tensor(id));
        let first = base.settings.layouts.get(&input.name).cloned().unwrap_or(Rule::Auto.into());
        let others = plain_layouts(&input.kind, site).into_iter().filter(|layout| *layout != first);
        let names =
            [first.clone()].into_iter().chain(others).map(|layout: Layout| layout.to_string());
        factors.push((Setting::Layout(input.name.clone()), names.collect()));
    }
    for (index, node) in network.live_nodes().filter(|_| !base.settings.numerics.vendor) {
        let setting = Setting::Algorithm(node.op_type.clone());
        if let Some(current) = prepared.choices.algorithm(network, index)
            && factors.iter().all(|factor| factor.0 != setting)
        {
            let others = node.op.algorithms_besides(Some(current));
            factors.push((
                setting,
                [current].into_iter().chain(others).map(|a| a.name().to_owned()).collect(),
            ));
        }
    }
    let first: Vec<String> = factors.iter().map(|factor| factor.1[0].clone()).collect();
    let mut plan = vec![first.clone()];
    for (index, (_, values)) in factors.iter().enumerate() {
        plan.extend(values[1..].iter().map(|value| {
            let mut levels = first.clone();
            levels[index] = value.clone();
            levels
        }));
    }
    Ok((factors.into_iter().map(|factor| factor.0).collect(), plan))
}
