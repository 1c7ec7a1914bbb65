//! `--precision f16`: from the network in its declared types to one with f16 for f32, but on its islands.
//!
//! What an op expands into depends on its types, since a norm in f16 widens its sums. So the pass expands
//! each node again. It takes every shape, index and literal from the declared network, where it is exact.

use std::collections::HashMap;

use half::f16;

use super::infer;
use super::islands::{Islands, is_beyond_half};
use super::network::Network;
use super::tensor::{Origin, Source, TensorInfo};
use crate::error::Result;
use crate::model::graph::Graph;
use crate::model::settings::{FloatType, Settings};
use crate::model::weights::Weights;
use crate::profile::Note;
use crate::tensor::{Array, DType, TensorType};
use crate::tiles::Target;

pub(super) fn pass(
    declared: Network,
    graph: &Graph,
    settings: &Settings,
    target: &Target,
) -> Result<Network> {
    if settings.precision != Some(FloatType::F16) {
        return Ok(declared);
    }
    let in_file = declared.tensors.iter().filter(|tensor| tensor.origin != Origin::Added);
    let narrowing = Narrowing {
        network: &declared,
        declared: in_file.map(|tensor| (tensor.origin, tensor)).collect(),
        islands: Islands::of(graph, &declared),
    };
    infer::read(graph, settings, target, Some(&narrowing))
        .map_err(|error| error.about("with --precision f16"))
}

/// What the declared network knows of the file's tensors.
pub(super) struct Narrowing<'a> {
    network: &'a Network,
    declared: HashMap<Origin, &'a TensorInfo>,
    pub(super) islands: Islands<'a>,
}

impl Narrowing<'_> {
    pub(super) fn declared_type_of(&self, name: &str) -> Option<DType> {
        Some(self.network.tensor(*self.network.names.get(name)?).kind.dtype)
    }

    pub(super) fn declared_type(&self, origin: Origin) -> Option<DType> {
        Some(self.declared.get(&origin)?.kind.dtype)
    }

    pub(super) fn literal(&self, origin: Origin) -> Option<&Array> {
        let Source::Literal(values) = &self.declared.get(&origin)?.source else { return None };
        Some(values)
    }

    pub(super) fn folded(&self, origin: Origin) -> Option<&Array> {
        self.declared.get(&origin)?.folded.as_ref()
    }
}

impl TensorInfo {
    /// Makes an f32 input, weight or literal an f16 one.
    pub(super) fn narrow(&mut self) {
        if self.kind.dtype != DType::F32 {
            return;
        }
        self.written = match &mut self.source {
            Source::Seed(_) | Source::Position(_) | Source::Node(_) | Source::Pruned => return,
            Source::Input(None) => None,
            Source::Input(Some(values)) | Source::Literal(values) => {
                Some(Weights::Held(std::mem::replace(values, narrowed(values))))
            }
            Source::Weight(values) => {
                let kind = TensorType::new(DType::F16, &*values.kind().shape);
                let half =
                    Weights::derived(kind, vec![values.clone()], |_, of| Ok(narrowed(of[0])));
                Some(std::mem::replace(values, half))
            }
        };
        self.kind.dtype = DType::F16;
    }

    /// What narrowing did to these values of it, if that is worth a note.
    fn narrowing_note(&self, written: &Array) -> Option<Note> {
        let mut numbers =
            written.bytes().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        numbers.any(is_beyond_half).then(|| Note::Clamped(self.name.clone()))
    }
}

/// Infinities stay infinite, and finite values finite.
fn narrowed(values: &Array) -> Array {
    let mut numbers = values.numbers::<f32>();
    for number in numbers.iter_mut().filter(|number| is_beyond_half(**number)) {
        *number = f16::MAX.to_f32().copysign(*number);
    }
    Array::from_numbers(DType::F16, values.shape(), &numbers).expect("it keeps its shape")
}

impl Network {
    /// The notes on narrowed values that the model's own file holds.
    pub(super) fn narrowing_notes(&self) -> impl Iterator<Item = Note> {
        self.notes_on_narrowed(Weights::inline)
    }

    /// The same for weights that are folded or in files of their own, once a run has read them.
    pub(crate) fn narrowing_notes_after_run(&self) -> impl Iterator<Item = Note> {
        self.notes_on_narrowed(|written| match written {
            Weights::Derived(_) => written.read().ok(),
            _ => written.read_so_far(),
        })
    }

    fn notes_on_narrowed(
        &self,
        values_of: fn(&Weights) -> Option<&Array>,
    ) -> impl Iterator<Item = Note> {
        let live = self.tensors.iter().filter(|tensor| tensor.is_live);
        live.filter_map(move |tensor| tensor.narrowing_note(values_of(tensor.written.as_ref()?)?))
    }
}
