//! A graph that a pass is changing. Only [`Draft::finish`] makes a network of it.

use std::ops::{Deref, DerefMut};

use super::arena::Arena;
use super::node::{Branch, Item, Label, Loop, Node, NodeId, Slot};
use super::tensor::{Source, TensorInfo};
use crate::error::Result;
use crate::ops::{Boundary, Known, Mark, Net, Op, Operator, Value, ValueId, View};
use crate::tensor::TensorType;
use crate::tiles::{Phase, Purpose, Row};

/// New nodes go to the end of `body`, which is the innermost body that is open.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) arena: Arena,
    open: Vec<OpenItem>,
}

/// A loop or a branch that has not ended.
struct OpenItem {
    start: NodeId,
    /// The items before it.
    outer: Vec<Item>,
    /// A branch's first side and the node that ends it, once that is over.
    first_side: Option<(Vec<Item>, NodeId)>,
}

impl Deref for Draft {
    type Target = Arena;

    fn deref(&self) -> &Arena {
        &self.arena
    }
}

impl DerefMut for Draft {
    fn deref_mut(&mut self) -> &mut Arena {
        &mut self.arena
    }
}

impl Draft {
    pub(super) fn of(arena: Arena) -> Self {
        Self { arena, open: Vec::new() }
    }

    pub(super) fn tensor_mut(&mut self, id: ValueId) -> &mut TensorInfo {
        &mut self.tensors[id.0]
    }

    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0]
    }

    /// A label with a new row.
    pub(super) fn label(&mut self, row: NewRow<'_>, slot: Slot) -> Label {
        let row = Row {
            name: row.name,
            op_type: row.op_type.to_owned(),
            phase: row.phase,
            purpose: row.purpose,
            module: row.module.to_owned(),
            ..Row::default()
        };
        Label::new(self.rows.add(row), slot)
    }

    pub(super) fn add_tensor(&mut self, name: &str, kind: TensorType, source: Source) -> ValueId {
        let id = ValueId(self.tensors.len());
        self.names.entry(name.to_owned()).or_insert(id);
        self.tensors.push(TensorInfo::new(name, kind, source));
        id
    }

    /// A tensor that is named `STEM:N`, with `number` or another that is free.
    pub(super) fn add_unnamed(
        &mut self,
        stem: &str,
        number: usize,
        kind: TensorType,
        source: Source,
    ) -> Value {
        let numbers = [number].into_iter().chain(self.tensors.len()..);
        let mut names = numbers.map(|number| format!("{stem}:{number}"));
        let name = names.find(|name| !self.has_name(name)).unwrap_or_default();
        let id = self.add_tensor(&name, kind, source);
        self.value(id)
    }

    /// Adds a node at the end, and gives its outputs. Its operator may open or close a body.
    pub(super) fn add_node(&mut self, label: &Label, op: Op) -> Vec<Value> {
        let id = NodeId(self.nodes.len());
        let boundary = op.operator.boundary();
        self.nest(id, boundary);
        let varies_with = match boundary {
            Some(Boundary::LoopStart) => Some(id),
            Some(Boundary::LoopEnd) => self.innermost_loop(),
            _ if op.inputs.iter().any(|input| self.tensor(input.id).is_seed()) => {
                self.innermost_loop()
            }
            _ => op.inputs.iter().filter_map(|input| self.tensor(input.id).varies_with).max(),
        };
        let mut outputs = Vec::new();
        for (slot, kind) in op.outputs.iter().enumerate() {
            let output = self.add_unnamed(&label.row.name, slot, kind.clone(), Source::Node(id));
            self.tensor_mut(output.id).varies_with = varies_with;
            outputs.push(output);
        }
        let ids = outputs.iter().map(|output| output.id).collect();
        self.nodes.push(Node { label: label.clone(), op, outputs: ids, within: None });
        outputs
    }

    /// Puts a new node in the tree of items.
    fn nest(&mut self, id: NodeId, boundary: Option<Boundary>) {
        let Some(boundary) = boundary else { return self.body.push(Item::Node(id)) };
        let body = std::mem::take(&mut self.body);
        if matches!(boundary, Boundary::LoopStart | Boundary::BranchStart) {
            return self.open.push(OpenItem { start: id, outer: body, first_side: None });
        }
        let OpenItem { start, outer, first_side } = self.open.pop().expect("a body is open");
        if boundary == Boundary::BranchMiddle {
            return self.open.push(OpenItem { start, outer, first_side: Some((body, id)) });
        }
        self.body = outer;
        self.body.push(match first_side {
            Some((if_true, middle)) => {
                Item::Branch(Branch { start, if_true, middle, if_false: body, end: id })
            }
            None => Item::Loop(Loop { start, body, end: id }),
        });
    }

    fn innermost_loop(&self) -> Option<NodeId> {
        let mut starts = self.open.iter().map(|open| open.start);
        starts.rfind(|&start| self.node(start).op.operator.boundary() == Some(Boundary::LoopStart))
    }

    /// Adds a node, and gives its first output.
    pub(super) fn add(
        &mut self,
        label: &Label,
        operator: impl Operator,
        inputs: &[ValueId],
    ) -> Result<ValueId> {
        let inputs: Vec<_> = inputs.iter().map(|&id| self.value(id)).collect();
        let op = Op::new(operator, &inputs.iter().collect::<Vec<_>>())
            .map_err(|error| label.blame(error))?;
        Ok(self.add_node(label, op)[0].id)
    }

    /// Another tensor that shows the same elements.
    pub(super) fn add_alias(&mut self, label: &Label, id: ValueId) -> Result<ValueId> {
        self.add(label, View::Reshape(self.tensor(id).kind.shape.clone()), &[id])
    }

    /// Takes out the node that was added last, which is in no body of its own.
    pub(super) fn remove_last_node(&mut self) {
        self.nodes.pop();
        self.body.pop();
    }

    /// Gives a node another op, whose outputs begin with those of the old one. Gives the new outputs.
    pub(super) fn replace_op(&mut self, id: NodeId, op: Op) -> Vec<ValueId> {
        let node = self.node(id);
        let stem = node.row.name.clone();
        let varies_with = self.tensor(node.outputs[0]).varies_with;
        let mut added = Vec::new();
        for (slot, kind) in op.outputs.iter().enumerate().skip(node.outputs.len()) {
            let output = self.add_unnamed(&stem, slot, kind.clone(), Source::Node(id)).id;
            self.tensor_mut(output).varies_with = varies_with;
            added.push(output);
        }
        let node = self.node_mut(id);
        node.op = op;
        node.outputs.extend(&added);
        added
    }

    /// Gives a node one more input and one more output, which `change` tells its operator of.
    pub(super) fn extend<T: Operator + Clone>(
        &mut self,
        id: NodeId,
        input: ValueId,
        change: impl FnOnce(&mut T),
    ) -> Result<ValueId> {
        let old = &self.node(id).op;
        let mut operator = old.as_a::<T>().expect("the node has that operator").clone();
        change(&mut operator);
        let input = self.value(input);
        let op = Op::new(operator, &old.inputs.iter().chain([&input]).collect::<Vec<_>>())?;
        Ok(self.replace_op(id, op)[0])
    }

    pub(super) fn rename(&mut self, id: ValueId, name: &str) {
        let old = std::mem::replace(&mut self.tensor_mut(id).name, name.to_owned());
        self.names.remove(&old);
        self.names.insert(name.to_owned(), id);
    }

    /// Gives a tensor that a pass has made a better name, unless another has it.
    pub(super) fn offer_name(&mut self, id: ValueId, name: &str) {
        if !self.has_name(name) {
            self.rename(id, name);
        }
    }

    /// Puts the outermost items in the order of a key, which is given each one's first node. Ties keep
    /// their order.
    pub(super) fn sort_items<K: Ord>(&mut self, key: impl Fn(NodeId, &Node) -> K) {
        let Arena { body, nodes, .. } = &mut self.arena;
        body.sort_by_cached_key(|item| key(item.first(), &nodes[item.first().0]));
    }

    /// Puts some items before each node that `before` gives them for, at any depth.
    pub(super) fn insert_items(&mut self, mut before: impl FnMut(NodeId) -> Vec<Item>) {
        fn insert(items: &mut Vec<Item>, before: &mut dyn FnMut(NodeId) -> Vec<Item>) {
            for mut item in std::mem::take(items) {
                items.extend(before(item.first()));
                match &mut item {
                    Item::Node(_) => {}
                    Item::Loop(looped) => insert(&mut looped.body, before),
                    Item::Branch(branch) => {
                        insert(&mut branch.if_true, before);
                        insert(&mut branch.if_false, before);
                    }
                }
                items.push(item);
            }
        }
        insert(&mut self.body, &mut before);
    }

    pub(super) fn mark(&self) -> Mark {
        Mark {
            nodes: self.nodes.len(),
            tensors: self.tensors.len(),
            open_bodies: self.open.len(),
            items: self.body.len(),
        }
    }

    /// Takes out all that was added since a mark.
    pub(super) fn rewind(&mut self, mark: Mark) {
        if let Some(outermost) = self.open.drain(mark.open_bodies..).next() {
            self.arena.body = outermost.outer;
        }
        self.body.truncate(mark.items);
        self.nodes.truncate(mark.nodes);
        self.tensors.truncate(mark.tensors);
        self.kept.retain(|id| id.0 < mark.tensors);
        self.names.retain(|_, id| id.0 < mark.tensors);
    }
}

/// What a pass says of a row that it adds.
pub(super) struct NewRow<'a> {
    pub(super) name: String,
    pub(super) op_type: &'a str,
    pub(super) phase: Phase,
    pub(super) purpose: Purpose,
    pub(super) module: &'a str,
}

/// Lets an op's own code add nodes to a draft, all with one label.
pub(super) struct Labelled<'a> {
    pub(super) draft: &'a mut Draft,
    pub(super) label: &'a Label,
}

impl Net for Labelled<'_> {
    fn add(&mut self, op: Op) -> Result<Vec<Value>> {
        Ok(self.draft.add_node(self.label, op))
    }

    fn constant(&mut self, kind: TensorType, values: Known) -> Value {
        self.draft.add_unnamed(&self.label.row.name, 0, kind, values.into())
    }
}
