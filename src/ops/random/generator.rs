//! Drawing on the tiles that hold the result.

use std::f64::consts::TAU;

use crate::error::Result;
use crate::ops::mechanisms::expr::rate_column;
use crate::ops::mechanisms::map::{estimate, operands};
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Mapping, Tensor};
use crate::tiles::{Kernel, TileMemory};

/// A worker's issues to load its generator's state from the seed, and to warm it up (assumed).
const SEEDING_ISSUES: f64 = 24.0;
/// Issues for each element of f32, f16 and integers, with the tile's own generator. A vector of 64
/// bits takes a draw, a conversion, a scaling and a store (assumed).
const DRAW_ISSUES: [f64; 3] = [2.0, 1.0, 2.0];

/// The random bits of one element.
#[derive(Clone, Copy)]
pub(super) struct Bits(u64);

impl Bits {
    /// SplitMix64's output number `index`, in a stream that starts from the mixed seed.
    fn of(seed: u64, index: u64) -> Self {
        const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
        let mix = |mut word: u64| {
            word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            word ^ (word >> 31)
        };
        Self(mix(mix(seed).wrapping_add(STEP.wrapping_mul(index + 1))))
    }

    /// Uniform, from 0 to below 1.
    pub(super) fn fraction(self) -> f64 {
        const DIGITS: u32 = f64::MANTISSA_DIGITS;
        let Self(word) = self;
        (word >> (u64::BITS - DIGITS)) as f64 / (1u64 << DIGITS) as f64
    }

    /// Standard normal, by Box and Muller's transform of the two halves.
    pub(super) fn normal(self) -> f64 {
        let Self(word) = self;
        let [radial, angular] =
            [word >> 32, word].map(|half| (f64::from(half as u32) + 0.5) / (1u64 << 32) as f64);
        (-2.0 * libm::log(radial)).sqrt() * libm::cos(TAU * angular)
    }
}

pub(super) fn draw_issues(dtype: DType) -> f64 {
    DRAW_ISSUES[rate_column(dtype)]
}

/// A tensor that `write` fills on each tile from its elements' bits. The first input is the seed.
pub(super) fn draw(
    builder: &mut ProgramBuilder,
    inputs: &[&Tensor],
    dtype: DType,
    mapping: &Mapping,
    issues: f64,
    write: impl Fn(&[Bits], &mut TileMemory<'_>) + Send + Sync + 'static,
) -> Result<Tensor> {
    let output = builder.allocate("the draws", dtype, mapping);
    let footprint = mapping.footprint();
    let for_cost = footprint.clone();
    let for_run = footprint.clone();
    let kernel = Kernel::by_size(
        mapping.holdings(),
        move |_, site| for_cost.share(site),
        move |_, len, target| estimate(target, len, issues).worker("seeding", 1, SEEDING_ISSUES),
        move |holdings, site, memory| {
            let seed = memory.input::<u32>(0)?[0].into();
            let mut bits = vec![Bits(0); for_run.share(site)];
            for nest in holdings.on(for_run.tiles()[site]) {
                nest.for_each(|point| {
                    bits[point.to as usize] = Bits::of(seed, point.from as u64);
                });
            }
            write(&bits, memory);
            Ok(())
        },
    );
    builder.compute(
        "draw on each tile",
        footprint.tiles(),
        operands(inputs, mapping)?,
        &[&output],
        kernel,
    );
    Ok(output)
}
