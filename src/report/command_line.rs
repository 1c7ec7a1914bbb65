//! A user's command, to be changed and shown for a shell.

use super::advice::typed;
use super::fit::{Question, lowered_share};
use super::format::printable;
use crate::model::settings::{Arity, Key, Setting, Slot, words_of};
use crate::names::for_a_shell;
use crate::tune::fit::Fit;

/// The default stands for a command that is not known, and shows only the options that are added to it.
#[derive(Clone, Default)]
pub(crate) struct CommandLine {
    file: Option<String>,
    /// The options are in the order in which they were typed.
    options: Vec<OptionUse>,
    /// Whether `generate` runs it, and not `run`.
    pub(super) generates: bool,
}

/// One use of an option.
#[derive(Clone)]
pub(crate) struct OptionUse {
    name: String,
    /// What it sets, if it is a setting.
    slot: Option<Slot>,
    words: Vec<String>,
}

impl OptionUse {
    pub(crate) fn plain(name: &str, value: Option<&str>) -> Self {
        Self { name: name.to_owned(), slot: None, words: words_of(name, value) }
    }

    pub(crate) fn setting(setting: &Setting) -> Self {
        Self {
            name: setting.key().option().to_owned(),
            slot: Some(setting.slot()),
            words: setting.words(),
        }
    }
}

impl CommandLine {
    pub(crate) fn new(file: String, options: Vec<OptionUse>) -> Self {
        Self { file: Some(file), options, generates: false }
    }

    pub(crate) fn generating(self) -> Self {
        Self { generates: true, ..self }
    }

    pub(super) fn is_known(&self) -> bool {
        self.file.is_some()
    }

    /// Whether an input may have its values from `--input` or `--inputs`.
    pub(super) fn gives_values_of(&self, input: &str) -> bool {
        let names_it = |word: &String| {
            let assignment = word.strip_prefix("--input=").unwrap_or(word);
            assignment.rsplit_once('=').is_some_and(|(name, _)| name.trim() == input)
        };
        self.options.iter().any(|option| {
            option.name == "inputs" || (option.name == "input" && option.words.iter().any(names_it))
        })
    }

    pub(super) fn count_of(&self, key: Key) -> usize {
        self.options.iter().filter(|option| option.name == key.option()).count()
    }

    pub(crate) fn without(mut self, names: &[&str]) -> Self {
        self.options.retain(|option| !names.contains(&&*option.name));
        self
    }

    pub(super) fn without_slot(mut self, slot: &Slot) -> Self {
        self.options.retain(|option| option.slot.as_ref() != Some(slot));
        self
    }

    /// Adds an option that is no setting.
    pub(crate) fn with_option(self, name: &str, value: Option<&str>) -> Self {
        let mut line = self.without(&[name]);
        line.options.push(OptionUse::plain(name, value));
        line
    }

    /// Puts these settings in place of any that they override.
    pub(crate) fn with(mut self, settings: &[Setting]) -> Self {
        for setting in settings {
            if setting.key().arity() != Arity::List {
                self = self.without_slot(&setting.slot());
            }
            self.options.push(OptionUse::setting(setting));
        }
        self
    }

    /// Adds the settings that a search for what fits has found.
    pub(crate) fn with_answer(self, fit: &Fit) -> Self {
        let question = Question::of(fit);
        let value = question.value_in(fit);
        let mut settings = match question {
            Question::Largest(dim) => vec![fit.simulation.size_setting(dim, value)],
            Question::FewestIpus => vec![Setting::Ipus(value), Setting::Shard(true)],
        };
        settings.extend(lowered_share(fit).map(Setting::MemoryShare));
        self.with(&settings)
    }

    /// Gives one line, however long, so that it can be copied whole.
    pub(crate) fn text(&self, command: &str) -> String {
        if self.generates && command != "run" {
            let line = Self { generates: false, ..self.clone() };
            return line.without(&["prompt", "new-tokens", "input", "inputs"]).text(command);
        }
        let verb = if self.generates { "generate" } else { command };
        let words: Vec<_> = self.options.iter().flat_map(|option| option.words.clone()).collect();
        let options = typed(&words);
        let line = match &self.file {
            Some(file) => {
                let folder = if file.starts_with('-') { "./" } else { "" };
                format!("ipusim {verb} {folder}{} {options}", for_a_shell(file))
            }
            None if command == "run" => options,
            None => format!("ipusim {command} … {options}"),
        };
        printable(line.trim_end())
    }
}
