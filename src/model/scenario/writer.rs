//! Writes settings as a scenario that reproduces them.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use toml::Value;

use super::format::{FORMAT, MAX_DEPTH};
use super::settings::apply_budget;
use crate::error::{Error, Result, invalid, limit};
use crate::files::{has_extension, is_same_file, write_whole};

use crate::model::graph::Graph;

use crate::model::paths::{real_folder_of, relative};
use crate::model::settings::{Arity, Budget, Key, Settings, SpellPath, TargetChoice};
use crate::tensor::{Array, DType};
use crate::tiles::Target;
use crate::toml_file;

/// This limit keeps the text well within the size that can be read back.
const MAX_INLINE_VALUES: usize = 1 << 20;

#[derive(Serialize)]
struct Scenario<'a> {
    format: usize,
    model: String,
    #[serde(flatten)]
    settings: WrittenSettings,
    budget: Option<Ceilings<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    inputs: BTreeMap<&'a str, InputValues>,
}

/// Each key that has a value, in the order of their declaration.
struct WrittenSettings(Vec<(&'static str, serde_json::Value)>);

impl WrittenSettings {
    /// A flag is written even when it is off, and `grad` when it is empty, to override the model's own.
    fn of(settings: &Settings, spell: SpellPath<'_>) -> Result<Self> {
        let mut written = Vec::new();
        for &key in Key::ALL {
            let all = settings.of_key(key);
            let mut values =
                all.iter().map(|setting| setting.written(spell)).collect::<Result<Vec<_>>>()?;
            let value = match key.arity() {
                _ if values.is_empty() && key != Key::Grad => continue,
                Arity::Flag if !settings.is_set(key) => continue,
                Arity::Flag | Arity::Single => values.remove(0),
                Arity::List => values.into(),
                Arity::Table => {
                    all.iter().filter_map(|setting| setting.name()).zip(values).collect()
                }
            };
            written.push((key.declaration().scenario_key, value));
        }
        Ok(Self(written))
    }
}

impl Serialize for WrittenSettings {
    fn serialize<S: serde::Serializer>(
        &self,
        serializer: S,
    ) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// Replaces a caller's own target by a name and a size, if it is a known one.
fn with_named_target(settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    if let Some(TargetChoice::Given(given)) = settings.target.clone()
        && let Ok(named) = Target::named(&given.name)
        && (Target { tiles: given.tiles, ipus: given.ipus, ..named.clone() }) == *given
    {
        settings.target = Some(TargetChoice::Named(given.name.clone()));
        if given.tiles != named.tiles {
            settings.tiles.get_or_insert(given.tiles);
        }
        if given.ipus != named.ipus {
            settings.ipus.get_or_insert(given.ipus);
        }
    }
    settings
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

/// The budget of the scenario that is at `path` already. Any other text there is not written over.
fn budget_of_replaced(path: &Path) -> Result<Budget> {
    let mut budget = Budget::default();
    if !path.is_file() {
        return Ok(budget);
    }
    toml_file::read(path, |root| {
        if root.get("ops").is_some() {
            return Err(invalid!("this file holds ops of its own; write to another").at(path));
        }
        match root.get("budget") {
            Some(table) => apply_budget(&table.table()?, &mut budget),
            None if root.entries.is_empty() || root.get("model").is_some() => Ok(()),
            None => Err(invalid!("this file is not a scenario; write to another").at(path)),
        }
    })?;
    Ok(budget)
}

/// Writes a scenario that runs `model` with `settings`, headed by the lines of `comment`. It keeps the
/// budget of one that it replaces.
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
    let budget = settings.budget.merged(&budget_of_replaced(path)?);
    let settings = Settings { budget, ..settings.clone() };
    let scenario = scenario(&real_folder_of(path)?, model, &settings)?;
    let body = toml::to_string(&scenario).map_err(|cause| Error::malformed(path, cause))?;
    // TOML allows no control characters in a comment.
    let remark = |line: &str| format!("# {}\n", line.replace(char::is_control, " "));
    write_whole(path, (comment.lines().map(remark).collect::<String>() + &body).as_bytes())
}

/// Refuses a scenario for `graph` that could not be read back, or that would replace another graph.
pub(crate) fn check_destination(path: &Path, graph: &Graph) -> Result<()> {
    let error = if !has_extension(path, "toml") {
        invalid!("a scenario's name must end in .toml")
    } else if graph.files.iter().any(|file| is_same_file(file, path)) {
        invalid!("the new scenario needs this file; write to another")
    } else if graph.nesting >= MAX_DEPTH {
        limit!("scenarios would be nested over {MAX_DEPTH} deep; name the innermost model directly")
    } else {
        return budget_of_replaced(path).map(drop);
    };
    Err(error.at(path))
}

fn scenario<'a>(folder: &Path, model: &Path, settings: &'a Settings) -> Result<Scenario<'a>> {
    let spell = |file: &Path| {
        let text = relative(folder, file)?.into_os_string().into_string();
        text.map_err(|_| Error::malformed(file, "a path in a scenario must be UTF-8"))
    };
    let inputs = settings.values.iter().map(|(name, given)| {
        let file = given.own_file().map(spell).transpose()?;
        let values = file.is_none().then(|| nested_lists(&given.array));
        Ok((name.as_str(), InputValues { file, values }))
    });
    let budget = &settings.budget;
    Ok(Scenario {
        format: FORMAT,
        model: spell(model)?,
        settings: WrittenSettings::of(&with_named_target(settings), &spell)?,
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
