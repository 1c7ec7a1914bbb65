//! State that is carried from one iteration to the next, and never crosses to the host.

use std::collections::HashMap;
use std::sync::Arc;

use super::draft::{Draft, NewRow};
use super::network::Network;
use super::node::{Item, Label, NodeId, Period};
use super::tensor::{Output, Seed, Source};
use crate::error::{Error, Result, ensure, invalid};
use crate::model::settings::{Key, Offload, Settings};
use crate::names::{matched_by_star, suggest};
use crate::ops::deployment::{InPlace, Load, Store};
use crate::ops::{Expr, Map, Op, ValueId};
use crate::program::{LEAST_OFFLOADED, Sent, Storage};
use crate::tensor::Array;
use crate::tiles::Purpose;

/// An input, and the tensor that is its value in the next iteration.
#[derive(Clone)]
pub(crate) struct Carried {
    /// A run shows the last value under this name.
    pub(super) name: String,
    pub(super) input: ValueId,
    pub(super) next: ValueId,
}

impl Draft {
    /// Until [`pass`], it stays an input, which other passes take to differ for each micro-batch.
    pub(super) fn carry(&mut self, carried: Carried) {
        self.outputs.retain(|output| output.name != carried.name);
        let input = self.tensor_mut(carried.input);
        input.is_carried = true;
        if let Source::Input(values @ None) = &mut input.source {
            *values = Some(Array::scalar(input.kind.dtype, 0.0));
        }
        self.kept.push(carried.next);
        self.carried.push(carried);
    }
}

/// Finds the pairs that `--state` names.
pub(super) fn mark(network: Network, settings: &Settings) -> Result<Network> {
    if settings.state.is_empty() {
        if settings.offload.contains(&Offload::State) && network.carried.is_empty() {
            let error = invalid!("--offload state needs --state or --context");
            return Err(settings.blame(Key::Offload, error));
        }
        return Ok(network);
    }
    let mut draft = network.into_draft();
    for (input, output) in &settings.state {
        let blame = |error: Error| {
            settings.blame(
                Key::State.slot(input),
                error.about(format_args!("the state `{input}={output}`")),
            )
        };
        for carried in pairs(&draft, input, output).map_err(blame)? {
            check(&draft, &carried).map_err(blame)?;
            draft.carry(carried);
        }
    }
    Ok(draft.finish())
}

fn pairs(draft: &Draft, input: &str, output: &str) -> Result<Vec<Carried>> {
    let stars = [input, output].map(|side| side.matches('*').count());
    ensure!(stars == [0, 0] || stars == [1, 1], "it needs one `*` on each side, or none");
    let mut pairs = Vec::new();
    for id in draft.ids().filter(|&id| draft.tensor(id).is_streamed()) {
        if let Some(middle) = matched_by_star(input, &draft.tensor(id).name) {
            let name = output.replacen('*', middle, 1);
            pairs.push(Carried { next: draft.find(&name)?, input: id, name });
        }
    }
    if pairs.is_empty() {
        let inputs = draft.tensors.iter().filter(|tensor| tensor.is_streamed());
        let hint = suggest(input, inputs.map(|tensor| tensor.name.as_str()));
        return Err(invalid!("`{input}` matches no input that the host streams; {hint}"));
    }
    Ok(pairs)
}

fn check(draft: &Draft, carried: &Carried) -> Result<()> {
    let input = draft.tensor(carried.input);
    let next = draft.tensor(carried.next);
    ensure!(!input.is_carried, "`{}` is state already", input.name);
    ensure!(next.is_live, "no output needs `{}`; add it with --output", carried.name);
    ensure!(draft.maker(carried.next).is_some(), "no op computes `{}`", carried.name);
    ensure!(next.varies_with.is_none(), "`{}` exists only inside a loop", carried.name);
    ensure!(
        input.kind.shape == next.kind.shape && input.declared == next.declared,
        "`{}` is {} but `{}` is {}, and state cannot change its type or shape; for a language model's \
         cache, use --context",
        input.name,
        input.kind,
        carried.name,
        next.kind
    );
    Ok(())
}

/// Makes each carried input state. One element-wise op may change it where it lies. Otherwise its readers
/// get a copy, and its next value is stored when both are there.
pub(super) fn pass(network: Network, settings: &Settings) -> Result<Network> {
    if network.carried.is_empty() {
        return Ok(network);
    }
    let is_shared = network.batches.micro_batches() > 1;
    let has_backward_pass = network.nodes().any(|(_, node)| node.slot.period == Period::Backward);
    let uses: Vec<_> = network.carried.iter().map(|carried| Use::of(&network, carried)).collect();
    let mut draft = network.into_draft();
    let mut before = HashMap::<NodeId, Vec<Item>>::new();
    let mut after = HashMap::<NodeId, Vec<Item>>::new();
    for (carried, used) in std::mem::take(&mut draft.carried).into_iter().zip(uses) {
        let input = draft.tensor_mut(carried.input);
        let is_remote =
            settings.offload.contains(&Offload::State) && input.kind.len() >= LEAST_OFFLOADED;
        input.storage = if is_remote { Storage::Remote } else { Storage::State };
        let dtype = input.declared;
        let writer = used.only_reader.filter(|_| !has_backward_pass);
        let is_in_place = writer.is_some_and(|writer| overwrite(&mut draft, writer, &carried));
        let mut id = carried.next;
        if is_remote || is_shared || !is_in_place {
            let start = draft.body.len();
            load(&mut draft, &carried, &used)?;
            before.entry(used.first).or_default().extend(draft.body.split_off(start));
            id = store(&mut draft, &carried, &used)?;
            after.entry(used.last).or_default().extend(draft.body.split_off(start));
        }
        draft.outputs.push(Output {
            name: carried.name,
            id,
            sent: Sent::Never,
            dtype,
            seed: Seed::None,
        });
    }
    for item in std::mem::take(&mut draft.body) {
        let first = item.first();
        draft.body.extend(before.remove(&first).into_iter().flatten());
        draft.body.push(item);
        draft.body.extend(after.remove(&first).into_iter().flatten());
    }
    Ok(draft.finish())
}

/// How a network uses one state.
struct Use {
    readers: Vec<NodeId>,
    /// The maker of the next value, if nothing else reads or shows the state.
    only_reader: Option<NodeId>,
    /// The first nodes of two outermost items: the one that first reads the state, and the one after which
    /// its next value can be stored.
    first: NodeId,
    last: NodeId,
}

impl Use {
    fn of(network: &Network, carried: &Carried) -> Self {
        let outermost = |node: NodeId| {
            let place = network.body.partition_point(|item| item.last() < node);
            network.body[place].first()
        };
        let readers = network.readers().of_tensor(carried.input).to_vec();
        let maker = network.maker_id(carried.next).expect("an op makes each next value");
        let first = outermost(readers.first().copied().unwrap_or(maker));
        let is_shown = network.outputs.iter().any(|output| output.id == carried.input);
        let only_reader = (readers == [maker] && !is_shown).then_some(maker);
        Self { readers, only_reader, first, last: outermost(maker).max(first) }
    }
}

/// Has a node write over the state that it reads, if it can.
fn overwrite(draft: &mut Draft, writer: NodeId, carried: &Carried) -> bool {
    let node = draft.node(writer);
    let op = &node.op;
    if op.overwritten().any(|input| input == carried.input) {
        return true;
    }
    let kind = &draft.tensor(carried.input).kind;
    let is_whole = op.outputs[0] == *kind
        && op.inputs.iter().all(|input| input.id != carried.input || input.kind == *kind);
    let input = node.inputs().position(|input| input == carried.input);
    let (Some(map), Some(input), true, None) = (op.as_a::<Map>(), input, is_whole, node.within)
    else {
        return false;
    };
    let in_place = InPlace { expr: map.expr.clone(), input };
    draft.node_mut(writer).op.operator = Arc::new(in_place);
    true
}

fn label(
    draft: &mut Draft,
    carried: &Carried,
    [verb, op_type]: [&str; 2],
    beside: NodeId,
) -> Label {
    let served = draft.node(beside).label.clone();
    let row = NewRow {
        name: format!("{}/{verb}", draft.tensor(carried.input).name),
        op_type,
        phase: served.row.phase,
        purpose: Purpose::Offload,
        module: &served.row.module,
    };
    draft.label(row, served.slot)
}

fn load(draft: &mut Draft, carried: &Carried, used: &Use) -> Result<()> {
    let label = label(draft, carried, ["load", "StateLoad"], used.first);
    let copy = draft.add(&label, Load, &[carried.input])?;
    for &reader in &used.readers {
        for input in &mut draft.node_mut(reader).op.inputs {
            if input.id == carried.input {
                input.id = copy;
            }
        }
    }
    for output in draft.outputs.iter_mut().filter(|output| output.id == carried.input) {
        output.id = copy;
    }
    Ok(())
}

fn store(draft: &mut Draft, carried: &Carried, used: &Use) -> Result<ValueId> {
    let label = label(draft, carried, ["store", "StateStore"], used.last);
    let mut next = carried.next;
    let dtype = draft.tensor(carried.input).kind.dtype;
    if draft.tensor(next).kind.dtype != dtype {
        let cast = Op::new(Map { expr: Expr::Input(0), dtype }, &[&draft.value(next)])?;
        next = draft.add_node(&label, cast)[0].id;
    }
    draft.add(&label, Store, &[next, carried.input])
}
