//! Giving nodes their tiles, by the user's rules, and all that PopART's attributes ask for them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::hints::{Hints, IPU_NUMBER, PIPELINE_STAGE};
use super::network::Network;
use super::pattern::{Named, matching};
use crate::error::{Error, Place, Result};
use crate::model::graph::{Graph, Node};
use crate::model::settings::{FloatType, Key, Location, Settings};
use crate::ops::Product;
use crate::profile::Note;
use crate::tensor::TileRange;
use crate::tiles::Target;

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
    let mut all_hints = Vec::new();
    let mut has_idle_stages = false;
    for node in &nodes {
        let blame = |error: Error, line| {
            error.in_op(&node.name, &node.op_type).at(Place { path: graph.path.clone(), line })
        };
        let mut hints = Hints::default();
        let mut line = node.line;
        for attribute in node.attributes.iter().filter(|attribute| attribute.is_a_tools_own()) {
            if !hints.read(attribute).map_err(|error| blame(error, attribute.line))? {
                ignored.insert(attribute.name.clone());
            } else if attribute.name == IPU_NUMBER {
                line = attribute.line;
            }
        }
        // As in PopART, stages count only in a pipeline.
        if settings.pipeline.is_none() {
            has_idle_stages |= hints.stage.take().is_some();
        }
        if places.contains_key(&*node.name) {
            hints.stage = None;
        } else if let Some(tiles) = by_hints(hints, target).map_err(|error| blame(error, line))? {
            places.insert(&node.name, tiles);
        }
        all_hints.push(hints);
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
    if has_idle_stages {
        draft.notes.push(Note::StagesWithoutPipeline);
    }
    for node in &mut draft.nodes {
        let row = node.row.id.0;
        let hints = all_hints[row];
        let slot = &mut node.label.slot;
        slot.tiles = places.get(&*nodes[row].name).copied();
        slot.asked_stage = hints.stage;
        slot.memory_share = hints.memory_share;
        if let Some((partials, product)) = hints.partials.zip(node.op.as_a::<Product>()) {
            node.op.operator = Arc::new(product.with_half_partials(partials == FloatType::F16));
        }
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
        let names: HashSet<_> =
            matching(&rule.pattern, "op", &ops).map_err(blame)?.into_iter().collect();
        places.extend(names.iter().map(|&name| (name, tiles)));
        // A rule that takes a node together with its body leaves the body to follow the node, which a
        // later rule may move.
        for outer in nodes.iter().filter(|node| names.contains(&*node.name)) {
            for inner in &outer.with_inner()[1..] {
                if names.contains(&*inner.name) {
                    places.remove(&*inner.name);
                }
            }
        }
    }
    Ok(places)
}

/// A stage with no IPU of its own is on the IPU of its number.
fn by_hints(hints: Hints, target: &Target) -> Result<Option<TileRange>> {
    let (attribute, ipu) = match (hints.ipu, hints.stage) {
        (Some(ipu), _) => (IPU_NUMBER, ipu),
        (None, Some(stage)) => (PIPELINE_STAGE, stage),
        (None, None) => return Ok(None),
    };
    let tiles = Location::Ipu(ipu).tiles(target);
    tiles.map(Some).map_err(|error| error.about(format_args!("`{attribute}` is {ipu}")))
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
        let before = infer::read(&graph, &settings, &Target::default(), None).unwrap();
        let lines = "scores = MatMul(queries, table)\nvalues, indices = TopK(scores)";
        assert_eq!(format!("{before:?}"), format!("{lines}\n"));
        let after = super::pass(before, &graph, &settings, &Target::default()).unwrap();
        assert_eq!(format!("{after:?}"), format!("{lines} on 8..16\n"));
    }
}
