//! A target as TOML.

use std::path::Path;

use toml::Value;

use super::target::{FIELDS, Target};
use crate::error::{Error, Result, ensure, invalid};
use crate::toml_file::{self, Item};

const FORMAT: i64 = 1;

impl Target {
    /// Reads a target file. Keys that it leaves out keep the values of its `base`, by default `mk2`.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("small.toml");
    /// std::fs::write(&path, "base = 'bow'\ntiles = 64")?;
    /// assert_eq!(ipusim::Target::load(&path)?.total_tiles(), 64);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        toml_file::read(path, |root| Self::from_entries(root.entries, path))
    }

    fn from_entries(mut entries: Vec<Item>, path: &Path) -> Result<Self> {
        if entries.is_empty() {
            return Err(Error::malformed(path, "it sets nothing; `ipusim targets mk2` prints one"));
        }
        entries.sort_by_key(|entry| (entry.key != "format", entry.key != "base"));
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut target = Self { name: stem, ..Self::default() };
        for entry in entries {
            target.set(entry).map_err(|error| error.read_from(entry.place()))?;
        }
        target.checked().map_err(|error| error.read_from(path))
    }

    /// Whether a TOML file's top-level key belongs to targets and not to scenarios.
    pub(crate) fn is_own_key(key: &str) -> bool {
        !["tiles", "ipus", "memory_share"].contains(&key)
            && (["name", "base"].contains(&key) || FIELDS.iter().any(|field| field.key == key))
    }

    fn set(&mut self, entry: Item) -> Result<()> {
        let key = entry.key;
        let text = || entry.value.as_str().ok_or_else(|| invalid!("`{key}` must be a string"));
        match key {
            "format" => {
                let format: i64 = entry
                    .as_integer()
                    .ok_or_else(|| invalid!("`format` must be a whole number"))?;
                ensure!(
                    format == FORMAT,
                    "format {format} is not {FORMAT}; the file may be from a newer release"
                );
            }
            "base" => *self = Self { name: self.name.clone(), ..Self::named(text()?)? },
            "name" if text()?.trim().is_empty() => return Err(invalid!("`name` is empty")),
            "name" => self.name = text()?.to_owned(),
            _ => {
                let Some(field) = FIELDS.iter().find(|field| field.key == key) else {
                    let keys =
                        FIELDS.iter().map(|field| field.key).chain(["format", "base", "name"]);
                    return Err(entry.unknown_key(&keys.collect::<Vec<_>>()));
                };
                let least = field.range.start();
                let most = field.range.end();
                let number = entry.number().ok().filter(|number| field.range.contains(number));
                let number = number
                    .ok_or_else(|| invalid!("`{key}` must be a number from {least} to {most}"))?;
                (field.set)(self, number);
                ensure!((field.get)(self) == number, "`{key}` must be a whole number");
            }
        }
        Ok(())
    }

    /// The target as a file to edit, with each key explained.
    pub(crate) fn to_toml(&self) -> String {
        let entry = |field: &super::target::Field| {
            format!("\n#{}\n{} = {}\n", field.about, field.key, (field.get)(self))
        };
        let entries: String = FIELDS.iter().map(entry).collect();
        format!("format = {FORMAT}\nname = {}\n{entries}", Value::from(self.name.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str) -> Result<Target> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("mine.toml"), text).unwrap();
        Target::load(folder.path().join("mine.toml"))
    }

    #[test]
    fn a_printed_target_loads_unchanged() {
        for name in Target::NAMES {
            let target = Target::named(name).unwrap();
            assert_eq!(load(&target.to_toml()).unwrap(), target);
        }
    }

    #[test]
    fn a_file_overrides_its_base() {
        let target = load("\u{feff}amp_f16_macs = 64\r\nbase = \"MK1\"\r\n").unwrap();
        assert_eq!((&*target.name, target.tiles, target.amp_f16_macs), ("mine", 1216, 64));
    }

    #[test]
    fn mistakes_name_their_line_and_cause() {
        for (text, cause) in [
            ("\ntile_byte = 1", "mine.toml:2: unknown key `tile_byte`; did you mean `tile_bytes`?"),
            ("workers = 0", "from 1 to 64"),
            ("workers = 1.5", "whole number"),
            ("format = 2", "newer release"),
            ("format = '1'", "`format` must be a whole number"),
            ("\nworkers = ", "mine.toml:2: "),
            ("workers = nan", "from 1 to 64"),
            ("name = ''", "`name` is empty"),
            ("", "mine.toml: it sets nothing"),
        ] {
            let message = load(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
