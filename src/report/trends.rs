//! Series and their changes for a person to read.

use std::collections::BTreeMap;

use perflane_dispatcher::trends::{ChangeView, SeriesView};
use perflane_dispatcher::views::short_revision as short;
use perflane_fleet::records::{Machine, Task};
use perflane_fleet::trends::{SeriesName, TriageState};
use perflane_stats::DetectedChange;

use super::build::number;
use super::comparison::percent;
use super::table::{or_blank, table};
use crate::console::one_line;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

fn names(name: &SeriesName) -> [String; 5] {
    [
        name.branch.clone().unwrap_or_default(),
        Task::label(&name.task, name.variant.as_deref()),
        name.test.clone(),
        name.metric.clone(),
        name.threads.to_string(),
    ]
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
            or_blank(change.percent, percent),
            short(&step.revision).to_owned(),
            format!("{}..{}", short(&step.last_before), short(&step.first_after)),
            state.into(),
            change.triage.ticket.clone().unwrap_or_default(),
            causes(change),
        ]
    };
    let headings = [
        "CHANGE", "BRANCH", "TASK", "TEST", "METRIC", "THREADS>", "KIND", "SIZE>", "REVISION",
        "RANGE", "STATE", "TICKET", "NOTE",
    ];
    table(headings, &changes.iter().map(cells).collect::<Vec<_>>())
}

/// What a bisection says of a change, and what else than its likeliest revision may have caused it.
fn causes(change: &ChangeView) -> String {
    let bisection = change.bisection.as_ref();
    let bisected = bisection.map(|one| format!("{}: {}", one.id, one.text));
    let skipped = || (change.skipped > 0).then(|| "revisions in the range have not run".to_owned());
    let machine = change.machine_change.as_ref().map(|machines| {
        let [before, after] = [&machines.before, &machines.after].map(|m| Machine::describe_all(m));
        format!("the machine changed too, from {before} to {after}")
    });
    Vec::from_iter(bisected.or_else(skipped).into_iter().chain(machine)).join("; ")
}

/// A change in a file's series, with the name of the series and the names of its rows, if any.
pub(crate) type Found<'a> = (&'a str, &'a [String], &'a DetectedChange);

pub(crate) fn describe_found(found: &[Found<'_>]) -> String {
    let cells = |(series, labels, change): &Found<'_>| {
        let size = perflane_stats::relative(change.before, change.after);
        let name = |index: usize| labels.get(index).cloned().unwrap_or(index.to_string());
        let range = (change.earliest < change.latest)
            .then(|| format!("{}..{}", name(change.earliest - 1), name(change.latest)));
        [
            (*series).to_owned(),
            change.index.to_string(),
            labels.get(change.index).cloned().unwrap_or_default(),
            range.unwrap_or_default(),
            number(change.before),
            number(change.after),
            or_blank(size, |size| percent(100.0 * size)),
        ]
    };
    let headings = [
        "SERIES", "INDEX>", "AT", "RANGE", "BEFORE>", "AFTER>", "CHANGE>",
    ];
    table(headings, &found.iter().map(cells).collect::<Vec<_>>())
}
