//! Running the commands that lessons show, without the command line. A test holds that typing them
//! prints the same.

use super::page::Block;
use crate::error::{Result, invalid};
use crate::model::settings::{Arity, Key, Setting};
use crate::profile::By;
use crate::report::summary;
use crate::simulation::{Simulation, Values};
use crate::tune::Sweep;

/// The options that follow a command's file.
#[derive(Default)]
pub(super) struct Options {
    /// The settings, with one list for each thing that they set. A comparison gives some several values.
    factors: Vec<Vec<Setting>>,
    steps: bool,
    cost_only: bool,
    by: Option<By>,
}

impl Options {
    pub(super) fn parse(words: &[&str]) -> Result<Self> {
        let mut options = Self::default();
        let mut words = words.iter().copied();
        while let Some(word) = words.next() {
            let mut value = || words.next().ok_or_else(|| invalid!("{word} needs a value"));
            match word {
                "--steps" => options.steps = true,
                "--cost-only" => options.cost_only = true,
                "--by" => options.by = Some(value()?.parse()?),
                _ => {
                    let key = Key::named(word.trim_start_matches("--"))?;
                    let text = if key.arity() == Arity::Flag { "on" } else { value()? };
                    options.add(key.parse(text)?);
                }
            }
        }
        Ok(options)
    }

    fn add(&mut self, setting: Setting) {
        match self.factors.iter_mut().find(|factor| factor[0].slot() == setting.slot()) {
            Some(factor) => factor.push(setting),
            None => self.factors.push(vec![setting]),
        }
    }

    fn first_run(&self) -> impl Iterator<Item = Setting> {
        self.factors.iter().map(|factor| factor[0].clone())
    }

    /// Gives the first run's settings as [`Simulation::set`] takes them.
    pub(super) fn pairs(&self) -> Vec<[String; 2]> {
        let pair = |setting: Setting| [setting.key().option().to_owned(), setting.to_string()];
        self.first_run().map(pair).collect()
    }

    pub(super) fn applied_to(&self, simulation: &Simulation) -> Simulation {
        simulation.clone().with_all(self.first_run())
    }

    fn run(&self, simulation: &Simulation, file: &str) -> Result<String> {
        let simulation = self.applied_to(simulation);
        if self.steps {
            // The command goes on to print the profile, which would bury the steps.
            return simulation.steps();
        }
        let values = if self.cost_only { Values::Never } else { Values::Always };
        let (mut run, _) = simulation.observed(values, false)?;
        run.profile.groups = self.by.map(|by| run.profile.grouped(by));
        Ok(summary::text(file, &run.profile, &run.outputs))
    }

    fn explain(&self, simulation: &Simulation, name: &str) -> Result<String> {
        Ok(self.applied_to(simulation).explain(name)?.to_string())
    }

    fn compare(&self, simulation: &Simulation) -> Result<String> {
        let mut sweep = Sweep::new([self.applied_to(simulation)]);
        sweep.factors = self.factors.iter().filter(|factor| factor.len() > 1).cloned().collect();
        Ok(sweep.run()?.to_string())
    }
}

/// Runs a command on a lesson's scenario, which is given both as text and loaded.
pub(super) fn demonstrate(typed: &str, scenario: &str, simulation: &Simulation) -> Result<Block> {
    let block = |options: &Options, output| Block::Command {
        command: typed.to_owned(),
        options: options.pairs(),
        output,
    };
    let words: Vec<&str> = typed.split(' ').collect();
    match &words[..] {
        ["ipusim", "learn", _, "--scenario"] => Ok(block(&Options::default(), scenario.to_owned())),
        ["ipusim", "run", file, rest @ ..] => {
            let options = Options::parse(rest)?;
            Ok(block(&options, options.run(simulation, file)?))
        }
        ["ipusim", "explain", _, name, rest @ ..] => {
            let options = Options::parse(rest)?;
            Ok(block(&options, options.explain(simulation, name)?))
        }
        ["ipusim", "compare", _, rest @ ..] => {
            let options = Options::parse(rest)?;
            Ok(block(&options, options.compare(simulation)?))
        }
        _ => Err(invalid!("a lesson cannot run `{typed}`")),
    }
}
