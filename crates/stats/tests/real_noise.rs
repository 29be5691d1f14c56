//! What detection and comparison promise on the noise of cloud machines.

#[allow(dead_code, reason = "the benchmark uses the rest")]
#[path = "../benches/detection/real.rs"]
mod real;
#[path = "../../../tests/e2e/skip.rs"]
mod skip;

use perflane_stats::changes;
use real::{Part, Setting, Windows};

fn series(file: &str) -> Option<Vec<Vec<f64>>> {
    Some(real::read(&skip::corpus("noise")?, file, Part::All).unwrap())
}

fn steps(windows: &[Vec<f64>]) -> Vec<Vec<usize>> {
    let steps = |window: &Vec<f64>| changes(window).iter().map(|change| change.index).collect();
    windows.iter().map(steps).collect()
}

#[test]
fn fresh_machines_raise_few_alarms_and_hide_few_drops() {
    let Some(series) = series("fresh-vm") else {
        return;
    };
    let windows = Windows::of(&series, 1);
    let alarms = real::alarms(&steps(&windows.unchanged));
    let shuffled = real::alarms(&steps(&windows.shuffled));
    let recall = real::recall(&steps(&windows.dropped));
    assert!(
        alarms <= 3.5 && shuffled <= 0.2 && recall >= 0.8,
        "{alarms} {shuffled} {recall}"
    );
}

#[test]
fn unchanged_builds_are_seldom_slower() {
    for series in real::FILES.into_iter().filter_map(series) {
        for (history, runs) in [(6, (1, 0)), (10, (1, 1)), (0, (5, 5))] {
            let setting = Setting { history, runs };
            let alarms = setting.false_alarms(&series, false, 200);
            assert!(alarms <= 0.05, "{setting:?} {alarms}");
        }
    }
}
