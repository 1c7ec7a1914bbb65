//! Operands that stay on the tiles that use them: copies of constants, and what an earlier step
//! received. Each becomes a variable that the kernel reads where it lies, so nothing travels.

use std::collections::{BTreeSet, HashMap};

use super::control::FrameId;
use super::finished::Program;
use super::step::{Action, Compute, Input};
use super::variable::{Contents, Storage, Values, Variable};
use crate::error::{Result, within_limit};
use crate::exchange::{Delivery, Distinct, Route};
use crate::tensor::shape::MAX_ELEMENTS;
use crate::tensor::{Mapping, Structure, VarId};

/// It is equal for routes that bring the same tiles the same elements, within one body.
#[derive(PartialEq, Eq, Hash)]
struct OperandKey {
    frame: FrameId,
    vars: Vec<VarId>,
    view: Structure,
    wanted: Structure,
}

/// The latest input of a kernel that had some operand.
#[derive(Clone, Copy)]
struct Use {
    step: usize,
    input: usize,
}

struct Residence<'a> {
    program: &'a mut Program,
    latest_uses: HashMap<OperandKey, Use>,
    /// For each variable, the latest step that wrote it.
    latest_writes: HashMap<VarId, usize>,
}

impl Program {
    /// Has the kernels of these steps keep what operands they can.
    pub(crate) fn make_resident(&mut self, steps: &BTreeSet<usize>) -> Result<()> {
        let Some(&last) = steps.last() else { return Ok(()) };
        let mut residence =
            Residence { program: self, latest_uses: HashMap::new(), latest_writes: HashMap::new() };
        for index in 0..=last {
            residence
                .visit(index, steps.contains(&index))
                .map_err(|error| residence.program.blame(&residence.program.steps[index], error))?;
        }
        Ok(())
    }

    /// The most that any tile holds of resident copies for a kernel.
    pub(crate) fn resident_bytes(&self, compute: &Compute) -> u64 {
        let inputs = compute.local_inputs().map(|var| self.variable(var));
        let copies: Vec<_> =
            inputs.filter(|input| input.contents == Contents::ResidentCopy).collect();
        if copies.is_empty() {
            return 0;
        }
        let on = |&tile| copies.iter().map(|copy| copy.bytes_on(tile)).sum();
        compute.tiles.iter().map(on).max().unwrap_or(0)
    }
}

impl Residence<'_> {
    fn visit(&mut self, step: usize, is_resident: bool) -> Result<()> {
        match self.program.steps[step].action {
            // The next stage of a pipeline works on another micro-batch.
            Action::Stream(_) => self.latest_uses.clear(),
            Action::Compute(_) => self.visit_kernel(step, is_resident)?,
            Action::Exchange(_) | Action::Remote(_) | Action::Collective(_) => {}
        }
        self.latest_writes.extend(self.program.steps[step].writes().map(|var| (var, step)));
        Ok(())
    }

    /// A kernel takes at most one operand over from an earlier step, so that few are held at once.
    fn visit_kernel(&mut self, step: usize, is_resident: bool) -> Result<()> {
        let mut may_take_over = is_resident;
        let mut routes = std::mem::take(&mut self.compute(step).routes).into_iter();
        for input in 0..self.compute(step).inputs.len() {
            if !matches!(self.compute(step).inputs[input], Input::Delivered { .. }) {
                continue;
            }
            let route = routes.next().expect("each delivered input has a route");
            if is_resident && self.is_constant(&route) {
                self.compute(step).inputs[input] = self.resident_copy(route)?;
                continue;
            }
            match self.note_use(&route, Use { step, input }) {
                Some(earlier) if may_take_over => {
                    may_take_over = false;
                    self.compute(step).inputs[input] = Input::Local(self.kept(earlier, &route)?);
                }
                _ => self.compute(step).routes.push(route),
            }
        }
        Ok(())
    }

    fn compute(&mut self, step: usize) -> &mut Compute {
        match &mut self.program.steps[step].action {
            Action::Compute(compute) => compute,
            _ => unreachable!("only kernels have operands"),
        }
    }

    fn is_constant(&self, route: &Route) -> bool {
        let mut vars = route.source.vars().iter();
        vars.all(|&var| self.program.variable(var).storage == Storage::Constant)
    }

    /// Gives the use of the same operand by an earlier step, unless its source has changed since.
    fn note_use(&mut self, route: &Route, now: Use) -> Option<Use> {
        if route.delivery != Delivery::Operand {
            return None;
        }
        let key = OperandKey {
            frame: self.program.steps[now.step].frame,
            vars: route.source.vars().to_vec(),
            view: route.source.structure(),
            wanted: route.wanted.structure(),
        };
        let earlier = self.latest_uses.insert(key, now)?;
        let mut writes = route.source.vars().iter().filter_map(|var| self.latest_writes.get(var));
        let is_fresh = earlier.step < now.step && writes.all(|&write| write < earlier.step);
        is_fresh.then_some(earlier)
    }

    /// The variable in which an earlier step leaves its operand.
    fn kept(&mut self, earlier: Use, route: &Route) -> Result<VarId> {
        if let Input::Local(var) = self.compute(earlier.step).inputs[earlier.input] {
            return Ok(var);
        }
        let var = self.add(Variable {
            name: format!("an operand from {}", self.source_name(route)),
            dtype: route.source.dtype(),
            mapping: self.mapping_for(route)?,
            storage: Storage::Temporary,
            contents: Contents::KeptOperand,
            values: Values::Zeros,
            entries: 1,
            frame: self.program.steps[earlier.step].frame,
        });
        self.compute(earlier.step).inputs[earlier.input] = Input::Delivered { kept_in: Some(var) };
        Ok(var)
    }

    fn resident_copy(&mut self, route: Route) -> Result<Input> {
        let var = self.add(Variable {
            name: format!("a resident copy of {}", self.source_name(&route)),
            dtype: route.source.dtype(),
            mapping: self.mapping_for(&route)?,
            storage: Storage::Constant,
            contents: Contents::ResidentCopy,
            values: Values::CopyOf(route.clone()),
            entries: 1,
            frame: FrameId::PROGRAM,
        });
        if route.delivery == Delivery::Broadcast {
            Ok(Input::Repeated { var, broadcast: route })
        } else {
            Ok(Input::Local(var))
        }
    }

    fn add(&mut self, variable: Variable) -> VarId {
        self.program.variables.push(variable);
        VarId::new(self.program.variables.len() - 1)
    }

    fn source_name(&self, route: &Route) -> &str {
        route.source.vars().first().map_or("nothing", |&var| &self.program.variable(var).name)
    }

    /// Each tile holds what the route brings it, but each element of a broadcast only once.
    fn mapping_for(&self, route: &Route) -> Result<Mapping> {
        let wanted = &route.wanted;
        let key = ("resident", route.source.structure(), wanted.structure(), route.delivery);
        let mapping = self.program.cache.get_or_make(key, wanted.tiles().len(), || {
            let len_of = |pattern| match route.delivery {
                Delivery::Broadcast => Distinct::of(route, pattern).len(),
                _ => wanted.len(pattern),
            };
            let lens: Vec<usize> = (0..wanted.pattern_count()).map(len_of).collect();
            let shares = || wanted.tiles().map(|(tile, pattern)| (lens[pattern], tile));
            let total: u64 = shares().map(|(len, _)| len as u64).sum();
            within_limit!(
                total <= MAX_ELEMENTS as u64,
                "its resident copies would hold {total} elements, over the limit of {MAX_ELEMENTS} \
                 in a tensor; use a plan without `resident`"
            );
            Ok(Mapping::runs(&[total as usize], shares()))
        })?;
        Ok(Mapping::clone(&mapping))
    }
}
