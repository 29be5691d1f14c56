//! Gives each test of a batch the result that the batch's JUnit report has for it.

use std::time::Duration;

use perflane_dsi::host::Ending;
use perflane_fleet::records::{FailedCheck, Log, TestResult, TestStatus};
use perflane_formats::junit::{self, Case, Status};

use super::dsi_task::failed;
use super::keep::shortened;
use super::reports::Reported;

/// One broken import can fail every file of a suite, and a result stays in the store's memory.
const MOST_UNLISTED: usize = 10;
const LONGEST_NAME: usize = 200;
const LINES_QUOTED: usize = 10;

/// What one run of a batch's command has shown.
pub(super) struct Judged {
    pub(super) tests: Vec<TestResult>,
    pub(super) failed_checks: Vec<FailedCheck>,
    /// The places in `tests` of those that no report mentions.
    pub(super) unreported: Vec<usize>,
    /// Those of them that a failed run has reported as having no tests.
    pub(super) doubtful: Vec<usize>,
    /// Those that passed when the runner itself ran them again.
    pub(super) flaky: Vec<usize>,
}

/// `output` is the end of what the command printed.
pub(super) fn judge(tests: &[String], ending: Ending, report: &Reported, output: &str) -> Judged {
    let (parsed, cases) = (&report.parsed, &report.parsed.cases[..]);
    let unreported = |name: &str| {
        let cause = report
            .fault
            .as_deref()
            .unwrap_or("its batch did not report it");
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
    let judge = |(name, case): (&String, &Option<Case>)| match case {
        Some(case) => reported(name, case),
        None => unreported(name),
    };
    let empty = junit::by_test(tests, &parsed.empty_suites);
    let mut outcomes = junit::by_test(tests, cases);
    // A runner that failed may list a suite as empty because it could not compile it.
    let mut doubtful = Vec::new();
    for (place, empty) in empty.into_iter().enumerate() {
        match (&outcomes[place], empty) {
            (None, Some(empty)) if ending.succeeded() => outcomes[place] = Some(empty),
            (None, Some(_)) => doubtful.push(place),
            _ => {}
        }
    }
    let results: Vec<_> = tests.iter().zip(&outcomes).map(judge).collect();
    let rerun: Vec<_> = parsed
        .rerun
        .iter()
        .map(|&case| cases[case].clone())
        .collect();
    let rerun = junit::by_test(tests, &rerun);
    let places = || 0..tests.len();
    let is_flaky =
        |&test: &usize| rerun[test].is_some() && results[test].status == TestStatus::Passed;
    let unlisted = junit::unlisted_failures(tests, cases);
    let (shown, rest) = unlisted.split_at(unlisted.len().min(MOST_UNLISTED));
    let mut checks: Vec<_> = shown.iter().copied().map(unlisted_failure).collect();
    if !rest.is_empty() {
        let evidence = format!("{} more failure(s) belong to no listed test", rest.len());
        checks.push(failed("report", &evidence));
    }
    let unreported: Vec<_> = places().filter(|&test| outcomes[test].is_none()).collect();
    // A file that cannot be read may hold a failure of a test that another file has passed.
    if let Some(fault) = report.fault.as_ref().filter(|_| unreported.is_empty()) {
        checks.push(failed("report", fault));
    }
    // A runner can also fail without a word in its report, such as while it shuts down.
    let is_green = unlisted.is_empty() && results.iter().all(|t| t.status.is_green());
    // A failed test explains an exit status, but no crash or hang, and may yet be excused.
    let said = match ending {
        _ if !ending.succeeded() && is_green => Some("passed"),
        _ if was_cut_off(ending) && unreported.is_empty() => Some("was reported"),
        _ => None,
    };
    if let Some(said) = said {
        let output = last_lines(output);
        let evidence = format!("every test of a batch {said}, but its `cmd` {ending}\n{output}");
        checks.push(failed("exit", evidence.trim_end()));
    }
    Judged {
        flaky: places().filter(is_flaky).collect(),
        tests: results,
        failed_checks: checks,
        unreported,
        doubtful,
    }
}

/// The shell gives 128 + N for a program that signal N has ended.
pub(super) fn was_cut_off(ending: Ending) -> bool {
    matches!(
        ending,
        Ending::TimedOut(_) | Ending::Silent(_) | Ending::Exited(129..=159)
    )
}

fn unlisted_failure(case: &Case) -> FailedCheck {
    let said = last_lines(&format!("{}\n{}", case.output, case.details));
    let (name, message) = (name_of(case), shortened(&case.message));
    let evidence = format!("{name} failed, and belongs to no listed test: {message}\n{said}");
    failed("report", evidence.trim_end())
}

fn name_of(case: &Case) -> String {
    let name = case.full_name();
    match &name[..name.floor_char_boundary(LONGEST_NAME)] {
        "" => "the runner".to_owned(),
        name => format!("`{name}`"),
    }
}

/// Runners end with the cause.
fn last_lines(text: &str) -> String {
    let lines: Vec<_> = shortened(text.trim()).lines().collect();
    lines[lines.len().saturating_sub(LINES_QUOTED)..].join("\n")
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
        (Some(case), _) if cases.len() > 1 => {
            let cause = message(case).map_or(String::new(), |cause| format!(": {cause}"));
            (
                TestStatus::Failed,
                Some(format!("{} failed{cause}", name_of(case))),
            )
        }
        (Some(case), _) => (TestStatus::Failed, message(case)),
        (None, None) => (TestStatus::Error, Some("its report holds no test".into())),
        _ if cases.iter().any(|c| c.status == Status::Passed) => (TestStatus::Passed, None),
        (None, Some(case)) => (TestStatus::Skipped, message(case)),
    }
}
