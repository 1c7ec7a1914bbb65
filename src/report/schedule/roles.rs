//! What part an op plays in a deployed model, and where.

use std::ops::Range;

use crate::profile::{OpProfile, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Of the model, or of its backward pass.
    Model,
    /// Tensors go to another stage.
    Copies,
    /// Stashes, their counters, and sums over micro-batches.
    Upkeep,
    AllReduce,
    Update,
}

pub(crate) fn role(op: &OpProfile) -> Role {
    match op.op_type.as_str() {
        "IpuCopy" => Role::Copies,
        "Stash" | "Restore" | "Counter" | "Accumulate" => Role::Upkeep,
        "AllReduce" => Role::AllReduce,
        "SGD" | "Adam" => Role::Update,
        "Cast" if op.name.starts_with("grad:") && op.name.ends_with("/cast") => Role::Update,
        _ => Role::Model,
    }
}

/// How many of the profile's ops come before the backward pass.
pub(crate) fn forward_ops(profile: &Profile) -> usize {
    let is_backward = |op: &OpProfile| {
        let is_added = ["/grad", "/grad-sum", "/again"].iter().any(|end| op.name.ends_with(end));
        is_added || op.op_type.ends_with("Grad") || op.name.starts_with("grad:")
    };
    let first = profile.ops.iter().position(|op| role(op) == Role::Model && is_backward(op));
    first.filter(|_| profile.settings.has_backward_pass()).unwrap_or(profile.ops.len())
}

/// The IPUs, within a replica, that an op's scope touches.
pub(crate) fn ipus_of(op: &OpProfile, profile: &Profile) -> Range<usize> {
    let chip = profile.target.full.tiles;
    op.tiles[0] / chip..op.tiles[1].div_ceil(chip)
}
