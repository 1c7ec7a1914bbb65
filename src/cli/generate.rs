//! `ipusim generate`.

use clap::Args;

use super::invocation::Invocation;
use super::options::Options;
use super::progress::ProgressLine;
use super::{Status, output};
use crate::error::{Result, ensure};
use crate::report::remedies::Remedies;

/// Serve a language model: the time to the first token, tokens a second and memory
///
/// It costs the prompt's pass and a decoding step as one deployment, and needs no weight files. With
/// prompts and --new-tokens it also computes the tokens, greedily.
#[derive(Args)]
#[command(after_help = "\
Examples:
  ipusim generate model.onnx --context 1024 --prompt 128 --precision f16 --fuse
  ipusim generate model.onnx --context 64 --input input_ids=prompts.npy --new-tokens 20")]
pub(super) struct GenerateCommand {
    #[command(flatten)]
    options: Options,
    /// The tokens in the prompt, unless --input input_ids=FILE gives the prompts themselves
    #[arg(long, value_name = "N", help_heading = "Language models")]
    prompt: Option<usize>,
    /// Compute this many tokens for each row of --input input_ids=FILE
    #[arg(long, value_name = "K", conflicts_with = "cost_only", help_heading = "Language models")]
    new_tokens: Option<usize>,
}

impl GenerateCommand {
    pub(super) fn execute(self, invocation: &Invocation<'_>) -> Result<Status> {
        let options = &self.options;
        ensure!(
            options.save.is_none() && options.expect.is_none(),
            "generate gives tokens, and no arrays to --save or --expect; --json prints them"
        );
        let progress = ProgressLine::new();
        let generation = options.load(&progress)?.serve(self.prompt, self.new_tokens)?;
        let mut line = invocation.command_line(options).generating();
        for (option, count) in [("prompt", self.prompt), ("new-tokens", self.new_tokens)] {
            if let Some(count) = count {
                line = line.with_option(option, Some(&count.to_string()));
            }
        }
        options.write_reports(invocation, || generation.report_of_command(line.clone()))?;
        drop(progress);
        if options.json {
            output::print_json(&generation)?;
        } else {
            output::print(&generation.to_string())?;
        }
        if generation.fits {
            return Ok(Status::Done);
        }
        let (nth, profile) = generation.fuller();
        options.remark(&Remedies::of(&generation.passes[nth], profile, &line).text())?;
        Ok(Status::DoesNotFit)
    }
}
