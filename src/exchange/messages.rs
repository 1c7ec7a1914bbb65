//! From routes to messages, and to the copies that each tile makes around them.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::multicast::{self, HeldSpan, Requests, Shard};
use super::queues::{Queue, QueueId, Queues, Tiles};
use super::rearrange::CopyWork;
use super::route::{Delivery, Route};
use super::span::Span;
use super::sweep::{Claim, Sweep};
use super::tile_map::TileMap;
use crate::error::{Error, Result, limit};
use crate::tensor::nest::GO_ON;
use crate::tensor::shape::wide_product;
use crate::tensor::{TileId, VarId, Width};
use crate::tiles::Target;

/// The most messages in one exchange: an all-to-all over 16 chips' worth of 4096 rows is half of it.
const MAX_MESSAGES: usize = 1 << 25;
/// The most pieces that one exchange's views may break into, and the most deliveries of its messages.
const MAX_TRANSFERS: usize = 1 << 27;

/// What a tile does for an exchange besides using its ports.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Overhead {
    /// The copies that pack its messages before the exchange.
    pub(super) pack: CopyWork,
    /// The copies after the exchange, which unpack messages and move local elements.
    pub(super) place: CopyWork,
    /// Memory for operands and for data that waits to be unpacked.
    pub(super) buffer_bytes: u64,
    pub(super) code_bytes: u64,
}

/// What one sender has for one pattern.
#[derive(Clone, Copy, Default)]
struct Supply {
    /// The elements as they lie on the sender, each once.
    source: CopyWork,
    /// The elements as the receiver wants them.
    placed: CopyWork,
    transfers: u64,
}

impl Supply {
    #[inline]
    fn add(&mut self, other: Self) {
        self.source.add(&other.source);
        self.placed.add(&other.placed);
        self.transfers += other.transfers;
    }

    fn is_replicated(&self) -> bool {
        self.placed.bytes > self.source.bytes
    }

    /// What another tile pays to receive it.
    #[inline]
    fn received(&self, delivery: Delivery, target: &Target) -> Overhead {
        // A kernel can be pointed at each transfer, which may therefore land in one piece.
        let is_operand = matches!(delivery, Delivery::Operand | Delivery::Broadcast);
        let landings =
            if is_operand { self.transfers.min(self.placed.pieces) } else { self.placed.pieces };
        let unpacked = self.is_replicated() || self.placed.is_ragged(target);
        let staged = if unpacked { self.source.bytes } else { 0 };
        Overhead {
            pack: CopyWork::default(),

            place: if unpacked { self.placed } else { CopyWork::default() },
            buffer_bytes: match delivery {
                Delivery::Copy | Delivery::Result => staged,
                Delivery::Operand | Delivery::Broadcast => staged + self.placed.bytes,
            },
            code_bytes: target.receive_code_bytes * if unpacked { 1 } else { landings },
        }
    }

    /// What the sender pays to use it where it lies.
    fn local(&self, delivery: Delivery, target: &Target) -> Overhead {
        // A kernel can be pointed at each transfer, but cannot walk short pieces within one.
        let is_strided = self.placed.pieces > self.transfers && self.placed.is_scattered(target);
        let gathered = self.is_replicated() || is_strided;
        match delivery {
            Delivery::Copy => Overhead { place: self.placed, ..Overhead::default() },
            _ if gathered => Overhead {
                place: self.placed,
                buffer_bytes: self.placed.bytes,
                ..Overhead::default()
            },
            _ => Overhead::default(),
        }
    }
}

impl Overhead {
    #[inline]
    fn add(&mut self, other: &Self) {
        self.place.add(&other.place);
        self.buffer_bytes += other.buffer_bytes;
        self.code_bytes += other.code_bytes;
    }

    fn remove(&mut self, other: &Self) {
        self.place.remove(&other.place);
        self.buffer_bytes -= other.buffer_bytes;
        self.code_bytes -= other.code_bytes;
    }
}

/// The messages of an exchange, and every tile's overhead.
pub(super) fn derive(routes: &[Route], target: &Target) -> Result<(Vec<Queue>, TileMap<Overhead>)> {
    let Planner { mut queues, mut overheads, requests, .. } = Planner::over(routes, target, false)?;
    let resolved = requests.resolve(&mut queues, |queues, shard, fragments| {
        for message in fragments.chunk_by(|a, b| a.label == b.label) {
            let mut source = CopyWork::default();
            for fragment in message {
                let bytes = shard.width.bytes(fragment.addresses.len() as u64);
                source.add(&CopyWork::of_pieces(fragment.count, bytes));
            }
            send(queues, &mut overheads, target, shard.sender, message[0].label, &source);
        }
    });
    resolved.ok_or_else(too_large)?;
    let queues = queues.finish();
    let deliveries =
        queues.iter().map(|queue| wide_product([queue.messages.len(), queue.receivers.len()]));
    if deliveries.sum::<u64>() > MAX_TRANSFERS as u64 {
        return Err(too_large());
    }
    Ok((queues, overheads))
}

/// What one message carries of one variable.
pub(crate) struct Parcel {
    pub(crate) sender: TileId,
    /// The receivers are in ascending order, and the sender is not one.
    pub(crate) receivers: Vec<TileId>,
    pub(crate) var: VarId,
    /// The addresses are in ascending order.
    pub(crate) addresses: Vec<usize>,
}

/// The contents of an exchange's messages, by sender and then receivers. It lists every element,
/// so it is for small exchanges.
pub(crate) fn parcels(routes: &[Route], target: &Target) -> Result<Vec<Parcel>> {
    let Planner { mut queues, requests, .. } = Planner::over(routes, target, true)?;
    let mut contents: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    let resolved = requests.resolve(&mut queues, |queues, Shard { sender, var, .. }, fragments| {
        for fragment in fragments {
            let mut receivers = queues.receivers(fragment.label).to_vec();
            receivers.retain(|&tile| tile != sender);
            if !receivers.is_empty() {
                let addresses = fragment.addresses.clone().map(|address| address as usize);
                contents.entry((sender, receivers, var)).or_default().extend(addresses);
            }
        }
    });
    resolved.ok_or_else(too_large)?;
    let parcels = contents.into_iter().map(|((sender, receivers, var), mut addresses)| {
        addresses.sort_unstable();
        Parcel { sender, receivers, var, addresses }
    });
    Ok(parcels.collect())
}

#[inline(always)]
fn send(
    queues: &mut Queues,
    overheads: &mut TileMap<Overhead>,
    target: &Target,
    sender: TileId,
    queue: QueueId,
    source: &CopyWork,
) {
    if queues.post(queue, sender, source.bytes) {
        let overhead = overheads.entry(sender);
        if source.is_ragged(target) || source.needs_much_code() {
            overhead.pack.add(source);
            overhead.code_bytes += target.send_code_bytes;
        } else {
            overhead.code_bytes += target.send_code_bytes * source.pieces;
        }
    }
}

/// Whether two broadcasts differ only in their one variable, as a norm's scale and bias do. One survey
/// then serves both.
fn are_twins(a: &Route, b: &Route) -> bool {
    let form = |Route { source, wanted, delivery, .. }: &Route| {
        let is_plain = source.may_repeat() && source.vars().len() == 1;
        is_plain.then(|| (source.structure(), source.dtype(), wanted.structure(), *delivery))
    };
    form(a).is_some() && form(a) == form(b)
}

/// Identifies a transfer, whichever of its repeats it is.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TransferKey {
    holder: TileId,
    var: VarId,
    first_address: i32,
    bytes: u64,
}

struct Planner<'a> {
    target: &'a Target,
    /// Whether every run of addresses is listed, so that each fragment stands only for itself.
    lists_every_run: bool,
    queues: Queues,
    overheads: TileMap<Overhead>,
    /// The wants that may overlap others. They wait for the search for multicasts.
    requests: Requests,
    /// What each sender has for the pattern that was last surveyed.
    supplies: TileMap<Supply>,
    /// The addresses that the same pattern reads, if the survey listed them.
    spans: Vec<HeldSpan>,
    /// The transfers of a broadcast whose kernel cannot read them in the order of their storage.
    reorderings: BTreeMap<TransferKey, CopyWork>,
    /// Finds the runs of addresses that a broadcast reads.
    sweep: Sweep<()>,
    transfers: usize,
}

impl<'a> Planner<'a> {
    /// Plans every route. Wants that cannot overlap are posted at once, by their size alone, unless
    /// `lists_every_run` is set.
    fn over(routes: &[Route], target: &'a Target, lists_every_run: bool) -> Result<Self> {
        let tiles = target.total_tiles();
        let mut planner = Self {
            target,
            lists_every_run,
            queues: Queues::default(),
            overheads: TileMap::new(tiles),
            requests: Requests::default(),
            supplies: TileMap::new(tiles),
            spans: Vec::new(),
            sweep: Sweep::new(1),
            reorderings: BTreeMap::new(),
            transfers: 0,
        };
        let mut vars: Vec<VarId> =
            routes.iter().flat_map(|route| route.source.vars()).copied().collect();
        vars.sort_unstable();
        let read_twice: Vec<VarId> =
            vars.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect();
        for twins in routes.chunk_by(are_twins) {
            let route = &twins[0];
            let shares_a_variable =
                route.source.vars().iter().any(|var| read_twice.binary_search(var).is_ok());
            let may_overlap = lists_every_run
                || shares_a_variable
                || route.source.may_repeat()
                || route.wanted.is_overlapping();
            let mut groups = vec![Tiles::new(); route.wanted.pattern_count()];
            for (tile, pattern) in route.wanted.tiles() {
                groups[pattern].push(tile);
            }
            for (pattern, receivers) in groups.iter().enumerate() {
                planner.plan(twins, pattern, receivers, may_overlap)?;
            }
        }
        Ok(planner)
    }

    fn plan(
        &mut self,
        twins: &[Route],
        pattern: usize,
        receivers: &[TileId],
        may_overlap: bool,
    ) -> Result<()> {
        let route = &twins[0];
        let width = route.source.dtype().tile_width();
        self.survey(route, pattern, may_overlap)?;
        if may_overlap {
            self.requests.add(receivers, &self.spans, width);
            for twin in &twins[1..] {
                for span in &mut self.spans {
                    span.var = twin.source.vars()[0];
                }
                self.requests.add(receivers, &self.spans, width);
            }
            if route.delivery == Delivery::Broadcast {
                self.supply_each_element_once(width)?;
            }
        } else {
            let queue = self.queues.of(receivers);
            self.queues.reserve(queue, self.supplies.entries().len());
            for &(sender, supply) in self.supplies.entries() {
                send(
                    &mut self.queues,
                    &mut self.overheads,
                    self.target,
                    sender,
                    queue,
                    &supply.source,
                );
            }
        }
        let mut from_everywhere = Overhead::default();
        for (_, supply) in self.supplies.entries() {
            from_everywhere.add(&supply.received(route.delivery, self.target));
        }
        for &receiver in twins.iter().flat_map(|_| receivers) {
            let overhead = self.overheads.entry(receiver);
            overhead.add(&from_everywhere);
            if let Some(own) = self.supplies.get(receiver) {
                overhead.remove(&own.received(route.delivery, self.target));
                overhead.add(&own.local(route.delivery, self.target));
            }
        }
        Ok(())
    }

    /// Replaces the supplies with the surveyed spans' runs, as a broadcast needs no element twice.
    fn supply_each_element_once(&mut self, width: Width) -> Result<()> {
        self.supplies.clear();
        for in_shard in self.spans.chunk_by(HeldSpan::lies_with) {
            let supply = self.supplies.entry(in_shard[0].holder);
            let mut add_runs = |count, len: i32| {
                supply.source.add(&CopyWork::of_pieces(count, width.bytes(len as u64)));
            };
            if in_shard.iter().all(|held| held.span.is_run()) {
                // The survey has already joined the runs that touch.
                for HeldSpan { span, .. } in in_shard {
                    add_runs(1, span.end - span.start);
                }
            } else {
                let claim = |held: &HeldSpan| Claim { group: 0, span: held.span.clone() };
                let mut claims: Vec<Claim> = in_shard.iter().map(claim).collect();
                for run in self.sweep.fragments(&mut claims, |_| ()).ok_or_else(too_large)? {
                    add_runs(run.count, run.addresses.end - run.addresses.start);
                }
            }
            supply.placed = supply.source;
            supply.transfers = supply.source.pieces;
        }
        for (transfer, reordering) in &self.reorderings {
            self.supplies.entry(transfer.holder).placed.add_pieces(reordering);
        }
        Ok(())
    }

    /// Streams one pattern's transfers into a supply for each sender and, if asked, into spans.
    fn survey(&mut self, route: &Route, pattern: usize, list_spans: bool) -> Result<()> {
        let width = route.source.dtype().tile_width();
        let vars = route.source.vars();
        self.supplies.clear();
        self.spans.clear();
        self.reorderings.clear();
        let room = MAX_MESSAGES.saturating_sub(self.queues.posted() + self.requests.span_count());
        let walk = route.transfers(pattern, &mut |slot, holder, nest| {
            let (runs, len) = nest.source_run_count();
            let var = vars[slot];
            let source = CopyWork::of_pieces(runs as u64, width.bytes(len as u64));
            let placed = if nest.is_run() { source } else { CopyWork::of(nest, width) };
            let supply = Supply { source, placed, transfers: 1 };
            self.supplies.merge(holder, supply, Supply::add);
            if route.delivery == Delivery::Broadcast && !nest.reads_one_line() {
                let once = CopyWork::of(&nest.without_repeats(), width);
                if once.pieces > source.pieces {
                    let first_address = nest.base.from;
                    let transfer = TransferKey { holder, var, first_address, bytes: once.bytes };
                    self.reorderings.insert(transfer, once);
                }
            }
            self.transfers += 1;
            let new_spans = if self.lists_every_run { runs } else { 1 };
            if self.transfers > MAX_TRANSFERS || self.spans.len() + new_spans > room {
                return ControlFlow::Break(());
            }
            if list_spans {
                let mut list = |span| self.spans.push(HeldSpan { var, holder, span });
                let run_at = |start| Span::run(start..start + len);
                if runs == 1 {
                    list(run_at(nest.base.from));
                } else if self.lists_every_run {
                    let (starts, _) = nest.source_runs();
                    starts.for_each(|start| list(run_at(start.from)));
                } else {
                    list(Span::of(nest));
                }
            }
            GO_ON
        });
        walk.continue_value().ok_or_else(too_large)?;
        multicast::join(&mut self.spans);
        Ok(())
    }
}

fn too_large() -> Error {
    limit!(
        "one exchange is over the limit of {MAX_MESSAGES} messages, or of {MAX_TRANSFERS} pieces or \
         deliveries; use fewer tiles, or a layout nearer to the one that the op needs"
    )
}
