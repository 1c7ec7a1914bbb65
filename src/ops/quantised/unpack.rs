//! From codes that are packed into bytes to floats.

use crate::error::Result;
use crate::ops::mechanisms::expr::{Expr, inputs};
use crate::ops::mechanisms::map::{estimate, operands};
use crate::ops::mechanisms::narrow_casts::unpack_issues;
use crate::ops::operator::{Op, Operator, Request, Role};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::number::{Number, with_number};
use crate::tensor::{DType, Mapping, Tensor, TensorType};
use crate::tiles::Kernel;

/// Unpacks each row of a matrix of bytes, low bits first. With a second input it gives
/// `(code - zero) × scale`, where `block` codes of a row share a scale. The zero points are a third input
/// of the scales' type and shape, or else the middle code.
///
/// Its result lies as its reader wants, and its inputs ask to lie where their parts of that do.
#[derive(Clone, Debug, Hash)]
pub(super) struct Unpack {
    pub(super) bits: usize,
    pub(super) block: usize,
    /// How many codes of each row are not padding.
    pub(super) len: usize,
    pub(super) dtype: DType,
}

impl Unpack {
    /// How many results each element of an input stands for.
    fn factor(&self, input: usize) -> usize {
        if input == 0 { 8 / self.bits } else { self.block }
    }

    /// A view of an input that has an element for each result.
    fn repeated(&self, input: usize, x: &Tensor) -> Result<Tensor> {
        let rows = x.shape()[0];
        let columns = x.shape()[1];
        let factor = self.factor(input);
        let repeated = x.reshape(&[rows, columns, 1])?.broadcast(&[rows, columns, factor])?;
        repeated.reshape(&[rows, columns * factor])?.slice(1, 0..self.len)
    }

    fn formula(&self, input_count: usize) -> Expr {
        let [code, scale, zero] = inputs();
        match input_count {
            1 => code,
            2 => (code - f64::from(1 << (self.bits - 1))) * scale,
            _ => (code - zero) * scale,
        }
    }
}

/// The `wanted` blocks, each stored in the order that `codes` are. Floats are then transposed if need be,
/// which costs far less than moving bytes one by one.
fn in_order_of(codes: &Tensor, wanted: &Mapping) -> Mapping {
    let order = codes.storage_order();
    let blocks = wanted.preview(DType::U8);
    if blocks.storage_order() == order {
        return wanted.clone();
    }
    blocks.coarsened(1, wanted.shape()[1], &order).unwrap_or_else(|| wanted.clone())
}

impl Operator for Unpack {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(self.dtype, [inputs[0].shape()[0], self.len])])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let Self { bits, len, dtype, .. } = *self;
        let wanted = at.created[0].as_ref().expect("the output is created before the op runs");
        let mapping = &in_order_of(&at.inputs[0], wanted);
        let output = builder.allocate("the unpacked values", dtype, mapping);
        let mut views = Vec::new();
        for (input, x) in at.inputs.iter().enumerate() {
            views.push(self.repeated(input, x)?);
        }
        let operands = operands(&views.iter().collect::<Vec<_>>(), mapping)?;

        let formula = self.formula(views.len());
        let issues = unpack_issues(dtype) + formula.issues(&[&at.outputs[0]; 3], dtype);
        let holdings = mapping.holdings();
        let per_byte = self.factor(0);
        let kernel = Kernel::by_size(
            mapping.footprint().clone(),
            |footprint, site| footprint.share(site),
            move |_, share, target| estimate(target, share, issues),
            move |footprint, site, memory| {
                with_number!(dtype, N => {
                    let bytes = memory.input_bytes(0);
                    let mut codes = vec![N::ZERO; bytes.len()];
                    for nest in holdings.on(footprint.tiles()[site]) {
                        nest.for_each(|point| {
                            let shift = point.from as usize % len % per_byte * bits;
                            let byte = i64::from(bytes[point.to as usize]);
                            codes[point.to as usize] = N::from_i64((byte >> shift) & ((1 << bits) - 1));
                        });
                    }
                    let mut read = vec![codes.into()];
                    read.extend((1..memory.inputs.len()).map(|input| memory.load::<N>(input)));
                    memory.store(0, &formula.evaluate(&read, bytes.len()));
                });
                Ok(())
            },
        );
        builder.compute(
            "unpack the codes",
            mapping.footprint().tiles(),
            operands,
            &[&output],
            kernel,
        );
        Ok(vec![output])
    }

    fn creates_output(&self, _: usize) -> bool {
        true
    }

    fn role(&self, _: &Op, _: usize) -> Role {
        Role::Unwinds
    }

    fn unwind(&self, _: &Op, input: usize, _: usize, y: &Tensor, rest: &Tensor) -> Result<Tensor> {
        let order = y.storage_order();
        Ok(match y.coarsened(self.factor(input), rest.shape()[1], &order) {
            Some(mapping) => mapping.preview(rest.dtype()),
            None => rest.clone(),
        })
    }
}
