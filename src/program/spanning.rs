//! Bringing each IPU of a stage its own operand.

use super::builder::ProgramBuilder;
use super::control::FrameId;
use super::step::{Action, Step};
use crate::error::Result;
use crate::tensor::{Fingerprint, Tensor, TileRange, VarId};

/// The latest operands that had to cross. Products that follow each other often read the same.
#[derive(Debug)]
pub(super) struct Gathered {
    key: Fingerprint,
    sources: Vec<VarId>,
    frame: FrameId,
    copies: Vec<Tensor>,
}

impl Gathered {
    /// Whether it is still a true copy after a step. The host's transfers start another micro-batch.
    pub(super) fn outlasts(&self, step: &Step) -> bool {
        !matches!(step.action, Action::Stream(_))
            && step.writes().all(|var| !self.sources.contains(&var))
    }
}

impl ProgramBuilder {
    /// The `nth` view on the `nth` IPU of the scope. Those that lie elsewhere are copied in one exchange, so
    /// that a view which they all want is an all-gather.
    pub(crate) fn one_on_each_ipu(&mut self, views: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let shown: Vec<_> =
            views.iter().map(|view| (view.structure(), view.shape(), view.vars())).collect();
        let key = Fingerprint::of((shown, self.tiles()));
        if let Some(gathered) = &self.gathered
            && (gathered.key, gathered.frame) == (key, self.frame())
        {
            return Ok(gathered.copies.clone());
        }
        let mut copies = views.clone();
        let mut crossing = Vec::new();
        for (ipu, view) in views.iter().enumerate() {
            if !self.lies_on(view, self.site().on_ipu(ipu).tiles())? {
                // The copy is stored in the view's own order, so that it crosses in long runs.
                let order = view.storage_order();
                let stored = view.permute(&order)?;
                let mapping = self.site().on_ipu(ipu).linear(stored.kind(), 0).stored_as(&order)?;
                copies[ipu] = self.allocate("this IPU's operand", view.dtype(), &mapping);
                crossing.push(ipu);
            }
        }
        if !crossing.is_empty() {
            let pairs: Vec<_> =
                crossing.into_iter().map(|ipu| (&views[ipu], &copies[ipu])).collect();
            self.copy_all("bring each IPU its operand", &pairs)?;
            let sources = views.iter().flat_map(Tensor::vars).copied().collect();
            self.gathered =
                Some(Gathered { key, sources, frame: self.frame(), copies: copies.clone() });
        }
        Ok(copies)
    }

    /// Adds steps in the scope of each of the first so many IPUs, which then work at the same time. Their
    /// plans are alike, so only the first's is recorded.
    pub(crate) fn on_each_ipu<T>(
        &mut self,
        ipus: usize,
        mut add: impl FnMut(&mut Self, usize) -> Result<T>,
    ) -> Result<Vec<T>> {
        let whole = self.scope;
        let op = self.current_op();
        let mut results = Vec::new();
        for ipu in 0..ipus {
            let recorded = self.program.ops[op.0].plan.len();
            self.scope = self.site().on_ipu(ipu).scope;
            let result = add(self, ipu);
            self.scope = whole;
            results.push(result?);
            if ipu > 0 {
                self.program.ops[op.0].plan.truncate(recorded);
            }
        }
        Ok(results)
    }

    /// Whether every element that a view shows is on these tiles.
    fn lies_on(&self, view: &Tensor, tiles: TileRange) -> Result<bool> {
        if self.is_within(view, tiles) {
            return Ok(true);
        }
        let find = || {
            let mut is_inside = true;
            view.locate_all(|_, tile, _| is_inside &= tiles.contains(tile));
            Ok(is_inside)
        };
        Ok(*self.plan(("lies on", view.structure(), tiles), find)?)
    }
}
