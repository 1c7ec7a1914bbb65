//! The reader of TOML. Values know their key and line, so that every complaint can name both.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use toml::de::{DeTable, DeValue};

use crate::error::{Error, Place, Result};
use crate::files::{folder_of, read_text};
use crate::names::suggest;

/// Parses a file and hands its top-level table to `interpret`.
pub(crate) fn read<T>(path: &Path, interpret: impl FnOnce(TomlTable) -> Result<T>) -> Result<T> {
    parse(path, &read_text(path)?, interpret)
}

/// Does the same for the text that a file holds.
pub(crate) fn parse<T>(
    path: &Path,
    text: &str,
    interpret: impl FnOnce(TomlTable) -> Result<T>,
) -> Result<T> {
    interpret(TomlDocument::parse(path, text.trim_start_matches('\u{feff}'))?.root()?)
}

struct TomlDocument<'a> {
    path: &'a Path,
    line_breaks: Vec<usize>,
    root: DeValue<'a>,
}

impl<'a> TomlDocument<'a> {
    fn parse(path: &'a Path, text: &'a str) -> Result<Self> {
        // The error's own `Display` quotes the whole line, however long.
        let root = DeTable::parse(text).map_err(|error| {
            let place = error.span().map_or(path.into(), |at| Place::in_text(path, text, at.start));
            Error::malformed(place, error.message())
        })?;
        let line_breaks = text.match_indices('\n').map(|(offset, _)| offset).collect();
        Ok(Self { path, line_breaks, root: DeValue::Table(root.into_inner()) })
    }

    fn root(&self) -> Result<TomlTable<'_>> {
        Item { document: self, key: "", offset: 0, value: &self.root }.table()
    }
}

/// A value. An element of a list has the list's key.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    document: &'a TomlDocument<'a>,
    offset: usize,
    pub(crate) key: &'a str,
    pub(crate) value: &'a DeValue<'a>,
}

impl<'a> Item<'a> {
    pub(crate) fn line(self) -> usize {
        self.document.line_breaks.partition_point(|&offset| offset < self.offset) + 1
    }

    pub(crate) fn place(self) -> Place {
        Place { path: self.document.path.to_owned(), line: Some(self.line()) }
    }

    pub(crate) fn error(self, cause: impl Display) -> Error {
        Error::malformed(self.place(), cause)
    }

    /// Puts the key and the place on an error that using the value led to.
    pub(crate) fn blame(self, error: Error) -> Error {
        error.about(format_args!("`{}`", self.key)).read_from(self.place())
    }

    /// Makes an error that begins with the key.
    pub(crate) fn bad_value(self, cause: impl Display) -> Error {
        self.error(format_args!("`{}`: {cause}", self.key))
    }

    pub(crate) fn expected(self, wanted: &str) -> Error {
        let found = match self.value {
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(truth) => truth.to_string(),
            DeValue::Array(_) => "a list".to_owned(),
            other => format!("a {}", other.type_str()),
        };
        self.bad_value(format_args!("expected {wanted}, not {found}"))
    }

    pub(crate) fn unknown_key(self, known: &[&str]) -> Error {
        let hint = suggest(self.key, known.iter().copied());
        self.error(format_args!("unknown key `{}`; {hint}", self.key))
    }

    pub(crate) fn folder(self) -> &'a Path {
        folder_of(self.document.path)
    }

    pub(crate) fn text(self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.expected("a string"))
    }

    pub(crate) fn flag(self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub(crate) fn path(self) -> Result<PathBuf> {
        Ok(self.folder().join(self.text()?))
    }

    pub(crate) fn parsed<T: FromStr<Err = Error>>(self) -> Result<T> {
        self.text()?.parse().map_err(|error| self.blame(error))
    }

    /// Gives `None` for any other value, and for an integer that `T` cannot hold.
    pub(crate) fn as_integer<T: TryFrom<i128>>(self) -> Option<T> {
        let number = self.value.as_integer()?;
        i128::from_str_radix(number.as_str(), number.radix()).ok()?.try_into().ok()
    }

    pub(crate) fn count<T: TryFrom<i128>>(self) -> Result<T> {
        let count = self.as_integer::<u64>().and_then(|count| i128::from(count).try_into().ok());
        count.ok_or_else(|| self.expected("a whole number from 0"))
    }

    pub(crate) fn positive_count(self) -> Result<usize> {
        let count = self.as_integer().filter(|&count| count > 0);
        count.ok_or_else(|| self.expected("a whole number from 1"))
    }

    pub(crate) fn number(self) -> Result<f64> {
        let number = match self.value {
            DeValue::Float(text) => text.as_str().parse().ok(),
            _ => self.as_integer::<i128>().map(|integer| integer as f64),
        };
        number.ok_or_else(|| self.expected("a number"))
    }

    pub(crate) fn elements(self) -> Result<impl ExactSizeIterator<Item = Self>> {
        let list = self.value.as_array().ok_or_else(|| self.expected("a list"))?;
        Ok(list.iter().map(move |element| Self {
            offset: element.span().start,
            value: element.get_ref(),
            ..self
        }))
    }

    pub(crate) fn list<T>(self, read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        self.elements()?.map(read).collect()
    }

    pub(crate) fn names(self) -> Result<Vec<String>> {
        self.list(|name| name.text().map(str::to_owned))
    }

    pub(crate) fn table(self) -> Result<TomlTable<'a>> {
        let table = self.value.as_table().ok_or_else(|| self.expected("a table"))?;
        let entries = table.iter().map(|(key, value)| Self {
            document: self.document,
            offset: key.span().start,
            key: key.get_ref(),
            value: value.get_ref(),
        });
        let mut entries: Vec<Self> = entries.collect();
        entries.sort_by_key(|entry| entry.offset);
        Ok(TomlTable { header: self, entries })
    }
}

pub(crate) struct TomlTable<'a> {
    pub(crate) header: Item<'a>,
    /// The entries are in the file's order.
    pub(crate) entries: Vec<Item<'a>>,
}

impl<'a> TomlTable<'a> {
    pub(crate) fn allow_only(&self, known: &[&str]) -> Result<()> {
        let unknown = self.entries.iter().find(|entry| !known.contains(&entry.key));
        unknown.map_or(Ok(()), |entry| Err(entry.unknown_key(known)))
    }

    pub(crate) fn get(&self, key: &str) -> Option<Item<'a>> {
        self.entries.iter().copied().find(|entry| entry.key == key)
    }

    pub(crate) fn require(&self, key: &str) -> Result<Item<'a>> {
        self.get(key).ok_or_else(|| {
            // Where any key is allowed, a misspelt one shows only as a missing one.
            match self.entries.iter().find(|entry| strsim::osa_distance(entry.key, key) == 1) {
                Some(misspelt) => misspelt.unknown_key(&[key]),
                None => self.header.bad_value(format_args!("the key `{key}` is missing")),
            }
        })
    }

    /// Lists the entries of the table under `key`, which may be absent.
    pub(crate) fn section(&self, key: &str) -> Result<Vec<Item<'a>>> {
        self.get(key).map_or(Ok(Vec::new()), |section| Ok(section.table()?.entries))
    }
}
