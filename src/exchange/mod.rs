//! From two views to messages, their schedule on the ports, and the moving of the bytes.

mod admission;
mod calendar;
mod cost;
mod distinct;
mod host;
mod listing;
mod messages;
mod moves;
mod multicast;
mod queues;
mod rearrange;
mod ring;
mod route;
mod schedule;
mod span;
mod sweep;
#[cfg(test)]
mod tests;
mod tile_map;
mod topology;
mod wait_lists;

pub(crate) use self::topology::origin_of;
pub(crate) use cost::{Copies, ExchangeCost, TileLoad, guess_cycles};
pub(crate) use distinct::Distinct;
pub(crate) use host::HostTransfer;
pub(crate) use listing::Listing;
pub(crate) use messages::{Parcel, parcels};
pub(crate) use moves::move_elements;
pub(crate) use rearrange::guess_unpacking;
pub(crate) use ring::{Ring, Rings, Way, ring_cost};
pub(crate) use route::{Delivery, Route};
pub(crate) use schedule::Booking;
