//! The builder's public methods, which check what users give them.

use std::collections::HashMap;
use std::sync::Arc;

use super::batches::{Batches, Samples, Sent};
use super::builder::ProgramBuilder;
use super::cache::Cache;
use super::control::FrameId;
use super::finished::Declared;
use super::loops_by_hand::OpenLoop;
use super::overlap::refuse_repeats;
use super::variable::{Storage, Values};
use crate::error::{Error, Result, ensure};
use crate::tensor::shape::checked_len;
use crate::tensor::{Array, DType, Layout, Mapping, Rule, Tensor, TensorType, VarId};
use crate::tiles::{Row, RowId, Target};

/// What the builder knows of the user's own calls.
#[derive(Debug, Default)]
pub(super) struct ByHand {
    rows: HashMap<String, Arc<Row>>,
    /// The loops that have begun and not ended, outermost first.
    pub(super) loops: Vec<OpenLoop>,
    /// Each integer constant, with its values.
    pub(super) known: HashMap<VarId, (Tensor, Array)>,
    lowering: Option<Lowering>,
}

/// A user's op that is being lowered inside a model.
#[derive(Clone, Copy, Debug)]
struct Lowering {
    /// Older variables are the model's, which the op may only read.
    first_variable: usize,
    /// Its variables start as zeros each time that this body runs.
    frame: FrameId,
}

impl Default for ProgramBuilder {
    fn default() -> Self {
        Self::new(Target::default())
    }
}

impl ProgramBuilder {
    /// An empty program for `target`.
    pub fn new(target: Target) -> Self {
        Self::with_cache(Arc::new(Cache::new(target)), Batches::default(), Samples::One)
    }

    /// How many tiles there are to work on. A [`CustomOp`](crate::CustomOp) has those of its node's
    /// place, and numbers them from 0.
    pub fn tile_count(&self) -> usize {
        self.tiles().len()
    }

    /// Each element's tile, as an array of i32 in the view's shape.
    pub fn tile_of(&self, view: &Tensor) -> Result<Array> {
        self.check_own(view)?;
        view.tiles_from(self.tiles().start)
    }

    /// Adds a variable of zeros. `like:NAME` names the latest variable of that name, and `auto` is `linear`.
    pub fn variable(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        layout: &Layout,
    ) -> Result<Tensor> {
        let kind = TensorType::new(dtype, shape);
        self.declare_by_hand(name, &kind, layout, Storage::Temporary, Values::Zeros)
    }

    /// Adds a variable that the host fills with `values`.
    pub fn input(&mut self, name: &str, values: Array, layout: &Layout) -> Result<Tensor> {
        self.input_with(name, &values.kind().clone(), layout, Values::known(values))
    }

    pub(crate) fn input_with(
        &mut self,
        name: &str,
        kind: &TensorType,
        layout: &Layout,
        values: Values,
    ) -> Result<Tensor> {
        ensure!(!self.is_lowering(), "an op cannot add the input `{name}`; make it a constant");
        self.declare_by_hand(name, kind, layout, Storage::Input, values)
    }

    /// Adds a variable that is loaded with the program, as a weight is. No step may write to it.
    pub fn constant(&mut self, name: &str, values: Array, layout: &Layout) -> Result<Tensor> {
        let first = Values::known(values.clone());
        let constant =
            self.declare_by_hand(name, values.kind(), layout, Storage::Constant, first)?;
        self.know(&constant, &values);
        Ok(constant)
    }

    /// Adds a variable of zeros with each element on the tile that holds the same element of `view`.
    /// The clone of a view that repeats elements is spread linearly instead.
    pub fn variable_like(&mut self, name: &str, view: &Tensor) -> Result<Tensor> {
        self.variable_like_as(name, view, view.dtype())
    }

    /// As [`Self::variable_like`], with elements of another type.
    pub fn variable_like_as(&mut self, name: &str, view: &Tensor, dtype: DType) -> Result<Tensor> {
        self.check_own(view)?;
        let layout = match view.vars() {
            &[var] if !view.repeats() => Rule::Like(self.program.variable(var).name.clone()),
            _ if view.repeats() => Rule::Linear,
            _ => Rule::Like("a view".to_owned()),
        };
        let mapping = self.clone_mapping(view);
        let variable =
            self.declare(name.to_owned(), dtype, &mapping, Storage::Temporary, Values::Zeros);
        Ok(self.listed(variable, layout.into()))
    }

    /// Adds a step that copies one view into another of the same type and shape.
    pub fn copy(&mut self, source: &Tensor, destination: &Tensor) -> Result<()> {
        self.check_own(source)?;
        self.check_writable("the copy", destination)?;
        refuse_repeats("the copy", destination)?;
        self.copy_all("copy", &[(source, destination)])
    }

    /// Charges the steps that follow to the row of the profile with this name, which may be new.
    /// Steps before the first call go to a row called `program`. All the steps of a
    /// [`CustomOp`](crate::CustomOp) go to its node's row.
    pub fn begin_op(&mut self, name: &str) {
        let row = self.row_by_hand(name, "Custom");
        self.begin(&row, None);
    }

    /// Charges the steps that `add` adds to a row of this name and type. If it fails, the program is
    /// left as it was.
    pub fn in_row<T>(
        &mut self,
        name: &str,
        op_type: &str,
        add: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.op;
        let added = self.or_undo(|builder| {
            let row = builder.row_by_hand(name, op_type);
            builder.begin(&row, None);
            add(builder)
        });
        self.op = outer;
        added
    }

    fn row_by_hand(&mut self, name: &str, op_type: &str) -> Arc<Row> {
        if self.is_lowering() && self.op.is_some() {
            return self.current_row();
        }
        let id = RowId(self.by_hand.rows.len());
        let row = Row { id, name: name.to_owned(), op_type: op_type.to_owned(), ..Row::default() };
        self.by_hand.rows.entry(name.to_owned()).or_insert_with(|| Arc::new(row)).clone()
    }

    /// Has the host read `view` when the program ends.
    pub fn output(&mut self, name: &str, view: &Tensor) -> Result<()> {
        ensure!(
            !self.is_lowering(),
            "an op cannot add the output `{name}`; it returns its results"
        );
        self.check_own(view)?;
        let is_new = self.program.outputs.iter().all(|output| output.name != name);
        ensure!(is_new, "there is already an output `{name}`");
        self.add_output(name, view, Sent::ForEachBatch);
        Ok(())
    }

    /// Lets a user's op add its steps, and checks what it gives.
    pub(crate) fn lower_by_hand(
        &mut self,
        lower: impl FnOnce(&mut Self) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let id = self.id;
        let lowering = Lowering { first_variable: self.variable_count(), frame: self.frame() };
        self.by_hand.lowering = Some(lowering);
        let outputs = lower(self);
        self.by_hand.lowering = None;
        let outputs = outputs?;
        ensure!(self.id == id, "its lowering has replaced the builder");
        ensure!(self.by_hand.loops.is_empty(), "its lowering has left a loop open");
        for output in &outputs {
            self.check_own(output)?;
        }
        Ok(outputs)
    }

    fn is_lowering(&self) -> bool {
        self.by_hand.lowering.is_some()
    }

    fn first_own_variable(&self) -> usize {
        self.by_hand.lowering.map_or(0, |lowering| lowering.first_variable)
    }

    fn declare_by_hand(
        &mut self,
        name: &str,
        kind: &TensorType,
        layout: &Layout,
        storage: Storage,
        values: Values,
    ) -> Result<Tensor> {
        let mapping = self.map_by_hand(name, kind, layout)?;
        let variable = self.declare(name.to_owned(), kind.dtype, &mapping, storage, values);
        Ok(self.listed(variable, layout.clone()))
    }

    fn listed(&mut self, view: Tensor, layout: Layout) -> Tensor {
        match self.by_hand.lowering {
            None => self.program.declared.push(Declared { view: view.clone(), layout }),
            Some(Lowering { frame, .. }) => {
                let variable = self.variable_mut(&view);
                if variable.storage == Storage::Temporary {
                    variable.frame = frame;
                }
            }
        }
        view
    }

    fn map_by_hand(&self, name: &str, kind: &TensorType, layout: &Layout) -> Result<Mapping> {
        let about = |error: Error| error.about(format_args!("variable `{name}`"));
        checked_len(&kind.shape).map_err(about)?;
        let own = &self.program.variables[self.first_own_variable()..];
        if let Rule::Like(other) = &layout.rule
            && let Some(other) = own.iter().rfind(|variable| variable.name == *other)
        {
            let shape = other.mapping.shape();
            ensure!(shape == kind.shape, "`{name}` is {kind}, but `{}` is {shape:?}", other.name);
            return Ok(other.mapping.clone());
        }
        self.site().mapping_from_tile_zero(layout, kind).map_err(about)
    }

    pub(crate) fn check_own(&self, view: &Tensor) -> Result<()> {
        let is_own = view.program == Some(self.id) || view.vars().is_empty();
        ensure!(is_own, "the tensor {} belongs to another program", view.kind());
        Ok(())
    }

    /// Whether the user may write to some of the view.
    pub(crate) fn may_change(&self, view: &Tensor) -> bool {
        view.vars().iter().any(|&var| {
            var.index() >= self.first_own_variable()
                && self.program.variable(var).storage != Storage::Constant
        })
    }

    pub(super) fn check_writable(&self, writer: &str, view: &Tensor) -> Result<()> {
        self.check_own(view)?;
        for &var in view.vars() {
            let variable = self.program.variable(var);
            let name = &variable.name;
            ensure!(
                var.index() >= self.first_own_variable(),
                "{writer} writes to `{name}`, which is the op's input; copy it to a variable first"
            );
            ensure!(
                variable.storage != Storage::Constant,
                "{writer} writes to the constant `{name}`"
            );
        }
        Ok(())
    }
}
