//! What a program tells its profile: why each step is there, what its planners chose, and what a
//! sample is.

use std::fmt;

use crate::tensor::DType;

/// Why a step is there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// A part of an op's own algorithm, in a few words.
    Work(&'static str),
    /// A part of an op's algorithm in which data moves only because a row lies on several tiles.
    SplitRows(&'static str),
    Cast(DType),
    /// The tensor of this name is copied to the layout that was asked for it.
    AskedLayout(String),
    /// The tensor of this name is copied to the tiles of the op that reads it.
    Crossing(String),
    /// The hand-built compute set of this name runs.
    Vertices(String),
    /// The results of the compute set of this name go to their variables.
    Results(String),
}

impl From<&'static str> for Cause {
    fn from(work: &'static str) -> Self {
        Self::Work(work)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Work(words) | Self::SplitRows(words) => f.write_str(words),
            Self::Cast(dtype) => write!(f, "cast to {dtype}"),
            Self::AskedLayout(name) => write!(f, "lay out {name} as asked"),
            Self::Crossing(name) => write!(f, "bring {name} to this op's tiles"),
            Self::Vertices(name) => f.write_str(name),
            Self::Results(name) => write!(f, "deliver the results of {name}"),
        }
    }
}

/// One thing about how an op was lowered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    SortAxis(usize),
    Resident,
    /// How the work is divided, in words.
    Division(String),
}

impl From<String> for Decision {
    fn from(words: String) -> Self {
        Self::Division(words)
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SortAxis(axis) => write!(f, "it sorts along axis {axis}"),
            Self::Resident => {
                f.write_str("each tile keeps its own copy of the weights that it reads, and of any operand that it has had")
            }
            Self::Division(words) => f.write_str(words),
        }
    }
}

/// A step's place in its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct StepId(usize);

impl StepId {
    pub(crate) fn new(index: usize) -> Self {
        Self(index)
    }

    pub(crate) fn index(self) -> usize {
        self.0
    }
}

/// How many samples one micro-batch holds, and how that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Samples {
    /// Nothing is streamed that has an axis, so a micro-batch is one sample.
    #[default]
    One,
    /// The user said so.
    Given(u64),
    /// They lie along an axis of the first streamed input.
    Along { input: String, axis: usize, count: u64 },
}

impl Samples {
    /// Those along an axis of an input, if it has that axis.
    pub(crate) fn along(input: &str, shape: &[usize], axis: usize) -> Self {
        match shape.get(axis) {
            Some(&count) => Self::Along { input: input.to_owned(), axis, count: count as u64 },
            None => Self::One,
        }
    }

    pub(crate) fn count(&self) -> u64 {
        match *self {
            Self::One => 1,
            Self::Given(count) | Self::Along { count, .. } => count,
        }
    }
}
