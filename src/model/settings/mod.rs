//! What a user asks for besides the graph.

mod budget;
mod field;
mod placement;
mod table;
mod value;

use std::fmt;
use std::path::Path;

pub(crate) use self::budget::{Budget, COUNT_NAMES, MEMORY_NAMES};
pub(crate) use self::field::{Arity, Entry, One, SpellPath};
pub(crate) use self::placement::{Location, Placement};
pub(crate) use self::table::{Key, Results, Setting, Settings};
pub(crate) use self::value::{FloatType, Loss, Offload, TargetChoice, Turn};
pub(crate) use super::given::Given;
use super::graph::Graph;
use crate::error::{Error, Result, invalid};
use crate::names::{keyword, op_keyword, suggest};

/// What a setting sets, and so what a later one for the same slot replaces.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot {
    pub(crate) key: Key,
    /// The name in a table, or the value in a list.
    name: Option<String>,
}

impl From<Key> for Slot {
    fn from(key: Key) -> Self {
        Self { key, name: None }
    }
}

impl Slot {
    /// What heads its column in a comparison.
    pub(crate) fn title(&self) -> &str {
        self.name.as_deref().unwrap_or(self.key.option())
    }
}

impl Key {
    /// By its option or by its key in a scenario.
    pub(crate) fn named(typed: &str) -> Result<Self> {
        let name = keyword(typed);
        let has_it =
            |key: &&Self| key.option() == name || keyword(key.declaration().scenario_key) == name;
        Self::ALL.iter().find(has_it).copied().ok_or_else(|| {
            invalid!(
                "there is no option `{typed}`; {}",
                suggest(typed, Self::ALL.iter().map(|key| key.option()))
            )
        })
    }

    pub(crate) fn option(self) -> &'static str {
        self.declaration().option
    }

    pub(crate) fn arity(self) -> Arity {
        self.declaration().arity
    }

    pub(crate) fn slot(self, name: &str) -> Slot {
        Slot { key: self, name: Some(name.to_owned()) }
    }

    /// Reads what follows the option.
    pub(crate) fn parse(self, text: &str) -> Result<Setting> {
        self.parse_value(text)
            .map_err(|error| error.about(format_args!("--{} `{text}`", self.option())))
    }
}

impl Setting {
    pub(crate) fn slot(&self) -> Slot {
        let name = match self.key().arity() {
            Arity::List => Some(self.text()),
            _ => self.value().name().map(str::to_owned),
        };
        Slot { key: self.key(), name }
    }

    /// Its value as it would be typed, less any name before it.
    pub(crate) fn text(&self) -> String {
        self.value().text()
    }

    /// Its option and its value, as a shell would hand them over.
    pub(crate) fn words(&self) -> Vec<String> {
        let option = self.key().option();
        match (self.key().arity(), &*self.to_string()) {
            (Arity::Flag, "on") => words_of(option, None),
            (Arity::Flag, off) => vec![format!("--{option}={off}")],
            (_, value) => words_of(option, Some(value)),
        }
    }

    /// The name that it is for, in a table.
    pub(crate) fn name(&self) -> Option<&str> {
        self.value().name()
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        self.value().file()
    }

    pub(crate) fn written(&self, spell: SpellPath<'_>) -> Result<serde_json::Value> {
        self.value().written(spell)
    }

    /// Whether it is the algorithm of one op, which wins over that of the op's type.
    pub(crate) fn is_for_one_op(&self, graph: &Graph) -> bool {
        matches!(self, Self::Algorithm(entry) if graph.node(&entry.name).is_some())
    }

    /// Whether both set the same thing. An op type has many spellings.
    pub(crate) fn competes_with(&self, other: &Self, graph: &Graph) -> bool {
        let op_type = |setting: &Self| match setting {
            Self::Algorithm(entry) if !setting.is_for_one_op(graph) => {
                Some(op_keyword(&entry.name))
            }
            _ => None,
        };
        self.slot() == other.slot()
            || op_type(self).is_some_and(|name| op_type(other) == Some(name))
    }
}

/// Gives an option and its value, as a shell would hand them over.
pub(crate) fn words_of(option: &str, value: Option<&str>) -> Vec<String> {
    match value {
        None => vec![format!("--{option}")],
        Some(value) if value.starts_with('-') => vec![format!("--{option}={value}")],
        Some(value) => vec![format!("--{option}"), value.to_owned()],
    }
}

pub(crate) fn words(settings: &[Setting]) -> Vec<String> {
    settings.iter().flat_map(Setting::words).collect()
}

/// What follows its option.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "{name}={}", self.text()),
            None => f.write_str(&self.text()),
        }
    }
}

impl Settings {
    /// A choice of algorithm for a type replaces earlier ones for it, in any spelling, and for its ops.
    pub(crate) fn set(&mut self, setting: Setting, graph: &Graph) {
        match &setting {
            Setting::Algorithm(entry) if !setting.is_for_one_op(graph) => {
                let type_of =
                    |key: &str| op_keyword(graph.node(key).map_or(key, |node| &node.op_type));
                self.algorithms.retain(|key, _| type_of(key) != op_keyword(&entry.name));
            }
            Setting::Grad(name) if self.grad.contains(name) => return,
            Setting::Offload(kind) if self.offload.contains(kind) => return,
            _ => {}
        }
        self.written_at.remove(&setting.slot());
        if setting.key().arity() == Arity::Flag {
            self.set_flags.insert(setting.key());
        }
        self.insert(setting);
    }

    /// Whether the user has set a flag, even to off.
    pub(crate) fn is_set(&self, key: Key) -> bool {
        self.set_flags.contains(&key)
    }

    /// The value that a slot has been given.
    pub(crate) fn get(&self, slot: &Slot) -> Option<Setting> {
        self.of_key(slot.key).into_iter().find(|setting| setting.slot() == *slot)
    }

    /// Gives an error about a setting the place where that was written, if a file holds it.
    pub(crate) fn blame(&self, slot: impl Into<Slot>, error: Error) -> Error {
        let slot = slot.into();
        // A list as a whole is blamed at its first value.
        let first = || {
            if slot.name.is_some() {
                return None;
            }
            self.written_at.get(&self.of_key(slot.key).first()?.slot())
        };
        match self.written_at.get(&slot).or_else(first) {
            Some(place) => error.at(place.clone()),
            None => error,
        }
    }

    /// Those that they name, or else the graph's own.
    pub(crate) fn outputs_of<'a>(&'a self, graph: &'a Graph) -> &'a [String] {
        if self.outputs.is_empty() { &graph.outputs } else { &self.outputs }
    }

    /// Whether inputs and outputs gain a first axis.
    pub(crate) fn is_batched(&self) -> bool {
        self.pipeline.or(self.replicas).or(self.iterations).is_some()
    }

    pub(crate) fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    /// The files of the target, of layouts and of the inputs' values.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        let target = self.target.iter().filter_map(One::file);
        let layouts = self.layouts.values().filter_map(One::file);
        self.values.values().filter_map(|given| given.file.as_deref()).chain(target).chain(layouts)
    }
}
