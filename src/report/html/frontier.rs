//! Rate against memory, for all the deployments that a search tried.

use maud::{Markup, html};

use crate::report::advice::typed;
use crate::report::format::{bytes, count, printable};
use crate::report::schedule::samples::worded_rate;
use crate::tune::fit::{Fastest, Tried};

/// The plot's corners, in the units of a picture that is `WIDTH` by `HEIGHT`.
const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 340.0;
const LEFT: f64 = 76.0;
const RIGHT: f64 = WIDTH - 36.0;
const TOP: f64 = 28.0;
const BOTTOM: f64 = HEIGHT - 48.0;
/// The axis of memory ends at so many half tiles, and what needs more lies on that edge.
const HALF_TILES: u64 = 3;
const RATE_TICKS: f64 = 5.0;

/// The step between ticks: 1, 2 or 5 times a power of ten.
fn round_step(least: f64) -> f64 {
    let power = libm::pow(10.0, libm::log10(least).floor());
    [1.0, 2.0, 5.0]
        .map(|factor| factor * power)
        .into_iter()
        .find(|&step| step >= least)
        .unwrap_or(10.0 * power)
}

pub(super) fn chart(fastest: &Fastest) -> Markup {
    let tile_bytes = fastest.profile.target.tile_bytes;
    let most_bytes = HALF_TILES * tile_bytes / 2;
    let highest = fastest.tried.iter().map(|tried| tried.samples_per_second).fold(1e-9, f64::max);
    let step = round_step(highest / RATE_TICKS);
    let ticks = (highest / step).ceil();
    let x = |bytes: u64| {
        (LEFT + (RIGHT - LEFT) * bytes.min(most_bytes) as f64 / most_bytes as f64).round()
    };
    let y = |rate: f64| (BOTTOM - (BOTTOM - TOP) * rate / (ticks * step)).round();
    let dot = |tried: &Tried, class: &str, radius: u32| {
        html! {
            circle class=(class) cx=(x(tried.max_tile_bytes)) cy=(y(tried.samples_per_second)) r=(radius) {
                title {
                    (printable(&typed(&tried.options))) ": " (worded_rate(tried.samples_per_second))
                    " samples a second, " (bytes(tried.max_tile_bytes))
                }
            }
        }
    };
    let is_best = |tried: &&Tried| tried.fits && tried.options == fastest.options;
    html! {
        svg.frontier viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) role="img"
            aria-label="Samples a second against bytes on the fullest tile" {
            @for tick in 0..=ticks as u32 {
                @let rate = f64::from(tick) * step;
                line x1=(LEFT) x2=(RIGHT) y1=(y(rate)) y2=(y(rate)) {}
                text x=(LEFT - 8.0) y=(y(rate) + 4.0) text-anchor="end" { @if step >= 1.0 { (count(rate as u64)) } @else { (worded_rate(rate)) } }
            }
            @for half in 0..=HALF_TILES {
                @let held = half * tile_bytes / 2;
                text x=(x(held)) y=(BOTTOM + 18.0) text-anchor="middle" {
                    @if half == HALF_TILES { "≥ " } (bytes(held))
                }
            }
            line.limit x1=(x(tile_bytes)) x2=(x(tile_bytes)) y1=(TOP) y2=(BOTTOM) {}
            text x=(x(tile_bytes)) y=(TOP - 10.0) text-anchor="middle" { "A tile's memory" }
            text x="0" y=(TOP - 14.0) { "Samples a second" }
            text x=(LEFT.midpoint(RIGHT)) y=(HEIGHT - 6.0) text-anchor="middle" { "Bytes on the fullest tile" }
            @for tried in &fastest.tried { (dot(tried, if tried.fits { "fits" } else { "over" }, 4)) }
            @if let Some(best) = fastest.tried.iter().find(is_best) { (dot(best, "best", 8)) }
        }
        p.note {
            "Each dot is one deployment, and those right of the line do not fit. The ringed one is the answer. "
            "Point at a dot for its options."
        }
    }
}
