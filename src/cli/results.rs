//! What the options ask to have done with the results of a run.

use std::path::{Path, PathBuf};

use super::expectation::Expectation;
use super::options::Options;
use super::{Status, output};
use crate::answers::Report;
use crate::error::{Result, invalid};
use crate::files::{has_extension, is_same_file, write_whole};
use crate::model::arrays;
use crate::model::settings::TargetChoice;
use crate::simulation::{Simulation, Values};
use crate::tensor::{Array, Layout};

/// What `--expect` found.
pub(super) struct Verdict {
    pub(super) status: Status,
    pub(super) text: String,
}

impl Options {
    /// Refuses, before anything runs, to write where there is no folder or over a file of the run's own.
    pub(super) fn check_destinations(
        &self,
        simulation: &Simulation,
        also: Option<&Path>,
    ) -> Result<()> {
        let mut in_use = simulation.graph.files.clone();
        in_use.extend(self.input.iter().map(|(_, file)| PathBuf::from(file)));
        let layouts = self.layout.iter().filter_map(|it| it.1.parse::<Layout>().ok());
        in_use.extend(layouts.filter_map(|layout| layout.file().map(Path::to_owned)));
        for typed in &self.target {
            in_use.extend(TargetChoice::parse(typed, "".as_ref()).file().map(Path::to_owned));
        }
        for given in self.inputs.iter().chain(&self.expect) {
            in_use.extend(arrays::files_of(given)?);
        }
        for path in [&self.save, &self.html, &self.trace]
            .into_iter()
            .flatten()
            .map(PathBuf::as_path)
            .chain(also)
        {
            if let Some(folder) = path.parent().filter(|folder| !folder.join(".").is_dir()) {
                return Err(invalid!("there is no folder {}", folder.display()).at(path));
            }
            if in_use.iter().any(|file| is_same_file(path, file)) {
                return Err(invalid!("this run already uses that file; write to another").at(path));
            }
            in_use.push(path.to_owned());
            output::make_way_for(path);
        }
        if self.json {
            output::keep_for("--json")?;
        }
        match self.save.as_ref().filter(|path| has_extension(path, "npy")) {
            Some(path) => Err(invalid!("--save writes an archive; name it .npz").at(path)),
            None => Ok(()),
        }
    }

    pub(super) fn expectation(&self, simulation: &Simulation) -> Result<Option<Expectation>> {
        self.expect
            .as_ref()
            .map(|path| Expectation::load(path, &simulation.graph.outputs, self.rtol, self.atol))
            .transpose()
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

    pub(super) fn wants_reports(&self) -> bool {
        self.html.is_some() || self.trace.is_some()
    }

    /// Writes the page and the trace, if either is asked for.
    pub(super) fn write_reports(&self, report: impl FnOnce() -> Result<Report>) -> Result<()> {
        let Some(report) = self.wants_reports().then(report).transpose()? else { return Ok(()) };
        self.trace.iter().try_for_each(|path| write_whole(path, report.trace().as_bytes()))?;
        let Some(path) = &self.html else { return Ok(()) };
        write_whole(path, report.advised()?.html().as_bytes())
    }

    pub(super) fn values(&self) -> Values {
        if self.cost_only { Values::Never } else { Values::Always }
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
