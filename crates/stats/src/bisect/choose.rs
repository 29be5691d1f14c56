//! Chooses the runs that best tell the explanations apart.
//!
//! Each explanation becomes a few cases with their steps at definite revisions. Two cases overlap
//! as far as the planned runs would look alike under both. The information of a plan is estimated
//! from these overlaps, as by Kolchinsky and Tracey's (2017) pairwise bounds for mixtures.

use std::collections::BTreeSet;

use super::explanation::{Explanation, Shape};
use super::posterior::Posterior;
use super::record::Record;
use super::slope::progress;

const MOST_EXPLANATIONS: usize = 24;
/// An explanation with all of the probability becomes this many cases.
const CASES: f64 = 24.0;
/// Two levels overlap by about a third when their squared distance is this many variances.
const OVERLAP: f64 = 4.0;
/// A revision that needs a build counts for this part of its information.
const UNBUILT: f64 = 0.85;
/// A new revision adds at least this much, even if none of the few cases has a step near it.
const LEAST_GAIN: f64 = 1e-4;
/// A worker is left idle if its run would add less than this part of what a lone run would.
const WORTHWHILE: f64 = 0.1;

struct Case<'a> {
    explanation: &'a Explanation,
    /// The first revision at each new level.
    steps: Vec<usize>,
    weight: f64,
}

impl Case<'_> {
    /// The average score that it predicts.
    fn level(&self, revision: usize) -> f64 {
        let levels = &self.explanation.levels;
        let mean = match self.explanation.shape {
            Shape::Slope { from, to } => {
                levels[0].mean - self.explanation.loss() * progress(from, to, revision)
            }
            _ => levels[self.steps.partition_point(|step| *step <= revision)].mean,
        };
        mean - levels[0].shortfall
    }
}

fn cases<'a>(record: &Record, posterior: &'a Posterior) -> Vec<Case<'a>> {
    let mut cases = Vec::new();
    for explanation in posterior.explanations.iter().take(MOST_EXPLANATIONS) {
        let gaps = || explanation.cuts.iter().map(|cut| record.gap(*cut));
        let widest = gaps().map(|gap| gap.len() + 1).max().unwrap_or(1);
        let count = ((explanation.weight * CASES).ceil() as usize).clamp(1, widest);
        for index in 0..count {
            let along = (index as f64 + 0.5) / count as f64;
            let steps = gaps().map(|gap| gap.start + ((gap.len() + 1) as f64 * along) as usize);
            cases.push(Case {
                explanation,
                steps: steps.collect(),
                weight: explanation.weight / count as f64,
            });
        }
    }
    cases
}

/// The revisions that are tried or running, those at the cases' steps, and the middles between.
fn candidates(record: &Record, cases: &[Case]) -> Vec<usize> {
    let first = record.measured[0].revision;
    let inside = first..first + record.span() + 1;
    let tried: Vec<_> = record.tried_in(inside.clone()).collect();
    let middles = tried.windows(2).map(|pair| pair[0].midpoint(pair[1]));
    let mut all: BTreeSet<_> = middles.collect();
    all.extend(tried.iter().chain(&record.running));
    all.extend(cases.iter().flat_map(|case| &case.steps));
    all.retain(|revision| inside.contains(revision) && record.can_run(*revision));
    all.into_iter().collect()
}

struct Plan<'a> {
    cases: &'a [Case<'a>],
    /// The variance of one run.
    variance: f64,
    /// For each pair of cases, their overlap times the weight of the second.
    overlaps: Vec<f64>,
}

impl<'a> Plan<'a> {
    fn new(cases: &'a [Case]) -> Self {
        let weights: Vec<_> = cases.iter().map(|case| case.weight).collect();
        let log_variance = |case: &Case| {
            let (first, last) = case.explanation.ends();
            case.weight * (first.spread * last.spread).ln()
        };
        let total: f64 = weights.iter().sum();
        Self {
            cases,
            variance: (cases.iter().map(log_variance).sum::<f64>() / total).exp(),
            overlaps: weights.repeat(cases.len()),
        }
    }

    /// The overlaps if `revision` were run too.
    fn with(&self, revision: usize) -> Vec<f64> {
        let levels: Vec<_> = self.cases.iter().map(|case| case.level(revision)).collect();
        let scale = 1.0 / (4.0 * OVERLAP * self.variance);
        let mut overlaps = self.overlaps.clone();
        for (row, own) in overlaps.chunks_mut(levels.len()).zip(&levels) {
            for (overlap, other) in row.iter_mut().zip(&levels) {
                *overlap /= (1.0 + (own - other).powi(2) * scale).powi(4);
            }
        }
        overlaps
    }

    fn information(&self, overlaps: &[f64]) -> f64 {
        let rows = overlaps.chunks(self.cases.len()).zip(self.cases);
        rows.map(|(row, case)| -case.weight * row.iter().sum::<f64>().ln())
            .sum()
    }

    /// The candidate that adds most, and how much.
    fn best(&self, record: &Record, planned: &[usize], among: &[usize]) -> Option<(usize, f64)> {
        let known = self.information(&self.overlaps);
        let gain = |revision: &usize| {
            let is_built = record.is_tried(*revision) || planned.contains(revision);
            let worth = record.usable_chance(*revision) * if is_built { 1.0 } else { UNBUILT };
            let gain = self.information(&self.with(*revision)) - known;
            (
                *revision,
                worth * if is_built { gain } else { gain.max(LEAST_GAIN) },
            )
        };
        let may_run = |revision: &&usize| record.may_add(**revision, planned);
        let gains = among.iter().filter(may_run).map(gain);
        gains.max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// Up to `count` runs that add most to those in flight. Given `cuts`, only in the gaps before them.
pub(super) fn informative(
    record: &Record,
    posterior: &Posterior,
    cuts: Option<&[usize]>,
    count: usize,
) -> Vec<usize> {
    let cases = cases(record, posterior);
    if cases.is_empty() {
        return Vec::new();
    }
    let mut candidates = candidates(record, &cases);
    if let Some(cuts) = cuts {
        candidates.retain(|revision| cuts.iter().any(|cut| record.gap(*cut).contains(revision)));
    }
    let mut plan = Plan::new(&cases);
    let Some(lone) = plan.best(record, &[], &candidates) else {
        return Vec::new();
    };
    let mut planned = record.running.clone();
    for revision in &planned {
        plan.overlaps = plan.with(*revision);
    }
    while planned.len() < record.running.len() + count {
        let best = match planned.is_empty() {
            true => Some(lone),
            false => plan
                .best(record, &planned, &candidates)
                .filter(|best| best.1 > WORTHWHILE * lone.1),
        };
        let Some((revision, _)) = best else { break };
        plan.overlaps = plan.with(revision);
        planned.push(revision);
    }
    planned.split_off(record.running.len())
}
