//! Puts a step on the first point of its new level.

use std::ops::Range;

use super::SHORTEST;
use crate::robust::{Level, mean};

/// The most that one point counts in placing a step.
const CAP: f64 = 12.0;
/// A place that costs this much more than the best is ten times less likely.
const PLAUSIBLE: f64 = 4.6;
/// A point this many times as far from one level as from the other belongs to the nearer. That
/// allows it to fall short by a quarter of the step, or to overshoot by half.
const MUCH_NEARER: f64 = 3.0;
/// A step that ranks found is looked for this many points to each side.
const SEARCHED: usize = 30;
/// This many points on each side show what values that side takes.
const REFERENCE: usize = 100;
/// The density of a value that a side has not taken, as it still might.
const UNSEEN: f64 = 0.01;

/// The first point of a new level, and the first and last that could plausibly be it.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) index: usize,
    pub(super) earliest: usize,
    pub(super) latest: usize,
}

/// Places the step near `edge` by each point's distance from the two levels in `range`.
pub(super) fn by_distance(points: &[f64], range: Range<usize>, edge: usize) -> Place {
    let levels = [range.start..edge, edge..range.end].map(|side| Level::of(&points[side], 1.0));
    let spread = levels[0].spread.max(levels[1].spread);
    let cost = |distance: f64, other: f64| match distance * MUCH_NEARER <= other {
        true => distance.powi(2).min(CAP / 2.0),
        false => distance.powi(2).min(CAP),
    };
    cheapest(range.start + SHORTEST, range.end - SHORTEST, |index| {
        let [old, new] = levels.map(|level| (points[index] - level.mean).abs() / spread);
        cost(old, new) - cost(new, old)
    })
}

/// Places the step near `edge` by how common each point's value is on the two sides in `range`:
/// a kernel density estimate, which allows a side to have several levels.
pub(super) fn by_density(points: &[f64], range: Range<usize>, edge: usize, width: f64) -> Place {
    let old = edge.saturating_sub(REFERENCE).max(range.start)..edge;
    let new = edge..range.end.min(edge + REFERENCE);
    let cost = |index: usize, side: &Range<usize>| {
        let others = side.clone().filter(|other| *other != index);
        let distances = others.map(|other| (points[other] - points[index]) / width);
        -2.0 * (mean(distances.map(|d| (1.0 - d * d).max(0.0))) + UNSEEN).ln()
    };
    let first = edge.saturating_sub(SEARCHED).max(range.start + SHORTEST);
    let last = (edge + SEARCHED).min(range.end - SHORTEST);
    cheapest(first, last, |index| cost(index, &old) - cost(index, &new))
}

/// The best place from `first` to `last`, given how much more a point costs on the old side.
fn cheapest(first: usize, last: usize, extra: impl Fn(usize) -> f64) -> Place {
    let mut total = 0.0;
    let costed = |place: usize| {
        total += extra(place - 1);
        (place, total)
    };
    let places: Vec<_> = (first..=last).map(costed).collect();
    // A point that fits neither side is left to the old one.
    let best = places.iter().rev().min_by(|a, b| a.1.total_cmp(&b.1));
    let (index, least) = best.copied().unwrap_or((first, 0.0));
    let mut plausible = places.iter().filter(|(_, cost)| *cost <= least + PLAUSIBLE);
    Place {
        index,
        earliest: plausible.next().map_or(index, |(place, _)| *place),
        latest: plausible.next_back().map_or(index, |(place, _)| *place),
    }
}
