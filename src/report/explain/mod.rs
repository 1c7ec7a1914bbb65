//! Why a tensor lies where it does, and why an op costs what it does.

mod copies;
mod fusion;
mod op;
mod plans;
mod tensor;
mod tile_map;
pub(super) mod words;

use std::fmt;

use serde::Serialize;

use self::op::OpExplanation;
use self::tensor::TensorExplanation;
use crate::error::{Result, invalid};
use crate::graph::Network;
use crate::lower::Lowered;

use crate::names::suggest;
use crate::ops::ValueId;
use crate::profile::{FORMAT, Profile};
use crate::simulation::Prepared;
use crate::tiles::RowId;
use crate::tune::PlanCost;

/// What the user asked about.
pub(crate) enum Subject {
    /// The name is the one that was typed, which may be an alias.
    Tensor(String, ValueId),
    Op(RowId),
}

impl Subject {
    /// `op:` or `tensor:` before a name says which is meant.
    pub(crate) fn find(typed: &str, network: &Network) -> Result<Self> {
        let mut ops: Vec<&str> = network.rows.all().map(|row| row.name.as_str()).collect();
        ops.sort_unstable();
        let op = |name: &str| {
            network.rows.all().find(|row| row.name == name).map(|row| Self::Op(row.id))
        };
        let tensor = |name: &str| network.find(name).map(|id| Self::Tensor(name.to_owned(), id));
        let prefixed = match typed.split_once(':') {
            Some(("tensor", name)) => Some(tensor(name)),
            Some(("op", name)) => Some(op(name).ok_or_else(|| {
                invalid!("there is no op `{name}`; {}", suggest(name, ops.iter().copied()))
            })),
            _ => None,
        };
        match (prefixed, op(typed), tensor(typed).ok()) {
            (Some(Ok(subject)), ..) => Ok(subject),
            (_, Some(_), Some(_)) => Err(invalid!(
                "`{typed}` is both an op and a tensor; write `op:{typed}` or `tensor:{typed}`"
            )),
            (_, Some(subject), None) | (_, None, Some(subject)) => Ok(subject),
            (Some(unknown), None, None) => unknown,
            (None, None, None) => {
                let tensors = network.tensors.iter().map(|tensor| tensor.name.as_str());
                let advice = suggest(typed, tensors.chain(ops.iter().copied()));
                Err(invalid!("there is no tensor or op `{typed}`; {advice}"))
            }
        }
    }
}

/// Why a tensor lies where it does, or an op costs what it does. It displays as the text of
/// `ipusim explain`, and serialises to that command's JSON.
///
/// See [`Simulation::explain`](crate::Simulation::explain) for an example.
#[derive(Serialize)]
pub struct Explanation {
    format: u32,
    #[serde(flatten)]
    about: About,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum About {
    Tensor(TensorExplanation),
    Op(OpExplanation),
}

impl Explanation {
    pub(crate) fn of_tensor(
        name: &str,
        id: ValueId,
        prepared: &Prepared,
        lowered: &Lowered,
    ) -> Self {
        let explanation =
            TensorExplanation::of(name, id, &prepared.simulation().graph, prepared, lowered);
        Self { format: FORMAT, about: About::Tensor(explanation) }
    }

    pub(crate) fn of_op(
        row: RowId,
        prepared: &Prepared,
        lowered: &Lowered,
        profile: &Profile,
        plans: Vec<PlanCost>,
    ) -> Result<Self> {
        let explanation = OpExplanation::of(
            row,
            &prepared.simulation().graph,
            &prepared.network,
            &lowered.program,
            profile,
        )?;
        Ok(Self { format: FORMAT, about: About::Op(explanation.with_plans(plans)) })
    }

    pub(crate) fn text(&self, in_colour: bool) -> String {
        match &self.about {
            About::Tensor(explanation) => explanation.text(in_colour),
            About::Op(explanation) => explanation.text(),
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(false))
    }
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Explanation").finish_non_exhaustive()
    }
}
