//! Weights that each tile keeps its own copy of.

use std::ops::Range;

use super::parts::{Origin, Program};
use crate::tensor::VarId;

impl Program {
    /// For each variable, whether it is a weight that no step changes.
    fn constants(&self) -> Vec<bool> {
        let is_weight = self.variables.iter().map(|it| matches!(it.origin, Origin::Weight(_)));
        let mut is_constant = Vec::from_iter(is_weight);
        for var in self.steps.iter().flat_map(|step| &step.writes) {
            is_constant[var.index()] = false;
        }
        is_constant
    }

    /// Has the kernels of these steps find their constant operands on their own tiles.
    pub(crate) fn make_resident(&mut self, steps: &[Range<usize>]) {
        let constants = self.constants();
        let is_constant = |var: &VarId| constants[var.index()];
        for step in steps.iter().cloned().flatten() {
            let step = &mut self.steps[step];
            for route in step.routes.iter_mut().filter(|_| step.compute.is_some()) {
                route.is_resident = route.source.vars().iter().all(is_constant);
            }
        }
    }

    /// For each variable, whether only resident copies of it are read, so that it need not be loaded.
    pub(crate) fn replaced_by_copies(&self) -> Vec<bool> {
        let mut is_replaced = vec![false; self.variables.len()];
        let routes = self.steps.iter().flat_map(|step| &step.routes);
        for var in routes.filter(|route| route.is_resident).flat_map(|route| route.source.vars()) {
            is_replaced[var.index()] = true;
        }
        let sent = self.steps.iter().flat_map(|step| &step.routes).filter(|it| !it.is_resident);
        let shown = sent.map(|it| &it.source).chain(self.outputs.iter().map(|it| &it.view));
        let local = self.steps.iter().flat_map(|step| step.local_reads());
        for var in shown.flat_map(|view| view.vars()).copied().chain(local) {
            is_replaced[var.index()] = false;
        }
        is_replaced
    }
}
