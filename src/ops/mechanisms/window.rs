//! The geometry of sliding windows, which convolution and pooling share.

use std::ops::Range;

use super::partition::volume;
use crate::tensor::shape::Coordinates;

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
    fn source(&self, output: usize, tap: usize) -> Option<usize> {
        let position = usize::try_from(self.position(output, tap)).ok()?;
        let input = match self.spacing {
            1 => position,
            spacing => position.is_multiple_of(spacing).then(|| position / spacing)?,
        };
        (input < self.input).then_some(input)
    }

    /// The inputs that some outputs need for some taps: their own, and a halo.
    pub(crate) fn reach(&self, outputs: &Range<usize>, taps: &Range<usize>) -> Range<usize> {
        let first_at_or_after =
            |position: i64| (position.max(0) as usize).div_ceil(self.spacing).min(self.input);
        first_at_or_after(self.position(outputs.start, taps.start))
            ..first_at_or_after(self.position(outputs.end - 1, taps.end - 1) + 1)
    }

    /// The positions from the first that so many outputs read with so many taps, to the last.
    pub(crate) fn span(&self, outputs: usize, taps: usize) -> usize {
        (outputs - 1) * self.stride + (taps - 1) * self.dilation + 1
    }

    /// The most inputs that lie in a [`Self::span`].
    pub(crate) fn extent(&self, outputs: usize, taps: usize) -> usize {
        let span = self.span(outputs, taps);
        let inputs = if self.spacing == 1 { span } else { span.div_ceil(self.spacing) };
        inputs.min(self.input)
    }

    /// The slide from the output's gradient to the input's, with the taps reversed.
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

    /// The slide from the input to the taps' gradient, with the output's gradient as the taps.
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

/// The windows of a block of outputs in row-major order, for one row of a batch after another.
pub(crate) struct Windows<'a> {
    field: &'a [Slide],
    outputs: &'a [Range<usize>],
    taps: &'a [Range<usize>],
    /// The row-major box of inputs that the tile has of each row.
    held: &'a [Range<usize>],
    row: usize,
    output: Coordinates,
    /// For each tap of a window that is wholly held, its distance from the first. It is empty
    /// until such a window is met.
    offsets: Vec<u32>,
}

impl<'a> Windows<'a> {
    pub(crate) fn new(
        field: &'a [Slide],
        outputs: &'a [Range<usize>],
        taps: &'a [Range<usize>],
        held: &'a [Range<usize>],
    ) -> Self {
        let output = outputs.iter().map(|range| range.start).collect();
        Self { field, outputs, taps, held, row: 0, output, offsets: Vec::new() }
    }

    /// Whether each window is one input, and those are all that is held.
    pub(crate) fn is_one_to_one(&self) -> bool {
        self.field.iter().enumerate().all(|(axis, slide)| {
            let outputs = &self.outputs[axis];
            let taps = &self.taps[axis];
            let held = &self.held[axis];
            (taps.len(), slide.stride, slide.spacing, outputs.len()) == (1, 1, 1, held.len())
                && slide.position(outputs.start, taps.start) == held.start as i64
        })
    }

    /// For each tap of the next window, the place of the input that it reads among those held, unless
    /// that is padding or not held.
    #[inline]
    pub(crate) fn next(&mut self, places: &mut Vec<Option<u32>>) {
        places.clear();
        match self.corner() {
            Some(corner) if !self.offsets.is_empty() => {
                places.extend(self.offsets.iter().map(|offset| Some(corner + offset)))
            }
            Some(corner) => {
                self.list(places);
                self.offsets.extend(places.iter().flatten().map(|place| place - corner));
            }
            None => self.list(places),
        }
        self.advance();
    }

    /// The place of the window's first input, if every tap falls on one that is held.
    #[inline]
    fn corner(&self) -> Option<u32> {
        let mut corner = self.row;
        for (axis, slide) in self.field.iter().enumerate() {
            let held = &self.held[axis];
            let taps = &self.taps[axis];
            let [first, last] = [taps.start, taps.end - 1]
                .map(|tap| slide.position(self.output[axis], tap) - held.start as i64);
            if slide.spacing > 1 || first < 0 || last >= held.len() as i64 {
                return None;
            }
            corner = corner * held.len() + first as usize;
        }
        Some(corner as u32)
    }

    fn list(&self, places: &mut Vec<Option<u32>>) {
        places.push(Some((self.row * volume(self.held)) as u32));
        let mut stride = 1;
        for (axis, slide) in self.field.iter().enumerate().rev() {
            let held = &self.held[axis];
            let taps = &self.taps[axis];
            let inner = places.len();
            places.resize(inner * taps.len(), None);
            // The taps go backwards, so that the first tap's places are read before they are replaced.
            for (nth, tap) in taps.clone().enumerate().rev() {
                let source = slide.source(self.output[axis], tap).filter(|at| held.contains(at));
                let offset = source.map(|at| ((at - held.start) * stride) as u32);
                for at in 0..inner {
                    places[nth * inner + at] = places[at].zip(offset).map(|(a, b)| a + b);
                }
            }
            stride *= held.len();
        }
    }

    fn advance(&mut self) {
        for (at, range) in self.output.iter_mut().zip(self.outputs).rev() {
            *at += 1;
            if *at < range.end {
                return;
            }
            *at = range.start;
        }
        self.row += 1;
    }
}
