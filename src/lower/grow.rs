//! Growing the program from the network, one op at a time.

use std::collections::HashMap;
use std::sync::Arc;

use super::choices::Choices;
use super::creation::{self, Creation};
use super::generate;
use super::order::order;
use super::parts::Parts;
use super::sites::Sites;
use crate::engine::Host;
use crate::error::Result;
use crate::graph::Node;
use crate::graph::{Network, NodeId, Source};
use crate::ops::Value;
use crate::ops::deployment::Update;
use crate::ops::{Algorithm, Domain, LoopEnd, ValueId};
use crate::profile::{Chooser, InputProfile};
use crate::program::Sent;
use crate::program::{Cache, Origin, Program, ProgramBuilder, Values};
use crate::tensor::{Mapping, Tensor};
use crate::tiles::{Cause, Decision};

/// Keeps the seeds of micro-batches far from those that a user would try next.
const BATCH_SEED_STEP: u64 = 1 << 32;

pub(crate) struct Lowered {
    pub(crate) program: Program,
    /// The view of each live tensor.
    pub(crate) tensors: Vec<Option<Tensor>>,
    /// For created tensors whose layout the user left open.
    pub(crate) creations: HashMap<ValueId, Creation>,
    pub(crate) inputs: Vec<InputProfile>,
}

impl Lowered {
    /// The view of a live tensor.
    pub(crate) fn view(&self, id: ValueId) -> &Tensor {
        self.tensors[id.0].as_ref().expect("every live tensor is lowered")
    }
}

pub(crate) fn grow(
    network: &Network,
    choices: &Choices,
    cache: &Arc<Cache>,
    seed: u64,
    host: &Host,
) -> Result<Lowered> {
    host.report("creating inputs", "", 0, network.nodes.len());
    let sites = Sites::new(network, cache);
    let mut grower = Grower {
        creations: creation::create_all(&sites, choices, host.threads)?,
        tensors: vec![None; network.tensors.len()],
        copies: HashMap::new(),
        domains: network.domains(),
        network,
        choices,
        sites,
        builder: ProgramBuilder::with_cache(cache.clone(), network.batches),
        parts: Parts::new(network),
        kept: HashMap::new(),
        resident: Vec::new(),
        part_start: 0,
        seed,
    };
    for id in order(network, choices)? {
        match network.tensor(id).source {
            Source::Node(node) => {
                host.go_on()?;
                host.report("lowering", &network.node(node).name, node.0, network.nodes.len());
                grower.add_node(node).map_err(|error| network.node(node).blame(error))?;
            }
            _ => grower.add_input(id)?,
        }
    }
    grower.parts.finish(&mut grower.builder, &grower.tensors)?;
    for (name, id) in &network.outputs {
        let view = grower.kept.get(id).cloned().unwrap_or_else(|| grower.view(*id));
        grower.builder.add_output(name, &view, network.sent(name));
    }
    let inputs = network.ids().filter_map(|id| grower.profile_of(id)).collect();
    let Grower { builder, tensors, creations, resident, .. } = grower;
    let mut program = builder.finish();
    program.make_resident(&resident);
    Ok(Lowered { program, tensors, creations, inputs })
}

struct Grower<'a> {
    network: &'a Network,
    choices: &'a Choices,
    sites: Sites<'a>,
    builder: ProgramBuilder,
    creations: HashMap<ValueId, Creation>,
    tensors: Vec<Option<Tensor>>,
    /// Of tensors that are read outside their scope.
    copies: HashMap<ValueId, Vec<Tensor>>,
    /// Of outputs that show a weight as it was before its update.
    kept: HashMap<ValueId, Tensor>,
    /// The steps of the ops whose plans are resident, each with the first step of its part of the run.
    resident: Vec<(usize, usize)>,
    part_start: usize,
    parts: Parts<'a>,
    domains: Vec<Domain>,
    seed: u64,
}

impl Grower<'_> {
    fn view(&self, id: ValueId) -> Tensor {
        self.tensors[id.0].clone().expect("tensors are lowered before their readers")
    }

    /// A tensor within the scope in hand. It crosses to each IPU once.
    fn operand(&mut self, id: ValueId) -> Result<Tensor> {
        let tensor = self.network.tensor(id);
        let view = self.view(id);
        let tiles = self.builder.tiles();
        let within = |tiles| {
            let mut all = [&view].into_iter().chain(self.copies.get(&id).into_iter().flatten());
            all.find(|view| self.builder.is_within(view, tiles)).cloned()
        };
        if let Some(here) = within(tiles) {
            return Ok(here);
        }
        let copy = if let (Source::Literal(values), false) =
            (&tensor.source, self.choices.layouts.contains_key(&id))
        {
            // As in PopART, each scope has its own constants.
            let mapping = Mapping::linear(&tensor.kind, tiles);
            let origin = Origin::Weight(Values::known(values.clone()));
            self.builder.declare(tensor.name.clone(), tensor.kind.dtype, &mapping, origin)
        } else {
            let target = self.builder.target();
            let nearest = within(target.tiles_of(tiles.start / target.tiles)).unwrap_or(view);
            self.builder.brought(&tensor.name, &nearest)?
        };
        self.copies.entry(id).or_default().push(copy.clone());
        Ok(copy)
    }

    /// The mapping that the user or a creator asks a tensor to have.
    fn asked_mapping(&self, id: ValueId) -> Result<Option<Mapping>> {
        let tensor = self.network.tensor(id);
        let Some(layout) = self.choices.layouts.get(&id) else {
            return Ok(self.creations.get(&id).map(|creation| creation.mapping.clone()));
        };
        let mapping = match self.choices.model_of(self.network, id) {
            Some(model) if self.choices.waits_for(self.network, id).is_none() => {
                return self.asked_mapping(model);
            }
            Some(model) => self.view(model).mapping(),
            None => self.sites.of_tensor(id).mapping(layout, &tensor.kind),
        };
        mapping.map(Some).map_err(|error| error.about(format_args!("`{}`", tensor.name)))
    }

    fn add_input(&mut self, id: ValueId) -> Result<()> {
        let tensor = self.network.tensor(id);
        let values: Values = match &tensor.source {
            Source::Input(Some(values)) if values.shape().len() > tensor.kind.shape.len() => {
                let values = values.clone();
                Values::made(move |batch| values.slice(batch.number))
            }
            Source::Input(Some(values)) | Source::Literal(values) => Values::known(values.clone()),
            Source::Weight(values) => match values.place_to_stream() {
                Some(place) => Values::InFile(place.clone()),
                None => {
                    let values = values.clone();
                    Values::made(move |_| values.read().expect("it is read before a run").clone())
                }
            },
            Source::Input(None) | Source::Node(_) => {
                let name = tensor.name.clone();
                let kind = tensor.kind.clone();
                let domain = self.domains[id.0];
                let seed = self.seed;
                // Every replica has the same weights.
                let step = if tensor.is_streamed() { BATCH_SEED_STEP } else { 0 };
                Values::made(move |batch| {
                    generate::values(
                        &name,
                        &kind,
                        domain,
                        seed ^ step.wrapping_mul(batch.number as u64),
                    )
                })
            }
        };
        let origin =
            if tensor.is_streamed() { Origin::Input(values) } else { Origin::Weight(values) };
        let mapping = self.asked_mapping(id)?.expect("every input has a layout");
        let view = self.builder.declare(tensor.name.clone(), tensor.kind.dtype, &mapping, origin);
        let reader = self
            .sites
            .first_reader(id)
            .filter(|_| tensor.is_streamed() && !self.network.stages.is_empty());
        if let Some((reader, _)) = reader {
            self.enter(self.network.node(reader), None)?;
            self.builder.stream_in(&view);
        }
        self.tensors[id.0] = Some(view);
        Ok(())
    }

    /// What follows is done for this node, in its scope and its part of the run.
    fn enter(&mut self, node: &Node, algorithm: Option<Algorithm>) -> Result<()> {
        let scope = self.sites.of_node(node).scope;
        let begin = |builder: &mut ProgramBuilder| {
            builder.enter(scope);
            builder.begin(&node.name, &node.op_type, algorithm.map(Algorithm::name));
        };
        if self.parts.enter(node, &mut self.builder, &self.tensors, begin)? {
            self.copies.clear();
            self.part_start = self.builder.step_count();
        }
        Ok(())
    }

    /// Copies the outputs that show a weight, which is about to change, unless the host has them.
    fn keep_outputs_of(&mut self, weight: &Tensor) -> Result<()> {
        let network = self.network;
        for (_, id) in network.outputs.iter().take_while(|it| network.sent(&it.0) != Sent::Never) {
            let shows_it =
                |view: &&Tensor| view.vars().iter().any(|var| weight.vars().contains(var));
            let view = self.tensors[id.0].as_ref().filter(shows_it);
            if let Some(view) =
                view.filter(|_| network.stages.is_empty() && !self.kept.contains_key(id))
            {
                let copy = self.builder.copied(
                    "copy an output that shows the weight",
                    view,
                    &self.builder.clone_mapping(view),
                )?;
                self.kept.insert(*id, copy);
            }
        }
        Ok(())
    }

    fn add_node(&mut self, index: NodeId) -> Result<()> {
        let network = self.network;
        let node = self.network.node(index);
        let site = self.sites.of_node(node);
        let plan = self.choices.plan(network, index, site)?;
        self.enter(node, plan.algorithm)?;
        let operand = |input: &Value| {
            if node.op.operator.reads_anywhere() {
                Ok(self.view(input.id))
            } else {
                self.operand(input.id)
            }
        };
        let inputs: Vec<Tensor> = node.op.inputs.iter().map(operand).collect::<Result<_>>()?;
        if node.op.is::<Update>() {
            self.keep_outputs_of(&inputs[0])?;
        }
        let wanted: Vec<bool> = node.outputs.iter().map(|&id| network.tensor(id).is_live).collect();
        let created = |(slot, &id): (usize, &ValueId)| {
            if node.op.operator.creates_output(slot) { self.asked_mapping(id) } else { Ok(None) }
        };
        let created = node.outputs.iter().enumerate().map(created).collect::<Result<Vec<_>>>()?;
        let older = self.builder.variable_count();
        let first_step = self.builder.step_count();
        let outputs = node.op.lower(&mut self.builder, &plan, &inputs, &wanted, &created)?;
        // A loop's end also depends on its start.
        if !node.op.is::<LoopEnd>() {
            // A loop slices a stack where it lies, but re-stacks a copy that lies just the same.
            let slice = |it| self.builder.as_stack(it).map(|stack| stack.slice.structure());
            let views: Vec<_> = inputs
                .iter()
                .map(|it| (it.structure(), it.whole_variable().is_some(), slice(it)))
                .collect();
            let created: Vec<_> =
                created.iter().map(|it| it.as_ref().map(Mapping::structure)).collect();
            let how = (plan.algorithm, &plan.split, plan.leader, plan.is_seeded);
            self.builder.key_steps(first_step, (node.op.signature(), how, views, wanted, created));
        }
        if plan.is_resident {
            self.resident
                .extend((first_step..self.builder.step_count()).map(|it| (it, self.part_start)));
            self.builder.describe(Decision::Resident);
        }
        let mut outputs: Vec<_> = node
            .outputs
            .iter()
            .copied()
            .zip(outputs)
            .filter(|o| network.tensor(o.0).is_live)
            .collect();
        // An output that is laid out like its sibling waits for it.
        outputs.sort_by_key(|output| self.choices.steps_among(network, output.0, &node.outputs));
        for (id, mut view) in outputs {
            let name = &network.tensor(id).name;
            debug_assert_eq!(*view.kind(), network.tensor(id).kind, "the type of {name}");
            if let Some(mapping) = self.asked_mapping(id)? {
                view = self.builder.arranged(Cause::AskedLayout(name.clone()), &view, &mapping)?;
            }
            if let &[var] = view.vars()
                && var.index() >= older
            {
                self.builder.name_after(var, name, &view)?;
            }
            self.tensors[id.0] = Some(view);
        }
        Ok(())
    }

    fn profile_of(&self, id: ValueId) -> Option<InputProfile> {
        let tensor = self.network.tensor(id);
        if !matches!(tensor.source, Source::Input(_) | Source::Weight(_)) {
            return None;
        }
        let mapping = self.tensors[id.0].as_ref()?.mapping().ok()?;
        let (layout, chooser, op) = match self.creations.get(&id) {
            None => (self.choices.layouts[&id].to_string(), Chooser::User, None),
            Some(Creation { layout, creator, .. }) => {
                (layout.clone(), creator.map_or(Chooser::Default, |_| Chooser::Op), *creator)
            }
        };
        Some(InputProfile {
            name: tensor.name.clone(),
            dtype: tensor.kind.dtype,
            shape: tensor.kind.shape.clone(),
            layout,
            tiles_used: mapping.footprint().tiles().len(),
            chosen_by: op.map_or(chooser.word(), |op| &self.network.node(op).name).to_owned(),
            chooser,
            is_weight: !tensor.is_streamed(),
        })
    }
}
