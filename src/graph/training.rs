//! What `--train` asks for: an optimiser, a rate, and the weights to train.

use super::network::Network;
use super::tensor::{Origin, Seed, Source, TensorInfo};
use super::trainable::Learning;
use crate::error::{Result, invalid};
use crate::model::settings::{Key, Settings};
use crate::ops::ValueId;
use crate::ops::deployment::Optimizer;
use crate::profile::Note;

const LEARNING_RATE: f64 = 0.01;

pub(crate) struct Training {
    pub(crate) optimizer: Optimizer,
    pub(crate) rate: f64,
    pub(crate) weights: Vec<ValueId>,
}

impl Training {
    /// The rate of a step, if the settings ask for one.
    pub(crate) fn rate(settings: &Settings) -> Option<f64> {
        settings.train.map(|_| settings.learning_rate.unwrap_or(LEARNING_RATE))
    }

    /// Refuses a setting that only training reads, in a run that does not train.
    fn check_unused(settings: &Settings) -> Result<()> {
        let unused = if settings.learning_rate.is_some() {
            Key::LearningRate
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
        Ok(Some(Self { optimizer, rate, weights }))
    }

    /// What a user may not expect of a training step of this forward pass.
    pub(super) fn notes(network: &Network) -> Vec<Note> {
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
        if network.batches.count() > 1 {
            notes.push(Note::AveragedGradients);
        }
        notes
    }
}
