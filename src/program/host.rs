//! Adding the host's transfers to a program, with their way through any I/O tiles.

use std::sync::Arc;

use super::builder::ProgramBuilder;
use super::step::{Action, Exchange, StepId, Stream};
use super::variable::{Contents, Storage, Values};
use crate::tensor::{DType, Mapping, Tensor, TensorType, TileId};
use crate::tiles::Row;

impl ProgramBuilder {
    /// All the host's transfers pass through the I/O tiles, and the copies are charged to this row. It
    /// comes before any step is added.
    pub(crate) fn use_io_tiles(&mut self, row: &Arc<Row>) {
        self.io_row = Some(row.clone());
        self.begin_hand_over();
    }

    /// Adds the step in which the host fills the inputs that are declared from now on.
    pub(super) fn begin_stream_in(&mut self, cause: &'static str) {
        self.stream_in = StepId::new(self.step_count());
        self.push(cause, Action::Stream(Stream::In(Vec::new())));
        self.begin_hand_over();
    }

    fn begin_hand_over(&mut self) {
        if let Some(row) = self.io_row.clone() {
            self.begin(&row, None);
            self.push("fetch the inputs from the I/O tiles", Action::Exchange(Exchange::default()));
        }
    }

    /// A layout on the I/O tiles of the IPU that has this tile, if the host's transfers use them.
    fn on_io_tiles(&self, kind: &TensorType, beside: Option<TileId>) -> Option<Mapping> {
        self.io_row.as_ref()?;
        Some(Mapping::linear(kind, self.target().io_tiles_beside(beside?)?))
    }

    /// An input joins the latest transfer from the host.
    pub(super) fn declare_input(
        &mut self,
        name: String,
        dtype: DType,
        mapping: &Mapping,
        values: Values,
    ) -> Tensor {
        let stream = self.stream_in.index();
        let frame = self.program.steps[stream].frame;
        let kind = TensorType::new(dtype, mapping.shape());
        let buffer = self.on_io_tiles(&kind, mapping.footprint().tiles().first().copied());
        let arrival = buffer.as_ref().unwrap_or(mapping);
        let arrived = self.add_variable(name.clone(), dtype, arrival, Storage::Input, values);
        self.variable_mut(&arrived).frame = frame;
        if let Action::Stream(Stream::In(inputs)) = &mut self.program.steps[stream].action {
            inputs.extend(arrived.vars());
        }
        if buffer.is_none() {
            return arrived;
        }
        self.variable_mut(&arrived).contents = Contents::HostBuffer;
        let input = self.add_variable(name, dtype, mapping, Storage::Temporary, Values::Zeros);
        self.variable_mut(&input).frame = frame;
        if let Action::Exchange(hand_over) = &mut self.program.steps[stream + 1].action {
            hand_over.add(&arrived, &input, mapping);
        }
        input
    }

    /// Adds the step in which the host takes these outputs. Each comes with its number.
    pub(super) fn stream_out(&mut self, cause: &'static str, mut outputs: Vec<(usize, Tensor)>) {
        if let Some(row) = self.io_row.clone() {
            self.begin(&row, None);
            let mut copies = Exchange::default();
            for (_, view) in &mut outputs {
                let first = (view.len() > 0).then(|| view.element(0).tile);
                let Some(mapping) = self.on_io_tiles(view.kind(), first) else { continue };
                let buffer = self.allocate("an output", view.dtype(), &mapping);
                self.variable_mut(&buffer).contents = Contents::HostBuffer;
                copies.add(view, &buffer, &mapping);
                *view = buffer;
            }
            self.push("leave the outputs on the I/O tiles", Action::Exchange(copies));
        }
        self.push(cause, Action::Stream(Stream::Out(outputs)));
    }
}
