//! The library, for the playground's worker. It only converts: every argument and answer that has parts
//! is JSON, and `src/types.ts` describes them.

mod job;

use ipusim::{Error, Example, Generation, Lesson, Playback, Report, Simulation, TileId};
use serde::Serialize;
use serde_json::json;
use wasm_bindgen::prelude::*;

use self::job::Job;

/// JSON, or else an error's message and line as JSON.
type Answer = Result<String, String>;

fn answer<T: Serialize>(work: impl FnOnce() -> ipusim::Result<T>) -> Answer {
    let value = work().and_then(|value| serde_json::to_string(&value).map_err(Error::caused_by));
    value.map_err(|error| json!({ "message": error.to_string(), "line": error.line() }).to_string())
}

fn job_of(text: &str) -> ipusim::Result<Job> {
    serde_json::from_str(text).map_err(Error::caused_by)
}

/// The model that is open, and the last run.
#[wasm_bindgen]
#[derive(Default)]
pub struct Simulator {
    model: Option<Simulation>,
    last: Option<LastRun>,
}

struct LastRun {
    name: String,
    simulation: Simulation,
    /// There is one if the job had a prompt, and the playback is then of its decoding step.
    generation: Option<Generation>,
    playback: Playback,
}

impl Simulator {
    fn last(&self) -> ipusim::Result<&LastRun> {
        self.last.as_ref().ok_or_else(|| Error::invalid("nothing has run yet"))
    }
}

#[wasm_bindgen]
impl Simulator {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        console_error_panic_hook::set_once();
        Self::default()
    }

    pub fn catalogue(&self) -> Answer {
        let example = |example: &Example| json!({ "name": example.name, "about": example.about(), "scenario": example.scenario });
        let lesson = |lesson: &Lesson| json!({ "name": lesson.name(), "title": lesson.title(), "scenario": lesson.scenario() });
        let examples: Vec<_> = Example::all().iter().map(example).collect();
        let lessons: Vec<_> = Lesson::all().iter().map(lesson).collect();
        answer(|| Ok(json!({ "examples": examples, "lessons": lessons })))
    }

    pub fn lesson(&self, name: &str) -> Answer {
        answer(|| Lesson::find(name)?.page())
    }

    pub fn check(&self, lesson: &str, job: &str) -> Answer {
        answer(|| Lesson::find(lesson)?.check(&job_of(job)?.simulation(None)?))
    }

    pub fn open(&mut self, name: &str, model: Vec<u8>) -> Answer {
        // The old model goes first, since two large ones may not fit in memory.
        *self = Self::default();
        answer(|| Simulation::from_onnx(name, model).map(|model| self.model = Some(model)))
    }

    pub fn sizes(&self, job: &str) -> Answer {
        answer(|| {
            let source = job_of(job)?.unbound(self.model.as_ref())?;
            Ok(json!({ "dims": source.dims(), "has_cache": source.has_cache() }))
        })
    }

    pub fn run(&mut self, job: &str) -> Answer {
        answer(|| {
            let job = job_of(job)?;
            let simulation = job.simulation(self.model.as_ref())?;
            let generation =
                job.prompt()?.map(|tokens| simulation.generation_cost(tokens)).transpose()?;
            let playback = match &generation {
                Some(generation) => generation.playback()?,
                None => simulation.playback()?,
            };
            let profile = playback.profile();
            let summary = match &generation {
                Some(generation) => generation.to_string(),
                None => profile.summary(&job.name),
            };
            let result = json!({
                "profile": profile,
                "generation": generation,
                "summary": summary,
                "outline": playback.outline(),
            });
            self.last = Some(LastRun { name: job.name, simulation, generation, playback });
            Ok(result)
        })
    }

    pub fn scene(&self, frame: usize, chosen: Option<usize>) -> Answer {
        answer(|| self.last()?.playback.scene(frame, chosen.map(TileId::new)))
    }

    pub fn tile(&self, frame: usize, tile: usize) -> Answer {
        answer(|| self.last()?.playback.tile(frame, TileId::new(tile)))
    }

    pub fn tile_map(&self, input: &str) -> Answer {
        answer(|| self.last()?.playback.tile_map(input))
    }

    pub fn explain(&self, name: &str) -> Answer {
        answer(|| Ok(self.last()?.simulation.explain(name)?.to_string()))
    }

    pub fn advise(&self) -> Answer {
        answer(|| self.last()?.simulation.advise())
    }

    pub fn report(&self, command: &str) -> Answer {
        answer(|| {
            let LastRun { name, simulation, generation, .. } = self.last()?;
            let report = match generation {
                Some(generation) => generation.report()?,
                None => Report::new(name).with(name, simulation)?,
            };
            Ok(report.command(command).html())
        })
    }
}
