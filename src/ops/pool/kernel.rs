//! Pooling one tile's block, forward and backward.

use std::ops::Range;

use crate::ops::field::Field;
use crate::ops::mechanisms::partition::volume;
use crate::ops::mechanisms::reduce::Combine;
use crate::ops::mechanisms::window::{Slide, Windows};
use crate::tensor::DType;
use crate::tensor::number::Number;
use crate::tensor::shape::{Coordinates, coordinates};
use crate::tiles::TileMemory;

#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Kind {
    Max { is_column_major: bool },
    Average { counts_padding: bool },
    Sum,
}

#[derive(Clone, Debug, Hash)]
pub(super) struct Pool {
    pub(super) kind: Kind,
    pub(super) field: Field,
    pub(super) dtype: DType,
    pub(super) channels: usize,
}

/// Blocks are `[batch, field.., channels]`.
type Block = [Range<usize>];

impl Pool {
    /// Visits each element of a block of inputs that is in a window of a block of outputs, with the
    /// places of both in their blocks and the input's index in the whole tensor.
    fn for_each_tap(
        &self,
        inputs: &Block,
        outputs: &Block,
        mut visit: impl FnMut(usize, usize, i64),
    ) {
        let slides = &self.field.slides;
        let last = inputs.len() - 1;
        let held = &inputs[1..last];
        let channels = &inputs[last];
        let taps: Vec<_> = slides.iter().map(|slide| 0..slide.taps).collect();
        if volume(inputs) == 0 || volume(outputs) == 0 {
            return;
        }
        let mut windows = Windows::new(slides, &outputs[1..last], &taps, held);
        let whole: usize = slides.iter().map(|slide| slide.input).product();
        let in_field: Vec<usize> =
            (0..volume(held)).map(|place| self.index_in_field(place, held)).collect();
        let mut places = Vec::new();
        let mut to = 0;
        for (nth, batch) in inputs[0].clone().enumerate() {
            for _ in 0..volume(&outputs[1..last]) {
                windows.next(&mut places);
                for place in places.iter().flatten().map(|&place| place as usize) {
                    let from = place * channels.len();
                    let index = in_field[place - nth * in_field.len()];
                    for (offset, channel) in channels.clone().enumerate() {
                        let plane = batch * self.channels + channel;
                        visit(from + offset, to + offset, (plane * whole + index) as i64);
                    }
                }
                to += channels.len();
            }
        }
    }

    fn index_in_field(&self, place: usize, held: &Block) -> usize {
        let at = coordinates(place, &held.iter().map(Range::len).collect::<Coordinates>());
        let axes = at.into_iter().zip(held).zip(&self.field.slides);
        let deeper = |index, ((at, held), slide): ((usize, &Range<usize>), &Slide)| {
            index * slide.input + held.start + at
        };
        if matches!(self.kind, Kind::Max { is_column_major: true }) {
            axes.rev().fold(0, deeper)
        } else {
            axes.fold(0, deeper)
        }
    }

    /// Divides each of a block of outputs by the size of its window.
    fn divide<N: Number>(&self, outputs: &Block, values: &mut [N]) {
        let Kind::Average { counts_padding } = self.kind else { return };
        // A window that `ceil_mode` adds may reach past the padding. PyTorch, which has no dilated
        // averages, leaves that part out; ONNX's test of a dilated one counts it.
        let is_dilated = self.field.slides.iter().any(|slide| slide.dilation > 1);
        let mut sizes = vec![1];
        for ((slide, &after), outputs) in
            self.field.slides.iter().zip(&self.field.pads_after).zip(&outputs[1..])
        {
            let counted = if !counts_padding {
                0..slide.input as i64
            } else if is_dilated {
                -slide.pad..i64::MAX
            } else {
                -slide.pad..(slide.input + after) as i64
            };
            let size = |output| {
                (0..slide.taps)
                    .filter(|&tap| counted.contains(&slide.position(output, tap)))
                    .count()
            };
            sizes = sizes
                .iter()
                .flat_map(|outer| outputs.clone().map(move |output| outer * size(output)))
                .collect();
        }
        for (channels, &size) in
            values.chunks_mut(outputs[outputs.len() - 1].len()).zip(sizes.iter().cycle())
        {
            for value in channels {
                *value = N::from_f64(value.to_f64() / size.max(1) as f64);
            }
        }
    }

    pub(super) fn combine<N: Number>(
        &self,
        inputs: &Block,
        outputs: &Block,
        memory: &mut TileMemory<'_>,
    ) {
        let x = memory.load::<N>(0);
        let is_max = matches!(self.kind, Kind::Max { .. });
        let of_nothing =
            if is_max { N::from_f64(Combine::Max.of_nothing(self.dtype)) } else { N::ZERO };
        let mut y = vec![of_nothing; volume(outputs)];
        let mut chosen = vec![-1; volume(outputs)];
        self.for_each_tap(inputs, outputs, |from, to, index| {
            if !is_max {
                y[to] = y[to].plus(x[from]);
            } else if chosen[to] < 0 || x[from] > y[to] || (x[from].is_nan() && !y[to].is_nan()) {
                y[to] = x[from];
                chosen[to] = index;
            }
        });
        self.divide(outputs, &mut y);
        memory.store(0, &y);
        if memory.outputs.len() > 1 {
            memory.store(1, &chosen);
        }
    }

    pub(super) fn spread<N: Number>(
        &self,
        inputs: &Block,
        outputs: &Block,
        memory: &mut TileMemory<'_>,
    ) {
        let mut dy = memory.load::<N>(0).into_owned();
        let mut dx = vec![N::ZERO; volume(inputs)];
        let chosen = (memory.inputs.len() > 1).then(|| memory.load::<i64>(1));
        self.divide(outputs, &mut dy);
        self.for_each_tap(inputs, outputs, |from, to, index| {
            if chosen.as_ref().is_none_or(|chosen| chosen[to] == index) {
                dx[from] = dx[from].plus(dy[to]);
            }
        });
        memory.store(0, &dx);
    }
}
