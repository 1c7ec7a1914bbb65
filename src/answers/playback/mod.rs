//! A run as frames, for a front that animates the chip.

mod holdings;
mod scene;

use serde::Serialize;

use self::holdings::Film;
use self::scene::{Scene, TileScene};
use crate::engine::close_up::CloseUps;
use crate::engine::{Host, watch};
use crate::error::{Result, ensure, invalid};
use crate::profile::{Phases, Profile};
use crate::program::{Program, StepId};
use crate::report::explain::TileMap;
use crate::report::steps::occasion;
use crate::simulation::{Generation, Prepared, Simulation, Values};
use crate::tensor::{Tensor, TileId};

/// A run, step by step and tile by tile. A small run has its values, and a frame for each trip of a
/// loop. Any other has one frame for each step, however often that runs. Both show the first replica.
///
/// ```
/// let sort = ipusim::Simulation::load("examples/sort.toml")?.dim("rows", 4).dim("columns", 1);
/// let playback = sort.tiles(2).layout("x", "grid:2x1".parse()?).playback()?;
/// let outline = serde_json::to_value(playback.outline())?;
/// assert_eq!(outline["has_values"], true);
/// let scene = serde_json::to_value(playback.scene(0, None)?)?;
/// assert_eq!(scene["tiles"].as_array().map(Vec::len), Some(2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Playback {
    program: Program,
    host: Host,
    profile: Profile,
    /// The view of each of the profile's inputs.
    inputs: Vec<Tensor>,
    frames: Vec<Frame>,
    film: Option<Film>,
}

#[derive(Serialize)]
struct Frame {
    #[serde(skip)]
    step: StepId,
    /// A transfer to or from the host belongs to no op.
    op: Option<String>,
    cause: String,
    /// Which trip or micro-batch it is, if the step runs more than once.
    occasion: String,
    /// How many runs of the step it stands for.
    runs: u64,
    /// The cycles of all the frames before it. Where IPUs overlap, less time than that has passed.
    start: u64,
    phases: Phases,
    messages: u64,
}

#[derive(Serialize)]
struct Outline<'a> {
    ipus: usize,
    tiles_per_ipu: usize,
    workers: u64,
    tile_bytes: u64,
    has_values: bool,
    frames: &'a [Frame],
}

impl std::fmt::Debug for Playback {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Playback({} frames)", self.frames.len())
    }
}

impl Simulation {
    /// Costs the model, and keeps what is needed to look at any step of it.
    pub fn playback(&self) -> Result<Playback> {
        Playback::of(&self.prepare()?)
    }
}

impl Generation {
    /// Keeps what is needed to look at any step of its decoding step's program.
    pub fn playback(&self) -> Result<Playback> {
        let [_, decode] = &self.passes;
        Playback::of(decode)
    }
}

impl Playback {
    fn of(prepared: &Prepared) -> Result<Self> {
        let Simulation { host, path, .. } = prepared.simulation();
        let host = host.clone();
        let lowered = prepared.lower(&host)?;
        let profile = prepared.run(&lowered, Values::IfNeeded, &host)?.profile;
        let mut inputs = Vec::new();
        for input in &profile.inputs {
            inputs.push(prepared.view(&lowered, &input.name)?.clone());
        }
        let program = lowered.program;
        let has_values =
            program.check_watchable().is_ok() && prepared.network.read_weights().is_ok();
        // A run that is too long to record is still worth watching without its values.
        let recording = match has_values.then(|| program.watch(&host)).transpose() {
            Err(error) if error.kind() == crate::ErrorKind::Limit => None,
            recording => recording.map_err(|error| error.at(path))?,
        };
        let frames = frames(&program, &profile, recording.as_ref());
        let film = recording.map(|recording| Film::of(recording, &program));
        Ok(Self { program, host, profile, inputs, frames, film })
    }
}

fn frames(
    program: &Program,
    profile: &Profile,
    recording: Option<&watch::Recording>,
) -> Vec<Frame> {
    let steps: Vec<StepId> = match recording {
        Some(recording) => recording.frames.iter().map(|frame| frame.step).collect(),
        None => profile
            .steps
            .iter()
            .filter(|step| step.total_cycles() > 0)
            .map(|step| step.id)
            .collect(),
    };
    let mut frames = Vec::new();
    let mut start: u64 = 0;
    let mut runs_so_far = vec![0; program.steps.len()];
    for id in steps {
        let step = program.step(id);
        let cost = profile
            .steps
            .binary_search_by_key(&id, |cost| cost.id)
            .ok()
            .map(|place| &profile.steps[place]);
        let all_runs = cost.map_or(profile.schedule.runs_of_a_stage(), |cost| cost.runs);
        runs_so_far[id.index()] += 1;
        let (runs, occasion) = match recording {
            Some(_) => (1, occasion(program, id, runs_so_far[id.index()], all_runs)),
            None => (all_runs, String::new()),
        };
        let counts = cost.map(|cost| cost.counts).unwrap_or_default();
        frames.push(Frame {
            step: id,
            op: program.row_of(step).map(|row| row.name.clone()),
            cause: step.cause.to_string(),
            occasion,
            runs,
            start,
            phases: cost.map(|cost| cost.phases).unwrap_or_default(),
            messages: counts.messages / profile.schedule.replicas as u64,
        });
        start = start.saturating_add(counts.cycles.saturating_mul(runs));
    }
    frames
}

impl Playback {
    /// What the run costs.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The machine, and each frame's op, cause and estimated cycles by phase.
    pub fn outline(&self) -> impl Serialize {
        let target = &self.program.target;
        Outline {
            ipus: target.ipus,
            tiles_per_ipu: target.tiles,
            workers: target.workers,
            tile_bytes: target.tile_bytes,
            has_values: self.film.is_some(),
            frames: &self.frames,
        }
    }

    /// What every tile does in a frame, with its messages, or some of them if they are very many. The
    /// ports of a few tiles are followed in full, and `chosen` is among those.
    pub fn scene(&self, frame: usize, chosen: Option<TileId>) -> Result<impl Serialize> {
        self.check(frame, chosen)?;
        Scene::of(self, &CloseUps::of(&self.program, &self.host)?, frame, chosen)
    }

    /// One tile's memory and kernel in a frame.
    pub fn tile(&self, frame: usize, tile: TileId) -> Result<impl Serialize> {
        self.check(frame, Some(tile))?;
        TileScene::of(&CloseUps::of(&self.program, &self.host)?, self.frames[frame].step, tile)
    }

    /// Where one of the profile's inputs lies.
    pub fn tile_map(&self, input: &str) -> Result<TileMap> {
        let place = self.profile.inputs.iter().position(|own| own.name == input);
        Ok(TileMap::of(&self.inputs[place.ok_or_else(|| invalid!("there is no input `{input}`"))?]))
    }

    fn check(&self, frame: usize, tile: Option<TileId>) -> Result<()> {
        let frames = self.frames.len();
        let tiles = self.program.target.total_tiles();
        ensure!(frame < frames, "there are {frames} frames, so none has the number {frame}");
        ensure!(tile.is_none_or(|tile| tile.index() < tiles), "there are only {tiles} tiles");
        Ok(())
    }
}
