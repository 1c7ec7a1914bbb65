//! The backward pass: more nodes of the same network, built from each op's gradient.

mod loops;
mod pass;
mod varying;

use std::collections::HashSet;

use self::pass::Pass;
use super::network::Network;
use super::stages::Shares;
use crate::error::{Result, ensure};
use crate::ops::ValueId;

/// A tensor's gradient for one micro-batch.
pub(super) struct Gradient {
    pub(super) of: ValueId,
    /// Its name as an output, if it is to be one.
    pub(super) name: Option<String>,
    /// For the tensor, and for what stands for it in other stages, the gradient that reaches each.
    pub(super) parts: Vec<(ValueId, ValueId)>,
}

/// Adds an input `grad:Y` for each floating-point output, and gives the gradients of the tensors with
/// these names and of the weights that are trained.
pub(super) fn pass(
    mut network: Network,
    names: &[String],
    trained: Option<&[ValueId]>,
    shares: &Shares,
) -> Result<(Network, Vec<Gradient>)> {
    if names.is_empty() && trained.is_none() {
        return Ok((network, Vec::new()));
    }
    let named = |name: &String| Ok((differentiable(&network, name)?, Some(format!("grad:{name}"))));
    let mut wanted = names.iter().map(named).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    wanted.extend(trained.into_iter().flatten().map(|&id| (id, None)));
    wanted.retain(|it| seen.insert(it.0));
    let mut pass = Pass::new(&mut network, &wanted.iter().map(|it| it.0).collect::<Vec<_>>());
    pass.seed()?;
    pass.differentiate_all(0..pass.network.nodes.len())?;
    let mut gradients = Vec::new();
    for (of, name) in wanted {
        let mut parts = Vec::new();
        for &own in [of].iter().chain(shares.get(&of).into_iter().flatten()) {
            parts.extend(pass.total(own)?.map(|total| (own, total.id)));
        }
        if let Some(name) = name.as_ref().filter(|_| parts.is_empty()) {
            parts.push((of, pass.zeros(name, of)?.id));
        }
        gradients.push(Gradient { of, name, parts });
    }
    Ok((network, gradients))
}

fn differentiable(network: &Network, name: &str) -> Result<ValueId> {
    let id = network.find(name).map_err(|error| error.about("--grad"))?;
    let kind = &network.tensor(id).kind;
    ensure!(kind.dtype.is_float(), "--grad: `{name}` is {kind}, and only floats have gradients");
    Ok(id)
}
