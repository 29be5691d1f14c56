//! Keeps the steps that stand out from the noise of the levels beside them.

use super::SHORTEST;
use super::noise::is_break;
use crate::robust::{Level, OUTLYING};

/// The least squared t statistic of a step.
const CONVINCING: f64 = 25.0;
/// Neighbours count as independent until more than about this many points show otherwise.
const INDEPENDENT_POINTS: f64 = 10.0;

/// A level, and the sums that show how alike its neighbouring points are.
#[derive(Clone, Copy)]
struct Stretch {
    level: Level,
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
            squares,
            products,
        }
    }
}

/// Joins levels, the least distinct first, until every step is convincing and `is_large`.
pub(super) fn drop_weak(points: &[f64], edges: &mut Vec<usize>, is_large: impl Fn(f64) -> bool) {
    let stretch = |edges: &[usize]| Stretch::of(&points[edges[0]..edges[1]]);
    let mut stretches: Vec<_> = edges.windows(2).map(stretch).collect();
    loop {
        let weak = stretches.windows(2).enumerate().filter_map(|(step, pair)| {
            let (a, b) = (pair[0].level, pair[1].level);
            let strength = strength(a, b) / long_run_factor(correlation(pair[0], pair[1]));
            let holds = strength >= CONVINCING
                && lasts(points, &edges[step..], a, b)
                && is_large(b.mean - a.mean);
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

/// Whether both levels have points enough. At a break all six count, as among so few points
/// one may look like an outlier by chance.
fn lasts(points: &[f64], edges: &[usize], a: Level, b: Level) -> bool {
    let has_room = (edges[1] - edges[0]).min(edges[2] - edges[1]) >= SHORTEST;
    a.count.min(b.count) >= SHORTEST || has_room && is_break(points, edges[1])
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
    (1.0 + correlation.max(0.0)) / (1.0 - correlation).clamp(f64::EPSILON, 1.0)
}
