//! The types of the settings' values, and how each is typed, read from a scenario and written to one.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::field::{One, SpellPath};
use crate::error::{Result, invalid};
use crate::files::has_extension;
use crate::names::{keyword, op_keyword};
use crate::ops::Spelling;
use crate::ops::deployment::Optimizer;
use crate::tensor::{Layout, Rule};
use crate::tiles::Target;
use crate::toml_file::Item;

impl One for bool {
    fn parse(text: &str) -> Result<Self> {
        match &*keyword(text) {
            "on" | "true" => Ok(true),
            "off" | "false" => Ok(false),
            _ => Err(invalid!("expected `on` or `off`")),
        }
    }

    fn read(item: Item<'_>) -> Result<Self> {
        item.flag()
    }

    fn text(&self) -> String {
        if *self { "on" } else { "off" }.to_owned()
    }

    fn written(&self, _: SpellPath<'_>) -> Result<Value> {
        Ok((*self).into())
    }
}

macro_rules! numbers {
    ($($type:ty, $expected:literal, $read:expr;)+) => {$(
        impl One for $type {
            fn parse(text: &str) -> Result<Self> {
                text.trim().parse().map_err(|_| invalid!("expected {}", $expected))
            }

            fn read(item: Item<'_>) -> Result<Self> {
                $read(item).ok_or_else(|| item.expected($expected))
            }

            fn text(&self) -> String {
                self.to_string()
            }

            fn written(&self, _: SpellPath<'_>) -> Result<Value> {
                Ok(serde_json::json!(self))
            }
        }
    )+};
}

numbers! {
    usize, "a whole number from 0", Item::as_integer;
    u64, "a whole number from 0", Item::as_integer;
    NonZero<u64>, "a whole number from 1", |item: Item<'_>| NonZero::new(item.as_integer()?);
    f64, "a number", |item: Item<'_>| item.number().ok();
}

impl One for String {
    fn parse(text: &str) -> Result<Self> {
        Ok(text.to_owned())
    }

    fn text(&self) -> String {
        self.clone()
    }
}

impl One for Optimizer {
    fn parse(text: &str) -> Result<Self> {
        text.parse()
    }

    fn text(&self) -> String {
        keyword(self.op_type())
    }
}

impl One for Spelling {
    fn parse(text: &str) -> Result<Self> {
        text.parse()
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

impl One for Layout {
    fn parse(text: &str) -> Result<Self> {
        text.parse()
    }

    fn read(item: Item<'_>) -> Result<Self> {
        Ok(item.parsed::<Self>()?.relative_to(item.folder()))
    }

    fn text(&self) -> String {
        self.to_string()
    }

    fn written(&self, spell: SpellPath<'_>) -> Result<Value> {
        match (self.file(), &self.rule) {
            (Some(file), _) => Ok(format!("file:{}", spell(file)?).into()),
            (None, Rule::Tiles(_)) => {
                Err(invalid!("its layout is in no file; save it, and give it as `file:`"))
            }
            (None, _) => Ok(self.text().into()),
        }
    }

    fn file(&self) -> Option<&Path> {
        Self::file(self)
    }
}

/// A type that the IPU computes in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum FloatType {
    #[default]
    F32,
    F16,
}

impl One for FloatType {
    fn parse(text: &str) -> Result<Self> {
        match &*keyword(text) {
            "f32" | "fp32" | "float32" | "float" => Ok(Self::F32),
            "f16" | "fp16" | "float16" | "half" => Ok(Self::F16),
            _ => Err(invalid!("expected `f32` or `f16`, not `{text}`")),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::F32 => "f32".to_owned(),
            Self::F16 => "f16".to_owned(),
        }
    }
}

/// What training makes small, for each floating-point output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    Sum,
    CrossEntropy,
    Mse,
}

impl One for Loss {
    fn parse(text: &str) -> Result<Self> {
        let all = [Self::Sum, Self::CrossEntropy, Self::Mse];
        let found = all.into_iter().find(|loss| op_keyword(&loss.text()) == op_keyword(text));
        found.ok_or_else(|| invalid!("expected `sum`, `cross-entropy` or `mse`, not `{text}`"))
    }

    fn text(&self) -> String {
        match self {
            Self::Sum => "sum",
            Self::CrossEntropy => "cross-entropy",
            Self::Mse => "mse",
        }
        .to_owned()
    }
}

/// Which of a language model's two programs is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    Prefill {
        tokens: usize,
    },
    /// The cache starts with so many tokens.
    Decode {
        position: usize,
    },
}

impl Default for Turn {
    fn default() -> Self {
        Self::Decode { position: 0 }
    }
}

/// What may lie in streaming memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Offload {
    Weights,
    Optimizer,
    State,
}

impl One for Offload {
    fn parse(text: &str) -> Result<Self> {
        match &*keyword(text) {
            "weights" => Ok(Self::Weights),
            "optimizer" | "optimiser" => Ok(Self::Optimizer),
            "state" => Ok(Self::State),
            _ => Err(invalid!("expected `weights`, `optimizer` or `state`, not `{text}`")),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Weights => "weights",
            Self::Optimizer => "optimizer",
            Self::State => "state",
        }
        .to_owned()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TargetChoice {
    Named(String),
    File(PathBuf),
    /// A caller of the library has made it.
    Given(Box<Target>),
}

impl TargetChoice {
    /// A file is relative to `folder`.
    pub(crate) fn of(typed: &str, folder: &Path) -> Self {
        if has_extension(typed.as_ref(), "toml") {
            Self::File(folder.join(typed))
        } else {
            Self::Named(typed.to_owned())
        }
    }

    pub(crate) fn load(&self) -> Result<Target> {
        match self {
            Self::Named(name) => Target::named(name),
            Self::File(path) => Target::load(path),
            Self::Given(target) => Ok(Target::clone(target)),
        }
    }
}

impl One for TargetChoice {
    fn parse(text: &str) -> Result<Self> {
        Ok(Self::of(text, Path::new("")))
    }

    fn read(item: Item<'_>) -> Result<Self> {
        Ok(Self::of(item.text()?, item.folder()))
    }

    fn text(&self) -> String {
        match self {
            Self::Named(name) => name.clone(),
            Self::File(path) => path.display().to_string(),
            Self::Given(target) => target.name.clone(),
        }
    }

    fn written(&self, spell: SpellPath<'_>) -> Result<Value> {
        match self {
            Self::Named(name) => Ok(name.clone().into()),
            Self::File(path) => Ok(spell(path)?.into()),
            Self::Given(_) => Err(invalid!(
                "a scenario names its target's file; give that with `set(\"target\", PATH)`"
            )),
        }
    }

    fn file(&self) -> Option<&Path> {
        let Self::File(path) = self else { return None };
        Some(path)
    }
}
