//! The layout that an op on short rows asks for. A linear one would put several on each tile and yet
//! split some, and every statistic would then cross tiles twice.

use crate::ops::operator::{Role, Wish};
use crate::program::Site;
use crate::tensor::{Grain, Mapping, TensorType, shape};

fn row_len(kind: &TensorType, axes: &[usize]) -> usize {
    shape::pick(&kind.shape, axes).iter().product()
}

/// Rows that are longer, or that a linear layout keeps whole, pass on what later ops want.
pub(crate) fn role(kind: &TensorType, axes: &[usize]) -> Role {
    let row = row_len(kind, axes);
    let least = Grain::of(kind.dtype).least;
    let is_innermost = axes.iter().all(|axis| axis + axes.len() >= kind.shape.len());
    let stay_whole =
        kind.len() < 2 * least || least.is_multiple_of(row) && kind.len().is_multiple_of(least);
    if is_innermost && (2..least).contains(&row) && !stay_whole {
        Role::Creates { priority: 0 }
    } else {
        Role::Passes
    }
}

pub(crate) fn wish(kind: &TensorType, axes: &[usize], site: Site<'_>) -> Wish {
    let grain = Grain { size: row_len(kind, axes), ..Grain::of(kind.dtype) };
    Wish {
        mapping: Mapping::spread(&kind.shape, grain, site.tiles(), 0),
        name: "whole rows".to_owned(),
    }
}
