//! What the parsers of harnesses share: how a result is named, and that it is counted once.

use std::collections::HashSet;
use std::fmt::Display;

use crate::metric::{implied_direction, unit};
use crate::perf::Better;
use crate::results::Findings;
use crate::results::findings::{Label, MAX_VALUES};

/// The most results that a parser holds back before it adds them.
pub(super) const MAX_HELD: usize = 20_000;

/// One value of one benchmark.
pub(super) struct Row {
    pub(super) benchmark: String,
    /// The package, file or class with its separator. It is in the name only if two share a name.
    pub(super) scope: String,
    /// Empty for the benchmark's main metric.
    pub(super) suffix: String,
    pub(super) threads: u32,
    pub(super) value: f64,
    pub(super) unit: String,
    pub(super) better: Option<Better>,
    pub(super) samples: Vec<f64>,
}

impl Row {
    /// The time that the benchmark takes.
    pub(super) fn time(benchmark: &str, value: f64, unit: &str) -> Self {
        Self {
            benchmark: benchmark.to_owned(),
            scope: String::new(),
            suffix: String::new(),
            threads: 1,
            value,
            unit: unit.to_owned(),
            better: Some(Better::Lower),
            samples: Vec::new(),
        }
    }

    /// Another metric of the benchmark, whose direction follows from its own name and unit.
    pub(super) fn secondary(benchmark: &str, suffix: &str, value: f64, unit: &str) -> Self {
        Self {
            suffix: format!(" {suffix}"),
            better: implied_direction(suffix, Some(unit).filter(|unit| !unit.is_empty())),
            ..Self::time(benchmark, value, unit)
        }
    }

    pub(super) fn scope(self, scope: &str) -> Self {
        let scope = scope.to_owned();
        Self { scope, ..self }
    }

    pub(super) fn samples(self, samples: Vec<f64>) -> Self {
        Self { samples, ..self }
    }

    pub(super) fn better(self, better: Better) -> Self {
        let better = Some(better);
        Self { better, ..self }
    }

    pub(super) fn add_to(self, found: &mut Findings) {
        if self.benchmark.is_empty() {
            return found.unreadable("a name for the value", &self.value.to_string());
        }
        let short = format!("{}{}", self.benchmark, self.suffix);
        let name = distinct_name(short, self.threads, &self.scope, found);
        let mut label = Label::new(name).threads(self.threads).unit(self.unit);
        if let Some(better) = self.better {
            label = label.better(better);
        }
        found.add_with_samples(label, self.value, &self.samples);
    }
}

/// `short`, unless two scopes use it. Then the metric that had it first gets its scope too, so
/// that neither continues the history of the other.
fn distinct_name(short: String, threads: u32, scope: &str, found: &mut Findings) -> String {
    let key = (short, threads);
    let Some(owner) = found.scopes.get_mut(&key) else {
        if found.scopes.len() < MAX_VALUES {
            found.scopes.insert(key.clone(), Some(scope.to_owned()));
        }
        return key.0;
    };
    if owner.as_deref() == Some(scope) {
        return key.0;
    }
    if let Some(first) = owner.take()
        && let Some(at) = found.metrics.get_index_of(&key)
    {
        let full = format!("{first}{}", key.0);
        if found
            .metrics
            .replace_index(at, (full.clone(), threads))
            .is_ok()
        {
            found.metrics[at].label.metric = full;
        }
    }
    format!("{scope}{}", key.0)
}

/// The results of one output, in which a benchmark may be both in a table and in a report.
#[derive(Default)]
pub(super) struct Rows {
    printed: Vec<Row>,
    reported: HashSet<String>,
    any: bool,
    advice: Option<&'static str>,
}

impl Rows {
    /// A result that was rounded for people. It counts unless a report has the benchmark too.
    pub(super) fn printed(&mut self, row: Row, found: &mut Findings) {
        self.any = true;
        self.printed.push(row);
        if self.printed.len() == MAX_HELD {
            self.add_printed(found);
        }
    }

    /// A result from JSON or XML.
    pub(super) fn reported(&mut self, row: Row, found: &mut Findings) {
        self.any = true;
        if self.reported.len() < MAX_VALUES {
            self.reported.insert(row.benchmark.clone());
        }
        row.add_to(found);
    }

    pub(super) fn is_reported(&self, benchmark: &str) -> bool {
        self.reported.contains(benchmark)
    }

    /// Notes a form that is not read. The `advice` is given if the output has no other form.
    pub(super) fn unread_form(&mut self, advice: &'static str) {
        self.advice = Some(advice);
    }

    pub(super) fn finish(&mut self, found: &mut Findings) {
        self.add_printed(found);
        if let Some(advice) = self.advice.filter(|_| !self.any) {
            found.problem(advice);
        }
    }

    fn add_printed(&mut self, found: &mut Findings) {
        for row in self.printed.drain(..) {
            if !self.reported.contains(&row.benchmark) {
                row.add_to(found);
            }
        }
    }
}

/// `value` in nanoseconds. Catch2 and BenchmarkDotNet write `m` for minutes.
pub(super) fn nanoseconds(value: f64, unit: &str) -> Option<f64> {
    unit::convert(value, if unit == "m" { "min" } else { unit }, "ns")
}

/// `name(a=1, b=2)`, sorted by parameter since the forms of one tool differ in their order.
pub(super) fn with_parameters<K: Display, V: Display>(
    name: &str,
    parameters: impl IntoIterator<Item = (K, V)>,
) -> String {
    let pairs = parameters.into_iter();
    let mut pairs: Vec<_> = pairs.map(|(key, value)| format!("{key}={value}")).collect();
    pairs.sort();
    if pairs.is_empty() {
        return name.to_owned();
    }
    format!("{name}({})", pairs.join(", "))
}

/// Whether the line is a rule of `mark`, such as tables have above and below them.
pub(super) fn is_rule(line: &str, mark: u8) -> bool {
    let line = line.trim_end();
    line.len() >= 20 && line.bytes().all(|byte| byte == mark)
}
