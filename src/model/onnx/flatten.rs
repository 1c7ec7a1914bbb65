//! Puts each local function's nodes in place of its calls, and gives every tensor, in subgraphs too,
//! a name of its own.

use std::collections::{HashMap, HashSet};

use super::proto::{Attribute, Function, Graph, Node};
use crate::error::{Result, ensure, within_limit};
use crate::model::check::default_name;
use crate::model::graph::MAX_NODES;

/// The most functions and subgraphs inside one another.
const MAX_DEPTH: usize = 32;

pub(super) fn flatten(graph: &mut Graph, functions: &[Function]) -> Result<()> {
    let functions = functions.iter().map(|function| (FunctionId::of(function), function)).collect();
    let mut flattener =
        Flattener { functions, taken: defined_in(graph).cloned().collect(), nodes: 0 };
    graph.node = flattener.nodes(std::mem::take(&mut graph.node), &NameScope::default())?;
    Ok(())
}

fn defined_in(graph: &Graph) -> impl Iterator<Item = &String> {
    let given = graph
        .input
        .iter()
        .map(|input| &input.name)
        .chain(graph.initializer.iter().map(|weight| &weight.name));
    given.chain(graph.node.iter().flat_map(|node| &node.output))
}

#[derive(PartialEq, Eq, Hash)]
struct FunctionId<'a> {
    domain: &'a str,
    name: &'a str,
    overload: &'a str,
}

impl<'a> FunctionId<'a> {
    fn of(function: &'a Function) -> Self {
        Self { domain: &function.domain, name: &function.name, overload: &function.overload }
    }

    fn called_by(node: &'a Node) -> Self {
        Self { domain: &node.domain, name: &node.op_type, overload: &node.overload }
    }
}

struct Flattener<'a> {
    functions: HashMap<FunctionId<'a>, &'a Function>,
    taken: HashSet<String>,
    nodes: usize,
}

#[derive(Clone, Default)]
struct NameScope {
    /// A name that is not here is the main graph's.
    names: HashMap<String, String>,
    /// The calls that lead here, each ending in `/`.
    prefix: String,
    /// These are the attributes of the innermost call.
    attributes: Vec<Attribute>,
    depth: usize,
}

impl NameScope {
    fn rename(&self, name: &mut String) {
        if let Some(own) = self.names.get(name) {
            name.clone_from(own);
        }
    }
}

impl Flattener<'_> {
    fn fresh(&mut self, scope: &NameScope, name: &str) -> String {
        let mut fresh = format!("{}{name}", scope.prefix);
        let mut number = self.taken.len() + fresh.len();
        while !self.taken.insert(fresh.clone()) {
            fresh = format!("{}{name}#{number}", scope.prefix);
            number += 1;
        }
        fresh
    }

    fn nodes(&mut self, nodes: Vec<Node>, scope: &NameScope) -> Result<Vec<Node>> {
        within_limit!(
            scope.depth <= MAX_DEPTH,
            "functions and subgraphs are nested over the limit of {MAX_DEPTH} deep; a function cannot call itself"
        );
        self.nodes += nodes.len();
        within_limit!(
            self.nodes <= MAX_NODES,
            "it comes to over the limit of {MAX_NODES} ops; split the model"
        );
        let mut flat = Vec::with_capacity(nodes.len());
        for mut node in nodes {
            if !scope.prefix.is_empty() {
                node.name = scope.prefix.clone() + name_of(&node).trim_start_matches('/');
            }
            for name in node.input.iter_mut().chain(&mut node.output) {
                scope.rename(name);
            }
            let mut attributes = Vec::new();
            for mut attribute in std::mem::take(&mut node.attribute) {
                if !attribute.ref_attr_name.is_empty() {
                    let given =
                        scope.attributes.iter().find(|given| given.name == attribute.ref_attr_name);
                    attributes.extend(
                        given.map(|given| Attribute { name: attribute.name, ..given.clone() }),
                    );
                    continue;
                }
                if let Some(body) = &mut attribute.g {
                    self.subgraph(body, scope)?;
                }
                attributes.push(attribute);
            }
            node.attribute = attributes;
            match self.functions.get(&FunctionId::called_by(&node)).copied() {
                Some(function) => flat.extend(self.call(function, node, scope.depth)?),
                None => flat.push(node),
            }
        }
        Ok(flat)
    }

    fn subgraph(&mut self, body: &mut Graph, outer: &NameScope) -> Result<()> {
        let mut scope = NameScope { depth: outer.depth + 1, ..outer.clone() };
        for name in defined_in(body).filter(|name| !name.is_empty()) {
            scope.names.insert(name.clone(), self.fresh(outer, name));
        }
        for info in body.input.iter_mut().chain(&mut body.output) {
            scope.rename(&mut info.name);
        }
        for weight in &mut body.initializer {
            scope.rename(&mut weight.name);
        }
        body.node = self.nodes(std::mem::take(&mut body.node), &scope)?;
        Ok(())
    }

    fn call(&mut self, function: &Function, call: Node, depth: usize) -> Result<Vec<Node>> {
        let name = name_of(&call);
        let Function { input, output, .. } = function;
        ensure!(
            call.input.len() <= input.len() && call.output.len() <= output.len(),
            "op `{name}` has more inputs or outputs than its function `{}`",
            function.name
        );
        // A function's place is that of all its nodes.
        let inherited: Vec<_> = call
            .attribute
            .iter()
            .filter(|attribute| attribute.name.starts_with("__"))
            .cloned()
            .collect();
        let mut scope = NameScope {
            names: HashMap::new(),
            prefix: format!("{name}/"),
            attributes: [&call.attribute[..], &function.attribute_proto].concat(),
            depth: depth + 1,
        };
        for (nth, formal) in input.iter().enumerate() {
            scope.names.insert(formal.clone(), call.input.get(nth).cloned().unwrap_or_default());
        }
        let mut aliases = Vec::new();
        for (formal, actual) in
            output.iter().zip(call.output).filter(|(_, actual)| !actual.is_empty())
        {
            if let Some(other) = scope.names.get(formal) {
                let input = vec![other.clone()];
                let output = vec![actual];
                aliases.push(Node {
                    input,
                    output,
                    op_type: "Identity".to_owned(),
                    ..Node::default()
                });
            } else {
                scope.names.insert(formal.clone(), actual);
            }
        }
        for local in function.node.iter().flat_map(|node| &node.output) {
            if !local.is_empty() && !scope.names.contains_key(local) {
                scope.names.insert(local.clone(), self.fresh(&scope, local));
            }
        }
        let mut nodes = self.nodes(function.node.clone(), &scope)?;
        for node in &mut nodes {
            node.attribute.extend(inherited.iter().cloned());
        }
        Ok([nodes, aliases].concat())
    }
}

pub(super) fn name_of(node: &Node) -> String {
    if node.name.is_empty() { default_name(&node.op_type, &node.output) } else { node.name.clone() }
}
