//! A slice whose start is known only at run time. It is a lookup of the positions that it shows.

use super::offsets::term;
use super::operators::View;
use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::indexing::gathered;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, inputs};
use crate::ops::mechanisms::iota::iota;
use crate::ops::mechanisms::map::map;
use crate::ops::operator::{Domain, Net, Operator, Request, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Mapping, Tensor, TensorType, shape};

/// A Slice's starts and ends. Where a start is known only at run time, they are 0 and the size.
pub(super) struct Bounds {
    pub(super) starts: Vec<i64>,
    pub(super) ends: Vec<i64>,
    moving: Option<MovingStarts>,
}

/// A Slice's starts, of which some are known only at run time.
struct MovingStarts {
    starts: Value,
    /// Whether each start is one of those.
    moves: Vec<bool>,
}

impl Bounds {
    pub(super) fn read(args: &mut Args<'_>) -> Result<Self> {
        if let Some(bounds) = Self::of_fixed_size(args) {
            return Ok(bounds);
        }
        Ok(Self {
            starts: args.required_ints("starts", 1)?,
            ends: args.required_ints("ends", 2)?,
            moving: None,
        })
    }

    fn of_fixed_size(args: &mut Args<'_>) -> Option<Self> {
        let starts = args.optional(1)?;
        let ends = args.optional(2)?;
        let is_valid = starts.kind == ends.kind
            && starts.dtype().is_integer()
            && starts.kind.len() <= shape::MAX_RANK;
        if !is_valid || args.known(&starts).is_some() {
            return None;
        }
        let mut bounds = Self { starts: Vec::new(), ends: Vec::new(), moving: None };
        let mut moves = Vec::new();
        for position in 0..starts.kind.len() {
            let start = term(args, &starts, position);
            let end = term(args, &ends, position);
            if start.unknown != end.unknown {
                return None;
            }
            let base = if start.unknown.is_some() { start.plus } else { 0 };
            bounds.starts.push(start.plus - base);
            bounds.ends.push(end.plus.checked_sub(base)?);
            moves.push(start.unknown.is_some());
        }
        Some(Self { moving: Some(MovingStarts { starts, moves }), ..bounds })
    }

    pub(super) fn moves(&self, nth: usize) -> bool {
        self.moving.as_ref().is_some_and(|moving| moving.moves[nth])
    }

    /// The slice along the `nth` of its axes, which moves.
    pub(super) fn slice(
        &self,
        net: &mut dyn Net,
        x: &Value,
        nth: usize,
        axis: usize,
        step: i64,
    ) -> Result<Value> {
        let Some(MovingStarts { starts, .. }) = &self.moving else { return Ok(x.clone()) };
        let size = x.shape()[axis];
        let span = self.ends[nth].saturating_mul(step.signum()).max(0) as u64;
        let count = span.div_ceil(step.unsigned_abs()) as usize;
        ensure!(
            span <= size as u64,
            "a slice of {span} from a run-time start does not fit an axis of {size}"
        );
        let cut = View::Cut { windows: vec![Window::span(0, nth, 1)], shape: Vec::new() };
        let start = apply(net, cut, &[&starts.seen_as([starts.kind.len()])])?;
        let positions = apply(net, Positions { size, count, step }, &[&start])?;
        gathered(net, x, &positions, axis)
    }
}

/// The positions that follow a start, which may count from the end. A position that would be before the first is past the
/// last instead, so that the lookup refuses it.
#[derive(Clone, Debug, Hash)]
struct Positions {
    size: usize,
    count: usize,
    step: i64,
}

impl Operator for Positions {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(DType::I64, [self.count])])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let mapping = Mapping::linear(&at.outputs[0], builder.tiles());
        let [offset, start] = inputs();
        let offsets = iota(builder, DType::I64, &mapping, 0.0, self.step as f64);
        let size = self.size as f64;
        let position = start.with(Binary::Less, 0.0).select(&start + size, &start) + offset;
        let position = position.with(Binary::Less, 0.0).select(size, &position);
        let read = [&offsets, &at.inputs[0]];
        Ok(vec![map(builder, "count from the start", position, &read, DType::I64)?])
    }

    fn domain(&self, _: usize) -> Domain {
        let reach = self.count.saturating_sub(1) * self.step.unsigned_abs() as usize;
        Domain::Below(self.size.saturating_sub(reach))
    }
}
