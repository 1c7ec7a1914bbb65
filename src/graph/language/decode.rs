//! A decoding step. The host sends one token for each sequence, and the number of those before it.

use std::collections::HashMap;

use super::frontier::{AlongKeys, Frontier};
use super::ports::{MASK, POSITIONS};
use super::{LanguageModel, lengthen, withdraw};
use crate::error::{Result, ensure, invalid};
use crate::graph::draft::{Draft, Labelled, NewRow};
use crate::graph::node::{Label, NodeId};
use crate::graph::state::Carried;
use crate::graph::tensor::Source;
use crate::ops::{
    Binary, Concat, Expr, Map, Op, Value, ValueId, counting, expanded, gathered, mapped,
};
use crate::tensor::{DType, Fingerprint, TensorType};
use crate::tiles::{Phase, Purpose};

pub(super) fn rewrite(
    draft: &mut Draft,
    model: &LanguageModel,
    frontier: &Frontier,
    first: usize,
    caches: &mut [Carried],
) -> Result<()> {
    let mut joins = HashMap::new();
    if !model.ports.writes_its_own {
        for cache in caches {
            let join = join_of(draft, cache)?;
            joins.insert(join, cache.input);
            cache.next = draft.node(join).outputs[0];
        }
    }
    let position =
        draft.add_tensor("position", TensorType::new(DType::I32, []), Source::Position(first));
    let mut step = Step {
        position: draft.value(position),
        context: model.context,
        is_turned: !model.ports.writes_its_own,
        places: [MASK, POSITIONS].map(|name| draft.names.get(name).copied()),
        draft,
        frontier,
        made: HashMap::new(),
    };
    for item in std::mem::take(&mut step.draft.body) {
        let first = step.draft.node(item.first()).label.clone();
        for reader in item.nodes() {
            step.serve(reader, &first)?;
            if let Some(&past) = joins.get(&reader) {
                step.write_in_place(reader, past, &first)?;
            }
        }
        step.draft.body.push(item);
    }
    for input in step.places.into_iter().flatten() {
        withdraw(draft, input);
    }
    Ok(())
}

/// The tensor that another only shows again as it is, through any number of nodes.
fn unchanged_source(draft: &Draft, mut id: ValueId) -> ValueId {
    while let Some(input) = draft.maker(id).and_then(|maker| maker.op.unchanged_input()) {
        id = input;
    }
    id
}

/// The node that joins a past and the new token into the present.
fn join_of(draft: &Draft, cache: &Carried) -> Result<NodeId> {
    let past = draft.tensor(cache.input);
    let axis = past.kind.shape.len() - 2;
    let joins_them = |&id: &NodeId| {
        let op = &draft.node(id).op;
        op.is::<Concat>()
            && op.inputs.len() == 2
            && op.inputs[0].kind == past.kind
            && op.outputs[0].shape[axis] == past.kind.shape[axis] + 1
            && unchanged_source(draft, op.inputs[0].id) == cache.input
    };
    let refusal = |cause: &str| {
        invalid!("{cause}, so a cache of a fixed size would change the model's values")
    };
    let join = draft.maker_id(unchanged_source(draft, cache.next)).filter(joins_them).ok_or_else(
        || {
            refusal(&format!(
                "`{}` is not `{}` with the new token joined to its end",
                cache.name, past.name
            ))
        },
    )?;
    for (number, node) in draft.nodes.iter().enumerate() {
        let reads_the_past =
            node.inputs().any(|input| unchanged_source(draft, input) == cache.input);
        let is_allowed = number == join.0 || node.op.unchanged_input().is_some();
        ensure!(
            is_allowed || !reads_the_past,
            "{}",
            refusal(&format!("op `{}` reads `{}` without the new token", node.row.name, past.name))
        );
    }
    Ok(join)
}

/// What the tiles work out from the position, once for the whole step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Made {
    /// 0, 1, 2 and so on, for each of the cache's slots.
    Slots,
    IsNewSlot,
    /// For each slot, where the model thinks its token is.
    Order,
    /// The mask or the positions, in place of that input.
    Input(ValueId),
    /// A tensor along the keys, in the cache's order.
    Turned(Fingerprint),
}

struct Step<'a> {
    draft: &'a mut Draft,
    frontier: &'a Frontier,
    position: Value,
    context: usize,
    /// Whether the model takes the tokens so far for the last of the context, and not the first.
    is_turned: bool,
    /// The mask and the positions, if the model has those inputs.
    places: [Option<ValueId>; 2],
    made: HashMap<Made, Value>,
}

impl Step<'_> {
    /// Has a node read what the tiles make. The nodes that make it run where `at` does.
    fn serve(&mut self, reader: NodeId, at: &Label) -> Result<()> {
        let row = self.draft.node(reader).row.id;
        let inputs: Vec<_> = self.draft.node(reader).inputs().collect();
        for (input, id) in inputs.into_iter().enumerate() {
            let along = self.frontier.along_keys.get(&self.draft.tensor(id).origin);
            let made = match along {
                Some(&along) if self.frontier.rows.contains(&row) => self.turned(id, along, at)?,
                _ if self.places.contains(&Some(id)) => self.input(id, at)?,
                _ => continue,
            };
            self.draft.node_mut(reader).op.inputs[input].id = made.id;
        }
        Ok(())
    }

    /// The write is a choice for each of the cache's rows, since the slot is known only at run time.
    fn write_in_place(&mut self, join: NodeId, past: ValueId, at: &Label) -> Result<()> {
        let axis = self.draft.tensor(past).kind.shape.len() - 2;
        lengthen(self.draft, past, axis, self.context);
        let is_new = self.once(Made::IsNewSlot, "slot", at, |step, label| {
            let slots = step.slots(at)?;
            let [slot, position] = [0, 1].map(Expr::Input);
            step.map(label, slot.with(Binary::Equal, position), &slots, DType::Bool)
        })?;
        let past = self.draft.value(past);
        let new = &self.draft.node(join).op.inputs[1];
        let choice = Map {
            expr: Expr::Input(0).select(Expr::Input(1), Expr::Input(2)),
            dtype: past.dtype(),
        };
        let op = Op::new(choice, &[&is_new.seen_as([self.context, 1]), new, &past])?;
        self.draft.replace_op(join, op);
        Ok(())
    }

    fn input(&mut self, id: ValueId, at: &Label) -> Result<Value> {
        let kind = self.draft.tensor(id).kind.clone();
        let [slot, position] = [0, 1].map(Expr::Input);
        let is_mask = self.places[0] == Some(id);
        self.once(Made::Input(id), if is_mask { "mask" } else { "positions" }, at, |step, label| {
            let row = if is_mask {
                let last = (step.context - 1) as f64;
                let is_filled = if step.is_turned {
                    (slot + position).with(Binary::GreaterOrEqual, last)
                } else {
                    slot.with(Binary::LessOrEqual, position)
                };
                let slots = step.slots(at)?;
                step.map(label, is_filled, &slots, kind.dtype)?
            } else {
                mapped(
                    &mut Labelled { draft: step.draft, label },
                    slot,
                    &[&step.position],
                    kind.dtype,
                )?
            };
            expanded(&mut Labelled { draft: step.draft, label }, &row, &kind.shape)
        })
    }

    fn turned(&mut self, id: ValueId, along: AlongKeys, at: &Label) -> Result<Value> {
        let source = if self.places.contains(&Some(id)) {
            self.input(id, at)?
        } else {
            self.draft.value(id)
        };
        let order = self.once(Made::Order, "order", at, |step, label| {
            let [slot, position] = [0, 1].map(Expr::Input);
            let context = step.context as f64;
            let slots = step.slots(at)?;
            // A remainder would take a tile far longer than this choice.
            let ahead = slot - position - 1.0;
            let order =
                ahead.with(Binary::Less, 0.0).select(ahead.clone() + context, ahead.clone());
            step.map(label, order, &slots, DType::I32)
        })?;
        self.once(Made::Turned(along.derivation), "turn", at, |step, label| {
            gathered(&mut Labelled { draft: step.draft, label }, &source, &order, along.axis)
        })
    }

    fn slots(&mut self, at: &Label) -> Result<Value> {
        self.once(Made::Slots, "slots", at, |step, label| {
            let kind = TensorType::new(DType::I32, [step.context]);
            counting(&mut Labelled { draft: step.draft, label }, kind)
        })
    }

    /// `expr` reads the slots and then the position.
    fn map(&mut self, label: &Label, expr: Expr, slots: &Value, dtype: DType) -> Result<Value> {
        mapped(&mut Labelled { draft: self.draft, label }, expr, &[slots, &self.position], dtype)
    }

    fn once(
        &mut self,
        made: Made,
        name: &str,
        at: &Label,
        make: impl FnOnce(&mut Self, &Label) -> Result<Value>,
    ) -> Result<Value> {
        if let Some(known) = self.made.get(&made) {
            return Ok(known.clone());
        }
        let row = NewRow {
            name: format!("context/{name}"),
            op_type: "CacheMask",
            phase: Phase::Forward,
            purpose: Purpose::Context,
            module: "",
        };
        let label = self.draft.label(row, at.slot);
        let value = make(self, &label)?;
        self.made.insert(made, value.clone());
        Ok(value)
    }
}
