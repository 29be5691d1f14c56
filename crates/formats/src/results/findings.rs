//! What a parser collects, within limits.

use std::collections::HashMap;
use std::fmt::Display;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Number;

use super::{Format, excerpt};
use crate::error::Error;
use crate::metric::unit;
use crate::perf::Better;

/// The most metrics of one test, and the most single values that are kept for them.
pub(super) const MAX_VALUES: usize = 100_000;
pub(super) const MAX_MESSAGES: usize = 10;
const MAX_NAME: usize = 500;
pub(super) const OPS_PER_SEC: &str = "ops_per_sec";

/// What a value is a value of.
#[derive(Clone)]
pub(super) struct Label {
    pub(super) metric: String,
    pub(super) threads: u32,
    pub(super) unit: Option<String>,
    /// Given only where the format knows it.
    pub(super) better: Option<Better>,
    pub(super) place: Place,
}

/// Where a metric goes in `perf.json`.
#[derive(Clone)]
pub(super) enum Place {
    /// An entry named after the metric, under `ops_per_sec` whatever it measures.
    OwnEntry,
    /// The same, with the test's id and `_` before the name.
    PrefixedEntry,
    /// A key named after the metric in the test's entry.
    TestEntry,
    /// DSI does not put it there.
    Nowhere,
}

impl Label {
    pub(super) fn new(metric: impl Into<String>) -> Self {
        Self {
            metric: metric.into(),
            threads: 1,
            unit: None,
            better: None,
            place: Place::OwnEntry,
        }
    }

    pub(super) fn threads(self, threads: u32) -> Self {
        Self { threads, ..self }
    }

    pub(super) fn unit(self, unit: impl Into<String>) -> Self {
        let unit = Some(unit.into()).filter(|unit| !unit.is_empty());
        Self { unit, ..self }
    }

    pub(super) fn better(self, better: Better) -> Self {
        let better = Some(better);
        Self { better, ..self }
    }

    pub(super) fn place(self, place: Place) -> Self {
        Self { place, ..self }
    }
}

/// The values that were found under one name and thread count.
pub(super) struct Values {
    pub(super) label: Label,
    /// As they were printed, since `perf.json` keeps whole numbers whole.
    pub(super) kept: Vec<Number>,
    /// What the tool gave as the single measurements behind its values.
    pub(super) samples: Vec<f64>,
    pub(super) count: usize,
    pub(super) sum: f64,
    pub(super) least: f64,
    pub(super) most: f64,
}

/// Messages of one kind, of which only the first few are kept.
#[derive(Default)]
pub(super) struct Messages {
    pub(super) first: Vec<String>,
    pub(super) more: usize,
}

impl Messages {
    pub(super) fn push(&mut self, message: impl FnOnce() -> String) {
        if self.first.len() < MAX_MESSAGES {
            self.first.push(message());
        } else {
            self.more += 1;
        }
    }

    pub(super) fn into_list(mut self) -> Vec<String> {
        if self.more > 0 {
            self.first.push(format!("and {} more", self.more));
        }
        self.first
    }
}

/// What has been read of one test's output and files so far.
pub struct Findings {
    pub(super) format: Format,
    pub(super) test: String,
    /// The output or file in hand, and its line; 0 stands for the whole of it.
    pub(super) source: String,
    pub(super) line: usize,
    /// Whether the line in hand is the last and has no line ending, so that it may be cut short.
    pub(super) unterminated: bool,
    pub(super) metrics: IndexMap<(String, u32), Values>,
    /// By metric: the package or class that it is from, or `None` once two have used its name.
    pub(super) scopes: HashMap<(String, u32), Option<String>>,
    /// By kind of operation: how many were tried, and how many of those failed.
    pub(super) operations: IndexMap<String, (f64, f64)>,
    pub(super) empty_files: Vec<String>,
    pub(super) warnings: Messages,
    pub(super) unreadable: Messages,
    pub(super) problems: Messages,
    pub(super) failures: Messages,
    read: usize,
}

impl Findings {
    /// Nothing yet. `test` is the test's id.
    pub fn new(format: Format, test: &str) -> Self {
        Self {
            format,
            test: test.to_owned(),
            source: String::new(),
            line: 0,
            unterminated: false,
            metrics: IndexMap::new(),
            scopes: HashMap::new(),
            operations: IndexMap::new(),
            empty_files: Vec::new(),
            warnings: Messages::default(),
            unreadable: Messages::default(),
            problems: Messages::default(),
            failures: Messages::default(),
            read: 0,
        }
    }

    /// Whether no value has been read.
    pub fn is_empty(&self) -> bool {
        self.read == 0
    }

    pub(super) fn values_read(&self) -> usize {
        self.read
    }

    /// Adds a value. Several under one name and thread count are samples of one metric.
    pub(super) fn add(&mut self, label: Label, value: f64) {
        self.add_with_samples(label, value, &[]);
    }

    /// Adds the tool's own estimate, and the single measurements behind it in the same unit.
    pub(super) fn add_with_samples(&mut self, label: Label, value: f64, samples: &[f64]) {
        match Number::from_f64(value) {
            Some(number) => self.insert(label, number, samples),
            None => self.warn(format!("`{}` is {value}", excerpt(&label.metric))),
        }
    }

    /// Adds a value from JSON, which stays a whole number in `perf.json` if it is one.
    pub(super) fn add_number(&mut self, label: Label, value: Number) {
        self.insert(label, value, &[]);
    }

    fn insert(&mut self, label: Label, mut number: Number, samples: &[f64]) {
        if label.metric.len() > MAX_NAME {
            return self.problem(format!(
                "left out a result whose name is longer than {MAX_NAME} bytes"
            ));
        }
        let key = (label.metric.clone(), label.threads);
        if self.metrics.len() == MAX_VALUES && !self.metrics.contains_key(&key) {
            return self.problem(format!("left out the metrics after the first {MAX_VALUES}"));
        }
        let unit = label.unit.clone();
        let values = self.metrics.entry(key).or_insert(Values {
            label,
            kept: Vec::new(),
            samples: Vec::new(),
            count: 0,
            sum: 0.0,
            least: f64::INFINITY,
            most: f64::NEG_INFINITY,
        });
        let convert = |value: f64| match (&unit, &values.label.unit) {
            (Some(from), Some(to)) => unit::convert(value, from, to),
            (None, None) => Some(value),
            _ => None,
        };
        let Some(value) = number.as_f64().and_then(convert) else {
            let shown = |unit: &Option<String>| unit.clone().unwrap_or("no unit".into());
            let (name, first) = (&values.label.metric, shown(&values.label.unit));
            let cause = format!(
                "left out a value of `{name}` in {}, as the first was in {first}",
                shown(&unit)
            );
            return self.warn(cause);
        };
        if unit != values.label.unit {
            number = Number::from_f64(value).unwrap_or(number);
        }
        let samples: Vec<f64> = samples.iter().copied().filter_map(convert).collect();
        values
            .samples
            .extend(samples.into_iter().filter(|sample| sample.is_finite()));
        if self.read < MAX_VALUES || values.kept.is_empty() {
            values.kept.push(number);
        }
        values.count += 1;
        values.sum += value;
        values.least = values.least.min(value);
        values.most = values.most.max(value);
        self.read += 1;
    }

    /// Counts operations of one kind, such as `READ operations`. `tried` includes the `failed`.
    pub(super) fn operations(&mut self, kind: &str, tried: f64, failed: f64) {
        if self.operations.len() < MAX_VALUES {
            let counts = self.operations.entry(excerpt(kind)).or_default();
            *counts = (counts.0 + tried, counts.1 + failed);
        }
    }

    /// Something that the user should know, though the metrics stand.
    pub(super) fn warn(&mut self, cause: impl Display) {
        self.warnings
            .push(|| located(&self.source, self.line, cause));
    }

    /// A line that looks like a result but is not of the `expected` form.
    pub(super) fn unreadable(&mut self, expected: &str, line: &str) {
        self.unreadable.push(|| {
            let cause = format!("expected {expected}, found `{}`", excerpt(line));
            located(&self.source, self.line, cause)
        });
    }

    /// The results cannot be read, or not all of them. The test fails.
    pub fn problem(&mut self, cause: impl Display) {
        self.problems
            .push(|| located(&self.source, self.line, cause));
    }

    /// The tool says that the benchmark itself went wrong. The test fails.
    pub(super) fn failure(&mut self, cause: impl Display) {
        self.failures
            .push(|| located(&self.source, self.line, cause));
    }

    /// Decodes a document that was given to [`super::Parser::json`], or notes the problem.
    pub(super) fn decode<'a, T: Deserialize<'a>>(&mut self, text: &'a str) -> Option<T> {
        serde_json::from_str(text)
            .inspect_err(|error| self.json_problem("not the expected JSON", error))
            .ok()
    }

    /// The error counts lines from the document's first, which is the line in hand.
    pub(super) fn json_problem(&mut self, what: &str, error: &serde_json::Error) {
        let line = self.line + error.line().saturating_sub(1);
        let cause = error.to_string();
        let cause = cause
            .rsplit_once(" at line ")
            .map_or(&*cause, |(cause, _)| cause);
        let cause = format!("{what}: {}", excerpt(cause));
        self.problems.push(|| located(&self.source, line, cause));
    }

    /// Passes every name and message through `mask`, which takes the secrets out of them.
    pub fn mask(&mut self, mask: impl Fn(&str) -> String) {
        for (_, mut values) in std::mem::take(&mut self.metrics) {
            let label = &mut values.label;
            let masked = mask(&label.metric);
            label.metric.clone_from(&masked);
            // Two names that differ only in a secret are still two metrics.
            let mut copies = 1;
            while self
                .metrics
                .contains_key(&(label.metric.clone(), label.threads))
            {
                copies += 1;
                label.metric = format!("{masked} ({copies})");
            }
            label.unit = label.unit.as_deref().map(&mask);
            self.metrics
                .insert((label.metric.clone(), label.threads), values);
        }
        let operations = std::mem::take(&mut self.operations).into_iter();
        self.operations = operations
            .map(|(kind, counts)| (mask(&kind), counts))
            .collect();
        let lists = [
            &mut self.warnings,
            &mut self.unreadable,
            &mut self.problems,
            &mut self.failures,
        ];
        let messages = lists.into_iter().flat_map(|list| &mut list.first);
        for text in messages
            .chain(&mut self.empty_files)
            .chain([&mut self.source])
        {
            *text = mask(text);
        }
    }
}

pub(super) fn located(source: &str, line: usize, cause: impl Display) -> String {
    let source = Some(source).filter(|source| !source.is_empty());
    Error::located(source, Some(line).filter(|line| *line > 0), cause).to_string()
}
