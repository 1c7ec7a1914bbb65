//! An independent check of the account of memory. It unrolls a program, finds which values must be kept
//! at each moment, and adds them up tile by tile. It knows nothing of liveness.

use std::collections::HashSet;

use super::code::{
    self, CALL_BYTES, COMPUTE_CONTROL_BYTES, COPY_STEP_BYTES, COUNT_BYTES, EXCHANGE_CONTROL_BYTES,
    POINTER_BYTES,
};
use super::exchanges::Exchanges;
use super::host::Host;
use super::loads::KernelLoad;
use super::memory::Ledger;
use crate::program::{
    Action, Body, Contents, Control, FrameId, Input, KernelKind, Program, Step, StepId, Values,
};
use crate::tensor::{TileId, VarId};
use crate::tiles::COPY_CODE_BYTES;

/// Two trips show all that one leaves for the next.
const TRIPS: u64 = 2;

struct Trace<'a> {
    program: &'a Program,
    /// The step of each moment, and the variables that must then be in memory.
    moments: Vec<(StepId, Vec<VarId>)>,
    /// For each variable, the last moment at which its present values are known to be needed.
    needed_until: Vec<Option<usize>>,
}

impl Trace<'_> {
    fn follow(&mut self, control: &[Control]) {
        for item in control {
            match item {
                &Control::Step(step) => self.take(step),
                Control::Repeat { trips, body } => {
                    for _ in 0..TRIPS.min(*trips) {
                        self.follow_body(body);
                    }
                }
                Control::While(repeated) => {
                    for _ in 0..TRIPS {
                        self.begin(repeated.body.frame);
                        self.follow(&repeated.test);
                        self.follow(&repeated.body.control);
                    }
                }
                Control::Branch(branch) => {
                    self.follow(&branch.test);
                    self.follow_body(&branch.if_true);
                    self.follow_body(&branch.if_false);
                }
                Control::Pipeline(pipeline) => {
                    for rounds in &pipeline.rounds {
                        for _ in 0..TRIPS.min(rounds.count) {
                            self.begin(pipeline.frame);
                            for stage in &pipeline.stages[rounds.active.clone()] {
                                self.follow(&stage.control);
                            }
                            if let Some(copies) = rounds.copies {
                                self.take(copies);
                            }
                        }
                    }
                }
            }
        }
    }

    fn follow_body(&mut self, body: &Body) {
        self.begin(body.frame);
        self.follow(&body.control);
    }

    /// A body's own variables are made anew.
    fn begin(&mut self, frame: FrameId) {
        for (until, variable) in self.needed_until.iter_mut().zip(&self.program.variables) {
            if variable.frame == frame {
                *until = None;
            }
        }
    }

    fn take(&mut self, id: StepId) {
        let step = self.program.step(id);
        let now = self.moments.len();
        self.moments.push((id, Vec::new()));
        for var in step.reads().chain(step.writes()) {
            let needs_old_values = step.reads().any(|read| read == var) || !self.fills(step, var);
            let first = match self.needed_until[var.index()].replace(now) {
                Some(until) if needs_old_values || until == now => until + 1,
                _ => now,
            };
            for (_, needed) in &mut self.moments[first..] {
                needed.push(var);
            }
        }
    }

    /// Whether a step that writes a variable writes all of it.
    fn fills(&self, step: &Step, var: VarId) -> bool {
        let Action::Exchange(exchange) = &step.action else { return true };
        let mut written = 0;
        for (route, _) in
            exchange.routes.iter().zip(&exchange.destinations).filter(|&(_, &to)| to == var)
        {
            written +=
                route.wanted.tiles().map(|(_, pattern)| route.wanted.len(pattern)).sum::<usize>();
        }
        written == self.program.variable(var).footprint().len()
    }

    /// Those of a moment's variables that take memory of their own, besides what is always there.
    fn held_at(&self, moment: usize) -> Vec<VarId> {
        let (step, needed) = &self.moments[moment];
        let variable = |var: VarId| self.program.variable(var);
        let mut held = needed.clone();
        held.retain(|&var| {
            !variable(var).storage.outlives_the_run() && variable(var).contents != Contents::Results
        });
        let Some(compute) = self.program.step(*step).as_compute() else { return held };
        // An operand that is kept is still in the step's buffer.
        held.retain(|&var| compute.kept_operands().all(|(_, kept)| kept != var));
        if matches!(compute.kind, KernelKind::ElementWise) {
            let result = compute.outputs[0];
            let is_needed_later =
                |var| self.moments.get(moment + 1).is_some_and(|(_, next)| next.contains(&var));
            let gives_way = |input: &Input| {
                matches!(*input, Input::Local(var) if var != result
                    && held.contains(&var)
                    && !is_needed_later(var)
                    && variable(var).dtype == variable(result).dtype)
            };
            if compute.inputs.iter().any(gives_way) {
                held.retain(|&var| var != result);
            }
        }
        held
    }
}

/// The constants and the state, less the constants that only resident copies stand for.
fn always_loaded(program: &Program) -> Vec<VarId> {
    let is_used = |var| {
        program.steps.iter().any(|step| step.reads().chain(step.writes()).any(|used| used == var))
    };
    let is_copied = |var| {
        let mut values = program.variables.iter().map(|variable| &variable.values);
        values.any(
            |values| matches!(values, Values::CopyOf(route) if route.source.vars().contains(&var)),
        )
    };
    let all = (0..program.variables.len()).map(VarId::new);
    all.filter(|&var| {
        program.variable(var).storage.is_permanent() && (is_used(var) || !is_copied(var))
    })
    .collect()
}

/// One tile's vertex code, vertex state and control code, found by reading its own part of each op.
fn code_on(program: &Program, exchanges: &Exchanges, tile: TileId) -> u64 {
    let steps: Vec<StepId> = program.step_ids().collect();
    let mut vertices = HashSet::new();
    let mut forms = Vec::new();
    let mut total = 0;
    for steps in steps.chunk_by(|&a, &b| program.step(a).op == program.step(b).op) {
        let mut text = 0;
        for &step in steps {
            let exchange = exchanges.of_step(step);
            if exchange.code.on(tile) > 0 {
                text += EXCHANGE_CONTROL_BYTES;
            }
            if exchange.copy_cycles.on(tile) > 0 {
                text += COPY_STEP_BYTES;
                vertices.insert((None, COPY_CODE_BYTES));
            }
            let Some(compute) = program.step(step).as_compute() else { continue };
            let Ok(site) = compute.tiles.binary_search(&tile) else { continue };
            let pointers = (compute.inputs.len() + compute.outputs.len()) as u64;
            let state = pointers * POINTER_BYTES + COUNT_BYTES;
            text += COMPUTE_CONTROL_BYTES + compute.kernel.code.vertices_at(site) * state;
            vertices.insert((Some(code::vertex_kind(program, compute)), compute.kernel.code.bytes));
        }
        let form = code::form(program, exchanges, steps);
        total += if form.is_some() && forms.contains(&form) { text.min(CALL_BYTES) } else { text };
        forms.push(form);
    }
    total + vertices.iter().map(|(_, bytes)| bytes).sum::<u64>()
}

/// Asserts that no tile ever needs more than is counted, and gives the counted peak over the needed one.
pub(super) fn check(program: &Program, case: &str) -> f64 {
    let exchanges = Exchanges::costs(program, &Host::default()).unwrap();
    let mut ledger = Ledger::new(program, &exchanges);
    let mut counted = Vec::new();
    for step in program.step_ids() {
        ledger.enter(step, KernelLoad::of(program, step).unwrap());
        counted.push(ledger.live().to_vec());
    }

    let mut trace =
        Trace { program, moments: Vec::new(), needed_until: vec![None; program.variables.len()] };
    trace.follow(&program.control);
    let loaded = always_loaded(program);
    let mut needed_peak = 0;
    for tile in (0..program.target.total_tiles()).map(TileId::new) {
        let bytes_of = |vars: &[VarId]| {
            vars.iter().map(|&var| program.variable(var).bytes_on(tile)).sum::<u64>()
        };
        let exchange_code: u64 = exchanges.all().map(|exchange| exchange.code.on(tile)).sum();
        let code = exchange_code + code_on(program, &exchanges, tile);
        let fixed = program.target.reserved_bytes + code + bytes_of(&loaded);
        for (moment, &(step, _)) in trace.moments.iter().enumerate() {
            let scratch = KernelLoad::of(program, step).unwrap().scratch.on(tile);
            let needed = fixed
                + bytes_of(&trace.held_at(moment))
                + exchanges.of_step(step).buffers.on(tile)
                + scratch;
            let counted = counted[step.index()][tile.index()];
            let cause = &program.step(step).cause;
            assert!(
                needed <= counted,
                "{case}: to {cause}, {tile:?} needs {needed} bytes, and has {counted}"
            );
            needed_peak = needed_peak.max(needed);
        }
    }
    program.cost().unwrap().memory.max_tile_bytes as f64 / needed_peak as f64
}
