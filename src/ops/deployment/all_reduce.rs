//! A ring all-reduce. Each tile cuts all that it holds into a piece for each replica. Every piece goes
//! once round the ring to be summed, and once more to be handed out.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::Result;
use crate::ops::mechanisms::counted_loop::slice_estimate;
use crate::ops::mechanisms::expr::{Expr, inputs};
use crate::ops::mechanisms::map::map_into;
use crate::ops::operator::{Op, Operator, Request};
use crate::ops::value::Value;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::shape::wide_product;
use crate::tensor::{DType, Mapping, Tensor, TensorType, TileId};
use crate::tiles::{Estimate, Kernel, Target, TileMemory};

/// A tile sends at most this much at once, and takes more passes if it holds more (assumed).
const MAX_PIECE_BYTES: usize = 4096;

/// Sums variables of one type over the replicas, in place.
#[derive(Clone, Debug, Hash)]
pub(crate) struct AllReduce {
    pub(crate) replicas: usize,
}

impl Operator for AllReduce {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(inputs.iter().map(|input| input.kind.clone()).collect())
    }

    fn overwrites(&self, _: &Op, slot: usize) -> Option<usize> {
        Some(slot)
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let sums: Vec<_> = at.inputs.iter().filter(|input| input.len() > 0).collect();
        let (ring, passes) = Ring::new(builder, sums, self.replicas)?;
        builder.describe(format!(
            "a ring of {} replicas, in {passes} pass{}",
            self.replicas,
            if passes == 1 { "" } else { "es" }
        ));
        let [own, theirs] = inputs();
        let others = self.replicas as u64 - 1;
        let Ring { outbox, inbox, pass, .. } = &ring;
        builder.repeat(passes as u64, |builder| {
            ring.shift(builder, false);
            builder.repeat(others, |builder| {
                ring.turn(builder, "take a partial sum from the next replica")?;
                ring.shift(builder, false);
                map_into(
                    builder,
                    "add this replica's piece",
                    own + theirs,
                    &[outbox, inbox],
                    outbox,
                )
            })?;
            ring.shift(builder, true);
            builder.repeat(others, |builder| {
                ring.turn(builder, "take a whole sum from the next replica")?;
                map_into(builder, "get it ready to pass on", Expr::Input(0), &[inbox], outbox)?;
                ring.shift(builder, true);
                Ok(())
            })?;
            map_into(builder, "count the pass", Expr::Input(0) + 1.0, &[pass], pass)
        })?;
        Ok(at.inputs.to_vec())
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

struct Ring<'a> {
    sums: Vec<&'a Tensor>,
    pieces: Arc<Pieces>,
    outbox: Tensor,
    inbox: Tensor,
    /// On each tile, the replica whose piece is in hand. It starts at its own, and wraps.
    owner: Tensor,
    pass: Tensor,
}

/// How each tile's elements are cut.
struct Pieces {
    tiles: Vec<TileId>,
    /// For each tile, the elements in a piece. Its last pieces may be short.
    lens: Vec<usize>,
    dtype: DType,
    replicas: usize,
}

impl<'a> Ring<'a> {
    /// With the number of passes that it needs.
    fn new(
        builder: &mut ProgramBuilder,
        sums: Vec<&'a Tensor>,
        replicas: usize,
    ) -> Result<(Self, usize)> {
        let dtype = sums[0].dtype();
        let mut held = BTreeMap::<TileId, usize>::new();
        for sum in &sums {
            for (tile, len) in sum.mapping()?.footprint().shares() {
                *held.entry(tile).or_default() += len;
            }
        }
        let most = held.values().copied().max().unwrap_or(0);
        let bytes = wide_product([most, dtype.tile_bytes()]);
        let passes = bytes.div_ceil(wide_product([replicas, MAX_PIECE_BYTES])) as usize;
        let (tiles, lens): (Vec<_>, Vec<_>) =
            held.into_iter().map(|(tile, len)| (tile, len.div_ceil(replicas * passes))).unzip();
        let boxes =
            Mapping::runs(&[lens.iter().sum()], lens.iter().copied().zip(tiles.iter().copied()));
        let one_each = Mapping::runs(&[tiles.len()], tiles.iter().map(|&tile| (1, tile)));
        let [outbox, inbox] = ["a piece to send", "a piece received"]
            .map(|what| builder.allocate(what, dtype, &boxes));
        let [owner, pass] = ["the piece's number", "the pass's number"]
            .map(|what| builder.allocate(what, DType::U32, &one_each));
        let replica = builder.replica_number(&one_each);
        map_into(builder, "start at this replica's piece", Expr::Input(0), &[&replica], &owner)?;
        map_into(builder, "start the counter", Expr::Constant(0.0), &[], &pass)?;
        let pieces = Arc::new(Pieces { tiles, lens, dtype, replicas });
        Ok((Self { sums, pieces, outbox, inbox, owner, pass }, passes))
    }

    fn turn(&self, builder: &mut ProgramBuilder, cause: &'static str) -> Result<()> {
        builder.copy_from_next_replica(cause, &self.outbox, &self.inbox)?;
        map_into(builder, "move on to its piece", Expr::Input(0) + 1.0, &[&self.owner], &self.owner)
    }

    /// Copies the piece in hand to the outbox or, if `is_storing`, from it.
    fn shift(&self, builder: &mut ProgramBuilder, is_storing: bool) {
        let outbox = vec![&self.outbox];
        let (cause, read, written) = if is_storing {
            ("store the piece", &outbox, &self.sums)
        } else {
            ("fetch the piece", &self.sums, &outbox)
        };
        let operands =
            [&self.owner, &self.pass].into_iter().chain(read.iter().copied()).map(Operand::own);
        let run = move |pieces: &Pieces, site, memory: &mut TileMemory<'_>| {
            pieces.shift(site, memory, is_storing);
            Ok(())
        };
        let kernel = Kernel::by_size(
            self.pieces.clone(),
            |pieces, site| pieces.lens[site],
            Pieces::estimate,
            run,
        );
        builder.compute(cause, &self.pieces.tiles, operands.collect(), written, kernel);
    }
}

impl Pieces {
    fn estimate(&self, len: usize, target: &Target) -> Estimate {
        slice_estimate(target, len, self.dtype)
    }

    fn shift(&self, site: usize, memory: &mut TileMemory<'_>, is_storing: bool) {
        let [owner, pass] = [0, 1].map(|input| memory.load::<i64>(input)[0] as usize);
        let len = self.lens[site] * self.dtype.host_bytes();
        let start = (pass * self.replicas + owner % self.replicas) * len;
        let mut before = 0;
        let count = if is_storing { memory.outputs.len() } else { memory.inputs.len() - 2 };
        for nth in 0..count {
            let held = if is_storing {
                memory.output_bytes(nth).len()
            } else {
                memory.inputs[2 + nth].1.len()
            };
            let from = start.max(before);
            let to = (start + len).min(before + held);
            if from < to {
                let in_piece = from - start..to - start;
                let in_sum = from - before..to - before;
                if is_storing {
                    let piece = memory.input_bytes(2);
                    memory.output_bytes(nth)[in_sum].copy_from_slice(&piece[in_piece]);
                } else {
                    let sum = memory.input_bytes(2 + nth);
                    memory.output_bytes(0)[in_piece].copy_from_slice(&sum[in_sum]);
                }
            }
            before += held;
        }
    }
}
