//! What the values of inputs that were not given must be like.

use super::network::Network;
use crate::ops::Domain;

impl Network {
    /// What each tensor's readers, direct or through views and casts, need its values to be like.
    pub(crate) fn domains(&self) -> Vec<Domain> {
        let mut domains = self.unfused_domains.clone();
        domains.resize(self.tensors.len(), Domain::Any);
        for (_, node) in self.live_nodes().rev() {
            let of_outputs =
                node.outputs.iter().map(|id| domains[id.0]).fold(Domain::Any, stricter);
            for (at, input) in node.op.inputs.iter().enumerate() {
                let domain = node.op.operator.domain(at);
                let domain = if domain == Domain::OfOutput { of_outputs } else { domain };
                domains[input.id.0] = stricter(domains[input.id.0], domain);
            }
        }
        domains
    }
}

fn stricter(a: Domain, b: Domain) -> Domain {
    match (a, b) {
        (Domain::Below(a), Domain::Below(b)) => Domain::Below(a.min(b)),
        (Domain::Below(_), _) | (Domain::Ascending, Domain::Positive) | (_, Domain::Any) => a,
        _ => b,
    }
}
