//! What is expected of the noise and the levels before the runs, with or without the trend.

use super::noise::{Noise, cauchy, student};
use super::record::Record;
use super::segments::{Level, Segments, log_sum};

/// The scale of the Cauchy distribution of a step, unless the spread calls for more.
const USUAL_STEP: f64 = 0.12;
/// The part of the steps that are improvements.
const IMPROVEMENTS: f64 = 0.1;
/// The part of the steps whose scale is a few spreads instead, however small those are.
const FINE_STEPS: f64 = 0.1;
/// The most points of the trend on each side that are used, the nearest to the change.
const MOST_POINTS: usize = 40;
/// The chance that the trend's noise is that of the runs.
const SAME_NOISE: f64 = 0.85;
/// The chances that the trend has the levels of the runs, and that it only has their difference.
const SAME_LEVELS: f64 = 0.6;
const SAME_STEP: f64 = 0.2;
/// Even then the levels are this many spreads apart, as machines change over time.
const DRIFT: f64 = 0.2;

pub(super) struct Prior {
    /// The logarithm of the probability of each kind of noise.
    pub(super) noises: Vec<f64>,
    /// The trend's levels before and after the change.
    trend: Option<(Level, Level)>,
}

impl Prior {
    pub(super) fn without_history(noises: &[Noise]) -> Self {
        Self {
            noises: noises.iter().map(|noise| noise.prior.ln()).collect(),
            trend: None,
        }
    }

    /// None if the search has no usable history.
    pub(super) fn with_history(record: &Record, noises: &[Noise]) -> Option<Self> {
        let history = record.search.history.as_ref()?;
        let before = record.axis.scores(&history.before);
        let after = record.axis.scores(&history.after);
        let mut sides = vec![
            &before[before.len().saturating_sub(MOST_POINTS)..],
            &after[..after.len().min(MOST_POINTS)],
        ];
        sides.retain(|side| !side.is_empty());
        if sides.is_empty() {
            return None;
        }
        let segments = Segments::new(&sides, noises);
        let fit = |side: usize, noise: usize| segments.fits(side, side + 1)[noise];
        let weight = |noise: usize| {
            let evidence = (0..sides.len()).map(|side| fit(side, noise).evidence);
            noises[noise].prior.ln() + evidence.sum::<f64>()
        };
        let (best, total) = log_sum((0..noises.len()).map(weight));
        let mixed = |(index, noise): (usize, &Noise)| {
            (SAME_NOISE * (weight(index) - total).exp() + (1.0 - SAME_NOISE) * noise.prior).ln()
        };
        let level = |side| {
            let mut level = fit(side, best).level;
            level.variance += (DRIFT * level.spread).powi(2);
            level
        };
        total.is_finite().then(|| Self {
            noises: noises.iter().enumerate().map(mixed).collect(),
            trend: (sides.len() == 2).then(|| (level(0), level(1))),
        })
    }

    /// The logarithm of the density of successive levels. Without a trend, the first has density 1.
    pub(super) fn of_levels(&self, levels: &[Level]) -> f64 {
        let steps = levels.windows(2).map(|pair| step(pair[0], pair[1]));
        let steps = steps.product::<f64>().ln();
        let Some((before, after)) = self.trend else {
            return steps;
        };
        let near = |a: Level, b: Level| student(a.mean - b.mean, a.variance + b.variance);
        let (first, last) = (levels[0], levels[levels.len() - 1]);
        if levels.len() == 1 {
            let either = f64::midpoint(near(first, before), near(first, after));
            return (SAME_LEVELS * either + 1.0 - SAME_LEVELS).ln();
        }
        let miss = (last.mean - first.mean) - (after.mean - before.mean);
        let variance = first.variance + last.variance + before.variance + after.variance;
        let agreement = SAME_LEVELS * near(first, before) * near(last, after)
            + SAME_STEP * student(miss, variance);
        // The trend replaces the usual density of the whole change, and leaves its division alone.
        steps + (agreement / step(first, last) + 1.0 - SAME_LEVELS - SAME_STEP).ln()
    }
}

/// The density of a step between two levels.
fn step(from: Level, to: Level) -> f64 {
    let size = to.mean - from.mean;
    let better = positive_chance(size, from.variance + to.variance);
    let direction = IMPROVEMENTS * better + (1.0 - IMPROVEMENTS) * (1.0 - better);
    let spread = from.spread.max(to.spread);
    let usual = cauchy(size, USUAL_STEP.max(3.0 * spread));
    let fine = cauchy(size, 8.0 * spread);
    2.0 * direction * ((1.0 - FINE_STEPS) * usual + FINE_STEPS * fine)
}

/// The chance that a quantity with this estimate is positive, by the logistic approximation of the
/// normal distribution.
pub(super) fn positive_chance(estimate: f64, variance: f64) -> f64 {
    1.0 / (1.0 + (-1.7 * estimate / variance.sqrt()).exp())
}
