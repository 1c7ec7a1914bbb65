//! A sum of products, and the dimensions of its work.

use std::borrow::Cow;

use super::cycles::{Sizes, amp_depth};
use crate::ops::mechanisms::planner::{Held, Split};
use crate::ops::mechanisms::window::Slide;
use crate::tensor::DType;
use crate::tiles::Target;

// The dimensions of the work. The taps of each axis of the field follow, and then its outputs.
pub(super) const GROUP: usize = 0;
pub(super) const ROW: usize = 1;
pub(super) const COLUMN: usize = 2;
pub(super) const INNER: usize = 3;
pub(super) const FIELD: usize = 4;

/// Channels that the matrix unit makes at once, and so the unit in which columns are cut.
pub(super) const CHANNEL_GRAIN: usize = 8;

#[derive(Clone, Debug, Hash)]
pub(crate) struct Contraction {
    pub(crate) dtype: DType,
    pub(crate) groups: usize,
    pub(crate) rows: usize,
    pub(crate) inner: usize,
    pub(crate) columns: usize,
    pub(crate) field: Vec<Slide>,
    /// Whether the rows are channels, which are stored together and should be cut as channels are.
    pub(crate) has_channel_rows: bool,
    /// Whether it is so small a part of its op's time that it should not be what fills the tiles.
    pub(crate) is_lean: bool,
    /// The operand in the matrix unit. Until a split has chosen, it is the one that PopLibs prefers: a
    /// matrix product's left operand, and a convolution's kernel.
    pub(crate) held: Held,
    /// Whether f16 products accumulate in f16, if the op itself says.
    pub(crate) has_half_partials: Option<bool>,
}

impl Contraction {
    /// The same work, with the operand that a split holds.
    pub(super) fn under(&self, split: &Split) -> Self {
        self.holding(split.held.unwrap_or(self.held))
    }

    pub(super) fn holding(&self, held: Held) -> Self {
        Self { held, ..self.clone() }
    }

    /// The machine, with the partials that this op accumulates in.
    pub(super) fn on<'a>(&self, target: &'a Target) -> Cow<'a, Target> {
        match self.has_half_partials {
            Some(has_half_partials) => Cow::Owned(Target { has_half_partials, ..target.clone() }),
            None => Cow::Borrowed(target),
        }
    }

    pub(super) fn shape(&self, first: usize, size: fn(&Slide) -> usize, last: usize) -> Vec<usize> {
        [first].into_iter().chain(self.field.iter().map(size)).chain([self.groups, last]).collect()
    }

    /// The gradient of the left operand, from the result's and from the right operand transposed.
    pub(crate) fn to_left(&self) -> Self {
        let field = self.field.iter().map(|slide| slide.to_input()).collect();

        Self { inner: self.columns, columns: self.inner, field, ..self.clone() }
    }

    /// The gradient of the right operand, from the left operand transposed and the result's gradient.
    pub(crate) fn to_right(&self) -> Self {
        let field = self.field.iter().map(|slide| slide.to_taps()).collect();

        Self { rows: self.inner, inner: self.rows, field, has_channel_rows: true, ..self.clone() }
    }

    /// The number of multiply-adds. Taps on padding count, but not those on the zeros between a strided gradient's inputs.
    pub(super) fn macs(&self) -> u64 {
        let along = |slide: &Slide| {
            [slide.taps, if slide.spacing > 1 { slide.input } else { slide.output }]
        };
        let sizes = self.field.iter().flat_map(along);
        let sizes = sizes.chain([self.groups, self.rows, self.inner, self.columns]);
        sizes.fold(1, |macs, size| macs.saturating_mul(size as u64))
    }

    pub(crate) fn is_empty(&self) -> bool {
        let sizes = self.field.iter().flat_map(|slide| [slide.input, slide.output, slide.taps]);
        sizes.chain([self.groups, self.rows, self.inner, self.columns]).any(|size| size == 0)
    }

    /// Whether it runs as dot products, because the operand to hold is a single row.
    pub(super) fn is_one_row(&self) -> bool {
        self.rows == 1
            && self.held == Held::Left
            && self.field.is_empty()
            && self.dtype.is_float()
            && self.inner >= amp_depth(self.dtype)
    }

    /// The same work on only the inputs that are read, with the step between those along each axis.
    pub(super) fn thinned(&self) -> (Self, Vec<usize>) {
        let thin = |&slide: &Slide| {
            let (count, step) = if slide.taps == 1 {
                (slide.output, slide.stride)
            } else {
                (slide.taps, slide.dilation)
            };
            let is_regular =
                (slide.taps == 1 || slide.output == 1) && slide.pad == 0 && slide.spacing == 1;
            if is_regular && (count - 1) * step < slide.input {
                (Slide { input: count, stride: 1, dilation: 1, ..slide }, step)
            } else {
                (slide, 1)
            }
        };
        let (field, steps) = self.field.iter().map(thin).unzip();
        (Self { field, ..self.clone() }, steps)
    }

    /// The length of each dimension, and the unit in which it is cut.
    pub(super) fn lens_and_grains(&self) -> (Vec<usize>, Vec<usize>) {
        let Self { dtype, groups, rows, inner, columns, ref field, has_channel_rows, .. } = *self;
        let taps = field.iter().map(|slide| slide.taps);
        let outputs = field.iter().map(|slide| slide.output);
        let lens: Vec<usize> =
            [groups, rows, columns, inner].into_iter().chain(taps).chain(outputs).collect();
        let mut grains = vec![1; lens.len()];
        // Where each group has one channel, the groups are what is stored together.
        if columns == 1 && (inner == 1 || has_channel_rows && rows == 1) {
            grains[GROUP] = CHANNEL_GRAIN;
        }
        grains[ROW] = if has_channel_rows || self.held == Held::Left { CHANNEL_GRAIN } else { 1 };
        grains[INNER] = if has_channel_rows && !field.is_empty() { 1 } else { amp_depth(dtype) };
        grains[COLUMN] = CHANNEL_GRAIN;
        (lens, grains)
    }

    /// The same split, but where two axes of the field are alike, the outer has the more parts. That is
    /// the same work, in longer runs, and it gives neighbouring layers more similar layouts.
    pub(super) fn with_outer_axes_cut_most<'a>(&self, parts: &'a [usize]) -> Cow<'a, [usize]> {
        let axes = self.field.len();
        let mut parts = Cow::Borrowed(parts);
        for inner in 1..axes {
            let outer = inner - 1;
            let along = |axis: usize| parts[FIELD + axis] * parts[FIELD + axes + axis];
            if self.field[outer] == self.field[inner] && along(outer) < along(inner) {
                parts.to_mut().swap(FIELD + outer, FIELD + inner);
                parts.to_mut().swap(FIELD + axes + outer, FIELD + axes + inner);
            }
        }
        parts
    }

    /// The most parts of each dimension.
    pub(super) fn units(&self) -> Vec<usize> {
        let (lens, grains) = self.lens_and_grains();
        lens.iter().zip(grains).map(|(len, grain)| len.div_ceil(grain)).collect()
    }

    #[inline]
    pub(super) fn sizes(&self, size: impl Fn(usize) -> usize) -> Sizes {
        let [groups, rows, columns, inner] = [GROUP, ROW, COLUMN, INNER].map(&size);
        let mut sizes = Sizes {
            groups,
            rows,
            inner,
            columns,
            outputs: 1,
            taps: 1,
            inputs: 1,
            line: 1,
            line_taps: 1,
            line_span: 1,
            span: 1,
            sparseness: 1,
            held: self.held,
            is_one_row: self.is_one_row(),
        };
        for (axis, slide) in self.field.iter().enumerate() {
            let taps = size(FIELD + axis);
            let outputs = size(FIELD + self.field.len() + axis);
            sizes.outputs *= outputs;
            sizes.taps *= taps;
            let inputs = slide.extent(outputs, taps);
            sizes.inputs *= inputs;
            let most = outputs.max(taps);
            sizes.sparseness *=
                if most > inputs { slide.spacing.max(most / inputs) } else { slide.spacing };
            let span = slide.span(outputs, taps);
            sizes.span *= span;
            if outputs > 1 {
                sizes.line = outputs;
                sizes.line_taps = taps;
                sizes.line_span = span;
            }
        }
        sizes
    }
}

/// Which of the field's two sets of dimensions a tensor's middle axes follow.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Taps,
    Outputs,
}

/// The dimensions of a tensor whose axes are `first`, the field's `axes`, the groups and `last`.
pub(super) fn dims(
    first: usize,
    field: Field,
    last: usize,
    axes: usize,
) -> impl Iterator<Item = usize> {
    let start = match field {
        Field::Taps => FIELD,
        Field::Outputs => FIELD + axes,
    };
    [first].into_iter().chain(start..start + axes).chain([GROUP, last])
}
