//! What becomes of gradients: their means over micro-batches and replicas, and the weights' updates.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::backward::{Gradient, Gradients};
use super::draft::{Draft, NewRow};
use super::network::Network;
use super::node::{Label, Period, Slot};
use super::readers::Homes;
use super::tensor::{Output, Seed};
use super::training::Training;
use crate::error::{Result, ensure};
use crate::names::NEW_PREFIX;
use crate::ops::deployment::{Accumulate, AllReduce, Assign, NewAccumulator, Update};
use crate::ops::{Op, Real, ValueId};
use crate::profile::Note;
use crate::program::Sent;
use crate::tiles::{Phase, Purpose};

/// Adds the outputs `grad:NAME` and `new:W`. A weight is updated as soon as its gradient is whole.
pub(super) fn finish(gradients: Gradients, training: Option<&Training>) -> Result<Network> {
    let Gradients { draft, homes, of_tensors } = gradients;
    let is_batched = draft.batches.axis().is_some();
    let mut trainer = Trainer { draft, homes, is_batched, named: HashSet::new() };

    let mut means = BTreeMap::new();
    for gradient in &of_tensors {
        let is_weight = trainer.draft.tensor(gradient.of).storage.is_permanent();
        if is_batched && is_weight && !gradient.parts.is_empty() {
            means.insert(gradient.of, trainer.own_part_of_mean(gradient)?);
        }
    }
    let statistics = trainer.own_parts_of_statistics()?;
    means.extend(&statistics);
    trainer.sum_over_replicas(&mut means)?;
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
        let mut unreached = training.weights.iter().filter(|weight| !whole.contains_key(weight));
        if let Some(&first) = unreached.next() {
            let first = trainer.draft.tensor(first).name.clone();
            trainer.draft.notes.push(Note::Unreached { count: 1 + unreached.count(), first });
        }
        for &weight in &training.weights {
            trainer.update(weight, whole.get(&weight).copied(), training)?;
        }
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

    /// What one replica adds to the mean of a weight's gradients, lying as the weight does. Each stage
    /// sums its own over the micro-batches, in a wide type, and those sums meet once at the end.
    fn own_part_of_mean(&mut self, gradient: &Gradient) -> Result<ValueId> {
        let mut sums = Vec::new();
        for part in &gradient.parts {
            sums.push(self.sum_over_micro_batches(part.of, part.gradient)?);
        }
        let mut total = sums[0];
        if sums.len() > 1 {
            let name = format!("{}/stages-sum", self.draft.tensor(gradient.of).name);
            let label =
                self.label_at(gradient.of, name, "Accumulate", Purpose::Accumulate, Period::Reduce);
            for &other in &sums[1..] {
                total = self.draft.add(&label, Accumulate { scale: Real(1.0) }, &[total, other])?;
            }
        }
        Ok(total)
    }

    fn sum_over_micro_batches(&mut self, weight: ValueId, gradient: ValueId) -> Result<ValueId> {
        let scale = Real((self.draft.batches.count() as f64).recip());
        let name = self.draft.tensor(weight).name.clone();
        let dtype = self.draft.tensor(weight).kind.dtype;
        let row_name = format!("{name}/accumulate");
        let label =
            self.label_at(weight, row_name, "Accumulate", Purpose::Accumulate, Period::Backward);
        if self.draft.batches.pipeline.is_none() {
            let scaled =
                self.draft.add(&label, NewAccumulator { dtype, scale }, &[weight, gradient])?;
            self.draft.offer_name(scaled, &format!("{name}/gradients"));
            return Ok(scaled);
        }
        let start = Label::new(label.row.clone(), label.slot.during(Period::Setup));
        let zeros =
            self.draft.add(&start, NewAccumulator { dtype: dtype.widened(), scale }, &[weight])?;
        self.draft.offer_name(zeros, &format!("{name}/gradients"));
        self.draft.add(&label, Accumulate { scale }, &[zeros, gradient])
    }

    /// For each running statistic after the last micro-batch, what one replica adds to its mean over all.
    fn own_parts_of_statistics(&mut self) -> Result<BTreeMap<ValueId, ValueId>> {
        let mut parts = BTreeMap::new();
        let replicas = self.draft.batches.replicas();
        if replicas == 1 {
            return Ok(parts);
        }
        // No weight has been updated yet, so these are all the outputs that stay on the tiles.
        for Output { name, id, sent, .. } in self.draft.outputs.clone() {
            if sent == Sent::Never {
                let label = self.label_at(
                    id,
                    format!("{name}/share"),
                    "Accumulate",
                    Purpose::Accumulate,
                    Period::Reduce,
                );
                let dtype = self.draft.tensor(id).kind.dtype.widened();
                let share = NewAccumulator { dtype, scale: Real((replicas as f64).recip()) };
                parts.insert(id, self.draft.add(&label, share, &[id, id])?);
            }
        }
        Ok(parts)
    }

    fn take_mean_of_statistic(&mut self, statistic: ValueId, mean: ValueId) -> Result<()> {
        let name = format!("{}/mean", self.draft.tensor(statistic).name);
        let label = self.label_at(statistic, name, "Assign", Purpose::Update, Period::Update);
        let averaged = self.draft.add(&label, Assign, &[statistic, mean])?;
        for output in self.draft.outputs.iter_mut().filter(|output| output.id == statistic) {
            output.id = averaged;
        }
        Ok(())
    }

    /// One all-reduce takes all the tensors of a type, on every IPU at once.
    fn sum_over_replicas(&mut self, sums: &mut BTreeMap<ValueId, ValueId>) -> Result<()> {
        let draft = &mut self.draft;
        let replicas = draft.batches.replicas();
        if replicas == 1 {
            return Ok(());
        }
        let row = NewRow {
            name: "replicas/all-reduce".to_owned(),
            op_type: "AllReduce",
            phase: Phase::Reduce,
            purpose: Purpose::AllReduce,
            module: "",
        };
        let label = draft.label(row, Slot::default().during(Period::Reduce));
        let mut left: Vec<&mut ValueId> = sums.values_mut().collect();
        while let Some(dtype) = left.first().map(|id| draft.tensor(**id).kind.dtype) {
            let of_one_type: Vec<_> =
                left.extract_if(.., |id| draft.tensor(**id).kind.dtype == dtype).collect();
            let values: Vec<_> = of_one_type.iter().map(|id| draft.value(**id)).collect();
            let op = Op::new(AllReduce { replicas }, &values.iter().collect::<Vec<_>>())?;
            for (id, output) in of_one_type.into_iter().zip(draft.add_node(&label, op)) {
                *id = output.id;
            }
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

    /// A weight that no gradient reaches stays as it is.
    fn update(
        &mut self,
        weight: ValueId,
        gradient: Option<ValueId>,
        training: &Training,
    ) -> Result<()> {
        let own_name = self.draft.tensor(weight).name.clone();
        let name = format!("{NEW_PREFIX}{own_name}");
        ensure!(
            !self.draft.has_name(&name),
            "--train needs the name `{name}`, which the model uses"
        );
        let op_type = training.optimizer.op_type();
        let label = self.label_at(
            weight,
            format!("{own_name}/update"),
            op_type,
            Purpose::Update,
            self.update_period(),
        );
        let draft = &mut self.draft;
        let id = match gradient {
            Some(gradient) => {
                let is_needed_whole =
                    self.is_batched || draft.outputs.iter().any(|output| output.id == gradient);
                let maker = if is_needed_whole { None } else { draft.maker(gradient) };
                let inputs = [&draft.value(weight), &draft.value(gradient)];
                let op = Update::op(
                    training.optimizer,
                    training.rate,
                    inputs,
                    maker.map(|node| &node.op),
                )?;
                draft.add_node(&label, op)[0].id
            }
            None => draft.add_alias(&label, weight)?,
        };
        draft.rename(id, &name);
        let dtype = draft.tensor(weight).declared;
        draft.outputs.push(Output { name, id, sent: Sent::Never, dtype, seed: Seed::None });
        Ok(())
    }
}
