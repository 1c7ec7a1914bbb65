//! Gathers and scatters by constant indices. A gather is then a view, and a scatter is routes.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::reduction::{Reduction, Targets};
use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::broadcast::Expand;
use crate::ops::mechanisms::arrangement::Arrangement;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::Binary;
use crate::ops::mechanisms::fixed_scatter::Table;
use crate::ops::operator::{Backward, Domain, Net, Op, Operator, Request, Role, apply};
use crate::ops::value::Value;
use crate::ops::views::View;
use crate::program::ProgramBuilder;
use crate::tensor::shape::{offsets, pick, strides};
use crate::tensor::{Array, DType, Fingerprint, Mapping, Series, Tensor, TensorType};

/// Row numbers, which are hashed once however often their op is.
#[derive(Clone)]
struct Rows {
    numbers: Arc<[usize]>,
    id: Fingerprint,
}

impl Hash for Rows {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows", self.numbers.len())
    }
}

/// Some rows of a tensor. It is seen as `[outer, rows, inner]`, and their values as `[outer, count, inner]`.
#[derive(Clone, Debug, Hash)]
pub(crate) struct FixedRows {
    table: Arrangement,
    values: Arrangement,
    rows: Rows,
}

/// The place that an index names. A negative one counts from the end.
pub(super) fn resolved(index: i64, size: usize) -> Result<usize> {
    let size = size as i64;
    ensure!(
        (-size..size).contains(&index),
        "the index {index} is out of range for an axis of {size}"
    );
    Ok(index.rem_euclid(size) as usize)
}

/// The row that each list of coordinates names, among axes of these sizes.
pub(super) fn rows_at(coordinates: &Array, sizes: &[usize]) -> Result<Vec<usize>> {
    let numbers = coordinates.numbers::<i64>();
    let row = |place: &[i64]| {
        place
            .iter()
            .zip(sizes)
            .try_fold(0, |row, (&at, &size)| Ok(row * size + resolved(at, size)?))
    };
    numbers.chunks(sizes.len()).map(row).collect()
}

impl FixedRows {
    fn new(table: Arrangement, values: Arrangement, numbers: Vec<usize>) -> Self {
        Self {
            table,
            values,
            rows: Rows { id: Fingerprint::of(&numbers), numbers: numbers.into() },
        }
    }

    /// Rows that are numbered over some neighbouring `axes` of a tensor. In the shape of their values,
    /// `listed` takes the place of those axes.
    pub(crate) fn over(
        shape: &[usize],
        axes: std::ops::Range<usize>,
        listed: &[usize],
        rows: Vec<usize>,
    ) -> Self {
        let in_three = |shape: &[usize], end: usize| {
            let groups = [0..axes.start, axes.start..end, end..shape.len()];
            Arrangement::new(shape, &groups.map(Vec::from_iter))
        };
        let of_values = [&shape[..axes.start], listed, &shape[axes.end..]].concat();
        Self::new(in_three(shape, axes.end), in_three(&of_values, axes.start + listed.len()), rows)
    }

    /// The elements that `at` names along `axis`, if it is constant. Where its indices repeat along a
    /// whole axis, as those of a graph's edges do, they name slices.
    pub(super) fn along(
        args: &mut Args<'_>,
        shape: &[usize],
        at: &Value,
        axis: usize,
    ) -> Result<Option<Self>> {
        let Some((indices, steps)) = constant_indices(args, at) else { return Ok(None) };
        let repeats = |other: usize| {
            let size = at.shape()[other];
            let step = steps[other];
            let is_alike = |line: &[i64]| line.chunks(step).all(|part| part == &line[..step]);
            other != axis
                && size == shape[other]
                && (step == 0 || indices.chunks(size * step).all(is_alike))
        };
        let (whole, named): (Vec<_>, Vec<_>) = (0..shape.len()).partition(|&other| repeats(other));
        let listed = pick(at.shape(), &named);
        let mut row_steps = strides(&pick(shape, &named));
        let place = named.partition_point(|&other| other < axis);
        let along_axis = std::mem::take(&mut row_steps[place]);
        let mut rows = offsets(&listed, &row_steps);
        for (row, source) in rows.iter_mut().zip(offsets(&listed, &pick(&steps, &named))) {
            *row += along_axis * resolved(indices[source], shape[axis])?;
        }
        let (outer, inner) = whole.into_iter().partition(|&other| other < named[0]);
        let groups = [outer, named, inner];
        let table = Arrangement::new(shape, &groups);
        Ok(Some(Self::new(table, Arrangement::new(at.shape(), &groups), rows)))
    }

    pub(crate) fn gathered(self, net: &mut dyn Net, x: &Value) -> Result<Value> {
        apply(net, FixedGather(self), &[x])
    }

    pub(super) fn scattered(
        self,
        net: &mut dyn Net,
        [x, updates]: [&Value; 2],
        reduction: Reduction,
    ) -> Result<Value> {
        apply(net, FixedScatter { rows: self, reduction }, &[x, updates])
    }

    /// A copy of `base`, or zeros, with the updates combined into these rows.
    pub(crate) fn written(
        &self,
        builder: &mut ProgramBuilder,
        base: Option<&Tensor>,
        updates: &Tensor,
        combine: Option<Binary>,
        asked: Option<&Mapping>,
    ) -> Result<Tensor> {
        let kind = TensorType::new(updates.dtype(), self.table.shape());
        let table = Table::new(builder, &kind, base, asked)?;
        let by_rows = |view: Tensor| {
            let [outer, rows, inner] = std::array::from_fn(|axis| view.shape()[axis]);
            view.permute(&[1, 0, 2])?.reshape(&[rows, outer * inner])
        };
        let view = by_rows(self.table.apply(&table.variable)?)?;
        let updates = by_rows(self.values.apply(updates)?)?;
        table.update(builder, &view, &self.rows.numbers, &updates, combine)?;
        Ok(table.variable)
    }
}

/// The values of constant indices that are not empty, and the step through them along each axis of `at`.
/// Indices that are expanded are not written out.
fn constant_indices(args: &mut Args<'_>, at: &Value) -> Option<(Vec<i64>, Vec<usize>)> {
    if at.kind.len() == 0 {
        return None;
    }
    let expansion = args.constants.maker(at.id).filter(Op::is::<Expand>);
    let source = match &expansion {
        Some(op) if op.outputs[0].shape == at.shape() => &op.inputs[0],
        _ => at,
    };
    let indices = args.known(source)?.numbers();
    let mut steps = vec![0; at.rank() - source.rank()];
    for (&size, stride) in source.shape().iter().zip(strides(source.shape())) {
        steps.push(if size == 1 { 0 } else { stride });
    }
    Some((indices, steps))
}

/// A view of the `positions` of `x` along an axis, which takes the shape `listed`.
pub(crate) fn picked(
    net: &mut dyn Net,
    x: &Value,
    axis: usize,
    positions: Vec<usize>,
    listed: &[usize],
) -> Result<Value> {
    let series: Vec<_> = Series::all_in(&positions).take(2).collect();
    let rows = FixedRows::over(x.shape(), axis..axis + 1, listed, positions);
    match series[..] {
        // A layout can be unwound through a slice.
        [Series { first, count, step }] if step != 0 => {
            let windows = vec![Window { axis, first, count, step }];
            apply(net, View::Cut { windows, shape: rows.values.shape().to_vec() }, &[x])
        }
        _ => rows.gathered(net, x),
    }
}

impl Targets for FixedRows {
    fn gather(&self, _: &mut ProgramBuilder, data: &Tensor) -> Result<Tensor> {
        self.values.undo(&self.table.apply(data)?.take(1, &self.rows.numbers)?)
    }

    fn scatter(
        &self,
        builder: &mut ProgramBuilder,
        data: &Tensor,
        updates: &Tensor,
        combine: Option<Binary>,
    ) -> Result<Tensor> {
        self.written(builder, Some(data), updates, combine, None)
    }

    fn spread(
        &self,
        builder: &mut ProgramBuilder,
        like: &Tensor,
        updates: &Tensor,
        combine: Option<Binary>,
    ) -> Result<Tensor> {
        let mapping = builder.mapping_in_place(like);
        self.written(builder, None, updates, combine, mapping.as_ref())
    }

    fn values_shape(&self) -> Vec<usize> {
        self.values.shape().to_vec()
    }

    fn narrowed(&self) -> Box<dyn Targets> {
        Box::new(self.clone())
    }

    fn index_mapping(&self, builder: &ProgramBuilder) -> Mapping {
        builder.site().linear(&TensorType::new(DType::I32, self.values.shape()), 0)
    }
}

#[derive(Clone, Debug, Hash)]
struct FixedGather(FixedRows);

impl Operator for FixedGather {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), self.0.values.shape())])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![self.0.gather(builder, &at.inputs[0])?])
    }

    fn gradient(&self, _: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let dy = back.dy();
        apply(back, FixedGatherGrad(self.0.clone()), &[&dy])
    }

    fn domain(&self, _: usize) -> Domain {
        Domain::OfOutput
    }
}

#[derive(Clone, Debug, Hash)]
struct FixedGatherGrad(FixedRows);

impl Operator for FixedGatherGrad {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), self.0.table.shape())])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let asked = at.created[0].as_ref();
        Ok(vec![self.0.written(builder, None, &at.inputs[0], Some(Binary::Add), asked)?])
    }

    fn works_where_asked(&self) -> bool {
        true
    }
}

/// It reads the data and the updates.
#[derive(Clone, Debug, Hash)]
struct FixedScatter {
    rows: FixedRows,
    reduction: Reduction,
}

impl Operator for FixedScatter {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let Self { rows, reduction } = self;
        let asked = at.created[0].as_ref();
        let base = Some(&at.inputs[0]);
        let combined = rows.written(builder, base, &at.inputs[1], reduction.combine(), asked)?;
        Ok(vec![reduction.finish(builder, rows, combined)?])
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        let read = self.reduction.read_by_gradient(back, &op.inputs[0], &op.inputs[1]);
        let kind = op.inputs[input].kind.clone();
        let gradient = FixedScatterGrad { scatter: self.clone(), is_of_data: input == 0, kind };
        apply(back, gradient, &read.iter().collect::<Vec<_>>())
    }

    fn role(&self, _: &Op, input: usize) -> Role {
        if input == 0 { Role::Passes } else { Role::DeadEnd }
    }

    fn works_where_asked(&self) -> bool {
        true
    }
}

#[derive(Clone, Debug, Hash)]
struct FixedScatterGrad {
    scatter: FixedScatter,
    is_of_data: bool,
    kind: TensorType,
}

impl Operator for FixedScatterGrad {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![self.kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let FixedScatter { rows, reduction } = &self.scatter;
        Ok(vec![reduction.gradient(builder, rows, at.inputs, self.is_of_data)?])
    }
}
