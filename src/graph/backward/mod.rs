//! The backward pass: more nodes of the same network, built from each op's gradient.

mod loops;
mod pass;
mod varying;

use self::pass::Pass;
use super::network::Network;
use crate::error::{Result, ensure};
use crate::ops::ValueId;

/// Adds an input `grad:Y` for each floating-point output, and an output `grad:NAME` for each name.
pub(super) fn pass(mut network: Network, names: &[String]) -> Result<Network> {
    if names.is_empty() {
        return Ok(network);
    }
    let wanted =
        names.iter().map(|name| differentiable(&network, name)).collect::<Result<Vec<_>>>()?;
    let mut pass = Pass::new(&mut network, &wanted);
    pass.seed()?;
    pass.differentiate_all(0..pass.network.nodes.len())?;
    for (name, id) in names.iter().zip(wanted) {
        let name = format!("grad:{name}");
        if pass.network.outputs.iter().all(|output| output.0 != name) {
            let gradient = pass.total(id)?.map_or_else(|| pass.zeros(&name, id), Ok)?;
            pass.network.name_gradient(&name, gradient.id);
            pass.network.outputs.push((name, gradient.id));
        }
    }
    Ok(network)
}

fn differentiable(network: &Network, name: &str) -> Result<ValueId> {
    let id = network.find(name).map_err(|error| error.about("--grad"))?;
    let kind = &network.tensor(id).kind;
    ensure!(kind.dtype.is_float(), "--grad: `{name}` is {kind}, and only floats have gradients");
    Ok(id)
}

impl Network {
    /// Lets layouts and `explain` find a gradient by its output's name.
    fn name_gradient(&mut self, name: &str, id: ValueId) {
        let tensor = &mut self.tensors[id.0];
        if !self.ids.contains_key(name) && !tensor.name.starts_with("grad:") {
            name.clone_into(&mut tensor.name);
        }
        self.ids.entry(name.to_owned()).or_insert(id);
    }
}
