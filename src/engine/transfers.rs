//! The steps that stream to and from the host: what each moves, and what that costs.

use std::collections::BTreeMap;

use crate::exchange::HostTransfer;
use crate::profile::{HostTensor, HostTransfers};
use crate::program::{Action, Program, Sent, StepId, Storage, Stream};
use crate::tensor::Tensor;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Direction {
    In,
    Out,
}

pub(super) struct Transfer {
    pub(super) direction: Direction,
    /// What it takes when all its IPUs start together.
    pub(super) cycles: u64,
    /// The part of each IPU of a replica that has any. Each streams when it is ready.
    pub(super) parts: Vec<(usize, HostTransfer)>,
}

pub(super) struct Transfers(BTreeMap<StepId, Transfer>);

impl Transfers {
    pub(super) fn of(program: &Program) -> Self {
        let transfers = program.step_ids().filter_map(|id| match &program.step(id).action {
            Action::Stream(stream) => Some((id, Transfer::of(program, stream))),
            _ => None,
        });
        Self(transfers.collect())
    }

    pub(super) fn of_step(&self, step: StepId) -> Option<&Transfer> {
        self.0.get(&step)
    }

    /// For the profile, given how often each step runs.
    pub(super) fn summary(&self, program: &Program, runs: &[u64]) -> HostTransfers {
        let batches = program.batches.count() as u64;
        let mut tensors = Vec::new();
        for input in program.variables.iter().filter(|variable| variable.storage == Storage::Input)
        {
            let bytes = input.dtype.tile_width().bytes(input.footprint().len() as u64) * batches;
            tensors.push(HostTensor { name: input.name.clone(), bytes, is_input: true });
        }
        for output in program.outputs.iter().filter(|output| output.sent != Sent::Never) {
            let times = program.batches.times(output.sent) as u64;
            let bytes = output.view.dtype().tile_width().bytes(output.view.len() as u64) * times;
            tensors.push(HostTensor { name: output.name.clone(), bytes, is_input: false });
        }
        let bytes = |is_input: bool| {
            let tensors = tensors.iter().filter(|tensor| tensor.is_input == is_input);
            tensors.map(|tensor| tensor.bytes).sum()
        };
        let cycles = self
            .0
            .iter()
            .map(|(step, transfer)| transfer.cycles.saturating_mul(runs[step.index()]));
        HostTransfers {
            bytes_in: bytes(true),
            bytes_out: bytes(false),
            cycles: cycles.fold(0, u64::saturating_add),
            tensors,
        }
    }
}

impl Transfer {
    fn of(program: &Program, stream: &Stream) -> Self {
        let target = &program.target;
        let mut each_replica = vec![0; target.ipus];
        let mut first_replica = vec![0; target.ipus];
        let add = |bytes: &mut [u64], view: &Tensor| {
            let width = view.dtype().tile_width();
            let extent = view.structure().extent();
            if let Some(ipu) = extent.and_then(|tiles| tiles.ipu(target.tiles)) {
                bytes[ipu] += width.bytes(view.len() as u64);
            } else if view.len() > 0 {
                view.locate_all(|_, tile, nest| {
                    bytes[tile.index() / target.tiles] += width.bytes(nest.len() as u64)
                });
            }
        };
        let direction = match stream {
            Stream::In(inputs) => {
                for input in inputs.iter().map(|&var| program.variable(var)) {
                    add(&mut each_replica, &input.mapping.preview(input.dtype));
                }
                Direction::In
            }
            Stream::Out(outputs) => {
                for (number, view) in outputs {
                    if program.outputs[*number].sent == Sent::Once {
                        add(&mut first_replica, view);
                    } else {
                        add(&mut each_replica, view);
                    }
                }
                Direction::Out
            }
        };
        let mut bytes = each_replica.repeat(program.batches.replicas());
        for (sum, more) in bytes.iter_mut().zip(first_replica) {
            *sum += more;
        }
        let part_of = |ipu: usize| {
            let mut own = vec![0; bytes.len()];
            for copy in (ipu..bytes.len()).step_by(target.ipus) {
                own[copy] = bytes[copy];
            }
            (ipu, HostTransfer::of(&own, target))
        };
        let parts = (0..target.ipus).filter(|&ipu| bytes[ipu] > 0).map(part_of).collect();
        Self { direction, cycles: HostTransfer::of(&bytes, target).cycles, parts }
    }
}
