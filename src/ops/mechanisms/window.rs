//! The geometry of sliding windows, which convolution and pooling share.

use std::ops::Range;

/// One axis of a field. Tap `k` of output `o` reads position `o·stride + k·dilation - pad` of the
/// input, after `spacing - 1` zeros have been put between its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slide {
    pub(crate) input: usize,
    pub(crate) output: usize,
    pub(crate) taps: usize,
    pub(crate) stride: usize,
    pub(crate) dilation: usize,
    pub(crate) spacing: usize,
    pub(crate) pad: i64,
}

impl Slide {
    pub(crate) fn position(&self, output: usize, tap: usize) -> i64 {
        (output * self.stride + tap * self.dilation) as i64 - self.pad
    }

    /// The input element that a tap reads, unless it falls on padding.
    pub(crate) fn source(&self, output: usize, tap: usize) -> Option<usize> {
        let position = usize::try_from(self.position(output, tap)).ok()?;
        (position.is_multiple_of(self.spacing) && position / self.spacing < self.input)
            .then_some(position / self.spacing)
    }

    /// The inputs that some outputs need for some taps: their own, and a halo.
    pub(crate) fn reach(&self, outputs: &Range<usize>, taps: &Range<usize>) -> Range<usize> {
        let first_at_or_after =
            |position: i64| (position.max(0) as usize).div_ceil(self.spacing).min(self.input);
        first_at_or_after(self.position(outputs.start, taps.start))
            ..first_at_or_after(self.position(outputs.end - 1, taps.end - 1) + 1)
    }

    /// The most inputs that so many outputs need for so many taps.
    pub(crate) fn extent(&self, outputs: usize, taps: usize) -> usize {
        ((outputs - 1) * self.stride + (taps - 1) * self.dilation + 1)
            .div_ceil(self.spacing)
            .min(self.input)
    }

    /// From the output's gradient to the input's, with the taps reversed.
    pub(crate) fn to_input(self) -> Self {
        let pad = ((self.taps - 1) * self.dilation) as i64 - self.pad;
        Self {
            input: self.output,
            output: self.input,
            stride: self.spacing,
            spacing: self.stride,
            pad,
            ..self
        }
    }

    /// From the input to the taps' gradient, with the output's gradient as the taps.
    pub(crate) fn to_taps(self) -> Self {
        Self {
            output: self.taps,
            taps: self.output,
            stride: self.dilation,
            dilation: self.stride,
            ..self
        }
    }
}

/// For each output of a block and each of its taps, both in row-major order, the place of the element
/// that it reads in a row-major box of `held` inputs, unless that is padding or outside the box.
pub(crate) fn sources(
    field: &[Slide],
    outputs: &[Range<usize>],
    taps: &[Range<usize>],
    held: &[Range<usize>],
) -> Vec<Option<u32>> {
    let (mut table, mut width) = (vec![Some(0)], 1);
    for (((slide, outputs), taps), held) in field.iter().zip(outputs).zip(taps).zip(held) {
        let within = |output, tap| {
            slide
                .source(output, tap)
                .filter(|at| held.contains(at))
                .map(|at| (at - held.start) as u32)
        };
        let along: Vec<_> = outputs
            .clone()
            .flat_map(|output| taps.clone().map(move |tap| within(output, tap)))
            .collect();
        let mut wider = Vec::with_capacity(table.len() * along.len());
        for (outer, inner) in table
            .chunks(width)
            .flat_map(|outer| along.chunks(taps.len()).map(move |inner| (outer, inner)))
        {
            wider.extend(
                outer
                    .iter()
                    .flat_map(|&a| inner.iter().map(move |&b| Some(a? * held.len() as u32 + b?))),
            );
        }
        (table, width) = (wider, width * taps.len());
    }
    table
}
