//! Vertex code, vertex state and control code.

use ipusim::{ComputeSet, DType, ProgramBuilder, Target, TileId};

use crate::common::Scenario;

/// The code on the one tile that applies these ops in turn.
fn code_of(ops: &[&str]) -> u64 {
    let mut model = Scenario::default().input("h0", DType::F32, &[8, 64]);
    for (nth, op) in ops.iter().enumerate() {
        model = model.op(op, &[&format!("h{nth}")], &[&format!("h{}", nth + 1)], "");
    }
    model.load().tiles(1).cost().unwrap().memory.by_kind.code
}

/// A step of one input and one output has 20 bytes of control code, two pointers and a count.
const STEP_BYTES: u64 = 30;

#[test]
fn steps_share_the_code_of_their_vertex_and_have_their_own_state() {
    assert_eq!(code_of(&["Relu"]), 260 + STEP_BYTES);
    assert_eq!(code_of(&["Relu"; 5]), 260 + 5 * STEP_BYTES);
    assert_eq!(code_of(&["Relu", "Tanh", "Relu"]), 2 * 260 + 3 * STEP_BYTES);
}

#[test]
fn an_op_that_equals_an_earlier_one_takes_only_a_call() {
    assert_eq!(code_of(&["Softmax"; 7]) - code_of(&["Softmax"; 3]), 4 * 36);
}

#[test]
fn a_loops_body_counts_once_for_each_of_its_vertices_and_only_on_its_tiles() {
    let code = |trips: u64, vertices: usize| {
        let mut builder = ProgramBuilder::new(Target::default().with_tiles(2).unwrap());
        let x = builder.variable("x", DType::F32, &[6], &"tile:0".parse().unwrap()).unwrap();
        let body = |builder: &mut ProgramBuilder| {
            let mut set = ComputeSet::from_fn("zero", |_, _| Ok(1), |_| Ok(()));
            for nth in 0..vertices {
                set.add(TileId::new(0), &[], &[x.slice(0, nth..nth + 1)?]);
            }
            builder.execute(set)
        };
        builder.repeat(trips, body).unwrap();
        let profile = builder.finish().cost().unwrap();
        assert_eq!(profile.tiles.peak_bytes[1], profile.memory.by_kind.reserve);
        profile.memory.by_kind.code
    };
    assert_eq!(code(2, 1), code(1000, 1));
    // Each of these vertices has one pointer and a count.
    assert_eq!(code(2, 5) - code(2, 1), 4 * 6);
}
