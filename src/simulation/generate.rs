//! Serving a language model: a pass over the prompt, and then a decoding step for each new token.

use serde::Serialize;

use super::front::Simulation;
use super::prepared::{Prepared, Values};
use crate::engine::Feedback;
use crate::error::{Error, Result, ensure, invalid};
use crate::graph::{TOKENS, has_cache};
use crate::lower::Lowered;
use crate::model::settings::{Given, Key, Setting, Turn};
use crate::profile::detail::Detail;
use crate::profile::{FORMAT, Profile};
use crate::tensor::{Array, DType};

/// What serving a language model costs, and any tokens that it gave. It displays as the text of
/// `ipusim generate`, and serialises to that command's JSON. See [`Simulation::generate`] for an example.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Generation {
    format: u32,
    /// Whether both programs fit together.
    pub fits: bool,
    /// The highest peak of any tile, with the code of both programs on it.
    pub max_tile_bytes: u64,
    /// The estimated time from the prompt to its first new token, with the host's transfers.
    pub first_token_seconds: f64,
    /// The estimated rate of later tokens, over all sequences and with the host's transfers.
    pub tokens_per_second: f64,
    /// The new tokens of each sequence, if they were computed.
    pub tokens: Option<Vec<Vec<i64>>>,
    /// The pass over the prompt.
    pub prefill: Profile,
    /// One decoding step.
    pub decode: Profile,
    #[serde(skip)]
    pub(crate) prompt: usize,
    #[serde(skip)]
    pub(crate) passes: [Prepared; 2],
}

impl std::fmt::Debug for Prepared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.simulation().fmt(f)
    }
}

impl Simulation {
    /// Makes a language model one decoding step at a context of so many tokens. Its cache is state of that
    /// size, and each of the [`iterations`](Self::iterations) adds a token to it.
    pub fn context(self, tokens: usize) -> Self {
        self.with(Setting::Context(tokens))
    }

    /// The sequences in one micro-batch of a language model. It is 1 by default.
    pub fn batch(self, sequences: usize) -> Self {
        self.with(Setting::Batch(sequences))
    }

    /// Whether it is a language model with a cache, to which a [`context`](Self::context) can be given.
    ///
    /// ```
    /// assert!(ipusim::Simulation::load("examples/decoder.toml")?.has_cache());
    /// assert!(!ipusim::Simulation::load("examples/layers.toml")?.has_cache());
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn has_cache(&self) -> bool {
        has_cache(&self.graph, self.settings())
    }

    /// Costs a prompt of so many tokens and a decoding step, as one deployment in which weights lie once.
    /// It needs a [`context`](Self::context), and no weight files.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/decoder.toml")?.context(64);
    /// let served = model.generation_cost(16)?;
    /// assert!(served.fits && served.tokens_per_second > 0.0);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn generation_cost(&self, prompt: usize) -> Result<Generation> {
        self.check_generation(prompt).map_err(|error| error.at(&self.path))?;
        let decode = self.at_turn(Turn::Decode { position: prompt }).prepare()?;
        let lowered = decode.lower(&self.host)?;
        let decode_profile = decode.run(&lowered, Values::Never, &self.host)?.profile;
        let prefill =
            self.at_turn(Turn::Prefill { tokens: prompt }).prepare_beside(&decode, &lowered)?;
        let profiles = [prefill.profile(Values::Never, &self.host)?, decode_profile];
        Ok(Generation::of(profiles, [prefill, decode], prompt))
    }

    /// As [`generation_cost`](Self::generation_cost), and it also computes so many new tokens, greedily, for
    /// each row of `prompts`. Those rows are shared out among the micro-batches and replicas.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/decoder.toml")?.context(16);
    /// let served = model.generate(&ipusim::Array::new(&[2, 3], &[5i64, 9, 2, 7, 7, 1])?, 4)?;
    /// assert!(served.tokens.is_some_and(|rows| rows.len() == 2 && rows[0].len() == 4));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn generate(&self, prompts: &Array, new_tokens: usize) -> Result<Generation> {
        self.generate_from(&Given { array: prompts.clone(), file: None }, new_tokens)
    }

    /// Does what `ipusim generate` does with `--prompt` and `--new-tokens`. Any prompts are the values of
    /// the input `input_ids`.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/decoder.toml")?.context(16);
    /// assert!(model.serve(None, None).is_err());
    /// let prompted = model.input("input_ids", ipusim::Array::new(&[1, 3], &[5i64, 9, 2])?);
    /// assert!(prompted.serve(None, Some(4))?.tokens.is_some());
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn serve(&self, prompt: Option<usize>, new_tokens: Option<usize>) -> Result<Generation> {
        let Some(prompts) = self.settings().values.get(TOKENS) else {
            ensure!(
                new_tokens.is_none(),
                "--new-tokens needs prompts; add --input {TOKENS}=FILE.npy"
            );
            let missing = || {
                invalid!(
                    "give the prompt's length with --prompt N, or the prompts with --input {TOKENS}=FILE.npy"
                )
            };
            return self.generation_cost(prompt.ok_or_else(missing)?);
        };
        let (sized, [_, length]) = self.for_prompts(prompts)?;
        if let Some(asked) = prompt {
            ensure!(
                asked == length,
                "--prompt is {asked}, but the prompts have {length} tokens; leave it out"
            );
        }
        match new_tokens {
            Some(count) => self.generate_from(prompts, count),
            None => sized.generation_cost(length),
        }
    }

    fn generate_from(&self, prompts: &Given, new_tokens: usize) -> Result<Generation> {
        let (model, [rows, length]) = self.for_prompts(prompts)?;
        let context = model.settings().context.unwrap_or(usize::MAX);
        ensure!(new_tokens > 0, "--new-tokens needs at least 1");
        // The last token is never read.
        ensure!(
            length.saturating_add(new_tokens - 1) <= context,
            "a context of {context} cannot hold a prompt of {length} and {new_tokens} new tokens"
        );
        let mut generation = model.generation_cost(length)?;
        let [prefill, decode] = &generation.passes;
        let in_batches = |tokens: &[i64]| -> Result<Array> {
            let shape =
                &[prefill.network.batches.in_an_iteration(), model.settings().batch.unwrap_or(1)];
            Array::new(&[shape, &[tokens.len() / rows][..]].concat(), tokens)
        };
        let mut tokens = vec![Vec::new(); rows];
        let mut choose = |logits: &Array| {
            let best = greedy(logits, rows);
            for (row, &token) in tokens.iter_mut().zip(&best) {
                row.push(token);
            }
            in_batches(&best)
        };
        let prompts = in_batches(&prompts.array.numbers::<i64>())?;
        let first =
            prefill.converse(&[], prompts, &mut |_| Err(invalid!("a prompt is read once")))?;
        let mut logits = first[0].1.clone();
        if new_tokens > 1 {
            let steps = decode.simulation().clone().iterations(new_tokens - 1);
            let steps = steps.prepare_beside(decode, &decode.lower(&self.host)?)?;
            logits = steps.converse(&first, choose(&logits)?, &mut choose)?.swap_remove(0).1;
        }
        choose(&logits)?;
        generation.tokens = Some(tokens);
        Ok(generation)
    }

    /// With the batch that these prompts need, and their rows and length.
    fn for_prompts(&self, prompts: &Given) -> Result<(Self, [usize; 2])> {
        let refuse = |cause: String| match &prompts.file {
            Some(file) => Error::malformed(file.as_path(), cause),
            None => Error::invalid(cause),
        };
        let kind = prompts.array.kind();
        let is_valid = kind.dtype.is_integer() && kind.len() > 0;
        let (rows, length) = match kind.shape[..] {
            [length] if is_valid => (1, length),
            [rows, length] if is_valid => (rows, length),
            _ => {
                return Err(refuse(format!(
                    "the prompts must be integers with a row for each sequence, not {kind}"
                )));
            }
        };
        let settings = self.settings();
        let groups =
            settings.pipeline.unwrap_or(1).saturating_mul(settings.replicas.unwrap_or(1)).max(1);
        let batch = settings.batch.unwrap_or(rows / groups);
        if batch.checked_mul(groups) != Some(rows) {
            return Err(refuse(format!(
                "it needs a row for each sequence, so {} in all, and has {rows}",
                batch.max(1).saturating_mul(groups)
            )));
        }
        let mut model = self.clone().batch(batch);
        model.settings_mut().values.remove(TOKENS);
        Ok((model, [rows, length]))
    }

    fn check_generation(&self, prompt: usize) -> Result<()> {
        let settings = self.settings();
        let Some(context) = settings.context else {
            return Err(invalid!(
                "generating needs --context, the most tokens that a sequence may have"
            ));
        };
        ensure!(prompt > 0, "--prompt needs at least 1 token");
        ensure!(prompt < context, "a prompt of {prompt} leaves no room in a context of {context}");
        ensure!(
            !settings.values.contains_key(TOKENS),
            "`{TOKENS}` has values, which give the prompt's length"
        );
        for key in [Key::Iterations, Key::Samples] {
            if !settings.of_key(key).is_empty() {
                let error = invalid!(
                    "--{} is not for generating, which takes one token a step",
                    key.option()
                );
                return Err(settings.blame(key, error));
            }
        }
        Ok(())
    }

    fn at_turn(&self, turn: Turn) -> Self {
        let mut simulation = self.clone();
        simulation.settings_mut().turn = turn;
        simulation
    }

    /// With the places of another pass of the same model, and its layouts of the weights and the state.
    fn prepare_beside(&self, other: &Prepared, lowered: &Lowered) -> Result<Prepared> {
        let nodes = self.graph.all_nodes().len();
        let places = other.choices.places.as_ref().map(|places| places.of_first_rows(nodes));
        let deployed = self.forward()?.deployed(places, None);
        let mut prepared = deployed.map_err(|error| error.at(&self.path))?;
        prepared.choices.inherited = lowered.kept_mappings(&other.network, &prepared.network);
        Ok(prepared)
    }
}

impl Prepared {
    /// Runs on these tokens, and then on each response to the logits. State starts as the output of its
    /// name among `earlier`.
    fn converse(
        &self,
        earlier: &[(String, Array)],
        tokens: Array,
        respond: &mut dyn FnMut(&Array) -> Result<Array>,
    ) -> Result<Vec<(String, Array)>> {
        let Simulation { host, path, .. } = self.simulation();
        self.network.read_weights().map_err(|error| error.at(path))?;
        let mut program = self.lower(host)?.program;
        program.resume_from(earlier);
        let input =
            program.input(TOKENS).ok_or_else(|| invalid!("the model does not read `{TOKENS}`"))?;
        let feedback = Feedback { input, values: tokens, respond };
        program.converse(host, feedback).map_err(|error| error.at(path))
    }
}

/// The first of each row's largest logits.
fn greedy(logits: &Array, rows: usize) -> Vec<i64> {
    let logits = logits.cast(DType::F32).numbers::<f32>();
    let best = |row: &[f32]| {
        let tokens = (0..row.len()).rev();
        tokens.max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap_or(0) as i64
    };
    logits.chunks((logits.len() / rows).max(1)).map(best).collect()
}

impl Generation {
    fn of([prefill, decode]: [Profile; 2], passes: [Prepared; 2], prompt: usize) -> Self {
        let peak = |running: &Profile, idle: &Profile| {
            let tiles = running.tiles.peak_bytes.iter().zip(&idle.tiles.own_code_bytes);
            tiles.map(|(peak, code)| peak + code).max().unwrap_or(0)
        };
        let max_tile_bytes = peak(&prefill, &decode).max(peak(&decode, &prefill));
        Self {
            format: FORMAT,
            fits: max_tile_bytes <= decode.target.tile_bytes,
            max_tile_bytes,
            first_token_seconds: prefill.schedule.wall_cycles as f64
                / prefill.target.clock_hz as f64,
            tokens_per_second: decode.schedule.samples_per_second,
            tokens: None,
            prefill,
            decode,
            prompt,
            passes,
        }
    }

    /// What each tile does in the prompt's pass and in a decoding step.
    pub(crate) fn details(&self) -> Result<Vec<Option<Detail>>> {
        let detail = |pass: &Prepared| {
            let host = &pass.simulation().host;
            Ok(pass.observed(&pass.lower(host)?, Values::Never, true, host)?.1)
        };
        self.passes.iter().map(detail).collect()
    }
}
