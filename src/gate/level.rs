//! What a check lets fail.

use std::str::FromStr;

use crate::error::{Error, Result, invalid};
use crate::names::keyword;

/// What may fail a [`Gate`](crate::Gate). Parse one from `ops`, `totals` or `budgets`.
///
/// At every level, a program must fit in tile memory and keep to its budgets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// A rise in the totals or in any op fails.
    #[default]
    Ops,
    /// A rise in the totals fails. Ops are listed to explain it.
    Totals,
    /// Nothing else fails, and no baseline is read.
    Budgets,
}

impl FromStr for Level {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        match &*keyword(typed) {
            "ops" => Ok(Self::Ops),
            "totals" => Ok(Self::Totals),
            "budgets" => Ok(Self::Budgets),
            _ => Err(invalid!("expected `ops`, `totals` or `budgets`, not `{typed}`")),
        }
    }
}
