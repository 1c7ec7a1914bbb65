//! The graph of ops, and the readers of ONNX, scenarios and arrays.

pub(crate) mod arrays;
mod check;
mod deployment;
mod given;
pub(crate) mod graph;
pub(crate) mod layout_file;
mod numerics;
mod onnx;
mod paths;
pub(crate) mod placement;
pub(crate) mod scenario;
pub(crate) mod settings;
mod stored;
#[cfg(test)]
mod testing;
pub(crate) mod weights;

use std::path::Path;

use self::graph::Graph;
pub(crate) use self::onnx::decode;
use self::settings::Settings;
use crate::error::Result;
use crate::files::has_extension;

/// Reads a scenario if the name ends in `.toml`, and otherwise an ONNX model.
pub(crate) fn load(path: &Path) -> Result<(Graph, Settings)> {
    load_within::<false>(path, &[])
}

/// As [`load`], for a caller that is done before the file can change. Large weights stay in it until
/// they are needed.
#[cfg(feature = "cli")]
pub(crate) fn open(path: &Path) -> Result<(Graph, Settings)> {
    load_within::<true>(path, &[])
}

/// `outer` holds the scenarios whose `model` keys led here.
fn load_within<const LAZY: bool>(path: &Path, outer: &[&Path]) -> Result<(Graph, Settings)> {
    let (mut graph, settings) = if has_extension(path, "toml") {
        scenario::read(path, outer, load_within::<LAZY>)?
    } else {
        (if LAZY { onnx::open(path) } else { onnx::read(path) }?, Settings::default())
    };
    graph.files.extend(settings.files().chain([path]).map(Path::to_owned));
    graph.nesting = graph.nesting.max(outer.len() + usize::from(has_extension(path, "toml")));
    Ok((graph, settings))
}
