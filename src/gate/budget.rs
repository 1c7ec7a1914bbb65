//! Ceilings on figures.

use std::collections::BTreeMap;

use serde::Serialize;

use super::baseline::Baseline;
use super::figures::FigureList;
use crate::error::{Result, invalid};
use crate::model::settings::Budget;
use crate::names::suggest;

/// A figure above its ceiling.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Overrun {
    /// The op is `None` for a figure of the whole run.
    pub(crate) op: Option<String>,
    pub(crate) figure: String,
    pub(crate) ceiling: u64,
    pub(crate) now: u64,
    /// For a count of the whole run, this is the op that has most of it.
    pub(crate) largest_op: Option<String>,
}

pub(super) fn is_empty(budget: &Budget) -> bool {
    budget.totals.is_empty() && budget.ops.values().all(BTreeMap::is_empty)
}

pub(super) fn overruns(budget: &Budget, run: &Baseline) -> Result<Vec<Overrun>> {
    let mut figures: Vec<_> = run.overall().iter().collect();
    if let Some(rate) = run.rate {
        figures.extend(rate.figures_for(rate.samples).iter());
    }
    let mut overruns = above(&budget.totals, &figures.into_iter().collect(), None)?;
    for overrun in &mut overruns {
        let shares = run.ops.iter().filter_map(|op| Some((op.counts.get(&overrun.figure)?, op)));
        overrun.largest_op = shares.max_by_key(|&(share, _)| share).map(|(_, op)| op.name.clone());
    }
    for (name, ceilings) in &budget.ops {
        let op = run.ops.iter().find(|op| op.name == *name).ok_or_else(|| {
            let hint = suggest(name, run.ops.iter().map(|op| op.name.as_str()));
            invalid!("the budget names an op `{name}`, which the program lacks; {hint}")
        })?;
        overruns.extend(above(ceilings, &op.counts, Some(name))?);
    }
    Ok(overruns)
}

fn above(
    ceilings: &BTreeMap<String, u64>,
    figures: &FigureList,
    op: Option<&String>,
) -> Result<Vec<Overrun>> {
    let mut overruns = Vec::new();
    for (figure, &ceiling) in ceilings {
        let now = figures.get(figure).ok_or_else(|| {
            let known: Vec<&str> = figures.names().collect();
            invalid!("the budget names an unknown figure `{figure}`; {}", suggest(figure, known))
        })?;
        if now > ceiling {
            let op = op.cloned();
            let figure = figure.clone();
            overruns.push(Overrun { op, figure, ceiling, now, largest_op: None });
        }
    }
    Ok(overruns)
}
