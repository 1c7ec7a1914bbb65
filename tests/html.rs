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
    for options in ["--tiles 16", "--algo Sort=edge-swap", "--algo Sort=bitonic --tiles 5 --ipus 2"]
    {
        let (page, json) = report(&sort(), "run", &format!("--json --layout x=linear {options}"));
        let (run, profile) = (&drawn(&page)[0], serde_json::from_str::<Value>(&json).unwrap());
        assert_eq!(cycles_drawn(run), profile["totals"]["cycles"], "{options}");
        for matrix in list(&run["matrices"]) {
            let op = list(&profile["ops"]).iter().find(|op| op["name"] == matrix["op"]);
            let sum: u64 = numbers(&matrix["cells"]).iter().skip(1).step_by(2).sum();
            assert_eq!(sum, op.unwrap_or(&profile["totals"])["bytes_received"], "{options}");
        }
        assert_eq!(page.contains("<dt>Between IPUs"), options.contains("--ipus"));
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

#[test]
fn a_search_shows_before_and_after() {
    assert_eq!(drawn(&report(&sort(), "tune", "--tiles 8").0).len(), 2);
}

#[test]
#[cfg(unix)]
#[ignore = "needs chromium on the PATH"]
fn a_browser_can_work_the_page() {
    use std::os::unix::fs::MetadataExt;

    let page = report(&sort(), "compare", "--tiles 16 --layout x=linear --layout x=rows:0").0;
    let driver = format!("<script type=module>{}</script></body>", include_str!("html/driver.js"));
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
