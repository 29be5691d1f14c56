//! Keeps the steps that stand out from the noise of the levels beside them.

use super::SHORTEST;
use super::noise::{bounds, is_break, separation};
use crate::robust::{Level, OUTLYING};

/// The least squared t statistic of a step.
const CONVINCING: f64 = 25.0;
/// A break this many standard deviations wide is too sudden to come from drift.
const SUDDEN: f64 = 6.0;
/// Neighbours count as independent until more than about this many points show otherwise.
const INDEPENDENT_POINTS: f64 = 10.0;
/// Steady drift is almost fully correlated, and without this limit it would never be reported.
const MOST_CORRELATION: f64 = 0.75;

/// A level, and the sums that show how alike its neighbouring points are.
#[derive(Clone, Copy)]
struct Stretch {
    level: Level,
    bounds: (f64, f64),
    squares: f64,
    products: f64,
}

impl Stretch {
    fn of(points: &[f64]) -> Self {
        let level = Level::of(points, 1.0);
        let residuals = points.iter().map(|point| point - level.mean);
        let (mut squares, mut products, mut previous) = (0.0, 0.0, 0.0);
        for residual in residuals.filter(|r| r.abs() <= OUTLYING * level.spread) {
            squares += residual * residual;
            products += residual * previous;
            previous = residual;
        }
        Self {
            level,
            bounds: bounds(points),
            squares,
            products,
        }
    }

    fn is_apart_from(self, other: Self) -> bool {
        self.bounds.1 < other.bounds.0 || other.bounds.1 < self.bounds.0
    }
}

/// Joins levels, the least distinct first, until every step is convincing and `is_large`.
pub(super) fn drop_weak(points: &[f64], edges: &mut Vec<usize>, is_large: impl Fn(f64) -> bool) {
    let stretch = |edges: &[usize]| Stretch::of(&points[edges[0]..edges[1]]);
    let mut stretches: Vec<_> = edges.windows(2).map(stretch).collect();
    loop {
        let weak = stretches.windows(2).enumerate().filter_map(|(step, pair)| {
            let (a, b) = (pair[0].level, pair[1].level);
            let width = break_width(points, &edges[step..]);
            let strength = match width.is_some_and(|width| width >= SUDDEN) {
                true if pair[0].is_apart_from(pair[1]) => f64::INFINITY,
                true => strength(a, b),
                false => strength(a, b) / long_run_factor(correlation(pair[0], pair[1])),
            };
            // At a break all six points count, as among so few one may look like an outlier.
            let lasts = width.is_some() || a.count.min(b.count) >= SHORTEST;
            let holds = strength >= CONVINCING && lasts && is_large(b.mean - a.mean);
            (!holds).then_some((step, strength))
        });
        let Some((step, _)) = weak.min_by(|a, b| a.1.total_cmp(&b.1)) else {
            return;
        };
        edges.remove(step + 1);
        stretches.remove(step + 1);
        stretches[step] = stretch(&edges[step..]);
    }
}

/// The space across the edge between two levels, if that edge is a break.
fn break_width(points: &[f64], edges: &[usize]) -> Option<f64> {
    let has_room = (edges[1] - edges[0]).min(edges[2] - edges[1]) >= SHORTEST;
    (has_room && is_break(points, edges[1])).then(|| separation(points, edges[1]).0)
}

/// A squared t statistic in which neither level counts as quieter than the two together.
fn strength(a: Level, b: Level) -> f64 {
    let squares = |level: Level| level.spread.powi(2) * level.count as f64;
    let pooled = (squares(a) + squares(b)) / (a.count + b.count) as f64;
    let variance = |level: Level| level.spread.powi(2).max(pooled) / level.count as f64;
    (a.mean - b.mean).powi(2) / (variance(a) + variance(b))
}

/// The correlation of neighbouring points within two levels.
fn correlation(a: Stretch, b: Stretch) -> f64 {
    (a.products + b.products) / (a.squares + b.squares + INDEPENDENT_POINTS)
}

/// How much correlated neighbours raise the variance of a mean, in a first-order autoregression.
pub(super) fn long_run_factor(correlation: f64) -> f64 {
    let correlation = correlation.clamp(0.0, MOST_CORRELATION);
    (1.0 + correlation) / (1.0 - correlation)
}
