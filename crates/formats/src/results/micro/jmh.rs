//! JMH's console output, its text table and its JSON.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::rows::{MAX_HELD, Row, Rows, with_parameters};
use crate::metric::unit;
use crate::perf::Better;
use crate::results::{Findings, Parser, excerpt};

const FORM: &str = "`name parameters mode count score ± error unit`";
const ALLOCATED: &str = "gc.alloc.rate.norm";
/// How the progress lines and the table call each mode.
const MODES: [(&str, &str); 4] = [
    ("Throughput", "thrpt"),
    ("Average", "avgt"),
    ("Sampling", "sample"),
    ("Single", "ss"),
];

#[derive(Default)]
pub(super) struct Jmh {
    rows: Rows,
    /// What the progress lines have said of the benchmark that is running.
    running: Run,
    /// By metric name: the benchmarks that ran, for what the table does not show of them.
    runs: HashMap<String, Vec<Run>>,
    /// In a table: each parameter, and the position at which its column ends.
    columns: Option<Vec<(String, usize)>>,
}

#[derive(Clone, Default, Deserialize)]
struct Run {
    /// With its package.
    benchmark: String,
    mode: String,
    threads: Option<u32>,
    #[serde(default)]
    params: IndexMap<String, String>,
    /// In the unit of the score.
    #[serde(skip)]
    samples: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    #[serde(flatten)]
    run: Run,
    primary_metric: Score,
    #[serde(default)]
    secondary_metrics: IndexMap<String, Score>,
}

/// JMH writes a number that is not finite as a string.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Score {
    score: Value,
    score_unit: String,
    /// By fork.
    #[serde(default)]
    raw_data: Vec<Vec<Value>>,
}

impl Run {
    /// The package and its dot, and the class and method.
    fn split(&self) -> (&str, &str) {
        let dot = self.benchmark.rmatch_indices('.').nth(1);
        self.benchmark.split_at(dot.map_or(0, |(at, _)| at + 1))
    }

    fn name(&self) -> String {
        let name = with_parameters(self.split().1, &self.params);
        match &*self.mode {
            "avgt" => name,
            mode => format!("{name} {mode}"),
        }
    }

    /// Whether the table could show this benchmark as `short`, with its package cut to initials.
    fn is_shown_as(&self, short: &str) -> bool {
        let mut parts = self.benchmark.rsplit('.');
        let mut shown = short.rsplit('.');
        shown.all(|shown| parts.next().is_some_and(|part| part.starts_with(shown)))
    }

    /// Nothing for a main score that is neither a time nor a rate.
    fn row(&self, label: Option<&str>, score: f64, unit: &str, samples: &[f64]) -> Option<Row> {
        let standard = ["ns/op", "ops/s"].into_iter().find(|to| {
            (unit.ends_with("/op") || unit.starts_with("ops/"))
                && unit::convert(1.0, unit, to).is_some()
        });
        let to = standard.unwrap_or(unit);
        let convert = |value: &f64| unit::convert(*value, unit, to);
        let (name, value) = (self.name(), convert(&score)?);
        let row = match label {
            None if standard? == "ops/s" => Row::time(&name, value, to).better(Better::Higher),
            None => Row::time(&name, value, to),
            Some(ALLOCATED) => Row::secondary(&name, ALLOCATED, value, to).better(Better::Lower),
            Some(label) => Row::secondary(&name, label, value, to),
        };
        let row = row.samples(samples.iter().filter_map(convert).collect());
        Some(Row {
            threads: self.threads.unwrap_or(1),
            ..row.scope(self.split().0)
        })
    }
}

/// The name of a secondary result, if it is kept. The other `gc` results rise as code gets faster.
fn kept_label(label: &str) -> Option<&str> {
    // Older versions put `·` before a profiler's result, and the method too before a percentile.
    let label = label.rsplit(['·', '?', '\u{fffd}']).next()?;
    (label == ALLOCATED || !label.starts_with("gc.")).then_some(label)
}

/// JMH never groups thousands, so a comma is the decimal mark.
fn number(text: &str) -> Option<f64> {
    text.replace(',', ".").parse().ok()
}

impl Parser for Jmh {
    fn line(&mut self, line: &str, found: &mut Findings) {
        // Maven and sbt put a level before each line.
        let line = ["[INFO] ", "[info] "]
            .iter()
            .find_map(|level| line.strip_prefix(level))
            .unwrap_or(line);
        let line = line.trim_end();
        if line.ends_with("<failure>") || line.contains("<forked VM failed") {
            let name = excerpt(&self.running.name());
            found.failure(format!("JMH reported `{}` for `{name}`", excerpt(line)));
        } else if regex!(r"^Benchmark\s.*\bMode\s+Cnt\s+Score\s+Error\s+Units$").is_match(line) {
            let columns = regex!(r"\((\S+)\)").captures_iter(line).map(|column| {
                let end = column.get_match().end();
                (column[1].to_owned(), line[..end].chars().count())
            });
            self.columns = Some(columns.collect());
        } else if line.starts_with("\"Benchmark\",\"Mode\"") || line.starts_with("\"Benchmark\";") {
            self.rows
                .unread_form("JMH's CSV is not read; use its console output or `-rf json`");
        } else if line.starts_with("# ")
            || line.starts_with("Iteration ")
            || line.starts_with("Result ")
        {
            self.columns = None;
            self.progress(line);
        } else if self.columns.is_some()
            && regex!(r"\s(?:thrpt|avgt|sample|ss)(?:\s|$)").is_match(line)
            && self.table_row(line, found).is_none()
        {
            let advice = format!("{FORM} (`-rf json` also has scores too small for the table)");
            found.unreadable(&advice, line);
        }
    }

    fn json(&mut self, text: &str, found: &mut Findings) {
        for entry in found.decode::<Vec<Entry>>(text).unwrap_or_default() {
            let row = |label, score: &Score| {
                let samples = score.raw_data.iter().flatten().filter_map(Value::as_f64);
                let samples: Vec<_> = samples.collect();
                entry
                    .run
                    .row(label, score.score.as_f64()?, &score.score_unit, &samples)
            };
            match row(None, &entry.primary_metric) {
                Some(row) => self.rows.reported(row, found),
                None => found.unreadable("a time or a rate as the score", &entry.run.name()),
            }
            for (label, score) in &entry.secondary_metrics {
                if let Some(row) = kept_label(label).and_then(|label| row(Some(label), score)) {
                    self.rows.reported(row, found);
                }
            }
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        self.rows.finish(found);
    }
}

impl Jmh {
    fn progress(&mut self, line: &str) {
        let Some((key, text)) = line.split_once(':') else {
            return;
        };
        let (run, text) = (&mut self.running, text.trim());
        let mut words = text.split(|c: char| c.is_whitespace() || c == ',');
        let first_word = words.next().unwrap_or_default();
        match key {
            "# Threads" => run.threads = first_word.parse().ok(),
            "# Benchmark mode" => {
                let mode = MODES.iter().find(|(long, _)| *long == first_word);
                mode.map_or("", |(_, short)| *short)
                    .clone_into(&mut run.mode);
            }
            "# Benchmark" => {
                text.clone_into(&mut run.benchmark);
                run.params.clear();
                run.samples.clear();
            }
            "# Parameters" => {
                let list = text
                    .strip_prefix('(')
                    .and_then(|text| text.strip_suffix(')'));
                let list = list.unwrap_or_default();
                // A value may hold commas, so it ends where the next key starts.
                let key = regex!(r"(?:^|, )(\w+) = ");
                let pairs = key.captures_iter(list).zip(key.split(list).skip(1));
                run.params = pairs
                    .map(|(key, value)| (key[1].to_owned(), value.to_owned()))
                    .collect();
            }
            // In sample mode an iteration's line is a mean, and the JSON has no such samples.
            _ if key.starts_with("Iteration ") && run.mode != "sample" => {
                let score =
                    regex!(r"^([0-9]+[.,][0-9]+) (?:\S+ [0-9.,]+ )?\w+/\w+$").captures(text);
                if run.samples.len() < MAX_HELD {
                    run.samples
                        .extend(score.and_then(|score| number(&score[1])));
                }
            }
            _ if key.starts_with("Result ") && self.runs.len() < MAX_HELD => {
                let runs = self.runs.entry(run.name()).or_default();
                runs.retain(|earlier| earlier.benchmark != run.benchmark);
                runs.push(run.clone());
            }
            _ => {}
        }
    }

    fn table_row(&mut self, line: &str, found: &mut Findings) -> Option<()> {
        let (first, rest) = line.split_at(line.find(char::is_whitespace)?);
        let (benchmark, label) = match first.split_once(':') {
            None => (first, None),
            Some((benchmark, label)) => match kept_label(label) {
                // A profiler that prints a report has no score.
                Some(label) if !rest.contains(" NaN ") => (benchmark, Some(label)),
                _ => return Some(()),
            },
        };
        let cells = regex!(concat!(
            r"^(.*)\s(thrpt|avgt|sample|ss)\s+(?:[0-9]+\s+)?(-?[0-9]+[.,][0-9]+|[^\s0-9]+ 0)",
            r"(?:\s+[^\s0-9]{1,3}\s*[0-9.,]+)?\s+([^\s0-9]\S*)$"
        ));
        let (_, [parameters, mode, score, unit]) = cells.captures(rest)?.extract();
        let mut run = Run {
            benchmark: benchmark.to_owned(),
            mode: mode.to_owned(),
            params: self.parameters(first, parameters)?,
            ..Run::default()
        };
        let mut ran = self.runs.get(&run.name()).into_iter().flatten();
        if let Some(ran) = ran.find(|ran| ran.is_shown_as(benchmark)) {
            run = ran.clone();
        }
        // The table has `≈ 0` for zero.
        let score = if score.ends_with(" 0") {
            0.0
        } else {
            number(score)?
        };
        let samples = if label.is_none() {
            &run.samples[..]
        } else {
            &[]
        };
        if found.unterminated && label.is_some() && !unit.ends_with("/op") {
            return None;
        }
        self.rows
            .printed(run.row(label, score, unit, samples)?, found);
        Some(())
    }

    /// Values may be empty or hold spaces, so they are cut where the header's columns end.
    fn parameters(&self, name: &str, text: &str) -> Option<IndexMap<String, String>> {
        let mut at = name.chars().count();
        let mut rest = text.chars();
        let mut parameters = IndexMap::new();
        for (key, end) in self.columns.as_ref()? {
            let value: String = rest.by_ref().take(end.checked_sub(at)?).collect();
            if !rest.as_str().starts_with(' ') || !value.starts_with(' ') {
                return None;
            }
            if value.trim() != "N/A" {
                parameters.insert(key.clone(), value.trim().to_owned());
            }
            at = *end;
        }
        rest.as_str().trim().is_empty().then_some(parameters)
    }
}
