//! What the parsers collect, within limits, and how it becomes metrics and entries of `perf.json`.

use std::fmt::Display;
use std::path::PathBuf;

use indexmap::IndexMap;
use perflane_formats::Error as FileError;
use perflane_formats::perf::{Better, Entry, Metric, PerfJson};
use serde_json::Number;

use super::Parsed;

pub(super) const MAX_VALUES: usize = 100_000;
pub(super) const MAX_PROBLEMS: usize = 10;
const MAX_NAME: usize = 500;
pub(super) const OPS_PER_SEC: &str = "ops_per_sec";

/// What a series of values is called, as a metric and in perf.json.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Label {
    pub(super) metric: String,
    pub(super) threads: u32,
    pub(super) better: Better,
    /// The entry and key in perf.json; nothing for what DSI does not put there.
    pub(super) perf: Option<(String, String)>,
}

impl Label {
    /// The usual case: an entry of its own in perf.json, under `ops_per_sec` whatever it measures.
    pub(super) fn new(name: &str, threads: u32, better: Better) -> Self {
        Self {
            metric: name.to_owned(),
            threads,
            better,
            perf: Some((name.to_owned(), OPS_PER_SEC.to_owned())),
        }
    }

    /// One of several keys in the test's own entry.
    pub(super) fn of_test(id: &str, key: &str, threads: u32, better: Better) -> Self {
        Self {
            metric: key.to_owned(),
            threads,
            better,
            perf: Some((id.to_owned(), key.to_owned())),
        }
    }
}

/// What a parser has found in the file at `path` so far.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) path: PathBuf,
    pub(super) series: IndexMap<Label, Vec<Number>>,
    pub(super) values: usize,
    pub(super) problems: Vec<String>,
}

impl Findings {
    pub(super) fn add(&mut self, label: Label, value: Number) {
        self.values += 1;
        if label.metric.len() > MAX_NAME {
            self.problem(
                None,
                format!("left out a result whose name is longer than {MAX_NAME} bytes"),
            );
        } else if self.values <= MAX_VALUES {
            self.series.entry(label).or_default().push(value);
        } else if self.values == MAX_VALUES + 1 {
            self.problem(
                None,
                format!("left out the results after the first {MAX_VALUES}"),
            );
        }
    }

    pub(super) fn error(&self, cause: impl Display) -> FileError {
        FileError::new(self.path.display(), cause)
    }

    pub(super) fn problem(&mut self, line: Option<usize>, cause: impl Display) {
        if self.problems.len() < MAX_PROBLEMS {
            let error = line.map_or_else(
                || self.error(&cause),
                |line| FileError::at(self.path.display(), line, &cause),
            );
            self.problems.push(error.to_string());
        }
    }

    pub(super) fn add_to(&self, perf: &mut PerfJson, blank: &Entry) {
        let mut entries: IndexMap<_, _> = perf
            .results
            .drain(..)
            .map(|entry| (entry.name.clone(), entry))
            .collect();
        for (label, values) in &self.series {
            let Some((name, key)) = &label.perf else {
                continue;
            };
            // Readers of perf.json take a higher `ops_per_sec` for better, so DSI negates latencies there.
            let negate = label.better == Better::Lower && key == OPS_PER_SEC;
            let values: Vec<_> = values
                .iter()
                .filter_map(|value| {
                    if negate {
                        negated(value)
                    } else {
                        Some(value.clone())
                    }
                })
                .collect();
            let entry = entries.entry(name.clone()).or_insert_with(|| Entry {
                name: name.clone(),
                ..blank.clone()
            });
            entry.add(label.threads, key, &values);
        }
        perf.results = entries.into_values().collect();
    }

    pub(super) fn into_parsed(self) -> Parsed {
        let metric = |(label, values): (Label, Vec<Number>)| Metric {
            name: label.metric,
            threads: label.threads,
            // Dividing first keeps the sum finite.
            value: values
                .iter()
                .filter_map(Number::as_f64)
                .map(|value| value / values.len() as f64)
                .sum(),
            better: label.better,
        };
        Parsed {
            metrics: self
                .series
                .into_iter()
                .map(metric)
                .filter(|metric| metric.value.is_finite())
                .collect(),
            problems: self.problems,
        }
    }
}

fn negated(value: &Number) -> Option<Number> {
    value
        .as_i64()
        .and_then(i64::checked_neg)
        .map(Number::from)
        .or_else(|| Number::from_f64(-value.as_f64()?))
}
