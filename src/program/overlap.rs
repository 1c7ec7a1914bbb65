//! Refusing a step in which two writers reach the same element.

use super::ProgramBuilder;
use crate::error::{Error, Result, ensure};
use crate::tensor::Tensor;

impl ProgramBuilder {
    pub(super) fn refuse_overlap<'a>(
        &self,
        writers: impl IntoIterator<Item = (String, &'a Tensor)>,
    ) -> Result<()> {
        let (mut names, mut runs) = (Vec::new(), Vec::new());
        for (name, view) in writers {
            ensure!(!view.repeats(), "{name} writes to a view that repeats elements");
            view.locate_all(|slot, _, nest| {
                let (starts, len) = nest.source_runs();
                starts.for_each(|p| {
                    runs.push((view.vars()[slot], p.from, p.from + len, names.len()))
                });
            });
            names.push(name);
        }
        runs.sort_unstable();
        // Joined across tiles, so that the error gives the whole of the shared range.
        runs.sort_by_key(|run| (run.0, run.3));
        runs.dedup_by(|next, kept| {
            let continues = (next.0, next.1, next.3) == (kept.0, kept.2, kept.3);
            kept.2 = if continues { next.2 } else { kept.2 };
            continues
        });
        runs.sort_unstable();
        match runs.windows(2).find(|pair| pair[0].0 == pair[1].0 && pair[1].1 < pair[0].2) {
            Some(&[(var, _, end, first), (_, start, other_end, second)]) => {
                Err(Error::OverlappingWrites {
                    first: names[first].clone(),
                    second: names[second].clone(),
                    variable: self.program.variables[var.index()].name.clone(),
                    elements: start as usize..end.min(other_end) as usize,
                })
            }
            _ => Ok(()),
        }
    }
}
