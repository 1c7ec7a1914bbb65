//! How much of each run the page holds, so that it stays under 5 MB.

use crate::report::format::{printable, shortened};

pub(super) const MAX_RUNS: usize = 12;
/// A list of ops that is no longer than this reads well in order, and needs no groups.
pub(super) const FEW_OPS: usize = 15;
pub(super) const MAX_PAGE_BYTES: usize = 5_000_000;

/// The most of each thing that the page holds for one run.
pub(super) struct Limits {
    pub(super) ops: usize,
    pub(super) steps: usize,
    pub(super) spans: usize,
    /// This counts the different lists of the work of each band in a phase.
    pub(super) shares: usize,
    pub(super) blocks: usize,
    pub(super) matrix_cells: usize,
    pub(super) inputs: usize,
    pub(super) input_numbers: usize,
    /// So many elements of one input are looked at, which bounds the time and memory that it takes.
    pub(super) input_elements: usize,
    pub(super) chip_cells: usize,
}

impl Limits {
    pub(super) fn shared_by(runs: usize) -> Self {
        let share = |whole: usize| whole / runs.max(1);
        Self {
            ops: share(400),
            steps: share(2_000),
            spans: share(12_000),
            shares: share(4_000),
            blocks: share(3_000),
            matrix_cells: share(120_000),
            inputs: share(320),
            input_numbers: share(200_000),
            input_elements: 1 << 25,
            chip_cells: share(18_000),
        }
    }
}

/// Cuts text from a user's file to a length that the page can afford.
pub(super) fn name(text: &str) -> String {
    shortened(&printable(text), 120)
}
