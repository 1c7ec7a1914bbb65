//! Compute sets of hand-placed vertices.

use std::any::{Any, TypeId};
use std::sync::Arc;

use super::builder::ProgramBuilder;
use super::step::{KernelKind, Operand};
use super::variable::{Contents, Storage, Values};
use crate::error::{Result, ensure};
use crate::exchange::Delivery;
use crate::tensor::shape::wide_product;
use crate::tensor::{Mapping, Tensor, TensorType, TileId};
use crate::tiles::{Cause, Estimate, Kernel, Target, TileMemory, USUAL_CODE_BYTES, Vertex};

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
    issues: Box<Issues>,
    code: Box<Code>,
    placed: Vec<Placed>,
    /// Compute sets with the same type of vertex, or the same function, share their code.
    kind: TypeId,
    is_serial: bool,
}

type Issues = dyn Fn(&[TensorType], &[TensorType]) -> Result<u64> + Send + Sync;
type Code = dyn Fn(&mut TileMemory<'_>) -> Result<()> + Send + Sync;

struct Placed {
    number: usize,
    tile: TileId,
    /// The inputs, then the outputs.
    fields: Vec<Tensor>,
    inputs: usize,
}

impl Placed {
    fn label(&self, set: &str) -> String {
        label(self.number, set, self.tile)
    }

    /// `own` is where it runs, counted on the whole machine.
    fn bytes_to_send(&self, own: TileId) -> u64 {
        let mut bytes = 0;
        for output in &self.fields[self.inputs..] {
            output.locate_all(|_, tile, nest| {
                if tile != own {
                    bytes += wide_product([nest.len(), output.dtype().tile_bytes()]);
                }
            });
        }
        bytes
    }
}

fn label(number: usize, set: &str, tile: TileId) -> String {
    format!("vertex {number} of `{set}` (tile {tile})")
}

impl ComputeSet {
    /// A compute set with no vertices yet.
    pub fn new(name: &str, vertex: impl Vertex) -> Self {
        let vertex = Arc::new(vertex);
        let estimator = vertex.clone();
        let issues = move |inputs: &[TensorType], outputs: &[TensorType]| {
            let lens = |kinds: &[TensorType]| kinds.iter().map(TensorType::len).collect::<Vec<_>>();
            Ok(estimator.issues(&lens(inputs), &lens(outputs)))
        };
        Self::from_fn(name, issues, move |memory| vertex.run(memory))
    }

    /// As [`Self::new`], with the two parts of a [`Vertex`] as functions. `issues` is told the types
    /// and shapes of the inputs, and of the outputs.
    pub fn from_fn(
        name: &str,
        issues: impl Fn(&[TensorType], &[TensorType]) -> Result<u64> + Send + Sync + 'static,
        run: impl Fn(&mut TileMemory<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.to_owned(),
            kind: Any::type_id(&run),
            issues: Box::new(issues),
            code: Box::new(run),
            placed: Vec::new(),
            is_serial: false,
        }
    }

    /// Has the host run its vertices one after another, tile by tile, as code that holds a lock wants.
    /// It changes no cost.
    #[must_use]
    pub fn serial(self) -> Self {
        Self { is_serial: true, ..self }
    }

    /// Places a vertex on `tile`. It sees each operand as a row-major slice. All vertices of a set
    /// must have operands of the same number and types.
    pub fn add(&mut self, tile: TileId, inputs: &[Tensor], outputs: &[Tensor]) {
        let fields = inputs.iter().chain(outputs).cloned().collect();
        self.placed.push(Placed { number: self.placed.len(), tile, fields, inputs: inputs.len() });
    }
}

impl std::fmt::Debug for ComputeSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ComputeSet({}, {} vertices)", self.name, self.placed.len())
    }
}

/// The vertices of a compute set, as its kernel runs them.
struct Sites {
    name: String,
    code: Box<Code>,
    inputs: usize,
    /// Those of each tile.
    vertices: Vec<Vec<Task>>,
}

struct Task {
    number: usize,
    tile: TileId,
    /// Those of its inputs, and then of its outputs.
    kinds: Vec<TensorType>,
    issues: u64,
    /// Its results that wait on its tile, to be sent to another.
    waiting_bytes: u64,
}

impl ProgramBuilder {
    /// Adds a step that runs the compute set. Two vertices must not write the same element.
    pub fn execute(&mut self, set: ComputeSet) -> Result<()> {
        self.check_vertices(&set)?;
        self.or_forget(|builder| builder.add_vertices(set))
    }

    fn add_vertices(&mut self, mut set: ComputeSet) -> Result<()> {
        set.placed.sort_by_key(|vertex| vertex.tile);
        let Some(first) = set.placed.first() else { return Ok(()) };
        let scope = self.tiles();
        let tile_of = |vertex: &Placed| scope.tile(vertex.tile.index());
        let mut operands = Vec::new();
        let mut results = Vec::new();
        let mut destinations = Vec::new();
        for field in 0..first.fields.len() {
            let parts: Vec<_> =
                set.placed.iter().map(|vertex| vertex.fields[field].flatten()).collect();
            let all = Tensor::concat(&parts, 0)?;
            let runs =
                parts.iter().zip(&set.placed).map(|(part, vertex)| (part.len(), tile_of(vertex)));
            let at_vertices = Mapping::runs(all.shape(), runs);
            if field < first.inputs {
                operands.push(Operand::like(&all, &at_vertices));
            } else {
                let name = format!("results of {}", set.name);
                let result = self.declare(
                    name,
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
        let mut tiles = Vec::new();
        let mut vertices: Vec<Vec<Task>> = Vec::new();
        for on_tile in set.placed.chunk_by(|a, b| a.tile == b.tile) {
            let tile = tile_of(&on_tile[0]);
            tiles.push(tile);
            vertices
                .push(on_tile.iter().map(|vertex| set.task(vertex, tile)).collect::<Result<_>>()?);
        }
        let inputs = first.inputs;
        let ComputeSet { name, code, kind, is_serial, .. } = set;
        let counts = vertices.iter().map(|tasks| tasks.len() as u64).collect();
        let sites = Arc::new(Sites { name: name.clone(), code, inputs, vertices });
        let written = destinations.iter().flat_map(Tensor::vars).copied().collect();
        self.compute_as(
            KernelKind::Vertices { destinations: written, is_serial },
            Cause::Vertices(name.clone()),
            &tiles,
            operands,
            &results.iter().collect::<Vec<_>>(),
            Kernel::new(sites, Sites::estimate, Sites::run)
                .with_code(kind, USUAL_CODE_BYTES)
                .with_vertices(counts),
        );
        // A result that belongs on its vertex's tile is written in place, at no cost.
        let pairs: Vec<_> = results.iter().zip(&destinations).collect();
        self.deliver(Cause::Results(name), &pairs, Delivery::Result)
    }

    fn check_vertices(&self, ComputeSet { name, placed, .. }: &ComputeSet) -> Result<()> {
        let signature = |vertex: &Placed| {
            (vertex.inputs, vertex.fields.iter().map(Tensor::dtype).collect::<Vec<_>>())
        };
        let tiles = self.tiles().len();
        let mut writers = Vec::new();
        for vertex in placed {
            let label = vertex.label(name);
            ensure!(vertex.tile.index() < tiles, "{label} is past the last of {tiles} tiles");
            ensure!(
                signature(vertex) == signature(&placed[0]),
                "{label} has other operands than vertex 0"
            );
            let (inputs, outputs) = vertex.fields.split_at(vertex.inputs);
            for input in inputs {
                self.check_own(input).map_err(|error| error.about(&label))?;
            }
            for output in outputs {
                self.check_writable(&label, output)?;
                writers.push((label.clone(), output));
            }
        }
        self.refuse_overlap(writers)
    }
}

impl ComputeSet {
    fn task(&self, vertex: &Placed, tile: TileId) -> Result<Task> {
        let kinds: Vec<_> = vertex.fields.iter().map(|field| field.kind().clone()).collect();
        let (inputs, outputs) = kinds.split_at(vertex.inputs);
        let issues = (self.issues)(inputs, outputs).map_err(|error| {
            error.about(format_args!("the issues of {}", vertex.label(&self.name)))
        })?;
        let waiting_bytes = vertex.bytes_to_send(tile);
        Ok(Task { number: vertex.number, tile: vertex.tile, kinds, issues, waiting_bytes })
    }
}

impl Sites {
    fn estimate(&self, site: usize, target: &Target) -> Estimate {
        let tasks = &self.vertices[site];
        Estimate::vertices(target, tasks.iter().map(|task| task.issues))
            .scratch(tasks.iter().map(|task| task.waiting_bytes).sum::<u64>())
    }

    /// Hands each vertex its part of the tile's operands.
    fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
        let bytes = |kind: &TensorType| kind.len() * kind.dtype.host_bytes();
        for task in &self.vertices[site] {
            let mut own = TileMemory { kinds: &task.kinds, ..TileMemory::default() };
            for ((dtype, rest), kind) in memory.inputs.iter_mut().zip(&task.kinds) {
                own.inputs.extend(rest.split_off(..bytes(kind)).map(|part| (*dtype, part)));
            }
            for ((dtype, rest), kind) in memory.outputs.iter_mut().zip(&task.kinds[self.inputs..]) {
                own.outputs.extend(rest.split_off_mut(..bytes(kind)).map(|part| (*dtype, part)));
            }
            for (_, bytes) in &mut own.outputs {
                bytes.fill(0);
            }
            (self.code)(&mut own)
                .map_err(|error| error.about(label(task.number, &self.name, task.tile)))?;
        }
        Ok(())
    }
}
