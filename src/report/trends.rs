//! Comparisons, series and their changes for a person to read.

use std::collections::BTreeMap;

use perflane_dispatcher::trends::{
    ChangeView, Comparison, ComparisonRow, MissingMetric, SeriesView, Verdict,
};
use perflane_dispatcher::views::BuildView;
use perflane_fleet::records::{Kind, Task, TestStatus};
use perflane_fleet::trends::{SeriesName, TriageState};

use super::build::number;
use super::table::{or_blank, table};
use crate::client::Client;
use crate::console::{note, one_line, print};

/// In a longer comparison, unchanged metrics are left out.
const LONG_LIST: usize = 60;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

fn percent(percent: Option<f64>) -> String {
    or_blank(percent, |percent| format!("{percent:+.1}%"))
}

/// Prints how a patch compares with its base. Errors are ignored: the tests set the exit status.
pub(super) async fn compare_patch(client: &Client, build: &BuildView) {
    let mut passed = build
        .tests
        .iter()
        .filter(|t| t.status == TestStatus::Passed);
    if build.summary.origin.kind == Some(Kind::Patch) && passed.any(|t| !t.metrics.is_empty()) {
        match client
            .get(&["builds", &build.summary.id, "comparison"])
            .await
        {
            Ok(comparison) => print(format!("\n{}", describe_comparison(&comparison, false))),
            Err(error) => note(format!("warning: it was not compared: {error}")),
        }
    }
}

pub(crate) fn describe_comparison(comparison: &Comparison, all: bool) -> String {
    let (rows, id) = (&comparison.metrics, &comparison.build);
    let against = one_line(&comparison.against);
    let missing = describe_missing(&comparison.missing);
    if rows.iter().all(|row| row.baseline.is_none()) {
        let verdict = format!(
            "build {id} against {against}: inconclusive, as that has none of its {} metric(s)",
            rows.len()
        );
        return Vec::from_iter(missing.into_iter().chain([verdict])).join("\n\n");
    }
    let is_shown =
        |row: &&ComparisonRow| all || rows.len() <= LONG_LIST || row.verdict != Verdict::Unchanged;
    let cells = |row: &ComparisonRow| {
        [
            row.of.label(),
            row.test.clone(),
            row.metric.clone(),
            row.threads.to_string(),
            or_blank(row.baseline, number),
            or_blank(row.value, number),
            row.unit.clone().unwrap_or_default(),
            percent(row.percent),
            or_blank(row.noise_percent, |noise| format!("{noise:.1}%")),
            row.verdict.to_string(),
            row.reason.clone().unwrap_or_default(),
        ]
    };
    let shown: Vec<_> = rows.iter().filter(is_shown).map(cells).collect();
    let headings = [
        "TASK",
        "TEST",
        "METRIC",
        "THREADS>",
        "BASELINE>",
        "THIS>",
        "UNIT",
        "CHANGE>",
        "NOISE>",
        "VERDICT",
        "WHY",
    ];
    let count = |verdict| {
        let count = rows.iter().filter(|row| row.verdict == verdict).count();
        format!("{count} {verdict}")
    };
    let verdicts = [
        Verdict::Slower,
        Verdict::Faster,
        Verdict::Unchanged,
        Verdict::Inconclusive,
    ];
    let mut parts = Vec::from_iter((!shown.is_empty()).then(|| table(headings, &shown)));
    if shown.len() < rows.len() {
        parts.push("unchanged metrics are not shown: perflane compare --all".into());
    }
    let mut counts = verdicts.map(count).join(", ");
    if let Some(missing) = missing {
        parts.push(missing);
        counts += &format!(", {} missing", comparison.missing.len());
    }
    parts.push(format!("build {id} against {against}: {counts}"));
    parts.join("\n\n")
}

fn describe_missing(missing: &[MissingMetric]) -> Option<String> {
    let cells = |one: &MissingMetric| {
        [
            one.of.label(),
            one.test.clone(),
            one.metric.clone(),
            one.threads.to_string(),
            one.reason.clone(),
        ]
    };
    let rows: Vec<_> = missing.iter().map(cells).collect();
    let headings = ["TASK", "TEST", "MISSING METRIC", "THREADS>", "WHY"];
    (!rows.is_empty()).then(|| table(headings, &rows))
}

fn names(name: &SeriesName) -> [String; 5] {
    [
        name.branch.clone().unwrap_or_default(),
        Task::label(&name.task, name.variant.as_deref()),
        name.test.clone(),
        name.metric.clone(),
        name.threads.to_string(),
    ]
}

/// Abbreviates a commit's hash.
fn short(revision: &str) -> &str {
    let is_hash = revision.len() >= 20 && revision.bytes().all(|b| b.is_ascii_hexdigit());
    if is_hash { &revision[..10] } else { revision }
}

fn sparkline(values: &[f64]) -> String {
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    let most = values.iter().copied().fold(least, f64::max);
    let height = |value: &f64| (value - least) / (most - least) * (BARS.len() - 1) as f64;
    let bar = |value| BARS[(height(value).round() as usize).min(BARS.len() - 1)];
    values.iter().map(bar).collect()
}

pub(crate) fn describe_series(series: &[SeriesView]) -> String {
    let cells = |series: &SeriesView| {
        let [branch, task, test, metric, threads] = names(&series.name);
        let latest = or_blank(series.recent.last().copied(), number);
        let (points, recent) = (series.point_count.to_string(), sparkline(&series.recent));
        let unit = series.unit.clone().unwrap_or_default();
        [
            branch, task, test, metric, threads, points, latest, unit, recent,
        ]
    };
    let headings = [
        "BRANCH", "TASK", "TEST", "METRIC", "THREADS>", "POINTS>", "LATEST>", "UNIT", "RECENT",
    ];
    let changes: Vec<_> = series.iter().flat_map(|s| s.changes.clone()).collect();
    let open = changes.iter().filter(|c| c.is_open_regression()).count();
    let mut parts = vec![table(
        headings,
        &series.iter().map(cells).collect::<Vec<_>>(),
    )];
    parts.extend(describe_notes(series));
    parts.extend((!changes.is_empty()).then(|| describe_changes(&changes)));
    parts.push(format!(
        "{} series, {} change(s), {open} open regression(s)",
        series.len(),
        changes.len()
    ));
    parts.join("\n\n")
}

/// Each note once, since an excluded build is in many series.
fn describe_notes(series: &[SeriesView]) -> Option<String> {
    let mut notes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for series in series {
        for note in &series.notes {
            notes.entry(note).or_default().push(&series.name.metric);
        }
    }
    let line = |(note, metrics): (&String, Vec<&String>)| match metrics[..] {
        [only] => format!("{}: {}", one_line(only), one_line(note)),
        _ => format!("in {} series: {}", metrics.len(), one_line(note)),
    };
    let lines: Vec<_> = notes.into_iter().map(line).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

pub(crate) fn describe_changes(changes: &[ChangeView]) -> String {
    let cells = |change: &ChangeView| {
        let ([branch, task, test, metric, threads], step) = (names(&change.name), &change.step);
        let state = match change.triage.state {
            TriageState::Acknowledged => "acknowledged",
            TriageState::Dismissed => "dismissed",
            TriageState::Open if step.undone => "undone",
            TriageState::Open if step.regression => "open",
            TriageState::Open => "",
        };
        [
            change.id.clone(),
            branch,
            task,
            test,
            metric,
            threads,
            if step.regression {
                "regression"
            } else {
                "improvement"
            }
            .into(),
            percent(change.percent),
            short(&step.revision).to_owned(),
            format!("{}..{}", short(&step.last_before), short(&step.first_after)),
            state.into(),
            change.triage.ticket.clone().unwrap_or_default(),
        ]
    };
    let headings = [
        "CHANGE", "BRANCH", "TASK", "TEST", "METRIC", "THREADS>", "KIND", "SIZE>", "REVISION",
        "RANGE", "STATE", "TICKET",
    ];
    table(headings, &changes.iter().map(cells).collect::<Vec<_>>())
}

/// A change in a file's series, with the name of the series and of its row.
pub(crate) type Found<'a> = (&'a str, Option<&'a str>, &'a perflane_stats::DetectedChange);

pub(crate) fn describe_found(found: &[Found<'_>]) -> String {
    let cells = |(series, label, change): &Found<'_>| {
        let size = perflane_stats::relative(change.before, change.after);
        [
            (*series).to_owned(),
            change.index.to_string(),
            label.unwrap_or_default().to_owned(),
            number(change.before),
            number(change.after),
            percent(size.map(|size| 100.0 * size)),
        ]
    };
    let headings = ["SERIES", "INDEX>", "AT", "BEFORE>", "AFTER>", "CHANGE>"];
    table(headings, &found.iter().map(cells).collect::<Vec<_>>())
}
