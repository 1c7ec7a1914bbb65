//! Going once round a ring. On each trip a tile fetches a window of a piece for each lane, swaps it with
//! its neighbour's, and adds or stores what came.

use std::ops::Range;
use std::sync::Arc;

use super::method::{Lane, Method};
use super::pieces::{Cut, Segment, bytes};
use crate::error::Result;
use crate::ops::mechanisms::counted_loop::slice_estimate;
use crate::ops::mechanisms::expr::{Expr, inputs};
use crate::ops::mechanisms::map::{self, map_into};
use crate::program::{Operand, ProgramBuilder, Ring, Way};
use crate::tensor::number::{self, Number, with_number};
use crate::tensor::{DType, Mapping, Tensor, TensorType, TileId};
use crate::tiles::{Estimate, Kernel, Target, TileMemory};

/// A tile sends at most this much at once, and takes more passes if it holds more (assumed).
const MAX_SENT_BYTES: usize = 4096;
/// The exchange moves whole words.
const WORD_BYTES: usize = 4;
/// A kernel reads the trip's number and the replica's before its other inputs.
const COUNTERS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Each replica ends with the sum of its own piece.
    Sum,
    /// Each replica ends with every other's own piece.
    Gather,
}

/// What the kernels of one round know.
struct Round {
    cut: Cut,
    ring: Ring,
    purpose: Purpose,
    method: Method,
    lanes: Vec<Lane>,
    passes: usize,
    dtype: DType,
    tiles: Vec<TileId>,
    /// For each tile, the elements in a piece.
    piece_lens: Vec<u64>,
}

/// The variables of a round.
struct Post<'a> {
    round: Arc<Round>,
    sums: &'a [Tensor],
    /// Each lane has one of each.
    outboxes: Vec<Tensor>,
    inboxes: Vec<Tensor>,
    trip: Tensor,
    replica: Tensor,
}

/// `sums` are whole variables of one type, and `ring` is one of the cut's.
pub(super) fn go_round(
    builder: &mut ProgramBuilder,
    sums: &[Tensor],
    cut: Cut,
    ring: Ring,
    purpose: Purpose,
) -> Result<()> {
    let sums: Vec<_> = sums.iter().filter(|sum| sum.len() > 0).cloned().collect();
    if ring.size == 1 || sums.is_empty() {
        return Ok(());
    }
    let round = Arc::new(Round::new(&sums, cut, ring, purpose, builder.target())?);
    builder.describe(round.description());
    let post = Post::new(builder, round.clone(), &sums)?;
    let all = round.lanes.len();
    let least_hops = round.lanes[all - 1].hops;
    builder.repeat(round.passes as u64, |builder| {
        if round.trips() > least_hops {
            post.trip(builder, 1)?;
        }
        builder.repeat(least_hops as u64, |builder| post.trip(builder, all))
    })
}

impl Round {
    fn new(
        sums: &[Tensor],
        cut: Cut,
        ring: Ring,
        purpose: Purpose,
        target: &Target,
    ) -> Result<Self> {
        let dtype = sums[0].dtype();
        let mut held = vec![Vec::new(); target.total_tiles()];
        for sum in sums {
            for (tile, len) in sum.mapping()?.footprint().shares() {
                held[tile.index()].push(len);
            }
        }
        let holders = held.iter().enumerate().filter(|(_, lens)| !lens.is_empty());
        let (tiles, piece_lens) =
            holders.map(|(tile, lens)| (TileId::new(tile), cut.wide_len(lens))).unzip();
        let mut round = Self {
            cut,
            ring,
            purpose,
            method: Method::OneWay,
            lanes: Vec::new(),
            passes: 1,
            dtype,
            tiles,
            piece_lens,
        };
        let blocks =
            || (0..round.tiles.len()).map(|site| round.block_len(site) * dtype.tile_bytes() as u64);
        let bytes = blocks().sum::<u64>() * ring.size as u64;
        let most = blocks().max().unwrap_or(0);
        // An all-gather turns to the ring pair at half the size.
        let weight = if purpose == Purpose::Gather { 2 } else { 1 };
        round.method = Method::choose(ring, target.ipus, weight * bytes);
        round.lanes = round.method.lanes(ring);
        let sent = most.div_ceil(round.method.fragments() as u64) * round.lanes.len() as u64;
        round.passes = sent.div_ceil(MAX_SENT_BYTES as u64) as usize;
        Ok(round)
    }

    fn description(&self) -> String {
        format!(
            "{} round a ring of {} {}, {}, in {} pass{}",
            if self.purpose == Purpose::Sum { "a reduce-scatter" } else { "an all-gather" },
            self.ring.size,
            if self.is_within_pods() { "replicas" } else { "pods" },
            self.method.name(),
            self.passes,
            if self.passes == 1 { "" } else { "es" }
        )
    }

    fn is_within_pods(&self) -> bool {
        self.ring == self.cut.rings.within_pods
    }

    /// Those of one pass.
    fn trips(&self) -> usize {
        self.lanes[0].hops
    }

    /// Each member of the ring owns a block: a piece or, between pods, a part of its own piece.
    fn block_len(&self, site: usize) -> u64 {
        let piece = self.piece_lens[site];
        if self.is_within_pods() { piece } else { piece.div_ceil(self.ring.size as u64) }
    }

    /// The elements that one lane carries on one trip.
    fn window_len(&self, site: usize) -> usize {
        let windows = self.method.fragments() * self.passes;
        let in_a_word = WORD_BYTES.div_ceil(self.dtype.tile_bytes());
        (self.block_len(site).div_ceil(windows as u64) as usize).next_multiple_of(in_a_word)
    }

    /// What a lane sends on the current trip or, if `is_received`, what it receives.
    fn segments(
        &self,
        site: usize,
        memory: &TileMemory<'_>,
        held: &[usize],
        lane: Lane,
        is_received: bool,
    ) -> Vec<Segment> {
        let [trip, replica] = [0, 1].map(|input| memory.load::<i64>(input)[0] as usize);
        let pass = trip / self.trips();
        // A shorter lane starts later, so that all end together.
        let done = trip % self.trips() + lane.hops - self.trips() + usize::from(is_received);
        let place = self.ring.place_of(replica);
        let block = match self.purpose {
            Purpose::Sum => self.ring.ahead(place, lane.way, lane.hops - done),
            Purpose::Gather => self.ring.ahead(place, lane.way, self.ring.size - done),
        };
        let block_len = self.block_len(site) as usize;
        let (piece, first) = if self.is_within_pods() {
            (block, 0)
        } else {
            (self.cut.rings.within_pods.place_of(replica), block * block_len)
        };
        let end = (first + block_len).min(self.piece_lens[site] as usize);
        let start = first + (lane.fragment * self.passes + pass) * self.window_len(site);
        self.cut.segments(held, piece, start..end.min(start + self.window_len(site)))
    }

    fn fetch(&self, site: usize, memory: &mut TileMemory<'_>) {
        let size = self.dtype.host_bytes();
        let sums = COUNTERS..memory.inputs.len();
        let held: Vec<_> = sums.map(|input| memory.input_bytes(input).len() / size).collect();
        for (nth, &lane) in self.lanes[..memory.outputs.len()].iter().enumerate() {
            for segment in self.segments(site, memory, &held, lane, false) {
                let sum = memory.input_bytes(COUNTERS + segment.variable);
                memory.output_bytes(nth)[bytes(&segment.in_window, size)]
                    .copy_from_slice(&sum[bytes(&segment.in_variable, size)]);
            }
        }
    }

    fn take_in(&self, site: usize, memory: &mut TileMemory<'_>) {
        let size = self.dtype.host_bytes();
        let held: Vec<_> = memory.outputs.iter().map(|(_, sum)| sum.len() / size).collect();
        for (nth, &lane) in self.lanes[..memory.inputs.len() - COUNTERS].iter().enumerate() {
            let inbox = memory.input_bytes(COUNTERS + nth);
            for segment in self.segments(site, memory, &held, lane, true) {
                let received = &inbox[bytes(&segment.in_window, size)];
                let own: Range<usize> = bytes(&segment.in_variable, size);
                let own = &mut memory.output_bytes(segment.variable)[own];
                match self.purpose {
                    Purpose::Sum => memory.has_overflowed |= add(self.dtype, received, own),
                    Purpose::Gather => own.copy_from_slice(received),
                }
            }
        }
    }

    fn adding_estimate(&self, len: usize, target: &Target) -> Estimate {
        let [own, theirs] = inputs();
        let kind = TensorType::new(self.dtype, [len]);
        map::estimate(target, len, (own + theirs).issues(&[&kind, &kind], self.dtype))
    }
}

/// It says whether a sum overflows f16.
fn add(dtype: DType, terms: &[u8], sums: &mut [u8]) -> bool {
    with_number!(dtype, N => {
        let mut totals = number::load::<N>(dtype, sums).into_owned();
        for (total, &term) in totals.iter_mut().zip(&*number::load::<N>(dtype, terms)) {
            *total = total.plus(term);
        }
        number::store(dtype, &totals, sums);
        dtype == DType::F16 && number::overflows_half(&totals)
    })
}

impl<'a> Post<'a> {
    fn new(builder: &mut ProgramBuilder, round: Arc<Round>, sums: &'a [Tensor]) -> Result<Self> {
        let tiles = &round.tiles;
        let windows: Vec<_> =
            (0..tiles.len()).map(|site| (round.window_len(site), tiles[site])).collect();
        let mapping = Mapping::runs(&[windows.iter().map(|&(len, _)| len).sum()], windows);
        let [outboxes, inboxes] = ["a piece to send", "a piece received"].map(|what| {
            round.lanes.iter().map(|_| builder.allocate(what, round.dtype, &mapping)).collect()
        });
        let replica = builder.replica_number(tiles);
        let trip = builder.allocate("the trip's number", DType::U32, &replica.mapping()?);
        map_into(builder, "start the counter", Expr::Constant(0.0), &[], &trip)?;
        Ok(Self { round, sums, outboxes, inboxes, trip, replica })
    }

    /// One trip of the first so many lanes.
    fn trip(&self, builder: &mut ProgramBuilder, lanes: usize) -> Result<()> {
        let round = &self.round;
        let outboxes = &self.outboxes[..lanes];
        let inboxes = &self.inboxes[..lanes];
        let moved = move |round: &Round, site| lanes * round.window_len(site);
        let copying =
            |round: &Round, len, target: &Target| slice_estimate(target, len, round.dtype);

        let fetch = Kernel::by_size(round.clone(), moved, copying, |round, site, memory| {
            round.fetch(site, memory);
            Ok(())
        });
        self.compute(builder, "fetch the piece to pass on", self.sums, outboxes, fetch);

        let passed: Vec<(_, _, Way)> =
            (0..lanes).map(|nth| (&outboxes[nth], &inboxes[nth], round.lanes[nth].way)).collect();
        builder.pass_round("swap pieces with the neighbouring replicas", round.ring, &passed)?;

        let (cause, estimate): (_, fn(&Round, usize, &Target) -> Estimate) = match round.purpose {
            Purpose::Sum => ("add the piece that came", Round::adding_estimate),
            Purpose::Gather => ("store the piece that came", copying),
        };
        let take_in = Kernel::by_size(round.clone(), moved, estimate, |round, site, memory| {
            round.take_in(site, memory);
            Ok(())
        });
        self.compute(builder, cause, inboxes, self.sums, take_in);
        map_into(builder, "count the trip", Expr::Input(0) + 1.0, &[&self.trip], &self.trip)
    }

    fn compute(
        &self,
        builder: &mut ProgramBuilder,
        cause: &'static str,
        read: &[Tensor],
        written: &[Tensor],
        kernel: Kernel,
    ) {
        let operands = [&self.trip, &self.replica].into_iter().chain(read).map(Operand::own);
        let written: Vec<_> = written.iter().collect();
        builder.compute(cause, &self.round.tiles, operands.collect(), &written, kernel);
    }
}
