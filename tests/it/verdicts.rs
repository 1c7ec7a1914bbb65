//! Settings are honoured, and rankings, gates and counts of IPUs are ones that a user can act on.

use ipusim::DType::{F16, F32};
use ipusim::{Gate, Objective, Profile, Simulation, Sweep};

use crate::command::ipusim;
use crate::common::{Folder, Scenario};

/// Dense layers, in which `hints` gives the attributes of each product.
fn layers(count: usize, [batch, width]: [usize; 2], hints: impl Fn(usize) -> String) -> Scenario {
    let mut scenario = Scenario::default().input("h0", F32, &[batch, width]);
    for layer in 0..count {
        scenario = scenario.weight(&format!("w{layer}"), F32, &[width, width]);
    }
    for layer in 0..count {
        let inputs = [&*format!("h{layer}"), &format!("w{layer}")];
        let attributes = format!("name = 'layer{layer}'\n{}", hints(layer));
        scenario = scenario.op("MatMul", &inputs, &[&format!("h{}", layer + 1)], &attributes);
    }
    scenario
}

fn plain(count: usize) -> Scenario {
    layers(count, [64, 128], |_| String::new())
}

fn first_tiles(profile: &Profile) -> Vec<usize> {
    profile.ops.iter().filter(|op| op.op_type == "MatMul").map(|op| op.tiles[0]).collect()
}

fn has_note(profile: &Profile, phrase: &str) -> bool {
    profile.notes.iter().any(|note| note.contains(phrase))
}

#[test]
fn the_gate_fails_when_a_sample_takes_longer_or_streams_more() {
    let machine = || plain(4).load().tiles(4).ipus(4);
    let streamed = plain(4).text().replace("weight = true", "");
    let streamed = Simulation::from_scenario("streamed", &streamed).unwrap().tiles(4).ipus(4);
    for (before, after, figure) in [
        (machine().replicas(4), machine().replicas(1), "wall_cycles"),
        (machine().pipeline(16), machine().pipeline(4), "wall_cycles"),
        (machine(), streamed, "host_bytes"),
    ] {
        let folder = Folder::new();
        let gate = Gate::new().baseline(folder.path("case.baseline.json"));
        gate.clone().update(true).check(&before).unwrap().assert_passed();
        let verdict = gate.check(&after).unwrap();
        let is_worse = |line: &str| line.contains(figure) && line.contains("worse");
        assert!(!verdict.passed() && verdict.to_string().lines().any(is_worse), "{verdict}");
    }
}

#[test]
fn no_command_writes_over_a_budget_or_a_baseline() {
    let folder = Folder::new();
    folder.write("s.toml", plain(1).text());
    folder.write("mine.toml", "model = 's.toml'\n[budget]\ncycles = 10\n");
    ipusim(&folder, "tune s.toml --tiles 2 --evaluations 2 --out mine.toml", 0);
    assert!(
        ipusim(&folder, "check mine.toml --level budgets", 1).stdout.contains("its ceiling is 10.")
    );

    ipusim(&folder, "check s.toml --update", 0);
    assert!(ipusim(&folder, "run s.toml --trace s.baseline.json", 2).stderr.contains("a baseline"));
    ipusim(&folder, "check s.toml", 0);
}

#[test]
fn models_are_ranked_by_their_samples_or_not_at_all() {
    let best = |shapes: [(&str, [usize; 2]); 2]| {
        let model = |(name, shape): (&str, [usize; 2])| {
            Scenario::default()
                .input(name, F32, &shape)
                .op("Tanh", &[name], &["y"], "")
                .load()
                .tiles(4)
        };
        let comparison = Sweep::new(shapes.map(model)).cost().unwrap();
        comparison.best().map(|(_, best)| best.inputs[0].name.clone())
    };
    assert_eq!(best([("few", [2, 64]), ("many", [64, 64])]).as_deref(), Some("many"));
    assert_eq!(best([("short", [8, 16]), ("long", [8, 64])]), None);
}

#[test]
fn the_vendors_algorithms_are_the_defaults_and_can_bound_a_search() {
    let scenario = (Scenario::default().input("x", F32, &[8, 64]).weight("w", F32, &[64, 64]))
        .op("MatMul", &["x", "w"], &["p"], "")
        .op("ReduceMedian", &["p"], &["y", "i"], "axes = [1]");
    let simulation = scenario.load().tiles(8).grad("x");
    let algorithms = |profile: &Profile| {
        let chosen = profile.ops.iter().filter_map(|op| op.algorithm.clone());
        chosen.collect::<Vec<_>>()
    };
    assert_eq!(algorithms(&simulation.cost().unwrap()), ["bitonic", "loop"]);
    let tuned =
        |vendor| simulation.clone().vendor(vendor).tune(Objective::Cycles, Some(40)).unwrap().after;
    assert_eq!(algorithms(&tuned(false)), ["merge", "parallel"]);
    let vendors = tuned(true);
    assert_eq!(algorithms(&vendors), ["bitonic", "loop"]);
    assert!(vendors.settings.plans.values().all(|plan| !plan.contains("resident")));
}

#[test]
fn a_product_costs_the_same_under_any_name() {
    let cycles = |op_type: &str, attributes: &str, is_weight: bool| {
        let scenario = Scenario::default().input("x", F16, &[4, 1024]);
        let declare = if is_weight { Scenario::weight } else { Scenario::input };
        let scenario =
            declare(scenario, "w", F16, &[1024, 1024]).op(op_type, &["x", "w"], &["y"], attributes);
        scenario.load().tiles(64).cost().unwrap().totals.cycles
    };
    let others = [
        cycles("MatMul", "", false),
        cycles("Gemm", "", true),
        cycles("Einsum", "equation = 'ik,kj->ij'", true),
    ];
    assert_eq!(others, [cycles("MatMul", "", true); 3]);
}

#[test]
fn a_product_pays_for_its_passes_its_transposes_and_the_operand_that_it_holds() {
    let planned = |plan: &str| {
        layers(1, [4, 512], |_| String::new()).load().tiles(4).plan("MatMul", plan).cost().unwrap()
    };
    let code = |plan: &str| planned(plan).memory.by_kind.exchange_code;
    assert!(code("columns:4,passes:16") > 2 * code("columns:4"));
    assert_eq!(planned("columns:4").totals, planned("columns:4,hold:left").totals);
    assert!(planned("columns:4,hold:right").totals.cycles > planned("columns:4").totals.cycles);

    let peak = |attributes: &str| {
        let scenario = Scenario::default().input("x", F32, &[8, 128]).weight("w", F32, &[128, 128]);
        let gemm = scenario.op("Gemm", &["x", "w"], &["y"], attributes).load().tiles(1);
        gemm.layout("w", "linear".parse().unwrap()).cost().unwrap().memory.max_tile_bytes
    };
    assert!(peak("transB = 1") >= peak("") + 128 * 128 * 4);
}

#[test]
fn a_pipeline_is_cut_around_a_partial_place() {
    let profile =
        plain(4).load().tiles(4).ipus(2).pipeline(8).place("layer3", "ipu:1").cost().unwrap();
    assert_eq!(first_tiles(&profile), [0, 0, 4, 4]);
}

#[test]
fn more_ipus_never_slow_a_pipeline() {
    let on = |ipus: usize| plain(6).load().tiles(4).ipus(ipus).pipeline(8).cost().unwrap();
    let [fewer, more] = [3, 4].map(on);
    assert!(more.schedule.elapsed_cycles <= fewer.schedule.elapsed_cycles);
    assert!(has_note(&more, "uses 3 of its 4 IPUs"), "{:?}", more.notes);
}

#[test]
fn ops_are_spread_only_when_that_is_faster_or_needed() {
    let small = layers(4, [8, 32], |_| String::new()).load().tiles(16).ipus(2);
    assert_eq!(
        small.layout("h0", "rows:1".parse().unwrap()).cost().unwrap().totals.bytes_between_ipus,
        0
    );
    let large =
        Scenario::default().input("x", F32, &[8192, 8192]).op("Transpose", &["x"], &["t"], "");
    let large = large.op("Add", &["x", "t"], &["y"], "").load().tiles(640);
    assert!(!large.cost().unwrap().memory.fits);
    let spread = large.ipus(4).cost().unwrap();
    assert!(spread.memory.fits && has_note(&spread, "does not fit on one"), "{:?}", spread.notes);
}

#[test]
fn poparts_attributes_steer_their_ops() {
    let hinted = |hint: &'static str| {
        layers(1, [64, 512], move |_| hint.to_owned()).load().tiles(4).precision("f16")
    };
    let totals = |simulation: Simulation| simulation.cost().unwrap().totals;
    for (hint, same) in [
        ("__available_memory = 0.05", hinted("").memory_share(0.05)),
        ("__partials_type = 'HALF'", hinted("").partials("f16")),
    ] {
        assert_eq!(totals(hinted(hint)), totals(same), "{hint}");
        assert_ne!(totals(hinted(hint)), totals(hinted("")), "{hint}");
    }
    assert!(
        hinted("__partials_type = 'FP8'")
            .cost()
            .unwrap_err()
            .to_string()
            .contains("`FLOAT` or `HALF`")
    );

    let staged = layers(4, [8, 32], |layer| format!("__pipeline_stage = {}", layer / 3))
        .load()
        .tiles(4)
        .ipus(2);
    assert_eq!(first_tiles(&staged.pipeline(4).cost().unwrap()), [0, 0, 0, 4]);
    let shared = layers(3, [8, 32], |layer| {
        format!("__pipeline_stage = {layer}\n__ipu_number = {}", layer / 2)
    });
    let shared = shared.load().tiles(4).ipus(2).pipeline(2);
    assert!(has_note(
        shared.run().unwrap().profile(),
        "its 3 stages need at least 3 micro-batches"
    ));
}

#[test]
fn a_dimension_follows_from_its_parts() {
    let text = "inputs.a = { dtype = 'f32', shape = ['past'] }\ninputs.b = { dtype = 'f32', shape = ['new tokens'] }\n\
        inputs.m = { dtype = 'f32', shape = ['past + new tokens'] }\n[[ops]]\ntype = 'Neg'\ninputs = ['m']\noutputs = ['y']";
    let unbound = Simulation::from_scenario("dims", text).unwrap();
    let refusal = unbound.cost().unwrap_err().to_string();
    assert!(refusal.contains("with --dim past=N --dim 'new tokens=N', or"), "{refusal}");
    let bound = unbound.dim("past", 7).dim("new tokens", 2);
    assert_eq!(bound.run().unwrap().output("y").unwrap().shape(), [9]);
    let refusal = bound.dim("past + new tokens", 8).cost().unwrap_err().to_string();
    assert!(refusal.contains("is 9, and not 8"), "{refusal}");
}

#[test]
fn a_fit_says_how_many_ipus_to_take_and_when_it_is_close() {
    let fit = layers(6, [8, 512], |_| String::new()).load().tiles(4).fewest_ipus().unwrap();
    assert_eq!((fit.value, fit.reserved_ipus), (Some(3), Some(4)));
    let relu = |len: usize| {
        Scenario::default().input("x", F32, &[len]).op("Relu", &["x"], &["y"], "").load().tiles(1)
    };
    let is_close = |len| has_note(&relu(len).cost().unwrap(), "may not fit");
    assert_eq!([100_000, 155_000, 170_000].map(is_close), [false, true, false]);
}
