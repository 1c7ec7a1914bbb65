//! Turns the nodes that a file lists into a graph: named, in order, and with no loose ends.

use std::collections::{HashMap, HashSet};

use super::graph::{Graph, MAX_NODES, Node};
use crate::dependencies::dependency_order;
use crate::error::{Error, Place, Result, limit};
use crate::names::suggest;

#[derive(Clone, Copy)]
enum Definition {
    Input,
    Weight,
    Node(usize),
}

type Definitions<'a> = HashMap<&'a str, Definition>;

pub(super) fn checked(mut graph: Graph) -> Result<Graph> {
    let count = graph.nodes.len();
    if count > MAX_NODES {
        return Err(
            limit!("{count} ops is over the limit of {MAX_NODES}; split the model").at(&graph.path)
        );
    }
    name_nodes(&mut graph.nodes);
    let definitions = definitions(&graph)?;
    let order = run_order(&graph, &definitions)?;
    if let Some(name) = graph.outputs.iter().find(|name| !definitions.contains_key(name.as_str())) {
        let hint = suggest(name, graph.tensor_names());
        let cause = format!("nothing defines the output `{name}`; {hint}");
        return Err(Error::malformed(&*graph.path, cause));
    }
    let mut listed: Vec<Option<Node>> = graph.nodes.into_iter().map(Some).collect();
    graph.nodes = order.into_iter().filter_map(|index| listed[index].take()).collect();
    Ok(graph)
}

/// Skips the empty names, which stand for optional inputs and outputs that are left out.
pub(super) fn present(names: &[String]) -> impl Iterator<Item = &str> {
    names.iter().map(String::as_str).filter(|name| !name.is_empty())
}

/// What an op is called when it has no name of its own.
pub(super) fn default_name(op_type: &str, outputs: &[String]) -> String {
    format!("{op_type}:{}", present(outputs).next().unwrap_or_default())
}

fn name_nodes(nodes: &mut [Node]) {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for node in nodes.iter().flat_map(Node::with_inner).filter(|node| !node.name.is_empty()) {
        *uses.entry(node.name.clone()).or_default() += 1;
    }
    let kept: HashSet<String> =
        uses.into_iter().filter_map(|(name, count)| (count == 1).then_some(name)).collect();
    let mut taken = kept.clone();
    let mut last_suffix: HashMap<String, usize> = HashMap::new();
    let mut unvisited: Vec<_> = nodes.iter_mut().rev().collect();
    while let Some(node) = unvisited.pop() {
        unvisited.extend(node.bodies.iter_mut().flat_map(|body| &mut body.nodes).rev());
        if kept.contains(&node.name) {
            continue;
        }
        let stem = default_name(&node.op_type, &node.outputs);
        node.name = stem.clone();
        while !taken.insert(node.name.clone()) {
            let suffix = last_suffix.entry(stem.clone()).or_insert(1);
            *suffix += 1;
            node.name = format!("{stem}#{suffix}");
        }
    }
}

fn node_error(graph: &Graph, node: &Node, cause: String) -> Error {
    let place = Place { path: graph.path.clone(), line: node.line };
    Error::malformed(place, format!("op `{}` {cause}", node.name))
}

fn definitions(graph: &Graph) -> Result<Definitions<'_>> {
    let describe = |definition| match definition {
        Definition::Input => "as an input".to_owned(),
        Definition::Weight => "as a weight".to_owned(),
        Definition::Node(index) => format!("by op `{}`", graph.nodes[index].name),
    };
    let mut definitions = Definitions::new();
    let inputs = graph.inputs.iter().map(|input| (&input.name, Definition::Input));
    let weights = graph
        .weights
        .iter()
        .map(|weight| &weight.name)
        .chain(graph.unreadable.iter().map(|tensor| &tensor.name));
    let weights = weights.map(|name| (name, Definition::Weight));
    for (name, definition) in inputs.chain(weights) {
        if name.is_empty() {
            let cause = format!("a tensor defined {} has no name", describe(definition));
            return Err(Error::malformed(&*graph.path, cause));
        }
        if let Some(first) = definitions.insert(name, definition) {
            let first = describe(first);
            let second = describe(definition);
            let cause = format!("`{name}` is defined twice: {first} and {second}");
            return Err(Error::malformed(&*graph.path, cause));
        }
    }
    for (index, node) in graph.nodes.iter().enumerate() {
        if present(&node.outputs).next().is_none() {
            return Err(node_error(graph, node, "has no outputs".into()));
        }
        for name in present(&node.outputs) {
            if let Some(first) = definitions.insert(name, Definition::Node(index)) {
                let cause =
                    format!("writes `{name}`, which is already defined {}", describe(first));
                return Err(node_error(graph, node, cause));
            }
        }
    }
    Ok(definitions)
}

/// Lists the nodes in the file's order, but for those that an earlier node needs, which move up.
fn run_order(graph: &Graph, definitions: &Definitions) -> Result<Vec<usize>> {
    let writers = |index: usize| {
        let node = &graph.nodes[index];
        node.reads().into_iter().filter_map(move |input| match definitions.get(input) {
            Some(&Definition::Node(writer)) => Some(Ok(writer)),
            Some(_) => None,
            None => {
                let hint = suggest(input, graph.tensor_names());
                let cause = format!("reads `{input}`, which nothing defines; {hint}");
                Some(Err(node_error(graph, node, cause)))
            }
        })
    };
    let count = graph.nodes.len();
    dependency_order(count, 0..count, writers, |cycle| {
        cycle_error(graph, &cycle.waiting[cycle.start..])
    })
}

fn cycle_error(graph: &Graph, cycle: &[usize]) -> Error {
    const LISTED: usize = 12;
    let node = |place: usize| &graph.nodes[cycle[place % cycle.len()]];
    let awaited = |place: usize| {
        let written: HashSet<&str> = present(&node(place + 1).outputs).collect();
        let input = node(place).reads().into_iter().find(|input| written.contains(input));
        format!("`{}`", input.unwrap_or_default())
    };
    let mut names: Vec<String> = (0..cycle.len().min(LISTED)).map(awaited).collect();
    if cycle.len() > LISTED {
        names.push(format!("{} more", cycle.len() - LISTED));
    }
    names.push(awaited(0));
    node_error(graph, node(0), format!("is on a cycle: {}", names.join(" needs ")))
}
