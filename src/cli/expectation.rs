//! Outputs against the values that they were expected to have.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{Error, Result};
use crate::model::arrays::{named_as, read_all};
use crate::model::settings::Given;
use crate::names::suggest;
use crate::report::format::{count, counted, element, wrapped};
use crate::tensor::{Array, DType, shape};

pub(super) struct Expectation {
    arrays: BTreeMap<String, Given>,
    relative: f64,
    absolute: f64,
}

impl Expectation {
    /// As in NumPy, a float may differ by `absolute + relative·|expected|`. Other types must be equal.
    /// `outputs` are the file's own, by which ONNX's test folders number theirs.
    pub(super) fn load(
        path: &Path,
        outputs: &[String],
        relative: f64,
        absolute: f64,
    ) -> Result<Self> {
        let arrays = named_as(
            read_all(path)?,
            path,
            "output",
            &outputs.iter().map(String::as_str).collect::<Vec<_>>(),
        )?;
        if arrays.is_empty() {
            return Err(Error::malformed(path, "it holds no arrays to compare the outputs with"));
        }
        Ok(Self { arrays, relative, absolute })
    }

    /// Whether all match, and a line for each that does not.
    pub(super) fn check(&self, outputs: &[(String, Array)]) -> Result<(bool, String)> {
        let mut lines = String::new();
        let by_name: BTreeMap<_, _> = outputs.iter().map(|(name, array)| (name, array)).collect();
        let names: Vec<_> = outputs.iter().map(|output| output.0.as_str()).collect();
        for (name, expected) in &self.arrays {
            let Some(output) = by_name.get(name) else {
                let hint = suggest(name, names);
                let file = expected.file.as_deref().unwrap_or(Path::new(name));
                return Err(Error::malformed(file, format!("there is no output `{name}`; {hint}")));
            };
            if let Some(difference) = self.difference(output, &expected.array) {
                lines += &wrapped(&format!("Output `{name}` differs: {difference}."), "  ");
            }
        }
        if lines.is_empty() {
            let unchecked = match outputs.len() - self.arrays.len() {
                0 => String::new(),
                more => format!(" ({more} more had nothing to be compared with)"),
            };
            return Ok((
                true,
                format!("As expected: {}{unchecked}.\n", counted(self.arrays.len(), "output")),
            ));
        }
        Ok((false, lines))
    }

    fn difference(&self, output: &Array, expected: &Array) -> Option<String> {
        let dtype = output.dtype();
        if output.shape() != expected.shape() || dtype.is_float() != expected.dtype().is_float() {
            return Some(format!("it is {}, not {}", output.kind(), expected.kind()));
        }
        let got = output.numbers::<f64>();
        let want = expected.numbers::<f64>();
        let wrong: Vec<usize> = if dtype.is_float() {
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
            _ if dtype.is_float() => format!("{:?}", values[worst] as f32),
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
