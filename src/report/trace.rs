//! A trace in Chrome's format, for Perfetto. Times are estimated cycles at the target's clock.

use serde_json::{Value, json};

use super::html::Labelled;
use super::schedule::has_schedule;
use super::schedule::lanes::Lanes;
use crate::profile::detail::{Burst, StepDetail};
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

pub(crate) fn json(runs: &[Labelled<'_>]) -> String {
    let mut trace = Trace { events: Vec::new(), processes: 0, room: 0, cycles_per_micro: 1.0 };
    let about: Vec<String> =
        runs.iter().map(|run| trace.add(run, MAX_TILE_SLICES / runs.len())).collect();
    let other = json!({"times": "estimated cycles at the target's clock", "tiles": about});
    format!(
        "{{\"displayTimeUnit\":\"ns\",\"otherData\":{other},\"traceEvents\":[\n{}\n]}}\n",
        trace.events.join(",\n")
    )
}

struct Trace {
    events: Vec<String>,
    processes: usize,
    /// Slices left for the tiles of the run in hand.
    room: usize,
    cycles_per_micro: f64,
}

impl Trace {
    /// Its tracks are numbered from `first`.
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

    fn slice(
        &mut self,
        (pid, track): (usize, usize),
        name: &str,
        start: u64,
        cycles: u64,
        args: Value,
    ) {
        // Both ends are rounded to whole nanoseconds, as viewers do, so that neighbours never overlap.
        let nanos = |cycle: u64| (cycle as f64 / self.cycles_per_micro * 1e3).round();
        let from = nanos(start);
        let to = nanos(start.saturating_add(cycles));
        if cycles > 0 {
            let event = json!({"ph": "X", "name": name, "pid": pid, "tid": tid(pid, track), "ts": from / 1e3, "dur": (to - from) / 1e3, "args": args});
            self.events.push(event.to_string());
        }
    }

    /// Adds one run, and says which of its tiles are shown.
    fn add(&mut self, run: &Labelled<'_>, room: usize) -> String {
        let Labelled { label, profile, detail } = run;
        (self.room, self.cycles_per_micro) = (room, profile.target.clock_hz as f64 / 1e6);
        let shown = detail.watched.len();
        let tiles = profile.tiles_of_a_replica();
        let mut about = format!("{label}: {shown} of {tiles} tiles shown");
        if profile.schedule.replicas > 1 {
            about += &format!(", in one of {} replicas", profile.schedule.replicas);
        }
        let lanes = has_schedule(profile).then(|| Lanes::of(profile, MAX_BLOCKS));
        let tracks = ["stages", "ops", "steps", "phases"].map(str::to_owned);
        let whole = match lanes {
            Some(_) => self.process(&about, STAGES, ["schedule".to_owned()]),
            None => self.process(&about, OPS, tracks[OPS..].to_vec()),
        };
        let ipus = lanes.iter().flat_map(|lanes| 0..lanes.ipus);
        let ipus: Vec<usize> =
            ipus.map(|ipu| self.process(&format!("IPU {ipu}"), STAGES, tracks.clone())).collect();
        let tile = |(tile, why): &(_, &str)| {
            let workers = (0..profile.target.full.workers).map(|worker| format!("worker {worker}"));
            let tracks =
                ["send port", "receive port"].map(str::to_owned).into_iter().chain(workers);
            self.process(
                &if why.is_empty() {
                    format!("tile {tile}")
                } else {
                    format!("tile {tile} ({why})")
                },
                SEND,
                tracks,
            )
        };
        let tiles: Vec<usize> = detail.watched.iter().map(tile).collect();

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
        run: &Labelled<'_>,
        lanes: &Lanes,
        whole: usize,
        ipus: &[usize],
        tiles: &[usize],
    ) {
        let args = |cycles: u64| json!({"cycles": cycles});
        if lanes.periods.is_empty() {
            self.slice((whole, STAGES), "the run", 0, lanes.end, args(lanes.end));
        }
        for period in &lanes.periods {
            self.slice(
                (whole, STAGES),
                &period.name(),
                period.start,
                period.cycles,
                args(period.cycles),
            );
        }
        for block in &lanes.blocks {
            for ipu in block.ipus.iter() {
                self.slice(
                    (ipus[ipu], STAGES),
                    &block.name(),
                    block.start,
                    block.cycles,
                    args(block.cycles),
                );
            }
            self.steps(
                run,
                ipus[block.ipus.first().unwrap_or(0)],
                tiles,
                &block.steps,
                block.times,
                block.start,
            );
        }
        for gap in &lanes.gaps {
            for &ipu in ipus {
                self.slice(
                    (ipu, STAGES),
                    &gap.name_as_gap(),
                    gap.start,
                    gap.cycles,
                    args(gap.cycles),
                );
            }
        }
    }

    /// Some steps in turn, on one of the `times` that they are taken.
    fn steps(
        &mut self,
        run: &Labelled<'_>,
        process: usize,
        tiles: &[usize],
        steps: &[usize],
        times: u64,
        mut now: u64,
    ) {
        let Labelled { profile, detail, .. } = run;
        let steps: Vec<_> =
            steps.iter().map(|&at| (&profile.steps[at], &detail.steps[at])).collect();
        let runs = |step: &StepProfile| step.runs / times;
        for own in steps.chunk_by(|a, b| a.0.op == b.0.op) {
            let op = &profile.ops[own[0].0.op];
            let counts: Counts = own.iter().map(|(step, _)| step.counts.times(runs(step))).sum();
            let args = json!({"type": op.op_type, "algorithm": op.algorithm, "counts": counts});
            self.slice((process, OPS), &op.name, now, counts.cycles, args);
            // A loop is drawn for its first trip, and one slice stands for the others.
            for body in own.chunk_by(|a, b| runs(a.0) > 1 && runs(b.0) > 1) {
                for &(step, detail) in body.iter().filter(|entry| runs(entry.0) > 0) {
                    self.step(process, step, now);
                    self.on_tiles(tiles, step, detail, now, profile.target.full.workers as usize);
                    now = now.saturating_add(step.counts.cycles);
                }
                let again =
                    body.iter().map(|(step, _)| step.counts.times(runs(step).saturating_sub(1)));
                let cycles = again.sum::<Counts>().cycles;
                let trips = runs(body[body.len() - 1].0).saturating_sub(1);
                let name = format!("{trips} more trips of the loop");
                self.slice((process, STEPS), &name, now, cycles, json!({"cycles": cycles}));
                now = now.saturating_add(cycles);
            }
        }
    }

    fn step(&mut self, run: usize, step: &StepProfile, mut now: u64) {
        self.slice(
            (run, STEPS),
            &step.cause.to_string(),
            now,
            step.counts.cycles,
            json!(step.counts),
        );
        let Phases { pack, sync, schedule, latency, place, kernel } = step.phases;
        for (name, cycles) in [
            ("pack", pack),
            ("sync", sync),
            ("exchange", schedule + latency),
            ("unpack and copy", place),
            ("compute", kernel),
        ] {
            self.slice((run, PHASES), name, now, cycles, json!({"cycles": cycles}));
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
        for ((&tile, ports), &(kernel, busy)) in
            tiles.iter().zip(&detail.exchange.watched).zip(&detail.watched_kernel)
        {
            for (track, word, bursts) in
                [(SEND, "to", &ports.sends), (RECEIVE, "from", &ports.receives)]
            {
                for &Burst { start, end, bytes, messages, peer } in bursts {
                    let name = if messages == 1 {
                        format!("{word} tile {peer}")
                    } else {
                        format!("{messages} messages")
                    };
                    self.slice(
                        (tile, track),
                        &name,
                        exchange.saturating_add(start),
                        end - start,
                        json!({"bytes": bytes}),
                    );
                }
            }
            let work = [
                ("pack", start, ports.activity.pack, workers),
                ("unpack and copy", place, ports.activity.place, workers),
                (&*step.cause.to_string(), place.saturating_add(phases.place), kernel, busy),
            ];
            for (name, start, cycles, busy) in work {
                (0..busy).for_each(|worker| {
                    self.slice(
                        (tile, FIRST_WORKER + worker),
                        name,
                        start,
                        cycles,
                        json!({"cycles": cycles}),
                    )
                });
            }
        }
        self.room = self.room.saturating_sub(self.events.len() - before);
    }
}

/// Perfetto wants thread ids that differ across processes.
fn tid(process: usize, track: usize) -> usize {
    process * 100 + track
}
