//! The settings of a scenario, which override those of its `model` key by key.

use std::collections::HashSet;

use crate::error::Result;
use crate::model::graph::Graph;
use crate::model::settings::{Arity, Budget, COUNT_NAMES, Key, MEMORY_NAMES, Setting, Settings};
use crate::names::{GRADIENT_PREFIX, op_keyword, suggest};
use crate::toml_file::{Item, TomlTable};

/// Scenarios of format 1 may write `outputs` as its option is written.
const OUTPUTS_ALIAS: &str = "output";

pub(super) fn keys() -> impl Iterator<Item = &'static str> {
    Key::ALL.iter().map(|key| key.declaration().scenario_key).chain([OUTPUTS_ALIAS, "budget"])
}

pub(super) fn apply(root: &TomlTable, graph: &Graph, settings: &mut Settings) -> Result<()> {
    for &key in Key::ALL {
        let Some(item) = item_of(root, key)? else { continue };
        let items = match key.arity() {
            Arity::Flag | Arity::Single => vec![item],
            Arity::Table => item.table()?.entries,
            Arity::List => {
                settings.clear(key);
                item.elements()?.collect()
            }
        };
        let mut read = Vec::new();
        for item in items {
            read.push((key.read(item)?, item));
        }
        match key {
            Key::Output if read.is_empty() => {
                return Err(item.bad_value("name at least one tensor, or leave the key out"));
            }
            Key::Output | Key::Grad => check_tensors(&read, graph)?,
            Key::Algorithm => order_algorithms(&mut read, graph)?,
            _ => {}
        }
        for (setting, item) in read {
            let slot = setting.slot();
            settings.set(setting, graph);
            settings.written_at.insert(slot, item.place());
        }
    }
    match root.get("budget") {
        Some(budget) => apply_budget(&budget.table()?, &mut settings.budget),
        None => Ok(()),
    }
}

fn item_of<'a>(root: &TomlTable<'a>, key: Key) -> Result<Option<Item<'a>>> {
    let own = key.declaration().scenario_key;
    let other = if key == Key::Output { root.get(OUTPUTS_ALIAS) } else { None };
    match (root.get(own), other) {
        (Some(_), Some(again)) => {
            Err(again.bad_value(format_args!("it means the same as `{own}`; give one of them")))
        }
        (item, other) => Ok(item.or(other)),
    }
}

/// Types go first, so that an op's own name overrides its type.
fn order_algorithms(read: &mut [(Setting, Item<'_>)], graph: &Graph) -> Result<()> {
    let names: HashSet<&str> =
        graph.all_nodes().into_iter().map(|node| node.name.as_str()).collect();
    read.sort_by_key(|(_, item)| names.contains(item.key));
    let mut types = HashSet::new();
    for (_, item) in read.iter().filter(|(_, item)| !names.contains(item.key)) {
        if !types.insert(op_keyword(item.key)) {
            return Err(item.bad_value("this op type is given twice, in different spellings"));
        }
    }
    Ok(())
}

fn check_tensors(read: &[(Setting, Item<'_>)], graph: &Graph) -> Result<()> {
    let known: HashSet<&str> = graph.tensor_names().collect();
    for (_, item) in read {
        let name = item.text()?;
        if !known.contains(name) && !name.starts_with(GRADIENT_PREFIX) {
            let hint = suggest(name, graph.tensor_names());
            return Err(item.bad_value(format_args!("there is no tensor `{name}`; {hint}")));
        }
    }
    Ok(())
}

pub(super) fn apply_budget(table: &TomlTable, budget: &mut Budget) -> Result<()> {
    table.allow_only(
        &[&COUNT_NAMES[..], &MEMORY_NAMES, &["elapsed_cycles", "wall_cycles", "host_bytes", "ops"]]
            .concat(),
    )?;
    for ceiling in table.entries.iter().filter(|entry| entry.key != "ops") {
        budget.totals.insert(ceiling.key.to_owned(), ceiling.count()?);
    }
    for op in table.section("ops")? {
        let table = op.table()?;
        table.allow_only(&COUNT_NAMES)?;
        let ceilings = budget.ops.entry(op.key.to_owned()).or_default();
        for ceiling in table.entries {
            ceilings.insert(ceiling.key.to_owned(), ceiling.count()?);
        }
    }
    Ok(())
}
