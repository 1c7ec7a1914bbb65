//! Gathers and scatters by run-time indices: their values under any plan, and what their plans cost.

use ipusim::DType::{F32, I32};
use ipusim::{Array, Element, Objective, Simulation, f16};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Scenario, pick, random_layout, random_tiles, rounds, seeded};
use crate::onnx::run;

/// A table `[groups, rows, width]`, and `count` indices for each group.
#[derive(Clone, Copy, Debug)]
struct Sizes {
    groups: usize,
    rows: usize,
    width: usize,
    count: usize,
}

impl Sizes {
    fn random(rng: &mut Pcg64) -> Self {
        Self {
            groups: pick(rng, &[1, 1, 2, 7]),
            rows: pick(rng, &[1, 2, 9, 64, 301]),
            width: pick(rng, &[1, 2, 3, 8, 21]),
            count: pick(rng, &[1, 5, 40, 333]),
        }
    }

    /// Some count from the end, and many repeat.
    fn indices(self, rng: &mut Pcg64) -> Vec<i32> {
        let rows = self.rows as i32;
        (0..self.groups * self.count).map(|_| rng.random_range(-rows..rows)).collect()
    }

    /// Where in the table the `nth` element that is read or written lies.
    fn place(self, indices: &[i32], nth: usize) -> usize {
        let index = nth / self.width;
        let row = indices[index].rem_euclid(self.rows as i32) as usize;
        (index / self.count * self.rows + row) * self.width + nth % self.width
    }

    /// A plan for up to 81 tiles that cuts columns between words of `per_word` elements.
    fn plan(self, rng: &mut Pcg64, per_word: usize, cuts_indices: bool) -> String {
        let mut parts = |most: usize| rng.random_range(1..=most.min(3));
        let indices = if cuts_indices { parts(self.count) } else { 1 };
        format!(
            "groups:{},rows:{},columns:{},indices:{indices},passes:{}",
            parts(self.groups),
            parts(self.rows),
            parts(self.width.div_ceil(per_word)),
            parts(self.count / indices),
        )
    }
}

/// The same simulation on random tiles, with `x` in a random layout, under `plan` or a planner's own.
fn varied(rng: &mut Pcg64, simulation: Simulation, x: &[usize], plan: &str) -> Simulation {
    let plan = pick(rng, &[plan, plan, "auto", "replanned", "share:0.0005"]);
    let tiles = if plan.contains("rows") { 81 } else { random_tiles(rng) };
    simulation.tiles(tiles).layout("x", random_layout(rng, x, tiles)).plan("lookup", plan)
}

fn small_numbers<T>(rng: &mut Pcg64, len: usize, from: fn(i8) -> T) -> Vec<T> {
    (0..len).map(|_| from(rng.random_range(-3..4))).collect()
}

fn check_gather<T: Element + PartialEq + std::fmt::Debug>(rng: &mut Pcg64, from: fn(i8) -> T) {
    let sizes = Sizes::random(rng);
    let Sizes { groups, rows, width, count } = sizes;
    let shape = [groups, rows, width];
    let x: Vec<T> = (0..groups * rows * width).map(|_| from(rng.random())).collect();
    let at = sizes.indices(rng);
    let simulation = Scenario::default()
        .input("x", T::DTYPE, &shape)
        .input("at", I32, &[groups, count, 1])
        .op("GatherND", &["x", "at"], &["y"], "name = 'lookup'\nbatch_dims = 1")
        .load()
        .input("x", Array::new(&shape, &x).unwrap())
        .input("at", Array::new(&[groups, count, 1], &at).unwrap());
    let plan = sizes.plan(rng, 4usize.div_ceil(size_of::<T>()), true);
    let got = run(&varied(rng, simulation, &shape, &plan));
    let want: Vec<T> = (0..at.len() * width).map(|nth| x[sizes.place(&at, nth)]).collect();
    assert_eq!(got.output("y").unwrap().to_vec::<T>().unwrap(), want, "{sizes:?}");
}

#[test]
fn a_gather_equals_a_plain_loop_under_any_plan() {
    for seed in 0..25 * rounds() {
        let rng = &mut seeded(seed);
        check_gather(rng, f32::from);
        check_gather(rng, f16::from);
        check_gather(rng, i64::from);
        check_gather(rng, i8::from);
    }
}

/// The numbers are whole and small, so that sums are exact in any order.
fn check_scatter<T: Element + PartialOrd + std::fmt::Debug>(
    rng: &mut Pcg64,
    from: fn(i8) -> T,
    add: fn(T, T) -> T,
) {
    let mut sizes = Sizes::random(rng);
    // ScatterND takes whole rows, and ScatterElements takes groups.
    if sizes.groups > 1 {
        sizes.width = 1;
    }
    let Sizes { groups, rows, width, count } = sizes;
    let (op_type, axis, shapes) = if groups > 1 {
        ("ScatterElements", "axis = 1", [[groups, rows], [groups, count], [groups, count]])
    } else {
        ("ScatterND", "", [[rows, width], [count, 1], [count, width]])
    };
    let [x_shape, at_shape, updates_shape] = shapes;
    let x = small_numbers(rng, groups * rows * width, from);
    let updates = small_numbers(rng, groups * count * width, from);
    let at = sizes.indices(rng);
    let reduction = pick(rng, &["add", "add", "add", "none", "max"]);
    let mut want = x.clone();
    for (nth, &update) in updates.iter().enumerate() {
        let old = &mut want[sizes.place(&at, nth)];
        if reduction == "add" {
            *old = add(*old, update);
        } else if reduction == "none" || update > *old {
            *old = update;
        }
    }
    let attributes = format!("name = 'lookup'\nreduction = '{reduction}'\n{axis}");
    let simulation = Scenario::default()
        .input("x", T::DTYPE, &x_shape)
        .input("at", I32, &at_shape)
        .input("updates", T::DTYPE, &updates_shape)
        .op(op_type, &["x", "at", "updates"], &["y"], &attributes)
        .load()
        .input("x", Array::new(&x_shape, &x).unwrap())
        .input("at", Array::new(&at_shape, &at).unwrap())
        .input("updates", Array::new(&updates_shape, &updates).unwrap());
    let plan = sizes.plan(rng, 4usize.div_ceil(size_of::<T>()), reduction == "add");
    let other = if reduction == "max" { "scan" } else { pick(rng, &["scan", "split"]) };
    let by_other = simulation.clone().tiles(random_tiles(rng)).algorithm("lookup", other);
    for simulation in [varied(rng, simulation, &x_shape, &plan), by_other] {
        let got = run(&simulation).output("y").unwrap().to_vec::<T>().unwrap();
        assert_eq!(got, want, "{reduction} with {sizes:?}");
    }
}

#[test]
fn a_scatter_equals_a_plain_loop_under_any_plan_and_algorithm() {
    for seed in 0..25 * rounds() {
        let rng = &mut seeded(seed);
        check_scatter(rng, f32::from, |a, b| a + b);
        check_scatter(rng, f16::from, |a, b| a + b);
        check_scatter(rng, i64::from, |a, b| a + b);
        check_scatter(rng, |small| small.wrapping_mul(50), i8::wrapping_add);
    }
}

fn embedding(rows: usize, width: usize, count: usize) -> Simulation {
    Scenario::default()
        .weight("table", F32, &[rows, width])
        .input("at", I32, &[count])
        .op("Gather", &["table", "at"], &["y"], "name = 'lookup'")
        .load()
}

#[test]
fn an_embedding_s_gradient_and_its_step_in_place_count_each_lookup() {
    for seed in 0..30 * rounds() {
        let rng = &mut seeded(seed);
        let sizes = Sizes { groups: 1, ..Sizes::random(rng) };
        let Sizes { rows, width, count, .. } = sizes;
        let table = small_numbers(rng, rows * width, f32::from);
        let at = sizes.indices(rng);
        let mut gradient = vec![0.0; table.len()];
        for nth in 0..count * width {
            gradient[sizes.place(&at, nth)] += 1.0;
        }
        let simulation = embedding(rows, width, count)
            .tiles(random_tiles(rng))
            .input("table", Array::new(&[rows, width], &table).unwrap())
            .input("at", Array::new(&[count], &at).unwrap());
        let output = |simulation: Simulation, name: &str| {
            run(&simulation).output(name).unwrap().to_vec::<f32>().unwrap()
        };
        assert_eq!(output(simulation.clone().grad("table"), "grad:table"), gradient);
        let stepped: Vec<_> = table.iter().zip(&gradient).map(|(old, dy)| old - dy / 2.0).collect();
        assert_eq!(output(simulation.train("sgd").learning_rate(0.5), "new:table"), stepped);
    }
}

#[test]
fn a_table_that_is_updated_in_place_never_moves() {
    let table_bytes = 50_000 * 64 * 4;
    let profile = embedding(50_000, 64, 100).train("sgd").cost().unwrap();
    assert!(profile.totals.bytes_received < table_bytes / 2, "{:?}", profile.totals);
}

#[test]
fn a_tile_pays_for_the_hits_that_it_can_expect() {
    // One tile has all of 600 rows, or a tenth of them. A hit takes 21 issues, and a miss 8.
    let compute = |plan: &str, count: usize| {
        let simulation = Scenario::default()
            .input("x", F32, &[600, 2])
            .input("at", I32, &[count, 1])
            .input("updates", F32, &[count, 2])
            .op("ScatterND", &["x", "at", "updates"], &["y"], "name = 'lookup'")
            .load();
        simulation.tiles(10).plan("lookup", plan).cost().unwrap().totals.compute_cycles
    };
    for (plan, hits) in [("whole", 100), ("rows:10", 10)] {
        let more = compute(plan, 1200) - compute(plan, 600);
        let kernel = 6 * (21 * hits + 8 * (600 - hits));
        assert!((kernel..kernel + 1000).contains(&more), "{plan}: {more}, not {kernel}");
    }
}

#[test]
fn finding_the_holders_of_split_rows_is_slower_unless_a_shift_divides_by_their_number() {
    let cycles = |rows| {
        embedding(rows, 2, 32).plan("lookup", "rows:4").cost().unwrap().totals.compute_cycles
    };
    assert!(cycles(4 * 65) > cycles(4 * 64) + 1500);
}

#[test]
fn tune_replans_a_gather_that_poplibs_plans_badly() {
    let simulation = Scenario::default()
        .input("x", F32, &[1024, 64])
        .input("at", I32, &[64])
        .op("Gather", &["x", "at"], &["y"], "name = 'lookup'")
        .load();
    let cycles = |plan: &str| simulation.clone().plan("lookup", plan).cost().unwrap().totals.cycles;
    assert!(2 * cycles("replanned") < cycles("auto"));
    let is_replanned = |simulation: Simulation| {
        let tuning = simulation.tune(Objective::Cycles, Some(40)).unwrap();
        tuning.changes.iter().any(|change| change.to == "replanned")
    };
    assert!(is_replanned(simulation.clone()));
    assert!(!is_replanned(simulation.vendor(true)));
}

#[test]
fn a_plan_that_an_algorithm_cannot_follow_is_refused() {
    for (reduction, algorithm, plan, cause) in [
        ("add", "scan", "indices:2", "`scan` cannot take a plan that cuts `indices`"),
        ("none", "planned", "indices:2", "`indices` can be cut into at most 1"),
        ("none", "split", "rows:2", "`split` plans an overwrite itself"),
        ("add", "planned", "rows:2,replanned", "`replanned` chooses the split itself"),
        ("add", "planned", "in-place", "`in-place` is for a Loop or a Scan"),
    ] {
        let attributes = format!("name = 'lookup'\nreduction = '{reduction}'");
        let simulation = Scenario::default()
            .input("x", F32, &[50])
            .input("at", I32, &[90])
            .input("updates", F32, &[90])
            .op("ScatterElements", &["x", "at", "updates"], &["y"], &attributes)
            .load();
        let error =
            simulation.algorithm("lookup", algorithm).plan("lookup", plan).cost().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
