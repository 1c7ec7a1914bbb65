//! A simulator of Graphcore's IPU that measures what a tensor layout costs.
//!
//! | To | Start with |
//! |---|---|
//! | Profile an ONNX model or a scenario | [`Simulation`] |
//! | Find what fits, and what to change | [`Simulation::largest`], [`Simulation::advise`], [`Simulation::tune`] |
//! | Compare alternatives, or see why something costs what it does | [`Sweep`], [`Simulation::explain`], [`Report`] |
//! | Assert a budget or a baseline in a test | [`Gate`] |
//! | Build a program from variables, copies and your own vertices | [`ProgramBuilder`], [`ComputeSet`], [`Workload`] |
//! | Give a model an op of your own | [`CustomOp`] |
//! | Teach how an IPU works | [`Lesson`], [`Example`] |
//!
//! Each gives a [`Profile`], whose cycles are estimates and whose bytes are exact.
//!
//! ```
//! use ipusim::{Array, Simulation, Target};
//!
//! let run = Simulation::load("examples/sort.toml")?
//!     .target(Target::named("mk1")?)
//!     .tiles(2)
//!     .dim("rows", 3)
//!     .dim("columns", 1)
//!     .input("x", Array::new(&[3, 1], &[30.0f32, 10.0, 20.0])?)
//!     .layout("x", "grid:2x1".parse()?)
//!     .algorithm("Sort", "bitonic")
//!     .run()?;
//! assert_eq!(run.output("indices")?.to_vec::<i32>()?, [1, 2, 0]);
//! assert!(run.profile().op("sort").is_some_and(|sort| sort.counts.bytes_sent > 0));
//! # Ok::<(), ipusim::Error>(())
//! ```

#![cfg_attr(
    not(feature = "cli"),
    allow(
        dead_code,
        unused_imports,
        reason = "some of the library's own items serve only the command"
    )
)]

mod answers;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod dependencies;
mod engine;
mod error;
mod exchange;
mod files;
mod gate;
mod graph;
mod learn;
mod lower;
mod model;
mod names;
mod ops;
pub mod profile;
mod program;
mod report;
mod simulation;
mod tensor;
mod threads;
mod tiles;
mod toml_file;
mod tune;

pub use answers::{Expectation, Playback, Report};
pub use engine::{CutShort, Run};
pub use error::{Error, ErrorKind, Result};
pub use files::check_destinations;
pub use gate::{Gate, Level, Suite, Verdict};
/// The element type of `bf16` arrays.
#[doc(no_inline)]
pub use half::bf16;
/// The element type of `f16` arrays.
#[doc(no_inline)]
pub use half::f16;
pub use learn::{Attempt, Example, Lesson, LessonPage};
pub use lower::OpCall;
pub use ops::CustomOp;
pub use ops::attribute::{AttributeValue, Attributes};
pub use profile::Profile;
pub use program::{ComputeSet, Program, ProgramBuilder};
pub use report::comparison::Comparison;
pub use report::explain::{Explanation, TileMap};

pub use simulation::{Figures, Generation, Objective, Simulation, Workload};
pub use tensor::{Array, DType, Element, Layout, Tensor, TensorType, TileId};
pub use tiles::{Target, TileMemory, Vertex};
pub use tune::fit::{Fastest, Fit, Tried};
pub use tune::{Change, ChangeKind, LowerBound, Sweep, Tuning};
