//! Published runs of vision transformers on a C600, and of training on Bow pods.

use ipusim::{Profile, Result, Simulation, Target};

use crate::language::{self, Stage};
use crate::layers::Tokens;
use crate::models::{self, Norm};
use crate::scenario::Model;
use crate::score::Case;
use crate::vision;

/// One batch on a C600.
struct Inference {
    model: fn(usize) -> Model,
    batch: usize,
    memory_share: f64,
    /// Whether the run waited for the host's transfers, which I/O tiles otherwise hid.
    waits_for_host: bool,
    cycles: u64,
}

#[rustfmt::skip]
const INFERENCES: [Inference; 4] = [
    Inference { model: vision::vit, batch: 8, memory_share: 1.0, waits_for_host: false, cycles: 4_614_923 },
    Inference { model: vision::swin_tiny, batch: 24, memory_share: 0.3, waits_for_host: false, cycles: 5_292_678 },
    Inference { model: vision::clip, batch: 4, memory_share: 0.2, waits_for_host: true, cycles: 10_169_492 },
    Inference { model: vision::clip, batch: 32, memory_share: 0.2, waits_for_host: true, cycles: 17_054_721 },
];

/// Where the optimiser's state lies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Every replica has all of it.
    Replicated,
    /// Each replica has its part.
    Sharded,
    /// Each replica has its part, in streaming memory.
    Remote,
}

/// One update of the weights.
struct Training {
    model: fn() -> Model,
    optimizer: &'static str,
    state: State,
    micro_batches: usize,
    replicas: usize,
    ipus: usize,
    memory_share: f64,
    cycles: u64,
}

#[rustfmt::skip]
const TRAININGS: [Training; 6] = [
    Training {
        model: || language::gpt2_pretraining(1), optimizer: "adamw", state: State::Remote,
        micro_batches: 2048, replicas: 4, ipus: 16, memory_share: 0.15, cycles: 14_301_675_978,
    },
    Training {
        model: bert_base, optimizer: "lamb", state: State::Remote,
        micro_batches: 512, replicas: 4, ipus: 16, memory_share: 0.28, cycles: 7_396_839_729,
    },
    Training {
        model: || bert_large([6, 7, 6, 7, 7, 7, 7, 1]), optimizer: "lamb", state: State::Sharded,
        micro_batches: 256, replicas: 2, ipus: 16, memory_share: 0.3, cycles: 2_485_198_409,
    },
    Training {
        model: || bert_large([6, 6, 6, 7, 7, 7, 7, 2]), optimizer: "lamb", state: State::Sharded,
        micro_batches: 96, replicas: 8, ipus: 64, memory_share: 0.6, cycles: 1_196_395_000,
    },
    Training {
        model: || models::resnet50("f16", 22, Norm::Training), optimizer: "momentum", state: State::Replicated,
        micro_batches: 10, replicas: 16, ipus: 16, memory_share: 0.15, cycles: 151_029_735,
    },
    Training {
        model: || models::resnet50("f16", 20, Norm::Training), optimizer: "momentum", state: State::Replicated,
        micro_batches: 4, replicas: 64, ipus: 64, memory_share: 0.15, cycles: 64_768_500,
    },
];

fn bert_base() -> Model {
    let stages = [1, 2, 3].map(|ipu| Stage { ipu, halves: 8 });
    language::bert_pretraining(Tokens::new(32, 128, 768), 20, &stages)
}

/// IPUs 1 to 7, and then IPU 0, each take so many halves of layers.
fn bert_large(halves: [usize; 8]) -> Model {
    let stages: [_; 8] =
        std::array::from_fn(|nth| Stage { ipu: (nth + 1) % 8, halves: halves[nth] });
    language::bert_pretraining(Tokens::new(3, 512, 1024), 76, &stages)
}

fn simulation(scenario: &str, target: &str) -> Result<Simulation> {
    let simulation = Simulation::from_scenario("model", scenario)?;
    Ok(simulation.target(Target::named(target)?).fuse(true).partials("f16"))
}

/// Costs a run at its published memory share, or at half of that if only then it fits.
fn cost(simulation: Simulation, memory_share: f64) -> Result<Profile> {
    let published = simulation.clone().memory_share(memory_share).cost()?;
    if published.memory.fits {
        return Ok(published);
    }
    let halved = simulation.memory_share(memory_share / 2.0).cost()?;
    Ok(if halved.memory.fits { halved } else { published })
}

pub fn inferences() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for Inference { model, batch, memory_share, waits_for_host, cycles } in INFERENCES {
        let Profile { schedule, memory, .. } =
            cost(simulation(model(batch).text(), "c600")?, memory_share)?;
        let estimated = if waits_for_host { schedule.wall_cycles } else { schedule.elapsed_cycles };
        cases.push(Case {
            measured: cycles as f64,
            estimated: estimated as f64,
            fits: memory.fits,
        });
    }
    Ok(cases)
}

impl Training {
    /// With the settings that fix its machine and its values, and no others.
    fn undeployed(&self, scenario: &str) -> Result<Simulation> {
        Ok(simulation(scenario, "bow")?.ipus(self.ipus).train(self.optimizer).accumulate("f16"))
    }

    fn simulation(&self) -> Result<Simulation> {
        let mut simulation = self
            .undeployed((self.model)().text())?
            .replicas(self.replicas)
            .pipeline(self.micro_batches)
            .recompute(true)
            .shard_optimizer(self.state != State::Replicated);
        if self.state == State::Remote {
            simulation = simulation.offload("optimizer");
        }
        for ipu in 0..self.ipus / self.replicas {
            simulation = simulation.place(&format!("/ipu{ipu}/*"), &format!("ipu:{ipu}"));
        }
        Ok(simulation)
    }
}

pub fn trainings() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for training in TRAININGS {
        let profile = cost(training.simulation()?, training.memory_share)?;
        cases.push(Case {
            measured: training.cycles as f64,
            estimated: profile.schedule.elapsed_cycles as f64,
            fits: profile.memory.fits,
        });
    }
    Ok(cases)
}

/// Prints what `fit --fastest` finds beside Graphcore's recipes on 16 IPUs, at their global batches.
pub fn race_the_recipes() -> Result<()> {
    for (name, training) in [("BERT-Base", &TRAININGS[1]), ("ResNet-50", &TRAININGS[4])] {
        let theirs = cost(training.simulation()?, training.memory_share)?.schedule;
        let open = training.undeployed(&(training.model)().text_with_any_batch())?;
        let found = open.fastest("batch", Some(theirs.samples as usize))?;
        let rate = found.profile.schedule.samples_per_second;
        println!(
            "{name}: {rate:.0} samples a second against Graphcore's {:.0}, which is {:.2}x.\n{found}",
            theirs.samples_per_second,
            rate / theirs.samples_per_second
        );
    }
    Ok(())
}
