//! Writes settings as a scenario that reproduces them.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use toml::Value;

use super::format::{FORMAT, MAX_DEPTH};
use crate::error::{Error, Result, invalid, limit};
use crate::files::{has_extension, is_same_file, write_whole};
use crate::model::deployment::Deployment;
use crate::model::graph::Graph;
use crate::model::numerics::Numerics;
use crate::model::paths::{real_folder_of, relative};
use crate::model::settings::{Settings, TargetChoice};
use crate::tensor::{Array, DType, Rule};
use crate::toml_file;

/// Keeps the text well within the size that can be read back.
const MAX_INLINE_VALUES: usize = 1 << 20;

#[derive(Serialize)]
struct Scenario<'a> {
    format: usize,
    model: String,
    target: Option<String>,
    tiles: Option<usize>,
    ipus: Option<usize>,
    memory_share: Option<f64>,
    // These two, and the flags, are written even as defaults, which may override the model's own.
    seed: u64,
    grad: &'a [String],
    outputs: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    place: Vec<String>,
    #[serde(flatten)]
    deployment: &'a Deployment,
    #[serde(flatten)]
    numerics: &'a Numerics,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    dims: &'a BTreeMap<String, usize>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    layouts: BTreeMap<&'a str, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    algorithms: &'a BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    plans: &'a BTreeMap<String, String>,
    budget: Option<Ceilings<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    inputs: BTreeMap<&'a str, InputValues>,
}

#[derive(Serialize)]
struct Ceilings<'a> {
    #[serde(flatten)]
    totals: &'a BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    ops: &'a BTreeMap<String, BTreeMap<String, u64>>,
}

#[derive(Serialize)]
struct InputValues {
    file: Option<String>,
    values: Option<Value>,
}

/// Writes a scenario that runs `model` with `settings`, headed by the lines of `comment`.
pub(crate) fn write(path: &Path, model: &Path, settings: &Settings, comment: &str) -> Result<()> {
    let inline = settings.values.values().filter(|given| given.own_file().is_none());
    let inline: usize = inline.map(|given| given.array.kind().len()).sum();
    if inline > MAX_INLINE_VALUES {
        let error = limit!(
            "{inline} input values is over the limit of {MAX_INLINE_VALUES} written into a scenario; \
             give the inputs as .npy files"
        );
        return Err(error.at(path));
    }
    let scenario = scenario(&real_folder_of(path)?, model, settings)?;
    let body = toml::to_string(&scenario).map_err(|cause| Error::malformed(path, cause))?;
    // TOML allows no control characters in a comment.
    let remark = |line: &str| format!("# {}\n", line.replace(char::is_control, " "));
    write_whole(path, (comment.lines().map(remark).collect::<String>() + &body).as_bytes())
}

/// Refuses a scenario for `graph` that could not be read back, or that would replace another graph.
pub(crate) fn check_destination(path: &Path, graph: &Graph) -> Result<()> {
    let has_ops = || toml_file::read(path, |root| Ok(root.get("ops").is_some())).unwrap_or(false);
    let error = if !has_extension(path, "toml") {
        invalid!("a scenario's name must end in .toml")
    } else if has_ops() {
        invalid!("this file holds ops of its own; write to another")
    } else if graph.files.iter().any(|file| is_same_file(file, path)) {
        invalid!("the new scenario needs this file; write to another")
    } else if graph.nesting >= MAX_DEPTH {
        limit!("scenarios would be nested over {MAX_DEPTH} deep; name the innermost model directly")
    } else {
        return Ok(());
    };
    Err(error.at(path))
}

fn scenario<'a>(folder: &Path, model: &Path, settings: &'a Settings) -> Result<Scenario<'a>> {
    let spell = |file: &Path| {
        let text = relative(folder, file)?.into_os_string().into_string();
        text.map_err(|_| Error::malformed(file, "a path in a scenario must be UTF-8"))
    };
    let target = settings.target.as_ref().map(|target| match target {
        TargetChoice::Named(name) => Ok(name.clone()),
        TargetChoice::File(file) => spell(file),
    });
    let inputs = settings.values.iter().map(|(name, given)| {
        let file = given.own_file().map(spell).transpose()?;
        let values = file.is_none().then(|| nested_lists(&given.array));
        Ok((name.as_str(), InputValues { file, values }))
    });
    let layouts =
        settings.layouts.iter().map(|(name, layout)| match (layout.file(), &layout.rule) {
            (Some(file), _) => Ok((name.as_str(), format!("file:{}", spell(file)?))),
            (None, Rule::Tiles(_)) => Err(invalid!(
                "the layout of `{name}` is in no file; save it, and give it as `file:`"
            )),
            _ => Ok((name.as_str(), layout.to_string())),
        });
    let budget = &settings.budget;
    Ok(Scenario {
        format: FORMAT,
        model: spell(model)?,
        target: target.transpose()?,
        tiles: settings.tiles,
        ipus: settings.ipus,
        memory_share: settings.memory_share,
        seed: settings.seed,
        grad: &settings.grad,
        outputs: settings.outputs.as_deref(),
        place: settings.placements.iter().map(ToString::to_string).collect(),
        deployment: &settings.deployment,
        numerics: &settings.numerics,
        dims: &settings.dims,
        layouts: layouts.collect::<Result<_>>()?,
        plans: &settings.plans,
        algorithms: &settings.algorithms,
        budget: (*budget != Default::default())
            .then_some(Ceilings { totals: &budget.totals, ops: &budget.ops }),
        inputs: inputs.collect::<Result<_>>()?,
    })
}

fn nested_lists(array: &Array) -> Value {
    fn nest(shape: &[usize], leaves: &mut dyn Iterator<Item = Value>) -> Value {
        match shape.split_first() {
            Some((&size, inner)) => Value::Array((0..size).map(|_| nest(inner, leaves)).collect()),
            None => leaves.next().expect("an array fills its shape"),
        }
    }
    let leaves: Vec<Value> = match array.dtype() {
        DType::Bool => array.bytes().iter().map(|&byte| Value::Boolean(byte != 0)).collect(),
        dtype if dtype.is_float() => array.numbers().into_iter().map(Value::Float).collect(),
        _ => array.numbers().into_iter().map(Value::Integer).collect(),
    };
    nest(array.shape(), &mut leaves.into_iter())
}
