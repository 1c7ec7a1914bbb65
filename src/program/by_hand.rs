//! The builder's public methods, which check what users give them.

use std::sync::Arc;

use super::batches::{Batches, Samples, Sent};
use super::builder::ProgramBuilder;
use super::cache::Cache;
use super::overlap::refuse_repeats;
use super::variable::{Storage, Values};
use crate::error::{Result, ensure};
use crate::tensor::shape::checked_len;
use crate::tensor::{Array, DType, Layout, Mapping, Rule, Tensor, TensorType};
use crate::tiles::{Row, RowId, Target};

impl ProgramBuilder {
    /// An empty program for `target`.
    pub fn new(target: Target) -> Self {
        Self::with_cache(Arc::new(Cache::new(target)), Batches::default(), Samples::One)
    }

    /// Adds a variable of zeros. `like:NAME` names the latest variable of that name, and `auto` is `linear`.
    pub fn variable(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        layout: &Layout,
    ) -> Result<Tensor> {
        let mapping = self.map_by_hand(name, &TensorType::new(dtype, shape), layout)?;
        Ok(self.declare(name.to_owned(), dtype, &mapping, Storage::Temporary, Values::Zeros))
    }

    /// Adds a variable that the host fills with `values`.
    pub fn input(&mut self, name: &str, values: Array, layout: &Layout) -> Result<Tensor> {
        let dtype = values.dtype();
        let mapping = self.map_by_hand(name, values.kind(), layout)?;
        if self.program.inputs.is_empty() {
            self.program.samples = Samples::along(name, values.shape(), 0);
        }
        let input =
            self.declare(name.to_owned(), dtype, &mapping, Storage::Input, Values::known(values));
        self.program.inputs.push((input.vars()[0], layout.clone()));
        Ok(input)
    }

    /// Adds a variable of zeros with each element on the tile that holds the same element of `view`.
    /// The clone of a view that repeats elements is spread linearly instead.
    pub fn variable_like(&mut self, name: &str, view: &Tensor) -> Result<Tensor> {
        self.check_own(view)?;
        let mapping = self.clone_mapping(view);
        Ok(self.declare(name.to_owned(), view.dtype(), &mapping, Storage::Temporary, Values::Zeros))
    }

    /// Adds a step that copies one view into another of the same type and shape.
    pub fn copy(&mut self, source: &Tensor, destination: &Tensor) -> Result<()> {
        self.check_own(source)?;
        self.check_own(destination)?;
        refuse_repeats("the copy", destination)?;
        self.copy_all("copy", &[(source, destination)])
    }

    /// Charges the steps that follow to the row of the profile with this name, which may be new.
    /// Steps before the first call go to a row called `program`.
    pub fn begin_op(&mut self, name: &str) {
        let id = RowId(self.rows_by_name.len());
        let new = || {
            Arc::new(Row {
                id,
                name: name.to_owned(),
                op_type: "Custom".to_owned(),
                ..Row::default()
            })
        };
        let row = self.rows_by_name.entry(name.to_owned()).or_insert_with(new).clone();
        self.begin(&row, None);
    }

    /// Has the host read `view` when the program ends.
    pub fn output(&mut self, name: &str, view: &Tensor) -> Result<()> {
        self.check_own(view)?;
        let is_new = self.program.outputs.iter().all(|output| output.name != name);
        ensure!(is_new, "there is already an output `{name}`");
        self.add_output(name, view, Sent::ForEachBatch);
        Ok(())
    }

    fn map_by_hand(&self, name: &str, kind: &TensorType, layout: &Layout) -> Result<Mapping> {
        let about = |error: crate::Error| error.about(format_args!("variable `{name}`"));
        checked_len(&kind.shape).map_err(about)?;
        if let Rule::Like(other) = &layout.rule
            && let Some(other) =
                self.program.variables.iter().rfind(|variable| variable.name == *other)
        {
            let shape = other.mapping.shape();
            ensure!(shape == kind.shape, "`{name}` is {kind}, but `{}` is {shape:?}", other.name);
            return Ok(other.mapping.clone());
        }
        Mapping::from_layout(layout, kind, self.tiles()).map_err(about)
    }

    pub(super) fn check_own(&self, view: &Tensor) -> Result<()> {
        let is_own = view.program == Some(self.id) || view.vars().is_empty();
        ensure!(is_own, "the tensor {} belongs to another program", view.kind());
        Ok(())
    }
}
