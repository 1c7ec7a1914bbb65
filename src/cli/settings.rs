//! The options that are settings, made from their declaration.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::error::Result;
use crate::model::settings::{Arity, Key, Setting};

/// The settings with their values as they were typed, in the order of the command line.
pub(super) struct TypedSettings(Vec<(Key, String)>);

impl TypedSettings {
    pub(super) fn parse(&self) -> Result<Vec<Setting>> {
        self.0.iter().map(|(key, text)| key.parse(text)).collect()
    }
}

fn argument(key: Key) -> Arg {
    let declared = key.declaration();
    let argument = Arg::new(declared.option)
        .long(declared.option)
        .value_name(declared.value_name)
        .help(declared.help)
        .help_heading(declared.heading)
        .action(ArgAction::Append);
    match declared.arity {
        Arity::Flag => argument.num_args(0..=1).require_equals(true).default_missing_value("on"),
        // A negative number then gets this option's own message.
        _ => argument.allow_negative_numbers(true),
    }
}

impl Args for TypedSettings {
    fn augment_args(command: Command) -> Command {
        command.args(Key::ALL.iter().copied().map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for TypedSettings {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let mut typed = Vec::new();
        for &key in Key::ALL {
            let positions = matches.indices_of(key.option()).into_iter().flatten();
            let values = matches.get_many::<String>(key.option()).into_iter().flatten();
            typed.extend(
                positions.zip(values).map(|(position, value)| (position, (key, value.clone()))),
            );
        }
        typed.sort_by_key(|&(position, _)| position);
        Ok(Self(typed.into_iter().map(|(_, setting)| setting).collect()))
    }

    fn update_from_arg_matches(
        &mut self,
        matches: &ArgMatches,
    ) -> std::result::Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
