//! Growing a program: variables, copies and compute sets.

use std::any::Any;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use super::{
    Cache, Compute, Control, Input, OpId, OpLabel, Operand, Origin, Program, Source, Step, Variable,
};
use crate::error::{Result, ensure};
use crate::exchange::{Delivery, Route};
use crate::tensor::nest::Nest;
use crate::tensor::shape::checked_len;
use crate::tensor::{
    Array, DType, Layout, Mapping, Regions, Rule, Tensor, TensorType, TileId, VarId, regions_within,
};
use crate::tiles::{Kernel, Target};

/// Builds a [`Program`] by hand. Steps run in the order in which they are added.
///
/// ```
/// use ipusim::{Array, DType, ProgramBuilder, Target};
///
/// let mut builder = ProgramBuilder::new(Target::named("mk2")?);
/// let x = builder.input("x", Array::new(&[2, 2], &[1, 2, 3, 4])?, &"tile:0".parse()?)?;
/// let y = builder.variable("y", DType::I32, &[2, 2], &"tile:1".parse()?)?;
/// builder.copy(&x.permute(&[1, 0])?, &y)?;
/// builder.output("y", &y)?;
///
/// let run = builder.finish().run()?;
/// assert_eq!(run.output("y")?.to_vec::<i32>()?, [1, 3, 2, 4]);
/// assert_eq!(run.profile().totals.bytes_sent, 16);
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Debug)]
pub struct ProgramBuilder {
    pub(super) program: Program,
}

impl ProgramBuilder {
    /// An empty program for `target`.
    pub fn new(target: Target) -> Self {
        Self::with_cache(target, Arc::default())
    }

    /// Adds a variable of zeros. `like:NAME` names an earlier variable, and `auto` is `linear`.
    pub fn variable(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        layout: &Layout,
    ) -> Result<Tensor> {
        let mapping = self.map_by_hand(name, &TensorType::new(dtype, shape), layout)?;
        Ok(self.declare(name.to_owned(), dtype, &mapping, Origin::Temporary))
    }

    /// Adds a variable that the host fills with `values`.
    pub fn input(&mut self, name: &str, values: Array, layout: &Layout) -> Result<Tensor> {
        let (dtype, mapping) = (values.dtype(), self.map_by_hand(name, values.kind(), layout)?);
        let origin = Origin::Input(Arc::new(move || values.clone()));
        Ok(self.declare(name.to_owned(), dtype, &mapping, origin))
    }

    /// Adds a variable of zeros with each element on the tile that holds the same element of `view`.
    /// The clone of a view that repeats elements is spread linearly instead.
    pub fn clone_of(&mut self, name: &str, view: &Tensor) -> Result<Tensor> {
        self.check_own(view)?;
        let mapping = self.clone_mapping(view);
        Ok(self.declare(name.to_owned(), view.dtype(), &mapping, Origin::Temporary))
    }

    /// Adds a step that copies one view into another of the same type and shape.
    pub fn copy(&mut self, source: &Tensor, destination: &Tensor) -> Result<()> {
        self.check_own(source)?;
        self.check_own(destination)?;
        let writer = "the copy".to_owned();
        self.refuse_overlap([(writer, destination)])?;
        self.copy_all("copy", &[(source, destination)])
    }

    /// Charges the steps that follow to a new row of the profile.
    pub fn begin_op(&mut self, name: &str) {
        self.begin(name.to_owned(), "Custom".to_owned(), None);
    }

    /// Has the host read `view` when the program ends.
    pub fn output(&mut self, name: &str, view: &Tensor) -> Result<()> {
        self.check_own(view)?;
        let is_new = self.program.outputs.iter().all(|output| output.0 != name);
        ensure!(is_new, "there is already an output `{name}`");
        self.add_output(name, view);
        Ok(())
    }

    /// The finished program.
    pub fn finish(self) -> Program {
        self.program
    }

    fn map_by_hand(&self, name: &str, kind: &TensorType, layout: &Layout) -> Result<Mapping> {
        let about = |error: crate::Error| error.about(format_args!("variable `{name}`"));
        checked_len(&kind.shape).map_err(about)?;
        if let Rule::Like(other) = &layout.rule
            && let Some(other) = self.program.variables.iter().find(|v| v.name == *other)
        {
            let shape = other.mapping.shape();
            ensure!(shape == kind.shape, "`{name}` is {kind}, but `{}` is {shape:?}", other.name);
            return Ok(other.mapping.clone());
        }
        Mapping::from_layout(layout, kind, self.tiles()).map_err(about)
    }

    pub(super) fn check_own(&self, view: &Tensor) -> Result<()> {
        let variable = |slot: usize| self.program.variables.get(view.vars()[slot].index());
        let mut is_own = true;
        view.locate_all(|slot, tile, nest| {
            let last = nest.loops().iter().map(|l| (l.count - 1) * l.step.from).sum::<i32>();
            is_own &= variable(slot).is_some_and(|variable| {
                let held = variable.footprint().addresses(tile);
                let holds = |offset: i32| held.contains(&((nest.base.from + offset) as usize));
                variable.dtype == view.dtype() && holds(0) && holds(last)
            });
        });
        ensure!(is_own, "the tensor {} belongs to another program", view.kind());
        Ok(())
    }
}

/// What ops lower themselves with.
impl ProgramBuilder {
    pub(crate) fn with_cache(target: Target, cache: Arc<Cache>) -> Self {
        let program = Program {
            target,
            cache,
            ops: Vec::new(),
            variables: Vec::new(),
            steps: Vec::new(),
            control: Vec::new(),
            outputs: Vec::new(),
        };
        Self { program }
    }

    pub(crate) fn target(&self) -> &Target {
        &self.program.target
    }

    pub(crate) fn tiles(&self) -> usize {
        self.target().total_tiles()
    }

    /// A plan that depends only on `key` and the target, made once.
    pub(crate) fn plan<T: Any + Send + Sync>(
        &self,
        key: impl Hash,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.program.cache.get_or_make(key, make)
    }

    /// Where the elements of `view` are now, unless it repeats some or is too ragged to describe.
    pub(crate) fn mapping_in_place(&self, view: &Tensor) -> Option<Mapping> {
        let find = || if view.repeats() { None } else { view.mapping().ok() };
        if view.whole_variable().is_some() {
            return find();
        }
        let known = self.plan(("in place", view.structure()), || Ok(find())).ok()?;
        known.as_ref().as_ref().map(|mapping| mapping.reshaped(view.shape()))
    }

    /// The mapping of a clone of `view`: in place, or else linear, so that a broadcast scalar does
    /// not pile up on one tile.
    pub(crate) fn clone_mapping(&self, view: &Tensor) -> Mapping {
        self.mapping_in_place(view).unwrap_or_else(|| Mapping::linear(view.kind(), self.tiles()))
    }

    pub(crate) fn begin(&mut self, name: String, op_type: String, algorithm: Option<&'static str>) {
        self.program.ops.push(OpLabel { name, op_type, algorithm, plan: Vec::new() });
    }

    fn current_op(&mut self) -> OpId {
        if self.program.ops.is_empty() {
            self.begin_op("program");
        }
        OpId(self.program.ops.len() - 1)
    }

    /// Records a planner's choice for `explain`.
    pub(crate) fn describe(&mut self, choice: impl Into<String>) {
        let op = self.current_op();
        self.program.ops[op.0].plan.push(choice.into());
    }

    pub(crate) fn add_output(&mut self, name: &str, view: &Tensor) {
        self.program.outputs.push((name.to_owned(), view.clone()));
    }

    pub(crate) fn declare(
        &mut self,
        name: String,
        dtype: DType,
        mapping: &Mapping,
        origin: Origin,
    ) -> Tensor {
        let var = VarId::new(self.program.variables.len());
        let variable =
            Variable { name, dtype, mapping: mapping.clone(), origin, replicated: false };
        self.program.variables.push(variable);
        mapping.bind(dtype, var)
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
        self.declare(name, dtype, mapping, Origin::Temporary)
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
        self.declare(name, dtype, mapping, Origin::Weight(Arc::new(values)))
    }

    /// All of a variable that `whole` shows, as one axis in the order of its addresses.
    pub(crate) fn storage_of(&self, whole: &Tensor) -> Tensor {
        let var = whole.whole_variable().expect("the tensor is a whole variable");
        let shares = self.program.variables[var.index()].footprint().shares();
        Mapping::runs(&[whole.len()], shares.map(|(tile, len)| (len, tile)))
            .bind(whole.dtype(), var)
    }

    /// A copy of `source` under `mapping`.
    pub(crate) fn copied(
        &mut self,
        cause: &str,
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
        cause: &str,
        source: &Tensor,
        mapping: &Mapping,
    ) -> Result<Tensor> {
        let in_place =
            source.whole_variable().is_some() && source.structure() == mapping.structure();
        if in_place { Ok(source.clone()) } else { self.copied(cause, source, mapping) }
    }

    /// Copies each source to its destination in one superstep. Destinations must not overlap.
    pub(crate) fn copy_all(&mut self, cause: &str, pairs: &[(&Tensor, &Tensor)]) -> Result<()> {
        self.deliver(cause, pairs, Delivery::Copy)
    }

    pub(super) fn deliver(
        &mut self,
        cause: &str,
        pairs: &[(&Tensor, &Tensor)],
        delivery: Delivery,
    ) -> Result<()> {
        let (mut routes, mut writes) = (Vec::new(), Vec::new());
        for &(source, destination) in pairs {
            let (from, to) = (source.kind(), destination.kind());
            ensure!(from == to, "{from} cannot be copied to {to}");
            let replicated = source.may_repeat() && source.repeats();
            for (var, wanted) in self.places_of(destination)? {
                self.program.variables[var.index()].replicated |= replicated;
                routes.push(Route { source: source.clone(), wanted, delivery });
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
        let mut pieces: BTreeMap<VarId, Vec<(TileId, Nest)>> = BTreeMap::new();
        destination.locate_all(|slot, tile, nest| {
            pieces.entry(destination.vars()[slot]).or_default().push((tile, *nest));
        });
        let footprint = |var: VarId| self.program.variables[var.index()].footprint();
        let regions = |(var, pieces)| (var, Arc::new(regions_within(footprint(var), pieces)));
        Ok(pieces.into_iter().map(regions).collect())
    }

    /// Adds a compute set on ascending `tiles`. Each tile's kernel writes its share of the `outputs`,
    /// which are whole variables and all different, so no two writes can overlap.
    pub(crate) fn compute(
        &mut self,
        cause: &str,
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
                Input::Delivered(routes.len() - 1)
            }
        };
        let inputs = operands.into_iter().map(input).collect();
        let whole =
            |output: &&Tensor| output.whole_variable().expect("outputs are whole variables");
        let writes = outputs.iter().map(whole).collect();
        self.push(cause, routes, writes, Some(Compute { tiles: tiles.to_vec(), inputs, kernel }));
    }

    fn push(
        &mut self,
        cause: &str,
        routes: Vec<Route>,
        writes: Vec<VarId>,
        compute: Option<Compute>,
    ) {
        let op = self.current_op();
        self.program.control.push(Control::Step(self.program.steps.len()));
        self.program.steps.push(Step { op, cause: cause.to_owned(), routes, writes, compute });
    }
}
