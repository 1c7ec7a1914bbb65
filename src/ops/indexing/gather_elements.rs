//! GatherElements.

use super::indices;
use super::lines::Lines;
use crate::error::Result;
use crate::ops::args::Args;
use crate::ops::mechanisms::expr::Binary;
use crate::ops::mechanisms::lookup::Access;
use crate::ops::op::{Domain, Op};
use crate::tensor::TensorType;

pub(crate) fn gather_elements(args: &mut Args<'_>) -> Result<Op> {
    let (x, at) = (args.input(0)?, indices(args, 1)?);
    let lines = Lines::new(x.shape(), &at, args.axis(0, x.rank())?)?;
    let forward = lines.clone();
    let op =
        Op::simple(&[&x, &at], TensorType::new(x.dtype(), at.shape()), move |builder, inputs| {
            forward.gather(builder, &inputs[0], &inputs[1])
        });
    let op = lines.creating(op, lines.lookup(x.dtype(), Access::Read)).domain(0, Domain::OfOutput);
    Ok(op.gradient(move |backward, _| {
        let (lines, shape) = (lines.clone(), x.shape().to_vec());
        Ok(backward.emit(Op::simple(
            &[&at, &backward.dy()],
            x.kind.clone(),
            move |builder, inputs| {
                lines.spread(builder, &shape, &inputs[0], &inputs[1], Some(Binary::Add))
            },
        )))
    }))
}
