//! What the page says: its figures, its verdicts, and the commands that it gives.

use ipusim::profile::{By, Counts};
use ipusim::{DType, ProgramBuilder, Report, Simulation};
use serde_json::Value;

use super::{Drawn, LAYERS, Reported, between, drawn, layers, list, report, report_on, sort};

const SMALL: &str = "--tiles 4 --dim width=32 --cost-only";

fn small_layers() -> Simulation {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/layers.toml");
    Simulation::load(path).unwrap().tiles(4).dim("width", 32)
}

fn headline<'a>(page: &'a str, label: &str) -> &'a str {
    between(page, &format!("<dt>{label}</dt><dd><b>"), "<")
}

/// The texts that a piece of the page offers to copy.
fn copied(markup: &str) -> Vec<&str> {
    markup.split("<code class=\"copied\">").skip(1).map(|rest| between(rest, "", "<")).collect()
}

fn verdict(page: &str) -> &str {
    between(between(page, "class=\"ranking\"", "</article>"), "class=\"lead\">", "</p>")
}

#[test]
fn a_pipeline_names_its_slowest_stage_and_each_ops_ipu() {
    let Drawn { page, profile, .. } = layers(
        "--ipus 3 --pipeline 4 --place *=ipu:1 --place layer0/*=ipu:0 --place layer7/*=ipu:2",
    );
    let table = between(&page, "class=\"stages\"", "</table>").replace(',', "");
    let rows: Vec<_> = table.split("<tr>").skip(2).collect();
    assert_eq!(rows.len(), 3);
    for (row, stage) in rows.iter().zip(list(&profile["schedule"]["stages"])) {
        assert!(row.contains(&format!("<td>{}</td>", stage["cycles"])), "{row}");
        assert_eq!(row.contains("slowest"), stage["ipu"] == 1, "{row}");
    }
    assert!(rows[1].contains("layer1/product") && rows[1].contains("layer6/tanh"));
    assert!(page.contains("The slowest stage is on IPU 1, with"));
    let level = report_on(LAYERS, "run", "--ipus 4 --pipeline 16 --cost-only").page;
    assert!(level.contains("No stage is slower") && !level.contains("<mark>slowest"));
    for (op, ipus) in [("layer0/tanh", "0"), ("layer7/product", "2"), ("pipeline/copies", "0–2")]
    {
        let row = between(&page, &format!(">{op}</button>"), "class=\"share\"");
        assert!(row.ends_with(&format!("<td>{ipus}</td><td ")), "{row}");
    }
}

#[test]
fn tiles_are_never_busy_for_more_than_all_their_time() {
    for options in [
        "--ipus 4 --replicas 2 --pipeline 2 --train adam --cost-only",
        "--ipus 8 --pipeline 4 --dim batch=510 --dim width=7 --tiles 4 --precision f16 --cost-only",
    ] {
        let page = report_on(LAYERS, "run", options).page;
        let busy: u32 = headline(&page, "Tiles busy").trim_end_matches('%').parse().unwrap();
        assert!((75..=100).contains(&busy), "{options}: {busy}");
    }
}

#[test]
fn an_ops_share_of_the_peak_counts_only_its_own_ipus() {
    for model in
        [small_layers(), small_layers().ipus(4).shard(true), small_layers().ipus(4).pipeline(8)]
    {
        let profile = model.cost().unwrap();
        // An IPU has 4 tiles here, and each does 16 multiply-adds a cycle.
        let share = |counts: Counts| counts.macs as f64 / (4 * 16 * counts.cycles) as f64;
        let last = profile.op("layer7/product").unwrap();
        let products = &profile.grouped(By::Type)[0];
        assert!(last.share_of_peak > 0.0 && products.name == "MatMul");
        assert_eq!(last.share_of_peak, share(last.counts));
        assert_eq!(products.share_of_peak, share(products.counts));
    }
}

#[test]
fn every_page_gives_the_command_that_made_it() {
    for (command, options) in [
        ("run", "--tiles 8 --by type"),
        ("compare", "--tiles 8 --tiles 4"),
        ("explain", "x --tiles 8"),
        ("tune", "--tiles 8 --objective memory"),
        ("fit", "--fewest-ipus"),
    ] {
        let page = report(&sort(), command, options).page;
        let shown = copied(between(&page, "id=\"command\"", "</div>"))[0];
        assert!(shown.starts_with(&format!("ipusim {command} ")), "{shown}");
        assert!(shown.contains("page.html") && shown.ends_with(options), "{shown}");
    }
    let report = Report::new("Mine").with("mine", small_layers()).unwrap();
    assert!(!report.html().contains("id=\"command\""));
    assert_eq!(copied(&report.command("a <b>").html()), ["a &lt;b&gt;"]);
}

#[test]
fn the_page_of_a_search_for_what_fits_has_its_answer() {
    let Reported { page, stdout } = report_on(LAYERS, "fit", &format!("{SMALL} --largest batch"));
    let answer = between(&page, "<section id=\"answer\">", "</section>");
    let size = between(&stdout, "found to fit is ", " ");
    assert!(answer.contains(&format!("<code>batch</code> found to fit is {size} ")), "{answer}");
    assert_eq!(copied(answer), [between(&stdout, "To run it:\n  ", "\n")]);

    let page = small_layers().fewest_ipus().unwrap().report().unwrap().html();
    assert!(page.contains("It fits on 1 IPU") && copied(&page) == ["--ipus 1 --shard"]);
}

#[test]
fn a_run_that_does_not_fit_has_remedies() {
    let page = report_on(LAYERS, "run", &format!("{SMALL} --dim batch=99999")).page;
    let commands = copied(between(&page, "What may make it fit", "</ul>"));
    assert!(commands[0].starts_with("ipusim fit "), "{commands:?}");
    assert!(commands[0].contains(SMALL) && commands[0].ends_with("--largest batch"));

    let page_of = |model: Simulation| Report::new("Mine").with("mine", model).unwrap().html();
    let page = page_of(small_layers().dim("batch", 4096).train("sgd"));
    assert!(page.contains("Add the options to"));
    assert_eq!(copied(&page)[..2], ["--recompute", "ipusim fit … --largest batch"]);
    assert!(!page_of(small_layers()).contains("What may make it fit"));
}

#[test]
fn a_program_that_was_built_by_hand_has_no_samples_and_no_options() {
    let mut builder = ProgramBuilder::default();
    let mut on = |name, layout: &str| {
        builder.variable(name, DType::F32, &[200_000], &layout.parse().unwrap()).unwrap()
    };
    let here = on("here", "linear");
    let there = on("there", "tile:3");
    builder.begin_op("gather");
    builder.copy(&here, &there).unwrap();
    let report = Report::new("A copy").with("mine", builder.finish()).unwrap();
    let page = report.advised().unwrap().html();
    assert!(page.contains("Spreading the largest things on tile 3") && copied(&page).is_empty());
    assert!(!between(&page, "id=\"summary\"", "</section>").contains("amples"));
    assert!(!page.contains("id=\"inputs\""));
}

#[test]
fn a_search_is_judged_by_its_objective() {
    let options = "--tiles 4 --dim width=128 --objective memory --json";
    let Reported { page, stdout } = report_on(LAYERS, "tune", options);
    let tuning: Value = serde_json::from_str(&stdout).unwrap();
    let cycles = |run: &str| tuning[run]["schedule"]["elapsed_cycles"].as_u64().unwrap();
    assert!(cycles("after") > cycles("before"));
    assert!(verdict(&page).starts_with("<b>after</b> has the fewest bytes on the fullest tile"));
    assert!(page.contains("after <mark>fewest bytes") && !page.contains("before <mark>"));

    let page = report(&sort(), "tune", "--tiles 1 --algo Sort=merge").page;
    assert!(verdict(&page).starts_with("These runs are level") && !page.contains("<mark>fewest"));
}

#[test]
fn replicas_and_pipelines_win_for_their_own_reasons() {
    for (options, reason) in [
        (
            "--dim batch=512 --replicas 1 --replicas 2",
            "it shares the samples among 2 replicas against 1.",
        ),
        (
            "--dim batch=512 --ipus 4 --pipeline 1 --pipeline 16",
            "stages at work at once against 1.00",
        ),
    ] {
        let page = report_on(LAYERS, "compare", &format!("{SMALL} {options}")).page;
        let words = verdict(&page);
        assert!(words.contains(reason) && !words.contains("saves most"), "{words}");
    }
}

#[test]
fn advice_is_given_once_and_the_next_page_keeps_its_promise() {
    for options in ["--ipus 4 --pipeline 16", "--ipus 4 --shard"] {
        let options = format!("{SMALL} {options}");
        let page = report_on(LAYERS, "run", &options).page;
        let pieces: Vec<_> =
            between(&page, "class=\"advice\"", "</ul>").split("<li>").skip(1).collect();
        assert!(pieces.len() > 1);
        for piece in pieces {
            let change = copied(piece)[0];
            assert_eq!(piece.matches(change).count(), 1, "{piece}");
            let next =
                report_on(LAYERS, "run", &format!("{options} {}", change.replace('\'', ""))).page;
            let promises = [
                format!(" {} cycles (", headline(&next, "Estimated cycles")),
                format!(" {} samples a second", headline(&next, "Samples a second")),
            ];
            assert!(promises.iter().any(|promise| piece.contains(promise)), "{piece}");
            assert!(piece.contains(headline(&next, "Peak tile")), "{piece}");
        }
    }
}

#[test]
fn a_resident_weight_is_not_drawn_where_it_does_not_lie() {
    let page = layers("--plan layer1/product=resident").page;
    let inputs = between(&page, "id=\"inputs\"", "</section>");
    let card = |name: &str| between(inputs, &format!("<code>{name}</code>"), "class=\"input\"");
    assert!(card("w1").contains("resident on 4 tiles") && !card("w1").contains("<canvas"));
    assert!(card("w2").contains("<canvas") && !list(&drawn(&page)[0]["owners"]).is_empty());
}
