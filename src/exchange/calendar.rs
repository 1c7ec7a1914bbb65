//! The queues that wait for each future cycle of a schedule.

use std::collections::BTreeMap;

/// Most waits are as short as one message, and are filed without a search.
const NEAR: u64 = 1024;
const WORD: usize = u64::BITS as usize;
const WORDS: usize = NEAR as usize / WORD;

pub(super) struct Calendar {
    now: u64,
    /// A bit for each of the next [`NEAR`] cycles, at its remainder, says whether any queue waits.
    in_use: [u64; WORDS],
    /// For each of those cycles, the last queue that came to wait for it.
    last: Box<[u32; NEAR as usize]>,
    /// For each waiting queue, the one that came before it, or itself if none did.
    before: Vec<u32>,
    /// The queues that wait for each later cycle.
    far: BTreeMap<u64, Vec<u32>>,
}

impl Calendar {
    pub(super) fn new(queues: usize) -> Self {
        let last = Box::new([0; NEAR as usize]);
        let before = vec![0; queues];
        Self { now: 0, in_use: [0; WORDS], last, before, far: BTreeMap::new() }
    }

    /// `time` must not be past, and the queue must not be waiting.
    #[inline]
    pub(super) fn wake_at(&mut self, time: u64, queue: u32) {
        if time - self.now >= NEAR {
            self.far.entry(time).or_default().push(queue);
            return;
        }
        let slot = (time % NEAR) as usize;
        let word = &mut self.in_use[slot / WORD];
        let bit = 1 << (slot % WORD);
        self.before[queue as usize] = if *word & bit == 0 { queue } else { self.last[slot] };
        *word |= bit;
        self.last[slot] = queue;
    }

    fn next_near(&self) -> Option<u64> {
        let mut time = self.now;
        while time < self.now + NEAR {
            let slot = (time % NEAR) as usize;
            match self.in_use[slot / WORD] >> (slot % WORD) {
                0 => time += (WORD - slot % WORD) as u64,
                later => return Some(time + u64::from(later.trailing_zeros())),
            }
        }
        None
    }

    /// Moves on to the next cycle at which any queues wake, and lists them in ascending order.
    pub(super) fn advance(&mut self, woken: &mut Vec<u32>) -> Option<u64> {
        let near = self.next_near();
        self.now = near.into_iter().chain(self.far.keys().next().copied()).min()?;
        woken.clear();
        if near == Some(self.now) {
            let slot = (self.now % NEAR) as usize;
            self.in_use[slot / WORD] &= !(1 << (slot % WORD));
            let before = |&queue: &u32| {
                let earlier = self.before[queue as usize];
                (earlier != queue).then_some(earlier)
            };
            woken.extend(std::iter::successors(Some(self.last[slot]), before));
            woken.reverse();
        }
        if let Some(entry) = self.far.first_entry().filter(|entry| *entry.key() == self.now) {
            woken.append(&mut entry.remove());
        }
        // The stable sort merges the ascending runs that earlier cycles have left.
        woken.sort();
        Some(self.now)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn queues_wake_as_from_a_sorted_list() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        let mut calendar = Calendar::new(20);
        let mut woken = Vec::new();
        for queue in 0..20 {
            calendar.wake_at(0, queue);
        }
        let mut times = [0; 20];
        for _ in 0..2000 {
            let now = calendar.advance(&mut woken).unwrap();
            assert_eq!(Some(&now), times.iter().min());
            let due: Vec<u32> = (0..20).filter(|&queue| times[queue as usize] == now).collect();
            assert_eq!(woken, due);
            for &queue in &woken {
                times[queue as usize] = now + rng.random_range(0..2 * NEAR);
                calendar.wake_at(times[queue as usize], queue);
            }
        }
    }
}
