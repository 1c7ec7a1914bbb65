//! The exchange in which every replica passes variables to its neighbours in a ring.

use super::cost::ExchangeCost;
use super::route::{Delivery, Route};
use super::schedule::Booking;
use crate::error::Result;
use crate::tensor::{ProgramId, Tensor, TileId, VarId};
use crate::tiles::{IPUS_IN_A_MACHINE, IPUS_IN_A_POD, Target};

/// The ring goes up the machine through the even replicas and back through the odd, so no message
/// passes more than one replica, and a longer ring than this loads no link more.
const LONGEST_RING: usize = 4;

/// Each replica is in one ring of `size`, whose members' numbers are `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ring {
    pub(crate) size: usize,
    pub(crate) stride: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Way {
    Clockwise,
    Anticlockwise,
}

/// The rings that join all replicas. A sum goes round the first, and then a part of it round the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rings {
    pub(crate) within_pods: Ring,
    pub(crate) between_pods: Ring,
}

impl Rings {
    /// Each replica has so many `ipus`. Replicas that the pods cannot share equally form one ring.
    pub(crate) fn of(replicas: usize, ipus: usize) -> Self {
        let pods = (replicas * ipus).div_ceil(IPUS_IN_A_POD);
        let pods = if replicas.is_multiple_of(pods) { pods } else { 1 };
        Self {
            within_pods: Ring { size: replicas / pods, stride: 1 },
            between_pods: Ring { size: pods, stride: replicas / pods },
        }
    }
}

impl Ring {
    pub(crate) fn place_of(self, replica: usize) -> usize {
        replica / self.stride % self.size
    }

    /// The place that is so many hops on from another.
    pub(crate) fn ahead(self, place: usize, way: Way, hops: usize) -> usize {
        match way {
            Way::Clockwise => (place + hops) % self.size,
            Way::Anticlockwise => (place + self.size - hops % self.size) % self.size,
        }
    }

    /// The replica that gets what this one sends.
    pub(crate) fn next(self, replica: usize, way: Way) -> usize {
        let place = self.place_of(replica);
        replica - place * self.stride + self.ahead(place, way, 1) * self.stride
    }

    /// A few short rings that load the links as all would. Each lists the first IPU of its replicas.
    pub(crate) fn sample(self, ipus: usize) -> Vec<Vec<usize>> {
        let pods = (self.size * self.stride * ipus).div_ceil(IPUS_IN_A_POD).min(self.size);
        if pods == 1 {
            let count = self.size.min(LONGEST_RING);
            let up_and_back = (0..count).step_by(2).chain((1..count).step_by(2).rev());
            return vec![up_and_back.map(|replica| replica * ipus).collect()];
        }
        let on_one_gateway = (IPUS_IN_A_MACHINE / ipus).clamp(1, self.stride);
        let ring =
            |nth: usize| (0..pods).map(|pod| pod * IPUS_IN_A_POD.max(ipus) + nth * ipus).collect();
        (0..on_one_gateway).map(ring).collect()
    }
}

/// Costs the first replica's part in passing whole variables on, each its own way. `target` is one
/// replica's part of the machine, and `observe` is shown what the first sends.
pub(crate) fn ring_cost<'a>(
    passed: impl Iterator<Item = (&'a Tensor, Way)>,
    ring: Ring,
    target: &Target,
    mut observe: impl FnMut(&Booking<'_>),
) -> Result<ExchangeCost> {
    let sample = ring.sample(target.ipus);
    // Each route has a variable of its own, or the two ways would be taken for one multicast.
    let program = ProgramId::unique();
    let mut routes = Vec::new();
    for (whole, way) in passed {
        let mapping = whole.mapping()?;
        for ipus in &sample {
            let at =
                |&ipu: &usize| mapping.moved(|tile| TileId::new(ipu * target.tiles + tile.index()));
            let copies = ipus.iter().map(at).collect::<Result<Vec<_>>>()?;
            let short = Ring { size: ipus.len(), stride: 1 };
            for (place, copy) in copies.iter().enumerate() {
                let wanted = copies[short.ahead(place, way, 1)].holdings();
                let source = copy.bind(whole.dtype(), program, VarId::new(routes.len()));
                routes.push(Route::new(source, wanted, Delivery::Copy));
            }
        }
    }
    let last = sample.iter().flatten().max().unwrap_or(&0);
    let machine = target.clone().with_ipus(last + target.ipus)?;
    let tiles = target.total_tiles();
    let mut cost = ExchangeCost::of(&routes, &machine, |booking| {
        if booking.sender.index() < tiles {
            observe(booking);
        }
    })?;
    let replicas = sample.iter().flatten().count() as u64;
    cost.tiles.retain(|load| load.tile.index() < tiles);
    cost.messages /= replicas;
    cost.bytes_between_ipus /= replicas;
    Ok(cost)
}
