//! The shapes that a setting can have, and how a later value merges with an earlier one in each.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{Result, invalid};
use crate::toml_file::Item;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arity {
    /// It is on or off, and its option needs no value.
    Flag,
    /// A later value replaces an earlier one.
    Single,
    /// Its values add up.
    List,
    /// It has a value for each name, given as `NAME=VALUE`.
    Table,
}

/// Gives the way that a scenario names a file.
pub(crate) type SpellPath<'a> = &'a dyn Fn(&Path) -> Result<String>;

/// What one use of an option gives.
pub(crate) trait One {
    fn parse(text: &str) -> Result<Self>
    where
        Self: Sized;

    /// Reads it from a scenario, where by default it is a string.
    fn read(item: Item<'_>) -> Result<Self>
    where
        Self: Sized,
    {
        Self::parse(item.text()?).map_err(|error| item.blame(error))
    }

    /// The value as it would be typed, less any name before it.
    fn text(&self) -> String;

    /// The value as a scenario holds it.
    fn written(&self, _: SpellPath<'_>) -> Result<serde_json::Value> {
        Ok(self.text().into())
    }

    /// The name that it is for, in a table.
    fn name(&self) -> Option<&str> {
        None
    }

    /// The file that it names.
    fn file(&self) -> Option<&Path> {
        None
    }
}

/// A field of the settings.
pub(crate) trait Field {
    type One: One;
    const ARITY: Arity;

    fn add(&mut self, one: Self::One);
    fn all(&self) -> Vec<Self::One>;
}

impl Field for bool {
    type One = bool;
    const ARITY: Arity = Arity::Flag;

    fn add(&mut self, is_on: bool) {
        *self = is_on;
    }

    fn all(&self) -> Vec<bool> {
        vec![*self]
    }
}

impl<T: One + Clone> Field for Option<T> {
    type One = T;
    const ARITY: Arity = Arity::Single;

    fn add(&mut self, value: T) {
        *self = Some(value);
    }

    fn all(&self) -> Vec<T> {
        self.as_slice().to_vec()
    }
}

impl<T: One + Clone> Field for Vec<T> {
    type One = T;
    const ARITY: Arity = Arity::List;

    fn add(&mut self, value: T) {
        self.push(value);
    }

    fn all(&self) -> Vec<T> {
        self.clone()
    }
}

impl<T: One + Clone> Field for BTreeMap<String, T> {
    type One = Entry<T>;
    const ARITY: Arity = Arity::Table;

    fn add(&mut self, entry: Entry<T>) {
        self.insert(entry.name, entry.value);
    }

    fn all(&self) -> Vec<Entry<T>> {
        self.iter().map(|(name, value)| Entry::new(name, value.clone())).collect()
    }
}

/// `NAME=VALUE`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry<T> {
    pub(crate) name: String,
    pub(crate) value: T,
}

impl<T> Entry<T> {
    pub(crate) fn new(name: &str, value: T) -> Self {
        Self { name: name.to_owned(), value }
    }
}

impl<T: One> One for Entry<T> {
    fn parse(text: &str) -> Result<Self> {
        let (name, value) = text.rsplit_once('=').ok_or_else(|| invalid!("expected NAME=VALUE"))?;
        Ok(Self::new(name.trim(), T::parse(value.trim())?))
    }

    fn read(item: Item<'_>) -> Result<Self> {
        Ok(Self::new(item.key, T::read(item)?))
    }

    fn text(&self) -> String {
        self.value.text()
    }

    fn written(&self, spell: SpellPath<'_>) -> Result<serde_json::Value> {
        self.value.written(spell).map_err(|error| error.about(format_args!("`{}`", self.name)))
    }

    fn name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn file(&self) -> Option<&Path> {
        self.value.file()
    }
}
