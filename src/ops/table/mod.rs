//! Every op, by name.

mod blocks;
mod elements;
mod entry;
mod microsoft;
mod rows;
mod structure;

pub(crate) use self::entry::{GRAPHCORE, Lowering, MICROSOFT, OpType};
use super::algorithm::Algorithm;
use crate::names::op_keyword;

/// Every op type, family by family.
pub(crate) fn op_types() -> impl Iterator<Item = &'static OpType> + Clone {
    [structure::OPS, elements::OPS, rows::OPS, blocks::OPS, microsoft::OPS].into_iter().flatten()
}

impl OpType {
    /// An empty domain matches any op, and ONNX's own first. A scenario has no domains, but may write one
    /// before the name, as in `com.microsoft.Attention`.
    pub(crate) fn find(domain: &str, name: &str) -> Option<&'static Self> {
        let (domain, name) = match name.rsplit_once('.') {
            Some(qualified) if domain.is_empty() => qualified,
            _ => (domain, name),
        };
        let name = op_keyword(name);
        op_types().find(|op| {
            op.name.eq_ignore_ascii_case(&name) && (domain.is_empty() || domain == op.domain)
        })
    }
}

/// The op types, and the types of gradients, that have a choice of algorithms, each with its choices.
fn choices() -> impl Iterator<Item = (&'static str, &'static [Algorithm])> {
    op_types()
        .flat_map(|op| [(op.name, op.algorithms), (op.gradient_name, op.gradient_algorithms)])
        .filter(|(_, algorithms)| !algorithms.is_empty())
}

/// The algorithms that are listed for an op type. One with a single way of running has none.
pub(crate) fn algorithms_of(op_type: &str) -> &'static [Algorithm] {
    choices().find(|&(name, _)| name == op_type).map_or(&[], |(_, algorithms)| algorithms)
}

pub(crate) fn algorithm_types() -> impl Iterator<Item = &'static str> {
    choices().map(|(name, _)| name)
}
