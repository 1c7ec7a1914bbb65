//! The deployments that the user's settings leave open.

use std::collections::BTreeSet;

use crate::error::{Result, ensure, invalid};
use crate::model::settings::{Key, Offload, Setting};

use crate::simulation::Simulation;
use crate::tune::fit::inputs_that_fix;

/// The memory shares that are tried, as multiples of the target's.
const SHARE_FACTORS: [f64; 8] = [1.5, 1.0, 0.75, 0.5, 1.0 / 3.0, 0.25, 1.0 / 6.0, 0.125];
/// Where the target's own share is among them.
const USUAL_SHARE: usize = 1;
/// The numbers of I/O tiles that are tried, if they are at most one part in so many of an IPU.
const IO_TILES: [usize; 5] = [32, 64, 96, 128, 160];
const IO_TILE_PARTS: usize = 8;
/// The sizes that are tried are evenly spaced, so many to each doubling, up to the largest.
const SIZES_A_DOUBLING: usize = 4;
const MAX_SIZE: usize = 1 << 24;

/// A way to save memory that changes no value. They are in the order of their usual price in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Saving {
    ShardOptimizer,
    OffloadOptimizer,
    Recompute,
    OffloadState,
}

impl Saving {
    fn setting(self) -> Setting {
        match self {
            Self::ShardOptimizer => Setting::ShardOptimizer(true),
            Self::OffloadOptimizer => Setting::Offload(Offload::Optimizer),
            Self::Recompute => Setting::Recompute(true),
            Self::OffloadState => Setting::Offload(Offload::State),
        }
    }
}

/// Where the weights lie between their uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weights {
    /// They are on the tiles, unless the user has offloaded them.
    AsGiven,
    Offloaded,
}

/// How the machine's IPUs are shared out. The three counts multiply to their number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Arrangement {
    pub(super) replicas: usize,
    pub(super) stages: usize,
    /// The IPUs of each stage.
    pub(super) span: usize,
    pub(super) weights: Weights,
}

/// One candidate.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Deployment {
    pub(super) arrangement: Arrangement,
    /// That of the dimension, in one micro-batch.
    pub(super) size: usize,
    /// Its place among the space's shares.
    pub(super) share: usize,
    pub(super) savings: BTreeSet<Saving>,
    pub(super) io_tiles: usize,
}

impl Deployment {
    pub(super) fn with(&self, saving: Saving) -> Self {
        let mut changed = self.clone();
        changed.savings.insert(saving);
        changed
    }
}

pub(super) struct Space<'a> {
    pub(super) base: &'a Simulation,
    pub(super) dim: &'a str,
    /// The dimension's size over all micro-batches and replicas, if that is fixed.
    global_batch: Option<usize>,
    ipus: usize,
    pub(super) tile_bytes: u64,
    /// The highest is first. There is just one if the user has set it.
    shares: Vec<f64>,
    usual_share: usize,
    savings: Vec<Saving>,
    pub(super) may_offload: bool,
    io_tiles: Vec<usize>,
}

impl<'a> Space<'a> {
    pub(super) fn new(
        base: &'a Simulation,
        dim: &'a str,
        global_batch: Option<usize>,
    ) -> Result<Self> {
        let settings = base.settings();
        if let Some(input) = inputs_that_fix(base, dim).next() {
            return Err(invalid!(
                "the values of `{input}` fix the size of `{dim}`; leave them out"
            ));
        }
        if settings.samples.is_some() {
            let error =
                invalid!("--samples fixes the samples that `{dim}` is to set; leave it out");
            return Err(settings.blame(Key::Samples, error));
        }
        let is_context = matches!(base.size_setting(dim, 1), Setting::Context(_));
        ensure!(
            !is_context,
            "a context holds no samples; give it with --context, and seek the fastest `batch`"
        );
        ensure!(global_batch != Some(0), "--global-batch needs at least 1");
        let replica = base.replica()?;
        let (shares, usual_share) = if settings.memory_share.is_some() {
            (vec![replica.memory_share], 0)
        } else {
            // A share is rounded so that it is short to type.
            let share = |factor: f64| (factor * replica.memory_share * 1e4).round().min(1e4) / 1e4;
            (SHARE_FACTORS.map(share).to_vec(), USUAL_SHARE)
        };

        let has_optimizer_state =
            settings.train.is_some_and(|optimizer| !optimizer.states().is_empty());
        let has_state = settings.context.is_some() || !settings.state.is_empty();
        let has_backward_pass = settings.train.is_some() || !settings.grad.is_empty();
        let may_offload = replica.stream_bytes > 0 && settings.offload.is_empty();
        let savings = [
            (Saving::ShardOptimizer, has_optimizer_state && !settings.is_set(Key::ShardOptimizer)),
            (Saving::OffloadOptimizer, has_optimizer_state && may_offload),
            (Saving::Recompute, has_backward_pass && !settings.is_set(Key::Recompute)),
            (Saving::OffloadState, has_state && may_offload),
        ];
        let suits =
            |&tiles: &usize| settings.io_tiles.is_none() && tiles * IO_TILE_PARTS <= replica.tiles;
        Ok(Self {
            base,
            dim,
            global_batch,
            ipus: replica.ipus * settings.replicas.unwrap_or(1),
            tile_bytes: replica.tile_bytes,
            shares,
            usual_share,
            savings: savings.iter().filter(|(_, is_open)| *is_open).map(|&(own, _)| own).collect(),
            may_offload,
            io_tiles: IO_TILES.into_iter().filter(suits).collect(),
        })
    }

    /// The numbers of IPUs that a stage may span, the least first.
    pub(super) fn spans(&self) -> Vec<usize> {
        let settings = self.base.settings();
        if let Some(span) = settings.tensor_parallel {
            return vec![span];
        }
        // A place means another stage once stages span IPUs, and such stages have no I/O tiles.
        if !settings.place.is_empty() || settings.io_tiles.is_some_and(|tiles| tiles > 0) {
            return vec![1];
        }
        (0..=self.ipus.trailing_zeros()).map(|power| 1 << power).collect()
    }

    /// Those with this span, the fewest stages first.
    pub(super) fn arrangements(&self, span: usize, weights: Weights) -> Vec<Arrangement> {
        let settings = self.base.settings();
        let may_cut = settings.shard || !settings.is_set(Key::Shard) || self.has_pipeline();
        let groups = self.ipus / span;
        let mut arrangements = Vec::new();
        for stages in (1..=groups).filter(|&stages| groups.is_multiple_of(stages)) {
            let replicas = groups / stages;
            let suits = match settings.replicas {
                Some(given) => given == replicas,
                None => stages == 1 || may_cut || !settings.place.is_empty(),
            };
            if suits && self.global_batch.is_none_or(|all| all.is_multiple_of(replicas)) {
                arrangements.push(Arrangement { replicas, stages, span, weights });
            }
        }
        arrangements
    }

    fn has_pipeline(&self) -> bool {
        self.global_batch.or(self.base.settings().pipeline).is_some()
    }

    /// In ascending order.
    pub(super) fn sizes(&self, arrangement: Arrangement) -> Vec<usize> {
        if let Some(all) = self.global_batch {
            let each = all / arrangement.replicas;
            let small = (1..=each.isqrt().min(MAX_SIZE)).filter(|&size| each.is_multiple_of(size));
            let divisors: BTreeSet<_> = small.flat_map(|size| [size, each / size]).collect();
            return divisors.range(..=MAX_SIZE).copied().collect();
        }
        let next = |&size: &usize| {
            let step = ((1 << size.ilog2()) / SIZES_A_DOUBLING).max(1);
            (size < MAX_SIZE).then_some(size + step)
        };
        std::iter::successors(Some(1), next).collect()
    }

    pub(super) fn size_up_to(&self, arrangement: Arrangement, most: usize) -> Option<usize> {
        self.sizes(arrangement).into_iter().rfind(|&size| size <= most)
    }

    pub(super) fn size_from(&self, arrangement: Arrangement, least: usize) -> Option<usize> {
        self.sizes(arrangement).into_iter().find(|&size| size >= least)
    }

    /// A sharded optimiser is the one saving that is seldom slower, so it is there from the start.
    pub(super) fn plain(&self, arrangement: Arrangement, size: usize) -> Deployment {
        let savings = self.savings(arrangement).filter(|&saving| saving == Saving::ShardOptimizer);
        Deployment {
            arrangement,
            size,
            share: self.usual_share,
            savings: savings.collect(),
            io_tiles: 0,
        }
    }

    pub(super) fn savings(&self, arrangement: Arrangement) -> impl Iterator<Item = Saving> {
        let suits =
            move |&saving: &Saving| saving != Saving::ShardOptimizer || arrangement.replicas > 1;
        self.savings.iter().copied().filter(suits)
    }

    pub(super) fn io_tiles(&self, arrangement: Arrangement) -> &[usize] {
        if arrangement.span == 1 { &self.io_tiles } else { &[] }
    }

    /// With a share that is so many places lower, if there is one.
    pub(super) fn lower_share(&self, from: &Deployment, places: isize) -> Option<Deployment> {
        let share = from.share.checked_add_signed(places).filter(|&to| to < self.shares.len())?;
        Some(Deployment { share, ..from.clone() })
    }

    /// With the highest share below its own that gives an op no more than these bytes, or else the lowest.
    pub(super) fn share_within(&self, from: &Deployment, bytes: u64) -> Option<Deployment> {
        let mut lower = from.share + 1..self.shares.len();
        let is_within =
            |&share: &usize| self.shares[share] * self.tile_bytes as f64 <= bytes as f64;
        let share = lower.clone().find(is_within).or(lower.next_back())?;
        Some(Deployment { share, ..from.clone() })
    }

    pub(super) fn micro_batches(&self, deployment: &Deployment) -> usize {
        match self.global_batch {
            Some(all) => all / (deployment.arrangement.replicas * deployment.size),
            None => self.base.settings().pipeline.unwrap_or(1),
        }
    }

    /// What a deployment adds to the user's own settings.
    pub(super) fn settings(&self, deployment: &Deployment) -> Vec<Setting> {
        let own = self.base.settings();
        let Arrangement { replicas, stages, span, weights } = deployment.arrangement;
        let mut settings = vec![self.base.size_setting(self.dim, deployment.size)];
        if replicas > 1 && own.replicas.is_none() {
            settings.push(Setting::Replicas(replicas));
        }
        if span > 1 && own.tensor_parallel.is_none() {
            settings.push(Setting::TensorParallel(span));
        }
        if self.global_batch.is_some() {
            settings.push(Setting::Pipeline(self.micro_batches(deployment)));
        }
        let is_cut_already = self.has_pipeline() || span > 1 || !own.place.is_empty();
        if stages > 1 && !is_cut_already && !own.is_set(Key::Shard) {
            settings.push(Setting::Shard(true));
        }
        if deployment.share != self.usual_share {
            settings.push(Setting::MemoryShare(self.shares[deployment.share]));
        }
        settings.extend(deployment.savings.iter().map(|saving| saving.setting()));
        if weights == Weights::Offloaded {
            settings.push(Setting::Offload(Offload::Weights));
        }
        if deployment.io_tiles > 0 {
            settings.push(Setting::IoTiles(deployment.io_tiles));
        }
        settings
    }
}
