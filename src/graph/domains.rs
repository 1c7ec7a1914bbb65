//! What the values of inputs that were not given must be like.

use super::network::Network;
use crate::ops::Domain;

impl Network {
    /// What each tensor's readers, direct or through views and casts, need its values to be like.
    pub(crate) fn domains(&self) -> Vec<Domain> {
        let mut domains: Vec<_> = self.tensors.iter().map(|tensor| tensor.domain).collect();
        for (_, node) in self.nodes().rev() {
            let of_outputs =
                node.outputs.iter().map(|id| domains[id.0]).fold(Domain::Any, stricter);
            for (input, id) in node.inputs().enumerate() {
                let domain = match node.op.operator.domain(input) {
                    Domain::OfOutput => of_outputs,
                    own => own,
                };
                domains[id.0] = stricter(domains[id.0], domain);
            }
        }
        domains
    }
}

fn stricter(a: Domain, b: Domain) -> Domain {
    match (a, b) {
        (Domain::Below(a), Domain::Below(b)) => Domain::Below(a.min(b)),
        (Domain::Below(_) | Domain::Between(..), _)
        | (Domain::Ascending, Domain::Positive)
        | (_, Domain::Any) => a,
        _ => b,
    }
}
