//! How much of each run the page holds, so that it stays under 5 MB.

use crate::report::format::{printable, shortened};

pub(super) const MAX_RUNS: usize = 12;

/// For one run.
pub(super) struct Limits {
    pub(super) ops: usize,
    pub(super) steps: usize,
    pub(super) spans: usize,
    pub(super) blocks: usize,
    pub(super) matrix_cells: usize,
    pub(super) inputs: usize,
    pub(super) input_cells: usize,
    pub(super) chip_cells: usize,
}

impl Limits {
    pub(super) fn shared_by(runs: usize) -> Self {
        let share = |whole: usize| whole / runs.max(1);
        Self {
            ops: share(400),
            steps: share(2_000),
            spans: share(800),
            blocks: share(3_000),
            matrix_cells: share(120_000),
            inputs: share(320),
            input_cells: share(160_000),
            chip_cells: share(18_000),
        }
    }
}

/// Text from a user's file, at a length that the page can afford.
pub(super) fn name(text: &str) -> String {
    shortened(&printable(text), 120)
}
