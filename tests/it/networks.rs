//! Products and convolutions against plain loops, and several IPUs.

use half::f16;
use ipusim::{Array, DType, Simulation, Target};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Scenario, pick, random_layout, random_tiles, seeded};

/// Small whole numbers, whose sums are exact in any order.
fn whole_numbers(rng: &mut Pcg64, shape: &[usize]) -> Vec<f32> {
    (0..shape.iter().product()).map(|_: usize| rng.random_range(-4..5) as f32).collect()
}

fn product(op_type: &str, dtype: DType, x: &[usize], w: &[usize], attributes: &str) -> Simulation {
    Scenario::default()
        .input("x", dtype, x)
        .input("w", dtype, w)
        .op(op_type, &["x", "w"], &["y"], attributes)
        .load()
}

#[test]
fn a_convolution_equals_plain_loops_under_any_layout_and_plan() {
    for seed in 0..60 {
        let rng = &mut seeded(seed);
        let [batch, groups, taps, stride, dilation] = [(); 5].map(|()| rng.random_range(1..4));
        let [inner, columns, len] = [(); 3].map(|()| rng.random_range(7..30));
        let pad = rng.random_range(0..3);
        let tiles = random_tiles(rng);
        let x_shape = [batch, groups * inner, len];
        let w_shape = [groups * columns, inner, taps];
        let x = whole_numbers(rng, &x_shape);
        let w = whole_numbers(rng, &w_shape);
        let attributes = format!(
            "group = {groups}\nstrides = [{stride}]\ndilations = [{dilation}]\npads = [{pad}, {pad}]"
        );
        let simulation = product("Conv", DType::F32, &x_shape, &w_shape, &attributes)
            .input("x", Array::new(&x_shape, &x).unwrap())
            .input("w", Array::new(&w_shape, &w).unwrap())
            .layout("x", random_layout(rng, &x_shape, tiles))
            .layout("w", random_layout(rng, &w_shape, tiles))
            .memory_share(pick(rng, &[0.6, 0.002]))
            .tiles(tiles);

        let outputs = (len + 2 * pad - (taps - 1) * dilation - 1) / stride + 1;
        let mut expected = vec![0.0; batch * groups * columns * outputs];
        for (at, sum) in expected.iter_mut().enumerate() {
            let row = at / outputs / (groups * columns);
            let filter = at / outputs % (groups * columns);
            let output = at % outputs;
            for (channel, tap) in
                (0..inner).flat_map(|channel| (0..taps).map(move |tap| (channel, tap)))
            {
                let source = (output * stride + tap * dilation)
                    .checked_sub(pad)
                    .filter(|&source| source < len);
                let line = (row * groups + filter / columns) * inner + channel;
                *sum += source.map_or(0.0, |source| {
                    x[line * len + source] * w[(filter * inner + channel) * taps + tap]
                });
            }
        }
        let run = simulation.run().unwrap();
        assert_eq!(run.output("y").unwrap().to_vec::<f32>().unwrap(), expected, "seed {seed}");
        assert_eq!(run.profile(), &simulation.cost().unwrap());
    }
}

#[test]
fn f16_products_accumulate_in_f32() {
    let ones = |shape: &[usize]| Array::new(shape, &[f16::ONE; 4096]).unwrap();
    let dot = product("MatMul", DType::F16, &[1, 4096], &[4096, 1], "")
        .input("x", ones(&[1, 4096]))
        .input("w", ones(&[4096, 1]));
    for tiles in [1, 64] {
        let run = dot.clone().tiles(tiles).memory_share(0.01).run().unwrap();
        assert_eq!(run.output("y").unwrap().to_vec::<f16>().unwrap(), [f16::from_f32(4096.0)]);
    }
}

#[test]
fn a_smaller_memory_share_trades_cycles_for_memory() {
    let matmul = product("MatMul", DType::F32, &[256, 1024], &[1024, 256], "").tiles(16);
    let [roomy, tight] = [0.6, 0.1].map(|share| matmul.clone().memory_share(share).cost().unwrap());
    assert!(tight.memory.max_tile_bytes < roomy.memory.max_tile_bytes);
    assert!(tight.totals.supersteps > roomy.totals.supersteps);
    assert!(
        roomy.totals.compute_cycles >= 256 * 1024 * 256 / (16 * 16),
        "faster than the machine's peak"
    );
}

#[test]
fn a_gradient_creates_its_input() {
    let profile = product("MatMul", DType::F16, &[64, 96], &[96, 80], "").grad("w").cost().unwrap();
    assert_eq!(
        profile.inputs.iter().find(|input| input.name == "grad:y").unwrap().chosen_by,
        "MatMul:y/grad"
    );
}

#[test]
fn local_response_normalisation_follows_its_formula_and_has_no_gradient() {
    let scenario = Scenario::default().input("x", DType::F32, &[1, 3, 1]);
    let lrn = scenario.op("LRN", &["x"], &["y"], "size = 2\nalpha = 2\nbeta = 1\nbias = 3").load();
    let run =
        lrn.clone().input("x", Array::new(&[1, 3, 1], &[1f32, 2.0, 1.0]).unwrap()).run().unwrap();
    assert_eq!(run.output("y").unwrap().to_vec::<f32>().unwrap(), [0.125, 0.25, 0.25]);
    assert!(
        lrn.grad("x")
            .cost()
            .unwrap_err()
            .to_string()
            .contains("op `LRN:y` (LRN): it has no gradient")
    );
}

/// Jia et al., arXiv 1912.03413: nanoseconds for one word, and GB/s from all tiles at once.
#[test]
fn transfers_between_mk1_chips_are_as_measured() {
    for (ipu, nanoseconds, rate) in [(1, 633.0, 55.0), (2, 524.0, 27.72), (3, 779.0, 27.71)] {
        let time = |tiles: usize, words: usize| {
            let copy = Scenario::default()
                .input("x", DType::F32, &[tiles, words])
                .op("Identity", &["x"], &["y"], "")
                .load();
            let at = |ipu: usize| format!("grid:{tiles}x1@{}", 1216 * ipu).parse().unwrap();
            let totals = copy
                .target(Target::named("mk1").unwrap())
                .ipus(16)
                .layout("x", at(0))
                .layout("y", at(ipu))
                .cost()
                .unwrap()
                .totals;
            assert_eq!(totals.bytes_between_ipus as usize, 4 * tiles * words);
            totals.cycles as f64 / 1.6
        };
        for error in [time(1, 1) / nanoseconds, time(1216, 4096) * rate / (1216.0 * 16384.0)] {
            assert!((0.95..1.05).contains(&error), "to IPU {ipu}: {error}");
        }
    }
}

#[test]
fn gemm_leaves_out_a_term_whose_factor_is_zero() {
    let inputs = ["a", "b", "c"]
        .iter()
        .fold(Scenario::default(), |scenario, name| scenario.input(name, DType::F32, &[1, 1]));
    let gemm = inputs.op("Gemm", &["a", "b", "c"], &["y"], "beta = 0.0").load();
    let one = |value: f32| Array::new(&[1, 1], &[value]).unwrap();
    let run = gemm.input("a", one(2.0)).input("b", one(3.0)).input("c", one(f32::INFINITY)).run();
    assert_eq!(run.unwrap().output("y").unwrap(), &one(6.0));
}

#[test]
fn the_maximum_of_nothing_but_padding_is_the_lowest_value() {
    let pool = Scenario::default().input("x", DType::I8, &[1, 1, 1]);
    let pool = pool.op("MaxPool", &["x"], &["y"], "kernel_shape = [1]\npads = [1, 0]").load();
    let run = pool.input("x", Array::new(&[1, 1, 1], &[-5i8]).unwrap()).run().unwrap();
    assert_eq!(run.output("y").unwrap().to_vec::<i8>().unwrap(), [i8::MIN, -5]);
}

#[test]
fn the_average_of_nothing_but_padding_is_zero() {
    let pool = Scenario::default().input("x", DType::F32, &[1, 1, 1]);
    let pool = pool.op("AveragePool", &["x"], &["y"], "kernel_shape = [1]\npads = [1, 0]").load();
    let run = pool.input("x", Array::new(&[1, 1, 1], &[5f32]).unwrap()).run().unwrap();
    assert_eq!(run.output("y").unwrap().to_vec::<f32>().unwrap(), [0.0, 5.0]);
}

#[test]
fn plans_shared_between_clones_change_no_profile() {
    let load = || ipusim::Simulation::load("examples/matmul_top_k.toml").unwrap();
    let shared = load();
    for (tiles, share) in [(64, 0.6), (64, 0.02), (61, 0.02), (64, 0.6), (64, 0.6)] {
        let cost = |simulation: ipusim::Simulation| {
            simulation.tiles(tiles).memory_share(share).cost().unwrap()
        };
        assert_eq!(cost(shared.clone()), cost(load()));
    }
}
