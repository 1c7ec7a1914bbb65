//! Published rates of whole networks and of dense products on Mk2 chips.

use ipusim::{DType, Profile, ProgramBuilder, Result, Simulation, Target};

use crate::language;
use crate::models::{self, Norm};
use crate::scenario::Model;
use crate::score::{Case, Family};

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
            Self::ResNet => models::resnet50(dtype, batch, Norm::Folded),
            Self::Bert => language::bert_base(dtype, batch),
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
    fn cost(self, model: &Model) -> Result<Profile> {
        let is_bert = matches!(self, Self::Bert);
        let simulation =
            Simulation::from_scenario("model", model.text())?.partials("f16").fuse(is_bert);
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
fn copy_cycles(bytes: usize) -> Result<u64> {
    let mut builder = ProgramBuilder::new(Target::named("mk2")?);
    let linear = "linear".parse()?;
    let from = builder.variable("from", DType::U8, &[bytes], &linear)?;
    let to = builder.variable("to", DType::U8, &[bytes], &linear)?;
    builder.copy(&from, &to)?;
    Ok(builder.finish().cost()?.totals.cycles)
}

/// What the run would gain if every block were a call that copied its weights and its input in, and its
/// output out, taking each input and output to be the largest.
fn outlining(workload: Workload, dtype: &str, batch: usize, profile: &Profile) -> Result<f64> {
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

/// Our errors on the published rates.
pub struct Findings {
    /// Each workload in each type.
    pub series: Vec<Family>,
    pub networks: Vec<Case>,
    pub products: Vec<Case>,
    /// The largest share that copies into and out of shared subgraphs would add to a network.
    pub outlining: f64,
}

pub fn findings() -> Result<Findings> {
    let mut findings =
        Findings { series: Vec::new(), networks: Vec::new(), products: Vec::new(), outlining: 0.0 };
    for Series { name, workload, dtype, rates } in SERIES {
        let mut cases = Vec::new();
        for &(batch, rate) in rates {
            let profile = workload.cost(&workload.model(dtype, batch))?;
            cases.push(Case {
                measured: workload.measured_cycles(batch, rate),
                estimated: profile.totals.cycles as f64,
                fits: profile.memory.fits,
            });
            findings.outlining =
                findings.outlining.max(outlining(workload, dtype, batch, &profile)?);
        }
        match workload {
            Workload::Product(_) => findings.products.extend(&cases),
            Workload::ResNet | Workload::Bert => findings.networks.extend(&cases),
        }
        findings.series.push(Family::new(&format!("{name}, {dtype}"), cases));
    }
    Ok(findings)
}
