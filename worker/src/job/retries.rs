//! Runs failed tests again, and excuses the failures of those in quarantine.
//!
//! A test's status, duration and metrics are always those of one run, its last.

use perflane_fleet::records::{
    FailedTry, OtherRun, PlannedUnit, RunNumber, TestDetail, TestStatus, UnitResult,
};

use super::{Attempt, JobContext, JobRun};
use crate::error::Error;
use crate::runner::{Runner, quarantine_of};

impl JobRun<'_> {
    /// None if the unit is left unfinished.
    pub(super) async fn retry(
        &mut self,
        runner: &mut dyn Runner,
        context: &JobContext,
        planned: &PlannedUnit,
        mut attempt: Attempt,
    ) -> Result<Option<Attempt>, Error> {
        let task = &context.inputs.record.tasks[planned.unit.task as usize];
        let is_batch = task.script.as_ref().is_some_and(|s| s.batch.is_some());
        let detail = context.inputs.detail.task(planned.unit.task);
        for retry in 1..=detail.retries {
            let failed = attempt.failed();
            if failed.is_empty() {
                break;
            }
            // The tests of a DSI unit depend on each other, so all of them run again.
            let mut again = planned.clone();
            if is_batch {
                let names = failed.iter().map(|&test| planned.unit.tests[test].clone());
                again.unit.tests = names.collect();
            }
            let mut next = loop {
                let Some(next) = self.attempt(runner, context, &again, retry).await? else {
                    return Ok(None);
                };
                // Handing the job back would lose the failures so far.
                let waited = self.waits_for_quota(runner, context, planned).await;
                if !(waited && self.may_go_on().await?) {
                    break next;
                }
            };
            if !next.has_run() {
                attempt.note_failed_retry(failed[0], next);
                break;
            }
            let runs = match is_batch {
                true => next.runs_of_batch(retry, &failed),
                false => attempt.runs_of_tests(retry - 1),
            };
            let earlier = std::mem::take(&mut attempt.detail(0).other_runs);
            attempt.add_retry(&failed, next, is_batch);
            attempt.detail(0).other_runs = [earlier, runs].concat();
        }
        attempt.excuse(context, planned);
        Ok(Some(attempt))
    }
}

impl Attempt {
    /// The places of the tests that failed.
    fn failed(&self) -> Vec<usize> {
        let tests = self.outcome.result.tests.iter().enumerate();
        let failed = tests.filter(|(_, test)| test.status == TestStatus::Failed);
        failed.map(|(place, _)| place).collect()
    }

    fn detail(&mut self, place: usize) -> &mut TestDetail {
        let count = self.outcome.result.tests.len();
        self.details.resize(count, TestDetail::default());
        &mut self.details[place]
    }

    /// The logs that a retry is about to replace.
    fn runs_of_tests(&self, retry: u32) -> Vec<OtherRun> {
        let tests = self.outcome.result.tests.iter().enumerate();
        Vec::from_iter(tests.map(|(place, test)| {
            let mut run = OtherRun::new(RunNumber::new(retry, 0), vec![place], test.log.clone());
            (run.status, run.message) = (Some(test.status), test.message.clone());
            run
        }))
    }

    /// The logs of a batch's retry, which had the tests at `places` of the unit.
    fn runs_of_batch(&mut self, retry: u32, places: &[usize]) -> Vec<OtherRun> {
        let log = self.outcome.result.log.clone();
        let mut runs = vec![OtherRun::new(
            RunNumber::new(retry, 0),
            places.to_vec(),
            log,
        )];
        for mut part in std::mem::take(&mut self.detail(0).other_runs) {
            part.tests.iter_mut().for_each(|test| *test = places[*test]);
            runs.push(part);
        }
        runs
    }

    /// Adds a test's present failure to its detail.
    fn keep_failure(&mut self, place: usize) {
        let (test, mut failure) = (&self.outcome.result.tests[place], FailedTry::default());
        failure.message = test.message.clone().unwrap_or_default();
        failure.output = test
            .log
            .as_ref()
            .map(|log| log.tail.clone())
            .unwrap_or_default();
        self.detail(place).failures.push(failure);
    }

    fn note_failed_retry(&mut self, place: usize, retry: Self) {
        let mut messages = retry.outcome.result.tests.into_iter();
        let cause = messages.find_map(|test| test.message).unwrap_or_default();
        let warning = format!("it could not be retried: {cause}");
        self.detail(place).warnings.push(warning);
    }

    /// `retry` has the `failed` tests if the unit is a batch, and otherwise all.
    fn add_retry(&mut self, failed: &[usize], mut retry: Self, is_batch: bool) {
        failed.iter().for_each(|&place| self.keep_failure(place));
        let before = &self.outcome.result;
        let (started_at, took) = (before.started_at, before.took + retry.outcome.result.took);
        if is_batch {
            let (result, retried) = (&mut self.outcome.result, retry.outcome.result);
            for (&place, test) in failed.iter().zip(retried.tests) {
                result.tests[place] = test;
            }
            result.failed_checks.extend(retried.failed_checks);
            result.timed_out |= retried.timed_out;
        } else {
            for (place, earlier) in std::mem::take(&mut self.details).into_iter().enumerate() {
                retry.detail(place).failures.splice(..0, earlier.failures);
            }
            // What else went wrong in the first run, such as a core file, is not undone.
            self.drop_checks_of(failed);
            let checks = &mut retry.outcome.result.failed_checks;
            checks.splice(..0, std::mem::take(&mut self.outcome.result.failed_checks));
            *self = retry;
        }
        (self.outcome.result.started_at, self.outcome.result.took) = (started_at, took);
        for (test, detail) in self.outcome.result.tests.iter_mut().zip(&mut self.details) {
            // A test that skips itself the second time has not passed.
            if test.status == TestStatus::Skipped
                && !detail.quarantined
                && let Some(failure) = detail.failures.pop()
            {
                (test.status, test.message) = (TestStatus::Failed, Some(failure.message));
            }
            detail.flaky =
                test.status == TestStatus::Passed && (detail.flaky || !detail.failures.is_empty());
        }
    }

    /// The analysis of a DSI task repeats a test's failure as a check of the same name.
    fn drop_checks_of(&mut self, failed: &[usize]) {
        let UnitResult {
            tests,
            failed_checks,
            ..
        } = &mut self.outcome.result;
        failed_checks.retain(|check| failed.iter().all(|&place| tests[place].name != check.name));
    }

    /// A failed test in quarantine counts as skipped, and its metrics count nowhere.
    pub(super) fn excuse(&mut self, context: &JobContext, planned: &PlannedUnit) {
        let is_quarantined = quarantine_of(context.inputs.detail.task(planned.unit.task));
        let is_dsi = context.inputs.record.tasks[planned.unit.task as usize]
            .script
            .is_none();
        for place in 0..self.outcome.result.tests.len() {
            let test = &self.outcome.result.tests[place];
            if !is_quarantined(&test.name) {
                continue;
            }
            if test.status == TestStatus::Failed {
                self.keep_failure(place);
                self.drop_checks_of(is_dsi.then_some(place).as_slice());
                let test = &mut self.outcome.result.tests[place];
                let cause = test.message.take().map(|cause| format!(": {cause}"));
                test.message = Some(format!("failed in quarantine{}", cause.unwrap_or_default()));
                test.status = TestStatus::Skipped;
            }
            self.detail(place).quarantined = true;
            let (test, detail) = (
                &mut self.outcome.result.tests[place],
                &mut self.details[place],
            );
            if test.status == TestStatus::Skipped && !detail.failures.is_empty() {
                (test.metrics, detail.metrics, detail.paired) = Default::default();
            }
        }
    }
}
