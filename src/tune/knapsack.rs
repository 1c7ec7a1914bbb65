//! Sharing out spare memory among the plans that would keep weights in it.

use std::collections::BinaryHeap;

/// What one of a knob's moves gave when it was tried.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    /// The move's number.
    pub(super) step: usize,
    /// Only the differences between one knob's costs mean anything.
    pub(super) cost: i64,
    pub(super) bytes: i64,
}

pub(super) struct Item {
    pub(super) offers: Vec<Offer>,
    /// The IPU of each of its ops, which take equal parts of the bytes.
    pub(super) ipus: Vec<usize>,
}

/// A change to a cheaper offer. The greatest is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Upgrade {
    /// In fixed point, so that every machine ranks them alike.
    saving_a_byte: i128,
    step: usize,
}

impl Item {
    fn take(&self, bytes: i64, room: &mut [i64]) {
        for &ipu in &self.ipus {
            room[ipu] -= bytes / self.ipus.len() as i64;
        }
    }

    fn best_upgrade(&self, from: Offer, room: &[i64]) -> Option<Upgrade> {
        let fits = |to: &&Offer| {
            let mut left = room.to_vec();
            self.take(to.bytes - from.bytes, &mut left);
            self.ipus.iter().all(|&ipu| left[ipu] >= 0)
        };
        let upgrade = |to: &Offer| Upgrade {
            saving_a_byte: (i128::from(from.cost - to.cost) << 20)
                / i128::from((to.bytes - from.bytes).max(1)),
            step: to.step,
        };
        self.offers.iter().filter(|to| to.cost < from.cost).filter(fits).map(upgrade).max()
    }
}

/// An offer for each item. From the smallest, it keeps taking the one that saves most for each byte and
/// fits the `room` on every IPU.
pub(super) fn solve(items: &[Item], mut room: Vec<i64>) -> Vec<Offer> {
    let mut held = Vec::new();
    for item in items {
        let smallest = item
            .offers
            .iter()
            .min_by_key(|offer| (offer.bytes, offer.cost))
            .expect("each has an offer");
        item.take(smallest.bytes, &mut room);
        held.push(*smallest);
    }
    let upgrades = (0..items.len())
        .filter_map(|index| Some((items[index].best_upgrade(held[index], &room)?, index)));
    let mut queue: BinaryHeap<_> = upgrades.collect();
    while let Some((upgrade, index)) = queue.pop() {
        let item = &items[index];
        // It may have stopped fitting since it joined the queue.
        if item.best_upgrade(held[index], &room) == Some(upgrade) {
            let taken = *item
                .offers
                .iter()
                .find(|offer| offer.step == upgrade.step)
                .expect("it was offered");
            item.take(taken.bytes - held[index].bytes, &mut room);
            held[index] = taken;
        }
        if let Some(next) = item.best_upgrade(held[index], &room) {
            queue.push((next, index));
        }
    }
    held
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_goes_where_it_saves_most_on_each_ipu() {
        let item = |ipu, offers: &[(i64, i64)]| Item {
            offers: offers
                .iter()
                .enumerate()
                .map(|(step, &(cost, bytes))| Offer { step, cost, bytes })
                .collect(),
            ipus: vec![ipu],
        };
        let items = [
            item(0, &[(0, 0), (-10, 10), (-12, 50)]),
            item(0, &[(0, 0), (-20, 40)]),
            item(1, &[(0, 0), (-1, 90)]),
        ];
        let steps = |room| solve(&items, room).iter().map(|offer| offer.step).collect::<Vec<_>>();
        assert_eq!(steps(vec![55, 100]), [1, 1, 1]);
        assert_eq!(steps(vec![30, 80]), [1, 0, 0]);
        assert_eq!(steps(vec![90, 0]), [2, 1, 0]);
    }
}
