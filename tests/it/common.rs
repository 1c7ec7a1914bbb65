//! What the tests of ops share: scenarios in temporary folders, random layouts and random values.

use std::fmt::Debug;
use std::path::PathBuf;

use half::f16;
use ipusim::{DType, Element, Layout, Simulation};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tempfile::TempDir;

/// A generator that gives the same cases on every machine.
pub fn seeded(seed: u64) -> Pcg64 {
    Pcg64::seed_from_u64(seed)
}

/// How many times their usual number of cases the random tests try.
pub fn rounds() -> u64 {
    std::env::var("FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}

/// Picks one of the choices.
pub fn pick<T: Copy>(rng: &mut Pcg64, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())]
}

/// A temporary folder, removed when it is dropped.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }
}

/// The text of a scenario, built a part at a time.
#[derive(Clone, Debug, Default)]
pub struct Scenario(String);

impl Scenario {
    pub fn input(self, name: &str, dtype: DType, shape: &[usize]) -> Self {
        Self(format!("{}[inputs.{name}]\ndtype = \"{dtype}\"\nshape = {shape:?}\n", self.0))
    }

    pub fn weight(self, name: &str, dtype: DType, shape: &[usize]) -> Self {
        Self(self.input(name, dtype, shape).0 + "weight = true\n")
    }

    /// `attributes` are lines of TOML.
    pub fn op(self, op_type: &str, inputs: &[&str], outputs: &[&str], attributes: &str) -> Self {
        let ends = format!("inputs = {inputs:?}\noutputs = {outputs:?}");
        Self(format!("{}[[ops]]\ntype = \"{op_type}\"\n{ends}\n{attributes}\n", self.0))
    }

    /// Names the outputs, in place of the tensors that no op reads.
    pub fn outputs(self, names: &[&str]) -> Self {
        Self(format!("outputs = {names:?}\n{}", self.0))
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn load(&self) -> Simulation {
        Simulation::load(Folder::new().write("scenario.toml", &self.0)).unwrap()
    }
}

/// Picks a count from one tile to more tiles than a small tensor has elements.
pub fn random_tiles(rng: &mut Pcg64) -> usize {
    pick(rng, &[1, 2, 3, 4, 7, 16, 61, 1472])
}

/// Picks a layout of any kind but `like` that is valid for the shape, which needs at least one axis.
pub fn random_layout(rng: &mut Pcg64, shape: &[usize], tiles: usize) -> Layout {
    let joined = |numbers: &[usize], separator| {
        numbers.iter().map(usize::to_string).collect::<Vec<_>>().join(separator)
    };
    let axis = rng.random_range(0..shape.len());
    let tile = rng.random_range(0..tiles);
    let mut axes: Vec<usize> = (0..shape.len()).collect();
    axes.shuffle(rng);
    // Grids come up most often: the other kinds keep a small tensor on very few tiles.
    let text = match rng.random_range(0..10) {
        0 => "auto".to_owned(),
        1 => format!("tile:{tile}"),
        2 => format!("linear@{tile}"),
        3 => format!("order:{}@{tile}", joined(&axes, ",")),
        4 => format!("axis-last:{axis}@{tile}"),
        5 => format!("rows:{axis}@{tile}"),
        kind => {
            let mut counts = vec![1; shape.len()];
            let mut left = tiles;
            for axis in axes {
                counts[axis] = rng.random_range(1..=shape[axis].clamp(1, left));
                left /= counts[axis];
            }
            let counts = joined(&counts, "x");
            if kind == 6 {
                format!("cyclic:{counts}@{tile}")
            } else {
                format!("grid:{counts}@{tile}")
            }
        }
    };
    text.parse().unwrap()
}

/// An element type whose awkward values are known.
pub trait Sample: Element + PartialOrd + Debug {
    /// Often gives an extreme, often one of a few small numbers so that there are ties, and otherwise
    /// any.
    fn sample(rng: &mut Pcg64) -> Self;
}

macro_rules! integer_samples {
    ($($type:ty),+) => {$(
        impl Sample for $type {
            fn sample(rng: &mut Pcg64) -> Self {
                match rng.random_range(0..4) {
                    0 => pick(rng, &[Self::MIN, Self::MIN + 1, Self::MAX - 1, Self::MAX]),
                    1 => rng.random_range(0..4),
                    _ => rng.random(),
                }
            }
        }
    )+};
}

macro_rules! float_samples {
    ($($type:ty => $from_f64:expr),+) => {$(
        impl Sample for $type {
            fn sample(rng: &mut Pcg64) -> Self {
                let zero = $from_f64(0.0);
                let size = match rng.random_range(0..4) {
                    0 => pick(rng, &[Self::NAN, Self::INFINITY, Self::MAX, Self::from_bits(1), zero]),
                    1 => $from_f64(pick(rng, &[0.0, 1.0, 1.0 + 1e-12, 2.0])),
                    _ => $from_f64(rng.random_range(0.0..100.0)),
                };
                if rng.random() { size } else { -size }
            }
        }
    )+};
}

integer_samples!(i8, i16, i32, i64, u8, u16, u32);
float_samples!(f16 => f16::from_f64, f32 => |x: f64| x as f32, f64 => |x: f64| x);

/// Draws values to fill the shape.
pub fn samples<T: Sample>(rng: &mut Pcg64, shape: &[usize]) -> Vec<T> {
    (0..shape.iter().product()).map(|_: usize| T::sample(rng)).collect()
}
