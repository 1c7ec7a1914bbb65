//! The graph of ops, and the readers of ONNX, scenarios and arrays.

pub(crate) mod arrays;
mod check;

mod given;
pub(crate) mod graph;
pub(crate) mod layout_file;

mod onnx;
mod paths;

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
use crate::files::{has_extension, read_text};

/// Reads a scenario if the name ends in `.toml`, and otherwise an ONNX model. Large weights stay in
/// their files until a run needs them.
pub(crate) fn load(path: &Path) -> Result<(Graph, Settings)> {
    load_within(path, &[])
}

/// Reads a scenario's text, as if the file at `path` held it.
pub(crate) fn load_scenario(path: &Path, text: &str) -> Result<(Graph, Settings)> {
    let (mut graph, settings) = scenario::parse(path, text, &[], load_within)?;
    graph.files.extend(settings.files().map(Path::to_owned));
    Ok((graph, settings))
}

/// `outer` holds the scenarios whose `model` keys led here.
fn load_within(path: &Path, outer: &[&Path]) -> Result<(Graph, Settings)> {
    let is_scenario = has_extension(path, "toml");
    let (mut graph, settings) = if is_scenario {
        scenario::parse(path, &read_text(path)?, outer, load_within)?
    } else {
        (onnx::read(path)?, Settings::default())
    };
    graph.files.extend(settings.files().chain([path]).map(Path::to_owned));
    graph.nesting = graph.nesting.max(outer.len() + usize::from(is_scenario));
    Ok((graph, settings))
}
