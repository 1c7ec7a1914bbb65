//! Letting queues contend for ports no faster than the scheduler can afford.

use super::calendar::Calendar;
use super::queues::Queue;

/// The most queues that contend for the mean port at once. Each booking wakes all of a port's
/// contenders, so without a bound the time would grow with their square.
const CONTENDERS: usize = 256;

/// The queues that have not begun to contend, which is none in all but the densest multicasts.
pub(super) struct Entrance {
    /// Each with its number of receivers.
    waiting: Vec<(u32, usize)>,
    /// For more receivers.
    pub(super) room: usize,
}

impl Entrance {
    pub(super) fn new(queues: &[Queue]) -> Self {
        let mut waiting: Vec<_> =
            (0u32..).zip(queues.iter().map(|queue| queue.receivers.len())).collect();
        let first = queues.iter().filter_map(|queue| queue.receivers.first()).min();
        let last = queues.iter().filter_map(|queue| queue.receivers.last()).max();
        let room = CONTENDERS
            * first.zip(last).map_or(0, |(first, last)| last.index() - first.index() + 1);
        if waiting.iter().map(|entry| entry.1).sum::<usize>() > room {
            // Neighbours in the list want the same ports, and should not come together.
            waiting.sort_by_key(|entry| entry.0.reverse_bits());
        } else {
            waiting.reverse();
        }
        Self { waiting, room }
    }

    pub(super) fn admit(&mut self, calendar: &mut Calendar, time: u64) {
        while let Some((queue, receivers)) = self.waiting.pop_if(|entry| entry.1 <= self.room) {
            self.room -= receivers;
            calendar.wake_at(time, queue);
        }
    }
}
