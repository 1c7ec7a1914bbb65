//! CumSum.

use crate::error::Result;
use crate::ops::args::Args;
use crate::ops::mechanisms::rows::Rows;
use crate::ops::mechanisms::scan::scan;
use crate::ops::operator::{Backward, Op, Operator, Request, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::shape::resolve_axis;
use crate::tensor::{Tensor, TensorType};

pub(super) fn cumsum(args: &mut Args<'_>) -> Result<Value> {
    let x = args.numbers(0)?;
    let axis = resolve_axis(args.required_int("axis", 1)?, x.rank())?;
    let (is_exclusive, is_reversed) =
        (args.flag("exclusive", false)?, args.flag("reverse", false)?);
    apply(args, CumSum { axis, is_exclusive, is_reversed }, &[&x])
}

#[derive(Clone, Debug, Hash)]
struct CumSum {
    axis: usize,
    is_exclusive: bool,
    is_reversed: bool,
}

impl Operator for CumSum {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let rows = Rows::new(&at.inputs[0], &[self.axis])?;
        Ok(vec![rows.restore(&scan(builder, &rows, self.is_exclusive, self.is_reversed)?)?])
    }

    fn gradient(&self, _: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let dy = back.dy();
        apply(back, Self { is_reversed: !self.is_reversed, ..*self }, &[&dy])
    }
}
