//! `--precision f16`. The model is read twice: first as it is written, for its declared types and for
//! the values that are worked out at load, and then with f16 for f32.

use std::collections::{HashMap, HashSet};

use half::f16;

use super::network::{Network, Source, TensorInfo};
use crate::model::weights::Weights;
use crate::profile::Note;
use crate::tensor::{Array, DType, TensorType};

/// Values that were worked out at load, by how many nodes had been read and by the tensor's name.
pub(super) type Folds = HashMap<(usize, String), Array>;

pub(super) enum Reading<'a> {
    AsWritten,
    Recording(&'a mut Folds),
    Halving(&'a Folds),
}

impl TensorInfo {
    /// Makes an f32 input, weight or literal an f16 one.
    pub(super) fn halve(&mut self) {
        if self.kind.dtype != DType::F32 {
            return;
        }
        self.written = match &mut self.source {
            Source::Node(_) => return,
            Source::Input(None) => None,
            Source::Input(Some(values)) | Source::Literal(values) => {
                Some(Weights::Held(std::mem::replace(values, halved(values))))
            }
            Source::Weight(values) => {
                let kind = TensorType::new(DType::F16, &*values.kind().shape);
                let half = Weights::derived(kind, vec![values.clone()], |_, of| Ok(halved(of[0])));
                Some(std::mem::replace(values, half))
            }
        };
        self.kind.dtype = DType::F16;
    }
}

fn is_beyond_half(value: f32) -> bool {
    value.is_finite() && value.abs() > f16::MAX.to_f32()
}

/// Infinities stay infinite.
fn halved(values: &Array) -> Array {
    let mut numbers = values.numbers::<f32>();
    for number in numbers.iter_mut().filter(|number| is_beyond_half(**number)) {
        *number = f16::MAX.to_f32().copysign(*number);
    }
    Array::from_numbers(DType::F16, values.shape(), &numbers).expect("it keeps its shape")
}

fn clamping_note(tensor: &TensorInfo, values: &Array) -> Option<Note> {
    let mut numbers = values.bytes().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    let is_flushed = |number: f32| number != 0.0 && half::f16::from_f32(number).to_f32() == 0.0;
    if tensor.kind.len() == 1 && numbers.clone().any(is_flushed) {
        return Some(Note::Flushed(tensor.name.clone()));
    }
    numbers.any(is_beyond_half).then(|| Note::Clamped(tensor.name.clone()))
}

/// Notes what was clamped, and which results `declared` has as f32.
pub(super) fn finish(network: &mut Network, declared: &Network, gradients: &[String]) {
    network.mark_live();
    for tensor in network.tensors.iter().filter(|tensor| tensor.is_live) {
        if let Some(values) = tensor.written.as_ref().and_then(Weights::inline) {
            let note = clamping_note(tensor, values).filter(|it| !network.notes.contains(it));
            network.notes.extend(note);
        }
    }
    let outputs = declared.outputs.iter().map(|(name, id)| (name.clone(), *id));
    let gradients = gradients
        .iter()
        .filter_map(|name| Some((format!("grad:{name}"), *declared.ids.get(name)?)));
    let weights = declared.ids().filter(|&id| declared.tensor(id).is_parameter);
    let updated = weights.map(|id| (format!("new:{}", declared.tensor(id).name), id));
    let all = outputs.chain(gradients).chain(updated);
    network.saved_as_f32 =
        all.filter(|it| declared.tensor(it.1).kind.dtype == DType::F32).map(|it| it.0).collect();
}

impl Network {
    /// For weights that are folded or in files of their own, whose range is known only once a run has
    /// read them.
    pub(crate) fn notes_on_read_weights(&self) -> impl Iterator<Item = Note> {
        self.tensors.iter().filter_map(|tensor| {
            let values = match tensor.written.as_ref()? {
                folded @ Weights::Derived(_) if tensor.is_live => folded.read().ok(),
                stored => stored.read_so_far(),
            };
            clamping_note(tensor, values?)
        })
    }

    /// Takes back the notes on tensors whose f16 values nothing reads any longer.
    pub(super) fn forget_unread_halves(&mut self) {
        self.mark_live();
        let unread = self.tensors.iter_mut().filter(|tensor| !tensor.is_live);
        let names: HashSet<&String> =
            unread.filter_map(|tensor| tensor.written.take().map(|_| &tensor.name)).collect();
        self.notes.retain(
            |note| !matches!(note, Note::Clamped(name) | Note::Flushed(name) if names.contains(name)),
        );
    }
}
