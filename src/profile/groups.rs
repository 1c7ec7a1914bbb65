//! Ops added up by type or by module.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::str::FromStr;

use serde::Serialize;

use super::OpProfile;
use super::counts::Counts;
use crate::error::{Error, Result, invalid};
use crate::names::keyword;

/// How ops are grouped. Parse one from `op`, `type` or `module[:DEPTH]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum By {
    /// Each op is alone.
    Op,
    /// Ops of one type are together.
    Type,
    /// Ops are grouped by this many parts of their scope, or else by as many as tell the layers apart.
    Module(Option<usize>),
}

impl FromStr for By {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let text = keyword(typed);
        let depth = text
            .strip_prefix("module:")
            .and_then(|digits| digits.parse().ok())
            .filter(|&depth| depth > 0);
        match (&*text, depth) {
            ("op", _) => Ok(Self::Op),
            ("type", _) => Ok(Self::Type),
            ("module", _) | (_, Some(_)) => Ok(Self::Module(depth)),
            _ => Err(invalid!(
                "expected `op`, `type`, `module` or `module:DEPTH` from 1, not `{typed}`"
            )),
        }
    }
}

impl By {
    /// Names the group of an op whose scope is `module`, such as `/encoder/layer.0/attention`.
    pub(crate) fn group(self, name: &str, op_type: &str, module: &str) -> String {
        let parts: Vec<_> = module.split('/').filter(|part| !part.is_empty()).collect();
        let numbered = parts.iter().position(|part| part.contains(|c: char| c.is_ascii_digit()));
        match self {
            Self::Op => name.to_owned(),
            Self::Type => op_type.to_owned(),
            Self::Module(depth) => {
                let depth = depth.unwrap_or(numbered.unwrap_or(0) + 1);
                format!("/{}", parts[..parts.len().min(depth)].join("/"))
            }
        }
    }
}

/// Some ops, added up.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// An op's name, an op type or a module. Ops in no module are in `/`.
    pub name: String,
    /// How many ops it has.
    pub ops: usize,
    /// Their sums.
    #[serde(flatten)]
    pub counts: Counts,
    /// Their multiply-adds, over what the matrix units of each op's own IPUs could do in its cycles.
    pub share_of_peak: f64,
    #[serde(skip)]
    pub(crate) peak_tile_cycles: u64,
    #[serde(skip)]
    pub(crate) tile_cycles: u128,
}

impl Group {
    pub(crate) fn of_one(name: String, op: &OpProfile) -> Self {
        let &OpProfile { counts, share_of_peak, peak_tile_cycles, tile_cycles, .. } = op;
        Self { name, ops: 1, counts, share_of_peak, peak_tile_cycles, tile_cycles }
    }

    fn add(&mut self, other: &Self) {
        self.ops += other.ops;
        self.counts += other.counts;
        self.peak_tile_cycles += other.peak_tile_cycles;
        self.tile_cycles += other.tile_cycles;
        self.share_of_peak = share_of_peak(self.peak_tile_cycles, self.tile_cycles);
    }

    /// Adds the parts up under one name.
    pub(crate) fn sum<'a>(name: String, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let counts = Counts::default();
        let mut sum =
            Self { name, ops: 0, counts, share_of_peak: 0.0, peak_tile_cycles: 0, tile_cycles: 0 };
        for part in parts {
            sum.add(part);
        }
        sum
    }

    /// Joins the parts that have one name, and puts the costliest first.
    pub(crate) fn joined(parts: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut places = HashMap::new();
        let mut groups = Vec::<Self>::new();
        for part in parts {
            let place = *places.entry(part.name.clone()).or_insert(groups.len());
            match groups.get_mut(place) {
                None => groups.push(part),
                Some(group) => group.add(&part),
            }
        }
        groups.sort_by_key(|group| Reverse(group.counts.cycles));
        groups
    }
}

/// `tile_cycles` is the time that was taken, times the tiles that could have worked in it.
pub(crate) fn share_of_peak(peak_tile_cycles: u64, tile_cycles: u128) -> f64 {
    peak_tile_cycles as f64 / tile_cycles.max(1) as f64
}
