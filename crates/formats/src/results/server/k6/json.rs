//! The JSON of `--summary-export`, and the data that `handleSummary` is given.

use serde_json::Value;

use super::{Entry, Kind};
use crate::results::{Findings, excerpt};

/// `--summary-export` does not say which trends are times, but k6's own have these prefixes.
const TIMED: [&str; 5] = [
    "http_req_",
    "iteration_",
    "grpc_req_",
    "ws_",
    "browser_http_req_",
];

/// Gives nothing for JSON that is not a summary.
pub(super) fn read(text: &str, found: &mut Findings) -> Option<Vec<Entry>> {
    let summary: Value = found.decode(text)?;
    if summary["results"]["metrics"].is_array() {
        found.problem("k6's machine-readable summary is not read; use `--summary-export` alone");
    }
    let metrics = summary["metrics"].as_object()?;
    if !metrics.values().all(Value::is_object) {
        return None;
    }
    // k6 writes the metrics in another order each time.
    let mut metrics: Vec<_> = metrics.iter().collect();
    metrics.sort_by_key(|(name, _)| *name);
    let mut entries = Vec::new();
    for (name, metric) in metrics {
        let mut thresholds = metric["thresholds"].as_object().into_iter().flatten();
        // In `--summary-export`, `true` means that the threshold was crossed.
        let crossed = thresholds.any(|(_, state)| *state == true || state["ok"] == false);
        let kinds = [
            crossed.then_some(Kind::CrossedThreshold),
            kind(name, metric, found),
        ];
        entries.extend(kinds.into_iter().flatten().map(|kind| Entry {
            name: name.clone(),
            kind,
        }));
    }
    Some(entries)
}

fn kind(name: &str, metric: &Value, found: &mut Findings) -> Option<Kind> {
    let values = metric.get("values").unwrap_or(metric).as_object()?;
    let mut numbers = Vec::new();
    for (key, value) in values.iter().filter(|(key, _)| *key != "thresholds") {
        match value.as_f64() {
            Some(number) => numbers.push((key.clone(), number)),
            None => found.warn(format!(
                "`{}` of `{}` is not a number",
                excerpt(key),
                excerpt(name)
            )),
        }
    }
    numbers.sort_by(|(a, _), (b, _)| a.cmp(b));
    let number = |key: &str| values.get(key).and_then(Value::as_f64);
    if let Some((hits, misses)) = number("passes").zip(number("fails")) {
        let total = hits + misses;
        return Some(Kind::Rate { hits, total });
    }
    if let Some((count, per_second)) = number("count").zip(number("rate")) {
        return Some(Kind::Counter { count, per_second });
    }
    let is_time = match metric["contains"].as_str() {
        Some(contains) => contains == "time",
        None => TIMED.iter().any(|prefix| name.starts_with(prefix)),
    };
    // A gauge has none of the statistics that become metrics.
    Some(Kind::Trend {
        is_time,
        statistics: numbers,
    })
}
