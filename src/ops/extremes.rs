//! ArgMax and ArgMin.

use crate::error::{Result, ensure};
use crate::ops::algorithm::Algorithm;
use crate::ops::args::Args;
use crate::ops::mechanisms::expr::Expr;
use crate::ops::mechanisms::map::map;
use crate::ops::mechanisms::rows::Rows;
use crate::ops::mechanisms::sort::{Direction, Job, sort_rows};
use crate::ops::operator::{Operator, Request, apply};
use crate::ops::reductions::output_shape;
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Tensor, TensorType};

pub(super) fn position_of_extreme(args: &mut Args<'_>, direction: Direction) -> Result<Value> {
    let x = args.numbers(0)?;
    let axis = args.axis(0, x.rank())?;
    let takes_last = args.flag("select_last_index", false)?;
    ensure!(x.shape()[axis] > 0, "axis {axis} of {} is empty, so it has no extreme", x.kind);
    let shape = output_shape(args, &x, &[axis])?;
    apply(args, ArgExtreme { axis, direction, takes_last, shape }, &[&x])
}

/// Finds the position of each row's extreme, as a top-k of one.
#[derive(Clone, Debug, Hash)]
pub(crate) struct ArgExtreme {
    pub(crate) axis: usize,
    pub(crate) direction: Direction,
    pub(crate) takes_last: bool,
    pub(crate) shape: Vec<usize>,
}

impl Operator for ArgExtreme {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(DType::I64, &*self.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let x = &at.inputs[0];
        let &Self { axis, direction, takes_last, .. } = self;
        let rows = Rows::new(&if takes_last { x.reverse(axis)? } else { x.clone() }, &[axis])?;
        let job = Job {
            k: 1,
            direction,
            index_type: DType::I64,
            wants_keys: false,
            is_charged_as_stable: false,
        };
        let mut positions = sort_rows(builder, &rows, &job, Some(Algorithm::Merge))?.indices;
        if takes_last {
            let from_front = Expr::from(rows.len as f64 - 1.0) - Expr::Input(0);
            positions =
                map(builder, "count from the front", from_front, &[&positions], DType::I64)?;
        }
        Ok(vec![rows.restore(&positions)?.reshape(&self.shape)?])
    }
}
