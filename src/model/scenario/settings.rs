//! The settings of a scenario, which override those of its `model` key by key.

use std::collections::HashSet;

use super::format::GRADIENT_PREFIX;
use crate::error::Result;
use crate::model::graph::Graph;
use crate::model::placement::Placement;
use crate::model::settings::{Budget, COUNT_NAMES, MEMORY_NAMES, Setting, Settings, TargetChoice};
use crate::names::{op_keyword, suggest};
use crate::tensor::Layout;
use crate::toml_file::{Item, Table};

pub(super) fn apply(root: &Table, graph: &Graph, settings: &mut Settings) -> Result<()> {
    if let Some(target) = root.get("target") {
        settings.target = Some(TargetChoice::parse(target.text()?, target.folder()));
        settings.written_at.insert(Setting::Target, target.place());
    }
    if let Some(tiles) = root.get("tiles") {
        settings.tiles = Some(tiles.positive_count()?);
        settings.written_at.insert(Setting::Tiles, tiles.place());
    }
    if let Some(ipus) = root.get("ipus") {
        settings.ipus = Some(ipus.positive_count()?);
        settings.written_at.insert(Setting::Ipus, ipus.place());
    }
    if let Some(share) = root.get("memory_share") {
        settings.memory_share = Some(share.fraction()?);
    }
    if let Some(seed) = root.get("seed") {
        settings.seed = seed.count()?;
    }
    if let Some(grad) = root.get("grad") {
        settings.grad = tensors(grad, graph)?;
    }
    if let (Some(_), Some(again)) = (root.get("outputs"), root.get("output")) {
        return Err(again.bad_value("it means the same as `outputs`; give one of them"));
    }
    if let Some(outputs) = root.get("outputs").or(root.get("output")) {
        let names = tensors(outputs, graph)?;
        if names.is_empty() {
            return Err(outputs.bad_value("name at least one tensor, or leave the key out"));
        }
        settings.outputs = Some(names);
    }
    if let Some(rules) = root.get("place") {
        settings.placements = rules
            .list(|rule| Ok(Placement { written_at: Some(rule.place()), ..rule.parsed()? }))?;
    }
    apply_deployment(root, settings)?;
    for dim in root.section("dims")? {
        settings.dims.insert(dim.key.to_owned(), dim.count()?);
        settings.written_at.insert(Setting::Dim(dim.key.to_owned()), dim.place());
    }
    for layout in root.section("layouts")? {
        settings
            .layouts
            .insert(layout.key.to_owned(), layout.parsed::<Layout>()?.relative_to(layout.folder()));
        settings.written_at.insert(Setting::Layout(layout.key.to_owned()), layout.place());
    }
    for plan in root.section("plans")? {
        settings.plans.insert(plan.key.to_owned(), plan.text()?.to_owned());
        settings.written_at.insert(Setting::Plan(plan.key.to_owned()), plan.place());
    }
    apply_algorithms(root.section("algorithms")?, graph, settings)?;
    root.get("budget").map_or(Ok(()), |table| apply_budget(&table.table()?, &mut settings.budget))
}

fn apply_deployment(root: &Table, settings: &mut Settings) -> Result<()> {
    let Settings { deployment, numerics, written_at, .. } = settings;
    let mut given = |key: &str, setting: Setting| {
        root.get(key).inspect(|item| _ = written_at.insert(setting, item.place()))
    };
    if let Some(shard) = root.get("shard") {
        deployment.shard = shard.flag()?;
    }
    if let Some(count) = given("pipeline", Setting::Pipeline) {
        deployment.pipeline = Some(count.positive_count()?);
    }
    if let Some(count) = given("replicas", Setting::Replicas) {
        deployment.replicas = Some(count.positive_count()?);
    }
    if let Some(optimizer) = given("train", Setting::Train) {
        deployment.train = Some(optimizer.text()?.to_owned());
    }
    if let Some(rate) = given("learning_rate", Setting::LearningRate) {
        deployment.learning_rate = Some(rate.number()?);
    }
    if let Some(patterns) = given("freeze", Setting::Freeze) {
        deployment.freeze = patterns.names()?;
    }
    if let Some(recompute) = given("recompute", Setting::Recompute) {
        deployment.recompute = recompute.flag()?;
    }
    if let Some(precision) = given("precision", Setting::Precision) {
        numerics.precision = Some(precision.text()?.to_owned());
    }
    if let Some(partials) = given("partials", Setting::Partials) {
        numerics.partials = Some(partials.text()?.to_owned());
    }
    numerics.fuse = root.get("fuse").map_or(Ok(numerics.fuse), Item::flag)?;
    numerics.vendor = root.get("vendor").map_or(Ok(numerics.vendor), Item::flag)?;
    Ok(())
}

fn apply_algorithms(entries: Vec<Item>, graph: &Graph, settings: &mut Settings) -> Result<()> {
    let names: HashSet<&str> =
        graph.all_nodes().into_iter().map(|node| node.name.as_str()).collect();
    // Types go first, so that an op's own name overrides its type.
    let (named, typed): (Vec<Item>, _) =
        entries.iter().partition(|entry| names.contains(entry.key));
    let mut types = HashSet::new();
    if let Some(again) = typed.iter().find(|entry| !types.insert(op_keyword(entry.key))) {
        return Err(again.bad_value("this op type is given twice, in different spellings"));
    }
    for entry in typed.into_iter().chain(named) {
        settings.set_algorithm(graph, entry.key, entry.text()?);
        settings.written_at.insert(Setting::Algorithm(entry.key.to_owned()), entry.place());
    }
    Ok(())
}

fn tensors(list: Item, graph: &Graph) -> Result<Vec<String>> {
    let known: HashSet<&str> = graph.tensor_names().collect();
    list.list(|item| {
        let name = item.text()?;
        if !known.contains(name) && !name.starts_with(GRADIENT_PREFIX) {
            let hint = suggest(name, graph.tensor_names());
            return Err(item.bad_value(format_args!("there is no tensor `{name}`; {hint}")));
        }
        Ok(name.to_owned())
    })
}

fn apply_budget(table: &Table, budget: &mut Budget) -> Result<()> {
    table.allow_only(&[&COUNT_NAMES[..], &MEMORY_NAMES, &["elapsed_cycles", "ops"]].concat())?;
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
