//! Estimated cycles against timings of real chips. `cargo bench --bench accuracy` prints the table of
//! docs/accuracy.md, which names the sources, and draws its plot. `cargo test --bench accuracy` only
//! checks that the errors have not grown.

mod models;

use std::error::Error;

use ipusim::{DType, Profile, ProgramBuilder, Simulation, Target};

use self::models::Model;

const PLOT: &str = "docs/hardware.svg";
/// The errors, in percent, that docs/accuracy.md stays within.
const MAX_MEDIAN_ERROR: f64 = 9.5;
const MAX_ERROR: f64 = 25.0;
const C600_HZ: f64 = 1.5e9;
const BOW_HZ: f64 = 1.85e9;

#[derive(Clone, Copy)]
enum Workload {
    ResNet,
    Bert,
    Product(usize),
}

/// Batch sizes, each with its published rate: samples a second for a network, and TFLOP/s for a product.
type Rates = &'static [(usize, f64)];

struct Series {
    name: &'static str,
    workload: Workload,
    dtype: &'static str,
    rates: Rates,
}

const SERIES: [Series; 7] = [
    Series {
        name: "ResNet-50",
        workload: Workload::ResNet,
        dtype: "f32",
        rates: &[(1, 1796.0), (4, 2957.0), (16, 3903.0)],
    },
    Series {
        name: "ResNet-50",
        workload: Workload::ResNet,
        dtype: "f16",
        rates: &[(1, 3653.0), (4, 7438.0), (16, 11825.0), (90, 17105.0), (96, 16790.0)],
    },
    Series {
        name: "BERT-Base",
        workload: Workload::Bert,
        dtype: "f16",
        rates: &[(16, 4817.0), (128, 5672.0)],
    },
    Series {
        name: "1,024² product",
        workload: Workload::Product(1024),
        dtype: "f32",
        rates: &[
            (4, 3.68),
            (8, 6.47),
            (16, 11.1),
            (32, 16.2),
            (64, 21.1),
            (128, 29.2),
            (256, 34.3),
            (512, 36.2),
            (1024, 43.7),
            (2048, 50.0),
            (4096, 55.7),
            (8192, 57.2),
            (16384, 58.8),
            (32768, 58.8),
        ],
    },
    Series {
        name: "1,024² product",
        workload: Workload::Product(1024),
        dtype: "f16",
        rates: &[
            (4, 6.1),
            (16, 20.5),
            (64, 45.9),
            (256, 89.9),
            (1024, 121.0),
            (2048, 154.0),
            (4096, 181.0),
            (8192, 207.0),
            (16384, 224.0),
            (32768, 224.0),
            (65536, 230.0),
        ],
    },
    Series {
        name: "4,096² product",
        workload: Workload::Product(4096),
        dtype: "f32",
        rates: &[
            (4, 7.02),
            (8, 12.3),
            (16, 22.3),
            (32, 31.7),
            (64, 41.4),
            (128, 48.7),
            (256, 52.8),
            (512, 54.2),
            (1024, 55.7),
            (2048, 57.2),
            (4096, 58.8),
        ],
    },
    Series {
        name: "4,096² product",
        workload: Workload::Product(4096),
        dtype: "f16",
        rates: &[
            (4, 18.4),
            (16, 61.7),
            (64, 131.0),
            (256, 176.0),
            (1024, 207.0),
            (2048, 224.0),
            (4096, 230.0),
            (8192, 230.0),
        ],
    },
];

impl Workload {
    fn model(self, dtype: &'static str, batch: usize) -> Model {
        match self {
            Self::ResNet => models::resnet50(dtype, batch),
            Self::Bert => models::bert_base(dtype, batch),
            Self::Product(size) => models::product(dtype, size, batch),
        }
    }

    fn measured_cycles(self, batch: usize, rate: f64) -> f64 {
        match self {
            Self::Product(size) => (2 * size * size * batch) as f64 / (rate * 1e12) * BOW_HZ,
            _ => batch as f64 / rate * C600_HZ,
        }
    }

    /// Costs a model at the first memory share that fits. Only BERT's share is published.
    fn cost(self, model: &Model) -> Result<Profile, Box<dyn Error>> {
        let is_bert = matches!(self, Self::Bert);
        let simulation =
            Simulation::from_scenario("model", &model.text)?.partials("f16").fuse(is_bert);
        let mut profile =
            simulation.clone().memory_share(if is_bert { 0.4 } else { 0.6 }).cost()?;
        for share in [0.3, 0.15] {
            if !profile.memory.fits && !is_bert {
                profile = simulation.clone().memory_share(share).cost()?;
            }
        }
        Ok(profile)
    }
}

/// The cycles of copying so many bytes, which lie evenly, within their tiles.
fn copy_cycles(bytes: usize) -> ipusim::Result<u64> {
    let mut builder = ProgramBuilder::new(Target::named("mk2")?);
    let linear = "linear".parse()?;
    let from = builder.variable("from", DType::U8, &[bytes], &linear)?;
    let to = builder.variable("to", DType::U8, &[bytes], &linear)?;
    builder.copy(&from, &to)?;
    Ok(builder.finish().cost()?.totals.cycles)
}

/// What the run would gain if every block were a call that copied its weights and its input in, and its
/// output out, taking each input and output to be the largest.
fn outlining(
    workload: Workload,
    dtype: &str,
    batch: usize,
    profile: &Profile,
) -> ipusim::Result<f64> {
    let (calls, activation) = match workload {
        Workload::ResNet => (16, 256 * 56 * 56),
        Workload::Bert => (12, 128 * 768),
        Workload::Product(_) => return Ok(0.0),
    };
    let weights = profile.inputs.iter().filter(|input| input.is_weight);
    let weights: usize = weights.map(|weight| weight.shape.iter().product::<usize>()).sum();
    let size = if dtype == "f16" { 2 } else { 4 };
    let activation = batch * activation;
    let each =
        copy_cycles(size * (weights / calls + activation))? + copy_cycles(size * activation)?;
    Ok((calls as u64 * each) as f64 / profile.totals.cycles as f64)
}

/// Interpolates linearly between neighbours.
fn quantile(sorted: &[f64], share: f64) -> f64 {
    let at = share * (sorted.len() - 1) as f64;
    let low = sorted[at.floor() as usize];
    let high = sorted[at.ceil() as usize];
    low + (high - low) * at.fract()
}

/// Gives the sizes in percent, in ascending order.
fn sizes_of_errors(cases: &[Case]) -> Vec<f64> {
    let mut sizes: Vec<_> = cases.iter().map(|case| 100.0 * (case.ratio - 1.0).abs()).collect();
    sizes.sort_by(f64::total_cmp);
    sizes
}

fn assert_accurate(name: &str, cases: &[Case]) {
    let sizes = sizes_of_errors(cases);
    assert!(quantile(&sizes, 0.5) <= MAX_MEDIAN_ERROR, "the median error on {name} has grown");
    assert!(quantile(&sizes, 1.0) <= MAX_ERROR, "the largest error on {name} has grown");
    assert!(cases.iter().all(|case| case.fits), "some {name} ran on hardware, and do not fit here");
}

fn row(name: &str, cases: &[Case]) -> String {
    let errors = || cases.iter().map(|case| 100.0 * (case.ratio - 1.0));
    let sizes = sizes_of_errors(cases);

    let least = errors().fold(f64::MAX, f64::min);
    let most = errors().fold(f64::MIN, f64::max);
    let median = quantile(&sizes, 0.5);
    let high = quantile(&sizes, 0.9);
    let fitting = cases.iter().filter(|case| case.fits).count();
    format!(
        "| {name} | {} | {fitting} | {median:.1}% | {high:.1}% | {least:+.0}% to {most:+.0}% |",
        cases.len()
    )
}

#[derive(Clone, Copy)]
struct Case {
    measured: f64,
    /// This is our estimate over the measured cycles.
    ratio: f64,
    fits: bool,
    outlining: f64,
}

/// The error against the measured cycles, which are on a log scale.
fn plot(groups: &[(&str, &str, &[Case])]) -> String {
    let x = |cycles: f64| 60.0 + 112.0 * (cycles.log10() - 3.0);
    let y = |ratio: f64| 170.0 - 400.0 * (ratio - 1.0);
    let mut svg = "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 640 350' font-family='sans-serif' font-size='12'>\n\
                   <rect width='640' height='350' fill='white'/>\n\
                   <text x='340' y='342' text-anchor='middle'>Cycles on hardware</text>\n".to_owned();
    for percent in (-30..=30).step_by(10) {
        let at = y(1.0 + f64::from(percent) / 100.0);
        let colour = if percent == 0 { "#444" } else { "#ddd" };
        svg += &format!(
            "<path d='M60 {at:.0}H620' stroke='{colour}'/><text x='52' y='{:.0}' text-anchor='end'>{percent:+}%</text>\n",
            at + 4.0
        );
    }
    for (power, label) in (3..).zip(["1k", "10k", "100k", "1M", "10M", "100M"]) {
        svg += &format!(
            "<text x='{:.0}' y='318' text-anchor='middle'>{label}</text>\n",
            x(10f64.powi(power))
        );
    }
    for (nth, (name, colour, cases)) in groups.iter().enumerate() {
        svg += &format!("<text x='{}' y='24' fill='{colour}'>● {name}</text>\n", 60 + 100 * nth);
        for case in *cases {
            svg += &format!(
                "<circle cx='{:.1}' cy='{:.1}' r='4' fill='{colour}'/>\n",
                x(case.measured),
                y(case.ratio)
            );
        }
    }
    svg + "</svg>\n"
}

fn main() -> Result<(), Box<dyn Error>> {
    println!(
        "| Timed on hardware | Cases | Fit here | Median error | 90th percentile | Range |\n|---|---|---|---|---|---|"
    );
    let mut networks = Vec::new();
    let mut products = Vec::new();
    for Series { name, workload, dtype, rates } in SERIES {
        let case = |&(batch, rate): &(usize, f64)| {
            let profile = workload.cost(&workload.model(dtype, batch))?;
            let measured = workload.measured_cycles(batch, rate);
            Ok(Case {
                measured,
                ratio: profile.totals.cycles as f64 / measured,
                fits: profile.memory.fits,
                outlining: outlining(workload, dtype, batch, &profile)?,
            })
        };
        let cases = rates.iter().map(case).collect::<Result<Vec<_>, Box<dyn Error>>>()?;
        println!("{}", row(&format!("{name}, {dtype}"), &cases));
        match workload {
            Workload::Product(_) => products.extend(cases),
            Workload::ResNet | Workload::Bert => networks.extend(cases),
        }
    }
    println!("{}\n{}", row("**All networks**", &networks), row("**All products**", &products));
    let most = networks.iter().map(|case| 100.0 * case.outlining).fold(0.0, f64::max);
    println!(
        "\nCopies into and out of shared subgraphs would add at most {most:.1}% to a network."
    );
    assert_accurate("networks", &networks);
    assert_accurate("products", &products);
    if std::env::args().any(|word| word == "--bench") {
        std::fs::write(
            PLOT,
            plot(&[("Products", "#0072b2", &products), ("Networks", "#d55e00", &networks)]),
        )?;
    }
    Ok(())
}
