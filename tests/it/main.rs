//! The integration tests, one module a subject. They are one program, so they are linked once.

mod answers;
mod backward;
mod blocks;
mod by_hand;
#[cfg(feature = "cli")]
mod check;
mod choices;
#[cfg(feature = "cli")]
mod cli;
mod clock;
mod code;
#[cfg(feature = "cli")]
mod command;
mod common;
mod control;
mod costs;
mod deploy;
mod elements;
#[cfg(feature = "cli")]
mod fastest;
#[cfg(feature = "cli")]
mod fit;
mod fixed_indices;
#[cfg(feature = "cli")]
mod formats;
#[cfg(feature = "cli")]
mod fuzz;
mod gradients;
#[cfg(feature = "cli")]
mod html;
mod language;
mod limits;
mod lookups;
mod narrow;
mod networks;
mod off_chip;
mod onnx;
mod ops;
mod optimizers;
mod ort_attention;
mod ort_fused;
mod places;
mod plans;
mod precision;
mod products;
mod protobuf;
#[cfg(feature = "cli")]
mod readme;
mod references;
mod rewrites;
mod rows;
mod run_time;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod signals;
mod single;
mod sorts;
mod steady;
#[cfg(feature = "cli")]
mod teaching;
mod training;
#[cfg(feature = "cli")]
mod tune;
#[cfg(feature = "cli")]
mod verdicts;
