//! Dropout.

use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::constants::{filled, known};
use crate::ops::elementwise::converted;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Expr, Unary, inputs};
use crate::ops::operator::{Backward, Net, Op, Operator, Request, Role};
use crate::ops::random::{seed, survivors};
use crate::ops::value::Value;
use crate::ops::views::reshaped;
use crate::program::ProgramBuilder;
use crate::tensor::{Array, DType, Tensor, TensorType};

const DEFAULT_RATIO: f64 = 0.5;

/// Outside training it is the identity, and its mask is all true.
pub(super) fn dropout(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let x = args.floats(0)?;
    let seed = seed(args)?;
    let mask_type = if args.opset < 10 { x.dtype() } else { DType::Bool };
    let Some(ratio) = ratio_in_force(args)? else {
        return args.add(Op::new(KeepAll { mask_type }, &[&x])?);
    };
    let kept = survivors(args, seed, &ratio, &x)?;
    let [is_kept, element, scale] = inputs();
    let y = if let Some(ratio) = args.literal(&ratio) {
        let scale = 1.0 / (1.0 - ratio.numbers::<f64>()[0]);
        mapped(args, is_kept.select(element * scale, 0.0), &[&kept, &x], x.dtype())?
    } else {
        let inverse = (Expr::from(1.0) - Expr::Input(0)).then(Unary::Reciprocal);
        let factor = mapped(args, inverse, &[&ratio], x.dtype().widened())?;
        mapped(args, is_kept.select(element * scale, 0.0), &[&kept, &x, &factor], x.dtype())?
    };
    Ok(vec![y, converted(args, &kept, mask_type)?])
}

/// The share of elements to drop, unless it is known that there are none.
fn ratio_in_force(args: &mut Args<'_>) -> Result<Option<Value>> {
    let written = args.float("ratio")?;
    let given = args.optional(1);
    ensure!(
        written.is_none() || given.is_none(),
        "`ratio` is given both as an attribute and as an input"
    );
    let mut trains = args.is_training()?;
    let mut mode = args.optional(2);
    if let Some(flag) = &mode {
        ensure!(!trains, "`training_mode` is given both as an attribute and as an input");
        let is_valid = flag.kind.len() == 1 && flag.dtype() == DType::Bool;
        ensure!(is_valid, "`training_mode` must be one bool, not {}", flag.kind);
        if let Some(flag) = args.known(flag) {
            trains = flag.integers() == [1];
            mode = None;
        }
    }
    if !trains && mode.is_none() {
        return Ok(None);
    }
    let ratio = match given {
        Some(_) => args.floats(1)?,
        None => known(args, Array::scalar(DType::F32, written.unwrap_or(DEFAULT_RATIO))),
    };
    ensure!(ratio.kind.len() == 1, "`ratio` must be one number, not {}", ratio.kind);
    if let Some(ratio) = args.literal(&ratio).map(|ratio| ratio.numbers::<f64>()[0]) {
        ensure!((0.0..1.0).contains(&ratio), "`ratio` must be from 0 to below 1, not {ratio}");
        if ratio == 0.0 {
            return Ok(None);
        }
    }
    let ratio = if ratio.rank() == 0 { ratio } else { reshaped(args, &ratio, [])? };
    // A mode that is known only at run time costs the same either way.
    let Some(mode) = mode else { return Ok(Some(ratio)) };
    let [trains, share] = inputs();
    mapped(args, trains.select(share, 0.0), &[&mode.seen_as([]), &ratio], ratio.dtype()).map(Some)
}

#[derive(Clone, Debug, Hash)]
struct KeepAll {
    mask_type: DType,
}

impl Operator for KeepAll {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone(), TensorType::new(self.mask_type, inputs[0].shape())])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let x = at.inputs[0].clone();
        Ok(vec![x.clone(), if at.wanted[1] { builder.filled(&at.outputs[1], 1.0)? } else { x }])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        match back.incoming(0) {
            Some(gradient) => Ok(gradient),
            None => filled(back, &op.outputs[0], 0.0),
        }
    }

    fn role(&self, _: &Op, _: usize) -> Role {
        Role::Passes
    }
}
