//! What the runs so far say about each revision: its values, and whether it can be run.

use std::collections::BTreeMap;
use std::ops::Range;

use super::axis::Axis;
use super::{DEFAULT_THRESHOLD, Outcome, Run, Search};

/// The failures in a row after which a revision is given up.
const TRIES: usize = 2;
/// The same once any revision has both failed and given a value.
const FLAKY_TRIES: usize = 4;
/// Each revision in a row that gave no value multiplies the chance of one among them by this.
const USABLE_AMID_UNUSABLE: f64 = 0.25;
/// A stretch too long to be tried in full is given up after this many of its revisions.
const PROBES: usize = 24;

#[derive(Default)]
struct Tried {
    values: Vec<f64>,
    has_failed: bool,
    failures_in_a_row: usize,
    is_unbuildable: bool,
}

/// A revision that has at least one value.
pub(super) struct Measured {
    pub(super) revision: usize,
    pub(super) values: Vec<f64>,
    pub(super) scores: Vec<f64>,
}

pub(super) struct Record<'a> {
    pub(super) search: &'a Search,
    /// Oldest first.
    pub(super) measured: Vec<Measured>,
    pub(super) running: Vec<usize>,
    pub(super) runs_left: usize,
    pub(super) axis: Axis,
    /// The search's threshold as a difference of scores.
    pub(super) threshold: f64,
    tried: BTreeMap<usize, Tried>,
    tries: usize,
}

impl<'a> Record<'a> {
    pub(super) fn new(search: &'a Search, finished: &[Run], running: &[usize]) -> Self {
        let exists = |revision: &usize| *revision < search.revisions;
        let running: Vec<_> = running.iter().copied().filter(exists).collect();
        let mut used = running.len();
        let mut tried = BTreeMap::<usize, Tried>::new();
        for run in finished.iter().filter(|run| exists(&run.revision)) {
            used += 1;
            let one = tried.entry(run.revision).or_default();
            match run.outcome {
                Outcome::Value(value) if value.is_finite() => {
                    one.values.push(value);
                    one.failures_in_a_row = 0;
                }
                Outcome::Value(_) | Outcome::Failed => {
                    one.has_failed = true;
                    one.failures_in_a_row += 1;
                }
                Outcome::Unbuildable => one.is_unbuildable = true,
            }
        }
        let values: Vec<_> = tried.values().flat_map(|t| &t.values).copied().collect();
        let axis = Axis::of(&values, search.higher_is_better);
        let with_values = || tried.iter().filter(|(_, one)| !one.values.is_empty());
        let measured = with_values().map(|(revision, one)| Measured {
            revision: *revision,
            values: one.values.clone(),
            scores: axis.scores(&one.values),
        });
        let is_flaky = with_values().any(|(_, one)| one.has_failed);
        let threshold = Some(search.threshold).filter(|threshold| *threshold >= 0.0);
        Self {
            search,
            measured: measured.collect(),
            running,
            runs_left: search.budget.saturating_sub(used),
            axis,
            threshold: threshold.unwrap_or(DEFAULT_THRESHOLD).ln_1p(),
            tries: if is_flaky { FLAKY_TRIES } else { TRIES },
            tried,
        }
    }

    pub(super) fn can_run(&self, revision: usize) -> bool {
        let is_usable = |one: &Tried| !one.is_unbuildable && one.failures_in_a_row < self.tries;
        self.tried.get(&revision).is_none_or(is_usable)
    }

    /// Whether `revision` may be run besides the `planned` runs. One without a value gets no more
    /// runs at once than it has tries left.
    pub(super) fn may_add(&self, revision: usize, planned: &[usize]) -> bool {
        let failures = self.tried.get(&revision).map_or(0, |t| t.failures_in_a_row);
        let in_flight = planned.iter().filter(|other| **other == revision).count();
        self.can_run(revision)
            && (self.value_count(revision) > 0 || failures + in_flight < self.tries)
    }

    pub(super) fn is_tried(&self, revision: usize) -> bool {
        self.tried.contains_key(&revision)
    }

    pub(super) fn tried_in(&self, revisions: Range<usize>) -> impl Iterator<Item = usize> {
        self.tried.range(revisions).map(|(revision, _)| *revision)
    }

    pub(super) fn value_count(&self, revision: usize) -> usize {
        self.tried.get(&revision).map_or(0, |one| one.values.len())
    }

    /// The revisions between the measured one at index `cut` and the measured one before it.
    pub(super) fn gap(&self, cut: usize) -> Range<usize> {
        self.measured[cut - 1].revision + 1..self.measured[cut].revision
    }

    /// Whether a revision in the gap before `cut` may yet give a value.
    pub(super) fn is_open(&self, cut: usize) -> bool {
        let gap = self.gap(cut);
        let probes = self.tried_in(gap.clone()).count();
        let is_hopeless = probes >= PROBES
            && gap.len() - probes > self.runs_left
            && !self.can_run(gap.start)
            && !self.can_run(gap.end - 1);
        !is_hopeless && gap.into_iter().any(|revision| self.can_run(revision))
    }

    /// The number of revisions that could be a culprit: those after the first measured one, up to
    /// the last.
    pub(super) fn span(&self) -> usize {
        self.measured[self.measured.len() - 1].revision - self.measured[0].revision
    }

    /// Whether any revision has given two different values.
    pub(super) fn has_noise(&self) -> bool {
        let varies = |one: &Measured| one.scores.iter().any(|score| *score != one.scores[0]);
        self.measured.iter().any(varies)
    }

    /// Whether both of the search's own ends have values.
    pub(super) fn is_whole(&self) -> bool {
        self.measured.len() >= 2 && self.span() + 1 == self.search.revisions
    }

    /// The chance that a run of `revision` gives a value. Broken revisions come in stretches, so
    /// the chance falls towards a neighbour that gave none.
    pub(super) fn usable_chance(&self, revision: usize) -> f64 {
        if self.is_tried(revision) {
            return f64::from(self.can_run(revision));
        }
        let older = self.tried.range(..revision).next_back();
        let (Some(older), Some(newer)) = (older, self.tried.range(revision..).next()) else {
            return 1.0;
        };
        let is_empty = |(_, one): &(&usize, &Tried)| one.values.is_empty();
        let in_a_row = self
            .tried
            .range(..revision)
            .rev()
            .take_while(is_empty)
            .count()
            + self.tried.range(revision..).take_while(is_empty).count();
        let width = (newer.0 - older.0) as f64;
        // Usable revisions are likelier to hide in a wide hole than in a narrow one.
        let amid = USABLE_AMID_UNUSABLE.powi(in_a_row.min(PROBES) as i32)
            * (width / self.search.revisions as f64).sqrt();
        let chance = |one: &Tried| match one.values.is_empty() {
            true => amid,
            false => 1.0,
        };
        let along = (revision - older.0) as f64 / width;
        chance(older.1) * (1.0 - along) + chance(newer.1) * along
    }
}
