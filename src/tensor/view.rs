//! Tensors: zero-copy views of variables.

use std::collections::HashMap;
use std::fmt;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use bytes::Bytes;

use super::array::Array;
use super::buffer::Buffer;
use super::collisions::{Runs, collisions};
use super::dtype::DType;
use super::ids::{ProgramId, TileId, VarId};
use super::nest::{Flow, GO_ON, Nest};
use super::shape::{self, TensorType, checked_len};
use super::structure::Structure;
use super::tree::{Axis, Kind, Node, Part};
use crate::error::{Result, ensure, invalid, within_limit};

// A view past any of these three bounds is slow to walk, and is better copied.
const MAX_DEPTH: usize = 32;
const MAX_LEAVES: usize = 1 << 16;
const MAX_VARIABLES: usize = 4096;
/// Views are walked recursively, so none may ever be deeper than this.
const MAX_NESTING: usize = 256;
/// The most parts that a concatenation takes over from one inside it.
const MAX_SPLICED: usize = 16;

/// A view of elements that are stored on tiles. Making one moves nothing and costs nothing.
///
/// ```
/// use ipusim::{Array, DType, ProgramBuilder, Target, Tensor};
///
/// let mut builder = ProgramBuilder::new(Target::named("mk2")?);
/// let x = builder.input("x", Array::new(&[2, 3], &[0, 1, 2, 3, 4, 5])?, &"linear".parse()?)?;
/// let corners = x.step_by(1, 2)?.permute(&[1, 0])?.reshape(&[4])?;
/// let last = x.reshape(&[6])?.reverse(0)?.slice(0, 0..1)?.broadcast(&[2])?;
/// let view = Tensor::concat(&[corners, last], 0)?;
/// assert_eq!((view.dtype(), view.shape()), (DType::I32, &[6][..]));
///
/// builder.output("view", &view)?;
/// let run = builder.finish().run()?;
/// assert_eq!(run.output("view")?.to_vec::<i32>()?, [0, 3, 2, 5, 5, 5]);
/// assert_eq!(run.profile().totals.cycles, 0);
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    pub(super) kind: TensorType,
    pub(super) node: Arc<Node>,
    /// The variable in each of the tree's slots, all different.
    pub(super) vars: Vec<VarId>,
    /// The program whose variables those are; `None` for a preview.
    pub(crate) program: Option<ProgramId>,
}

/// Where one element of a view is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Location {
    /// The index of its variable in [`Tensor::vars`].
    pub(crate) slot: usize,
    pub(crate) tile: TileId,
    pub(crate) address: usize,
}

impl Tensor {
    /// The element type.
    pub fn dtype(&self) -> DType {
        self.kind.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.kind.shape
    }

    /// The view whose axis `i` is this one's axis `order[i]`.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        let rank = self.rank();
        ensure!(shape::is_permutation(order, rank), "{order:?} is not an order of {rank} axes");
        self.restride(shape::pick(self.shape(), order), &shape::pick(&self.strides(), order), 0)
    }

    /// The positions `range` along `axis`.
    pub fn slice(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        let size = self.size(axis)?;
        ensure!(
            range.start <= range.end && range.end <= size,
            "the range {range:?} is outside an axis of size {size}"
        );
        self.stepped(axis, range.start, range.len(), 1)
    }

    /// Every `step`-th position along `axis`, from the first.
    pub fn step_by(&self, axis: usize, step: usize) -> Result<Self> {
        let size = self.size(axis)?;
        ensure!(step > 0, "a step must be at least 1");
        self.stepped(axis, 0, size.div_ceil(step), step.min(size) as i64)
    }

    /// The view in which `axis` runs backwards.
    pub fn reverse(&self, axis: usize) -> Result<Self> {
        let size = self.size(axis)?;
        self.stepped(axis, size.saturating_sub(1), size, -1)
    }

    /// The same elements, in the same row-major order, with another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        ensure!(checked_len(shape)? == self.len(), "{} cannot be reshaped to {shape:?}", self.kind);
        Ok(Self { kind: TensorType::new(self.dtype(), shape), ..self.clone() })
    }

    /// Repeats the elements along new leading axes, and along axes of size 1.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        let refusal = || invalid!("{} cannot be broadcast to {shape:?}", self.kind);
        let added = shape.len().checked_sub(self.rank()).ok_or_else(refusal)?;
        let mut strides = vec![0; added];
        for ((&have, &want), stride) in self.shape().iter().zip(&shape[added..]).zip(self.strides())
        {
            if have != want && have != 1 {
                return Err(refusal());
            }
            strides.push(if have == want { stride } else { 0 });
        }
        self.restride(shape.to_vec(), &strides, 0)
    }

    /// The parts laid end to end along `axis`.
    pub fn concat(parts: &[Self], axis: usize) -> Result<Self> {
        let kind = TensorType::joined(parts.iter().map(Self::kind), axis)?;
        let filled: Vec<&Self> = parts.iter().filter(|part| part.len() > 0).collect();
        match filled[..] {
            [] => return Ok(Self::empty(kind)),
            [only] => return Ok(only.clone()),
            _ => {}
        }
        let mut programs = filled.iter().filter_map(|part| part.program);
        let program = programs.next();
        ensure!(
            programs.all(|other| Some(other) == program),
            "the parts are of different programs"
        );
        let inner: usize = kind.shape[axis + 1..].iter().product();
        let mut vars = Vec::new();
        let mut slot_of = HashMap::new();
        let mut cuts = vec![0];
        let mut joined = Vec::new();
        for part in filled {
            let mut slot = |&var: &VarId| {
                *slot_of.entry(var).or_insert_with(|| {
                    vars.push(var);
                    vars.len() - 1
                })
            };
            let slots: Vec<usize> = part.vars.iter().map(&mut slot).collect();
            let start = cuts[cuts.len() - 1];
            let width = (part.shape()[axis] * inner) as i32;
            match &part.node.kind {
                // A concatenation along the same axis is spliced in, so that chains stay shallow.
                Kind::Joined { cuts: theirs, parts }
                    if theirs[parts.len()] == width && parts.len() <= MAX_SPLICED =>
                {
                    cuts.extend(theirs[1..].iter().map(|cut| start + cut));
                    joined.extend(parts.iter().map(|part| Part {
                        node: part.node.clone(),
                        slots: shape::pick(&slots, &part.slots),
                    }));
                }
                _ => {
                    cuts.push(start + width);
                    joined.push(Part { node: part.node.clone(), slots });
                }
            }
        }
        Self { kind, node: Node::joined(cuts, joined, None), vars, program }.within_nesting()
    }

    pub(crate) fn kind(&self) -> &TensorType {
        &self.kind
    }

    pub(crate) fn len(&self) -> usize {
        self.node.len
    }

    pub(crate) fn rank(&self) -> usize {
        self.kind.rank()
    }

    pub(crate) fn vars(&self) -> &[VarId] {
        &self.vars
    }

    /// A fingerprint of where the elements are, whichever variables hold them.
    pub(crate) fn structure(&self) -> Structure {
        self.node.id
    }

    /// Whether so many views are stacked or joined that finding its elements would be slow.
    pub(crate) fn is_overgrown(&self) -> bool {
        self.node.depth > MAX_DEPTH
            || self.node.leaves > MAX_LEAVES
            || self.vars.len() > MAX_VARIABLES
    }

    /// This is false only if no stored element appears twice.
    pub(crate) fn may_repeat(&self) -> bool {
        self.node.may_repeat
    }

    /// Its variable, if it shows all of one variable, each element once.
    pub(crate) fn whole_variable(&self) -> Option<VarId> {
        self.node.whole.as_ref().and(self.vars.first().copied())
    }

    /// The view less the axes along which it is broadcast, and a shape to broadcast that to which has
    /// the view's own elements in their order.
    pub(crate) fn without_repeats(&self) -> Result<(Self, Vec<usize>)> {
        match &self.node.kind {
            Kind::Strided { axes, .. } if axes.iter().any(|axis| axis.stride == 0) => {
                let shape: Vec<usize> = axes.iter().map(|axis| axis.size as usize).collect();
                let mut view = self.reshape(&shape)?;
                for axis in (0..axes.len()).filter(|&axis| axes[axis].stride == 0) {
                    view = view.slice(axis, 0..1)?;
                }
                Ok((view, shape))
            }
            _ => Ok((self.clone(), self.shape().to_vec())),
        }
    }

    /// Its parts, each flat, if it is a concatenation along its first axis.
    pub(crate) fn joined_parts(&self) -> Option<Vec<Self>> {
        let Kind::Joined { cuts, parts } = &self.node.kind else { return None };
        let flat = |part: &Part| Self {
            kind: TensorType::new(self.dtype(), [part.node.len]),
            node: part.node.clone(),
            vars: shape::pick(&self.vars, &part.slots),
            program: self.program,
        };
        (cuts[parts.len()] as usize == self.len()).then(|| parts.iter().map(flat).collect())
    }

    pub(crate) fn flatten(&self) -> Self {
        Self { kind: TensorType::new(self.dtype(), [self.len()]), ..self.clone() }
    }

    /// The view of `count` positions along `axis`, `step` apart, which must all be in range.
    pub(crate) fn stepped(
        &self,
        axis: usize,
        first: usize,
        count: usize,
        step: i64,
    ) -> Result<Self> {
        let mut shape = self.shape().to_vec();
        let mut strides = self.strides();
        let offset = first as i64 * strides[axis];
        shape[axis] = count;
        strides[axis] = if count > 1 { strides[axis] * step } else { 0 };
        self.restride(shape, &strides, offset)
    }

    pub(super) fn size(&self, axis: usize) -> Result<usize> {
        self.shape().get(axis).copied().ok_or_else(|| invalid!("{} has no axis {axis}", self.kind))
    }

    fn strides(&self) -> Vec<i64> {
        shape::strides(self.shape()).into_iter().map(|stride| stride as i64).collect()
    }

    fn restride(&self, shape: Vec<usize>, strides: &[i64], offset: i64) -> Result<Self> {
        let len = checked_len(&shape)?;
        let kind = TensorType::new(self.dtype(), shape);
        if len == 0 {
            return Ok(Self::empty(kind));
        }
        let axis =
            |(&size, &stride): (&usize, &i64)| Axis { size: size as i32, stride: stride as i32 };
        let axes: Vec<Axis> = kind.shape.iter().zip(strides).map(axis).collect();
        let whole = Part { node: self.node.clone(), slots: (0..self.vars.len()).collect() };
        let Part { node, slots } = Node::fused(&axes, offset as i32, whole);
        Self { kind, node, vars: shape::pick(&self.vars, &slots), program: self.program }
            .within_nesting()
    }

    pub(super) fn within_nesting(self) -> Result<Self> {
        within_limit!(
            self.node.depth <= MAX_NESTING,
            "views are nested over the limit of {MAX_NESTING} deep; join all parts at once, or copy the view"
        );
        Ok(self)
    }

    /// Finds the elements at the nest's `from` positions. Each piece comes with its variable's place
    /// in [`Self::vars`] and its tile, and its `from` is an address in that variable.
    pub(crate) fn locate(
        &self,
        nest: &Nest,
        emit: &mut dyn FnMut(usize, TileId, &Nest) -> Flow,
    ) -> Flow {
        self.node.locate(nest, emit)
    }

    /// As [`Self::locate`] for every element; `to` is its row-major position.
    pub(crate) fn locate_all(&self, mut visit: impl FnMut(usize, TileId, &Nest)) {
        let _ = self.node.locate_all(&mut |slot, tile, nest| {
            visit(slot, tile, nest);
            GO_ON
        });
    }

    /// Each element's tile, counted from the `first`, as i32.
    pub(crate) fn tiles_from(&self, first: usize) -> Result<Array> {
        let mut buffer = Buffer::zeroed(self.len() * size_of::<i32>());
        let tiles: &mut [i32] = bytemuck::cast_slice_mut(buffer.as_mut());
        self.locate_all(|_, tile, nest| {
            let (starts, len) = nest.reversed().source_runs();
            let number = tile.index() as i32 - first as i32;
            starts.for_each(|start| tiles[start.from as usize..][..len as usize].fill(number));
        });
        Array::from_bytes(DType::I32, self.shape(), Bytes::from_owner(buffer))
    }

    /// Where the element at a row-major position is stored.
    pub(crate) fn element(&self, position: usize) -> Location {
        let mut found = Location::default();
        let _ = self.locate(&Nest::run(position, 0, 1), &mut |slot, tile, nest| {
            found = Location { slot, tile, address: nest.base.from as usize };
            GO_ON
        });
        found
    }

    /// All its axes, [in storage order](Self::in_storage_order).
    pub(crate) fn storage_order(&self) -> Vec<usize> {
        self.in_storage_order(&(0..self.rank()).collect::<Vec<_>>())
    }

    /// Sorts `axes` from the one whose neighbours are stored farthest apart to the nearest.
    pub(crate) fn in_storage_order(&self, axes: &[usize]) -> Vec<usize> {
        let strides = shape::strides(self.shape());
        let distance = |&axis: &usize| {
            if self.len() == 0 || self.shape()[axis] < 2 {
                return usize::MAX;
            }
            let first = self.element(0);
            let next = self.element(strides[axis]);
            if first.slot == next.slot && first.address != next.address {
                first.address.abs_diff(next.address)
            } else {
                usize::MAX
            }
        };
        let mut axes = axes.to_vec();
        axes.sort_by_cached_key(|axis| std::cmp::Reverse(distance(axis)));
        axes
    }

    /// Whether any stored element appears twice.
    pub(crate) fn repeats(&self) -> bool {
        if !self.may_repeat() {
            return false;
        }
        if let Kind::Strided { axes, .. } = &self.node.kind
            && axes.iter().any(|axis| axis.stride == 0)
        {
            return self.len() > 0;
        }
        let mut slots = vec![Vec::new(); self.vars.len()];
        let within_a_nest = self.node.locate_all(&mut |slot, _, nest| {
            let runs = Runs::of(0, nest);
            slots[slot].push(runs);
            if runs.len() < nest.len() { ControlFlow::Break(()) } else { GO_ON }
        });
        within_a_nest.is_break() || slots.into_iter().any(|runs| collisions(runs).next().is_some())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({})", self.kind)
    }
}
