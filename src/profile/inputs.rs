//! How each input and weight lies, and what chose that.

use serde::Serialize;

use crate::tensor::DType;

/// An input or a weight.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct InputProfile {
    /// The tensor's name.
    pub name: String,
    /// Its element type.
    pub dtype: DType,
    /// Its shape.
    pub shape: Vec<usize>,
    /// Its layout's name, or a description where an op made one that has none.
    pub layout: String,
    /// How many tiles hold any of it.
    pub tiles_used: usize,
    /// The name of the op that created it, `user` or `default`.
    pub chosen_by: String,
    /// Which of those it is, since an op too may be called `user` or `default`.
    pub chooser: Chooser,
    /// Whether it stays between runs, so that the host does not stream it.
    pub is_weight: bool,
    /// Whether it lies in streaming memory, and has its layout only while it is in use.
    pub is_offloaded: bool,
}

/// What chose an input's layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Chooser {
    /// The op that [`InputProfile::chosen_by`] names.
    Op,
    /// A layout that was given.
    User,
    /// Nothing chose a layout, so it is `linear`.
    Default,
}

impl Chooser {
    /// Gives what `chosen_by` holds, unless that is an op's name.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Op => "op",
            Self::User => "user",
            Self::Default => "default",
        }
    }
}

impl InputProfile {
    /// Gives `chosen_by`, with `op` before a name that could be taken for something else.
    pub(crate) fn chooser_label(&self) -> String {
        let words = [Chooser::User, Chooser::Default].map(Chooser::word);
        match self.chooser {
            Chooser::Op if words.contains(&&*self.chosen_by) => format!("op `{}`", self.chosen_by),
            _ => self.chosen_by.clone(),
        }
    }
}
