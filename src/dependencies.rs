//! Ordering things so that each follows what it needs.

use crate::error::{Error, Result};

/// A chain of needs that led back into itself.
pub(crate) struct Cycle<'a> {
    /// These run from a root onwards, and each waits for the next. The last needs the one at `start`.
    pub(crate) waiting: &'a [usize],
    pub(crate) start: usize,
}

#[derive(Clone, Copy)]
enum State {
    Unseen,
    WaitingAt(usize),
    Ordered,
}

/// Lists the `roots` in their order, each after whatever it `needs`, depth first. Items are numbers
/// below `count`. It does not recurse, as a chain may be as long as a model.
pub(crate) fn dependency_order<Needs: Iterator<Item = Result<usize>>>(
    count: usize,
    roots: impl IntoIterator<Item = usize>,
    mut needs: impl FnMut(usize) -> Needs,
    cycle_error: impl FnOnce(Cycle<'_>) -> Error,
) -> Result<Vec<usize>> {
    let mut states = vec![State::Unseen; count];
    let mut roots = roots.into_iter();
    let mut order = Vec::new();
    let mut waiting = Vec::new();
    let mut unmet = Vec::<Needs>::new();
    loop {
        let next = match unmet.last_mut() {
            Some(needs) => needs.next().transpose()?,
            None => roots.next(),
        };
        let Some(item) = next else {
            let Some(ready) = waiting.pop() else { return Ok(order) };
            unmet.pop();
            states[ready] = State::Ordered;
            order.push(ready);
            continue;
        };
        match states[item] {
            State::Unseen => {
                states[item] = State::WaitingAt(waiting.len());
                waiting.push(item);
                unmet.push(needs(item));
            }
            State::WaitingAt(start) => return Err(cycle_error(Cycle { waiting: &waiting, start })),
            State::Ordered => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::invalid;

    fn order(needs: &[&[usize]]) -> Result<Vec<usize>> {
        dependency_order(
            needs.len(),
            0..needs.len(),
            |item| needs[item].iter().copied().map(Ok),
            |Cycle { waiting, start }| invalid!("{waiting:?} from {start}"),
        )
    }

    #[test]
    fn only_what_is_needed_moves_up() {
        assert_eq!(order(&[&[], &[4, 3], &[1], &[0], &[3]]).unwrap(), [0, 3, 4, 1, 2]);
    }

    #[test]
    fn a_cycle_comes_with_the_way_to_it() {
        assert_eq!(order(&[&[2], &[2], &[1]]).unwrap_err().to_string(), "[0, 2, 1] from 1");
        assert_eq!(order(&[&[0]]).unwrap_err().to_string(), "[0] from 0");
    }
}
