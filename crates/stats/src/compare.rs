//! Judges a set of metrics against their baselines: a t test each, corrected by Holm's method.

use crate::changes::changes;
use crate::robust::{Level, OUTLYING, Scale, mean, median, spread};
use crate::student::two_sided;

/// The chance that any of a set of unchanged metrics is said to have moved, up or down.
const RISK: f64 = 0.05;
/// A smaller difference is no change, however certain it is.
const NEGLIGIBLE: f64 = 0.01;
/// A metric is not called unchanged while its noise could hide a change of this size.
const NOTABLE: f64 = 0.1;
const LEAST_FREEDOM: usize = 4;
/// A point of history this many standard deviations from its level is a spike.
const SPIKE: f64 = 4.5;
/// The median of this many runs is safe from a spike.
const SPIKE_PROOF: usize = 3;
/// The most points that stand for a level, which may have drifted further back.
const LEVEL_POINTS: usize = 10;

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
    /// The metric, or many beside it, have spiked about as far before.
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
}

/// A judgement for each sample, in their order.
pub fn compare(samples: &[Sample]) -> Vec<Judgement> {
    let (mut all, risks): (Vec<_>, Vec<_>) = samples.iter().map(judge_alone).unzip();
    doubt_spikes(&mut all, &risks);
    let tested = all.iter_mut().filter_map(|j| Some((j.p_value?, j)));
    let mut tested: Vec<_> = tested.collect();
    tested.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (count, mut stands) = (tested.len(), true);
    for (rank, (p_value, judgement)) in tested.into_iter().enumerate() {
        stands &= p_value <= RISK / (count - rank) as f64;
        if !stands && matches!(judgement.shift, Shift::Up | Shift::Down) {
            judgement.shift = Shift::Inconclusive(Doubt::Chance);
        }
    }
    all
}

/// How far a metric has spiked, and how far a spike could explain its difference.
#[derive(Clone, Copy, Default)]
struct SpikeRisk {
    past: f64,
    /// None if there are runs enough to rule a spike out.
    difference: Option<f64>,
}

/// Where many metrics have spiked, the machines are the likely cause, so any metric may spike.
fn doubt_spikes(judgements: &mut [Judgement], risks: &[SpikeRisk]) {
    let spikes = risks.iter().map(|risk| risk.past);
    let spikes: Vec<_> = spikes.filter(|past| *past > 0.0).collect();
    let are_common = spikes.len() >= SPIKE_PROOF.max(risks.len() / 5);
    let usual = median(&spikes).filter(|_| are_common).unwrap_or(0.0);
    for (judgement, risk) in judgements.iter_mut().zip(risks) {
        let reach = 2.0 * risk.past.max(usual);
        let has_moved = matches!(judgement.shift, Shift::Up | Shift::Down);
        if has_moved && risk.difference.is_some_and(|size| size <= reach) {
            judgement.shift = Shift::Inconclusive(Doubt::Spike);
        }
    }
}

/// The last few values of `history` that lie on one level.
fn latest_level(history: &[f64]) -> &[f64] {
    let start = changes(history).last().map_or(0, |change| change.index);
    &history[start.max(history.len().saturating_sub(LEVEL_POINTS))..]
}

struct Noise {
    spread: f64,
    freedom: usize,
    /// How far the largest spike went.
    spike: f64,
}

impl Noise {
    /// From groups of values that each lie on one level.
    fn within(groups: &[&[f64]]) -> Option<Self> {
        let groups = groups.iter().filter(|group| group.len() > 1);
        let distances = |group: &&[f64]| {
            let middle = median(group).unwrap_or_default();
            group.iter().map(|v| (v - middle).abs()).collect::<Vec<_>>()
        };
        let distances: Vec<_> = groups.clone().flat_map(distances).collect();
        // A few values cannot tell a spike from noise, nor can values that mostly repeat.
        let usual = spread(&distances);
        let limit = match distances.len() >= 2 * LEVEL_POINTS {
            true => (SPIKE * usual).max(NOTABLE / 2.0),
            false => f64::INFINITY,
        };
        let (mut squares, mut freedom) = (0.0, 0);
        for group in groups {
            let middle = median(group)?;
            let kept = group.iter().filter(|v| (*v - middle).abs() <= limit);
            let centre = mean(kept.clone().copied());
            freedom += kept.clone().count().saturating_sub(1);
            squares += kept.map(|value| (value - centre).powi(2)).sum::<f64>();
        }
        let spikes = distances.into_iter().filter(|distance| *distance > limit);
        (freedom >= LEAST_FREEDOM).then(|| Self {
            spread: (squares / freedom as f64).sqrt().max(f64::EPSILON),
            freedom,
            spike: spikes.fold(0.0, f64::max),
        })
    }

    fn between_builds(history: &[f64], scale: Scale) -> Option<Self> {
        let points = scale.apply_all(history);
        let steps = changes(history).into_iter().map(|change| change.index);
        let edges: Vec<_> = [0].into_iter().chain(steps).chain([points.len()]).collect();
        let levels = edges.windows(2).map(|edges| &points[edges[0]..edges[1]]);
        Self::within(&levels.collect::<Vec<_>>())
    }
}

/// The difference between the two sides, on the scale of the noise.
struct Gap {
    size: f64,
    /// The variance of `size`, in variances of one value.
    variance: f64,
    /// The value that the candidate is held against.
    baseline: f64,
}

fn judge_alone(sample: &Sample) -> (Judgement, SpikeRisk) {
    let runs = match sample.baseline.is_empty() {
        true => latest_level(&sample.history),
        false => &sample.baseline,
    };
    let mut judgement = Judgement {
        shift: Shift::Inconclusive(Doubt::Missing),
        baseline: median(runs),
        candidate: median(&sample.candidate),
        noise: None,
        p_value: None,
    };
    let Some((baseline, candidate)) = judgement.baseline.zip(judgement.candidate) else {
        return (judgement, SpikeRisk::default());
    };
    let scale = Scale::of(&[&sample.candidate[..], runs, &sample.history].concat());
    let [ours, theirs] = [&sample.candidate[..], runs].map(|runs| scale.apply_all(runs));
    let (noise, gap) = if let Some(noise) = Noise::between_builds(&sample.history, scale) {
        // Runs of one build share its hosts and its hour, so together they count as one value.
        let gap = match sample.history.last().filter(|_| sample.baseline.is_empty()) {
            Some(&last) => gap_to_level(candidate, baseline, last, &theirs, &noise, scale),
            None => gap_between(candidate, baseline, scale),
        };
        (noise, gap)
    } else if let Some(noise) = Noise::within(&[&ours, &theirs]) {
        let gap = Gap {
            size: mean(ours.iter().copied()) - mean(theirs.iter().copied()),
            variance: 1.0 / ours.len() as f64 + 1.0 / theirs.len() as f64,
            baseline,
        };
        (noise, gap)
    } else {
        judgement.shift = Shift::Inconclusive(Doubt::NoiseUnknown);
        return (judgement, SpikeRisk::default());
    };
    let error = noise.spread * gap.variance.sqrt();
    let chance = |size: f64| two_sided(size / error, noise.freedom);
    let (size, p_value) = (gap.size.abs(), chance(gap.size));
    let risk = SpikeRisk {
        past: noise.spike,
        difference: (ours.len().min(theirs.len()) < SPIKE_PROOF).then_some(size),
    };
    judgement.shift = match p_value <= RISK && size >= NEGLIGIBLE {
        true if gap.size > 0.0 => Shift::Up,
        true => Shift::Down,
        false if size < NOTABLE && chance(NOTABLE - size) <= 2.0 * RISK => Shift::Unchanged,
        false => Shift::Inconclusive(Doubt::Noisy),
    };
    judgement.baseline = Some(gap.baseline);
    (judgement.noise, judgement.p_value) = (Some(noise.spread), Some(p_value));
    (judgement, risk)
}

fn gap_between(candidate: f64, baseline: f64, scale: Scale) -> Gap {
    Gap {
        size: scale.apply(candidate) - scale.apply(baseline),
        variance: 2.0,
        baseline,
    }
}

/// A `last` value that is off its level is a spike, or else a step too new to be seen. The
/// candidate is not to blame for either, so it is held against whichever is nearer.
fn gap_to_level(
    candidate: f64,
    baseline: f64,
    last: f64,
    points: &[f64],
    noise: &Noise,
    scale: Scale,
) -> Gap {
    let level = Level::of(points, noise.spread);
    let to_level = Gap {
        size: scale.apply(candidate) - level.mean,
        variance: 1.0 + 1.0 / level.count as f64,
        baseline,
    };
    let to_last = gap_between(candidate, last, scale);
    let is_off = (scale.apply(last) - level.mean).abs() > OUTLYING * noise.spread;
    match is_off && to_last.size.abs() < to_level.size.abs() {
        true => to_last,
        false => to_level,
    }
}
