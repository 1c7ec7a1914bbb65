//! Named figures, read so that releases with more or fewer of them can share a baseline.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::settings::{COUNT_NAMES, MEMORY_NAMES};

/// The time on the clock.
pub(super) const ELAPSED: &str = "elapsed_cycles";

/// The figures that may not rise. An exact check looks at the others too.
pub(super) const GATED: [&str; 6] =
    [ELAPSED, "cycles", "exchange_cycles", "bytes_sent", "bytes_received", "max_tile_bytes"];

/// In the profile's order.
#[derive(Clone, Debug)]
pub(super) struct Figures(pub(super) Vec<(&'static str, u64)>);

impl Figures {
    pub(super) fn get(&self, name: &str) -> Option<u64> {
        self.0.iter().find(|figure| figure.0 == name).map(|figure| figure.1)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|figure| figure.0)
    }

    /// Only those that both have.
    pub(super) fn plus(&self, other: &Self) -> Self {
        let sum =
            |&(name, figure): &(_, u64)| Some((name, figure.saturating_add(other.get(name)?)));
        Self(self.0.iter().filter_map(sum).collect())
    }

    /// What an op costs on the side of a comparison that lacks it.
    pub(super) fn zeroed(&self) -> Self {
        Self(self.names().map(|name| (name, 0)).collect())
    }
}

impl Serialize for Figures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().copied())
    }
}

impl<'de> Deserialize<'de> for Figures {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = BTreeMap::<String, serde_json::Value>::deserialize(deserializer)?;
        let read = |name: &'static str| {
            let figure = entries.get(name)?.as_u64().map(|figure| (name, figure));
            Some(figure.ok_or_else(|| Error::custom(format!("`{name}` must be a whole number"))))
        };
        let known = COUNT_NAMES.into_iter().chain(MEMORY_NAMES);
        Ok(Self(known.filter_map(read).collect::<Result<_, D::Error>>()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Counts;

    #[test]
    fn every_count_of_a_profile_is_known_to_baselines_and_budgets() {
        assert!(Counts::default().named().map(|count| count.0).eq(COUNT_NAMES));
    }
}
