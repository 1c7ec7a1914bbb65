//! Baselines and budgets: whether a simulation costs more than it did, or more than it may.

mod align;
mod baseline;
mod budget;
mod cases;
mod changes;
mod check;
mod compare;
mod figures;
mod groups;
mod level;
mod matching;
mod suite;
mod verdict;

pub(crate) use self::changes::ModelChange;
pub use self::check::Gate;
pub(crate) use self::compare::Effect;
pub(crate) use self::groups::{DifferenceGroup, Sum, grouped};
pub use self::level::Level;
pub(crate) use self::suite::CheckedFile;
pub use self::suite::Suite;
pub(crate) use self::verdict::Standing;
pub use self::verdict::Verdict;
