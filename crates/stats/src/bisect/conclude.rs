//! Puts a posterior into the terms of a conclusion: revisions and percentages.

use std::collections::BTreeMap;
use std::ops::Range;

use super::decide::LOCATED;
use super::explanation::{Explanation, Shape};
use super::posterior::Posterior;
use super::record::Record;
use super::{Conclusion, Culprit, Reason, Suspects, Verdict};
use crate::robust::{OUTLYING, median, relative};

pub(super) fn not_reproduced(record: &Record, reason: Reason) -> Conclusion {
    let percent = match &record.measured[..] {
        [good, .., bad] => percent(median(&good.values), median(&bad.values)),
        _ => None,
    };
    Conclusion {
        verdict: Verdict::NotReproduced,
        reason,
        culprits: Vec::new(),
        ranges: Vec::new(),
        percent,
    }
}

/// For culprits at `cuts`, whose gaps have no usable revisions.
pub(super) fn located(record: &Record, posterior: &Posterior, cuts: &[usize]) -> Conclusion {
    let cuts_of = |one: &Explanation| one.culprit_cuts(record.threshold);
    let all = &posterior.explanations;
    let best = all.iter().find(|one| cuts_of(one) == cuts);
    let best = best.unwrap_or(&all[0]);
    let suspects = |step: usize| {
        let gap = record.gap(best.cuts[step]);
        Suspects {
            first: gap.start,
            last: gap.end,
            percent: own_percent(record, best, step, step + 1),
        }
    };
    let steps = best.culprit_steps(record.threshold);
    let ranges: Vec<_> = steps.into_iter().map(suspects).collect();
    if ranges.iter().any(|range| range.first < range.last) {
        return range(record, best, Reason::Unusable, ranges);
    }
    let culprit = |(range, cut): (&Suspects, &usize)| Culprit {
        revision: range.last,
        percent: range.percent,
        probability: posterior.probability(|one| cuts_of(one).contains(cut)),
    };
    Conclusion {
        verdict: Verdict::Found,
        culprits: ranges.iter().zip(cuts).map(culprit).collect(),
        ..range(record, best, Reason::Located, Vec::new())
    }
}

/// For a loss that no few revisions account for. The range covers all probable extents.
pub(super) fn gradual(record: &Record, posterior: &Posterior) -> Conclusion {
    let best = &posterior.explanations[0];
    let extent = |one: &Explanation| match one.shape {
        // The slopes that are tried are few, so their ends are only roughly known.
        Shape::Slope { from, to } => {
            let (margin, first) = ((to - from) / 2, record.measured[0].revision);
            let last = to.saturating_add(margin).min(first + record.span());
            Some((from.saturating_sub(margin).max(first) + 1, last))
        }
        _ => Some((
            record.gap(*one.cuts.first()?).start,
            record.gap(*one.cuts.last()?).end,
        )),
    };
    let probable = posterior.explanations.iter();
    let extents = probable.filter(|one| one.weight >= best.weight * (1.0 - LOCATED));
    let whole = extents.filter_map(extent);
    let whole = whole.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let suspects = whole.map(|(first, last)| Suspects {
        first,
        last,
        percent: own_percent(record, best, 0, best.levels.len() - 1),
    });
    range(record, best, Reason::Gradual, Vec::from_iter(suspects))
}

/// One range for each culprit, of as many as there most probably are.
pub(super) fn narrowed(
    record: &Record,
    posterior: &Posterior,
    reason: Reason,
) -> Option<Conclusion> {
    let steps = |one: &Explanation| one.culprit_steps(record.threshold);
    let chance = |count: &usize| posterior.probability(|one| steps(one).len().max(1) == *count);
    let all = || posterior.explanations.iter().filter(|one| one.loss() > 0.0);
    let most = all().map(|one| steps(one).len().max(1)).max()?;
    let count = (1..=most).max_by(|a, b| chance(a).total_cmp(&chance(b)))?;
    let best = all().find(|one| steps(one).len().max(1) == count)?;
    let nth = |index: usize| {
        let place = |one: &Explanation| {
            let steps = steps(one);
            let step = (steps.len() == count).then(|| steps[index])?;
            Some(one.cuts[step]..one.cuts[step] + 1)
        };
        let step = steps(best)[index];
        let percent = own_percent(record, best, step, step + 1);
        narrowest(record, posterior, place, LOCATED, percent)
    };
    let ranges = if count == 1 {
        let place = |one: &Explanation| cuts_between(record, one, &steps(one));
        let percent = own_percent(record, best, 0, best.levels.len() - 1);
        vec![narrowest(record, posterior, place, LOCATED, percent)?]
    } else {
        (0..count).map(nth).collect::<Option<_>>()?
    };
    Some(range(record, best, reason, ranges))
}

/// The narrowest range that holds the largest culprit with this probability.
pub(super) fn main_suspects(
    record: &Record,
    posterior: &Posterior,
    probability: f64,
) -> Option<Suspects> {
    let best = posterior.explanations.iter().find(|one| one.loss() > 0.0)?;
    let step = best.main_step().unwrap_or(0);
    let percent = own_percent(record, best, step, step + 1);
    let place = |one: &Explanation| cuts_between(record, one, one.main_step().as_slice());
    narrowest(record, posterior, place, probability, percent)
}

/// The weight of each step or slope is shared evenly among the revisions that may have made it.
pub(super) fn chances(record: &Record, posterior: &Posterior) -> Vec<f64> {
    let mut weights = BTreeMap::<(usize, usize), f64>::new();
    for one in posterior.explanations.iter().filter(|one| one.loss() > 0.0) {
        let mut add = |first, last| *weights.entry((first, last)).or_default() += one.weight;
        if let Shape::Slope { from, to } = one.shape {
            add(from + 1, to);
        }
        for cut in one.culprit_cuts(record.threshold) {
            add(record.gap(cut).start, record.gap(cut).end);
        }
    }
    let mut chances = vec![0.0; record.search.revisions];
    for ((first, last), weight) in weights {
        for chance in chances.iter_mut().take(last + 1).skip(first) {
            *chance = (*chance + weight / (last + 1 - first) as f64).min(1.0);
        }
    }
    chances
}

/// The cuts from the first of `steps` to the last, or those that a losing slope covers.
fn cuts_between(record: &Record, one: &Explanation, steps: &[usize]) -> Option<Range<usize>> {
    match one.shape {
        Shape::Slope { from, to } if one.loss() > 0.0 => {
            let after = |revision| record.measured.partition_point(|m| m.revision <= revision);
            Some(after(from)..after(to - 1) + 1)
        }
        _ => Some(one.cuts[*steps.first()?]..one.cuts[*steps.last()?] + 1),
    }
}

/// The fewest revisions whose gaps hold all cuts of `place` with this probability, among the
/// explanations that have a place.
fn narrowest(
    record: &Record,
    posterior: &Posterior,
    place: impl Fn(&Explanation) -> Option<Range<usize>>,
    probability: f64,
    percent: f64,
) -> Option<Suspects> {
    let all = posterior.explanations.iter();
    let places = all.filter_map(|one| Some((place(one)?, one.weight)));
    let mut places: Vec<_> = places.collect();
    places.sort_by_key(|(cuts, _)| cuts.end);
    let needed = probability * places.iter().map(|place| place.1).sum::<f64>();
    let from = |start: usize| {
        let mut held = 0.0;
        let mut inside = places.iter().filter(|(cuts, _)| cuts.start >= start);
        let (cuts, _) = inside.find(|(_, weight)| {
            held += weight;
            held >= needed
        })?;
        Some(Suspects {
            first: record.gap(start).start,
            last: record.gap(cuts.end - 1).end,
            percent,
        })
    };
    let ranges = (1..record.measured.len()).filter_map(from);
    ranges.min_by_key(|range| range.last - range.first)
}

fn range(record: &Record, best: &Explanation, reason: Reason, ranges: Vec<Suspects>) -> Conclusion {
    let [good, bad] = [0, best.levels.len() - 1].map(|level| value(record, best, level));
    Conclusion {
        verdict: Verdict::Range,
        reason,
        culprits: Vec::new(),
        ranges,
        percent: percent(good, bad),
    }
}

/// The median of the values at one of an explanation's levels, without those far from it, which
/// may come from a slower kind of machine.
fn value(record: &Record, one: &Explanation, level: usize) -> Option<f64> {
    let is_at_level = |index: usize, revision: usize| match one.shape {
        Shape::Slope { from, .. } if level == 0 => revision <= from,
        Shape::Slope { to, .. } => revision >= to,
        _ => one.cuts.partition_point(|cut| *cut <= index) == level,
    };
    let (mean, spread) = (one.levels[level].mean, one.levels[level].spread);
    let (mut near, mut all) = (Vec::new(), Vec::new());
    for (index, measured) in record.measured.iter().enumerate() {
        if is_at_level(index, measured.revision) {
            let runs = measured.values.iter().zip(&measured.scores);
            let usual = runs.filter(|(_, score)| (*score - mean).abs() <= OUTLYING * spread);
            near.extend(usual.map(|(value, _)| *value));
            all.extend(&measured.values);
        }
    }
    median(&near).or_else(|| median(&all))
}

fn percent(before: Option<f64>, after: Option<f64>) -> Option<f64> {
    Some(100.0 * relative(before?, after?)?).filter(|percent| percent.is_finite())
}

/// The change between two levels of an explanation, which is ±100 if the first is zero.
fn own_percent(record: &Record, one: &Explanation, from: usize, to: usize) -> f64 {
    let [before, after] = [from, to].map(|level| value(record, one, level));
    percent(before, after).unwrap_or(if after > before { 100.0 } else { -100.0 })
}
