//! What the options ask to have done with the results of a run.

use std::path::{Path, PathBuf};

use super::options::Options;
use super::{Status, output};
use crate::error::{Error, Result};
use crate::files::{has_extension, is_same_file, write_whole};
use crate::lower::Simulation;
use crate::model::arrays;
use crate::profile::Profile;
use crate::report::expectation::Expectation;
use crate::report::html::{self, Labelled};
use crate::report::trace;
use crate::tensor::Array;

/// What `--expect` found.
pub(super) struct Verdict {
    pub(super) status: Status,
    pub(super) text: String,
}

impl Options {
    /// Refuses files that cannot or must not be written, before anything runs.
    pub(super) fn check_destinations(&self) -> Result<()> {
        let written: Vec<&PathBuf> =
            [&self.save, &self.html, &self.trace].into_iter().flatten().collect();
        for (index, path) in written.iter().enumerate() {
            check_folder(path)?;
            if is_same_file(path, &self.file) || written[..index].contains(path) {
                return Err(Error::malformed(
                    path.as_path(),
                    "this file is already in use; write to another",
                ));
            }
        }
        if let Some(path) = self.save.as_ref().filter(|path| has_extension(path, "npy")) {
            return Err(Error::malformed(path.as_path(), "--save writes an archive; name it .npz"));
        }
        Ok(())
    }

    pub(super) fn expectation(&self) -> Result<Option<Expectation>> {
        self.expect.as_ref().map(|path| Expectation::load(path, self.rtol, self.atol)).transpose()
    }

    /// Saves the outputs and compares them, as asked.
    pub(super) fn use_outputs(
        &self,
        outputs: &[(String, Array)],
        expectation: Option<&Expectation>,
    ) -> Result<Verdict> {
        self.save.iter().try_for_each(|path| arrays::write_npz(path, outputs))?;
        let (is_met, text) =
            expectation.map_or(Ok((true, String::new())), |expected| expected.check(outputs))?;
        Ok(Verdict { status: if is_met { Status::Done } else { Status::Failed }, text })
    }

    /// Writes the page and the trace, if either is asked for. Each run has a label, its simulation and
    /// the profile that it gave.
    pub(super) fn write_reports(&self, runs: &[(String, &Simulation, &Profile)]) -> Result<()> {
        if self.html.is_none() && self.trace.is_none() {
            return Ok(());
        }
        let details = runs.iter().map(|run| run.1.detail(run.2)).collect::<Result<Vec<_>>>()?;
        let runs: Vec<Labelled<'_>> = runs
            .iter()
            .zip(&details)
            .map(|(run, detail)| Labelled { label: run.0.clone(), profile: run.2, detail })
            .collect();
        self.html
            .iter()
            .try_for_each(|path| write_whole(path, html::page(&self.title(), &runs).as_bytes()))?;
        self.trace.iter().try_for_each(|path| write_whole(path, trace::json(&runs).as_bytes()))
    }

    /// Text for the user that must not get into a JSON document.
    pub(super) fn remark(&self, text: &str) -> Result<()> {
        match text {
            "" => {}
            _ if self.json => output::warn(text),
            _ => output::print(&format!("\n{text}"))?,
        }
        Ok(())
    }
}

/// Refuses a file in a folder that is not there, before a long run and not after it.
pub(super) fn check_folder(path: &Path) -> Result<()> {
    match path.parent().filter(|folder| *folder != Path::new("") && !folder.is_dir()) {
        Some(folder) => {
            Err(Error::malformed(path, format!("there is no folder {}", folder.display())))
        }
        None => Ok(()),
    }
}
