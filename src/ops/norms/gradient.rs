//! The gradients of a norm, in PopLibs' steps (`Norms.cpp`): the input is whitened again, and every
//! tensor of its size has its type.

use super::half::holds_inverse;
use crate::error::Result;
use crate::ops::mechanisms::expr::{Expr, Unary, inputs};
use crate::ops::mechanisms::map::{cast, map, map_into, result_mapping};
use crate::ops::mechanisms::reduce::{Combine, reduce, sum_to};
use crate::ops::operator::{Operator, Real, Request};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Mapping, Tensor, TensorType, shape};

/// The gradients of a norm's input, scale and bias. It reads the output's gradient, the input, its
/// mean and inverse deviation, the scale, and the gradients of the three statistics where they have any.
#[derive(Clone, Debug, Hash)]
pub(super) struct NormGrad {
    pub(super) axes: Vec<usize>,
    pub(super) epsilon: Real,
    pub(super) bias: Option<TensorType>,
    /// Whether the mean, the inverse deviation and the variance have gradients.
    pub(super) is_reached: [bool; 3],
}

/// The input less its mean, over its deviation.
struct Whitened {
    each: Tensor,
    /// The inverse deviation, in the type in which each element is multiplied by it.
    factor: Tensor,
}

impl Operator for NormGrad {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        let mut outputs = vec![inputs[1].kind.clone(), inputs[4].kind.clone()];
        outputs.extend(self.bias.clone());
        Ok(outputs)
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let [dy, x] = [&at.inputs[0], &at.inputs[1]];
        let mut gradients = vec![dy.clone(); at.outputs.len()];
        if x.len() == 0 {
            return at.outputs.iter().map(|kind| builder.filled(kind, 0.0)).collect();
        }
        // Several steps read both tensors, so whichever lies elsewhere moves just once.
        let mapping = result_mapping(builder, &[dy, x], x.shape(), x.dtype());
        let dy = builder.arranged("bring the gradient to the input", dy, &mapping)?;
        if self.bias.is_some() && at.wanted[2] {
            gradients[2] = sum_to(builder, &dy, &at.outputs[2])?;
        }
        if !at.wanted[0] && !at.wanted[1] {
            return Ok(gradients);
        }
        let whitened = self.whiten(builder, at, &mapping)?;
        if at.wanted[1] {
            let [a, b] = inputs();
            let terms =
                map(builder, "weight the gradient", a * b, &[&dy, &whitened.each], x.dtype())?;
            gradients[1] = sum_to(builder, &terms, &at.outputs[1])?;
        }
        if at.wanted[0] {
            gradients[0] = self.of_input(builder, at, &dy, &whitened)?;
        }
        Ok(gradients)
    }
}

impl NormGrad {
    fn whiten(
        &self,
        builder: &mut ProgramBuilder,
        at: &Request<'_>,
        mapping: &Mapping,
    ) -> Result<Whitened> {
        let [x, mean, inverse] = [&at.inputs[1], &at.inputs[2], &at.inputs[3]];
        let [a, b, c, d] = inputs();
        let each = builder.allocate("the whitened input", x.dtype(), mapping);
        if x.dtype() != DType::F16 {
            map_into(builder, "whiten again", (a - b) * c, &[x, mean, inverse], &each)?;
            return Ok(Whitened { each, factor: inverse.clone() });
        }
        let centre = cast(builder, mean, DType::F16)?;
        let lost = map(builder, "keep what the mean lost", &a - &b, &[mean, &centre], DType::F16)?;
        let Real(epsilon) = self.epsilon;
        let factor = if holds_inverse(epsilon) {
            cast(builder, inverse, DType::F16)?
        } else {
            inverse.clone()
        };
        map_into(builder, "whiten again", (a - b - c) * d, &[x, &centre, &lost, &factor], &each)?;
        Ok(Whitened { each, factor })
    }

    /// PopLibs multiplies by the inverse deviation last. Doing so first costs the same, and gives the
    /// temporaries about the size of the result, so that f16 holds them if it holds that.
    fn of_input(
        &self,
        builder: &mut ProgramBuilder,
        at: &Request<'_>,
        dy: &Tensor,
        whitened: &Whitened,
    ) -> Result<Tensor> {
        let dtype = at.outputs[0].dtype;
        let wide = Combine::Sum.partial_type(dtype);
        let [a, b, c, d] = inputs();
        let read = [dy, &at.inputs[4], &whitened.factor];
        let scaled = map(builder, "scale the gradient", &a * &b * &c, &read, dtype)?;
        let read = [&scaled, &whitened.each];
        let aligned = map(builder, "project the gradient", &a * &b, &read, dtype)?;
        let mut slope = reduce(builder, &aligned, &self.axes, Combine::Sum, wide)?;
        let mut shift = reduce(builder, &scaled, &self.axes, Combine::Sum, wide)?;

        let inverse = &at.inputs[3];
        let mut extra = at.inputs[5..].iter();
        let [of_mean, of_inverse, of_variance] =
            self.is_reached.map(|is_reached| if is_reached { extra.next() } else { None });
        if let Some(of_mean) = of_mean {
            shift = map(builder, "add the mean's gradient", &a - &b, &[&shift, of_mean], wide)?;
        }
        if let Some(of_inverse) = of_inverse {
            let expr = &a + &b * c.then(Unary::Square);
            let read = [&slope, of_inverse, inverse];
            slope = map(builder, "add the deviation's gradient", expr, &read, wide)?;
        }
        if let Some(of_variance) = of_variance {
            let read = [&slope, of_variance, inverse];
            slope = map(builder, "add the variance's gradient", &a - &b / &c * 2.0, &read, wide)?;
        }

        let count = shape::pick(dy.shape(), &self.axes).iter().product::<usize>() as f64;
        let kept = if dtype == DType::F16 { dtype } else { wide };
        let shift = map(builder, "divide by the count", Expr::Input(0) / count, &[&shift], kept)?;
        let slope = map(builder, "divide by the count", Expr::Input(0) / count, &[&slope], kept)?;
        let read = [&scaled, &shift, &whitened.each, &slope];
        map(builder, "combine the gradient", a - b - c * d, &read, dtype)
    }
}
