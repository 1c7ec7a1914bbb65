//! Giving nodes their tiles, by the user's rules and by PopART's attribute.

use std::collections::{BTreeSet, HashMap};

use super::network::Network;
use super::pattern::{Named, matching};
use crate::error::{Error, Place, Result, invalid};
use crate::model::graph::{Graph, Node};

use crate::model::settings::{Key, Location, Settings};
use crate::ops::attribute::Value;
use crate::profile::Note;
use crate::tensor::TileRange;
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
    network: Network,
    graph: &Graph,
    settings: &Settings,
    target: &Target,
) -> Result<Network> {
    // These are the first rows, so a rule for a node that was folded away is no mistake.
    let nodes = graph.all_nodes();
    let mut places = by_rules(&nodes, settings, target)?;
    let mut ignored = BTreeSet::new();
    for node in &nodes {
        for attribute in node.attributes.iter().filter(|attribute| attribute.is_a_tools_own()) {
            if attribute.name != IPU_NUMBER {
                ignored.insert(attribute.name.clone());
            } else if !places.contains_key(&*node.name) {
                let place = Place { path: graph.path.clone(), line: attribute.line };
                let blame = |error: Error| error.in_op(&node.name, &node.op_type).at(place);
                places.insert(&node.name, by_attribute(node, target).map_err(blame)?);
            }
        }
    }
    // A body runs where its node does, unless a rule says otherwise.
    for outer in nodes.iter().rev().filter(|node| !node.bodies.is_empty()) {
        if let Some(&tiles) = places.get(&*outer.name) {
            for inner in outer.with_inner() {
                places.entry(&inner.name).or_insert(tiles);
            }
        }
    }

    let mut draft = network.into_draft();
    draft.notes.extend(ignored.into_iter().map(Note::IgnoredAttribute));
    for node in &mut draft.nodes {
        node.label.slot.tiles = places.get(&*nodes[node.row.id.0].name).copied();
    }
    Ok(draft.finish())
}

/// The tiles that `--place` gives to nodes, by their names. A later rule wins.
fn by_rules<'a>(
    nodes: &[&'a Node],
    settings: &Settings,
    target: &Target,
) -> Result<HashMap<&'a str, TileRange>> {
    let ops: Vec<_> = nodes.iter().map(|node| Named::op(&node.name, &node.op_type)).collect();
    let is_replicated = settings.replicas.is_some_and(|replicas| replicas > 1);
    let explain = |error: Error| {
        if is_replicated { error.about("places count within one replica") } else { error }
    };
    let mut places = HashMap::new();
    for rule in &settings.place {
        let blame = |error: Error| {
            settings.blame(
                Key::Place.slot(&rule.to_string()),
                error.about(format_args!("the place `{rule}`")),
            )
        };
        let tiles = rule.location.tiles(target).map_err(explain).map_err(blame)?;
        let names = matching(&rule.pattern, "op", &ops).map_err(blame)?;
        places.extend(names.into_iter().map(|name| (name, tiles)));
    }
    Ok(places)
}

fn by_attribute(node: &Node, target: &Target) -> Result<TileRange> {
    let ipu = numbered_ipu(node)
        .ok_or_else(|| invalid!("`{IPU_NUMBER}` must be a whole number from 0"))?;
    Location::Ipu(ipu)
        .tiles(target)
        .map_err(|error| error.about(format_args!("`{IPU_NUMBER}` is {ipu}")))
}

#[cfg(test)]
mod tests {
    use crate::graph::infer;
    use crate::tiles::Target;

    #[test]
    fn the_pass_changes_only_where_nodes_run() {
        let (graph, mut settings) =
            crate::model::load("examples/matmul_top_k.toml".as_ref()).unwrap();
        settings.set(super::Key::Place.parse("TopK=tiles:8..16").unwrap(), &graph);
        let before = infer::read(&graph, &settings, None).unwrap();
        let lines = "scores = MatMul(queries, table)\nvalues, indices = TopK(scores)";
        assert_eq!(format!("{before:?}"), format!("{lines}\n"));
        let after = super::pass(before, &graph, &settings, &Target::default()).unwrap();
        assert_eq!(format!("{after:?}"), format!("{lines} on 8..16\n"));
    }
}
