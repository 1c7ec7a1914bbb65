//! Fitting given values to the inputs.

use std::collections::{BTreeMap, HashSet};

use super::arena::Arena;
use super::tensor::{Origin, Source};
use crate::error::{Error, Result, invalid};
use crate::model::graph::{Dim, Graph, Input};
use crate::model::settings::{Given, Settings};
use crate::model::weights::Weights;
use crate::names::{GRADIENT_PREFIX, LABEL_PREFIX, matched_by_star, suggest};
use crate::profile::Note;
use crate::program::Batches;
use crate::tensor::shape::checked_len;
use crate::tensor::{Array, DType, TensorType};

/// Refuses values for anything but an input or a weight. Until the backward pass has made its
/// `seeds` and labels, any name that could be one passes.
pub(super) fn check_names(
    graph: &Graph,
    settings: &Settings,
    seeds: Option<&[&str]>,
) -> Result<()> {
    let inputs = || {
        graph.inputs.iter().map(|input| &*input.name).chain(seeds.into_iter().flatten().copied())
    };
    let known: HashSet<&str> =
        inputs().chain(graph.weights.iter().map(|weight| &*weight.name)).collect();
    let is_stray = |name: &str| {
        let could_be_added = name.starts_with(GRADIENT_PREFIX) || name.starts_with(LABEL_PREFIX);
        !known.contains(name) && (seeds.is_some() || !could_be_added)
    };
    let Some((name, given)) = settings.values.iter().find(|(name, _)| is_stray(name)) else {
        return Ok(());
    };
    Err(in_file(given, format!("there is no input `{name}`; {}", suggest(name, inputs()))))
}

/// State is given only for the first iteration.
pub(super) fn batches_of(input: &str, batches: Batches, settings: &Settings) -> Batches {
    let is_state = settings.state.keys().any(|pattern| matched_by_star(pattern, input).is_some());
    if is_state { Batches { iterations: None, ..batches } } else { batches }
}

/// Gives the shape of one micro-batch of an input's values.
pub(super) fn shape_of_one<'a>(
    given: &'a Given,
    input: &Input,
    batches: Batches,
) -> Result<&'a [usize]> {
    let axis = if input.is_weight { None } else { batches.axis() };
    match (axis, given.array.shape()) {
        (None, shape) => Ok(shape),
        (Some(count), [first, rest @ ..])
            if *first == count
                && input.shape.as_ref().is_none_or(|shape| shape.len() == rest.len()) =>
        {
            Ok(rest)
        }
        (Some(count), _) => Err(blame(
            given,
            &input.name,
            format!("it is {}, {}", given.array.kind(), needs_axis(count)),
        )),
    }
}

fn needs_axis(count: usize) -> String {
    format!(
        "and --pipeline, --replicas and --iterations need a new first axis of {count}, for all the micro-batches"
    )
}

pub(super) fn blame(given: &Given, name: &str, cause: String) -> Error {
    in_file(given, format!("the array for `{name}` does not fit: {cause}"))
}

fn in_file(given: &Given, cause: String) -> Error {
    match &given.file {
        Some(file) => Error::malformed(file.as_path(), cause),
        None => Error::invalid(cause),
    }
}

pub(super) fn input_type(
    input: &Input,
    given: Option<&Given>,
    dims: &BTreeMap<String, usize>,
    batches: Batches,
) -> Result<TensorType> {
    let name = &input.name;
    let size = |dim: &Dim| match (dim, given) {
        (&Dim::Fixed(size), _) => Ok(size),
        (Dim::Named(dim), _) if dims.contains_key(dim) => Ok(dims[dim]),
        (_, Some(given)) => {
            let rank = input.shape.as_ref().map_or(0, Vec::len);
            Err(blame(given, name, format!("it is {}, not of {rank} axes", given.array.kind())))
        }
        (Dim::Named(dim), None) => Err(invalid!("the dimension `{dim}` has no size")),
    };
    let shape: Vec<usize> = match (&input.shape, given) {
        (Some(shape), _) => shape.iter().map(size).collect::<Result<_>>()?,
        (None, Some(given)) => shape_of_one(given, input, batches)?.to_vec(),
        (None, None) => {
            return Err(invalid!("input `{name}` has no declared shape; give its values"));
        }
    };
    checked_len(&shape).map_err(|error| error.about(format_args!("input `{name}`")))?;
    Ok(TensorType::new(input.dtype, shape))
}

/// Fits the given values to the inputs and weights from tensor `first` on.
pub(super) fn give_values(network: &mut Arena, settings: &Settings, first: usize) -> Result<()> {
    for tensor in &mut network.tensors[first..] {
        let Some(given) = settings.values.get(&tensor.name) else { continue };
        let batches = batches_of(&tensor.name, network.batches, settings);
        let axis = if tensor.is_streamed() { batches.axis() } else { None };
        let kind =
            TensorType::new(tensor.kind.dtype, [axis.as_slice(), &tensor.kind.shape].concat());
        let mut fitted = || fit(given, &tensor.name, &kind, &mut network.notes);
        match &mut tensor.source {
            Source::Input(values) => *values = Some(fitted()?),
            Source::Weight(values) => *values = Weights::Held(fitted()?),
            _ => {}
        }
    }
    Ok(())
}

/// Does what [`give_values`] does, for the inputs that the backward pass has added.
pub(super) fn give_seeds(
    network: &mut Arena,
    graph: &Graph,
    settings: &Settings,
    first: usize,
) -> Result<()> {
    give_values(network, settings, first)?;
    let seeds = network
        .tensors
        .iter()
        .filter(|tensor| tensor.is_streamed() && tensor.origin == Origin::Added);
    check_names(graph, settings, Some(&seeds.map(|seed| &*seed.name).collect::<Vec<_>>()))
}

/// Gives the values in the tensor's own type. Floats convert to floats and integers to integers, with a
/// note.
fn fit(given: &Given, name: &str, kind: &TensorType, notes: &mut Vec<Note>) -> Result<Array> {
    let array = &given.array;
    let from = given.array.dtype();
    let to = kind.dtype;
    let class = |dtype: DType| (dtype.has_fractions(), dtype.is_integer());
    if array.shape() != kind.shape || class(from) != class(to) {
        return Err(blame(given, name, format!("it is {}, not {kind}", array.kind())));
    }
    if from == to {
        return Ok(array.clone());
    }
    let converted = array.cast(to);
    let is_lost = |(before, after): &(f64, f64)| {
        if to.has_fractions() { before.is_finite() && !after.is_finite() } else { before != after }
    };
    if let Some((value, _)) =
        array.numbers::<f64>().into_iter().zip(converted.numbers::<f64>()).find(is_lost)
    {
        let value = if from.has_fractions() { format!("{value:e}") } else { value.to_string() };
        return Err(blame(given, name, format!("it holds {value}, which is beyond {to}")));
    }
    notes.push(Note::Converted { name: name.to_owned(), from, to });
    Ok(converted)
}
