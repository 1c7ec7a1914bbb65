//! The values that a program's inputs and weights start with.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::Result;
use crate::graph::{Source, TensorInfo};
use crate::ops::Domain;
use crate::program::{ProgramBuilder, Values};
use crate::tensor::{Array, DType, Layout, Tensor, TensorType};

/// Keeps the seeds of micro-batches far from those that a user would try next.
const BATCH_SEED_STEP: u64 = 1 << 32;
/// This is 2^32 over the golden ratio, whose multiples keep the replicas' random seeds furthest apart.
const REPLICA_SEED_STEP: u32 = 0x9e37_79b9;
/// Integers with no other bound are drawn from below this, which every integer type can hold.
const INTEGER_BOUND: usize = 100;

/// Those that were given, or else valid ones that follow from `seed`.
pub(super) fn first_values(tensor: &TensorInfo, domain: Domain, seed: u64) -> Values {
    match tensor.source.clone() {
        Source::Input(Some(batches)) if batches.shape().len() > tensor.kind.shape.len() => {
            Values::made(move |batch| batches.slice(batch.number))
        }
        Source::Input(Some(values)) | Source::Literal(values) => Values::known(values),
        Source::Seed(first) => Values::made(move |batch| {
            let own = first.wrapping_add(REPLICA_SEED_STEP.wrapping_mul(batch.replica as u32));
            Array::scalar(DType::U32, i64::from(own))
        }),
        Source::Position(first) => {
            Values::made(move |batch| Array::scalar(DType::I32, (first + batch.iteration) as i64))
        }
        Source::Weight(values) => match values.place_to_stream() {
            Some(place) => Values::InFile(place.clone()),
            None => Values::made(move |_| values.read().expect("it is read before a run").clone()),
        },
        Source::Input(None) | Source::Node(_) | Source::Pruned => {
            let name = tensor.name.clone();
            let kind = tensor.kind.clone();
            // Every replica has the same weights.
            let step = if tensor.is_streamed() { BATCH_SEED_STEP } else { 0 };
            Values::made(move |batch| {
                generated(&name, &kind, domain, seed ^ step.wrapping_mul(batch.number as u64))
            })
        }
    }
}

impl ProgramBuilder {
    /// Adds an input whose values are generated, as those of a model's are when none are given.
    pub fn generated_input(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        layout: &Layout,
    ) -> Result<Tensor> {
        let kind = TensorType::new(dtype, shape);
        let given = (name.to_owned(), kind.clone());
        let values = Values::made(move |_| {
            let (name, kind) = &given;
            generated(name, kind, Domain::Any, 0)
        });
        self.input_with(name, &kind, layout, values)
    }
}

/// Uniform values, the same on every machine for one seed and name.
fn generated(name: &str, kind: &TensorType, domain: Domain, seed: u64) -> Array {
    let mut rng = Pcg64::seed_from_u64(xxh3_64_with_seed(name.as_bytes(), seed));
    // Whole numbers up to this are exact in the type, and in the f32 that they are drawn as.
    let widest = match kind.dtype {
        DType::BF16 => 256,
        DType::F16 => 2048,
        dtype => 1 << (dtype.tile_width().bits - 1).min(24),
    };
    let mut draw = || match domain {
        _ if kind.dtype == DType::Bool => rng.random_range(0..2u8).into(),
        Domain::Below(bound) => rng.random_range(0..bound.clamp(1, widest) as u32) as f32,
        Domain::Between(least, bound) => {
            rng.random_range(least as u32..bound.max(least + 1) as u32) as f32
        }
        // From 1, which Acosh needs.
        Domain::Positive if kind.dtype.is_float() => rng.random_range(1.0..2.0),
        _ if kind.dtype.has_fractions() => rng.random_range(-1.0..1.0),
        _ => rng.random_range(u32::from(domain == Domain::Positive)..INTEGER_BOUND as u32) as f32,
    };
    let mut numbers: Vec<f32> = (0..kind.len()).map(|_| draw()).collect();
    if domain == Domain::Ascending {
        numbers.sort_unstable_by(f32::total_cmp);
    }
    Array::from_numbers(kind.dtype, &kind.shape, &numbers).expect("the input is within the limits")
}
