//! Every search: tuning, advice, fitting, sweeps and an op's other plans. They share one evaluator.

pub(crate) mod advice;
mod bound;
mod changes;
mod costliest;
mod cuts;
pub(crate) mod fit;
pub(crate) mod ideas;
mod knapsack;
mod knobs;
mod layouts;
mod outcome;
mod plan_costs;
mod search;
mod stop;
mod sweep;
mod tuning;

pub use self::bound::LowerBound;
pub use self::changes::Change;
pub(crate) use self::costliest::Factor;
pub use self::knobs::ChangeKind;
pub(crate) use self::plan_costs::{PlanCost, plan_costs};
pub use self::sweep::Sweep;
pub use self::tuning::Tuning;
