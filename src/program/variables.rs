//! Adding variables to a program.

use super::batches::Batch;
use super::builder::ProgramBuilder;
use super::control::FrameId;

use super::variable::{Contents, Storage, Values, Variable};
use crate::error::Result;
use crate::tensor::{Array, DType, Mapping, Tensor, TensorType, TileId, VarId};

impl ProgramBuilder {
    /// A variable of the whole program.
    pub(crate) fn declare(
        &mut self,
        name: String,
        dtype: DType,
        mapping: &Mapping,
        storage: Storage,
        values: Values,
    ) -> Tensor {
        match storage {
            Storage::Input => self.declare_input(name, dtype, mapping, values),
            _ => self.add_variable(name, dtype, mapping, storage, values),
        }
    }

    pub(super) fn add_variable(
        &mut self,
        name: String,
        dtype: DType,
        mapping: &Mapping,
        storage: Storage,
        values: Values,
    ) -> Tensor {
        let var = VarId::new(self.program.variables.len());
        self.program.variables.push(Variable {
            name,
            dtype,
            mapping: mapping.clone(),
            storage,
            contents: Contents::Tensor,
            values,
            entries: 1,
            frame: FrameId::PROGRAM,
        });
        mapping.bind(dtype, self.id, var)
    }

    /// The variable under a view of just one.
    pub(super) fn variable_mut(&mut self, view: &Tensor) -> &mut Variable {
        &mut self.program.variables[view.vars()[0].index()]
    }

    pub(crate) fn variable_count(&self) -> usize {
        self.program.variables.len()
    }

    /// Names the one variable under a view after the tensor that it holds, and gives it that tensor's
    /// shape.
    pub(crate) fn name_after(&mut self, name: &str, view: &Tensor) -> Result<()> {
        let variable = self.variable_mut(view);
        name.clone_into(&mut variable.name);
        if view.whole_variable().is_some() {
            variable.mapping = view.mapping()?;
        }
        Ok(())
    }

    pub(super) fn owned_name(&mut self, what: &str) -> String {
        format!("{what} in {}", self.current_row().name)
    }

    /// A temporary of the current op, which starts as zeros.
    pub(crate) fn allocate(&mut self, what: &str, dtype: DType, mapping: &Mapping) -> Tensor {
        let name = self.owned_name(what);
        let temporary = self.declare(name, dtype, mapping, Storage::Temporary, Values::Zeros);
        self.variable_mut(&temporary).frame = self.frame();
        temporary
    }

    /// A constant of the current op.
    pub(crate) fn op_constant(
        &mut self,
        what: &str,
        dtype: DType,
        mapping: &Mapping,
        values: impl Fn() -> Array + Send + Sync + 'static,
    ) -> Tensor {
        let name = self.owned_name(what);
        self.declare(name, dtype, mapping, Storage::Constant, Values::made(move |_| values()))
    }

    /// State that starts as zeros, and lasts from one training step to the next.
    pub(crate) fn optimizer_state(
        &mut self,
        what: &str,
        dtype: DType,
        mapping: &Mapping,
        storage: Storage,
    ) -> Tensor {
        let name = self.owned_name(what);
        let state = self.declare(name, dtype, mapping, storage, Values::Zeros);
        self.variable_mut(&state).contents = Contents::OptimizerState;
        state
    }

    /// Makes a whole variable state of which each micro-batch has its own.
    pub(crate) fn carry(&mut self, whole: &Tensor) {
        let entries = self.program.batches.micro_batches();
        let variable = self.variable_mut(whole);
        variable.contents = Contents::Carried;
        variable.entries = entries;
    }

    /// The replica's number, as one u32 on each of these tiles.
    pub(crate) fn replica_number(&mut self, tiles: &[TileId]) -> Tensor {
        if let Some(known) = self.replica_numbers.get(tiles) {
            return known.clone();
        }
        let name = self.owned_name("the replica's number");
        let mapping = Mapping::runs(&[tiles.len()], tiles.iter().map(|&tile| (1, tile)));
        let values = Values::made(|batch: Batch| Array::scalar(DType::U32, batch.replica as i64));
        let number = self.declare(name, DType::U32, &mapping, Storage::Constant, values);
        self.replica_numbers.insert(tiles.to_vec(), number.clone());
        number
    }

    /// One constant on the scope's first tile, broadcast to a type's shape.
    pub(crate) fn filled(&mut self, kind: &TensorType, value: f64) -> Result<Tensor> {
        let scalar = Array::scalar(kind.dtype, value);
        let mapping = Mapping::on_tile(&[], self.tiles().tile(0));
        self.op_constant("a constant", kind.dtype, &mapping, move || scalar.clone())
            .broadcast(&kind.shape)
    }

    /// All of a variable that `whole` shows, as one axis in the order of its addresses.
    pub(crate) fn storage_of(&self, whole: &Tensor) -> Tensor {
        let var = whole.whole_variable().expect("the tensor is a whole variable");
        let shares = self.program.variable(var).footprint().shares();
        let mapping = Mapping::runs(&[whole.len()], shares.map(|(tile, len)| (len, tile)));
        mapping.bind(whole.dtype(), self.id, var)
    }
}
