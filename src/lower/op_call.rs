//! The library's ops in a program that is built by hand. Each is a model of one node.

use super::choices::Choices;
use super::grow::grow_within;
use super::sites::Sites;
use crate::error::{Result, within_limit};
use crate::graph;
use crate::model::graph::{Dim, Graph, Input, MAX_NODES, Node, Weight};
use crate::model::settings::Settings;
use crate::model::weights::Weights;
use crate::ops::OpType;
use crate::ops::attribute::{Attribute, AttributeValue};
use crate::program::ProgramBuilder;
use crate::tensor::{Array, Tensor};

/// One of the ops that `ipusim ops` lists, with its inputs and attributes, for [`ProgramBuilder::op`].
#[derive(Clone, Debug)]
#[must_use]
pub struct OpCall {
    op_type: String,
    name: Option<String>,
    inputs: Vec<Argument>,
    attributes: Vec<Attribute>,
    outputs: Option<usize>,
    algorithm: Option<String>,
    plan: Option<String>,
}

#[derive(Clone, Debug)]
enum Argument {
    Tensor(Tensor),
    Constant(Array),
    Absent,
}

impl OpCall {
    /// An op of this type, as a scenario spells it.
    pub fn new(op_type: &str) -> Self {
        Self {
            op_type: op_type.to_owned(),
            name: None,
            inputs: Vec::new(),
            attributes: Vec::new(),
            outputs: None,
            algorithm: None,
            plan: None,
        }
    }

    /// The name of its row in the profile, which by default is its type.
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// The next input.
    pub fn input(mut self, view: &Tensor) -> Self {
        self.inputs.push(Argument::Tensor(view.clone()));
        self
    }

    /// The next input, as values that are part of the program. The op lays them out.
    pub fn constant(mut self, values: Array) -> Self {
        self.inputs.push(Argument::Constant(values));
        self
    }

    /// Leaves the next input out, as an op may let some be.
    pub fn no_input(mut self) -> Self {
        self.inputs.push(Argument::Absent);
        self
    }

    /// An attribute, under ONNX's name.
    pub fn attribute(mut self, name: &str, value: impl Into<AttributeValue>) -> Self {
        self.attributes.retain(|attribute| attribute.name != name);
        self.attributes.push(Attribute { name: name.to_owned(), value: value.into(), line: None });
        self
    }

    /// How many outputs to give, for an op that has optional ones.
    pub fn outputs(self, count: usize) -> Self {
        Self { outputs: Some(count), ..self }
    }

    /// As [`Simulation::algorithm`](crate::Simulation::algorithm).
    pub fn algorithm(self, algorithm: &str) -> Self {
        Self { algorithm: Some(algorithm.to_owned()), ..self }
    }

    /// As [`Simulation::plan`](crate::Simulation::plan).
    pub fn plan(self, plan: &str) -> Self {
        Self { plan: Some(plan.to_owned()), ..self }
    }

    /// A Split says how many parts it has in any of three ways.
    fn listed_parts(&self) -> Option<usize> {
        let attribute = self.attributes.iter().find_map(|attribute| {
            match (&*attribute.name, &attribute.value) {
                ("num_outputs", &AttributeValue::Int(count)) => usize::try_from(count).ok(),
                ("split", AttributeValue::Ints(lens)) => Some(lens.len()),
                _ => None,
            }
        });
        attribute.or(match self.inputs.get(1) {
            Some(Argument::Constant(lens)) => Some(lens.kind().len()),
            _ => None,
        })
    }

    /// The model, and the views that its inputs and then its weights stand for.
    fn graph(self, name: &str, builder: &ProgramBuilder) -> Result<(Graph, Vec<Option<Tensor>>)> {
        let usual = OpType::find("", &self.op_type).map_or(Some(1), |op_type| op_type.outputs);
        let count = self.outputs.or(usual).or(self.listed_parts()).unwrap_or(1);
        within_limit!(count <= MAX_NODES, "{count} outputs is over the limit of {MAX_NODES}");
        let outputs: Vec<_> = (0..count).map(|slot| format!("output {slot} of {name}")).collect();
        let mut graph = Graph { outputs: outputs.clone(), ..Graph::default() };
        let (mut views, mut weight_views, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
        for (slot, argument) in self.inputs.into_iter().enumerate() {
            let name = format!("input {slot} of {name}");
            let (view, values) = match argument {
                Argument::Tensor(view) => (Some(view.clone()), builder.values_of(&view)?),
                Argument::Constant(values) => (None, Some(values)),
                Argument::Absent => {
                    inputs.push(String::new());
                    continue;
                }
            };
            inputs.push(name.clone());
            if let Some(values) = values.map(Weights::Held) {
                graph.weights.push(Weight { name, values, is_marked_trainable: None });
                weight_views.push(view);
            } else if let Some(view) = view {
                let shape = Some(view.shape().iter().copied().map(Dim::Fixed).collect());
                graph.inputs.push(Input { name, dtype: view.dtype(), shape, is_weight: false });
                views.push(Some(view));
            }
        }
        views.extend(weight_views);
        graph.nodes.push(Node::new(name, &self.op_type, inputs, outputs, self.attributes));
        Ok((graph, views))
    }
}

impl ProgramBuilder {
    /// Adds one of the library's ops, and gives its outputs. It runs as it would in a model, on inputs
    /// that stay where they are. A later write to an input leaves the outputs as they are.
    ///
    /// ```
    /// use ipusim::{Array, OpCall, ProgramBuilder, Target};
    ///
    /// let mut builder = ProgramBuilder::new(Target::default());
    /// let x = builder.input("x", Array::new(&[4], &[2.0f32, 9.0, 4.0, 7.0])?, &"grid:2".parse()?)?;
    /// let best = builder.op(OpCall::new("TopK").input(&x).attribute("k", 2))?;
    /// builder.output("places", &best[1])?;
    /// assert_eq!(builder.finish().run()?.output("places")?.to_vec::<i64>()?, [1, 3]);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn op(&mut self, call: OpCall) -> Result<Vec<Tensor>> {
        let op_type =
            OpType::find("", &call.op_type).map_or(&*call.op_type, |found| found.name).to_owned();
        let name = call.name.clone().unwrap_or_else(|| op_type.clone());
        // Each call of a random op draws differently.
        let mut settings =
            Settings { seed: Some(self.variable_count() as u64), ..Settings::default() };
        settings
            .algorithms
            .extend(call.algorithm.clone().map(|algorithm| (name.clone(), algorithm)));
        if let Some(plan) = &call.plan {
            settings.plans.insert(name.clone(), plan.parse()?);
        }
        let (graph, views) = call.graph(&name, self)?;
        let network = graph::forward(&graph, &settings, self.target())?;
        let cache = self.cache().clone();
        let sites = Sites::new(&network, &cache).within(self.site().scope);
        let choices = Choices::resolve(&sites, &settings)?;
        self.or_forget(|builder| {
            builder.in_row(&name, &op_type, |builder| {
                let outputs = grow_within(builder, sites, &choices, &views)?;
                outputs.into_iter().map(|output| builder.apart_from(&views, output)).collect()
            })
        })
    }

    /// An op such as Transpose gives a view of its input, which is copied if the user can change it.
    fn apart_from(&mut self, inputs: &[Option<Tensor>], output: Tensor) -> Result<Tensor> {
        let mut changing = inputs.iter().flatten().filter(|input| self.may_change(input));
        if changing.any(|input| input.vars().iter().any(|var| output.vars().contains(var))) {
            return self.copied("copy", &output, &self.clone_mapping(&output));
        }
        Ok(output)
    }
}
