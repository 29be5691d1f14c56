//! What the sequential test of pairs promises.

#[allow(dead_code, reason = "the benchmark uses the rest")]
#[path = "../benches/detection/real.rs"]
mod real;
#[path = "../../../tests/e2e/skip.rs"]
mod skip;

use perflane_stats::{Doubt, PairedDesign, PairedJudgement, Pairs, Shift, compare_paired};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// Asks `pair` for the values of a metric in a pair until the test stops.
fn run(
    metrics: usize,
    threshold: f64,
    design: PairedDesign,
    mut pair: impl FnMut(usize, usize) -> (f64, f64),
) -> Vec<PairedJudgement> {
    let mut all = vec![Pairs::new(Vec::new(), threshold); metrics];
    for count in 1.. {
        for (metric, pairs) in all.iter_mut().enumerate() {
            pairs.values.push(pair(metric, count - 1));
        }
        let decision = compare_paired(&all, count, design);
        if !decision.wants_another_pair {
            return decision.judgements;
        }
    }
    unreachable!()
}

fn one(threshold: f64, mut pair: impl FnMut(usize) -> (f64, f64)) -> PairedJudgement {
    run(1, threshold, PairedDesign::new(20, 1), |_, n| pair(n)).remove(0)
}

fn noisy(random: &mut StdRng, level: f64, noise: f64) -> f64 {
    level * (noise * random.sample::<f64, _>(StandardNormal)).exp()
}

fn share(trials: u64, mut happens: impl FnMut(&mut StdRng) -> bool) -> f64 {
    let seeded = |seed: &u64| happens(&mut StdRng::seed_from_u64(*seed));
    (0..trials).filter(seeded).count() as f64 / trials as f64
}

#[test]
fn values_without_noise_get_their_verdict_at_any_sign() {
    for (base, patch, shift) in [
        (100.0, 100.0, Shift::Unchanged),
        (100.0, 96.0, Shift::Unchanged),
        (100.0, 95.0, Shift::Down),
        (100.0, 105.0, Shift::Up),
        (-10.0, -12.0, Shift::Down),
        (0.0, 0.0, Shift::Unchanged),
        (0.0, 7.0, Shift::Up),
        (7.0, 0.0, Shift::Down),
        (1e-300, 1e300, Shift::Up),
    ] {
        let judged = one(0.05, |_| (base, patch));
        assert_eq!(judged.shift, shift, "{base} {patch}");
        assert_eq!(
            (judged.baseline, judged.candidate),
            (Some(base), Some(patch))
        );
        assert!(judged.pairs <= 5);
    }
    assert_eq!(one(0.0, |_| (1e9, 1e9)).shift, Shift::Unchanged);
    assert_eq!(one(0.0, |_| (1e9, 1e9 + 1.0)).shift, Shift::Up);
}

#[test]
fn looking_after_every_pair_keeps_the_risk_for_a_metric_and_for_a_table() {
    for (tests, metrics, trials) in [(1, 1, 1_000), (1, 20, 150), (10, 2, 150)] {
        let slower = share(trials, |random| {
            let mut pair = |_, _| (noisy(random, 1.0, 0.1), noisy(random, 1.0, 0.1));
            let test = |_| run(metrics, 0.05, PairedDesign::new(20, tests), &mut pair);
            (0..tests).flat_map(test).any(|j| j.shift == Shift::Down)
        });
        assert!(slower <= 0.05, "{tests} {metrics}: {slower}");
    }
}

#[test]
fn a_drop_of_the_threshold_is_seldom_unchanged_and_its_interval_holds_it() {
    let drop = |random: &mut StdRng| {
        one(0.05, |_| {
            (noisy(random, 1.0, 0.02), noisy(random, 0.95, 0.02))
        })
    };
    assert!(share(500, |random| drop(random).shift == Shift::Unchanged) <= 0.05);
    assert!(share(500, |random| drop(random).shift == Shift::Down) >= 0.9);
    let holds = |(low, high)| low < -0.05 && -0.05 < high;
    assert!(share(500, |random| drop(random).interval.is_some_and(holds)) >= 0.9);
}

#[test]
fn values_that_flicker_by_their_rounding_are_no_change() {
    let slower = share(200, |random| {
        let mut value = || f64::from(random.random_range(10..=11));
        let judged = run(20, 0.05, PairedDesign::new(20, 1), |_, _| {
            (value(), value())
        });
        judged.iter().any(|j| j.shift == Shift::Down)
    });
    assert!(slower <= 0.05, "{slower}");
}

#[test]
fn a_spike_does_not_hide_a_drop_and_neither_order_nor_machine_makes_one() {
    let wobble = |n: usize| 1.0 + [0.004, -0.003, 0.001, -0.005][n % 4];
    let spike = |n| if n == 1 { 30.0 } else { 100.0 };
    assert_eq!(
        one(0.05, |n| (spike(n), 90.0 * wobble(n))).shift,
        Shift::Down
    );
    let second_is_slow = |n| [(100.0, 80.0 * wobble(n)), (80.0, 100.0 * wobble(n))][n % 2];
    assert_eq!(
        one(0.05, second_is_slow).shift,
        Shift::Inconclusive(Doubt::Noisy)
    );
    let machine = |n| if n < 2 { 100.0 } else { 40.0 };
    let moved = one(0.05, |n| (machine(n), machine(n) * wobble(n)));
    assert_eq!(moved.shift, Shift::Unchanged);
}

#[test]
fn a_verdict_that_later_pairs_contradict_is_withdrawn() {
    let early = [(100.0, 90.0), (101.0, 90.95), (99.0, 89.05)];
    let late = [(100.0, 130.0), (100.0, 85.0), (100.0, 120.0)];
    let shift = |values: Vec<_>| {
        let (count, design) = (values.len(), PairedDesign::new(20, 1));
        compare_paired(&[Pairs::new(values, 0.05)], count, design).judgements[0].shift
    };
    assert_eq!(shift(early.to_vec()), Shift::Down);
    assert_eq!(
        shift([early, late].concat()),
        Shift::Inconclusive(Doubt::Noisy)
    );
}

#[test]
fn too_few_pairs_give_no_verdict_and_an_absent_metric_asks_for_none() {
    let judged = run(1, 0.05, PairedDesign::new(2, 1), |_, _| (2.0, 1.0)).remove(0);
    assert_eq!(
        (judged.shift, judged.pairs),
        (Shift::Inconclusive(Doubt::NoiseUnknown), 2)
    );
    let absent = compare_paired(&[Pairs::new(Vec::new(), 0.05)], 1, PairedDesign::new(20, 1));
    assert_eq!(
        absent.judgements[0].shift,
        Shift::Inconclusive(Doubt::Missing)
    );
    assert!(!absent.wants_another_pair);
}

#[test]
fn on_real_noise_unchanged_patches_pass_and_drops_are_found() {
    let Some(corpus) = skip::corpus("noise") else {
        return;
    };
    let (mut trials, mut alarms, mut found) = (0.0, 0.0, 0.0);
    for values in real::read(&corpus, "same-vm", real::Part::All).unwrap() {
        for runs in values.chunks_exact(40).step_by(2) {
            let is_down = |factor: f64| {
                let pair = |n: usize| (runs[2 * n + n % 2], factor * runs[2 * n + 1 - n % 2]);
                f64::from(one(0.05, pair).shift == Shift::Down)
            };
            (trials, alarms, found) = (trials + 1.0, alarms + is_down(1.0), found + is_down(0.95));
        }
    }
    assert!(
        alarms / trials <= 0.02 && found / trials >= 0.9,
        "{alarms} {found} {trials}"
    );
}
