//! When each variable takes up memory.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::control::FrameId;
use super::finished::Program;
use super::step::{Compute, Input, KernelKind, Step};
use super::variable::{Contents, Storage, Values};
use crate::tensor::{Tensor, TileId, VarId};

pub(crate) struct Liveness {
    /// For each variable, the steps during which it takes up memory on the tiles.
    pub(crate) ranges: Vec<Range<usize>>,
    /// For each step, the variables whose values are not needed after it, constants among them.
    pub(crate) spent: Vec<Vec<VarId>>,
    /// For each variable, the innermost body that it lives and dies within.
    pub(crate) owners: Vec<FrameId>,
}

/// The variables whose memory each step claims, and those whose memory is free after it.
pub(crate) struct Turnover {
    pub(crate) born: Vec<Vec<VarId>>,
    pub(crate) dying: Vec<Vec<VarId>>,
}

impl Liveness {
    pub(crate) fn turnover(&self) -> Turnover {
        let mut born = vec![Vec::new(); self.spent.len()];
        let mut dying = vec![Vec::new(); self.spent.len()];
        for (var, range) in self.ranges.iter().enumerate() {
            if !range.is_empty() {
                born[range.start].push(VarId::new(var));
                dying[range.end - 1].push(VarId::new(var));
            }
        }
        Turnover { born, dying }
    }
}

impl Step {
    fn uses(&self) -> impl Iterator<Item = VarId> + '_ {
        let destinations = match self.as_compute().map(|compute| &compute.kind) {
            Some(KernelKind::Vertices { destinations, .. }) => &destinations[..],
            _ => &[],
        };
        self.reads().chain(self.writes()).chain(destinations.iter().copied())
    }
}

/// Makes `range` cover `more` too.
fn extend(range: &mut Range<usize>, more: Range<usize>) {
    if Range::is_empty(range) {
        *range = more;
    } else {
        *range = range.start.min(more.start)..range.end.max(more.end);
    }
}

impl Program {
    /// Constants and state are always live, unless resident copies replace them. Anything else lives
    /// from its first use to its last, or to the end if it is read then. What a body shares with the
    /// steps around it lives through all of that body.
    pub(crate) fn liveness(&self) -> Liveness {
        let end = self.steps.len();
        let owners = self.owners();
        let mut ranges = self.ranges_of_use(&owners);
        let mut lasts = vec![false; ranges.len()];
        for var in self.final_outputs() {
            lasts[var.index()] = true;
            extend(&mut ranges[var.index()], end - 1..end);
        }
        let is_copied = self.copied_constants();
        let mut spent = vec![Vec::new(); end];
        for (index, (range, variable)) in ranges.iter_mut().zip(&self.variables).enumerate() {
            let is_used = !Range::is_empty(range);
            let is_carried = self.batches.iterations() > 1 && variable.storage.outlives_the_run();
            if is_used && !lasts[index] && !is_carried {
                spent[range.end - 1].push(VarId::new(index));
            }
            if variable.contents == Contents::Results || variable.storage == Storage::Remote {
                *range = 0..0;
            } else if variable.contents == Contents::HostBuffer
                || (variable.storage.is_permanent() && (is_used || !is_copied[index]))
            {
                *range = 0..end;
            }
        }
        let mut liveness = Liveness { ranges, spent, owners };
        for (index, step) in self.steps.iter().enumerate() {
            for var in self.borrowers(index, step, &liveness) {
                let range = &mut liveness.ranges[var.index()];
                if range.start == index {
                    range.start += 1;
                }
            }
        }
        liveness
    }

    /// The variables that a step writes in memory that is counted already: an operand that it keeps
    /// is in the step's buffer, and an element-wise result may be where an input was.
    fn borrowers(&self, index: usize, step: &Step, liveness: &Liveness) -> Vec<VarId> {
        let Some(compute) = step.as_compute() else { return Vec::new() };
        let mut borrowers: Vec<VarId> = compute.kept_operands().map(|(_, var)| var).collect();
        let is_local_to_body = |var: VarId| liveness.owners[var.index()] == step.frame;
        let is_spare = |var: VarId| is_local_to_body(var) && liveness.spent[index].contains(&var);
        if self.overwritable(compute).any(is_spare) && is_local_to_body(compute.outputs[0]) {
            borrowers.push(compute.outputs[0]);
        }
        borrowers
    }

    /// The inputs that an element-wise kernel could write its result over, if nothing reads them later.
    pub(crate) fn overwritable(&self, compute: &Compute) -> impl Iterator<Item = VarId> {
        let inputs = match compute.kind {
            KernelKind::ElementWise => &compute.inputs[..],
            _ => &[],
        };
        inputs.iter().filter_map(move |input| {
            let &Input::Local(var) = input else { return None };
            let variable = self.variable(var);
            let is_also_sent =
                compute.routes.iter().any(|route| route.source.vars().contains(&var));
            let has_same_type = variable.dtype == self.variable(compute.outputs[0]).dtype;
            (has_same_type && !variable.storage.is_permanent() && !is_also_sent).then_some(var)
        })
    }

    /// For each variable, the steps from its first use to its last, taking in whole bodies.
    fn ranges_of_use(&self, owners: &[FrameId]) -> Vec<Range<usize>> {
        let mut ranges = vec![0..0; self.variables.len()];
        for (index, step) in self.steps.iter().enumerate() {
            for var in step.uses() {
                let mut frame = step.frame;
                let mut steps = index..index + 1;
                while frame != owners[var.index()] {
                    steps = self.steps_of(frame);
                    frame = self.frames[frame.0].parent;
                }
                extend(&mut ranges[var.index()], steps);
            }
        }
        ranges
    }

    /// Whether only resident copies of some constant under a view are read, so that it is never loaded.
    pub(crate) fn is_replaced_by_copies(&self, view: &Tensor) -> bool {
        let replaced = self.replaced_constants();
        view.vars().iter().any(|var| replaced.contains_key(var))
    }

    /// Finds the constants that are never loaded, each with the tiles that hold its resident copies.
    pub(crate) fn replaced_constants(&self) -> HashMap<VarId, HashSet<TileId>> {
        let ranges = self.liveness().ranges;
        let mut replaced = HashMap::<VarId, HashSet<TileId>>::new();
        for copy in &self.variables {
            let Values::CopyOf(route) = &copy.values else { continue };
            for &var in route.source.vars().iter().filter(|var| ranges[var.index()].is_empty()) {
                replaced.entry(var).or_default().extend(route.wanted.tiles().map(|(tile, _)| tile));
            }
        }
        replaced
    }

    /// For each variable, whether a resident copy is made from it.
    fn copied_constants(&self) -> Vec<bool> {
        let mut is_copied = vec![false; self.variables.len()];
        for variable in &self.variables {
            if let Values::CopyOf(route) = &variable.values {
                for var in route.source.vars() {
                    is_copied[var.index()] = true;
                }
            }
        }
        is_copied
    }

    /// The variables under the outputs that are read when the program ends.
    fn final_outputs(&self) -> impl Iterator<Item = VarId> + '_ {
        let outputs = self.outputs.iter().filter(|output| !self.batches.stages_send(output.sent));
        outputs.flat_map(|output| output.view.vars()).copied()
    }

    fn owners(&self) -> Vec<FrameId> {
        let mut owners: Vec<FrameId> =
            self.variables.iter().map(|variable| variable.frame).collect();
        for step in &self.steps {
            for var in step.uses() {
                owners[var.index()] = self.common_frame(owners[var.index()], step.frame);
            }
        }
        for var in self.final_outputs() {
            owners[var.index()] = FrameId::PROGRAM;
        }
        owners
    }

    /// The innermost frame that holds both.
    fn common_frame(&self, mut a: FrameId, mut b: FrameId) -> FrameId {
        while a != b {
            if a > b {
                a = self.frames[a.0].parent;
            } else {
                b = self.frames[b.0].parent;
            }
        }
        a
    }
}
