//! The page as a reader works it: by mouse, by keyboard and on a phone.

use ipusim::DType;

use super::browser::Browser;
use super::{HOSTILE, LAYERS, layers, network, report, report_on, sort};
use crate::common::Scenario;

fn comparison() -> String {
    report(&sort(), "compare", "--tiles 16 --layout x=linear --layout x=rows:0").page
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn the_controls_and_the_lanes_work() {
    let lanes = layers("--ipus 8 --replicas 2 --pipeline 32 --train sgd").page;
    let mut browser = Browser::showing(&comparison(), 1200);
    browser.value(include_str!("driver.js"));
    assert_eq!(browser.value("document.body.dataset.verdict"), "passed");
    browser = Browser::showing(&lanes, 1200);
    browser.value(include_str!("lanes.js"));
    assert_eq!(browser.value("document.body.dataset.verdict"), "passed");
    browser.value("$('.lanes').focus()");
    browser.press("End");
    browser.expect("tip().includes('cycles from')");
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn the_keys_reach_every_chart() {
    let mut browser =
        Browser::showing(&report(&sort(), "run", "--tiles 16 --layout x=linear").page, 1200);
    let mut reached = Vec::new();
    browser.value("$('#next').focus()");
    while reached.last().is_none_or(|chart| chart != "live-memory") {
        browser.press("Tab");
        assert_ne!(browser.value("document.activeElement.tagName"), "BODY", "{reached:?}");
        if let Some(chart) = browser.value("document.activeElement.dataset.chart").as_str() {
            browser.expect("tip() != '' && !$('#cursor').hidden");
            let first = browser.value("tip()");
            browser.press("ArrowRight");
            browser.expect(&format!("tip() != '' && tip() != {first}"));
            reached.push(chart.to_owned());
        }
    }
    assert_eq!(reached.join(" "), "timeline matrix input close-up chip tile-memory live-memory");
    browser.value("$('#timeline canvas').focus()");
    browser.press("Home + + End");
    browser.expect("!$('#unzoom').disabled && tip().startsWith('mean:')");
    browser.press("0 Escape");
    browser.expect("$('#unzoom').disabled && tip() == ''");
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn a_finger_can_tap_scroll_and_zoom() {
    let mut browser = Browser::showing(&comparison(), 360);
    browser.expect("document.documentElement.scrollWidth <= 360");
    browser.tap("nav a[href='#ops']");
    browser.expect("location.hash == '#ops'");
    browser.expect("$('#ops h2').getBoundingClientRect().top >= $('nav').offsetHeight");
    for chart in ["#exchange canvas", "#chip canvas", "#memory canvas", "#timeline canvas"] {
        browser.value("$('#tip').textContent = ''");
        browser.tap(chart);
        browser.expect("/cycles|bytes/.test(tip())");
    }
    browser.swipe("#timeline canvas", [100.0, 0.0]);
    browser.expect("!$('#unzoom').disabled");
    browser.tap("#timeline canvas");
    let before = browser.value("scrollY");
    browser.swipe("#timeline canvas", [40.0, -120.0]);
    browser.expect(&format!(
        "scrollY > {before} && tip() == '' && !$('#timeline canvas').style.maskImage"
    ));
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn after_back_the_charts_agree_with_their_controls() {
    let mut browser = Browser::showing(&comparison(), 1200);
    browser.value(
        "$('#matrix-op').value = 'mean'; $('#matrix-op').dispatchEvent(new Event('change'))",
    );
    browser.leave_and_return();
    browser.value("new Promise((done) => setTimeout(done, 300))");
    browser.expect("$('#exchange output').textContent.endsWith(' in ' + $('#matrix-op').value)");

    browser.value("$('#summary a').focus()");
    browser.press("Enter");
    browser.expect(&format!("$('#found').textContent == '1 of 1: ' + {HOSTILE:?} && scrollY > 0"));
    browser.value("history.back()");
    browser.expect("location.hash == '' && $('#timeline').getBoundingClientRect().top > 100");
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn an_op_of_a_network_can_be_found() {
    let mut browser =
        Browser::showing(&report(&network(450, 8), "run", "--cost-only --tiles 4").page, 1200);
    browser.type_into("#find", "ADD 44");
    browser.press("Enter Enter");
    browser.expect("$('#found').textContent == '3 of 11: add 441'");
    browser.press("Tab Tab");
    browser.expect("tip().startsWith('add 441:')");
    browser.type_into("#find", "add 449 ");
    browser.expect("$('#found').textContent == '1 of 1: add 449'");
    browser.value("$('#ops .scroll').scrollTop = 900; $('.ops th:nth-child(4) button').click()");
    browser.expect("$('#ops .scroll').scrollTop == 0");
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn any_element_of_an_input_can_be_reached_and_neighbours_differ() {
    let scenario = (Scenario::default().input("small", DType::F32, &[8, 12]))
        .input("large", DType::F32, &[4, 512, 256])
        .op("Neg", &["small"], &["a"], "")
        .op("Neg", &["large"], &["b"], "");
    let options = "--cost-only --layout small=grid:4x3 --layout large=grid:4x8x2";
    let mut browser = Browser::showing(&report(&scenario, "run", options).page, 1200);
    browser.type_into(".input input", "3, 65, 127");
    browser.value("$('[data-chart=close-up]').focus()");
    browser.press("ArrowRight ArrowRight");
    browser.expect(r"tip() == 'element [3, 65, 128]\ntile 51'");
    browser.expect(
        "const canvas = $('[data-chart=input]');
         const at = (y) => canvas.getContext('2d').getImageData(4, y, 1, 1).data;
         at(4).some((level, channel) => Math.abs(level - at(canvas.height / 4 + 4)[channel]) > 30)",
    );
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn ops_are_found_by_type_and_inputs_by_name() {
    let mut browser = Browser::showing(&layers("--seed 0").page, 1200);
    browser.type_into("#find", "matmul");
    browser.expect("$('#found').textContent == '1 of 8: layer0/product'");
    browser.type_into("#find-input", "W3 ");
    browser.expect("$('#inputs-found').textContent == '1 of 9'");
    browser.expect(
        "$('.gallery').innerText.startsWith('w3') && !$('.gallery').innerText.includes('w4')",
    );
    browser.type_into("#find-input", "w9");
    browser.expect("$('#inputs-found').textContent.startsWith('No input')");
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn the_close_up_says_which_element_it_rings() {
    // So large a tensor is thinned to every third row and column.
    let scenario =
        Scenario::default().input("x", DType::F32, &[12_000, 12_000]).op("Neg", &["x"], &["y"], "");
    let page = report(&scenario, "run", "--cost-only --layout x=grid:30x40").page;
    let mut browser = Browser::showing(&page, 1200);
    for (typed, answer) in [
        ("[399, 300]", "[399, 300] is on tile 1."),
        ("401, 300", "The nearest that it has, [402, 300], is on tile 41."),
        ("12000, 0", "Axis 0 goes from 0 to 11999."),
        ("1.5, 0", "“1.5” is not a whole number"),
        ("7", "one number for each axis"),
        ("402 300", "[402, 300] is on tile 41."),
    ] {
        browser.type_into(".input input", typed);
        browser.expect(&format!("$('.input output').textContent.includes({answer:?})"));
    }
    browser.value("$('[data-chart=close-up]').focus()");
    browser.press("ArrowUp ArrowUp");
    browser
        .expect(r"tip() == 'element [399, 300]\ntile 1' && $('.input input').value == '399, 300'");
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn no_figure_overlaps_and_no_label_is_cut() {
    let options = "--tiles 4 --dim width=32 --ipus 4 --pipeline 999999 --train sgd --cost-only";
    let page = report_on(LAYERS, "run", options).page;
    for width in [1200, 390] {
        let mut browser = Browser::showing(&page, width);
        browser.expect(&format!("document.documentElement.scrollWidth <= {width}"));
        browser.value(include_str!("labels.js"));
        assert_eq!(browser.value("document.body.dataset.verdict"), "passed", "{width}");
    }
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn the_focus_stays_in_sight_and_moves_the_page_only_for_that() {
    let mut browser = Browser::showing(&layers("--ipus 4 --pipeline 8 --train sgd").page, 1200);
    browser.value("$('nav a').focus(); scrollTo(0, 2000)");
    browser.press("Tab Tab Tab");
    browser.expect("scrollY == 2000");

    browser.value("$('.ops tbody:nth-of-type(30) button').focus()");
    for row in (1..30).rev() {
        browser.value(&format!("$('.ops tbody:nth-of-type({row}) button').focus()"));
        browser.expect(
            "const { x, y } = document.activeElement.getBoundingClientRect();
             document.elementFromPoint(x + 4, y + 4) == document.activeElement",
        );
    }

    browser.value("$('#exchange canvas').focus(); $('#exchange canvas').scrollIntoView()");
    browser.press("Home");
    browser.value("scrollBy(0, 60)");
    browser.press("ArrowRight");
    browser.expect("$('#cursor').getBoundingClientRect().top >= $('nav').offsetHeight - 1");
}
