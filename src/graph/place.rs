//! Giving nodes their tiles, by the user's rules and by PopART's attribute.

use std::collections::{BTreeSet, HashMap};

use super::network::Network;
use super::pattern::matching;
use crate::error::{Error, Place, Result, invalid};
use crate::model::graph::{Graph, Node};
use crate::model::placement::ipu_tiles;
use crate::model::settings::Settings;
use crate::ops::attribute::Value;
use crate::profile::Note;
use crate::tiles::Target;

const IPU_NUMBER: &str = "__ipu_number";

/// The IPU that the file itself gives a node.
pub(crate) fn numbered_ipu(node: &Node) -> Option<usize> {
    match node.attributes.iter().find(|attribute| attribute.name == IPU_NUMBER)?.value {
        Value::Int(ipu) => ipu.try_into().ok(),
        _ => None,
    }
}

pub(super) fn pass(
    mut network: Network,
    graph: &Graph,
    settings: &Settings,
    target: &Target,
) -> Result<Network> {
    // The file's nodes, so that a rule for one that was folded away is no mistake.
    let nodes = graph.all_nodes();
    let ops: Vec<(&str, &str)> = nodes.iter().map(|node| (&*node.name, &*node.op_type)).collect();
    let mut places = HashMap::new();
    for rule in &settings.placements {
        let blame = |error| rule.blame(error);
        let within = |error: Error| {
            if network.batches.replicas() > 1 {
                error.about("places count within one replica")
            } else {
                error
            }
        };
        let tiles = rule.tiles(target).map_err(within).map_err(blame)?;
        places.extend(
            matching(&rule.pattern, "op", &ops)
                .map_err(blame)?
                .into_iter()
                .map(|name| (name, tiles)),
        );
    }
    let mut ignored = BTreeSet::new();
    for node in &nodes {
        for attribute in node.attributes.iter().filter(|attribute| attribute.is_a_tools_own()) {
            if attribute.name != IPU_NUMBER {
                ignored.insert(attribute.name.clone());
            } else if !places.contains_key(&*node.name) {
                let tiles = match numbered_ipu(node) {
                    Some(ipu) => ipu_tiles(ipu, target)
                        .map_err(|error| error.about(format_args!("`{IPU_NUMBER}` is {ipu}"))),
                    None => Err(invalid!("`{IPU_NUMBER}` must be a whole number from 0")),
                };
                let place = Place { path: graph.path.clone(), line: attribute.line };
                places.insert(
                    &node.name,
                    tiles.map_err(|error| error.in_op(&node.name, &node.op_type).at(place))?,
                );
            }
        }
    }
    // A body runs where its node does, unless a rule says otherwise.
    for outer in nodes.iter().rev().filter(|node| !node.bodies.is_empty()) {
        if let Some(&tiles) = places.get(&*outer.name) {
            outer
                .with_inner()
                .into_iter()
                .for_each(|inner| _ = places.entry(&inner.name).or_insert(tiles));
        }
    }
    network.notes.extend(ignored.into_iter().map(Note::IgnoredAttribute));
    for node in &mut network.nodes {
        node.label.tiles = places.get(&*node.name).copied();
    }
    Ok(network)
}

#[cfg(test)]
mod tests {
    use crate::graph::infer;
    use crate::tiles::Target;

    #[test]
    fn the_pass_changes_only_where_nodes_run() {
        let (graph, mut settings) =
            crate::model::load("examples/matmul_top_k.toml".as_ref()).unwrap();
        settings.placements.push("TopK=tiles:8..16".parse().unwrap());
        let before = infer::pass(&graph, &settings).unwrap();
        let lines = "scores = MatMul(queries, table)\nvalues, indices = TopK(scores)";
        assert_eq!(format!("{before:?}"), format!("{lines}\n"));
        let after = super::pass(before, &graph, &settings, &Target::default()).unwrap();
        assert_eq!(format!("{after:?}"), format!("{lines} on 8..16\n"));
    }
}
