//! Results in the files that CI systems read.

use std::fs;
use std::path::Path;
use std::time::UNIX_EPOCH;

use perflane_dispatcher::views::TestRow;
use perflane_fleet::records::TestStatus;
use perflane_formats::junit::{Case, Status};
use perflane_formats::metric::Measured;
use perflane_formats::{Error, evergreen, junit};

use super::build::test_name;
use super::comparison;
use super::outputs::Judged;
use crate::failure::{Exit, Failure};

/// Also empties the file, so that an earlier run's results cannot pass for this one's.
pub(super) fn prepare(path: &Path) -> Result<(), Failure> {
    write(path, "")
}

pub(super) fn write(path: &Path, text: &str) -> Result<(), Failure> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = made.and_then(|()| fs::write(path, text));
    Ok(written.map_err(|cause| Error::new(path.display(), cause))?)
}

/// A test, a failed check or the gate.
struct Entry<'a> {
    case: Case,
    started: Option<&'a str>,
    /// The failures of a flaky test.
    failures: Vec<Case>,
}

fn entries(builds: &[Judged]) -> impl Iterator<Item = Entry<'_>> {
    builds.iter().flat_map(|judged| {
        let build = &judged.build;
        let tests = build.tests.iter().map(|test| Entry {
            case: case(test),
            started: test.started_at.as_deref(),
            failures: earlier_failures(test),
        });
        let checks = build.checks.iter().map(|failed| Case {
            suite: failed.of.label(),
            name: format!("check: {}", failed.check.name),
            status: Status::Failed,
            message: "the check failed".to_owned(),
            details: failed.check.evidence.clone(),
            ..Case::default()
        });
        tests.chain(checks.chain(gate_case(judged)).map(|case| Entry {
            case,
            started: build.summary.ended_at.as_deref(),
            failures: Vec::new(),
        }))
    })
}

fn earlier_failures(test: &TestRow) -> Vec<Case> {
    let mut failures: Vec<_> = test
        .failures
        .iter()
        .map(|failure| Case {
            message: failure.message.clone(),
            details: failure.output.clone(),
            ..Case::default()
        })
        .collect();
    // If the runner itself ran the test again, its failures are in the runner's own report.
    failures.resize(
        usize::from(test.flaky) * failures.len().max(1),
        Case::default(),
    );
    failures
}

/// Without it, a page of passed tests would stand beside a failed gate.
fn gate_case(judged: &Judged) -> Option<Case> {
    let ruling = judged.ruling.as_ref()?;
    let mut case = Case {
        suite: "perflane".to_owned(),
        name: "gate".to_owned(),
        status: Status::Passed,
        ..Case::default()
    };
    let table = judged
        .comparison()
        .map(|found| comparison::describe(found, false));
    match ruling.exit {
        Exit::Passed => case.output = table.unwrap_or_default(),
        _ => {
            (case.status, case.message, case.details) = (
                Status::Failed,
                ruling.text.clone(),
                table.unwrap_or_default(),
            )
        }
    }
    Some(case)
}

/// A test that did not run to its end is an error: no reader may take it for green.
fn case(test: &TestRow) -> Case {
    let metrics = test.measured().map(|Measured { metric, detail, .. }| {
        let unit = detail
            .unit
            .map(|unit| format!(" {unit}"))
            .unwrap_or_default();
        format!(
            "{} ({} threads): {}{unit}\n",
            metric.name, metric.threads, metric.value
        )
    });
    let warnings = test
        .warnings
        .iter()
        .map(|text| format!("warning: {text}\n"));
    let unexplained = (!test.status.is_green()).then(|| test.status.to_string());
    let excused = test.failures.last().filter(|_| test.failed_in_quarantine());
    let excused = excused.map(|failure| failure.output.clone());
    Case {
        suite: test.of.label(),
        name: test_name(test),
        status: match test.status {
            TestStatus::Passed => Status::Passed,
            TestStatus::Skipped => Status::Skipped,
            TestStatus::Failed => Status::Failed,
            _ => Status::Error,
        },
        seconds: test.duration_s,
        message: test.message.clone().or(unexplained).unwrap_or_default(),
        details: test.output.clone().or(excused).unwrap_or_default(),
        output: metrics.chain(warnings).collect(),
        ..Case::default()
    }
}

pub(super) fn junit(builds: &[Judged]) -> String {
    let entries: Vec<_> = entries(builds).collect();
    junit::write_flaky(
        "perflane",
        entries.iter().map(|e| (&e.case, &e.failures[..])),
    )
}

pub(super) fn evergreen(builds: &[Judged]) -> String {
    let result = |Entry { case, started, .. }| {
        let start = started.and_then(|time| humantime::parse_rfc3339(time).ok());
        let start = start.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let start = start.unwrap_or_default().as_secs_f64();
        evergreen::TestResult {
            name: format!("{}/{}", case.suite, case.name),
            status: match case.status {
                Status::Passed => evergreen::Status::Pass,
                Status::Skipped => evergreen::Status::Skip,
                Status::Failed | Status::Error => evergreen::Status::Fail,
            },
            start,
            end: start + case.seconds.unwrap_or_default(),
            log: [case.message, case.details, case.output]
                .join("\n")
                .trim()
                .to_owned(),
        }
    };
    evergreen::write(&entries(builds).map(result).collect::<Vec<_>>())
}
