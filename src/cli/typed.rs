//! The shared options as the user typed them, for the commands that a report suggests.

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command};

use super::command_line::CommandLine;
use super::options::Options;

pub(super) fn command_line(options: &Options, matches: &ArgMatches) -> CommandLine {
    let mut typed = Vec::new();
    for argument in Options::augment_args(Command::new("")).get_arguments() {
        let (id, Some(name)) = (argument.get_id().as_str(), argument.get_long()) else { continue };
        if matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let values = matches.get_raw(id).into_iter().flatten();
        for (position, value) in matches.indices_of(id).into_iter().flatten().zip(values) {
            let value = argument.get_action().takes_values().then(|| value.display().to_string());
            typed.push((position, (name.to_owned(), value)));
        }
    }
    typed.sort();
    CommandLine { file: options.title(), options: typed.into_iter().map(|it| it.1).collect() }
}
