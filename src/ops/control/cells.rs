//! One step of an RNN, a GRU or an LSTM, and the activations that they can have.

use crate::error::{Result, ensure, invalid};
use crate::ops::activations::{ramp, rectified};
use crate::ops::args::Args;
use crate::ops::attribute::AttributeValue;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::operator::{Net, Op};
use crate::ops::products::multiplied;
use crate::ops::value::Value;
use crate::ops::views::View;
use crate::tensor::shape;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cell {
    Rnn,
    Gru,
    Lstm,
}

impl Cell {
    pub(super) fn gates(self) -> usize {
        match self {
            Self::Rnn => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    /// For each direction, its functions as expressions of input 0.
    pub(super) fn activations(
        self,
        args: &mut Args<'_>,
        directions: usize,
    ) -> Result<Vec<Vec<Expr>>> {
        let defaults: &[&str] = match self {
            Self::Rnn => &["tanh"],
            Self::Gru => &["sigmoid", "tanh"],
            Self::Lstm => &["sigmoid", "tanh", "tanh"],
        };
        let names = match args.attribute("activations") {
            None => defaults.repeat(directions).into_iter().map(str::to_owned).collect(),
            Some(AttributeValue::Texts(names)) => names.clone(),
            Some(_) => return Err(invalid!("`activations` must be a list of names")),
        };
        let count = defaults.len() * directions;
        ensure!(names.len() >= count, "`activations` needs {count} names, not {}", names.len());
        let mut list =
            |name| Ok::<_, crate::Error>(args.float_list(name)?.unwrap_or_default().into_iter());
        let mut alphas = list("activation_alpha")?;
        let mut betas = list("activation_beta")?;
        let all = names[..count].iter().map(|name| activation(name, &mut alphas, &mut betas));
        Ok(all.collect::<Result<Vec<_>>>()?.chunks(defaults.len()).map(<[Expr]>::to_vec).collect())
    }
}

/// It takes the next `alpha` and `beta` only if it has them.
fn activation(
    name: &str,
    alphas: &mut dyn Iterator<Item = f64>,
    betas: &mut dyn Iterator<Item = f64>,
) -> Result<Expr> {
    let mut alpha = |default| alphas.next().unwrap_or(default);
    let mut beta = |default| betas.next().unwrap_or(default);
    let x = Expr::Input(0);
    Ok(match name.to_ascii_lowercase().as_str() {
        "relu" => x.then(Unary::Relu),
        "tanh" => x.then(Unary::Tanh),
        "sigmoid" => x.then(Unary::Sigmoid),
        "affine" => &x * alpha(1.0) + beta(0.0),
        "leakyrelu" => rectified(&x * alpha(0.01)),
        "thresholdedrelu" => x.with(Binary::Greater, alpha(1.0)).select(&x, 0.0),
        "scaledtanh" => (&x * beta(1.0)).then(Unary::Tanh) * alpha(1.0),
        "hardsigmoid" => ramp(alpha(0.2), beta(0.5)),
        "elu" => rectified(x.then(Unary::Expm1).scaled(alpha(1.0))),
        "softplus" => x.then(Unary::Softplus),
        "softsign" => &x / (x.then(Unary::Abs) + 1.0),
        _ => return Err(invalid!("there is no activation `{name}`")),
    })
}

/// Equal parts of the last axis.
pub(super) fn by_gate(net: &mut dyn Net, x: &Value, gates: usize) -> Result<Vec<Value>> {
    let axis = x.rank() - 1;
    let size = x.shape()[x.rank() - 1] / gates;
    let windows = (0..gates).map(|gate| Window::span(axis, gate * size, size));
    net.add(Op::new(View::Split(windows.collect()), &[x])?)
}

/// One direction of a layer.
pub(super) struct Step<'a> {
    pub(super) cell: Cell,
    pub(super) functions: &'a [Expr],
    /// The most that is put into a gate's function.
    pub(super) clip: Option<f64>,
    /// `[hidden, gates·hidden]`. A GRU that resets before its product has the last gate's apart.
    pub(super) weights: Vec<Value>,
    /// An LSTM's three peepholes, or the bias that a GRU resets with its product.
    pub(super) extras: Vec<Value>,
    /// Whether an LSTM forgets as much as it takes in.
    pub(super) is_coupled: bool,
}

impl Step<'_> {
    fn gate(&self, function: usize, sum: Expr) -> Expr {
        let sum = self.clip.map_or(sum.clone(), |most| sum.clamp(-most, most));
        self.functions[function].substituted(&mut |_| sum.clone())
    }

    /// The next states, from the input's part of the gates.
    pub(super) fn next(
        &self,
        net: &mut dyn Net,
        states: &[Value],
        given: &Value,
    ) -> Result<Vec<Value>> {
        let product = multiplied(net, &states[0], &self.weights[0])?;
        let [a, b] = inputs();
        match self.cell {
            Cell::Rnn => {
                Ok(vec![mapped(net, self.gate(0, a + b), &[given, &product], given.dtype())?])
            }
            Cell::Gru => Ok(vec![self.gru(net, &states[0], given, &product)?]),
            Cell::Lstm => {
                let sums = mapped(net, a + b, &[given, &product], given.dtype())?;
                self.lstm(net, &states[1], &sums)
            }
        }
    }

    /// The gates are in ONNX's order: update, reset and candidate.
    fn gru(
        &self,
        net: &mut dyn Net,
        hidden: &Value,
        given: &Value,
        product: &Value,
    ) -> Result<Value> {
        let given = by_gate(net, given, 3)?;
        let own = by_gate(net, product, 4 - self.weights.len())?;
        let [a, b, c, d, e] = inputs();
        let dtype = hidden.dtype();
        let first_gate = self.gate(0, &a + &b);
        let fresh = if let Some(weights) = self.weights.get(1) {
            let kept = mapped(net, &first_gate * &c, &[&given[1], &own[1], hidden], dtype)?;
            let product = multiplied(net, &kept, weights)?;
            mapped(net, self.gate(1, &a + &b), &[&given[2], &product], dtype)?
        } else {
            let recurrent = if self.extras.is_empty() { d.clone() } else { &d + e };
            let read: Vec<_> =
                [&given[1], &own[1], &given[2], &own[2]].into_iter().chain(&self.extras).collect();
            mapped(net, self.gate(1, &c + &first_gate * recurrent), &read, dtype)?
        };
        mapped(net, &c + first_gate * (d - &c), &[&given[0], &own[0], &fresh, hidden], dtype)
    }

    /// The gates are in ONNX's order: input, output, forget and candidate.
    fn lstm(&self, net: &mut dyn Net, memory: &Value, sums: &Value) -> Result<Vec<Value>> {
        let sums = by_gate(net, sums, 4)?;
        let kept = Expr::Input(0);
        // Each map reads the memory, the sums and the peepholes, less those that it has no use for.
        let map = |net: &mut dyn Net, expr: Expr, memory: &Value| {
            let all: Vec<_> = [memory].into_iter().chain(&sums).chain(&self.extras).collect();
            let mut read = Vec::new();
            mapped(net, expr.renumbered(&mut read), &shape::pick(&all, &read), memory.dtype())
        };
        let gate = |nth: usize| {
            if nth < self.extras.len() {
                self.gate(0, Expr::Input(1 + nth) + Expr::Input(5 + nth) * &kept)
            } else {
                self.gate(usize::from(nth == 3), Expr::Input(1 + nth))
            }
        };
        let next = if self.is_coupled {
            &kept + gate(0) * (gate(3) - &kept)
        } else {
            gate(2) * &kept + gate(0) * gate(3)
        };
        let memory = map(net, next, memory)?;
        Ok(vec![map(net, gate(1) * &self.functions[2], &memory)?, memory])
    }
}
