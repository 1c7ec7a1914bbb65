//! Losses, running statistics, and which tensors a step changes.

use ipusim::DType::F32;
use ipusim::{Array, Run, Simulation};

use crate::common::Scenario;
use crate::onnx::{Message, floats, graph, load, model, node, run, values};

#[track_caller]
fn assert_near(run: &Run, name: &str, want: &[f32]) {
    let got = values(run, name);
    let is_near =
        got.len() == want.len() && got.iter().zip(want).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(is_near, "`{name}` is {got:?}, not {want:?}");
}

fn step(scenario: &Scenario) -> Simulation {
    scenario.load().tiles(3).train("sgd").learning_rate(1.0)
}

/// Two samples with the scores `[0, ln 3]`, whose chances are a quarter and three quarters.
fn classifier(last: &str) -> Simulation {
    let scenario = Scenario::default().input("x", F32, &[2, 1]).weight("w", F32, &[1, 2]);
    let scenario = scenario.op("MatMul", &["x", "w"], &["p"], "").op(last, &["p"], &["y"], "");
    step(&scenario)
        .input("x", floats(&[2, 1], &[1.0; 2]))
        .input("w", floats(&[1, 2], &[0.0, 3f32.ln()]))
}

#[test]
fn a_softmax_or_its_logits_train_on_cross_entropy() {
    for simulation in [classifier("Softmax"), classifier("Identity").loss("cross-entropy")] {
        let with = |labels: [i64; 2]| {
            simulation.clone().input("label:y", Array::new(&[2], &labels).unwrap())
        };
        let run = run(&with([0, 1]));
        assert_near(&run, "loss:y", &[-(0.25f32.ln() + 0.75f32.ln()) / 2.0]);
        assert_near(&run, "new:w", &[0.25, 3f32.ln() - 0.25]);
        assert!(with([0, -1]).run().unwrap_err().to_string().contains("`label:y` holds -1"));
    }
}

#[test]
fn a_softmax_in_pieces_trains_on_cross_entropy() {
    // Under `--fuse`, the Neg and the Exp become one op. Abs hides the exponents.
    for (first, second, sign) in
        [("Identity", "Exp", 1.0), ("Neg", "Exp", -1.0), ("Exp", "Abs", 1.0)]
    {
        for fuse in [false, true] {
            let scenario = Scenario::default()
                .input("x", F32, &[2, 1])
                .weight("w", F32, &[1, 2])
                .op("MatMul", &["x", "w"], &["p"], "")
                .op(first, &["p"], &["q"], "")
                .op(second, &["q"], &["e"], "")
                .op("ReduceSum", &["e"], &["sum"], "axes = [1]")
                .op("Div", &["e", "sum"], &["y"], "");
            let run = run(&step(&scenario)
                .fuse(fuse)
                .input("x", floats(&[2, 1], &[1.0; 2]))
                .input("w", floats(&[1, 2], &[0.0, sign * 3f32.ln()]))
                .input("label:y", Array::new(&[2], &[0i64, 1]).unwrap()));
            assert_near(&run, "loss:y", &[-(0.25f32.ln() + 0.75f32.ln()) / 2.0]);
            assert_near(&run, "new:w", &[sign * 0.25, sign * (3f32.ln() - 0.25)]);
        }
    }
}

#[test]
fn a_given_gradient_or_loss_replaces_the_default() {
    let seeded =
        run(&classifier("Softmax").input("grad:y", floats(&[2, 2], &[1.0, 0.0, 0.0, 0.0])));
    assert_near(&seeded, "new:w", &[-0.1875, 3f32.ln() + 0.1875]);
    assert!(seeded.output("loss:y").is_err());

    let squared = run(&classifier("Identity")
        .loss("mse")
        .input("label:y", floats(&[2, 2], &[1.0, 3f32.ln(), 1.0, 3f32.ln()])));
    assert_near(&squared, "loss:y", &[0.5]);
    assert_near(&squared, "new:w", &[1.0, 3f32.ln()]);
}

fn norm(scenario: Scenario, statistics: [&str; 2], ends: [&str; 2]) -> Scenario {
    let inputs = [ends[0], "scale", "bias", statistics[0], statistics[1]];
    scenario.op("BatchNormalization", &inputs, &[ends[1]], "training_mode = 1\nmomentum = 0.5")
}

fn with_weights(build: impl Fn(Scenario) -> Scenario) -> Simulation {
    let weights = [("scale", 2.0), ("bias", 3.0), ("mean", 0.0), ("var", 1.0)];
    let mut scenario = Scenario::default().input("x", F32, &[2, 1]);
    for (name, _) in weights {
        scenario = scenario.weight(name, F32, &[1]);
    }
    weights.into_iter().fold(step(&build(scenario)), |step, (name, value)| {
        step.input(name, floats(&[1], &[value]))
    })
}

#[test]
fn running_statistics_follow_each_micro_batch_and_are_averaged_over_replicas() {
    let simulation = with_weights(|scenario| norm(scenario, ["mean", "var"], ["x", "y"]));
    let simulation = simulation.input("x", floats(&[2, 2, 1], &[1.0, 5.0, 4.0, 6.0]));
    for recomputes in [false, true] {
        let in_turn = run(&simulation.clone().pipeline(2).recompute(recomputes));
        assert_near(&in_turn, "new:mean", &[3.25]);
        assert_near(&in_turn, "new:var", &[1.75]);
    }
    let side_by_side = run(&simulation.clone().replicas(2));
    assert_near(&side_by_side, "new:mean", &[2.0]);
    assert_near(&side_by_side, "new:var", &[1.75]);
    assert!(run(&simulation.replicas(2).freeze("mean")).output("new:mean").is_err());
}

#[test]
fn statistics_that_were_saved_as_one_part_when_they_move() {
    let simulation = with_weights(|scenario| {
        let scenario = scenario.op("Identity", &["mean"], &["mean2"], "").op(
            "Identity",
            &["var"],
            &["var2"],
            "",
        );
        norm(norm(scenario, ["mean", "var"], ["x", "h"]), ["mean2", "var2"], ["h", "y"])
    });
    let run = run(&simulation.input("x", floats(&[2, 1], &[0.0, 2.0])));
    assert_near(&run, "new:mean", &[0.5]);
    assert_near(&run, "new:mean2", &[1.5]);
}

#[test]
fn scalars_and_constants_are_named_when_left_and_trained_when_asked() {
    let scenario =
        (Scenario::default().input("x", F32, &[2]).weight("w", F32, &[2]).weight("t", F32, &[]))
            .op("Constant", &[], &["c"], "value_floats = [1.0, 2.0]")
            .op("Mul", &["x", "w"], &["p"], "")
            .op("Mul", &["p", "t"], &["q"], "")
            .op("Add", &["q", "c"], &["y"], "");
    let simulation =
        step(&scenario).input("x", floats(&[2], &[1.0, 2.0])).input("w", floats(&[2], &[1.0; 2]));
    let simulation = simulation.input("t", floats(&[], &[4.0]));
    let notes = simulation.cost().unwrap().notes;
    assert!(matches!(&notes[..], [note] if note.contains("(2 in all), such as `c`")), "{notes:?}");
    let run = run(&simulation.trainable("t").trainable("c"));
    assert_near(&run, "new:t", &[1.0]);
    assert_near(&run, "new:c", &[0.0, 1.0]);
    assert!(run.profile().notes.is_empty());
}

#[test]
fn the_exporters_marks_decide_what_is_trained() {
    let weight =
        |name: &str| Message::default().number(2, 1).field(8, name).field(9, 1f32.to_le_bytes());
    let mark = |name: &str, kind: &str| {
        let entry = Message::default().field(1, "pkg.torch.export.graph_signature.InputSpec.kind");
        Message::default().field(1, name).field(4, entry.field(2, kind))
    };
    let product = graph("", [node("p = Mul x gain"), node("y = Mul p mask")], "y")
        .each(5, [weight("gain"), weight("mask").number(1, 1)])
        .each(13, [mark("gain", "PARAMETER"), mark("mask", "BUFFER")]);
    let run = run(&load(model("x", product)).input("x", floats(&[1], &[2.0])).train("sgd"));
    assert!(run.outputs().map(|(name, _)| name).eq(["y", "new:gain"]));
}
