//! What a bisection concludes about simulated revisions.

#[path = "bisect/properties.rs"]
mod properties;
#[allow(dead_code, reason = "the benchmark uses the rest")]
#[path = "../benches/detection/real.rs"]
mod real;
#[path = "../benches/bisection/rivals.rs"]
mod rivals;
#[allow(dead_code, reason = "the benchmark uses the rest")]
#[path = "../benches/bisection/scenario.rs"]
mod scenario;
#[path = "../../../tests/e2e/skip.rs"]
mod skip;
#[path = "../benches/bisection/trial.rs"]
mod trial;
#[path = "bisect/unusable.rs"]
mod unusable;
#[path = "bisect/world.rs"]
mod world;

use perflane_stats::bisect::{Outcome, Reason, Run, Search, Verdict, chances};
use rand::RngExt;
use scenario::{Change, Ending, PLAIN, Scenario, percentile, share};
use world::*;

#[test]
fn the_revisions_between_the_two_levels_share_the_chance() {
    let runs = |levels: &[(usize, f64)]| {
        let repeats = |&(at, level): &(usize, f64)| {
            [-0.4, 0.0, 0.3, 0.5].map(|noise| Run::new(at, Outcome::Value(level + noise)))
        };
        Vec::from_iter(levels.iter().flat_map(repeats))
    };
    assert_eq!(chances(&search(), &runs(&[(0, 100.0), (63, 100.0)])), None);

    let levels = [(0, 100.0), (30, 100.0), (34, 80.0), (63, 80.0)];
    let chances = chances(&search(), &runs(&levels)).unwrap();

    assert_eq!(chances.len(), 64);
    for (revision, chance) in chances.into_iter().enumerate() {
        let expected = f64::from((31..=34).contains(&revision)) / 4.0;
        assert!((chance - expected).abs() < 0.01, "{revision}: {chance}");
    }
}

#[test]
fn a_drop_is_found_anywhere_with_its_size() {
    for culprit in [1, 2, 32, 41, 63] {
        let all = stepped(&search(), &[(culprit, 0.9)], 0.015);
        assert_finds(&all, &[culprit]);
        assert_mostly(&all, |one| {
            let is_near = |percent: f64| (percent + 10.0).abs() < 3.0;
            let own = &one.culprits[0];
            is_near(one.percent.unwrap()) && is_near(own.percent) && own.probability > 0.95
        });
        assert!(median_of(&all, |one| one.runs.len()) <= 18);
    }
}

#[test]
fn without_noise_few_runs_are_added_to_a_binary_search() {
    for (revisions, factor) in [(2, 0.9), (3, 0.9), (64, 0.99), (64, 0.1), (10_000, 0.99)] {
        for culprit in [1, revisions / 2, revisions * 2 / 3, revisions - 1] {
            let run = |at| Outcome::Value(if at < culprit { 1.0 } else { factor });
            let played = trial::play(&Search::new(revisions, true), 1, run);
            assert_eq!(blamed(&played.conclusion), [culprit]);
            let percent = played.conclusion.culprits[0].percent;
            assert!((percent - 100.0 * (factor - 1.0)).abs() < 1e-9);
            let runs = played.runs.len();
            let most = revisions.next_power_of_two().ilog2() as usize + 10;
            assert!(runs <= most, "{revisions} {factor} {culprit}: {runs}");
        }
    }
}

#[test]
fn few_and_many_revisions_are_bisected_in_noise() {
    for (revisions, culprit) in [(2, 1), (3, 1), (3, 2), (10_000, 7_321)] {
        let all = stepped(&Search::new(revisions, true), &[(culprit, 0.9)], 0.02);
        assert_finds(&all, &[culprit]);
    }
}

#[test]
fn a_clear_step_below_the_threshold_is_bisected() {
    assert_finds(&stepped(&search(), &[(20, 0.98)], 0.002), &[20]);
}

#[test]
fn the_percent_follows_the_value_whichever_is_better() {
    let all = stepped(&Search::new(64, false), &[(20, 10.0)], 0.02);
    assert_finds(&all, &[20]);
    assert_mostly(&all, |one| (one.percent.unwrap() - 900.0).abs() < 50.0);
    let negated = values(&search(), |at, r| -value(&[(20, 1.1)], 0.01, at, r));
    assert_finds(&negated, &[20]);
    assert_mostly(&negated, |one| (one.percent.unwrap() + 10.0).abs() < 2.0);
}

#[test]
fn values_may_be_zero_or_change_sign() {
    let errors = values(&Search::new(64, false), |at, _| f64::from(at >= 20) * 5.0);
    assert_finds(&errors, &[20]);
    assert_eq!(errors[0].conclusion.percent, None);
    let stopped = stepped(&search(), &[(20, 0.0)], 0.02);
    assert_finds(&stopped, &[20]);
    assert_eq!(stopped[0].conclusion.percent, Some(-100.0));
    let crossing = values(&search(), |at, r| value(&[(20, 0.9)], 0.01, at, r) - 95.0);
    assert_finds(&crossing, &[20]);
    assert_reason(&values(&search(), |_, _| 0.0), Reason::EndsAlike);
}

#[test]
fn ties_of_coarse_values_are_not_taken_for_certainty() {
    let coarse = |steps: &[_]| {
        values(&search(), |at, r| {
            (value(steps, 0.02, at, r) * 0.205).round()
        })
    };
    assert_finds(&coarse(&[(20, 0.9)]), &[20]);
    assert_blames_only(&coarse(&[]), &[]);
}

#[test]
fn outliers_and_slow_machines_blame_no_innocent() {
    for (chance, factor) in [(0.05, 0.7), (0.3, 0.3)] {
        let noisy = |steps: &[_]| {
            values(&search(), |at, r| {
                value(steps, 0.015, at, r) * if r.random_bool(chance) { factor } else { 1.0 }
            })
        };
        assert_finds(&noisy(&[(20, 0.9)]), &[20]);
        assert_blames_only(&noisy(&[]), &[]);
    }
}

#[test]
fn ends_that_show_no_loss_are_not_reproduced() {
    let alike = stepped(&search(), &[], 0.02);
    assert_reason(&alike, Reason::EndsAlike);
    assert_eq!(median_of(&alike, |one| one.builds()), 2);
    assert_reason(&stepped(&search(), &[], 0.0), Reason::EndsAlike);
    assert_reason(&stepped(&search(), &[(9, 1.1)], 0.02), Reason::BadIsBetter);
}

#[test]
fn each_culprit_has_its_own_percent() {
    for steps in [
        &[(15, 0.9), (45, 0.9)][..],
        &[(15, 0.8), (45, 0.92)],
        &[(15, 0.92), (45, 0.8)],
        &[(30, 0.9), (31, 0.9)],
        &[(30, 0.8), (31, 0.92)],
        &[(10, 0.9), (30, 0.9), (50, 0.9)],
    ] {
        for spread in [0.0, 0.01] {
            let all = stepped(&search(), steps, spread);
            assert_finds(&all, &steps.iter().map(|step| step.0).collect::<Vec<_>>());
            assert_mostly(&all, |one| {
                let mut both = one.culprits.iter().zip(steps);
                both.all(|(own, step)| (own.percent - 100.0 * (step.1 - 1.0)).abs() < 2.5)
            });
        }
    }
}

#[test]
fn a_recovery_is_no_culprit() {
    for recovery in [1.0 / 0.9, 1.06, 1.2] {
        let steps = [(15, 0.9), (28, recovery), (45, 0.8)];
        let all = stepped(&search(), &steps, 0.01);
        assert_blames_only(&all, &[15, 45]);
        assert_mostly(&all, |one| blamed(one).contains(&45));
    }
}

#[test]
fn a_slope_is_a_range() {
    for (from, to, spread) in [(0, 63, 0.0), (0, 63, 0.01), (20, 40, 0.0), (20, 40, 0.01)] {
        let all = values(&search(), |at, random| {
            let along = (at.clamp(from, to) - from) as f64 / (to - from) as f64;
            value(&[], spread, at, random) * (1.0 - 0.15 * along)
        });
        assert_blames_only(&all, &[]);
        assert_mostly(&all, |one| match ranges(one)[..] {
            [(first, last)] => first <= from + 5 && last + 5 >= to,
            _ => false,
        });
    }
}

#[test]
fn a_change_of_spread_is_no_culprit_and_hides_none() {
    for (before, after) in [(0.005, 0.04), (0.04, 0.005)] {
        let widened = |steps: &[_]| {
            values(&search(), |at, random| {
                value(steps, if at < 20 { before } else { after }, at, random)
            })
        };
        let unmoved = widened(&[]);
        assert_blames_only(&unmoved, &[]);
        let named = unmoved
            .iter()
            .filter(|one| one.conclusion.reason == Reason::SpreadOnly);
        assert!(named.count() >= unmoved.len() * 3 / 4);
        assert_finds(&widened(&[(20, 0.85)]), &[20]);
    }
}

#[test]
fn a_true_history_saves_runs() {
    let runs = |search: &Search| {
        let all = stepped(search, &[(20, 0.9)], 0.03);
        assert_finds(&all, &[20]);
        all.iter().map(|one| one.runs.len()).sum::<usize>()
    };
    assert!(runs(&told(1.0, 0.9, 10, 0.03)) < runs(&search()));
}

#[test]
fn a_wrong_or_short_history_gives_way_to_the_runs() {
    for search in [
        told(1.3, 1.17, 5, 0.02),
        told(1.1, 1.0, 5, 0.02),
        told(1.0, 0.9, 5, 0.001),
        told(1.0, 0.9, 5, 0.0),
        told(1.0, 0.9, 5, 0.1),
        told(1.0, 0.5, 2, 0.02),
        told(1.0, 0.9, 0, 0.02),
        told(-1.0, f64::NAN, 5, 0.02),
    ] {
        assert_finds(&stepped(&search, &[(20, 0.9)], 0.02), &[20]);
        assert_reason(&stepped(&search, &[], 0.02), Reason::EndsAlike);
    }
}

#[test]
fn four_workers_halve_the_rounds() {
    let rounds = |workers| {
        let run = |at, random: &mut _| Outcome::Value(value(&[(20, 0.9)], 0.025, at, random));
        let all = outcomes(&search(), workers, run);
        assert_finds(&all, &[20]);
        median_of(&all, |one| one.rounds)
    };
    assert!(2 * rounds(4) <= rounds(1));
}

#[test]
fn a_small_budget_gives_a_range_for_each_culprit() {
    for (budget, steps) in [(13, &[(300, 0.9)][..]), (22, &[(300, 0.9), (7_000, 0.9)])] {
        let mut search = Search::new(10_000, true);
        search.budget = budget;
        assert_mostly(&stepped(&search, steps, 0.005), |one| {
            let mut both = ranges(one).into_iter().zip(steps);
            (one.verdict, one.reason) == (Verdict::Range, Reason::Budget)
                && one.ranges.len() == steps.len()
                && both.all(|((first, last), step)| (first..=last).contains(&step.0))
        });
    }
}

#[test]
fn real_noise_seldom_blames_an_innocent() {
    let Some(folder) = skip::corpus("noise") else {
        return;
    };
    let [series, _] = scenario::halves(&folder).unwrap();
    let dropped = PLAIN.trials(&series, 8);
    assert!(share(&dropped, Ending::Right) >= 0.9);
    assert!(share(&dropped, Ending::Innocent) <= 0.02);
    assert!(percentile(&dropped, 50, |trial| trial.runs) <= 30);
    let change = Change::Drops(0);
    let unchanged = Scenario { change, ..PLAIN }.trials(&series, 8);
    assert!(share(&unchanged, Ending::Innocent) <= 0.02);
}
