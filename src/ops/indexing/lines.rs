//! A tensor as lines along one axis, each with its own indices.

use super::creation;
use crate::error::{Result, ensure};
use crate::ops::mechanisms::arrangement::Arrangement;
use crate::ops::mechanisms::cut::{Window, cut, paste};
use crate::ops::mechanisms::expr::Binary;
use crate::ops::mechanisms::gather::gather;
use crate::ops::mechanisms::lookup::{Access, Lookup, TiledLookup};
use crate::ops::mechanisms::planner::Split;
use crate::ops::mechanisms::scatter::{Updates, overwrite_in_parallel, scatter};
use crate::ops::operator::{Domain, Role, Wish};
use crate::ops::plan::Plan;
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{DType, Tensor, TensorType};

/// How a scatter onto data is cut over the tiles.
#[derive(Clone)]
pub(super) enum Method {
    /// By this split, or else by the one that PopLibs would choose.
    Planned(Option<Split>),
    /// By this split, straight into a copy of the data, in the order of the indices.
    InOrder(Split),
    /// An overwrite whose indices are shared out among the tiles.
    ParallelOverwrite,
}

/// The lines of a tensor along one axis, each a group. Its rows are elements, or whole slices.
#[derive(Clone, Debug, Hash)]
pub(super) struct Lines {
    /// The indices may be smaller than the data along the other axes, and then address these.
    windows: Vec<Window>,
    table: Arrangement,
    values: Arrangement,
    indices: Arrangement,
}

impl Lines {
    pub(super) fn new(data: &[usize], at: &Value, axis: usize) -> Result<Self> {
        let others: Vec<usize> = (0..data.len()).filter(|&other| other != axis).collect();
        ensure!(
            at.rank() == data.len() && others.iter().all(|&other| at.shape()[other] <= data[other]),
            "the indices {} do not fit data of shape {data:?} along axis {axis}",
            at.kind
        );
        let smaller = others.iter().filter(|&&other| at.shape()[other] < data[other]);
        let windows = smaller.map(|&other| Window::span(other, 0, at.shape()[other])).collect();
        let groups = [others, vec![axis], Vec::new()];
        let mut addressed = at.shape().to_vec();
        addressed[axis] = data[axis];
        Ok(Self {
            windows,
            table: Arrangement::new(&addressed, &groups),
            values: Arrangement::new(at.shape(), &groups),
            indices: Arrangement::new(at.shape(), &groups),
        })
    }

    /// The lines of data `[groups, rows, width]`, indices `[groups, count, 1]` and values `[groups, count, width]`.
    pub(super) fn of_slices([groups, rows, width]: [usize; 3], count: usize) -> Self {
        let as_given = |shape: [usize; 3]| Arrangement::new(&shape, &[vec![0], vec![1], vec![2]]);
        Self {
            windows: Vec::new(),
            table: as_given([groups, rows, width]),
            values: as_given([groups, count, width]),
            indices: as_given([groups, count, 1]),
        }
    }

    /// The same lines, with one value for each index.
    pub(super) fn narrowed(&self) -> Self {
        match self.table.merged[..] {
            [groups, rows, width] if width != 1 => {
                Self::of_slices([groups, rows, 1], self.values.merged[1])
            }
            _ => self.clone(),
        }
    }

    /// The shape of the values that go with these indices.
    pub(super) fn values_shape(&self, at: &Tensor) -> Vec<usize> {
        if self.values.merged[2] == 1 { at.shape().to_vec() } else { self.values.merged.clone() }
    }

    pub(super) fn lookup(&self, dtype: DType, access: Access) -> Lookup {
        Lookup::new(&self.table.merged, self.values.merged[1], dtype, access)
    }

    pub(super) fn scatter_lookup(&self, dtype: DType, combine: Option<Binary>) -> Lookup {
        self.lookup(dtype, Access::of_scatter(combine, dtype))
    }

    fn indices(&self, at: &Tensor) -> Result<Tensor> {
        self.indices.apply(at)?.reshape(&self.indices.merged[..2])
    }

    pub(super) fn gather(
        &self,
        builder: &mut ProgramBuilder,
        data: &Tensor,
        at: &Tensor,
        split: Option<&Split>,
    ) -> Result<Tensor> {
        let table = self.table.apply(&cut(data, &self.windows)?)?;
        let lookup = self.lookup(table.dtype(), Access::Read);
        self.values.undo(&gather(builder, lookup, &table, &self.indices(at)?, split)?)
    }

    pub(super) fn scatter(
        &self,
        builder: &mut ProgramBuilder,
        data: &Tensor,
        at: &Tensor,
        updates: &Tensor,
        combine: Option<Binary>,
        method: &Method,
    ) -> Result<Tensor> {
        let base = self.table.apply(&cut(data, &self.windows)?)?;
        let indices = &self.indices(at)?;
        let values = &self.values.apply(updates)?;
        let updates = Updates { indices, values, combine };
        let lookup = self.scatter_lookup(values.dtype(), combine);
        let table = match method {
            Method::Planned(split) => {
                scatter(builder, lookup, Some(&base), updates, split.as_ref())?
            }
            Method::InOrder(split) => {
                scatter(builder, lookup.in_order(), Some(&base), updates, Some(split))?
            }
            Method::ParallelOverwrite => overwrite_in_parallel(builder, &base, indices, values)?,
        };
        paste(&self.table.undo(&table)?, data, &self.windows)
    }

    /// Zeros of `shape`, with the updates combined into them.
    pub(super) fn spread(
        &self,
        builder: &mut ProgramBuilder,
        shape: &[usize],
        at: &Tensor,
        updates: &Tensor,
        combine: Option<Binary>,
    ) -> Result<Tensor> {
        let indices = &self.indices(at)?;
        let values = &self.values.apply(updates)?;
        let lookup = self.scatter_lookup(values.dtype(), combine);
        let table = scatter(builder, lookup, None, Updates { indices, values, combine }, None)?;
        let table = self.table.undo(&table)?;
        if self.windows.is_empty() {
            return Ok(table);
        }
        paste(
            &table,
            &builder.filled(&TensorType::new(updates.dtype(), shape), 0.0)?,
            &self.windows,
        )
    }

    /// The role of an op's data, which is input 0, or of its indices or updates.
    pub(super) fn role(&self, lookup: Lookup, input: usize) -> Role {
        creation::role(lookup, input > 0 || self.windows.is_empty())
    }

    pub(super) fn wish(
        &self,
        lookup: Lookup,
        input: usize,
        plan: &Plan,
        site: Site<'_>,
    ) -> Result<Wish> {
        match input {
            0 => creation::wish(lookup, plan, site, &self.table, TiledLookup::table_mapping),
            1 => creation::wish(lookup, plan, site, &self.indices, TiledLookup::index_mapping),
            _ => creation::wish(lookup, plan, site, &self.values, TiledLookup::update_mapping),
        }
    }

    pub(super) fn index_domain(&self) -> Domain {
        Domain::Below(self.table.merged[1])
    }
}
