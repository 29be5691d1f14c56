//! A comparison for a person to read.

use perflane_dispatcher::trends::{Comparison, ComparisonRow, MissingMetric, Verdict};

use super::build::number;
use super::gate::count;
use super::table::{or_blank, table};
use crate::console::one_line;

/// In a longer comparison, unchanged metrics are left out.
const LONG_LIST: usize = 60;

pub(super) const HEADINGS: [&str; 13] = [
    "TASK",
    "TEST",
    "METRIC",
    "THREADS>",
    "BASELINE>",
    "THIS>",
    "UNIT",
    "CHANGE>",
    "INTERVAL>",
    "NOISE>",
    "PAIRS>",
    "VERDICT",
    "WHY",
];
pub(super) const MISSING_HEADINGS: [&str; 5] =
    ["TASK", "TEST", "MISSING METRIC", "THREADS>", "WHY"];

/// A change below a tenth of a percent matters where a threshold says so.
pub(super) fn percent(percent: f64) -> String {
    match percent.abs() {
        0.0 | 0.095.. => format!("{percent:+.1}%"),
        _ => format!("{percent:+.3}%"),
    }
}

pub(super) fn cells(row: &ComparisonRow) -> [String; 13] {
    let interval = |[low, high]: [f64; 2]| format!("{} to {}", percent(low), percent(high));
    [
        row.of.label(),
        row.test.clone(),
        row.metric.clone(),
        row.threads.to_string(),
        or_blank(row.baseline, number),
        or_blank(row.value, number),
        row.unit.clone().unwrap_or_default(),
        or_blank(row.percent, percent),
        or_blank(row.interval, interval),
        or_blank(row.noise_percent, |noise| format!("{noise:.1}%")),
        or_blank(row.pairs, |pairs| pairs.to_string()),
        row.verdict.to_string(),
        row.reason.clone().unwrap_or_default(),
    ]
}

pub(super) fn missing_cells(one: &MissingMetric) -> [String; 5] {
    [
        one.of.label(),
        one.test.clone(),
        one.metric.clone(),
        one.threads.to_string(),
        one.reason.clone(),
    ]
}

pub(super) fn counts(comparison: &Comparison) -> String {
    let verdicts = [
        Verdict::Slower,
        Verdict::Faster,
        Verdict::Unchanged,
        Verdict::Inconclusive,
    ];
    let mut counts = verdicts
        .map(|v| format!("{} {v}", count(comparison, v)))
        .join(", ");
    if let missing @ 1.. = comparison.missing.len() {
        counts += &format!(", {missing} missing");
    }
    counts
}

pub(crate) fn describe(comparison: &Comparison, all: bool) -> String {
    let (rows, mut parts) = (&comparison.metrics, Vec::new());
    let has_baseline = rows.is_empty() || rows.iter().any(|row| row.baseline.is_some());
    if has_baseline {
        let is_shown = |row: &&ComparisonRow| {
            all || rows.len() <= LONG_LIST || row.verdict != Verdict::Unchanged
        };
        let shown: Vec<_> = rows.iter().filter(is_shown).map(cells).collect();
        parts.extend((!shown.is_empty()).then(|| table(HEADINGS, &shown)));
        if shown.len() < rows.len() {
            parts.push("unchanged metrics are not shown: perflane compare --all".into());
        }
    }
    let missing: Vec<_> = comparison.missing.iter().map(missing_cells).collect();
    parts.extend((!missing.is_empty()).then(|| table(MISSING_HEADINGS, &missing)));
    parts.extend(
        comparison
            .notes
            .iter()
            .map(|note| format!("note: {}", one_line(note))),
    );
    let settle = comparison.settle.as_deref().map(one_line);
    parts.extend(settle.map(|command| format!("to settle what is inconclusive:\n    {command}")));
    let summary = match has_baseline {
        true => counts(comparison),
        false => format!(
            "inconclusive, as that has none of its {} metric(s)",
            rows.len()
        ),
    };
    let (id, against) = (&comparison.build, one_line(&comparison.against));
    parts.push(format!("build {id} against {against}: {summary}"));
    parts.join("\n\n")
}
