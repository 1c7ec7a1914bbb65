//! The settings as a profile shows them.

use std::collections::BTreeMap;

use crate::graph::Training;
use crate::model::settings::{One, Settings};
use crate::profile::SettingsSummary;
use crate::tiles::Target;

/// `dims` has those that inputs' values bind, too.
pub(super) fn summary(
    settings: &Settings,
    dims: &BTreeMap<String, usize>,
    target: &Target,
) -> SettingsSummary {
    // No field is left out here, so that a new setting cannot be missing from the profile.
    let Settings {
        layouts,
        algorithms,
        plans,
        grad,
        outputs,
        place,
        shard,
        pipeline,
        replicas,
        iterations,
        tensor_parallel,
        state,
        context,
        batch,
        offload,
        io_tiles,
        samples,
        train,
        accumulate,
        shard_optimizer,
        checkpoint,
        loss,
        trainable,
        freeze,
        recompute,
        precision,
        partials,
        fuse,
        vendor,
        // These are shown as they turned out, or in other parts of the profile.
        target: _,
        tiles: _,
        ipus: _,
        memory_share: _,
        dims: _,
        learning_rate: _,
        weight_decay: _,
        seed: _,
        turn: _,
        values: _,
        budget: _,
        ops: _,
        written_at: _,
        set_flags: _,
    } = settings;
    SettingsSummary {
        layouts: layouts.clone(),
        algorithms: algorithms.clone(),
        plans: plans.iter().map(|(ops, plan)| (ops.clone(), plan.text())).collect(),
        dims: dims.clone(),
        seed: settings.seed(),
        grad: grad.clone(),
        outputs: outputs.clone(),
        memory_share: target.memory_share,
        place: place.iter().map(One::text).collect(),
        shard: *shard,
        pipeline: *pipeline,
        replicas: *replicas,
        iterations: *iterations,
        tensor_parallel: *tensor_parallel,
        state: state.clone(),
        context: *context,
        batch: context.map(|_| batch.unwrap_or(1)),
        io_tiles: *io_tiles,
        offload: offload.iter().map(One::text).collect(),
        samples: samples.map(u64::from),
        train: train.as_ref().map(One::text),
        learning_rate: Training::rate(settings),
        weight_decay: Training::decay(settings).filter(|&decay| decay != 0.0),
        accumulate: accumulate.as_ref().map(One::text),
        shard_optimizer: *shard_optimizer,
        loss: loss.as_ref().map(One::text),
        trainable: trainable.clone(),
        freeze: freeze.clone(),
        recompute: *recompute,
        checkpoint: checkpoint.clone(),
        precision: precision.unwrap_or_default().text(),
        partials: partials.unwrap_or_default().text(),
        fuse: *fuse,
        vendor: *vendor,
    }
}
