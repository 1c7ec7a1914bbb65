//! An independent check of the account of memory. It unrolls a program, finds which values must be kept
//! at each moment, and adds them up tile by tile. It knows nothing of liveness.

use super::exchanges::Exchanges;
use super::host::Host;
use super::loads::KernelLoad;
use super::memory::Ledger;
use crate::program::{
    Action, Body, Contents, Control, FrameId, Input, KernelKind, Program, ProgramBuilder, Step,
    StepId, Values,
};
use crate::simulation::Simulation;
use crate::tensor::{Array, DType, TileId, VarId};
use crate::tiles::Target;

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
            !variable(var).storage.is_permanent() && variable(var).contents != Contents::Results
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

/// Asserts that no tile ever needs more than is counted, and gives the counted peak over the needed one.
fn check(program: &Program, case: &str) -> f64 {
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
        let code: u64 = exchanges.with_code(program).map(|exchange| exchange.code.on(tile)).sum();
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

fn check_simulation(simulation: &Simulation, case: &str) -> f64 {
    check(&simulation.prepare().unwrap().lower(&Host::default()).unwrap().program, case)
}

fn layers() -> Simulation {
    Simulation::load("examples/layers.toml").unwrap().tiles(4).dim("batch", 96).dim("width", 32)
}

#[test]
fn a_program_with_no_bodies_is_counted_exactly() {
    let cases = [
        ("inference", layers()),
        ("resident plans", layers().plan("*", "resident")),
        ("training", layers().train("adam")),
        ("recomputation", layers().train("sgd").recompute(true)),
        ("two IPUs", layers().ipus(2).shard(true).train("sgd")),
    ];
    for (case, simulation) in cases {
        assert_eq!(check_simulation(&simulation, case), 1.0, "{case}");
    }
}

#[test]
fn loops_and_pipelines_have_all_that_they_need_and_little_more() {
    let scenario = r#"
        tiles = 4
        [inputs]
        x = { dtype = "f32", shape = [6, 8, 16] }
        w = { dtype = "f32", shape = [1, 64, 16], weight = true }
        r = { dtype = "f32", shape = [1, 64, 16], weight = true }
        [[ops]]
        type = "LSTM"
        inputs = ["x", "w", "r"]
        outputs = ["y"]
        hidden_size = 16
    "#;
    let lstm = Simulation::from_scenario("lstm", scenario).unwrap();
    let cases = [
        ("a loop", lstm.clone()),
        ("a loop with resident plans", lstm.clone().plan("*", "resident")),
        ("a loop's gradient", lstm.train("sgd")),
        ("a pipeline", layers().ipus(2).pipeline(4)),
        ("a pipeline that trains", layers().ipus(3).pipeline(6).train("adam")),
        ("replicas", layers().ipus(2).replicas(2).train("sgd")),
    ];
    for (case, simulation) in cases {
        let ratio = check_simulation(&simulation, case);
        assert!(ratio < 1.2, "{case}: {ratio} times what is needed is counted");
    }
}

#[test]
fn the_sides_of_a_branch_share_their_memory() {
    let mut builder = ProgramBuilder::new(Target::default().with_tiles(2).unwrap());
    let layout = "tile:0".parse().unwrap();
    let condition = builder.input("condition", Array::new(&[], &[true]).unwrap(), &layout).unwrap();
    let x = builder.variable("x", DType::F32, &[1000], &layout).unwrap();
    let side = |builder: &mut ProgramBuilder| {
        let away = builder.allocate(
            "a copy",
            DType::F32,
            &crate::tensor::Mapping::on_tile(&[1000], TileId::new(1)),
        );
        builder.copy(&x, &away).unwrap();
        builder.copy(&away, &x).unwrap();
    };
    builder.open_branch(&condition).unwrap();
    side(&mut builder);
    builder.open_other_side();
    side(&mut builder);
    builder.close_branch();
    let program = builder.finish();
    check(&program, "a branch");
    let held = program.cost().unwrap().tiles.peak_bytes[1] - program.target.reserved_bytes;
    assert!((4000..8000).contains(&held), "{held}");
}
