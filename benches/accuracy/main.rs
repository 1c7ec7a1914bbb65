//! Estimated cycles against timings of real chips, whose sources docs/accuracy.md names.
//!
//! `cargo test --bench accuracy` checks that each family of cases is within its limits, and that its row in
//! that page is still true. `cargo bench --bench accuracy` rewrites those rows, and draws the page's plot.

mod deployments;
mod kernel_timings;
mod kernels;
mod language;
mod layers;
mod models;
mod onnx;
mod plot;
#[path = "../../tests/it/protobuf.rs"]
mod protobuf;
mod rates;
mod scenario;
mod score;
mod vision;

use std::error::Error;

use self::score::{Family, Limits};

const PAGE: &str = "docs/accuracy.md";
const PLOT: &str = "docs/hardware.svg";

/// The families whose errors are held. A new one also needs a row in the page that starts with its name.
fn held_families(rates: &rates::Findings) -> ipusim::Result<Vec<(Family, Limits)>> {
    Ok(vec![
        (Family::new("**All networks**", rates.networks.clone()), Limits::new(9.5, 25.0)),
        (Family::new("**All products**", rates.products.clone()), Limits::new(9.5, 25.0)),
        (Family::new("Gather", kernels::gathers()?), Limits::new(5.0, 40.0)),
        (Family::new("Scatter", kernels::scatters()?), Limits::new(5.0, 35.0)),
        (Family::new("SchNet block", kernels::schnet_blocks()?), Limits::new(10.5, 16.0)),
        (Family::new("Decoding attention", kernels::attentions()?), Limits::new(10.0, 25.0)),
        (Family::new("Top-k", kernels::top_ks()?), Limits::new(5.0, 20.0)),
        (Family::new("Vision transformers", deployments::inferences()?), Limits::new(10.0, 20.0)),
        // BERT-Large's two runs set memory shares op by op, so they need not fit here.
        (
            Family::new("Training", deployments::trainings()?),
            Limits { median: 12.0, worst: 30.0, too_large: 2 },
        ),
    ])
}

fn main() -> Result<(), Box<dyn Error>> {
    let rates = rates::findings()?;
    let held = held_families(&rates)?;
    let is_writing = std::env::args().any(|word| word == "--bench");
    let mut page = std::fs::read_to_string(PAGE)?;
    let mut faults = Vec::new();
    println!("| Timed on hardware | Cases | Fit here | Median error | 90th percentile | Range |");
    println!("|---|---|---|---|---|---|");
    for family in rates.series.iter().chain(held.iter().map(|(family, _)| family)) {
        let row = family.row();
        println!("{row}");
        let start = format!("| {} | {} |", family.name, family.cases.len());
        match page.lines().find(|line| line.starts_with(&start)) {
            Some(old) if old == row => {}
            Some(old) if is_writing => page = page.replace(old, &row),
            Some(old) => {
                faults.push(format!("{PAGE} has {old}; `cargo bench --bench accuracy` rewrites it"))
            }
            None => faults.push(format!("{PAGE} has no row that starts with {start}")),
        }
    }
    println!(
        "\nCopies into and out of shared subgraphs would add at most {:.1}% to a network.",
        100.0 * rates.outlining
    );
    if is_writing {
        std::fs::write(PAGE, page)?;
        let groups =
            [("Products", "#0072b2", &*rates.products), ("Networks", "#d55e00", &*rates.networks)];
        std::fs::write(PLOT, plot::plot(&groups))?;
    }
    for (family, limits) in &held {
        faults.extend(family.breaches(*limits));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}
