//! The command line's exit codes and main messages.

use ipusim::DType;
use serde_json::Value;

use crate::command::{Printed, ipusim};
use crate::common::{Folder, Scenario};

/// A folder that holds `sort.toml`, in which the op `s` sorts the columns of `x`.
fn project() -> Folder {
    let folder = Folder::new();
    let scenario = Scenario::default().input("x", DType::F32, &[8, 64]);
    let scenario = scenario.op("Sort", &["x"], &["values", "indices"], "name = 's'\naxis = 0");
    folder.write("sort.toml", scenario.text());
    folder
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    let unwrapped = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        assert!(unwrapped.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}

/// The first op's algorithm in each run of a comparison.
fn algorithms_compared(options: &str) -> Vec<String> {
    let json = ipusim(&project(), &format!("compare sort.toml --json {options}"), 0).stdout;
    let document: Value = serde_json::from_str(&json).unwrap();
    let runs = document["runs"].as_array().unwrap().iter();
    runs.map(|run| run["ops"][0]["algorithm"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn text_says_what_matters_within_100_columns() {
    for (arguments, phrases) in [
        ("run sort.toml", ["1,472 tiles", "Estimated cycles", "axis-last:0 16 s"]),
        ("compare sort.toml", ["rows:1", "bitonic is today's PopLibs", "* The fewest cycles"]),
        ("ops", ["TopK", "merge ours", "bitonic default, vendor"]),
        ("targets", ["mk1 1,216", "mk2 1,472", "bow 1,472"]),
        ("run --help", ["--layout", "--cost-only", "Examples:"]),
    ] {
        let Printed { stdout: output, stderr: errors, .. } = ipusim(&project(), arguments, 0);
        assert_says(&output, &phrases);
        assert!(output.lines().all(|line| line.chars().count() <= 100), "{output}");
        assert_eq!(errors, "");
    }
}

#[test]
fn bad_input_exits_with_2_and_names_the_cause() {
    let folder = project();
    folder.write("typo.toml", "\n[inputs.x]\ndtype = 'f32'\nshap = [2]\n");
    folder.write("text.onnx", "not a model");
    for (name, setting) in [
        ("target", "target = 'mk9'"),
        ("tiles", "tiles = 99999"),
        ("layout", "layouts.x = 'grid:2'"),
        ("dim", "dims.n = 2"),
        ("algorithm", "algorithms.s = 'quick'"),
        ("outputs", "outputs = []"),
        ("twice", "algorithms = { Sort = 'merge', sort = 'bitonic' }"),
    ] {
        folder.write(&format!("{name}.toml"), format!("model = 'sort.toml'\n{setting}"));
        assert_says(
            &ipusim(&folder, &format!("run {name}.toml"), 2).stderr,
            &[&format!("{name}.toml:2: ")],
        );
    }
    folder.write("latin.toml", b"\n# caf\xe9");
    for (arguments, cause) in [
        ("run latin.toml", "latin.toml:2: this is not UTF-8"),
        ("run layout.toml --layout x=grid:3", "layout.toml: the layout of `x`: `grid:3`"),
        ("run missing.toml", "missing.toml: "),
        ("run typo.toml", "typo.toml:4: "),
        ("run text.onnx", "text.onnx: this is not an ONNX model"),
        ("run sort.toml --layout x=lineer", "did you mean `linear`?"),
        ("run sort.toml --layout y=linear", "there is no tensor `y`"),
        ("run sort.toml --layout x=grid:8x8 --tiles 4", "64 blocks, but there are 4 tiles"),
        ("run sort.toml --algo s=quick", "Sort has no algorithm `quick`"),
        ("run sort.toml --algo s=edge-swap --cost-only", "has no cost-only run"),
        ("run sort.toml --algo merge", "expected NAME=VALUE"),
        ("run sort.toml --algo Sort=merge --algo SORT=bitonic", "`ipusim compare` runs"),
        ("run sort.toml --dim n=3", "there is no dimension `n`"),
        ("run sort.toml --target mk3", "unknown target `mk3`"),
        ("run sort.toml --tiles 0", "at least 1"),
        ("run sort.toml --save nowhere/out.npz", "there is no folder nowhere"),
        ("run sort.toml --save out.npy", "name it .npz"),
    ] {
        let Printed { stdout: output, stderr: errors, .. } = ipusim(&folder, arguments, 2);
        assert_says(&errors, &["error: ", cause]);
        assert_eq!(output, "");
    }
}

#[test]
fn no_file_that_a_run_uses_is_written_over() {
    let folder = project();
    ipusim(&folder, "run sort.toml --save out.npz", 0);
    folder.write("outer.toml", "model = 'sort.toml'");
    folder.write("chip.toml", "tiles = 4");
    folder.write("values.npy", "");
    for arguments in [
        "run outer.toml --html sort.toml",
        "run sort.toml --expect out.npz --save out.npz",
        "run sort.toml --inputs out.npz --save out.npz",
        "run sort.toml --expect . --html values.npy",
        "run sort.toml --html page --trace ./page",
        "compare sort.toml --target mk1 --target chip.toml --trace chip.toml",
        "tune outer.toml --out outer.toml",
        "tune sort.toml --target chip.toml --out chip.toml",
        "tune sort.toml --out new.toml --html new.toml",
    ] {
        assert_says(&ipusim(&folder, arguments, 2).stderr, &["already uses that file"]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error_and_a_closed_pipe_is_not() {
    let folder = project();
    let read_only = || std::fs::File::open(folder.write("read-only", "")).unwrap().into();
    for arguments in ["--help", "ops", "run sort.toml --json", "run sort.toml --trace /dev/stdout"]
    {
        let code = |output: std::process::Stdio| {
            let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_ipusim"));
            command.current_dir(folder.path("")).args(arguments.split(' '));
            command.stdout(output).output().unwrap().status.code()
        };
        assert_eq!(code(std::fs::File::create("/dev/full").unwrap().into()), Some(2));
        assert_eq!(code(read_only()), Some(2), "{arguments}");
        let (_, closed) = std::io::pipe().unwrap();
        assert_eq!(code(closed.into()), Some(0));
    }
}

#[test]
fn outputs_that_differ_from_those_expected_exit_with_1() {
    let folder = project();
    ipusim(&folder, "run sort.toml --save out.npz", 0);
    let same = ipusim(&folder, "run sort.toml --algo s=bitonic --expect out.npz", 0).stdout;
    assert_says(&same, &["As expected: 2 outputs."]);
    ipusim(&folder, "run sort.toml --seed 1 --expect out.npz", 1);
}

#[test]
fn a_program_that_does_not_fit_exits_with_3_and_still_gives_its_results() {
    let folder = project();
    folder.write("tiny.toml", "tile_bytes = 9000");
    let arguments = "run sort.toml --target tiny.toml --layout x=tile:5 --save out.npz --json";
    let Printed { stdout: json, stderr: report, .. } = ipusim(&folder, arguments, 3);
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["memory"]["fits"], false);
    assert_says(&report, &["Tile 5 needs", "during `s`", "more than its 9,000", "x 2,048"]);
    assert!(folder.path("out.npz").is_file());
}

#[test]
fn a_printed_target_gives_the_same_profile() {
    let folder = project();
    folder.write("mine.toml", ipusim(&folder, "targets mk1", 0).stdout);
    let profile = |target| ipusim(&folder, &format!("run sort.toml --json --target {target}"), 0);
    assert_eq!(profile("mine.toml"), profile("mk1"));
}

#[test]
fn compare_runs_every_combination_with_the_first_option_slowest() {
    let options = "--algo s=bitonic --algo s=merge --tiles 2 --tiles 4 --csv";
    let csv = ipusim(&project(), &format!("compare sort.toml {options}"), 0).stdout;
    let levels: Vec<_> =
        csv.lines().map(|line| line.split(',').take(2).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(levels, ["s tiles", "bitonic 2", "bitonic 4", "merge 2", "merge 4"]);
}

#[test]
fn compare_takes_names_in_any_spelling() {
    let options = "--algo Sort=BITONIC --algo SORT=Edge_Swap";
    assert_eq!(algorithms_compared(options), ["bitonic", "edge-swap"]);
    let text = ipusim(&project(), &format!("compare sort.toml {options}"), 0).stdout;
    assert_says(&text, &["edge-swap is the older PopLibs"]);
}

#[test]
fn an_ops_own_algorithm_holds_while_its_types_varies() {
    let options = "--algo s=edge-swap --algo Sort=merge --algo Sort=bitonic";
    assert_eq!(algorithms_compared(options), ["edge-swap"; 2]);
}

#[test]
fn compare_refuses_a_bad_alternative_before_it_runs_any() {
    let folder = project();
    ipusim(&folder, "compare sort.toml --target mk1 --target mk3 --save out.npz", 2);
    assert!(!folder.path("out.npz").exists());
}

#[test]
fn a_trace_covers_every_cycle_and_shows_the_slowest_tile() {
    let folder = Folder::new();
    let path = folder.path("trace.json");
    let mut command = assert_cmd::cargo::cargo_bin_cmd!("ipusim");
    let done = command
        .args(["run", "examples/bucketize.toml", "--cost-only", "--json", "--trace"])
        .arg(&path)
        .assert()
        .success();
    let profile: serde_json::Value = serde_json::from_slice(&done.get_output().stdout).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let named = |name: &str| {
        events.iter().find(|event| event["args"]["name"].as_str().is_some_and(|n| n.contains(name)))
    };
    let on = |track: &str| {
        let tid = &named(track).unwrap()["tid"];
        events.iter().filter(move |event| event["ph"] == "X" && event["tid"] == *tid)
    };
    let cycles: u64 = on("steps").map(|event| event["args"]["cycles"].as_u64().unwrap()).sum();
    assert_eq!(profile["totals"]["cycles"], cycles);
    assert!(
        named("(the slowest)").is_some()
            && on("worker 0").count() > 0
            && on("send port").count() > 0
    );
}

#[test]
fn an_op_called_user_or_default_is_told_from_those() {
    let folder = Folder::new();
    let inputs = ["a", "b", "c", "d"].iter();
    let scenario =
        inputs.fold(Scenario::default(), |scenario, name| scenario.input(name, DType::F32, &[4]));
    let scenario = (scenario.op("Sort", &["a"], &["p"], "name = 'user'"))
        .op("Sort", &["b"], &["q"], "name = 'default'")
        .op("Add", &["c", "d"], &["r"], "");
    folder.write("s.toml", scenario.text());
    let json = ipusim(&folder, "run s.toml --layout c=tile:0 --json", 0).stdout;
    let document: Value = serde_json::from_str(&json).unwrap();
    let column = |key: &str| [0, 1, 2, 3].map(|at| document["inputs"][at][key].as_str().unwrap());
    assert_eq!(column("chosen_by"), ["user", "default", "user", "default"]);
    assert_eq!(column("chooser"), ["op", "op", "user", "default"]);
    let text = ipusim(&folder, "run s.toml --layout c=tile:0", 0).stdout;
    assert_says(&text, &["1 op `user` b", "1 op `default` c", "1 user d"]);
}

#[cfg(unix)]
#[test]
fn a_file_sent_to_standard_output_arrives_alone_and_whole() {
    let folder = project();
    for option in ["--trace", "--html"] {
        let arguments = |file| format!("run sort.toml --tiles 4 {option} {file}");
        let summary = ipusim(&folder, &arguments("file"), 0).stdout;
        let file = std::fs::read_to_string(folder.path("file")).unwrap();
        // A page gives the command that made it.
        let file = file.replace(&arguments("file"), &arguments("/dev/stdout"));
        let printed = ipusim(&folder, &arguments("/dev/stdout"), 0);
        assert!(printed.stdout == file && printed.stderr == summary);

        let log = std::fs::File::options().append(true).open(folder.write("log", "earlier\n"));
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_ipusim"));
        command.current_dir(folder.path("")).args(arguments("/dev/stdout").split(' '));
        assert!(command.stdout(log.unwrap()).output().unwrap().status.success());
        assert!(std::fs::read_to_string(folder.path("log")).unwrap() == format!("earlier\n{file}"));
    }
    for both in ["run sort.toml --json", "compare sort.toml --csv"] {
        let Printed { stdout: printed, stderr: said, .. } =
            ipusim(&folder, &format!("{both} --trace /dev/stdout"), 2);
        assert!(printed.is_empty() && said.contains("cannot both go to standard output"), "{said}");
    }
}
