//! CumSum, CumProd and LogCumSumExp.

use crate::error::Result;
use crate::ops::args::Args;
use crate::ops::elementwise::converted;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::mechanisms::rows::Rows;
use crate::ops::mechanisms::scan::{Scan, Total, scan};
use crate::ops::operator::{Backward, Net, Op, Operator, Request, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::shape::resolve_axis;
use crate::tensor::{Tensor, TensorType};

/// CumSum and CumProd.
pub(super) fn cumulative(args: &mut Args<'_>, total: Total) -> Result<Value> {
    let x = args.numbers(0)?;
    let axis = resolve_axis(args.required_int("axis", 1)?, x.rank())?;
    let is_exclusive = args.flag("exclusive", false)?;
    let is_reversed = args.flag("reverse", false)?;
    apply(args, Cumulative { axis, scan: Scan { total, is_exclusive, is_reversed } }, &[&x])
}

pub(super) fn log_cum_sum_exp(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let scan = Scan { total: Total::LogSumExp, is_exclusive: false, is_reversed: false };
    let axis = args.axis(0, x.rank())?;
    apply(args, Cumulative { axis, scan }, &[&x])
}

#[derive(Clone, Copy, Debug, Hash)]
struct Cumulative {
    axis: usize,
    scan: Scan,
}

impl Operator for Cumulative {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let rows = Rows::new(&at.inputs[0], &[self.axis])?;
        let totals = scan(builder, &rows, self.scan)?;
        Ok(vec![rows.restore(&totals)?])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let x = &op.inputs[0];
        let mut y = back.output(0);
        let dy = back.dy();
        if self.scan.total == Total::Sum {
            return apply(back, self.backwards(Total::Sum), &[&dy]);
        }
        // A narrow output has lost digits that the gradient would magnify.
        if x.dtype() != x.dtype().widened() {
            let wide = converted(back, x, x.dtype().widened())?;
            y = apply(back, *self, &[&wide])?;
        }
        if self.scan.total == Total::Product {
            self.to_factors(back, x, &y, &dy)
        } else {
            self.to_exponents(back, x, &y, &dy)
        }
    }
}

impl Cumulative {
    /// The scan that totals, for each element, over the outputs that it is a part of.
    fn backwards(self, total: Total) -> Self {
        Self { scan: Scan { total, is_reversed: !self.scan.is_reversed, ..self.scan }, ..self }
    }

    /// Scans the values of an expression, in the widened type.
    fn over(self, net: &mut dyn Net, expr: Expr, read: &[&Value]) -> Result<Value> {
        let terms = mapped(net, expr, read, read[0].dtype().widened())?;
        apply(net, self, &[&terms])
    }

    /// Before a row's first zero, the products can be divided by the element. At that zero they are
    /// taken again without it, and after it the gradient is zero.
    fn to_factors(self, net: &mut dyn Net, x: &Value, y: &Value, dy: &Value) -> Result<Value> {
        let [a, b, c, d] = inputs();
        let count =
            Self { scan: Scan { total: Total::Sum, is_exclusive: true, ..self.scan }, ..self };
        let zeros_before = count.over(net, a.with(Binary::Equal, 0.0), &[x])?;
        let without =
            self.over(net, a.with(Binary::Or, &b).select(&a, 1.0), &[x, &zeros_before])?;
        let plain = self.backwards(Total::Sum).over(net, &a * &b, &[y, dy])?;
        let at_zero = self.backwards(Total::Sum).over(net, &a * &b, &[&without, dy])?;
        let expr = b.select(0.0, a.select(c / &a, d));
        mapped(net, expr, &[x, &zeros_before, &plain, &at_zero], x.dtype())
    }

    /// The sum of `dy · exp(x - y)`, kept in logarithms, and so apart for each sign of `dy`.
    fn to_exponents(self, net: &mut dyn Net, x: &Value, y: &Value, dy: &Value) -> Result<Value> {
        let [a, b, c] = inputs();
        let mut sum = |signed: Expr| {
            let counts = a.with(Binary::Greater, f64::NEG_INFINITY);
            let term =
                counts.select(signed.then(Unary::Relu).then(Unary::Log) - &a, f64::NEG_INFINITY);
            self.backwards(Total::LogSumExp).over(net, term, &[y, dy])
        };
        let gains = sum(b.clone())?;
        let losses = sum(-b.clone())?;
        let expr = (&a + b).then(Unary::Exp) - (a + c).then(Unary::Exp);
        mapped(net, expr, &[x, &gains, &losses], x.dtype())
    }
}
