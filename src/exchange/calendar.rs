//! The queues that wait for each future cycle of a schedule.

use std::collections::BTreeMap;

/// Most waits are as short as one small message, and are filed without a search.
const NEAR: u64 = u64::BITS as u64;

pub(super) struct Calendar {
    now: u64,
    /// For the next [`NEAR`] cycles, each at its remainder, with a bit set for those in use.
    near: Vec<Vec<u32>>,
    in_use: u64,
    far: BTreeMap<u64, Vec<u32>>,
}

impl Calendar {
    pub(super) fn new() -> Self {
        Self { now: 0, near: vec![Vec::new(); NEAR as usize], in_use: 0, far: BTreeMap::new() }
    }

    /// `time` must not be past.
    #[inline]
    pub(super) fn wake_at(&mut self, time: u64, queue: u32) {
        if time - self.now < NEAR {
            self.near[(time % NEAR) as usize].push(queue);
            self.in_use |= 1 << (time % NEAR);
        } else {
            self.far.entry(time).or_default().push(queue);
        }
    }

    /// Moves on to the next cycle at which any queues wake, and lists them in ascending order.
    pub(super) fn advance(&mut self, woken: &mut Vec<u32>) -> Option<u64> {
        let wait = self.in_use.rotate_right((self.now % NEAR) as u32).trailing_zeros();
        let near = (self.in_use != 0).then(|| self.now + u64::from(wait));
        self.now = near.into_iter().chain(self.far.keys().next().copied()).min()?;
        woken.clear();
        if near == Some(self.now) {
            std::mem::swap(woken, &mut self.near[(self.now % NEAR) as usize]);
            self.in_use &= !(1 << (self.now % NEAR));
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
        let (mut calendar, mut woken) = (Calendar::new(), Vec::new());
        (0..20).for_each(|queue| calendar.wake_at(0, queue));
        let mut times = [0; 20];
        for _ in 0..2000 {
            let now = calendar.advance(&mut woken).unwrap();
            assert_eq!(Some(&now), times.iter().min());
            assert_eq!(woken, Vec::from_iter((0..20).filter(|&q| times[q as usize] == now)));
            for &queue in &woken {
                times[queue as usize] = now + rng.random_range(0..2 * NEAR);
                calendar.wake_at(times[queue as usize], queue);
            }
        }
    }
}
