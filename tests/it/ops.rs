//! The mechanisms behind the ops against plain loops, small inputs that break other tools, and
//! input creation.

use half::f16;
use ipusim::{Array, DType, Element, Profile, Run, Simulation, Target};
use rand::RngExt;

use crate::common::{Folder, Scenario, random_layout, random_tiles, seeded};

fn one_op(
    op_type: &str,
    inputs: &[(&str, Array)],
    outputs: &[&str],
    attributes: &str,
) -> Simulation {
    let declared = inputs.iter().fold(Scenario::default(), |scenario, (name, x)| {
        scenario.input(name, x.dtype(), x.shape())
    });
    let names: Vec<&str> = inputs.iter().map(|&(name, _)| name).collect();
    let simulation = declared.op(op_type, &names, outputs, attributes).load();
    inputs.iter().fold(simulation, |simulation, (name, x)| simulation.input(name, x.clone()))
}

fn array<T: Element>(shape: &[usize], values: &[T]) -> Array {
    Array::new(shape, values).unwrap()
}

fn y<T: Element>(run: &Run) -> Vec<T> {
    run.output("y").unwrap().to_vec().unwrap()
}

#[test]
fn reductions_scans_and_lookups_equal_plain_loops_under_any_layout() {
    for seed in 0..60 {
        let rng = &mut seeded(seed);
        let rows = rng.random_range(1..9);
        let len = rng.random_range(1..700);
        let count = rng.random_range(1..300);
        let tiles = random_tiles(rng);
        let x: Vec<i32> = (0..rows * len).map(|_| rng.random_range(-50..50)).collect();
        let at: Vec<i32> = (0..rows * count).map(|_| rng.random_range(0..len as i32)).collect();
        let updates: Vec<i32> = (0..at.len() as i32).collect();
        let inputs = [
            ("x", array(&[rows, len], &x)),
            ("at", array(&[rows, count], &at)),
            ("u", array(&[rows, count], &updates)),
        ];
        let layout = random_layout(rng, &[rows, len], tiles);
        let run = |op_type: &str, used: usize, attributes: &str| {
            let simulation = one_op(op_type, &inputs[..used], &["y"], attributes)
                .tiles(tiles)
                .layout("x", layout.clone());
            let run = simulation.run().unwrap();
            assert_eq!(run.profile(), &simulation.cost().unwrap(), "{op_type}");
            run
        };
        let each_row = |of: fn(&[i32]) -> i32| x.chunks(len).map(of).collect::<Vec<_>>();
        assert_eq!(y::<i32>(&run("ReduceSum", 1, "axes = [1]")), each_row(|row| row.iter().sum()));
        assert_eq!(
            y::<i32>(&run("ReduceMean", 1, "axes = [1]")),
            each_row(|r| r.iter().sum::<i32>() / r.len() as i32)
        );
        let column_maxima =
            (0..len).map(|column| x[column..].iter().step_by(len).copied().max().unwrap());
        assert_eq!(y::<i32>(&run("ReduceMax", 1, "axes = [0]")), column_maxima.collect::<Vec<_>>());
        let first_least = x.chunks(len).map(|row| (0..len).min_by_key(|&i| row[i]).unwrap() as i64);
        assert_eq!(y::<i64>(&run("ArgMin", 1, "axis = 1")), first_least.collect::<Vec<_>>());
        let sums = (0..x.len()).map(|i| x[i - i % len..=i].iter().sum());
        assert_eq!(y::<i32>(&run("CumSum", 1, "axis = 1")), sums.collect::<Vec<i32>>());
        let place = |i: usize| i / count * len + at[i] as usize;
        assert_eq!(
            y::<i32>(&run("GatherElements", 2, "axis = 1")),
            (0..at.len()).map(|i| x[place(i)]).collect::<Vec<_>>()
        );
        let mut scattered = x.clone();
        for (i, &update) in updates.iter().enumerate() {
            scattered[place(i)] = update;
        }
        assert_eq!(y::<i32>(&run("ScatterElements", 3, "axis = 1")), scattered);
        let mut added = x.clone();
        for (i, &update) in updates.iter().enumerate() {
            added[place(i)] += update;
        }
        for (reduction, expected) in [("none", scattered), ("add", added)] {
            let attributes = format!("axis = 1\nreduction = '{reduction}'");
            let split = one_op("ScatterElements", &inputs, &["y"], &attributes)
                .algorithm("ScatterElements", "split");
            assert_eq!(
                y::<i32>(&split.tiles(tiles).layout("x", layout.clone()).run().unwrap()),
                expected
            );
        }
    }
}

#[test]
fn indices_that_do_not_fit_go_in_chunks_and_cost_the_same_whatever_they_are() {
    let target =
        Target::load(Folder::new().write("small.toml", "tiles = 4\ntile_bytes = 4000")).unwrap();
    let run = |op_type: &str, used: usize, at: &[i32]| {
        let inputs = [
            ("x", array(&[5], &[10, 11, 12, 13, 14])),
            ("at", array(&[3000], at)),
            ("u", array(&[3000], &(0..3000).collect::<Vec<i32>>())),
        ];
        one_op(op_type, &inputs[..used], &["y"], "").target(target.clone()).run().unwrap()
    };
    let cycling: Vec<i32> = (0..3000).map(|i| i % 4).collect();
    let gathered = run("Gather", 2, &cycling);
    let scattered = run("ScatterElements", 3, &cycling);
    assert_eq!(y::<i32>(&gathered), cycling.iter().map(|at| at + 10).collect::<Vec<_>>());
    assert_eq!(y::<i32>(&scattered), [2996, 2997, 2998, 2999, 14]);
    assert!(gathered.profile().totals.supersteps > 2 && scattered.profile().totals.supersteps > 2);
    assert_eq!(run("ScatterElements", 3, &[0; 3000]).profile(), scattered.profile());
}

#[test]
fn an_index_out_of_range_is_an_error() {
    let inputs = [("x", array(&[3], &[1, 2, 3])), ("at", array(&[2], &[0, 3]))];
    let message = one_op("Gather", &inputs, &["y"], "").run().unwrap_err().to_string();
    assert!(message.contains("the index 3 is out of range for an axis of 3"), "{message}");
}

/// The output `y` with the first input cut over 1, 2, 3 and more tiles than it has elements.
fn assert_everywhere(simulation: &Simulation, rank: usize, expected: &Array) {
    for tiles in [1, 2, 3, 16] {
        let layout = if rank == 0 {
            "linear".to_owned()
        } else {
            format!("grid:{tiles}{}", "x1".repeat(rank - 1))
        };
        let run =
            simulation.clone().tiles(tiles).layout("x", layout.parse().unwrap()).run().unwrap();
        assert_eq!(run.output("y").unwrap(), expected, "on {tiles} tiles");
    }
}

#[test]
fn small_inputs_that_break_other_tools() {
    let nan = f32::NAN;
    let inf = f32::INFINITY;
    let floats = |values: &[f32]| array(&[values.len()], values);
    let square = array(&[2, 2], &[1f32, 2., 3., 4.]);
    let column = array(&[2, 1], &[1f32, 2.]);
    let twenty = f16::from_f32(20.0);
    let none = floats(&[]);
    for (op_type, x, attributes, expected) in [
        ("TopK", floats(&[5., 7., 7., 1., 7., 7., 0., 7.]), "k = 3", array(&[3], &[1i64, 2, 4])),
        ("TopK", floats(&[1., 2., -3., 4., nan, inf]), "k = 3", array(&[3], &[4i64, 5, 3])),
        (
            "TopK",
            floats(&[1., 2., -3., 4., -nan, inf]),
            "k = 3\nlargest = 0",
            array(&[3], &[2i64, 0, 1]),
        ),
        ("TopK", floats(&[inf, 1., inf, inf]), "k = 3\nlargest = 0", array(&[3], &[1i64, 0, 2])),
        ("ReduceMedian", floats(&[4., 1., 1., 3.]), "", array(&[1], &[2i32])),
        ("Sort", array::<f32>(&[0, 4], &[]), "", array::<i32>(&[0, 4], &[])),
        ("ReduceMean", square.clone(), "axes = []", array(&[1, 1], &[2.5f32])),
        ("ReduceMean", square.clone(), "noop_with_empty_axes = 1", square),
        ("ReduceMean", floats(&[1., 2., 3., 4., 10.]), "", floats(&[4.])),
        ("ReduceMean", array(&[4096], &[twenty; 4096]), "", array(&[1], &[twenty])),
        ("ReduceMax", array::<i8>(&[0], &[]), "", array(&[1], &[i8::MIN])),
        ("Expand", column.clone(), "shape = [3]", array(&[2, 3], &[1f32, 1., 1., 2., 2., 2.])),
        ("Expand", column, "shape = [1, 0]", array::<f32>(&[2, 0], &[])),
        ("Expand", array(&[], &[7f32]), "shape = [2]", floats(&[7., 7.])),
    ] {
        let outputs: &[&str] = if ["TopK", "Sort", "ReduceMedian"].contains(&op_type) {
            &["values", "y"]
        } else {
            &["y"]
        };
        assert_everywhere(
            &one_op(op_type, &[("x", x.clone())], outputs, attributes),
            x.shape().len(),
            &expected,
        );
    }
    for algorithm in ["loop", "search"] {
        for (boundaries, right, expected) in [
            (none.clone(), 0, [0; 4]),
            (floats(&[1., 2., 2.]), 0, [3, 0, 1, 3]),
            (floats(&[1., 2., 2.]), 1, [3, 1, 3, 3]),
        ] {
            let inputs = [("x", floats(&[nan, 1., 2., 5.])), ("b", boundaries)];
            let simulation = one_op("Bucketize", &inputs, &["y"], &format!("right = {right}"));
            assert_everywhere(
                &simulation.algorithm("Bucketize", algorithm),
                1,
                &array::<i32>(&[4], &expected),
            );
        }
    }
}

#[test]
fn mistakes_are_named() {
    let x = || Scenario::default().input("x", DType::F32, &[2, 1]);
    let unsupported = x().op("Det", &["x"], &["a"], "").op("Det", &["a"], &["b"], "").op(
        "STFT",
        &["b"],
        &["c"],
        "",
    );
    for (scenario, cause) in [
        (x().op("Expand", &["x"], &["y"], "shape = [-1, 3]"), "write 1"),
        (x().op("ReduceMedian", &["x"], &["y"], "axes = [1, -1]"), "name axis 1 twice"),
        (x().op("Neg", &["x"], &["y"], "axis = 0"), "unknown attribute `axis`"),
        (unsupported, "Det (`Det:a`, `Det:b`), STFT (`STFT:c`)"),
    ] {
        let message = scenario.load().cost().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

fn created(profile: &Profile, name: &str) -> (String, String, usize) {
    let input = profile.inputs.iter().find(|input| input.name == name).unwrap();
    (input.chosen_by.clone(), input.layout.clone(), input.tiles_used)
}

#[test]
fn inputs_with_no_creator_rotate_from_the_last_read() {
    let inputs = Scenario::default().input("x", DType::F32, &[1000]).input("b", DType::F32, &[10]);
    let profile = inputs.op("Bucketize", &["x", "b"], &["y"], "").load().cost().unwrap();
    assert_eq!(created(&profile, "b"), ("default".into(), "linear".into(), 1));
    assert_eq!(created(&profile, "x"), ("default".into(), "linear@1".into(), 30));
    assert!(
        (31..61).all(|tile| profile.tiles.compute_cycles[tile] > 0)
            && profile.tiles.compute_cycles[61] == 0
    );
}

#[test]
fn two_slices_each_lay_out_their_own_part_of_an_input() {
    let halves =
        Scenario::default().input("x", DType::F32, &[64, 64]).op("Split", &["x"], &["a", "b"], "");
    let sorted = halves.op("Sort", &["a"], &["v", "i"], "axis = 0").op(
        "Sort",
        &["b"],
        &["w", "j"],
        "axis = 1",
    );
    let profile = sorted.load().tiles(16).algorithm("Sort", "merge").cost().unwrap();
    let (chosen_by, _, _) = created(&profile, "x");
    assert_eq!((&*chosen_by, profile.totals.bytes_received), ("Sort:v", 0));
}

#[test]
fn an_input_can_lie_like_a_later_output_but_not_like_its_own() {
    let inputs =
        Scenario::default().input("a", DType::F32, &[64, 64]).input("c", DType::F32, &[64, 64]);
    let graph = inputs
        .op("Neg", &["c"], &["n"], "")
        .op("Transpose", &["a"], &["t"], "")
        .op("Add", &["n", "t"], &["y"], "")
        .load();
    let like =
        |other: &str| graph.clone().layout("c", format!("like:{other}").parse().unwrap()).cost();
    assert_eq!(like("t").unwrap().totals.bytes_received, 0);
    assert!(
        like("y")
            .unwrap_err()
            .to_string()
            .contains("`c` cannot be laid out like a tensor that depends on it")
    );
}

#[test]
fn outputs_of_one_op_can_follow_each_others_layouts_but_not_in_a_circle() {
    let split =
        Scenario::default().input("x", DType::F32, &[6]).op("Split", &["x"], &["a", "b", "c"], "");
    let cost = |last: &str| {
        let layouts = [("x", "tile:0"), ("a", "like:b"), ("b", "like:c"), ("c", last)];
        layouts
            .iter()
            .fold(split.load(), |simulation, (name, layout)| {
                simulation.layout(name, layout.parse().unwrap())
            })
            .cost()
    };
    assert_eq!(cost("tile:5").unwrap().tiles.bytes_received[5], 24);
    assert!(cost("like:a").unwrap_err().to_string().contains("depends on it"));
}

#[test]
fn the_largest_unsigned_integers_keep_their_order_and_their_means() {
    let large = |values: &[u64]| Array::new(&[values.len()], values).unwrap();
    let two = Scenario::default().input("x", DType::U64, &[2]).input("other", DType::U64, &[2]);
    let given = |model: Scenario| {
        model.load().input("x", large(&[7, u64::MAX - 9])).input("other", large(&[5, 1 << 63]))
    };
    for algorithm in ["loop", "search"] {
        let buckets = given(two.clone().op("Bucketize", &["x", "other"], &["y"], ""));
        let run = buckets.algorithm("Bucketize", algorithm).run().unwrap();
        assert_eq!(run.output("y").unwrap().to_vec::<i32>().unwrap(), [1, 2], "{algorithm}");
    }
    let read = ["x", "at", "other"];
    let mean = two.input("at", DType::I32, &[2]).op("Scatter", &read, &["y"], "reduction = 'mean'");
    let run = given(mean).input("at", Array::new(&[2], &[1, 0]).unwrap()).run().unwrap();
    assert_eq!(run.output("y").unwrap(), &large(&[(1 << 62) + 3, (1 << 63) - 3]));
}

#[test]
fn bucketize_refuses_boundaries_that_do_not_ascend() {
    for edges in [&[1.0f32, 3.0, 2.0][..], &[2.0, 1.0, 3.0], &[1.0, f32::NAN], &[f32::NAN]] {
        for algorithm in ["loop", "search"] {
            let scenario = Scenario::default()
                .input("x", DType::F32, &[5])
                .input("edges", DType::F32, &[edges.len()])
                .op("Bucketize", &["x", "edges"], &["y"], "");
            let simulation = scenario.load().algorithm("Bucketize", algorithm);
            let given = simulation.input("edges", Array::new(&[edges.len()], edges).unwrap());
            let error = given.run().unwrap_err().to_string();
            assert!(error.contains("must ascend"), "{edges:?}, {algorithm}: {error}");
        }
    }
}
