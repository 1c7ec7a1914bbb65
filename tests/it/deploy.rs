//! Every schedule gives what one tile gives for each micro-batch in turn, and costs what it must.

use ipusim::{Array, DType, Profile, Simulation};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Folder, Scenario, pick, rounds, seeded};

const ROWS: usize = 3;
const WIDTH: usize = 8;
const RATE: f32 = 0.25;

struct Model {
    scenario: Scenario,
    weights: Vec<(String, Array)>,
    ops: Vec<String>,
}

fn random_array(rng: &mut Pcg64, shape: &[usize]) -> Array {
    let values = (0..shape.iter().product()).map(|_: usize| rng.random_range(-0.5f32..0.5));
    Array::new(shape, &values.collect::<Vec<_>>()).unwrap()
}

/// Layers with skips, a late input, views, a loop, and weights that are read again much later.
fn random_model(rng: &mut Pcg64, width: usize) -> Model {
    let mut scenario = Scenario::default();
    for name in ["h0", "late"] {
        scenario = scenario.input(name, DType::F32, &[1, ROWS, width]);
    }
    let shapes: [(&str, &[usize]); 4] = [
        ("a", &[width, width]),
        ("b", &[width, width]),
        ("bias", &[width]),
        ("r", &[1, width, width]),
    ];
    for (name, shape) in shapes {
        scenario = scenario.weight(name, DType::F32, shape);
    }
    scenario = scenario.op("Transpose", &["a"], &["turned"], "name = \"turn\"");
    let hidden_size = format!("hidden_size = {width}");
    let count = rng.random_range(5..12);
    for layer in 1..=count {
        let x = format!("h{}", layer - 1);
        let y = format!("h{layer}");
        let any = format!("h{}", rng.random_range(0..layer));
        let (op_type, inputs, outputs, more): (_, &[&str], &[&str], &str) =
            match if layer == 1 { 0 } else { rng.random_range(0..8) } {
                0 => ("MatMul", &[&x, "a"], &[&y], ""),
                1 => ("MatMul", &[&x, pick(rng, &["b", "turned"])], &[&y], ""),
                2 => ("Tanh", &[&x], &[&y], ""),
                3 => ("Add", &[&x, "bias"], &[&y], ""),
                4 => ("Mul", &[&x, pick(rng, &["late", &any])], &[&y], ""),
                5 => ("Identity", &[&x], &[&y], ""),
                6 => ("RNN", &[&x, "r", "r"], &["", &y], &hidden_size),
                _ => ("Add", &[&x, &any], &[&y], ""),
            };
        scenario = scenario.op(op_type, inputs, outputs, &format!("name = \"op{layer}\"\n{more}"));
    }
    Model {
        scenario: scenario.outputs(&[
            &format!("h{count}"),
            "h2",
            pick(rng, &["turned", "late", "h3"]),
        ]),
        weights: shapes
            .iter()
            .map(|(name, shape)| (name.to_string(), random_array(rng, shape)))
            .collect(),
        ops: (1..=count).map(|layer| format!("op{layer}")).collect(),
    }
}

/// It also gives the number of micro-batches over all replicas, if they have an axis.
fn random_schedule(
    rng: &mut Pcg64,
    mut simulation: Simulation,
    ops: &[String],
) -> (Simulation, Option<usize>) {
    let ipus = rng.random_range(1..5);
    let pipeline = pick(rng, &[None, Some(1), Some(2), Some(9)]);
    let replicas = pick(rng, &[None, None, Some(2), Some(3), Some(5)]);
    let span = pick(rng, &[1, 1, 1, 2, 3]);
    if span > 1 {
        simulation = simulation.tensor_parallel(span);
    }
    simulation = simulation
        .tiles(pick(rng, &[1, 3, 8]))
        .ipus(span * ipus * replicas.unwrap_or(1))
        .recompute(rng.random());
    if let Some(micro_batches) = pipeline {
        simulation = simulation.pipeline(micro_batches);
    }
    if let Some(replicas) = replicas {
        simulation = simulation.replicas(replicas);
    }
    let placed = pick(rng, &[0.0, 0.3, 1.0]);
    for op in ops {
        if rng.random_bool(placed) {
            simulation = simulation.place(op, &format!("ipu:{}", span * rng.random_range(0..ipus)));
        }
    }
    let count = pipeline.unwrap_or(1) * replicas.unwrap_or(1);
    (simulation.shard(rng.random()), pipeline.or(replicas).map(|_| count))
}

fn floats(array: &Array) -> Vec<f32> {
    array.to_vec().unwrap()
}

fn assert_close(got: &[f32], want: &[f32], case: &str) {
    let is_close = got.len() == want.len()
        && got.iter().zip(want).all(|(a, b)| (a - b).abs() <= 1e-4 * (1.0 + b.abs()));
    assert!(is_close, "{case}: {got:?} is not {want:?}");
}

#[test]
fn a_training_step_is_the_same_under_every_schedule() {
    for seed in 0..150 {
        let rng = &mut seeded(seed);
        let Model { scenario, weights, ops } = random_model(rng, WIDTH);
        let model =
            weights.iter().fold(scenario.load().grad("h0"), |simulation, (name, values)| {
                simulation.input(name, values.clone())
            });
        let (deployed, axis) = random_schedule(rng, model.clone(), &ops);
        let count = axis.unwrap_or(1);
        let shape = [axis.as_slice(), &[1, ROWS, WIDTH]].concat();
        let inputs = ["h0", "late"].map(|name| (name, random_array(rng, &shape)));
        let deployed = inputs
            .iter()
            .fold(deployed, |simulation, (name, values)| simulation.input(name, values.clone()));
        let deployed = deployed.grad("a").train("sgd").learning_rate(RATE.into());
        let run = deployed.run().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(deployed.cost().unwrap() == *run.profile(), "seed {seed}: cost-only differs");

        let plain =
            weights.iter().fold(model.tiles(1), |simulation, (name, _)| simulation.grad(name));
        let alone = |batch: usize| {
            let own = |all: &Array| {
                Array::new(&[1, ROWS, WIDTH], &floats(all)[batch * ROWS * WIDTH..][..ROWS * WIDTH])
                    .unwrap()
            };
            inputs
                .iter()
                .fold(plain.clone(), |simulation, (name, all)| simulation.input(name, own(all)))
                .run()
                .unwrap()
        };
        let runs: Vec<_> = (0..count).map(alone).collect();
        let all = |name: &str| {
            runs.iter().flat_map(|run| floats(run.output(name).unwrap())).collect::<Vec<_>>()
        };
        let mean = |name: &str| {
            let all = all(&format!("grad:{name}"));
            let len = all.len() / count;
            (0..len)
                .map(|at| all[at..].iter().step_by(len).sum::<f32>() / count as f32)
                .collect::<Vec<_>>()
        };
        for (name, got) in run.outputs() {
            let want = match name
                .strip_prefix("new:")
                .and_then(|name| weights.iter().find(|(weight, _)| weight == name))
            {
                Some((name, old)) => {
                    floats(old).iter().zip(mean(name)).map(|(w, g)| w - RATE * g).collect()
                }
                None if name == "grad:a" => mean("a"),
                None => all(name),
            };
            assert_close(&floats(got), &want, &format!("seed {seed}, {name}"));
        }
    }
}

/// Settings that change no value, each on a coin's toss.
fn random_savings(rng: &mut Pcg64, mut simulation: Simulation, ops: &[String]) -> Simulation {
    for kind in ["weights", "optimizer", "state"] {
        if rng.random_bool(0.4) {
            simulation = simulation.offload(kind);
        }
    }
    if rng.random_bool(0.3) {
        simulation = simulation.recompute(true).checkpoint(&ops[0]);
    }
    if rng.random_bool(0.3) {
        simulation = simulation.memory_share(0.002);
    }
    let replicas = pick(rng, &[1, 2, 4]);
    let span = pick(rng, &[1, 1, 2]);
    if span > 1 {
        simulation = simulation.tensor_parallel(span);
    } else if rng.random() {
        simulation = simulation.io_tiles(2);
    }
    simulation
        .tiles(pick(rng, &[3, 8]))
        .ipus(replicas * span * rng.random_range(1..4))
        .replicas(replicas)
        .pipeline(4 / replicas)
        .shard_optimizer(replicas > 1 && rng.random())
}

/// The widths are those from which weights are offloaded, and from which their state is shared out.
#[test]
fn several_steps_with_state_are_the_same_under_every_mix_of_options() {
    for seed in 0..60 * rounds() {
        let rng = &mut seeded(seed);
        let width = pick(rng, &[8, 32, 32, 91]);
        let Model { scenario, weights, ops } = random_model(rng, width);
        let scenario = scenario.input("sum", DType::F32, &[1, ROWS, width]).op(
            "Add",
            &["sum", "h2"],
            &["next"],
            "",
        );
        let mut model = scenario.load().output("next").output(&format!("h{}", ops.len()));
        for (name, values) in &weights {
            let small: Vec<_> = floats(values).iter().map(|x| x * 8.0 / width as f32).collect();
            model = model.input(name, Array::new(values.shape(), &small).unwrap());
        }
        let model = model
            .input("h0", random_array(rng, &[8, 1, ROWS, width]))
            .input("late", random_array(rng, &[8, 1, ROWS, width]))
            .state("sum", "next")
            .iterations(2)
            .train(pick(rng, &["momentum", "momentum", "adamw", "lamb"]))
            .learning_rate(0.002)
            .weight_decay(0.1);
        let deployed = random_savings(rng, model.clone(), &ops);
        let run = deployed.run().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(deployed.cost().unwrap() == *run.profile(), "seed {seed}: cost-only differs");
        let plain = model.tiles(1).pipeline(4).run().unwrap();
        assert_eq!(run.outputs().count(), plain.outputs().count(), "seed {seed}");
        for (name, want) in plain.outputs() {
            let got = run.output(name).unwrap();
            assert_close(&floats(got), &floats(want), &format!("seed {seed}, {name}"));
        }
    }
}

/// Each simulation is loaded anew, so that none can take its costs from another's.
#[test]
fn a_model_costs_the_same_on_every_ipu() {
    for seed in 0..20 {
        let rng = &mut seeded(seed);
        let Model { scenario, .. } = random_model(rng, 32);
        let tiles = pick(rng, &[7, 16, 61, 128]);
        let span = pick(rng, &[1, 2]);
        let on = |ipu: usize| {
            let model = scenario.load().tiles(tiles).ipus(6).tensor_parallel(span).train("sgd");
            let profile = model.place("*", &format!("ipu:{ipu}")).cost().unwrap();
            (profile.totals, profile.tiles.bytes_sent[ipu * tiles..][..span * tiles].to_vec())
        };
        assert_eq!(on(0), on(4), "seed {seed}");
        if span == 1 && tiles.is_multiple_of(2) {
            assert_eq!(on(0), on(3), "seed {seed}");
        }
    }
}

fn layers() -> Simulation {
    Simulation::load("examples/layers.toml").unwrap()
}

const ACTIVATION_BYTES: u64 = 64 * 512 * 4;
const WEIGHT_BYTES: u64 = 8 * 512 * 512 * 4;

#[test]
fn adams_first_step_moves_each_weight_by_the_rate() {
    let model = layers()
        .dim("width", 8)
        .dim("batch", 2)
        .tiles(4)
        .input("w7", random_array(&mut seeded(1), &[8, 8]));
    let run =
        model.output("y").output("w7").grad("w7").train("Adam").learning_rate(0.5).run().unwrap();
    let [old, gradient, new] =
        ["w7", "grad:w7", "new:w7"].map(|name| floats(run.output(name).unwrap()));
    let want: Vec<_> =
        old.iter().zip(gradient).map(|(w, g)| w - 0.5 * g / (g.abs() + 1e-8)).collect();
    assert_close(&new, &want, "new:w7");
}

#[test]
fn a_pipeline_sends_each_activation_once_and_overlaps_its_stages() {
    for batches in [1, 2, 50] {
        let profile = layers().ipus(4).pipeline(batches).cost().unwrap();
        assert_eq!(profile.totals.bytes_between_ipus, 3 * batches as u64 * ACTIVATION_BYTES);
        assert_eq!(profile.host.bytes_in, batches as u64 * ACTIVATION_BYTES);
        let slowest = profile.schedule.stages.iter().map(|stage| stage.cycles).max().unwrap();
        let rounds = batches as u64 + 3;
        let copies = profile.op("pipeline/copies").unwrap().counts.cycles;
        let computing = profile.schedule.elapsed_cycles - copies;
        assert!(
            computing <= rounds * slowest && 10 * computing >= 9 * rounds * slowest,
            "{batches}"
        );
    }
}

#[test]
fn a_ring_sends_each_piece_twice_round() {
    for replicas in [2, 4, 16] {
        let profile = layers().train("sgd").replicas(replicas).cost().unwrap();
        assert_eq!(profile.totals.bytes_between_ipus, 2 * (replicas as u64 - 1) * WEIGHT_BYTES);
        assert_eq!(profile.tiles.bytes_sent.iter().sum::<u64>(), profile.totals.bytes_sent);
    }
}

#[test]
fn stashes_and_state_take_memory_and_recomputing_saves_it() {
    let total = |simulation: Simulation| simulation.cost().unwrap().memory.total_bytes;
    assert!(total(layers().train("adam")) >= total(layers().train("sgd")) + 2 * WEIGHT_BYTES);

    let first_stage = |batches: usize, recomputes: bool| {
        let step =
            layers().dim("batch", 4096).dim("width", 64).train("sgd").ipus(2).pipeline(batches);
        step.recompute(recomputes).cost().unwrap().schedule.stages[0].max_tile_bytes
    };
    assert!(
        first_stage(1, false) < first_stage(3, false)
            && first_stage(3, true) < first_stage(3, false)
    );
    assert_eq!(first_stage(3, false), first_stage(300, false));
}

#[test]
fn a_cut_that_fits_wins_over_a_faster_one() {
    // The two large weights would share the faster cut's first stage.
    let mut scenario =
        Scenario::default().input("h0", DType::F32, &[1, 512]).input("x", DType::F32, &[30_000]);
    for (x, w, y) in [("h0", "w0", "h1"), ("h1", "w1", "h2")] {
        scenario = scenario.weight(w, DType::F32, &[512, 512]).op("MatMul", &[x, w], &[y], "");
    }
    let scenario = scenario.op("Sin", &["x"], &["s"], "").op("Sin", &["s"], &["y"], "");
    let profile = scenario.load().tiles(3).ipus(2).shard(true).cost().unwrap();
    assert!(profile.memory.fits && profile.ops[0].tiles != profile.ops[1].tiles);
}

#[test]
fn more_ipus_never_cost_more_than_one() {
    let [one, four]: [Profile; 2] = [1, 4].map(|ipus| layers().ipus(ipus).cost().unwrap());
    assert!(four.totals.cycles <= one.totals.cycles && four.totals.bytes_between_ipus == 0);
}

#[test]
fn mistakes_in_a_deployment_are_named() {
    let x = Array::new(&[64, 512], &[0f32; 64 * 512]).unwrap();
    let folder = Folder::new();
    let model = std::fs::canonicalize("examples/layers.toml").unwrap();
    let file = folder.write("s.toml", format!("model = {model:?}\ntrain = \"lion\"\n"));
    let cases = [
        (layers().pipeline(0), "at least 1 micro-batch"),
        (layers().ipus(4).replicas(3), "3 replicas cannot have equal parts of 4 IPUs"),
        (layers().replicas(2).place("*", "ipu:1"), "places count within one replica"),
        (layers().learning_rate(0.1), "--learning-rate is for training"),
        (layers().recompute(true), "--recompute is for training"),
        (layers().train("sgd").freeze("v*"), "`v*` matches no weight"),
        (layers().train("sgd").freeze("*"), "no weight to train"),
        (layers().train("sgd").learning_rate(f64::NAN), "from 0 up"),
        (layers().pipeline(2).input("x", x), "a new first axis of 2"),
        (layers().ipus(2).pipeline(2).place("Tanh", "tiles:0..100"), "lies on several IPUs"),
        (layers().train("lion"), "there is no optimiser `lion`"),
        (layers().samples(0), "a whole number from 1"),
    ];
    assert!(
        Simulation::load(file)
            .unwrap_err()
            .to_string()
            .contains("s.toml:2: `train`: there is no optimiser")
    );
    for (simulation, cause) in cases {
        let error = simulation.cost().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_scenario_gives_values_for_each_micro_batch() {
    let text = "pipeline = 2\n[inputs.x]\ndtype = 'f32'\nshape = [1]\nvalues = [[1], [2]]\n\
                [[ops]]\ntype = 'Neg'\ninputs = ['x']\noutputs = ['y']";
    let run = Simulation::load(Folder::new().write("s.toml", text)).unwrap().run().unwrap();
    assert_eq!(run.output("y").unwrap(), &Array::new(&[2, 1], &[-1f32, -2.0]).unwrap());
}

#[test]
fn training_says_when_a_products_weight_is_a_constant() {
    let model =
        (Scenario::default().input("x", DType::F32, &[4, 64]).weight("b", DType::F32, &[64]))
            .op("ConstantOfShape", &[], &["w"], "shape = [64, 64]\nvalue = 0.5")
            .op("Add", &["x", "b"], &["s"], "")
            .op("MatMul", &["s", "w"], &["y"], "");
    let notes = model.load().tiles(4).train("sgd").cost().unwrap().notes;
    assert!(
        notes
            .iter()
            .any(|note| note.contains("such as `w`; to train one, name it with --trainable")),
        "{notes:?}"
    );
}

#[test]
fn a_layout_for_every_tensor_changes_no_pipelines_training() {
    let layers = Simulation::load("examples/layers.toml").unwrap().dim("width", 8).dim("batch", 2);
    for (ipus, replicas) in [(1, 1), (3, 1), (4, 2)] {
        let step = layers.clone().tiles(4).ipus(ipus).replicas(replicas).pipeline(5).train("adam");
        let runs =
            [step.clone(), step.layout("*", "linear@1".parse().unwrap())].map(|step| step.run());
        let [plain, moved] = runs.map(Result::unwrap);
        for ((name, want), (_, got)) in plain.outputs().zip(moved.outputs()) {
            let [want, got] = [want, got].map(|array| array.to_vec::<f32>().unwrap());
            assert!(want.iter().zip(got).all(|(a, b)| (a - b).abs() < 1e-4), "{name} on {ipus}");
        }
    }
}
