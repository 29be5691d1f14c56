//! Seeded series with known steps, and how well they were found.

use perflane_stats::{Sample, Shift, compare};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

const SERIES: usize = 200;
const POINTS: usize = 200;
const APART: usize = 10;
const NEAR: usize = 2;

pub(crate) struct Series {
    pub(crate) values: Vec<f64>,
    steps: Vec<usize>,
}

fn either_way(random: &mut StdRng, size: std::ops::Range<f64>) -> f64 {
    1.0 + random.random_range(size) * if random.random() { 1.0 } else { -1.0 }
}

fn measure(random: &mut StdRng, level: f64, noise: f64, outliers: bool) -> f64 {
    let value = level * (1.0 + noise * random.sample::<f64, _>(StandardNormal));
    let (is_outlier, factor) = (random.random_bool(0.02), either_way(random, 0.1..0.3));
    value * if outliers && is_outlier { factor } else { 1.0 }
}

/// Every second series has one to three steps.
pub(crate) fn series(seed: u64, outliers: bool) -> Vec<Series> {
    let random = &mut StdRng::seed_from_u64(seed);
    let one = |number: usize| {
        let (noise, mut level) = (random.random_range(0.01..0.03), 1000.0);
        let (count, mut steps) = (number % 2 * random.random_range(1..=3), Vec::<usize>::new());
        while steps.len() < count {
            let step = random.random_range(APART..=POINTS - APART);
            if steps.iter().all(|other| other.abs_diff(step) >= APART) {
                steps.push(step);
            }
        }
        let value = |index| {
            if steps.contains(&index) {
                level *= either_way(random, 0.03..0.2);
            }
            measure(random, level, noise, outliers)
        };
        let values = (0..POINTS).map(value).collect();
        Series { values, steps }
    };
    (0..SERIES).map(one).collect()
}

/// F1, and false alarms per 1,000 points of the flat series.
pub(crate) fn score(series: &[Series], found: &[Vec<usize>]) -> (f64, f64) {
    let (mut hits, mut both, mut alarms, mut flat) = (0, 0, 0, 0);
    for (series, found) in series.iter().zip(found) {
        let is_found = |step: &&usize| found.iter().any(|f| f.abs_diff(**step) <= NEAR);
        hits += series.steps.iter().filter(is_found).count();
        both += series.steps.len() + found.len();
        if series.steps.is_empty() {
            (alarms, flat) = (alarms + found.len(), flat + POINTS);
        }
    }
    let f1 = 2.0 * hits as f64 / both as f64;
    (f1, 1000.0 * alarms as f64 / flat as f64)
}

/// Comparisons of one build of 50 metrics with its baseline.
#[derive(Clone, Copy)]
pub(crate) struct Trials {
    pub(crate) count: u64,
    pub(crate) history: usize,
    /// Runs of the candidate, and of a baseline build; none of those to compare with mainline.
    pub(crate) runs: (usize, usize),
    pub(crate) outliers: bool,
    /// By how much the first metric has really dropped.
    pub(crate) drop: f64,
}

impl Trials {
    /// The part of them that report a drop: the planted one, or if there is none, any.
    pub(crate) fn slower(self) -> f64 {
        let reports = |seed: &u64| {
            let random = &mut StdRng::seed_from_u64(*seed);
            let sample = |metric| {
                let noise = random.random_range(0.01..0.03);
                let mut runs = |count, level| {
                    let run = |_| measure(random, level, noise, self.outliers);
                    (0..count).map(run).collect()
                };
                let drop = if metric == 0 { self.drop } else { 0.0 };
                Sample {
                    candidate: runs(self.runs.0, 1.0 - drop),
                    baseline: runs(self.runs.1, 1.0),
                    history: runs(self.history, 1.0),
                }
            };
            let judged = compare(&(0..50).map(sample).collect::<Vec<_>>());
            let watched = if self.drop > 0.0 { 1 } else { judged.len() };
            judged[..watched].iter().any(|j| j.shift == Shift::Down)
        };
        (0..self.count).filter(reports).count() as f64 / self.count as f64
    }
}
