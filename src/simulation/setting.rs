//! One setting of a simulation, as an option gives it.

use std::path::Path;

use super::front::Simulation;
use crate::error::{Result, invalid};
use crate::model::settings::{Setting, TargetChoice};
use crate::names::op_keyword;

impl Setting {
    /// The name of the option that sets it.
    pub(crate) fn option(&self) -> &'static str {
        match self {
            Self::Target => "target",
            Self::Tiles => "tiles",
            Self::Ipus => "ipus",
            Self::MemoryShare => "memory-share",
            Self::Pipeline => "pipeline",
            Self::Replicas => "replicas",
            Self::Train => "train",
            Self::LearningRate => "learning-rate",
            Self::Freeze => "freeze",
            Self::Recompute => "recompute",
            Self::Precision => "precision",
            Self::Partials => "partials",
            Self::Layout(_) => "layout",
            Self::Algorithm(_) => "algo",
            Self::Plan(_) => "plan",
            Self::Dim(_) => "dim",
        }
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Layout(name) | Self::Algorithm(name) | Self::Plan(name) | Self::Dim(name) => name,
            _ => self.option(),
        }
    }

    /// Whether it is the algorithm of one op, and not of a type.
    pub(crate) fn is_for_one_op(&self, simulation: &Simulation) -> bool {
        matches!(self, Self::Algorithm(op) if simulation.graph.node(op).is_some())
    }

    /// Whether both set the same thing. An op type has many spellings.
    pub(crate) fn is_same_as(&self, other: &Self, simulation: &Simulation) -> bool {
        let op_type = |setting: &Self| match setting {
            Self::Algorithm(name) if !setting.is_for_one_op(simulation) => Some(op_keyword(name)),
            _ => None,
        };
        self == other || op_type(self).is_some_and(|name| op_type(other) == Some(name))
    }

    pub(crate) fn apply(&self, mut simulation: Simulation, value: &str) -> Result<Simulation> {
        let number = || {
            value.parse().map_err(|_| {
                invalid!("--{}: `{value}` is not a size for `{}`", self.option(), self.name())
            })
        };
        Ok(match self {
            Self::Target => {
                simulation.settings.target = Some(TargetChoice::parse(value, Path::new("")));
                simulation.overriding(Self::Target)
            }
            Self::Tiles => simulation.tiles(number()?),
            Self::Ipus => simulation.ipus(number()?),
            Self::MemoryShare => simulation
                .memory_share(value.parse().map_err(|_| invalid!("`{value}` is not a share"))?),
            Self::Pipeline => simulation.pipeline(number()?),
            Self::Replicas => simulation.replicas(number()?),
            Self::Train => simulation.train(value),
            Self::LearningRate => simulation
                .learning_rate(value.parse().map_err(|_| invalid!("`{value}` is not a rate"))?),
            Self::Freeze => simulation.freeze(value),
            Self::Recompute => simulation.recompute(value == "on"),
            Self::Precision => simulation.precision(value),
            Self::Partials => simulation.partials(value),
            Self::Layout(tensor) => simulation.layout(tensor, value.parse()?),
            Self::Algorithm(op) => simulation.algorithm(op, value),
            Self::Plan(ops) => simulation.plan(ops, value),
            Self::Dim(name) => simulation.dim(name, number()?),
        })
    }
}
