//! Writing rows of a table at indices that are part of the program. Each update travels to the tile
//! that holds its row, and no tile looks at an index of another's.

use std::sync::Arc;

use super::expr::{Binary, Expr, rate_column};
use super::map::map_into;
use super::scatter::combined;
use crate::error::Result;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::nest::{GO_ON, Nest, Point};
use crate::tensor::number::with_number;
use crate::tensor::{
    Array, DType, Footprint, Grain, Mapping, Pieces, Regions, RegionsBuilder, Tensor, TensorType,
    TileId,
};
use crate::tiles::{Estimate, Kernel, Target};

/// A worker's issues before its loop, and for each piece, as in PopLibs' `MultiUpdate`.
const SETUP_ISSUES: f64 = 30.0;
const PIECE_ISSUES: f64 = 8.0;
/// A row is crowded if it gets over this many updates, and over twice a tile's even share (assumed).
const LEAST_CROWD: usize = 32;

/// A variable that is being scattered into.
pub(crate) struct Table {
    pub(crate) variable: Tensor,
    /// The bytes of one row's updates that its tile should take before any are combined elsewhere.
    room: usize,
}

impl Table {
    /// A copy of `base`, or zeros. It lies as it was `asked` to, or else as `base` does, or else evenly.
    pub(crate) fn new(
        builder: &mut ProgramBuilder,
        kind: &TensorType,
        base: Option<&Tensor>,
        asked: Option<&Mapping>,
    ) -> Result<Self> {
        let given = asked.cloned().or_else(|| builder.mapping_in_place(base?));
        // A layout that someone chose is kept to for as long as it fits.
        let room = if given.is_some() { builder.site().scope.planning_bytes } else { 0 };
        let mapping = given.unwrap_or_else(|| evenly(builder, kind));
        let variable = builder.allocate("the table", kind.dtype, &mapping.reshaped(&kind.shape));
        match base {
            // A kernel repeats what it receives once, where a copy would receive every element.
            Some(base) if base.repeats() => {
                map_into(builder, "fill the table", Expr::Input(0), &[base], &variable)?
            }
            Some(base) => builder.copy_all("copy the table", &[(base, &variable)])?,
            None => map_into(builder, "zero the table", Expr::Constant(0.0), &[], &variable)?,
        }
        Ok(Self { variable, room })
    }

    /// Applies `updates` of `[count, width]` at `rows` of `view`, which shows the variable as
    /// `[rows, width]`. With no `combine` the last update of a row wins.
    pub(crate) fn update(
        &self,
        builder: &mut ProgramBuilder,
        view: &Tensor,
        rows: &[usize],
        updates: &Tensor,
        combine: Option<Binary>,
    ) -> Result<()> {
        if updates.len() == 0 {
            return Ok(());
        }
        let Some(combine) = combine else { return overwrite(builder, view, rows, updates) };
        let row_bytes = updates.shape()[1] * updates.dtype().tile_bytes();
        let even_share = rows.len().div_ceil(builder.tiles().len());
        let crowd = LEAST_CROWD.max(2 * even_share).max(self.room / row_bytes);
        let mut pending = Updates { rows: rows.to_vec(), values: updates.clone() };
        while let Some(fewer) = pending.thinned(builder, crowd, combine)? {
            pending = fewer;
        }
        pending.combine_into(builder, &self.variable, view, combine)
    }
}

fn evenly(builder: &ProgramBuilder, kind: &TensorType) -> Mapping {
    Mapping::spread(&kind.shape, Grain { least: 0, ..Grain::of(kind.dtype) }, builder.tiles(), 0)
}

/// The numbers of the updates, with those of each row together and in their order.
fn by_row(rows: &[usize]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.sort_by_key(|&update| rows[update]);
    order
}

fn overwrite(
    builder: &mut ProgramBuilder,
    view: &Tensor,
    rows: &[usize],
    updates: &Tensor,
) -> Result<()> {
    let order = by_row(rows);
    let groups = order.chunk_by(|&a, &b| rows[a] == rows[b]);
    let winners: Vec<usize> = groups.map(|group| group[group.len() - 1]).collect();
    let written: Vec<usize> = winners.iter().map(|&update| rows[update]).collect();
    builder
        .copy_all("write the updates", &[(&updates.take(0, &winners)?, &view.take(0, &written)?)])
}

struct Updates {
    rows: Vec<usize>,
    values: Tensor,
}

impl Updates {
    /// Combines the updates of crowded rows in groups, on all tiles. It gives `None` if no row is crowded.
    fn thinned(
        &self,
        builder: &mut ProgramBuilder,
        crowd: usize,
        combine: Binary,
    ) -> Result<Option<Self>> {
        let order = by_row(&self.rows);
        let mut kept = Vec::new();
        let mut leaders = Vec::new();
        let mut followers = Vec::new();
        let mut groups_of_followers = Vec::new();
        for of_row in order.chunk_by(|&a, &b| self.rows[a] == self.rows[b]) {
            if of_row.len() <= crowd {
                kept.extend_from_slice(of_row);
                continue;
            }
            for group in of_row.chunks(crowd) {
                followers.extend_from_slice(&group[1..]);
                groups_of_followers.resize(followers.len(), leaders.len());
                leaders.push(group[0]);
            }
        }
        if leaders.is_empty() {
            return Ok(None);
        }
        let first = self.values.take(0, &leaders)?;
        let mapping = evenly(builder, first.kind());
        let partials = builder.copied("start the partials of crowded rows", &first, &mapping)?;
        let rest = Self { rows: groups_of_followers, values: self.values.take(0, &followers)? };
        rest.combine_into(builder, &partials, &partials, combine)?;
        kept.sort_unstable();
        let rows = kept.iter().chain(&leaders).map(|&update| self.rows[update]).collect();
        let values = Tensor::concat(&[self.values.take(0, &kept)?, partials], 0)?;
        Ok(Some(Self { rows, values }))
    }

    fn combine_into(
        &self,
        builder: &mut ProgramBuilder,
        variable: &Tensor,
        view: &Tensor,
        combine: Binary,
    ) -> Result<()> {
        let mapping = variable.mapping()?;
        let key = ("fixed scatter", &self.rows, view.structure(), view.shape());
        let work = builder.plan(key, || Ok(Work::of(view, mapping.footprint(), &self.rows)))?;
        let listed = work.clone();
        let addresses =
            builder.op_constant("the updates' addresses", DType::U32, &work.mapping, move || {
                Array::new(&[listed.addresses.len()], &listed.addresses).expect("it is mapped")
            });
        let operands =
            vec![Operand::regions(&self.values, work.wanted.clone()), Operand::own(&addresses)];
        let dtype = variable.dtype();
        let issues = combine.issues(false)[rate_column(dtype)];
        let kernel = Kernel::new(
            work.clone(),
            move |work, site, target| work.estimate(site, target, issues),
            move |work, site, memory| {
                with_number!(dtype, N => {
                    let updates = memory.load::<N>(0);
                    let addresses = memory.input::<u32>(1)?;
                    memory.update(0, |table: &mut [N]| {
                        for (piece, &address) in work.pieces.on(work.tiles()[site]).zip(addresses) {
                            piece.for_each(|Point { from, to, .. }| {
                                let old = &mut table[(address as i32 + from) as usize];
                                *old = combined(Some(combine), *old, updates[to as usize]);
                            });
                        }
                    });
                });
                Ok(())
            },
        );
        builder.compute("combine the updates", work.tiles(), operands, &[variable], kernel);
        Ok(())
    }
}

/// What each tile does. A piece is the part of some updates that falls on one tile.
struct Work {
    /// The updates that each tile receives.
    wanted: Arc<Regions>,
    /// For each piece, the way from its first address to what its tile received.
    pieces: Regions,
    /// Each piece's first address in its tile's share, tile after tile.
    addresses: Vec<u32>,
    /// That of the addresses.
    mapping: Mapping,
}

impl Work {
    fn of(view: &Tensor, footprint: &Footprint, rows: &[usize]) -> Self {
        let width = view.shape()[1];
        let mut located = Pieces::default();
        let mut done = 0;
        for run in rows.chunk_by(|&row, &next| next == row + 1) {
            let nest = Nest::run(run[0] * width, done * width, run.len() * width);
            let _ = view.locate(&nest, &mut |_, tile, piece| {
                located.add(tile, piece);
                GO_ON
            });
            done += run.len();
        }
        let mut wanted = RegionsBuilder::default();
        let mut pieces = RegionsBuilder::default();
        let mut addresses = Vec::new();
        let mut counts = Vec::new();
        located.for_each_tile(|tile, on_tile| {
            let start = footprint.addresses(tile).start as i32;
            let earlier = addresses.len();
            let mut received = 0;
            for piece in on_tile {
                let mut from_updates = Nest::at(Point::new(piece.base.to, received));
                let mut from_table = Nest::at(Point::new(0, received));
                let mut loops = piece.loops().to_vec();
                loops.sort_by_key(|level| level.step.from);
                let mut len = 1;
                for level in loops {
                    from_updates.repeat(level.count, Point::new(level.step.to, len));
                    from_table.repeat(level.count, Point::new(level.step.from, len));
                    len *= level.count;
                }
                wanted.nest(&from_updates);
                pieces.nest(&from_table);
                addresses.push((piece.base.from - start) as u32);
                received += len;
            }
            wanted.give_to(tile);
            pieces.give_to(tile);
            counts.push((addresses.len() - earlier, tile));
        });
        Self {
            wanted: Arc::new(wanted.disjoint()),
            pieces: pieces.overlapping(),
            mapping: Mapping::runs(&[addresses.len()], counts),
            addresses,
        }
    }

    fn tiles(&self) -> &[TileId] {
        self.mapping.footprint().tiles()
    }

    /// The workers share the rows, and are taken to get equal parts of the updates.
    fn estimate(&self, site: usize, target: &Target, issues: f64) -> Estimate {
        let pieces = self.mapping.footprint().share(site);
        let pattern = self.wanted.pattern_on(self.tiles()[site]);
        let elements = pattern.map_or(0, |pattern| self.wanted.len(pattern));
        Estimate::launch(target, elements)
            .worker("set-up", 1, SETUP_ISSUES)
            .worker("pieces on the busiest worker", target.per_worker(pieces), PIECE_ISSUES)
            .worker("elements on the busiest worker", target.per_worker(elements), issues)
    }
}
