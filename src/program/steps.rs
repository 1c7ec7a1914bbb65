//! Adding steps to a program: copies, compute sets and transfers.

use std::collections::BTreeMap;

use std::sync::Arc;

use super::builder::ProgramBuilder;
use super::cache::PlacedKey;
use super::control::Control;
use super::step::{
    Action, Collective, Compute, Exchange, Input, KernelKind, Operand, Step, StepId,
};
use super::variable::{Contents, Storage};
use crate::error::{Result, ensure};
use crate::exchange::{Delivery, Ring, Route, Way};
use crate::tensor::{Fingerprint, Mapping, Pieces, Regions, Structure, Tensor, TileId, VarId};
use crate::tiles::{Cause, Kernel, Scope};

impl ProgramBuilder {
    pub(crate) fn step_count(&self) -> usize {
        self.program.steps.len()
    }

    /// A copy of `source` under `mapping`.
    pub(crate) fn copied(
        &mut self,
        cause: impl Into<Cause>,
        source: &Tensor,
        mapping: &Mapping,
    ) -> Result<Tensor> {
        let copy = self.allocate("a copy", source.dtype(), mapping);
        self.copy_all(cause, &[(source, &copy)])?;
        Ok(copy)
    }

    /// `source` under `mapping`, copied unless it already is.
    pub(crate) fn arranged(
        &mut self,
        cause: impl Into<Cause>,
        source: &Tensor,
        mapping: &Mapping,
    ) -> Result<Tensor> {
        let in_place =
            source.whole_variable().is_some() && source.structure() == mapping.structure();
        if in_place { Ok(source.clone()) } else { self.copied(cause, source, mapping) }
    }

    /// Copies each source to its destination in one superstep. Destinations must not overlap.
    pub(crate) fn copy_all(
        &mut self,
        cause: impl Into<Cause>,
        pairs: &[(&Tensor, &Tensor)],
    ) -> Result<()> {
        self.deliver(cause, pairs, Delivery::Copy)
    }

    /// Every replica sends each whole variable its own way round the ring, to one that lies alike.
    pub(crate) fn pass_round(
        &mut self,
        cause: impl Into<Cause>,
        ring: Ring,
        passed: &[(&Tensor, &Tensor, Way)],
    ) -> Result<()> {
        let mut collective = Collective { ring, copies: Exchange::default(), ways: Vec::new() };
        for &(source, destination, way) in passed {
            collective.copies.add(source, destination, &destination.mapping()?);
            collective.ways.push(way);
        }
        self.push(cause, Action::Collective(collective));
        Ok(())
    }

    pub(super) fn deliver(
        &mut self,
        cause: impl Into<Cause>,
        pairs: &[(&Tensor, &Tensor)],
        delivery: Delivery,
    ) -> Result<()> {
        let mut routes = Vec::new();
        let mut destinations = Vec::new();
        for &(source, destination) in pairs {
            let from = source.kind();
            let to = destination.kind();
            ensure!(from == to, "{from} cannot be copied to {to}");
            let replicates = source.may_repeat() && source.repeats();
            for (var, wanted) in self.places_of(destination)? {
                if replicates {
                    self.program.variables[var.index()].contents = Contents::Replicated;
                }
                routes.push(Route::new(source.clone(), wanted, delivery));
                destinations.push(var);
            }
        }
        if !routes.is_empty() {
            self.push(cause, Action::Exchange(Exchange { routes, destinations }));
        }
        Ok(())
    }

    /// For each variable under a destination, the positions that each tile holds.
    fn places_of(&self, destination: &Tensor) -> Result<Vec<(VarId, Arc<Regions>)>> {
        if destination.len() == 0 {
            return Ok(Vec::new());
        }
        if let Some(var) = destination.whole_variable() {
            return Ok(vec![(var, destination.mapping()?.holdings())]);
        }
        let mut pieces: BTreeMap<VarId, Pieces> = BTreeMap::new();
        destination.locate_all(|slot, tile, nest| {
            pieces.entry(destination.vars()[slot]).or_default().add(tile, nest);
        });
        let regions = pieces.into_iter().map(|(var, pieces)| {
            (var, Arc::new(pieces.regions_within(self.program.variable(var).footprint())))
        });
        Ok(regions.collect())
    }

    /// Adds a compute set on ascending `tiles`. Each tile's kernel writes its share of the `outputs`,
    /// which are whole variables and all different, so no two writes can overlap.
    pub(crate) fn compute(
        &mut self,
        cause: impl Into<Cause>,
        tiles: &[TileId],
        operands: Vec<Operand>,
        outputs: &[&Tensor],
        kernel: Kernel,
    ) {
        self.compute_as(KernelKind::Plain, cause, tiles, operands, outputs, kernel);
    }

    /// As [`Self::compute`], for a kernel that may write each element over the one that it reads.
    pub(crate) fn compute_element_wise(
        &mut self,
        cause: impl Into<Cause>,
        operands: Vec<Operand>,
        output: &Tensor,
        kernel: Kernel,
    ) -> Result<()> {
        if output.len() > 0 {
            let mapping = output.mapping()?;
            let tiles = mapping.footprint().tiles();
            self.compute_as(KernelKind::ElementWise, cause, tiles, operands, &[output], kernel);
        }
        Ok(())
    }

    /// As [`Self::compute`], for a kernel of any kind.
    pub(crate) fn compute_as(
        &mut self,
        kind: KernelKind,
        cause: impl Into<Cause>,
        tiles: &[TileId],
        operands: Vec<Operand>,
        outputs: &[&Tensor],
        kernel: Kernel,
    ) {
        debug_assert!(tiles.is_sorted_by(|a, b| a < b));
        if tiles.is_empty() {
            return;
        }
        let mut routes = Vec::new();
        let mut inputs = Vec::new();
        for operand in operands {
            match operand {
                Operand::Local(var) => inputs.push(Input::Local(var)),
                Operand::Routed(route) => {
                    routes.push(route);
                    inputs.push(Input::Delivered { kept_in: None });
                }
            }
        }
        let outputs = outputs
            .iter()
            .map(|output| output.whole_variable().expect("outputs are whole variables"))
            .collect();
        let tiles = self.shared_list(tiles);
        let compute = Compute { tiles, routes, inputs, outputs, kernel, kind, key: None };
        self.push(cause, Action::Compute(compute));
    }

    fn shared_list(&mut self, tiles: &[TileId]) -> Arc<[TileId]> {
        let list = self.tile_lists.entry(tiles.len()).or_insert_with(|| tiles.into());
        // With no early exit, the comparison is vectorised.
        let is_same = list.iter().zip(tiles).fold(true, |is_same, (a, b)| is_same & (a == b));
        if !is_same {
            *list = tiles.into();
        }
        list.clone()
    }

    /// The steps from the `first` on follow from `key` alone, and so need only be costed once.
    pub(crate) fn key_steps(&mut self, first: usize, key: Structure) {
        let Scope { tiles, planning_bytes } = self.scope;
        let first_ipu = tiles.start / self.target().tiles;
        let origin = first_ipu * self.target().tiles;
        let scope = (tiles.start - origin, tiles.len(), planning_bytes);
        let of_all = Fingerprint::of((key.seen_from(origin), scope, self.program.batches));
        let mut kernels = 0;
        for step in &mut self.program.steps[first..] {
            if let Action::Compute(compute) = &mut step.action {
                compute.key = Some(PlacedKey { form: of_all.joined(kernels), first_ipu });
                kernels += 1;
            }
        }
    }

    pub(super) fn push(&mut self, cause: impl Into<Cause>, action: Action) {
        let op = match action {
            Action::Stream(_) => None,
            _ => Some(self.current_op()),
        };
        let step = Step { op, cause: cause.into(), action, frame: self.frame() };
        debug_assert!(
            step.writes().all(|var| self.program.variable(var).storage != Storage::Constant),
            "no step writes a constant"
        );
        self.gathered.take_if(|gathered| !gathered.outlasts(&step));
        self.program.control.push(Control::Step(StepId::new(self.step_count())));
        self.program.steps.push(step);
    }
}
