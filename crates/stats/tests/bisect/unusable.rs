//! Revisions that do not build or do not run.

use perflane_stats::bisect::{Outcome, Reason, Search, Verdict};
use rand::RngExt;

use crate::trial::play;
use crate::world::*;

const BROKEN: [Outcome; 4] = [
    Outcome::Unbuildable,
    Outcome::Failed,
    Outcome::Value(f64::NAN),
    Outcome::Value(f64::INFINITY),
];

#[test]
fn a_culprit_among_them_is_exactly_their_range() {
    for (outcome, culprit) in BROKEN.into_iter().zip([30, 31, 33, 34]) {
        let all = with_broken(culprit, 30..34, outcome);
        assert_reason(&all, Reason::Unusable);
        assert_mostly(&all, |one| ranges(one) == [(30, 34)]);
    }
}

#[test]
fn a_long_stretch_elsewhere_costs_few_runs() {
    for (culprit, broken) in [
        (8, 10..55),
        (58, 10..55),
        (50, 0..40),
        (9, 20..64),
        (2, 0..1),
    ] {
        for outcome in [Outcome::Unbuildable, Outcome::Failed] {
            let all = with_broken(culprit, broken.clone(), outcome);
            assert_finds(&all, &[culprit]);
            assert!(median_of(&all, |one| one.runs.len()) <= 45, "{broken:?}");
        }
    }
}

#[test]
fn thousands_of_them_fit_in_the_budget() {
    for (culprit, broken) in [(900, 1_000..9_000), (3_100, 0..3_000), (8_000, 0..7_000)] {
        let played = play(&Search::new(10_000, true), 1, |at| {
            match broken.contains(&at) {
                true => Outcome::Unbuildable,
                false => Outcome::Value(if at < culprit { 10.0 } else { 9.0 }),
            }
        });
        assert_eq!(blamed(&played.conclusion), [culprit], "{broken:?}");
    }
}

#[test]
fn a_stretch_too_long_to_try_is_given_up() {
    let played = play(&Search::new(10_000, true), 1, |at| match at {
        ..3_000 => Outcome::Value(10.0),
        6_000.. => Outcome::Value(9.0),
        _ => Outcome::Unbuildable,
    });
    assert_eq!(played.conclusion.reason, Reason::Unusable);
    assert_eq!(ranges(&played.conclusion), [(3_000, 6_000)]);
    assert!(played.runs.len() <= 60);
}

#[test]
fn a_culprit_just_inside_a_broken_end_is_found() {
    assert_finds(&with_broken(11, 0..10, Outcome::Unbuildable), &[11]);
    let two = outcomes(&search(), 1, |at, random| match at {
        ..10 => Outcome::Unbuildable,
        _ => Outcome::Value(value(&[(12, 0.9), (40, 0.9)], 0.01, at, random)),
    });
    assert_finds(&two, &[12, 40]);
    assert_finds(&with_broken(53, 54..64, Outcome::Unbuildable), &[53]);
}

#[test]
fn a_culprit_in_a_broken_end_is_not_reproduced() {
    for (culprit, broken) in [(3, 0..5), (63, 63..64), (9, 0..64), (9, 1..64)] {
        let all = with_broken(culprit, broken, Outcome::Unbuildable);
        assert_reason(&all, Reason::EndsUnusable);
    }
}

#[test]
fn a_located_culprit_is_a_range_of_one_beside_a_hidden_one() {
    let all = outcomes(&search(), 1, |at, random| match at {
        44 | 45 => Outcome::Unbuildable,
        _ => Outcome::Value(value(&[(15, 0.9), (45, 0.9)], 0.01, at, random)),
    });
    assert_mostly(&all, |one| {
        one.verdict == Verdict::Range && ranges(one) == [(15, 15), (44, 46)]
    });
}

#[test]
fn flaky_runs_are_tried_again_and_broken_ones_only_once() {
    let flaky = outcomes(&search(), 1, |at, random| match random.random_bool(0.2) {
        true => Outcome::Failed,
        false => Outcome::Value(value(&[(20, 0.9)], 0.01, at, random)),
    });
    assert_finds(&flaky, &[20]);
    for played in with_broken(20, 20..21, Outcome::Failed) {
        let tries = played.runs.iter().filter(|run| run.revision == 20);
        assert_eq!(tries.count(), 2);
    }
}
