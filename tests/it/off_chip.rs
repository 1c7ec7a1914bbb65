//! What streaming memory, sharded state, checkpoints, I/O tiles and rings save, and what they cost.

use ipusim::{DType, ErrorKind, Profile, Simulation, Target};

use crate::common::{Folder, Scenario};

const WEIGHTS: u64 = 8 * 512 * 512;
const TILES: u64 = 64;

fn layers() -> Simulation {
    Simulation::load("examples/layers.toml").unwrap().tiles(TILES as usize)
}

fn cost(simulation: Simulation) -> Profile {
    simulation.cost().unwrap()
}

#[test]
fn offloaded_state_is_read_and_written_once_a_step_and_takes_its_time() {
    let step = layers().train("adam").iterations(3);
    let (kept, away) = (cost(step.clone()), cost(step.offload("optimizer")));
    assert_eq!(away.totals.bytes_streamed, 3 * 2 * 8 * WEIGHTS);
    assert_eq!(away.memory.remote_bytes, 8 * WEIGHTS);
    assert!(kept.memory.max_tile_bytes - away.memory.max_tile_bytes >= 6 * WEIGHTS / TILES);
    let waited = away.schedule.elapsed_cycles - kept.schedule.elapsed_cycles;
    assert_eq!(waited, away.totals.stream_cycles);
    let seconds = waited as f64 / away.target.clock_hz as f64;
    assert!((6.4e9..7.1e9).contains(&(away.totals.bytes_streamed as f64 / seconds)));
}

#[test]
fn offloaded_weights_are_on_the_tiles_one_at_a_time() {
    let (kept, away) = (cost(layers()), cost(layers().offload("weights")));
    assert_eq!(away.totals.bytes_streamed, 4 * WEIGHTS);
    assert_eq!(away.totals.cycles - away.totals.stream_cycles, kept.totals.cycles);
    assert!(kept.memory.max_tile_bytes - away.memory.max_tile_bytes >= 3 * WEIGHTS / TILES);
}

#[test]
fn io_tiles_load_the_next_weight_while_the_others_compute() {
    let model = layers().dim("batch", 1024).offload("weights");
    let ahead = cost(model.io_tiles(8));
    let Profile { totals, schedule, .. } = &ahead;
    // Only the first of the eight loads has no work before it.
    assert_eq!(totals.cycles - schedule.elapsed_cycles, totals.stream_cycles / 8 * 7);
}

#[test]
fn io_tiles_hide_all_transfers_but_the_first_and_the_last() {
    let with_io_tiles = layers().io_tiles(8);
    for (model, count) in
        [(with_io_tiles.clone().iterations(10), 10), (with_io_tiles.pipeline(5).iterations(4), 20)]
    {
        let Profile { schedule, host, .. } = cost(model);
        assert_eq!(schedule.wall_cycles - schedule.elapsed_cycles, host.cycles / count);
    }
    let Profile { schedule, host, .. } = cost(layers().iterations(10));
    assert_eq!(schedule.wall_cycles - schedule.elapsed_cycles, host.cycles);
}

#[test]
fn io_tiles_cannot_outrun_the_link_to_the_host() {
    let narrow = layers().dim("width", 8).dim("batch", 4096).output("p0");
    for model in [narrow.clone().iterations(50), narrow.pipeline(50)] {
        let Profile { schedule, host, .. } = cost(model.io_tiles(8));
        assert!(schedule.elapsed_cycles < host.cycles / 4);
        assert!((host.cycles / 2..host.cycles * 6 / 10).contains(&schedule.wall_cycles));
    }
}

#[test]
fn iterations_multiply_every_total_and_leave_the_rate() {
    let step = layers().ipus(2).pipeline(4).train("momentum");
    let (one, five) = (cost(step.clone()), cost(step.iterations(5)));
    let totals = |run: &Profile| {
        let Profile { totals, schedule, host, .. } = run;
        [totals.cycles, totals.bytes_sent, schedule.wall_cycles, schedule.samples, host.bytes_in]
    };
    assert_eq!(totals(&five), totals(&one).map(|total| 5 * total));
    assert_eq!((five.memory, five.schedule.stages), (one.memory, one.schedule.stages));
}

#[test]
fn a_sharded_optimiser_keeps_its_share_of_the_state() {
    let step = layers().replicas(4).train("adam");
    let [whole, share] = [false, true]
        .map(|is_on| cost(step.clone().shard_optimizer(is_on)).memory.by_kind.optimizer);
    assert!((whole / 4..whole / 4 + 64).contains(&share), "{share} of {whole}");
}

#[test]
fn sums_in_f16_halve_what_the_replicas_exchange() {
    let step = layers().replicas(4).precision("f16").train("sgd");
    let (wide, narrow) = (cost(step.clone()), cost(step.accumulate("f16")));
    assert_eq!(wide.totals.bytes_between_ipus, 2 * 3 * 4 * WEIGHTS);
    assert_eq!(narrow.totals.bytes_between_ipus, 2 * 3 * 2 * WEIGHTS);
}

#[test]
fn an_all_reduce_uses_both_ways_of_its_links_and_slows_little_between_pods() {
    let seconds = |replicas: usize| {
        let profile = cost(layers().tiles(256).dim("width", 2048).replicas(replicas).train("sgd"));
        profile.op("replicas/all-reduce").unwrap().counts.exchange_cycles as f64 / 1.325e9
    };
    let one_way = |replicas: f64| 2.0 * (1.0 - 1.0 / replicas) * (16 * 4 * WEIGHTS) as f64 / 27.7e9;
    for replicas in [8, 64] {
        let share = seconds(replicas) / one_way(replicas as f64);
        assert!((0.5..0.6).contains(&share), "{replicas} replicas take {share} of one way's time");
    }
    assert!((1.01..1.3).contains(&(seconds(256) / seconds(64))));
}

#[test]
fn checkpoints_are_kept_and_the_ops_between_them_run_again() {
    let again = |simulation: Simulation| -> Vec<String> {
        let ops = cost(simulation.train("sgd").recompute(true)).ops;
        let mut names: Vec<_> =
            ops.iter().filter_map(|op| Some(op.name.strip_suffix("/again")?.to_owned())).collect();
        names.sort();
        names
    };
    assert_eq!(again(layers().checkpoint("layer1/tanh")), ["layer0/product", "layer0/tanh"]);
    // No gradient reads a product's output, and all else is kept.
    assert!(again(layers().checkpoint("Tanh")).is_empty());
}

#[test]
fn a_stage_of_many_layers_has_checkpoints_of_its_own() {
    let mut chain =
        Scenario::default().input("h0", DType::F32, &[4096, 64]).weight("w", DType::F32, &[64]);
    for layer in 1..=40 {
        let ends = [layer - 1, layer].map(|number| format!("h{number}"));
        chain = chain.op("Mul", &[&ends[0], "w"], &[&ends[1]], &format!("name = \"op{layer}\""));
    }
    let staged =
        chain.load().tiles(64).ipus(2).pipeline(8).place("*", "ipu:0").place("op40", "ipu:1");
    let step = staged.train("sgd").recompute(true);
    let bytes = |simulation| cost(simulation).schedule.stages[0].max_tile_bytes;
    assert!(4 * bytes(step.clone()) < 3 * bytes(step.checkpoint("op40")));
}

#[test]
fn settings_that_cannot_be_honoured_are_refused() {
    let small = Folder::new();
    let small = Target::load(small.write("small.toml", "stream_bytes = 1000000")).unwrap();
    for (simulation, cause) in [
        (layers().offload("optimizer"), "is for training"),
        (layers().train("sgd").offload("optimizer"), "`sgd` keeps no state"),
        (layers().offload("activations"), "expected `weights`"),
        (layers().target(Target::named("c600").unwrap()).offload("weights"), "`c600` has none"),
        (layers().target(small).offload("weights"), "over the limit of 1000000"),
        (layers().shard_optimizer(true), "--shard-optimizer is for training"),
        (layers().weight_decay(0.1), "--weight-decay is for training"),
        (layers().accumulate("f16"), "--accumulate is for training"),
        (layers().train("adam").weight_decay(-1.0), "from 0 up"),
        (layers().train("sgd").checkpoint("Tanh"), "add --recompute"),
        (layers().train("sgd").recompute(true).checkpoint("Relu"), "matches no op"),
        (layers().iterations(0), "at least 1"),
        (layers().io_tiles(64), "leave none"),
        (layers().io_tiles(8).place("*", "tiles:0..60"), "I/O tiles, which start at tile 56"),
    ] {
        let error = simulation.cost().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(layers().replicas(257).cost().unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn a_streamed_weight_counts_as_a_weight_while_it_is_on_the_tiles() {
    for io_tiles in [0, 32] {
        let streamed = layers().dim("batch", 1).offload("weights").io_tiles(io_tiles);
        let held = cost(streamed).memory.by_kind;
        let one_layer = 4 * 512 * 512 / TILES;
        assert!(held.weights >= one_layer && held.activations < one_layer / 4, "{held:?}");
    }
}
