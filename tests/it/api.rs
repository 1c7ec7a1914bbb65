//! The released library's signatures. A later release may add lines here, but change none.

#![allow(clippy::type_complexity)]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::Range;
use std::path::Path;
use std::str::FromStr;

use ipusim::profile::OpProfile;
use ipusim::profile::{Schedule, Stage};
use ipusim::*;

/// Compiles only while each function has its type.
macro_rules! signatures {
    ($($function:expr => $type:ty;)+) => { $(const _: $type = $function;)+ };
}

/// Compiles only while each type has its traits.
macro_rules! traits {
    ($($type:ty: [$($bounds:tt)+];)+) => {$(
        const _: fn() = {
            fn has<T: Send + Sync + Debug + $($bounds)+>() {}
            has::<$type>
        };
    )+};
}

type Builder = ProgramBuilder;
type Body<T> = fn(&mut Builder) -> Result<T>;

signatures! {
    |path| Simulation::load(path) => fn(&Path) -> Result<Simulation>;
    Simulation::target => fn(Simulation, Target) -> Simulation;
    Simulation::tiles => fn(Simulation, usize) -> Simulation;
    Simulation::ipus => fn(Simulation, usize) -> Simulation;
    Simulation::memory_share => fn(Simulation, f64) -> Simulation;
    Simulation::layout => fn(Simulation, &str, Layout) -> Simulation;
    Simulation::algorithm => fn(Simulation, &str, &str) -> Simulation;
    Simulation::place => fn(Simulation, &str, &str) -> Simulation;
    Simulation::dim => fn(Simulation, &str, usize) -> Simulation;
    Simulation::input => fn(Simulation, &str, Array) -> Simulation;
    Simulation::input_file => fn(Simulation, &str, String) -> Result<Simulation>;
    Simulation::seed => fn(Simulation, u64) -> Simulation;
    Simulation::grad => fn(Simulation, &str) -> Simulation;
    Simulation::output => fn(Simulation, &str) -> Simulation;
    Simulation::threads => fn(Simulation, usize) -> Simulation;
    Simulation::shard => fn(Simulation, bool) -> Simulation;
    Simulation::pipeline => fn(Simulation, usize) -> Simulation;
    Simulation::replicas => fn(Simulation, usize) -> Simulation;
    Simulation::train => fn(Simulation, &str) -> Simulation;
    Simulation::learning_rate => fn(Simulation, f64) -> Simulation;
    Simulation::freeze => fn(Simulation, &str) -> Simulation;
    Simulation::recompute => fn(Simulation, bool) -> Simulation;
    Simulation::precision => fn(Simulation, &str) -> Simulation;
    Simulation::partials => fn(Simulation, &str) -> Simulation;
    Simulation::fuse => fn(Simulation, bool) -> Simulation;
    Simulation::vendor => fn(Simulation, bool) -> Simulation;
    Simulation::run => fn(&Simulation) -> Result<Run>;
    Simulation::cost => fn(&Simulation) -> Result<Profile>;

    Run::profile => fn(&Run) -> &Profile;
    Run::output => for<'a> fn(&'a Run, &str) -> Result<&'a Array>;
    |run| run.outputs().collect() => fn(&Run) -> Vec<(&str, &Array)>;
    Profile::op => for<'a> fn(&'a Profile, &str) -> Option<&'a OpProfile>;
    |profile| &profile.schedule => fn(&Profile) -> &Schedule;
    |it| (it.micro_batches, it.replicas, it.elapsed_cycles) => fn(&Schedule) -> (u64, usize, u64);
    |schedule| &schedule.stages => fn(&Schedule) -> &[Stage];
    |it| (it.ipu, it.cycles, it.max_tile_bytes) => fn(&Stage) -> (usize, u64, u64);
    |profile| profile.inputs[0].chooser => fn(&Profile) -> ipusim::profile::Chooser;
    |op| op.tiles => fn(&OpProfile) -> [usize; 2];
    |it| (it.settings.shard, it.settings.recompute) => fn(&Profile) -> (bool, bool);
    |it| [it.settings.pipeline, it.settings.replicas] => fn(&Profile) -> [Option<usize>; 2];
    |it| &it.settings.train => fn(&Profile) -> &Option<String>;
    |it| it.settings.learning_rate => fn(&Profile) -> Option<f64>;
    |it| &it.settings.freeze => fn(&Profile) -> &[String];

    Gate::new => fn() -> Gate;
    Gate::budget => fn(Gate, &str, u64) -> Gate;
    Gate::op_budget => fn(Gate, &str, &str, u64) -> Gate;
    Gate::baseline => fn(Gate, String) -> Gate;
    Gate::tolerance_percent => fn(Gate, f64) -> Gate;
    Gate::exact => fn(Gate, bool) -> Gate;
    Gate::update => fn(Gate, bool) -> Gate;
    Gate::check => fn(&Gate, &Simulation) -> Result<Verdict>;
    Gate::level => fn(Gate, Level) -> Gate;
    Gate::by => fn(Gate, profile::By) -> Gate;
    Gate::threads => fn(Gate, usize) -> Gate;
    Gate::check_profile => fn(&Gate, &str, &Profile) -> Result<Verdict>;
    Gate::check_paths => fn(&Gate, &[String]) -> Result<Suite>;
    Suite::passed => fn(&Suite) -> bool;
    |it| it.cases().collect() => fn(&Suite) -> Vec<(&Path, std::result::Result<&Verdict, &Error>)>;
    Suite::to_json => fn(&Suite) -> String;
    Suite::to_markdown => fn(&Suite) -> String;
    Suite::to_junit => fn(&Suite) -> String;
    Verdict::passed => fn(&Verdict) -> bool;
    Verdict::assert_passed => fn(&Verdict);

    Builder::new => fn(Target) -> Builder;
    Builder::variable => fn(&mut Builder, &str, DType, &[usize], &Layout) -> Result<Tensor>;
    Builder::variable_like => fn(&mut Builder, &str, &Tensor) -> Result<Tensor>;
    Builder::input => fn(&mut Builder, &str, Array, &Layout) -> Result<Tensor>;
    Builder::output => fn(&mut Builder, &str, &Tensor) -> Result<()>;
    Builder::begin_op => fn(&mut Builder, &str);
    Builder::copy => fn(&mut Builder, &Tensor, &Tensor) -> Result<()>;
    Builder::execute => fn(&mut Builder, ComputeSet) -> Result<()>;
    Builder::repeat => fn(&mut Builder, u64, Body<()>) -> Result<()>;
    Builder::repeat_while => fn(&mut Builder, &str, u64, Body<Tensor>, Body<()>) -> Result<()>;
    Builder::finish => fn(Builder) -> Program;
    Program::run => fn(&Program) -> Result<Run>;
    Program::cost => fn(&Program) -> Result<Profile>;

    ComputeSet::new => fn(&str, Idle) -> ComputeSet;
    ComputeSet::add => fn(&mut ComputeSet, TileId, &[Tensor], &[Tensor]);
    |memory| memory.input(0) => for<'a> fn(&TileMemory<'a>) -> Result<&'a [f32]>;
    |memory| memory.output(0) => for<'a> fn(&'a mut TileMemory<'_>) -> Result<&'a mut [bool]>;
    TileId::new => fn(usize) -> TileId;
    TileId::index => fn(TileId) -> usize;

    Tensor::dtype => fn(&Tensor) -> DType;
    Tensor::shape => fn(&Tensor) -> &[usize];
    Tensor::permute => fn(&Tensor, &[usize]) -> Result<Tensor>;
    Tensor::slice => fn(&Tensor, usize, Range<usize>) -> Result<Tensor>;
    Tensor::step_by => fn(&Tensor, usize, usize) -> Result<Tensor>;
    Tensor::reverse => fn(&Tensor, usize) -> Result<Tensor>;
    Tensor::reshape => fn(&Tensor, &[usize]) -> Result<Tensor>;
    Tensor::broadcast => fn(&Tensor, &[usize]) -> Result<Tensor>;
    Tensor::concat => fn(&[Tensor], usize) -> Result<Tensor>;

    Array::new => fn(&[usize], &[f16]) -> Result<Array>;
    Array::new => fn(&[usize], &[bf16]) -> Result<Array>;
    Array::new => fn(&[usize], &[u64]) -> Result<Array>;
    Array::dtype => fn(&Array) -> DType;
    Array::shape => fn(&Array) -> &[usize];
    Array::to_vec => fn(&Array) -> Result<Vec<bool>>;

    Target::named => fn(&str) -> Result<Target>;
    Target::load => fn(String) -> Result<Target>;
    Target::with_tiles => fn(Target, usize) -> Result<Target>;
    Target::with_ipus => fn(Target, usize) -> Result<Target>;
    Target::total_tiles => fn(&Target) -> usize;

    Error::invalid => fn(String) -> Error;
    Error::kind => fn(&Error) -> ErrorKind;
    Error::path => fn(&Error) -> Option<&Path>;
    Error::line => fn(&Error) -> Option<usize>;
    Error::op => fn(&Error) -> Option<&str>;
}

traits! {
    Array: [Clone + Eq];
    ComputeSet: ['static];
    DType: [Copy + Eq + Hash + Display + FromStr<Err = Error>];
    Error: [Clone + std::error::Error];
    ErrorKind: [Copy + Eq + Hash];
    Gate: [Clone + Default];
    Layout: [Clone + Eq + Hash + Display + FromStr<Err = Error>];
    Level: [Copy + Eq + Default + FromStr<Err = Error>];
    Profile: [Clone + PartialEq + serde::Serialize];
    Program: ['static];
    ProgramBuilder: ['static];
    Run: [Clone];
    Schedule: [Clone + PartialEq + serde::Serialize];
    Simulation: [Clone];
    Stage: [Clone + PartialEq + serde::Serialize];
    Suite: [Clone + Display + serde::Serialize];
    Target: [Clone + Default + PartialEq];
    Tensor: [Clone];
    TileId: [Copy + Ord + Hash + Display];
    Verdict: [Clone + Display];
}

struct Idle;

impl Vertex for Idle {
    fn issues(&self, _: &[usize], _: &[usize]) -> u64 {
        0
    }

    fn run(&self, _: &mut TileMemory<'_>) -> Result<()> {
        Ok(())
    }
}

const _: [DType; 2] = [DType::BF16, DType::U64];

signatures! {
    Simulation::from_onnx => fn(&str, Vec<u8>) -> Result<Simulation>;
    Simulation::plan => fn(Simulation, &str, &str) -> Simulation;
    Simulation::algorithms => fn(Simulation, Vec<(&'static str, &'static str)>) -> Simulation;
    Simulation::files => fn(&Simulation) -> Vec<&Path>;
    Simulation::set => fn(Simulation, &str, &str) -> Result<Simulation>;
    |it, path| Simulation::input_files(it, path) => fn(Simulation, &Path) -> Result<Simulation>;
    Simulation::stop_when => fn(Simulation, std::sync::Arc<std::sync::atomic::AtomicBool>) -> Simulation;
    Simulation::advise => fn(&Simulation) -> Result<Vec<profile::Advice>>;
    Simulation::tune => fn(&Simulation, Objective, Option<usize>) -> Result<Tuning>;
    Simulation::largest => fn(&Simulation, &str) -> Result<Fit>;
    Simulation::fewest_ipus => fn(&Simulation) -> Result<Fit>;
    Simulation::explain => fn(&Simulation, &str) -> Result<Explanation>;
    Simulation::steps => fn(&Simulation) -> Result<String>;
    Simulation::tile_of => fn(&Simulation, &str) -> Result<Array>;
    |it, name, path| Simulation::save_layout(it, name, path) => fn(&Simulation, &str, &Path) -> Result<()>;
    Layout::from_tiles => fn(&Array) -> Result<Layout>;
    Profile::grouped => fn(&Profile, profile::By) -> Vec<profile::Group>;
    Profile::summary => fn(&Profile, &str) -> String;
    Sweep::new => fn(Vec<Simulation>) -> Sweep;
    Sweep::vary => fn(Sweep, &str, Vec<String>) -> Result<Sweep>;
    Sweep::cost => fn(&Sweep) -> Result<Comparison>;
    Sweep::run => fn(&Sweep) -> Result<Comparison>;
    Comparison::factors => fn(&Comparison) -> &[String];
    |it| it.runs().collect() => fn(&Comparison) -> Vec<(&[String], &Profile)>;
    Comparison::best => fn(&Comparison) -> Option<(&[String], &Profile)>;
    Comparison::csv => fn(&Comparison) -> String;
    Comparison::report => fn(&Comparison) -> Result<Report>;
    |it, path| Tuning::save(it, path) => fn(&Tuning, &Path) -> Result<()>;
    Tuning::report => fn(&Tuning) -> Result<Report>;
    |it| (&it.before, &it.after, &it.tuned) => fn(&Tuning) -> (&Profile, &Profile, &Simulation);
    |it| (&it.changes, &it.frontier, it.lower_bound) => fn(&Tuning) -> (&[Change], &[Figures], LowerBound);
    |it| (it.value, &it.profile, &it.simulation) => fn(&Fit) -> (Option<usize>, &Profile, &Simulation);
    Report::new => fn(&str) -> Report;
    Report::with => fn(Report, &str, &Simulation) -> Result<Report>;
    Report::advised => fn(Report) -> Result<Report>;
    Report::html => fn(&Report) -> String;
    Report::trace => fn(&Report) -> String;
}

traits! {
    ChangeKind: [Copy + Eq + serde::Serialize];
    Comparison: [Clone + Display + serde::Serialize];
    Explanation: [Display + serde::Serialize];
    Fit: [Clone + Display + serde::Serialize];
    Objective: [Copy + Eq + FromStr<Err = Error>];
    profile::By: [Copy + Eq + FromStr<Err = Error>];
    Report: ['static];
    Sweep: [Clone];
    Tuning: [Clone + Display + serde::Serialize];
}
