//! Sort and TopK.

use crate::error::{Result, ensure};
use crate::ops::algorithm::Algorithm;
use crate::ops::args::Args;
use crate::ops::indexing::scattered_along;
use crate::ops::mechanisms::rows::Rows;
use crate::ops::mechanisms::sort::{Direction, Job, SORTS, sort_rows};
use crate::ops::operator::{Backward, Net, Op, Operator, Request, Role, Wish};
use crate::ops::plan::Plan;
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{DType, Layout, Rule, Tensor, TensorType};
use crate::tiles::Decision;

pub(super) fn sort(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let x = args.numbers(0)?;
    let axis = args.axis(-1, x.rank())?;
    let direction = Direction::descending_if(args.flag("descending", false)?);
    let k = x.shape()[axis];
    let is_charged_as_stable = args.flag("stable", false)?;
    let job = Job { k, direction, index_type: DType::I32, wants_keys: true, is_charged_as_stable };
    args.add(Op::new(Sort { axis, job }, &[&x])?)
}

pub(super) fn top_k(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let x = args.numbers(0)?;
    let axis = args.axis(-1, x.rank())?;
    let direction = Direction::descending_if(args.flag("largest", true)?);
    // `sorted = 0` allows any order, which a sorted one is.
    args.flag("sorted", true)?;
    let k = args.required_int("k", 1)?;
    let len = x.shape()[axis];
    ensure!((0..=len as i64).contains(&k), "k is {k}, but axis {axis} has {len} elements");
    let k = k as usize;
    let index_type = DType::I64;
    let job = Job { k, direction, index_type, wants_keys: true, is_charged_as_stable: false };
    args.add(Op::new(Sort { axis, job }, &[&x])?)
}

#[derive(Clone, Debug, Hash)]
struct Sort {
    axis: usize,
    job: Job,
}

impl Operator for Sort {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        let mut shape = inputs[0].shape().to_vec();
        shape[self.axis] = self.job.k;
        Ok([inputs[0].dtype(), self.job.index_type]
            .map(|dtype| TensorType::new(dtype, &*shape))
            .into())
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        builder.describe(Decision::SortAxis(self.axis));
        let rows = Rows::new(&at.inputs[0], &[self.axis])?;
        let job = Job { wants_keys: at.wanted[0], ..self.job };
        let sorted = sort_rows(builder, &rows, &job, at.plan.algorithm)?;
        Ok(sorted.view(|result| rows.restore(result))?.into_outputs())
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let indices = back.output(1);
        let dy = back.dy();
        scattered_along(back, &indices, &dy, self.axis, op.inputs[0].shape()[self.axis])
    }

    fn algorithms(&self) -> &'static [Algorithm] {
        SORTS
    }

    fn role(&self, _: &Op, _: usize) -> Role {
        Role::Creates { priority: 0 }
    }

    fn wish(&self, op: &Op, _: usize, _: &Plan, site: Site<'_>) -> Result<Wish> {
        let layout = Layout::from(Rule::AxisLast(self.axis as i64));
        Ok(Wish { mapping: site.mapping(&layout, &op.inputs[0].kind)?, name: layout.to_string() })
    }
}
