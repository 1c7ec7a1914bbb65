//! The planner, after PopLibs' `popops/DynamicSlice.cpp`. It does not look at the layouts that the
//! operands already have.

use super::cycles::{partials_estimate, positions_estimate, slice_estimate};
use super::problem::{Access, INDEX, Lookup, ROW, Sizes};
use crate::ops::mechanisms::map::{self, MOVE_ISSUES};
use crate::ops::mechanisms::planner::{
    Shortlist, Split, best_splits, for_each_distinct_split, for_each_split,
};
use crate::ops::mechanisms::reduce::combine_estimate;
use crate::program::{Site, guess_cycles, guess_unpacking};
use crate::tensor::Grain;
use crate::tensor::shape::{MAX_ELEMENTS, wide_product};
use crate::tiles::Target;

const INDEX_BYTES: usize = 4;
/// The fewest indices that a tile holds, if it holds any.
const LEAST_INDICES: usize = 32;
/// The most serial chunks of indices. A job that needs more is reported as out of memory.
pub(super) const MAX_CHUNKS: usize = 256;
/// However large its table, a chunk may take one part in this many of the memory share (assumed).
const LEAST_CHUNK_SHARE: u64 = 4;
/// In planning for memory, a byte that stays weighs as this many temporary ones (fitted).
const LASTING_WEIGHT: u64 = 10;
/// PopLibs' charge, in cycles, for each byte of an updated table that a tile holds above an even share.
const UNEVEN_CYCLES_PER_BYTE: f64 = 0.5;
/// Issues to add a sum of partials to the table, as in an element-wise f32 addition.
const ADD_ISSUES: f64 = 1.5;

/// What a planner minimises.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Goal {
    /// Cycles by PopLibs' model, as PopART asks. That overlooks syncs, sending the indices, finding their
    /// candidates and unpacking short rows, and it expects a faster sum of partials than it gets.
    VendorsCycles,
    /// Cycles, with all of those counted.
    AllCycles,
    /// A tile's bytes, as in PopLibs' embedding layer.
    Memory,
}

/// What splits are ranked by, in the order of the fields.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    /// The bytes over the memory share, or the most possible if a tensor would be too large.
    excess: u64,
    /// The figure that the [`Goal`] names.
    score: u64,
    bytes: u64,
}

/// The bytes that a tile works in.
struct Workspace {
    /// Those that it needs for all the indices.
    kept: u64,
    /// Those that it needs for a chunk of them, summed over the chunks.
    streamed: u64,
}

fn index_bytes(sizes: &Sizes) -> u64 {
    wide_product([sizes.groups, sizes.indices, INDEX_BYTES])
}

pub(super) struct Search<'a> {
    lookup: Lookup,
    target: &'a Target,
    tiles: usize,
    /// The memory share, in bytes.
    share: u64,
    goal: Goal,
}

impl<'a> Search<'a> {
    pub(super) fn new(lookup: Lookup, site: Site<'a>, goal: Goal) -> Self {
        let share = site.scope.planning_bytes as u64;
        Self { lookup, target: site.target(), tiles: site.tiles().len(), share, goal }
    }

    /// The best splits, of which there are at most `most`.
    pub(super) fn best(&self, most: usize) -> Vec<Split> {
        let mut best = Shortlist::new(most);
        let mut offer = |parts: &[usize]| best.offer(self.cost(parts), || self.split(parts));
        // The splits over several IPUs are too many to try them all.
        if self.tiles <= self.target.tiles {
            for_each_distinct_split(&self.units(), self.tiles, &mut offer);
        } else {
            for_each_split(&self.units(), self.tiles, &mut offer);
        }
        best.into_vec()
    }

    /// The best split that keeps so many copies of the table. They come out of spare memory, and not
    /// out of the share.
    pub(super) fn best_with_copies(&self, copies: usize) -> Split {
        let [groups, rows, _, columns] = self.units();
        let with_copies = |parts: &[usize]| [parts[0], parts[1], copies, parts[2]];
        let best = best_splits(&[groups, rows, columns], self.tiles / copies, 1, |parts| {
            let Cost { excess, score, .. } = self.cost(&with_copies(parts));
            (excess == u64::MAX, score)
        });
        self.split(&with_copies(&best[0]))
    }

    /// PopLibs leaves a tile at least two rows, and whole vectors of them unless it plans for memory.
    fn units(&self) -> [usize; 4] {
        let [groups, rows, indices, words] = self.lookup.units();
        let columns = if self.goal == Goal::VendorsCycles { self.lookup.vectors() } else { words };
        [groups, rows.div_ceil(2), indices, columns]
    }

    fn split(&self, parts: &[usize]) -> Split {
        let workspace = self.workspace(parts, &self.lookup.sizes(parts));
        Split { parts: parts.to_vec(), passes: self.chunks(parts, &workspace), ..Split::default() }
    }

    fn cost(&self, parts: &[usize]) -> Cost {
        let sizes = self.lookup.sizes(parts);
        let workspace = self.workspace(parts, &sizes);
        let chunks = self.chunks(parts, &workspace);
        let bytes = workspace.kept
            + workspace.streamed / chunks as u64
            + chunks as u64 * self.code_bytes(parts);
        let score = match self.goal {
            Goal::Memory => self.embedding_bytes(parts, &sizes),
            _ if self.lookup.access == Access::Read => {
                self.read_cycles(parts, &sizes, chunks) as u64
            }
            _ => self.update_cycles(parts, &sizes, chunks) as u64,
        };
        let is_too_large = self.largest_tensor(parts, chunks) > MAX_ELEMENTS;
        let excess = if is_too_large { u64::MAX } else { bytes.saturating_sub(self.share) };
        Cost { excess, score, bytes }
    }

    /// How many candidates each index has, or 0 if none need be chosen.
    fn choices(&self, parts: &[usize]) -> usize {
        if self.lookup.access == Access::Read && parts[ROW] > 1 { parts[ROW] } else { 0 }
    }

    /// The elements of all the candidates, or of all the copies of the table.
    fn largest_tensor(&self, parts: &[usize], chunks: usize) -> usize {
        let Lookup { groups, rows, indices, width, .. } = self.lookup;
        let rows = match self.choices(parts) {
            0 => rows.saturating_mul(parts[INDEX]),
            choices => indices.div_ceil(chunks).saturating_mul(choices),
        };
        rows.saturating_mul(groups * width)
    }

    /// The bytes of so many elements of the table.
    fn bytes(&self, elements: usize) -> u64 {
        wide_product([elements, self.lookup.dtype.tile_bytes()])
    }

    /// The bytes of so many partial sums.
    fn partial_bytes(&self, elements: usize) -> u64 {
        wide_product([elements, self.lookup.dtype.widened().tile_bytes()])
    }

    fn workspace(&self, parts: &[usize], sizes: &Sizes) -> Workspace {
        let table = self.bytes(sizes.cells());
        let values = self.bytes(sizes.values());
        let indices = index_bytes(sizes);
        if self.lookup.access != Access::Read {
            // Tiles that share out updates each fill a wide table, and then receive a part of all of them.
            let kept = if parts[INDEX] > 1 { 2 * self.partial_bytes(sizes.cells()) } else { table };
            return Workspace { kept, streamed: indices + values };
        }
        // A result stays, so chunks do not shrink it.
        match self.choices(parts) as u64 {
            0 => Workspace { kept: table + values, streamed: indices },
            choices => Workspace { kept: table + values / choices, streamed: indices + 2 * values },
        }
    }

    /// About the exchange code that one chunk takes on a tile.
    fn code_bytes(&self, parts: &[usize]) -> u64 {
        let message = self.target.send_code_bytes + self.target.receive_code_bytes;
        (2 + self.choices(parts) as u64) * message + 2 * self.target.exchange_code_bytes
    }

    /// The fewest chunks of indices that keep within the memory share.
    fn chunks(&self, parts: &[usize], &Workspace { kept, streamed }: &Workspace) -> usize {
        let room = self.share.saturating_sub(kept).max(self.share / LEAST_CHUNK_SHARE).max(1);
        if streamed <= room {
            return 1;
        }
        // Each chunk has its own exchange code, so past some number more of them take more memory.
        let worthwhile = (streamed / self.code_bytes(parts).max(1)).isqrt();
        let most = MAX_CHUNKS.min(self.lookup.indices / parts[INDEX]) as u64;
        streamed.div_ceil(room).min(worthwhile).min(most).max(1) as usize
    }

    /// The weighted bytes of a tile that reads rows and later updates them.
    fn embedding_bytes(&self, parts: &[usize], sizes: &Sizes) -> u64 {
        let table = self.bytes(sizes.cells().div_ceil(parts[INDEX]));
        let result = self.bytes(sizes.values().div_ceil(parts[ROW]));
        let holders_of_indices = (sizes.groups * sizes.indices).div_ceil(LEAST_INDICES);
        let senders = parts[ROW] + parts[INDEX] + holders_of_indices;
        let code = senders as u64 * self.target.exchange_code_bytes;
        let candidates = if parts[ROW] > 1 { 2 * self.bytes(sizes.values()) } else { 0 };
        let partials = if parts[INDEX] > 1 {
            self.partial_bytes(sizes.cells() + sizes.cells().max(sizes.values()))
        } else {
            0
        };
        LASTING_WEIGHT * (table + result + code) + candidates.max(partials) + index_bytes(sizes)
    }

    /// The cycles for each tile to receive so many bytes. PopLibs counts only the port's time.
    fn receiving(&self, bytes: u64, parts: &[usize]) -> f64 {
        let used: usize = parts.iter().product();
        if self.goal == Goal::VendorsCycles && used <= self.target.tiles {
            return bytes as f64 / self.target.port_bytes as f64;
        }
        guess_cycles(self.target, bytes as f64, bytes as f64 * used as f64, used)
    }

    /// The bytes of a tile's block of the table above an even share of it.
    fn uneven_bytes(&self, sizes: &Sizes) -> u64 {
        let Lookup { groups, rows, width, .. } = self.lookup;
        self.bytes(sizes.cells().saturating_sub(groups * rows * width / self.tiles))
    }

    /// The bytes of a block's indices, if the planner counts them.
    fn counted_index_bytes(&self, sizes: &Sizes) -> u64 {
        if self.goal == Goal::AllCycles { index_bytes(sizes) } else { 0 }
    }

    /// What it costs the result's reader to unpack so many short rows, if the planner counts that.
    fn unpacking(&self, rows: usize, sizes: &Sizes) -> f64 {
        if self.goal != Goal::AllCycles || sizes.width == self.lookup.width {
            return 0.0;
        }
        guess_unpacking(self.target, self.bytes(rows * sizes.width), self.bytes(sizes.width)) as f64
    }

    fn read_cycles(&self, parts: &[usize], sizes: &Sizes, chunks: usize) -> f64 {
        let chunk = Sizes { indices: sizes.indices.div_ceil(chunks), ..*sizes };
        let table =
            if parts[INDEX] > 1 { self.bytes(sizes.cells()) } else { self.uneven_bytes(sizes) };
        let answers = (sizes.groups * chunk.indices).div_ceil(parts[ROW]);
        let mut each_chunk = self.receiving(table + self.counted_index_bytes(&chunk), parts)
            + self.lookup.estimate::<0>(self.target, &chunk).cycles() as f64
            + self.unpacking(answers, sizes);
        if parts[ROW] > 1 {
            each_chunk += self.choosing_cycles(parts, sizes, answers);
        }
        chunks as f64 * each_chunk
    }

    /// Where rows are split, the cycles for a tile to pick each of its `answers` from the candidates.
    fn choosing_cycles(&self, parts: &[usize], sizes: &Sizes, answers: usize) -> f64 {
        let Lookup { groups, indices, dtype, .. } = self.lookup;
        let candidates = parts[ROW] as u64 * self.bytes(answers * sizes.width);
        let kernels = if self.goal == Goal::VendorsCycles {
            // PopLibs' model takes a row's vectors for its elements here.
            let vectors = sizes.width.div_ceil(Grain::of(dtype).size);
            slice_estimate::<0>(self.target, answers, vectors).cycles()
        } else {
            let all = groups * indices;
            let held = all.div_ceil(self.tiles).max(LEAST_INDICES).min(all);
            slice_estimate::<0>(self.target, answers, sizes.width).cycles()
                + positions_estimate::<0>(self.target, held, sizes.rows).cycles()
        };
        self.receiving(candidates, parts) + kernels as f64
    }

    fn update_cycles(&self, parts: &[usize], sizes: &Sizes, chunks: usize) -> f64 {
        let chunk = Sizes { indices: sizes.indices.div_ceil(chunks), ..*sizes };
        let updates = if parts[ROW] > 1 { self.bytes(chunk.values()) } else { 0 };
        let each_chunk = self.receiving(updates + self.counted_index_bytes(&chunk), parts)
            + self.lookup.estimate::<0>(self.target, &chunk).cycles() as f64;
        let rows = (sizes.groups * sizes.rows).div_ceil(parts[INDEX]);
        let mut cycles = chunks as f64 * each_chunk
            + self.uneven_bytes(sizes) as f64 * UNEVEN_CYCLES_PER_BYTE
            + self.unpacking(rows, sizes);
        if parts[INDEX] > 1 {
            cycles += self.partials_cycles(parts, sizes);
        }
        cycles
    }

    /// Where indices are shared out, the cycles to zero the partials, sum them and add them to the table.
    fn partials_cycles(&self, parts: &[usize], sizes: &Sizes) -> f64 {
        let wide = self.lookup.dtype.widened();
        let summed = sizes.cells().div_ceil(parts[INDEX]);
        let summing = if self.goal == Goal::VendorsCycles {
            combine_estimate::<0>(self.target, summed, parts[INDEX], wide)
        } else {
            partials_estimate::<0>(self.target, sizes.cells(), wide)
        };
        let kernels = map::estimate(self.target, sizes.cells(), MOVE_ISSUES).cycles()
            + summing.cycles()
            + map::estimate(self.target, summed, ADD_ISSUES).cycles();
        self.receiving(self.partial_bytes(sizes.cells()), parts) + kernels as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::mechanisms::lookup::problem::COLUMN;
    use crate::program::ProgramBuilder;
    use crate::tensor::DType;

    /// The parts of the columns, the rows and the indices.
    fn planned(lookup: Lookup, goal: Goal) -> [usize; 3] {
        let builder = ProgramBuilder::new(Target::default());
        let best = Search::new(lookup, builder.site(), goal).best(1);
        [COLUMN, ROW, INDEX].map(|dim| best[0].parts[dim])
    }

    #[test]
    fn only_our_planner_sees_what_splitting_the_rows_of_a_small_read_costs() {
        let lookup = Lookup::new(&[1, 1024, 64], 64, DType::F32, Access::Read);
        assert_eq!(planned(lookup, Goal::VendorsCycles), [32, 11, 4]);
        let [_, rows, _] = planned(lookup, Goal::AllCycles);
        assert_eq!(rows, 1);
    }

    #[test]
    fn only_sums_share_out_their_indices() {
        let sum = Lookup::new(&[1, 4096, 256], 1024, DType::F32, Access::Accumulate);
        assert_eq!(planned(sum, Goal::VendorsCycles), [64, 7, 3]);
        let [_, _, indices] = planned(Lookup { access: Access::Write, ..sum }, Goal::VendorsCycles);
        assert_eq!(indices, 1);
    }

    #[test]
    fn an_embedding_copies_its_table_only_if_that_is_smaller_than_what_is_read() {
        let embedding = |rows, indices| {
            let lookup = Lookup::new(&[1, rows, 200], indices, DType::F16, Access::Read);
            let [_, rows, indices] = planned(lookup, Goal::Memory);
            [rows > 1, indices > 1]
        };
        assert_eq!(embedding(1000, 20_000), [false, true]);
        assert_eq!(embedding(20_000, 1000), [true, false]);
    }
}
