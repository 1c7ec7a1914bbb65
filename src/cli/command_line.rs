//! A user's command, to be changed and shown for a shell.

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command};

use super::options::Options;
use crate::model::settings::{Arity, Key, Setting, Slot};
use crate::names::for_a_shell;
use crate::report::advice::{typed, words_of};
use crate::report::format::printable;

#[derive(Clone)]
pub(super) struct CommandLine {
    file: String,
    /// The options are in the order in which they were typed.
    options: Vec<OptionUse>,
}

/// One use of an option.
#[derive(Clone)]
struct OptionUse {
    name: String,
    /// What it sets, if it is a setting.
    slot: Option<Slot>,
    words: Vec<String>,
}

impl OptionUse {
    fn plain(name: &str, value: Option<&str>) -> Self {
        Self { name: name.to_owned(), slot: None, words: words_of(name, value) }
    }

    fn setting(setting: &Setting) -> Self {
        Self {
            name: setting.key().option().to_owned(),
            slot: Some(setting.slot()),
            words: setting.words(),
        }
    }
}

impl CommandLine {
    /// Collects the shared options, as the user gave them.
    pub(super) fn of(options: &Options, matches: &ArgMatches) -> Self {
        let mut given = Vec::new();
        for argument in Options::augment_args(Command::new("")).get_arguments() {
            let id = argument.get_id().as_str();
            let Some(name) = argument.get_long() else { continue };
            if matches.value_source(id) != Some(ValueSource::CommandLine) {
                continue;
            }
            let values =
                matches.get_raw(id).into_iter().flatten().map(|value| value.to_string_lossy());
            for (position, value) in matches.indices_of(id).into_iter().flatten().zip(values) {
                let option = match Key::named(name).and_then(|key| key.parse(&value)) {
                    Ok(setting) => OptionUse::setting(&setting),
                    Err(_) => OptionUse::plain(
                        name,
                        argument.get_action().takes_values().then_some(&value),
                    ),
                };
                given.push((position, option));
            }
        }
        given.sort_by_key(|&(position, _)| position);
        Self {
            file: options.title(),
            options: given.into_iter().map(|(_, option)| option).collect(),
        }
    }

    pub(super) fn count_of(&self, key: Key) -> usize {
        self.options.iter().filter(|option| option.name == key.option()).count()
    }

    pub(super) fn without(mut self, names: &[&str]) -> Self {
        self.options.retain(|option| !names.contains(&&*option.name));
        self
    }

    pub(super) fn without_slot(mut self, slot: &Slot) -> Self {
        self.options.retain(|option| option.slot.as_ref() != Some(slot));
        self
    }

    /// Adds an option that is no setting.
    pub(super) fn with_option(self, name: &str, value: Option<&str>) -> Self {
        let mut line = self.without(&[name]);
        line.options.push(OptionUse::plain(name, value));
        line
    }

    /// Puts these settings in place of any that they override.
    pub(super) fn with(mut self, settings: &[Setting]) -> Self {
        for setting in settings {
            if setting.key().arity() != Arity::List {
                self = self.without_slot(&setting.slot());
            }
            self.options.push(OptionUse::setting(setting));
        }
        self
    }

    /// Gives one line, however long, so that it can be copied whole.
    pub(super) fn text(&self, command: &str) -> String {
        let folder = if self.file.starts_with('-') { "./" } else { "" };
        let words: Vec<_> = self.options.iter().flat_map(|option| option.words.clone()).collect();
        printable(
            format!("ipusim {command} {folder}{} {}", for_a_shell(&self.file), typed(&words))
                .trim_end(),
        )
    }
}
