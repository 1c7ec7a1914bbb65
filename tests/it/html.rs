//! The HTML report. Only the ignored tests need a browser.

#[cfg(unix)]
mod browser;
#[cfg(unix)]
mod reader;
mod words;

use assert_cmd::Command;
use ipusim::DType;
use serde_json::Value;

use crate::common::{Folder, Scenario};

const HOSTILE: &str = r#"</script><img src=x onerror="alert(1)">"#;

/// Negates `x`, sorts its columns in an op with a hostile name, and takes their mean.
fn sort() -> Scenario {
    (Scenario::default().input("x", DType::F32, &[8, 64]))
        .op("Neg", &["x"], &["minus"], "name = 'negate'")
        .op("Sort", &["minus"], &["sorted", "order"], &format!("name = '{HOSTILE}'\naxis = 0"))
        .op("ReduceMean", &["sorted"], &["mean"], "name = 'mean'")
}

/// What a command with `--html` gives.
struct Reported {
    page: String,
    stdout: String,
}
fn report(scenario: &Scenario, command: &str, options: &str) -> Reported {
    report_on(scenario.text(), command, options)
}

fn report_on(scenario: &str, command: &str, options: &str) -> Reported {
    let folder = Folder::new();
    let done = Command::new(env!("CARGO_BIN_EXE_ipusim"))
        .arg(command)
        .arg(folder.write("scenario.toml", scenario))
        .arg("--html")
        .arg(folder.path("page.html"))
        .args(options.split_whitespace())
        .assert();
    // A run that does not fit fails, and still has a page.
    let complaint = String::from_utf8_lossy(&done.get_output().stderr);
    let page = std::fs::read_to_string(folder.path("page.html")).expect(&complaint);
    Reported { page, stdout: String::from_utf8(done.get_output().stdout.clone()).unwrap() }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap();
    let (inside, _) = rest.split_once(end).unwrap();
    inside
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

/// Each phase as its op's name, and its kind, cycles and places in `shares`.
fn phases(run: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    list(&run["spans"]).iter().flat_map(move |span| {
        list(&span["phases"]).iter().map(move |phase| (&run["words"][place(&span["op"])], phase))
    })
}

fn place(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

fn cycles_drawn(run: &Value) -> u64 {
    phases(run).map(|(_, phase)| phase[1].as_u64().unwrap()).sum()
}

/// The tile that the page gives an element.
fn owner(owners: &Value, index: &[usize]) -> usize {
    let mut branch = &owners["root"];
    let mut axes = list(&owners["axes"]).iter();
    while let Some(node) = branch.as_i64().filter(|&branch| branch < 0) {
        let axis = place(axes.next().unwrap());
        let runs = list(&owners["nodes"][(-1 - node) as usize]).chunks(2);
        let mut branches = runs.flat_map(|run| std::iter::repeat_n(&run[1], place(&run[0])));
        branch = branches.nth(index[axis] / place(&owners["steps"][axis])).unwrap();
    }
    place(branch)
}

/// Pairs of an Add and a Softmax, each with a weight.
fn network(layers: usize, size: usize) -> Scenario {
    let mut network = Scenario::default().input("t0", DType::F32, &[size, size]);
    for layer in 0..layers {
        let [x, weight, sum, y] = [("t", layer), ("w", layer), ("s", layer), ("t", layer + 1)]
            .map(|(letter, number)| format!("{letter}{number}"));
        network = (network.input(&weight, DType::F32, &[size, size]))
            .op("Add", &[&x, &weight], &[&sum], &format!("name = 'add {layer}'"))
            .op("Softmax", &[&sum], &[&y], &format!("axis = {}", layer % 2));
    }
    network
}

/// The figures in one column of the table that has this heading.
fn column(page: &str, heading: &str, nth: usize) -> Vec<u64> {
    let table = between(page, &format!(">{heading}</th>"), "</table>");
    let cell =
        |row: &str| between(row.split("<td").nth(nth + 1).unwrap(), ">", "<").replace(',', "");
    table.split("<tr>").skip(1).map(|row| cell(row).parse().unwrap()).collect()
}

#[test]
fn names_stay_text_and_nothing_is_loaded() {
    let page = report(&sort(), "run", "--layout x=linear").page;
    assert!(page.contains("&lt;/script&gt;&lt;img src=x") && !page.contains("<img"));
    assert_eq!(page.matches("</script>").count(), 2);
    assert!(phases(&drawn(&page)[0]).any(|(op, _)| op == HOSTILE));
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
        let Reported { page, stdout: json } =
            report(&sort(), "run", &format!("--json --layout x=linear {options}"));
        let run = &drawn(&page)[0];
        let profile = serde_json::from_str::<Value>(&json).unwrap();
        assert_eq!(cycles_drawn(run), profile["totals"]["cycles"], "{options}");
        for op in list(&profile["ops"]) {
            let own =
                phases(run).filter(|(name, phase)| **name == op["name"] && phase[0] == "exchange");
            assert_eq!(
                own.map(|(_, phase)| place(&phase[1])).sum::<usize>(),
                op["exchange_cycles"]
            );
        }
        for table in ["By kind", "Largest there"] {
            assert_eq!(
                column(&page, table, 1).iter().sum::<u64>(),
                profile["memory"]["max_tile_bytes"]
            );
        }
        let host = place(&profile["host"]["bytes_in"]) + place(&profile["host"]["bytes_out"]);
        assert_eq!(column(&page, "Streamed", 1).iter().sum::<u64>(), host as u64);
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
    let run = &drawn(&report(&negate, "run", "--tiles 256 --layout x=tile:5").page)[0];
    let (_, compute) = phases(run).find(|(_, phase)| phase[0] == "compute").unwrap();
    let expected: Vec<u64> = (0..64).map(|band| if band == 1 { 100 } else { 0 }).collect();
    assert_eq!(numbers(&run["shares"][place(&compute[3])]), expected);
    assert!((25..=27).contains(&numbers(&run["shares"][place(&compute[2])])[1]));
}

#[test]
fn every_element_of_an_input_has_its_tile() {
    let page = report(&sort(), "run", "--tiles 8 --layout x=grid:2x4").page;
    let owners = &drawn(&page)[0]["owners"][0];
    assert!((0..512).all(|at| owner(owners, &[at / 64, at % 64]) == at / 256 * 4 + at % 64 / 16));

    let cube =
        Scenario::default().input("x", DType::F32, &[64, 32, 128]).op("Neg", &["x"], &["y"], "");
    let page = report(&cube, "run", "--cost-only --tiles 64 --layout x=order:1,2,0").page;
    let owners = &drawn(&page)[0]["owners"][0];
    for at in (0..64 * 32 * 128).step_by(101) {
        assert_eq!(owner(owners, &[at % 64, at / 64 / 128, at / 64 % 128]), at / 4096);
    }
}

#[test]
fn a_network_keeps_every_op_in_the_timeline_and_adds_up_by_type() {
    let Reported { page, stdout: json } =
        report(&network(450, 8), "run", "--cost-only --json --tiles 4");
    let run = &drawn(&page)[0];
    let profile = serde_json::from_str::<Value>(&json).unwrap();
    for op in list(&profile["ops"]) {
        let own = phases(run).filter(|(name, _)| **name == op["name"]);
        assert_eq!(own.map(|(_, phase)| place(&phase[1])).sum::<usize>(), op["cycles"]);
    }
    let by_type = column(&page, "Type", 2);
    assert!(by_type.len() == 2 && by_type[0] > by_type[1]);
    assert_eq!(by_type.iter().sum::<u64>(), profile["totals"]["cycles"]);
}

#[test]
fn a_run_that_does_not_fit_says_by_how_much_and_never_wins() {
    let negate =
        Scenario::default().input("x", DType::F32, &[400_000]).op("Neg", &["x"], &["y"], "");
    let Reported { page, stdout: json } = report(&negate, "run", "--cost-only --json --tiles 2");
    let profile: Value = serde_json::from_str(&json).unwrap();
    let excess =
        place(&profile["memory"]["max_tile_bytes"]) - place(&profile["target"]["tile_bytes"]);
    let words = between(&page, "Out of memory on 2 tiles.", "</p>").replace(',', "");
    assert!(words.contains(&format!("which is {excess} more than its 638976")), "{words}");

    // The smallest sizes would rank last by samples a second, but only they fit.
    let sizes = (1..14).map(|nth| format!(" --dim n={}", nth * 400_000)).collect::<String>();
    let text = negate.text().replace("400000", "\"n\"");
    let options = format!("--cost-only --tiles 2 {sizes} --dim n=8");
    let page = report_on(&text, "compare", &options).page;
    let winner = between(&page, "<p class=\"lead\"><b>", "</p>");
    assert!(winner.ends_with("8</b> is the only run that fits."), "{winner}");
    assert_eq!(page.matches("<mark>best that fits").count(), 1);
}

#[test]
fn a_comparison_says_why_the_winner_wins_and_whose_the_algorithms_are() {
    let options = "--tiles 16 --layout x=linear --algo Sort=bitonic --algo Sort=merge";
    let ranking = report(&sort(), "compare", options).page;
    let ranking = between(&ranking, "class=\"ranking\"", "</article>");
    for words in
        ["merge</b> has the fewest cycles", "it saves most in", "bitonic is today's PopLibs"]
    {
        assert!(ranking.contains(words), "{words}: {ranking}");
    }
    let page = report(&sort(), "compare", "--tiles 16 --target mk2 --target bow").page;
    assert!(page.contains("bow</b> has the least time") && page.contains("GHz against"));
}

#[test]
fn the_page_gives_the_advice_that_was_tried() {
    let Reported { page, stdout: json } =
        report(&sort(), "run", "--json --tiles 16 --layout x=tile:0");
    let profile: Value = serde_json::from_str(&json).unwrap();
    assert!(!list(&profile["advice"]).is_empty());
    assert_eq!(
        between(&page, "class=\"advice\"", "</ul>").matches(">Copy</button>").count(),
        list(&profile["advice"]).len()
    );
    assert!(
        report(&sort(), "run", "--tiles 1 --algo Sort=merge").page.contains("No single change")
    );
}

#[test]
fn a_dozen_large_runs_stay_under_five_megabytes() {
    let network = network(150, 64);
    let layouts: String = (0..13).map(|tile| format!(" --layout t0=linear@{tile}")).collect();
    let page = report(&network, "compare", &format!("--cost-only --tiles 64 {layouts}")).page;
    assert!(page.len() < 5_000_000, "{} bytes", page.len());
    for admission in ["Of 13 runs", "costliest of 300 ops", "of 151:"] {
        assert!(page.contains(admission), "{admission}");
    }
    assert!(page.contains(" Softmax ops, with "), "the summary counts repeated steps together");
    assert!(drawn(&page).iter().all(|run| cycles_drawn(run) == run["cycles"]));
}

struct Drawn {
    page: String,
    /// These are the events of the trace.
    events: Vec<Value>,
    profile: Value,
}

/// A stretch of one track of a trace, in nanoseconds.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Slice {
    track: u64,
    start: u64,
    end: u64,
}

const LAYERS: &str = include_str!("../../examples/layers.toml");

/// Draws a small form of the example with eight layers.
fn layers(options: &str) -> Drawn {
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
    Drawn { page: read("page.html"), events: list(&trace["traceEvents"]).to_vec(), profile }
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
            let Drawn { page, events, profile } = layers(&options);
            let elapsed = profile["schedule"]["elapsed_cycles"].as_u64().unwrap();
            let end = between(&page, "<span>0</span><span>", " cycles").replace(',', "");
            assert_eq!(end, elapsed.to_string(), "{options}");
            let nanos = |time: &Value| (time.as_f64().unwrap() * 1e3).round() as u64;
            let mut slices = Vec::new();
            for event in events.iter().filter(|event| event["ph"] == "X") {
                let track = event["tid"].as_u64().unwrap();
                let start = nanos(&event["ts"]);
                slices.push(Slice { track, start, end: start + nanos(&event["dur"]) });
            }
            slices.sort_unstable();
            let is_in_turn = |a: &Slice, b: &Slice| a.track != b.track || a.end <= b.start;
            assert!(slices.is_sorted_by(is_in_turn), "{options}");
            let last = slices.iter().map(|slice| slice.end).max().unwrap();
            assert_eq!(last, (elapsed as f64 / 1.325).round() as u64, "{options}");
        }
    }
}

#[test]
fn the_lanes_show_a_pipeline_and_do_not_grow_with_it() {
    let [few, many] = [20, 20_000]
        .map(|count| layers(&format!("--ipus 4 --replicas 2 --train sgd --pipeline {count}")));
    let blocks = |page: &str| page.matches(";--at:").count();
    assert_eq!((blocks(&few.page), few.events.len()), (blocks(&many.page), many.events.len()));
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
        assert!(many.page.contains(&format!("title=\"{name}\n")), "{name}");
        assert!(many.events.iter().any(|event| event["name"] == name), "{name}");
    }
    assert!(many.events.iter().any(|event| event["args"]["name"] == "IPU 1"));
    for tip in ["forward and backward, micro-batch 2\non IPU 1\n", "copies\non IPUs 0–1\n"] {
        assert!(many.page.contains(tip), "{tip}");
    }
}

#[test]
fn a_search_shows_before_and_after() {
    assert_eq!(drawn(&report(&sort(), "tune", "--tiles 8").page).len(), 2);
}
