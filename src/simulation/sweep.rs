//! Simulations that differ in some settings.

use super::front::Simulation;
use crate::error::{Result, ensure, invalid, limit};

use super::costliest;
use crate::model::settings::Setting;

const MAX_RUNS: usize = 1000;

/// A setting and the values given for it.
pub(crate) type Factor = (Setting, Vec<String>);

/// The settings that vary, and each run's value of each.
type Plan = (Vec<Setting>, Vec<Vec<String>>);

/// Models, and settings to vary. Every combination runs, with the first changing slowest. With one model
/// and nothing varied, it tries alternatives for what costs most.
///
/// ```
/// use ipusim::{Simulation, Sweep};
///
/// let sweep = Sweep::new([Simulation::load("examples/sort.toml")?]).vary("tiles", ["16", "64"])?;
/// let comparison = sweep.vary("layout", ["x=linear", "x=rows:0"])?.cost()?;
/// assert_eq!(comparison.factors(), ["tiles", "x"]);
/// assert_eq!(comparison.best().map(|run| run.0), Some(&["64".to_owned(), "rows:0".to_owned()][..]));
/// assert_eq!(comparison.csv().lines().count(), 5);
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sweep {
    pub(crate) models: Vec<Simulation>,
    pub(crate) factors: Vec<Factor>,
    /// The algorithms of single ops, which override their type's also when that varies.
    pub(crate) overrides: Vec<(Setting, String)>,
}

/// One simulation of a sweep, with its value of each thing that varies.
pub(crate) type Case = (Vec<String>, Simulation);

impl Sweep {
    /// Each with the settings that do not vary.
    pub fn new(models: impl IntoIterator<Item = Simulation>) -> Self {
        Self { models: models.into_iter().collect(), factors: Vec::new(), overrides: Vec::new() }
    }

    /// Gives an option these values in turn, each as [`Simulation::set`] takes it. It refuses `seed`,
    /// `threads`, and those that add up: `place`, `freeze`, `grad` and `output`.
    pub fn vary(
        mut self,
        option: &str,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let mut values = values.into_iter().peekable();
        ensure!(values.peek().is_some(), "--{option} has no values to try");
        for value in values {
            let (setting, value) = Setting::parse(option, value.as_ref())?;
            match self.factors.iter_mut().find(|factor| factor.0 == setting) {
                Some(factor) => factor.1.push(value.to_owned()),
                None => self.factors.push((setting, vec![value.to_owned()])),
            }
        }
        Ok(self)
    }

    /// The names of what varies, and the simulations.
    pub(crate) fn cases(&self) -> Result<(Vec<String>, Vec<Case>)> {
        let (settings, plan) = match (&self.models[..], self.factors.is_empty()) {
            ([], _) => return Err(invalid!("there is no model to compare")),
            ([only], true) => obvious(only)?,
            _ => combinations(self.factors.clone(), self.models.len())?,
        };
        let is_several = self.models.len() > 1;
        let mut cases = Vec::new();
        for (base, levels) in
            self.models.iter().flat_map(|it| plan.iter().map(move |levels| (it, levels)))
        {
            let overrides = self
                .overrides
                .iter()
                .filter(|it| !self.factors.is_empty() && !settings.contains(&it.0));
            let mut given: Vec<_> =
                settings.iter().zip(levels).chain(overrides.map(|it| (&it.0, &it.1))).collect();
            given.sort_by_key(|entry| entry.0.is_for_one_op(base));
            let simulation = given
                .into_iter()
                .try_fold(base.clone(), |it, (setting, value)| setting.apply(it, value))?;
            let model = is_several.then(|| base.path.display().to_string());
            cases.push((model.into_iter().chain(levels.clone()).collect(), simulation));
        }
        // A mistake in the last alternative is refused before the first one runs.
        cases.iter().skip(1).try_for_each(|case: &Case| case.1.prepare().map(drop))?;
        let names =
            is_several.then_some("model").into_iter().chain(settings.iter().map(Setting::name));
        Ok((names.map(str::to_owned).collect(), cases))
    }
}

/// Every combination, with the first factor changing slowest.
fn combinations(factors: Vec<Factor>, models: usize) -> Result<Plan> {
    if factors.iter().fold(models, |runs: usize, factor| runs.saturating_mul(factor.1.len()))
        > MAX_RUNS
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
    let prepared = base.prepare()?;
    let lowered = prepared.lower(&base.host)?;
    let profile = prepared.profile(&lowered, &base.host)?;
    let factors = costliest::alternatives(base, &prepared, &lowered, &profile)?;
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
