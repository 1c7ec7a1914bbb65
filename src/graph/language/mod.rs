//! A language model with a cache of a fixed size.
//!
//! An export joins each new token to the end of a past that grows. Here it is read with a past that is
//! one short of the context, as if its tokens were padded on the left, which such models are made for. The
//! cache then keeps its tokens from its start instead, so that each is written once. Attention does not
//! mind the order of its keys, as long as its mask is turned to match.

mod decode;
mod frontier;
mod ports;
mod prefill;

use std::borrow::Cow;

use self::frontier::Frontier;
use self::ports::{POSITIONS, Ports};
use super::dims::Dims;
use super::draft::Draft;
use super::infer;
use super::network::Network;
use super::state::Carried;
use super::tensor::Source;
use crate::error::{Result, ensure, invalid};
use crate::model::graph::Graph;
use crate::model::settings::{Key, Settings, Turn};
use crate::ops::{Domain, ValueId};
use crate::program::Storage;
use crate::tiles::Target;

pub(crate) use self::ports::TOKENS;

pub(super) struct LanguageModel {
    ports: Ports,
    context: usize,
    batch: usize,
    turn: Turn,
}

impl LanguageModel {
    /// There is one only under `--context`.
    pub(super) fn of(graph: &Graph, settings: &Settings) -> Result<Option<Self>> {
        let Some(context) = settings.context else {
            let error = invalid!("--batch is for a language model; add --context, or use --dim");
            return if settings.batch.is_some() {
                Err(settings.blame(Key::Batch, error))
            } else {
                Ok(None)
            };
        };
        let batch = settings.batch.unwrap_or(1);
        if batch == 0 {
            return Err(settings.blame(Key::Batch, invalid!("--batch needs at least 1 sequence")));
        }
        let blame = |error| settings.blame(Key::Context, error);
        let model = Self {
            ports: Ports::of(graph, settings).map_err(blame)?,
            context,
            batch,
            turn: settings.turn,
        };
        model.check(settings).map_err(blame)?;
        Ok(Some(model))
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        let context = self.context;
        ensure!(context >= 2, "--context needs at least 2 tokens");
        ensure!(
            settings.train.is_none() && settings.grad.is_empty(),
            "--context makes a decoding step, which cannot be trained; bind the dimensions with --dim"
        );
        let tokens = match self.turn {
            Turn::Prefill { tokens } => tokens,
            Turn::Decode { position } => position + settings.iterations.unwrap_or(1),
        };
        ensure!(tokens <= context, "a context of {context} cannot hold {tokens} tokens");
        Ok(())
    }

    /// The graph with fixed sizes for this turn.
    pub(super) fn bound<'a>(this: Option<&Self>, graph: &'a Graph) -> Cow<'a, Graph> {
        this.map_or(Cow::Borrowed(graph), |model| Cow::Owned(model.at(model.context, graph)))
    }

    fn at(&self, context: usize, graph: &Graph) -> Graph {
        let (new, total) = match self.turn {
            Turn::Prefill { tokens } => (tokens, tokens),
            Turn::Decode { .. } => (1, context),
        };
        let past = if self.ports.writes_its_own { context } else { total - new };
        let mut bound = self.ports.bound(graph, self.batch, [past, new, total]);
        if new > 1 {
            prefill::spare_the_head(&mut bound, &self.ports.logits);
        }
        bound
    }

    /// `declared` is the bound graph, read in its own types.
    pub(super) fn frontier(
        &self,
        declared: &Network,
        graph: &Graph,
        settings: &Settings,
        target: &Target,
    ) -> Result<Frontier> {
        if self.ports.writes_its_own || matches!(self.turn, Turn::Prefill { .. }) {
            return Ok(Frontier::default());
        }
        // What changes with the context shows what depends on the past's length. A longer one may be
        // beyond the model's tables.
        let other = if self.context > 3 { self.context - 1 } else { self.context + 1 };
        let probe = infer::read(&self.at(other, graph), settings, target, None)?;
        Frontier::of(declared, &probe, &self.ports, self.context)
            .map_err(|error| settings.blame(Key::Context, error))
    }

    /// A model that looks its positions up in a table has no more than that holds.
    fn check_positions(&self, network: &Network) -> Result<()> {
        if let Ok(positions) = network.find(POSITIONS)
            && let Domain::Below(rows) = network.domains()[positions.0]
        {
            ensure!(
                self.context <= rows,
                "the model has {rows} positions, too few for a context of {}",
                self.context
            );
        }
        Ok(())
    }

    /// Makes the caches state, and has the tiles make the mask and the positions.
    pub(super) fn pass(
        &self,
        network: Network,
        frontier: &Frontier,
        settings: &Settings,
    ) -> Result<Network> {
        self.check_positions(&network).map_err(|error| settings.blame(Key::Context, error))?;
        let mut caches = Vec::new();
        for cache in &self.ports.caches {
            // A cut of the graph may have dropped a layer.
            if let (Ok(past), Ok(present)) =
                (network.find(&cache.past), network.find(&cache.present))
            {
                caches.push(Carried { name: cache.present.clone(), input: past, next: present });
            }
        }
        let mut draft = network.into_draft();
        draft.outputs.retain(|output| caches.iter().all(|cache| cache.name != output.name));
        match self.turn {
            Turn::Prefill { tokens } => prefill::rewrite(&mut draft, self, tokens, &mut caches),
            Turn::Decode { position } => {
                decode::rewrite(&mut draft, self, frontier, position, &mut caches)
            }
        }
        .map_err(|error| settings.blame(Key::Context, error))?;
        for cache in caches {
            draft.carry(cache);
        }
        Ok(draft.finish())
    }
}

/// Whether `--context` can be given to this graph.
pub(crate) fn has_cache(graph: &Graph, settings: &Settings) -> bool {
    Ports::of(graph, settings).is_ok()
}

/// The dimensions that take their sizes from `--context` and `--batch`, if there is a context.
pub(crate) fn dims_of_context<'a>(graph: &'a Graph, settings: &Settings) -> Vec<&'a str> {
    let (Some(_), Ok(ports)) = (settings.context, Ports::of(graph, settings)) else {
        return Vec::new();
    };
    let bound = ports.bound(graph, 1, [1; 3]);
    let left: Vec<_> = Dims::of(&bound, settings).free().collect();
    Dims::of(graph, settings).free().filter(|name| !left.contains(name)).collect()
}

/// Gives a past the length of the whole context.
fn lengthen(draft: &mut Draft, past: ValueId, axis: usize, context: usize) {
    draft.tensor_mut(past).kind.shape[axis] = context;
}

/// The host no longer sends this input.
fn withdraw(draft: &mut Draft, input: ValueId) {
    let tensor = draft.tensor_mut(input);
    tensor.source = Source::Pruned;
    tensor.storage = Storage::Temporary;
}
