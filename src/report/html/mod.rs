//! The HTML report.

use crate::profile::Profile;
use crate::profile::detail::Detail;

/// One of the runs on a page.
pub(crate) struct Labelled<'a> {
    pub(crate) label: String,
    pub(crate) profile: &'a Profile,
    pub(crate) detail: &'a Detail,
}

pub(crate) fn page(title: &str, runs: &[Labelled<'_>]) -> String {
    let text = |run: &Labelled<'_>| super::summary::text(&run.label, run.profile, &[]);
    maud::html! { (maud::DOCTYPE) title { (title) } @for run in runs { pre { (text(run)) } } }
        .into_string()
}
