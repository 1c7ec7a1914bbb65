//! What becomes of gradients: their means over micro-batches and replicas, and the weights' updates.

mod means;
mod updates;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::backward::{Gradient, Gradients};
use super::draft::{Draft, NewRow};
use super::network::Network;
use super::node::{Label, Period, Slot};
use super::readers::Homes;
use super::tensor::{Output, Seed};
use super::training::Training;
use crate::error::Result;
use crate::model::settings::{FloatType, Settings};
use crate::ops::deployment::NewAccumulator;
use crate::ops::{Op, Operator, Real, ValueId};
use crate::program::Sent;
use crate::tensor::DType;
use crate::tiles::{Phase, Purpose};

/// Adds the outputs `grad:NAME` and `new:W`. A weight is updated as soon as its gradient is whole.
pub(super) fn finish(
    gradients: Gradients,
    training: Option<&Training>,
    settings: &Settings,
) -> Result<Network> {
    let Gradients { draft, homes, of_tensors } = gradients;
    let is_batched = draft.batches.pipeline.or(draft.batches.replicas).is_some();
    let has_half_sums = settings.accumulate == Some(FloatType::F16);
    let mut trainer = Trainer { draft, homes, is_batched, has_half_sums, named: HashSet::new() };

    let mut means = BTreeMap::new();
    let mut scattered = BTreeMap::new();
    for gradient in &of_tensors {
        let is_weight = trainer.draft.tensor(gradient.of).storage.is_permanent();
        if is_batched && is_weight && !gradient.parts.is_empty() {
            let is_sharded =
                training.is_some_and(|training| training.shards(&trainer.draft, gradient.of));
            let sums =
                if is_sharded && gradient.name.is_none() { &mut scattered } else { &mut means };
            sums.insert(gradient.of, trainer.own_part_of_mean(gradient)?);
        }
    }
    trainer.note_idle_accumulation(settings, means.keys().chain(scattered.keys()));
    let statistics = trainer.own_parts_of_statistics()?;
    means.extend(&statistics);
    trainer.all_reduce(&mut means)?;
    trainer.reduce_scatter(&mut scattered)?;
    means.extend(scattered);
    for &statistic in statistics.keys() {
        trainer.take_mean_of_statistic(statistic, means[&statistic])?;
    }

    let mut whole = HashMap::new();
    for Gradient { of, name, parts } in &of_tensors {
        let (id, sent) = match (means.get(of), parts.first()) {
            (Some(&mean), _) => (mean, Sent::Once),
            (None, Some(part)) => (part.gradient, Sent::ForEachBatch),
            (None, None) => continue,
        };
        whole.insert(*of, id);
        if let Some(name) = name {
            trainer.add_gradient_output(name, *of, id, sent)?;
        }
    }
    if let Some(training) = training {
        trainer.update_all(training, &whole)?;
    }
    let mut draft = trainer.draft;
    draft.sort_items(|_, node| {
        let Slot { period, unit, .. } = node.slot;
        (period, Reverse(if period == Period::Backward { unit } else { 0 }))
    });
    Ok(draft.finish())
}

struct Trainer {
    draft: Draft,
    homes: Homes,
    /// Whether gradients are averaged over micro-batches or replicas, so that updates wait for the end.
    is_batched: bool,
    /// Whether those of f16 weights are averaged in f16.
    has_half_sums: bool,
    /// The tensors that have the name of a gradient's output.
    named: HashSet<ValueId>,
}

impl Trainer {
    /// A label with a new row, for work that is done where a tensor lies.
    fn label_at(
        &mut self,
        id: ValueId,
        name: String,
        op_type: &str,
        purpose: Purpose,
        period: Period,
    ) -> Label {
        let phase = match (purpose, period) {
            (Purpose::Update, _) => Phase::Update,
            (_, Period::Reduce) => Phase::Reduce,
            _ => Phase::Backward,
        };
        let row = NewRow { name, op_type, phase, purpose, module: self.homes.module(id) };
        self.draft.label(row, self.homes.slot(id).during(period))
    }

    fn update_period(&self) -> Period {
        if self.is_batched { Period::Update } else { Period::Backward }
    }

    /// A label with a new row, for a step that joins the replicas on every IPU at once.
    fn collective_label(&mut self, name: &str, op_type: &str, period: Period) -> Label {
        let row = NewRow {
            name: format!("replicas/{name}"),
            op_type,
            phase: Phase::Reduce,
            purpose: Purpose::AllReduce,
            module: "",
        };
        self.draft.label(row, Slot::default().during(period))
    }

    /// Groups some keys by the type of the tensor that each has, since a collective takes one type.
    fn by_type(&self, tensors: &BTreeMap<ValueId, ValueId>) -> Vec<Vec<ValueId>> {
        let mut groups: Vec<(DType, Vec<ValueId>)> = Vec::new();
        for (&key, &id) in tensors {
            let dtype = self.draft.tensor(id).kind.dtype;
            match groups.iter_mut().find(|(known, _)| *known == dtype) {
                Some((_, keys)) => keys.push(key),
                None => groups.push((dtype, vec![key])),
            }
        }
        groups.into_iter().map(|(_, keys)| keys).collect()
    }

    /// Runs an op in place on the tensors of these keys. It also reads `more`.
    fn in_place(
        &mut self,
        label: &Label,
        operator: impl Operator,
        tensors: &mut BTreeMap<ValueId, ValueId>,
        keys: &[ValueId],
        more: &[ValueId],
    ) -> Result<()> {
        let ids = keys.iter().map(|key| &tensors[key]).chain(more);
        let values: Vec<_> = ids.map(|&id| self.draft.value(id)).collect();
        let op = Op::new(operator, &values.iter().collect::<Vec<_>>())?;
        for (&key, output) in keys.iter().zip(self.draft.add_node(label, op)) {
            tensors.insert(key, output.id);
        }
        Ok(())
    }

    fn add_gradient_output(
        &mut self,
        name: &str,
        of: ValueId,
        mut id: ValueId,
        sent: Sent,
    ) -> Result<()> {
        if self.draft.outputs.iter().any(|output| output.name == name) {
            return Ok(());
        }
        let dtype = self.draft.tensor(of).kind.dtype;
        if self.draft.tensor(id).kind.dtype != dtype {
            let label = self.label_at(
                of,
                format!("{name}/cast"),
                "Cast",
                Purpose::Update,
                self.update_period(),
            );
            id = self.draft.add(&label, NewAccumulator { dtype, scale: Real(1.0) }, &[id, id])?;
        }
        // Layouts and `explain` find a gradient by its output's name. One tensor may be several
        // gradients, or the seed of the backward pass, and then it is shown by its first name.
        if !self.draft.has_name(name) {
            self.draft.names.insert(name.to_owned(), id);
            if !self.draft.tensor(id).is_streamed() && self.named.insert(id) {
                name.clone_into(&mut self.draft.tensor_mut(id).name);
            }
        }
        let dtype = self.draft.tensor(of).declared;
        self.draft.outputs.push(Output {
            name: name.to_owned(),
            id,
            sent,
            dtype,
            seed: Seed::None,
        });
        Ok(())
    }
}
