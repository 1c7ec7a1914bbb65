//! The one error type, and the wording that several of its messages share.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file, a setting or a program was refused.
///
/// A program that does not fit in tile memory is not an error: its profile says so.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// A file's contents are wrong.
    #[error("{place}: {cause}")]
    #[non_exhaustive]
    Malformed {
        /// Where.
        place: Place,
        /// What is wrong there.
        cause: String,
    },
    /// The model uses ops that the simulator lacks.
    #[error("{}: unsupported ops: {}; `ipusim ops` lists the supported ones", path.display(), ops.join(", "))]
    #[non_exhaustive]
    Unsupported {
        /// The model's file.
        path: PathBuf,
        /// Each such op type, with the names of its nodes.
        ops: Vec<String>,
    },
    /// A node cannot run as written.
    #[error("{}op `{name}` ({op_type}): {source}", place.as_ref().map_or(String::new(), |p| format!("{p}: ")))]
    #[non_exhaustive]
    Op {
        /// The node's name.
        name: String,
        /// The node's op type.
        op_type: String,
        /// Where it was written.
        place: Option<Place>,
        /// What is wrong with it.
        source: Box<Error>,
    },
    /// A setting, a shape or a value makes no sense.
    #[error("{0}")]
    #[non_exhaustive]
    Invalid(String),
    /// The job is larger than the simulator takes on.
    #[error("{0}")]
    #[non_exhaustive]
    Limit(String),
    /// Two writers in one step reach the same elements.
    #[error("{first} and {second} both write elements [{},{}) of `{variable}`", elements.start, elements.end)]
    #[non_exhaustive]
    OverlappingWrites {
        /// One writer.
        first: String,
        /// The other.
        second: String,
        /// The variable that they write.
        variable: String,
        /// The first range that both write, in the variable's storage order.
        elements: Range<usize>,
    },
    /// A cost-only run was asked of a program whose steps depend on values.
    #[error(
        "{0} repeats until its values say stop, so it has no cost-only run; run it with values"
    )]
    #[non_exhaustive]
    NeedsValues(String),
}

impl Error {
    /// An [`Error::Invalid`], for a [`Vertex`](crate::Vertex) that meets a value it cannot take.
    pub fn invalid(cause: impl fmt::Display) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub(crate) fn io(path: &Path, source: std::io::Error) -> Self {
        Self::Io { path: path.to_owned(), source }
    }

    pub(crate) fn malformed(place: impl Into<Place>, cause: impl fmt::Display) -> Self {
        Self::Malformed { place: place.into(), cause: cause.to_string() }
    }

    /// Says what the message is about, where it does not name a place of its own.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        match self {
            Self::Invalid(cause) => Self::Invalid(format!("{subject}: {cause}")),
            Self::Limit(cause) => Self::Limit(format!("{subject}: {cause}")),
            other => other,
        }
    }
}

/// A file and, in a text file, a line of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The file.
    pub path: PathBuf,
    /// The line, counted from 1.
    pub line: Option<usize>,
}

impl Place {
    /// The line of `text` that holds the byte at `offset`.
    pub(crate) fn in_text(path: &Path, text: &str, offset: usize) -> Self {
        let breaks = text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Self { path: path.to_owned(), line: Some(breaks + 1) }
    }
}

impl From<&Path> for Place {
    fn from(path: &Path) -> Self {
        Self { path: path.to_owned(), line: None }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// Makes an [`Error::Invalid`] from a format string.
macro_rules! invalid {
    ($($message:tt)+) => { $crate::error::Error::invalid(format_args!($($message)+)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::error::invalid!($($message)+));
        }
    };
}

pub(crate) use {ensure, invalid};
