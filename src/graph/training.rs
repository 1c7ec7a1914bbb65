//! What `--train` asks for: an optimiser, the weights to train, and where their state lies.

use super::arena::Arena;
use super::network::Network;
use super::tensor::{Origin, Seed, Source, TensorInfo};
use super::trainable::Learning;
use crate::error::{Result, invalid};
use crate::model::settings::{FloatType, Key, Offload, Settings};
use crate::ops::deployment::{Optimizer, UpdateRule};
use crate::ops::{Real, ValueId};
use crate::profile::Note;
use crate::program::{LEAST_OFFLOADED, Storage};

const LEARNING_RATE: f64 = 0.01;
/// A weight of fewer elements is not shared out among replicas (PopART's default).
const LEAST_SHARDED: usize = 8192;

pub(crate) struct Training {
    pub(super) optimizer: Optimizer,
    rate: f64,
    decay: f64,
    /// In ascending order.
    pub(super) weights: Vec<ValueId>,
    is_sharded: bool,
    has_half_sums: bool,
    offloads_state: bool,
    pub(super) offloads_weights: bool,
}

impl Training {
    /// The rate of a step, if the settings ask for one.
    pub(crate) fn rate(settings: &Settings) -> Option<f64> {
        settings.train.map(|_| settings.learning_rate.unwrap_or(LEARNING_RATE))
    }

    pub(crate) fn decay(settings: &Settings) -> Option<f64> {
        settings.train.map(|optimizer| settings.weight_decay.unwrap_or(optimizer.default_decay()))
    }

    /// Refuses a setting that only training reads, in a run that does not train.
    fn check_unused(settings: &Settings) -> Result<()> {
        let unused = if settings.learning_rate.is_some() {
            Key::LearningRate
        } else if settings.weight_decay.is_some() {
            Key::WeightDecay
        } else if settings.shard_optimizer {
            Key::ShardOptimizer
        } else if settings.offload.contains(&Offload::Optimizer) {
            let error = invalid!("--offload optimizer is for training; add --train adam");
            return Err(settings.blame(Key::Offload, error));
        } else if settings.accumulate.is_some() && settings.grad.is_empty() {
            Key::Accumulate
        } else if !settings.freeze.is_empty() {
            Key::Freeze
        } else if !settings.trainable.is_empty() {
            Key::Trainable
        } else if settings.recompute && settings.grad.is_empty() {
            Key::Recompute
        } else {
            return Ok(());
        };
        let error =
            invalid!("--{} is for training; add --train sgd or --train adam", unused.option());
        Err(settings.blame(unused, error))
    }

    /// `network` is the forward pass.
    pub(crate) fn of(network: &Network, settings: &Settings) -> Result<Option<Self>> {
        let Some((optimizer, rate)) = settings.train.zip(Self::rate(settings)) else {
            return Self::check_unused(settings).map(|()| None);
        };
        if !(rate >= 0.0 && rate.is_finite()) {
            let error = invalid!("the learning rate must be a number from 0 up, not {rate}");
            return Err(settings.blame(Key::LearningRate, error));
        }
        let decay = Self::decay(settings).unwrap_or_default();
        if !(decay >= 0.0 && decay.is_finite()) {
            let error = invalid!("the weight decay must be a number from 0 up, not {decay}");
            return Err(settings.blame(Key::WeightDecay, error));
        }
        let offloads_state = settings.offload.contains(&Offload::Optimizer);
        if offloads_state && optimizer.states().is_empty() {
            let error =
                invalid!("--offload optimizer has nothing to move, since `sgd` keeps no state");
            return Err(settings.blame(Key::Offload, error));
        }
        let is_trained =
            |&id: &ValueId| network.tensor(id).is_live && network.tensor(id).is_trained();
        let weights: Vec<_> = network.ids().filter(is_trained).collect();
        let refuse = |cause: &str| Err(settings.blame(Key::Train, invalid!("{cause}")));
        if !network
            .outputs
            .iter()
            .any(|output| output.dtype.is_float() && output.seed != Seed::None)
        {
            return refuse(
                "--train needs a floating-point output, as the loss is their sum; name one with --output",
            );
        }
        if weights.is_empty() {
            return refuse(
                "--train finds no weight to train. It takes the floating-point initializers of rank 1 or \
                 more that are not frozen, and in a scenario the inputs with `weight = true`; name \
                 others with --trainable",
            );
        }
        Ok(Some(Self {
            optimizer,
            rate,
            decay,
            weights,
            is_sharded: settings.shard_optimizer,
            has_half_sums: settings.accumulate == Some(FloatType::F16),
            offloads_state,
            offloads_weights: settings.offload.contains(&Offload::Weights),
        }))
    }

    /// Whether each replica updates only its own piece of a tensor.
    pub(super) fn shards(&self, network: &Arena, id: ValueId) -> bool {
        self.is_sharded
            && network.batches.replicas() > 1
            && network.tensor(id).kind.len() >= LEAST_SHARDED
            && self.weights.binary_search(&id).is_ok()
    }

    pub(super) fn rule(&self, network: &Arena, weight: ValueId) -> UpdateRule {
        let is_remote = self.offloads_state && network.tensor(weight).kind.len() >= LEAST_OFFLOADED;
        UpdateRule {
            optimizer: self.optimizer,
            rate: Real(self.rate),
            decay: Real(self.decay),
            is_sharded: self.shards(network, weight),
            storage: if is_remote { Storage::Remote } else { Storage::State },
        }
    }

    /// The bytes that a tensor's accumulator and its optimiser's state always take on the tiles.
    pub(crate) fn bytes_beside(&self, network: &Network, id: ValueId) -> u64 {
        if self.weights.binary_search(&id).is_err() {
            return 0;
        }
        let weight = network.tensor(id);
        let wide = weight.kind.len() as u64 * weight.kind.dtype.widened().tile_bytes() as u64;
        let rule = self.rule(network, id);
        let state = match rule.storage {
            Storage::Remote => 0,
            _ => self.optimizer.states().len() as u64 * wide,
        };
        let sharers = if rule.is_sharded { network.batches.replicas() as u64 } else { 1 };
        let sum = if self.has_half_sums { weight.bytes() } else { wide };
        state / sharers + network.batches.pipeline.map_or(0, |_| sum)
    }

    /// What a user may not expect of a training step of this forward pass.
    pub(super) fn notes(&self, network: &Network) -> Vec<Note> {
        let could_be_a_weight = |tensor: &&TensorInfo| {
            let is_constant = matches!(tensor.source, Source::Weight(_) | Source::Literal(_))
                && tensor.origin != Origin::Added
                && tensor.kind.len() > 1;
            tensor.is_live
                && tensor.kind.dtype.is_float()
                && tensor.learning == Learning::Passed
                && (tensor.is_parameter || is_constant)
        };
        let passed: Vec<_> = network.tensors.iter().filter(could_be_a_weight).collect();
        let mut notes = Vec::new();
        if let Some(largest) = passed.iter().rev().max_by_key(|tensor| tensor.kind.len()) {
            notes.push(Note::Untrained { count: passed.len(), largest: largest.name.clone() });
        }
        if network.batches.in_an_iteration() > 1 {
            notes.push(Note::AveragedGradients);
        }
        let rules = || self.weights.iter().map(|&weight| self.rule(network, weight));
        if self.is_sharded && !rules().any(|rule| rule.is_sharded) {
            notes.push(Note::NothingSharded { least: LEAST_SHARDED });
        }
        if self.offloads_state && rules().all(|rule| rule.storage != Storage::Remote) {
            notes.push(Note::NothingOffloaded { least: LEAST_OFFLOADED });
        }
        notes
    }
}
