//! The conditions that an exercise's target is made of.

use std::fmt;

use serde::Deserialize;

use crate::answers::Expectation;
use crate::error::Result;
use crate::profile::Profile;
use crate::report::format::{bytes, count, counted};
use crate::simulation::Simulation;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Goal {
    Fits,
    NoBytesReceived,
    Trains,
    CyclesUnder(u64),
    SamplesASecond(u64),
    TilesAtMost(usize),
    IpusAtMost(usize),
    /// At least this many tiles compute something.
    BusyTiles(usize),
    DimAtLeast {
        name: String,
        size: usize,
    },
    /// The tensor lies as it does in the solution. The words describe that without giving it away.
    Mapping {
        tensor: String,
        words: String,
    },
    /// The output has the values that it has in the solution, which the words describe.
    Output {
        tensor: String,
        words: String,
    },
}

/// How an attempt stands against one goal.
pub(super) struct Finding {
    pub(super) is_met: bool,
    /// A clause that says what the attempt does.
    pub(super) fact: String,
}

impl Finding {
    fn new(is_met: bool, fact: String) -> Self {
        Self { is_met, fact }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fits => write!(f, "fits in memory"),
            Self::NoBytesReceived => write!(f, "no bytes received"),
            Self::Trains => write!(f, "trains the weights"),
            Self::CyclesUnder(limit) => write!(f, "under {}", counted(*limit, "cycle")),
            Self::SamplesASecond(rate) => write!(f, "at least {} samples a second", count(*rate)),
            Self::TilesAtMost(limit) => write!(f, "at most {}", counted(*limit, "tile")),
            Self::IpusAtMost(limit) => write!(f, "at most {}", counted(*limit, "IPU")),
            Self::BusyTiles(least) => write!(f, "work for {}", counted(*least, "tile")),
            Self::DimAtLeast { name, size } => write!(f, "`{name}` is at least {}", count(*size)),
            Self::Mapping { tensor, words } => write!(f, "`{tensor}` has {words}"),
            Self::Output { tensor, words } => write!(f, "the output `{tensor}` is {words}"),
        }
    }
}

impl Goal {
    /// `profile` is the attempt's, and `solved` is the exercise's own solution.
    pub(super) fn judge(
        &self,
        attempt: &Simulation,
        profile: &Profile,
        solved: &Simulation,
    ) -> Result<Finding> {
        Ok(match self {
            Self::Fits => fit(profile),
            Self::NoBytesReceived => match profile.totals.bytes_received {
                0 => Finding::new(true, "no bytes are received".into()),
                received => Finding::new(false, format!("the tiles receive {}", bytes(received))),
            },
            Self::Trains => match profile.settings.train {
                Some(_) => Finding::new(true, "it trains".into()),
                None => Finding::new(false, "it does not train, since `train` is not set".into()),
            },
            Self::CyclesUnder(limit) => {
                let cycles = profile.schedule.elapsed_cycles;
                Finding::new(cycles < *limit, format!("it takes {}", counted(cycles, "cycle")))
            }
            Self::SamplesASecond(least) => {
                let rate = profile.schedule.samples_per_second as u64;
                Finding::new(rate >= *least, format!("it reaches {} samples a second", count(rate)))
            }
            Self::TilesAtMost(limit) => {
                let tiles = profile.target.total_tiles;
                Finding::new(tiles <= *limit, format!("it uses {}", counted(tiles, "tile")))
            }
            Self::IpusAtMost(limit) => {
                let ipus = profile.target.ipus;
                Finding::new(ipus <= *limit, format!("it uses {}", counted(ipus, "IPU")))
            }
            Self::BusyTiles(least) => {
                let busy =
                    profile.tiles.compute_cycles.iter().filter(|&&cycles| cycles > 0).count();
                Finding::new(busy >= *least, format!("the work is on {}", counted(busy, "tile")))
            }
            Self::DimAtLeast { name, size: least } => {
                let size = profile.settings.dims.get(name).copied().unwrap_or(0);
                Finding::new(size >= *least, format!("`{name}` is {}", count(size)))
            }
            Self::Mapping { tensor, .. } => self.mapping(tensor, attempt, solved)?,
            Self::Output { tensor, .. } => self.output(tensor, attempt, solved)?,
        })
    }

    fn mapping(&self, tensor: &str, attempt: &Simulation, solved: &Simulation) -> Result<Finding> {
        let tiles = attempt.tile_of(tensor)?.integers();
        let wanted = solved.tile_of(tensor)?.integers();
        let misplaced = tiles.iter().zip(&wanted).filter(|(tile, wanted)| tile != wanted).count();
        if misplaced == 0 {
            return Ok(Finding::new(true, self.to_string()));
        }
        let fact = format!("`{tensor}` has {} on the wrong tile", counted(misplaced, "element"));
        Ok(Finding::new(false, fact))
    }

    fn output(&self, tensor: &str, attempt: &Simulation, solved: &Simulation) -> Result<Finding> {
        if !attempt.settings().outputs_of(&attempt.graph).iter().any(|name| name == tensor) {
            return Ok(Finding::new(false, format!("the run has no output called `{tensor}`")));
        }
        if !agree(tensor, attempt, solved)? {
            return Ok(Finding::new(false, format!("`{tensor}` has other values")));
        }
        // Generated inputs tell the computation from a constant that holds its result.
        if !agree(tensor, &with_generated_inputs(attempt), &with_generated_inputs(solved))? {
            let fact = format!("`{tensor}` is right for these inputs, but not for others");
            return Ok(Finding::new(false, fact));
        }
        Ok(Finding::new(true, self.to_string()))
    }
}

fn fit(profile: &Profile) -> Finding {
    if profile.memory.fits {
        return Finding::new(true, "it fits in memory".into());
    }
    let needed = bytes(profile.memory.max_tile_bytes);
    let available = bytes(profile.target.tile_bytes);
    Finding::new(false, format!("the fullest tile needs {needed} but has {available}"))
}

fn agree(output: &str, attempt: &Simulation, solved: &Simulation) -> Result<bool> {
    let expectation = Expectation::new([(output, solved.run()?.output(output)?.clone())])?;
    Ok(expectation.differences(&attempt.run()?)?.is_empty())
}

fn with_generated_inputs(simulation: &Simulation) -> Simulation {
    let mut simulation = simulation.clone().seed(0);
    simulation.settings_mut().values.clear();
    simulation
}
