//! `explain`, `run --steps` and `learn`, run in an empty folder as a student would.

use ipusim::{DType, Lesson, Simulation};
use rand::RngExt;
use serde_json::{Value, json};

use crate::command::{Printed, run_in};
use crate::common::{Folder, Scenario, pick, seeded};

/// What a command prints, which must be plain text that fits.
fn text(folder: &Folder, arguments: &str) -> String {
    let Printed { code, stdout: text, stderr: errors } = run_in(folder, arguments);
    assert_eq!(code, 0, "{arguments}: {errors}");
    assert!(
        !text.contains('\x1b') && text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );
    text
}

fn document(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str(&run_in(folder, &format!("{arguments} --json")).stdout).unwrap()
}

fn refusal(folder: &Folder, arguments: &str) -> String {
    let Printed { code, stdout: text, stderr: errors } = run_in(folder, arguments);
    assert_eq!((code, text.as_str()), (2, ""), "{arguments}");
    errors
}

fn negation(shape: &[usize]) -> Folder {
    let folder = Folder::new();
    let scenario = Scenario::default().input("x", DType::F32, shape);
    folder.write("s.toml", scenario.op("Neg", &["x"], &["y"], "name = \"y\"").text());
    folder
}

fn scenario_of(lesson: &str) -> Folder {
    let folder = Folder::new();
    folder.write(&format!("{lesson}.toml"), text(&folder, &format!("learn {lesson} --scenario")));
    folder
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn number(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

#[test]
fn a_tile_map_shows_the_block_of_each_element() {
    let rng = &mut seeded(1);
    for _ in 0..12 {
        let rank = rng.random_range(1..5);
        let shape: Vec<usize> = (0..rank).map(|_| pick(rng, &[1, 2, 5, 70])).collect();
        let counts: Vec<usize> = shape.iter().map(|&d| rng.random_range(1..=d.min(4))).collect();
        let grid: Vec<String> = counts.iter().map(usize::to_string).collect();
        let folder = negation(&shape);
        let command = format!("explain s.toml x --layout x=grid:{}", grid.join("x"));
        let tensor = &document(&folder, &command)["tensor"];
        let map = &tensor["map"];
        let mut shown = 0;
        for (row, tiles) in items(&map["rows"]).zip(items(&map["tiles"])) {
            for (column, tile) in items(&map["columns"]).zip(items(tiles)) {
                let axes = items(row).chain([column]).map(number).zip(shape.iter().zip(&counts));
                let block = axes.fold(0, |tile, (at, (d, &n))| {
                    tile * n + (0..n).rfind(|j| j * d / n <= at).unwrap()
                });
                assert_eq!(number(tile), block, "{shape:?} {command}");
                shown += 1;
            }
        }
        let held: usize = items(&tensor["shares"]).map(|share| number(&share["elements"])).sum();
        assert_eq!(held, shape.iter().product::<usize>());
        assert_eq!(text(&folder, &command).contains("sampled"), shown < held);
    }
    assert!(text(&negation(&[]), "explain s.toml x --layout x=tile:7").ends_with("tile  7\n"));
    assert!(text(&negation(&[0, 3]), "explain s.toml x").contains("no elements"));
}

#[test]
fn a_created_input_shows_the_path_to_its_creator() {
    let scenario = Scenario::default()
        .input("x", DType::F32, &[40, 50])
        .op("Transpose", &["x"], &["t"], "name = \"flip\"")
        .op("Sort", &["t"], &["sorted"], "name = \"sort\"\naxis = 0");
    let folder = Folder::new();
    folder.write("s.toml", scenario.text());
    assert_eq!(document(&folder, "explain s.toml x")["tensor"]["path"], json!(["flip", "sort"]));
    assert!(text(&folder, "explain s.toml t").contains("a view of `x` through `flip`"));
}

#[test]
fn an_ops_arithmetic_adds_up_to_its_profile() {
    let folder = scenario_of("sorting");
    for algorithm in ["merge", "bitonic", "edge-swap"] {
        let options = format!("--algo sort={algorithm} --layout x=grid:2x2");
        let op = &document(&folder, &format!("explain sorting.toml sort {options}"))["op"];
        let sum = |list| items(list).map(|item| number(&item["cycles"])).sum::<usize>();
        let mut cycles = 0;
        for step in items(&op["steps"]) {
            cycles += sum(&step["parts"]) * number(&step["runs"]);
            for kernel in items(&step["parts"]).filter(|part| part["phase"] == "kernel") {
                assert_eq!(sum(&kernel["terms"]), number(&kernel["cycles"]));
            }
        }
        let run = document(&folder, &format!("run sorting.toml {options}"));
        assert_eq!(cycles, number(&run["totals"]["cycles"]), "{algorithm}");
    }
}

#[test]
fn explain_tells_names_apart_and_writes_what_it_is_asked_to() {
    let folder = negation(&[4]);
    assert!(refusal(&folder, "explain s.toml y").contains("`op:y` or `tensor:y`"));
    assert!(refusal(&folder, "explain s.toml op:x").contains("no op `x`"));
    assert!(text(&folder, "explain s.toml tensor:y").starts_with("Tensor `y`"));
    let written = text(&folder, "explain s.toml op:y --save o.npz --html o.html --trace o.json");
    assert!(written.starts_with("Op `y`"));
    assert!(["o.npz", "o.html", "o.json"].iter().all(|file| folder.path(file).exists()));
    assert_eq!(run_in(&folder, "explain s.toml x --expect o.npz").code, 0);
    assert_eq!(run_in(&folder, "explain s.toml x --expect o.npz --seed 1").code, 1);
}

#[test]
fn the_values_shown_leaving_tiles_are_the_bytes_that_are_charged() {
    for (lesson, options) in [("multicast", ""), ("views", "--layout t=grid:2x2"), ("loops", "")] {
        let folder = scenario_of(lesson);
        let command = format!("run {lesson}.toml {options}");
        let steps = text(&folder, &format!("{command} --steps"));
        let arrows = steps.lines().filter(|line| line.contains('→'));
        let values: usize =
            arrows.map(|line| line.split_once('[').unwrap().1.split(' ').count()).sum();
        assert_eq!(4 * values, number(&document(&folder, &command)["totals"]["bytes_sent"]));
        assert!(steps.ends_with(&text(&folder, &command)), "watching changes no result");
    }
}

#[test]
fn steps_show_each_tiles_values_and_refuse_a_big_run() {
    let folder = scenario_of("supersteps");
    let steps = text(&folder, "run supersteps.toml --steps");
    assert!(
        steps.contains("tile 1 → tile 0: b [10 20]") && steps.contains("tile 3: sum = [77 88]")
    );
    assert_eq!(document(&folder, "run supersteps.toml --steps")["format"], 1);
    assert!(refusal(&folder, "run supersteps.toml --steps --cost-only").contains("--cost-only"));
    assert!(refusal(&negation(&[1025]), "run s.toml --steps").contains("limit of 1024"));
    let long = Scenario::default().input("x", DType::F32, &[2]).input("edges", DType::F32, &[99]);
    folder.write("long.toml", long.op("Bucketize", &["x", "edges"], &["y"], "").text());
    assert!(refusal(&folder, "run long.toml --steps").contains("limit of 200 steps"));
}

/// Types each command that a lesson shows in an empty folder, and compares what it prints.
fn follow(folder: &Folder, lesson: &str) {
    let joined = lesson.replace(" \\\n", " ");
    for command in joined.lines().filter_map(|line| line.strip_prefix("$ ipusim ")) {
        if let Some((command, file)) = command.split_once(" > ") {
            folder.write(file, text(folder, command));
            continue;
        }
        let printed = text(folder, command);
        let mut shown = printed.as_str();
        if command.contains("--steps") {
            let (steps, _) = printed.split_once(".toml on ").unwrap();
            (shown, _) = steps.rsplit_once('\n').unwrap();
        }
        assert!(lesson.contains(shown), "{command} prints\n{printed}");
    }
}

fn page_of(lesson: &Lesson) -> Value {
    serde_json::to_value(lesson.page().unwrap()).unwrap()
}

fn with_options(scenario: &Value, options: &Value) -> Simulation {
    let mut simulation = Simulation::from_scenario("s.toml", scenario.as_str().unwrap()).unwrap();
    for pair in items(options) {
        simulation = simulation.set(pair[0].as_str().unwrap(), pair[1].as_str().unwrap()).unwrap();
    }
    simulation
}

fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn every_lesson_is_documented_works_as_typed_and_keeps_its_answer_until_asked() {
    let list = text(&Folder::new(), "learn");
    let docs = include_str!("../../docs/lessons.md");
    assert_eq!(list.lines().count(), Lesson::all().len());
    for lesson in Lesson::all() {
        let name = lesson.name();
        assert!(docs.contains(&format!("| `{name}` | {} |", lesson.title())), "{name}");
        let folder = Folder::new();
        let taken = text(&folder, &format!("learn {name}"));
        follow(&folder, &taken);
        let exercise = &page_of(lesson)["exercise"];
        assert!(on_one_line(&taken).contains(exercise["target"].as_str().unwrap()), "{name}");
        for help in ["hint", "answer"] {
            let words = exercise[help].as_str().unwrap();
            assert!(!on_one_line(&taken).contains(words), "{name}");
            assert!(on_one_line(&text(&folder, &format!("learn {name} --{help}"))).contains(words));
        }
    }
    assert!(refusal(&Folder::new(), "learn tile").contains("did you mean `tiles`?"));
}

#[test]
fn only_its_solution_meets_a_lessons_target() {
    for lesson in Lesson::all() {
        let page = page_of(lesson);
        let own = lesson.check(&with_options(&page["scenario"], &json!([]))).unwrap();
        assert!(!own.passed && own.text.starts_with("Not yet"), "{}: {own:?}", lesson.name());
        for block in
            items(&page["parts"]).flat_map(items).filter(|block| block["kind"] == "command")
        {
            let shown = lesson.check(&with_options(&page["scenario"], &block["options"])).unwrap();
            assert!(!shown.passed, "{} gives the answer away", block["command"]);
        }
        let exercise = &page["exercise"];
        let scenario = exercise.get("solved_scenario").unwrap_or(&page["scenario"]);
        let solved = lesson.check(&with_options(scenario, &exercise["solution"])).unwrap();
        assert!(solved.passed, "{}: {solved:?}", lesson.name());
    }
}

#[test]
fn a_page_gives_pictures_and_the_options_of_a_comparisons_first_run() {
    let first = page_of(&Lesson::all()[0]);
    let picture = items(&first["parts"][0]).find(|block| block["kind"] == "picture").unwrap();
    for form in ["svg", "text"] {
        assert!(picture[form].as_str().unwrap().contains("1,472 tiles"));
    }
    let pipelines = page_of(Lesson::find("pipelines").unwrap());
    let command = items(&pipelines["parts"][0]).find(|block| block["kind"] == "command").unwrap();
    assert_eq!(command["options"], json!([["shard", "on"], ["ipus", "1"]]));
}

#[test]
fn a_check_exits_by_its_verdict_and_refuses_an_easier_problem() {
    for (name, options, code, phrase) in [
        ("ipu", "--tiles 1472", 0, "Next lesson: ipusim learn tiles"),
        ("ipu", "--tiles 1472 --target mk2 --ipus 1 --precision f32 --seed 3", 0, "Target met"),
        ("ipu", "--tiles 4000", 1, "it uses 4,000 tiles"),
        ("ipu", "--dim n=8", 1, "the `dim` setting for `n`"),
        ("ipu", "--tiles 512 --target bow", 1, "the kind of IPU"),
        ("tiles", "--layout x=cyclic:4x1@1", 0, "Target met"),
        ("tiles", "--layout x=grid:4x1", 1, "16 elements on the wrong tile"),
        ("supersteps", "--layout a=tile:0 --layout b=tile:0", 1, "setting for `a`"),
        ("views", "--output t", 1, "changing the outputs"),
        ("multicast", "--layout x=tile:0", 1, "the work is on 1 tile"),
        ("workers", "--tiles 16", 1, "Not yet: it takes"),
        ("memory", "--dim n=500000", 1, "the fullest tile needs"),
        ("memory", "--dim n=500000 --precision f16", 0, "Target met"),
        ("memory", "--dim n=500000 --tiles 8 --layout x=grid:8", 1, "changing `tiles`"),
        ("pipelines", "--ipus 4 --pipeline 8", 1, "Not yet"),
        ("pipelines", "--samples 1000", 1, "changing `samples`"),
        ("replicas", "--replicas 4", 1, "does not train"),
        ("replicas", "--train sgd --replicas 4", 1, "Not yet: it reaches"),
        ("replicas", "--train sgd --replicas 8", 1, "it uses 8 IPUs"),
        ("bert", "--precision f16", 1, "Not yet: it takes"),
        ("bert", "--dim batch=1", 1, "different problem"),
    ] {
        let command = format!("learn {name} --check {name}.toml {options}");
        let printed = run_in(&scenario_of(name), &command);
        assert_eq!(printed.code, code, "{command}: {}{}", printed.stdout, printed.stderr);
        assert!(on_one_line(&printed.stdout).contains(phrase), "{command}: {}", printed.stdout);
    }
    let folder = scenario_of("ipu");
    assert!(refusal(&folder, "learn ipu --tiles 8").contains("only with --check"));
    assert!(refusal(&folder, "learn ipu --check ipu.toml --tiles 8 --tiles 9").contains("several"));
    assert!(refusal(&folder, "learn ipu --check ipu.toml --layout z=linear").contains("`z`"));
    assert!(refusal(&folder, "learn ipu --hint --answer").contains("cannot be used with"));
    assert!(refusal(&folder, "learn --hint").contains("LESSON"));
}

#[test]
fn an_edited_scenario_must_still_pose_the_lessons_problem() {
    let verdict = |name: &str, from: &str, to: &str| {
        let lesson = Lesson::find(name).unwrap();
        let edited = lesson.scenario().replace(from, to);
        lesson.check(&Simulation::from_scenario("s.toml", &edited).unwrap()).unwrap().text
    };
    assert!(verdict("reductions", "grid:2x2", "grid:4x1").starts_with("Target met"));
    assert!(verdict("reductions", "axes = [1]", "axes = [0]").contains("changing the ops"));
    assert!(verdict("workers", "\"Exp\"", "\"Neg\"").contains("changing the ops"));
    assert!(verdict("matmul", "f32", "f16").contains("changing the inputs"));
    assert!(verdict("ipu", "tiles = 4", "").starts_with("Target met"));

    let with_op = |op: &str| {
        verdict("scenarios", "[layouts]", &format!("[[ops]]\noutputs = ['y']\n{op}\n[layouts]"))
    };
    assert!(with_op("type = 'Relu'\ninputs = ['scaled']").starts_with("Target met"));
    assert!(with_op("type = 'Abs'\ninputs = ['scaled']").contains("other values"));
    let constant = "type = 'Constant'\ninputs = []\nvalue_floats = [30.0, 0.0, 80.0, 0.0]";
    assert!(with_op(constant).contains("not for others"));
}

#[test]
fn the_lessons_rank_their_runs_as_their_prose_does() {
    let assert_rising = |folder: &Folder, command: &str, choices: &[&str]| {
        let run = |choice| document(folder, &format!("{command}={choice} --cost-only"));
        let cycles: Vec<_> =
            choices.iter().map(|choice| number(&run(choice)["totals"]["cycles"])).collect();
        assert!(cycles.is_sorted_by(|a, b| a < b), "{command}: {choices:?} take {cycles:?}");
    };
    let sums = scenario_of("reductions");
    assert_rising(&sums, "run reductions.toml --layout x", &["grid:4x1", "grid:1x4", "grid:2x2"]);
    let long = Scenario::default().input("x", DType::F32, &[4, 4096]);
    sums.write("long.toml", long.op("ReduceSum", &["x"], &["y"], "axes = [1]").text());
    assert_rising(&sums, "run long.toml --tiles 4 --layout x", &["grid:2x2", "grid:1x4"]);

    let product = scenario_of("matmul");
    let plans = ["rows:2,columns:2,resident", "rows:2,columns:2", "rows:4", "columns:4", "inner:4"];
    assert_rising(&product, "run matmul.toml --plan product", &plans);
    assert_rising(&product, "run matmul.toml --plan product", &["rows:4,resident", plans[0]]);
    assert!(text(&product, "explain matmul.toml product").contains("128 rows in 4 parts"));
    let thin = text(&product, "explain matmul.toml product --dim m=4 --dim k=4096 --dim n=16");
    assert!(thin.contains("4096 inner elements in 4 parts"), "{thin}");
}

/// Two layers that are small enough to watch, and the options that pipeline, replicate and train them.
fn two_layers() -> (Folder, &'static str) {
    let scenario = "tiles = 2\n[inputs]\nx = { dtype = 'f32', shape = [2] }\n\
        w = { dtype = 'f32', shape = [2], weight = true }\n\
        v = { dtype = 'f32', shape = [2], weight = true }\n";
    let ops = Scenario::default().op("Mul", &["x", "w"], &["h"], "name = 'first'");
    let folder = Folder::new();
    let ops = ops.op("Mul", &["h", "v"], &["y"], "name = 'second'");
    folder.write("s.toml", scenario.to_owned() + ops.text());
    (folder, "--ipus 4 --replicas 2 --pipeline 2 --train sgd")
}

#[test]
fn what_training_and_a_pipeline_add_is_explained() {
    let (folder, options) = two_layers();
    for (name, phrase) in [
        ("new:v", "It is `v` after the step, updated in place"),
        ("x/stash", "It is a stash"),
        ("h/stage1", "on IPU 1"),
        ("second", "runs on IPU 1 (tiles 2-3) of each of 2 replicas"),
        ("replicas/all-reduce", "a ring of 2 replicas"),
    ] {
        let story = text(&folder, &format!("explain s.toml {name} {options}"));
        assert!(story.contains(phrase), "{story}");
    }
}

#[test]
fn a_pipeline_is_watched_round_by_round_and_summed_up_by_the_clock() {
    let (folder, options) = two_layers();
    let printed = on_one_line(&text(&folder, &format!("run s.toml --steps {options}")));
    for phrase in [
        "(round 3, IPU 1, micro-batch 2)",
        "each tile of a neighbouring replica",
        "GHz Estimated cycles",
        "2 micro-batches × 2 replicas × 2 along the first axis of `x`",
        "second second",
        "(2 ops) SGD",
    ] {
        assert!(printed.contains(phrase), "no `{phrase}` in {printed}");
    }
}

#[test]
fn unequal_numbers_of_samples_are_compared_by_their_rate() {
    let (folder, _) = two_layers();
    let table = text(&folder, "compare s.toml --ipus 2 --pipeline 1 --pipeline 64");
    let best = table.lines().find(|line| line.ends_with("iB  *")).unwrap();
    assert!(best.starts_with("64 ") && table.contains("Samples/s"), "{table}");
}

#[test]
fn an_op_that_expands_shows_only_the_tensors_that_were_written() {
    let inputs = [("x", [5, 2, 3]), ("w", [1, 16, 3]), ("r", [1, 16, 4])];
    let scenario = inputs.iter().fold(Scenario::default(), |scenario, (name, shape)| {
        scenario.input(name, DType::F32, shape)
    });
    let folder = Folder::new();
    folder.write(
        "s.toml",
        scenario.op("LSTM", &["x", "w", "r"], &["y", "cell:1"], "name = 'cell'").text(),
    );
    let Printed { stdout: printed, .. } =
        run_in(&folder, "explain s.toml cell --tiles 4 --grad w --json");
    let story: Value = serde_json::from_str(&printed).unwrap();
    let names = |key: &str| {
        story["op"][key]
            .as_array()
            .unwrap()
            .iter()
            .map(|tensor| tensor["name"].as_str().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!((names("inputs"), names("outputs")), (vec!["w", "r", "x"], vec!["y", "cell:1"]));
}

#[test]
fn copies_that_dominate_a_step_are_explained_by_their_pieces() {
    let why = |dtype: DType, side: usize, layout: &str| {
        let scenario = Scenario::default().input("x", dtype, &[side, side]);
        let scenario = scenario.op("Transpose", &["x"], &["t"], "");
        let folder = Folder::new();
        folder.write("s.toml", scenario.op("Add", &["x", "t"], &["y"], "name = \"add\"").text());
        let command = format!("explain s.toml add {layout}");
        let why = document(&folder, &command)["op"]["steps"][0]["why_copies"].clone();
        assert_eq!(text(&folder, &command).contains("Copies on the tiles"), why.is_string());
        why.as_str().unwrap_or_default().to_owned()
    };
    // With a row on each tile, every tile sends one element to each of the others.
    let rows = "--tiles 64 --layout x=grid:64x1";
    let halves = why(DType::F16, 64, rows);
    assert!(halves.contains("packs 63 pieces of 2 bytes"), "{halves}");
    assert_eq!(halves.matches("whole 4-byte words").count(), 1, "{halves}");
    assert_eq!(why(DType::F32, 64, rows), "");
    let pairs = why(DType::F32, 64, "--tiles 32 --layout x=grid:32x1");
    assert!(pairs.contains("under 16 bytes") && !pairs.contains("words"), "{pairs}");
    let local = why(DType::F16, 8, "--tiles 1");
    assert!(local.contains("Nothing leaves its tile") && !local.contains("words"), "{local}");
}

#[test]
fn a_fused_op_and_what_it_stands_for_name_each_other() {
    let nodes: [(&str, &[&str], &str); 8] = [
        ("ReduceMean", &["x"], "mean"),
        ("Sub", &["x", "mean"], "centred"),
        ("Mul", &["centred", "centred"], "square"),
        ("ReduceMean", &["square"], "variance"),
        ("Constant", &[], "epsilon"),
        ("Add", &["variance", "epsilon"], "padded"),
        ("Sqrt", &["padded"], "root"),
        ("Div", &["centred", "root"], "y"),
    ];
    let mut scenario = Scenario::default().input("x", DType::F32, &[4, 512]);
    for (op_type, inputs, output) in nodes {
        let attribute = match op_type {
            "ReduceMean" => "axes = [1]",
            "Constant" => "value_float = 0.001",
            _ => "",
        };
        let attributes = format!("name = \"{output}.op\"\n{attribute}");
        scenario = scenario.op(op_type, inputs, &[output], &attributes);
    }
    let folder = Folder::new();
    folder.write("s.toml", scenario.text());
    let command = |name: &str| format!("explain s.toml {name} --fuse --tiles 16");
    let norm = text(&folder, &command("y.op"));
    assert!(norm.contains("stands for `mean.op`, `centred.op`, `square.op`"), "{norm}");
    assert_eq!(norm.matches("plan:").count(), 1, "{norm}");
    for (kind, name) in [("op", "square.op"), ("tensor", "variance"), ("tensor", "epsilon")] {
        assert!(text(&folder, &command(name)).contains("`y.op`"), "{name}");
        assert_eq!(document(&folder, &command(name))[kind]["fused_into"], "y.op");
    }
    assert!(document(&folder, &command("x"))["tensor"]["fused_into"].is_null());
}

#[test]
fn a_bare_comparison_keeps_the_vendors_algorithm() {
    let folder = scenario_of("sorting");
    let algorithms = |options: &str| {
        let runs = &document(&folder, &format!("compare sorting.toml {options}"))["runs"];
        let each = items(runs).map(|run| run["ops"][0]["algorithm"].as_str().unwrap().to_owned());
        each.collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>()
    };
    assert!(algorithms("").len() > 1);
    assert_eq!(algorithms("--vendor --algo sort=bitonic"), ["bitonic"]);
    assert_eq!(algorithms("--vendor --algo sort=merge --algo sort=bitonic"), ["bitonic", "merge"]);
}
