//! Simulations that differ in some settings.

use std::path::Path;

use super::costliest::{self, Factor};
use crate::error::{Result, ensure, invalid, within_limit};
use crate::model::settings::{Arity, Key, Setting};
use crate::simulation::{Simulation, Values};

const MAX_RUNS: usize = 1000;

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
    pub(crate) overrides: Vec<Setting>,
}

/// One simulation of a sweep.
pub(crate) struct Case {
    /// Its value of each thing that varies.
    pub(crate) levels: Vec<String>,
    pub(crate) simulation: Simulation,
}

impl Sweep {
    /// Each with the settings that do not vary.
    pub fn new(models: impl IntoIterator<Item = Simulation>) -> Self {
        Self { models: models.into_iter().collect(), factors: Vec::new(), overrides: Vec::new() }
    }

    /// Gives an option these values in turn, each as [`Simulation::set`] takes it. It refuses `threads`,
    /// and those that add up: `place`, `trainable`, `freeze`, `grad` and `output`.
    pub fn vary(
        mut self,
        option: &str,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        ensure!(
            option != "threads" && Key::named(option)?.arity() != Arity::List,
            "--{option} cannot be varied"
        );
        let key = Key::named(option)?;
        let settings: Vec<_> =
            values.into_iter().map(|value| key.parse(value.as_ref())).collect::<Result<_>>()?;
        ensure!(!settings.is_empty(), "--{option} has no values to try");
        for setting in settings {
            match self.factors.iter_mut().find(|factor| factor[0].slot() == setting.slot()) {
                Some(factor) => factor.push(setting),
                None => self.factors.push(vec![setting]),
            }
        }
        Ok(self)
    }

    /// The files that its runs read: those not to write results over.
    pub fn files(&self) -> Vec<&Path> {
        let varied = self.factors.iter().flatten().filter_map(Setting::file);
        self.models.iter().flat_map(Simulation::files).chain(varied).collect()
    }

    /// The names of what varies, and the simulations.
    pub(crate) fn cases(&self) -> Result<(Vec<String>, Vec<Case>)> {
        let runs = match &self.models[..] {
            [] => return Err(invalid!("there is no model to compare")),
            [only] if self.factors.is_empty() => one_change_at_a_time(only)?,
            _ => self.combinations()?,
        };
        let slots: Vec<_> = runs[0].iter().map(Setting::slot).collect();
        let mut overrides = self.overrides.clone();
        overrides.retain(|setting| !self.factors.is_empty() && !slots.contains(&setting.slot()));
        let mut cases = Vec::new();
        for model in &self.models {
            for settings in &runs {
                let mut levels: Vec<_> = settings.iter().map(Setting::text).collect();
                if self.models.len() > 1 {
                    levels.insert(0, model.path.display().to_string());
                }
                let simulation = model.clone().with_all(settings.iter().chain(&overrides).cloned());
                cases.push(Case { levels, simulation });
            }
        }
        // A mistake in the last alternative is refused before the first one runs.
        for case in &cases[1..] {
            case.simulation.prepare()?;
        }
        let mut names: Vec<_> = slots.iter().map(|slot| slot.title().to_owned()).collect();
        if self.models.len() > 1 {
            names.insert(0, "model".to_owned());
        }
        Ok((names, cases))
    }

    /// The settings of each run, with the first factor changing slowest.
    fn combinations(&self) -> Result<Vec<Vec<Setting>>> {
        within_limit!(
            self.factors.iter().map(Vec::len).fold(self.models.len(), usize::saturating_mul)
                <= MAX_RUNS,
            "that is over the limit of {MAX_RUNS} combinations; give fewer alternatives"
        );
        let mut runs = vec![Vec::new()];
        for factor in &self.factors {
            let mut longer = Vec::new();
            for run in &runs {
                longer.extend(
                    factor.iter().map(|setting| [run, std::slice::from_ref(setting)].concat()),
                );
            }
            runs = longer;
        }
        Ok(runs)
    }
}

/// The file as it stands, and then each change to what costs most in it.
fn one_change_at_a_time(model: &Simulation) -> Result<Vec<Vec<Setting>>> {
    let prepared = model.prepare()?;
    let lowered = prepared.lower(&model.host)?;
    let profile = prepared.run(&lowered, Values::IfNeeded, &model.host)?.profile;
    let factors = costliest::factors(&prepared, &lowered, &profile)?;
    let as_it_stands: Vec<_> = factors.iter().map(|factor| factor[0].clone()).collect();
    let mut runs = vec![as_it_stands.clone()];
    for (index, factor) in factors.into_iter().enumerate() {
        for setting in factor.into_iter().skip(1) {
            let mut run = as_it_stands.clone();
            run[index] = setting;
            runs.push(run);
        }
    }
    Ok(runs)
}
