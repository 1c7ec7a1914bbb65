//! How the outputs of a pool are cut over the tiles, and what a block costs.

use std::sync::Arc;

use crate::ops::mechanisms::partition::{Block, Partition, best_split, boxes};
use crate::ops::mechanisms::reduce::strided_estimate;
use crate::ops::mechanisms::window::Slide;
use crate::program::guess_cycles;
use crate::tensor::shape::even_cuts;
use crate::tensor::{DType, Grain, Mapping};
use crate::tiles::{Estimate, Target};

/// Each tile's block of what is written, and of what is read.
pub(super) struct Plan {
    pub(super) mapping: Mapping,
    pub(super) blocks: Vec<[Block; 2]>,
    pub(super) wanted: Arc<crate::tensor::Regions>,
}

impl Plan {
    pub(super) fn best(target: &Target, slides: &[Slide], read: &[usize], dtype: DType) -> Self {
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
        let with_halo = |written: Block| {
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
pub(super) fn estimate(target: &Target, slides: &[Slide], vectors: usize) -> Estimate {
    let taps: usize = slides.iter().map(|slide| slide.taps.div_ceil(slide.spacing)).product();
    strided_estimate(target, vectors, taps, DType::I32)
}
