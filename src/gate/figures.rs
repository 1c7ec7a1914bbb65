//! Named figures, read so that releases with more or fewer of them can share a baseline.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::settings::{COUNT_NAMES, MEMORY_NAMES};
use crate::profile::Counts;

/// The name of the figure for the time on the clock.
pub(super) const ELAPSED: &str = "elapsed_cycles";

/// The names of the figures that are judged for the baseline's number of samples.
pub(super) const WALL: &str = "wall_cycles";
pub(super) const HOST_BYTES: &str = "host_bytes";

/// The figures that may not rise. An exact check looks at the others too.
pub(super) const GATED: [&str; 8] = [
    ELAPSED,
    WALL,
    HOST_BYTES,
    "cycles",
    "exchange_cycles",
    "bytes_sent",
    "bytes_received",
    "max_tile_bytes",
];

#[derive(Clone, Copy, Debug)]
pub(super) struct Figure {
    pub(super) name: &'static str,
    pub(super) value: u64,
}

/// A list of figures, in the order that a profile has them.
#[derive(Clone, Debug)]
pub(super) struct FigureList(Vec<Figure>);

impl FigureList {
    pub(super) fn of_costs(counts: &Counts) -> Self {
        counts.costs().map(|(name, value)| Figure { name, value }).collect()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Figure> {
        self.0.iter().copied()
    }

    pub(super) fn get(&self, name: &str) -> Option<u64> {
        self.iter().find(|figure| figure.name == name).map(|figure| figure.value)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.iter().map(|figure| figure.name)
    }

    /// Adds up the figures that both lists have, and drops the others.
    pub(super) fn plus(&self, other: &Self) -> Self {
        let sum = |Figure { name, value }| {
            Some(Figure { name, value: value.saturating_add(other.get(name)?) })
        };
        self.iter().filter_map(sum).collect()
    }

    /// Gives what an op costs on the side of a comparison that lacks it.
    pub(super) fn zeroed(&self) -> Self {
        self.names().map(|name| Figure { name, value: 0 }).collect()
    }
}

impl FromIterator<Figure> for FigureList {
    fn from_iter<I: IntoIterator<Item = Figure>>(figures: I) -> Self {
        Self(figures.into_iter().collect())
    }
}

impl Serialize for FigureList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|figure| (figure.name, figure.value)))
    }
}

impl<'de> Deserialize<'de> for FigureList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = BTreeMap::<String, serde_json::Value>::deserialize(deserializer)?;
        let mut figures = Vec::new();
        for name in COUNT_NAMES.into_iter().chain(MEMORY_NAMES) {
            let Some(entry) = entries.get(name) else { continue };
            let value = entry
                .as_u64()
                .ok_or_else(|| Error::custom(format!("`{name}` must be a whole number")))?;
            figures.push(Figure { name, value });
        }
        Ok(Self(figures))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cost_of_a_profile_is_known_to_baselines_and_budgets() {
        assert!(Counts::default().costs().map(|(name, _)| name).eq(COUNT_NAMES));
    }
}
