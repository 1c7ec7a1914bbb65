//! Growing the program from the network, one op at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::choices::Choices;
use super::creation::{self, Creation};
use super::inputs::first_values;
use super::order::{Task, order};
use super::parts::Parts;
use super::sites::Sites;
use crate::engine::Host;
use crate::error::{Result, ensure};
use crate::graph::{Item, Network, Node, NodeId, Origin, Period, Source, TensorInfo};
use crate::ops::deployment::Load;
use crate::ops::{Algorithm, Domain, Plan, ValueId};
use crate::profile::{Chooser, InputProfile};
use crate::program::{Cache, Program, ProgramBuilder, Sent, Storage, Values};
use crate::tensor::{Mapping, Structure, Tensor};
use crate::threads::Threads;
use crate::tiles::{Cause, Decision, Row};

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

    /// For what `other` keeps between runs, the mapping that it has here, where `own` was lowered. Both
    /// networks are read from one file.
    pub(crate) fn kept_mappings(
        &self,
        own: &Network,
        other: &Network,
    ) -> BTreeMap<ValueId, Mapping> {
        let is_kept = |tensor: &TensorInfo| {
            tensor.is_live && tensor.storage.outlives_the_run() && tensor.origin != Origin::Added
        };
        let kept = own.ids().filter(|&id| is_kept(own.tensor(id)));
        let by_origin: HashMap<_, _> =
            kept.map(|id| (own.tensor(id).origin, self.view(id))).collect();
        let mapping_of = |id: ValueId| {
            let tensor = Some(other.tensor(id)).filter(|tensor| is_kept(tensor))?;
            let view = by_origin.get(&tensor.origin).filter(|view| *view.kind() == tensor.kind)?;
            Some((id, view.mapping().ok()?))
        };
        other.ids().filter_map(mapping_of).collect()
    }
}

/// How much of a network becomes a program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Whole,
    /// Gradients are neither summed over replicas nor applied. That is enough to cost a micro-batch.
    WithoutUpdates,
}

pub(crate) fn grow(
    network: &Network,
    choices: &Choices,
    extent: Extent,
    cache: &Arc<Cache>,
    seed: u64,
    host: &Host,
) -> Result<Lowered> {
    host.report("creating inputs", "", 0, network.node_count());
    let mut builder = ProgramBuilder::with_cache(cache.clone(), network.batches, network.samples());
    if let Some(row) = network.io_row {
        builder.use_io_tiles(network.rows.get(row));
    }
    let mut grower = Grower::new(&mut builder, Sites::new(network, cache), choices, seed, host)?;
    grower.grow(extent)?;

    for output in &network.outputs {
        if extent == Extent::WithoutUpdates && grower.tensors[output.id.0].is_none() {
            continue;
        }
        let view = grower.kept.get(&output.id).cloned().unwrap_or_else(|| grower.view(output.id));
        grower.builder.add_output(&output.name, &view, output.sent);
    }
    let inputs = network.ids().filter_map(|id| grower.profile_of(id)).collect();
    let Grower { tensors, creations, resident_steps, .. } = grower;
    let mut program = builder.finish();
    program.make_resident(&resident_steps)?;
    Ok(Lowered { program, tensors, creations, inputs })
}

/// Adds a network's steps to the current row of a program that is being built, and gives its outputs.
/// `inputs` stand for the network's own and then for its weights, in their order.
pub(super) fn grow_within(
    builder: &mut ProgramBuilder,
    sites: Sites<'_>,
    choices: &Choices,
    inputs: &[Option<Tensor>],
) -> Result<Vec<Tensor>> {
    ensure!(
        choices.plans.values().all(|plan| !plan.is_resident),
        "`resident` is for the ops of a model; lay the weight out where it is read instead"
    );
    let host = Host { threads: Threads::ONE, ..Host::default() };
    let row = builder.current_row();
    let mut grower = Grower { row: Some(row), ..Grower::new(builder, sites, choices, 0, &host)? };
    for (view, tensor) in grower.tensors.iter_mut().zip(&sites.network.tensors) {
        if let Origin::Given(number) = tensor.origin {
            *view = inputs.get(number).cloned().flatten();
        }
    }
    grower.grow(Extent::Whole)?;
    Ok(sites.network.outputs.iter().map(|output| grower.view(output.id)).collect())
}

struct Grower<'a> {
    network: &'a Network,
    choices: &'a Choices,
    sites: Sites<'a>,
    host: &'a Host,
    builder: &'a mut ProgramBuilder,
    /// The row that every step is charged to, in place of its node's.
    row: Option<Arc<Row>>,
    creations: HashMap<ValueId, Creation>,
    tensors: Vec<Option<Tensor>>,
    /// Those of tensors that are read outside their scope.
    copies: HashMap<ValueId, Vec<Tensor>>,
    /// Copies of the outputs that show state as it was before it was overwritten.
    kept: HashMap<ValueId, Tensor>,
    resident_steps: BTreeSet<usize>,
    parts: Parts<'a>,
    domains: Vec<Domain>,
    seed: u64,
}

impl<'a> Grower<'a> {
    fn new(
        builder: &'a mut ProgramBuilder,
        sites: Sites<'a>,
        choices: &'a Choices,
        seed: u64,
        host: &'a Host,
    ) -> Result<Self> {
        let network = sites.network;
        Ok(Self {
            creations: creation::create_all(&sites, choices, host.threads)?,
            tensors: vec![None; network.tensors.len()],
            copies: HashMap::new(),
            domains: network.domains(),
            network,
            choices,
            sites,
            host,
            builder,
            row: None,
            parts: Parts::new(network),
            kept: HashMap::new(),
            resident_steps: BTreeSet::new(),
            seed,
        })
    }

    fn grow(&mut self, extent: Extent) -> Result<()> {
        let network = self.network;
        let is_left_out = |item: &Item| {
            let period = network.node(item.first()).slot.period;
            extent == Extent::WithoutUpdates && matches!(period, Period::Reduce | Period::Update)
        };
        for task in order(self.network, self.choices)? {
            match task {
                Task::Declare(id) if self.tensors[id.0].is_some() => {}
                Task::Declare(id) => self.add_input(id)?,
                Task::Lower(item) if is_left_out(item) => {}
                Task::Lower(item) => self.add_item(item)?,
            }
        }
        self.parts.close_pipeline(self.builder, &self.tensors)
    }

    fn view(&self, id: ValueId) -> Tensor {
        self.tensors[id.0].clone().expect("tensors are lowered before their readers")
    }

    /// A tensor within the current scope. It crosses to each IPU once.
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
        let copy = match &tensor.source {
            // As in PopART, each scope has its own constants.
            Source::Literal(values) if !self.choices.layouts.contains_key(&id) => {
                let mapping = Mapping::linear(&tensor.kind, tiles);
                let values = Values::known(values.clone());
                self.builder.declare(
                    tensor.name.clone(),
                    tensor.kind.dtype,
                    &mapping,
                    Storage::Constant,
                    values,
                )
            }
            _ => {
                let target = self.builder.target();
                let nearest = within(target.tiles_of(tiles.start / target.tiles)).unwrap_or(view);
                self.builder.copied_into_scope(&tensor.name, &nearest)?
            }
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
        let network = self.network;
        let tensor = network.tensor(id);
        // The stage that first reads an input takes it from the host.
        if let Some(first) = network.readers().first_use(id)
            && tensor.is_streamed()
            && !network.stages.is_empty()
        {
            self.enter_part(network.node(first.node))?;
        }
        let values = first_values(tensor, self.domains[id.0], self.seed);
        let mapping = self.asked_mapping(id)?.expect("every input has a layout");
        let view = self.builder.declare(
            tensor.name.clone(),
            tensor.kind.dtype,
            &mapping,
            tensor.storage,
            values,
        );
        if tensor.is_carried {
            self.builder.carry(&view);
        }
        self.tensors[id.0] = Some(view);
        Ok(())
    }

    fn enter_part(&mut self, node: &Node) -> Result<()> {
        if self.parts.enter(node.slot, self.builder, &self.tensors)? {
            self.copies.clear();
        }
        Ok(())
    }

    fn add_item(&mut self, item: &Item) -> Result<()> {
        self.add_node(item.first())?;
        match item {
            Item::Node(_) => Ok(()),
            Item::Loop(looped) => self.add_body(&looped.body, looped.end),
            Item::Branch(branch) => {
                // What one side copies is not there if the other side runs.
                let copies = self.copies.clone();
                self.add_body(&branch.if_true, branch.middle)?;
                self.copies.clone_from(&copies);
                self.add_body(&branch.if_false, branch.end)?;
                self.copies = copies;
                Ok(())
            }
        }
    }

    fn add_body(&mut self, items: &[Item], end: NodeId) -> Result<()> {
        for item in items {
            self.add_item(item)?;
        }
        self.add_node(end)
    }

    fn add_node(&mut self, id: NodeId) -> Result<()> {
        let node = self.network.node(id);
        self.host.go_on()?;
        self.host.report("lowering", &node.row.name, id.0, self.network.node_count());
        self.lower(id, node).map_err(|error| node.blame(error))
    }

    fn lower(&mut self, id: NodeId, node: &Node) -> Result<()> {
        let network = self.network;
        let operator = &node.op.operator;
        let site = self.sites.of_node(node);
        let plan = self.choices.plan(network, id, site)?;
        self.enter_part(node)?;
        self.builder.enter(site.scope);
        self.builder
            .begin(self.row.as_ref().unwrap_or(&node.row), plan.algorithm.map(Algorithm::name));

        let mut inputs = Vec::new();
        for input in node.inputs() {
            inputs.push(if operator.reads_anywhere() {
                self.view(input)
            } else {
                self.operand(input)?
            });
        }
        let is_state = |&id: &ValueId| {
            network.tensor(id).storage == Storage::State
                || network.maker(id).is_some_and(|maker| maker.op.is::<Load>())
        };
        for state in node.op.overwritten().filter(is_state) {
            self.keep_outputs_that_show(state)?;
        }
        let wanted: Vec<bool> = node.outputs.iter().map(|&id| network.tensor(id).is_live).collect();
        let mut created = Vec::new();
        for (slot, &output) in node.outputs.iter().enumerate() {
            created.push(if operator.creates_output(slot) || operator.works_where_asked() {
                self.asked_mapping(output)?
            } else {
                None
            });
        }

        let older_variables = self.builder.variable_count();
        let first_step = self.builder.step_count();
        let outputs = node.op.lower(self.builder, &plan, &inputs, &wanted, &created)?;
        if operator.has_repeatable_steps() {
            let key = self.kernel_key(node, &plan, &inputs, &wanted, &created);
            self.builder.key_steps(first_step, key);
        }
        if plan.is_resident {
            self.resident_steps.extend(first_step..self.builder.step_count());
            self.builder.describe(Decision::Resident);
        }
        self.take_outputs(node, outputs, older_variables)
    }

    /// All that the cycles of a node's kernels follow from.
    fn kernel_key(
        &self,
        node: &Node,
        plan: &Plan,
        inputs: &[Tensor],
        wanted: &[bool],
        created: &[Option<Mapping>],
    ) -> Structure {
        let mut parts = Vec::new();
        let mut kinds = Vec::new();
        for input in inputs {
            // A loop slices a stack where it lies, but stacks again a copy that lies just the same.
            let slice = self.builder.as_stack(input).map(|stack| stack.slice.structure());
            kinds.push((input.whole_variable().is_some(), slice.is_some()));
            parts.push(input.structure());
            parts.extend(slice);
        }
        parts.extend(created.iter().flatten().map(Mapping::structure));
        let is_created: Vec<_> = created.iter().map(Option::is_some).collect();
        Structure::of((node.op.signature(), plan, kinds, wanted, is_created), &parts)
    }

    /// Lays out a node's live outputs as they are asked to lie, and names their new variables.
    fn take_outputs(
        &mut self,
        node: &Node,
        views: Vec<Tensor>,
        older_variables: usize,
    ) -> Result<()> {
        let network = self.network;
        let outputs = node.outputs.iter().copied().zip(views);
        let mut outputs: Vec<_> = outputs.filter(|&(id, _)| network.tensor(id).is_live).collect();
        // An output that is laid out like its sibling waits for it.
        outputs.sort_by_key(|&(id, _)| self.choices.steps_among(network, id, &node.outputs));
        for (id, mut view) in outputs {
            let name = &network.tensor(id).name;
            debug_assert_eq!(*view.kind(), network.tensor(id).kind, "the type of {name}");
            if let Some(mapping) = self.asked_mapping(id)? {
                view = self.builder.arranged(Cause::AskedLayout(name.clone()), &view, &mapping)?;
            }
            if let &[var] = view.vars()
                && var.index() >= older_variables
            {
                self.builder.name_after(name, &view)?;
            }
            self.tensors[id.0] = Some(view);
        }
        Ok(())
    }

    /// Copies the outputs that show some state, which is about to change. A pipeline's stages have
    /// given theirs to the host by then.
    fn keep_outputs_that_show(&mut self, state: ValueId) -> Result<()> {
        if !self.network.stages.is_empty() {
            return Ok(());
        }
        let state = self.view(state);
        for output in self.network.outputs.iter().filter(|output| output.sent != Sent::Never) {
            if let Some(view) = &self.tensors[output.id.0]
                && view.vars().iter().any(|var| state.vars().contains(var))
                && !self.kept.contains_key(&output.id)
            {
                let mapping = self.builder.clone_mapping(view);
                let copy =
                    self.builder.copied("copy an output that shows the weight", view, &mapping)?;
                self.kept.insert(output.id, copy);
            }
        }
        Ok(())
    }

    fn profile_of(&self, id: ValueId) -> Option<InputProfile> {
        let tensor = self.network.tensor(id);
        if !matches!(tensor.source, Source::Input(_) | Source::Weight(_)) {
            return None;
        }
        let mapping = self.tensors[id.0].as_ref()?.mapping().ok()?;
        let (layout, chooser, creator) = match self.creations.get(&id) {
            None => (self.choices.layouts[&id].to_string(), Chooser::User, None),
            Some(Creation { layout, creator: None, .. }) => {
                (layout.clone(), Chooser::Default, None)
            }
            Some(Creation { layout, creator, .. }) => (layout.clone(), Chooser::Op, *creator),
        };
        Some(InputProfile {
            name: tensor.name.clone(),
            dtype: tensor.kind.dtype,
            shape: tensor.kind.shape.clone(),
            layout,
            tiles_used: mapping.footprint().tiles().len(),
            chosen_by: creator
                .map_or(chooser.word(), |node| &self.network.node(node).row.name)
                .to_owned(),
            chooser,
            is_weight: !tensor.is_streamed(),
            is_offloaded: tensor.storage == Storage::Remote,
        })
    }
}
