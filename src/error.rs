//! The one error type.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file, a setting or a program was refused, and where.
///
/// It displays as one line for people, whose wording may change between releases. A program that
/// does not fit in tile memory is not an error: its profile says so.
///
/// ```
/// use ipusim::{ErrorKind, Simulation};
///
/// let top_k = Simulation::load("examples/top_k.toml")?;
/// let error = top_k.clone().dim("batch", 1 << 40).cost().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Limit);
/// assert_eq!(error.path(), Some("examples/top_k.toml".as_ref()));
///
/// // There is no best 8 of 2.
/// let error = top_k.dim("classes", 2).cost().unwrap_err();
/// assert_eq!((error.kind(), error.op()), (ErrorKind::Invalid, Some("best")));
/// assert!(error.line().is_some());
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    place: Option<Place>,
    op: Option<BlamedOp>,
    cause: String,
    /// The error of a user's own code that led to it.
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

#[derive(Clone)]
struct BlamedOp {
    name: String,
    op_type: String,
}

/// What sort of thing went wrong, whichever file or op it went wrong in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read or written.
    Io(std::io::ErrorKind),
    /// A file's contents are wrong.
    Malformed,
    /// A valid file or setting asks for an op, a type or a mode that the simulator lacks.
    Unsupported,
    /// A setting, a shape or a value makes no sense.
    Invalid,
    /// The job is larger than the simulator takes on.
    Limit,
    /// Two writers in one step reach the same elements.
    OverlappingWrites,
    /// A cost-only run was asked of a program whose steps depend on values.
    NeedsValues,
    /// The flag of [`Simulation::stop_when`](crate::Simulation::stop_when) was set.
    Stopped,
}

impl Error {
    /// Makes an [`ErrorKind::Invalid`], for a [`Vertex`](crate::Vertex) that meets a value it cannot
    /// take.
    ///
    /// ```
    /// let error = ipusim::Error::invalid("a negative count");
    /// assert_eq!((error.to_string(), error.path()), ("a negative count".to_owned(), None));
    /// ```
    pub fn invalid(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, cause)
    }

    /// Makes an [`ErrorKind::Invalid`] of an error in a vertex or an op of your own. Whoever ran the
    /// program finds it again as the [`source`](std::error::Error::source).
    pub fn caused_by(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        let mut error = Self::invalid(&source);
        error.0.source = Some(Arc::new(source));
        error
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file at fault, if there is one.
    pub fn path(&self) -> Option<&Path> {
        Some(&self.0.place.as_ref()?.path)
    }

    /// The line of a text file, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.place.as_ref()?.line
    }

    /// The name of the op at fault, if there is one.
    pub fn op(&self) -> Option<&str> {
        Some(&self.0.op.as_ref()?.name)
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            place: None,
            op: None,
            cause: cause.to_string(),
            source: None,
        }))
    }

    pub(crate) fn io(path: &Path, source: std::io::Error) -> Self {
        let kind = ErrorKind::Io(source.kind());
        if cfg!(target_family = "wasm") {
            return Self::new(kind, "a page in a browser cannot open other files").at(path);
        }
        Self::new(kind, source).at(path)
    }

    pub(crate) fn malformed(place: impl Into<Place>, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Malformed, cause).at(place)
    }

    /// Gives it a place, unless it has its own.
    pub(crate) fn at(mut self, place: impl Into<Place>) -> Self {
        let place = place.into();
        // An op in a program that is built by hand is in no file.
        if !place.path.as_os_str().is_empty() {
            self.0.place.get_or_insert(place);
        }
        self
    }

    /// Does what [`Self::at`] does, for what a reader found in a file's contents.
    pub(crate) fn read_from(mut self, place: impl Into<Place>) -> Self {
        if self.0.kind == ErrorKind::Invalid {
            self.0.kind = ErrorKind::Malformed;
        }
        self.at(place)
    }

    /// Says what the cause is about. Any place or op that it had becomes part of the cause.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        self.with_cause(format!("{subject}: {self}"))
    }

    fn with_cause(&self, cause: String) -> Self {
        let Details { kind, source, .. } = &*self.0;
        Self(Box::new(Details {
            kind: *kind,
            place: None,
            op: None,
            cause,
            source: source.clone(),
        }))
    }

    /// Blames an op. Any place or op that it had becomes part of the cause.
    pub(crate) fn in_op(self, name: &str, op_type: &str) -> Self {
        let mut error = self.with_cause(self.to_string());
        error.0.op = Some(BlamedOp { name: name.to_owned(), op_type: op_type.to_owned() });
        error
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { path, line }) = &self.0.place {
            write!(f, "{}", path.display())?;
            if let Some(line) = line {
                write!(f, ":{line}")?;
            }
            f.write_str(": ")?;
        }
        if let Some(BlamedOp { name, op_type }) = &self.0.op {
            write!(f, "op `{name}` ({op_type}): ")?;
        }
        f.write_str(&self.0.cause)
    }
}

/// This is what `unwrap` and a `main` that fails print, so it is the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} [{:?}]", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&**self.0.source.as_ref()?)
    }
}

/// A file and, in a text file, a line of it.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) path: PathBuf,
    pub(crate) line: Option<usize>,
}

impl Place {
    /// Finds the line of `text` that holds the byte at `offset`.
    pub(crate) fn in_text(path: &Path, text: impl AsRef<[u8]>, offset: usize) -> Self {
        let breaks = text.as_ref().iter().take(offset).filter(|&&byte| byte == b'\n').count();
        Self { path: path.to_owned(), line: Some(breaks + 1) }
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Place {
    fn from(path: &P) -> Self {
        Self { path: path.as_ref().to_owned(), line: None }
    }
}

/// Makes an [`ErrorKind::Invalid`] from a format string.
macro_rules! invalid {
    ($($message:tt)+) => { $crate::error::Error::invalid(format_args!($($message)+)) };
}

/// Makes an [`ErrorKind::Limit`] from a format string, which should say what to do instead.
macro_rules! limit {
    ($($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::Limit, format_args!($($message)+))
    };
}

/// Makes an [`ErrorKind::Unsupported`] from a format string.
macro_rules! unsupported {
    ($($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::Unsupported, format_args!($($message)+))
    };
}

/// Returns an [`ErrorKind::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::error::invalid!($($message)+));
        }
    };
}

/// Returns an [`ErrorKind::Limit`] unless the condition holds.
macro_rules! within_limit {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::error::limit!($($message)+));
        }
    };
}

pub(crate) use {ensure, invalid, limit, unsupported, within_limit};
