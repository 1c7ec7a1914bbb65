//! The messages of one exchange, queued by their set of receivers.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::tensor::TileId;

/// Most sets of receivers are one tile, which then needs no allocation.
pub(super) type Tiles = SmallVec<[TileId; 4]>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Message {
    pub(super) sender: TileId,
    pub(super) bytes: u32,
}

/// Messages with the same receivers. A sender may be one of them, and then skips itself; that lets
/// a group of tiles that gather each other's shares use one queue.
pub(super) struct Queue {
    /// The receivers are in ascending order.
    pub(super) receivers: Tiles,
    pub(super) messages: Vec<Message>,
    hash: SetHash,
}

impl Queue {
    #[inline]
    pub(super) fn reaches(&self, tile: TileId) -> bool {
        self.receivers.binary_search(&tile).is_ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct QueueId(u32);

/// A hash of a set that can follow it as members come and go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct SetHash(u128);

impl SetHash {
    /// The hash of a set with one member.
    pub(super) fn of(member: usize) -> Self {
        static HASHES: LazyLock<Vec<u128>> = LazyLock::new(|| (0..1 << 11).map(hash).collect());
        fn hash(member: usize) -> u128 {
            xxhash_rust::xxh3::xxh3_128(&(member as u64).to_le_bytes())
        }
        Self(HASHES.get(member).copied().unwrap_or_else(|| hash(member)))
    }

    /// Adds the other's members, or removes those that are there.
    pub(super) fn toggled(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }
}

#[derive(Default)]
pub(super) struct Queues {
    queues: Vec<Queue>,
    ids: FxHashMap<SetHash, QueueId>,
    posted: usize,
}

impl Queues {
    /// The queue for some ascending, distinct receivers.
    pub(super) fn of(&mut self, receivers: &[TileId]) -> QueueId {
        let hash = receivers
            .iter()
            .fold(SetHash::default(), |hash, tile| hash.toggled(SetHash::of(tile.index())));
        *self.ids.entry(hash).or_insert_with(|| {
            self.queues.push(Queue {
                receivers: Tiles::from_slice(receivers),
                messages: Vec::new(),
                hash,
            });
            QueueId(self.queues.len() as u32 - 1)
        })
    }

    pub(super) fn receivers(&self, queue: QueueId) -> &[TileId] {
        &self.queues[queue.0 as usize].receivers
    }

    pub(super) fn reserve(&mut self, queue: QueueId, messages: usize) {
        self.queues[queue.0 as usize].messages.reserve(messages);
    }

    /// Queues a message, unless it would only reach its sender. Says whether it did.
    #[inline(always)]
    pub(super) fn post(&mut self, queue: QueueId, sender: TileId, bytes: u64) -> bool {
        let queue = match *self.receivers(queue) {
            [only] if only == sender => return false,
            [a, b] if a == sender => self.of(&[b]),
            [a, b] if b == sender => self.of(&[a]),
            _ => queue,
        };
        let bytes = bytes.try_into().unwrap_or(u32::MAX);
        self.queues[queue.0 as usize].messages.push(Message { sender, bytes });
        self.posted += 1;
        true
    }

    pub(super) fn posted(&self) -> usize {
        self.posted
    }

    /// Leaves one message for each sender and set of receivers. The widest sets come first, and
    /// each set's messages are in the order of their senders.
    pub(super) fn finish(mut self) -> Vec<Queue> {
        for index in 0..self.queues.len() {
            if self.queues[index].receivers.len() <= 2 {
                continue;
            }
            let mut messages = std::mem::take(&mut self.queues[index].messages);
            // A sender that skips itself belongs in the queue of the other receivers, if they have one.
            messages.retain(|&message| {
                let queue = &self.queues[index];
                if !queue.reaches(message.sender) {
                    return true;
                }
                let others = queue.hash.toggled(SetHash::of(message.sender.index()));
                let Some(&QueueId(narrower)) = self.ids.get(&others) else { return true };
                self.queues[narrower as usize].messages.push(message);
                false
            });
            self.queues[index].messages = messages;
        }
        self.queues.retain(|queue| !queue.messages.is_empty());
        for queue in &mut self.queues {
            queue.messages.sort_by_key(|message| message.sender);
            queue.messages.dedup_by(|next, kept| {
                let same = next.sender == kept.sender;
                if same {
                    kept.bytes = kept.bytes.saturating_add(next.bytes);
                }
                same
            });
        }
        self.queues.sort_by_key(|queue| std::cmp::Reverse(queue.receivers.len()));
        self.queues
    }
}
