//! One setting of a simulation, as an option gives it.

use std::path::Path;

use super::front::Simulation;
use crate::error::{Result, invalid};
use crate::model::settings::{Setting, TargetChoice};
use crate::names::{keyword, suggest};

/// The options that take one value, which a sweep can vary.
const SINGLE: [Setting; 14] = {
    use Setting::*;
    [
        Target,
        Tiles,
        Ipus,
        MemoryShare,
        Pipeline,
        Replicas,
        Train,
        LearningRate,
        Recompute,
        Precision,
        Partials,
        Shard,
        Fuse,
        Vendor,
    ]
};
const OTHERS: [&str; 10] =
    ["layout", "algo", "plan", "dim", "place", "freeze", "grad", "output", "seed", "threads"];

fn flag(value: &str) -> Result<bool> {
    match &*keyword(value) {
        "on" | "true" => Ok(true),
        "off" | "false" => Ok(false),
        _ => Err(invalid!("expected `on` or `off`, not `{value}`")),
    }
}

fn pair<'a>(option: &str, value: &'a str) -> Result<(&'a str, &'a str)> {
    let pair = value.rsplit_once('=').map(|(name, value)| (name.trim(), value.trim()));
    pair.ok_or_else(|| invalid!("--{option} expects NAME=VALUE, not `{value}`"))
}

impl Simulation {
    /// A setting, as the command's option of that name takes it. A flag takes `on` or `off`. Inputs'
    /// values have methods of their own.
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?;
    /// let typed = sort.clone().set("tiles", "64")?.set("layout", "x=rows:0")?.set("vendor", "on")?;
    /// assert_eq!(typed.cost()?, sort.tiles(64).layout("x", "rows:0".parse()?).vendor(true).cost()?);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn set(self, option: &str, value: &str) -> Result<Self> {
        let number = |_| invalid!("--{option}: `{value}` is not a whole number from 0");
        match &*keyword(option) {
            "place" => pair(option, value).map(|(pattern, place)| self.place(pattern, place)),
            "freeze" => Ok(self.freeze(value)),
            "grad" => Ok(self.grad(value)),
            "output" => Ok(self.output(value)),
            "seed" => Ok(self.seed(value.parse().map_err(number)?)),
            "threads" => Ok(self.threads(value.parse().map_err(number)?)),
            _ => Setting::parse(option, value)
                .and_then(|(setting, value)| setting.apply(self, value)),
        }
    }
}

impl Setting {
    /// What an option sets, and its value less any name before it.
    pub(crate) fn parse<'a>(option: &str, value: &'a str) -> Result<(Self, &'a str)> {
        let keyed = |setting: fn(String) -> Self| {
            pair(option, value).map(|it| (setting(it.0.to_owned()), it.1))
        };
        match &*keyword(option) {
            "layout" => keyed(Self::Layout),
            "algo" => keyed(Self::Algorithm),
            "plan" => keyed(Self::Plan),
            "dim" => keyed(Self::Dim),
            name if OTHERS.contains(&name) => Err(invalid!("--{name} cannot be varied")),
            name => {
                SINGLE.into_iter().find(|it| it.option() == name).map(|it| (it, value)).ok_or_else(
                    || {
                        let known = SINGLE.map(|it| it.option()).into_iter().chain(OTHERS);
                        invalid!("there is no option `{option}`; {}", suggest(name, known))
                    },
                )
            }
        }
    }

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
            Self::Shard => "shard",
            Self::Fuse => "fuse",
            Self::Vendor => "vendor",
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
    #[cfg(feature = "cli")]
    pub(crate) fn is_same_as(&self, other: &Self, simulation: &Simulation) -> bool {
        let op_type = |setting: &Self| match setting {
            Self::Algorithm(name) if !setting.is_for_one_op(simulation) => {
                Some(crate::names::op_keyword(name))
            }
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
                simulation.target = None;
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
            Self::Recompute => simulation.recompute(flag(value)?),
            Self::Shard => simulation.shard(flag(value)?),
            Self::Fuse => simulation.fuse(flag(value)?),
            Self::Vendor => simulation.vendor(flag(value)?),
            Self::Precision => simulation.precision(value),
            Self::Partials => simulation.partials(value),
            Self::Layout(tensor) => simulation.layout(tensor, value.parse()?),
            Self::Algorithm(op) => simulation.algorithm(op, value),
            Self::Plan(ops) => simulation.plan(ops, value),
            Self::Dim(name) => simulation.dim(name, number()?),
        })
    }
}
