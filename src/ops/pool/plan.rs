//! How the outputs of a pool are cut over the tiles, and what a block costs.

use std::sync::Arc;

use crate::error::Result;
use crate::ops::mechanisms::partition::{Block, Partition, boxes};
use crate::ops::mechanisms::planner::{Dimension, Planner, Split, best_splits};
use crate::ops::mechanisms::reduce::strided_estimate;
use crate::ops::mechanisms::window::Slide;
use crate::program::{Site, guess_cycles, guess_unpacking};
use crate::tensor::shape::even_cuts;
use crate::tensor::shape::wide_product;
use crate::tensor::{DType, Grain, Mapping, Regions, TileRange};
use crate::tiles::{Estimate, Target};

const VECTOR_BYTES: usize = 8;

/// One tile's block of what is written, and of what is read.
pub(super) struct TileBlocks {
    pub(super) written: Block,
    pub(super) read: Block,
}

/// A pool under one split.
pub(super) struct TiledPool {
    pub(super) mapping: Mapping,
    pub(super) blocks: Vec<TileBlocks>,
    pub(super) wanted: Arc<Regions>,
}

/// The lengths of the work's dimensions, with the channels in vectors.
fn lens(slides: &[Slide], read: &[usize], dtype: DType) -> Vec<usize> {
    let vectors = read[read.len() - 1].div_ceil(Grain::of(dtype).size);
    [read[0]].into_iter().chain(slides.iter().map(|slide| slide.output)).chain([vectors]).collect()
}

#[derive(Hash)]
pub(super) struct PoolPlanner {
    pub(super) slides: Vec<Slide>,
    /// The input's shape, with its channels last.
    pub(super) read: Vec<usize>,
    pub(super) dtype: DType,
}

impl Planner for PoolPlanner {
    fn heeds_memory_share(&self) -> bool {
        false
    }

    fn dimensions(&self) -> Vec<Dimension> {
        let outputs = (0..self.slides.len()).map(|axis| format!("out{axis}"));
        let names = ["rows".to_owned()].into_iter().chain(outputs).chain(["channels".to_owned()]);
        Dimension::all(names, &lens(&self.slides, &self.read, self.dtype))
    }

    fn splits(&self, site: Site<'_>, most: usize) -> Result<Arc<Vec<Split>>> {
        let best = || Ok(splits(site, &self.slides, &self.read, self.dtype, most));
        site.anywhere().plan((self, most), best)
    }

    fn check(&self, split: &Split) -> Result<()> {
        split.check_plain(1)
    }
}

fn splits(
    site: Site<'_>,
    slides: &[Slide],
    read: &[usize],
    dtype: DType,
    most: usize,
) -> Vec<Split> {
    let target = site.target();
    let lens = lens(slides, read, dtype);
    let last = read.len() - 1;
    let best = best_splits(&lens, site.tiles().len(), most, |split| {
        let size = |dim: usize| lens[dim].div_ceil(split[dim]);
        let halo: usize = slides
            .iter()
            .enumerate()
            .map(|(axis, slide)| slide.extent(size(axis + 1), slide.taps))
            .product();
        let bytes = wide_product([VECTOR_BYTES, size(0), halo, size(last)]);
        let used = split.iter().product::<usize>();

        let run = if split[last] > 1 { wide_product([VECTOR_BYTES, size(last)]) } else { bytes };
        let vectors = (0..=last).map(size).product();
        guess_cycles(target, bytes as f64, bytes as f64 * used as f64, used)
            + guess_unpacking(target, bytes, run) as f64
            + estimate(target, slides, vectors).cycles() as f64
    });
    best.into_iter().map(|parts| Split { parts, passes: 1, ..Split::default() }).collect()
}

impl TiledPool {
    pub(super) fn new(
        slides: &[Slide],
        read: &[usize],
        dtype: DType,
        split: &Split,
        on: TileRange,
    ) -> Self {
        let vector = Grain::of(dtype).size;
        let last = read.len() - 1;
        let lens = lens(slides, read, dtype);
        let split = &split.parts;
        let mut partition = Partition::even(&lens, split, on);
        partition.cuts[last] = even_cuts(lens[last], split[last])
            .into_iter()
            .map(|cut| read[last].min(cut * vector))
            .collect();
        let with_halo = |written: Block| {
            let mut read = written.clone();
            for (slide, range) in slides.iter().zip(&mut read[1..]) {
                *range = slide.reach(range, &(0..slide.taps));
            }
            TileBlocks { written, read }
        };
        let blocks: Vec<_> = partition.blocks().into_iter().map(with_halo).collect();
        let wanted = boxes(
            read,
            partition.tiles().into_iter().zip(blocks.iter().map(|block| block.read.clone())),
        );
        Self {
            mapping: Mapping::grid(&partition.cuts, partition.tiles()),
            blocks,
            wanted: Arc::new(wanted.overlapping()),
        }
    }
}

/// A window is costed as PopLibs' strided reduction. A vector takes as long as one i32.
pub(super) fn estimate(target: &Target, slides: &[Slide], vectors: usize) -> Estimate {
    let taps: usize = slides.iter().map(|slide| slide.taps.div_ceil(slide.spacing)).product();
    strided_estimate(target, vectors, taps, DType::I32)
}
