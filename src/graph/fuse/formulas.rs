//! Norms, activations and Softmax that an exporter has written in pieces.

use std::collections::{HashMap, HashSet};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::matcher::{Match, Matcher};
use super::survey::Survey;
use crate::error::Result;
use crate::graph::network::{Label, Network, NodeId, Source};
use crate::ops::{
    Binary, Combine, Expr, GELU_CUBIC, Known, LayerNorm, Map, Net, Op, Real, Reduction, Softmax,
    Unary, Value, rms_norm_of,
};
use crate::tensor::{Array, TensorType};

// What the inputs of a formula stand for.
const X: usize = 0;
/// Each row's mean, or for Softmax its largest element.
const CENTRE: usize = 1;
/// Each row's mean square, or for Softmax its sum.
const SPREAD: usize = 2;
const EPSILON: usize = 3;
const SCALE: usize = 4;
const BIAS: usize = 5;

#[derive(Clone)]
enum Function {
    /// With its ONNX type and its own expression.
    Activation(&'static str, Expr),
    LayerNorm,
    RmsNorm,
    Softmax,
}

struct Formula {
    function: Function,
    result: Expr,
    /// The inputs that are reductions, and of what.
    reductions: Vec<(usize, Reduction, Expr)>,
}

/// Of those that may end at the same node, the longer come first.
fn formulas() -> Vec<Formula> {
    let [x, centre, spread, epsilon, scale, bias] =
        [X, CENTRE, SPREAD, EPSILON, SCALE, BIAS].map(Expr::Input);
    let mut all = Vec::new();
    let mut add = |function: Function, results: &[Expr], reductions: &[_]| {
        all.extend(results.iter().map(|result| Formula {
            function: function.clone(),
            result: result.clone(),
            reductions: reductions.to_vec(),
        }));
    };

    let centred = &x - &centre;
    let inverse = (&spread + epsilon).then(Unary::Sqrt).then(Unary::Reciprocal);
    let normal = &centred * &inverse;
    let as_tensorflow = |factor: &Expr| &x * factor + (&bias - &centre * factor);
    let with_scale = as_tensorflow(&(&inverse * &scale));
    let of_x = |kind| (CENTRE, kind, x.clone());
    let mean_square = |of: &Expr| (SPREAD, Reduction::Mean, of.then(Unary::Square));
    add(
        Function::LayerNorm,
        &[with_scale, as_tensorflow(&inverse), &normal * &scale + &bias, &normal * &scale, normal],
        &[of_x(Reduction::Mean), mean_square(&centred)],
    );
    add(Function::RmsNorm, &[&x * &inverse * &scale, &x * &inverse], &[mean_square(&x)]);

    let power = centred.then(Unary::Exp);
    let share = spread.then(Unary::Reciprocal);
    let total = (SPREAD, Reduction::Plain(Combine::Sum), power.clone());
    add(Function::Softmax, &[power * share], &[of_x(Reduction::Plain(Combine::Max)), total]);

    let gelu = |curve: Expr| &x * (curve + 1.0) * 0.5;
    let exact = gelu((&x * FRAC_1_SQRT_2).then(Unary::Erf));
    add(Function::Activation("Gelu", x.then(Unary::Gelu)), &[exact], &[]);
    let slope = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    let cubics = [
        (&x + x.with(Binary::Pow, 3.0) * GELU_CUBIC) * slope,
        &x * (&x * &x * GELU_CUBIC + 1.0) * slope,
    ];
    let by_tanh = cubics.map(|cubic| gelu(cubic.then(Unary::Tanh)));
    add(Function::Activation("Gelu", x.then(Unary::GeluTanh)), &by_tanh, &[]);
    let swish = &x * x.then(Unary::Sigmoid);
    add(Function::Activation("Swish", swish.clone()), &[swish], &[]);
    let hard = &x * (&x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0);
    let by_relu6 = &x * (&x + 3.0).clamp(0.0, 6.0) * (1.0 / 6.0);
    add(Function::Activation("HardSwish", hard.clone()), &[hard, by_relu6], &[]);
    all
}

/// From the last node back, so that a norm takes in its scale and bias.
pub(super) fn recognise_all(network: &mut Network, survey: &Survey<'_>) -> Result<()> {
    let formulas = formulas();
    let count = network.nodes.len();
    let maps = network.live_nodes().rev().filter(|it| it.1.op.is::<Map>());
    let mut taken = HashSet::new();
    let mut helpers = HashMap::new();
    for root in maps.map(|it| it.0).collect::<Vec<_>>() {
        if taken.contains(&root) {
            continue;
        }
        let mut fitting =
            formulas.iter().filter_map(|it| Some((&it.function, find(network, survey, it, root)?)));
        let Some((function, found)) = fitting.next() else { continue };
        let epsilon = found.tensors.get(&EPSILON).and_then(|&id| {
            // As an attribute it is not narrowed, which could leave nothing of it.
            let written = network.tensor(id).written.as_ref().and_then(|it| it.read().ok());
            written.map_or_else(|| survey.number(network, id), |it| it.numbers().pop())
        });
        let first = network.nodes.len();
        let names = network.originals(&found.nodes);
        network.fused.insert(network.node(root).name.clone(), names);
        replace(network, root, function, &found, epsilon.unwrap_or_default())?;
        helpers.insert(root.0, first..network.nodes.len());
        taken.extend(found.nodes);
    }
    let with_helpers = |at| helpers.remove(&at).unwrap_or_default().chain([at]);
    network.arrange(&(0..count).flat_map(with_helpers).collect::<Vec<_>>());
    Ok(())
}

fn find(network: &Network, survey: &Survey<'_>, formula: &Formula, root: NodeId) -> Option<Match> {
    let y = network.value(network.node(root).outputs[0]);
    let matcher = Matcher { network, survey, dtype: Some(y.dtype()).filter(|it| it.is_float())? };
    let mut ways = matcher.tensor(&formula.result, y.id, &Match::default());
    for (input, kind, of) in &formula.reductions {
        ways = ways.iter().flat_map(|way| matcher.reduction(*input, *kind, of, way)).collect();
    }
    ways.into_iter().find(|way| {
        let inner: Vec<_> = way.nodes.iter().copied().filter(|&id| id != root).collect();
        let has_onnx_axes = way.axes.as_ref().is_none_or(|axes| match axes[..] {
            [] => false,
            [_] if matches!(formula.function, Function::Softmax) => true,
            [first, ..] => first + axes.len() == y.rank(),
        });
        let is_inner = |input| {
            let maker = way.tensors.get(input).and_then(|&id| network.maker_id(id));
            maker.is_some_and(|maker| inner.contains(&maker))
        };
        !inner.is_empty()
            && has_onnx_axes
            && network.tensor(way.tensors[&X]).kind == y.kind
            && ![SCALE, BIAS].iter().any(is_inner)
            && way.tensors.get(&EPSILON).is_none_or(|&id| survey.number(network, id).is_some())
            && survey.can_join(network, &inner, root)
    })
}

/// `root` keeps its name and its output. Any other nodes that the function needs are added last.
fn replace(
    network: &mut Network,
    root: NodeId,
    function: &Function,
    found: &Match,
    epsilon: f64,
) -> Result<()> {
    let [x, scale, bias] =
        [X, SCALE, BIAS].map(|input| found.tensors.get(&input).map(|&id| network.value(id)));
    let x = x.expect("every formula reads x");
    let axes = found.axes.clone().unwrap_or_default();
    let mut label = network.node(root).label.clone();
    label.is_expansion = matches!(function, Function::RmsNorm);
    label.op_type = String::from(match function {
        Function::Activation(op_type, _) => *op_type,
        Function::LayerNorm => "LayerNormalization",
        Function::RmsNorm => "RMSNormalization",
        Function::Softmax => "Softmax",
    });
    let mut net = Adder { network, label: &label };
    let op = match function {
        Function::Activation(_, expr) => {
            Op::new(Map { expr: expr.clone(), dtype: x.dtype() }, &[&x])
        }
        Function::LayerNorm => {
            let one = Array::scalar(x.dtype(), 1.0);
            let scale =
                scale.unwrap_or_else(|| net.constant(one.kind().clone(), Known::Literal(one)));
            let norm = LayerNorm { axes, epsilon: Real(epsilon), stash: x.dtype().widened() };
            Op::new(norm, &[&x, &scale].into_iter().chain(&bias).collect::<Vec<_>>())
        }
        Function::RmsNorm => rms_norm_of(&mut net, &x, scale.as_ref(), &axes, epsilon),
        Function::Softmax => Op::new(Softmax { axes }, &[&x]),
    }?;
    let varies_with = network.tensor(network.node(root).outputs[0]).varies_with;
    for (slot, kind) in op.outputs.iter().enumerate().skip(1) {
        let statistic = network.add_unnamed(&label, slot, kind.clone(), Source::Node(root)).id;
        network.tensors[statistic.0].varies_with = varies_with;
        network.nodes[root.0].outputs.push(statistic);
    }
    (network.nodes[root.0].op, network.nodes[root.0].label) = (op, label);
    Ok(())
}

struct Adder<'a> {
    network: &'a mut Network,
    label: &'a Label,
}

impl Net for Adder<'_> {
    fn add(&mut self, op: Op) -> Result<Vec<Value>> {
        Ok(self.network.add_node(self.label, op))
    }

    fn constant(&mut self, kind: TensorType, values: Known) -> Value {
        let (Known::Literal(values) | Known::Weight(values)) = values;
        self.network.add_unnamed(self.label, 0, kind, Source::Literal(values))
    }
}
