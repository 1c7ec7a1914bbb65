//! The pass over a prompt, which fills the start of each cache.

use super::ports::{MASK, POSITIONS};
use super::{LanguageModel, lengthen};
use crate::error::{Result, invalid};
use crate::graph::draft::{Draft, Labelled};
use crate::graph::node::{Item, NodeId};
use crate::graph::state::Carried;
use crate::graph::tensor::Source;
use crate::model::graph::{Graph, Node};
use crate::ops::attribute::{Attribute, AttributeValue};
use crate::ops::deployment::WriteStart;
use crate::ops::{ValueId, last_along};
use crate::tensor::Array;

/// The op types that may come between the head's product and the logits, and treat each token alone.
const AFTER_THE_HEAD: [&str; 6] = ["Identity", "Cast", "Add", "Mul", "Div", "Tanh"];
const HEADS: [&str; 2] = ["MatMul", "MatMulNBits"];

/// Has the product that gives the logits take only the last token, as a server does.
pub(super) fn spare_the_head(graph: &mut Graph, logits: &str) {
    let Some(head) = head_of(graph, logits) else { return };
    let name = format!("{}/last-token", graph.nodes[head].name);
    if graph.tensor_names().any(|taken| taken == name) {
        return;
    }
    let all = std::mem::replace(&mut graph.nodes[head].inputs[0], name.clone());
    let bounds = [("starts", -1), ("ends", i64::MAX), ("axes", -2)];
    let attributes = bounds.map(|(name, value)| Attribute {
        name: name.to_owned(),
        value: AttributeValue::Int(value),
        line: None,
    });
    graph
        .nodes
        .insert(head, Node::new(&name, "Slice", vec![all], vec![name.clone()], attributes.into()));
}

/// Its place among the nodes, if nothing but the logits follows from it.
fn head_of(graph: &Graph, logits: &str) -> Option<usize> {
    let is_constant = |name: &String| {
        let maker = graph.nodes.iter().find(|node| node.outputs.contains(name));
        graph.weights.iter().any(|weight| weight.name == *name)
            || maker.is_some_and(|node| node.op_type == "Constant")
    };
    let mut tensor = logits;
    loop {
        let place = graph
            .nodes
            .iter()
            .position(|node| node.outputs.first().is_some_and(|first| first == tensor))?;
        let Node { op_type, inputs, .. } = &graph.nodes[place];
        let readers = graph.nodes.iter().filter(|node| node.reads().contains(&tensor));
        let is_output = tensor == logits || graph.outputs.iter().any(|output| output == tensor);
        if readers.count() + usize::from(is_output) != 1 {
            return None;
        }
        if HEADS.contains(&op_type.as_str()) {
            return (!inputs.is_empty()).then_some(place);
        }
        let mut varying = inputs.iter().filter(|input| !is_constant(input));
        tensor = varying.next()?;
        if varying.next().is_some() || !AFTER_THE_HEAD.contains(&op_type.as_str()) {
            return None;
        }
    }
}

pub(super) fn rewrite(
    draft: &mut Draft,
    model: &LanguageModel,
    tokens: usize,
    caches: &mut [Carried],
) -> Result<()> {
    make_constant(draft, MASK, |_| 1)?;
    make_constant(draft, POSITIONS, |element| (element % tokens) as i64)?;
    if !model.ports.writes_its_own {
        write_caches(draft, model, caches)?;
    }
    // Only the last token's logits choose the next, and a head of another form has made them all.
    if let Some(logits) = draft.outputs.first().map(|output| draft.value(output.id))
        && let (&[_, length, _], Some(maker)) = (logits.shape(), draft.maker(logits.id))
        && length > 1
    {
        let label = maker.label.clone();
        draft.outputs[0].id = last_along(&mut Labelled { draft, label: &label }, &logits, 1)?.id;
    }
    Ok(())
}

fn make_constant(draft: &mut Draft, name: &str, value: impl Fn(usize) -> i64) -> Result<()> {
    let Some(&id) = draft.names.get(name) else { return Ok(()) };
    let tensor = draft.tensor_mut(id);
    let values: Vec<_> = (0..tensor.kind.len()).map(value).collect();
    let values = Array::from_numbers(tensor.kind.dtype, &tensor.kind.shape, &values)?;
    tensor.make_literal(values);
    Ok(())
}

/// The model's own nodes go on reading an empty past, and each present is then copied into its cache.
fn write_caches(draft: &mut Draft, model: &LanguageModel, caches: &mut [Carried]) -> Result<()> {
    let mut writes: Vec<(NodeId, Vec<Item>)> = Vec::new();
    for cache in caches {
        let maker = draft
            .maker_id(cache.next)
            .ok_or_else(|| invalid!("no op computes `{}`", cache.name))?;
        let label = draft.node(maker).label.clone();
        let kind = draft.tensor(cache.input).kind.clone();
        let axis = kind.shape.len() - 2;
        let nothing = Array::from_numbers::<i64>(kind.dtype, &kind.shape, &[])?;
        let empty = draft.add_unnamed(&label.row.name, 0, kind, Source::Literal(nothing));
        redirect(draft, cache.input, empty.id);
        lengthen(draft, cache.input, axis, model.context);
        let before = draft.body.len();
        cache.next = draft.add(&label, WriteStart { axis }, &[cache.input, cache.next])?;
        writes.push((maker, draft.body.split_off(before)));
    }
    for item in std::mem::take(&mut draft.body) {
        let nodes = item.nodes();
        draft.body.push(item);
        for (_, write) in writes.extract_if(.., |(maker, _)| nodes.contains(maker)) {
            draft.body.extend(write);
        }
    }
    Ok(())
}

fn redirect(draft: &mut Draft, from: ValueId, to: ValueId) {
    for input in draft.nodes.iter_mut().flat_map(|node| &mut node.op.inputs) {
        if input.id == from {
            input.id = to;
        }
    }
}
