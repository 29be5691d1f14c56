//! Explains the runs by a level that moves evenly over many revisions.

use std::f64::consts::TAU;

use super::explanation::{Explanation, Shape};
use super::noise::Noise;
use super::prior::Prior;
use super::record::Record;
use super::segments::{Level, log_sum};
use crate::robust::median;

/// The prior weights of a slope over all revisions, and of each shorter one.
const WHOLE: f64 = 0.02;
const PARTIAL: f64 = 0.002;
/// A slope over fewer revisions is left to be explained as steps.
const SHORTEST: usize = 6;

/// A slope over all measured revisions, and ever shorter ones around `centre`.
pub(super) fn explanations(
    record: &Record,
    noises: &[Noise],
    prior: &Prior,
    centre: usize,
) -> Vec<Explanation> {
    let first = record.measured[0].revision;
    let last = first + record.span();
    let mut slopes = Vec::new();
    if record.span() >= SHORTEST {
        slopes.push((first, last, WHOLE));
    }
    let mut reach = record.span() / 3;
    while 2 * reach >= SHORTEST {
        let from = centre.saturating_sub(reach).max(first);
        let to = centre.saturating_add(reach).min(last);
        if to - from >= SHORTEST {
            slopes.push((from, to, PARTIAL));
        }
        reach = reach * 2 / 3;
    }
    // A slope with no measured revision on it is the same explanation as a step.
    slopes.retain(|(from, to, _)| {
        let mut measured = record.measured.iter();
        measured.any(|one| (from + 1..*to).contains(&one.revision))
    });
    let explain = |(from, to, chance): (usize, usize, f64)| {
        let (levels, evidence) = fit(record, noises, prior, from, to);
        Explanation {
            shape: Shape::Slope { from, to },
            cuts: Vec::new(),
            weight: chance.ln() + evidence + prior.of_levels(&levels),
            levels,
        }
    };
    slopes.into_iter().map(explain).collect()
}

/// The part of a slope that lies at or before `revision`.
pub(super) fn progress(from: usize, to: usize, revision: usize) -> f64 {
    (revision.clamp(from, to) - from) as f64 / (to - from) as f64
}

/// The levels at both ends, and the logarithm of the likelihood integrated over them.
fn fit(
    record: &Record,
    noises: &[Noise],
    prior: &Prior,
    from: usize,
    to: usize,
) -> (Vec<Level>, f64) {
    let mut points = Vec::new();
    for one in &record.measured {
        let along = progress(from, to, one.revision);
        points.extend(one.scores.iter().map(|score| (along, *score)));
    }
    let line = Line::robust(&points);
    let residuals = line.residuals(&points);
    // The robust weights may leave a single revision, whose slope would have no bounds.
    let design = Line::weighted(&points, &vec![1.0; points.len()]);
    let weight = |(noise, prior): (&Noise, &f64)| {
        let density = noise.density();
        let product = |some: &[f64]| some.iter().map(|r| density(*r)).product::<f64>().ln();
        let volume = TAU * noise.spread.powi(2) / (design.count * design.squares).sqrt();
        prior + residuals.chunks(6).map(product).sum::<f64>() + volume.ln()
    };
    let weights: Vec<_> = noises.iter().zip(&prior.noises).map(weight).collect();
    let (best, evidence) = log_sum(weights.into_iter());
    let spread = noises[best].spread;
    let level = |along: f64| Level {
        mean: line.at(along),
        variance: spread.powi(2)
            * (1.0 / design.count + (along - design.x).powi(2) / design.squares),
        spread,
        shortfall: noises[best].shortfall(),
    };
    (vec![level(0.0), level(1.0)], evidence)
}

/// A weighted least-squares line through the point (`x`, `y`).
struct Line {
    x: f64,
    y: f64,
    slope: f64,
    /// The sums of the weights, and of the weighted squared distances from `x`.
    count: f64,
    squares: f64,
}

impl Line {
    /// Fits again and again, with less weight on the points that are far from the line.
    fn robust(points: &[(f64, f64)]) -> Self {
        let refit = |line: Self, _| {
            let sizes: Vec<_> = line.residuals(points).iter().map(|r| r.abs()).collect();
            let far = 4.0 * median(&sizes).unwrap_or(0.0) + 1e-12;
            let weight = |size: &f64| 1.0 / (1.0 + (size / far).powi(2));
            Self::weighted(points, &sizes.iter().map(weight).collect::<Vec<_>>())
        };
        (0..3).fold(Self::weighted(points, &vec![1.0; points.len()]), refit)
    }

    fn weighted(points: &[(f64, f64)], weights: &[f64]) -> Self {
        let sum = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
            let terms = points.iter().zip(weights);
            terms.map(|((x, y), weight)| weight * term(*x, *y)).sum()
        };
        let count = sum(&|_, _| 1.0);
        let (x, y) = (sum(&|x, _| x) / count, sum(&|_, y| y) / count);
        let squares = sum(&|a, _| (a - x).powi(2)).max(1e-9);
        Self {
            x,
            y,
            slope: sum(&|a, b| (a - x) * (b - y)) / squares,
            count,
            squares,
        }
    }

    fn at(&self, x: f64) -> f64 {
        self.y + self.slope * (x - self.x)
    }

    fn residuals(&self, points: &[(f64, f64)]) -> Vec<f64> {
        points.iter().map(|(x, y)| y - self.at(*x)).collect()
    }
}
