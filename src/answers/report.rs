//! The page and the trace of some runs.

use crate::error::Result;
use crate::profile::Profile;
use crate::profile::detail::Detail;
use crate::report::comparison::Comparison;
use crate::report::html::{self, LabelledRun};
use crate::report::schedule::samples::Ranking;
use crate::report::{summary, trace};
use crate::simulation::{Values, Workload};
use crate::tune::Tuning;

/// Runs to draw side by side, as one offline page or as a trace for Perfetto.
///
/// ```
/// let sort = ipusim::Simulation::load("examples/sort.toml")?.tiles(64);
/// let report = ipusim::Report::new("Two sorts").with("theirs", &sort)?.with("ours", &sort.algorithm("Sort", "merge"))?;
/// assert!(report.html().contains("theirs") && report.trace().contains("traceEvents"));
/// # Ok::<(), ipusim::Error>(())
/// ```
#[must_use]
pub struct Report {
    title: String,
    runs: Vec<ReportedRun>,
    tuning: Option<Box<Tuning>>,
}

struct ReportedRun {
    label: String,
    workload: Workload,
    profile: Profile,
    detail: Detail,
}

impl std::fmt::Debug for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Report({}, {} runs)", self.title, self.runs.len())
    }
}

impl Report {
    /// Starts a report that has no runs.
    pub fn new(title: &str) -> Self {
        Self { title: title.to_owned(), runs: Vec::new(), tuning: None }
    }

    /// Costs a simulation or a program, and adds it under this label.
    pub fn with(self, label: &str, workload: impl Into<Workload>) -> Result<Self> {
        let workload = workload.into();
        let (run, detail) = workload.observed(Values::IfNeeded, true)?;
        Ok(self.with_observed(label, workload, run.profile, detail))
    }

    /// Adds a run that has been made already, if its detail was recorded.
    pub(crate) fn with_observed(
        mut self,
        label: &str,
        workload: impl Into<Workload>,
        profile: Profile,
        detail: Option<Detail>,
    ) -> Self {
        if let Some(detail) = detail {
            let label = label.to_owned();
            self.runs.push(ReportedRun { label, workload: workload.into(), profile, detail });
        }
        self
    }

    /// Adds [advice](crate::Simulation::advise) on the best run, which takes more costings. A search's
    /// result gets none, and nor does a program that was built by hand.
    pub fn advised(mut self) -> Result<Self> {
        if self.tuning.is_some() {
            return Ok(self);
        }
        let ranking = Ranking::of(self.runs.iter().map(|run| &run.profile));
        // The search goes backwards, so that the first of equal runs wins.
        let best = self.runs.iter_mut().rev().max_by_key(|run| ranking.standing(&run.profile));
        if let Some(best) = best
            && best.profile.advice.is_none()
            && let Some(model) = best.workload.model()
        {
            best.profile.advice = Some(model.advise()?);
        }
        Ok(self)
    }

    fn labelled(&self) -> Vec<LabelledRun<'_>> {
        self.runs
            .iter()
            .map(|run| LabelledRun {
                label: &run.label,
                profile: &run.profile,
                detail: &run.detail,
            })
            .collect()
    }

    /// Renders the page, which needs no network.
    #[must_use]
    pub fn html(&self) -> String {
        html::page(&self.title, &self.labelled(), self.tuning.as_deref())
    }

    /// Renders a Chrome trace.
    #[must_use]
    pub fn trace(&self) -> String {
        trace::json(&self.labelled())
    }
}

impl Comparison {
    /// Makes a report of all its runs.
    pub fn report(&self) -> Result<Report> {
        let mut report = Report::new(&self.title);
        for run in &self.runs {
            report = report.with(&self.label(run), &run.workload)?;
        }
        Ok(report)
    }
}

impl Tuning {
    /// Makes a report of the runs before and after, with what changed.
    pub fn report(&self) -> Result<Report> {
        let report =
            Report::new(&self.given.path.display().to_string()).with("before", &self.given)?;
        let (_, detail) = self.tuned.observed(Values::Never, true)?;
        let report = report.with_observed("after", &self.tuned, self.credited(), detail);
        Ok(Report { tuning: Some(Box::new(self.clone())), ..report })
    }
}

impl Profile {
    /// Gives the text of `ipusim run`, under this title.
    ///
    /// ```
    /// let profile = ipusim::Simulation::load("examples/sort.toml")?.cost()?;
    /// assert!(profile.summary("A sort").starts_with("A sort on mk2"));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn summary(&self, title: &str) -> String {
        summary::text(title, self, &[])
    }
}
