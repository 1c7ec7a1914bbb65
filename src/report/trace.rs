//! A trace in Chrome's format, for Perfetto. Times are estimated cycles at the target's clock.

use serde_json::{Value, json};

use super::html::LabelledRun;
use super::schedule::has_schedule;
use super::schedule::lanes::Lanes;
use crate::profile::detail::{Burst, StepDetail, WatchedTile};
use crate::profile::{Counts, Phases, StepProfile};

/// The most slices of workers and ports over all runs, which keeps a trace to about 30 MB.
const MAX_TILE_SLICES: usize = 200_000;

/// The most blocks in the lanes of a run's pipeline.
const MAX_BLOCKS: usize = 20_000;

// The tracks of a run or of an IPU, and then those of a tile, whose workers follow its ports.
const STAGES: usize = 0;
const OPS: usize = 1;
const STEPS: usize = 2;
const PHASES: usize = 3;
const SEND: usize = 0;
const RECEIVE: usize = 1;
const FIRST_WORKER: usize = 2;

pub(crate) fn json(runs: &[LabelledRun<'_>]) -> String {
    let mut trace =
        ChromeTrace { events: Vec::new(), processes: 0, room: 0, cycles_per_micro: 1.0 };
    let mut about = Vec::new();
    for run in runs {
        about.push(trace.add(run, MAX_TILE_SLICES / runs.len()));
    }
    let other = json!({"times": "estimated cycles at the target's clock", "tiles": about});
    format!(
        "{{\"displayTimeUnit\":\"ns\",\"otherData\":{other},\"traceEvents\":[\n{}\n]}}\n",
        trace.events.join(",\n")
    )
}

/// A row of the viewer, which shows it as a thread of a process.
#[derive(Clone, Copy)]
struct Track {
    process: usize,
    number: usize,
}

/// A step, with what each tile did in it.
struct TracedStep<'a> {
    step: &'a StepProfile,
    detail: &'a StepDetail,
    /// So many of the step's runs belong to the block that is being drawn.
    runs: u64,
}

struct ChromeTrace {
    events: Vec<String>,
    processes: usize,
    /// So many more slices may be added for the tiles of the current run.
    room: usize,
    cycles_per_micro: f64,
}

impl ChromeTrace {
    /// Adds a process whose tracks are numbered from `first`, and gives its id.
    fn process(
        &mut self,
        name: &str,
        first: usize,
        tracks: impl IntoIterator<Item = String>,
    ) -> usize {
        self.processes += 1;
        let pid = self.processes;
        let mut describe = |what: &str, track: usize, args: Value| {
            self.events.push(
                json!({"ph": "M", "name": what, "pid": pid, "tid": tid(pid, track), "args": args})
                    .to_string(),
            );
        };
        describe("process_name", 0, json!({"name": name}));
        describe("process_sort_index", 0, json!({"sort_index": pid}));
        for (track, name) in (first..).zip(tracks) {
            describe("thread_name", track, json!({"name": name}));
        }
        pid
    }

    /// Adds a slice that has nothing to show but its length.
    fn plain_slice(&mut self, track: Track, name: &str, start: u64, cycles: u64) {
        self.slice(track, name, start, cycles, json!({"cycles": cycles}));
    }

    fn slice(&mut self, track: Track, name: &str, start: u64, cycles: u64, args: Value) {
        // Both ends are rounded to whole nanoseconds, as viewers do, so that neighbours never overlap.
        let nanos = |cycle: u64| (cycle as f64 / self.cycles_per_micro * 1e3).round();
        let from = nanos(start);
        let to = nanos(start.saturating_add(cycles));
        if cycles > 0 {
            let Track { process, number } = track;
            let event = json!({
                "ph": "X",
                "name": name,
                "pid": process,
                "tid": tid(process, number),
                "ts": from / 1e3,
                "dur": (to - from) / 1e3,
                "args": args,
            });
            self.events.push(event.to_string());
        }
    }

    /// Adds one run, and says which of its tiles are shown.
    fn add(&mut self, run: &LabelledRun<'_>, room: usize) -> String {
        let LabelledRun { label, profile, detail, .. } = run;
        self.room = room;
        self.cycles_per_micro = profile.target.clock_hz as f64 / 1e6;
        let shown = detail.watched.len();
        let tiles = profile.tiles_of_a_replica();
        let mut about = format!("{label}: {shown} of {tiles} tiles shown");
        if profile.schedule.replicas > 1 {
            about += &format!(", in one of {} replicas", profile.schedule.replicas);
        }
        if profile.schedule.iterations > 1 {
            about += &format!(", for one of {} iterations", profile.schedule.iterations);
        }
        let lanes = has_schedule(profile).then(|| Lanes::of(profile, MAX_BLOCKS));
        let tracks = ["stages", "ops", "steps", "phases"].map(str::to_owned);
        let whole = match lanes {
            Some(_) => self.process(&about, STAGES, ["schedule".to_owned()]),
            None => self.process(&about, OPS, tracks[OPS..].to_vec()),
        };
        let mut ipus = Vec::new();
        for ipu in 0..lanes.as_ref().map_or(0, |lanes| lanes.ipus) {
            ipus.push(self.process(&format!("IPU {ipu}"), STAGES, tracks.clone()));
        }
        let mut tile_tracks = vec!["send port".to_owned(), "receive port".to_owned()];
        tile_tracks
            .extend((0..profile.target.full.workers).map(|worker| format!("worker {worker}")));
        let mut tiles = Vec::new();
        for WatchedTile { tile, reason } in &detail.watched {
            let name = match reason {
                Some(reason) => format!("tile {tile} ({reason})"),
                None => format!("tile {tile}"),
            };
            tiles.push(self.process(&name, SEND, tile_tracks.clone()));
        }

        match &lanes {
            Some(lanes) => self.lanes(run, lanes, whole, &ipus, &tiles),
            None => {
                self.steps(run, whole, &tiles, &(0..profile.steps.len()).collect::<Vec<_>>(), 1, 0)
            }
        }
        if self.room == 0 {
            about += "; their tracks end early, to keep the file small";
        }
        about
    }

    /// `whole`, `ipus` and `tiles` are processes.
    fn lanes(
        &mut self,
        run: &LabelledRun<'_>,
        lanes: &Lanes,
        whole: usize,
        ipus: &[usize],
        tiles: &[usize],
    ) {
        let stages_of = |process| Track { process, number: STAGES };
        if lanes.periods.is_empty() {
            self.plain_slice(stages_of(whole), "the run", 0, lanes.end);
        }
        for period in &lanes.periods {
            self.plain_slice(stages_of(whole), &period.name(), period.start, period.cycles);
        }
        for block in &lanes.blocks {
            for ipu in block.ipus.iter() {
                self.plain_slice(stages_of(ipus[ipu]), &block.name(), block.start, block.cycles);
            }
            let first_ipu = ipus[block.ipus.first().unwrap_or(0)];
            self.steps(run, first_ipu, tiles, &block.steps, block.times, block.start);
        }
        for gap in &lanes.gaps {
            for &ipu in ipus {
                self.plain_slice(stages_of(ipu), &gap.name_as_gap(), gap.start, gap.cycles);
            }
        }
    }

    /// Draws some steps in turn, on one of the `times` that they are taken.
    fn steps(
        &mut self,
        run: &LabelledRun<'_>,
        process: usize,
        tiles: &[usize],
        steps: &[usize],
        times: u64,
        mut now: u64,
    ) {
        let LabelledRun { profile, detail, .. } = run;
        let traced = |&index: &usize| {
            let step = &profile.steps[index];
            TracedStep { step, detail: &detail.steps[index], runs: step.runs / times }
        };
        let steps: Vec<_> = steps.iter().map(traced).collect();
        let workers = profile.target.full.workers as usize;
        for of_op in steps.chunk_by(|a, b| a.step.op == b.step.op) {
            let op = &profile.ops[of_op[0].step.op];
            let counts: Counts =
                of_op.iter().map(|traced| traced.step.counts.times(traced.runs)).sum();
            let args = json!({"type": op.op_type, "algorithm": op.algorithm, "counts": counts});
            let hidden: u64 =
                of_op.iter().map(|traced| traced.step.hidden_cycles * traced.runs).sum();
            self.slice(Track { process, number: OPS }, &op.name, now, counts.cycles - hidden, args);
            // A loop is drawn for its first trip, and one slice stands for the others.
            for body in of_op.chunk_by(|a, b| a.runs > 1 && b.runs > 1) {
                let mut later_trips = Counts::default();
                for &TracedStep { step, detail, runs } in
                    body.iter().filter(|traced| traced.runs > 0)
                {
                    self.step(process, step, now);
                    self.on_tiles(tiles, step, detail, now, workers);
                    now = now.saturating_add(step.counts.cycles - step.hidden_cycles);
                    later_trips += step.counts.times(runs - 1);
                }
                let trips = body[body.len() - 1].runs.saturating_sub(1);
                let name = format!("{trips} more trips of the loop");
                self.plain_slice(Track { process, number: STEPS }, &name, now, later_trips.cycles);
                now = now.saturating_add(later_trips.cycles);
            }
        }
    }

    fn step(&mut self, process: usize, step: &StepProfile, mut now: u64) {
        let track = Track { process, number: STEPS };
        let cycles = step.counts.cycles - step.hidden_cycles;
        self.slice(track, &step.cause.to_string(), now, cycles, json!(step.counts));
        let Phases { pack, sync, schedule, latency, stream, place, kernel } = step.phases;
        for (name, cycles) in [
            ("pack", pack),
            ("sync", sync),
            ("exchange", schedule + latency),
            ("streaming memory", stream - step.hidden_cycles),
            ("unpack and copy", place),
            ("compute", kernel),
        ] {
            self.plain_slice(Track { process, number: PHASES }, name, now, cycles);
            now = now.saturating_add(cycles);
        }
    }

    fn on_tiles(
        &mut self,
        tiles: &[usize],
        step: &StepProfile,
        detail: &StepDetail,
        start: u64,
        workers: usize,
    ) {
        if self.room == 0 {
            return;
        }
        let phases = step.phases;
        let before = self.events.len();
        let exchange = start.saturating_add(phases.pack + phases.sync);
        let place = exchange.saturating_add(phases.schedule + phases.latency);
        let cause = step.cause.to_string();
        for (watched, &process) in tiles.iter().enumerate() {
            let ports = &detail.exchange.watched[watched];
            let kernel = detail.watched_kernel[watched];
            for (number, word, bursts) in
                [(SEND, "to", &ports.sends), (RECEIVE, "from", &ports.receives)]
            {
                for &Burst { start, end, bytes, messages, peer } in bursts {
                    let name = if messages == 1 {
                        format!("{word} tile {peer}")
                    } else {
                        format!("{messages} messages")
                    };
                    self.slice(
                        Track { process, number },
                        &name,
                        exchange.saturating_add(start),
                        end - start,
                        json!({"bytes": bytes}),
                    );
                }
            }
            let mut on_workers = |name: &str, start: u64, cycles: u64, busy: usize| {
                for worker in 0..busy {
                    self.plain_slice(
                        Track { process, number: FIRST_WORKER + worker },
                        name,
                        start,
                        cycles,
                    );
                }
            };
            on_workers("pack", start, ports.activity.pack, workers);
            on_workers("unpack and copy", place, ports.activity.place, workers);
            on_workers(
                &cause,
                place.saturating_add(phases.place),
                kernel.cycles,
                kernel.busy_workers,
            );
        }
        self.room = self.room.saturating_sub(self.events.len() - before);
    }
}

/// Perfetto wants thread ids that differ across processes.
fn tid(process: usize, track: usize) -> usize {
    process * 100 + track
}
