//! The deployment that takes the most samples a second on a machine.

mod polish;
mod relief;
mod search;
mod space;
mod trials;

use std::path::Path;

use serde::Serialize;

use self::space::{Deployment, Space, Weights};
use self::trials::{Finalist, Trials, Watcher};
use crate::engine::CutShort;
use crate::error::{Result, invalid};
use crate::model::settings::{Setting, words};
use crate::profile::{FORMAT, Profile};
use crate::simulation::{Evaluator, Simulation, Values};

/// The fastest deployment that a search found. It displays as the text of `ipusim fit --fastest`, and
/// serialises to that command's JSON. See [`Simulation::fastest`] for an example.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fastest {
    format: u32,
    /// The dimension's size in one micro-batch, or `None` if nothing fits.
    pub value: Option<usize>,
    /// The words to add to the user's own options.
    pub options: Vec<String>,
    /// That of the answer, or else of the nearest miss.
    pub profile: Profile,
    /// All that were costed, in their order.
    pub tried: Vec<Tried>,
    /// Why the search ended early, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut_short: Option<CutShort>,
    /// The one that gives the profile.
    #[serde(skip)]
    pub simulation: Simulation,
    #[serde(skip)]
    pub(crate) settings: Vec<Setting>,
    /// Those that fit and came next, the fastest first.
    #[serde(skip)]
    pub(crate) runners_up: Vec<RunnerUp>,
    /// How many more a bound ruled out before they were costed.
    #[serde(skip)]
    pub(crate) ruled_out: usize,
}

/// One deployment that a search costed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tried {
    /// The words to add to the user's own options.
    pub options: Vec<String>,
    /// Estimated, with the host's transfers.
    pub samples_per_second: f64,
    /// The highest peak of any tile.
    pub max_tile_bytes: u64,
    /// Whether a tile has that much memory.
    pub fits: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct RunnerUp {
    pub(crate) options: Vec<String>,
    pub(crate) profile: Profile,
}

impl Simulation {
    /// Finds the deployment with the most samples a second on this machine. It chooses the size of `dim`,
    /// and whichever of replicas, stages, tensor parallelism, memory share, recomputation, sharded or
    /// offloaded state and I/O tiles have not been set. With a `global_batch` it also chooses the
    /// micro-batches, so that the sizes of all of them, over all replicas, add up to that.
    ///
    /// ```
    /// let layers = ipusim::Simulation::load("examples/layers.toml")?.ipus(2);
    /// let fastest = layers.fastest("batch", None)?;
    /// assert!(fastest.profile.schedule.samples_per_second > layers.cost()?.schedule.samples_per_second);
    /// assert_eq!(fastest.simulation.cost()?, fastest.profile);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn fastest(&self, dim: &str, global_batch: Option<usize>) -> Result<Fastest> {
        fastest(self, dim, global_batch, Values::IfNeeded, &|_, _| ())
    }
}

pub(crate) fn fastest(
    base: &Simulation,
    dim: &str,
    global_batch: Option<usize>,
    values: Values,
    watcher: Watcher<'_>,
) -> Result<Fastest> {
    let in_file = |error: crate::Error| error.at(&base.path);
    let space = Space::new(base, dim, global_batch).map_err(in_file)?;
    let mut trials = Trials::new(&space, Evaluator::for_search(&base.host, values), watcher);
    let searched = search::search(&mut trials).map_err(in_file);
    trials.evaluator.unless_cut_short(searched)?;
    // If bounds ruled everything out, one costing shows by how much.
    if trials.costed.is_empty()
        && trials.first_refusal.is_none()
        && let Some(&widest) = space.arrangements(space.spans()[0], Weights::AsGiven).last()
    {
        trials.cost_despite_bounds(&space.plain(widest, 1))?;
    }

    let options = |deployment: &Deployment| words(&space.settings(deployment));
    let Some((best, others)) = trials.finalists.split_first() else {
        let error = invalid!("the replicas cannot have equal parts of the global batch");
        return Err(trials.first_refusal.take().unwrap_or_else(|| in_file(error)));
    };
    let runners_up = others.iter().filter(|other| other.profile.memory.fits);
    let runner_up = |Finalist { deployment, profile, .. }: &'_ Finalist| RunnerUp {
        options: options(deployment),
        profile: profile.clone(),
    };
    let tried = trials.costed.iter().map(|(deployment, costed)| Tried {
        options: options(deployment),
        samples_per_second: costed.rate,
        max_tile_bytes: costed.max_tile_bytes,
        fits: costed.excess_bytes == 0,
    });
    Ok(Fastest {
        format: FORMAT,
        value: best.profile.memory.fits.then_some(best.deployment.size),
        options: options(&best.deployment),
        profile: best.profile.clone(),
        tried: tried.collect(),
        cut_short: trials.evaluator.cut_short(),
        simulation: best.simulation.clone(),
        settings: space.settings(&best.deployment),
        runners_up: runners_up.map(runner_up).collect(),
        ruled_out: trials.ruled_out(),
    })
}

impl Fastest {
    /// Writes a scenario that includes the model and reproduces the answer.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let rate = self.profile.schedule.samples_per_second;
        let comment =
            format!("Written by `ipusim fit --fastest`: an estimated {rate:.1} samples a second.");
        self.simulation.save_scenario(path.as_ref(), &comment)
    }
}
