//! The command as the user typed it.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command};

use super::options::Options;
use crate::model::settings::Key;
use crate::report::advice::typed;
use crate::report::command_line::{CommandLine, OptionUse};

pub(super) struct Invocation<'a> {
    /// The words after the program's name.
    pub(super) words: &'a [OsString],
    /// These are the subcommand's own.
    pub(super) matches: &'a ArgMatches,
}

impl Invocation<'_> {
    /// Gives the whole command, quoted for a shell.
    pub(super) fn text(&self) -> String {
        let words: Vec<_> = self.words.iter().map(|word| word.to_string_lossy().into()).collect();
        format!("ipusim {}", typed(&words))
    }

    /// Collects the shared options, from which other commands can be made.
    pub(super) fn command_line(&self, options: &Options) -> CommandLine {
        let matches = self.matches;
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
        CommandLine::new(options.title(), given.into_iter().map(|(_, option)| option).collect())
    }
}
