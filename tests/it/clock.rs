//! One clock for each IPU and for the host's link, and what is read from those.

use ipusim::DType::F32;
use ipusim::profile::Phase;
use ipusim::{Profile, Simulation};

use crate::common::Scenario;

fn two_ops(second_reads: &str) -> Profile {
    let model = Scenario::default().input("a", F32, &[4096]).input("b", F32, &[4096]);
    let model = model.op("Tanh", &["a"], &["y"], "name = 'first'");
    let model = model.op("Tanh", &[second_reads], &["z"], "name = 'second'");
    model.load().tiles(4).ipus(2).place("first", "ipu:0").place("second", "ipu:1").cost().unwrap()
}

#[test]
fn ipus_overlap_until_an_exchange_joins_them() {
    let apart = two_ops("b");
    assert_eq!(2 * apart.schedule.elapsed_cycles, apart.totals.cycles);
    let joined = two_ops("y");
    assert_eq!(joined.schedule.elapsed_cycles, joined.totals.cycles);
}

fn relu() -> Simulation {
    Scenario::default().input("x", F32, &[64, 65536]).op("Relu", &["x"], &["y"], "").load()
}

#[test]
fn the_rate_counts_the_hosts_transfers() {
    let Profile { schedule, host, target, .. } = relu().cost().unwrap();
    assert_eq!(schedule.wall_cycles, schedule.elapsed_cycles + host.cycles);
    assert_eq!(schedule.samples, 64);
    let rate = 64.0 * target.clock_hz as f64 / schedule.wall_cycles as f64;
    assert!((schedule.samples_per_second / rate - 1.0).abs() < 1e-9);
}

#[test]
fn four_replicas_share_a_link_to_the_host() {
    let rate = |replicas| relu().replicas(replicas).cost().unwrap().schedule.samples_per_second;
    assert!(rate(4) < 2.5 * rate(1));
    assert!((rate(16) / rate(4) - 4.0).abs() < 1e-6);
}

#[test]
fn a_recurrent_layer_says_which_axis_holds_the_samples() {
    let model = Scenario::default().input("x", F32, &[20, 6, 4]);
    let model = model.weight("w", F32, &[1, 16, 4]).weight("r", F32, &[1, 16, 4]);
    let lstm = model.op("LSTM", &["x", "w", "r"], &["y"], "hidden_size = 4").load().tiles(4);
    assert_eq!(lstm.cost().unwrap().schedule.samples, 6);
}

#[test]
fn a_phase_does_not_follow_from_a_name() {
    let model = Scenario::default().input("x", F32, &[8, 8]).weight("w", F32, &[8, 8]);
    let model = model.op("MatMul", &["x", "w"], &["p"], "name = 'sobel/grad'");
    let model = model.op("Tanh", &["p"], &["y"], "name = 'w/update'");
    let profile = model.load().tiles(4).train("sgd").cost().unwrap();
    let phases: Vec<_> = profile.ops.iter().map(|op| op.phase).collect();
    assert_eq!(
        phases,
        [Phase::Forward, Phase::Forward, Phase::Backward, Phase::Backward, Phase::Update]
    );
}

#[test]
fn an_all_reduce_is_not_the_first_stages_alone() {
    let layers = Simulation::load("examples/layers.toml").unwrap().tiles(8).dim("width", 64);
    let first_stage = |replicas: usize| {
        let step = layers.clone().ipus(2 * replicas).replicas(replicas).pipeline(4).train("sgd");
        step.cost().unwrap().schedule.stages[0].cycles
    };
    assert_eq!(first_stage(2), first_stage(1));
}

#[test]
fn one_ipu_streams_while_another_works() {
    let model = Scenario::default().input("x", F32, &[512, 256]).input("z", F32, &[4096]);
    let model = model.op("Relu", &["x"], &["y"], "").op("Sin", &["z"], &["u"], "").load();
    let both = model.tiles(16).ipus(2).place("Relu", "ipu:0").place("Sin", "ipu:1");
    let wall = |simulation: Simulation| simulation.cost().unwrap().schedule.wall_cycles;
    let alone = ["y", "u"].map(|output| wall(both.clone().output(output)));
    assert!(wall(both) < alone[0].max(alone[1]) + alone[0].min(alone[1]) / 2);
}
