//! Norms, activations and Softmax that an exporter has written in pieces.

use std::collections::{HashMap, HashSet};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::matcher::{Match, Matcher};
use super::survey::Survey;
use crate::error::Result;
use crate::graph::arena::Arena;
use crate::graph::draft::{Draft, Labelled};
use crate::graph::network::Network;
use crate::graph::node::NodeId;
use crate::ops::{
    Binary, Combine, Expr, GELU_CUBIC, Known, LayerNorm, Map, Net, Op, Real, Reduction, Softmax,
    Unary, Value, ValueId, converted, rms_norm_of,
};
use crate::tensor::Array;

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
pub(super) fn recognise_all(survey: &Survey<'_>, network: Network) -> Result<Network> {
    let formulas = formulas();
    let maps = network.nodes().rev().filter(|(_, node)| node.op.is::<Map>());
    let roots: Vec<_> = maps.map(|(id, _)| id).collect();
    let mut draft = network.into_draft();
    let body = std::mem::take(&mut draft.body);
    let mut taken = HashSet::new();
    let mut helpers = HashMap::new();
    for root in roots {
        if taken.contains(&root) {
            continue;
        }
        let fit = formulas
            .iter()
            .find_map(|formula| Some((formula, find(&draft, survey, formula, root)?)));
        let Some((formula, found)) = fit else { continue };
        let epsilon = found.tensors.get(&EPSILON).and_then(|&id| {
            // As an attribute it is not narrowed, which could leave nothing of it.
            match draft.tensor(id).written.as_ref().and_then(|written| written.read().ok()) {
                Some(written) => written.numbers().pop(),
                None => survey.number(&draft, id),
            }
        });
        let row = draft.node(root).row.id;
        draft.note_fusion(row, &found.nodes);
        replace(&mut draft, root, &formula.function, &found, epsilon.unwrap_or_default())?;
        helpers.insert(root, std::mem::take(&mut draft.body));
        taken.extend(found.nodes);
    }
    draft.body = body;
    draft.insert_items(|node| helpers.remove(&node).unwrap_or_default());
    Ok(draft.finish())
}

fn find(network: &Arena, survey: &Survey<'_>, formula: &Formula, root: NodeId) -> Option<Match> {
    let y = network.value(network.node(root).outputs[0]);
    if !y.dtype().is_float() {
        return None;
    }
    let matcher =
        Matcher { network, survey, dtype: y.dtype(), declared: network.tensor(y.id).declared };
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
            && is_worthwhile(network, survey, &formula.function, way)
    })
}

/// If `y` is some tensor over its own sum, as a Softmax in pieces is, gives that tensor and the sum's axes.
pub(in crate::graph) fn shares_of_a_sum(
    network: &Arena,
    survey: &Survey<'_>,
    y: ValueId,
) -> Option<(Value, Vec<usize>)> {
    let tensor = network.tensor(y);
    let matcher = Matcher { network, survey, dtype: tensor.kind.dtype, declared: tensor.declared };
    let [x, sum] = [X, SPREAD].map(Expr::Input);
    let ways = matcher.tensor(&(&x * sum.then(Unary::Reciprocal)), y, &Match::default());
    let of_x = |way| matcher.reduction(SPREAD, Reduction::Plain(Combine::Sum), &x, way);
    let found = ways.iter().flat_map(of_x).next()?;
    Some((network.value(found.tensors[&X]), found.axes?))
}

fn is_worthwhile(network: &Arena, survey: &Survey<'_>, function: &Function, found: &Match) -> bool {
    let Function::Activation(_, expr) = function else { return true };
    let x = network.value(found.tensors[&X]);
    let mut nodes = found.nodes.clone();
    nodes.sort_unstable();
    nodes.dedup();
    Op::new(Map { expr: expr.clone(), dtype: x.dtype() }, &[&x])
        .is_ok_and(|fused| survey.is_no_dearer(network, &fused, &nodes))
}

/// `root` keeps its name and its output. Any other nodes that the function needs are added to the draft.
fn replace(
    draft: &mut Draft,
    root: NodeId,
    function: &Function,
    found: &Match,
    epsilon: f64,
) -> Result<()> {
    let bound = |input| found.tensors.get(&input).map(|&id| draft.value(id));
    let x = bound(X).expect("every formula reads x");
    let scale = bound(SCALE);
    let bias = bound(BIAS);
    let axes = found.axes.clone().unwrap_or_default();
    let mut label = draft.node(root).label.clone();
    label.is_expansion = matches!(function, Function::RmsNorm);
    draft.rows.edit(label.row.id).op_type = String::from(match function {
        Function::Activation(op_type, _) => *op_type,
        Function::LayerNorm => "LayerNormalization",
        Function::RmsNorm => "RMSNormalization",
        Function::Softmax => "Softmax",
    });
    let mut net = Labelled { draft, label: &label };
    let mut like_x = |value: Value| converted(&mut net, &value, x.dtype());
    let scale = scale.map(&mut like_x).transpose()?;
    let bias = bias.map(&mut like_x).transpose()?;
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
    draft.replace_op(root, op);
    draft.node_mut(root).label = label;
    Ok(())
}
