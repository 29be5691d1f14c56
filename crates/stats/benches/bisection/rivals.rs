//! Models of the rules by which Chromium's Pinpoint and `asv find` bisect. Higher is better.

use std::collections::BTreeMap;

const BATCH: usize = 10;
const DIFFERENT: f64 = 0.01;
/// Pinpoint calls two samples the same above a p-value that it takes from tables for the expected
/// size of the change. The model computes such a value: that which a change of the expected size
/// stays below with 99%, whose normal quantile this is.
const POWER: f64 = 2.326;
const MOST_RUNS_EACH: usize = 120;

/// The revisions that are blamed, the runs, the rounds and the builds.
pub(crate) type Blame = (Vec<usize>, usize, usize, usize);

/// Compares neighbouring measured revisions. Those that differ get their midpoint measured, and
/// those whose comparison is unknown get another batch. `drop` is the expected relative change.
pub(crate) fn pinpoint(revisions: usize, drop: f64, mut run: impl FnMut(usize) -> f64) -> Blame {
    let mut samples = BTreeMap::<usize, Vec<f64>>::new();
    let (mut wanted, mut rounds) = (vec![0, revisions - 1], 0);
    loop {
        for revision in wanted.drain(..) {
            let batch = (0..BATCH).map(|_| run(revision));
            samples.entry(revision).or_default().extend(batch);
        }
        rounds += 1;
        let mut blamed = Vec::new();
        for ((old, a), (new, b)) in samples.iter().zip(samples.iter().skip(1)) {
            let p_value = mann_whitney(a, b).min(kolmogorov_smirnov(a, b));
            if p_value <= DIFFERENT && new - old == 1 {
                blamed.push(*new);
            } else if p_value <= DIFFERENT {
                wanted.push(old.midpoint(*new));
            } else if p_value <= same_above(a, b, drop) && a.len().min(b.len()) < MOST_RUNS_EACH {
                wanted.push(if a.len() <= b.len() { *old } else { *new });
            }
        }
        wanted.dedup();
        if wanted.is_empty() {
            let runs = samples.values().map(Vec::len).sum();
            return (blamed, runs, rounds, samples.len());
        }
    }
}

fn same_above(a: &[f64], b: &[f64], drop: f64) -> f64 {
    let quartiles = |values: &[f64]| {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        [1, 2, 3].map(|quarter| sorted[sorted.len() * quarter / 4])
    };
    let (old, new) = (quartiles(a), quartiles(b));
    let deviation = (old[2] - old[0]).max(new[2] - new[0]) / 1.349;
    let wins = 1.0 - two_sided(drop * old[1] / deviation / 2f64.sqrt()) / 2.0;
    let (m, n) = (a.len() as f64, b.len() as f64);
    let expected = (wins - 0.5) * (12.0 * m * n / (m + n + 1.0)).sqrt();
    // The statistic varies less as the samples overlap less.
    two_sided((expected - POWER * 2.0 * (wins * (1.0 - wins)).sqrt()).max(0.0))
}

/// The chance of a standard normal variable beyond ±`z`, by Abramowitz and Stegun's 7.1.27.
fn two_sided(z: f64) -> f64 {
    let x = z / 2f64.sqrt();
    (1.0 + x * (0.278393 + x * (0.230389 + x * (0.000972 + x * 0.078108)))).powi(-4)
}

fn mann_whitney(a: &[f64], b: &[f64]) -> f64 {
    let signs = |x: &f64| -> f64 { b.iter().map(|y| f64::from(x > y) - f64::from(x < y)).sum() };
    let excess = a.iter().map(signs).sum::<f64>().abs() / 2.0;
    let (m, n) = (a.len() as f64, b.len() as f64);
    two_sided((excess - 0.5).max(0.0) / (m * n * (m + n + 1.0) / 12.0).sqrt())
}

fn kolmogorov_smirnov(a: &[f64], b: &[f64]) -> f64 {
    let below = |all: &[f64], x: f64| all.iter().filter(|v| **v <= x).count() as f64;
    let (m, n) = (a.len() as f64, b.len() as f64);
    let distance = |x: &f64| (below(a, *x) / m - below(b, *x) / n).abs();
    let largest = a.iter().chain(b).map(distance).fold(0.0, f64::max);
    let root = (m * n / (m + n)).sqrt();
    let lambda = (root + 0.12 + 0.11 / root) * largest;
    if lambda < 0.3 {
        return 1.0;
    }
    let term = |k: i32| -2.0 * (-1f64).powi(k) * (-2.0 * (f64::from(k) * lambda).powi(2)).exp();
    (1..=20).map(term).sum()
}

/// Runs each revision once, and keeps the half that loses more. It always blames a revision.
pub(crate) fn asv(revisions: usize, mut run: impl FnMut(usize) -> f64) -> Blame {
    let (mut old, mut new) = ((0, run(0)), (revisions - 1, run(revisions - 1)));
    let mut runs = 2;
    while new.0 - old.0 > 1 {
        let revision = usize::midpoint(old.0, new.0);
        let middle = (revision, run(revision));
        runs += 1;
        match old.1 - middle.1 >= middle.1 - new.1 {
            true => new = middle,
            false => old = middle,
        }
    }
    (vec![new.0], runs, runs, runs)
}
