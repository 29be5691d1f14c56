//! Runs a unit of a DSI task on the worker's hosts.

use perflane_dsi::{self as dsi, Blame, Error, ErrorKind, Result};
use perflane_fleet::records::{FailedCheck, TestDetail, TestResult, TestStatus, UnitResult};

use super::work_dir::WorkDir;
use super::{StageRunner, status_for};
use crate::runner::Assignment;

/// All of it is in the archive's `report.json`.
const MOST_EVIDENCE_BYTES: usize = 4_096;

impl StageRunner {
    pub(super) async fn run_dsi_task(
        &mut self,
        unit: &Assignment<'_>,
        result: &mut UnitResult,
    ) -> Result<()> {
        let dir = WorkDir::lay_out(self, unit, result).await?;
        let context = self.context(unit, &dir.path);
        let cluster = &mut self.hosts()?.cluster;
        let outcome = cluster.run_task(&context, &dir.path, &dir.options).await;
        result.timed_out = outcome.error.as_ref().map(Error::kind) == Some(ErrorKind::TaskTimeout);
        result.archive = Some(self.keep_archive(unit, &dir.path).await?);
        for (index, row) in result.tests.iter_mut().enumerate() {
            let test = outcome.tests.iter().find(|test| test.id == row.name);
            *row = judge(&row.name, test, outcome.error.as_ref());
            let detail = test.map(|t| TestDetail::new(t.details.clone(), t.warnings.clone()));
            let mut detail = detail.unwrap_or_default();
            if let Some(test) = test {
                let kept = self.keep_observed(unit, index, &test.observed);
                detail.observed = kept.await?;
                detail.lacked_program = test.lacked_program && self.owns_hosts(unit);
            }
            self.details.push(detail);
            if let Some(log) = test.and_then(|test| test.log.as_ref()) {
                let (name, file) = (index.to_string(), dir.path.join(log));
                row.log = self.keep_log(unit, &name, &file).await?;
            }
        }
        let checks = outcome.failed_checks.iter();
        result.failed_checks = checks.map(|c| failed(&c.name, &c.evidence)).collect();
        let Some(error) = outcome.error else {
            return Ok(());
        };
        let is_green = result.tests.iter().all(|test| test.status.is_green());
        let may_be_excused = error.blame() == Blame::Test && !unit.detail.quarantine.is_empty();
        match error.blame() {
            Blame::Infrastructure => return Err(error),
            Blame::Cancelled if is_green => return Err(error),
            // A hook can fail after the last test has passed, or beside failures that a quarantine
            // excuses. That must not end green.
            _ if is_green || may_be_excused => result
                .failed_checks
                .push(failed("stages", &error.to_string())),
            _ => {}
        }
        Ok(())
    }
}

fn judge(name: &str, test: Option<&dsi::TestResult>, error: Option<&Error>) -> TestResult {
    let status = test.map(|test| match test.status {
        dsi::TestStatus::Passed => TestStatus::Passed,
        dsi::TestStatus::Failed => TestStatus::Failed,
        dsi::TestStatus::Skipped => TestStatus::Skipped,
        dsi::TestStatus::Cancelled => TestStatus::Cancelled,
    });
    match (test.zip(status), error) {
        // A test that an error kept from starting shares that error's fate.
        (None | Some((_, TestStatus::Skipped)), Some(error)) => TestResult {
            message: Some(error.to_string()),
            ..TestResult::new(name, status_for(error.blame()))
        },
        (Some((test, status)), _) => TestResult {
            duration: status.ran().then_some(test.duration),
            metrics: test.metrics.clone(),
            message: test.message.clone(),
            ..TestResult::new(name, status)
        },
        (None, None) => TestResult {
            message: Some("the task no longer has a `run` entry with this id".into()),
            ..TestResult::new(name, TestStatus::Error)
        },
    }
}

pub(super) fn failed(name: &str, evidence: &str) -> FailedCheck {
    FailedCheck {
        name: name.to_owned(),
        evidence: evidence[..evidence.floor_char_boundary(MOST_EVIDENCE_BYTES)].to_owned(),
    }
}
