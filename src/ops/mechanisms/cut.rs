//! Views of part of a tensor, and their inverse.

use crate::error::Result;
use crate::tensor::Tensor;

/// `count` positions along an axis, `step` apart.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Window {
    pub(crate) axis: usize,
    pub(crate) first: usize,
    pub(crate) count: usize,
    pub(crate) step: i64,
}

impl Window {
    pub(crate) fn span(axis: usize, first: usize, count: usize) -> Self {
        Self { axis, first, count, step: 1 }
    }

    pub(crate) fn positions(self) -> impl Iterator<Item = usize> {
        (0..self.count as i64).map(move |nth| (self.first as i64 + nth * self.step) as usize)
    }

    fn cut(&self, x: &Tensor) -> Result<Tensor> {
        x.stepped(self.axis, self.first, self.count, self.step)
    }

    /// A view of `rest` with `part` in place of what the window shows.
    fn paste(&self, part: &Tensor, rest: &Tensor) -> Result<Tensor> {
        let Self { axis, first, count, step } = *self;
        if part.len() == 0 {
            return Ok(rest.clone());
        }
        let last = (first as i64 + (count as i64 - 1) * step) as usize;
        let stride = step.unsigned_abs() as usize;
        let (low, high, part) =
            if step < 0 { (last, first, part.reverse(axis)?) } else { (first, last, part.clone()) };
        let mut pieces = vec![rest.slice(axis, 0..low)?];
        if stride > 1 && count > 1 {
            let grouped = |x: Tensor, size: usize| {
                x.reshape(
                    &[&x.shape()[..axis], &[count - 1, size], &x.shape()[axis + 1..]].concat(),
                )
            };
            let body = rest.slice(axis, low..high)?;
            let gaps = grouped(body.clone(), stride)?.slice(axis + 1, 1..stride)?;
            let woven =
                Tensor::concat(&[grouped(part.slice(axis, 0..count - 1)?, 1)?, gaps], axis + 1)?;
            pieces.extend([woven.reshape(body.shape())?, part.slice(axis, count - 1..count)?]);
        } else {
            pieces.push(part);
        }
        pieces.push(rest.slice(axis, high + 1..rest.shape()[axis])?);
        Tensor::concat(&pieces, axis)
    }
}

pub(crate) fn cut(x: &Tensor, windows: &[Window]) -> Result<Tensor> {
    windows.iter().try_fold(x.clone(), |x, window| window.cut(&x))
}

/// The inverse of [`cut`]: a view of `rest` with `part` in place of what the windows show.
pub(crate) fn paste(part: &Tensor, rest: &Tensor, windows: &[Window]) -> Result<Tensor> {
    match windows {
        [] => Ok(part.clone()),
        [first, others @ ..] => first.paste(&paste(part, &first.cut(rest)?, others)?, rest),
    }
}

/// What each of some windows along one axis shows, end to end.
pub(crate) fn side_by_side(x: &Tensor, windows: &[Window]) -> Result<Tensor> {
    let parts = windows.iter().map(|window| window.cut(x)).collect::<Result<Vec<_>>>()?;
    Tensor::concat(&parts, windows[0].axis)
}
