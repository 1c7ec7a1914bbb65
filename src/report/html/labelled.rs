//! A run as the reports take it.

use crate::profile::Profile;
use crate::profile::detail::Detail;
use crate::report::remedies::Remedies;

/// A run, and what tells it from the others on the page.
pub(crate) struct LabelledRun<'a> {
    pub(crate) label: &'a str,
    pub(crate) profile: &'a Profile,
    pub(crate) detail: &'a Detail,
    /// Only a run that does not fit has these.
    pub(crate) remedies: Option<&'a Remedies>,
}
