//! Adding the gradient of one node at a time.

use std::collections::HashMap;
use std::sync::Arc;

use super::varying::downstream;
use crate::error::{Result, ensure};
use crate::graph::draft::{Draft, NewRow};
use crate::graph::network::Network;
use crate::graph::node::{Label, NodeId, Period, Slot};
use crate::graph::readers::Homes;
use crate::graph::tensor::{Origin, Seed, Source};
use crate::names::GRADIENT_PREFIX;
use crate::ops::{Backward, Known, Net, Op, Value, ValueId, filled, reshaped, sum_of};
use crate::profile::Note;
use crate::tensor::{Array, TensorType};
use crate::tiles::{Phase, Purpose, Row, RowId};

pub(super) struct Pass {
    pub(super) draft: Draft,
    pub(super) homes: Homes,
    /// For each tensor of the forward pass, whether it has a gradient.
    pub(super) varies: Vec<bool>,
    /// For each tensor, a gradient from each of its readers.
    pub(super) parts: HashMap<ValueId, Vec<Value>>,
    /// The loops whose gradients are being added, outermost first.
    pub(super) loops: Vec<Reversal>,
    /// Whether a backward loop computes again what it can, in place of having it stacked.
    pub(super) recomputes: bool,
    /// For a row that is so computed again, the row of its copies.
    pub(super) repeated_rows: HashMap<RowId, Arc<Row>>,
    /// The forward node that is being differentiated.
    node: NodeId,
    /// The gradients of that node's outputs.
    incoming: Vec<Option<Value>>,
    /// The outputs of the op that serves all of that node's gradients, once it is added.
    shared: Option<Vec<Value>>,
    charge: Charge,
    /// For the row of each expansion, the one row of its gradient.
    expansions: HashMap<RowId, Arc<Row>>,
}

/// What the nodes that are being added are charged to. Each gets a row of its own, unless it serves an
/// expansion.
#[derive(Default)]
struct Charge {
    name: String,
    op_type: String,
    module: String,
    slot: Slot,
    expansion: Option<RowId>,
}

/// A forward loop, and the backward one that undoes its trips from the last.
pub(super) struct Reversal {
    pub(super) forward_start: NodeId,
    pub(super) forward_end: NodeId,
    pub(super) backward_start: NodeId,
    /// How many bodies are open in the backward one, counting itself.
    pub(super) open_bodies: usize,
    /// For each of the forward body's tensors, its value on the trip that is being undone.
    pub(super) restored: HashMap<ValueId, ValueId>,
}

impl Charge {
    fn for_gradient_of(label: &Label) -> Self {
        Self {
            name: format!("{}/grad", label.row.name),
            op_type: format!("{}Grad", label.row.op_type),
            module: label.row.module.clone(),
            slot: label.slot.during(Period::Backward),
            expansion: label.is_expansion.then_some(label.row.id),
        }
    }
}

impl Pass {
    pub(super) fn new(network: Network, wanted: &[ValueId], recomputes: bool) -> Self {
        Self {
            varies: downstream(&network, wanted),
            homes: Homes::of(&network),
            draft: network.into_draft(),
            parts: HashMap::new(),
            loops: Vec::new(),
            recomputes,
            repeated_rows: HashMap::new(),
            node: NodeId(0),
            incoming: Vec::new(),
            shared: None,
            charge: Charge::default(),
            expansions: HashMap::new(),
        }
    }

    /// Adds the inputs that the backward pass starts from.
    pub(super) fn seed(&mut self) -> Result<()> {
        for output in self.draft.outputs.clone() {
            let kind = self.draft.tensor(output.id).kind.clone();
            if !kind.dtype.is_float() || output.seed == Seed::None {
                continue;
            }
            if output.seed == Seed::One {
                let one = Source::Literal(Array::scalar(kind.dtype, 1.0));
                let seed = self.draft.add_unnamed(&output.name, 0, kind, one);
                self.parts.entry(output.id).or_default().push(seed);
                continue;
            }
            let name = format!("{GRADIENT_PREFIX}{}", output.name);
            ensure!(
                !self.draft.has_name(&name),
                "--grad needs the name `{name}`, which the model uses"
            );
            let ones = Source::Input(Some(Array::scalar(kind.dtype, 1.0)));
            let seed = self.draft.add_tensor(&name, kind, ones);
            self.parts.entry(output.id).or_default().push(self.draft.value(seed));
        }
        Ok(())
    }

    pub(super) fn differentiate(&mut self, id: NodeId) -> Result<()> {
        let node = self.draft.node(id).clone();
        let varying: Vec<_> =
            node.inputs().enumerate().filter(|(_, input)| self.varies[input.0]).collect();
        let is_reached = node.outputs.iter().any(|id| self.parts.contains_key(id));
        if varying.is_empty() || !is_reached || node.slot.period != Period::Forward {
            return Ok(());
        }
        self.incoming = node.outputs.iter().map(|&id| self.total(id)).collect::<Result<_>>()?;
        self.begin(id);
        for (index, input) in varying {
            let part = node
                .op
                .operator
                .gradient(&node.op, index, self)
                .map_err(|error| node.blame(error))?;
            self.add_part(input, part)?;
        }
        Ok(())
    }

    /// What is added from now on is the gradient of this node.
    pub(super) fn begin(&mut self, id: NodeId) {
        self.node = id;
        self.shared = None;
        self.charge = Charge::for_gradient_of(self.draft.node(id));
    }

    /// What is added from now on runs where a tensor lies. For a tensor inside an expansion, it is part
    /// of that expansion's gradient.
    fn begin_at(&mut self, id: ValueId, name: String, op_type: &str) {
        let is_unnamed = self.draft.tensor(id).origin == Origin::Added;
        self.charge = match self.homes.label(id) {
            Some(home) if home.is_expansion && is_unnamed => Charge::for_gradient_of(home),
            _ => Charge {
                name,
                op_type: op_type.to_owned(),
                module: self.homes.module(id).to_owned(),
                slot: self.homes.slot(id).during(Period::Backward),
                expansion: None,
            },
        };
    }

    fn next_label(&mut self) -> Label {
        let Charge { name, op_type, module, slot, expansion } = &self.charge;
        if let Some(row) = expansion.and_then(|row| self.expansions.get(&row)) {
            return Label::new(row.clone(), *slot);
        }
        let row = NewRow {
            name: name.clone(),
            op_type,
            phase: Phase::Backward,
            purpose: Purpose::Gradient,
            module,
        };
        let label = self.draft.label(row, *slot);
        if let Some(forward) = *expansion {
            self.expansions.insert(forward, label.row.clone());
        }
        label
    }

    pub(super) fn add_part(&mut self, id: ValueId, part: Value) -> Result<()> {
        let kind = self.draft.tensor(id).kind.clone();
        debug_assert_eq!((part.dtype(), part.kind.len()), (kind.dtype, kind.len()));
        let part = if self.draft.tensor(part.id).kind == kind {
            part.seen_as(kind.shape)
        } else {
            reshaped(self, &part, kind.shape)?
        };
        self.parts.entry(id).or_default().push(part);
        Ok(())
    }

    /// A tensor's whole gradient, summed over its readers.
    pub(super) fn total(&mut self, id: ValueId) -> Result<Option<Value>> {
        let Some(parts) = self.parts.get(&id).cloned() else { return Ok(None) };
        if let [only] = &parts[..] {
            return Ok(Some(only.clone()));
        }
        self.begin_at(id, format!("{}/grad-sum", self.draft.tensor(id).name), "Sum");
        let total = sum_of(self, &parts)?;
        self.parts.insert(id, vec![total.clone()]);
        Ok(Some(total))
    }

    /// The gradient, whose output has this name, of a tensor that no output depends on.
    pub(super) fn zeros(&mut self, name: &str, id: ValueId) -> Result<Value> {
        self.draft.notes.push(Note::ZeroGradient(name.to_owned()));
        self.begin_at(id, format!("{name}/zeros"), "Zeros");
        let kind = self.draft.tensor(id).kind.clone();
        filled(self, &kind, 0.0)
    }
}

impl Net for Pass {
    fn add(&mut self, mut op: Op) -> Result<Vec<Value>> {
        for input in &mut op.inputs {
            input.id = self.restored(input.id)?;
        }
        let label = self.next_label();
        Ok(self.draft.add_node(&label, op))
    }

    fn constant(&mut self, kind: TensorType, values: Known) -> Value {
        self.draft.add_unnamed(&self.charge.name, 0, kind, values.into())
    }
}

impl Backward for Pass {
    fn output(&self, slot: usize) -> Value {
        self.draft.value(self.draft.node(self.node).outputs[slot])
    }

    fn incoming(&self, slot: usize) -> Option<Value> {
        self.incoming[slot].clone()
    }

    fn add_once(&mut self, op: Op) -> Result<Vec<Value>> {
        if let Some(outputs) = &self.shared {
            return Ok(outputs.clone());
        }
        let outputs = self.add(op)?;
        self.shared = Some(outputs.clone());
        Ok(outputs)
    }
}
