//! Why a search ends.

use std::fmt;

use serde::Serialize;

use crate::engine::CutShort;

/// Why a search ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    NothingOpen,
    Exhausted,
    Settled,
    Limit,
    CutShort(CutShort),
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NothingOpen => f.write_str("every choice is fixed"),
            Self::Exhausted => f.write_str("every combination was tried"),
            Self::Settled => f.write_str("no single change does better"),
            Self::CutShort(why) => why.fmt(f),
            Self::Limit => f.write_str("that is the limit, which --evaluations raises"),
        }
    }
}

impl Serialize for Stop {
    fn serialize<S: serde::Serializer>(
        &self,
        serializer: S,
    ) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
