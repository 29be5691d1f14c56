//! Makes one result of the samples of a paired unit.

use std::time::Duration;

use perflane_fleet::records::{Observation, PairedMetric, PairedTest, Pairing, Side, TestDetail};
use perflane_formats::metric::{Measured, MetricDetail, with_details};
use perflane_formats::perf::Metric;

use super::Attempt;
use crate::runner::Turn;

/// Each list has an item for each of the unit's tests.
pub(super) struct Samples {
    tests: Vec<PairedTest>,
    /// Of this attempt's samples, on both sides.
    durations: Vec<Option<Duration>>,
    warnings: Vec<Vec<String>>,
    /// Of the base and of the patch.
    observed: Vec<[Observation; 2]>,
    /// The first sample of the pair in progress.
    waiting: Option<Vec<Vec<Measured>>>,
    last_patch: Option<Attempt>,
}

impl Samples {
    pub(super) fn new(saved: Option<Vec<PairedTest>>, count: usize) -> Self {
        Self {
            tests: saved.unwrap_or_else(|| vec![PairedTest::default(); count]),
            durations: vec![None; count],
            warnings: vec![Vec::new(); count],
            observed: vec![Default::default(); count],
            waiting: None,
            last_patch: None,
        }
    }

    pub(super) fn tests(&self) -> &[PairedTest] {
        &self.tests
    }

    pub(super) fn pairs(&self) -> usize {
        self.tests.first().map_or(0, |test| test.pairs)
    }

    pub(super) fn want_another_pair(&self, pairing: &Pairing) -> bool {
        let wants = |test: &PairedTest| test.decide(pairing).wants_another_pair;
        self.tests.iter().any(wants)
    }

    /// Takes a sound sample. Every second one completes a pair.
    pub(super) fn add(&mut self, side: Side, sample: Attempt) {
        self.note(side, &sample);
        let measured = measured(&sample);
        match self.waiting.take() {
            None => self.waiting = Some(measured),
            Some(first) => {
                for (test, (first, second)) in
                    self.tests.iter_mut().zip(first.iter().zip(&measured))
                {
                    match side {
                        Side::Patch => test.add(first, second),
                        _ => test.add(second, first),
                    }
                }
            }
        }
        if side == Side::Patch {
            self.last_patch = Some(sample);
        }
    }

    fn note(&mut self, side: Side, sample: &Attempt) {
        for (total, test) in self.durations.iter_mut().zip(&sample.outcome.result.tests) {
            *total = total
                .iter()
                .chain(&test.duration)
                .copied()
                .reduce(|a, b| a + b);
        }
        for (known, detail) in self.warnings.iter_mut().zip(&sample.details) {
            for warning in detail.warnings.iter().map(|text| format!("{side}: {text}")) {
                if !known.contains(&warning) {
                    known.push(warning);
                }
            }
        }
        for (known, detail) in self.observed.iter_mut().zip(&sample.details) {
            let known = &mut known[usize::from(side == Side::Patch)];
            let earlier = std::mem::replace(known, detail.observed.clone());
            // A side stays flagged if any of its runs was disturbed.
            for (host, earlier) in known.hosts.iter_mut().zip(earlier.hosts) {
                host.disturbed = host.disturbed.take().or(earlier.disturbed);
            }
        }
    }

    /// After a whole pair. The result has the logs and files of the patch's last sample.
    pub(super) fn end(mut self) -> Attempt {
        let last = self.last_patch.take().expect("a pair has a patch");
        self.sum_up(last)
    }

    /// The result has the logs and files of the sample that failed, and says which that was.
    pub(super) fn end_with_failure(mut self, turn: Turn<'_>, mut sample: Attempt) -> Attempt {
        self.note(turn.side, &sample);
        let result = &mut sample.outcome.result;
        for test in result.tests.iter_mut().filter(|t| !t.status.is_green()) {
            let cause = test.message.take().unwrap_or(test.status.to_string());
            test.message = Some(format!("{turn}: {cause}"));
        }
        for check in &mut result.failed_checks {
            check.evidence = format!("{turn}: {}", check.evidence);
        }
        self.sum_up(sample)
    }

    fn sum_up(self, mut attempt: Attempt) -> Attempt {
        let rows = &mut attempt.outcome.result.tests;
        attempt.details.resize(rows.len(), TestDetail::default());
        for (detail, [base, patch]) in attempt.details.iter_mut().zip(self.observed) {
            (detail.observed_of_base, detail.observed) = (base, patch);
        }
        let gathered = self
            .tests
            .into_iter()
            .zip(self.durations)
            .zip(self.warnings);
        for ((row, detail), ((test, duration), warnings)) in
            rows.iter_mut().zip(&mut attempt.details).zip(gathered)
        {
            (row.metrics, detail.metrics) = test.metrics.iter().filter_map(of_patch).unzip();
            (row.duration, detail.warnings, detail.paired) = (duration, warnings, Some(test));
        }
        attempt
    }
}

fn measured(sample: &Attempt) -> Vec<Vec<Measured>> {
    let tests = sample.outcome.result.tests.iter().enumerate();
    let of_test = tests.map(|(index, test)| {
        let details = sample.details.get(index).into_iter();
        with_details(&test.metrics, details.flat_map(|d| &d.metrics)).collect()
    });
    of_test.collect()
}

/// The median of the patch's values, which are also its samples.
fn of_patch(paired: &PairedMetric) -> Option<(Metric, MetricDetail)> {
    let mut detail = MetricDetail::default();
    detail.samples = paired.patch.iter().flatten().copied().collect();
    (detail.unit, detail.threshold) = (paired.unit.clone(), paired.threshold);
    let metric = Metric {
        name: paired.name.clone(),
        threads: paired.threads,
        value: perflane_stats::median(&detail.samples)?,
        better: paired.better,
    };
    Some((metric, detail))
}
