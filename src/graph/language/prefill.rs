//! The pass over a prompt, which fills the start of each cache.

use super::ports::{MASK, POSITIONS};
use super::{LanguageModel, lengthen};
use crate::error::{Result, invalid};
use crate::graph::draft::{Draft, Labelled};
use crate::graph::node::{Item, NodeId};
use crate::graph::state::Carried;
use crate::graph::tensor::Source;
use crate::ops::deployment::WriteStart;
use crate::ops::{ValueId, last_along};
use crate::tensor::Array;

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
    // Only the last token's logits choose the next.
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
