//! Products in serial passes, and with f16 partials.

use ipusim::{Array, DType, Simulation, f16};
use rand::RngExt;

use crate::common::{Scenario, pick, seeded};

fn product(dtype: DType, [rows, inner, columns]: [usize; 3]) -> Simulation {
    let operands =
        Scenario::default().input("x", dtype, &[rows, inner]).weight("w", dtype, &[inner, columns]);
    operands.op("MatMul", &["x", "w"], &["y"], "").load()
}

#[test]
fn passes_along_any_dimension_give_the_same_values() {
    for seed in 0..30 {
        let rng = &mut seeded(seed);
        let mut size = |most: usize| rng.random_range(1..most);
        let [batch, channels, side, filters] = [size(4), size(20), 3 + size(50), size(40)];
        let sizes = [size(300), size(200), size(300)];
        let conv = Scenario::default().input("x", DType::F32, &[batch, channels, side, side]);
        let conv = conv.input("w", DType::F32, &[filters, channels, 3, 3]).op(
            "Conv",
            &["x", "w"],
            &["y"],
            "pads = [1, 1, 1, 1]",
        );
        let model = if seed % 2 == 0 { product(DType::F32, sizes) } else { conv.load() };
        let values =
            |model: Simulation| model.run().unwrap().output("y").unwrap().to_vec::<f32>().unwrap();
        let whole = values(model.clone().tiles(1).memory_share(1.0));
        let cut = values(model.tiles(pick(rng, &[1, 2, 5])).memory_share(pick(rng, &[0.0, 0.03])));
        assert!(whole.iter().zip(&cut).all(|(a, b)| (a - b).abs() < 1e-3), "seed {seed}");
    }
}

#[test]
fn a_result_whose_partials_would_not_fit_is_finished_a_part_at_a_time() {
    let profile = product(DType::F16, [512, 64, 2048]).tiles(4).memory_share(0.05).cost().unwrap();
    assert!(profile.memory.max_tile_bytes < 512 * 2048 * 4 / 4, "{:?}", profile.memory);
}

#[test]
fn f16_partials_are_rounded_once_a_pass_and_are_faster() {
    // From 2,048 on, an f16 cannot grow by the 1 that each pass of 16 adds.
    let filled = |shape: &[usize], value: f32| {
        Array::new(shape, &vec![f16::from_f32(value); shape.iter().product()]).unwrap()
    };
    let inner = 16 * 3000;
    let model = product(DType::F16, [1, inner, 1])
        .tiles(1)
        .input("x", filled(&[1, inner], 0.25))
        .input("w", filled(&[inner, 1], 0.25));
    let sum = |partials| {
        model
            .clone()
            .partials(partials)
            .run()
            .unwrap()
            .output("y")
            .unwrap()
            .to_vec::<f16>()
            .unwrap()[0]
            .to_f32()
    };
    assert_eq!((sum("f32"), sum("f16")), (3000.0, 2048.0));

    let cycles = |partials| {
        product(DType::F16, [1024; 3]).tiles(64).partials(partials).cost().unwrap().totals.cycles
    };
    assert!(3 * cycles("f16") < 2 * cycles("f32"));
}

#[test]
fn shares_that_no_plan_can_meet_all_give_one_plan() {
    let cost = |share| {
        product(DType::F16, [512, 4096, 2048]).tiles(2).memory_share(share).cost().unwrap().totals
    };
    assert!([0.014, 0.02].iter().all(|&share| cost(share) == cost(0.0)));
}

#[test]
fn f16_partials_with_no_f16_tensor_get_a_note() {
    let notes = |dtype| product(dtype, [4; 3]).partials("f16").cost().unwrap().notes.len();
    assert_eq!((notes(DType::F32), notes(DType::F16)), (1, 0));
}

/// One row in each group, times a matrix that is stored linearly with the summed axis innermost.
fn row_times_transposed(dtype: DType, [groups, inner, columns]: [usize; 3]) -> Simulation {
    Scenario::default()
        .input("x", dtype, &[groups, 1, inner])
        .input("k", dtype, &[groups, columns, inner])
        .op("Transpose", &["k"], &["turned"], "perm = [0, 2, 1]")
        .op("MatMul", &["x", "turned"], &["y"], "")
        .load()
        .layout("k", "linear".parse().unwrap())
}

#[test]
fn a_product_of_one_row_equals_plain_dot_products() {
    for seed in 0..30 {
        let rng = &mut seeded(seed);
        let [groups, inner, columns] = [5, 90, 40].map(|most| rng.random_range(1..most));
        let mut whole_numbers =
            |len: usize| (0..len).map(|_| f32::from(rng.random_range(-9..9i8))).collect::<Vec<_>>();
        let x = whole_numbers(groups * inner);
        let k = whole_numbers(groups * columns * inner);
        let mut want = vec![0.0; groups * columns];
        for (result, sum) in want.iter_mut().enumerate() {
            for at in 0..inner {
                *sum += x[result / columns * inner + at] * k[result * inner + at];
            }
        }
        let simulation = row_times_transposed(DType::F32, [groups, inner, columns])
            .tiles(pick(rng, &[1, 3, 16, 1472]))
            .input("x", Array::new(&[groups, 1, inner], &x).unwrap())
            .input("k", Array::new(&[groups, columns, inner], &k).unwrap());
        let run = simulation.run().unwrap();
        assert_eq!(run.output("y").unwrap().to_vec::<f32>().unwrap(), want, "seed {seed}");
        assert_eq!(*run.profile(), simulation.cost().unwrap());
    }
}

#[test]
fn a_dot_product_takes_a_vector_an_issue_and_a_matrix_in_another_order_is_regrouped() {
    let compute =
        |simulation: Simulation| simulation.tiles(1).cost().unwrap().totals.compute_cycles;
    let planned = |inner| compute(product(DType::F32, [1, inner, 60]));
    let given = |inner| compute(row_times_transposed(DType::F32, [1, inner, 60]));
    // Each of six workers has ten results, and each result 50 more vectors.
    assert_eq!(planned(200) - planned(100), 10 * 50 * 6);
    let more_bytes = 100 * 60 * 4;
    assert!(given(200) - given(100) >= planned(200) - planned(100) + more_bytes * 9 / 10);
}
