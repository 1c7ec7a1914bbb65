//! Graphs and jobs at the edge of what is taken on.

use ipusim::{Array, DType, ErrorKind, ProgramBuilder, Target, Tensor};

use crate::common::Scenario;

/// `len` ops that each read the one before, from `t0` to `t{len}`.
fn chain(
    scenario: Scenario,
    len: usize,
    op: impl Fn(Scenario, &str, &str) -> Scenario,
) -> Scenario {
    (0..len).fold(scenario, |scenario, at| op(scenario, &format!("t{at}"), &format!("t{}", at + 1)))
}

#[test]
fn a_view_that_doubles_at_every_op_is_copied_before_it_explodes() {
    let start = Scenario::default().input("t0", DType::I8, &[1]);
    let doubled =
        chain(start, 18, |scenario, x, y| scenario.op("Concat", &[x, x], &[y], "axis = 0"));
    let run = doubled.load().input("t0", Array::new(&[1], &[7i8]).unwrap()).run().unwrap();
    assert_eq!(run.output("t18").unwrap().to_vec::<i8>().unwrap(), vec![7; 1 << 18]);
    assert_eq!(run.profile().ops.iter().filter(|op| op.counts.cycles > 0).count(), 1);
}

#[test]
fn a_long_chain_of_appends_keeps_its_order() {
    let start = Scenario::default().input("t0", DType::I32, &[1]).input("pair", DType::I32, &[2]);
    let appended =
        chain(start, 700, |scenario, x, y| scenario.op("Concat", &[x, "pair"], &[y], "axis = 0"));
    let given = appended.load().input("t0", Array::new(&[1], &[9]).unwrap());
    let run = given.input("pair", Array::new(&[2], &[1, 2]).unwrap()).run().unwrap();
    assert_eq!(
        run.output("t700").unwrap().to_vec::<i32>().unwrap(),
        [vec![9], [1, 2].repeat(700)].concat()
    );
}

#[test]
fn a_wish_passes_any_number_of_element_wise_ops_but_only_so_many_views() {
    let chooser = |op_type: &str, len: usize| {
        let start = Scenario::default().input("t0", DType::F32, &[4, 4]);
        let ops = chain(start, len, |scenario, x, y| scenario.op(op_type, &[x], &[y], ""));
        let sorted = ops.op("Sort", &[&format!("t{len}")], &["y"], "name = 'sort'");
        sorted.load().cost().unwrap().inputs.remove(0).chosen_by
    };
    assert_eq!([chooser("Neg", 500), chooser("Transpose", 64)], ["sort"; 2]);
    assert_eq!(chooser("Transpose", 65), "default");
}

#[test]
fn a_loop_that_the_host_could_not_finish_is_refused_but_can_be_costed() {
    let inputs =
        Scenario::default().input("x", DType::F32, &[64]).input("edges", DType::F32, &[1_000_000]);
    let simulation = inputs.op("Bucketize", &["x", "edges"], &["y"], "name = 'b'").load();
    let error = simulation.run().unwrap_err();
    assert_eq!((error.kind(), error.op()), (ErrorKind::Limit, Some("b")));
    assert!(simulation.cost().unwrap().totals.bytes_received > 1 << 40);
}

#[test]
fn the_deepest_view_by_hand_can_be_read_and_a_deeper_one_is_refused() {
    let mut builder = ProgramBuilder::new(Target::default());
    let x =
        builder.input("x", Array::new(&[1], &[3]).unwrap(), &"linear".parse().unwrap()).unwrap();
    let mut view = x.clone();
    let refusal = loop {
        match Tensor::concat(&[view.clone(), x.clone()], 0) {
            Ok(longer) => view = longer,
            Err(error) => break error,
        }
    };
    assert_eq!(refusal.kind(), ErrorKind::Limit);
    builder.output("view", &view).unwrap();
    let values = builder.finish().run().unwrap().output("view").unwrap().to_vec::<i32>().unwrap();
    assert!(values.len() > 4000 && values.iter().all(|&value| value == 3));
}

#[test]
fn no_threads_is_refused() {
    let scenario = Scenario::default().input("x", DType::F32, &[1]).op("Neg", &["x"], &["y"], "");
    assert_eq!(scenario.load().threads(0).cost().unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn what_is_valid_but_lacking_is_told_from_what_is_wrong() {
    let x = Scenario::default().input("x", DType::F32, &[1, 2]);
    let kind = |op_type, attributes| {
        let simulation = x.clone().op(op_type, &["x"], &["y"], attributes).load();
        simulation.grad("x").cost().unwrap_err().kind()
    };
    let lacking = [("DFT", ""), ("LRN", "size = 1"), ("Cast", "to = 8")];
    for (op_type, attributes) in lacking {
        assert_eq!(kind(op_type, attributes), ErrorKind::Unsupported, "{op_type}");
    }
    assert_eq!(kind("LRN", "size = 0"), ErrorKind::Invalid);
    assert_eq!(kind("LRN", "size = 99"), ErrorKind::Limit);
}
