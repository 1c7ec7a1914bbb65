//! A BatchNormalization in inference folds into the weights and bias of the convolution before it.

use super::survey::Survey;
use crate::error::Result;
use crate::graph::network::{Network, NodeId, Source};
use crate::model::weights::Weights;
use crate::ops::{BatchNorm, Value, ValueId, View};
use crate::tensor::{Array, DType, TensorType};

pub(super) fn fold_all(network: &mut Network, survey: &Survey<'_>) {
    for norm in network.live_nodes().map(|it| it.0).collect::<Vec<_>>() {
        fold(network, survey, norm);
    }
    network.forget_unread_halves();
}

/// The convolution takes the norm's place and its output. New weights are worked out only if a run reads them.
fn fold(network: &mut Network, survey: &Survey<'_>, at: NodeId) -> Option<()> {
    let norm = &network.node(at).op;
    let epsilon = norm.as_a::<BatchNorm>()?.epsilon.0;
    let conv_id = network.maker_id(norm.inputs[0].id)?;
    let conv = network.node(conv_id);
    let is_transposed = conv.op_type == "ConvTranspose";
    if !(is_transposed || conv.op_type == "Conv") || !survey.can_join(network, &[conv_id], at) {
        return None;
    }
    let y = &conv.op.outputs[0];
    let w = conv.op.inputs[1].kind.clone();
    let channels = y.shape[1];
    if w.len() == 0 || norm.inputs[1].kind.len() != channels {
        return None;
    }
    let stored = |value: &Value| constant(network, survey, value.id);
    let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|nth| stored(&norm.inputs[nth]));
    let statistics = [scale?, variance?];
    let of_weights = [&statistics[..], &[stored(&conv.op.inputs[1])?]].concat();
    let mut of_bias = [&statistics[..], &[bias?, mean?]].concat();
    if let Some(own) = conv.op.inputs.get(2) {
        of_bias.push(stored(own)?);
    }

    // Weights that --precision narrowed are folded as they were written, and narrowed afterwards.
    let is_narrowed = y.dtype == DType::F16 && of_weights[2].kind().dtype == DType::F32;
    let dtype = if is_narrowed { DType::F32 } else { y.dtype };
    let per_channel = [vec![channels], vec![1; y.rank() - 2]].concat();
    let bias = Weights::derived(TensorType::new(dtype, [channels]), of_bias, move |kind, given| {
        let factors = factors(given, channels, epsilon);
        let [bias, mean] = [2, 3].map(|it| given[it]);
        let bias = numbers(bias, channels);
        let mean = numbers(mean, channels);
        let own = given.get(4).map_or(vec![0.0; channels], |own| numbers(own, channels));
        let folded: Vec<_> =
            (0..channels).map(|c| (own[c] - mean[c]) * factors[c] + bias[c]).collect();
        Array::from_numbers(kind.dtype, &kind.shape, &folded)
    });
    let weights =
        Weights::derived(TensorType::new(dtype, &*w.shape), of_weights, move |kind, given| {
            scaled(kind, given[2], &factors(given, channels, epsilon), is_transposed)
        });

    let label = conv.label.clone();
    let mut op = conv.op.clone();
    let names = network.originals(&[conv_id, at]);
    let mut add = |part: &str, values: Weights| {
        let added = network.add_unnamed(&label, 0, values.kind().clone(), Source::Weight(values));
        network.offer_name(added.id, &format!("{}/folded-{part}", label.name));
        if is_narrowed {
            network.tensors[added.id.0].halve();
        }
        network.value(added.id)
    };
    op.inputs.truncate(1);
    op.inputs.extend([add("weights", weights), add("bias", bias).seen_as(per_channel)]);
    network.fused.insert(label.name.clone(), names);
    // The unread convolution takes the norm's label, since neighbours of one name are one unit.
    network.nodes[conv_id.0].label = std::mem::replace(&mut network.nodes[at.0].label, label);
    network.nodes[at.0].op = op;
    Some(())
}

/// The values of a weight or a literal that no run changes, as written and in row-major order.
fn constant(network: &Network, survey: &Survey<'_>, mut id: ValueId) -> Option<Weights> {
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
            Source::Input(_) => break,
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

fn scaled(
    kind: &TensorType,
    weights: &Array,
    factors: &[f64],
    is_transposed: bool,
) -> Result<Array> {
    let [rows, columns] = [0, 1].map(|it| kind.shape[it]);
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
        taps.iter_mut().for_each(|tap| *tap *= factors[channel]);
    }
    Array::from_numbers(kind.dtype, &kind.shape, &all)
}
