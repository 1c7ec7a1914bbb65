//! From routes to messages, and to the copies that each tile makes around them.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::multicast::{self, Requests, Share, Span};
use super::queues::{Queue, QueueId, Queues, Tiles};
use super::rearrange::CopyWork;
use super::route::{Delivery, Route, Stay};
use super::tile_map::TileMap;
use crate::error::{Error, Result, limit};
use crate::tensor::nest::GO_ON;
use crate::tensor::{TileId, VarId};
use crate::tiles::Target;

/// The most messages in one exchange: an all-to-all over 16 chips' worth of 4096 rows is half of it.
const MAX_MESSAGES: usize = 1 << 25;
/// The most pieces that one exchange's views may break into, and the most deliveries of its messages.
const MAX_TRANSFERS: usize = 1 << 27;

/// What a tile does for an exchange besides using its ports.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Chores {
    /// Before the exchange.
    pub(super) pack: CopyWork,
    /// After it: unpacking, and copying local elements.
    pub(super) place: CopyWork,
    /// Memory for operands and for data that waits to be unpacked.
    pub(super) buffer_bytes: u64,
    pub(super) code_bytes: u64,
    pub(super) resident_bytes: u64,
    pub(super) retained_bytes: u64,
}

/// What one sender has for one pattern.
#[derive(Clone, Copy, Default)]
struct Supply {
    /// As it lies on the sender, each element once.
    source: CopyWork,
    /// As the receiver wants it.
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

    #[inline]
    fn received(&self, delivery: Delivery, target: &Target) -> Chores {
        // A kernel can be pointed at each transfer, which may therefore land in one piece.
        let is_operand = matches!(delivery, Delivery::Operand | Delivery::Broadcast);
        let landings =
            if is_operand { self.transfers.min(self.placed.pieces) } else { self.placed.pieces };
        let unpacked = self.is_replicated() || self.placed.is_ragged(target);
        let staged = if unpacked { self.source.bytes } else { 0 };
        Chores {
            pack: CopyWork::default(),
            resident_bytes: 0,
            retained_bytes: 0,
            place: if unpacked { self.placed } else { CopyWork::default() },
            buffer_bytes: match delivery {
                Delivery::Copy | Delivery::Result => staged,
                Delivery::Operand | Delivery::Broadcast => staged + self.placed.bytes,
            },
            code_bytes: target.receive_code_bytes * if unpacked { 1 } else { landings },
        }
    }

    fn kept(&self, delivery: Delivery, target: &Target) -> Chores {
        // A kernel can be pointed at each transfer, but cannot walk short pieces within one.
        let is_strided = self.placed.pieces > self.transfers && self.placed.is_scattered(target);
        let gathered = self.is_replicated() || is_strided;
        match delivery {
            Delivery::Copy => Chores { place: self.placed, ..Chores::default() },
            _ if gathered => {
                Chores { place: self.placed, buffer_bytes: self.placed.bytes, ..Chores::default() }
            }
            _ => Chores::default(),
        }
    }
}

impl Chores {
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

/// The messages of an exchange, and every tile's chores.
pub(super) fn derive(routes: &[Route], target: &Target) -> Result<(Vec<Queue>, TileMap<Chores>)> {
    let Planner { mut queues, mut chores, requests, .. } = Planner::over(routes, target, false)?;
    requests.resolve(&mut queues, |queues, share, fragments| {
        for message in fragments.chunk_by(|a, b| a.queue == b.queue) {
            let mut source = CopyWork::default();
            for fragment in message {
                let bytes = fragment.addresses.len() as u64 * share.element_bytes;
                source.add(&CopyWork::new(bytes, 1, bytes));
            }
            send(queues, &mut chores, target, (share.sender, message[0].queue), &source);
        }
    });
    let queues = queues.finish();
    if queues.iter().map(|queue| queue.messages.len() * queue.receivers.len()).sum::<usize>()
        > MAX_TRANSFERS
    {
        return Err(too_large());
    }
    Ok((queues, chores))
}

/// What one message carries of one variable.
pub(crate) struct Parcel {
    pub(crate) sender: TileId,
    /// Ascending, and without the sender.
    pub(crate) receivers: Vec<TileId>,
    pub(crate) var: VarId,
    /// Ascending.
    pub(crate) addresses: Vec<usize>,
}

/// The contents of an exchange's messages, by sender and then receivers. It lists every element,
/// so it is for small exchanges.
pub(crate) fn parcels(routes: &[Route], target: &Target) -> Result<Vec<Parcel>> {
    let Planner { mut queues, requests, .. } = Planner::over(routes, target, true)?;
    let mut contents: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    requests.resolve(&mut queues, |queues, Share { sender, var, .. }, fragments| {
        for fragment in fragments {
            let mut receivers = queues.receivers(fragment.queue).to_vec();
            receivers.retain(|&tile| tile != sender);
            if !receivers.is_empty() {
                let addresses = fragment.addresses.clone().map(|address| address as usize);
                contents.entry((sender, receivers, var)).or_default().extend(addresses);
            }
        }
    });
    let parcels = contents.into_iter().map(|((sender, receivers, var), mut addresses)| {
        addresses.sort_unstable();
        Parcel { sender, receivers, var, addresses }
    });
    Ok(parcels.collect())
}

#[inline(always)]
fn send(
    queues: &mut Queues,
    chores: &mut TileMap<Chores>,
    target: &Target,
    (sender, queue): (TileId, QueueId),
    source: &CopyWork,
) {
    if queues.post(queue, sender, source.bytes) {
        let chores = chores.entry(sender);
        if source.is_ragged(target) || source.needs_much_code() {
            chores.pack.add(source);
            chores.code_bytes += target.send_code_bytes;
        } else {
            chores.code_bytes += target.send_code_bytes * source.pieces;
        }
    }
}

/// Whether two broadcasts differ only in their one variable, as a norm's scale and bias do. One survey
/// then serves both.
fn are_twins(a: &Route, b: &Route) -> bool {
    let form = |Route { source, wanted, delivery, stay, .. }: &Route| {
        let is_plain = source.may_repeat() && source.vars().len() == 1 && stay.is_none();
        is_plain.then(|| (source.structure(), source.dtype(), wanted.fingerprint(), *delivery))
    };
    form(a).is_some() && form(a) == form(b)
}

struct Planner<'a> {
    target: &'a Target,
    queues: Queues,
    chores: TileMap<Chores>,
    /// Wishes that may overlap others, which wait for a search for multicasts.
    requests: Requests,
    /// For the pattern in hand.
    supplies: TileMap<Supply>,
    spans: Vec<Span>,
    /// The transfers of a broadcast that its kernel cannot read in the order in which they are stored,
    /// each once, by their holder, variable, first address and size.
    disorders: BTreeMap<(TileId, VarId, i32, u64), CopyWork>,
    transfers: usize,
}

impl<'a> Planner<'a> {
    /// Wishes that cannot overlap are posted at once by size alone, unless `keep_addresses` is set.
    fn over(routes: &[Route], target: &'a Target, keep_addresses: bool) -> Result<Self> {
        let tiles = target.total_tiles();
        let mut planner = Self {
            target,
            queues: Queues::default(),
            chores: TileMap::new(tiles),
            requests: Requests::default(),
            supplies: TileMap::new(tiles),
            spans: Vec::new(),
            disorders: BTreeMap::new(),
            transfers: 0,
        };
        let mut vars: Vec<VarId> = routes
            .iter()
            .filter(|it| it.stay.is_none())
            .flat_map(|it| it.source.vars())
            .copied()
            .collect();
        vars.sort_unstable();
        let read_twice: Vec<VarId> =
            vars.windows(2).filter(|v| v[0] == v[1]).map(|v| v[0]).collect();
        for twins in routes.chunk_by(are_twins) {
            let route = &twins[0];
            let shares =
                route.source.vars().iter().any(|var| read_twice.binary_search(var).is_ok());
            let may_overlap = keep_addresses
                || shares
                || route.source.may_repeat()
                || route.wanted.is_overlapping();
            let mut groups = vec![Tiles::new(); route.wanted.pattern_count()];
            route.wanted.tiles().for_each(|(tile, pattern)| groups[pattern].push(tile));
            for (pattern, receivers) in groups.iter().enumerate() {
                if route.stay.is_some() {
                    planner.keep(route, pattern, receivers)?
                } else {
                    planner.plan(twins, pattern, receivers, may_overlap)?
                }
            }
        }
        Ok(planner)
    }

    fn keep(&mut self, route: &Route, pattern: usize, tiles: &[TileId]) -> Result<()> {
        let mut len = route.wanted.len(pattern);
        if route.delivery == Delivery::Broadcast {
            self.survey(route, pattern, true)?;
            multicast::join(&mut self.spans);
            len = self.spans.iter().map(|span| (span.end - span.start) as usize).sum();
        }
        let bytes = (len * route.source.dtype().tile_bytes()) as u64;
        for &tile in tiles {
            let Chores { resident_bytes, retained_bytes, .. } = self.chores.entry(tile);
            *if route.stay == Some(Stay::Always) { resident_bytes } else { retained_bytes } +=
                bytes;
        }
        Ok(())
    }

    fn plan(
        &mut self,
        twins: &[Route],
        pattern: usize,
        receivers: &[TileId],
        may_overlap: bool,
    ) -> Result<()> {
        let route = &twins[0];
        let element_bytes = route.source.dtype().tile_bytes() as u64;
        self.survey(route, pattern, may_overlap)?;
        if may_overlap {
            multicast::join(&mut self.spans);
            self.requests.add(receivers, &self.spans, element_bytes);
            for twin in &twins[1..] {
                self.spans.iter_mut().for_each(|span| span.var = twin.source.vars()[0]);
                self.requests.add(receivers, &self.spans, element_bytes);
            }
            if route.delivery == Delivery::Broadcast {
                self.supplies.clear();
                for span in &self.spans {
                    let bytes = (span.end - span.start) as u64 * element_bytes;
                    let supply = self.supplies.entry(span.holder);
                    supply.source.add(&CopyWork::new(bytes, 1, bytes));
                    (supply.placed, supply.transfers) = (supply.source, supply.source.pieces);
                }
                for (&(holder, ..), disorder) in &self.disorders {
                    self.supplies.entry(holder).placed.add_pieces(disorder);
                }
            }
        } else {
            let queue = self.queues.of(receivers);
            self.queues.reserve(queue, self.supplies.entries().len());
            for &(sender, supply) in self.supplies.entries() {
                send(
                    &mut self.queues,
                    &mut self.chores,
                    self.target,
                    (sender, queue),
                    &supply.source,
                );
            }
        }
        let mut from_everywhere = Chores::default();
        for (_, supply) in self.supplies.entries() {
            from_everywhere.add(&supply.received(route.delivery, self.target));
        }
        for &receiver in twins.iter().flat_map(|_| receivers) {
            let chores = self.chores.entry(receiver);
            chores.add(&from_everywhere);
            if let Some(own) = self.supplies.get(receiver) {
                chores.remove(&own.received(route.delivery, self.target));
                chores.add(&own.kept(route.delivery, self.target));
            }
        }
        Ok(())
    }

    /// Streams one pattern's transfers into a supply for each sender and, if asked, into spans.
    fn survey(&mut self, route: &Route, pattern: usize, list_spans: bool) -> Result<()> {
        let element_bytes = route.source.dtype().tile_bytes() as u64;
        let vars = route.source.vars();
        self.supplies.clear();
        self.spans.clear();
        self.disorders.clear();
        let room = MAX_MESSAGES.saturating_sub(self.queues.posted() + self.requests.len());
        let walk = route.transfers(pattern, &mut |slot, holder, nest| {
            let (runs, len) = nest.source_run_count();
            let run_bytes = len as u64 * element_bytes;
            let source = CopyWork::new(runs as u64 * run_bytes, runs as u64, run_bytes);
            let placed = if nest.is_run() { source } else { CopyWork::of(nest, element_bytes) };
            let supply = Supply { source, placed, transfers: 1 };
            self.supplies.merge(holder, supply, Supply::add);
            if route.delivery == Delivery::Broadcast && !nest.reads_one_line() {
                let once = CopyWork::of(&nest.without_repeats(), element_bytes);
                if once.pieces > source.pieces {
                    self.disorders.insert((holder, vars[slot], nest.base.from, once.bytes), once);
                }
            }
            self.transfers += 1;
            let listed = if list_spans { self.spans.len() + runs } else { 1 };
            if self.transfers > MAX_TRANSFERS || listed > room {
                return ControlFlow::Break(());
            }
            if list_spans {
                let span = |start: i32| Span { var: vars[slot], start, end: start + len, holder };
                nest.source_runs().0.for_each(|p| self.spans.push(span(p.from)));
            }
            GO_ON
        });
        walk.continue_value().ok_or_else(too_large)
    }
}

fn too_large() -> Error {
    limit!(
        "one exchange is over the limit of {MAX_MESSAGES} messages, or of {MAX_TRANSFERS} pieces or \
         deliveries; use fewer tiles, or a layout nearer to the one that the op needs"
    )
}
