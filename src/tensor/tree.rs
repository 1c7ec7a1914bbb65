//! The lazy tree behind a view: a map from row-major positions to stored elements.
//!
//! A tree names no variable. Its leaves have slots, which the tensor that holds it fills, so equal
//! structures over different variables have equal fingerprints.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use super::grid::{Footprint, Grid};
use super::ids::{Fingerprint, TileId};
use super::nest::{Flow, GO_ON, MAX_LOOPS, Nest, Point};
use super::regions::Regions;
use super::structure::Structure;

/// One axis of a strided node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Axis {
    pub(super) size: i32,
    pub(super) stride: i32,
}

#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) node: Arc<Node>,
    /// The parent's slot for each of the part's.
    pub(super) slots: Vec<usize>,
}

#[derive(Debug)]
pub(super) enum Kind {
    Stored(Grid),
    /// Reads `child` at `offset + Σ coordinate·stride`. The axes need not be the tensor's own: any
    /// shape with the same row-major order will do, which makes a reshape free.
    Strided {
        axes: Vec<Axis>,
        offset: i32,
        child: Arc<Node>,
    },
    /// Rows that are each made of one row of every part, meeting at `cuts`.
    Joined {
        cuts: Vec<i32>,
        parts: Vec<Part>,
    },
    /// Rows that are each made of runs of one row of `child`, meeting at `cuts`.
    Picked {
        cuts: Vec<i32>,
        /// Where each run starts in the child's row.
        starts: Vec<i32>,
        child_width: i32,
        child: Arc<Node>,
    },
}

#[derive(Debug)]
pub(super) struct Node {
    pub(super) kind: Kind,
    pub(super) len: usize,
    pub(super) id: Structure,
    pub(super) depth: usize,
    /// The number of paths down to stored elements. Subtrees are shared, so this can double at each level.
    pub(super) leaves: usize,
    /// This is false only if no stored element appears twice.
    pub(super) may_repeat: bool,
    /// The footprint of its variable, if it shows all of one variable, each element once.
    pub(super) whole: Option<Arc<Footprint>>,
    pub(super) holdings: OnceLock<Arc<Regions>>,
}

/// Receives a slot, a tile, and a nest whose `from` is an address in that slot's variable.
pub(super) type Emit<'a> = dyn FnMut(usize, TileId, &Nest) -> Flow + 'a;

impl Node {
    pub(super) fn stored(grid: Grid, footprint: &Arc<Footprint>) -> Arc<Self> {
        let len = grid.len();
        let id = grid.structure();
        let whole = (len == footprint.len()).then(|| footprint.clone());
        let kind = Kind::Stored(grid);
        let holdings = OnceLock::new();
        Arc::new(Self { kind, len, id, depth: 1, leaves: 1, may_repeat: false, whole, holdings })
    }

    /// `whole` is given when the parts are known to make up one variable exactly.
    pub(super) fn joined(
        cuts: Vec<i32>,
        parts: Vec<Part>,
        whole: Option<Arc<Footprint>>,
    ) -> Arc<Self> {
        let mut slots: Vec<usize> = parts.iter().flat_map(|part| part.slots.clone()).collect();
        slots.sort_unstable();
        let shared = slots.windows(2).any(|pair| pair[0] == pair[1]);
        let ids: Vec<_> = parts.iter().map(|part| part.node.id).collect();
        let slots_of_parts: Vec<_> = parts.iter().map(|part| &part.slots).collect();
        Arc::new(Self {
            len: parts.iter().map(|part| part.node.len).sum(),
            id: Structure::of((&cuts, slots_of_parts), &ids),
            depth: 1 + parts.iter().map(|part| part.node.depth).max().unwrap_or(0),
            leaves: parts.iter().map(|part| part.node.leaves).fold(0, usize::saturating_add),
            may_repeat: whole.is_none()
                && (shared || parts.iter().any(|part| part.node.may_repeat)),
            whole,
            holdings: OnceLock::new(),
            kind: Kind::Joined { cuts, parts },
        })
    }

    /// Shows these `positions` of an axis of `size`, each of which holds `inner` elements.
    pub(super) fn picked(
        positions: &[usize],
        size: usize,
        inner: usize,
        child: Arc<Self>,
    ) -> Arc<Self> {
        let mut cuts = vec![0];
        let mut starts = Vec::new();
        for run in positions.chunk_by(|&position, &next| next == position + 1) {
            cuts.push(cuts[starts.len()] + (run.len() * inner) as i32);
            starts.push((run[0] * inner) as i32);
        }
        let mut sorted = positions.to_vec();
        sorted.sort_unstable();
        let child_width = (size * inner) as i32;
        let runs = [&cuts, &starts].map(|words| Fingerprint::of_words(words));
        Arc::new(Self {
            len: child.len / size * positions.len(),
            id: Structure::of((runs, child_width), &[child.id]),
            depth: child.depth + 1,
            leaves: child.leaves,
            may_repeat: child.may_repeat || sorted.windows(2).any(|pair| pair[0] == pair[1]),
            whole: None,
            holdings: OnceLock::new(),
            kind: Kind::Picked { cuts, starts, child_width, child },
        })
    }

    /// A strided node exactly as given, but for axes that merge.
    pub(super) fn strided(axes: &[Axis], offset: i32, child: Arc<Self>) -> Arc<Self> {
        let axes = merged(axes);
        let len = axes.iter().map(|axis| axis.size as usize).product();
        if len == child.len && axes.iter().all(|axis| axis.stride == 1) && axes.len() <= 1 {
            return child;
        }
        let overlaps = overlaps(&axes);
        Arc::new(Self {
            len,
            id: Structure::of((&axes, offset), &[child.id]),
            depth: child.depth + 1,
            leaves: child.leaves,
            may_repeat: overlaps || child.may_repeat,
            whole: if len == child.len && !overlaps { child.whole.clone() } else { None },
            holdings: OnceLock::new(),
            kind: Kind::Strided { axes, offset, child },
        })
    }

    /// A strided node that skips every level of `part` which it can cross in one piece. This keeps
    /// trees shallow, and makes a view and its inverse cancel.
    pub(super) fn fused(axes: &[Axis], mut offset: i32, mut part: Part) -> Part {
        let mut axes = merged(axes);
        while let Some((nest, below)) =
            as_nest(&axes, offset).and_then(|nest| part.node.cross(&nest))
        {
            (axes, offset) = as_axes(&nest);
            let slots = below.slots.iter().map(|&slot| part.slots[slot]).collect();
            part = Part { node: below.node, slots };
        }
        Part { node: Self::strided(&axes, offset, part.node), slots: part.slots }
    }

    /// Whether it shows each position of the node below exactly once.
    pub(super) fn is_reordering(&self) -> bool {
        matches!(&self.kind, Kind::Strided { axes, child, .. } if self.len == child.len && !overlaps(axes))
    }

    /// The one nest that `nest` becomes a level further down, if it is only one.
    fn cross(&self, nest: &Nest) -> Option<(Nest, Part)> {
        let mut only = None;
        let mut keep = |index: usize, nest: &Nest| match only.replace((index, *nest)) {
            None => GO_ON,
            Some(_) => ControlFlow::Break(()),
        };
        match &self.kind {
            Kind::Stored(_) => None,
            Kind::Strided { axes, offset, child } => {
                apply(axes, *offset, nest, &mut |nest| keep(0, nest)).continue_value()?;
                let slots = (0..child.slot_count()).collect();
                only.map(|(_, nest)| (nest, Part { node: child.clone(), slots }))
            }
            Kind::Joined { cuts, parts } => {
                share_out(cuts, nest, &mut keep).continue_value()?;
                only.map(|(index, nest)| (nest, parts[index].clone()))
            }
            Kind::Picked { cuts, starts, child_width, child } => {
                pick(cuts, starts, *child_width, nest, &mut |nest| keep(0, nest))
                    .continue_value()?;
                let slots = (0..child.slot_count()).collect();
                only.map(|(_, nest)| (nest, Part { node: child.clone(), slots }))
            }
        }
    }

    fn slot_count(&self) -> usize {
        match &self.kind {
            Kind::Stored(_) => 1,
            Kind::Strided { child, .. } | Kind::Picked { child, .. } => child.slot_count(),
            Kind::Joined { parts, .. } => {
                parts.iter().flat_map(|part| &part.slots).max().map_or(0, |last| last + 1)
            }
        }
    }

    /// Finds where the elements at the nest's `from` positions are stored.
    pub(super) fn locate(&self, nest: &Nest, emit: &mut Emit<'_>) -> Flow {
        match &self.kind {
            Kind::Stored(grid) => grid.locate(nest, &mut |tile, nest| emit(0, tile, nest)),
            Kind::Strided { axes, offset, child } => {
                apply(axes, *offset, nest, &mut |nest| child.locate(nest, emit))
            }
            Kind::Joined { cuts, parts } => share_out(cuts, nest, &mut |index, nest| {
                let Part { node, slots } = &parts[index];
                node.locate(nest, &mut |slot, tile, nest| emit(slots[slot], tile, nest))
            }),
            Kind::Picked { cuts, starts, child_width, child } => {
                pick(cuts, starts, *child_width, nest, &mut |nest| child.locate(nest, emit))
            }
        }
    }

    /// Locates every element; `to` is its row-major position.
    pub(super) fn locate_all(&self, emit: &mut Emit<'_>) -> Flow {
        if self.len == 0 { GO_ON } else { self.locate(&Nest::run(0, 0, self.len), emit) }
    }
}

/// Takes a nest through strided axes, peeling them from the innermost.
fn apply(axes: &[Axis], offset: i32, nest: &Nest, emit: &mut dyn FnMut(&Nest) -> Flow) -> Flow {
    match axes {
        [outer @ .., last] if !outer.is_empty() => nest.peel(last.size, &mut |mut part| {
            part.transform(|point| point.partial += point.digit * last.stride);
            apply(outer, offset, &part, emit)
        }),
        _ => {
            let stride = axes.first().map_or(0, |axis| axis.stride);
            let mut nest = *nest;
            nest.transform(|point| {
                *point = Point::new(point.partial + point.from * stride, point.to)
            });
            nest.base.from += offset;
            nest.tidy();
            emit(&nest)
        }
    }
}

/// Takes a nest to the parts of a joined node.
fn share_out(cuts: &[i32], nest: &Nest, emit: &mut dyn FnMut(usize, &Nest) -> Flow) -> Flow {
    nest.peel(cuts[cuts.len() - 1], &mut |nest| {
        nest.cut::<false>(cuts, |_| {}, &mut |index, &mut mut part| {
            let width = cuts[index + 1] - cuts[index];
            part.transform(|point| *point = Point::new(point.from * width + point.digit, point.to));
            part.tidy();
            emit(index, &part)
        })
    })
}

/// Takes a nest through a picked node.
fn pick(
    cuts: &[i32],
    starts: &[i32],
    child_width: i32,
    nest: &Nest,
    emit: &mut dyn FnMut(&Nest) -> Flow,
) -> Flow {
    let in_child =
        |point: &mut Point| *point = Point::new(point.from * child_width + point.digit, point.to);
    nest.peel(cuts[cuts.len() - 1], &mut |nest| {
        nest.cut::<true>(cuts, in_child, &mut |run, part| {
            part.base.from += starts[run];
            emit(part)
        })
    })
}

fn merged(axes: &[Axis]) -> Vec<Axis> {
    let mut merged: Vec<Axis> = Vec::with_capacity(axes.len());
    for &axis in axes.iter().filter(|axis| axis.size > 1) {
        match merged.last_mut() {
            Some(outer)
                if i64::from(outer.stride) == i64::from(axis.stride) * i64::from(axis.size) =>
            {
                *outer = Axis { size: outer.size * axis.size, stride: axis.stride };
            }
            _ => merged.push(axis),
        }
    }
    merged
}

/// Whether two coordinates might reach one position.
fn overlaps(axes: &[Axis]) -> bool {
    let mut sorted = axes.to_vec();
    sorted.sort_by_key(|axis| axis.stride.abs());
    let mut reach = 0;
    for axis in sorted {
        if axis.stride.abs() <= reach {
            return true;
        }
        reach += axis.stride.abs() * (axis.size - 1);
    }
    false
}

fn as_nest(axes: &[Axis], offset: i32) -> Option<Nest> {
    if axes.len() > MAX_LOOPS {
        return None;
    }
    let mut nest = Nest::at(Point::new(offset, 0));
    let mut to = 1;
    for axis in axes.iter().rev() {
        nest.repeat(axis.size, Point::new(axis.stride, to));
        to *= axis.size;
    }
    Some(nest)
}

/// The inverse of [`as_nest`], for a nest whose `to` covers `0..len`.
fn as_axes(nest: &Nest) -> (Vec<Axis>, i32) {
    let by_position = nest.reversed();
    let mut loops = by_position.loops().to_vec();
    loops.sort_by_key(|level| -level.step.from);
    let axes: Vec<Axis> =
        loops.iter().map(|level| Axis { size: level.count, stride: level.step.to }).collect();
    (merged(&axes), by_position.base.to)
}
