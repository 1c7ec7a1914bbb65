//! The `[inputs.NAME]` tables.

use std::collections::HashMap;

use super::values;
use crate::error::Result;
use crate::model::arrays;
use crate::model::graph::{Dim, Graph, Input};
use crate::model::settings::{Given, Settings};
use crate::names::GRADIENT_PREFIX;
use crate::names::suggest;
use crate::tensor::DType;
use crate::toml_file::{Item, TomlTable};

const KEYS: [&str; 5] = ["dtype", "shape", "weight", "file", "values"];

pub(super) fn declared(item: Item) -> Result<Input> {
    let table = item.table()?;
    table.allow_only(&KEYS)?;
    let dtype = table.require("dtype")?.parsed()?;
    let sizes = table.require("shape")?.elements()?.enumerate();
    let shape = sizes.map(|(axis, size)| dim(size, item.key, axis)).collect::<Result<_>>()?;
    let is_weight = table.get("weight").map_or(Ok(false), Item::flag)?;
    Ok(Input { name: item.key.to_owned(), dtype, shape: Some(shape), is_weight })
}

fn dim(item: Item, input: &str, axis: usize) -> Result<Dim> {
    match (item.value.as_str(), item.as_integer()) {
        (Some(""), _) => Err(item.bad_value("a dimension's name cannot be empty")),
        (Some(name), _) => Ok(Dim::named(name, input, axis)),
        (None, Some(size)) => Ok(Dim::Fixed(size)),
        (None, None) => Err(item.expected("a size from 0 or a dimension's name")),
    }
}

/// Marks the inputs of a `model` that are weights.
pub(super) fn mark_weights(root: &TomlTable, graph: &mut Graph) -> Result<()> {
    for item in root.section("inputs")? {
        let input = graph.inputs.iter_mut().find(|input| input.name == item.key);
        if let (Some(input), Some(flag)) = (input, item.table()?.get("weight")) {
            input.is_weight = flag.flag()?;
        }
    }
    Ok(())
}

/// Reads each input's `file` or `values`.
pub(super) fn apply_values(root: &TomlTable, graph: &Graph, settings: &mut Settings) -> Result<()> {
    let has_model = root.get("model").is_some();
    let inputs: HashMap<&str, &Input> =
        graph.inputs.iter().map(|input| (input.name.as_str(), input)).collect();
    for item in root.section("inputs")? {
        let name = item.key;
        let table = item.table()?;
        table.allow_only(&KEYS)?;
        let (dtype, shape) = match inputs.get(name) {
            Some(input) => (input.dtype, input.shape.as_deref()),
            // Its type is not known before lowering, and the widest loses nothing.
            None if name.starts_with(GRADIENT_PREFIX) => (DType::F64, None),
            None => {
                let hint = suggest(name, graph.inputs.iter().map(|input| input.name.as_str()));
                return Err(item.error(format_args!("the model has no input `{name}`; {hint}")));
            }
        };
        if has_model && let Some(declaration) = table.get("dtype").or(table.get("shape")) {
            return Err(declaration.bad_value("it comes from the model; give `file` or `values`"));
        }
        let given = match (table.get("file"), table.get("values")) {
            (Some(_), Some(_)) => return Err(item.bad_value("give `file` or `values`, not both")),
            (Some(file), None) => {
                let path = file.path()?;
                let array = arrays::read(&path).map_err(|error| file.blame(error))?;
                Given { array, file: Some(path) }
            }
            (None, Some(values)) => {
                let read =
                    |shape: Option<&[Dim]>| values::array(values, dtype, shape, &settings.dims);

                let array = match (read(shape), shape) {
                    (Err(_), Some(own)) if settings.is_batched() => {
                        // The values may have an axis of micro-batches, whose length is checked when
                        // the model runs.
                        let batched = [&[Dim::Named("micro-batches".to_owned())], own].concat();
                        read(Some(&batched))?
                    }
                    (array, _) => array?,
                };
                Given { array, file: None }
            }
            (None, None) if has_model && table.get("weight").is_none() => {
                return Err(item.bad_value("give `file` or `values`"));
            }
            (None, None) => continue,
        };
        settings.values.insert(name.to_owned(), given);
    }
    Ok(())
}
