//! Judges a set of metrics against their baselines: a t test each, corrected by Holm's method,
//! and doubted where the table shows that a spike could explain it.

mod gap;
mod noise;
mod spikes;

use crate::robust::median;
use gap::Gap;

/// The chance that any of a set of unchanged metrics is said to have moved, up or down.
const RISK: f64 = 0.05;
/// A smaller difference is no change, however certain it is.
const NEGLIGIBLE: f64 = 0.01;
/// A metric is not called unchanged while its noise could hide a change of this size.
const NOTABLE: f64 = 0.1;
/// A smaller fraction is the rounding of floating-point numbers.
const ROUNDING: f64 = 1e-12;

/// What is known of one metric. All values are finite.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// Each run of the build in question.
    pub candidate: Vec<f64>,
    /// Each run of the other build; or if there is none, the end of `history` is the baseline.
    pub baseline: Vec<f64>,
    /// A value for each of a row of builds, which shows how much builds differ by chance.
    pub history: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Up,
    Down,
    Unchanged,
    Inconclusive(Doubt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Doubt {
    /// One side has no value.
    Missing,
    /// There are too few values to measure the noise.
    NoiseUnknown,
    /// Among this many metrics, some differ this much by chance.
    Chance,
    /// The noise could hide a notable change.
    Noisy,
    /// The metric, or others beside it, have spiked about as far before.
    Spike,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Judgement {
    pub shift: Shift,
    pub baseline: Option<f64>,
    pub candidate: Option<f64>,
    /// The standard deviation of one value, as a part of its level.
    pub noise: Option<f64>,
    /// Before the correction for the number of metrics.
    pub p_value: Option<f64>,
    /// The 95% interval of the change, as fractions of the baseline, before that correction too.
    /// None if the noise is unknown or the baseline is zero.
    pub interval: Option<(f64, f64)>,
    /// Whether it has moved by the noise of its repeats alone, as the history is too short.
    pub moved_by_repeats_alone: bool,
}

/// A judgement for each sample, in their order.
pub fn compare(samples: &[Sample]) -> Vec<Judgement> {
    compare_with_thresholds(samples, &[])
}

/// As [`compare`], given for each sample the smallest change that matters, as a fraction.
///
/// A threshold replaces both the 1% below which nothing is a change, and the 10% that noise must
/// not be able to hide in an unchanged metric. A missing entry is None.
pub fn compare_with_thresholds(samples: &[Sample], thresholds: &[Option<f64>]) -> Vec<Judgement> {
    let judge = |(rank, sample)| judge_alone(sample, thresholds.get(rank).copied().flatten());
    let (mut all, gaps): (Vec<_>, Vec<_>) = samples.iter().enumerate().map(judge).unzip();
    let table: Vec<_> = gaps.iter().flatten().map(|gap| &gap.noise).collect();
    for (judgement, gap) in all.iter_mut().zip(&gaps) {
        if has_moved(judgement) && gap.as_ref().is_some_and(|gap| spikes::explain(gap, &table)) {
            judgement.shift = Shift::Inconclusive(Doubt::Spike);
        }
    }
    doubt_chance(&mut all);
    for (judgement, gap) in all.iter_mut().zip(&gaps) {
        let lacks_history = gap.as_ref().is_some_and(|gap| !gap.has_history);
        judgement.moved_by_repeats_alone = lacks_history && has_moved(judgement);
    }
    all
}

fn has_moved(judgement: &Judgement) -> bool {
    matches!(judgement.shift, Shift::Up | Shift::Down)
}

/// Holm's correction for the number of metrics.
fn doubt_chance(all: &mut [Judgement]) {
    let tested = all.iter_mut().filter_map(|j| Some((j.p_value?, j)));
    let mut tested: Vec<_> = tested.collect();
    tested.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (count, mut stands) = (tested.len(), true);
    for (rank, (p_value, judgement)) in tested.into_iter().enumerate() {
        stands &= p_value <= RISK / (count - rank) as f64;
        if !stands && has_moved(judgement) {
            judgement.shift = Shift::Inconclusive(Doubt::Chance);
        }
    }
}

fn judge_alone(sample: &Sample, threshold: Option<f64>) -> (Judgement, Option<Gap>) {
    let threshold = threshold.filter(|t| !t.is_nan()).map(|t| t.max(ROUNDING));
    let levels = gap::levels(&sample.history, threshold);
    let runs = gap::baseline_runs(sample, &levels);
    let mut judgement = Judgement {
        shift: Shift::Inconclusive(Doubt::Missing),
        baseline: median(runs),
        candidate: median(&sample.candidate),
        noise: None,
        p_value: None,
        interval: None,
        moved_by_repeats_alone: false,
    };
    if runs.is_empty() || sample.candidate.is_empty() {
        return (judgement, None);
    }
    let Some(gap) = Gap::of(sample, &levels, threshold) else {
        judgement.shift = Shift::Inconclusive(Doubt::NoiseUnknown);
        return (judgement, None);
    };
    judgement.shift = verdict(&gap, threshold);
    judgement.baseline = Some(gap.baseline);
    judgement.noise = Some(gap.noise.spread);
    judgement.p_value = Some(gap.p_value());
    judgement.interval = interval(&gap);
    (judgement, Some(gap))
}

fn verdict(gap: &Gap, threshold: Option<f64>) -> Shift {
    let size = gap.fraction(gap.size).abs();
    let matters = size + ROUNDING / 2.0 >= threshold.unwrap_or(NEGLIGIBLE);
    // Each end of a 90% interval is a one-sided test at `RISK`.
    let (low, high) = gap.bounds(2.0 * RISK);
    let is_bounded = low.abs().max(high.abs()) < threshold.unwrap_or(NOTABLE);
    match gap.p_value() <= RISK && gap.is_beyond_repeats() {
        true if matters && gap.size > 0.0 => Shift::Up,
        true if matters => Shift::Down,
        _ if is_bounded => Shift::Unchanged,
        _ => Shift::Inconclusive(Doubt::Noisy),
    }
}

fn interval(gap: &Gap) -> Option<(f64, f64)> {
    let (low, high) = gap.bounds(RISK);
    (gap.baseline != 0.0 && low.is_finite() && high.is_finite()).then_some((low, high))
}
