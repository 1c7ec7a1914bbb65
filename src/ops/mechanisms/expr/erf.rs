//! The error function to an f32's precision, several times as fast as `libm`'s to an f64's.

use std::f64::consts::FRAC_2_SQRT_PI;
use std::sync::LazyLock;

/// Its value and slope are listed at so many points a unit, up to where an f32 of it is 1.
const POINTS: f64 = 64.0;
const END: f64 = 4.0;

static TABLE: LazyLock<Vec<[f64; 2]>> = LazyLock::new(|| {
    let points = (0..=(POINTS * END) as usize).map(|nth| nth as f64 / POINTS);
    points.map(|x| [libm::erf(x), FRAC_2_SQRT_PI * libm::exp(-x * x)]).collect()
});

/// Four terms of Taylor's series about the nearest point.
pub(super) fn narrow_erf(x: f64) -> f64 {
    let size = if x.abs() > END { END } else { x.abs() };
    let nearest = (size * POINTS + 0.5) as u32;
    let at = f64::from(nearest) / POINTS;
    let [value, slope] = TABLE[nearest as usize];
    let step = size - at;
    let square = at * at;
    let terms = [-at, (2.0 * square - 1.0) * (1.0 / 3.0), at * (3.0 - 2.0 * square) * (1.0 / 6.0)];
    let bend = terms.iter().rev().fold(0.0, |sum, term| (sum + term) * step);
    (value + slope * step * (1.0 + bend)).copysign(x)
}

#[cfg(test)]
mod tests {
    use super::narrow_erf;

    #[test]
    fn it_is_within_a_fiftieth_of_an_f32s_rounding() {
        for x in (-50_000..50_000).map(|nth| f64::from(nth) * 0.8e-4).chain([1e-30, -0.0]) {
            let exact = libm::erf(x);
            assert!((narrow_erf(x) - exact).abs() <= 1e-9 * exact.abs(), "{x}");
        }
        assert!(narrow_erf(f64::NAN).is_nan());
        assert_eq!([4.5, f64::NEG_INFINITY].map(|x| narrow_erf(x) as f32), [1.0, -1.0]);
    }
}
