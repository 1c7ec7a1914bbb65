//! The page and the trace of some runs.

use crate::error::Result;
use crate::profile::Profile;
use crate::profile::detail::Detail;
use crate::report::comparison::Comparison;
use crate::report::html::{self, Labelled};
use crate::report::schedule::samples::Ranking;
use crate::report::{summary, trace};
use crate::simulation::{Simulation, Values};
use crate::tune::Tuning;

/// Runs to draw side by side, as one offline page or as a trace for Perfetto.
///
/// ```
/// let sort = ipusim::Simulation::load("examples/sort.toml")?.tiles(64);
/// let report = ipusim::Report::new("Two sorts").with("ours", &sort)?.with("theirs", &sort.vendor(true))?;
/// assert!(report.html().contains("theirs") && report.trace().contains("traceEvents"));
/// # Ok::<(), ipusim::Error>(())
/// ```
#[must_use]
pub struct Report {
    title: String,
    runs: Vec<(String, Simulation, Profile, Detail)>,
    tuning: Option<Box<Tuning>>,
}

impl std::fmt::Debug for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Report({}, {} runs)", self.title, self.runs.len())
    }
}

impl Report {
    /// With no runs yet.
    pub fn new(title: &str) -> Self {
        Self { title: title.to_owned(), runs: Vec::new(), tuning: None }
    }

    /// Costs a simulation, and adds it under this label.
    pub fn with(self, label: &str, simulation: &Simulation) -> Result<Self> {
        let (run, detail) = simulation.observed(Values::IfNeeded, true)?;
        Ok(self.with_observed(label, simulation, run.profile, detail))
    }

    pub(crate) fn with_observed(
        mut self,
        label: &str,
        simulation: &Simulation,
        profile: Profile,
        detail: Option<Detail>,
    ) -> Self {
        self.runs.extend(detail.map(|it| (label.to_owned(), simulation.clone(), profile, it)));
        self
    }

    /// With [advice](Simulation::advise) on the best run, which takes more costings. A search's result gets none.
    pub fn advised(mut self) -> Result<Self> {
        let ranking = Ranking::of(self.runs.iter().map(|run| &run.2));
        let best =
            self.runs.iter_mut().rev().max_by_key(|run| (run.2.memory.fits, ranking.merit(&run.2)));
        if let Some((_, simulation, profile, _)) =
            best.filter(|run| run.2.advice.is_none() && self.tuning.is_none())
        {
            profile.advice = Some(simulation.advise()?);
        }
        Ok(self)
    }

    fn labelled(&self) -> Vec<Labelled<'_>> {
        let runs = self.runs.iter();
        runs.map(|(label, _, profile, detail)| Labelled { label: label.clone(), profile, detail })
            .collect()
    }

    /// The page, which needs no network.
    #[must_use]
    pub fn html(&self) -> String {
        html::page(&self.title, &self.labelled(), self.tuning.as_deref())
    }

    /// A Chrome trace.
    #[must_use]
    pub fn trace(&self) -> String {
        trace::json(&self.labelled())
    }
}

impl Comparison {
    /// Of all its runs.
    pub fn report(&self) -> Result<Report> {
        let mut runs = self.simulations.iter().enumerate();
        runs.try_fold(Report::new(&self.title), |report, (nth, it)| {
            report.with(&self.label(nth), it)
        })
    }
}

impl Tuning {
    /// Of the runs before and after, with what changed.
    pub fn report(&self) -> Result<Report> {
        let report =
            Report::new(&self.given.path.display().to_string()).with("before", &self.given)?;
        let (_, detail) = self.tuned.observed(Values::Never, true)?;
        let report = report.with_observed("after", &self.tuned, self.credited(), detail);
        Ok(Report { tuning: Some(Box::new(self.clone())), ..report })
    }
}

impl Profile {
    /// The text of `ipusim run`, under this title.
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
