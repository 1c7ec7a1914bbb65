//! The attributes of a node, as a file gives them.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use crate::tensor::Array;

/// A node's attributes by their names.
pub type Attributes = BTreeMap<String, AttributeValue>;

/// An attribute's value. A flag is the integer 0 or 1.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum AttributeValue {
    /// An integer.
    Int(i64),
    /// A number.
    Float(f64),
    /// A string.
    Text(String),
    /// A list of strings.
    Texts(Vec<String>),
    /// A list of integers.
    Ints(Vec<i64>),
    /// A list of numbers.
    Floats(Vec<f64>),
    /// An array.
    Tensor(Array),
    /// A subgraph, or a kind that no op takes.
    Other,
}

impl Hash for AttributeValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Tensor(array) => (array.kind(), array.bytes()).hash(state),
            // Floats have no hash of their own, and print exactly.
            other => format!("{other:?}").hash(state),
        }
    }
}

macro_rules! convert {
    ($($from:ty => $variant:ident,)+) => {$(
        impl From<$from> for AttributeValue {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

convert! {
    bool => Int,
    i32 => Int,
    i64 => Int,
    f64 => Float,
    &str => Text,
    Vec<i64> => Ints,
    Vec<f64> => Floats,
    Array => Tensor,
}

/// A named value, with its line if it was written in a scenario.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Attribute {
    pub(crate) name: String,
    pub(crate) value: AttributeValue,
    pub(crate) line: Option<usize>,
}

impl Attribute {
    /// ONNX leaves names that start with two underscores to tools, for notes of their own.
    pub(crate) fn is_a_tools_own(&self) -> bool {
        self.name.starts_with("__")
    }
}
