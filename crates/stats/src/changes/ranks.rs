//! Finds the steps that wide noise, or noise on several levels, hides from the fit.
//!
//! This is binary segmentation with a rank statistic like Pettitt's ("A Non-Parametric Approach to
//! the Change-Point Problem", 1979), over its long-run variance. A point is ranked only among
//! those within some reach of its value. A flip to a level out of reach then leaves its rank as it
//! was, while a step moves every level and so every rank.

use std::ops::Range;

use super::Step;
use super::place::by_density;
use super::strength::long_run_factor;
use crate::robust::{mean, median};

/// The fewest points on each side. Fewer have too few ranks to be convincing.
const SHORTEST: usize = 10;
/// The least squared t statistic of the ranks.
const CONVINCING: f64 = 22.0;
/// The reaches that are tried, as parts of the width of the values.
const REACHES: [f64; 4] = [1.0, 0.5, 0.25, 0.125];
/// The width leaves out one value in this many at each end, which may be wild.
const TAIL: usize = 20;
/// Values this part of the width apart are alike in placing a step.
const BANDWIDTH: f64 = 0.06;
/// This many quantiles stand for each side in measuring a step.
const QUANTILES: usize = 24;

/// The strongest step within `range`, if it is convincing and `is_large`.
pub(super) fn step(
    points: &[f64],
    range: Range<usize>,
    is_large: impl Fn(f64) -> bool,
) -> Option<Step> {
    if range.len() < 2 * SHORTEST {
        return None;
    }
    let mut sorted: Vec<_> = points[range.clone()].iter().copied().zip(0..).collect();
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let tail = sorted.len() / TAIL;
    let width = sorted[sorted.len() - 1 - tail].0 - sorted[tail].0;
    let tried = REACHES.map(|part| (part * width, strongest(&local_ranks(&sorted, part * width))));
    let (reach, (edge, strength)) = tried.into_iter().max_by(|a, b| a.1.1.total_cmp(&b.1.1))?;
    if strength < CONVINCING {
        return None;
    }
    let place = by_density(points, range.clone(), range.start + edge, BANDWIDTH * width);
    let (old, new) = (range.start..place.index, place.index..range.end);
    let shift = shift(&points[old], &points[new], reach)?;
    is_large(shift).then_some(Step {
        place,
        span: range,
        shift: Some(shift),
    })
}

/// For each point in time order, the share of those within `reach` that are below it, less the
/// share above it.
fn local_ranks(sorted: &[(f64, usize)], reach: f64) -> Vec<f64> {
    let mut ranks = vec![0.0; sorted.len()];
    let (mut low, mut high, mut first) = (0, 0, 0);
    for ties in sorted.chunk_by(|a, b| a.0 == b.0) {
        let (floor, ceiling) = (ties[0].0 - reach, ties[0].0 + reach);
        low += sorted[low..].iter().take_while(|p| p.0 < floor).count();
        high += sorted[high..].iter().take_while(|p| p.0 <= ceiling).count();
        let (below, above) = (first - low, high - first - ties.len());
        let rank = (below as f64 - above as f64) / (high - low) as f64;
        ties.iter().for_each(|(_, index)| ranks[*index] = rank);
        first += ties.len();
    }
    ranks
}

/// The edge that explains the most of the ranks, and its squared t statistic.
fn strongest(ranks: &[f64]) -> (usize, f64) {
    let (count, centre) = (ranks.len(), mean(ranks.iter().copied()));
    let (mut sum, mut edge, mut explained) = (0.0, SHORTEST, 0.0);
    for (before, rank) in (1..=count - SHORTEST).zip(ranks) {
        sum += rank - centre;
        let squares = sum * sum * count as f64 / (before as f64 * (count - before) as f64);
        if before >= SHORTEST && squares > explained {
            (edge, explained) = (before, squares);
        }
    }
    let (mut squares, mut products, mut previous) = (f64::EPSILON, 0.0, 0.0);
    for side in [&ranks[..edge], &ranks[edge..]] {
        let centre = mean(side.iter().copied());
        for residual in side.iter().map(|rank| rank - centre) {
            squares += residual * residual;
            products += residual * previous;
            previous = residual;
        }
    }
    let variance = squares / (count - 2) as f64 * long_run_factor(products / squares);
    (edge, explained / variance)
}

/// The Hodges-Lehmann shift, of the pairs that are within `reach` once it is taken out.
fn shift(old: &[f64], new: &[f64], reach: f64) -> Option<f64> {
    /// Each round centres the reach on the last estimate, and a few are enough to settle.
    const ROUNDS: usize = 4;
    let (old, new) = (quantiles(old), quantiles(new));
    (0..ROUNDS).try_fold(0.0, |shift: f64, _| {
        let differences = old.iter().flat_map(|a| new.iter().map(move |b| b - a));
        let near = differences.filter(|difference| (difference - shift).abs() <= reach);
        median(&near.collect::<Vec<_>>())
    })
}

fn quantiles(points: &[f64]) -> [f64; QUANTILES] {
    let mut sorted = points.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    std::array::from_fn(|rank| sorted[(2 * rank + 1) * sorted.len() / (2 * QUANTILES)])
}
