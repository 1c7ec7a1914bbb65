//! The element-wise map: work runs where the output lives, and operands travel to it.

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::SmallVec;

use super::expr::Expr;
use super::narrow_casts::narrow_cast_issues;
use crate::error::Result;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::number::with_number;
use crate::tensor::{DType, Footprint, Grain, Mapping, Tensor, shape};
use crate::tiles::{Cause, Estimate, Kernel, Target, TileMemory};

/// A worker's issues before its loop (PopLibs' whole-tile element-wise vertices).
const SETUP_ISSUES: f64 = 29.0;
/// Issues for each element that is cast to or from an integer type (PopLibs' `Cast`).
const INTEGER_CAST_ISSUES: f64 = 2.0;
/// Issues for each element that is cast between float types, copied or filled (PopLibs' `Cast`).
pub(crate) const MOVE_ISSUES: f64 = 0.5;
/// Issues to test a row's flag and pass on, as `MultiUpdate` passes over an index (assumed).
const ROW_ISSUES: f64 = 8.0;
/// An addition's vertex takes 260 bytes of code (graphcore/popliner). That its loop takes three
/// instructions of 8 bytes for each operation is assumed.
const SETUP_CODE_BYTES: u64 = 236;
const OPERATION_CODE_BYTES: u64 = 24;

/// Computes `expr` over `inputs`, broadcast together, into a clone of the best-spread input.
pub(crate) fn map(
    builder: &mut ProgramBuilder,
    cause: impl Into<Cause>,
    expr: Expr,
    inputs: &[&Tensor],
    dtype: DType,
) -> Result<Tensor> {
    checked_map(builder, cause, expr, inputs, dtype, |_| Ok(()))
}

/// Computes as [`map`] does, on each tile whose operands pass `check`.
pub(crate) fn checked_map(
    builder: &mut ProgramBuilder,
    cause: impl Into<Cause>,
    expr: Expr,
    inputs: &[&Tensor],
    dtype: DType,
    check: impl Fn(&TileMemory<'_>) -> Result<()> + Send + Sync + 'static,
) -> Result<Tensor> {
    let shape =
        inputs.iter().try_fold(Vec::new(), |shape, x| shape::broadcast(&shape, x.shape()))?;
    let mapping = result_mapping(builder, inputs, &shape, dtype);
    let output = builder.allocate("the result", dtype, &mapping);
    checked_map_into(builder, cause, expr, inputs, &output, check)?;
    Ok(output)
}

/// The layout of the best-spread input that fills `shape`, or an even one if none does.
pub(crate) fn result_mapping(
    builder: &ProgramBuilder,
    inputs: &[&Tensor],
    shape: &[usize],
    dtype: DType,
) -> Mapping {
    let len: usize = shape.iter().product();
    let candidates = inputs.iter().filter(|input| input.len() == len);
    let evenness = |mapping: &Mapping| {
        let footprint = mapping.footprint();
        (footprint.largest_share(), Reverse(footprint.tiles().len()))
    };
    match candidates.filter_map(|input| builder.mapping_in_place(input)).min_by_key(evenness) {
        Some(mapping) => mapping.reshaped(shape),
        None => Mapping::spread(shape, Grain { least: 0, ..Grain::of(dtype) }, builder.tiles(), 0),
    }
}

/// Computes as [`map`] does, into a whole variable, which may also be an input.
pub(crate) fn map_into(
    builder: &mut ProgramBuilder,
    cause: impl Into<Cause>,
    expr: Expr,
    inputs: &[&Tensor],
    output: &Tensor,
) -> Result<()> {
    checked_map_into(builder, cause, expr, inputs, output, |_| Ok(()))
}

/// Computes as [`map_into`] does, on each tile whose operands pass `check`.
pub(crate) fn checked_map_into(
    builder: &mut ProgramBuilder,
    cause: impl Into<Cause>,
    expr: Expr,
    inputs: &[&Tensor],
    output: &Tensor,
    check: impl Fn(&TileMemory<'_>) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let work = MapKernel { check: Box::new(check), ..MapKernel::new(expr, inputs, output)? };
    emit(builder, cause.into(), work, inputs, output)
}

/// Writes `new` over the rows of `state` whose flag is set. A vertex tests each row once, and is charged
/// for copying them all, since values change no cost.
pub(crate) fn overwrite_rows(
    builder: &mut ProgramBuilder,
    cause: impl Into<Cause>,
    [flags, new]: [&Tensor; 2],
    state: &Tensor,
) -> Result<()> {
    let row = state.shape().last().map_or(1, |&len| len.max(1));
    let issues = MOVE_ISSUES + ROW_ISSUES / row as f64;
    let choice = Expr::Input(0).select(Expr::Input(1), Expr::Input(2));
    let inputs = [flags, new, state];
    let work = MapKernel { issues, ..MapKernel::new(choice, &inputs, state)? };
    emit(builder, cause.into(), work, &inputs, state)
}

type Check = Box<dyn Fn(&TileMemory<'_>) -> Result<()> + Send + Sync>;

fn emit(
    builder: &mut ProgramBuilder,
    cause: Cause,
    work: MapKernel,
    inputs: &[&Tensor],
    output: &Tensor,
) -> Result<()> {
    let operands = operands(inputs, &output.mapping()?)?;
    let form = work.expr.form();
    let code_bytes = SETUP_CODE_BYTES + OPERATION_CODE_BYTES * work.expr.operations() as u64;
    let kernel = Kernel::by_size(
        Arc::new(work),
        |map, site| map.footprint.share(site),
        |map, len, target| estimate(target, len, map.issues),
        MapKernel::run,
    )
    .with_code(form, code_bytes);
    builder.compute_element_wise(cause, operands, output, kernel)
}

/// Each input, broadcast, for a kernel whose output is laid out as `mapping`.
pub(crate) fn operands(inputs: &[&Tensor], mapping: &Mapping) -> Result<Vec<Operand>> {
    let operand = |input: &&Tensor| {
        let input = input.broadcast(mapping.shape())?;
        let repeats = input.may_repeat() && input.repeats();
        Ok(if repeats {
            Operand::broadcast(&input, mapping)
        } else {
            Operand::like(&input, mapping)
        })
    };
    inputs.iter().map(operand).collect()
}

/// The same bits as another type of the same width. A bool is true for any but zero.
pub(crate) fn reinterpret(
    builder: &mut ProgramBuilder,
    x: &Tensor,
    dtype: DType,
) -> Result<Tensor> {
    let mapping = result_mapping(builder, &[x], x.shape(), dtype);
    let output = builder.allocate("the result", dtype, &mapping);
    let kernel = Kernel::by_size(
        mapping.footprint().clone(),
        |footprint, site| footprint.share(site),
        |_, len, target| estimate(target, len, MOVE_ISSUES),
        move |_, _, memory| {
            let most = if dtype == DType::Bool { 1 } else { u8::MAX };
            let bytes = memory.input_bytes(0);
            for (to, &from) in memory.output_bytes(0).iter_mut().zip(bytes) {
                *to = from.min(most);
            }
            Ok(())
        },
    );
    builder.compute_element_wise("copy the bits", operands(&[x], &mapping)?, &output, kernel)?;
    Ok(output)
}

pub(crate) fn cast(builder: &mut ProgramBuilder, x: &Tensor, dtype: DType) -> Result<Tensor> {
    if x.dtype() == dtype {
        Ok(x.clone())
    } else {
        map(builder, Cause::Cast(dtype), Expr::Input(0), &[x], dtype)
    }
}

/// A type that holds every input exactly enough.
fn working_type(inputs: &[&Tensor], output: DType) -> DType {
    let numeric = || inputs.iter().map(|input| input.dtype()).filter(|&dtype| dtype != DType::Bool);
    let widest_float =
        numeric().filter(|dtype| dtype.has_fractions()).max_by_key(|dtype| dtype.host_bytes());
    // Beside a signed type, a u64 is carried in an i64, which keeps its bits and the other's sign.
    let integer =
        numeric().filter(|dtype| dtype.is_integer()).min_by_key(|&dtype| dtype == DType::U64);
    match (widest_float, integer) {
        (Some(_), Some(_)) => DType::F64,
        (float, integer) => float.or(integer).unwrap_or(output),
    }
}

/// The type of a choice between inputs and constants, whatever its condition compares.
fn value_type(expr: &Expr, inputs: &[&Tensor]) -> Option<DType> {
    let Expr::Select(parts) = expr else { return None };
    let mut chosen = Vec::new();
    for part in &parts[1..] {
        match *part {
            Expr::Input(index) => chosen.push(inputs[index]),
            Expr::Constant(_) => {}
            _ => return None,
        }
    }
    Some(working_type(&chosen, chosen.first()?.dtype()))
}

/// Issues for each element that changes type, or that is only copied or filled (PopLibs' `Cast`).
fn store_issues(expr: &Expr, working: DType, output: DType) -> f64 {
    if let Some(issues) = narrow_cast_issues(working, output) {
        return issues;
    }
    let is_bare = matches!(expr, Expr::Input(_) | Expr::Constant(_));
    let converts =
        (working.is_float(), working.tile_width()) != (output.is_float(), output.tile_width());
    if !is_bare && (!converts || output == DType::Bool) {
        0.0
    } else if converts && !(working.is_float() && output.is_float()) {
        INTEGER_CAST_ISSUES
    } else {
        MOVE_ISSUES
    }
}

struct MapKernel {
    expr: Expr,
    check: Check,
    dtype: DType,
    issues: f64,
    footprint: Arc<Footprint>,
}

impl MapKernel {
    fn new(expr: Expr, inputs: &[&Tensor], output: &Tensor) -> Result<Self> {
        let dtype = working_type(inputs, output.dtype());
        let kinds: Vec<_> = inputs.iter().map(|input| input.kind()).collect();
        let issues = expr.issues(&kinds, dtype)
            + store_issues(&expr, value_type(&expr, inputs).unwrap_or(dtype), output.dtype());
        let footprint = output.mapping()?.footprint().clone();
        Ok(Self { expr, check: Box::new(|_| Ok(())), dtype, issues, footprint })
    }

    fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
        (self.check)(memory)?;
        with_number!(self.dtype, N => {
            let mut inputs = SmallVec::<[_; 4]>::new();
            for index in 0..memory.inputs.len() {
                inputs.push(memory.load::<N>(index));
            }
            memory.store(0, &self.expr.evaluate(&inputs, self.footprint.share(site)));
        });
        Ok(())
    }
}

/// A whole-tile loop over `len` elements at `issues` each.
pub(crate) fn estimate(target: &Target, len: usize, issues: f64) -> Estimate {
    Estimate::launch(target, len).worker("set-up", 1, SETUP_ISSUES).worker(
        "elements on the busiest worker",
        target.per_worker(len),
        issues,
    )
}
