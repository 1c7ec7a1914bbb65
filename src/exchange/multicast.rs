//! Finding the elements that several tiles want, so that each is sent once.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::queues::{QueueId, Queues, SetHash, Tiles};
use super::span::Span;
use super::sweep::{Claim, Fragment, GroupSet, Sweep};
use crate::tensor::{TileId, VarId, Width};

/// Addresses of one variable that lie on one tile.
#[derive(Clone, Debug)]
pub(super) struct HeldSpan {
    pub(super) var: VarId,
    pub(super) holder: TileId,
    pub(super) span: Span,
}

impl HeldSpan {
    pub(super) fn lies_with(&self, other: &Self) -> bool {
        self.var == other.var && self.holder == other.holder
    }
}

/// Sorts spans, and joins the plain runs that touch on one tile.
pub(super) fn join(spans: &mut Vec<HeldSpan>) {
    spans.sort_unstable_by_key(|held| (held.var, held.span.start));
    spans.dedup_by(|next, kept| {
        let are_runs = next.span.is_run() && kept.span.is_run();
        let touches = are_runs && next.lies_with(kept) && next.span.start <= kept.span.end;
        if touches {
            kept.span.end = kept.span.end.max(next.span.end);
        }
        touches
    });
}

/// The part of one variable that one tile holds and may send.
#[derive(Clone, Copy)]
pub(super) struct Shard {
    pub(super) sender: TileId,
    pub(super) var: VarId,
    pub(super) width: Width,
}

/// What one group of tiles wants of one shard.
struct Request {
    shard: Shard,
    group: u32,
    /// Its part of [`Requests::spans`].
    spans: Range<u32>,
}

/// What groups of tiles want in one exchange, where their wants may overlap.
#[derive(Default)]
pub(super) struct Requests {
    groups: Vec<Tiles>,
    requests: Vec<Request>,
    spans: Vec<Span>,
}

impl Requests {
    /// Notes that all of `tiles` want all of `spans`, which [`join`] has sorted.
    pub(super) fn add(&mut self, tiles: &[TileId], spans: &[HeldSpan], width: Width) {
        let group = self.groups.len() as u32;
        self.groups.push(Tiles::from_slice(tiles));
        for in_shard in spans.chunk_by(HeldSpan::lies_with) {
            let shard = Shard { sender: in_shard[0].holder, var: in_shard[0].var, width };
            let first = self.spans.len() as u32;
            self.spans.extend(in_shard.iter().map(|held| held.span.clone()));
            self.requests.push(Request { shard, group, spans: first..self.spans.len() as u32 });
        }
    }

    pub(super) fn span_count(&self) -> usize {
        self.spans.len()
    }

    /// Cuts each shard wherever the set of tiles that want its addresses changes, and gives `send`
    /// the fragments, sorted by the queue of those tiles. Returns `None` if they are too many.
    pub(super) fn resolve(
        mut self,
        queues: &mut Queues,
        mut send: impl FnMut(&mut Queues, Shard, &[Fragment<QueueId>]),
    ) -> Option<()> {
        let key = |request: &Request| {
            (request.shard.sender.index() as u64) << 32 | request.shard.var.index() as u64
        };
        self.requests.sort_unstable_by_key(key);
        let mut sweep = Sweep::new(self.groups.len());
        let mut queue_of: FxHashMap<SetHash, QueueId> = FxHashMap::default();
        let mut claims = Vec::new();
        for requests in self.requests.chunk_by(|a, b| key(a) == key(b)) {
            claims.clear();
            for &Request { group, ref spans, .. } in requests {
                let spans = &self.spans[spans.start as usize..spans.end as usize];
                claims.extend(spans.iter().map(|span| Claim { group, span: span.clone() }));
            }
            let fragments = sweep.fragments(&mut claims, |wanting| {
                *queue_of.entry(wanting.hash).or_insert_with(|| queues.of(&self.tiles_of(wanting)))
            })?;
            fragments.sort_unstable_by_key(|fragment| fragment.label);
            send(queues, requests[0].shard, fragments);
        }
        Some(())
    }

    /// The distinct tiles of some groups, in ascending order.
    fn tiles_of(&self, groups: &GroupSet) -> Vec<TileId> {
        let mut tiles: Vec<TileId> =
            groups.members.iter().flat_map(|&group| &self.groups[group]).copied().collect();
        tiles.sort_unstable();
        tiles.dedup();
        tiles
    }
}
