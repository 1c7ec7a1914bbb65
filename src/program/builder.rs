//! Growing a program from variables, copies and compute sets, as ops do to lower themselves.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use super::batches::{Batch, Batches, Output, Sent};
use super::cache::Cache;
use super::control::{Control, Frame, FrameId};
use super::parts::Stage;
use super::parts::{
    Compute, Input, OpId, OpLabel, Operand, Origin, Products, Program, Source, Stack, Step, Values,
    Variable,
};
use super::site::Site;
use crate::error::{Result, ensure};
use crate::exchange::{Delivery, Route};
use crate::tensor::{
    Array, DType, Fingerprint, Mapping, Pieces, ProgramId, Regions, Tensor, TensorType, TileId,
    TileRange, VarId,
};
use crate::tiles::{Cause, Decision, Kernel, Scope, Target};

/// Builds a [`Program`] by hand. Steps run in the order in which they are added.
///
/// ```
/// use ipusim::{Array, DType, ProgramBuilder, Target};
///
/// let mut builder = ProgramBuilder::new(Target::named("mk2")?);
/// let x = builder.input("x", Array::new(&[2, 2], &[1, 2, 3, 4])?, &"tile:0".parse()?)?;
/// let y = builder.variable("y", DType::I32, &[2, 2], &"tile:1".parse()?)?;
/// builder.begin_op("transpose");
/// builder.copy(&x.permute(&[1, 0])?, &y)?;
/// builder.output("y", &y)?;
///
/// let run = builder.finish().run()?;
/// assert_eq!(run.output("y")?.to_vec::<i32>()?, [1, 3, 2, 4]);
/// assert_eq!(run.profile().op("transpose").map(|op| op.counts.bytes_sent), Some(16));
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Debug)]
pub struct ProgramBuilder {
    pub(super) program: Program,
    pub(super) id: ProgramId,
    /// The row of the profile that new steps are charged to.
    pub(super) op: Option<OpId>,
    pub(super) stacks: HashMap<VarId, Stack>,
    pub(super) rows: HashMap<String, OpId>,
    /// Where new work is planned.
    scope: Scope,
    /// The loops that are being built, each with the control that came before it.
    pub(super) open: Vec<(FrameId, Vec<Control>)>,
    /// Of the pipeline that is being built.
    pub(super) stages: Vec<Stage>,
    /// The last list of each length that a kernel ran on. Most steps can share one.
    tile_lists: HashMap<usize, Arc<[TileId]>>,
}

impl ProgramBuilder {
    pub(crate) fn with_cache(cache: Arc<Cache>, batches: Batches) -> Self {
        let scope = cache.target.scope(cache.target.all_tiles());
        let program = Program {
            target: cache.target.clone(),
            cache,
            ops: Vec::new(),
            variables: Vec::new(),
            steps: Vec::new(),
            control: Vec::new(),
            frames: vec![Frame { parent: FrameId::PROGRAM, steps: 0..0 }],
            outputs: Vec::new(),
            batches,
            pipeline: None,
            inputs: Vec::new(),
        };
        Self {
            program,
            tile_lists: HashMap::new(),
            id: ProgramId::unique(),
            op: None,
            stacks: HashMap::new(),
            rows: HashMap::new(),
            scope,
            open: Vec::new(),
            stages: Vec::new(),
        }
    }

    pub(crate) fn target(&self) -> &Target {
        &self.program.target
    }

    /// Those of the scope in hand.
    pub(crate) fn tiles(&self) -> TileRange {
        self.scope.tiles
    }

    pub(crate) fn site(&self) -> Site<'_> {
        Site { cache: &self.program.cache, scope: self.scope }
    }

    pub(crate) fn enter(&mut self, scope: Scope) {
        self.scope = scope;
    }

    /// As [`Site::plan`].
    pub(crate) fn plan<T: Any + Send + Sync>(
        &self,
        key: impl Hash,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.site().plan(key, make)
    }

    /// Where the elements of `view` are now, unless it repeats some or is too ragged to describe.
    pub(crate) fn mapping_in_place(&self, view: &Tensor) -> Option<Mapping> {
        // Equal views then share a mapping, and all that is worked out from it.
        let find = || Ok(if view.repeats() { None } else { view.mapping().ok() });
        let known = self.plan(("in place", view.structure()), find).ok()?;
        known.as_ref().as_ref().map(|mapping| mapping.reshaped(view.shape()))
    }

    /// The mapping of a clone of `view`: in place, or else linear, so that a broadcast scalar does
    /// not pile up on one tile.
    pub(crate) fn clone_mapping(&self, view: &Tensor) -> Mapping {
        self.mapping_in_place(view).unwrap_or_else(|| self.site().linear(view.kind(), 0))
    }

    /// Charges the steps that follow to the row of this name, which may be new.
    pub(crate) fn begin(&mut self, name: &str, op_type: &str, algorithm: Option<&'static str>) {
        let ops = &mut self.program.ops;
        let tiles = self.scope.tiles;
        let row = *self.rows.entry(name.to_owned()).or_insert_with(|| {
            let name = name.to_owned();
            let op_type = op_type.to_owned();
            ops.push(OpLabel { name, op_type, algorithm, tiles, plan: Vec::new() });
            OpId(ops.len() - 1)
        });
        ops[row.0].algorithm = ops[row.0].algorithm.or(algorithm);
        self.op = Some(row);
    }

    pub(super) fn frame(&self) -> FrameId {
        self.open.last().map_or(FrameId::PROGRAM, |open| open.0)
    }

    fn current_op(&mut self) -> OpId {
        if self.op.is_none() {
            self.begin("program", "Custom", None);
        }
        self.op.expect("an op has begun")
    }

    /// Records a planner's choice for `explain`.
    pub(crate) fn describe(&mut self, choice: impl Into<Decision>) {
        let op = self.current_op();
        self.program.ops[op.0].plan.push(choice.into());
    }

    pub(crate) fn add_output(&mut self, name: &str, view: &Tensor, sent: Sent) {
        self.program.outputs.push(Output { name: name.to_owned(), view: view.clone(), sent });
    }

    pub(crate) fn declare(
        &mut self,
        name: String,
        dtype: DType,
        mapping: &Mapping,
        origin: Origin,
    ) -> Tensor {
        let var = VarId::new(self.program.variables.len());
        let frame = FrameId::PROGRAM;
        let variable = Variable {
            name,
            dtype,
            mapping: mapping.clone(),
            origin,
            replicated: false,
            is_optimizer_state: false,
            frame,
        };
        self.program.variables.push(variable);
        mapping.bind(dtype, self.id, var)
    }

    pub(crate) fn variable_count(&self) -> usize {
        self.program.variables.len()
    }

    /// Names a variable after the tensor that it holds, and gives it that tensor's shape.
    pub(crate) fn name_after(&mut self, var: VarId, name: &str, view: &Tensor) -> Result<()> {
        let variable = &mut self.program.variables[var.index()];
        name.clone_into(&mut variable.name);
        if view.whole_variable() == Some(var) {
            variable.mapping = view.mapping()?;
        }
        Ok(())
    }

    fn owned_name(&mut self, what: &str) -> String {
        let op = self.current_op();
        format!("{what} in {}", self.program.ops[op.0].name)
    }

    /// A temporary of the current op.
    pub(crate) fn allocate(&mut self, what: &str, dtype: DType, mapping: &Mapping) -> Tensor {
        let name = self.owned_name(what);
        let temporary = self.declare(name, dtype, mapping, Origin::Temporary);
        self.program.variables[temporary.vars()[0].index()].frame = self.frame();
        temporary
    }

    /// A constant of the current op.
    pub(crate) fn constant(
        &mut self,
        what: &str,
        dtype: DType,
        mapping: &Mapping,
        values: impl Fn() -> Array + Send + Sync + 'static,
    ) -> Tensor {
        let name = self.owned_name(what);
        self.declare(name, dtype, mapping, Origin::Weight(Values::made(move |_| values())))
    }

    /// Zeros that last from one training step to the next.
    pub(crate) fn optimizer_state(
        &mut self,
        what: &str,
        dtype: DType,
        mapping: &Mapping,
    ) -> Tensor {
        let state = self.constant(what, dtype, mapping, move || Array::scalar(dtype, 0.0));
        self.program.variables[state.vars()[0].index()].is_optimizer_state = true;
        state
    }

    /// The replica's number, as a u32 in every element.
    pub(crate) fn replica_number(&mut self, mapping: &Mapping) -> Tensor {
        let name = self.owned_name("the replica's number");
        let number = |batch: Batch| Array::scalar(DType::U32, batch.replica as i64);
        self.declare(name, DType::U32, mapping, Origin::Weight(Values::made(number)))
    }

    /// One constant on the scope's first tile, broadcast to a type's shape.
    pub(crate) fn filled(&mut self, kind: &TensorType, value: f64) -> Result<Tensor> {
        let scalar = Array::scalar(kind.dtype, value);
        let mapping = Mapping::on_tile(&[], self.tiles().tile(0));
        self.constant("a constant", kind.dtype, &mapping, move || scalar.clone())
            .broadcast(&kind.shape)
    }

    /// All of a variable that `whole` shows, as one axis in the order of its addresses.
    pub(crate) fn storage_of(&self, whole: &Tensor) -> Tensor {
        let var = whole.whole_variable().expect("the tensor is a whole variable");
        let shares = self.program.variables[var.index()].footprint().shares();
        Mapping::runs(&[whole.len()], shares.map(|(tile, len)| (len, tile))).bind(
            whole.dtype(),
            self.id,
            var,
        )
    }

    /// A copy of `source` under `mapping`.
    pub(crate) fn copied(
        &mut self,
        cause: impl Into<Cause>,
        source: &Tensor,
        mapping: &Mapping,
    ) -> Result<Tensor> {
        let copy = self.allocate("a copy", source.dtype(), mapping);
        self.copy_all(cause, &[(source, &copy)])?;
        Ok(copy)
    }

    /// `source` under `mapping`, copied unless it already is.
    pub(crate) fn arranged(
        &mut self,
        cause: impl Into<Cause>,
        source: &Tensor,
        mapping: &Mapping,
    ) -> Result<Tensor> {
        let in_place =
            source.whole_variable().is_some() && source.structure() == mapping.structure();
        if in_place { Ok(source.clone()) } else { self.copied(cause, source, mapping) }
    }

    /// Copies each source to its destination in one superstep. Destinations must not overlap.
    pub(crate) fn copy_all(
        &mut self,
        cause: impl Into<Cause>,
        pairs: &[(&Tensor, &Tensor)],
    ) -> Result<()> {
        self.deliver(cause, pairs, Delivery::Copy)
    }

    /// Fills a whole variable from one that lies alike in the next replica, which for the last is the
    /// first.
    pub(crate) fn copy_from_next_replica(
        &mut self,
        cause: impl Into<Cause>,
        source: &Tensor,
        destination: &Tensor,
    ) -> Result<()> {
        let route = Route::new(source.clone(), destination.mapping()?.holdings(), Delivery::Copy);
        self.push(cause, vec![route], destination.vars().to_vec(), None).is_between_replicas = true;
        Ok(())
    }

    pub(super) fn deliver(
        &mut self,
        cause: impl Into<Cause>,
        pairs: &[(&Tensor, &Tensor)],
        delivery: Delivery,
    ) -> Result<()> {
        let mut routes = Vec::new();
        let mut writes = Vec::new();
        for &(source, destination) in pairs {
            let from = source.kind();
            let to = destination.kind();
            ensure!(from == to, "{from} cannot be copied to {to}");
            let replicated = source.may_repeat() && source.repeats();
            for (var, wanted) in self.places_of(destination)? {
                self.program.variables[var.index()].replicated |= replicated;
                routes.push(Route::new(source.clone(), wanted, delivery));
                writes.push(var);
            }
        }
        if !routes.is_empty() {
            self.push(cause, routes, writes, None);
        }
        Ok(())
    }

    /// For each variable under a destination, the positions that each tile holds.
    fn places_of(&self, destination: &Tensor) -> Result<Vec<(VarId, Arc<Regions>)>> {
        if destination.len() == 0 {
            return Ok(Vec::new());
        }
        if let Some(var) = destination.whole_variable() {
            return Ok(vec![(var, destination.mapping()?.holdings())]);
        }
        let mut pieces: BTreeMap<VarId, Pieces> = BTreeMap::new();
        destination.locate_all(|slot, tile, nest| {
            pieces.entry(destination.vars()[slot]).or_default().add(tile, nest);
        });
        let footprint = |var: VarId| self.program.variables[var.index()].footprint();
        let regions =
            |(var, pieces): (_, Pieces)| (var, Arc::new(pieces.regions_within(footprint(var))));
        Ok(pieces.into_iter().map(regions).collect())
    }

    /// Adds a compute set on ascending `tiles`. Each tile's kernel writes its share of the `outputs`,
    /// which are whole variables and all different, so no two writes can overlap.
    pub(crate) fn compute(
        &mut self,
        cause: impl Into<Cause>,
        tiles: &[TileId],
        operands: Vec<Operand>,
        outputs: &[&Tensor],
        kernel: Kernel,
    ) {
        debug_assert!(tiles.is_sorted_by(|a, b| a < b));
        if tiles.is_empty() {
            return;
        }
        let mut routes = Vec::new();
        let input = |operand: Operand| match operand.0 {
            Source::Local(var) => Input::Local(var),
            Source::Routed(route) => {
                routes.push(route);
                Input::Delivered
            }
        };
        let inputs = operands.into_iter().map(input).collect();
        let whole =
            |output: &&Tensor| output.whole_variable().expect("outputs are whole variables");
        let writes = outputs.iter().map(whole).collect();
        let list = self.tile_lists.entry(tiles.len()).or_default();
        // With no early exit, the comparison is vectorised.
        let is_same =
            list.iter().zip(tiles).fold(list.len() == tiles.len(), |so, it| so & (it.0 == it.1));
        if !is_same {
            *list = tiles.into();
        }
        let tiles = list.clone();
        let destinations = Vec::new();
        self.push(
            cause,
            routes,
            writes,
            Some(Compute {
                tiles,
                inputs,
                kernel,
                key: None,
                is_element_wise: false,
                destinations,
            }),
        );
    }

    /// As [`Self::compute`], for a kernel that may write each element over the one that it reads.
    pub(crate) fn compute_element_wise(
        &mut self,
        cause: impl Into<Cause>,
        operands: Vec<Operand>,
        output: &Tensor,
        kernel: Kernel,
    ) -> Result<()> {
        if output.len() > 0 {
            self.compute(cause, output.mapping()?.footprint().tiles(), operands, &[output], kernel);
            self.last_compute().is_element_wise = true;
        }
        Ok(())
    }

    /// The steps from the `first` on follow from `key` alone, and so need only be costed once.
    pub(crate) fn key_steps(&mut self, first: usize, key: impl Hash) {
        let mut computes =
            self.program.steps[first..].iter_mut().filter_map(|it| it.compute.as_mut()).peekable();
        if computes.peek().is_some() {
            let key = Fingerprint::of((key, self.scope, self.program.batches));
            computes.zip(0..).for_each(|(compute, nth)| compute.key = Some(key.joined(nth)));
        }
    }

    /// The step that was just added is a later pass of a serial split.
    pub(crate) fn reuse_code(&mut self) {
        self.program.steps.last_mut().expect("a step was just added").reuses_code = true;
    }

    /// The step that was just added starts a product of so many multiply-adds.
    pub(crate) fn count_products(&mut self, count: u64, dtype: DType) {
        let step = self.program.steps.last_mut().expect("a step was just added");
        step.products = Some(Products { count, dtype });
    }

    pub(super) fn last_compute(&mut self) -> &mut Compute {
        let step = self.program.steps.last_mut();
        step.and_then(|step| step.compute.as_mut()).expect("a compute set was just added")
    }

    pub(super) fn push(
        &mut self,
        cause: impl Into<Cause>,
        routes: Vec<Route>,
        writes: Vec<VarId>,
        compute: Option<Compute>,
    ) -> &mut Step {
        let op = self.current_op();
        let frame = self.frame();
        self.program.control.push(Control::Step(self.program.steps.len()));
        self.program.steps.push(Step {
            op,
            cause: cause.into(),
            routes,
            writes,
            compute,
            is_between_replicas: false,
            reuses_code: false,
            products: None,
            sent: Vec::new(),
            frame,
        });
        self.program.steps.last_mut().expect("a step was just added")
    }
}
