//! How a scatter combines the updates of one element, and the gradient of each way.

use crate::error::Result;
use crate::ops::args::Args;
use crate::ops::mechanisms::expr::{Binary, Expr, inputs};
use crate::ops::mechanisms::iota::iota;
use crate::ops::mechanisms::map::map;
use crate::ops::operator::Backward;
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Mapping, Tensor, TensorType};

/// The elements that a scatter's indices name, whether those are constant or come at run time.
pub(super) trait Targets {
    fn gather(&self, builder: &mut ProgramBuilder, data: &Tensor) -> Result<Tensor>;

    fn scatter(
        &self,
        builder: &mut ProgramBuilder,
        data: &Tensor,
        updates: &Tensor,
        combine: Option<Binary>,
    ) -> Result<Tensor>;

    /// Zeros in the shape of `like`, with the updates combined into them.
    fn spread(
        &self,
        builder: &mut ProgramBuilder,
        like: &Tensor,
        updates: &Tensor,
        combine: Option<Binary>,
    ) -> Result<Tensor>;

    fn values_shape(&self) -> Vec<usize>;

    /// The same, for values that are equal across the slice of each index. Its results broadcast.
    fn narrowed(&self) -> Box<dyn Targets>;

    /// A layout for the values of [`Self::narrowed`].
    fn index_mapping(&self, builder: &ProgramBuilder) -> Mapping;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reduction {
    /// The last update wins.
    None,
    Add,
    Mul,
    Max,
    Min,
    Mean,
}

impl Reduction {
    pub(super) fn read(args: &mut Args<'_>) -> Result<Self> {
        Ok(match args.choice("reduction", &["none", "add", "mul", "max", "min", "mean"])? {
            "add" => Self::Add,
            "mul" => Self::Mul,
            "max" => Self::Max,
            "min" => Self::Min,
            "mean" => Self::Mean,
            _ => Self::None,
        })
    }

    pub(super) fn combine(self) -> Option<Binary> {
        match self {
            Self::None => None,
            Self::Add | Self::Mean => Some(Binary::Add),
            Self::Mul => Some(Binary::Mul),
            Self::Max => Some(Binary::Max),
            Self::Min => Some(Binary::Min),
        }
    }

    /// A mean divides each element by the number of its contributions, its own included.
    pub(super) fn finish(
        self,
        builder: &mut ProgramBuilder,
        targets: &dyn Targets,
        sums: Tensor,
    ) -> Result<Tensor> {
        if self != Self::Mean {
            return Ok(sums);
        }
        // Beside a signed count, a u64 would be divided as an i64.
        let counted_in = if sums.dtype() == DType::U64 { DType::U64 } else { DType::I32 };
        let narrow = targets.narrowed();
        let ones = builder.filled(&TensorType::new(counted_in, narrow.values_shape()), 1.0)?;
        let counts = narrow.spread(builder, &sums, &ones, Some(Binary::Add))?;
        let sum = Expr::Input(0);
        let count = Expr::Input(1) + 1.0;
        // Integers round down.
        let sum = if sums.dtype().is_float() { sum } else { &sum - sum.with(Binary::Mod, &count) };
        map(builder, "divide by the counts", sum / count, &[&sums, &counts], sums.dtype())
    }

    /// The output's gradient and, for some reductions, the data, the updates and the output.
    pub(super) fn read_by_gradient(
        self,
        back: &dyn Backward,
        x: &Value,
        updates: &Value,
    ) -> Vec<Value> {
        let dy = back.dy().seen_as(x.shape());
        match self {
            Self::None | Self::Add | Self::Mean => vec![dy],
            Self::Mul | Self::Max | Self::Min => {
                vec![dy, x.clone(), updates.clone(), back.output(0).seen_as(x.shape())]
            }
        }
    }

    /// The gradient of the data or of the updates, `given` what [`Self::read_by_gradient`] lists.
    pub(super) fn gradient(
        self,
        builder: &mut ProgramBuilder,
        targets: &dyn Targets,
        given: &[Tensor],
        is_of_data: bool,
    ) -> Result<Tensor> {
        let dy = &given[0];
        match self {
            Self::None if is_of_data => {
                let kind = TensorType::new(dy.dtype(), targets.values_shape());
                let zeros = builder.filled(&kind, 0.0)?;
                targets.scatter(builder, dy, &zeros, None)
            }
            Self::None => gradient_of_overwrites(builder, targets, dy),
            Self::Mul if is_of_data => targets.scatter(builder, dy, &given[2], Some(Binary::Mul)),
            Self::Mul => gradient_of_factors(builder, targets, given),
            Self::Max | Self::Min => gradient_of_extremes(builder, targets, given, is_of_data),
            Self::Add | Self::Mean => {
                let dy = self.finish(builder, targets, dy.clone())?;
                if is_of_data { Ok(dy) } else { targets.gather(builder, &dy) }
            }
        }
    }
}

/// Only the last update of a position reaches the output.
fn gradient_of_overwrites(
    builder: &mut ProgramBuilder,
    targets: &dyn Targets,
    dy: &Tensor,
) -> Result<Tensor> {
    let [number, winner, gradient] = inputs();
    let numbers = iota(builder, DType::I32, &targets.index_mapping(builder), 0.0, 1.0);
    let narrow = targets.narrowed();
    let winners = narrow.spread(builder, dy, &numbers, None)?;
    let winners = narrow.gather(builder, &winners)?;
    let dy = targets.gather(builder, dy)?;
    let kept = number.with(Binary::Equal, winner).select(gradient, 0.0);
    map(builder, "keep the winners' gradients", kept, &[&numbers, &winners, &dy], dy.dtype())
}

/// The product of the other updates is no plain quotient, since an update may be zero.
fn gradient_of_factors(
    builder: &mut ProgramBuilder,
    targets: &dyn Targets,
    given: &[Tensor],
) -> Result<Tensor> {
    let [dy, x, updates] = std::array::from_fn(|nth| &given[nth]);
    let [a, b, c, d] = inputs();
    let dtype = dy.dtype();
    let ones = builder.filled(x.kind(), 1.0)?;
    let nonzero = map(builder, "replace zeros", a.select(&a, 1.0), &[updates], dtype)?;
    let is_zero = map(builder, "find zeros", a.with(Binary::Equal, 0.0), &[updates], dtype)?;
    let products = targets.scatter(builder, &ones, &nonzero, Some(Binary::Mul))?;
    let products = map(builder, "weight the products", &a * &b * &c, &[&products, x, dy], dtype)?;
    let zeros = targets.spread(builder, dy, &is_zero, Some(Binary::Add))?;
    let products = targets.gather(builder, &products)?;
    let zeros = targets.gather(builder, &zeros)?;
    let others = c.with(Binary::Equal, d).select(a / b, 0.0);
    map(builder, "leave each update out", others, &[&products, &nonzero, &zeros, &is_zero], dtype)
}

/// Equal extremes share the gradient evenly.
fn gradient_of_extremes(
    builder: &mut ProgramBuilder,
    targets: &dyn Targets,
    given: &[Tensor],
    is_of_data: bool,
) -> Result<Tensor> {
    let [dy, x, updates, y] = std::array::from_fn(|nth| &given[nth]);
    let [a, b] = inputs();
    let dtype = dy.dtype();
    let is_equal = a.with(Binary::Equal, &b);
    let reached = targets.gather(builder, y)?;
    let won =
        map(builder, "find the winning updates", is_equal.clone(), &[updates, &reached], dtype)?;
    let kept = map(builder, "find the kept elements", is_equal, &[x, y], dtype)?;
    let ties = targets.scatter(builder, &kept, &won, Some(Binary::Add))?;
    let share = map(builder, "share the gradient", &a / &b, &[dy, &ties], dtype)?;
    let (winners, share) =
        if is_of_data { (kept, share) } else { (won, targets.gather(builder, &share)?) };
    map(builder, "give it to the winners", a.select(b, 0.0), &[&winners, &share], dtype)
}
