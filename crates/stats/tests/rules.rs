//! What detection and comparison promise.

#[path = "../../../tests/e2e/skip.rs"]
mod skip;
#[path = "../benches/detection/synthetic.rs"]
mod synthetic;

use perflane_stats::{Doubt, Sample, Shift, changes, compare};
use synthetic::Trials;

fn steps(values: &[f64]) -> Vec<usize> {
    changes(values).iter().map(|change| change.index).collect()
}

/// `count` values within 1% of `level`.
fn about(level: f64, count: usize) -> Vec<f64> {
    let wobble = [0.0, 0.008, -0.006, 0.003, -0.009, 0.005, -0.002].into_iter();
    let value = |wobble| level * (1.0 + wobble);
    wobble.cycle().take(count).map(value).collect()
}

fn against_mainline(history: Vec<f64>, candidate: &[f64]) -> Shift {
    let (candidate, baseline) = (candidate.to_vec(), Vec::new());
    compare(&[Sample {
        candidate,
        baseline,
        history,
    }])[0]
        .shift
}

#[test]
fn planted_steps_are_found_and_flat_series_are_left_alone() {
    for outliers in [false, true] {
        let series = synthetic::series(7, outliers);
        let found: Vec<_> = series.iter().map(|series| steps(&series.values)).collect();
        let (f1, alarms) = synthetic::score(&series, &found);
        assert!(f1 >= 0.95 && alarms <= 0.3, "{f1} {alarms}");
    }
}

#[test]
fn one_or_two_wild_values_are_no_change_wherever_they_are() {
    for (start, length) in (0..29).flat_map(|start| [(start, 1), (start, 2)]) {
        let mut values = about(100.0, 30);
        values[start..start + length].fill(1e6);
        assert_eq!(steps(&values), [0; 0], "{start} {length}");
    }
}

#[test]
fn a_step_shows_after_three_points_at_any_magnitude_or_sign() {
    for (old, new) in [(100.0, 90.0), (-5.0, -6.0), (0.0, 4.0), (1e-300, 1e300)] {
        let mut values = vec![old; 10];
        values.extend([new; 3]);
        let found = changes(&values);
        assert_eq!(steps(&values), [10]);
        assert_eq!((found[0].before, found[0].after), (old, new));
    }
    assert_eq!(steps(&[1.0, 1.0, 1.0, 2.0, 2.0, 2.0]), [3]);
}

#[test]
fn gaps_keep_their_places_and_short_series_have_no_steps() {
    let values = [about(100.0, 8), vec![f64::NAN; 2], about(80.0, 8)].concat();
    assert_eq!(steps(&values), [10]);
    for length in 0..6 {
        assert_eq!(steps(&values[5..5 + length]), [0; 0]);
    }
}

#[test]
fn a_point_that_fits_neither_level_widens_the_range() {
    let found = changes(&[about(100.0, 10), vec![300.0], about(80.0, 10)].concat());
    assert_eq!((found[0].earliest, found[0].latest), (10, 11));
}

#[test]
fn real_steps_are_marked_and_real_spikes_are_not() {
    let Some(corpus) = skip::corpus("series") else {
        return;
    };
    let steps_of = |name: &str| {
        let file = corpus.join(format!("{name}.json"));
        let series: serde_json::Value =
            serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        steps(&serde_json::from_value::<Vec<f64>>(series["values"].clone()).unwrap())
    };
    assert_eq!(steps_of("mongodb_real"), [0; 0]);
    assert_eq!(steps_of("dsi_insert_capped_indexes_t8"), [4]);
    assert_eq!(steps_of("otava_tigerbeetle")[..2], [15, 61]);
}

#[test]
fn unchanged_builds_of_fifty_metrics_are_seldom_slower_and_a_real_drop_is() {
    for (history, runs) in [(20, (1, 0)), (20, (1, 1)), (0, (5, 5))] {
        let (count, outliers, drop) = (200, false, 0.0);
        let trials = Trials {
            count,
            history,
            runs,
            outliers,
            drop,
        };
        assert!(trials.slower() <= 0.05, "{history} {runs:?}");
        let (count, drop) = (20, 0.25);
        assert!(
            Trials {
                count,
                drop,
                ..trials
            }
            .slower()
                >= 0.9
        );
    }
}

#[test]
fn where_spikes_are_common_one_run_is_not_enough_to_be_slower() {
    let (count, history, runs, outliers, drop) = (100, 50, (1, 0), true, 0.0);
    let trials = Trials {
        count,
        history,
        runs,
        outliers,
        drop,
    };
    assert!(trials.slower() <= 0.05);
}

#[test]
fn what_cannot_be_judged_is_inconclusive_with_its_reason() {
    let doubt = Shift::Inconclusive;
    assert_eq!(against_mainline(vec![], &[1.0]), doubt(Doubt::Missing));
    assert_eq!(
        against_mainline(vec![9.0], &[1.0]),
        doubt(Doubt::NoiseUnknown)
    );
    let wild = [70.0, 100.0, 130.0].repeat(5);
    assert_eq!(against_mainline(wild, &[100.0]), doubt(Doubt::Noisy));
    let spiky = [about(100.0, 15), vec![80.0], about(100.0, 15)].concat();
    assert_eq!(
        against_mainline(spiky.clone(), &[80.0]),
        doubt(Doubt::Spike)
    );
    assert_eq!(against_mainline(spiky, &[80.0; 3]), Shift::Down);
}

#[test]
fn a_patch_is_not_blamed_for_what_its_base_did() {
    for since in [1, 2, 8] {
        let history = [about(100.0, 30), about(80.0, since)].concat();
        assert_eq!(against_mainline(history, &[80.2]), Shift::Unchanged);
    }
    assert_eq!(against_mainline(vec![5.0; 9], &[5.0]), Shift::Unchanged);
    assert_eq!(against_mainline(vec![5.0; 9], &[5.5]), Shift::Up);
}
