//! Costs change gently with sizes, types and memory shares, and the short cuts that keep them so give
//! the same values as plain loops.

use half::f16;
use ipusim::DType::{self, F16, F32, I32};
use ipusim::{Array, Profile};
use rand::RngExt;

use crate::common::{Scenario, pick, random_layout, random_tiles, seeded};

fn scenario(op_type: &str, dtype: DType, rows: usize, width: usize) -> Scenario {
    let with = |shape: &[usize]| Scenario::default().input("x", dtype, shape);
    match op_type {
        "Gather" => {
            with(&[3000, width]).input("at", I32, &[rows]).op(op_type, &["x", "at"], &["y"], "")
        }
        "ReduceMax" => with(&[16, rows, width]).op(op_type, &["x"], &["y"], "axes = [0, 2]"),
        "Softmax" => with(&[rows, width]).op(op_type, &["x"], &["y"], ""),
        _ => with(&[rows, width]).input("g", dtype, &[width]).op(op_type, &["x", "g"], &["y"], ""),
    }
}

fn cost(op_type: &str, dtype: DType, rows: usize, width: usize) -> Profile {
    scenario(op_type, dtype, rows, width).load().tiles(256).cost().unwrap()
}

#[test]
fn neighbouring_sizes_and_types_cost_alike() {
    let mut rng = seeded(1);
    for op_type in ["Gather", "ReduceMax", "Softmax", "LayerNormalization"].repeat(5) {
        let rows = rng.random_range(8..300);
        let width = pick(&mut rng, &[32, 128, 512]);
        let [half, exact, more, wide] =
            [(F16, rows / 2), (F16, rows), (F16, rows + 1), (F32, rows)]
                .map(|(dtype, rows)| cost(op_type, dtype, rows, width).totals.cycles as f64);
        assert!(
            more < 2.0 * exact && half < 1.3 * exact && exact < 1.3 * wide,
            "{op_type} of [{rows}, {width}]: {half}, {exact}, {more}, and {wide} in f32"
        );
    }
}

/// The planner's guess has no term for packing, so the engine must find none to speak of.
#[test]
fn an_f16_lookup_travels_in_whole_words() {
    for (rows, width) in [(256, 256), (257, 256), (33, 86), (1000, 30), (2049, 200)] {
        let totals = cost("Gather", F16, rows, width).totals;
        assert!(totals.copy_cycles * 5 < totals.cycles, "[{rows}, {width}]: {totals:?}");
    }
}

#[test]
fn a_lower_memory_share_does_not_raise_a_lookups_peak() {
    let peak = |share| {
        let simulation = scenario("Gather", F32, 2048, 128).load().tiles(64).memory_share(share);
        simulation.cost().unwrap().memory.max_tile_bytes
    };
    let peaks = [0.6, 0.1, 0.05, 0.0].map(peak);
    assert!(peaks.iter().all(|&peak| peak <= peaks[0]), "{peaks:?}");
}

#[test]
fn large_f16_rows_run_faster_than_f32() {
    for op_type in ["Softmax", "LayerNormalization"] {
        let [half, wide] = [F16, F32].map(|dtype| cost(op_type, dtype, 1024, 768).totals.cycles);
        assert!(half * 10 < wide * 8, "{op_type}: {half} against {wide}");
    }
}

#[test]
fn an_f16_norm_keeps_what_its_narrow_statistics_lose() {
    let rows: [fn(usize) -> f64; 4] = [
        |at| 1000.0 + 0.5 * f64::from(at % 3 == 0),
        |at| if at % 4 == 0 { -60000.0 } else { 60000.0 },
        |at| if at == 7 { 1.0 / 2048.0 } else { 0.0 },
        |_| 1999.0,
    ];
    const WIDTH: usize = 9001;
    let x: Vec<_> = rows.iter().flat_map(|row| (0..WIDTH).map(row)).map(f16::from_f64).collect();
    for epsilon in [1e-5, 1e-12] {
        let norm = Scenario::default().input("x", F16, &[4, WIDTH]).input("g", F16, &[WIDTH]);
        let norm =
            norm.op("LayerNormalization", &["x", "g"], &["y"], &format!("epsilon = {epsilon:e}"));
        let given = norm.load().input("x", Array::new(&[4, WIDTH], &x).unwrap());
        let run =
            given.input("g", Array::new(&[WIDTH], &[f16::ONE; WIDTH]).unwrap()).run().unwrap();
        let y = run.output("y").unwrap().to_vec::<f16>().unwrap();
        for (row, got) in rows.iter().zip(y.chunks(WIDTH)) {
            let mean = (0..WIDTH).map(row).sum::<f64>() / WIDTH as f64;
            let variance =
                (0..WIDTH).map(|at| (row(at) - mean).powi(2)).sum::<f64>() / WIDTH as f64;
            for (at, got) in got.iter().enumerate() {
                let inverse = (variance + epsilon).sqrt().recip();
                let want = (row(at) - mean) * inverse;
                // A difference is only known to f16's smallest step.
                let step = if variance > 0.0 { f16::from_bits(1).to_f64() * inverse } else { 0.0 };
                assert!(
                    (got.to_f64() - want).abs() < 2e-3 * (1.0 + want.abs()) + step,
                    "{got} for {want}"
                );
            }
        }
    }
}

#[test]
fn elements_that_serve_as_partials_are_squared_once() {
    let mut rng = seeded(2);
    for _ in 0..30 {
        let shape = [rng.random_range(2..200), rng.random_range(1..70)];
        let tiles = random_tiles(&mut rng);
        let x: Vec<_> = (0..shape[0] * shape[1]).map(|_| rng.random_range(-9..9) as f32).collect();
        let sum = Scenario::default().input("x", F32, &shape).op(
            "ReduceSumSquare",
            &["x"],
            &["y"],
            "axes = [0]",
        );
        let by_rows = format!("grid:{}x1", shape[0].min(tiles)).parse().unwrap();
        let layout = if rng.random() { by_rows } else { random_layout(&mut rng, &shape, tiles) };
        let given =
            sum.load().tiles(tiles).layout("x", layout).input("x", Array::new(&shape, &x).unwrap());
        let want: Vec<_> = (0..shape[1])
            .map(|at| x[at..].iter().step_by(shape[1]).map(|x| x * x).sum::<f32>())
            .collect();
        assert_eq!(given.run().unwrap().output("y").unwrap().to_vec::<f32>().unwrap(), want);
    }
}

fn embedding(shape: [usize; 2], axis: usize, count: usize) -> Scenario {
    let inputs = Scenario::default().weight("table", F32, &shape).input("at", I32, &[count]);
    inputs.op("Gather", &["table", "at"], &["y"], &format!("axis = {axis}"))
}

#[test]
fn sgd_moves_each_row_once_for_each_lookup() {
    let mut rng = seeded(3);
    for _ in 0..40 {
        let shape = [rng.random_range(1..90), rng.random_range(1..12)];
        let axis = rng.random_range(0..2);
        let count = pick(&mut rng, &[1, 5, 400]);
        let tiles = random_tiles(&mut rng);
        let at: Vec<_> = (0..count).map(|_| rng.random_range(0..shape[axis] as i32)).collect();
        let table: Vec<_> = (0..shape[0] * shape[1]).map(|nth| nth as f32).collect();
        let mut step =
            embedding(shape, axis, count).load().tiles(tiles).train("sgd").learning_rate(0.5);
        if rng.random() {
            step = step.layout("table", random_layout(&mut rng, &shape, tiles));
        }
        let step = step
            .memory_share(pick(&mut rng, &[0.6, 0.001]))
            .input("table", Array::new(&shape, &table).unwrap());
        let run = step.input("at", Array::new(&[count], &at).unwrap()).run().unwrap();
        let moved = |(nth, old): (usize, &f32)| {
            let row = [nth / shape[1], nth % shape[1]][axis] as i32;
            old - 0.5 * at.iter().filter(|&&index| index == row).count() as f32
        };
        let want: Vec<_> = table.iter().enumerate().map(moved).collect();
        assert_eq!(run.output("new:table").unwrap().to_vec::<f32>().unwrap(), want);
    }
}

#[test]
fn sgd_on_a_table_needs_no_dense_gradient() {
    let model = || embedding([50_000, 64], 0, 32).load().tiles(64);
    let [forward, step] =
        [model(), model().train("sgd")].map(|step| step.cost().unwrap().memory.max_tile_bytes);
    assert!(step * 10 < forward * 11, "{step} against {forward}");
}

#[test]
fn a_scatters_tiles_pass_over_most_of_its_indices() {
    let inputs = Scenario::default();
    let len = 10_000;
    let inputs = inputs.input("x", DType::F32, &[len]).input("at", DType::I32, &[len]).input(
        "u",
        DType::F32,
        &[len],
    );
    let model = inputs.op("ScatterElements", &["x", "at", "u"], &["y"], "").load();
    let cycles = model.tiles(64).cost().unwrap().totals.compute_cycles;
    assert!((6 * 8 * len..6 * 9 * len).contains(&(cycles as usize)), "{cycles}");
}
