//! Simulations that differ in some settings.

use super::front::Simulation;
use crate::error::{Result, limit};

use super::costliest;
use crate::model::settings::Setting;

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

/// The file as it stands, and then one change at a time to what costs most in it.
fn obvious(base: &Simulation) -> Result<Plan> {
    let factors = costliest::alternatives(base)?;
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
