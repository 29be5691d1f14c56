//! The kinds of noise that the runs may have, and how likely each is before they are seen.

use std::f64::consts::{FRAC_1_PI, PI};

use super::record::Record;
use crate::robust::{median, ranked};

/// Machines are more often slow than fast, so the worse side is wider by this factor and the better
/// side narrower.
const SKEW: f64 = 1.3;
/// The density at the centre of Student's t with 7 degrees of freedom.
const T_PEAK: f64 = 0.385;
/// The parts of the runs that are outliers on the worse and on the better side.
const OUTLIERS: (f64, f64) = (0.02, 0.003);
/// The scale of the outliers' Cauchy distribution, unless the spread calls for more.
const OUTLIER_SCALE: f64 = 0.1;
/// The centre of the prior of the spread, and its scale in natural logarithms.
const USUAL_SPREAD: (f64, f64) = (0.025, 1.2);
/// The least ratio between neighbouring spreads, and the most spreads, that are tried.
const SPREAD_RATIO: f64 = 1.4;
const MOST_SPREADS: usize = 14;
/// The prior weight of a second level. It is low because its distance is fitted to the runs.
const TWO_LEVELS: f64 = 0.01;
/// The error of that distance, as a part of it.
const DISTANCE_ERROR: f64 = 0.04;

/// Some machines are slower than the others, whatever the revision.
#[derive(Clone, Copy)]
pub(super) struct SecondLevel {
    distance: f64,
    share: f64,
    /// The lowest score that is taken to be at the first level.
    boundary: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Noise {
    pub(super) spread: f64,
    pub(super) second: Option<SecondLevel>,
    /// The priors of all candidates add up to 1.
    pub(super) prior: f64,
}

impl Noise {
    /// How far the second level lowers the average score.
    pub(super) fn shortfall(self) -> f64 {
        self.second.map_or(0.0, |s| s.share * s.distance)
    }

    /// The level that one score suggests.
    pub(super) fn level_of(self, score: f64) -> f64 {
        let second = self.second.filter(|second| score < second.boundary);
        score + second.map_or(0.0, |second| second.distance)
    }

    /// The density of a score's difference from its level.
    pub(super) fn density(self) -> impl Fn(f64) -> f64 {
        let (share, distance) = self.second.map_or((0.0, 0.0), |s| (s.share, s.distance));
        let first = 1.0 / self.spread;
        let second = 1.0 / self.spread.hypot(DISTANCE_ERROR * distance);
        let wild = 1.0 / OUTLIER_SCALE.max(4.0 * self.spread);
        move |residual| {
            let mut usual = (1.0 - share) * first * skewed_t(residual * first);
            if share > 0.0 {
                usual += share * second * skewed_t((residual + distance) * second);
            }
            let (worse, better) = OUTLIERS;
            let outliers = if residual < 0.0 { worse } else { better };
            usual + outliers * 2.0 * FRAC_1_PI * wild / (1.0 + (residual * wild).powi(2))
        }
    }
}

/// Its median is zero.
fn skewed_t(z: f64) -> f64 {
    const MODE: f64 = 0.65 * (SKEW - 1.0 / SKEW);
    let z = z - MODE;
    let z = z * if z < 0.0 { 1.0 / SKEW } else { SKEW };
    2.0 * T_PEAK / (SKEW + 1.0 / SKEW) / (1.0 + z * z * (1.0 / 7.0)).powi(4)
}

pub(super) fn cauchy(x: f64, scale: f64) -> f64 {
    scale / (PI * (scale * scale + x * x))
}

pub(super) fn normal(x: f64, variance: f64) -> f64 {
    (-x * x / (2.0 * variance)).exp() / (2.0 * PI * variance).sqrt()
}

/// Student's t with 7 degrees of freedom, which allows for an estimated variance.
pub(super) fn student(x: f64, variance: f64) -> f64 {
    T_PEAK / variance.sqrt() / (1.0 + x * x / (7.0 * variance)).powi(4)
}

/// Of a record with at least two measured revisions.
pub(super) fn candidates(record: &Record) -> Vec<Noise> {
    let scores = record.measured.iter().flat_map(|one| &one.scores);
    let in_order: Vec<_> = scores.copied().collect();
    let mut sorted = in_order.clone();
    sorted.sort_by(f64::total_cmp);
    let least = least_spread(record, &in_order, &sorted);
    let range = sorted[sorted.len() - 1] - sorted[0];
    let most = (range / 2.0).clamp(2.0 * USUAL_SPREAD.0, 2.0).max(least);
    let ratio = (most / least).powf(1.0 / (MOST_SPREADS - 1) as f64);
    let ratio = ratio.max(SPREAD_RATIO);
    let spreads = (0..MOST_SPREADS as i32).map(|index| least * ratio.powi(index));
    let second = second_level(&sorted);
    let mut all = Vec::new();
    for spread in spreads.take_while(|spread| *spread < most * ratio) {
        let prior = student((spread / USUAL_SPREAD.0).ln(), USUAL_SPREAD.1.powi(2));
        let noise = |second, prior| Noise {
            spread,
            second,
            prior,
        };
        all.push(noise(None, prior));
        // A wider single level already covers two that overlap.
        if second.is_some_and(|second| second.distance > 4.0 * spread) {
            all.push(noise(second, prior * TWO_LEVELS));
        }
    }
    let total: f64 = all.iter().map(|noise| noise.prior).sum();
    all.iter_mut().for_each(|noise| noise.prior /= total);
    all
}

/// Rounded values tie by chance, which must not pass for a spread of zero.
fn least_spread(record: &Record, in_order: &[f64], sorted: &[f64]) -> f64 {
    /// Keeps the spread well above the precision of the scores.
    const PRECISION: f64 = 1e-11;
    let distances = |scores: &[f64]| -> Vec<f64> {
        let pairs = scores.windows(2);
        pairs.map(|pair| (pair[1] - pair[0]).abs()).collect()
    };
    let gaps = distances(sorted).into_iter().filter(|gap| *gap > 0.0);
    let resolution = gaps.min_by(f64::total_cmp).unwrap_or(0.001);
    let least = match record.has_noise() {
        true => 0.4 * resolution,
        false => (resolution / 16.0).min(0.001),
    };
    let neighbours = distances(in_order);
    let quartile = ranked(&neighbours, neighbours.len() / 4);
    let largest = sorted[0].abs().max(sorted[sorted.len() - 1].abs());
    least.max(quartile / 3.0).max(PRECISION * largest.max(1.0))
}

/// Splits the scores at a wide gap that has many on both sides.
fn second_level(sorted: &[f64]) -> Option<SecondLevel> {
    let merit = |at: &usize| {
        let fewer = (*at).min(sorted.len() - at);
        (sorted[*at] - sorted[at - 1]) * fewer as f64
    };
    let at = (1..sorted.len()).max_by(|a, b| merit(a).total_cmp(&merit(b)))?;
    let (lower, upper) = sorted.split_at(at);
    Some(SecondLevel {
        distance: median(upper)? - median(lower)?,
        boundary: lower[at - 1].midpoint(upper[0]),
        share: (at as f64 / sorted.len() as f64).clamp(0.3, 0.7),
    })
}
