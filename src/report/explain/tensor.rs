//! Where a tensor lies, and who decided that.

use std::collections::BTreeSet;

use serde::Serialize;

use super::fusion::op_for_tensor;
use super::picture::TileMap;
use super::tile_map::TileGrid;
use super::words::{ipu_range, tile_list};
use crate::graph::{Network, NodeId, Source};
use crate::lower::{Creation, Lowered};
use crate::model::graph::Graph;
use crate::ops::ValueId;
use crate::ops::deployment::Stash;
use crate::program::{Program, Step, Storage};
use crate::report::format::{bytes, count, counted, wrapped};
use crate::simulation::Prepared;
use crate::tensor::{DType, Tensor, TensorType, TileId, VarId};
use crate::tiles::{Purpose, Target};

/// Longer lists of names end in a count.
const MAX_NAMES: usize = 8;

#[derive(Serialize)]
pub(super) struct TensorExplanation {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    /// These sentences say why it lies where it does.
    why: Vec<String>,
    /// The ops from the tensor to the one that created its layout.
    path: Vec<String>,
    /// The tensors that its mapping was handed down through, from the first that had it.
    lineage: Vec<String>,
    /// The op that first chose that mapping, unless the user or the default did.
    mapped_by: Option<String>,
    read_by: Vec<String>,
    /// The op that `--fuse` left it inside.
    fused_into: Option<String>,
    /// The list is empty for a view that is too ragged to count.
    shares: Vec<TileShare>,
    map: Option<TileGrid>,
    #[serde(skip)]
    total_tiles: usize,
    #[serde(skip)]
    tiles_per_ipu: usize,
    #[serde(skip)]
    is_view: bool,
    #[serde(skip)]
    view: Option<Tensor>,
}

#[derive(Serialize)]
struct TileShare {
    tile: TileId,
    elements: usize,
}

impl TensorExplanation {
    pub(super) fn of(
        name: &str,
        id: ValueId,
        graph: &Graph,
        prepared: &Prepared,
        lowered: &Lowered,
    ) -> Self {
        let network = &prepared.network;
        let view = lowered.tensors[id.0].as_ref();
        let tensor = network.tensor(id);
        let readers = network.readers().of_tensor(id).iter();
        let path = lowered.creations.get(&id).into_iter().flat_map(|creation| &creation.path);
        let filled = view.filter(|view| view.len() > 0);

        let is_view = filled.is_some_and(|view| is_view(id, view, network, lowered));
        let fused_into = if view.is_none() { op_for_tensor(name, graph, network) } else { None };
        let mut why = match (view, filled) {
            (None, _) => vec![match fused_into {
                Some(op) => {
                    format!(
                        "It is on no tile: after --fuse it exists only inside `{}` ({}).",
                        op.row.name, op.row.op_type
                    )
                }
                None => {
                    "It is on no tile. Either it only fixes shapes and attributes, or no output \
                         needs it, or it equals another tensor, which --fuse uses in its place."
                        .to_owned()
                }
            }],
            (_, None) => vec!["It has no elements, and so is on no tile.".to_owned()],
            (_, Some(view)) if is_view => why_view(id, view, network, lowered),
            _ => why_stored(id, prepared, lowered),
        };
        let lineage = lowered.lineage(network, &prepared.choices, id);
        let first = lineage[lineage.len() - 1];
        let chooser = match lowered.creations.get(&first) {
            Some(creation) => creation.creator,
            None if prepared.choices.layouts.contains_key(&first) => None,
            None => network.maker_id(first),
        };
        if filled.is_some() && first != id {
            why.push(handed_down(&lineage, chooser, prepared, lowered));
        }
        if view.is_some_and(|view| lowered.program.is_replaced_by_copies(view)) {
            why.push("It is not stored in that layout: the ops that read it have `resident` plans, so each tile keeps its own copy of the part that it reads.".to_owned());
        }
        if filled.is_some() {
            why.extend(purpose(id, network));
        }
        if filled.is_some() && network.batches.replicas() > 1 {
            why.push(format!(
                "Each of the {} replicas has its own copy, with the same layout.",
                network.batches.replicas()
            ));
        }
        if name != tensor.name {
            why.insert(0, format!("It is another name for `{}`.", tensor.name));
        }
        Self {
            why,
            path: path.map(|&node| network.node(node).row.name.clone()).collect(),
            lineage: lineage.iter().rev().map(|&id| network.tensor(id).name.clone()).collect(),
            mapped_by: chooser.map(|node| network.node(node).row.name.clone()),
            read_by: readers.map(|&reader| network.node(reader).row.name.clone()).collect(),
            fused_into: fused_into.map(|op| op.row.name.clone()),
            is_view,
            ..Self::placed(name, &tensor.kind, filled, prepared.target())
        }
    }

    /// For a variable or an output of a program that was built by hand.
    pub(super) fn by_hand(name: &str, view: &Tensor, program: &Program) -> Self {
        let is_shown = |var: VarId| view.vars().contains(&var);
        let readers = rows_that(program, |step| step.reads().any(is_shown));
        let writers = rows_that(program, |step| step.writes().any(is_shown));
        let declared = program.declared.iter().find(|declared| {
            declared.view.vars() == view.vars() && declared.view.structure() == view.structure()
        });
        let is_view = view.whole_variable().is_none();
        let stored = names(view.vars().iter().map(|&var| program.variable(var).name.as_str()));
        let mut why = vec![match declared {
            Some(declared) => format!("Its layout is {}, as you asked.", declared.layout),
            None if view.len() == 0 => "It has no elements, and so is on no tile.".to_owned(),
            None => format!("It is a view of {stored}: nothing is moved or copied."),
        }];
        if !writers.is_empty() {
            why.push(format!("It is written by {}.", names(writers.iter().map(String::as_str))));
        }
        let filled = (view.len() > 0).then_some(view);
        Self {
            why,
            read_by: readers,
            is_view,
            ..Self::placed(name, view.kind(), filled, &program.target)
        }
    }

    /// It says where the tensor lies, and not yet why.
    fn placed(name: &str, kind: &TensorType, filled: Option<&Tensor>, target: &Target) -> Self {
        let mapping = filled.and_then(|view| view.mapping().ok());
        let shares = mapping.iter().flat_map(|mapping| mapping.footprint().shares());
        Self {
            name: name.to_owned(),
            dtype: kind.dtype,
            shape: kind.shape.clone(),
            why: Vec::new(),
            path: Vec::new(),
            lineage: Vec::new(),
            mapped_by: None,
            read_by: Vec::new(),
            fused_into: None,
            shares: shares.map(|(tile, elements)| TileShare { tile, elements }).collect(),
            map: filled.map(TileGrid::of),
            total_tiles: target.total_tiles(),
            tiles_per_ipu: target.tiles,
            is_view: false,
            view: filled.cloned(),
        }
    }

    pub(super) fn picture(&self) -> Option<TileMap> {
        self.view.as_ref().map(TileMap::of)
    }

    pub(super) fn text(&self, in_colour: bool) -> String {
        match &self.map {
            Some(map) => format!("{}\n{}", self.words(), map.text(in_colour)),
            None => self.words(),
        }
    }

    pub(super) fn words(&self) -> String {
        let kind = TensorType::new(self.dtype, &*self.shape);
        let readers = match &self.read_by[..] {
            [] => String::new(),
            ops => format!(", read by {}", names(ops.iter().map(String::as_str))),
        };
        let mut text = wrapped(&format!("Tensor `{}`: {kind}{readers}", self.name), "  ");
        for sentence in self.spread().iter().chain(&self.why) {
            text += &wrapped(&format!("  {sentence}"), "  ");
        }

        text
    }

    fn spread(&self) -> Option<String> {
        let sizes = self.shares.iter().map(|share| share.elements);
        let least = sizes.clone().min()?;
        let most = sizes.max()?;
        let tiles: Vec<TileId> = self.shares.iter().map(|share| share.tile).collect();
        let from = if least < most { format!("{} to ", count(least)) } else { String::new() };
        let memory = match bytes(self.dtype.tile_width().bytes(most as u64)) {
            _ if self.is_view => String::new(),
            size if least < most => format!(" (up to {size})"),
            size => format!(" ({size})"),
        };
        let first = tiles.first()?.index() / self.tiles_per_ipu;
        let last = tiles.last()?.index() / self.tiles_per_ipu;
        let ipus = if self.total_tiles > self.tiles_per_ipu {
            format!(", on {}", ipu_range(first, last))
        } else {
            String::new()
        };
        Some(format!(
            "On {} of {} ({}{ipus}), with {from}{}{memory}{}.",
            count(tiles.len()),
            counted(self.total_tiles, "tile"),
            tile_list(&tiles),
            counted(most, "element"),
            if tiles.len() > 1 { " on each" } else { "" }
        ))
    }
}

/// The names of the rows that have such a step.
fn rows_that(program: &Program, has: impl Fn(&Step) -> bool) -> Vec<String> {
    let ops: BTreeSet<usize> =
        program.steps.iter().filter(|step| has(step)).filter_map(|step| Some(step.op?.0)).collect();
    ops.into_iter().map(|op| program.ops[op].row.name.clone()).collect()
}

fn names<'a>(mut all: impl Iterator<Item = &'a str>) -> String {
    let shown: Vec<String> = all.by_ref().take(MAX_NAMES).map(|name| format!("`{name}`")).collect();
    match all.count() {
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), count(more)),
    }
}

fn op_title(network: &Network, node: NodeId) -> String {
    format!("`{}` ({})", network.node(node).row.name, network.node(node).row.op_type)
}

fn handed_down(
    lineage: &[ValueId],
    chooser: Option<NodeId>,
    prepared: &Prepared,
    lowered: &Lowered,
) -> String {
    let network = &prepared.network;
    let first = lineage[lineage.len() - 1];
    let who = match (chooser, lowered.creations.get(&first)) {
        (Some(node), _) => format!("the one that {} chose", op_title(network, node)),
        (None, Some(creation)) => format!("the default, {},", creation.layout),
        (None, None) => "the one that you set".to_owned(),
    };
    let name = &network.tensor(first).name;
    let ops = counted(lineage.len() - 1, "op");
    format!("Its mapping is {who} for `{name}`, and it reaches this tensor through {ops}.")
}

/// Says what a tensor is for, if training or a pipeline has added it.
fn purpose(id: ValueId, network: &Network) -> Option<String> {
    let maker = network.maker(id)?;
    let shape = &network.tensor(id).kind.shape;
    let source = maker.op.inputs.first()?.id;
    let name = &network.tensor(source).name;
    match maker.row.purpose {
        Purpose::Update
            if network.tensor(source).storage == Storage::State
                && maker.op.overwritten().next().is_some() =>
        {
            Some(format!(
                "It is `{name}` after the step, updated in place: it takes no memory of its own."
            ))
        }
        Purpose::Stash if maker.op.is::<Stash>() => Some(format!(
            "It is a stash: it keeps the last {} values of `{name}`, one for each micro-batch on its way to the stage that reads it.",
            shape.first()?
        )),
        Purpose::Copy => Some(format!("It is this stage's copy of `{name}`.")),
        _ => None,
    }
}

/// Whether an op gives the tensor without writing any of it.
fn is_view(id: ValueId, view: &Tensor, network: &Network, lowered: &Lowered) -> bool {
    let Some(maker) = network.maker(id) else { return false };
    let program = &lowered.program;
    let steps = program
        .steps
        .iter()
        .filter(|step| program.row_of(step).is_some_and(|row| row.id == maker.row.id));
    !steps.flat_map(Step::writes).any(|var| view.vars().contains(&var))
}

fn why_view(id: ValueId, view: &Tensor, network: &Network, lowered: &Lowered) -> Vec<String> {
    let stored = view.vars().iter().map(|var| lowered.program.variables[var.index()].name.as_str());
    let mut ops = Vec::new();
    let mut current = Some((id, view));
    while let Some((id, view)) = current
        && let Source::Node(node) = network.tensor(id).source
        && is_view(id, view, network, lowered)
    {
        ops.push(op_title(network, node));
        let mut inputs = network.node(node).inputs().map(|input| (input, lowered.view(input)));
        current =
            inputs.find(|(_, input)| input.vars().iter().any(|var| view.vars().contains(var)));
    }
    ops.reverse();
    let mut why = vec![format!(
        "It is a view of {} through {}: nothing is moved or copied.",
        names(stored),
        ops.join(" → ")
    )];
    if view.repeats() {
        why.push("It repeats elements, each of which is stored once.".to_owned());
    }
    why
}

fn why_stored(id: ValueId, prepared: &Prepared, lowered: &Lowered) -> Vec<String> {
    let network = &prepared.network;
    let mut why = Vec::new();
    if let Source::Node(node) = network.tensor(id).source {
        why.push(format!("It is written by {}.", op_title(network, node)));
    }
    match (prepared.choices.layouts.get(&id), lowered.creations.get(&id)) {
        (Some(layout), _) if network.is_created(id) => {
            why.push(format!("Its layout is {layout}, as you asked."));
        }
        (Some(layout), _) => {
            why.push(format!("Its layout is {layout}, as you asked; that op pays for any copy."));
        }
        (None, None) => why.push("It lies where that op's last step left it.".to_owned()),
        (None, Some(Creation { layout, creator: None, .. })) => {
            why.push(format!("Its layout is {layout}, the default: no later op asks for another."))
        }
        (None, Some(Creation { layout, creator: Some(creator), path, .. })) => {
            let is_cut = path.last() != Some(creator);
            let mut path: Vec<_> = path.iter().map(|&node| op_title(network, node)).collect();
            if is_cut {
                path.push("…".to_owned());
            }
            let creator = op_title(network, *creator);
            why.push(format!("Its layout is {layout}, created for {creator}."));
            why.push(format!(
                "The path to that op: `{}` → {}.",
                network.tensor(id).name,
                path.join(" → ")
            ));
        }
    }
    why
}
