//! MaxPool and AveragePool. A window is never split, so each tile receives a halo and sums nothing
//! with other tiles.

use std::ops::Range;
use std::sync::Arc;

use super::args::Args;
use super::field::Field;
use super::mechanisms::partition::{Partition, best_split, boxes, volume};
use super::mechanisms::window::{Slide, sources};
use super::op::Op;
use crate::error::{Result, ensure};
use crate::program::{Operand, ProgramBuilder, guess_cycles};
use crate::tensor::number::{Number, with_number};
use crate::tensor::shape::{checked_len, coordinates, even_cuts, inverse, pick};
use crate::tensor::{DType, Grain, Mapping, Tensor, TensorType};
use crate::tiles::{Estimate, Kernel, Target, TileMemory};

/// Blocks are `[batch, field.., channels]`.
type Block = [Range<usize>];

#[derive(Clone, Copy)]
enum Kind {
    Max { is_column_major: bool },
    Average { counts_padding: bool },
}

#[derive(Clone)]
struct Pool {
    kind: Kind,
    field: Field,
    dtype: DType,
    channels: usize,
}

pub(super) fn max_pool(args: &mut Args<'_>) -> Result<Op> {
    let kind = Kind::Max { is_column_major: args.flag("storage_order", false)? };
    pool(args, kind)
}

pub(super) fn average_pool(args: &mut Args<'_>) -> Result<Op> {
    args.floats(0)?;
    let kind = Kind::Average { counts_padding: args.flag("count_include_pad", false)? };
    pool(args, kind)
}

fn pool(args: &mut Args<'_>, kind: Kind) -> Result<Op> {
    let (x, rounds_up) = (args.numbers(0)?, args.flag("ceil_mode", false)?);
    let field = Field::read(args, &x, None, rounds_up)?;
    ensure!(!x.shape()[2..].contains(&0), "the field of {} is empty", x.kind);
    let shape = [&x.shape()[..2], &field.outputs()[..]].concat();
    checked_len(&shape)?;
    let mut outputs = vec![TensorType::new(x.dtype(), &*shape)];
    outputs.extend(matches!(kind, Kind::Max { .. }).then(|| TensorType::new(DType::I64, shape)));
    let pool = Pool { kind, field, dtype: x.dtype(), channels: x.shape()[1] };
    let forward = pool.clone();
    let op = Op::new(&[&x], outputs, move |builder, request| {
        let types = [forward.dtype, DType::I64];
        let types = &types[..1 + usize::from(request.wanted.get(1) == Some(&true))];
        let mut outputs = forward.slide(builder, request.inputs, types, false)?;
        outputs.resize(request.wanted.len(), outputs[0].clone());
        Ok(outputs)
    });
    Ok(op.gradient(move |backward, _| {
        let (pool, mut read) = (pool.clone(), vec![backward.dy()]);
        read.extend(matches!(kind, Kind::Max { .. }).then(|| backward.output(1)));
        Ok(backward.emit(Op::new(
            &read.iter().collect::<Vec<_>>(),
            vec![x.kind.clone()],
            move |builder, request| pool.slide(builder, request.inputs, &[pool.dtype], true),
        )))
    }))
}

/// Each tile's block of what is written, and of what is read.
struct Plan {
    mapping: Mapping,
    blocks: Vec<[Vec<Range<usize>>; 2]>,
    wanted: Arc<crate::tensor::Regions>,
}

impl Plan {
    fn best(target: &Target, slides: &[Slide], read: &[usize], dtype: DType) -> Self {
        let (vector, last) = (Grain::of(dtype).size, read.len() - 1);
        let lens: Vec<usize> = [read[0]]
            .into_iter()
            .chain(slides.iter().map(|s| s.output))
            .chain([read[last].div_ceil(vector)])
            .collect();
        let split = best_split(&lens, target.total_tiles(), |split| {
            let size = |dim: usize| lens[dim].div_ceil(split[dim]);
            let halo: usize = slides
                .iter()
                .enumerate()
                .map(|(axis, slide)| slide.extent(size(axis + 1), slide.taps))
                .product();
            let (bytes, used) =
                ((8 * size(0) * halo * size(last)) as f64, split.iter().product::<usize>());
            // Short runs of channels must be unpacked, which takes about as long as receiving them.
            let unpacking = if 8 * size(last) < target.fragment_bytes as usize && split[last] > 1 {
                2.0
            } else {
                1.0
            };
            let vectors = (0..=last).map(size).product();
            guess_cycles(target, bytes * unpacking, bytes * used as f64, used)
                + estimate(target, slides, vectors).cycles() as f64
        });
        let mut partition = Partition::even(&lens, &split);
        partition.cuts[last] = even_cuts(lens[last], split[last])
            .into_iter()
            .map(|cut| read[last].min(cut * vector))
            .collect();
        let with_halo = |written: Vec<Range<usize>>| {
            let mut read = written.clone();
            slides
                .iter()
                .zip(&mut read[1..])
                .for_each(|(slide, range)| *range = slide.reach(range, &(0..slide.taps)));
            [written, read]
        };
        let blocks: Vec<_> = partition.blocks().into_iter().map(with_halo).collect();
        let wanted = boxes(
            read,
            partition.tiles().into_iter().zip(blocks.iter().map(|block| block[1].clone())),
        );
        Self {
            mapping: Mapping::grid(&partition.cuts, partition.tiles()),
            blocks,
            wanted: Arc::new(wanted.overlapping()),
        }
    }
}

/// At the rates of PopLibs' strided reduction, which a window is.
fn estimate(target: &Target, slides: &[Slide], vectors: usize) -> Estimate {
    let taps: usize = slides.iter().map(|slide| slide.taps.div_ceil(slide.spacing)).product();
    super::mechanisms::reduce::strided_estimate(target, vectors, taps, DType::I32)
}

impl Pool {
    /// Forward, from the input; or backward, from the output's gradient and, for a maximum, its indices.
    fn slide(
        &self,
        builder: &mut ProgramBuilder,
        inputs: &[Tensor],
        types: &[DType],
        is_backward: bool,
    ) -> Result<Vec<Tensor>> {
        let slides: Vec<Slide> =
            self.field.slides.iter().map(|&s| if is_backward { s.to_input() } else { s }).collect();
        let order: Vec<usize> = [0].into_iter().chain(2..inputs[0].rank()).chain([1]).collect();
        let (read, dtype) = (pick(inputs[0].shape(), &order), self.dtype);
        let plan = builder.plan((&slides, &read, dtype), || {
            Ok(Plan::best(builder.target(), &slides, &read, dtype))
        })?;
        builder.describe(format!(
            "the work is cut over {} tiles, each with the halo of its windows",
            plan.blocks.len()
        ));
        let operand =
            |input: &Tensor| Ok(Operand::regions(&input.permute(&order)?, plan.wanted.clone()));
        let operands = inputs.iter().map(operand).collect::<Result<_>>()?;
        let outputs: Vec<Tensor> = types
            .iter()
            .map(|&dtype| builder.allocate("the result", dtype, &plan.mapping))
            .collect();
        let (pool, with_indices) = (self.clone(), inputs.len().max(outputs.len()));
        let kernel = Kernel::new(
            plan.clone(),
            move |plan, site, target| {
                estimate(
                    target,
                    &slides,
                    with_indices * volume(&plan.blocks[site][0]).div_ceil(Grain::of(dtype).size),
                )
            },
            move |plan, site, memory| {
                let [written, read] = &plan.blocks[site];
                with_number!(dtype, N => if is_backward { pool.spread::<N>(written, read, memory) } else { pool.combine::<N>(read, written, memory) });
                Ok(())
            },
        );
        builder.compute(
            "pool each window",
            plan.mapping.footprint().tiles(),
            operands,
            &outputs.iter().collect::<Vec<_>>(),
            kernel,
        );
        outputs.iter().map(|output| output.permute(&inverse(&order))).collect()
    }

    /// Visits each element of a block of inputs that is in a window of a block of outputs, with the
    /// places of both in their blocks and the input's index in the whole tensor.
    fn for_each_tap(
        &self,
        inputs: &Block,
        outputs: &Block,
        mut visit: impl FnMut(usize, usize, i64),
    ) {
        let (slides, last) = (&self.field.slides, inputs.len() - 1);
        let (held, channels, taps): (_, _, Vec<_>) =
            (&inputs[1..last], &inputs[last], slides.iter().map(|s| 0..s.taps).collect());
        if volume(inputs) * volume(outputs) == 0 {
            return;
        }
        let (table, whole): (_, usize) = (
            sources(slides, &outputs[1..last], &taps, held),
            slides.iter().map(|s| s.input).product(),
        );
        let indices: Vec<usize> =
            (0..volume(held)).map(|place| self.index_in_field(place, held)).collect();
        for (nth, batch) in inputs[0].clone().enumerate() {
            for (output, window) in table.chunks(volume(&taps)).enumerate() {
                let to = (nth * volume(&outputs[1..last]) + output) * channels.len();
                for &place in window.iter().flatten() {
                    let from = (nth * indices.len() + place as usize) * channels.len();
                    for (offset, channel) in channels.clone().enumerate() {
                        visit(
                            from + offset,
                            to + offset,
                            ((batch * self.channels + channel) * whole + indices[place as usize])
                                as i64,
                        );
                    }
                }
            }
        }
    }

    fn index_in_field(&self, place: usize, held: &Block) -> usize {
        let at = coordinates(place, &held.iter().map(Range::len).collect::<Vec<_>>());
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
        let mut sizes = vec![1];
        for ((slide, &after), outputs) in
            self.field.slides.iter().zip(&self.field.pads_after).zip(&outputs[1..])
        {
            let counted = if counts_padding {
                -slide.pad..(slide.input + after) as i64
            } else {
                0..slide.input as i64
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
            channels
                .iter_mut()
                .for_each(|value| *value = N::from_f64(value.to_f64() / size as f64));
        }
    }

    fn combine<N: Number>(&self, inputs: &Block, outputs: &Block, memory: &mut TileMemory<'_>) {
        let (x, mut y, mut chosen) =
            (memory.load::<N>(0), vec![N::ZERO; volume(outputs)], vec![-1; volume(outputs)]);
        let is_max = matches!(self.kind, Kind::Max { .. });
        self.for_each_tap(inputs, outputs, |from, to, index| {
            if !is_max {
                y[to] = y[to].plus(x[from]);
            } else if chosen[to] < 0 || x[from] > y[to] || (x[from].is_nan() && !y[to].is_nan()) {
                (y[to], chosen[to]) = (x[from], index);
            }
        });
        self.divide(outputs, &mut y);
        memory.store(0, &y);
        if memory.outputs.len() > 1 {
            memory.store(1, &chosen);
        }
    }

    fn spread<N: Number>(&self, inputs: &Block, outputs: &Block, memory: &mut TileMemory<'_>) {
        let (mut dy, mut dx) = (memory.load::<N>(0).into_owned(), vec![N::ZERO; volume(inputs)]);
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
