//! The host's arithmetic for one tile's block.
//!
//! Blocks are small, so a library's matrix product spends longer packing them than multiplying. This
//! reads each window in place.

use half::f16;

use super::cycles::Sizes;
use crate::ops::mechanisms::window::Windows;
use crate::tensor::number::Number;

/// Positions of the result that are summed together, in registers.
const HEIGHT: usize = 4;

pub(super) struct BlockProduct<'a, N> {
    pub(super) sizes: Sizes,
    /// Its shape is `[rows, inputs, groups, inner]`.
    pub(super) left: &'a [N],
    /// Its shape is `[inner, taps, groups, columns]`.
    pub(super) right: &'a [N],
    /// With f16 partials, the inner elements after which the sums are rounded.
    pub(super) rounds_after: Option<usize>,
}

impl<N: Number> BlockProduct<'_, N> {
    /// Adds the product to `sums`, which is `[rows, outputs, groups, columns]`.
    pub(super) fn add_to(&self, sums: &mut [N], windows: Windows<'_>) {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the function is safe code, and the host has both features that it is built for.
            // docs/reference/performance.md has what this gains.
            #[allow(unsafe_code)]
            return unsafe { self.add_with_avx2(sums, windows) };
        }
        self.add::<{ cfg!(target_arch = "aarch64") }>(sums, windows);
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma")]
    fn add_with_avx2(&self, sums: &mut [N], windows: Windows<'_>) {
        self.add::<true>(sums, windows);
    }

    /// `FUSED` says whether the host has an instruction for a multiply-add.
    #[inline(always)]
    fn add<const FUSED: bool>(&self, sums: &mut [N], mut windows: Windows<'_>) {
        let Sizes { groups, inner, columns, taps, .. } = self.sizes;
        let line =
            |input: usize, group: usize| &self.left[(input * groups + group) * inner..][..inner];
        let strips = sums.chunks_mut(HEIGHT * groups * columns);
        // With one tap, and an input for each output, each position reads the input of its own number.
        if windows.is_one_to_one() {
            let last = self.left.len() / (groups * inner) - 1;
            for (sums, first) in strips.zip((0..).step_by(HEIGHT)) {
                self.add_strips::<FUSED>(sums, |at, _, group| line(last.min(first + at), group));
            }
            return;
        }
        // `sources` holds the input that each position and tap reads, numbered through all rows.
        let zeros = vec![N::ZERO; inner];
        let mut sources = <[Vec<Option<u32>>; HEIGHT]>::default();
        for sums in strips {
            for (position, sources) in sources.iter_mut().enumerate() {
                if position * groups * columns < sums.len() {
                    windows.next(sources)
                } else {
                    sources.resize(taps, None)
                }
            }
            self.add_strips::<FUSED>(sums, |at, tap, group| {
                sources[at][tap].map_or(&zeros, |input| line(input as usize, group))
            });
        }
    }

    /// Adds up to [`HEIGHT`] positions. `line` gives the inner elements of a position, a tap and a group.
    #[inline(always)]
    fn add_strips<'l, const FUSED: bool>(
        &self,
        sums: &mut [N],
        line: impl Fn(usize, usize, usize) -> &'l [N] + Copy,
    ) {
        for group in 0..self.sizes.groups {
            let mut done = 0;
            while done < self.sizes.columns {
                let at = [group, done];
                done += match self.sizes.columns - done {
                    16.. => self.add_strip::<FUSED, 16>(sums, at, line),
                    8.. => self.add_strip::<FUSED, 8>(sums, at, line),
                    4.. => self.add_strip::<FUSED, 4>(sums, at, line),
                    _ => self.add_strip::<FUSED, 1>(sums, at, line),
                };
            }
        }
    }

    /// Adds `WIDTH` neighbouring columns of one group, and gives that width.
    #[inline(always)]
    fn add_strip<'l, const FUSED: bool, const WIDTH: usize>(
        &self,
        sums: &mut [N],
        [group, column]: [usize; 2],
        line: impl Fn(usize, usize, usize) -> &'l [N],
    ) -> usize {
        let Sizes { groups, inner, columns, taps, .. } = self.sizes;
        let first = group * columns + column;
        let width = groups * columns;
        let mut strip = [[N::ZERO; WIDTH]; HEIGHT];
        let run = self.rounds_after.unwrap_or(inner).max(1);

        for tap in 0..taps {
            let line = |position| &line(position, tap, group)[..inner];
            let lines = [line(0), line(1), line(2), line(3)];
            let right = &self.right[tap * width + first..];
            for start in (0..inner).step_by(run) {
                let [mut first_sums, mut second_sums, mut third_sums, mut fourth_sums] = strip;
                // This is written out, because a loop over the positions keeps their sums in memory.
                for k in start..inner.min(start + run) {
                    let factors: [N; WIDTH] =
                        *right[k * taps * width..].first_chunk().expect("a whole strip");
                    add_scaled(FUSED, &mut first_sums, lines[0][k], &factors);
                    add_scaled(FUSED, &mut second_sums, lines[1][k], &factors);
                    add_scaled(FUSED, &mut third_sums, lines[2][k], &factors);
                    add_scaled(FUSED, &mut fourth_sums, lines[3][k], &factors);
                }
                strip = [first_sums, second_sums, third_sums, fourth_sums];
                if self.rounds_after.is_some() {
                    self.flush(
                        sums,
                        first,
                        &std::mem::replace(&mut strip, [[N::ZERO; WIDTH]; HEIGHT]),
                    );
                }
            }
        }
        self.flush(sums, first, &strip);
        WIDTH
    }

    /// Adds a strip to the sums, from their column `first`.
    #[inline(always)]
    fn flush<const WIDTH: usize>(
        &self,
        sums: &mut [N],
        first: usize,
        strip: &[[N; WIDTH]; HEIGHT],
    ) {
        let width = self.sizes.groups * self.sizes.columns;
        for (position, parts) in strip.iter().enumerate() {
            let sums = sums.get_mut(position * width + first..).and_then(<[N]>::first_chunk_mut);
            let Some(sums) = sums else { return };
            add_scaled(false, sums, N::ONE, parts);
            if self.rounds_after.is_some() {
                *sums = sums.map(|sum| N::from_f32(f16::from_f32(sum.to_f32()).to_f32()));
            }
        }
    }
}

#[inline(always)]
fn add_scaled<N: Number, const WIDTH: usize>(
    is_fused: bool,
    sums: &mut [N; WIDTH],
    scale: N,
    terms: &[N; WIDTH],
) {
    for at in 0..WIDTH {
        sums[at] = if is_fused {
            scale.times_plus(terms[at], sums[at])
        } else {
            scale.times(terms[at]).plus(sums[at])
        };
    }
}
