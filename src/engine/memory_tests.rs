//! Programs of every kind, put through the checker of memory.

use super::Host;
use super::memory_checker::check;
use crate::program::ProgramBuilder;
use crate::simulation::Simulation;
use crate::tensor::{Array, DType, TileId};
use crate::tiles::Target;

fn check_simulation(simulation: &Simulation, case: &str) -> f64 {
    check(&simulation.prepare().unwrap().lower(&Host::default()).unwrap().program, case)
}

fn layers() -> Simulation {
    Simulation::load("examples/layers.toml").unwrap().tiles(4).dim("batch", 96).dim("width", 32)
}

#[test]
fn a_program_with_no_bodies_is_counted_exactly() {
    let cases = [
        ("inference", layers()),
        ("resident plans", layers().plan("*", "resident")),
        ("training", layers().train("adam")),
        ("recomputation", layers().train("sgd").recompute(true)),
        ("two IPUs", layers().ipus(2).shard(true).train("sgd")),
    ];
    for (case, simulation) in cases {
        assert_eq!(check_simulation(&simulation, case), 1.0, "{case}");
    }
}

#[test]
fn loops_and_pipelines_have_all_that_they_need_and_little_more() {
    let scenario = r#"
        tiles = 4
        [inputs]
        x = { dtype = "f32", shape = [6, 8, 16] }
        w = { dtype = "f32", shape = [1, 64, 16], weight = true }
        r = { dtype = "f32", shape = [1, 64, 16], weight = true }
        [[ops]]
        type = "LSTM"
        inputs = ["x", "w", "r"]
        outputs = ["y"]
        hidden_size = 16
    "#;
    let lstm = Simulation::from_scenario("lstm", scenario).unwrap();
    let cases = [
        ("a loop", lstm.clone()),
        ("a loop with resident plans", lstm.clone().plan("*", "resident")),
        ("a loop's gradient", lstm.train("sgd")),
        ("a pipeline", layers().ipus(2).pipeline(4)),
        ("a pipeline that trains", layers().ipus(3).pipeline(6).train("adam")),
        ("replicas", layers().ipus(2).replicas(2).train("sgd")),
    ];
    for (case, simulation) in cases {
        let ratio = check_simulation(&simulation, case);
        assert!(ratio < 1.2, "{case}: {ratio} times what is needed is counted");
    }
}

#[test]
fn the_sides_of_a_branch_share_their_memory() {
    let mut builder = ProgramBuilder::new(Target::default().with_tiles(2).unwrap());
    let layout = "tile:0".parse().unwrap();
    let condition = builder.input("condition", Array::new(&[], &[true]).unwrap(), &layout).unwrap();
    let x = builder.variable("x", DType::F32, &[1000], &layout).unwrap();
    let side = |builder: &mut ProgramBuilder| {
        let away = builder.allocate(
            "a copy",
            DType::F32,
            &crate::tensor::Mapping::on_tile(&[1000], TileId::new(1)),
        );
        builder.copy(&x, &away).unwrap();
        builder.copy(&away, &x).unwrap();
    };
    builder.open_branch(&condition, crate::program::ChoiceId(0)).unwrap();
    side(&mut builder);
    builder.open_other_side();
    side(&mut builder);
    builder.close_branch();
    let program = builder.finish();
    check(&program, "a branch");
    let held = program.cost().unwrap().tiles.peak_bytes[1] - program.target.reserved_bytes;
    assert!((4000..8000).contains(&held), "{held}");
}
