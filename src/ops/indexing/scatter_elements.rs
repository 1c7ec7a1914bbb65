//! ScatterElements, and the scatter by indices that come at run time.

use super::fixed::FixedRows;
use super::lines::{Lines, Method};
use super::reduction::{Reduction, Targets};
use crate::error::{Result, ensure, unsupported};
use crate::ops::algorithm::Algorithm;
use crate::ops::args::{Args, check_same_type};
use crate::ops::mechanisms::expr::Binary;
use crate::ops::mechanisms::lookup::Lookup;
use crate::ops::mechanisms::planner::Planner;
use crate::ops::operator::{Backward, Domain, Net, Op, Operator, Request, Role, Wish, apply};
use crate::ops::plan::Plan;
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{DType, Mapping, Tensor, TensorType};

pub(crate) const SCATTER_ALGORITHMS: &[Algorithm] =
    &[Algorithm::PlannedScatter, Algorithm::ScanIndices, Algorithm::SplitIndices];

pub(crate) fn scatter_elements(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let at = args.integers(1)?;
    let updates = args.input(2)?;
    check_same_type(&[&x, &updates])?;
    ensure!(
        at.shape() == updates.shape(),
        "the indices are {}, but the updates are {}",
        at.kind,
        updates.kind
    );
    let axis = args.axis(0, x.rank())?;
    let lines = Lines::new(x.shape(), &at, axis)?;
    let reduction = Reduction::read(args)?;
    match FixedRows::along(args, x.shape(), &at, axis)? {
        Some(rows) => rows.scattered(args, [&x, &updates], reduction),
        None => apply(args, Scatter { lines, reduction }, &[&x, &at, &updates]),
    }
}

/// Scatters into data `[groups, rows, width]` the updates `[groups, count, width]` at the rows `[groups, count]`.
pub(super) fn scattered_slices(
    net: &mut dyn Net,
    [x, at, updates]: [&Value; 3],
    reduction: Reduction,
) -> Result<Value> {
    let table = std::array::from_fn(|axis| x.shape()[axis]);
    let count = updates.shape()[1];
    let lines = Lines::of_slices(table, count);
    let at = at.seen_as([table[0], count, 1]);
    apply(net, Scatter { lines, reduction }, &[x, &at, updates])
}

#[derive(Clone, Debug, Hash)]
struct Scatter {
    lines: Lines,
    reduction: Reduction,
}

impl Operator for Scatter {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let method = self.method(at.inputs[0].dtype(), at.plan, builder.site())?;
        let targets = LookedUp { lines: self.lines.clone(), at: at.inputs[1].clone(), method };
        let combined =
            targets.scatter(builder, &at.inputs[0], &at.inputs[2], self.reduction.combine())?;
        Ok(vec![self.reduction.finish(builder, &targets, combined)?])
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        let [x, at, updates] = [0, 1, 2].map(|nth| &op.inputs[nth]);
        let read = self.reduction.read_by_gradient(back, x, updates);
        let kind = op.inputs[input].kind.clone();
        let gradient = ScatterGrad { scatter: self.clone(), is_of_data: input == 0, kind };
        apply(back, gradient, &[at].into_iter().chain(&read).collect::<Vec<_>>())
    }

    fn algorithms(&self) -> &'static [Algorithm] {
        SCATTER_ALGORITHMS
    }

    fn planner(&self, op: &Op) -> Option<Box<dyn Planner>> {
        Some(Box::new(self.lookup(op.outputs[0].dtype)))
    }

    fn role(&self, op: &Op, input: usize) -> Role {
        self.lines.role(self.lookup(op.outputs[0].dtype), input)
    }

    fn wish(&self, op: &Op, input: usize, plan: &Plan, site: Site<'_>) -> Result<Wish> {
        let dtype = op.outputs[0].dtype;
        let split = match self.method(dtype, plan, site)? {
            Method::Planned(split) => split,
            Method::InOrder(split) => Some(split),
            Method::ParallelOverwrite => None,
        };
        self.lines.wish(self.lookup(dtype), input, &Plan { split, ..plan.clone() }, site)
    }

    fn domain(&self, input: usize) -> Domain {
        if input == 1 { self.lines.index_domain() } else { Domain::Any }
    }
}

#[derive(Clone, Debug, Hash)]
struct ScatterGrad {
    scatter: Scatter,
    is_of_data: bool,
    /// The type of the data or of the updates.
    kind: TensorType,
}

impl Operator for ScatterGrad {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![self.kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let Scatter { lines, reduction } = &self.scatter;
        let targets = LookedUp::new(lines.clone(), at.inputs[0].clone());
        Ok(vec![reduction.gradient(builder, &targets, &at.inputs[1..], self.is_of_data)?])
    }
}

impl Scatter {
    fn lookup(&self, dtype: DType) -> Lookup {
        self.lines.scatter_lookup(dtype, self.reduction.combine())
    }

    /// What a plan's algorithm and its split come to together.
    fn method(&self, dtype: DType, plan: &Plan, site: Site<'_>) -> Result<Method> {
        let lookup = self.lookup(dtype);
        let Some(split) = &plan.split else { return Ok(Method::Planned(None)) };
        let is_default = *split == lookup.splits(site, 1)?[0];
        match (plan.algorithm, self.reduction) {
            (Some(Algorithm::ScanIndices), _) if is_default => {
                Ok(Method::InOrder(lookup.in_order().splits(site, 1)?[0].clone()))
            }
            (Some(Algorithm::ScanIndices), _) => {
                ensure!(
                    lookup.divided(site, Some(split))?.shares() == 1,
                    "the algorithm `scan` cannot take a plan that cuts `indices`"
                );
                Ok(Method::InOrder(split.clone()))
            }
            (Some(Algorithm::SplitIndices), Reduction::None) => {
                ensure!(is_default, "the algorithm `split` plans an overwrite itself");
                Ok(Method::ParallelOverwrite)
            }
            (Some(Algorithm::SplitIndices), Reduction::Mul | Reduction::Max | Reduction::Min) => {
                Err(unsupported!(
                    "the algorithm `split` can overwrite or add, but no other reduction"
                ))
            }
            _ => Ok(Method::Planned(Some(split.clone()))),
        }
    }
}

/// The elements that indices on the tiles name.
struct LookedUp {
    lines: Lines,
    at: Tensor,
    method: Method,
}

impl LookedUp {
    fn new(lines: Lines, at: Tensor) -> Self {
        Self { lines, at, method: Method::Planned(None) }
    }
}

impl Targets for LookedUp {
    fn gather(&self, builder: &mut ProgramBuilder, data: &Tensor) -> Result<Tensor> {
        self.lines.gather(builder, data, &self.at, None)
    }

    fn scatter(
        &self,
        builder: &mut ProgramBuilder,
        data: &Tensor,
        updates: &Tensor,
        combine: Option<Binary>,
    ) -> Result<Tensor> {
        self.lines.scatter(builder, data, &self.at, updates, combine, &self.method)
    }

    fn spread(
        &self,
        builder: &mut ProgramBuilder,
        like: &Tensor,
        updates: &Tensor,
        combine: Option<Binary>,
    ) -> Result<Tensor> {
        self.lines.spread(builder, like.shape(), &self.at, updates, combine)
    }

    fn values_shape(&self) -> Vec<usize> {
        self.lines.values_shape(&self.at)
    }

    fn narrowed(&self) -> Box<dyn Targets> {
        Box::new(Self::new(self.lines.narrowed(), self.at.clone()))
    }

    fn index_mapping(&self, builder: &ProgramBuilder) -> Mapping {
        builder.clone_mapping(&self.at)
    }
}
