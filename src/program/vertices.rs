//! Compute sets of hand-placed vertices.

use std::sync::Arc;

use super::builder::ProgramBuilder;
use super::step::{KernelKind, Operand};
use super::variable::{Contents, Storage, Values};
use crate::error::{Result, ensure};
use crate::exchange::Delivery;
use crate::tensor::{Mapping, Tensor, TileId};
use crate::tiles::{Cause, Estimate, Kernel, TileMemory, Vertex};

/// Copies of one [`Vertex`] that run in one step, each on a tile and with its own operands.
///
/// Operands on other tiles are exchanged in before the step, and results out after it.
///
/// ```
/// use ipusim::{Array, ComputeSet, ProgramBuilder, Result, Target, TileId, TileMemory, Vertex};
///
/// struct Negate;
///
/// impl Vertex for Negate {
///     fn issues(&self, inputs: &[usize], _: &[usize]) -> u64 {
///         5 + inputs[0] as u64
///     }
///
///     fn run(&self, memory: &mut TileMemory<'_>) -> Result<()> {
///         let x = memory.input::<f32>(0)?;
///         memory.output::<f32>(0)?.iter_mut().zip(x).for_each(|(y, x)| *y = -x);
///         Ok(())
///     }
/// }
///
/// let mut builder = ProgramBuilder::new(Target::named("mk2")?);
/// let x = builder.input("x", Array::new(&[2], &[1.0f32, 2.0])?, &"tile:0".parse()?)?;
/// let y = builder.variable_like("y", &x)?;
/// let mut set = ComputeSet::new("negate", Negate);
/// set.add(TileId::new(0), &[x], &[y.clone()]);
/// builder.execute(set)?;
/// builder.output("y", &y)?;
/// assert_eq!(builder.finish().run()?.output("y")?.to_vec::<f32>()?, [-1.0, -2.0]);
/// # Ok::<(), ipusim::Error>(())
/// ```
pub struct ComputeSet {
    name: String,
    vertex: Box<dyn Vertex>,
    placed: Vec<Placed>,
}

struct Placed {
    number: usize,
    tile: TileId,
    /// The inputs, then the outputs.
    fields: Vec<Tensor>,
    inputs: usize,
}

impl Placed {
    fn bytes_to_send(&self) -> usize {
        let mut bytes = 0;
        for output in &self.fields[self.inputs..] {
            output.locate_all(|_, tile, nest| {
                bytes += usize::from(tile != self.tile) * nest.len() * output.dtype().tile_bytes()
            });
        }
        bytes
    }
}

impl ComputeSet {
    /// A compute set with no vertices yet.
    pub fn new(name: &str, vertex: impl Vertex) -> Self {
        Self { name: name.to_owned(), vertex: Box::new(vertex), placed: Vec::new() }
    }

    /// Places a vertex on `tile`. It sees each operand as a row-major slice. All vertices of a set
    /// must have operands of the same number and types.
    pub fn add(&mut self, tile: TileId, inputs: &[Tensor], outputs: &[Tensor]) {
        let fields = inputs.iter().chain(outputs).map(Tensor::flatten).collect();
        self.placed.push(Placed { number: self.placed.len(), tile, fields, inputs: inputs.len() });
    }
}

impl std::fmt::Debug for ComputeSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ComputeSet({}, {} vertices)", self.name, self.placed.len())
    }
}

/// For each tile, the element counts of each of its vertices' fields.
struct Sites {
    vertex: Box<dyn Vertex>,
    inputs: usize,
    lens: Vec<Vec<Vec<usize>>>,
    /// For each tile, the results that wait there to be sent to another.
    waiting_bytes: Vec<usize>,
}

impl ProgramBuilder {
    /// Adds a step that runs the compute set. Two vertices must not write the same element.
    pub fn execute(&mut self, set: ComputeSet) -> Result<()> {
        self.check_vertices(&set)?;
        let ComputeSet { name, vertex, mut placed } = set;
        placed.sort_by_key(|vertex| vertex.tile);
        let Some(first) = placed.first() else { return Ok(()) };
        let mut operands = Vec::new();
        let mut results = Vec::new();
        let mut destinations = Vec::new();
        for field in 0..first.fields.len() {
            let parts: Vec<Tensor> = placed.iter().map(|v| v.fields[field].clone()).collect();
            let all = Tensor::concat(&parts, 0)?;
            let at_vertices =
                Mapping::runs(all.shape(), placed.iter().map(|v| (v.fields[field].len(), v.tile)));
            if field < first.inputs {
                operands.push(Operand::like(&all, &at_vertices));
            } else {
                let result = self.declare(
                    format!("results of {name}"),
                    all.dtype(),
                    &at_vertices,
                    Storage::Temporary,
                    Values::Zeros,
                );
                self.variable_mut(&result).contents = Contents::Results;
                results.push(result);
                destinations.push(all);
            }
        }
        let by_tile = || placed.chunk_by(|a, b| a.tile == b.tile);
        let lens = |vertex: &Placed| vertex.fields.iter().map(Tensor::len).collect();
        let lens = by_tile().map(|vertices| vertices.iter().map(lens).collect()).collect();
        let tiles: Vec<TileId> = by_tile().map(|vertices| vertices[0].tile).collect();
        let waiting_bytes =
            by_tile().map(|vertices| vertices.iter().map(Placed::bytes_to_send).sum()).collect();
        let sites = Arc::new(Sites { vertex, inputs: first.inputs, lens, waiting_bytes });
        let kernel = Kernel::new(sites, Sites::estimate, Sites::run);
        let written = destinations.iter().flat_map(Tensor::vars).copied().collect();
        self.compute_as(
            KernelKind::Vertices { destinations: written },
            Cause::Vertices(name.clone()),
            &tiles,
            operands,
            &results.iter().collect::<Vec<_>>(),
            kernel,
        );
        // A result that belongs on its vertex's tile is written in place, at no cost.
        let pairs: Vec<_> = results.iter().zip(&destinations).collect();
        self.deliver(Cause::Results(name), &pairs, Delivery::Result)
    }

    fn check_vertices(&self, ComputeSet { name, placed, .. }: &ComputeSet) -> Result<()> {
        let label = |vertex: &Placed| {
            format!("vertex {} of `{name}` (tile {})", vertex.number, vertex.tile)
        };
        let signature =
            |v: &Placed| (v.inputs, v.fields.iter().map(Tensor::dtype).collect::<Vec<_>>());
        for vertex in placed {
            let label = label(vertex);
            let tiles = self.tiles().len();
            ensure!(vertex.tile.index() < tiles, "{label} is past the last of {tiles} tiles");
            ensure!(
                signature(vertex) == signature(&placed[0]),
                "{label} has other operands than vertex 0"
            );
            for field in vertex.fields.iter() {
                self.check_own(field)?;
            }
        }
        self.refuse_overlap(
            placed.iter().flat_map(|v| v.fields[v.inputs..].iter().map(|f| (label(v), f))),
        )
    }
}

impl Sites {
    fn estimate(&self, site: usize, target: &crate::Target) -> Estimate {
        let issues =
            |lens: &Vec<usize>| self.vertex.issues(&lens[..self.inputs], &lens[self.inputs..]);
        Estimate::vertices(target, self.lens[site].iter().map(issues))
            .scratch(self.waiting_bytes[site])
    }

    /// Hands each vertex its part of the tile's operands.
    fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
        for lens in &self.lens[site] {
            let mut own = TileMemory::default();
            for ((dtype, rest), len) in memory.inputs.iter_mut().zip(lens) {
                own.inputs
                    .extend(rest.split_off(..len * dtype.host_bytes()).map(|part| (*dtype, part)));
            }
            for ((dtype, rest), len) in memory.outputs.iter_mut().zip(&lens[self.inputs..]) {
                own.outputs.extend(
                    rest.split_off_mut(..len * dtype.host_bytes()).map(|part| (*dtype, part)),
                );
            }
            for (_, bytes) in &mut own.outputs {
                bytes.fill(0);
            }
            self.vertex.run(&mut own)?;
        }
        Ok(())
    }
}
