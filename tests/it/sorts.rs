//! Sort and TopK against a plain stable sort.

use std::cmp::Ordering;

use ipusim::{Array, DType, Layout, Profile, Simulation};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Sample, Scenario, pick, random_layout, random_tiles, samples, seeded};

const ALGORITHMS: [&str; 3] = ["merge", "bitonic", "edge-swap"];

#[derive(Clone, Debug)]
struct Case {
    shape: Vec<usize>,
    axis: usize,
    /// A TopK if given, and otherwise a Sort.
    k: Option<usize>,
    descending: bool,
    reads_values: bool,
    algorithm: &'static str,
    layout: Layout,
    tiles: usize,
}

impl Case {
    /// An ascending Sort of each row on a whole chip.
    fn of_rows(rows: usize, len: usize, algorithm: &'static str) -> Self {
        Self {
            shape: vec![rows, len],
            axis: 1,
            k: None,
            descending: false,
            reads_values: true,
            algorithm,
            layout: "auto".parse().unwrap(),
            tiles: 1472,
        }
    }

    fn random(rng: &mut Pcg64, algorithm: &'static str) -> Self {
        let mut shape: Vec<usize> =
            (0..rng.random_range(1..=3)).map(|_| rng.random_range(1..=5)).collect();
        let axis = rng.random_range(0..shape.len());
        let tiles = random_tiles(rng);
        let longest = pick(rng, &[4, 20, if algorithm == "edge-swap" { 50 } else { 400 }]);
        shape[axis] = rng.random_range(1..=longest);
        let most = shape[axis].min(pick(rng, &[4, longest]));
        Self {
            k: rng.random_bool(0.5).then(|| rng.random_range(0..=most)),
            descending: rng.random(),
            reads_values: true,
            layout: random_layout(rng, &shape, tiles),
            shape,
            axis,
            algorithm,
            tiles,
        }
    }

    fn simulation(&self, dtype: DType) -> Simulation {
        let axis = self.axis;
        let descending = u8::from(self.descending);
        let (op_type, attributes) = match self.k {
            Some(k) => ("TopK", format!("axis = {axis}\nk = {k}\nlargest = {descending}")),
            None => ("Sort", format!("axis = {axis}\ndescending = {descending}")),
        };
        Scenario::default()
            .input("x", dtype, &self.shape)
            .op(op_type, &["x"], &["values", "indices"], &attributes)
            .outputs(if self.reads_values { &["values", "indices"] } else { &["indices"] })
            .load()
            .tiles(self.tiles)
            .layout("x", self.layout.clone())
            .algorithm(op_type, self.algorithm)
    }

    /// The values and the indices, one row at a time.
    fn expected<T: Sample>(&self, x: &[T]) -> (Vec<T>, Vec<i64>) {
        let len = self.shape[self.axis];
        let inner = self.shape[self.axis + 1..].iter().product();
        let k = self.k.unwrap_or(len);
        let mut values = vec![x[0]; x.len() / len * k];
        let mut indices = vec![0; values.len()];
        for outer in 0..x.len() / len / inner {
            for offset in 0..inner {
                let key = |at: usize| x[(outer * len + at) * inner + offset];
                let mut order: Vec<usize> = (0..len).collect();
                order.sort_by(|&a, &b| {
                    let ascending = compare(key(a), key(b));
                    if self.descending { ascending.reverse() } else { ascending }
                });
                for (rank, &at) in order[..k].iter().enumerate() {
                    let place: usize = (outer * k + rank) * inner + offset;
                    values[place] = key(at);
                    indices[place] = at as i64;
                }
            }
        }
        (values, indices)
    }

    /// Runs on random values, and checks the outputs bit for bit.
    fn check<T: Sample>(&self, rng: &mut Pcg64) -> Profile {
        let x = samples::<T>(rng, &self.shape);
        let about = format!("{} {self:?}", T::DTYPE);
        let simulation = self.simulation(T::DTYPE).input("x", Array::new(&self.shape, &x).unwrap());
        let run = simulation.run().unwrap_or_else(|error| panic!("{about}: {error}"));
        let (values, indices) = self.expected(&x);
        let mut shape = self.shape.clone();
        shape[self.axis] = self.k.unwrap_or(shape[self.axis]);
        let indices = match self.k {
            Some(_) => Array::new(&shape, &indices),
            None => Array::new(&shape, &indices.iter().map(|&i| i as i32).collect::<Vec<_>>()),
        };
        assert_eq!(run.output("indices").unwrap(), &indices.unwrap(), "{about}");
        let values = self.reads_values.then(|| Array::new(&shape, &values).unwrap());
        assert_eq!(run.output("values").ok(), values.as_ref(), "{about}");
        run.profile().clone()
    }
}

/// NaN is above everything else, and -0 equals +0.
fn compare<T: PartialOrd>(a: T, b: T) -> Ordering {
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    a.partial_cmp(&b).unwrap_or_else(|| is_nan(&a).cmp(&is_nan(&b)))
}

fn check_every_type(algorithm: &'static str, seed: u64) {
    let checks = [
        Case::check::<half::f16>,
        Case::check::<f32>,
        Case::check::<f64>,
        Case::check::<i8>,
        Case::check::<i16>,
        Case::check::<i32>,
        Case::check::<i64>,
        Case::check::<u8>,
        Case::check::<u16>,
        Case::check::<u32>,
    ];
    let rng = &mut seeded(seed);
    for check in checks.iter().cycle().take(200) {
        check(&Case::random(rng, algorithm), rng);
    }
}

/// The share of the machine's compute time that its tiles spend working.
fn utilisation(profile: &Profile) -> f64 {
    let busy: u64 = profile.tiles.compute_cycles.iter().sum();
    busy as f64 / (profile.totals.compute_cycles * profile.target.total_tiles as u64) as f64
}

#[test]
fn merge_is_a_stable_sort_under_any_layout() {
    check_every_type("merge", 1);
}

#[test]
fn bitonic_is_a_stable_sort_under_any_layout() {
    check_every_type("bitonic", 2);
}

#[test]
fn edge_swap_is_a_stable_sort_under_any_layout() {
    check_every_type("edge-swap", 3);
}

#[test]
fn the_bitonic_network_is_right_for_every_small_length_and_k() {
    let rng = &mut seeded(4);
    for len in 1..=40 {
        for k in 1..=len {
            let descending = rng.random();
            let case = Case::of_rows(12, len, "bitonic");
            Case { k: Some(k), descending, tiles: 3, ..case }.check::<f32>(rng);
        }
    }
}

#[test]
fn there_may_be_more_tiles_than_elements() {
    let rng = &mut seeded(5);
    for algorithm in ALGORITHMS {
        for k in [None, Some(2)] {
            let layout = "grid:3x7@1460".parse().unwrap();
            Case { k, layout, ..Case::of_rows(3, 7, algorithm) }.check::<f32>(rng);
        }
    }
}

#[test]
fn a_cost_only_run_equals_a_full_one() {
    let rng = &mut seeded(6);
    for algorithm in ["merge", "bitonic"].repeat(20) {
        let case = Case::random(rng, algorithm);
        let cost = case.simulation(DType::F32).cost().unwrap();
        assert_eq!(cost, case.check::<f32>(rng), "{case:?}");
    }
}

#[test]
fn the_thread_count_changes_nothing() {
    for algorithm in ALGORITHMS {
        // Small steps run on one thread whatever is asked.
        let layout = "grid:30x2".parse().unwrap();
        let case = Case { layout, ..Case::of_rows(20_000, 8, algorithm) };
        let [one, many] =
            [1, 5].map(|threads| case.simulation(DType::F32).threads(threads).run().unwrap());
        assert_eq!(one.profile(), many.profile(), "{algorithm}");
        assert!(one.outputs().eq(many.outputs()), "{algorithm}");
    }
}

#[test]
fn indices_are_right_when_the_values_go_unread() {
    let rng = &mut seeded(7);
    for algorithm in ALGORITHMS.repeat(20) {
        Case { reads_values: false, ..Case::random(rng, algorithm) }.check::<f32>(rng);
    }
}

#[test]
fn merge_stores_no_values_that_go_unread() {
    let peak = |reads_values| {
        let case = Case { reads_values, tiles: 1, ..Case::of_rows(100, 32, "merge") };
        let memory = case.simulation(DType::F32).cost().unwrap().memory;
        memory.max_tile_bytes - memory.by_kind.code
    };
    assert_eq!(peak(true) - peak(false), 100 * 32 * 4);
}

#[test]
fn a_few_long_rows_are_shared_among_many_tiles() {
    let rng = &mut seeded(8);
    for k in [None, Some(50)] {
        let profile = Case { k, ..Case::of_rows(4, 32_000, "merge") }.check::<f32>(rng);
        let busy = profile.tiles.compute_cycles.iter().filter(|&&cycles| cycles > 0).count();
        assert!(busy >= 500, "{busy} tiles for k = {k:?}");
    }
}

#[test]
fn a_row_too_long_for_one_tile_fits() {
    let profile = Case::of_rows(1, 200_000, "merge").check::<f32>(&mut seeded(9));
    assert!(200_000 * 4 > profile.target.tile_bytes && profile.memory.fits);
}

#[test]
fn many_short_rows_keep_the_machine_busy() {
    let profile = Case::of_rows(100_000, 3, "merge").check::<i32>(&mut seeded(10));
    assert!(utilisation(&profile) > 0.8, "{}", utilisation(&profile));
}
