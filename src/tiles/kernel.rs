//! Kernels, and the part of a tile's memory that one is handed.

use std::any::{Any, TypeId};
use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;

use smallvec::SmallVec;

use super::estimate::Estimate;
use super::target::Target;
use crate::error::{Result, ensure, invalid};
use crate::tensor::number::{self, Number};
use crate::tensor::{DType, Element, Fingerprint, TensorType};

/// A vertex's operands: slices of one tile's memory, and the only data that it can reach.
///
/// See [`ComputeSet`](crate::ComputeSet) for an example.
#[derive(Debug, Default)]
pub struct TileMemory<'a> {
    pub(crate) inputs: SmallVec<[(DType, &'a [u8]); 8]>,
    pub(crate) outputs: SmallVec<[(DType, &'a mut [u8]); 4]>,
    /// The types of a hand-placed vertex's inputs, and then of its outputs.
    pub(crate) kinds: &'a [TensorType],
    /// Whether a finite result has been too large for f16.
    pub(crate) has_overflowed: bool,
}

impl<'a> TileMemory<'a> {
    /// The elements of an input, which must be of type `T`.
    pub fn input<T: Element>(&self, index: usize) -> Result<&'a [T]> {
        let &(dtype, bytes) = self.inputs.get(index).ok_or_else(|| invalid!("no input {index}"))?;
        ensure!(dtype == T::DTYPE, "input {index} is {dtype}, not {}", T::DTYPE);
        Ok(T::from_bytes(bytes))
    }

    /// The elements of an output, which must be of type `T`.
    pub fn output<T: Element>(&mut self, index: usize) -> Result<&mut [T]> {
        let (dtype, bytes) =
            self.outputs.get_mut(index).ok_or_else(|| invalid!("no output {index}"))?;
        ensure!(*dtype == T::DTYPE, "output {index} is {dtype}, not {}", T::DTYPE);
        Ok(T::from_bytes_mut(bytes))
    }

    /// The element type and the shape of each input.
    pub fn input_types(&self) -> &'a [TensorType] {
        &self.kinds[..self.inputs.len().min(self.kinds.len())]
    }

    /// The element type and the shape of each output.
    pub fn output_types(&self) -> &'a [TensorType] {
        &self.kinds[self.input_types().len()..]
    }

    /// An input of any type, as bytes.
    pub(crate) fn input_bytes(&self, index: usize) -> &'a [u8] {
        let (_, bytes) = self.inputs[index];
        bytes
    }

    /// An output of any type, as bytes.
    pub(crate) fn output_bytes(&mut self, index: usize) -> &mut [u8] {
        let (_, bytes) = &mut self.outputs[index];
        bytes
    }

    /// An input of any type, as numbers.
    pub(crate) fn load<N: Number>(&self, index: usize) -> Cow<'a, [N]> {
        let (dtype, bytes) = self.inputs[index];
        number::load(dtype, bytes)
    }

    /// What an output holds so far, for a kernel that works in place.
    pub(crate) fn current<N: Number>(&self, index: usize) -> Vec<N> {
        let (dtype, bytes) = &self.outputs[index];
        number::load(*dtype, bytes).into_owned()
    }

    /// Changes an output of any type where it lies.
    pub(crate) fn update<N: Number, R>(
        &mut self,
        index: usize,
        change: impl FnOnce(&mut [N]) -> R,
    ) -> R {
        let (dtype, bytes) = &mut self.outputs[index];
        if *dtype == N::DTYPE {
            return change(bytemuck::cast_slice_mut(bytes));
        }
        let mut numbers = self.current(index);
        let result = change(&mut numbers);
        self.store(index, &numbers);
        result
    }

    /// Changes the second of two outputs where it lies, along with the bytes of the first.
    pub(crate) fn update_with_payload<N: Number>(
        &mut self,
        change: impl FnOnce(&mut [N], &mut [u8]),
    ) {
        let (dtype, payload) = self.outputs.remove(0);
        self.update(0, |numbers| change(numbers, payload));
        self.outputs.insert(0, (dtype, payload));
    }

    /// Fills an output of any type.
    pub(crate) fn store<N: Number>(&mut self, index: usize, numbers: &[N]) {
        let (dtype, bytes) = &mut self.outputs[index];
        number::store(*dtype, numbers, bytes);
        self.has_overflowed |= *dtype == DType::F16 && number::overflows_half(numbers);
    }
}

type EstimatesFn = dyn Fn(usize, &Target, &mut dyn FnMut(usize, &Estimate)) + Send + Sync;
type RunFn = dyn Fn(usize, &mut TileMemory<'_>) -> Result<()> + Send + Sync;

/// The code of a compute set. Both parts get a *site*, the tile's place in the compute set's list of
/// tiles, by which they look up its descriptor. The estimate sees no values.
#[derive(Clone)]
pub(crate) struct Kernel {
    /// Takes the number of sites, and shows a visitor the estimate for each.
    pub(crate) estimates: Arc<EstimatesFn>,
    pub(crate) run: Arc<RunFn>,
    pub(crate) code: VertexCode,
}

/// The code of a vertex whose kernel gives no size (assumed: twice an addition's).
pub(crate) const USUAL_CODE_BYTES: u64 = 520;

/// The code of a vertex that copies or transposes (assumed, as an addition's).
pub(crate) const COPY_CODE_BYTES: u64 = 260;

/// What a kernel's vertices take of a tile's memory.
#[derive(Clone)]
pub(crate) struct VertexCode {
    /// Kernels of one kind share their code on a tile, if their operands have the same types.
    pub(crate) kind: Fingerprint,
    pub(crate) bytes: u64,
    /// The vertices at each site, unless each has just one, which its workers share.
    counts: Option<Arc<[u64]>>,
}

impl VertexCode {
    /// Each function that runs a kernel is one kind of vertex.
    fn of<Run: Any>(_: &Run) -> Self {
        Self { kind: Fingerprint::of(TypeId::of::<Run>()), bytes: USUAL_CODE_BYTES, counts: None }
    }

    pub(crate) fn vertices_at(&self, site: usize) -> u64 {
        self.counts.as_ref().map_or(1, |counts| counts[site])
    }
}

impl Kernel {
    /// A kernel whose estimate and code share one set of descriptors.
    pub(crate) fn new<D: Send + Sync + 'static>(
        descriptors: Arc<D>,
        estimate: impl Fn(&D, usize, &Target) -> Estimate + Send + Sync + 'static,
        run: impl Fn(&D, usize, &mut TileMemory<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::by_size(descriptors, |_, site| site, estimate, run)
    }

    /// As [`Self::new`], with an estimate that follows from one number for each site. Nearby tiles mostly
    /// have the same, and then share the estimate.
    pub(crate) fn by_size<D: Send + Sync + 'static>(
        descriptors: Arc<D>,
        size: impl Fn(&D, usize) -> usize + Send + Sync + 'static,
        estimate: impl Fn(&D, usize, &Target) -> Estimate + Send + Sync + 'static,
        run: impl Fn(&D, usize, &mut TileMemory<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        /// The size of the cache of estimates is odd, since sizes are often multiples of a power of two.
        const REMEMBERED: usize = 7;
        let for_run = descriptors.clone();
        let estimates = move |sites, target: &Target, visit: &mut dyn FnMut(usize, &Estimate)| {
            let mut recent: [Option<(usize, Estimate)>; REMEMBERED] = Default::default();
            for site in 0..sites {
                let size = size(&descriptors, site);
                match &mut recent[size % REMEMBERED] {
                    Some((known, estimate)) if *known == size => visit(site, estimate),
                    slot => {
                        let (_, fresh) = slot.insert((size, estimate(&descriptors, size, target)));
                        visit(site, fresh);
                    }
                }
            }
        };
        Self {
            code: VertexCode::of(&run),
            estimates: Arc::new(estimates),
            run: Arc::new(move |site, memory| run(&for_run, site, memory)),
        }
    }

    /// Says that each `variant` of this kernel has code of its own, and gives this one's size.
    pub(crate) fn with_code(mut self, variant: impl Hash, bytes: u64) -> Self {
        self.code.kind = Fingerprint::of((self.code.kind, variant));
        self.code.bytes = bytes;
        self
    }

    /// Gives the number of one-worker vertices at each site.
    pub(crate) fn with_vertices(mut self, counts: Arc<[u64]>) -> Self {
        self.code.counts = Some(counts);
        self
    }
}

/// A task for one worker of one tile.
///
/// See [`ComputeSet`](crate::ComputeSet) for an example.
pub trait Vertex: Send + Sync + 'static {
    /// An estimate of the instructions that the worker issues, from the operands' element counts.
    /// A worker issues once in six tile cycles.
    fn issues(&self, inputs: &[usize], outputs: &[usize]) -> u64;

    /// Computes the outputs, which start as zeros, from the inputs.
    fn run(&self, memory: &mut TileMemory<'_>) -> Result<()>;
}
