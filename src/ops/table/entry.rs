//! A line of the table.

use crate::error::Result;
use crate::ops::algorithm::Algorithm;
use crate::ops::args::Args;
use crate::ops::value::Value;

pub(super) const ONNX: &str = "";
pub(crate) const GRAPHCORE: &str = "ai.graphcore";
pub(crate) const MICROSOFT: &str = "com.microsoft";

pub(crate) struct OpType {
    pub(crate) name: &'static str,
    pub(crate) domain: &'static str,
    pub(crate) family: &'static str,
    pub(crate) lowering: Lowering,
    /// How many outputs it has, less those that few callers want. With `None`, the caller says.
    pub(crate) outputs: Option<usize>,
    /// The choices that its operator offers, for listings that have no operator to ask.
    pub(super) algorithms: &'static [Algorithm],
    /// The op type that a profile gives its gradient.
    pub(super) gradient_name: &'static str,
    pub(super) gradient_algorithms: &'static [Algorithm],
    /// Adds a node's ops to the graph, and gives its outputs.
    pub(crate) read: fn(&mut Args<'_>) -> Result<Vec<Value>>,
}

/// What a node of the type becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Lowering {
    /// An operator of its own, or one element-wise function with a rate of its own.
    Kernel,
    /// A formula over other ops.
    Expands,
    View,
    /// Values that are known when the model is loaded.
    Constant,
}

/// Lets a reader give one output or several.
pub(super) fn outputs<T: Into<Vec<Value>>>(
    args: &mut Args<'_>,
    read: impl FnOnce(&mut Args<'_>) -> Result<T>,
) -> Result<Vec<Value>> {
    read(args).map(Into::into)
}

/// Each line is `Name in DOMAIN: Lowering[OUTPUTS] with ALGORITHMS, GRADIENT_ALGORITHMS => reader`. The
/// domain, the outputs and the algorithms may be left out.
macro_rules! table {
    ($($family:literal { $(
        $name:ident $(in $domain:ident)?: $lowering:ident $([$outputs:expr])?
        $(with $algorithms:expr $(, $gradient_algorithms:expr)?)? => $read:expr,
    )+ })+) => {
        pub(super) const OPS: &[super::entry::OpType] = &[$($(super::entry::OpType {
            name: stringify!($name),
            domain: [$(super::entry::$domain,)? super::entry::ONNX][0],
            family: $family,
            lowering: super::entry::Lowering::$lowering,
            outputs: [$($outputs,)? Some(1)][0],
            algorithms: [$($algorithms,)? &[]][0],
            gradient_name: concat!(stringify!($name), "Grad"),
            gradient_algorithms: [$($($gradient_algorithms,)?)? &[]][0],
            read: |args| super::entry::outputs(args, $read),
        },)+)+];
    };
}

pub(super) use table;
