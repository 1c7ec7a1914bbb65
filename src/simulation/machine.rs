//! The machine that the settings ask for.

use crate::error::{Result, ensure, invalid, within_limit};
use crate::model::graph::Graph;
use crate::model::settings::{FloatType, Key, Settings};
use crate::tiles::Target;

const MAX_MICRO_BATCHES: usize = 1 << 20;

/// The target, as the settings change it.
pub(super) fn machine(settings: &Settings) -> Result<Target> {
    let mut target = match &settings.target {
        Some(choice) => choice.load().map_err(|error| settings.blame(Key::Target, error))?,
        None => Target::default(),
    };
    if let Some(tiles) = settings.tiles {
        target = target.with_tiles(tiles).map_err(|error| settings.blame(Key::Tiles, error))?;
    }
    if let Some(ipus) = settings.ipus {
        target = target.with_ipus(ipus).map_err(|error| settings.blame(Key::Ipus, error))?;
    }
    if let Some(share) = settings.memory_share {
        if !(0.0..=1.0).contains(&share) {
            let error = invalid!("the memory share must be from 0 to 1, not {share}");
            return Err(settings.blame(Key::MemoryShare, error));
        }
        target.memory_share = share;
    }
    target.has_half_partials = settings.partials == Some(FloatType::F16);
    target.io_tiles = settings.io_tiles.unwrap_or(0);
    if target.io_tiles >= target.tiles {
        let error = invalid!(
            "{} I/O tiles leave none of an IPU's {} tiles to compute",
            target.io_tiles,
            target.tiles
        );
        return Err(settings.blame(Key::IoTiles, error));
    }
    target.stage_ipus = settings.tensor_parallel.unwrap_or(1);
    if target.stage_ipus == 0 {
        return Err(
            settings.blame(Key::TensorParallel, invalid!("--tensor-parallel needs at least 1 IPU"))
        );
    }
    if target.stage_ipus > 1 && target.io_tiles > 0 {
        let error = invalid!("a stage that spans IPUs can have no I/O tiles; leave out --io-tiles");
        return Err(settings.blame(Key::IoTiles, error));
    }
    if !settings.offload.is_empty() && target.stream_bytes == 0 {
        let error =
            invalid!("--offload needs streaming memory, and the target `{}` has none", target.name);
        return Err(settings.blame(Key::Offload, error));
    }
    Ok(target)
}

impl Target {
    /// The machine that these options describe, each as the command takes it: `target`, `tiles`, `ipus`,
    /// `memory-share` and `partials`.
    ///
    /// ```
    /// let machine = ipusim::Target::from_options([("target", "mk1"), ("ipus", "2")])?;
    /// assert_eq!(machine.total_tiles(), 2432);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn from_options<'a>(options: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        const OF_A_MACHINE: [Key; 5] =
            [Key::Target, Key::Tiles, Key::Ipus, Key::MemoryShare, Key::Partials];
        let mut settings = Settings::default();
        for (option, value) in options {
            let key = Key::named(option)?;
            ensure!(
                OF_A_MACHINE.contains(&key),
                "`{option}` is for a model; a machine takes {}",
                OF_A_MACHINE.map(Key::option).join(", ")
            );
            settings.set(key.parse(value)?, &Graph::default());
        }
        machine(&settings)
    }
}

/// One replica's part of a machine.
pub(super) fn replica_of(machine: Target, settings: &Settings) -> Result<Target> {
    check_micro_batches(settings.pipeline.unwrap_or(1))
        .map_err(|error| settings.blame(Key::Pipeline, error))?;
    check_iterations(settings).map_err(|error| settings.blame(Key::Iterations, error))?;
    let replica =
        divide(machine, settings).map_err(|error| settings.blame(Key::Replicas, error))?;
    let span = replica.stage_ipus;
    if !replica.ipus.is_multiple_of(span) {
        let error = invalid!(
            "stages of {span} IPUs cannot share the {} of a replica; --ipus counts those of all replicas",
            replica.ipus
        );
        return Err(settings.blame(Key::TensorParallel, error));
    }
    Ok(replica)
}

fn check_micro_batches(count: usize) -> Result<()> {
    ensure!(count > 0, "--pipeline needs at least 1 micro-batch");
    within_limit!(
        count <= MAX_MICRO_BATCHES,
        "{count} micro-batches is over the limit of {MAX_MICRO_BATCHES}"
    );
    Ok(())
}

fn check_iterations(settings: &Settings) -> Result<()> {
    let iterations = settings.iterations.unwrap_or(1);
    ensure!(iterations > 0, "--iterations needs at least 1");
    within_limit!(
        iterations.saturating_mul(settings.pipeline.unwrap_or(1)) <= MAX_MICRO_BATCHES,
        "{iterations} iterations take a replica over the limit of {MAX_MICRO_BATCHES} micro-batches"
    );
    Ok(())
}

fn divide(machine: Target, settings: &Settings) -> Result<Target> {
    let replicas = settings.replicas.unwrap_or(1);
    let ipus = machine.ipus;
    ensure!(replicas > 0, "--replicas needs at least 1");
    if ipus == 1 && settings.ipus.is_none() {
        // Each replica gets the IPUs of one stage, if a machine can have so many.
        let span = machine.stage_ipus;
        machine.clone().with_ipus(replicas.saturating_mul(span))?;
        return machine.with_ipus(span);
    }
    ensure!(
        ipus.is_multiple_of(replicas),
        "{replicas} replicas cannot have equal parts of {ipus} IPUs; --ipus counts those of all"
    );
    machine.with_ipus(ipus / replicas)
}
