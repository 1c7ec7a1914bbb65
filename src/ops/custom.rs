//! Ops that users write themselves, and the registry in which a model's nodes find them.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;

use super::args::Args;
use super::attribute::Attributes;
use super::operator::{Net, Op, Operator, Request, Role, Wish};
use super::plan::Plan;
use super::value::Value;
use crate::error::{Result, ensure, invalid};
use crate::names::suggest;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{Array, Fingerprint, Layout, ProgramId, Rule, Tensor, TensorType, TileRange};
use crate::tiles::Target;

/// An op of your own, for the nodes of a model. Give it to [`Simulation::op`](crate::Simulation::op).
/// A function with the arguments of [`lower`](Self::lower) is one too.
///
/// ```
/// use ipusim::{Attributes, OpCall, ProgramBuilder, Result, Simulation, Tensor};
///
/// fn square(builder: &mut ProgramBuilder, inputs: &[Tensor], _: &Attributes) -> Result<Vec<Tensor>> {
///     builder.op(OpCall::new("Mul").input(&inputs[0]).input(&inputs[0]))
/// }
///
/// let text = "inputs.x = { dtype = 'f32', shape = [2] }\n[[ops]]\ntype = 'Square'\ninputs = ['x']\noutputs = ['y']";
/// let model = Simulation::from_scenario("mine", text)?.op("Square", square);
/// let run = model.input("x", ipusim::Array::new(&[2], &[3.0f32, 4.0])?).run()?;
/// assert_eq!(run.output("y")?.to_vec::<f32>()?, [9.0, 16.0]);
/// # Ok::<(), ipusim::Error>(())
/// ```
pub trait CustomOp: Send + Sync + 'static {
    /// Adds the op's steps, and gives its outputs. It may read its inputs, but not write to them. It is
    /// called for each costing, so it must add the same steps whenever it is given the same.
    fn lower(
        &self,
        builder: &mut ProgramBuilder,
        inputs: &[Tensor],
        attributes: &Attributes,
    ) -> Result<Vec<Tensor>>;

    /// How it would like each input to be created, where nothing else has laid that out. A layout that
    /// the user gives wins.
    fn layouts(&self, _inputs: &[TensorType], _: &Attributes) -> Result<Vec<Option<Layout>>> {
        Ok(Vec::new())
    }

    /// The types of its outputs. With `None`, they are found by lowering it in a program of its own.
    fn outputs(&self, _inputs: &[TensorType], _: &Attributes) -> Result<Option<Vec<TensorType>>> {
        Ok(None)
    }
}

impl<F> CustomOp for F
where
    F: Fn(&mut ProgramBuilder, &[Tensor], &Attributes) -> Result<Vec<Tensor>>
        + Send
        + Sync
        + 'static,
{
    fn lower(
        &self,
        builder: &mut ProgramBuilder,
        inputs: &[Tensor],
        attributes: &Attributes,
    ) -> Result<Vec<Tensor>> {
        self(builder, inputs, attributes)
    }
}

/// Users' ops by their names, each a type with any domain before it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Registry(BTreeMap<String, Arc<Registered>>);

pub(crate) struct Registered {
    op: Box<dyn CustomOp>,
    /// It tells this op from any other, where plans are shared.
    id: ProgramId,
    /// The outputs' types for each set of inputs and attributes that has been tried.
    tried: Mutex<HashMap<Fingerprint, Vec<TensorType>>>,
}

impl fmt::Debug for Registered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a user's op")
    }
}

impl Hash for Registered {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

fn full_name(domain: &str, op_type: &str) -> String {
    if domain.is_empty() { op_type.to_owned() } else { format!("{domain}.{op_type}") }
}

impl Registry {
    pub(crate) fn add(&mut self, name: &str, op: impl CustomOp) {
        let op = Registered { op: Box::new(op), id: ProgramId::unique(), tried: Mutex::default() };
        self.0.insert(name.trim().to_owned(), Arc::new(op));
    }

    /// A name with no domain serves any.
    pub(crate) fn find(&self, domain: &str, op_type: &str) -> Option<&Arc<Registered>> {
        if self.0.is_empty() {
            return None;
        }
        self.0.get(&full_name(domain, op_type)).or_else(|| self.0.get(op_type))
    }

    /// Refuses an op that none of these nodes has, each given as its domain and type.
    pub(crate) fn check_used<'a>(
        &self,
        nodes: impl Iterator<Item = (&'a str, &'a str)> + Clone,
    ) -> Result<()> {
        for (name, op) in &self.0 {
            let mut found =
                nodes.clone().filter_map(|(domain, op_type)| self.find(domain, op_type));
            if !found.any(|used| Arc::ptr_eq(used, op)) {
                let mut names: Vec<_> =
                    nodes.map(|(domain, op_type)| full_name(domain, op_type)).collect();
                names.sort_unstable();
                names.dedup();
                let hint = suggest(name, names.iter().map(String::as_str));
                return Err(invalid!("ops: no node has the type `{name}`; {hint}"));
            }
        }
        Ok(())
    }
}

impl Registered {
    /// Adds a node of this op. `asked` has the layout that the user gives each input, if there is one.
    /// `tile_counts` has the size of each place where the node may come to run.
    pub(crate) fn read(
        self: &Arc<Self>,
        args: &mut Args<'_>,
        asked: &[Option<Layout>],
        target: &Target,
        tile_counts: &[usize],
    ) -> Result<Vec<Value>> {
        let inputs = args.inputs_from(0)?;
        let attributes = args.all_attributes()?;
        let kinds: Vec<_> = inputs.iter().map(|input| input.kind.clone()).collect();
        let mut layouts = self.op.layouts(&kinds, &attributes)?;
        ensure!(
            layouts.len() <= kinds.len(),
            "it gives {} layouts for {} inputs",
            layouts.len(),
            kinds.len()
        );
        layouts.resize(kinds.len(), None);
        for layout in &mut layouts {
            layout.take_if(|layout| layout.rule == Rule::Auto);
        }
        let known = |input: &Value| input.kind.dtype.is_integer().then(|| args.known(input))?;
        let known = inputs.iter().map(known).collect();
        let outputs = self.op.outputs(&kinds, &attributes)?;
        let mut operator =
            Custom { op: self.clone(), attributes, layouts, known, outputs: Vec::new() };
        operator.outputs = match outputs {
            Some(outputs) => outputs,
            None => operator.find_outputs(&kinds, asked, target, tile_counts)?,
        };
        args.add(Op::new(operator, &inputs.iter().collect::<Vec<_>>())?)
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Custom {
    op: Arc<Registered>,
    attributes: Attributes,
    /// For each input.
    layouts: Vec<Option<Layout>>,
    /// The values of each input that is a constant of integers.
    known: Vec<Option<Array>>,
    outputs: Vec<TensorType>,
}

impl Custom {
    /// The node's place is not yet known, and a lowering may be written for just one number of tiles.
    fn find_outputs(
        &self,
        kinds: &[TensorType],
        asked: &[Option<Layout>],
        target: &Target,
        tile_counts: &[usize],
    ) -> Result<Vec<TensorType>> {
        let key = Fingerprint::of((kinds, self, target.total_tiles()));
        if let Some(known) = self.op.tried.lock().get(&key) {
            return Ok(known.clone());
        }
        let try_on = |tiles| self.try_out(kinds, asked, target, tiles);
        let outputs = try_on(target.total_tiles()).or_else(|error| {
            tile_counts.iter().find_map(|&tiles| try_on(tiles).ok()).ok_or(error)
        })?;
        self.op.tried.lock().insert(key, outputs.clone());
        Ok(outputs)
    }

    /// Lowers the op in a program that never runs, to see its outputs.
    fn try_out(
        &self,
        kinds: &[TensorType],
        asked: &[Option<Layout>],
        target: &Target,
        tiles: usize,
    ) -> Result<Vec<TensorType>> {
        let mut builder = ProgramBuilder::new(target.clone());
        builder.enter(target.scope(TileRange { start: 0, end: tiles.min(target.total_tiles()) }));
        let mut inputs = Vec::new();
        for (slot, kind) in kinds.iter().enumerate() {
            let name = format!("input {}", slot + 1);
            let mut declare =
                |layout: &Layout| builder.variable(&name, kind.dtype, &kind.shape, layout);
            // A layout that does not suit is refused later, with the place where it was given.
            let likely = asked[slot].as_ref().or(self.layouts[slot].as_ref());
            let as_asked = likely.and_then(|layout| declare(layout).ok());
            inputs.push(as_asked.map_or_else(|| declare(&Rule::Linear.into()), Ok)?);
        }
        let outputs = self.lower(&mut builder, &inputs)?;
        Ok(outputs.iter().map(|output| output.kind().clone()).collect())
    }

    fn lower(&self, builder: &mut ProgramBuilder, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut inputs = inputs.to_vec();
        for (input, values) in inputs.iter_mut().zip(&self.known) {
            let Some(values) = values else { continue };
            if input.whole_variable().is_none() {
                *input = builder.copied("copy", input, &builder.clone_mapping(input))?;
            }
            builder.know(input, values);
        }
        builder.lower_by_hand(|builder| self.op.op.lower(builder, &inputs, &self.attributes))
    }
}

impl Operator for Custom {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(self.outputs.clone())
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let outputs = self.lower(builder, at.inputs)?;
        let list = |kinds: &mut dyn Iterator<Item = &TensorType>| {
            kinds.map(ToString::to_string).collect::<Vec<_>>().join(", ")
        };
        let given = list(&mut outputs.iter().map(Tensor::kind));
        let expected = list(&mut self.outputs.iter());
        ensure!(given == expected, "its lowering gives {given}, but its outputs are {expected}");
        Ok(outputs)
    }

    fn plans(&self, _: &Op, _: Site<'_>, _: Option<usize>) -> Result<Vec<Plan>> {
        Ok(vec![Plan::default()])
    }

    fn role(&self, _: &Op, input: usize) -> Role {
        if self.layouts[input].is_some() { Role::Creates { priority: 0 } } else { Role::DeadEnd }
    }

    fn wish(&self, op: &Op, input: usize, _: &Plan, site: Site<'_>) -> Result<Wish> {
        let layout =
            self.layouts[input].as_ref().expect("it creates only inputs that it has a layout for");
        let mapping = site.mapping_from_tile_zero(layout, &op.inputs[input].kind)?;
        Ok(Wish { mapping, name: layout.to_string() })
    }

    fn has_repeatable_steps(&self) -> bool {
        false
    }
}
