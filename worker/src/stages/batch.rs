//! Gives each test of a batch the result that the batch's JUnit report has for it.

use std::time::Duration;

use perflane_dsi::host::Ending;
use perflane_fleet::records::{Log, TestResult, TestStatus, UnitResult};
use perflane_formats::junit::{self, Case, Status};

use super::dsi_task::failed;
use super::keep::shortened;

pub(super) fn judge(
    result: &mut UnitResult,
    tests: &[String],
    ending: Ending,
    report: Result<Vec<Case>, String>,
) {
    let cases = junit::by_test(tests, report.as_deref().unwrap_or_default());
    let unreported = |name: &str| {
        let cause = report
            .as_ref()
            .err()
            .map_or("its batch did not report it", |f| f);
        let (status, message) = match ending {
            Ending::Cancelled => (TestStatus::Cancelled, None),
            Ending::Exited(0) => (TestStatus::Error, Some(cause.to_owned())),
            _ => (TestStatus::Error, Some(format!("{cause}, and {ending}"))),
        };
        TestResult {
            message,
            ..TestResult::new(name, status)
        }
    };
    let judge = |(name, case): (&String, Option<Case>)| match case {
        Some(case) => reported(name, &case),
        None => unreported(name),
    };
    result.tests = tests.iter().zip(cases).map(judge).collect();
    // A runner can fail outside every test, such as while it collects them or shuts down.
    if ending != Ending::Exited(0) && result.tests.iter().all(|test| test.status.is_green()) {
        let evidence = format!("every test of a batch passed, but its `cmd` {ending}");
        result.failed_checks.push(failed("exit", &evidence));
    }
}

fn reported(name: &str, case: &Case) -> TestResult {
    let (status, message) = verdict_of(std::slice::from_ref(case));
    let tail = shortened(format!("{}\n{}", case.output, case.details).trim()).to_owned();
    let log = (!status.is_green() && !tail.is_empty()).then_some(Log { tail, whole: None });
    TestResult {
        duration: case
            .seconds
            .and_then(|s| Duration::try_from_secs_f64(s).ok()),
        message,
        log,
        ..TestResult::new(name, status)
    }
}

/// JUnit's `error` is a test that threw, which is a result like any failure.
pub(super) fn verdict_of(cases: &[Case]) -> (TestStatus, Option<String>) {
    let message = |case: &Case| Some(shortened(&case.message).to_owned()).filter(|m| !m.is_empty());
    let bad = |case: &&Case| matches!(case.status, Status::Failed | Status::Error);
    match (cases.iter().find(bad), cases.first()) {
        (Some(case), _) => (TestStatus::Failed, message(case)),
        (None, None) => (TestStatus::Error, Some("its report holds no test".into())),
        _ if cases.iter().any(|c| c.status == Status::Passed) => (TestStatus::Passed, None),
        (None, Some(case)) => (TestStatus::Skipped, message(case)),
    }
}
