//! The machine that the settings ask for.

use crate::error::{Result, ensure, invalid, limit};
use crate::model::settings::{Setting, Settings, TargetChoice};
use crate::tensor::DType;
use crate::tiles::Target;

const MAX_MICRO_BATCHES: usize = 1 << 20;

/// The target, as the settings change it. `given` overrides their choice of one.
pub(super) fn machine(given: Option<&Target>, settings: &Settings) -> Result<Target> {
    let mut target = match (given, &settings.target) {
        (Some(target), _) => target.clone(),
        (None, Some(choice)) => {
            choice.load().map_err(|error| settings.blame(&Setting::Target, error))?
        }
        (None, None) => Target::default(),
    };
    if let Some(tiles) = settings.tiles {
        target =
            target.with_tiles(tiles).map_err(|error| settings.blame(&Setting::Tiles, error))?;
    }
    if let Some(ipus) = settings.ipus {
        target = target.with_ipus(ipus).map_err(|error| settings.blame(&Setting::Ipus, error))?;
    }
    if let Some(share) = settings.memory_share {
        ensure!((0.0..=1.0).contains(&share), "the memory share must be from 0 to 1, not {share}");
        target.memory_share = share;
    }
    target.has_half_partials = settings.partials()? == DType::F16;
    Ok(target)
}

/// One replica's part of a machine.
pub(super) fn replica_of(machine: Target, settings: &Settings) -> Result<Target> {
    let refuse = |setting, error| Err(settings.blame(&setting, error));
    match settings.deployment.pipeline {
        Some(0) => {
            return refuse(Setting::Pipeline, invalid!("--pipeline needs at least 1 micro-batch"));
        }
        Some(count) if count > MAX_MICRO_BATCHES => {
            return refuse(
                Setting::Pipeline,
                limit!("{count} micro-batches is over the limit of {MAX_MICRO_BATCHES}"),
            );
        }
        _ => {}
    }
    let replicas = settings.deployment.replicas.unwrap_or(1);
    let ipus = machine.ipus;
    if replicas == 0 {
        refuse(Setting::Replicas, invalid!("--replicas needs at least 1"))
    } else if ipus == 1 && settings.ipus.is_none() {
        machine
            .clone()
            .with_ipus(replicas)
            .map_or_else(|error| refuse(Setting::Replicas, error), |_| Ok(machine))
    } else if ipus.is_multiple_of(replicas) {
        machine.with_ipus(ipus / replicas)
    } else {
        refuse(
            Setting::Replicas,
            invalid!(
                "{replicas} replicas cannot have equal parts of {ipus} IPUs; --ipus counts those of all"
            ),
        )
    }
}

/// Has the settings themselves ask for `given`, as a scenario must.
pub(super) fn name_in(settings: &mut Settings, given: &Target) -> Result<()> {
    let is_it = |named: &Target| {
        let sized = named.clone().with_tiles(given.tiles).and_then(|it| it.with_ipus(given.ipus));
        sized.is_ok_and(|it| it == *given)
    };
    let named = Target::named(&given.name).ok().filter(is_it).ok_or_else(|| {
        invalid!("a scenario names its target's file; give that with `set(\"target\", PATH)`")
    })?;
    settings.target = Some(TargetChoice::Named(given.name.clone()));
    settings.tiles = settings.tiles.or((given.tiles != named.tiles).then_some(given.tiles));
    settings.ipus = settings.ipus.or((given.ipus != named.ipus).then_some(given.ipus));
    Ok(())
}
