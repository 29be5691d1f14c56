//! Groups quick tests into batches, so that they share the start of a process.

use std::time::Duration;

use crate::history::{BLIND_GUESS, mean_known, seconds};

/// A batch with less work than this would spend much of its time starting.
const WORTH_A_PROCESS: f64 = 1.0;

/// Without history, a guess of the total may be far too high, and each batch too many costs a
/// process start. So a test is taken to be a quick one, which is what batches are for.
const QUICK_TEST: f64 = BLIND_GUESS / 20.0;

/// Divides tests into runs of neighbours of about `target` each, and returns their indexes.
///
/// The number of batches is a multiple of `workers` where the work allows, so that all end
/// together. A test longer than a batch's share runs alone.
pub fn batch(estimates: &[Option<Duration>], target: Duration, workers: usize) -> Vec<Vec<usize>> {
    let guess = mean_known(estimates.iter().copied()).unwrap_or(QUICK_TEST);
    let costs: Vec<f64> = estimates
        .iter()
        .map(|known| known.map_or(guess, seconds))
        .collect();
    let total: f64 = costs.iter().sum();
    let workers = workers.max(1) as f64;
    let rounds = (total / seconds(target) / workers).ceil();
    let mut count = rounds * workers;
    if estimates.iter().all(Option::is_some) {
        count = count.min((total / WORTH_A_PROCESS.min(seconds(target))).ceil());
    }
    let (mut batches, rest) = set_long_tests_apart(&costs, count as usize);
    let left = (count as usize).saturating_sub(batches.len());
    batches.extend(even_runs(&costs, &rest, left.max(1)));
    batches.sort_unstable();
    batches
}

/// Returns a batch for each test that fills one, and the other tests in their order.
fn set_long_tests_apart(costs: &[f64], count: usize) -> (Vec<Vec<usize>>, Vec<usize>) {
    let mut longest_first: Vec<usize> = (0..costs.len()).collect();
    longest_first.sort_by(|&a, &b| costs[b].total_cmp(&costs[a]));
    let mut work: f64 = costs.iter().sum();
    let mut alone = Vec::new();
    for &test in &longest_first {
        let left = count.saturating_sub(alone.len());
        if left <= 1 || costs[test] < work / left as f64 {
            break;
        }
        work -= costs[test];
        alone.push(vec![test]);
    }
    let mut rest = longest_first.split_off(alone.len());
    rest.sort_unstable();
    (alone, rest)
}

fn even_runs(costs: &[f64], tests: &[usize], count: usize) -> Vec<Vec<usize>> {
    let share = tests.iter().map(|&test| costs[test]).sum::<f64>() / count as f64;
    let mut runs = vec![Vec::new(); count.min(tests.len())];
    let last = runs.len().saturating_sub(1);
    let mut before = 0.0;
    for &test in tests {
        let middle = before + costs[test] / 2.0;
        runs[((middle / share) as usize).min(last)].push(test);
        before += costs[test];
    }
    runs.retain(|run| !run.is_empty());
    runs
}
