//! Where what follows from the tokens' places meets what follows from the tokens: masks, biases and angles.

use std::collections::{HashMap, HashSet};

use super::ports::{MASK, POSITIONS, Ports, TOKENS};
use crate::error::{Result, ensure, invalid};
use crate::graph::network::Network;
use crate::graph::tensor::{Origin, Source};
use crate::tensor::Fingerprint;
use crate::tiles::RowId;

#[derive(Default)]
pub(in crate::graph) struct Frontier {
    pub(super) along_keys: HashMap<Origin, AlongKeys>,
    /// The rows whose values depend on the tokens. Only they read those tensors in the cache's order.
    pub(super) rows: HashSet<RowId>,
}

/// A tensor that has an element for each of the cache's tokens.
#[derive(Clone, Copy)]
pub(super) struct AlongKeys {
    pub(super) axis: usize,
    /// Exports work the one mask out again in each layer, and those all have the same.
    pub(super) derivation: Fingerprint,
}

impl Frontier {
    /// `probe` is the same model at another context.
    pub(super) fn of(
        network: &Network,
        probe: &Network,
        ports: &Ports,
        context: usize,
    ) -> Result<Self> {
        let pasts = ports.caches.iter().map(|cache| cache.past.as_str());
        let of_tokens = following(network, pasts.chain([TOKENS]));
        let of_places = following(network, [MASK, POSITIONS]);
        let [ours, theirs] = [network, probe].map(derivations);
        let in_probe: HashMap<_, _> = probe.ids().map(|id| (probe.tensor(id).origin, id)).collect();

        let mut along_keys = HashMap::new();
        let nodes = || network.nodes().map(|(_, node)| node);
        let readers = nodes().filter(|node| node.inputs().any(|input| of_tokens[input.0]));
        let rows: HashSet<_> = readers.map(|node| node.row.id).collect();
        let read =
            nodes().filter(|node| rows.contains(&node.row.id)).flat_map(|node| node.inputs());
        for id in read.filter(|&id| !of_tokens[id.0] && network.tensor(id).origin != Origin::Added)
        {
            let tensor = network.tensor(id);
            let Some(&other) = in_probe.get(&tensor.origin) else { continue };
            let shapes = tensor.kind.shape.iter().zip(&probe.tensor(other).kind.shape);
            let growing: Vec<_> = shapes.enumerate().filter(|(_, (a, b))| a != b).collect();
            let name = &tensor.name;
            match growing[..] {
                [] => ensure!(
                    of_places[id.0] || ours[id.0] == theirs[other.0],
                    "`{name}` follows from the length of the past, so a cache of a fixed size would change \
                     the model's values; export it with the input `{POSITIONS}`"
                ),
                [(axis, (&size, _))] if size == context => {
                    along_keys.insert(tensor.origin, AlongKeys { axis, derivation: ours[id.0] });
                }
                _ => {
                    return Err(invalid!(
                        "`{name}` is {}, which grows with the past but has no one axis of its tokens, so a \
                         cache of a fixed size would change the model's values",
                        tensor.kind
                    ));
                }
            }
        }
        let mask =
            network.find(MASK).ok().filter(|mask| !network.readers().of_tensor(*mask).is_empty());
        ensure!(
            mask.is_some(),
            "the model reads no `{MASK}`, so it would attend to the empty part of a cache of a fixed size"
        );
        Ok(Self { along_keys, rows })
    }
}

/// For each tensor, whether its values depend on those of the inputs with these names.
fn following<'a>(network: &Network, inputs: impl IntoIterator<Item = &'a str>) -> Vec<bool> {
    let mut follows = vec![false; network.tensors.len()];
    for id in inputs.into_iter().filter_map(|name| network.names.get(name)) {
        follows[id.0] = true;
    }
    for (_, node) in network.nodes() {
        if node.inputs().any(|input| follows[input.0]) {
            for output in &node.outputs {
                follows[output.0] = true;
            }
        }
    }
    follows
}

/// For each tensor, a key that is equal in two networks if it is worked out alike in both.
fn derivations(network: &Network) -> Vec<Fingerprint> {
    let mut keys = Vec::new();
    for tensor in &network.tensors {
        keys.push(match &tensor.source {
            Source::Literal(values) if tensor.is_live => {
                Fingerprint::of((&tensor.kind, values.bytes()))
            }
            _ => Fingerprint::of((&tensor.kind, tensor.origin)),
        });
    }
    for (_, node) in network.nodes() {
        let inputs: Vec<_> = node.inputs().map(|input| keys[input.0]).collect();
        let key = Fingerprint::of((node.op.signature(), inputs));
        for (slot, output) in node.outputs.iter().enumerate() {
            keys[output.0] = Fingerprint::of((key, slot));
        }
    }
    keys
}
