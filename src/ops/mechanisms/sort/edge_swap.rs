//! `edge-swap`: the sort of PopLibs up to release 2.2, for which sort-axis-last creation was written.
//!
//! The data is never re-mapped. A row's *segments* are its runs on one tile, and an *edge* is where
//! two meet. Each round swaps the elements at edges that are out of order, and sorts every segment.

use std::ops::Range;
use std::sync::Arc;

use super::job::{Job, Sorted, positions};
use super::order::{self, Direction, Entry};
use crate::error::{Result, limit};
use crate::ops::mechanisms::expr::{Binary, SELECT_ISSUES, rate_column};
use crate::ops::mechanisms::map;
use crate::ops::mechanisms::reduce::{Combine, reduce};
use crate::ops::mechanisms::rows::Rows;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::number::with_number;
use crate::tensor::{DType, Mapping, Regions, RegionsBuilder, Tensor, TileId};
use crate::tiles::{Cause, Estimate, Kernel, TileMemory};

const MAX_SEGMENTS: usize = 1 << 19;
/// The limit on rounds is this over the number of elements, and at most [`MAX_ROUNDS`].
const MAX_ELEMENT_ROUNDS: usize = 1 << 30;
const MAX_ROUNDS: usize = 1 << 14;

// The steps of a round that cross edges.
const COMPARE: Cause = Cause::SplitRows("compare across edges");
const CHOOSE_LEFT: Cause = Cause::SplitRows("choose each edge's left element");
const CHOOSE_RIGHT: Cause = Cause::SplitRows("choose each edge's right element");
const SEND_BACK: Cause = Cause::SplitRows("send left elements back");

pub(super) fn sort(builder: &mut ProgramBuilder, rows: &Rows, job: &Job) -> Result<Sorted> {
    let dtype = rows.view.dtype();
    let direction = job.direction;
    let runs = builder.clone_mapping(&rows.view).preview(dtype).tile_runs(MAX_SEGMENTS);
    let runs = runs.filter(|runs| runs.len() + rows.count <= MAX_SEGMENTS).ok_or_else(|| {
        limit!(
            "edge-swap sorts at most {MAX_SEGMENTS} segments (the parts of rows on one tile); use a \
             smaller tensor, a layout that splits fewer rows, or `merge`"
        )
    })?;
    let mapping = Mapping::runs(rows.view.shape(), runs.iter().copied());
    let (segments, edges) = cut(&runs, rows.len, &mapping);
    builder.describe(format!(
        "{} rows of {}, with {} edges between tiles",
        rows.count,
        rows.len,
        edges.len()
    ));

    let sorted = Sorted::allocate(builder, Some(dtype), job, &mapping);
    let indices = positions(builder, rows.len, job.index_type).broadcast(rows.view.shape())?;
    let pairs: Vec<_> = [&indices, &rows.view].into_iter().zip(sorted.tensors()).collect();
    builder.copy_all("copy the keys and give them indices", &pairs)?;
    let segments = Arc::new(segments);
    let sort_segments = |builder: &mut ProgramBuilder| {
        let kernel = segment_sort(segments.clone(), dtype, direction);
        builder.compute(
            "heap-sort every segment",
            mapping.footprint().tiles(),
            Vec::new(),
            &sorted.tensors(),
            kernel,
        );
    };
    sort_segments(builder);

    if !edges.is_empty() {
        let stored: Vec<Tensor> =
            sorted.tensors().into_iter().map(|tensor| builder.storage_of(tensor)).collect();
        let with_parity =
            |parity| Edges::new(edges.iter().filter(|edge| edge.number % 2 == parity), &mapping);
        let test = |builder: &mut ProgramBuilder| {
            let disorder =
                Edges::new(edges.iter(), &mapping).compare(builder, &stored[1], direction);
            reduce(builder, &disorder, &[0], Combine::Max, DType::Bool)
        };
        let round = |builder: &mut ProgramBuilder| {
            for edges in [with_parity(0), with_parity(1)] {
                let disorder = edges.compare(builder, &stored[1], direction);
                for data in &stored {
                    edges.swap(builder, data, &disorder);
                }
            }
            sort_segments(builder);
            Ok(())
        };
        let limit = (MAX_ELEMENT_ROUNDS / rows.view.len()).min(MAX_ROUNDS);
        builder.repeat_while("the edge-swap sort", limit as u64, test, round)?;
    }
    sorted.view(|result| result.slice(1, 0..job.k))
}

/// Where an element lies.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    tile: TileId,
    /// Its index in the tile's share.
    offset: usize,
}

/// Two neighbours in a row that lie on different tiles.
struct Edge {
    number: usize,
    left: Place,
    right: Place,
}

/// Each tile's segments, and the edges.
fn cut(
    runs: &[(usize, TileId)],
    row_len: usize,
    mapping: &Mapping,
) -> (Vec<Vec<Range<usize>>>, Vec<Edge>) {
    let tiles = mapping.footprint().tiles();
    let mut segments = vec![Vec::<Range<usize>>::new(); tiles.len()];
    let mut edges = Vec::new();
    let mut column = 0;
    let mut number = 0;
    let mut left = Place::default();
    for &(mut len, tile) in runs {
        let on_tile = &mut segments[tiles.partition_point(|&other| other < tile)];
        while len > 0 {
            let start = on_tile.last().map_or(0, |last| last.end);
            let taken = len.min(row_len - column);
            if column > 0 {
                edges.push(Edge { number, left, right: Place { tile, offset: start } });
            }
            on_tile.push(start..start + taken);
            number = if column > 0 { number + 1 } else { 0 };
            left = Place { tile, offset: start + taken - 1 };
            column = (column + taken) % row_len;
            len -= taken;
        }
    }
    (segments, edges)
}

fn segment_sort(
    segments: Arc<Vec<Vec<Range<usize>>>>,
    dtype: DType,
    direction: Direction,
) -> Kernel {
    // PopLibs charges a heap sort's worst case every time, and twice that with a payload.
    let issues = |n: u64| 2 * 8 * (19 * n * u64::from(n.ilog2()) + 6 * n + 2);
    Kernel::new(
        segments,
        move |segments, site, target| {
            Estimate::vertices(
                target,
                segments[site].iter().map(|segment| issues(segment.len() as u64)),
            )
        },
        move |segments, site, memory| {
            with_number!(dtype, N => {
                let mut entries = direction.entries::<N>(&memory.current(1), &memory.current(0));
                for segment in &segments[site] {
                    restore_order(&mut entries[segment.clone()]);
                }
                order::store(memory, &entries);
            });
            Ok(())
        },
    )
}

/// Sorts a segment. After the first round, only its two ends can be out of place.
fn restore_order<N>(segment: &mut [Entry<N>]) {
    match segment {
        [_, middle @ .., last] if middle.is_sorted_by_key(Entry::place) => {
            let at = middle.partition_point(|entry| entry.place() < last.place());
            segment[1 + at..].rotate_right(1);
            let at = segment[1..].partition_point(|entry| entry.place() < segment[0].place());
            segment[..=at].rotate_left(1);
        }
        _ => segment.sort_by_key(Entry::place),
    }
}

/// One end of an edge.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct End {
    place: Place,
    /// The position that it needs of some tensor.
    needs: usize,
}

/// One end of some edges: the tiles that have one, their places there, and what each tile needs.
struct Ends {
    tiles: Vec<TileId>,
    places: Arc<Vec<Vec<usize>>>,
    wanted: Arc<Regions>,
}

impl Ends {
    fn new(mut ends: Vec<End>) -> Self {
        ends.sort_unstable();
        let mut tiles = Vec::new();
        let mut places = Vec::new();
        let mut wanted = RegionsBuilder::default();
        for on_tile in ends.chunk_by(|a, b| a.place.tile == b.place.tile) {
            let tile = on_tile[0].place.tile;
            for end in on_tile {
                wanted.run(end.needs..end.needs + 1);
            }
            wanted.give_to(tile);
            tiles.push(tile);
            places.push(on_tile.iter().map(|end| end.place.offset).collect());
        }
        Self { tiles, places: Arc::new(places), wanted: Arc::new(wanted.disjoint()) }
    }

    /// An element-wise kernel over the ends, at `issues` each.
    fn kernel(
        &self,
        issues: f64,
        run: impl Fn(&[usize], &mut TileMemory<'_>) + Send + Sync + 'static,
    ) -> Kernel {
        Kernel::new(
            self.places.clone(),
            move |places, site, target| map::estimate(target, places[site].len(), issues),
            move |places, site, memory| {
                run(&places[site], memory);
                Ok(())
            },
        )
    }
}

/// Edges that are worked on at once. As in PopLibs, the work is a series of element-wise steps on the
/// right-hand tile, each of which fetches the left-hand element anew.
struct Edges {
    /// The right-hand ends need the left-hand elements.
    right: Ends,
    /// The left-hand ends need the new left-hand elements.
    left: Ends,
    /// One element for each edge, on its right-hand tile.
    mapping: Mapping,
}

impl Edges {
    fn new<'a>(edges: impl Iterator<Item = &'a Edge>, data: &Mapping) -> Self {
        let mut edges: Vec<&Edge> = edges.collect();
        edges.sort_unstable_by_key(|edge| edge.right);
        let address = |place: Place| data.footprint().addresses(place.tile).start + place.offset;
        Self {
            right: Ends::new(
                edges
                    .iter()
                    .map(|edge| End { place: edge.right, needs: address(edge.left) })
                    .collect(),
            ),
            left: Ends::new(
                edges
                    .iter()
                    .enumerate()
                    .map(|(index, edge)| End { place: edge.left, needs: index })
                    .collect(),
            ),
            mapping: Mapping::runs(&[edges.len()], edges.iter().map(|edge| (1, edge.right.tile))),
        }
    }

    /// Whether each edge is out of order. Equal keys are not, which keeps the sort stable.
    fn compare(&self, builder: &mut ProgramBuilder, keys: &Tensor, direction: Direction) -> Tensor {
        let dtype = keys.dtype();
        let disorder = builder.allocate("the edges out of order", DType::Bool, &self.mapping);
        let issues = Binary::Less.issues(false)[rate_column(dtype)];
        let kernel = self.right.kernel(issues, move |places, memory| {
            with_number!(dtype, N => {
                let left = memory.load::<N>(0);
                let own = memory.load::<N>(1);
                for ((is_wrong, &left), &at) in memory.output_bytes(0).iter_mut().zip(&*left).zip(places) {
                    *is_wrong = u8::from(direction.rank(own[at]) < direction.rank(left));
                }
            });
        });
        let operands = vec![Operand::regions(keys, self.right.wanted.clone()), Operand::own(keys)];
        builder.compute(COMPARE, &self.right.tiles, operands, &[&disorder], kernel);
        disorder
    }

    fn swap(&self, builder: &mut ProgramBuilder, data: &Tensor, disorder: &Tensor) {
        let dtype = data.dtype();
        let new_left = builder.allocate("elements to send back", data.dtype(), &self.mapping);
        // These run millions of times on an element or two, so they move bytes and allocate nothing.
        let size = dtype.host_bytes();
        let bytes = move |element: usize| element * size..(element + 1) * size;
        let operands =
            || vec![Operand::regions(data, self.right.wanted.clone()), Operand::own(disorder)];
        let kernel = self.right.kernel(SELECT_ISSUES, move |places, memory| {
            let [left, swaps, own] = [0, 1, 2].map(|input| memory.input_bytes(input));
            for (edge, &at) in places.iter().enumerate() {
                let chosen = if swaps[edge] == 1 { &own[bytes(at)] } else { &left[bytes(edge)] };
                memory.output_bytes(0)[bytes(edge)].copy_from_slice(chosen);
            }
        });
        let with_own = operands().into_iter().chain([Operand::own(data)]).collect();
        builder.compute(CHOOSE_LEFT, &self.right.tiles, with_own, &[&new_left], kernel);
        let kernel = self.right.kernel(SELECT_ISSUES, move |places, memory| {
            let swaps = memory.input_bytes(1);
            overwrite(memory, places, bytes, |edge| swaps[edge] == 1);
        });
        builder.compute(CHOOSE_RIGHT, &self.right.tiles, operands(), &[data], kernel);
        let kernel = self.left.kernel(SELECT_ISSUES, move |places, memory| {
            overwrite(memory, places, bytes, |_| true);
        });
        let returned = vec![Operand::regions(&new_left, self.left.wanted.clone())];
        builder.compute(SEND_BACK, &self.left.tiles, returned, &[data], kernel);
    }
}

/// Writes the received elements that are `chosen` to their places in the tile's share.
fn overwrite(
    memory: &mut TileMemory<'_>,
    places: &[usize],
    bytes: impl Fn(usize) -> Range<usize>,
    chosen: impl Fn(usize) -> bool,
) {
    let received = memory.input_bytes(0);
    let own = memory.output_bytes(0);
    for (edge, &at) in places.iter().enumerate().filter(|&(edge, _)| chosen(edge)) {
        own[bytes(at)].copy_from_slice(&received[bytes(edge)]);
    }
}
