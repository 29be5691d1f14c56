//! Measures the noise of a series before its levels are known.

use super::{SHORTEST, SMALLEST};
use crate::robust::{ranked, spread};

/// Noise is taken to be at least this part of the smallest step, so that a series without any
/// can be measured in it.
const QUIETEST: f64 = 0.1;
/// Noise is never taken to be less than this, which is well above the rounding of a logarithm.
const ROUNDING: f64 = 1e-12;
/// Rounded values whose neighbours differ at this percentile flicker.
const FLICKER_PERCENTILE: usize = 85;

pub(super) fn breaks(points: &[f64]) -> Vec<usize> {
    let places = SHORTEST..=points.len() - SHORTEST;
    places.filter(|index| is_break(points, *index)).collect()
}

/// Whether the space between the three points on each side is wider than either three.
pub(super) fn is_break(points: &[f64], index: usize) -> bool {
    let (space, width) = separation(points, index);
    space > width
}

/// The space between the three points on each side of `index`, and the range of the wider three.
pub(super) fn separation(points: &[f64], index: usize) -> (f64, f64) {
    let [old, new] = [index - SHORTEST, index].map(|start| bounds(&points[start..][..SHORTEST]));
    let space = (new.0 - old.1).max(old.0 - new.1);
    (space, (old.1 - old.0).max(new.1 - new.0))
}

/// The lowest point and the highest.
pub(super) fn bounds(points: &[f64]) -> (f64, f64) {
    let widen = |(low, high): (f64, f64), point: &f64| (low.min(*point), high.max(*point));
    points
        .iter()
        .fold((f64::INFINITY, f64::NEG_INFINITY), widen)
}

/// The standard deviation of a point, judged by its neighbours. Those across a break are left
/// out, as in a short series or one with many steps they would be most of the noise.
pub(super) fn of(points: &[f64], breaks: &[usize], smallest: f64) -> f64 {
    let edges = [&[0], breaks, &[points.len()]].concat();
    let differences = |lag: usize| {
        let stretches = edges.windows(2).map(|edges| &points[edges[0]..edges[1]]);
        let pairs = stretches.flat_map(move |stretch| stretch.windows(lag + 1));
        pairs.map(move |pair| (pair[0] - pair[lag]).abs() / std::f64::consts::SQRT_2)
    };
    let mut noise = spread(&differences(1).chain(differences(2)).collect::<Vec<_>>());
    if noise == 0.0 {
        // Rounded values mostly repeat. If they flicker often, the flicker is their noise.
        let differences: Vec<_> = differences(1).collect();
        let rank = differences.len() * FLICKER_PERCENTILE / 100 - 1;
        noise = ranked(&differences, rank);
    }
    noise.max(QUIETEST * smallest.min(SMALLEST)).max(ROUNDING)
}
