//! Finding the elements that several tiles want, so that each is sent once.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::queues::{QueueId, Queues, SetHash, Tiles};
use crate::tensor::{TileId, VarId};

/// A run of addresses on one tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub(super) var: VarId,
    pub(super) start: i32,
    pub(super) end: i32,
    pub(super) holder: TileId,
}

/// Sorts spans and joins those that touch on one tile.
pub(super) fn join(spans: &mut Vec<Span>) {
    spans.sort_unstable();
    spans.dedup_by(|next, kept| {
        let touches = (next.var, next.holder) == (kept.var, kept.holder) && next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
}

/// Where a group's wish for some addresses starts or ends.
#[derive(Clone, Copy)]
struct Edge {
    address: i32,
    group: u32,
}

/// What one group of tiles wants of one tile's share of one variable.
struct Wish {
    sender: TileId,
    var: VarId,
    element_bytes: u32,
    group: u32,
    /// Its part of [`Requests::spans`].
    spans: Range<u32>,
}

#[derive(Default)]
pub(super) struct Requests {
    groups: Vec<Tiles>,
    wishes: Vec<Wish>,
    /// Each one's start and end.
    spans: Vec<[i32; 2]>,
}

/// A stretch of one variable that goes from one tile to one set of receivers.
pub(super) struct Fragment {
    pub(super) queue: QueueId,
    pub(super) addresses: Range<i32>,
}

/// One tile's share of one variable.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub(super) sender: TileId,
    pub(super) var: VarId,
    pub(super) element_bytes: u64,
}

impl Requests {
    /// Notes that all of `tiles` want all of `spans`, which [`join`] has tidied.
    pub(super) fn add(&mut self, tiles: &[TileId], spans: &[Span], element_bytes: u64) {
        let group = self.groups.len() as u32;
        self.groups.push(Tiles::from_slice(tiles));
        for held in spans.chunk_by(|a, b| (a.var, a.holder) == (b.var, b.holder)) {
            let Span { holder: sender, var, .. } = held[0];
            let first = self.spans.len() as u32;
            self.spans.extend(held.iter().map(|span| [span.start, span.end]));
            let element_bytes = element_bytes as u32;
            let spans = first..self.spans.len() as u32;
            self.wishes.push(Wish { sender, var, element_bytes, group, spans });
        }
    }

    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    /// Cuts each tile's addresses wherever the set of tiles that want them changes, and hands over
    /// each share's fragments, sorted by queue.
    pub(super) fn resolve(
        mut self,
        queues: &mut Queues,
        mut send: impl FnMut(&mut Queues, Share, &[Fragment]),
    ) {
        self.wishes.sort_unstable_by_key(|wish| {
            (wish.sender.index() as u64) << 32 | wish.var.index() as u64
        });
        let mut wanting = GroupSet::new(self.groups.len());
        let mut queue_of: FxHashMap<SetHash, QueueId> = FxHashMap::default();
        let mut edges = Vec::new();
        let mut fragments = Vec::<Fragment>::new();
        for wishes in self.wishes.chunk_by(|a, b| (a.sender, a.var) == (b.sender, b.var)) {
            for &Wish { group, ref spans, .. } in wishes {
                let ends = self.spans[spans.start as usize..spans.end as usize].as_flattened();
                edges.extend(ends.iter().map(|&address| Edge { address, group }));
            }
            edges.sort_unstable_by_key(|edge| edge.address);
            let mut open = None;
            for at_once in edges.chunk_by(|a, b| a.address == b.address) {
                let address = at_once[0].address;
                if let (Some(_), Some(fragment)) = (open, fragments.last_mut()) {
                    fragment.addresses.end = address;
                }
                at_once.iter().for_each(|edge| wanting.toggle(edge.group as usize));
                let queue = (!wanting.members.is_empty()).then(|| {
                    *queue_of
                        .entry(wanting.hash)
                        .or_insert_with(|| queues.of(&wanting.tiles(&self.groups)))
                });
                if let Some(queue) = queue.filter(|_| queue != open) {
                    fragments.push(Fragment { queue, addresses: address..address });
                }
                open = queue;
            }
            fragments.sort_unstable_by_key(|fragment| fragment.queue);
            let Wish { sender, var, element_bytes, .. } = wishes[0];
            send(queues, Share { sender, var, element_bytes: element_bytes.into() }, &fragments);
            edges.clear();
            fragments.clear();
        }
    }
}

/// The groups that want the address in hand.
struct GroupSet {
    members: Vec<usize>,
    places: Vec<Option<u32>>,
    /// Of each group alone.
    hashes: Vec<SetHash>,
    hash: SetHash,
}

impl GroupSet {
    fn new(groups: usize) -> Self {
        let hashes = (0..groups).map(SetHash::of).collect();
        Self { members: Vec::new(), places: vec![None; groups], hashes, hash: SetHash::default() }
    }

    fn toggle(&mut self, group: usize) {
        self.hash = self.hash.toggled(self.hashes[group]);
        if let Some(place) = self.places[group].take() {
            self.members.swap_remove(place as usize);
            if let Some(&moved) = self.members.get(place as usize) {
                self.places[moved] = Some(place);
            }
        } else {
            self.places[group] = Some(self.members.len() as u32);
            self.members.push(group);
        }
    }

    fn tiles(&self, groups: &[Tiles]) -> Vec<TileId> {
        let mut tiles: Vec<TileId> =
            self.members.iter().flat_map(|&g| &groups[g]).copied().collect();
        tiles.sort_unstable();
        tiles.dedup();
        tiles
    }
}
