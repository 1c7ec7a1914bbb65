//! The page and the trace of some runs.

use crate::error::Result;
use crate::profile::Profile;
use crate::profile::detail::Detail;
use crate::report::command_line::CommandLine;
use crate::report::comparison::Comparison;
use crate::report::fit::Question;
use crate::report::html::{LabelledRun, Page, Search};
use crate::report::remedies::Remedies;
use crate::report::schedule::samples::Ranking;
use crate::report::{summary, trace};
use crate::simulation::{Generation, Values, Workload};
use crate::tune::Tuning;
use crate::tune::fit::{Fastest, Fit};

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
    search: Option<Search>,
    /// What the page gives as the command that made it.
    command: Option<String>,
    /// The command that remedies are changes to.
    line: CommandLine,
}

struct ReportedRun {
    label: String,
    workload: Workload,
    profile: Profile,
    detail: Detail,
    remedies: Option<Remedies>,
}

impl std::fmt::Debug for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Report({}, {} runs)", self.title, self.runs.len())
    }
}

impl Report {
    /// Starts a report that has no runs.
    pub fn new(title: &str) -> Self {
        Self::of_command(title, CommandLine::default())
    }

    pub(crate) fn of_command(title: &str, line: CommandLine) -> Self {
        Self { title: title.to_owned(), runs: Vec::new(), search: None, command: None, line }
    }

    /// Has the page show this text, ready to copy, as the command that makes it.
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?.tiles(64);
    /// let report = ipusim::Report::new("A sort").with("sort", &sort)?;
    /// assert!(report.command("ipusim run sort.toml --tiles 64").html().contains("--tiles 64"));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn command(self, text: &str) -> Self {
        Self { command: Some(text.to_owned()), ..self }
    }

    /// Costs a simulation or a program, and adds it under this label.
    pub fn with(self, label: &str, workload: impl Into<Workload>) -> Result<Self> {
        let workload = workload.into();
        let (run, detail) = workload.observed(Values::IfNeeded, true)?;
        self.with_observed(label, workload, run.profile, detail)
    }

    /// Adds a run that has been made already, if its detail was recorded.
    pub(crate) fn with_observed(
        mut self,
        label: &str,
        workload: impl Into<Workload>,
        profile: Profile,
        detail: Option<Detail>,
    ) -> Result<Self> {
        let Some(detail) = detail else { return Ok(self) };
        let workload = workload.into();
        let remedies = remedies(&workload, &profile, &self.line)?;
        self.runs.push(ReportedRun {
            label: label.to_owned(),
            workload,
            profile,
            detail,
            remedies,
        });
        Ok(self)
    }

    /// Adds [advice](crate::Simulation::advise) on the best run, which takes more costings. The result
    /// of tuning, generating or seeking the fastest gets none, and nor does a program that was built by hand.
    pub fn advised(mut self) -> Result<Self> {
        if matches!(
            self.search,
            Some(Search::Tuning(_) | Search::Generation(_) | Search::Fastest { .. })
        ) {
            return Ok(self);
        }
        let ranking = Ranking::of(self.runs.iter().map(|run| &run.profile));
        // The search goes backwards, so that the first of equal runs wins.
        let best = self.runs.iter_mut().rev().max_by_key(|run| ranking.standing(&run.profile));
        if let Some(best) = best
            && best.profile.advice.is_none()
            && let Some(model) = best.workload.model()
        {
            model.add_advice(&mut best.profile)?;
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
                remedies: run.remedies.as_ref(),
            })
            .collect()
    }

    /// Renders the page, which needs no network.
    #[must_use]
    pub fn html(&self) -> String {
        let page = Page {
            title: &self.title,
            command: self.command.as_deref(),
            runs: &self.labelled(),
            search: self.search.as_ref(),
        };
        page.html()
    }

    /// Renders a Chrome trace.
    #[must_use]
    pub fn trace(&self) -> String {
        trace::json(&self.labelled())
    }
}

/// A run that fits needs no remedies.
fn remedies(
    workload: &Workload,
    profile: &Profile,
    line: &CommandLine,
) -> Result<Option<Remedies>> {
    if profile.memory.fits {
        return Ok(None);
    }
    Ok(Some(match workload.model() {
        Some(model) => Remedies::of(&model.prepare()?, profile, line),
        None => Remedies::by_hand(profile),
    }))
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
        let report = report.with_observed("after", &self.tuned, self.credited(), detail)?;
        Ok(Report { search: Some(Search::Tuning(Box::new(self.clone()))), ..report })
    }
}

impl Fit {
    /// Makes a report of the answer, and of the run that gives it.
    ///
    /// ```
    /// let fit = ipusim::Simulation::load("examples/top_k.toml")?.fewest_ipus()?;
    /// assert!(fit.report()?.html().contains("It fits on 1 IPU"));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn report(&self) -> Result<Report> {
        self.report_of_command(CommandLine::default().with_answer(self))
    }

    /// `line` runs the answer.
    pub(crate) fn report_of_command(&self, line: CommandLine) -> Result<Report> {
        let question = Question::of(self);
        let title = self.simulation.path.display().to_string();
        let label = question.case(question.value_in(self));
        let report = Report::of_command(&title, line.clone()).with(&label, &self.simulation)?;
        Ok(Report { search: Some(Search::Fit { fit: Box::new(self.clone()), line }), ..report })
    }
}

impl Fastest {
    /// Makes a report of all that was tried, and of the run that won.
    pub fn report(&self) -> Result<Report> {
        self.report_of_command(CommandLine::default().with(&self.settings))
    }

    /// `line` runs the answer.
    pub(crate) fn report_of_command(&self, line: CommandLine) -> Result<Report> {
        let title = self.simulation.path.display().to_string();
        let report = Report::of_command(&title, line.clone()).with("fastest", &self.simulation)?;
        Ok(Report {
            search: Some(Search::Fastest { fastest: Box::new(self.clone()), line }),
            ..report
        })
    }
}

impl Generation {
    /// Makes a report of the answer, and of the two programs.
    pub fn report(&self) -> Result<Report> {
        self.report_of_command(CommandLine::default())
    }

    pub(crate) fn report_of_command(&self, line: CommandLine) -> Result<Report> {
        let title = self.passes[0].simulation().path.display().to_string();
        let mut report = Report::of_command(&title, line);
        let runs = [("prompt", &self.prefill), ("decoding step", &self.decode)];
        for (((label, profile), pass), detail) in
            runs.into_iter().zip(&self.passes).zip(self.details()?)
        {
            report = report.with_observed(label, pass.simulation(), profile.clone(), detail)?;
        }
        Ok(Report { search: Some(Search::Generation(Box::new(self.clone()))), ..report })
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
