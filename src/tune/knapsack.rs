//! Sharing out spare memory among the plans that would keep weights in it.

/// One of a knob's moves.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    pub(super) cost: i64,
    pub(super) bytes: i64,
}

pub(super) struct Item {
    /// Each with its move's number.
    pub(super) offers: Vec<(usize, Offer)>,
    /// The IPU of each of its ops, which take equal parts of the bytes.
    pub(super) ipus: Vec<usize>,
}

impl Item {
    fn take(&self, bytes: i64, room: &mut [i64]) {
        self.ipus.iter().for_each(|&ipu| room[ipu] -= bytes / self.ipus.len() as i64);
    }
}

/// A move for each item. From the smallest offers, it keeps taking the one that saves most for each byte
/// and fits the `room` on every IPU.
pub(super) fn solve(items: &[Item], mut room: Vec<i64>) -> Vec<usize> {
    let smallest = |item: &Item| {
        *item.offers.iter().min_by_key(|it| (it.1.bytes, it.1.cost)).expect("each has an offer")
    };
    let mut held: Vec<_> = items.iter().map(smallest).collect();
    items.iter().zip(&held).for_each(|(item, offer)| item.take(offer.1.bytes, &mut room));
    // A gain, its bytes and the offer. An upgrade can only stop fitting, so each is looked at again then.
    let upgrade = |item: &Item, from: Offer, room: &[i64]| {
        let better = item.offers.iter().filter(|it| it.1.cost < from.cost);
        let fitting = better.filter(|it| {
            let mut left = room.to_vec();
            item.take(it.1.bytes - from.bytes, &mut left);
            item.ipus.iter().all(|&ipu| left[ipu] >= 0)
        });
        let rate = |to: Offer| ((from.cost - to.cost) as i128) << 20;
        let rated = fitting.map(|it| (rate(it.1) / (it.1.bytes - from.bytes).max(1) as i128, it.0));
        rated.max()
    };
    let offers =
        (0..items.len()).filter_map(|at| Some((upgrade(&items[at], held[at].1, &room)?, at)));
    let mut queue = std::collections::BinaryHeap::from_iter(offers);
    while let Some((best, at)) = queue.pop() {
        let item = &items[at];
        if upgrade(item, held[at].1, &room) == Some(best) {
            let taken = *item.offers.iter().find(|it| it.0 == best.1).expect("it was offered");
            item.take(taken.1.bytes - held[at].1.bytes, &mut room);
            held[at] = taken;
        }
        queue.extend(upgrade(item, held[at].1, &room).map(|next| (next, at)));
    }
    held.into_iter().map(|offer| offer.0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_goes_where_it_saves_most_on_each_ipu() {
        let item = |ipu, offers: &[(i64, i64)]| Item {
            offers: offers.iter().map(|&(cost, bytes)| Offer { cost, bytes }).enumerate().collect(),
            ipus: vec![ipu],
        };
        let items = [
            item(0, &[(0, 0), (-10, 10), (-12, 50)]),
            item(0, &[(0, 0), (-20, 40)]),
            item(1, &[(0, 0), (-1, 90)]),
        ];
        assert_eq!(solve(&items, vec![55, 100]), [1, 1, 1]);
        assert_eq!(solve(&items, vec![30, 80]), [1, 0, 0]);
        assert_eq!(solve(&items, vec![90, 0]), [2, 1, 0]);
    }
}
