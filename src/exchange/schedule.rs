//! The static schedule of an exchange: an event-driven greedy booking of ports and links.

use std::hint::black_box;

use smallvec::SmallVec;

use super::admission::Admission;
use super::calendar::Calendar;
use super::queues::{Message, Queue, Tiles};
use super::topology::{Link, Position};
use super::wait_lists::WaitLists;
use crate::tensor::TileId;
use crate::tiles::Target;

/// How many of a queue's next messages are searched for the sender that is free soonest.
const LOOKAHEAD: usize = 16;

/// How many of a queue's receivers are looked at together. It changes no schedule.
const RECEIVERS_AT_ONCE: usize = 8;

/// About how many messages a host core's cache holds.
const CACHED_MESSAGES: usize = 1 << 17;

/// A message's place in the schedule.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Booking<'a> {
    pub(crate) sender: TileId,
    /// The receivers of its queue. They may include the sender, which does not receive.
    audience: &'a [TileId],
    pub(crate) bytes: u64,
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl Booking<'_> {
    pub(crate) fn receivers(&self) -> impl Iterator<Item = TileId> + '_ {
        self.audience.iter().copied().filter(|&tile| tile != self.sender)
    }
}

/// One of a tile's two ports.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Port {
    pub(super) bytes: u64,
    pub(super) busy: u64,
}

impl Port {
    /// The sums wrap, because a sender's own part of a multicast is taken off before the whole is added.
    #[inline]
    fn add(&mut self, other: Self) {
        self.bytes = self.bytes.wrapping_add(other.bytes);
        self.busy = self.busy.wrapping_add(other.busy);
    }

    fn negated(self) -> Self {
        Self { bytes: self.bytes.wrapping_neg(), busy: self.busy.wrapping_neg() }
    }
}

#[derive(Debug, Default)]
pub(super) struct Schedule {
    pub(super) length: u64,
    /// The latency between the slowest pair of tiles.
    pub(super) latency: u64,
    pub(super) bytes_between_ipus: u64,
    pub(super) send: Vec<Port>,
    pub(super) receive: Vec<Port>,
}

/// What the scheduler knows of a queue besides its messages.
struct QueueState {
    /// The index of its first message that is not booked.
    next: usize,
    /// The first receivers whose partner is not one.
    unpaired: Tiles,
    ipus: SmallVec<[usize; 2]>,
    /// The corners of a large set of receivers, which bound a latency without a look at each tile.
    corners: Option<Box<[Position; 4]>>,
    /// The latency that no sender on their chip exceeds.
    longest: u64,
    /// What has been booked for all its receivers' ports, and is added to them at the end.
    received: Port,
}

/// Queues wake in order of time. A woken queue whose receivers are free books the one of its next
/// messages that can start soonest.
pub(super) fn schedule(
    mut queues: Vec<Queue>,
    target: &Target,
    mut observe: impl FnMut(&Booking<'_>),
) -> Schedule {
    if queues.is_empty() {
        return Schedule::default();
    }
    let mut resources = Resources::new(target, &queues);
    let mut states: Vec<QueueState> =
        queues.iter_mut().map(|queue| resources.prepare(queue)).collect();
    let mut calendar = Calendar::new(queues.len());
    let mut woken = Vec::new();
    let mut admission = Admission::new(&queues);
    let mut wait_lists = WaitLists::new(queues.len());
    admission.admit(&mut calendar, 0);
    let is_large = queues.iter().map(|queue| queue.messages.len()).sum::<usize>() > CACHED_MESSAGES;
    while let Some(now) = calendar.advance(&mut woken) {
        if is_large {
            // Each queue's next messages miss the host's cache. Touched together, their misses overlap.
            for &queue in &woken {
                let waiting = &queues[queue as usize].messages[states[queue as usize].next..];
                black_box([waiting[0], waiting[waiting.len().min(LOOKAHEAD) - 1]]);
            }
        }
        // Of queues that wake together, the wider goes first.
        let mut turns = &woken[..];
        while let Some(queue) = wait_lists.next_turn(&mut turns) {
            if let Some(holder) = resources.blocker(queue, &queues[queue as usize].receivers, now) {
                wait_lists.release_now(queue);
                let at = holder as usize;
                if holder < queue && states[at].next < queues[at].messages.len() {
                    wait_lists.wait(queue, holder);
                } else {
                    calendar.wake_at(resources.held_until[at], queue);
                }
                continue;
            }
            let Queue { receivers, messages, .. } = &mut queues[queue as usize];
            let state = &mut states[queue as usize];
            let waiting = &mut messages[state.next..];
            waiting.swap(0, resources.soonest(waiting, now));
            let booking = resources.book(waiting[0], receivers, state, now);
            resources.hold(receivers, queue, booking.end);
            observe(&booking);
            state.next += 1;
            if state.next < messages.len() {
                calendar.wake_at(booking.end, queue);
            } else {
                wait_lists.release_at(queue, booking.end, &mut calendar);
                admission.release(receivers.len());
                admission.admit(&mut calendar, booking.end);
            }
        }
    }
    for (queue, state) in queues.iter().zip(states) {
        for tile in &queue.receivers {
            resources.schedule.receive[tile.index()].add(state.received);
        }
    }
    resources.schedule
}

fn partner(tile: TileId) -> TileId {
    TileId::new(tile.index() ^ 1)
}

/// When each port and link is next free.
struct Resources<'a> {
    target: &'a Target,
    send_free: Vec<u64>,
    /// For each receiving port, the queue that last booked it; at first, one past the last queue.
    holders: Vec<u32>,
    /// For each queue, the end of its last booking.
    held_until: Vec<u64>,
    /// For each queue, whether no other has booked any of its ports since.
    holds_all: Vec<bool>,
    link_free: Vec<f64>,
    positions: Vec<Option<Position>>,
    schedule: Schedule,
}

impl<'a> Resources<'a> {
    fn new(target: &'a Target, queues: &[Queue]) -> Self {
        let last = |queue: &Queue| {
            let senders = queue.messages.iter().map(|message| message.sender);
            senders.chain(queue.receivers.last().copied()).max()
        };
        // The tables reach the last tile involved, and its partner.
        let tiles = queues.iter().filter_map(last).max().map_or(0, |tile| tile.index() + 2);
        let ports = || vec![Port::default(); tiles];
        Self {
            target,
            send_free: vec![0; tiles],
            holders: vec![queues.len() as u32; tiles],
            held_until: vec![0; queues.len() + 1],
            holds_all: vec![false; queues.len() + 1],
            link_free: vec![0.0; Link::count(target)],
            positions: vec![None; tiles],
            schedule: Schedule { send: ports(), receive: ports(), ..Schedule::default() },
        }
    }

    fn prepare(&mut self, queue: &mut Queue) -> QueueState {
        // Starting each queue at a different sender spreads the first requests over the senders.
        let turn = queue.messages.partition_point(|message| message.sender <= queue.receivers[0]);
        queue.messages.rotate_left(turn);
        let receivers = || queue.receivers.iter().copied();
        let unpaired = receivers().filter(|&tile| !queue.reaches(partner(tile))).take(2).collect();
        let mut ipus = SmallVec::new();
        for ipu in receivers().map(|tile| tile.index() / self.target.tiles) {
            if ipus.last() != Some(&ipu) {
                ipus.push(ipu);
            }
        }
        let corners = if queue.receivers.len() > 4 {
            Position::corners(receivers().map(|tile| self.position(tile))).map(Box::new)
        } else {
            None
        };
        let delay = match &corners {
            Some(corners) => corners.iter().map(|corner| corner.longest_delay(self.target)).max(),
            None => receivers().map(|tile| self.position(tile).longest_delay(self.target)).max(),
        };
        let longest = self.target.latency_cycles + delay.unwrap_or(0);
        QueueState { next: 0, unpaired, ipus, corners, longest, received: Port::default() }
    }

    #[inline]
    fn position(&mut self, tile: TileId) -> Position {
        *self.positions[tile.index()].get_or_insert_with(|| Position::of(tile, self.target))
    }

    /// A queue that holds any of these ports past `now`. It is the latest of a few, so that a wide queue
    /// seldom wakes to wait again.
    #[inline]
    fn blocker(&self, queue: u32, receivers: &[TileId], now: u64) -> Option<u32> {
        if self.holds_all[queue as usize] {
            return None;
        }
        let until = |holder: &u32| self.held_until[*holder as usize];
        let latest = |tiles: &[TileId]| {
            tiles.iter().map(|tile| self.holders[tile.index()]).max_by_key(until)
        };
        receivers.chunks(RECEIVERS_AT_ONCE).filter_map(latest).find(|holder| until(holder) > now)
    }

    /// A sender among the receivers holds its port too. Left free, it would let a narrow queue in, for
    /// which the whole set would wait.
    #[inline]
    fn hold(&mut self, receivers: &[TileId], queue: u32, until: u64) {
        if !self.holds_all[queue as usize] {
            for tile in receivers {
                let last = std::mem::replace(&mut self.holders[tile.index()], queue);
                self.holds_all[last as usize] = false;
            }
        }
        self.held_until[queue as usize] = until;
        self.holds_all[queue as usize] = true;
    }

    #[inline]
    fn soonest(&self, waiting: &[Message], now: u64) -> usize {
        let start = |message: &Message| self.send_free[message.sender.index()].max(now);
        if start(&waiting[0]) == now {
            return 0;
        }
        // A key holds the time and the index in one number, so that the search has no branch to mispredict.
        let keys = waiting
            .iter()
            .take(LOOKAHEAD)
            .zip(0..)
            .map(|(message, at)| start(message) * LOOKAHEAD as u64 + at);
        keys.fold(u64::MAX, u64::min) as usize % LOOKAHEAD
    }

    #[inline(always)]
    fn book<'q>(
        &mut self,
        message: Message,
        audience: &'q [TileId],
        state: &mut QueueState,
        now: u64,
    ) -> Booking<'q> {
        let target = self.target;
        let sender = message.sender;
        let bytes = u64::from(message.bytes);
        let mut start = now.max(self.send_free[sender.index()]);
        // A division for each message would show in the time of an all-to-all.
        let mut cycles = match target.port_bytes {
            width if width.is_power_of_two() => (bytes + width - 1) >> width.trailing_zeros(),
            width => bytes.div_ceil(width),
        };
        if target.ipus > 1 && state.ipus[..] != [sender.index() / target.tiles] {
            start = self.book_links(sender, bytes, &state.ipus, start);
            let off_chip = target.cycles_in(bytes as f64 / target.tile_link_gb_per_s);
            cycles = cycles.max(off_chip.round() as u64);
        } else if self.is_double_width(sender, audience, state) {
            // The sender borrows its partner's send port.
            let borrowed = &mut self.send_free[partner(sender).index()];
            start = start.max(*borrowed);
            cycles = cycles.div_ceil(2);
            *borrowed = start + cycles;
        }
        let booking = Booking { sender, audience, bytes, start, end: start + cycles };
        let load = Port { bytes, busy: cycles };
        self.send_free[sender.index()] = booking.end;
        self.schedule.send[sender.index()].add(load);
        state.received.add(load);
        if audience.len() > 2 && audience.binary_search(&sender).is_ok() {
            self.schedule.receive[sender.index()].add(load.negated());
        }
        if self.schedule.latency < state.longest {
            self.note_latency(&booking, state);
        }
        self.schedule.length = self.schedule.length.max(booking.end);
        booking
    }

    #[inline]
    fn note_latency(&mut self, booking: &Booking<'_>, state: &QueueState) {
        let from = self.position(booking.sender);
        let least = self.target.latency_cycles;
        let is_covered =
            |corner: &Position| least + from.delay_to(*corner) <= self.schedule.latency;
        if state.corners.as_ref().is_some_and(|corners| corners.iter().all(is_covered)) {
            return;
        }
        for receiver in booking.receivers() {
            let latency = least + from.delay_to(self.position(receiver));
            self.schedule.latency = self.schedule.latency.max(latency);
        }
    }

    #[inline]
    fn is_double_width(&self, sender: TileId, audience: &[TileId], state: &QueueState) -> bool {
        let least = self.target.double_width_tiles;
        audience.len() >= least
            && state.unpaired.iter().all(|&tile| tile == sender || partner(tile) == sender)
            && audience.len() - usize::from(audience.binary_search(&sender).is_ok()) >= least
    }

    /// Books every link on the way to `ipus`, and gives the time at which the message may start.
    /// A link is far faster than a tile, so it is free again long before the sender is.
    fn book_links(&mut self, sender: TileId, bytes: u64, ipus: &[usize], earliest: u64) -> u64 {
        let target = self.target;
        let mut links = Vec::new();
        for &ipu in ipus {
            let path = Link::path(sender.index() / target.tiles, ipu, target);
            let latency: f64 = path.iter().map(|link| link.latency(target)).sum();
            self.schedule.latency = self.schedule.latency.max(latency.round() as u64);
            links.extend(path);
        }
        links.sort_unstable();
        links.dedup();
        let mut start = earliest;
        for link in links {
            // Links buffer, so each takes its messages in turn without waiting for the others.
            let free = &mut self.link_free[link.index()];
            let turn = free.max(earliest as f64);
            *free = turn + link.occupancy(bytes, target);
            start = start.max(turn as u64);
            self.schedule.length = self.schedule.length.max(*free as u64);
        }
        self.schedule.bytes_between_ipus += bytes;
        start
    }
}
