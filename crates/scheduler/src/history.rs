//! How long something took lately.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::micros;

/// The median of three ignores one odd run and believes two.
const KEPT: usize = 3;

/// The recent durations of one test, or of one cluster's set-up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Durations {
    /// Microseconds, oldest first.
    us: Vec<u64>,
}

impl Durations {
    pub fn record(&mut self, took: Duration) {
        self.us.push(micros(took));
        self.us.drain(..self.us.len().saturating_sub(KEPT));
    }

    /// The median; of two samples the shorter, because odd runs are mostly slow ones.
    pub fn estimate(&self) -> Option<Duration> {
        let mut sorted = self.us.clone();
        sorted.sort_unstable();
        let middle = sorted.len().checked_sub(1)? / 2;
        Some(Duration::from_micros(sorted[middle]))
    }
}

/// Seconds assumed of a unit when nothing at all is known about its build.
pub(crate) const BLIND_GUESS: f64 = 1.0;

/// No unit is free, even if its history says 0: its result must at least be stored.
const SHORTEST_UNIT: f64 = 0.001;

pub(crate) fn seconds(estimate: Duration) -> f64 {
    estimate.as_secs_f64().max(SHORTEST_UNIT)
}

/// The mean of the estimates that exist, which stands in for those that do not.
pub(crate) fn mean_known(estimates: impl Iterator<Item = Option<Duration>>) -> Option<f64> {
    let (sum, count) = estimates.flatten().fold((0.0, 0.0), |(sum, count), known| {
        (sum + seconds(known), count + 1.0)
    });
    (count > 0.0).then(|| sum / count)
}
