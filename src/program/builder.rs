//! The builder of a program, and what it knows of the op that is being lowered.

use std::any::Any;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use super::batches::{Batches, Output, Samples, Sent};
use super::bodies::{OpenBody, OpenBranch};
use super::by_hand::ByHand;
use super::cache::Cache;
use super::control::{Frame, FrameId};
use super::finished::{LoweredOp, OpId, Program};
use super::pipeline::OpenPipeline;
use super::site::Site;
use super::spanning::Gathered;
use super::step::StepId;
use super::variable::Stack;
use crate::error::Result;
use crate::exchange::Rings;
use crate::tensor::{Mapping, ProgramId, Tensor, TileId, TileRange, VarId};
use crate::tiles::{Decision, Row, RowId, Scope, Target};

/// Builds a [`Program`] by hand. Steps run in the order in which they are added.
///
/// ```
/// use ipusim::{Array, DType, ProgramBuilder, Target};
///
/// let mut builder = ProgramBuilder::new(Target::named("mk2")?);
/// let x = builder.input("x", Array::new(&[2, 2], &[1, 2, 3, 4])?, &"tile:0".parse()?)?;
/// let y = builder.variable("y", DType::I32, &[2, 2], &"tile:1".parse()?)?;
/// builder.begin_op("transpose");
/// builder.copy(&x.permute(&[1, 0])?, &y)?;
/// builder.output("y", &y)?;
///
/// let run = builder.finish().run()?;
/// assert_eq!(run.output("y")?.to_vec::<i32>()?, [1, 3, 2, 4]);
/// assert_eq!(run.profile().op("transpose").map(|op| op.counts.bytes_sent), Some(16));
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Debug)]
pub struct ProgramBuilder {
    pub(super) program: Program,
    pub(super) id: ProgramId,
    /// New steps are charged to this op.
    pub(super) op: Option<OpId>,
    pub(super) ops_by_row: HashMap<RowId, OpId>,
    pub(super) by_hand: ByHand,
    pub(super) stacks: HashMap<VarId, Stack>,
    /// New work is planned here.
    pub(super) scope: Scope,
    /// The bodies that are being built, outermost first.
    pub(super) open: Vec<OpenBody>,
    pub(super) branches: Vec<OpenBranch>,
    pub(super) pipeline: OpenPipeline,
    /// The step in which the host fills the inputs that are declared now.
    pub(super) stream_in: StepId,
    /// The row of the copies to and from I/O tiles, if the host's transfers pass through those.
    pub(super) io_row: Option<Arc<Row>>,
    pub(super) gathered: Option<Gathered>,
    pub(super) replica_numbers: HashMap<Vec<TileId>, Tensor>,
    /// The last list of each length that a kernel ran on. Most steps can share one.
    pub(super) tile_lists: HashMap<usize, Arc<[TileId]>>,
}

impl ProgramBuilder {
    pub(crate) fn with_cache(cache: Arc<Cache>, batches: Batches, samples: Samples) -> Self {
        let scope = cache.target.scope(cache.target.all_tiles());
        let program = Program {
            target: cache.target.clone(),
            cache,
            ops: Vec::new(),
            variables: Vec::new(),
            steps: Vec::new(),
            control: Vec::new(),
            frames: vec![Frame { parent: FrameId::PROGRAM, steps: 0..0 }],
            outputs: Vec::new(),
            batches,
            samples,
            declared: Vec::new(),
        };
        let mut builder = Self {
            program,
            id: ProgramId::unique(),
            op: None,
            ops_by_row: HashMap::new(),
            by_hand: ByHand::default(),
            stacks: HashMap::new(),
            scope,
            open: Vec::new(),
            branches: Vec::new(),
            pipeline: OpenPipeline::default(),
            stream_in: StepId::new(0),
            io_row: None,
            gathered: None,
            replica_numbers: HashMap::new(),
            tile_lists: HashMap::new(),
        };
        builder.begin_stream_in("take the inputs from the host");
        builder
    }

    /// The finished program. Any loop that has begun ends here.
    pub fn finish(mut self) -> Program {
        while self.end_loop().is_ok() {}
        let mut outputs = Vec::new();
        for (number, output) in self.program.outputs.iter().enumerate() {
            if output.sent != Sent::Never && !self.program.batches.stages_send(output.sent) {
                outputs.push((number, output.view.clone()));
            }
        }
        self.stream_out("give the outputs to the host", outputs);
        self.program
    }

    pub(crate) fn cache(&self) -> &Arc<Cache> {
        &self.program.cache
    }

    pub(crate) fn target(&self) -> &Target {
        &self.program.target
    }

    pub(crate) fn rings(&self) -> Rings {
        Rings::of(self.program.batches.replicas(), self.target().ipus)
    }

    /// The tiles of the current scope.
    pub(crate) fn tiles(&self) -> TileRange {
        self.scope.tiles
    }

    pub(crate) fn site(&self) -> Site<'_> {
        Site { cache: &self.program.cache, scope: self.scope }
    }

    pub(crate) fn enter(&mut self, scope: Scope) {
        self.scope = scope;
    }

    /// As [`Site::plan`].
    pub(crate) fn plan<T: Any + Send + Sync>(
        &self,
        key: impl Hash,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.site().plan(key, make)
    }

    /// Where the elements of `view` are now, unless it repeats some or is too ragged to describe.
    pub(crate) fn mapping_in_place(&self, view: &Tensor) -> Option<Mapping> {
        // Equal views then share a mapping, and all that is worked out from it.
        let find = || Ok(if view.repeats() { None } else { view.mapping().ok() });
        let known = self.plan(("in place", view.structure()), find).ok()?;
        known.as_ref().as_ref().map(|mapping| mapping.reshaped(view.shape()))
    }

    /// The mapping of a clone of `view`: in place, or else linear, so that a broadcast scalar does
    /// not pile up on one tile.
    pub(crate) fn clone_mapping(&self, view: &Tensor) -> Mapping {
        self.mapping_in_place(view).unwrap_or_else(|| self.site().linear(view.kind(), 0))
    }

    /// Charges the steps that follow to this row, which joins the profile if it is new.
    pub(crate) fn begin(&mut self, row: &Arc<Row>, algorithm: Option<&'static str>) {
        let ops = &mut self.program.ops;
        let op = *self.ops_by_row.entry(row.id).or_insert_with(|| {
            let tiles = self.scope.tiles;
            ops.push(LoweredOp { row: row.clone(), algorithm, tiles, plan: Vec::new() });
            OpId(ops.len() - 1)
        });
        ops[op.0].algorithm = ops[op.0].algorithm.or(algorithm);
        self.op = Some(op);
    }

    pub(super) fn current_op(&mut self) -> OpId {
        if self.op.is_none() {
            self.begin_op("program");
        }
        self.op.expect("an op has begun")
    }

    pub(crate) fn current_row(&mut self) -> Arc<Row> {
        let op = self.current_op();
        self.program.ops[op.0].row.clone()
    }

    /// Records a planner's choice for `explain`.
    pub(crate) fn describe(&mut self, choice: impl Into<Decision>) {
        let op = self.current_op();
        self.program.ops[op.0].plan.push(choice.into());
    }

    pub(crate) fn add_output(&mut self, name: &str, view: &Tensor, sent: Sent) {
        self.program.outputs.push(Output { name: name.to_owned(), view: view.clone(), sent });
    }
}
