//! Where tiles and IPUs lie: latency by position, and the links between chips.

use crate::tensor::{TileId, TileRange};
use crate::tiles::{IPUS_IN_A_MACHINE, IPUS_IN_A_POD, Target};

const COLUMNS: usize = 16;
const TILES_IN_A_ROW: usize = 4;

/// A tile's place on its chip, in the terms of the latency formula.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    /// Its distance along the exchange spine. Columns 8 to 15 come back along its other side.
    x: i32,
    far_side: bool,
    row: i32,
}

impl Position {
    pub(super) fn of(tile: TileId, target: &Target) -> Self {
        let rows = rows(target);
        let on_chip = tile.index() % target.tiles;
        let column = on_chip / (TILES_IN_A_ROW * rows);
        let pair = on_chip % (TILES_IN_A_ROW * rows) / 2;
        Self {
            x: column.min(COLUMNS - 1 - column) as i32,
            far_side: column >= COLUMNS / 2,
            row: pair.min(2 * rows - 1 - pair) as i32,
        }
    }

    /// The most that [`Self::delay_to`] gives for this receiver.
    pub(super) fn longest_delay(self, target: &Target) -> u64 {
        let row = rows(target) as i32 - 1;
        let last = COLUMNS as i32 / 2 - 1;
        let corners = [(0, false), (last, false), (0, true), (last, true)]
            .map(|(x, far_side)| Self { x, far_side, row });
        corners.iter().map(|from| from.delay_to(self)).max().unwrap_or(0)
    }

    /// Four places of which one is at least as far from any sender as each of `receivers` is.
    pub(super) fn corners(receivers: impl Iterator<Item = Self>) -> Option<[Self; 4]> {
        let mut ends = [None::<(i32, i32)>; 2];
        let mut row = 0;
        for receiver in receivers {
            let (least, most) =
                ends[usize::from(receiver.far_side)].get_or_insert((receiver.x, receiver.x));
            *least = receiver.x.min(*least);
            *most = receiver.x.max(*most);
            row = receiver.row.max(row);
        }
        let side = |far_side: bool| {
            let (least, most) = ends[usize::from(far_side)]?;
            Some([least, most].map(|x| Self { x, far_side, row }))
        };
        let [a, b] = side(false).or(side(true))?;
        let [c, d] = side(true).or(side(false))?;
        Some([a, b, c, d])
    }

    /// Cycles beyond the least latency for a word to reach `receiver`. The coefficients are a fit
    /// to published route timings; docs/cost-model.md has the formula.
    #[inline]
    pub(super) fn delay_to(self, receiver: Self) -> u64 {
        let base = if self.far_side && !receiver.far_side { -14 } else { -30 };
        let (inwards, outwards) = if receiver.far_side { (9, 3) } else { (11, 1) };
        let distance = self.x - receiver.x;
        let run = (inwards * distance).max(-outwards * distance);
        (2 * receiver.row).max(2 * self.row + base + run) as u64
    }
}

fn rows(target: &Target) -> usize {
    target.rows.max(target.tiles.div_ceil(COLUMNS * TILES_IN_A_ROW))
}

/// One direction of the connection between two neighbouring IPUs, or between two gateways.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Link {
    /// For a gateway's link, this is the first IPU of its machine.
    from: usize,
    kind: LinkKind,
}

/// Each IPU has a rung to its partner, and a rail up and a rail down its pod's ladder. Pods form a loop, in
/// which each gateway reaches those in the same place in the next pod and in the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum LinkKind {
    Rung,
    RailUp,
    RailDown,
    NextPod,
    PreviousPod,
}

const LINK_KINDS: usize = 5;

fn pods(target: &Target) -> usize {
    target.ipus.div_ceil(IPUS_IN_A_POD)
}

impl Link {
    /// Every index is below this.
    pub(super) fn count(target: &Target) -> usize {
        pods(target) * IPUS_IN_A_POD * LINK_KINDS
    }

    pub(super) fn index(self) -> usize {
        self.from * LINK_KINDS + self.kind as usize
    }

    /// The links from one IPU to another: to its pod first, then across the rung, then along the rail. The
    /// last IPU of an odd number has no rung, so traffic from it crosses at the far end.
    pub(super) fn path(from: usize, to: usize, target: &Target) -> Vec<Self> {
        let pods = pods(target);
        let all = pods * IPUS_IN_A_POD;
        let mut at = from;
        let mut path = Vec::new();
        while at != to {
            let pods_ahead = (to / IPUS_IN_A_POD + pods - at / IPUS_IN_A_POD) % pods;
            let (kind, next) = if 2 * pods_ahead > pods {
                (LinkKind::PreviousPod, (at + all - IPUS_IN_A_POD) % all)
            } else if pods_ahead > 0 {
                (LinkKind::NextPod, (at + IPUS_IN_A_POD) % all)
            } else if at % 2 != to % 2 && at ^ 1 < target.ipus {
                (LinkKind::Rung, at ^ 1)
            } else if to / 2 > at / 2 {
                (LinkKind::RailUp, at + 2)
            } else {
                (LinkKind::RailDown, at - 2)
            };
            let from = if pods_ahead > 0 { at - at % IPUS_IN_A_MACHINE } else { at };
            path.push(Self { from, kind });
            at = next;
        }
        path
    }

    pub(super) fn latency(self, target: &Target) -> f64 {
        target.cycles_in(match self.kind {
            LinkKind::Rung => target.rung_ns,
            LinkKind::RailUp | LinkKind::RailDown => target.rail_ns,
            LinkKind::NextPod | LinkKind::PreviousPod => target.gateway_ns,
        })
    }

    /// Cycles for which a message holds the link.
    pub(super) fn occupancy(self, bytes: u64, target: &Target) -> f64 {
        let gb_per_s = match self.kind {
            LinkKind::Rung => target.link_gb_per_s * target.rung_links as f64,
            LinkKind::RailUp | LinkKind::RailDown => target.link_gb_per_s,
            // Of two pods, each is both the next and the one before.
            LinkKind::NextPod if pods(target) == 2 => 2.0 * target.gateway_gb_per_s,
            LinkKind::NextPod | LinkKind::PreviousPod => target.gateway_gb_per_s,
        };
        target.cycles_in((bytes as f64 / gb_per_s).max(target.link_message_ns))
    }
}

/// The IPU that an exchange among these tiles can be counted from: moved down by so many, it would cost
/// the same. Tiles keep their partners, and IPUs keep their pairs and their pod.
pub(crate) fn origin_of(tiles: TileRange, target: &Target) -> usize {
    let first = tiles.start / target.tiles;
    let last = (tiles.end - 1) / target.tiles;
    if first == last && target.tiles.is_multiple_of(2) {
        first
    } else if first / IPUS_IN_A_POD == last / IPUS_IN_A_POD && (last | 1) < target.ipus {
        first - first % 2
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latency_on_mk1_is_as_measured() {
        let target = Target::named("mk1").unwrap();
        let at = |tile| Position::of(TileId::new(tile), &target);
        let latency = |from, to| target.latency_cycles + at(from).delay_to(at(to));
        assert_eq!((latency(1, 0), latency(0, 36)), (59, 95));
        assert!(latency(646, 0).abs_diff(157) <= 1);
    }

    #[test]
    fn the_bounds_on_delay_are_those_of_the_farthest_pair() {
        let target = Target::default();
        let all: Vec<_> =
            (0..target.tiles).map(|tile| Position::of(TileId::new(tile), &target)).collect();
        let farthest =
            |from: &Position, to: &[Position]| to.iter().map(|&to| from.delay_to(to)).max();
        for &to in all.iter().step_by(7) {
            assert_eq!(
                all.iter().map(|from| from.delay_to(to)).max(),
                Some(to.longest_delay(&target))
            );
        }
        for receivers in all.chunks(101) {
            let corners = Position::corners(receivers.iter().copied()).unwrap();
            assert!(all.iter().all(|from| farthest(from, &corners) >= farthest(from, receivers)));
        }
    }

    #[test]
    fn paths_cross_one_rung_and_follow_a_rail() {
        let target = Target::default().with_ipus(15).unwrap();
        let hops = |from, to| Link::path(from, to, &target).len();
        assert_eq!([hops(0, 1), hops(0, 2), hops(0, 3), hops(14, 1), hops(1, 14)], [1, 1, 2, 8, 8]);
    }

    #[test]
    fn a_machines_ipus_share_the_shorter_way_round_the_pods() {
        let target = Target::default().with_ipus(256).unwrap();
        let path = |from, to| Link::path(from, to, &target);
        assert_eq!([path(0, 64).len(), path(0, 128).len(), path(0, 192).len()], [1, 2, 1]);
        assert_eq!(path(4, 68), path(7, 71));
        assert_ne!(path(3, 67), path(4, 68));
        assert_eq!(path(63, 64).len(), 1 + path(63, 0).len());
    }
}
