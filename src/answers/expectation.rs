//! Outputs against the values that they were expected to have.

use std::collections::BTreeMap;
use std::path::Path;

use crate::engine::Run;
use crate::error::{Result, ensure, invalid};
use crate::model::arrays::{named_as, read_all};
use crate::model::settings::Given;
use crate::names::suggest;
use crate::report::format::{count, counted, element, wrapped};
use crate::simulation::Simulation;
use crate::tensor::{Array, DType, shape};

/// The values that a run's outputs should have, as `--expect` takes them. Floats need only be close, and
/// other types must be equal.
///
/// ```
/// use ipusim::{Expectation, Simulation};
///
/// let mean = Simulation::load("examples/mean.toml")?.tiles(64);
/// let run = mean.run()?;
/// let same = Expectation::new([("means", run.output("means")?.clone())])?;
/// assert!(same.differences(&run)?.is_empty());
/// assert_eq!(same.tolerances(0.0, 0.0)?.differences(&mean.seed(1).run()?)?.len(), 1);
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Expectation {
    arrays: BTreeMap<String, Given>,
    relative: f64,
    absolute: f64,
}

/// The result of comparing a run's outputs with an [`Expectation`].
pub(crate) struct OutputCheck {
    pub(crate) passed: bool,
    /// These lines say that all outputs match, or which do not.
    pub(crate) text: String,
}

impl Expectation {
    /// The default relative tolerance.
    pub const RELATIVE: f64 = 1e-4;
    /// The default absolute tolerance.
    pub const ABSOLUTE: f64 = 1e-5;

    /// Expects these values of the outputs with these names.
    pub fn new<'a>(outputs: impl IntoIterator<Item = (&'a str, Array)>) -> Result<Self> {
        let named = |(name, array): (&str, Array)| (name.to_owned(), Given { array, file: None });
        Self::of(outputs.into_iter().map(named).collect())
    }

    /// Reads an `.npz` file, a folder of `.npy`, `.npz` and `.pb` files, or one of ONNX's test folders,
    /// which number the outputs of the simulation's model.
    pub fn load(path: impl AsRef<Path>, simulation: &Simulation) -> Result<Self> {
        let path = path.as_ref();
        let outputs: Vec<_> = simulation.graph.outputs.iter().map(String::as_str).collect();
        Self::of(named_as(read_all(path)?, path, "output", &outputs)?)
            .map_err(|error| error.read_from(path))
    }

    fn of(arrays: BTreeMap<String, Given>) -> Result<Self> {
        ensure!(!arrays.is_empty(), "it holds no arrays to compare the outputs with");
        Ok(Self { arrays, relative: Self::RELATIVE, absolute: Self::ABSOLUTE })
    }

    /// As in NumPy, a float may differ by `absolute + relative * expected.abs()`.
    pub fn tolerances(self, relative: f64, absolute: f64) -> Result<Self> {
        ensure!(relative >= 0.0 && absolute >= 0.0, "a tolerance must be a number from 0 up");
        Ok(Self { relative, absolute, ..self })
    }

    /// Lists the files that it was read from, so that no result is written over them.
    pub fn files(&self) -> Vec<&Path> {
        self.arrays.values().filter_map(|given| given.file.as_deref()).collect()
    }

    /// Gives a sentence for each output that differs. It is an error to expect one that the run lacks.
    pub fn differences(&self, run: &Run) -> Result<Vec<String>> {
        let outputs: BTreeMap<_, _> = run.outputs().collect();
        let mut sentences = Vec::new();
        for (name, expected) in &self.arrays {
            let Some(output) = outputs.get(name.as_str()) else {
                let hint = suggest(name, run.outputs().map(|(name, _)| name));
                let error = invalid!("there is no output `{name}`; {hint}");
                return Err(match &expected.file {
                    Some(file) => error.read_from(file),
                    None => error,
                });
            };
            if let Some(difference) = self.difference(output, &expected.array) {
                sentences.push(format!("Output `{name}` differs: {difference}."));
            }
        }
        Ok(sentences)
    }

    /// Compares a run's outputs with the expected values, and words the result.
    pub(crate) fn check(&self, run: &Run) -> Result<OutputCheck> {
        let differences = self.differences(run)?;
        if !differences.is_empty() {
            let text = differences.iter().map(|sentence| wrapped(sentence, "  ")).collect();
            return Ok(OutputCheck { passed: false, text });
        }
        let unchecked = match run.outputs.len() - self.arrays.len() {
            0 => String::new(),
            more => format!(" ({more} more had nothing to be compared with)"),
        };
        let text = format!("As expected: {}{unchecked}.\n", counted(self.arrays.len(), "output"));
        Ok(OutputCheck { passed: true, text })
    }

    fn difference(&self, output: &Array, expected: &Array) -> Option<String> {
        let dtype = output.dtype();
        // Whole numbers may stand for floats, but no tolerance can make floats stand for integers.
        if output.shape() != expected.shape()
            || (expected.dtype().has_fractions() && !dtype.has_fractions())
        {
            return Some(format!("it is {}, not {}", output.kind(), expected.kind()));
        }
        let got = output.numbers::<f64>();
        let want = expected.numbers::<f64>();
        let wrong: Vec<usize> = if dtype.has_fractions() {
            let is_close = |a: f64, b: f64| {
                a == b
                    || (a.is_nan() && b.is_nan())
                    || (b.is_finite() && (a - b).abs() <= self.absolute + self.relative * b.abs())
            };
            (0..got.len()).filter(|&at| !is_close(got[at], want[at])).collect()
        } else {
            let got = output.integers();
            let want = expected.integers();
            (0..got.len()).filter(|&at| got[at] != want[at]).collect()
        };
        let gap = |at: usize| (got[at] - want[at]).abs();
        let worst = wrong.iter().copied().max_by(|&a, &b| gap(a).total_cmp(&gap(b)))?;
        let exact = |array: &Array, values: &[f64]| match dtype {
            DType::F64 => format!("{:?}", values[worst]),
            _ if dtype.has_fractions() => format!("{:?}", values[worst] as f32),
            _ if dtype.is_integer() => array.integers()[worst].to_string(),
            _ => element(values[worst], dtype),
        };
        Some(format!(
            "{} of {} values, by up to {} at {:?} ({}, not {})",
            count(wrong.len()),
            count(got.len()),
            element(gap(worst), DType::F64),
            shape::coordinates(worst, output.shape()),
            exact(output, &got),
            exact(expected, &want),
        ))
    }
}
