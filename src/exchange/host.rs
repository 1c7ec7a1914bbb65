//! What a transfer between the host and the tiles costs.

use std::collections::BTreeMap;

use crate::tiles::{IPUS_IN_A_MACHINE, Target};

/// One transfer, which every replica makes at the same time.
#[derive(Debug, Default)]
pub(crate) struct HostTransfer {
    pub(crate) latency_cycles: u64,
    /// How long it takes if no other transfer wants its links.
    pub(crate) cycles: u64,
    /// For each link of the whole machine that it uses, how long it needs that link to itself.
    pub(crate) link_cycles: BTreeMap<usize, u64>,
}

impl HostTransfer {
    /// `bytes` has an entry for each IPU of the whole machine, and `target` is one replica's part.
    pub(crate) fn of(bytes: &[u64], target: &Target) -> Self {
        let mut link_bytes = BTreeMap::<usize, u64>::new();
        for (ipu, &bytes) in bytes.iter().enumerate() {
            if bytes > 0 {
                *link_bytes.entry(ipu / IPUS_IN_A_MACHINE).or_default() += bytes;
            }
        }
        let Some(&busiest_link) = link_bytes.values().max() else { return Self::default() };
        let busiest_ipu = bytes.iter().copied().max().unwrap_or(0);

        // A link carries at least what one IPU can move.
        let link_rate = target.host_link_gb_per_s.max(target.host_gb_per_s);
        let cycles = |nanoseconds: f64| target.cycles_in(nanoseconds).round() as u64;
        let on_link = |bytes: u64| cycles(bytes as f64 / link_rate);
        let latency_cycles = cycles(target.host_ns);
        let at_ipu_rate = cycles(target.host_ns + busiest_ipu as f64 / target.host_gb_per_s);
        Self {
            latency_cycles,
            cycles: at_ipu_rate.max(latency_cycles + on_link(busiest_link)),
            link_cycles: link_bytes
                .into_iter()
                .map(|(link, bytes)| (link, on_link(bytes)))
                .collect(),
        }
    }
}
