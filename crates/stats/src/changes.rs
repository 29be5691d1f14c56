//! Finds the steps in a series.
//!
//! The series is fitted with flat levels at the least total cost. A point costs its squared
//! distance from its level up to a cap, and each step costs more than two such points, so that a
//! spike is cheaper left unexplained. (The loss is that of Fearnhead and Rigaill, "Changepoint
//! Detection in the Presence of Outliers", 2019.) Steps that do not stand out from the noise
//! beside them are then dropped, and the rest are placed exactly.

use std::ops::Range;

use crate::robust::{Level, OUTLYING, Scale, median, ranked, spread};

/// The fewest points that make a level.
const SHORTEST: usize = 3;
/// The smallest step that is reported, as a difference of logarithms.
const SMALLEST: f64 = 0.0195;
/// Noise is taken to be at least this, so that a series without any can be measured in it.
const QUIETEST: f64 = 0.002;
/// The cost of a step, per logarithm of the number of points.
const STEP_COST: f64 = 2.5;
/// A shorter series pays the cost of this many points, so that its steps stay as it grows.
const USUAL_LENGTH: usize = 100;
/// The least squared t statistic of a step.
const CONVINCING: f64 = 20.0;
/// Levels that are tried, per standard deviation, and at most in all.
const LEVELS_PER_SPREAD: f64 = 4.0;
const MOST_LEVELS: usize = 1_024;
/// The most that one point counts in placing a step.
const PLACING_CAP: f64 = 12.0;
/// A place that costs this much more than the best is ten times less likely.
const PLAUSIBLE: f64 = 4.6;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DetectedChange {
    /// The first point of the new level.
    pub index: usize,
    /// The first and last value that `index` could plausibly have.
    pub earliest: usize,
    pub latest: usize,
    /// The medians of the two levels.
    pub before: f64,
    pub after: f64,
}

/// The steps in `values`, in order. Values that are not finite are gaps.
pub fn changes(values: &[f64]) -> Vec<DetectedChange> {
    let known = values.iter().enumerate().filter(|(_, v)| v.is_finite());
    let (places, values): (Vec<usize>, Vec<f64>) = known.unzip();
    if values.len() < 2 * SHORTEST {
        return Vec::new();
    }
    let mut points = Scale::of(&values).apply_all(&values);
    let noise = noise(&points);
    points.iter_mut().for_each(|point| *point /= noise);
    let mut edges = fit(&points);
    drop_weak(&points, &mut edges, SMALLEST / noise);
    let steps = 1..edges.len() - 1;
    let placed = |step| place(&points, &mut edges, step);
    let plausible: Vec<_> = steps.map(placed).collect();
    let level = |range: Range<usize>| median(&values[range]).unwrap_or_default();
    let change = |(edges, (earliest, latest)): (&[usize], (usize, usize))| DetectedChange {
        index: places[edges[1]],
        earliest: places[earliest],
        latest: places[latest],
        before: level(edges[0]..edges[1]),
        after: level(edges[1]..edges[2]),
    };
    edges.windows(3).zip(plausible).map(change).collect()
}

/// The standard deviation of a point, judged by its neighbours so that steps barely count.
fn noise(points: &[f64]) -> f64 {
    let gaps = |lag: usize| {
        let pairs = points.iter().zip(&points[lag..]);
        pairs.map(|(a, b)| (a - b).abs() / std::f64::consts::SQRT_2)
    };
    let mut noise = spread(&gaps(1).chain(gaps(2)).collect::<Vec<_>>());
    if noise == 0.0 {
        // Rounded values mostly repeat. If they flicker often, the flicker is their noise.
        let gaps: Vec<_> = gaps(1).collect();
        noise = ranked(&gaps, gaps.len() * 85 / 100 - 1);
    }
    noise.max(QUIETEST)
}

/// The levels worth trying: those near a point.
fn candidates(points: &[f64]) -> Vec<f64> {
    let rounded = |point: &f64| (point * LEVELS_PER_SPREAD).round() / LEVELS_PER_SPREAD;
    let mut levels: Vec<_> = points.iter().map(rounded).collect();
    levels.sort_by(f64::total_cmp);
    levels.dedup();
    let stride = levels.len().div_ceil(MOST_LEVELS);
    levels.into_iter().step_by(stride).collect()
}

/// The edges of the cheapest fit, from 0 to the number of points.
fn fit(points: &[f64]) -> Vec<usize> {
    let step_cost = STEP_COST * (points.len().max(USUAL_LENGTH) as f64).ln();
    let levels = candidates(points);
    // For each level, the cheapest fit so far that ends on it, and where that level began.
    let mut fits = vec![(0.0, 0); levels.len()];
    let (mut cheapest, mut starts) = ((0.0, 0), Vec::with_capacity(points.len()));
    for (index, point) in points.iter().enumerate() {
        let by_step = cheapest.0 + step_cost;
        cheapest = (f64::INFINITY, 0);
        for (fit, level) in fits.iter_mut().zip(&levels) {
            if fit.0 > by_step {
                *fit = (by_step, index);
            }
            fit.0 += (point - level).powi(2).min(OUTLYING * OUTLYING);
            if fit.0 < cheapest.0 {
                cheapest = *fit;
            }
        }
        starts.push(cheapest.1);
    }
    let earlier = |edge: &usize| Some(starts[edge.checked_sub(1)?]);
    let mut edges: Vec<_> = std::iter::successors(Some(points.len()), earlier).collect();
    edges.reverse();
    edges
}

/// Joins levels, the least distinct first, until every step is convincing.
fn drop_weak(points: &[f64], edges: &mut Vec<usize>, smallest: f64) {
    let level = |edges: &[usize]| Level::of(&points[edges[0]..edges[1]], 1.0);
    let mut levels: Vec<_> = edges.windows(2).map(level).collect();
    loop {
        let weak = levels.windows(2).enumerate().filter_map(|(step, pair)| {
            let (a, b) = (pair[0], pair[1]);
            let strength = strength(a, b);
            let holds = strength >= CONVINCING
                && a.count.min(b.count) >= SHORTEST
                && (a.mean - b.mean).abs() >= smallest;
            (!holds).then_some((step, strength))
        });
        let Some((step, _)) = weak.min_by(|a, b| a.1.total_cmp(&b.1)) else {
            return;
        };
        edges.remove(step + 1);
        levels.remove(step + 1);
        levels[step] = level(&edges[step..]);
    }
}

/// A squared t statistic in which neither level counts as quieter than the two together.
fn strength(a: Level, b: Level) -> f64 {
    let squares = |level: Level| level.spread.powi(2) * level.count as f64;
    let pooled = (squares(a) + squares(b)) / (a.count + b.count) as f64;
    let variance = |level: Level| level.spread.powi(2).max(pooled) / level.count as f64;
    (a.mean - b.mean).powi(2) / (variance(a) + variance(b))
}

/// Moves an edge to its likeliest place. Gives the first and last of its plausible places.
fn place(points: &[f64], edges: &mut [usize], step: usize) -> (usize, usize) {
    let (start, edge, end) = (edges[step - 1], edges[step], edges[step + 1]);
    let [old, new] = [start..edge, edge..end].map(|range| Level::of(&points[range], 1.0));
    let spread = old.spread.max(new.spread);
    let cost = |point: f64, level: Level| ((point - level.mean) / spread).powi(2).min(PLACING_CAP);
    let mut total = 0.0;
    let costed = |place: usize| {
        total += cost(points[place - 1], old) - cost(points[place - 1], new);
        (place, total)
    };
    let places: Vec<_> = (start + SHORTEST..=end - SHORTEST).map(costed).collect();
    // A point that fits neither level is left to the old one.
    let best = places.iter().rev().min_by(|a, b| a.1.total_cmp(&b.1));
    let (best, least) = best.copied().unwrap_or((edge, 0.0));
    edges[step] = best;
    let plausible = places.iter().filter(|(_, cost)| *cost <= least + PLAUSIBLE);
    plausible.fold((best, best), |(first, last), (place, _)| {
        (first.min(*place), last.max(*place))
    })
}
