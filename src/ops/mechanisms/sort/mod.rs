//! Three ways to sort rows.

mod bitonic;
mod edge_swap;
mod job;
mod merge;
mod merge_network;
mod on_tile;
mod order;
mod selection;

pub(crate) use self::job::{Job, Sorted};
pub(crate) use self::order::Direction;
use super::rows::Rows;
use crate::error::Result;
use crate::ops::algorithm::Algorithm;
use crate::program::ProgramBuilder;

pub(crate) const SORTS: &[Algorithm] = &[Algorithm::Bitonic, Algorithm::Merge, Algorithm::EdgeSwap];

pub(crate) fn sort_rows(
    builder: &mut ProgramBuilder,
    rows: &Rows,
    job: &Job,
    algorithm: Option<Algorithm>,
) -> Result<Sorted> {
    match algorithm {
        Some(Algorithm::Merge) => merge::sort(builder, rows, job),
        Some(Algorithm::EdgeSwap) => edge_swap::sort(builder, rows, job),
        _ => bitonic::sort(builder, rows, job),
    }
}
