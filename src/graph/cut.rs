//! The part of a file's graph that the outputs need, and the refusal of what is unsupported in it.

use std::collections::{BTreeMap, HashSet};

use crate::error::{Error, ErrorKind, Result, invalid};
use crate::model::graph::{Graph, Node};
use crate::model::settings::Settings;
use crate::names::suggest;
use crate::ops::{OpType, Registry, op_types};

/// How many unsupported nodes of one type an error names, and how many outputs it offers.
const NAMED: usize = 8;
const SHAPED_BY_VALUES: [&str; 4] = ["Compress", "NonMaxSuppression", "NonZero", "Unique"];

pub(super) struct NeededGraph<'a> {
    pub(super) nodes: Vec<&'a Node>,
    /// These tensors are needed. If the graph is not cut, there is no set and all are.
    needed: Option<HashSet<&'a str>>,
    own_ops: &'a Registry,
}

impl<'a> NeededGraph<'a> {
    pub(super) fn of(graph: &'a Graph, settings: &'a Settings) -> Result<Self> {
        let mut cut =
            Self { nodes: graph.nodes.iter().collect(), needed: None, own_ops: &settings.ops };
        let nodes = graph.all_nodes();
        settings.ops.check_used(nodes.iter().map(|node| (&*node.domain, &*node.op_type)))?;
        refuse_inner_gradients(graph, settings)?;
        let outputs = &settings.outputs;
        if !outputs.is_empty() {
            let known: HashSet<&str> = graph.tensor_names().collect();
            if let Some(name) = outputs.iter().find(|name| !known.contains(name.as_str())) {
                return Err(invalid!(
                    "outputs: there is no tensor `{name}`; {}",
                    suggest(name, graph.tensor_names())
                ));
            }
            let mut needed: HashSet<&str> =
                outputs.iter().chain(&settings.grad).map(String::as_str).collect();
            cut.nodes.clear();
            for node in graph.nodes.iter().rev() {
                if node.outputs.iter().any(|name| needed.contains(name.as_str())) {
                    needed.extend(node.reads());
                    cut.nodes.push(node);
                }
            }
            cut.nodes.reverse();
            // An input that has a layout is kept, so that the setting still holds.
            needed.extend(settings.layouts.keys().map(String::as_str));
            cut.needed = Some(needed);
        }
        cut.refuse_unsupported(graph, settings.outputs_of(graph))?;
        Ok(cut)
    }

    pub(super) fn needs(&self, tensor: &str) -> bool {
        self.needed.as_ref().is_none_or(|needed| needed.contains(tensor))
    }

    fn is_supported(&self, Node { domain, op_type, .. }: &Node) -> bool {
        self.own_ops.find(domain, op_type).is_some() || OpType::find(domain, op_type).is_some()
    }

    fn refuse_unsupported(&self, graph: &Graph, outputs: &[String]) -> Result<()> {
        let mut by_type = BTreeMap::<_, Vec<&str>>::new();
        for node in self
            .nodes
            .iter()
            .flat_map(|node| node.with_inner())
            .filter(|node| !self.is_supported(node))
        {
            by_type.entry((&node.domain, &node.op_type)).or_default().push(&node.name);
        }
        let describe = |((domain, op_type), nodes): ((&String, &String), Vec<&str>)| {
            let domain = if domain.is_empty() { String::new() } else { format!("{domain}.") };
            let mut about = listed(&nodes, |name| format!("`{name}`"), ", ");
            // In a scenario, an unknown type is more likely a slip than a missing op.
            let hint = suggest(op_type, op_types().map(|op| op.name));
            if SHAPED_BY_VALUES.contains(&op_type.as_str()) {
                about += "; its shape depends on values";
            } else if graph.opset.is_none() && hint.ends_with('?') {
                about += &format!("; {hint}");
            }
            format!("{domain}{op_type} ({about})")
        };
        let unreadable = graph.unreadable.iter().filter(|tensor| self.needs(&tensor.name));
        let mut causes: Vec<_> =
            unreadable.take(NAMED).map(|tensor| tensor.error.to_string()).collect();
        if !by_type.is_empty() {
            let ops = by_type.into_iter().map(describe).collect::<Vec<_>>().join(", ");
            causes.push(format!("unsupported ops: {ops}; `ipusim ops` lists the supported ones"));
        }
        if causes.is_empty() {
            return Ok(());
        }
        let short = self.last_supported(graph, outputs);
        if !short.is_empty() {
            let options = listed(&short, |name| format!("--output {name}"), " ");
            causes.push(format!("to stop short of that, add {options}"));
        }
        Err(Error::new(ErrorKind::Unsupported, causes.join("; ")).at(&graph.path))
    }

    /// Lists the results of supported ops that the rest of the graph reads, or that are its outputs.
    fn last_supported(&self, graph: &'a Graph, outputs: &'a [String]) -> Vec<&'a str> {
        let mut lost: HashSet<&str> = graph.unreadable.iter().map(|tensor| &*tensor.name).collect();
        let mut varying: HashSet<&str> = graph.inputs.iter().map(|input| &*input.name).collect();
        let mut last = Vec::new();
        let mut computed = HashSet::new();
        for &node in &self.nodes {
            let reads = node.reads();
            let made = node.outputs.iter().map(String::as_str);
            if reads.iter().any(|name| lost.contains(name))
                || !node.with_inner().into_iter().all(|node| self.is_supported(node))
            {
                last.extend(reads);
                lost.extend(made);
            } else if node.op_type != "Shape" && reads.iter().any(|name| varying.contains(name)) {
                varying.extend(made.clone());
                computed.extend(made);
            }
        }
        last.extend(outputs.iter().map(String::as_str));
        last.retain(|name| computed.remove(name));
        last
    }
}

/// A subgraph's tensor has a value on each trip, or none at all, so it has no one gradient.
fn refuse_inner_gradients(graph: &Graph, settings: &Settings) -> Result<()> {
    for node in graph.all_nodes() {
        for body in &node.bodies {
            let mut own =
                body.inputs.iter().chain(body.nodes.iter().flat_map(|inner| &inner.outputs));
            if let Some(name) = own.find(|name| settings.grad.contains(name)) {
                return Err(invalid!(
                    "grad: `{name}` is inside `{}`; name a tensor outside it",
                    node.name
                ));
            }
        }
    }
    Ok(())
}

fn listed(names: &[&str], word: impl Fn(&str) -> String, between: &str) -> String {
    let words = names.iter().take(NAMED).map(|name| word(name)).collect::<Vec<_>>().join(between);
    match names.len().saturating_sub(NAMED) {
        0 => words,
        more => format!("{words} and {more} more"),
    }
}
