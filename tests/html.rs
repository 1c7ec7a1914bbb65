//! The HTML report. Only the ignored test needs a browser.

mod common;

use assert_cmd::Command;
use common::{Folder, Scenario};
use ipusim::DType;
use serde_json::Value;

const HOSTILE: &str = r#"</script><img src=x onerror="alert(1)">"#;

/// Negates `x`, sorts its columns in an op with a hostile name, and takes their mean.
fn sort() -> Scenario {
    (Scenario::default().input("x", DType::F32, &[8, 64]))
        .op("Neg", &["x"], &["minus"], "name = 'negate'")
        .op("Sort", &["minus"], &["sorted", "order"], &format!("name = '{HOSTILE}'\naxis = 0"))
        .op("ReduceMean", &["sorted"], &["mean"], "name = 'mean'")
}

/// The page and the standard output of a command.
fn report(scenario: &Scenario, command: &str, options: &str) -> (String, String) {
    let folder = Folder::new();
    let done = Command::new(env!("CARGO_BIN_EXE_ipusim"))
        .arg(command)
        .arg(folder.write("scenario.toml", scenario.text()))
        .arg("--html")
        .arg(folder.path("page.html"))
        .args(options.split_whitespace())
        .assert()
        .success();
    let page = std::fs::read_to_string(folder.path("page.html")).unwrap();
    (page, String::from_utf8(done.get_output().stdout.clone()).unwrap())
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

/// What the page's script draws, for each run.
fn drawn(page: &str) -> Vec<Value> {
    serde_json::from_str(between(page, r#"type="application/json">"#, "</script>")).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn numbers(value: &Value) -> Vec<u64> {
    list(value).iter().map(|number| number.as_u64().unwrap()).collect()
}

fn cycles_drawn(run: &Value) -> u64 {
    let phases = list(&run["spans"]).iter().flat_map(|span| list(&span["phases"]));
    phases.map(|phase| phase["cycles"].as_u64().unwrap()).sum()
}

#[test]
fn names_stay_text_and_nothing_is_loaded() {
    let page = report(&sort(), "run", "--layout x=linear").0;
    assert!(page.contains("&lt;/script&gt;&lt;img src=x") && !page.contains("<img"));
    assert_eq!(page.matches("</script>").count(), 2);
    assert!(list(&drawn(&page)[0]["spans"]).iter().any(|span| span["op"] == HOSTILE));
    assert!(["http:", "https:", "url(", "@import", "<link"].iter().all(|way| !page.contains(way)));
}

#[test]
fn the_charts_add_up_to_the_profile() {
    for options in [
        "--tiles 16",
        "--algo Sort=edge-swap",
        "--algo Sort=bitonic --tiles 5 --ipus 2",
        "--tiles 4 --replicas 3",
        "--tiles 4 --ipus 2 --pipeline 5",
    ] {
        let (page, json) = report(&sort(), "run", &format!("--json --layout x=linear {options}"));
        let (run, profile) = (&drawn(&page)[0], serde_json::from_str::<Value>(&json).unwrap());
        assert_eq!(cycles_drawn(run), profile["totals"]["cycles"], "{options}");
        for matrix in list(&run["matrices"]) {
            let op = list(&profile["ops"]).iter().find(|op| op["name"] == matrix["op"]);
            let sum: u64 = numbers(&matrix["cells"]).iter().skip(1).step_by(2).sum();
            let sum = sum * profile["schedule"]["replicas"].as_u64().unwrap();
            assert_eq!(sum, op.unwrap_or(&profile["totals"])["bytes_received"], "{options}");
        }
        assert_eq!(page.contains("<dt>Between IPUs"), profile["target"]["ipus"] != 1);
    }
}

#[test]
fn the_timeline_shows_a_lone_busy_tile_behind_its_bands_mean() {
    let negate = Scenario::default().input("x", DType::F32, &[512]).op("Neg", &["x"], &["y"], "");
    let run = &drawn(&report(&negate, "run", "--tiles 256 --layout x=tile:5").0)[0];
    let mut phases = list(&run["spans"]).iter().flat_map(|span| list(&span["phases"]));
    let compute = phases.find(|phase| phase["kind"] == "compute").unwrap();
    let expected: Vec<u64> = (0..64).map(|band| if band == 1 { 100 } else { 0 }).collect();
    assert_eq!(numbers(&compute["slowest"]), expected);
    assert!((25..=27).contains(&numbers(&compute["busy"])[1]));
}

#[test]
fn an_input_is_drawn_with_its_tiles() {
    let page = report(&sort(), "run", "--tiles 8 --layout x=grid:2x4").0;
    let expected: Vec<u64> = (0..8 * 64).map(|at| at / 256 * 4 + at % 64 / 16).collect();
    assert_eq!(numbers(&drawn(&page)[0]["inputs"][0]["pictures"][0]["tiles"]), expected);
}

#[test]
fn advice_follows_the_figures() {
    for (options, phrase, is_due) in [
        ("--layout x=linear", "rows split across tiles", true),
        ("--layout x=linear --algo Sort=edge-swap", "rows split across tiles", true),
        ("--layout x=rows:0", "rows split across tiles", false),
        ("--layout x=tile:0", "rows split across tiles", false),
        ("--algo Sort=bitonic", "--algo Sort=merge", true),
        ("--layout x=tile:0", "The mean tile works for", true),
        ("--tiles 1", "The mean tile works for", false),
        ("--layout x=linear --tiles 4 --ipus 2", "goes between IPUs", true),
    ] {
        assert_eq!(report(&sort(), "run", options).0.contains(phrase), is_due, "{options}");
    }
}

#[test]
fn advice_names_the_sort_axis_and_the_run_that_tries_it() {
    let alone = report(&sort(), "run", "--layout x=linear").0;
    assert!(alone.contains("<code>rows:0</code>") && alone.contains("has not been simulated"));
    for (options, is_tried) in [
        ("--layout x=linear --layout x=rows:0", true),
        ("--layout x=linear --layout x=tile:0", false),
        ("--layout x=rows:0 --algo Sort=bitonic --algo Sort=merge", true),
    ] {
        let page = report(&sort(), "compare", options).0;
        assert_eq!(page.contains("does so, and takes"), is_tried, "{options}");
        assert!(!page.contains("has not been simulated"), "{options}");
    }
}

#[test]
fn a_dozen_large_runs_stay_under_five_megabytes() {
    let mut network = Scenario::default().input("t0", DType::F32, &[64, 64]);
    for layer in 0..150 {
        let [x, weight, sum, y] = [("t", layer), ("w", layer), ("s", layer), ("t", layer + 1)]
            .map(|(letter, number)| format!("{letter}{number}"));
        network = (network.input(&weight, DType::F32, &[64, 64]))
            .op("Add", &[&x, &weight], &[&sum], "")
            .op("Softmax", &[&sum], &[&y], &format!("axis = {}", layer % 2));
    }
    let layouts: String = (0..13).map(|tile| format!(" --layout t0=linear@{tile}")).collect();
    let page = report(&network, "compare", &format!("--cost-only --tiles 64 {layouts}")).0;
    assert!(page.len() < 5_000_000, "{} bytes", page.len());
    for admission in ["Of 13 runs", "costliest of 300 ops", "neighbours are merged", "of 151:"] {
        assert!(page.contains(admission), "{admission}");
    }
    assert!(page.contains(" Softmax ops, with "), "the summary counts repeated steps together");
    assert!(drawn(&page).iter().all(|run| cycles_drawn(run) == run["cycles"]));
}

/// The page, the trace's events and the profile of a small form of the example with eight layers.
fn layers(options: &str) -> (String, Vec<Value>, Value) {
    let folder = Folder::new();
    let done = Command::new(env!("CARGO_BIN_EXE_ipusim"))
        .current_dir(folder.path(""))
        .args(["run", concat!(env!("CARGO_MANIFEST_DIR"), "/examples/layers.toml")])
        .args("--tiles 4 --dim width=32 --dim batch=4 --cost-only --json".split(' '))
        .args("--html page.html --trace trace.json".split(' ').chain(options.split(' ')))
        .assert()
        .success();
    let read = |name| std::fs::read_to_string(folder.path(name)).unwrap();
    let trace: Value = serde_json::from_str(&read("trace.json")).unwrap();
    let profile = serde_json::from_slice(&done.get_output().stdout).unwrap();
    (read("page.html"), list(&trace["traceEvents"]).to_vec(), profile)
}

#[test]
fn the_lanes_end_with_the_clock_and_no_track_overlaps_itself() {
    for schedule in [
        "--shard --ipus 3",
        "--shard --ipus 4 --replicas 2",
        "--pipeline 7",
        "--pipeline 2 --ipus 4",
        "--pipeline 100 --ipus 4 --replicas 2",
        "--pipeline 9 --ipus 3 --place MatMul=ipu:0 --place Tanh=ipu:2",
    ] {
        for training in ["", " --train adam --recompute", " --train sgd --freeze w0 --freeze w1"] {
            let options = format!("{schedule}{training}");
            let (page, events, profile) = layers(&options);
            let elapsed = profile["schedule"]["elapsed_cycles"].as_u64().unwrap();
            let end = between(&page, "<span>0</span><span>", " cycles").replace(',', "");
            assert_eq!(end, elapsed.to_string(), "{options}");
            let nanos = |time: &Value| (time.as_f64().unwrap() * 1e3).round() as u64;
            let slices = events.iter().filter(|event| event["ph"] == "X");
            let mut slices = Vec::from_iter(
                slices.map(|it| (it["tid"].as_u64(), nanos(&it["ts"]), nanos(&it["dur"]))),
            );
            slices.sort_unstable();
            let is_in_turn = |a: (_, u64, u64), b: (_, u64, u64)| a.0 != b.0 || a.1 + a.2 <= b.1;
            assert!(slices.windows(2).all(|pair| is_in_turn(pair[0], pair[1])), "{options}");
            let last = slices.iter().map(|slice| slice.1 + slice.2).max().unwrap();
            assert_eq!(last, (elapsed as f64 / 1.325).round() as u64, "{options}");
        }
    }
}

#[test]
fn the_lanes_show_a_pipeline_and_do_not_grow_with_it() {
    let [few, many] = [20, 20_000]
        .map(|count| layers(&format!("--ipus 4 --replicas 2 --train sgd --pipeline {count}")));
    let blocks = |page: &str| page.matches(";--at:").count();
    assert_eq!((blocks(&few.0), few.1.len()), (blocks(&many.0), many.1.len()));
    for name in [
        "ramp-up: 2 rounds",
        "19,994 steady rounds left out",
        "forward, micro-batch 1",
        "forward and backward, micro-batch 2",
        "backward, micro-batch 20,000",
        "copies",
        "all-reduce",
        "updates",
    ] {
        assert!(many.0.contains(&format!("title=\"{name}\n")), "{name}");
        assert!(many.1.iter().any(|event| event["name"] == name), "{name}");
    }
    assert!(many.1.iter().any(|event| event["args"]["name"] == "IPU 1"));
}

#[test]
fn a_search_shows_before_and_after() {
    assert_eq!(drawn(&report(&sort(), "tune", "--tiles 8").0).len(), 2);
}

#[test]
#[cfg(unix)]
#[ignore = "needs chromium on the PATH"]
fn a_browser_can_work_the_page() {
    let page = report(&sort(), "compare", "--tiles 16 --layout x=linear --layout x=rows:0").0;
    drive(&page, include_str!("html/driver.js"));
    drive(
        &layers("--ipus 8 --replicas 2 --pipeline 32 --train sgd").0,
        include_str!("html/lanes.js"),
    );
}

/// Runs a script in the page, which must leave the verdict `passed`.
#[cfg(unix)]
fn drive(page: &str, script: &str) {
    use std::os::unix::fs::MetadataExt;

    let driver = format!("<script type=module>{script}</script></body>");
    let folder = Folder::new();
    let file = folder.write("page.html", page.replace("</body>", &driver));
    let is_root = file.metadata().unwrap().uid() == 0;
    let done = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update", "--dump-dom"])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.path("profile").display()))
        .arg(file)
        .timeout(std::time::Duration::from_secs(120))
        .assert()
        .success();
    let dom = String::from_utf8_lossy(&done.get_output().stdout);
    assert_eq!(between(&dom, "data-verdict=\"", "\""), "passed");
}
