//! Scenarios: a graph, or the name of a file that has one, and the settings to run it with.

mod format;
mod inputs;
mod ops;
mod settings;
#[cfg(test)]
mod tests;
mod values;
mod writer;

use std::path::Path;

use self::format::{FORMAT, MAX_DEPTH};
pub(crate) use self::writer::{check_destination, write};
use super::check::checked;
use super::graph::Graph;
use super::settings::Settings;
use crate::error::{Error, ErrorKind, Result, limit};
use crate::files::is_same_file;
use crate::toml_file::{self, Item, TomlTable};

/// These keys of a scenario are not settings.
const GRAPH_KEYS: [&str; 4] = ["format", "model", "inputs", "ops"];

/// Reads the file that a `model` key names, given the scenarios that led to it.
type LoadModel = fn(&Path, &[&Path]) -> Result<(Graph, Settings)>;

/// `outer` holds the scenarios whose `model` keys led here.
pub(super) fn parse(
    path: &Path,
    text: &str,
    outer: &[&Path],
    load: LoadModel,
) -> Result<(Graph, Settings)> {
    toml_file::parse(path, text, |root| interpret(root, path, outer, load))
}

fn interpret(
    root: TomlTable,
    path: &Path,
    outer: &[&Path],
    load: LoadModel,
) -> Result<(Graph, Settings)> {
    // The format is checked first, because a newer format is likely to have keys that this one lacks.
    root.get("format").map_or(Ok(()), check_format)?;
    root.allow_only(&GRAPH_KEYS.into_iter().chain(settings::keys()).collect::<Vec<_>>())?;
    let (mut graph, mut settings) = match (root.get("model"), root.get("ops")) {
        (Some(_), Some(ops)) => return Err(ops.error("[[ops]] cannot be used with `model`")),
        (Some(model), None) => read_model(model, &[outer, &[path]].concat(), load)?,
        (None, _) => (own_graph(&root, path)?, Settings::default()),
    };
    if root.get("model").is_some() {
        inputs::mark_weights(&root, &mut graph)?;
    }
    settings::apply(&root, &graph, &mut settings)?;
    inputs::apply_values(&root, &graph, &mut settings)?;
    Ok((graph, settings))
}

fn check_format(item: Item) -> Result<()> {
    match item.positive_count()? {
        FORMAT => Ok(()),
        newer => Err(item.error(format_args!(
            "format {newer} is from a newer release of ipusim; this one reads format {FORMAT}"
        ))),
    }
}

fn read_model(item: Item, chain: &[&Path], load: LoadModel) -> Result<(Graph, Settings)> {
    let model = item.path()?;
    if chain.iter().any(|scenario| is_same_file(scenario, &model)) {
        return Err(item.bad_value(format_args!("{} includes itself", model.display())));
    }
    if chain.len() > MAX_DEPTH {
        let advice = "name the innermost model directly";
        return Err(item.blame(limit!("scenarios are nested over {MAX_DEPTH} deep; {advice}")));
    }
    load(&model, chain).map_err(|error| match error.kind() {
        ErrorKind::Io(_) => item.blame(error),
        _ => error,
    })
}

fn own_graph(root: &TomlTable, path: &Path) -> Result<Graph> {
    let inputs =
        root.section("inputs")?.into_iter().map(inputs::declared).collect::<Result<_>>()?;
    let nodes = root.get("ops").map_or(Ok(Vec::new()), ops::nodes)?;
    if nodes.is_empty() && root.get("outputs").is_none() {
        return Err(Error::malformed(path, "a scenario needs [[ops]] or a `model`"));
    }
    let outputs = ops::unread_outputs(&nodes);
    checked(Graph { path: path.to_owned(), inputs, nodes, outputs, ..Graph::default() })
}
