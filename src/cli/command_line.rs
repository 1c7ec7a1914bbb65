//! A user's command, to be changed and shown for a shell.

use crate::report::format::{for_a_shell, printable};

#[derive(Clone)]
pub(super) struct CommandLine {
    pub(super) file: String,
    /// In order, each by its long name, with its value if it takes one.
    pub(super) options: Vec<(String, Option<String>)>,
}

impl CommandLine {
    pub(super) fn values_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.options.iter().filter(move |it| it.0 == name).filter_map(|it| it.1.as_deref())
    }

    pub(super) fn without(mut self, names: &[&str]) -> Self {
        self.options.retain(|option| !names.contains(&&*option.0));
        self
    }

    /// Less `--NAME KEY=...`.
    pub(super) fn without_key(mut self, name: &str, key: &str) -> Self {
        let has_key = |value: &str| value.rsplit_once('=').is_some_and(|it| it.0.trim() == key);
        self.options.retain(|it| it.0 != name || !it.1.as_deref().is_some_and(has_key));
        self
    }

    pub(super) fn with_flag(self, name: &str) -> Self {
        self.without(&[name]).followed_by(name, None)
    }

    pub(super) fn with(self, name: &str, value: impl ToString) -> Self {
        self.without(&[name]).followed_by(name, Some(value.to_string()))
    }

    pub(super) fn with_key(self, name: &str, key: &str, value: impl ToString) -> Self {
        self.without_key(name, key).followed_by(name, Some(format!("{key}={}", value.to_string())))
    }

    fn followed_by(mut self, name: &str, value: Option<String>) -> Self {
        self.options.push((name.to_owned(), value));
        self
    }

    /// One line, however long, so that it can be copied whole.
    pub(super) fn text(&self, command: &str) -> String {
        let folder = if self.file.starts_with('-') { "./" } else { "" };
        let mut line = format!("ipusim {command} {folder}{}", for_a_shell(&self.file));
        for (name, value) in &self.options {
            line += &match value {
                None => format!(" --{name}"),
                Some(value) if value.starts_with('-') => {
                    format!(" --{name}={}", for_a_shell(value))
                }
                Some(value) => format!(" --{name} {}", for_a_shell(value)),
            };
        }
        printable(&line)
    }
}
