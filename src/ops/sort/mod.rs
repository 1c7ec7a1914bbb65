//! Sort and TopK, and the three algorithms behind them.

mod bitonic;
mod edge_swap;
mod merge;
mod merge_network;
mod order;
mod selection;

pub(super) use order::Direction;

use super::args::Args;
use super::indexing::scattered_along;
use super::mechanisms::rows::Rows;
use super::op::{Op, Value, Wish};
use super::table::Algorithm;
use crate::error::{Result, ensure};
use crate::program::ProgramBuilder;
use crate::tensor::{Array, DType, Layout, Mapping, Rule, Tensor, TensorType};

pub(super) const ALGORITHMS: &[Algorithm] = &[
    Algorithm::new("merge", "ours, which sorts each row where most of it lies"),
    Algorithm::new("bitonic", "today's PopLibs, which re-maps the data at every step")
        .used_by_vendor(),
    Algorithm::new("edge-swap", "the older PopLibs, which sorts in place").needing_values(),
];

/// The steps that move data only because a row lies on several tiles.
pub(crate) const SPLIT_ROW_CAUSES: [&str; 5] = [
    merge::SORT_WHOLE,
    edge_swap::COMPARE,
    edge_swap::CHOOSE_LEFT,
    edge_swap::CHOOSE_RIGHT,
    edge_swap::SEND_BACK,
];
/// The line of a sort's plan that the axis's number ends.
pub(crate) const SORT_AXIS_NOTE: &str = "it sorts along axis ";

/// What is asked of a sort of rows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Job {
    /// How many of each row's first keys are wanted.
    pub(super) k: usize,
    pub(super) direction: Direction,
    pub(super) index_type: DType,
    pub(super) wants_keys: bool,
    /// Results are always stable. Only PopLibs' bitonic sort pays more for it.
    pub(super) is_charged_as_stable: bool,
}

/// Both `[rows, k]`.
pub(super) struct Sorted {
    pub(super) indices: Tensor,
    /// `None` only if they were not wanted.
    pub(super) keys: Option<Tensor>,
}

impl Sorted {
    pub(super) fn allocate(
        builder: &mut ProgramBuilder,
        key_type: Option<DType>,
        job: &Job,
        mapping: &Mapping,
    ) -> Self {
        let indices = builder.allocate("indices", job.index_type, mapping);
        Self { indices, keys: key_type.map(|dtype| builder.allocate("keys", dtype, mapping)) }
    }

    /// In the order of a kernel's inputs and outputs.
    pub(super) fn tensors(&self) -> Vec<&Tensor> {
        std::iter::once(&self.indices).chain(&self.keys).collect()
    }

    pub(super) fn view(&self, view: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(Self { indices: view(&self.indices)?, keys: self.keys.as_ref().map(view).transpose()? })
    }

    /// As an op's outputs: values, then indices.
    pub(super) fn into_outputs(self) -> Vec<Tensor> {
        vec![self.keys.unwrap_or_else(|| self.indices.clone()), self.indices]
    }
}

pub(super) fn sort_rows(
    builder: &mut ProgramBuilder,
    rows: &Rows,
    job: &Job,
    algorithm: &str,
) -> Result<Sorted> {
    match algorithm {
        "bitonic" => bitonic::sort(builder, rows, job),
        "edge-swap" => edge_swap::sort(builder, rows, job),
        _ => merge::sort(builder, rows, job),
    }
}

/// The positions `0..len` in a linearly mapped constant, from which PopART copies every row's indices.
fn positions(builder: &mut ProgramBuilder, len: usize, dtype: DType) -> Tensor {
    let mapping = Mapping::linear(&TensorType::new(dtype, [len]), builder.tiles());
    builder.constant("the positions in a row", dtype, &mapping, move || {
        let positions: Vec<i64> = (0..len as i64).collect();
        Array::from_numbers(dtype, &[len], &positions).expect("a row is within the limits")
    })
}

pub(super) fn sort(args: &mut Args<'_>) -> Result<Op> {
    let x = args.numbers(0)?;
    let axis = args.axis(-1, x.rank())?;
    let direction = Direction::descending_if(args.flag("descending", false)?);
    let is_charged_as_stable = args.flag("stable", false)?;
    let k = x.shape()[axis];
    Ok(along(
        &x,
        axis,
        Job { k, direction, index_type: DType::I32, wants_keys: true, is_charged_as_stable },
    ))
}

pub(super) fn top_k(args: &mut Args<'_>) -> Result<Op> {
    let x = args.numbers(0)?;
    let axis = args.axis(-1, x.rank())?;
    let direction = Direction::descending_if(args.flag("largest", true)?);
    // `sorted = 0` allows any order, which a sorted one is.
    args.flag("sorted", true)?;
    let (k, len) = (args.required_int("k", 1)?, x.shape()[axis]);
    ensure!((0..=len as i64).contains(&k), "k is {k}, but axis {axis} has {len} elements");
    let k = k as usize;
    Ok(along(
        &x,
        axis,
        Job { k, direction, index_type: DType::I64, wants_keys: true, is_charged_as_stable: false },
    ))
}

fn along(x: &Value, axis: usize, job: Job) -> Op {
    let mut shape = x.shape().to_vec();
    shape[axis] = job.k;
    let outputs = vec![TensorType::new(x.dtype(), &*shape), TensorType::new(job.index_type, shape)];
    let kind = x.kind.clone();
    let op = Op::new(&[x], outputs, move |builder, request| {
        builder.describe(format!("{SORT_AXIS_NOTE}{axis}"));
        let rows = Rows::new(&request.inputs[0], &[axis])?;
        let job = Job { wants_keys: request.wanted[0], ..job };
        let sorted = sort_rows(builder, &rows, &job, request.algorithm)?;
        Ok(sorted.view(|result| rows.restore(result))?.into_outputs())
    });
    let len = x.shape()[axis];
    let op = op.gradient(move |backward, _| {
        let (indices, dy) = (backward.output(1), backward.dy());
        Ok(backward.emit(scattered_along(&indices, &dy, axis, len)?))
    });
    op.creates(0, 0, move |builder| {
        let layout = Layout::from(Rule::AxisLast(axis as i64));
        Ok(Wish {
            mapping: Mapping::from_layout(&layout, &kind, builder.tiles())?,
            name: layout.to_string(),
        })
    })
}
