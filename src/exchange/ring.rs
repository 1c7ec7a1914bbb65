//! The exchange in which every replica takes a variable from the next.

use super::cost::ExchangeCost;
use super::route::{Delivery, Route};
use super::schedule::Booking;
use crate::error::Result;
use crate::tensor::{Tensor, TileId};
use crate::tiles::Target;

/// The ring goes up the machine through the even replicas and back through the odd, so no message
/// passes more than one replica, and a longer ring than this loads no link more.
const LONGEST_RING: usize = 4;

/// Costs the first replica's part in the ring, on a machine that holds `replicas` of `target`. `observe` is shown
/// what that replica sends.
pub(crate) fn ring_cost(
    whole: &Tensor,
    target: &Target,
    replicas: usize,
    mut observe: impl FnMut(&Booking<'_>),
) -> Result<ExchangeCost> {
    let count = replicas.min(LONGEST_RING);
    let tiles = target.total_tiles();
    let mapping = whole.mapping()?;
    let ring: Vec<_> = (0..count).step_by(2).chain((1..count).step_by(2).rev()).collect();
    let at =
        |nth: usize| mapping.moved(|tile| TileId::new(ring[nth % count] * tiles + tile.index()));
    let route = |nth: usize| {
        let source = at(nth + 1)?.preview(whole.dtype());
        Ok(Route::new(source, at(nth)?.holdings(), Delivery::Copy))
    };
    let routes = (0..count).map(route).collect::<Result<Vec<_>>>()?;
    let machine = target.clone().with_ipus(count * target.ipus)?;
    let mut cost = ExchangeCost::of(&routes, &machine, |booking| {
        if booking.sender.index() < tiles {
            observe(booking);
        }
    })?;
    cost.tiles.retain(|load| load.tile.index() < tiles);
    cost.messages /= count as u64;
    cost.bytes_between_ipus /= count as u64;
    Ok(cost)
}
