//! The steps of PopLibs' top-k network for one row, which depend only on its length and on `k`.

use std::ops::Range;

pub(super) enum Action {
    Compare(Compare),
    /// Drops every second block of this size.
    DropOddBlocks(usize),
    Remove(Range<usize>),
    Keep(Range<usize>),
}

/// Orders each pair of positions `distance` apart within the first `active`.
#[derive(Clone, Copy)]
pub(super) struct Compare {
    pub(super) distance: usize,
    pub(super) active: usize,
    /// The direction changes after this many pairs.
    pub(super) run: usize,
    starts_ascending: bool,
}

impl Compare {
    pub(super) fn is_ascending(&self, pair: usize) -> bool {
        (pair / self.run).is_multiple_of(2) == self.starts_ascending
    }
}

/// The actions that leave the smallest `k` of `n` keys, in order.
pub(super) fn actions(n: usize, k: usize) -> Vec<Action> {
    let block = k.next_power_of_two();
    let sorting_phases = block.ilog2();
    let phases = n.next_power_of_two().ilog2();
    let mut actions = Vec::new();
    let mut len = n;
    for phase in 0..phases {
        let widest = 1 << phase.min(sorting_phases);
        let has_blocks = phase + 1 >= sorting_phases;
        // Directions are chosen so that a short last block is always the one that falls.
        let starts_ascending = phase + 1 == phases
            || (!has_blocks && sorting_phases < phases && (n / block).is_multiple_of(2));
        for distance in std::iter::successors(Some(widest), |&last| (last > 1).then_some(last / 2))
        {
            if distance == block {
                actions.push(Action::Compare(Compare {
                    distance,
                    active: len,
                    run: n,
                    starts_ascending: true,
                }));
                actions.push(Action::DropOddBlocks(block));
                len = len / (2 * block) * block + (len % (2 * block)).min(block);
                continue;
            }
            let rests =
                !has_blocks && (len.is_multiple_of(2 * widest) || len % (4 * widest) < 2 * widest);
            let active = if rests { len - len % (4 * widest) } else { len };
            if active > distance {
                let run = widest.min(block / 2);
                actions.push(Action::Compare(Compare { distance, active, run, starts_ascending }));
            }
            if has_blocks && distance < widest {
                let last = (len - 1) % block + 1;
                let rises = ((len - 1) / block).is_multiple_of(2) == starts_ascending;
                let unwanted = if rises {
                    len - ((last - 1) % distance + 1)..len
                } else {
                    len - last..len - last + distance
                };
                if last >= k + unwanted.len() {
                    len -= unwanted.len();
                    actions.push(Action::Remove(unwanted));
                }
            }
        }
    }
    actions.push(Action::Keep(0..k));
    actions
}
