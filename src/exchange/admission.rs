//! Letting queues contend for ports no faster than the scheduler can afford.

use super::calendar::Calendar;
use super::queues::Queue;

/// The most queues that contend for the mean port at once. Each booking wakes all of a port's
/// contenders, so without a bound the time would grow with their square.
const CONTENDERS: usize = 256;

/// Holds back the queues that may not contend yet. Only the densest multicasts have any.
pub(super) struct Admission {
    /// The last is admitted first.
    waiting: Vec<Waiting>,
    /// How many more receivers the contending queues may have between them.
    room: usize,
}

struct Waiting {
    queue: u32,
    receivers: usize,
}

impl Admission {
    pub(super) fn new(queues: &[Queue]) -> Self {
        let mut waiting: Vec<Waiting> = (0..)
            .zip(queues)
            .map(|(index, queue)| Waiting { queue: index, receivers: queue.receivers.len() })
            .collect();
        let first = queues.iter().filter_map(|queue| queue.receivers.first()).min();
        let last = queues.iter().filter_map(|queue| queue.receivers.last()).max();
        let ports = first.zip(last).map_or(0, |(first, last)| last.index() - first.index() + 1);
        let room = CONTENDERS * ports;
        if waiting.iter().map(|entry| entry.receivers).sum::<usize>() > room {
            // Neighbours in the list want the same ports, and should not come together.
            waiting.sort_unstable_by_key(|entry| entry.queue.reverse_bits());
        } else {
            waiting.reverse();
        }
        Self { waiting, room }
    }

    /// Gives back the room of a queue that has booked its last message.
    pub(super) fn release(&mut self, receivers: usize) {
        self.room += receivers;
    }

    /// Wakes at `time` as many queues as there is room for.
    pub(super) fn admit(&mut self, calendar: &mut Calendar, time: u64) {
        while let Some(entry) = self.waiting.pop_if(|entry| entry.receivers <= self.room) {
            self.room -= entry.receivers;
            calendar.wake_at(time, entry.queue);
        }
    }
}
