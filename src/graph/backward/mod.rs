//! The backward pass: more nodes of the same graph, built from each op's gradient.

mod bodies;
mod pass;
mod restore;
mod varying;

use std::collections::HashSet;

use self::pass::Pass;
pub(super) use self::varying::downstream;
use super::draft::Draft;
use super::network::Network;
use super::readers::Homes;
use super::stages::Shares;
use crate::error::{Result, ensure};
use crate::model::settings::Settings;
use crate::names::GRADIENT_PREFIX;
use crate::ops::ValueId;

/// A forward pass and its backward pass, whose results no output needs yet.
pub(super) struct Gradients {
    pub(super) draft: Draft,
    /// Those of the forward pass's tensors.
    pub(super) homes: Homes,
    pub(super) of_tensors: Vec<Gradient>,
}

/// A tensor's gradient for one micro-batch.
pub(super) struct Gradient {
    pub(super) of: ValueId,
    /// Its name as an output, if it is to be one.
    pub(super) name: Option<String>,
    pub(super) parts: Vec<Part>,
}

/// The gradient that reaches a tensor, or a copy that stands for that tensor in another stage.
pub(super) struct Part {
    pub(super) of: ValueId,
    pub(super) gradient: ValueId,
}

/// Adds an input `grad:Y` for each floating-point output, and gives the gradients of the tensors that
/// the settings name and of the weights that are trained.
pub(super) fn differentiate(
    network: Network,
    settings: &Settings,
    trained: &[ValueId],
    shares: &Shares,
) -> Result<Gradients> {
    let mut wanted = Vec::new();
    for name in &settings.grad {
        let of = differentiable(&network, name)?;
        wanted.push(Gradient {
            of,
            name: Some(format!("{GRADIENT_PREFIX}{name}")),
            parts: Vec::new(),
        });
    }
    wanted.extend(trained.iter().map(|&of| Gradient { of, name: None, parts: Vec::new() }));
    let mut seen = HashSet::new();
    wanted.retain(|gradient| seen.insert(gradient.of));

    let forward = network.body.clone();
    let sources: Vec<ValueId> = wanted.iter().map(|gradient| gradient.of).collect();
    let mut pass = Pass::new(network, &sources, settings.recompute);
    pass.seed()?;
    pass.differentiate_all(&forward)?;
    for Gradient { of, name, parts } in &mut wanted {
        for &own in [*of].iter().chain(shares.get(of).into_iter().flatten()) {
            if let Some(total) = pass.total(own)? {
                parts.push(Part { of: own, gradient: total.id });
            }
        }
        if let Some(name) = name
            && parts.is_empty()
        {
            parts.push(Part { of: *of, gradient: pass.zeros(name, *of)?.id });
        }
    }
    Ok(Gradients { draft: pass.draft, homes: pass.homes, of_tensors: wanted })
}

fn differentiable(network: &Network, name: &str) -> Result<ValueId> {
    let id = network.find(name).map_err(|error| error.about("--grad"))?;
    let kind = &network.tensor(id).kind;
    ensure!(kind.dtype.is_float(), "--grad: `{name}` is {kind}, and only floats have gradients");
    Ok(id)
}
