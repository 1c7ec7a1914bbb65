//! Queues that wait for another queue, and not for a time.
//!
//! Of queues that wake together the earlier goes first, so one that holds a later one's port keeps it
//! for as long as it goes on booking. Waking the later one after each message would change nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::calendar::Calendar;

pub(super) struct Parking {
    /// For each queue, the last that was parked behind it.
    last: Vec<Option<u32>>,
    /// For each parked queue, the one that was parked before it.
    before: Vec<Option<u32>>,
    /// Those that have their turn in the present cycle after all.
    released: BinaryHeap<Reverse<u32>>,
}

impl Parking {
    pub(super) fn new(queues: usize) -> Self {
        Self { last: vec![None; queues], before: vec![None; queues], released: BinaryHeap::new() }
    }

    #[inline]
    pub(super) fn park(&mut self, queue: u32, behind: u32) {
        self.before[queue as usize] = self.last[behind as usize].replace(queue);
    }

    /// For a queue that cannot go on in its turn.
    #[inline]
    pub(super) fn release_now(&mut self, holder: u32) {
        self.released.extend(chain(self.last[holder as usize].take(), &self.before).map(Reverse));
    }

    /// For a queue whose last message ends at `time`.
    pub(super) fn release_at(&mut self, holder: u32, time: u64, calendar: &mut Calendar) {
        let parked = chain(self.last[holder as usize].take(), &self.before);
        parked.for_each(|queue| calendar.wake_at(time, queue));
    }

    /// The earliest of the released queues and of `woken`, which ascend.
    #[inline]
    pub(super) fn next_turn(&mut self, woken: &mut &[u32]) -> Option<u32> {
        match self.released.peek() {
            Some(Reverse(queue)) if woken.first().is_none_or(|first| queue < first) => {
                self.released.pop().map(|Reverse(queue)| queue)
            }
            _ => woken.split_off_first().copied(),
        }
    }
}

fn chain(last: Option<u32>, before: &[Option<u32>]) -> impl Iterator<Item = u32> {
    std::iter::successors(last, |&queue| before[queue as usize])
}
