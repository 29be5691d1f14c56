//! Which steps are found, and where they are put.

use perflane_stats::{DetectedChange, changes, changes_of_at_least};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

fn indexes(found: &[DetectedChange]) -> Vec<usize> {
    found.iter().map(|change| change.index).collect()
}

fn ranges(values: &[f64]) -> Vec<(usize, usize, usize)> {
    let range = |change: &DetectedChange| (change.earliest, change.index, change.latest);
    changes(values).iter().map(range).collect()
}

/// Each level for its number of points, with normal noise.
fn levels(seed: u64, noise: f64, levels: &[(f64, usize)]) -> Vec<f64> {
    let random = &mut StdRng::seed_from_u64(seed);
    let exact = levels
        .iter()
        .flat_map(|(level, count)| vec![*level; *count]);
    let measured = |level: f64| level * (1.0 + noise * random.sample::<f64, _>(StandardNormal));
    exact.map(measured).collect()
}

/// 200 points that leave their level for one 35% lower, or come back, with the chance `flip`.
fn flipping(seed: u64, flip: f64) -> Vec<f64> {
    let (random, mut is_low) = (&mut StdRng::seed_from_u64(!seed), false);
    let flipped = |value: f64| {
        is_low ^= random.random_bool(flip);
        value * if is_low { 0.65 } else { 1.0 }
    };
    let values = levels(seed, 0.015, &[(100.0, 200)]);
    values.into_iter().map(flipped).collect()
}

#[test]
fn a_point_much_nearer_the_new_level_is_its_first() {
    for first in [164.0, 155.0, 145.0, 135.0] {
        let mut values = levels(1, 0.002, &[(200.0, 9), (150.0, 9)]);
        values[8] = first;
        let expected = if first > 163.0 { (8, 9, 9) } else { (8, 8, 8) };
        assert_eq!(ranges(&values), [expected], "{first}");
    }
}

#[test]
fn a_step_that_dwarfs_wide_noise_shows_in_a_short_series() {
    let values = [310.0, 620.0, 270.0, 540.0, 41.0, 47.0, 38.0];
    assert_eq!(indexes(&changes(&values)), [4]);
    let values = [12.0, 17.0, 10.0, 150.0, 95.0, 180.0];
    assert_eq!(indexes(&changes(&values)), [3]);
}

#[test]
fn a_change_may_be_in_any_gap_just_before_it() {
    let mut values = levels(2, 0.005, &[(100.0, 10), (80.0, 8)]);
    values[3] = f64::NAN;
    values[8..11].copy_from_slice(&[f64::NAN, f64::INFINITY, f64::NAN]);
    values[12] = f64::NAN;
    assert_eq!(ranges(&values), [(8, 11, 11)]);
}

#[test]
fn the_smallest_step_can_be_lowered_or_raised() {
    for noise in [0.0, 0.0001] {
        let values = levels(3, noise, &[(5e9, 12), (5.015e9, 3)]);
        assert_eq!(changes(&values), []);
        assert_eq!(changes_of_at_least(&values, 0.004), []);
        for smallest in [0.003 - noise, 0.001, 0.0, -1.0, f64::NAN] {
            assert_eq!(indexes(&changes_of_at_least(&values, smallest)), [12]);
        }
    }
    let one_more = levels(0, 0.0, &[(5e9, 5), (5e9 + 1.0, 5)]);
    assert_eq!(indexes(&changes_of_at_least(&one_more, 0.0)), [5]);
    assert_eq!(changes_of_at_least(&[7.0; 50], 0.0), []);
    let values = levels(4, 0.005, &[(100.0, 30), (94.0, 30), (70.0, 30)]);
    assert_eq!(indexes(&changes_of_at_least(&values, 0.1)), [60]);
}

#[test]
fn clear_steps_need_three_points_however_many_there_are() {
    let shapes: [&[(f64, usize)]; 4] = [
        &[(100.0, 3), (90.0, 3)],
        &[(100.0, 3), (90.0, 3), (80.0, 3), (70.0, 3)],
        &[(100.0, 3), (90.0, 3), (100.0, 3), (90.0, 3), (100.0, 3)],
        &[(100.0, 400), (90.0, 3), (100.0, 400)],
    ];
    for shape in shapes {
        let ends = (1..shape.len()).map(|count| shape[..count].iter().map(|l| l.1).sum());
        let expected: Vec<usize> = ends.collect();
        for (noise, least) in [(0.0, 40), (0.005, 40), (0.01, 36)] {
            let is_found = |seed: &u64| indexes(&changes(&levels(*seed, noise, shape))) == expected;
            let found = (0..40).filter(is_found).count();
            assert!(found >= least, "{shape:?} {noise}: {found}");
        }
    }
}

#[test]
fn a_small_dip_does_not_move_a_large_step() {
    let wobble = [99.0, 100.0, 101.0, 100.0].repeat(5);
    let mut found = changes(&[&wobble[..], &[97.0; 3], &[100.0; 2], &[60.0; 6]].concat());
    found.retain(|change| change.after < 0.7 * change.before);
    assert_eq!(indexes(&found), [25]);
}

#[test]
fn flips_between_two_levels_are_seldom_changes_but_a_drop_of_both_is() {
    for flip in [0.5, 0.15] {
        let (mut alarms, mut found) = (0, 0);
        for mut values in (0..20).map(|seed| flipping(seed, flip)) {
            alarms += changes(&values).len();
            values[100..].iter_mut().for_each(|value| *value *= 0.9);
            let is_it = |change: &DetectedChange| {
                change.index.abs_diff(100) <= 2 && (change.after / change.before - 0.9).abs() < 0.03
            };
            found += usize::from(changes(&values).iter().any(is_it));
        }
        assert!(alarms <= 2 && found >= 17, "{flip}: {alarms} {found}");
    }
}

#[test]
fn a_level_that_was_only_ever_a_spike_is_a_change_once_it_stays() {
    let mut values = levels(5, 0.01, &[(100.0, 100), (80.0, 8)]);
    for spike in [20, 45, 70] {
        values[spike] = 80.0;
    }
    assert_eq!(indexes(&changes(&values)), [100]);
}

#[test]
fn steady_drift_is_reported_as_occasional_steps() {
    for noise in [0.0, 0.01] {
        let drift: Vec<_> = (0..200).map(|i| (100.0 - 0.15 * f64::from(i), 1)).collect();
        let found = changes(&levels(7, noise, &drift));
        assert!((3..=15).contains(&found.len()), "{found:?}");
        assert!(found.iter().all(|change| change.after < change.before));
    }
}

#[test]
fn a_sharp_step_shows_after_three_points_in_a_series_that_wanders() {
    let wave = |i| (100.0 + 4.0 * (f64::from(i) / 5.0).sin(), 1);
    let mut values = levels(8, 0.005, &(0..103).map(wave).collect::<Vec<_>>());
    values[100..].iter_mut().for_each(|value| *value *= 0.9);
    assert_eq!(indexes(&changes(&values)).last(), Some(&100));
}

#[test]
fn any_values_give_ordered_changes_within_the_series() {
    let random = &mut StdRng::seed_from_u64(6);
    let odd = [0.0, -1.0, 1.0, 1.01, 2.0, 1e300, -1e300, 1e-300, f64::NAN];
    for _ in 0..2_000 {
        let mut values = Vec::new();
        for _ in 0..random.random_range(0..25) {
            let value = odd[random.random_range(0..odd.len())];
            values.extend(vec![value; random.random_range(1..8)]);
        }
        let found = changes_of_at_least(&values, [0.0, 0.02][values.len() % 2]);
        assert!(found.is_sorted_by(|a, b| a.index < b.index), "{values:?}");
        for change in found {
            assert!(
                [
                    change.earliest,
                    change.index,
                    change.latest,
                    values.len() - 1
                ]
                .is_sorted()
            );
            assert!(
                change.before.is_finite() && change.after.is_finite(),
                "{values:?}"
            );
        }
    }
}
