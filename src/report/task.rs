//! The progress and results of one DSI task that is run by hand.

use std::path::Path;

use perflane_dsi::{Event, TaskOutcome, TestResult, TestStatus};
use perflane_formats::metric::{Measured, with_details};
use serde_json::json;

use super::build::number;
use crate::console::{note, print, print_json, seconds};

pub(crate) fn print_outcome(outcome: &TaskOutcome, as_json: bool) {
    if as_json {
        return print_json(&to_json(outcome));
    }
    outcome.tests.iter().for_each(print_test);
    for check in &outcome.failed_checks {
        let evidence = indented(&check.evidence);
        print(format!("check failed: {}\n{evidence}", check.name));
    }
}

pub(crate) fn show_progress(event: Event, work_dir: &Path) {
    let line = match event {
        Event::StageStarted(stage) => format!("{} ...", stage.name_in(work_dir)),
        Event::StageEnded { stage, elapsed, ok } => format!(
            "{} {} after {}",
            stage.name_in(work_dir),
            if ok { "done" } else { "stopped" },
            seconds(elapsed.as_secs_f64())
        ),
        Event::TestStarted { id, log } => {
            format!("  {id} is running; its output is in {}", log.display())
        }
        Event::TestEnded(test) => format!("  {} {}", test.id, status(&test)),
    };
    note(line);
}

fn status(test: &TestResult) -> &'static str {
    match test.status {
        TestStatus::Passed => "passed",
        TestStatus::Failed => "failed",
        TestStatus::Skipped => "skipped",
        TestStatus::Cancelled => "cancelled",
    }
}

fn print_test(test: &TestResult) {
    match test.status {
        TestStatus::Skipped => print(format!("{}: skipped", test.id)),
        _ => print(format!(
            "{}: {} in {}",
            test.id,
            status(test),
            seconds(test.duration.as_secs_f64())
        )),
    }
    for Measured { metric, detail, .. } in with_details(&test.metrics, &test.details) {
        let unit = detail
            .unit
            .map(|unit| format!(" {unit}"))
            .unwrap_or_default();
        print(format!(
            "    {:<48} {:>14}{unit}  threads: {}",
            metric.name,
            number(metric.value),
            metric.threads
        ));
    }
    for warning in &test.warnings {
        print(indented(&format!("warning: {warning}")));
    }
    if let Some(message) = &test.message {
        print(indented(message));
    }
}

pub(crate) fn indented(text: &str) -> String {
    let lines: Vec<_> = text
        .trim()
        .lines()
        .map(|line| format!("    {line}"))
        .collect();
    lines.join("\n")
}

fn to_json(outcome: &TaskOutcome) -> serde_json::Value {
    let tests = outcome.tests.iter().map(|test| {
        json!({
            "name": test.id,
            "status": status(test),
            "duration_s": test.duration.as_secs_f64(),
            "metrics": with_details(&test.metrics, &test.details).collect::<Vec<_>>(),
            "warnings": test.warnings,
            "log": test.log,
            "message": test.message,
        })
    });
    let checks = outcome
        .failed_checks
        .iter()
        .map(|check| json!({"name": check.name, "evidence": check.evidence}));
    json!({
        "tests": tests.collect::<Vec<_>>(),
        "failed_checks": checks.collect::<Vec<_>>(),
        "error": outcome.error.as_ref().map(ToString::to_string),
    })
}
