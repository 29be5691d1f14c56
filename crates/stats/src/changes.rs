//! Finds the steps in a series.
//!
//! A fit of flat levels proposes steps. Those that do not stand out from the noise beside them
//! are dropped, and so are those between two levels that the series flips between anyway. A rank
//! test then searches what lies between the rest, for steps that take many points to show.

mod fit;
mod flips;
mod noise;
mod place;
mod ranks;
mod strength;

use std::ops::Range;

use crate::robust::{OUTLYING, Scale, median};
use place::Place;

/// The fewest points that make a level.
const SHORTEST: usize = 3;
/// The smallest step that is reported unless the caller names another.
pub(crate) const SMALLEST: f64 = 0.02;
/// A step of exactly the smallest size is measured a little short half of the time.
const SLACK: f64 = 0.98;
/// A side with this share of outliers is on several levels.
const MIXED: f64 = 0.15;
/// The fit and the ranks have found the same step if they put it this few points apart.
const SAME_STEP: usize = 15;
/// Two measures of a step agree if they differ by no more than this part of it.
const AGREEING: f64 = 0.25;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DetectedChange {
    /// The first point of the new level.
    pub index: usize,
    /// The first and last value that `index` could plausibly have. The first may be a gap.
    pub earliest: usize,
    pub latest: usize,
    /// The medians of the two levels.
    pub before: f64,
    pub after: f64,
}

/// The steps of 2% or more in `values`, in order. Values that are not finite are gaps.
pub fn changes(values: &[f64]) -> Vec<DetectedChange> {
    changes_of_at_least(values, SMALLEST)
}

/// As [`changes`], for steps of the fraction `smallest` or more: 0.001 is 0.1%, and 0 is any.
pub fn changes_of_at_least(values: &[f64], smallest: f64) -> Vec<DetectedChange> {
    let known = values.iter().enumerate().filter(|(_, v)| v.is_finite());
    let (places, values): (Vec<usize>, Vec<f64>) = known.unzip();
    if values.len() < 2 * SHORTEST {
        return Vec::new();
    }
    let (scale, smallest) = (Scale::of(&values), smallest.max(0.0));
    let mut points = scale.apply_all(&values);
    let breaks = noise::breaks(&points);
    let noise = noise::of(&points, &breaks, smallest);
    points.iter_mut().for_each(|point| *point /= noise);
    let is_large = |shift: f64| scale.fraction(shift * noise).abs() >= SLACK * smallest;
    let mut steps = fitted(&points, &breaks, is_large);
    rank_mixed(&points, &mut steps, is_large);
    add_ranked(&points, &mut steps, is_large);
    let edges = edges(&steps, points.len());
    let change = |(step, edges): (&Step, &[usize])| {
        let (start, end) = (edges[0].max(step.span.start), edges[2].min(step.span.end));
        let sides = [start..edges[1], edges[1]..end];
        let [before, after] = sides.map(|side| median(&values[side]).unwrap_or_default());
        let shift = step.shift.map(|shift| shift * noise);
        DetectedChange {
            index: places[step.place.index],
            earliest: places[step.place.earliest - 1] + 1,
            latest: places[step.place.latest],
            before,
            after: shift.map_or(after, |shift| reconcile(before, after, shift, scale)),
        }
    };
    steps.iter().zip(edges.windows(3)).map(change).collect()
}

struct Step {
    place: Place,
    /// The points that its two levels were measured on.
    span: Range<usize>,
    /// How far the levels moved, where the medians of the two sides may not show it.
    shift: Option<f64>,
}

/// The edges of the levels between `steps`, from 0 to `count`.
fn edges(steps: &[Step], count: usize) -> Vec<usize> {
    let inner = steps.iter().map(|step| step.place.index);
    [0].into_iter().chain(inner).chain([count]).collect()
}

/// The steps between flat levels.
fn fitted(points: &[f64], breaks: &[usize], is_large: impl Fn(f64) -> bool) -> Vec<Step> {
    let mut edges = fit::edges(points, breaks);
    strength::drop_weak(points, &mut edges, is_large);
    let mut places = Vec::new();
    for step in 1..edges.len() - 1 {
        let place = place::by_distance(points, edges[step - 1]..edges[step + 1], edges[step]);
        edges[step] = place.index;
        places.push(place);
    }
    let step = |step: usize| Step {
        place: places[step - 1],
        span: edges[step - 1]..edges[step + 1],
        shift: None,
    };
    flips::lasting(points, &edges).map(step).collect()
}

/// Lets ranks place and measure each step that has a side on several levels. The fit takes one
/// level of each side, and if it takes the low one before a drop and the high one after, it sees a
/// rise.
fn rank_mixed(points: &[f64], steps: &mut [Step], is_large: impl Fn(f64) -> bool) {
    let mut edges = edges(steps, points.len());
    for (rank, step) in steps.iter_mut().enumerate() {
        let (start, edge, end) = (edges[rank], edges[rank + 1], edges[rank + 2]);
        if !is_mixed(&points[start..edge]) && !is_mixed(&points[edge..end]) {
            continue;
        }
        let ranked = ranks::step(points, start..end, &is_large);
        if let Some(ranked) = ranked.filter(|it| it.place.index.abs_diff(edge) <= SAME_STEP) {
            edges[rank + 1] = ranked.place.index;
            *step = ranked;
        }
    }
}

fn is_mixed(points: &[f64]) -> bool {
    let middle = median(points).unwrap_or_default();
    let astray = points.iter().filter(|p| (*p - middle).abs() > OUTLYING);
    astray.count() as f64 >= MIXED * points.len() as f64
}

/// Adds the steps that ranks show between those already known.
fn add_ranked(points: &[f64], steps: &mut Vec<Step>, is_large: impl Fn(f64) -> bool) {
    let edges = edges(steps, points.len());
    let mut pending: Vec<_> = edges.windows(2).map(|pair| pair[0]..pair[1]).collect();
    while let Some(range) = pending.pop() {
        if let Some(step) = ranks::step(points, range.clone(), &is_large) {
            pending.extend([range.start..step.place.index, step.place.index..range.end]);
            steps.push(step);
        }
    }
    steps.sort_by_key(|step| step.place.index);
}

/// The value after a step. Where a series flips, the medians of the two sides may lie on levels
/// that do not correspond, and then `before` is moved by the shift instead.
fn reconcile(before: f64, after: f64, shift: f64, scale: Scale) -> f64 {
    let of_medians = scale.apply(after) - scale.apply(before);
    match (of_medians - shift).abs() <= AGREEING * shift.abs() {
        true => after,
        false => scale.moved(before, shift),
    }
}
