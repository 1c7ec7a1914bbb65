//! Why a tensor lies where it does, and why an op costs what it does.

mod copies;
mod fusion;
mod op;
mod picture;
mod plans;
mod tensor;
mod tile_map;
pub(super) mod words;

use std::fmt;

use maud::html;
use serde::Serialize;

use self::op::OpExplanation;
pub use self::picture::TileMap;
use self::tensor::TensorExplanation;
use crate::error::{Result, invalid};
use crate::graph::Network;
use crate::lower::Lowered;

use crate::names::suggest;
use crate::ops::ValueId;
use crate::profile::{FORMAT, Profile};
use crate::program::Program;
use crate::simulation::Prepared;
use crate::tensor::Tensor;
use crate::tiles::{Row, RowId};
use crate::tune::PlanCost;

/// What the user asked about.
pub(crate) enum Subject {
    /// The name is the one that was typed, which may be an alias.
    Tensor(String, ValueId),
    Op(RowId),
}

impl Subject {
    pub(crate) fn find(typed: &str, network: &Network) -> Result<Self> {
        let tensors = network.tensors.iter().map(|tensor| tensor.name.as_str());
        let tensor = |name: &str| network.find(name).map(|id| Self::Tensor(name.to_owned(), id));
        find(typed, &network.rows.all().collect::<Vec<_>>(), tensors, Self::Op, tensor)
    }
}

/// Finds an op or a tensor. `op:` or `tensor:` before a name says which is meant.
fn find<'a, T>(
    typed: &str,
    rows: &[&'a Row],
    tensors: impl Iterator<Item = &'a str>,
    of_row: impl Fn(RowId) -> T,
    tensor: impl Fn(&str) -> Result<T>,
) -> Result<T> {
    let mut ops: Vec<&str> = rows.iter().map(|row| row.name.as_str()).collect();
    ops.sort_unstable();
    let op = |name: &str| rows.iter().find(|row| row.name == name).map(|row| of_row(row.id));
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
            let advice = suggest(typed, tensors.chain(ops.iter().copied()));
            Err(invalid!("there is no tensor or op `{typed}`; {advice}"))
        }
    }
}

/// The variables of a program that was built by hand, the latest first, and then its outputs.
fn tensors_by_hand(program: &Program) -> impl Iterator<Item = (&str, &Tensor)> + Clone {
    let variables = program.declared.iter().rev().map(|declared| &declared.view);
    let variables = variables.map(|view| (program.variable(view.vars()[0]).name.as_str(), view));
    variables.chain(program.outputs.iter().map(|output| (output.name.as_str(), &output.view)))
}

pub(crate) fn view_by_hand<'a>(name: &str, program: &'a Program) -> Result<&'a Tensor> {
    let all = tensors_by_hand(program);
    match all.clone().find(|&(own, _)| own == name) {
        Some((_, view)) => Ok(view),
        None => {
            Err(invalid!("there is no tensor `{name}`; {}", suggest(name, all.map(|(own, _)| own))))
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

    /// For a program that was built by hand. It is costed only if `typed` names an op.
    pub(crate) fn by_hand(
        typed: &str,
        program: &Program,
        profile: impl Fn() -> Result<Profile>,
    ) -> Result<Self> {
        let rows: Vec<_> = program.ops.iter().map(|op| &*op.row).collect();
        let op = |row| Ok(About::Op(OpExplanation::by_hand(row, program, &profile()?)?));
        let tensor = |name: &str| {
            let view = view_by_hand(name, program)?;
            Ok(Ok(About::Tensor(TensorExplanation::by_hand(name, view, program))))
        };
        let about = find(typed, &rows, tensors_by_hand(program).map(|(name, _)| name), op, tensor)?;
        Ok(Self { format: FORMAT, about: about? })
    }

    /// Its text, with a picture of a tensor's tiles, as a part of a page.
    pub fn html(&self) -> String {
        let (text, picture) = match &self.about {
            About::Tensor(explanation) => (explanation.words(), explanation.picture()),
            About::Op(explanation) => (explanation.text(), None),
        };
        html! { pre { (text) } @if let Some(picture) = picture { (picture.figure()) } }
            .into_string()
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
