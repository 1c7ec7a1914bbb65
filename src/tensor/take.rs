//! Views of chosen positions along one axis.

use super::shape::{TensorType, checked_len};
use super::tree::Node;
use super::view::Tensor;
use crate::error::{Result, invalid};

/// Up to this many series are joined as strided views, each of which is planned whole.
const MAX_SERIES: usize = 1024;

/// Evenly spaced positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Series {
    pub(crate) first: usize,
    pub(crate) count: usize,
    pub(crate) step: i64,
}

impl Series {
    /// Cuts a list of positions into the longest series, from the front.
    pub(crate) fn all_in(mut positions: &[usize]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let &first = positions.first()?;
            let step = positions.get(1).map_or(1, |&next| next as i64 - first as i64);
            let keeps_step = |pair: &&[usize]| pair[1] as i64 - pair[0] as i64 == step;
            let count = 1 + positions.windows(2).take_while(keeps_step).count();
            positions = &positions[count..];
            Some(Self { first, count, step })
        })
    }
}

impl Tensor {
    /// The given positions along `axis`, in any order and any number of times.
    ///
    /// ```
    /// use ipusim::{Array, ProgramBuilder, Target};
    ///
    /// let mut builder = ProgramBuilder::new(Target::default());
    /// let x = builder.input("x", Array::new(&[3], &[10, 20, 30])?, &"linear".parse()?)?;
    /// builder.output("y", &x.take(0, &[2, 0, 2])?)?;
    /// assert_eq!(builder.finish().run()?.output("y")?.to_vec::<i32>()?, [30, 10, 30]);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn take(&self, axis: usize, positions: &[usize]) -> Result<Self> {
        let size = self.size(axis)?;
        if let Some(position) = positions.iter().find(|&&position| position >= size) {
            return Err(invalid!("the index {position} is out of range for an axis of {size}"));
        }
        let mut kind = TensorType::new(self.dtype(), self.shape());
        kind.shape[axis] = positions.len();
        if checked_len(&kind.shape)? == 0 {
            return Ok(Self::empty(kind));
        }
        let series: Vec<_> = Series::all_in(positions).take(MAX_SERIES + 1).collect();
        if series.len() <= MAX_SERIES {
            let parts = series.iter().map(|one| self.stepped(axis, one.first, one.count, one.step));
            return Self::concat(&parts.collect::<Result<Vec<_>>>()?, axis);
        }
        let inner = self.shape()[axis + 1..].iter().product();
        let node = Node::picked(positions, size, inner, self.node.clone());
        Self { kind, node, ..self.clone() }.within_nesting()
    }
}
