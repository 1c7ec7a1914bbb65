//! Which of a file's tensors `--train` changes: by their gradients, or as running statistics.

use std::collections::{HashMap, HashSet};

use super::pattern::{Named, matching};
use crate::error::Result;
use crate::model::graph::{Graph, Node};
use crate::model::settings::{Key, Settings};
use crate::ops::OpType;

/// BatchNormalization's inputs from this one on are its running statistics.
const FIRST_STATISTIC: usize = 3;

/// What becomes of a weight or a constant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Learning {
    /// Nothing says to train it.
    #[default]
    Passed,
    /// The user or the exporter says to leave it.
    Frozen,
    Trained,
    /// Only a BatchNormalization's mean or variance is read from it.
    Statistic {
        is_shared: bool,
    },
}

/// It goes by the file's names, and is empty in a run that does not train.
#[derive(Default)]
pub(super) struct Trainable<'a>(HashMap<&'a str, Learning>);

impl<'a> Trainable<'a> {
    pub(super) fn of(graph: &'a Graph, settings: &Settings) -> Result<Self> {
        let mut all = HashMap::new();
        if settings.train.is_none() {
            return Ok(Self(all));
        }
        let by_rank =
            |is_scalar: bool| if is_scalar { Learning::Passed } else { Learning::Trained };
        for input in graph.inputs.iter().filter(|input| input.is_weight) {
            all.insert(&*input.name, by_rank(input.shape.as_ref().is_some_and(Vec::is_empty)));
        }
        for weight in &graph.weights {
            let learning = match weight.is_marked_trainable {
                Some(true) => Learning::Trained,
                Some(false) => Learning::Frozen,
                None => by_rank(weight.values.kind().shape.is_empty()),
            };
            all.insert(&*weight.name, learning);
        }
        let nodes = graph.all_nodes();
        for (name, readers) in statistics(&nodes) {
            if let Some(learning) = all.get_mut(name) {
                *learning = Learning::Statistic { is_shared: readers > 1 };
            }
        }
        for node in
            nodes.iter().filter(|node| matches!(op_type(node), "Constant" | "ConstantOfShape"))
        {
            all.extend(node.outputs.iter().map(|name| (name.as_str(), Learning::Passed)));
        }

        let mut names: Vec<_> = all.keys().copied().collect();
        names.sort_unstable();
        let named: Vec<_> = names.into_iter().map(Named::tensor).collect();
        let rules = [
            (Key::Trainable, &settings.trainable, Learning::Trained),
            (Key::Freeze, &settings.freeze, Learning::Frozen),
        ];
        for (key, patterns, learning) in rules {
            for pattern in patterns {
                let names = matching(pattern.trim(), "weight", &named).map_err(|error| {
                    settings.blame(key, error.about(format_args!("--{}", key.option())))
                })?;
                all.extend(names.into_iter().map(|name| (name, learning)));
            }
        }
        Ok(Self(all))
    }

    pub(super) fn learning_of(&self, name: &str) -> Learning {
        self.0.get(name).copied().unwrap_or_default()
    }
}

fn op_type(node: &Node) -> &'static str {
    OpType::find(&node.domain, &node.op_type).map_or("", |found| found.name)
}

/// The tensors that are read only as running statistics, with how often. Exporters keep equal weights
/// once, behind Identity.
fn statistics<'a>(nodes: &[&'a Node]) -> HashMap<&'a str, usize> {
    let mut readers = HashMap::<&str, usize>::new();
    let mut read_otherwise = HashSet::new();
    for node in nodes.iter().rev() {
        let mut inputs = node.inputs.iter().map(String::as_str);
        match (op_type(node), node.outputs.first()) {
            ("BatchNormalization", _) => {
                read_otherwise.extend(inputs.by_ref().take(FIRST_STATISTIC));
                for name in inputs {
                    *readers.entry(name).or_default() += 1;
                }
            }
            ("Identity" | "Cast", Some(output)) => {
                let Some(input) = inputs.next() else { continue };
                if let Some(&count) = readers.get(output.as_str()) {
                    *readers.entry(input).or_default() += count;
                }
                if read_otherwise.contains(output.as_str()) {
                    read_otherwise.insert(input);
                }
            }
            _ => read_otherwise.extend(inputs),
        }
    }
    readers.retain(|name, _| !read_otherwise.contains(name));
    readers
}
