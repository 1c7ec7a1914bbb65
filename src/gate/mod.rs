//! Baselines and budgets: whether a simulation costs more than it did, or more than it may.

mod baseline;
mod budget;
mod cases;
mod changes;
mod check;
mod compare;
mod figures;
mod suite;
mod verdict;

pub(crate) use self::changes::Change;
pub use self::check::Gate;
pub(crate) use self::compare::{Difference, Effect};
pub(crate) use self::suite::{Case, Suite};
pub(crate) use self::verdict::Standing;
pub use self::verdict::Verdict;
