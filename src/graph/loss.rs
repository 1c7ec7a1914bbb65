//! `--loss`: what the backward pass starts from, for each floating-point output.

use std::collections::HashSet;

use super::binding;
use super::draft::{Draft, Labelled, NewRow};
use super::fuse::{Survey, shares_of_a_sum};
use super::network::Network;
use super::readers::Homes;
use super::tensor::{Output, Seed, Source};
use crate::error::{Result, ensure, invalid};
use crate::model::settings::{Key, Loss, Settings};
use crate::names::{GRADIENT_PREFIX, LABEL_PREFIX, LOSS_PREFIX};
use crate::ops::{
    Expr, Map, Softmax, Unary, Value, ValueId, View, cross_entropy, mapped, mean_squared_error,
    without,
};
use crate::profile::Note;
use crate::program::Sent;
use crate::tensor::{DType, TensorType};
use crate::tiles::{Phase, Purpose};

/// The scores that a cross-entropy takes the softmax of.
enum Scores {
    Given(Value),
    /// A Softmax that is written in pieces divides these by their sum.
    LogarithmsOf(Value),
}

struct Logits {
    scores: Scores,
    /// Those of the classes.
    axes: Vec<usize>,
    /// The shape of the labels.
    labels: Vec<usize>,
}

pub(super) fn pass(network: Network, settings: &Settings) -> Result<Network> {
    if settings.train.is_none() && settings.grad.is_empty() {
        if settings.loss.is_some() {
            let error = invalid!("--loss is for a backward pass; add --train or --grad");
            return Err(settings.blame(Key::Loss, error));
        }
        return Ok(network);
    }
    let homes = Homes::of(&network);
    let pinned = HashSet::new();
    let survey = Survey::of(&network, &pinned, &[]);
    let mut draft = network.into_draft();
    for (number, output) in draft.outputs.clone().into_iter().enumerate() {
        if output.seed != Seed::Input || !output.dtype.is_float() {
            continue;
        }
        let softmax = softmax_before(&draft, &survey, output.id);
        let has_seed = settings.values.contains_key(&format!("{GRADIENT_PREFIX}{}", output.name));
        let sums_to_one = softmax.is_some() && settings.train.is_some() && !has_seed;
        let loss =
            settings.loss.unwrap_or(if sums_to_one { Loss::CrossEntropy } else { Loss::Sum });
        if loss == Loss::Sum {
            if sums_to_one {
                draft.notes.push(Note::SumOfSoftmax(output.name));
            }
            continue;
        }
        add_loss(&mut draft, &homes, &output, loss, softmax, settings)
            .map_err(|error| error.about(format_args!("the loss of `{}`", output.name)))?;
        draft.outputs[number].seed = Seed::None;
    }
    Ok(draft.finish())
}

fn add_loss(
    draft: &mut Draft,
    homes: &Homes,
    output: &Output,
    loss: Loss,
    softmax: Option<Logits>,
    settings: &Settings,
) -> Result<()> {
    let name = format!("{LOSS_PREFIX}{}", output.name);
    ensure!(!draft.has_name(&name), "it needs the name `{name}`, which the model uses");
    let y = draft.value(output.id);
    let row = NewRow {
        name: name.clone(),
        op_type: if loss == Loss::Mse { "MeanSquaredError" } else { "CrossEntropy" },
        phase: Phase::Forward,
        purpose: Purpose::Loss,
        module: homes.module(y.id),
    };
    let mut label = draft.label(row, homes.slot(y.id));
    label.is_expansion = true;
    let labels_name = format!("{LABEL_PREFIX}{}", output.name);
    let result = if loss == Loss::Mse {
        let kind = TensorType::new(draft.tensor(y.id).declared, y.shape());
        let labels = add_labels(draft, &labels_name, kind, settings)?;
        if y.dtype() == DType::F16 {
            draft.tensor_mut(labels).narrow();
        }
        let labels = draft.value(labels);
        mean_squared_error(&mut Labelled { draft, label: &label }, &y, &labels)?
    } else {
        let Logits { scores, axes, labels } = softmax.map_or_else(|| as_logits(y), Ok)?;
        let scores = match scores {
            Scores::Given(scores) => scores,
            Scores::LogarithmsOf(parts) => {
                logarithms(&mut Labelled { draft, label: &label }, &parts)?
            }
        };
        let given = settings.values.get(&labels_name).map(|given| given.array.dtype());
        let dtype = given.filter(|dtype| dtype.is_integer()).unwrap_or(DType::I32);
        let labels = add_labels(draft, &labels_name, TensorType::new(dtype, labels), settings)?;
        check_classes(draft, labels, axes.iter().map(|&axis| scores.shape()[axis]).product())?;
        let labels = draft.value(labels);
        cross_entropy(&mut Labelled { draft, label: &label }, &scores, &axes, &labels)?
    };
    draft.rename(result.id, &name);
    let dtype = output.dtype;
    draft.outputs.push(Output {
        name,
        id: result.id,
        sent: Sent::ForEachBatch,
        dtype,
        seed: Seed::One,
    });
    Ok(())
}

/// Those of exponentials are worked out from the exponents, which do not underflow.
fn logarithms(net: &mut Labelled<'_>, parts: &Value) -> Result<Value> {
    if let Some(op) = net.draft.maker(parts.id).map(|maker| maker.op.clone())
        && let Some(Map { expr: Expr::Unary(Unary::Exp, exponent), .. }) = op.as_a()
    {
        let read: Vec<_> = op.inputs.iter().collect();
        return mapped(net, Expr::clone(exponent), &read, parts.dtype());
    }
    mapped(net, Expr::Input(0).then(Unary::Log), &[parts], parts.dtype())
}

fn add_labels(
    draft: &mut Draft,
    name: &str,
    kind: TensorType,
    settings: &Settings,
) -> Result<ValueId> {
    ensure!(!draft.has_name(name), "it needs the name `{name}`, which the model uses");
    let id = draft.add_tensor(name, kind, Source::Input(None));
    binding::give_values(draft, settings, id.0)?;
    Ok(id)
}

/// A lookup would count a negative label from the last class.
fn check_classes(draft: &Draft, labels: ValueId, classes: usize) -> Result<()> {
    let labels = draft.tensor(labels);
    let Source::Input(Some(values)) = &labels.source else { return Ok(()) };
    match values.integers().into_iter().find(|label| !(0..classes as i128).contains(label)) {
        Some(label) => Err(invalid!(
            "`{}` holds {label}, but the {classes} classes are numbered from 0",
            labels.name
        )),
        None => Ok(()),
    }
}

fn as_logits(scores: Value) -> Result<Logits> {
    let last = scores.rank().checked_sub(1);
    let last = last.ok_or_else(|| invalid!("a scalar has no axis of classes"))?;
    Ok(Logits {
        labels: scores.shape()[..last].to_vec(),
        axes: vec![last],
        scores: Scores::Given(scores),
    })
}

/// The input of the Softmax whose result an output shows whole, in any shape or type.
fn softmax_before(draft: &Draft, survey: &Survey<'_>, output: ValueId) -> Option<Logits> {
    let shown = &draft.tensor(output).kind;
    let mut keeps_order = true;
    let mut id = output;
    let (scores, axes) = loop {
        let op = &draft.maker(id)?.op;
        if let Some(softmax) = op.as_a::<Softmax>() {
            break (Scores::Given(op.inputs[0].clone()), softmax.axes.clone());
        }
        if let Some((parts, axes)) = shares_of_a_sum(draft, survey, id) {
            break (Scores::LogarithmsOf(parts), axes);
        }
        let is_cast = op.as_a::<Map>().is_some_and(|map| matches!(map.expr, Expr::Input(_)));
        if !(is_cast || op.is::<View>()) || op.inputs[0].kind.len() != shown.len() {
            return None;
        }
        keeps_order &= is_cast || matches!(op.as_a(), Some(View::Reshape(_)));
        id = op.inputs[0].id;
    };
    let (Scores::Given(value) | Scores::LogarithmsOf(value)) = &scores;
    let shape = value.shape();
    let classes: usize = axes.iter().map(|&axis| shape[axis]).product();
    let innermost: usize = shape[*axes.first()?..].iter().product();
    let labels = match shown.shape.split_last() {
        Some((&last, front)) if keeps_order && last == classes && innermost == classes => {
            front.to_vec()
        }
        _ => without(shape, &axes),
    };
    Some(Logits { scores, axes, labels })
}
