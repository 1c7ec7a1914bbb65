//! Gather and GatherND, in which an index picks a whole slice.

use std::sync::Arc;

use super::creation;
use super::fixed::{FixedRows, picked, rows_at};
use super::numbering::row_numbers;
use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::mechanisms::arrangement::Arrangement;
use crate::ops::mechanisms::expr::Binary;
use crate::ops::mechanisms::gather;
use crate::ops::mechanisms::lookup::{Access, Lookup, TiledLookup};
use crate::ops::mechanisms::planner::Planner;
use crate::ops::mechanisms::scatter::{Updates, add_to_rows, scatter};
use crate::ops::operator::{Backward, Domain, Net, Op, Operator, Request, Role, Wish, apply};
use crate::ops::plan::Plan;
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{DType, Tensor, TensorType};

pub(crate) fn gather(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let at = args.integers(1)?;
    let axis = args.axis(0, x.rank())?;
    match args.known(&at) {
        Some(indices) => {
            picked(args, &x, axis, rows_at(&indices, &x.shape()[axis..=axis])?, at.shape())
        }
        None => gathered(args, &x, &at, axis),
    }
}

/// ONNX's Gather, by indices that come at run time.
pub(crate) fn gathered(net: &mut dyn Net, x: &Value, at: &Value, axis: usize) -> Result<Value> {
    let rows = x.shape()[axis];
    let shape = [&x.shape()[..axis], at.shape(), &x.shape()[axis + 1..]].concat();
    crate::tensor::shape::checked_len(&shape)?;
    let around = |shape: &[usize], len: usize| {
        let others = (0..axis).chain(axis + len..shape.len()).collect();
        Arrangement::new(shape, &[Vec::new(), (axis..axis + len).collect(), others])
    };
    let table = around(x.shape(), 1);
    let output = around(&shape, at.rank());
    let at = at.seen_as([1, at.kind.len()]);
    apply(net, Gather::new(vec![rows], table, output, shape), &[x, &at])
}

/// A gather along `axis` in which each position along `batch` has its own row of the matrix `at`.
pub(crate) fn gathered_by_batch(
    net: &mut dyn Net,
    x: &Value,
    at: &Value,
    [batch, axis]: [usize; 2],
) -> Result<Value> {
    let mut shape = x.shape().to_vec();
    shape[axis] = at.shape()[1];
    crate::tensor::shape::checked_len(&shape)?;
    let others = (0..x.rank()).filter(|&other| other != batch && other != axis).collect();
    let groups = [vec![batch], vec![axis], others];
    let table = Arrangement::new(x.shape(), &groups);
    let output = Arrangement::new(&shape, &groups);
    apply(net, Gather::new(vec![x.shape()[axis]], table, output, shape), &[x, at])
}

pub(crate) fn gather_nd(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let at = args.integers(1)?;
    let batch = args.int("batch_dims")?.unwrap_or(0);
    ensure!(
        (0..x.rank().min(at.rank()) as i64).contains(&batch),
        "`batch_dims` is {batch}, for {} and {}",
        x.kind,
        at.kind
    );
    let batch = batch as usize;
    let last = at.rank() - 1;
    let end = batch + at.shape()[last];
    ensure!(
        batch < end && end <= x.rank() && x.shape()[..batch] == at.shape()[..batch],
        "the indices {} do not address {} with {batch} batch axes",
        at.kind,
        x.kind
    );
    let shape = [&at.shape()[..last], &x.shape()[end..]].concat();
    crate::tensor::shape::checked_len(&shape)?;
    if let Some(coordinates) = args.known(&at) {
        let sizes = &x.shape()[batch..end];
        let listed = &at.shape()[..last];
        let rows_a_batch: usize = sizes.iter().product();
        let indices_a_batch: usize = listed[batch..].iter().product();
        let mut rows = rows_at(&coordinates, sizes)?;
        for (nth, row) in rows.iter_mut().enumerate() {
            *row += nth / indices_a_batch * rows_a_batch;
        }
        return FixedRows::over(x.shape(), 0..end, listed, rows).gathered(args, &x);
    }
    let in_three = |shape: &[usize], end: usize| {
        Arrangement::new(
            shape,
            &[(0..batch).collect(), (batch..end).collect(), (end..shape.len()).collect()],
        )
    };
    let table = in_three(x.shape(), end);
    let output = in_three(&shape, last);
    let mut index_shape = output.merged[..2].to_vec();
    if end - batch > 1 {
        index_shape.push(end - batch);
    }
    let at = at.seen_as(index_shape);
    apply(args, Gather::new(x.shape()[batch..end].to_vec(), table, output, shape), &[&x, &at])
}

/// Its indices are `[groups, count]`, with a third axis of coordinates if several `sizes` make up the
/// rows.
#[derive(Clone, Debug, Hash)]
struct Gather {
    sizes: Vec<usize>,
    table: Arrangement,
    output: Arrangement,
    shape: Vec<usize>,
    /// Whether training updates the rows that it reads, in place.
    is_embedding: bool,
    /// Whether a product reads its table too.
    is_tied: bool,
}

impl Gather {
    fn new(sizes: Vec<usize>, table: Arrangement, output: Arrangement, shape: Vec<usize>) -> Self {
        Self { sizes, table, output, shape, is_embedding: false, is_tied: false }
    }

    fn lookup_in(&self, dtype: DType, access: Access) -> Lookup {
        let lookup = Lookup::new(&self.table.merged, self.output.merged[1], dtype, access);
        Lookup { is_embedding: self.is_embedding, is_tied: self.is_tied, ..lookup }
    }

    fn lookup(&self, op: &Op) -> Lookup {
        self.lookup_in(op.inputs[0].dtype(), Access::Read)
    }
}

/// If `op` is a Gather, the same op planned together with [`GatherGrad::descend`].
pub(crate) fn as_embedding(op: &Op) -> Option<Op> {
    let gather = op.as_a::<Gather>()?;
    Some(Op { operator: Arc::new(Gather { is_embedding: true, ..gather.clone() }), ..op.clone() })
}

/// If `op` is a Gather, the same op for a table that a product lays out.
pub(crate) fn as_tied(op: &Op) -> Option<Op> {
    let gather = op.as_a::<Gather>()?;
    Some(Op { operator: Arc::new(Gather { is_tied: true, ..gather.clone() }), ..op.clone() })
}

impl Operator for Gather {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), &*self.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let rows = row_numbers(builder, &at.inputs[1], &self.sizes)?;
        let table = self.table.apply(&at.inputs[0])?;
        let lookup = self.lookup_in(table.dtype(), Access::Read);
        let gathered = gather::gather(builder, lookup, &table, &rows, at.plan.split.as_ref())?;
        Ok(vec![self.output.undo(&gathered)?])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let kind = op.inputs[0].kind.clone();
        let dy = back.dy();
        apply(back, GatherGrad { gather: self.clone(), kind }, &[&op.inputs[1], &dy])
    }

    fn planner(&self, op: &Op) -> Option<Box<dyn Planner>> {
        if self.is_tied { None } else { Some(Box::new(self.lookup(op))) }
    }

    fn role(&self, op: &Op, input: usize) -> Role {
        creation::role(self.lookup(op), !self.is_tied && (input == 0 || self.sizes.len() == 1))
    }

    fn wish(&self, op: &Op, input: usize, plan: &Plan, site: Site<'_>) -> Result<Wish> {
        if input == 0 {
            return creation::wish(
                self.lookup(op),
                plan,
                site,
                &self.table,
                TiledLookup::table_mapping,
            );
        }
        let as_given = Arrangement::new(op.inputs[1].shape(), &[vec![0], vec![1]]);
        creation::wish(self.lookup(op), plan, site, &as_given, TiledLookup::index_mapping)
    }

    fn domain(&self, input: usize) -> Domain {
        if input == 0 {
            Domain::OfOutput
        } else {
            Domain::Below(self.sizes.iter().copied().min().unwrap_or(1))
        }
    }
}

/// The gradient of a gather's table. It reads the indices and the output's gradient.
#[derive(Clone, Debug, Hash)]
pub(crate) struct GatherGrad {
    gather: Gather,
    kind: TensorType,
}

impl GatherGrad {
    /// The operator and the inputs of an op, if it is one of these and gives all of a table of this type.
    pub(crate) fn of_table<'a>(op: &'a Op, table: &Value) -> Option<(Self, &'a [Value])> {
        let lookup = op.as_a::<Self>()?;
        (lookup.kind == table.kind).then(|| (lookup.clone(), &op.inputs[..]))
    }

    /// A step of SGD in its place, from the table and its own inputs. As in PopLibs' embedding layer, only
    /// the rows that were looked up are touched.
    pub(crate) fn descend(
        &self,
        builder: &mut ProgramBuilder,
        inputs: &[Tensor],
        rate: f64,
    ) -> Result<()> {
        let inputs = std::array::from_fn(|nth| &inputs[nth]);
        self.add_to(builder, self.lookup_in_descent(), inputs, -rate)
    }

    /// Adds `scale` times the gradient to a sum, from that sum and its own inputs.
    pub(crate) fn accumulate(
        &self,
        builder: &mut ProgramBuilder,
        inputs: [&Tensor; 3],
        scale: f64,
    ) -> Result<()> {
        let lookup = self.gather.lookup_in(inputs[0].dtype(), Access::Accumulate);
        self.add_to(builder, lookup, inputs, scale)
    }

    fn add_to(
        &self,
        builder: &mut ProgramBuilder,
        lookup: Lookup,
        [variable, at, dy]: [&Tensor; 3],
        scale: f64,
    ) -> Result<()> {
        let Gather { sizes, table, output, .. } = &self.gather;
        let rows = row_numbers(builder, at, sizes)?;
        add_to_rows(builder, lookup, variable, table, [&rows, &output.apply(dy)?], scale)
    }

    fn lookup_in_descent(&self) -> Lookup {
        Lookup { is_embedding: true, ..self.gather.lookup_in(self.kind.dtype, Access::Accumulate) }
    }

    /// The part of [`Self::descend`] in laying out the output's gradient.
    pub(crate) fn role_in_descent(&self) -> Role {
        creation::role(self.lookup_in_descent(), true)
    }

    pub(crate) fn wish_in_descent(&self, site: Site<'_>) -> Result<Wish> {
        let plan = self.lookup_in_descent().divided_in_place(site)?;
        creation::wish_for(&plan.update_mapping(), &self.gather.output)
    }
}

impl Operator for GatherGrad {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![self.kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let Gather { sizes, table, output, .. } = &self.gather;
        let rows = row_numbers(builder, &at.inputs[0], sizes)?;
        let dy = output.apply(&at.inputs[1])?;
        let updates = Updates { indices: &rows, values: &dy, combine: Some(Binary::Add) };
        let lookup = self.gather.lookup_in(self.kind.dtype, Access::Accumulate);
        let sums = scatter(builder, lookup, None, updates, at.plan.split.as_ref())?;
        Ok(vec![table.undo(&sums)?])
    }

    fn planner(&self, _: &Op) -> Option<Box<dyn Planner>> {
        Some(Box::new(self.gather.lookup_in(self.kind.dtype, Access::Accumulate)))
    }
}

/// If `op` looks up rows of a matrix, the same lookup in another, which gives a matrix of those rows.
pub(super) fn row_lookup(op: &Op, table: &Value, indices: &Value) -> Option<Op> {
    let gather = op.as_a::<Gather>()?;
    let [rows, width] = [0, 1].map(|axis| op.inputs[0].shape()[axis]);
    let of_rows = |shape: &[usize]| Arrangement::new(shape, &[Vec::new(), vec![0], vec![1]]);
    if !gather.table.is_in_order() || gather.table.merged != [1, rows, width] {
        return None;
    }
    let shape = vec![indices.kind.len(), table.shape()[1]];
    let part =
        Gather { table: of_rows(table.shape()), output: of_rows(&shape), shape, ..gather.clone() };
    Op::new(part, &[table, indices]).ok()
}
