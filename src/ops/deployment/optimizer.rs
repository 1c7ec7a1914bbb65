//! The optimisers, with PyTorch's constants.

use std::str::FromStr;

use crate::error::{Error, Result, invalid};
use crate::names::op_keyword;
use crate::ops::mechanisms::expr::Expr;
use crate::ops::mechanisms::map::map_into;
use crate::ops::operator::{Operator, Request};
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Storage};
use crate::tensor::{DType, Mapping, Tensor, TensorType};

pub(super) const MOMENTUM: f64 = 0.9;
/// Adam's defaults, from Kingma and Ba (2015).
pub(super) const BETAS: [f64; 2] = [0.9, 0.999];
pub(super) const EPSILON: f64 = 1e-8;
const DECOUPLED_DECAY: f64 = 0.01;

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub(crate) enum Optimizer {
    Sgd,
    Momentum,
    Adam,
    AdamW,
    Lamb,
}

impl Optimizer {
    const ALL: [Self; 5] = [Self::Sgd, Self::Momentum, Self::Adam, Self::AdamW, Self::Lamb];

    /// The type of its ops in a profile.
    pub(crate) fn op_type(self) -> &'static str {
        match self {
            Self::Sgd => "SGD",
            Self::Momentum => "Momentum",
            Self::Adam => "Adam",
            Self::AdamW => "AdamW",
            Self::Lamb => "LAMB",
        }
    }

    /// The tensors that it keeps for each weight.
    pub(crate) fn states(self) -> &'static [&'static str] {
        match self {
            Self::Sgd => &[],
            Self::Momentum => &["the velocity"],
            Self::Adam | Self::AdamW | Self::Lamb => &["the first moment", "the second moment"],
        }
    }

    /// Whether it keeps Adam's moments, and so reads [`Corrections`].
    pub(crate) fn has_moments(self) -> bool {
        self.states().len() == BETAS.len()
    }

    /// Whether the weight's decay joins its step, and not its gradient.
    pub(super) fn decouples_decay(self) -> bool {
        matches!(self, Self::AdamW | Self::Lamb)
    }

    pub(crate) fn default_decay(self) -> f64 {
        if self.decouples_decay() { DECOUPLED_DECAY } else { 0.0 }
    }
}

impl FromStr for Optimizer {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let is_typed = |known: &Self| op_keyword(known.op_type()) == op_keyword(typed);
        Self::ALL.into_iter().find(is_typed).ok_or_else(|| {
            invalid!(
                "there is no optimiser `{typed}`; choose `sgd`, `momentum`, `adam`, `adamw` or `lamb`"
            )
        })
    }
}

/// Counts a step, and gives the factors that correct the two moments for having started at zero.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Corrections;

impl Operator for Corrections {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(DType::F32, []); BETAS.len()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, _: &Request<'_>) -> Result<Vec<Tensor>> {
        let mapping = Mapping::on_tile(&[], builder.tiles().tile(0));
        let mut factors = Vec::new();
        for beta in BETAS {
            // After t steps this is 1 - β^t, which is what the moment of a gradient of ones would be.
            let bias = builder.optimizer_state("a bias", DType::F32, &mapping, Storage::State);
            map_into(
                builder,
                "count the step",
                Expr::Input(0) * beta + (1.0 - beta),
                &[&bias],
                &bias,
            )?;
            let factor = builder.allocate("a correction", DType::F32, &mapping);
            let inverse = Expr::Constant(1.0) / Expr::Input(0);
            map_into(builder, "work out a moment's correction", inverse, &[&bias], &factor)?;
            factors.push(factor);
        }
        Ok(factors)
    }
}
