//! The options that the simulating commands share.

use std::path::{Path, PathBuf};

use clap::Args;

use super::interrupt::INTERRUPT;
use super::progress::ProgressLine;
use super::settings::TypedSettings;
use crate::answers::Expectation;
use crate::error::{Result, ensure, invalid};
use crate::model::settings::{Arity, Key, Setting};
use crate::simulation::Simulation;
use crate::threads::MAX_THREADS;
use crate::tune::Factor;

#[derive(Args)]
pub(super) struct Options {
    /// An ONNX model, or a scenario (.toml)
    pub(super) file: PathBuf,

    #[command(flatten)]
    pub(super) settings: TypedSettings,

    /// An input's values, from a .npy or ONNX .pb file
    #[arg(long, value_name = "NAME=FILE", value_parser = assignment, help_heading = "Values")]
    pub(super) input: Vec<(String, String)>,
    /// Inputs' values, from an .npz file, a folder of NAME.npy, or one of ONNX's test_data_set_N folders
    #[arg(long, value_name = "DIR|FILE.npz", help_heading = "Values")]
    pub(super) inputs: Option<PathBuf>,
    /// Work out the same costs without any values
    #[arg(long, conflicts_with_all = ["save", "expect"], help_heading = "Values")]
    pub(super) cost_only: bool,
    /// Write the outputs
    #[arg(long, value_name = "FILE.npz", help_heading = "Values")]
    pub(super) save: Option<PathBuf>,
    /// Compare the outputs with these, and exit with 1 if any differs
    #[arg(long, value_name = "DIR|FILE.npz", help_heading = "Values")]
    pub(super) expect: Option<PathBuf>,
    /// The relative tolerance of --expect
    #[arg(long, default_value_t = Expectation::RELATIVE, requires = "expect", value_parser = tolerance, help_heading = "Values")]
    pub(super) rtol: f64,
    /// The absolute tolerance of --expect
    #[arg(long, default_value_t = Expectation::ABSOLUTE, requires = "expect", value_parser = tolerance, help_heading = "Values")]
    pub(super) atol: f64,

    /// Print one JSON document and nothing else
    #[arg(long, help_heading = "Output")]
    pub(super) json: bool,
    /// Write a report: one page that needs no network
    #[arg(long, value_name = "FILE.html", help_heading = "Output")]
    pub(super) html: Option<PathBuf>,
    /// Write a Chrome trace, to open in Perfetto
    #[arg(long, value_name = "FILE.json", help_heading = "Output")]
    pub(super) trace: Option<PathBuf>,
    /// Host threads [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS as i64), help_heading = "Output")]
    threads: Option<u16>,
}

fn assignment(typed: &str) -> Result<(String, String)> {
    let (name, value) = typed.rsplit_once('=').ok_or_else(|| invalid!("expected NAME=VALUE"))?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

fn tolerance(typed: &str) -> Result<f64> {
    typed
        .parse()
        .ok()
        .filter(|&value| value >= 0.0)
        .ok_or_else(|| invalid!("expected a number from 0 up"))
}

impl Options {
    /// Loads the file with its inputs and with every setting that has one value. It also gives the
    /// settings that have several.
    pub(super) fn load_common(
        &self,
        file: &Path,
        progress: &ProgressLine,
    ) -> Result<(Simulation, Vec<Factor>)> {
        let settings = self.settings.parse()?;
        let mut simulation = Simulation::load(file)?;
        self.check_destinations(&simulation, None)?;
        simulation.host.progress = Some(progress.reporter());
        simulation.host.interrupt = Some(&INTERRUPT);
        if let Some(threads) = self.threads {
            simulation = simulation.threads(threads.into());
        }
        if let Some(inputs) = &self.inputs {
            simulation = simulation.input_files(inputs)?;
        }
        for (index, (name, file)) in self.input.iter().enumerate() {
            let is_first = self.input[..index].iter().all(|(other, _)| other != name);
            ensure!(is_first, "--input is given twice for `{name}`");
            simulation = simulation.input_file(name, file)?;
        }

        let own = simulation.settings();
        let has = |key: Key| {
            settings.iter().any(|setting| setting.key() == key) || !own.of_key(key).is_empty()
        };
        ensure!(
            !settings.contains(&Setting::Shard(false)) || !has(Key::Pipeline) || has(Key::Place),
            "--pipeline cuts the ops into stages, so --shard cannot be off; give the stages with --place"
        );

        let mut factors: Vec<Factor> = Vec::new();
        for setting in settings {
            let arity = setting.key().arity();
            match factors
                .iter_mut()
                .find(|factor| factor[0].competes_with(&setting, &simulation.graph))
            {
                Some(factor) if arity == Arity::Flag && factor.contains(&setting) => {}
                Some(factor) if arity != Arity::List => factor.push(setting),
                _ => factors.push(vec![setting]),
            }
        }
        let (fixed, varied): (Vec<_>, Vec<_>) =
            factors.into_iter().partition(|factor| factor.len() == 1);
        Ok((simulation.with_all(fixed.into_iter().flatten()), varied))
    }

    /// Loads the file for the commands that take one value for each setting.
    pub(super) fn load(&self, progress: &ProgressLine) -> Result<Simulation> {
        let (simulation, varied) = self.load_common(&self.file, progress)?;
        let Some(factor) = varied.first() else { return Ok(simulation) };
        Err(invalid!(
            "--{} gives `{}` several values ({}); `ipusim compare` runs alternatives",
            factor[0].key().option(),
            factor[0].slot().title(),
            factor.iter().map(Setting::text).collect::<Vec<_>>().join(", ")
        ))
    }

    pub(super) fn title(&self) -> String {
        self.file.display().to_string()
    }
}
