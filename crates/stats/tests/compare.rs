//! Which verdicts a comparison gives.

use perflane_stats::{Doubt, Sample, Shift, compare, compare_with_thresholds, median};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

fn runs(random: &mut StdRng, level: f64, noise: f64, count: usize) -> Vec<f64> {
    let run = |_| level * (1.0 + noise * random.sample::<f64, _>(StandardNormal));
    (0..count).map(run).collect()
}

/// The counts are of the history, the baseline's runs and the candidate's.
fn sample(random: &mut StdRng, noise: f64, counts: [usize; 3], factor: f64) -> Sample {
    Sample {
        history: runs(random, 500.0, noise, counts[0]),
        baseline: runs(random, 500.0, noise, counts[1]),
        candidate: runs(random, 500.0 * factor, noise, counts[2]),
    }
}

fn against_mainline(history: &[f64], candidate: f64) -> Sample {
    Sample {
        candidate: vec![candidate],
        baseline: Vec::new(),
        history: history.to_vec(),
    }
}

const QUIET: [f64; 7] = [100.0, 100.8, 99.4, 100.3, 99.1, 100.5, 99.8];

#[test]
fn clear_cases_in_a_small_table_get_their_verdicts() {
    let random = &mut StdRng::seed_from_u64(1);
    for (counts, factor) in [
        ([5, 0, 1], 0.8),
        ([5, 1, 1], 0.8),
        ([20, 0, 1], 0.9),
        ([20, 1, 1], 0.9),
        ([0, 5, 5], 0.8),
    ] {
        for (noise, least) in [(0.0, 200), (0.005, 198), (0.01, 190)] {
            let is_right = |_: &usize| {
                let mut table = [factor, 1.0, 1.0].map(|f| sample(random, noise, counts, f));
                table[1].candidate = match counts[1] {
                    0 => Vec::from_iter(median(&table[1].history)),
                    _ => table[1].baseline.clone(),
                };
                let judged = compare(&table);
                judged[0].shift == Shift::Down && judged[1].shift == Shift::Unchanged
            };
            let right = (0..200).filter(is_right).count();
            assert!(right >= least, "{counts:?} {noise}: {right}");
        }
    }
}

#[test]
fn a_patch_equal_to_a_base_that_is_off_a_short_history_is_unchanged() {
    for (length, base) in (5..=7).flat_map(|length| [(length, 70.0), (length, 130.0)]) {
        let history = [&QUIET[..length], &[base]].concat();
        let judged = &compare(&[against_mainline(&history, base)])[0];
        assert_eq!(
            (judged.shift, judged.baseline),
            (Shift::Unchanged, Some(base))
        );
    }
}

#[test]
fn a_few_percent_between_two_builds_is_not_slower_however_close_their_repeats() {
    let sample = sample(&mut StdRng::seed_from_u64(2), 0.005, [0, 10, 10], 0.96);
    assert_ne!(compare(&[sample])[0].shift, Shift::Down);
}

#[test]
fn noisy_repeats_without_a_history_show_only_a_large_drop() {
    let shift = |factor| {
        compare(&[sample(
            &mut StdRng::seed_from_u64(2),
            0.03,
            [0, 10, 10],
            factor,
        )])[0]
            .shift
    };
    assert_eq!(shift(0.83), Shift::Inconclusive(Doubt::Noisy));
    assert_eq!(shift(0.5), Shift::Down);
}

#[test]
fn the_spikes_of_other_metrics_cast_doubt_except_on_a_steady_count() {
    let spiky = against_mainline(&[&QUIET[..3], &[75.0], &QUIET[3..]].concat(), 100.0);
    let verdicts = |spiky_metrics: usize| {
        let mut table = vec![
            against_mainline(&QUIET, 80.0),
            against_mainline(&[9.0; 7], 8.0),
        ];
        table.extend(vec![spiky.clone(); spiky_metrics]);
        let judged = compare(&table);
        [judged[0].shift, judged[1].shift]
    };
    assert_eq!(verdicts(1), [Shift::Down; 2]);
    assert_eq!(
        verdicts(2),
        [Shift::Inconclusive(Doubt::Spike), Shift::Down]
    );
}

#[test]
fn a_threshold_is_the_smallest_change_that_matters() {
    let random = &mut StdRng::seed_from_u64(3);
    for counts in [[20, 0, 1], [20, 1, 1], [0, 5, 5]] {
        for noise in [0.0, 0.0001] {
            let table = [1.003, 1.0, 1.003, 0.85, 1.003].map(|f| sample(random, noise, counts, f));
            let judged =
                compare_with_thresholds(&table, &[Some(0.001), Some(0.001), None, Some(0.2)]);
            assert_eq!(judged[0].shift, Shift::Up);
            assert!(judged[1..].iter().all(|j| j.shift == Shift::Unchanged));
        }
    }
    let verdict = |history: &[f64], candidate, threshold| {
        compare_with_thresholds(&[against_mainline(history, candidate)], &[Some(threshold)])[0]
            .shift
    };
    assert_eq!(
        verdict(&QUIET, 100.0, 0.005),
        Shift::Inconclusive(Doubt::Noisy)
    );
    assert_eq!(verdict(&QUIET, 97.0, 0.05), Shift::Unchanged);
    let may_reach_it = verdict(&QUIET, 95.3, 0.05);
    assert_eq!(may_reach_it, Shift::Inconclusive(Doubt::Noisy));
    assert_eq!(verdict(&[100.0; 6], 100.0, 0.0), Shift::Unchanged);
    assert_eq!(verdict(&[100.0; 6], 95.0, 0.05), Shift::Down);
    let stepped = [[1000.0; 6], [1005.0; 6]].concat();
    assert_eq!(verdict(&stepped, 1005.0, 0.001), Shift::Unchanged);
    assert_eq!(verdict(&stepped, 1007.0, 0.001), Shift::Up);
}

#[test]
fn the_interval_holds_the_true_change() {
    let random = &mut StdRng::seed_from_u64(4);
    for counts in [[6, 0, 1], [30, 0, 1], [30, 1, 1], [0, 5, 5]] {
        let holds = |_: &usize| {
            let (low, high) = compare(&[sample(random, 0.02, counts, 0.7)])[0]
                .interval
                .unwrap();
            assert!(high - low < 0.3);
            (low..=high).contains(&-0.3)
        };
        let held = (0..400).filter(holds).count();
        assert!(held >= 372, "{counts:?}: {held}");
    }
}

#[test]
fn the_interval_is_in_fractions_of_the_baseline_if_there_is_one() {
    let interval =
        |history: &[f64], value| compare(&[against_mainline(history, value)])[0].interval;
    assert_eq!(interval(&[4.0], 5.0), None);
    assert_eq!(interval(&[0.0; 6], 5.0), None);
    let (low, high) = interval(&[&[-40.0; 9][..], &[-4.0; 6]].concat(), -5.0).unwrap();
    assert!((low + 0.25).abs() < 1e-9 && (high + 0.25).abs() < 1e-9);
}
