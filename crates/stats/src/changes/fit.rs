//! Proposes steps by fitting flat levels at the least total cost.
//!
//! A point costs its squared distance from its level up to a cap, and each step costs more than
//! one such point, so that a spike is cheaper left unexplained. (The loss is that of Fearnhead and
//! Rigaill, "Changepoint Detection in the Presence of Outliers", 2019.)

use super::noise::separation;
use crate::robust::OUTLYING;

/// The cost of a step, per logarithm of the number of points.
const STEP_COST: f64 = 2.5;
/// A shorter series pays the cost of this many points, so that its steps stay as it grows.
const USUAL_LENGTH: usize = 100;
/// Levels that are tried, per standard deviation, and at most in all.
const LEVELS_PER_SPREAD: f64 = 4.0;
const MOST_LEVELS: usize = 1_024;
/// A break this many standard deviations wide is proposed even if the fit passes over it, as
/// three capped points do not always pay for a step away and a step back.
const WIDE: f64 = 4.0;

/// The edges of the proposed levels, from 0 to the number of points.
pub(super) fn edges(points: &[f64], breaks: &[usize]) -> Vec<usize> {
    let mut edges = fit(points);
    edges.extend(
        breaks
            .iter()
            .filter(|at| separation(points, **at).0 >= WIDE),
    );
    edges.sort_unstable();
    edges.dedup();
    edges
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
