//! What the options ask to have done with the results of a run.

use std::path::{Path, PathBuf};

use super::invocation::Invocation;
use super::options::Options;
use super::{interrupt, output};
use crate::answers::{Expectation, OutputCheck, Report};
use crate::engine::Run;
use crate::error::Result;
use crate::files::check_destinations;
use crate::model::settings::Setting;
use crate::model::{arrays, scenario};
use crate::simulation::{Simulation, Values};

const NOTHING_EXPECTED: OutputCheck = OutputCheck { passed: true, text: String::new() };

impl Options {
    /// Refuses, before anything runs, to write where there is no folder or over a file of the run's own.
    pub(super) fn check_destinations(
        &self,
        simulation: &Simulation,
        also: Option<&Path>,
    ) -> Result<()> {
        let settings = self.settings.parse()?;
        let mut arrays: Vec<_> = self.input.iter().map(|(_, file)| PathBuf::from(file)).collect();
        for given in self.inputs.iter().chain(&self.expect) {
            arrays.extend(arrays::files_of(given)?);
        }
        let mut in_use = simulation.files();
        in_use.extend(
            arrays.iter().map(PathBuf::as_path).chain(settings.iter().filter_map(Setting::file)),
        );
        let own = [&self.save, &self.html, &self.trace].into_iter().flatten().map(PathBuf::as_path);
        let destinations: Vec<_> = own.chain(also).collect();
        check_destinations(&destinations, &in_use)?;
        for path in destinations {
            output::make_way_for(path);
        }
        if self.json {
            output::keep_for("--json")?;
        }
        self.save.as_deref().map_or(Ok(()), Run::check_archive_name)
    }

    /// Refuses, before a search, a scenario that could not be written after it.
    pub(super) fn check_scenario_destination(
        &self,
        simulation: &Simulation,
        out: Option<&Path>,
    ) -> Result<()> {
        let Some(out) = out else { return Ok(()) };
        self.check_destinations(simulation, Some(out))?;
        scenario::check_destination(out, &simulation.graph)
    }

    pub(super) fn expectation(&self, simulation: &Simulation) -> Result<Option<Expectation>> {
        let Some(path) = &self.expect else { return Ok(None) };
        Expectation::load(path, simulation)?.tolerances(self.rtol, self.atol).map(Some)
    }

    /// Saves a run's outputs and compares them, as asked.
    pub(super) fn use_outputs(
        &self,
        run: &Run,
        expectation: Option<&Expectation>,
    ) -> Result<OutputCheck> {
        if let Some(path) = &self.save {
            run.save(path)?;
        }
        let Some(expectation) = expectation else { return Ok(NOTHING_EXPECTED) };
        expectation.check(run)
    }

    /// Does the same for the result of a search, which is run only if its outputs are wanted.
    pub(super) fn use_outputs_of(
        &self,
        found: &Simulation,
        expectation: Option<&Expectation>,
    ) -> Result<OutputCheck> {
        if (self.save.is_none() && expectation.is_none()) || interrupt::has_come() {
            return Ok(NOTHING_EXPECTED);
        }
        self.use_outputs(&found.run()?, expectation)
    }

    pub(super) fn wants_reports(&self) -> bool {
        self.html.is_some() || self.trace.is_some()
    }

    /// Writes the page and the trace, if either is asked for.
    pub(super) fn write_reports(
        &self,
        invocation: &Invocation<'_>,
        report: impl FnOnce() -> Result<Report>,
    ) -> Result<()> {
        if !self.wants_reports() || interrupt::has_come() {
            return Ok(());
        }
        let report = report()?.command(&invocation.text());
        if let Some(path) = &self.trace {
            report.save_trace(path)?;
        }
        if let Some(path) = &self.html {
            let report = report.advised()?;
            if !interrupt::has_come() {
                report.save_html(path)?;
            }
        }
        Ok(())
    }

    pub(super) fn values(&self) -> Values {
        if self.cost_only { Values::Never } else { Values::Always }
    }

    /// Prints text for the user that must not get into a JSON document.
    pub(super) fn remark(&self, text: &str) -> Result<()> {
        match text {
            "" => {}
            _ if self.json => output::warn(text),
            _ => output::print(&format!("\n{text}"))?,
        }
        Ok(())
    }
}
