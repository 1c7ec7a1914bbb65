//! The layouts that are worth trying first.

use std::collections::HashSet;

use crate::program::Site;
use crate::tensor::{Layout, Rule, TensorType};

/// `linear`, then `axis-last` and `rows` for each axis, less any that repeat an earlier one.
pub(crate) fn plain_layouts(kind: &TensorType, site: Site<'_>) -> Vec<Layout> {
    let axes = (0..kind.rank() as i64).flat_map(|axis| [Rule::AxisLast(axis), Rule::Rows(axis)]);
    distinct([Rule::Linear].into_iter().chain(axes).map(Layout::from), kind, site)
}

/// Those of the layouts that suit the tensor and map it as no earlier one does.
pub(crate) fn distinct(
    layouts: impl IntoIterator<Item = Layout>,
    kind: &TensorType,
    site: Site<'_>,
) -> Vec<Layout> {
    let mut seen = HashSet::new();
    let is_new = |layout: &Layout| {
        site.mapping(layout, kind).is_ok_and(|mapping| seen.insert(mapping.structure()))
    };
    layouts.into_iter().filter(is_new).collect()
}
