//! The figures that a profile has in total, for each op and for each step.

use std::ops::AddAssign;

use serde::Serialize;

macro_rules! counts {
    ($($(#[doc = $about:literal])+ $name:ident,)+) => {
        /// Estimated cycles and exact traffic.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
        #[non_exhaustive]
        pub struct Counts {
            $($(#[doc = $about])+ pub $name: u64,)+
            }

        impl Counts {
            /// Lists each cost with its name in JSON. Multiply-adds are the work itself, and no cost.
            pub(crate) fn costs(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($name), self.$name)),+].into_iter().filter(|&(name, _)| name != "macs")
            }

            pub(crate) fn times(self, runs: u64) -> Self {
                Self { $($name: self.$name.saturating_mul(runs),)+ }
            }
        }

        impl AddAssign for Counts {
            fn add_assign(&mut self, other: Self) {
                $(self.$name = self.$name.saturating_add(other.$name);)+
                }
        }
    };
}

counts! {
    /// `compute_cycles + exchange_cycles + sync_cycles`.
    cycles,
    /// The slowest tile of each step, on-tile copies included.
    compute_cycles,
    /// The part of `compute_cycles` that is on-tile copies.
    copy_cycles,
    /// Schedule lengths plus latency, and transfers to and from streaming memory.
    exchange_cycles,
    /// What the busiest ports alone would need.
    exchange_bound_cycles,
    /// Barriers.
    sync_cycles,
    /// Payload leaving tiles; a multicast counts once.
    bytes_sent,
    /// Payload arriving from other tiles.
    bytes_received,
    /// The part of `bytes_sent` that goes to another IPU.
    bytes_between_ipus,
    /// One for each sender and set of receivers in an exchange.
    messages,
    /// Exchanges that moved something.
    supersteps,
    /// The part of `exchange_cycles` that is transfers to and from streaming memory.
    stream_cycles,
    /// What those transfers move.
    bytes_streamed,
    /// Multiply-adds of products and convolutions, padding taps included.
    macs,
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        for part in parts {
            total += part;
        }
        total
    }
}
