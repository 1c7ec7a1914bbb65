//! A BatchNormalization in inference folds into the weights and bias of the convolution before it.

use super::survey::Survey;
use crate::error::{Result, invalid};
use crate::graph::arena::Arena;
use crate::graph::draft::Draft;
use crate::graph::islands::is_beyond_half;
use crate::graph::network::Network;
use crate::graph::node::NodeId;
use crate::graph::tensor::Source;
use crate::model::weights::Weights;
use crate::ops::{BatchNorm, Convolution, Product, Value, ValueId, View};
use crate::tensor::{Array, DType, TensorType};

pub(super) fn fold_all(survey: &Survey<'_>, network: Network) -> Network {
    let mut draft = network.into_draft();
    for node in (0..draft.node_count()).map(NodeId) {
        fold(&mut draft, survey, node);
    }
    draft.finish()
}

/// The convolution takes the norm's place and its output. New weights are worked out only if a run reads them.
fn fold(draft: &mut Draft, survey: &Survey<'_>, norm_id: NodeId) -> Option<()> {
    let norm = &draft.node(norm_id).op;
    let epsilon = norm.as_a::<BatchNorm>()?.epsilon.0;
    let conv_id = draft.maker_id(norm.inputs[0].id)?;
    let conv = draft.node(conv_id);
    let is_transposed = conv.op.as_a::<Product>()?.convolution? == Convolution::Transposed;
    if !survey.can_join(draft, &[conv_id], norm_id) {
        return None;
    }
    let y = &conv.op.outputs[0];
    let w = conv.op.inputs[1].kind.clone();
    let channels = y.shape[1];
    if w.len() == 0 || norm.inputs[1].kind.len() != channels {
        return None;
    }
    let stored = |value: &Value| constant(draft, survey, value.id);
    let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|nth| stored(&norm.inputs[nth]));
    let statistics = [scale?, variance?];
    let of_weights = [&statistics[..], &[stored(&conv.op.inputs[1])?]].concat();
    let mut of_bias = [&statistics[..], &[bias?, mean?]].concat();
    if let Some(own) = conv.op.inputs.get(2) {
        of_bias.push(stored(own)?);
    }

    // Weights that --precision narrowed are folded as they were written, and narrowed afterwards.
    let is_half = y.dtype == DType::F16;
    let is_narrowed = is_half && of_weights[2].kind().dtype == DType::F32;
    let dtype = if is_narrowed { DType::F32 } else { y.dtype };
    let per_channel = [vec![channels], vec![1; y.rank() - 2]].concat();
    let bias = Weights::derived(TensorType::new(dtype, [channels]), of_bias, move |kind, given| {
        let factors = factors(given, channels, epsilon);
        let bias = numbers(given[2], channels);
        let mean = numbers(given[3], channels);
        let own = given.get(4).map_or(vec![0.0; channels], |own| numbers(own, channels));
        let folded: Vec<_> =
            (0..channels).map(|c| (own[c] - mean[c]) * factors[c] + bias[c]).collect();
        checked(kind, &folded, is_half)
    });
    let weights =
        Weights::derived(TensorType::new(dtype, &*w.shape), of_weights, move |kind, given| {
            let factors = factors(given, channels, epsilon);
            checked(kind, &scaled(kind, given[2], &factors, is_transposed), is_half)
        });

    let label = conv.label.clone();
    let mut op = conv.op.clone();
    let mut add = |part: &str, values: Weights| {
        let id =
            draft.add_unnamed(&label.row.name, 0, values.kind().clone(), Source::Weight(values)).id;
        draft.offer_name(id, &format!("{}/folded-{part}", label.row.name));
        if is_narrowed {
            draft.tensor_mut(id).narrow();
        }
        draft.value(id)
    };
    op.inputs.truncate(1);
    op.inputs.extend([add("weights", weights), add("bias", bias).seen_as(per_channel)]);
    draft.note_fusion(label.row.id, &[conv_id, norm_id]);
    let fused = draft.node_mut(norm_id);
    fused.label = label;
    fused.op = op;
    Some(())
}

/// The values of a weight or a literal that no run changes, as written and in row-major order.
fn constant(network: &Arena, survey: &Survey<'_>, mut id: ValueId) -> Option<Weights> {
    while !survey.pinned.contains(&id) {
        let tensor = network.tensor(id);
        match &tensor.source {
            Source::Weight(_) | Source::Literal(_) if tensor.written.is_some() => {
                return tensor.written.clone();
            }
            Source::Weight(values) => return Some(values.clone()),
            Source::Literal(values) => return Some(Weights::Held(values.clone())),
            &Source::Node(maker) => {
                let op = &network.node(maker).op;
                id = matches!(op.as_a(), Some(View::Reshape(_))).then(|| op.inputs[0].id)?;
            }
            Source::Input(_) | Source::Position(_) | Source::Seed(_) | Source::Pruned => break,
        }
    }
    None
}

/// One value may stand for all.
fn numbers(values: &Array, len: usize) -> Vec<f64> {
    values.numbers().into_iter().cycle().take(len).collect()
}

/// What each channel is multiplied by, from the scale and the variance.
fn factors(given: &[&Array], channels: usize, epsilon: f64) -> Vec<f64> {
    let pairs = numbers(given[0], channels).into_iter().zip(numbers(given[1], channels));
    pairs.map(|(scale, variance)| scale / (variance + epsilon).sqrt()).collect()
}

fn scaled(kind: &TensorType, weights: &Array, factors: &[f64], is_transposed: bool) -> Vec<f64> {
    let rows = kind.shape[0];
    let columns = kind.shape[1];
    let mut all = numbers(weights, kind.len());
    for (at, taps) in all.chunks_mut(kind.len() / (rows * columns)).enumerate() {
        let row = at / columns;
        let column = at % columns;
        // A transposed convolution's rows are input channels, and its columns one group's outputs.
        let channel = if is_transposed {
            row / (rows / (factors.len() / columns)) * columns + column
        } else {
            row
        };
        for tap in taps {
            *tap *= factors[channel];
        }
    }
    all
}

/// Folded values may pass f16's range where neither op's own do. Only a run with values can tell.
fn checked(kind: &TensorType, folded: &[f64], is_half: bool) -> Result<Array> {
    let too_large = folded.iter().find(|&&value| is_half && is_beyond_half(value as f32));
    if let Some(value) = too_large {
        return Err(invalid!(
            "folding its BatchNormalization gives {value:.0}, which f16 cannot hold; run without --fuse"
        ));
    }
    Array::from_numbers(kind.dtype, &kind.shape, folded)
}
