//! The level of each stretch of measured revisions, and how well one level fits it.
//!
//! The likelihood is summed on a grid of levels. A parabola through its peak gives the level, its
//! variance and, by Laplace's method, the integral over all levels.

use std::cell::OnceCell;
use std::f64::consts::TAU;

use super::noise::Noise;

/// The distance between the levels of the grid, in spreads.
const SPACING: f64 = 0.8;
/// The grid has this many levels on each side of each score.
const REACH: i64 = 2;

#[derive(Clone, Copy)]
pub(super) struct Level {
    pub(super) mean: f64,
    /// Of the mean.
    pub(super) variance: f64,
    /// Of one run.
    pub(super) spread: f64,
    /// How far below the mean a second level puts the average run.
    pub(super) shortfall: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Fit {
    pub(super) level: Level,
    /// The logarithm of the likelihood, integrated over the level.
    pub(super) evidence: f64,
}

/// The likelihoods under one kind of noise.
struct Grid {
    noise: Noise,
    /// Multiples of the spacing, ascending.
    levels: Vec<i64>,
    /// Row `n` has the log likelihood of the first `n` groups at each level.
    sums: Vec<f64>,
}

impl Grid {
    fn new(groups: &[&[f64]], noise: Noise) -> Self {
        /// The product of this many densities neither overflows nor underflows.
        const AT_ONCE: usize = 6;
        let spacing = SPACING * noise.spread;
        let nearest = |score: &f64| (noise.level_of(*score) / spacing).round() as i64;
        let mut centres: Vec<_> = groups.iter().copied().flatten().map(nearest).collect();

        centres.sort_unstable();
        let mut levels: Vec<i64> = Vec::new();
        for centre in centres {
            let unused = levels
                .last()
                .map_or(i64::MIN, |last| last.saturating_add(1));
            levels
                .extend(centre.saturating_sub(REACH).max(unused)..centre.saturating_add(REACH + 1));
        }
        let density = noise.density();
        let mut row = vec![0.0; levels.len()];
        let mut sums = row.clone();
        for group in groups {
            for scores in group.chunks(AT_ONCE) {
                for (sum, level) in row.iter_mut().zip(&levels) {
                    let level = *level as f64 * spacing;
                    let densities = scores.iter().map(|score| density(score - level));
                    *sum += densities.product::<f64>().ln();
                }
            }
            sums.extend(&row);
        }
        Self {
            noise,
            levels,
            sums,
        }
    }

    fn fit(&self, start: usize, end: usize) -> Fit {
        /// A flatter peak is that of a level which the scores hardly determine.
        const LEAST_CURVATURE: f64 = 0.25;
        let count = self.levels.len();
        let row = |index: usize| &self.sums[index * count..][..count];
        let (before, through) = (row(start), row(end));
        let (mut peak, mut height) = (0, f64::NEG_INFINITY);
        for (index, (through, before)) in through.iter().zip(before).enumerate() {
            if through - before > height {
                (peak, height) = (index, through - before);
            }
        }
        let is_inner = (1..count - 1).contains(&peak)
            && self.levels[peak - 1].abs_diff(self.levels[peak + 1]) == 2;
        let (mut shift, mut curvature) = (0.0, LEAST_CURVATURE);
        if is_inner {
            let [below, above] = [peak - 1, peak + 1].map(|at| through[at] - before[at]);
            curvature = (2.0 * height - below - above).max(LEAST_CURVATURE);
            shift = (above - below) / (2.0 * curvature);
        }
        let spacing = SPACING * self.noise.spread;
        let variance = spacing * spacing / curvature;
        Fit {
            level: Level {
                mean: (self.levels[peak] as f64 + shift) * spacing,
                variance,
                spread: self.noise.spread,
                shortfall: self.noise.shortfall(),
            },
            evidence: height + (curvature * shift * shift + (TAU * variance).ln()) / 2.0,
        }
    }
}

pub(super) struct Segments {
    grids: Vec<Grid>,
    groups: usize,
    fits: Vec<OnceCell<Vec<Fit>>>,
}

impl Segments {
    /// Of groups of scores, of which none is empty.
    pub(super) fn new(groups: &[&[f64]], noises: &[Noise]) -> Self {
        let grids = noises.iter().map(|noise| Grid::new(groups, *noise));
        Self {
            grids: grids.collect(),
            groups: groups.len(),
            fits: vec![OnceCell::new(); groups.len().pow(2)],
        }
    }

    /// The fit of the groups `start..end` under each kind of noise.
    pub(super) fn fits(&self, start: usize, end: usize) -> &[Fit] {
        let fits = || self.grids.iter().map(|grid| grid.fit(start, end)).collect();
        self.fits[start * self.groups + end - 1].get_or_init(fits)
    }
}

/// The index of the largest of some logarithms, and the logarithm of the sum of their numbers.
pub(super) fn log_sum(logarithms: impl Iterator<Item = f64> + Clone) -> (usize, f64) {
    /// Terms this far below the largest do not change the sum.
    const NEGLIGIBLE: f64 = -12.0;
    let largest = logarithms.clone().enumerate();
    let largest = largest.max_by(|a, b| a.1.total_cmp(&b.1));
    let (index, largest) = largest.unwrap_or((0, f64::NEG_INFINITY));
    let terms = logarithms.map(|logarithm| logarithm - largest);
    let sum: f64 = terms.filter(|term| *term > NEGLIGIBLE).map(f64::exp).sum();
    (index, largest + sum.ln())
}
