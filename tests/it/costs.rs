//! All work is charged, at its own rate, and nothing is charged that the program does not hold.

use ipusim::DType::{self, F16, F32, I32};
use ipusim::{Array, ComputeSet, Profile, ProgramBuilder, Target, TileId, TileMemory, Vertex};
use serde_json::Value;

use crate::common::{Folder, Scenario};

/// On one tile, so that every figure is the kernel's.
fn alone(scenario: &Scenario) -> Profile {
    scenario.load().tiles(1).cost().unwrap()
}

/// Issues for each element, from the slope between two sizes. Six workers each issue once in six cycles,
/// so this is also tile cycles an element.
fn rate(of_len: impl Fn(usize) -> Scenario) -> f64 {
    let [short, long] = [2400, 4800].map(|len| alone(&of_len(len)).totals.compute_cycles);
    (long - short) as f64 / 2400.0
}

fn element_wise(op_type: &str, dtype: DType, inputs: &[&str], attributes: &str) -> f64 {
    rate(|len| {
        let declared =
            inputs.iter().fold(Scenario::default(), |scenario, x| scenario.input(x, dtype, &[len]));
        declared.op(op_type, inputs, &["y"], attributes)
    })
}

fn integers(scenario: Scenario, name: &str, values: &[i64]) -> Scenario {
    scenario.op("Constant", &[], &[name], &format!("value_ints = {values:?}"))
}

#[test]
fn a_broadcast_operand_pays_for_its_reordering() {
    let copy_cycles = |rows: usize, step: i64| {
        let slice = match step {
            1 => "starts = [0]\nends = [4096]".to_owned(),
            _ => format!("starts = [-1]\nends = [-5000]\nsteps = [{step}]"),
        };
        let scenario = Scenario::default()
            .input("x", F32, &[rows, 4096])
            .input("row", F32, &[4096])
            .op("Slice", &["row"], &["seen"], &slice)
            .op("Add", &["x", "seen"], &["y"], "");
        let linear = || "linear".parse().unwrap();
        let simulation = scenario.load().tiles(1).layout("x", linear()).layout("row", linear());
        simulation.cost().unwrap().totals.copy_cycles
    };
    assert!(copy_cycles(2, -1) > copy_cycles(2, 1));
    assert!(copy_cycles(2, -1) >= copy_cycles(1, -1));
}

#[test]
fn a_serial_f16_product_casts_once() {
    let scenario = Scenario::default()
        .input("a", F16, &[64, 1024])
        .input("b", F16, &[1024, 64])
        .op("MatMul", &["a", "b"], &["y"], "name = \"product\"");
    let folder = Folder::new();
    let path = folder.write("product.toml", scenario.text());
    let explained = |share: &str| {
        let mut command = assert_cmd::cargo::cargo_bin_cmd!("ipusim");
        command.arg("explain").arg(&path);
        command.args(["product", "--tiles", "1", "--cost-only", "--json", "--memory-share", share]);
        serde_json::from_slice::<Value>(&command.output().unwrap().stdout).unwrap().to_string()
    };
    let whole = explained("1");
    let serial = explained("0.1");
    assert!(whole.contains("partials cast"), "{whole}");
    assert!(!serial.contains("partials cast") && serial.contains("cast to f16"), "{serial}");
}

#[test]
fn an_f16_product_holds_its_f32_accumulators() {
    let scenario = Scenario::default().input("a", F16, &[256, 16]).input("b", F16, &[16, 256]).op(
        "MatMul",
        &["a", "b"],
        &["y"],
        "",
    );
    assert!(alone(&scenario).memory.max_tile_bytes >= 256 * 256 * (4 + 2));
}

#[test]
fn only_small_integer_constants_fold() {
    let cycles = |len: i64| {
        let constant = integers(Scenario::default(), "c", &(0..len).collect::<Vec<_>>());
        alone(&constant.op("Mul", &["c", "c"], &["y"], "")).totals.cycles
    };
    assert_eq!(cycles(64), 0);
    assert!(cycles(65) > 0);
}

#[test]
fn a_product_that_only_picks_a_slices_start_is_charged() {
    let scenario = integers(Scenario::default().input("x", I32, &[200]), "c", &[1; 100]);
    let scenario = integers(scenario, "end", &[102])
        .op("Reshape", &["c"], &["row"], "shape = [1, 100]")
        .op("MatMul", &["row", "c"], &["start"], "name = \"pick\"")
        .op("Slice", &["x", "start", "end"], &["y"], "");
    let x = Array::new(&[200], &(0..200i32).collect::<Vec<_>>()).unwrap();
    let run = scenario.load().input("x", x).run().unwrap();
    assert_eq!(run.output("y").unwrap().to_vec::<i32>().unwrap(), [100, 101]);
    assert!(run.profile().op("pick").unwrap().counts.cycles > 0);
}

struct Idle;

impl Vertex for Idle {
    fn issues(&self, _: &[usize], _: &[usize]) -> u64 {
        1
    }

    fn run(&self, _: &mut TileMemory<'_>) -> ipusim::Result<()> {
        Ok(())
    }
}

#[test]
fn a_result_of_a_program_built_by_hand_is_in_memory_once() {
    let peak = |len: usize| {
        let mut builder = ProgramBuilder::new(Target::default().with_tiles(1).unwrap());
        let y = builder.variable("y", F32, &[len], &"tile:0".parse().unwrap()).unwrap();
        let mut set = ComputeSet::new("write", Idle);
        set.add(TileId::new(0), &[], std::slice::from_ref(&y));
        builder.execute(set).unwrap();
        builder.output("y", &y).unwrap();
        builder.finish().cost().unwrap().memory.max_tile_bytes
    };
    assert_eq!(peak(2000) - peak(1000), 4000);
}

#[test]
fn a_gather_by_constants_is_a_view() {
    for indices in [&[2][..], &[0, 2, 4], &[5, 0, 0, -1, 3]] {
        let scenario = integers(Scenario::default().input("x", I32, &[6, 100]), "at", indices);
        let x = Array::new(&[6, 100], &(0..600i32).collect::<Vec<_>>()).unwrap();
        let gather = scenario.op("Gather", &["x", "at"], &["y"], "").load();
        let run = gather.input("x", x).run().unwrap();
        let rows = indices.iter().map(|index| index.rem_euclid(6) as i32);
        let expected: Vec<_> = rows.flat_map(|row| row * 100..(row + 1) * 100).collect();
        assert_eq!(run.output("y").unwrap().to_vec::<i32>().unwrap(), expected);
        assert_eq!(run.profile().totals.cycles, 0, "{indices:?}");
    }
}

#[test]
fn an_element_wise_op_writes_over_an_input_that_nothing_reads_later() {
    let chain = Scenario::default().input("x", F32, &[10_000]).op("Relu", &["x"], &["h"], "").op(
        "Exp",
        &["h"],
        &["y"],
        "",
    );
    let peak = |outputs: &[&str]| alone(&chain.clone().outputs(outputs)).memory.max_tile_bytes;
    assert!(peak(&["y"]) < 2 * 40_000);
    assert_eq!(peak(&["h", "y"]) - peak(&["y"]), 40_000);
}

#[test]
fn mod_gelu_and_clip_run_at_poplibs_rates() {
    for (dtype, modulo, gelu, clip) in [(F32, 66.5, 22.0, 1.0), (F16, 75.0, 16.0, 0.5)] {
        assert_eq!(element_wise("Mod", dtype, &["a", "b"], "fmod = 1"), modulo);
        assert_eq!(element_wise("Gelu", dtype, &["x"], ""), gelu);
        assert_eq!(element_wise("Clip", dtype, &["x"], "min = 0.0\nmax = 6.0"), clip);
    }
    assert_eq!(element_wise("Mod", I32, &["a", "b"], ""), 292.0);
}

#[test]
fn an_adding_scatter_is_not_costed_as_a_write() {
    let scatter = |dtype: DType, reduction: &str| {
        rate(|len| {
            Scenario::default()
                .input("x", dtype, &[1])
                .input("at", I32, &[len])
                .input("u", dtype, &[len])
                .op("ScatterElements", &["x", "at", "u"], &["y"], reduction)
        })
    };
    let write = scatter(F32, "");
    let add = scatter(F32, "reduction = \"add\"");
    assert_ne!(write, add);
    // Its rows are one element wide, which in f16 is less than a word.
    assert!(scatter(F16, "reduction = \"add\"") > 2.0 * add);
}

#[test]
fn bucketize_compares_in_the_type_of_its_input() {
    for algorithm in ["loop", "search"] {
        let cycles = |dtype: DType| {
            let scenario = Scenario::default()
                .input("x", dtype, &[6000])
                .input("edges", dtype, &[8])
                .op("Bucketize", &["x", "edges"], &["y"], "");
            let simulation = scenario.load().tiles(1).algorithm("Bucketize", algorithm);
            simulation.cost().unwrap().totals.compute_cycles
        };
        assert!(cycles(F16) < cycles(F32) && cycles(F32) < cycles(I32), "{algorithm}");
    }
}
