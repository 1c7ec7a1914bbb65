//! Operands that stay on the tiles that use them: copies of weights, and what an earlier step received.

use std::collections::HashMap;

use super::parts::{Origin, Program};
use crate::exchange::{Delivery, Stay};

impl Program {
    /// For each variable, whether it is a weight that no step changes.
    fn constants(&self) -> Vec<bool> {
        let is_weight = self.variables.iter().map(|it| matches!(it.origin, Origin::Weight(_)));
        let mut is_constant: Vec<_> = is_weight.into_iter().collect();
        for var in self.steps.iter().flat_map(|step| &step.writes) {
            is_constant[var.index()] = false;
        }
        is_constant
    }

    /// Has the kernels of some ascending steps keep what operands they can. Each comes with the first
    /// step of its part of the run, since other parts work on other micro-batches.
    pub(crate) fn make_resident(&mut self, wanted: &[(usize, usize)]) {
        let constants = self.constants();
        let mut wanted = wanted.iter().peekable();
        let mut received = HashMap::new();
        let mut written = vec![0; self.variables.len()];
        for (index, step) in self.steps.iter_mut().enumerate() {
            if wanted.peek().is_none() {
                break;
            }
            let start = wanted.next_if(|it| it.0 == index).map(|it| it.1);
            let mut retains = false;
            for route in step.routes.iter_mut().filter(|_| step.compute.is_some()) {
                let source = &route.source;
                let vars = route.source.vars();
                if start.is_some() && vars.iter().all(|var| constants[var.index()]) {
                    route.stay = Some(Stay::Always);
                } else if route.delivery == Delivery::Operand {
                    let key =
                        (step.frame, vars.to_vec(), source.structure(), route.wanted.fingerprint());
                    let is_fresh = |&since: &usize| {
                        start.is_some_and(|start| (start..index).contains(&since))
                            && vars.iter().all(|var| written[var.index()] <= since)
                    };
                    route.stay = received
                        .insert(key, index)
                        .filter(|it| !retains && is_fresh(it))
                        .map(Stay::Since);
                    retains |= route.stay.is_some();
                }
            }
            step.writes.iter().for_each(|var| written[var.index()] = index + 1);
        }
    }

    /// For each step, the later ones that find an operand of its still there.
    pub(crate) fn retainers(&self) -> HashMap<usize, Vec<usize>> {
        let mut retainers = HashMap::<_, Vec<_>>::new();
        for (index, step) in self.steps.iter().enumerate() {
            for route in &step.routes {
                if let Some(Stay::Since(since)) = route.stay {
                    retainers.entry(since).or_default().push(index);
                }
            }
        }
        retainers
    }

    /// For each variable, whether only resident copies of it are read, so that it need not be loaded.
    pub(crate) fn replaced_by_copies(&self) -> Vec<bool> {
        let mut is_replaced = vec![false; self.variables.len()];
        let routes = self.steps.iter().flat_map(|step| &step.routes);
        for var in
            routes.filter(|it| it.stay == Some(Stay::Always)).flat_map(|route| route.source.vars())
        {
            is_replaced[var.index()] = true;
        }
        let sent = self
            .steps
            .iter()
            .flat_map(|step| &step.routes)
            .filter(|it| it.stay != Some(Stay::Always));
        let shown = sent.map(|it| &it.source).chain(self.outputs.iter().map(|it| &it.view));
        let local = self.steps.iter().flat_map(|step| step.local_reads());
        for var in shown.flat_map(|view| view.vars()).copied().chain(local) {
            is_replaced[var.index()] = false;
        }
        is_replaced
    }
}
