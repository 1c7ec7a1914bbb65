//! Estimated cycles against timings of real chips, whose sources docs/accuracy.md names.
//!
//! `cargo test --bench accuracy` checks that each family of cases is within its limits, and that its row in
//! that page is still true. `cargo bench --bench accuracy` rewrites those rows, and draws the page's plot.
//! Any words after `--` choose the families whose names hold them; `networks` also chooses the products.
//! The word `recipes` instead sets `fit --fastest` beside two of the training runs, for docs/tuning.md.

mod deployments;
mod kernel_timings;
mod kernels;
mod language;
mod layers;
mod models;
mod onnx;
mod page;
mod plot;
#[path = "../../tests/it/protobuf.rs"]
mod protobuf;
mod rates;
mod scenario;
mod score;
mod vision;

use std::error::Error;

use self::page::Page;
use self::score::{Case, Family, Limits};

const PLOT: &str = "docs/hardware.svg";
const NETWORKS: &str = "**All networks**";
const NETWORK_LIMITS: Limits = Limits::new(9.5, 25.0);
const PRODUCT_LIMITS: Limits = Limits::new(9.5, 25.0);

/// A family whose errors are held. The page has a row for it, which starts with its name and its count.
struct Held {
    name: &'static str,
    cases: fn() -> ipusim::Result<Vec<Case>>,
    limits: Limits,
}

#[rustfmt::skip]
const HELD: [Held; 7] = [
    Held { name: "Gather", cases: kernels::gathers, limits: Limits::new(5.0, 40.0) },
    Held { name: "Scatter", cases: kernels::scatters, limits: Limits::new(5.0, 35.0) },
    Held { name: "SchNet block", cases: kernels::schnet_blocks, limits: Limits::new(10.5, 16.0) },
    Held { name: "Decoding attention", cases: kernels::attentions, limits: Limits::new(10.0, 25.0) },
    Held { name: "Top-k", cases: kernels::top_ks, limits: Limits::new(5.0, 12.0) },
    Held { name: "Vision transformers", cases: deployments::inferences, limits: Limits::new(10.0, 35.0) },
    // BERT-Large's two runs set memory shares op by op, so they need not fit here.
    Held { name: "Training", cases: deployments::trainings, limits: Limits { median: 12.0, worst: 30.0, too_large: 2 } },
];

/// Adds the rows of the published rates to the page, and gives the limits that they break.
fn check_rates(page: &mut Page) -> Result<Vec<String>, Box<dyn Error>> {
    let rates::Findings { series, networks, products, outlining } = rates::findings()?;
    if page.is_writing {
        let groups = [("Products", "#0072b2", &*products), ("Networks", "#d55e00", &*networks)];
        std::fs::write(PLOT, plot::plot(&groups))?;
    }
    let networks = Family::new(NETWORKS, networks);
    let products = Family::new("**All products**", products);
    for family in series.iter().chain([&networks, &products]) {
        page.show(family);
    }
    println!(
        "Copies into and out of shared subgraphs would add at most {:.1}% to a network.",
        100.0 * outlining
    );
    Ok([networks.breaches(NETWORK_LIMITS), products.breaches(PRODUCT_LIMITS)].concat())
}

fn main() -> Result<(), Box<dyn Error>> {
    let (flags, words): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|word| word.starts_with('-'));
    if words == ["recipes"] {
        return Ok(deployments::race_the_recipes()?);
    }
    let is_chosen = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    let mut page = Page::open(flags.iter().any(|flag| flag == "--bench"))?;
    let mut faults = Vec::new();
    if is_chosen(NETWORKS) {
        faults.extend(check_rates(&mut page)?);
    }
    for Held { name, cases, limits } in HELD {
        if is_chosen(name) {
            let family = Family::new(name, cases()?);
            page.show(&family);
            faults.extend(family.breaches(limits));
        }
    }
    faults.extend(page.close()?);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}
