//! MatMulInteger and ConvInteger, and their QLinear forms, which quantise the sums again.

use super::scaling::rounded;
use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::elementwise::converted;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::inputs;
use crate::ops::products::{Quantised, convolution, exact_product, matrix_product};
use crate::ops::value::Value;
use crate::tensor::{DType, shape};

/// An 8-bit operand, whose scale and zero point may vary along any axis that is not summed over.
struct Operand {
    values: Value,
    /// The axis that a vector of scales or of zero points runs along.
    along: Option<usize>,
    /// A matrix's inner axis. Its scales and zero points may have all of the others.
    summed: Option<usize>,
}

impl Operand {
    fn bytes(args: &mut Args<'_>, index: usize) -> Result<Value> {
        args.typed(index, "i8 or u8", |dtype| matches!(dtype, DType::I8 | DType::U8))
    }

    fn matrices(args: &mut Args<'_>, [left, right]: [usize; 2]) -> Result<[Self; 2]> {
        let a = Self::bytes(args, left)?;
        let b = Self::bytes(args, right)?;
        let ends = |x: &Value| x.rank().checked_sub(2).map(|row| (row, row + 1)).unzip();
        let (a_row, a_column) = ends(&a);
        let (b_row, b_column) = ends(&b);
        Ok([
            Self { values: a, along: a_row, summed: a_column },
            Self { values: b, along: b_column, summed: b_row },
        ])
    }

    fn image_and_weights(args: &mut Args<'_>, [image, weights]: [usize; 2]) -> Result<[Self; 2]> {
        Ok([
            Self { values: Self::bytes(args, image)?, along: None, summed: None },
            Self { values: Self::bytes(args, weights)?, along: Some(0), summed: None },
        ])
    }

    /// A scale or a zero point, under a shape that broadcasts to the operand's.
    fn aligned(&self, name: &str, given: Value) -> Result<Value> {
        let whole = self.values.shape();
        let len = given.kind.len();
        if len == 1 {
            return Ok(given.seen_as([]));
        }
        if let Some(axis) = self.along.filter(|&axis| whole.get(axis..=axis) == Some(given.shape()))
        {
            return Ok(given.seen_as([vec![len], vec![1; whole.len() - axis - 1]].concat()));
        }
        let suits = |summed: usize| {
            let mut most = whole.to_vec();
            most[summed] = 1;
            shape::broadcast(given.shape(), &most).is_ok_and(|both| both == most)
        };
        ensure!(
            self.summed.is_some_and(suits),
            "the {name} {} does not suit {}",
            given.kind,
            self.values.kind
        );
        Ok(given)
    }

    fn zero(&self, args: &mut Args<'_>, index: usize) -> Result<Option<Value>> {
        let dtype = self.values.dtype();
        let checked = |zero: Value| {
            ensure!(
                zero.dtype() == dtype,
                "input {} must be {dtype}, not {}",
                index + 1,
                zero.kind
            );
            self.aligned("zero point", zero)
        };
        args.optional(index).map(checked).transpose()
    }

    fn less<'a>(&'a self, zero_point: Option<&'a Value>) -> Quantised<'a> {
        Quantised { values: &self.values, zero_point }
    }

    fn scale(&self, args: &mut Args<'_>, index: usize) -> Result<Value> {
        let scale = self.aligned("scale", args.floats(index)?)?;
        converted(args, &scale, DType::F32)
    }
}

/// `zeros` are the numbers of the inputs that hold the zero points.
fn matrix_sums(args: &mut Args<'_>, [a, b]: &[Operand; 2], zeros: [usize; 2]) -> Result<Value> {
    let product = matrix_product(DType::I32, &a.values, &b.values)?;
    let a_zero = a.zero(args, zeros[0])?;
    let b_zero = b.zero(args, zeros[1])?;
    exact_product(args, product, a.less(a_zero.as_ref()), b.less(b_zero.as_ref()))
}

fn window_sums(args: &mut Args<'_>, [x, w]: &[Operand; 2], zeros: [usize; 2]) -> Result<Value> {
    let product = convolution(args, DType::I32, &x.values, &w.values)?;
    let x_zero = x.zero(args, zeros[0])?;
    let w_zero = w.zero(args, zeros[1])?;
    exact_product(args, product, x.less(x_zero.as_ref()), w.less(w_zero.as_ref()))
}

pub(crate) fn matmul_integer(args: &mut Args<'_>) -> Result<Value> {
    let operands = Operand::matrices(args, [0, 1])?;
    matrix_sums(args, &operands, [2, 3])
}

pub(crate) fn conv_integer(args: &mut Args<'_>) -> Result<Value> {
    let operands = Operand::image_and_weights(args, [0, 1])?;
    window_sums(args, &operands, [2, 3])
}

pub(crate) fn qlinear_matmul(args: &mut Args<'_>) -> Result<Value> {
    let operands = Operand::matrices(args, [0, 3])?;
    let sums = matrix_sums(args, &operands, [2, 5])?;
    let scales = [operands[0].scale(args, 1)?, operands[1].scale(args, 4)?];
    // The scales of a matrix expect the axis that a vector's product lacks.
    let mut as_matrices = sums.shape().to_vec();
    if operands[1].values.rank() == 1 {
        as_matrices.push(1);
    }
    if operands[0].values.rank() == 1 {
        as_matrices.insert(as_matrices.len() - 1, 1);
    }
    Ok(requantised(args, &sums.seen_as(as_matrices), &scales)?.seen_as(sums.shape()))
}

pub(crate) fn qlinear_conv(args: &mut Args<'_>) -> Result<Value> {
    let operands = Operand::image_and_weights(args, [0, 3])?;
    let [a, b] = inputs();
    let mut sums = window_sums(args, &operands, [2, 5])?;
    let channels = sums.shape()[1];
    let ones = vec![1; sums.rank() - 2];
    let by_channel = |x: Value| x.seen_as([&[x.kind.len()], &ones[..]].concat());
    if let Some(bias) = args.optional(8) {
        ensure!(
            bias.dtype() == DType::I32 && bias.shape() == [channels],
            "the bias must be i32 of the shape [{channels}], not {}",
            bias.kind
        );
        sums = mapped(args, a + b, &[&sums, &by_channel(bias)], DType::I32)?;
    }
    let scales = [operands[0].scale(args, 1)?, by_channel(operands[1].scale(args, 4)?)];
    requantised(args, &sums, &scales)
}

/// Takes sums from the operands' scales to the output's scale and zero point, which are the seventh
/// and eighth inputs.
fn requantised(args: &mut Args<'_>, sums: &Value, [left, right]: &[Value; 2]) -> Result<Value> {
    let output = Operand { values: sums.clone(), along: None, summed: None };
    let scale = output.scale(args, 6)?;
    let [a, b, c] = inputs();
    let zero = output.aligned("zero point", Operand::bytes(args, 7)?)?;
    let factor = mapped(args, &a * &b / c, &[left, right, &scale], DType::F32)?;
    let sums = converted(args, sums, DType::F32)?;
    let shift = converted(args, &zero, DType::F32)?;
    rounded(args, a * b, &[&sums, &factor], Some(&shift), zero.dtype())
}
