//! Adding each weight's update.

use std::collections::{BTreeMap, HashMap};

use super::Trainer;
use crate::error::{Result, ensure};
use crate::graph::draft::NewRow;
use crate::graph::node::Period;
use crate::graph::tensor::{Output, Seed};
use crate::graph::training::Training;
use crate::names::NEW_PREFIX;
use crate::ops::deployment::{AllGather, Corrections, Update};
use crate::ops::{Op, Value, ValueId};
use crate::profile::Note;
use crate::program::Sent;
use crate::tensor::TileRange;
use crate::tiles::{Phase, Purpose};

/// Adam's corrections, for each scope that has weights.
type KnownCorrections = HashMap<Option<TileRange>, Vec<Value>>;

impl Trainer {
    /// `gradients` has each weight's. A weight that no gradient reaches stays as it is.
    pub(super) fn update_all(
        &mut self,
        training: &Training,
        gradients: &HashMap<ValueId, ValueId>,
    ) -> Result<()> {
        let mut unreached =
            training.weights.iter().filter(|weight| !gradients.contains_key(weight));
        if let Some(&first) = unreached.next() {
            let first = self.draft.tensor(first).name.clone();
            self.draft.notes.push(Note::Unreached { count: 1 + unreached.count(), first });
        }
        let mut corrections = KnownCorrections::new();
        let mut updated = BTreeMap::new();
        let mut in_pieces = BTreeMap::new();
        for &weight in &training.weights {
            let gradient = gradients.get(&weight).copied();
            let new = self.update(weight, gradient, training, &mut corrections)?;
            if gradient.is_some() && training.shards(&self.draft, weight) {
                in_pieces.insert(weight, new);
            } else {
                updated.insert(weight, new);
            }
            // Each offloaded weight then leaves the tiles before the next one comes.
            if training.offloads_weights {
                updated.extend(self.all_gather(std::mem::take(&mut in_pieces))?);
            }
        }
        updated.extend(self.all_gather(in_pieces)?);
        for (weight, id) in updated {
            let name = format!("{NEW_PREFIX}{}", self.draft.tensor(weight).name);
            ensure!(
                !self.draft.has_name(&name),
                "--train needs the name `{name}`, which the model uses"
            );
            self.draft.rename(id, &name);
            let dtype = self.draft.tensor(weight).declared;
            self.draft.outputs.push(Output {
                name,
                id,
                sent: Sent::Never,
                dtype,
                seed: Seed::None,
            });
        }
        Ok(())
    }

    fn update(
        &mut self,
        weight: ValueId,
        gradient: Option<ValueId>,
        training: &Training,
        corrections: &mut KnownCorrections,
    ) -> Result<ValueId> {
        let name = format!("{}/update", self.draft.tensor(weight).name);
        let op_type = training.optimizer.op_type();
        let label = self.label_at(weight, name, op_type, Purpose::Update, self.update_period());
        let Some(gradient) = gradient else { return self.draft.add_alias(&label, weight) };
        let mut inputs = vec![self.draft.value(weight), self.draft.value(gradient)];
        if training.optimizer.has_moments() {
            inputs.extend(self.corrections_beside(weight, op_type, corrections)?);
        }
        let draft = &mut self.draft;
        let is_needed_whole =
            self.is_batched || draft.outputs.iter().any(|output| output.id == gradient);
        let maker = if is_needed_whole { None } else { draft.maker(gradient) };
        let op = Update::op(training.rule(draft, weight), &inputs, maker.map(|node| &node.op))?;
        Ok(draft.add_node(&label, op)[0].id)
    }

    fn corrections_beside(
        &mut self,
        weight: ValueId,
        op_type: &str,
        known: &mut KnownCorrections,
    ) -> Result<Vec<Value>> {
        let slot = self.homes.slot(weight).during(Period::Setup);
        if let Some(corrections) = known.get(&slot.tiles) {
            return Ok(corrections.clone());
        }
        let name = "optimizer/count".to_owned();
        let module = self.homes.module(weight);
        let row = NewRow { name, op_type, phase: Phase::Setup, purpose: Purpose::Update, module };
        let label = self.draft.label(row, slot);
        let corrections = self.draft.add_node(&label, Op::new(Corrections, &[])?);
        known.insert(slot.tiles, corrections.clone());
        Ok(corrections)
    }

    /// From each weight's tensor in which only the replica's own piece is new, to one that is all new.
    fn all_gather(
        &mut self,
        mut weights: BTreeMap<ValueId, ValueId>,
    ) -> Result<BTreeMap<ValueId, ValueId>> {
        if !weights.is_empty() {
            let label = self.collective_label("all-gather", "AllGather", Period::Update);
            for keys in self.by_type(&weights) {
                self.in_place(&label, AllGather, &mut weights, &keys, &[])?;
            }
        }
        Ok(weights)
    }
}
