//! Queues that wait for another queue, and not for a time.
//!
//! Of queues that wake together the earlier goes first, so one that holds a later one's port keeps it
//! for as long as it goes on booking. Waking the later one after each message would change nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::calendar::Calendar;

/// A linked list for each queue, of the queues that wait for its ports.
pub(super) struct WaitLists {
    /// For each queue, the last that began to wait for it.
    last: Vec<Option<u32>>,
    /// For each waiting queue, the one before it in its list.
    before: Vec<Option<u32>>,
    /// The queues that have stopped waiting, and have their turn in the present cycle.
    released: BinaryHeap<Reverse<u32>>,
}

impl WaitLists {
    pub(super) fn new(queues: usize) -> Self {
        Self { last: vec![None; queues], before: vec![None; queues], released: BinaryHeap::new() }
    }

    #[inline]
    pub(super) fn wait(&mut self, queue: u32, holder: u32) {
        self.before[queue as usize] = self.last[holder as usize].replace(queue);
    }

    /// Releases the queues that wait for `holder`, which cannot go on in its turn.
    #[inline]
    pub(super) fn release_now(&mut self, holder: u32) {
        self.released.extend(chain(self.last[holder as usize].take(), &self.before).map(Reverse));
    }

    /// Releases the queues that wait for `holder`, whose last message ends at `time`.
    pub(super) fn release_at(&mut self, holder: u32, time: u64, calendar: &mut Calendar) {
        for queue in chain(self.last[holder as usize].take(), &self.before) {
            calendar.wake_at(time, queue);
        }
    }

    /// Takes the earliest of the released queues and of `woken`, which ascend.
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
