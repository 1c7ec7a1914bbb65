//! `ipusim check` and `Gate`, and the baselines of our own examples.

use assert_cmd::Command;
use ipusim::{DType, Gate, Level, Simulation};
use serde_json::{Value, json};

use crate::common::{Folder, Scenario};

const BASELINE: &str = "sort.baseline.json";

/// The op `s` sorts the columns of `x`; `rest` follows the `[layouts]` table.
fn sort(layout: &str, rest: &str) -> String {
    let scenario = Scenario::default().input("x", DType::F32, &[20, 110]);
    let scenario = scenario.op("Sort", &["x"], &["v", "i"], "name = 's'\naxis = 0");
    let algorithms =
        if rest.contains("[algorithms]") { "" } else { "[algorithms]\nSort = 'merge'\n" };
    format!("{}{algorithms}[layouts]\nx = '{layout}'\n{rest}", scenario.text())
}

fn recorded(scenario: &str) -> Folder {
    let folder = Folder::new();
    folder.write("sort.toml", scenario);
    check(&folder, ". --update", 0, &["baseline recorded"]);
    folder
}

/// Gives the standard output of a check that must exit with `code` and say each phrase on either
/// stream.
#[track_caller]
fn check(folder: &Folder, arguments: &str, code: i32, phrases: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ipusim"));
    command.current_dir(folder.path("")).arg("check").args(arguments.split(' '));
    let output = command.assert().code(code).get_output().clone();
    let all = String::from_utf8([&output.stdout[..], &output.stderr].concat()).unwrap();
    let unwrapped = all.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        assert!(unwrapped.contains(phrase), "no `{phrase}` in:\n{all}");
    }
    String::from_utf8(output.stdout).unwrap()
}

fn baseline(folder: &Folder) -> String {
    std::fs::read_to_string(folder.path(BASELINE)).unwrap()
}

fn edit_baseline(folder: &Folder, edit: impl FnOnce(&mut Value)) {
    let mut document = serde_json::from_str(&baseline(folder)).unwrap();
    edit(&mut document);
    folder.write(BASELINE, document.to_string());
}

#[test]
fn the_examples_cost_exactly_what_their_baselines_say() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ipusim"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args(["check", "examples", "--exact"]);
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}\nIf an unchanged example has a new figure, raise `cost_model` (COST_MODEL in \
         src/profile/mod.rs). Then run `cargo run -- check examples --update`.",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}

#[test]
fn a_rise_fails_in_every_form_with_the_op_and_the_cause() {
    let folder = recorded(&sort("rows:0", ""));
    let before = baseline(&folder);
    folder.write("sort.toml", sort("linear", "[algorithms]\ns = 'bitonic'"));
    let causes = ["op `s`", "from zero", "input `x`, from `rows:0", "from `merge` to `bitonic`"];
    let text = check(&folder, ".", 1, &causes);
    assert!(text.lines().all(|line| line.chars().count() <= 100), "{text}");
    check(&folder, ". --format markdown", 1, &causes);
    assert!(check(&folder, ". --format junit", 1, &causes).contains("<failure message="));
    let report: Value = serde_json::from_str(&check(&folder, ". --json", 1, &[])).unwrap();
    assert_eq!(report["cases"][0]["standing"], "worse");
    assert_eq!(baseline(&folder), before);
}

#[test]
fn each_gated_figure_is_judged_alone_in_total_and_in_an_op() {
    let folder = recorded(&sort("linear", ""));
    let original = baseline(&folder);
    let counts = ["cycles", "exchange_cycles", "bytes_sent", "bytes_received"];
    let gated =
        counts.iter().flat_map(|name| [format!("/totals/{name}"), format!("/ops/0/{name}")]);
    let shift = |pointer: &str, by: i64| {
        folder.write(BASELINE, &original);
        edit_baseline(&folder, |document| {
            let figure = document.pointer_mut(pointer).unwrap();
            *figure = json!(figure.as_i64().unwrap() + by);
        });
    };
    for pointer in gated.chain(["/memory/max_tile_bytes".to_owned()]) {
        shift(&pointer, -1);
        check(&folder, ".", 1, &["worse"]);
        check(&folder, ". --tolerance 0.0001%", 1, &["worse"]);
        check(&folder, ". --tolerance 5%", 0, &["within the tolerance"]);
        shift(&pointer, 1);
        check(&folder, ".", 0, &["better", "ipusim check --update"]);
        check(&folder, ". --exact", 1, &["the check is exact"]);
    }
    shift("/totals/messages", -1);
    check(&folder, ".", 0, &[]);
    check(&folder, ". --exact", 1, &["messages"]);
}

#[test]
fn a_rise_in_memory_is_not_blamed_on_the_reserve() {
    let folder = recorded(&sort("rows:0", ""));
    edit_baseline(&folder, |document| document["memory"]["max_tile_bytes"] = json!(1));
    let said = check(&folder, ".", 1, &["besides the reserve, `", "` is largest"]);
    assert!(!said.contains("stacks"), "{said}");
}

#[test]
fn a_new_op_rises_from_zero_and_a_lost_one_is_reported() {
    let extra = "[[ops]]\ntype = 'Neg'\nname = \"<b>|`\\u001b\"\ninputs = ['v']\noutputs = ['n']";
    let folder = recorded(&sort("rows:0", ""));
    folder.write("sort.toml", sort("rows:0", extra));
    check(&folder, ". --tolerance 1000%", 1, &["New: op `<b>|`\\u{1b}`", "from zero"]);
    check(&folder, ". --format markdown", 1, &["| `` <b>\\|`\\u{1b} `` | cycles | 0 |"]);
    assert!(!check(&folder, ". --format junit", 1, &["&lt;b&gt;"]).contains(['\u{1b}']));
    check(&folder, ". --update", 0, &[]);
    folder.write("sort.toml", sort("rows:0", ""));
    check(&folder, ".", 0, &["Gone: op"]);
}

#[test]
fn another_memory_share_is_judged_as_any_change() {
    let folder = recorded(&sort("rows:0", ""));
    folder.write("sort.toml", format!("memory_share = 0.3\n{}", sort("rows:0", "")));
    check(&folder, ".", 0, &["matches its baseline"]);
}

#[test]
fn another_target_or_cost_model_blames_no_op() {
    let folder = recorded(&sort("rows:0", ""));
    folder.write("sort.toml", format!("tiles = 4\n{}", sort("linear", "")));
    let said = check(&folder, ".", 1, &["another target", "`tiles`, from `1472` to `4`"]);
    assert!(!said.contains("worse"), "{said}");
    edit_baseline(&folder, |document| document["cost_model"] = json!(0));
    assert!(!check(&folder, ".", 1, &["another cost model", "--update"]).contains("worse"));
}

#[test]
fn another_target_or_cost_model_shows_what_moved_in_every_form() {
    for (pointer, basis, standing) in [
        ("/cost_model", "cost model", "other_cost_model"),
        ("/target/constants/tiles", "target", "other_target"),
    ] {
        let folder = recorded(&sort("linear", ""));
        edit_baseline(&folder, |document| *document.pointer_mut(pointer).unwrap() = json!(0));
        check(&folder, ".", 1, &["No checked figure changed."]);
        edit_baseline(&folder, |document| {
            document["ops"][0]["cycles"] = json!(7);
            document["totals"]["bytes_sent"] = json!(1 << 30);
            document["totals"]["messages"] = json!(0);
            document["memory"]["max_tile_bytes"] = json!(1);
        });
        let excuse =
            format!("The {basis} changed, so these differences are not blamed on your model.");
        for (form, row) in [
            (".", "s cycles 7 "),
            (". --tolerance 99999999%", "s cycles 7 "),
            (". --exact", "messages 0 "),
            (". --format markdown", "| `s` | cycles | 7 |"),
            (". --format junit", "s cycles 7 "),
        ] {
            let said = check(&folder, form, 1, &[row, "moved, -100.0%", &excuse, "--update"]);
            assert!(["worse", "better", "Tile "].iter().all(|word| !said.contains(word)), "{said}");
        }
        let report: Value = serde_json::from_str(&check(&folder, ". --json", 1, &[])).unwrap();
        assert_eq!(report["cases"][0]["standing"], standing);
        let moves = report["cases"][0]["differences"].as_array().unwrap();
        let figures: Vec<&Value> = moves.iter().map(|moved| &moved["figure"]).collect();
        assert_eq!(figures, ["bytes_sent", "max_tile_bytes", "cycles"]);
        assert!(moves.iter().all(|moved| moved["effect"] == "unjudged"));
    }
}

#[test]
fn baselines_of_other_releases_are_read_unless_their_format_is_newer() {
    let folder = recorded(&sort("linear", ""));
    edit_baseline(&folder, |document| {
        document["ops"][0]["joules"] = json!(0.5);
        document["totals"].as_object_mut().unwrap().remove("messages");
    });
    check(&folder, ". --exact", 0, &[]);
    edit_baseline(&folder, |document| {
        document["ops"][0].as_object_mut().unwrap().remove("bytes_sent");
    });
    check(&folder, ".", 2, &["missing field `bytes_sent`"]);
    folder.write(BASELINE, r#"{"format": 2}"#);
    check(&folder, ".", 2, &["newer release"]);
    check(&folder, ". --update", 2, &["newer release"]);
}

#[test]
fn update_writes_only_what_differs_and_excuses_neither_budget_nor_memory() {
    let folder = recorded(&sort("linear", ""));
    let as_checked_out = baseline(&folder).replace('\n', "\r\n");
    folder.write(BASELINE, &as_checked_out);
    check(&folder, ". --update", 0, &["matches"]);
    assert_eq!(baseline(&folder), as_checked_out);
    folder.write("sort.toml", sort("linear", "[budget.ops.s]\nbytes_sent = 1"));
    check(&folder, ". --update", 1, &["bytes_sent of op `s`", "its ceiling is 1."]);
    folder.write("small.toml", "tile_bytes = 9000");
    folder.write("sort.toml", format!("target = 'small.toml'\n{}", sort("tile:3", "")));
    check(&folder, ". --update", 1, &["does not fit", "Tile 3"]);
}

#[test]
fn a_search_passes_over_what_is_no_case_but_not_over_mistakes() {
    let folder = Folder::new();
    for hidden in [".git", "target"] {
        std::fs::create_dir(folder.path(hidden)).unwrap();
        folder.write(&format!("{hidden}/broken.onnx"), "");
    }
    folder.write("Cargo.toml", "[package]");
    folder.write("lint.toml", "mode = 'strict'\n[tool]");
    folder.write("chip.toml", "tiles = 4");
    check(&folder, ".", 2, &["no scenario or model"]);
    folder.write("base.toml", sort("linear", "").replace("110", "'n'"));
    folder.write("sort.toml", "model = 'base.toml'\n[dims]\nn = 8");
    folder.write("sort.onnx", "");
    check(&folder, ".", 1, &["has no baseline", "Skipped"]);
    check(&folder, ". sort.toml --update", 0, &["1 passed"]);
    for mistake in ["modle = 'base.toml'", "[[op]]", "[inputs", "model = 'bad.toml'"] {
        folder.write("bad.toml", mistake);
        check(&folder, ".", 2, &["1 passed", "error: ./bad.toml"]);
    }
}

#[test]
fn a_baseline_whose_scenario_is_gone_fails_in_every_form() {
    let folder = recorded(&sort("linear", ""));
    let said = [BASELINE, "restore that file, or delete this baseline"];
    std::fs::rename(folder.path("sort.toml"), folder.path("other.toml")).unwrap();
    check(&folder, ". . --update", 1, &["1 passed, 1 failed"]);
    check(&folder, "other.toml", 0, &[]);
    for form in [".", ". --format markdown", ". --format junit"] {
        check(&folder, form, 1, &said);
    }
    let report: Value = serde_json::from_str(&check(&folder, ". --json", 1, &said)).unwrap();
    assert_eq!(report["passed"], false);
    std::fs::remove_file(folder.path("other.toml")).unwrap();
    check(&folder, ".", 1, &["0 passed, 2 failed"]);
}

#[test]
fn bad_input_is_named() {
    let folder = recorded(&sort("linear", ""));
    for options in ["--update --exact", "--update --tolerance 1%", "--json --format junit"] {
        check(&folder, &format!(". {options}"), 2, &["cannot be used with"]);
    }
    check(&folder, ". --tolerance 2", 2, &["such as 2%"]);
    check(&folder, "absent", 2, &["absent"]);
    folder.write(BASELINE, &baseline(&folder)[..200]);
    check(&folder, ".", 2, &[BASELINE]);
    check(&folder, ". --update", 0, &["recorded"]);
    folder.write("sort.toml", sort("linear", "[budget.ops.t]\ncycles = 1"));
    check(&folder, ".", 2, &["sort.toml", "op `t`"]);
}

#[test]
fn a_gate_in_rust_allows_its_ceiling_and_refuses_to_check_nothing() {
    let folder = Folder::new();
    let needs_values = sort("linear", "[algorithms]\ns = 'edge-swap'");
    let sort = Simulation::load(folder.write("sort.toml", needs_values)).unwrap();
    let cycles = sort.run().unwrap().profile().totals.cycles;
    Gate::new().budget("cycles", cycles).check(&sort).unwrap().assert_passed();
    let over = Gate::new().op_budget("s", "cycles", cycles - 1).check(&sort).unwrap();
    assert!(std::panic::catch_unwind(|| over.assert_passed()).is_err());
    for (gate, cause) in [
        (Gate::new(), "neither a baseline nor a budget"),
        (Gate::new().budget("cycels", 1), "did you mean `cycles`"),
        (Gate::new().budget("cycles", 1).exact(true), "need a baseline"),
    ] {
        assert!(gate.check(&sort).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn the_time_on_the_clock_is_gated_and_may_have_a_budget() {
    let model = Simulation::load("examples/layers.toml").unwrap().dim("width", 32);
    let pipeline = model.ipus(2).pipeline(8);
    let folder = Folder::new();
    let elapsed = pipeline.cost().unwrap().schedule.elapsed_cycles;
    let within = |ceiling| Gate::new().budget("elapsed_cycles", ceiling).check(&pipeline).unwrap();
    assert!(within(elapsed).passed() && !within(elapsed - 1).passed());

    let gate = Gate::new().baseline(folder.path(BASELINE));
    gate.clone().update(true).check(&pipeline).unwrap().assert_passed();
    gate.clone().exact(true).check(&pipeline).unwrap().assert_passed();
    edit_baseline(&folder, |document| {
        document["schedule"] = json!({"elapsed_cycles": elapsed - 1})
    });
    let verdict = gate.check(&pipeline).unwrap();
    assert!(!verdict.passed() && verdict.to_string().contains("elapsed_cycles"), "{verdict}");
    edit_baseline(&folder, |document| {
        document.as_object_mut().unwrap().remove("schedule");
    });
    gate.check(&pipeline).unwrap().assert_passed();
}

/// A chain of ops, six to a module, numbered as an exporter would.
fn chain(types: &[&str]) -> String {
    let mut scenario = Scenario::default().input("t0", DType::F32, &[4096]);
    for (at, op_type) in types.iter().enumerate() {
        let name = format!("name = '/layer.{}/{op_type}_{at}'", at / 6);
        scenario = scenario.op(op_type, &[&format!("t{at}")], &[&format!("t{}", at + 1)], &name);
    }
    format!("tiles = 4\n{}", scenario.text())
}

fn first_case(folder: &Folder, options: &str, code: i32) -> Value {
    let report = check(folder, &format!(". --json{options}"), code, &[]);
    serde_json::from_str::<Value>(&report).unwrap()["cases"][0].take()
}

#[test]
fn a_cheaper_op_in_the_place_of_others_passes_and_a_dearer_one_fails() {
    let folder = recorded(&chain(&["Gelu", "Neg", "Tanh"].repeat(4)));
    folder.write("sort.toml", chain(&["Relu", "Neg", "Tanh"].repeat(4)));
    let said = check(&folder, ".", 0, &["better", "and 3 others, from `Gelu` to `Relu`"]);
    assert!(said.lines().nth(1).unwrap().contains("Changed: op"), "the cause leads:\n{said}");
    folder.write("sort.toml", chain(&["Relu", "Neg", "Abs", "Relu"].repeat(4)[..15]));
    // Three more steps take a little more code.
    check(&folder, ". --tolerance 2%", 0, &["from `Tanh, Gelu` to `Abs, Relu, Relu`"]);
    check(&folder, ". --update", 0, &[]);
    folder.write("sort.toml", chain(&["Gelu", "Neg", "Tanh"].repeat(4)));
    assert!(!check(&folder, ".", 1, &["worse"]).contains("from zero"));
}

#[test]
fn an_inserted_op_that_renumbers_the_rest_blames_only_itself() {
    let types = ["Exp", "Neg", "Neg", "Tanh"].repeat(5);
    let folder = recorded(&chain(&types));
    for (at, op_type) in [(0, "Abs"), (2, "Tanh"), (7, "Exp"), (20, "Neg")] {
        folder.write("sort.toml", chain(&[&types[..at], &[op_type], &types[at..]].concat()));
        let name = format!("/layer.{}/{op_type}_{at}", at / 6);
        check(&folder, ".", 1, &[&format!("in the new op `{name}` New: op")]);
        let case = first_case(&folder, "", 1);
        let mut blamed = case["differences"].as_array().unwrap().iter().map(|moved| &moved["op"]);
        assert!(blamed.all(|op| op.is_null() || *op == name), "{case}");
    }
    folder.write("sort.toml", chain(&types).replace("/layer", "/block"));
    check(&folder, ". --exact", 0, &["Renamed: 20 ops"]);
}

#[test]
fn renumbered_inputs_and_the_ops_that_lay_them_out_are_no_change() {
    let product = |n: u32| {
        let weight = format!("w_{n}");
        let name = format!("name = 'MatMul_{n}'");
        let inputs = Scenario::default().input("x", DType::F32, &[8, 8]);
        let inputs = inputs.weight(&weight, DType::F32, &[8, 8]);
        format!("tiles = 4\n{}", inputs.op("MatMul", &["x", &weight], &["y"], &name).text())
    };
    let folder = recorded(&product(9));
    folder.write("sort.toml", product(10));
    let said = check(&folder, ".", 0, &["Renamed: op `MatMul_9`, to `MatMul_10`."]);
    assert!(!said.contains("input"), "{said}");
}

#[test]
fn a_slight_rise_is_incidental_only_where_an_edit_has_shifted_default_layouts() {
    let folder = recorded(&chain(&["Gelu", "Tanh"]));
    let original = baseline(&folder);
    for (first, is_shifted, percent, code) in [
        ("Relu", true, 99.9, 0),
        ("Relu", true, 98.0, 1),
        ("Relu", false, 99.9, 1),
        ("Gelu", true, 99.9, 1),
    ] {
        folder.write("sort.toml", chain(&[first, "Tanh"]));
        folder.write(BASELINE, &original);
        edit_baseline(&folder, |document| {
            let cycles = document["ops"][1]["cycles"].as_f64().unwrap();
            document["ops"][1]["cycles"] = json!((cycles * percent / 100.0) as u64);
            if is_shifted {
                document["inputs"][0]["layout"] = json!("linear@3");
            }
        });
        check(&folder, ".", code, &[if code == 0 { "incidental" } else { "worse" }]);
    }
}

#[test]
fn the_level_says_what_may_fail() {
    // Mish's vertex is larger than Relu's by more than the new step takes, so memory does not rise.
    let folder = recorded(&chain(&["Mish", "Neg"]));
    folder.write("sort.toml", chain(&["Relu", "Neg", "Relu"]));
    check(&folder, ". --level ops", 1, &["the new op"]);
    check(&folder, ". --level totals", 0, &["better than", "rose, from zero"]);
    check(&folder, ". --level totals --exact", 1, &["the check is exact"]);
    folder.write("sort.toml", chain(&["Mish", "Gelu"]));
    check(&folder, ". --level totals", 1, &["in total, and most in op `/layer.0/Gelu_1`"]);
    folder.write(BASELINE, "damaged");
    folder.write("gone.baseline.json", "");
    check(&folder, ". --level budgets", 0, &["has no budget"]);
    folder.write("sort.toml", chain(&["Gelu"]) + "[budget]\ncycles = 1");
    check(&folder, ". --level budgets", 1, &["over budget"]);
    for option in ["--update", "--exact", "--tolerance 1%", "--by type"] {
        check(&folder, &format!(". --level budgets {option}"), 2, &["need a baseline"]);
    }
    check(&folder, ". --level all", 2, &["`totals`"]);
}

#[test]
fn a_long_list_is_grouped_with_the_costliest_first_and_the_rest_summed() {
    let model = chain(&["Neg", "Tanh"].repeat(18));
    let folder = recorded(&model);
    folder.write("sort.toml", model.replace("4096", "8192"));
    let said = check(&folder, ".", 1, &["Tanh 18 cycles", "Neg 18 cycles", "added up by type"]);
    assert!(said.find("Tanh  ") < said.find("Neg  ") && said.lines().count() < 20, "{said}");
    check(&folder, ". --by op", 1, &["(12 other ops) cycles"]);
    check(&folder, ". --by module --format markdown", 1, &["| `/layer.5` | 6 | cycles |"]);
    let case = first_case(&folder, " --by module", 1);
    let groups = case["groups"].as_array().unwrap();
    let sum: u64 =
        groups.iter().map(|group| group["differences"][0]["now"].as_u64().unwrap()).sum();
    assert_eq!((groups.len(), json!(sum)), (6, case["totals"]["cycles"].clone()));
}

#[test]
fn a_suite_in_rust_gives_the_reports_of_the_command_with_each_error() {
    let folder = recorded(&sort("linear", ""));
    let paths = [folder.path("")];
    assert!(Gate::new().check_paths(&paths).unwrap().passed());
    folder.write("bad.toml", "[inputs");
    let suite = Gate::new().threads(1).check_paths(&paths).unwrap();
    let error = suite.cases().find_map(|(_, outcome)| outcome.err()).unwrap().to_string();
    assert!(!suite.passed() && !suite.to_string().contains("could not be checked"), "{error}");
    assert!(suite.to_junit().contains("\n</error>"), "an error has a body");
    let printed = |form| check(&folder, &format!("{} {form}", paths[0].display()), 2, &[]);
    assert_eq!(suite.to_json(), printed("--json"));
    assert_eq!(suite.to_markdown(), printed("--format markdown"));
    assert!(Gate::new().baseline(BASELINE).check_paths(&paths).is_err());
    assert!(Gate::new().check_paths(&paths[..0]).is_err());
}

#[test]
fn a_profile_is_checked_as_its_simulation_is() {
    let folder = recorded(&sort("rows:0", ""));
    let sort = Simulation::load(folder.path("sort.toml")).unwrap();
    let gate = Gate::new().baseline(folder.path(BASELINE));
    gate.check_profile("mine", &sort.cost().unwrap()).unwrap().assert_passed();
    let linear = sort.layout("x", "linear".parse().unwrap()).cost().unwrap();
    assert!(gate.check_profile("mine", &linear).unwrap().to_string().starts_with("FAIL  mine:"));
    gate.level(Level::Budgets).check_profile("mine", &linear).unwrap().assert_passed();
}
