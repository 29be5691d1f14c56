//! Simulated revisions and noise.

use std::ops::Range;

use perflane_stats::bisect::{Conclusion, History, Outcome, Reason, Search};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::trial::{Played, play};

pub(crate) const SEEDS: u64 = 20;

/// A value of 100 with normal noise of `spread`, multiplied by each step from its revision on.
pub(crate) fn value(steps: &[(usize, f64)], spread: f64, at: usize, random: &mut StdRng) -> f64 {
    let factors = steps.iter().filter(|step| step.0 <= at).map(|step| step.1);
    100.0 * factors.product::<f64>() * (1.0 + spread * random.sample::<f64, _>(StandardNormal))
}

/// One search for each seed.
pub(crate) fn outcomes(
    search: &Search,
    workers: usize,
    run: impl Fn(usize, &mut StdRng) -> Outcome,
) -> Vec<Played> {
    let one = |seed| {
        let random = &mut StdRng::seed_from_u64(seed);
        play(search, workers, |revision| run(revision, random))
    };
    (0..SEEDS).map(one).collect()
}

pub(crate) fn values(search: &Search, run: impl Fn(usize, &mut StdRng) -> f64) -> Vec<Played> {
    outcomes(search, 1, |at, random| Outcome::Value(run(at, random)))
}

pub(crate) fn stepped(search: &Search, steps: &[(usize, f64)], spread: f64) -> Vec<Played> {
    values(search, |at, random| value(steps, spread, at, random))
}

/// A drop of 10% at `culprit`, where the revisions of `broken` have this outcome.
pub(crate) fn with_broken(culprit: usize, broken: Range<usize>, outcome: Outcome) -> Vec<Played> {
    outcomes(&search(), 1, |at, random| match broken.contains(&at) {
        true => outcome,
        false => Outcome::Value(value(&[(culprit, 0.9)], 0.01, at, random)),
    })
}

pub(crate) fn search() -> Search {
    Search::new(64, true)
}

/// With a history of 20 points at `before` and `points` at `after`, as factors of 100.
pub(crate) fn told(before: f64, after: f64, points: usize, spread: f64) -> Search {
    let random = &mut StdRng::seed_from_u64(99);
    let mut draw = |factor, count| {
        let point = |_| value(&[(0, factor)], spread, 0, random);
        (0..count).map(point).collect()
    };
    let mut search = search();
    search.history = Some(History::new(draw(before, 20), draw(after, points)));
    search
}

pub(crate) fn blamed(conclusion: &Conclusion) -> Vec<usize> {
    conclusion.culprits.iter().map(|one| one.revision).collect()
}

pub(crate) fn ranges(conclusion: &Conclusion) -> Vec<(usize, usize)> {
    let ranges = conclusion.ranges.iter();
    ranges.map(|one| (one.first, one.last)).collect()
}

pub(crate) fn median_of(all: &[Played], count: impl Fn(&Played) -> usize) -> usize {
    let mut counts: Vec<_> = all.iter().map(count).collect();
    counts.sort_unstable();
    counts[counts.len() / 2]
}

/// It holds for at least nine searches in ten.
#[track_caller]
pub(crate) fn assert_mostly(all: &[Played], holds: impl Fn(&Conclusion) -> bool) {
    let others = all.iter().filter(|one| !holds(&one.conclusion));
    let others: Vec<_> = others
        .map(|one| (&one.conclusion, one.runs.len()))
        .collect();
    assert!(others.len() <= all.len() / 10, "{others:?}");
}

#[track_caller]
pub(crate) fn assert_reason(all: &[Played], reason: Reason) {
    assert_mostly(all, |conclusion| conclusion.reason == reason);
    assert_blames_only(all, &[]);
}

#[track_caller]
pub(crate) fn assert_blames_only(all: &[Played], culprits: &[usize]) {
    for Played { conclusion, .. } in all {
        let is_fair = blamed(conclusion).iter().all(|one| culprits.contains(one));
        assert!(is_fair, "{conclusion:?}");
    }
}

#[track_caller]
pub(crate) fn assert_finds(all: &[Played], culprits: &[usize]) {
    assert_blames_only(all, culprits);
    assert_mostly(all, |conclusion| blamed(conclusion) == culprits);
}
