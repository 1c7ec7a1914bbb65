//! Averaging gradients and running statistics over micro-batches and replicas.

use std::collections::BTreeMap;

use super::Trainer;
use crate::error::Result;
use crate::graph::backward::{Gradient, Part};
use crate::graph::node::{Label, Period};
use crate::graph::tensor::Output;
use crate::model::settings::Settings;
use crate::ops::deployment::{Accumulate, AllReduce, Assign, Join, NewAccumulator, ReduceScatter};
use crate::ops::{Real, ValueId};
use crate::profile::Note;
use crate::program::Sent;
use crate::tensor::DType;
use crate::tiles::Purpose;

impl Trainer {
    /// What one replica adds to the mean of a weight's gradients, lying as the weight does. Each IPU sums
    /// its own over the micro-batches, and those sums meet once at the end.
    pub(super) fn own_part_of_mean(&mut self, gradient: &Gradient) -> Result<ValueId> {
        let mut by_ipu: Vec<Vec<&Part>> = Vec::new();
        for part in &gradient.parts {
            let ipu_of = |part: &Part| self.draft.stages.get(self.homes.slot(part.of).stage);
            match by_ipu.iter_mut().find(|others| ipu_of(others[0]) == ipu_of(part)) {
                Some(others) => others.push(part),
                None => by_ipu.push(vec![part]),
            }
        }
        let mut total = self.sum_over_micro_batches(&by_ipu[0])?;
        if by_ipu.len() > 1 {
            let name = format!("{}/stages-sum", self.draft.tensor(gradient.of).name);
            let label =
                self.label_at(gradient.of, name, "Accumulate", Purpose::Accumulate, Period::Reduce);
            for parts in &by_ipu[1..] {
                let other = self.sum_over_micro_batches(parts)?;
                let op = Accumulate::op(1.0, [total, other].map(|id| self.draft.value(id)), None)?;
                total = self.draft.add_node(&label, op)[0].id;
            }
        }
        Ok(total)
    }

    /// The stages of one IPU that read a weight all add to one accumulator.
    fn sum_over_micro_batches(&mut self, parts: &[&Part]) -> Result<ValueId> {
        let weight = parts[0].of;
        let scale = (self.draft.batches.in_an_iteration() as f64).recip();
        let name = format!("{}/gradients", self.draft.tensor(weight).name);
        let own_type = self.draft.tensor(weight).kind.dtype;
        let is_narrow = self.has_half_sums && own_type == DType::F16;
        let dtype = if is_narrow { own_type } else { own_type.widened() };
        let new = NewAccumulator { dtype, scale: Real(scale) };
        let labels: Vec<_> = parts.iter().map(|part| self.accumulation_label(part.of)).collect();
        if self.draft.batches.pipeline.is_none() {
            let scaled = self.draft.add(&labels[0], new, &[weight, parts[0].gradient])?;
            self.draft.offer_name(scaled, &name);
            return Ok(scaled);
        }
        let during = |period| Label::new(labels[0].row.clone(), labels[0].slot.during(period));
        let zeros = self.draft.add(&during(Period::Setup), new, &[weight])?;
        self.draft.offer_name(zeros, &name);
        let mut sums = vec![zeros];
        for (part, label) in parts.iter().zip(&labels) {
            let inputs = [zeros, part.gradient].map(|id| self.draft.value(id));
            let maker = self.draft.maker(part.gradient).map(|node| &node.op);
            let op = Accumulate::op(scale, inputs, maker)?;
            sums.push(self.draft.add_node(label, op)[0].id);
        }
        match sums[..] {
            [_, only] => Ok(only),
            _ => self.draft.add(&during(Period::Reduce), Join, &sums),
        }
    }

    fn accumulation_label(&mut self, weight: ValueId) -> Label {
        let name = format!("{}/accumulate", self.draft.tensor(weight).name);
        self.label_at(weight, name, "Accumulate", Purpose::Accumulate, Period::Backward)
    }

    pub(super) fn note_idle_accumulation<'a>(
        &mut self,
        settings: &Settings,
        mut averaged: impl Iterator<Item = &'a ValueId>,
    ) {
        let is_half = |&weight: &ValueId| self.draft.tensor(weight).kind.dtype == DType::F16;
        if settings.accumulate.is_some() && !averaged.any(is_half) {
            self.draft.notes.push(Note::UnusedAccumulate);
        }
    }

    /// For each running statistic after the last micro-batch, what one replica adds to its mean over all.
    pub(super) fn own_parts_of_statistics(&mut self) -> Result<BTreeMap<ValueId, ValueId>> {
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

    pub(super) fn take_mean_of_statistic(
        &mut self,
        statistic: ValueId,
        mean: ValueId,
    ) -> Result<()> {
        let name = format!("{}/mean", self.draft.tensor(statistic).name);
        let label = self.label_at(statistic, name, "Assign", Purpose::Update, Period::Update);
        let averaged = self.draft.add(&label, Assign, &[statistic, mean])?;
        for output in self.draft.outputs.iter_mut().filter(|output| output.id == statistic) {
            output.id = averaged;
        }
        Ok(())
    }

    /// One all-reduce takes all the tensors of a type, on every IPU at once.
    pub(super) fn all_reduce(&mut self, sums: &mut BTreeMap<ValueId, ValueId>) -> Result<()> {
        if self.draft.batches.replicas() == 1 || sums.is_empty() {
            return Ok(());
        }
        let label = self.collective_label("all-reduce", "AllReduce", Period::Reduce);
        for keys in self.by_type(sums) {
            self.in_place(&label, AllReduce, sums, &keys, &[])?;
        }
        Ok(())
    }

    /// `sums` has the gradient of each weight whose update is sharded.
    pub(super) fn reduce_scatter(&mut self, sums: &mut BTreeMap<ValueId, ValueId>) -> Result<()> {
        if sums.is_empty() {
            return Ok(());
        }
        let label = self.collective_label("reduce-scatter", "ReduceScatter", Period::Reduce);
        for weights in self.by_type(sums) {
            self.in_place(&label, ReduceScatter, sums, &weights, &weights)?;
        }
        Ok(())
    }
}
