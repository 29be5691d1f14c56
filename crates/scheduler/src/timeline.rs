//! How long the parts of one plan should take, improved as the build runs.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use crate::event::{Cluster, Position};
use crate::history::{BLIND_GUESS, Durations, mean_known, seconds};
use crate::ids::ClusterKey;

/// A test that took no time, perhaps because it was skipped, may take an ordinary time now. So
/// none counts for less than this part of the mean, and a tail of many is never taken for empty.
const DOUBT: f64 = 0.05;

/// A cluster of a plan, and the seconds that it takes to set up.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub cluster: ClusterKey,
    pub hosts: u32,
    /// On a worker that has no such cluster.
    pub cold: f64,
    /// On a worker that kept one. Taken to be free until it has been tried.
    pub warm: f64,
    cold_samples: Durations,
    warm_samples: Durations,
}

impl Setup {
    pub(crate) fn record(&mut self, took: Duration, warm: bool) {
        let (samples, estimate) = match warm {
            true => (&mut self.warm_samples, &mut self.warm),
            false => (&mut self.cold_samples, &mut self.cold),
        };
        samples.record(took);
        *estimate = samples.estimate().unwrap_or(took).as_secs_f64();
    }
}

/// Totals over the positions before one.
#[derive(Clone, Copy, Debug, Default)]
struct Before {
    known_seconds: f64,
    unknown_units: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Timeline {
    /// One entry more than there are positions, so that any range costs one subtraction.
    before: Vec<Before>,
    group_at: Vec<u32>,
    pub setups: Vec<Setup>,
    /// The mean of the units with history, if any has.
    prior: Option<f64>,
    /// The positions without history that have run, and their total.
    learned: (BTreeSet<u32>, f64),
    /// The seconds assumed of a unit without history.
    guess: f64,
}

impl Timeline {
    pub(crate) fn new(positions: &[Position], groups: Vec<Cluster>) -> Self {
        let prior = mean_known(positions.iter().map(|position| position.estimate));
        let mean = prior.unwrap_or(BLIND_GUESS);
        let mut sum = Before::default();
        let mut before = vec![sum];
        before.extend(positions.iter().map(|position| {
            match position.estimate {
                Some(estimate) => sum.known_seconds += seconds(estimate).max(mean * DOUBT),
                None => sum.unknown_units += 1,
            }
            sum
        }));
        let setups = groups.into_iter().map(|group| Setup {
            cluster: group.cluster,
            hosts: group.hosts,
            cold: group.setup.unwrap_or_default().as_secs_f64(),
            warm: 0.0,
            cold_samples: Durations::default(),
            warm_samples: Durations::default(),
        });

        Self {
            before,
            group_at: positions.iter().map(|position| position.group).collect(),
            setups: setups.collect(),
            prior,
            learned: Default::default(),
            guess: mean,
        }
    }

    pub(crate) fn len(&self) -> u32 {
        self.group_at.len() as u32
    }

    pub(crate) fn group_at(&self, position: u32) -> Option<usize> {
        let group = *self.group_at.get(position as usize)? as usize;
        (group < self.setups.len()).then_some(group)
    }

    /// The seconds that these positions should take.
    pub(crate) fn work(&self, range: Range<u32>) -> f64 {
        let (from, to) = (
            self.before[range.start as usize],
            self.before[range.end as usize],
        );
        to.known_seconds - from.known_seconds
            + f64::from(to.unknown_units - from.unknown_units) * self.guess
    }

    /// How many of these positions have no history.
    pub(crate) fn unknown(&self, range: Range<u32>) -> u32 {
        self.before[range.end as usize].unknown_units
            - self.before[range.start as usize].unknown_units
    }

    /// Whether no unit has history and none has run.
    pub(crate) fn is_blind(&self) -> bool {
        self.prior.is_none() && self.learned.0.is_empty()
    }

    /// New tests tend to resemble each other more than they resemble the old ones.
    pub(crate) fn ran(&mut self, position: u32, took: Duration) {
        let unknown = position < self.len() && self.unknown(position..position + 1) == 1;
        if unknown && self.learned.0.insert(position) {
            self.learned.1 += seconds(took);
            let count = self.learned.0.len() + usize::from(self.prior.is_some());
            self.guess = (self.learned.1 + self.prior.unwrap_or(0.0)) / count as f64;
        }
    }
}
