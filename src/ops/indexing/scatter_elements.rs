//! ScatterElements, with each of its reductions and their gradients.

use super::lines::Lines;
use crate::error::{Result, ensure};
use crate::ops::algorithm::Algorithm;
use crate::ops::args::{Args, check_same_type};
use crate::ops::mechanisms::expr::{Binary, Expr, inputs};
use crate::ops::mechanisms::iota::iota;
use crate::ops::mechanisms::lookup::{Access, Lookup};
use crate::ops::mechanisms::map::map;
use crate::ops::operator::{Backward, Domain, Net, Op, Operator, Request, Role, Wish, apply};
use crate::ops::plan::Plan;
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{DType, Tensor, TensorType};

pub(crate) const SCATTER_ALGORITHMS: &[Algorithm] =
    &[Algorithm::ScanIndices, Algorithm::SplitIndices];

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
    let lines = Lines::new(x.shape(), &at, args.axis(0, x.rank())?)?;
    let reduction = args.choice("reduction", &["none", "add", "mul", "max", "min", "mean"])?;
    apply(args, Scatter { lines, reduction }, &[&x, &at, &updates])
}

/// Scatters into data `[groups, rows, width]` the updates `[groups, count, width]` at the rows `[groups, count]`.
pub(super) fn scattered_slices(
    net: &mut dyn Net,
    [x, at, updates]: [&Value; 3],
    reduction: &'static str,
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
    reduction: &'static str,
}

impl Operator for Scatter {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let mut scatter = self.clone();
        scatter.lines.splits_indices = at.plan.algorithm == Some(Algorithm::SplitIndices);
        Ok(vec![scatter.lower(builder, &at.inputs[0], &at.inputs[1], &at.inputs[2])?])
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        let [x, at, updates] = [0, 1, 2].map(|nth| &op.inputs[nth]);
        let dy = back.dy();
        let y = back.output(0);
        let count = if matches!(self.reduction, "mul" | "max" | "min") { 5 } else { 2 };
        let gradient = ScatterGrad {
            scatter: self.clone(),
            is_of_data: input == 0,
            kind: op.inputs[input].kind.clone(),
        };
        apply(back, gradient, &[&dy, at, x, updates, &y][..count])
    }

    fn algorithms(&self) -> &'static [Algorithm] {
        SCATTER_ALGORITHMS
    }

    fn role(&self, op: &Op, input: usize) -> Role {
        self.lines.role(self.lookup(op), input)
    }

    fn wish(&self, op: &Op, input: usize, plan: &Plan, site: Site<'_>) -> Result<Wish> {
        self.lines.wish(self.lookup(op), input, plan, site)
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
        Ok(vec![self.scatter.slope(builder, at.inputs, self.is_of_data)?])
    }
}

impl Scatter {
    fn lookup(&self, op: &Op) -> Lookup {
        let access = if self.reduction == "none" { Access::Write } else { Access::Update };
        self.lines.lookup(op.outputs[0].dtype, access)
    }

    fn lower(
        &self,
        builder: &mut ProgramBuilder,
        x: &Tensor,
        at: &Tensor,
        updates: &Tensor,
    ) -> Result<Tensor> {
        let combine = match self.reduction {
            "none" => None,
            "mul" => Some(Binary::Mul),
            "max" => Some(Binary::Max),
            "min" => Some(Binary::Min),
            _ => Some(Binary::Add),
        };
        let y = self.lines.scatter(builder, x, at, updates, combine)?;
        if self.reduction == "mean" { self.averaged(builder, &y, at) } else { Ok(y) }
    }

    /// Divides each element by the number of its contributions, its own included.
    fn averaged(&self, builder: &mut ProgramBuilder, sums: &Tensor, at: &Tensor) -> Result<Tensor> {
        // Beside a signed count, a u64 would be divided as an i64.
        let counted_in = if sums.dtype() == DType::U64 { DType::U64 } else { DType::I32 };
        let ones = builder.filled(&TensorType::new(counted_in, at.shape()), 1.0)?;
        let counts =
            self.lines.narrowed().spread(builder, sums.shape(), at, &ones, Some(Binary::Add))?;
        let sum = Expr::Input(0);
        let count = Expr::Input(1) + 1.0;
        // Integers round down.
        let sum = if sums.dtype().is_float() { sum } else { &sum - sum.with(Binary::Mod, &count) };
        map(builder, "divide by the counts", sum / count, &[sums, &counts], sums.dtype())
    }

    /// The gradient of the data or of the updates. It is `given` the output's gradient, the indices
    /// and, for some reductions, the data, updates and output.
    fn slope(
        &self,
        builder: &mut ProgramBuilder,
        given: &[Tensor],
        of_data: bool,
    ) -> Result<Tensor> {
        let lines = &self.lines;
        let dy = &given[0];
        let at = &given[1];
        let dtype = given[0].dtype();
        let [a, b, c, d] = inputs();
        match (self.reduction, &given[2..]) {
            ("none", _) if of_data => {
                let zeros = builder.filled(&TensorType::new(dtype, lines.values_shape(at)), 0.0)?;
                lines.scatter(builder, dy, at, &zeros, None)
            }
            ("none", _) => {
                // Only the last update of a position reaches the output.
                let numbers = iota(builder, DType::I32, &builder.clone_mapping(at), 0.0, 1.0);
                let narrow = lines.narrowed();
                let winners = narrow.spread(builder, dy.shape(), at, &numbers, None)?;
                let winners = narrow.gather(builder, &winners, at, None)?;
                let dy = lines.gather(builder, dy, at, None)?;
                map(
                    builder,
                    "keep the winners' gradients",
                    a.with(Binary::Equal, b).select(c, 0.0),
                    &[&numbers, &winners, &dy],
                    dtype,
                )
            }
            ("mul", [x, updates, _]) => {
                if of_data {
                    return lines.scatter(builder, dy, at, updates, Some(Binary::Mul));
                }
                let ones = builder.filled(x.kind(), 1.0)?;
                // The product of the other updates is no plain quotient, since an update may be zero.
                let nonzero = map(builder, "replace zeros", a.select(&a, 1.0), &[updates], dtype)?;
                let is_zero =
                    map(builder, "find zeros", a.with(Binary::Equal, 0.0), &[updates], dtype)?;
                let products = lines.scatter(builder, &ones, at, &nonzero, Some(Binary::Mul))?;
                let products =
                    map(builder, "weight the products", &a * &b * &c, &[&products, x, dy], dtype)?;
                let zeros = lines.spread(builder, dy.shape(), at, &is_zero, Some(Binary::Add))?;
                let products = lines.gather(builder, &products, at, None)?;
                let zeros = lines.gather(builder, &zeros, at, None)?;
                map(
                    builder,
                    "leave each update out",
                    c.with(Binary::Equal, d).select(a / b, 0.0),
                    &[&products, &nonzero, &zeros, &is_zero],
                    dtype,
                )
            }
            (_, [x, updates, y]) => {
                // Equal extremes share the gradient evenly.
                let reached = lines.gather(builder, y, at, None)?;
                let won = map(
                    builder,
                    "find the winning updates",
                    a.with(Binary::Equal, &b),
                    &[updates, &reached],
                    dtype,
                )?;
                let kept = map(
                    builder,
                    "find the kept elements",
                    a.with(Binary::Equal, &b),
                    &[x, y],
                    dtype,
                )?;
                let ties = lines.scatter(builder, &kept, at, &won, Some(Binary::Add))?;
                let share = map(builder, "share the gradient", &a / &b, &[dy, &ties], dtype)?;
                let (winners, share) = if of_data {
                    (kept, share)
                } else {
                    (won, lines.gather(builder, &share, at, None)?)
                };
                map(builder, "give it to the winners", a.select(b, 0.0), &[&winners, &share], dtype)
            }
            (reduction, _) => {
                let dy =
                    if reduction == "mean" { self.averaged(builder, dy, at)? } else { dy.clone() };
                if of_data { Ok(dy) } else { lines.gather(builder, &dy, at, None) }
            }
        }
    }
}
