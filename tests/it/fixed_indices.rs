//! Gathers and scatters by constant indices: their values, and the bytes that they move.

use ipusim::{Array, DType, Layout, Simulation};
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use crate::common::{Scenario, pick, random_layout, random_tiles, rounds, seeded};
use crate::onnx::{floats, run, values};

/// Adds the indices `at`, as a constant.
fn with_constant(scenario: Scenario, shape: &[usize], at: &[i64]) -> Scenario {
    let value = format!("value = {{ dtype = 'i64', shape = {shape:?}, values = {at:?} }}");
    scenario.op("Constant", &[], &["at"], &value)
}

/// Small whole numbers, whose sums are exact in any order, and which often tie.
fn whole(rng: &mut Pcg64, shape: &[usize]) -> Array {
    let len = shape.iter().product();
    floats(shape, &(0..len).map(|_: usize| rng.random_range(-2..3) as f32).collect::<Vec<_>>())
}

struct Case {
    op_type: &'static str,
    attributes: String,
    data: Vec<usize>,
    index_shape: Vec<usize>,
    indices: Vec<i64>,
    /// A gather has none.
    updates: Option<Vec<usize>>,
}

impl Case {
    fn random(rng: &mut Pcg64) -> Self {
        let data: Vec<usize> =
            (0..rng.random_range(1..4)).map(|_| rng.random_range(1..6)).collect();
        let axis = rng.random_range(0..data.len());
        let op_type =
            pick(rng, &["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"]);
        let reduction = pick(rng, &["none", "add", "mul", "max", "min", "mean"]);
        // Many updates crowd the few rows, but a product of many would overflow.
        let count = pick(rng, &[1, 3, if reduction == "mul" { 9 } else { 2500 }]);
        let mut attributes = String::new();
        let mut index_shape = vec![count];
        let mut sizes = &data[axis..=axis];
        if op_type.ends_with("ND") {
            sizes = &data[..=axis];
            index_shape.push(axis + 1);
        } else {
            attributes = format!("axis = {axis}\n");
        }
        let mut repeats = 1;
        if op_type.ends_with("Elements") {
            index_shape = data.iter().map(|&size| pick(rng, &[size, size.div_ceil(2)])).collect();
            index_shape[axis] = count.min(200);
            repeats = pick(rng, &[1, index_shape[axis + 1..].iter().product()]);
        }
        let mut indices = Vec::new();
        for nth in 0..index_shape.iter().product::<usize>() / repeats {
            let size = sizes[nth % sizes.len()] as i64;
            indices.extend(vec![rng.random_range(-size..size); repeats]);
        }
        let updates = match op_type {
            "ScatterElements" => Some(index_shape.clone()),
            "ScatterND" => Some([&[count], &data[axis + 1..]].concat()),
            _ => None,
        };
        if updates.is_some() {
            attributes += &format!("reduction = '{reduction}'");
        }
        Self { op_type, attributes, data, index_shape, indices, updates }
    }

    /// `start` gives the indices.
    fn simulation(&self, start: Scenario, seed: u64) -> Simulation {
        let rng = &mut seeded(seed);
        let mut inputs = vec![("x", &self.data)];
        inputs.extend(self.updates.as_ref().map(|shape| ("u", shape)));
        let scenario = inputs
            .iter()
            .fold(start, |scenario, (name, shape)| scenario.input(name, DType::F32, shape));
        let read = &["x", "at", "u"][..inputs.len() + 1];
        let scenario = scenario.op(self.op_type, read, &["y"], &self.attributes);
        let mut simulation = scenario.op("Abs", &["y"], &["z"], "").outputs(&["y", "z"]).load();
        for (name, shape) in inputs {
            simulation = simulation.input(name, whole(rng, shape)).grad(name);
        }
        simulation
    }
}

#[test]
fn constant_indices_give_the_values_and_gradients_of_those_that_come_at_run_time() {
    for seed in 0..150 * rounds() {
        let rng = &mut seeded(seed);
        let case = Case::random(rng);
        let at = Array::new(&case.index_shape, &case.indices).unwrap();
        let given = Scenario::default().input("at", DType::I64, &case.index_shape);
        let expected = case.simulation(given, seed).input("at", at).tiles(1).run().unwrap();

        let tiles = random_tiles(rng);
        let constant = with_constant(Scenario::default(), &case.index_shape, &case.indices);
        let mut fixed = case.simulation(constant, seed).tiles(tiles);
        for (name, shape) in [("x", &case.data[..]), ("y", expected.output("y").unwrap().shape())] {
            fixed = fixed.layout(name, random_layout(rng, shape, tiles));
        }
        let got = run(&fixed);
        for (name, _) in expected.outputs() {
            for (got, want) in values(&got, name).into_iter().zip(values(&expected, name)) {
                assert!(
                    (got - want).abs() <= 1e-3 * want.abs().max(1.0),
                    "seed {seed}, {name}: {got} for {want}"
                );
            }
        }
    }
}

#[test]
fn a_shuffle_moves_just_the_rows_that_change_tile_on_any_machine() {
    let rng = &mut seeded(0);
    for tiles in [64, 1472] {
        let rows = 8 * tiles;
        let mut order: Vec<i64> = (0..rows as i64).collect();
        order.chunks_mut(8).for_each(|on_tile| on_tile.shuffle(rng));
        order.swap(0, rows - 1);
        let scenario =
            with_constant(Scenario::default(), &[rows], &order).input("x", DType::F32, &[rows, 16]);
        let owners: Vec<i32> = (0..rows as i32).map(|row| row / 8).collect();
        let by_row = Layout::from_tiles(&Array::new(&[rows], &owners).unwrap()).unwrap();
        let shuffle = scenario.op("Gather", &["x", "at"], &["y"], "").load().tiles(tiles);
        let profile = shuffle.layout("x", by_row.clone()).layout("y", by_row).cost().unwrap();
        assert_eq!(profile.totals.bytes_received, 2 * 16 * 4);
    }
}

#[test]
fn a_scatter_works_where_its_output_was_asked_to_lie() {
    let at: Vec<i64> = (0..64).map(|update| update % 4).collect();
    let scenario =
        with_constant(Scenario::default(), &[64, 1], &at).input("u", DType::F32, &[64, 8]);
    let scenario = scenario.op("ConstantOfShape", &[], &["zeros"], "shape = [4, 8]");
    let sums = scenario
        .op("ScatterND", &["zeros", "at", "u"], &["y"], "reduction = 'add'")
        .load()
        .tiles(4);
    let moved = |updates: &str| {
        let laid_out = sums
            .clone()
            .layout("u", updates.parse().unwrap())
            .layout("y", "grid:4x1".parse().unwrap());
        laid_out.layout("zeros", "grid:4x1".parse().unwrap()).cost().unwrap().totals.bytes_received
    };
    assert_eq!([moved("grid:4x1"), moved("cyclic:4x1")], [48 * 8 * 4, 0]);
}

#[test]
fn a_sum_of_many_rows_into_few_uses_the_whole_chip() {
    let at: Vec<i64> = (0..40_000).map(|update| update % 2).collect();
    let scenario = with_constant(Scenario::default(), &[40_000, 1], &at).input(
        "u",
        DType::F32,
        &[40_000, 256],
    );
    let scenario = scenario.op("ConstantOfShape", &[], &["zeros"], "shape = [2, 256]");
    let profile = scenario
        .op("ScatterND", &["zeros", "at", "u"], &["y"], "reduction = 'add'")
        .load()
        .cost()
        .unwrap();
    let even_share = 40_000 * 256 * 4 / 1472;
    assert!(profile.tiles.bytes_received.iter().all(|&bytes| bytes < 3 * even_share));
}

#[test]
fn a_table_of_one_value_is_not_sent_element_by_element() {
    let scenario =
        with_constant(Scenario::default(), &[1, 1], &[0]).input("u", DType::F32, &[1, 64]);
    let scenario = scenario.op("ConstantOfShape", &[], &["zeros"], "shape = [4096, 64]");
    let sums = scenario.op("ScatterND", &["zeros", "at", "u"], &["y"], "reduction = 'add'");
    let profile = sums.load().tiles(4).layout("u", "tile:0".parse().unwrap()).cost().unwrap();
    assert!(profile.totals.bytes_received <= 3 * 4);
}

#[test]
fn a_table_that_only_a_scatter_reads_starts_where_the_output_was_asked_to_lie() {
    let scenario =
        with_constant(Scenario::default(), &[1, 1], &[0]).input("u", DType::F32, &[1, 64]);
    let scenario = scenario.op("ConstantOfShape", &[], &["zeros"], "shape = [4096, 64]");
    let sums = scenario.op("ScatterND", &["zeros", "at", "u"], &["y"], "reduction = 'add'");
    let simulation = sums.load().tiles(4).layout("u", "tile:0".parse().unwrap());
    let profile = simulation.layout("y", "cyclic:4x1".parse().unwrap()).cost().unwrap();
    assert_eq!(profile.totals.bytes_received, 0);
}
