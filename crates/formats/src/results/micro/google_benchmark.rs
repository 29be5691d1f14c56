//! Google Benchmark's console table and JSON.

use std::collections::HashMap;
use std::mem::take;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::rows::{MAX_HELD, Row, Rows, nanoseconds};
use crate::metric::{implied_direction, number};
use crate::perf::Better;
use crate::results::{Findings, Parser, excerpt};

const FORM: &str = "`name time unit cpu unit iterations counters`";
const BYTES: &str = "bytes_per_second";
/// The numbers in a run's JSON that are not counters.
const BOOKKEEPING: [&str; 5] = [
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "threads",
];

#[derive(Default)]
pub(super) struct GoogleBenchmark {
    rows: Rows,
    /// The counters that the table in hand has as columns.
    columns: Option<Vec<String>>,
    /// Held back, because only its neighbours tell whether a row is an aggregate.
    runs: Vec<Run>,
}

struct Run {
    name: String,
    /// The number of repetitions, if this is an aggregate.
    iterations: u64,
    /// The console does not say, nor does JSON from before version 1.5.
    aggregate: Option<bool>,
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Report {
    benchmarks: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    run_type: Option<String>,
    #[serde(default)]
    iterations: u64,
    real_time: Option<f64>,
    cpu_time: Option<f64>,
    time_unit: Option<String>,
    #[serde(default)]
    error_occurred: bool,
    #[serde(default)]
    skipped: bool,
    #[serde(default, alias = "skip_message")]
    error_message: String,
    #[serde(flatten)]
    other: IndexMap<String, Value>,
}

impl Parser for GoogleBenchmark {
    fn line(&mut self, line: &str, found: &mut Findings) {
        if let Some(header) = regex!(r"^Benchmark\s+Time\s+CPU\s+Iterations(.*)").captures(line) {
            let names = header[1]
                .split_whitespace()
                .filter(|name| *name != "UserCounters...");
            self.columns = Some(names.map(str::to_owned).collect());
        } else if line.starts_with("name,iterations,real_time,") {
            let advice = "Google Benchmark's CSV is not read; use its console output or its JSON";
            self.rows.unread_form(advice);
        } else if let Some((name, message)) = line.split_once(" ERROR OCCURRED: ") {
            report_error(name.trim(), message.trim().trim_matches('\''), found);
        } else if let Some((name, message)) = line.split_once(" SKIPPED: '") {
            report_skip(name.trim(), message.trim().trim_end_matches('\''), found);
        } else if let Some(run) = self.printed_run(line, found) {
            self.runs.push(run);
            if self.runs.len() == MAX_HELD {
                self.add_printed(found);
            }
        } else if self.columns.is_some()
            && !line.contains(" % ")
            && regex!(r"^\S.*\s\s[\d.,]+(?: [num]?s\b| [num]?$|$)").is_match(line)
        {
            found.unreadable(FORM, line);
        }
    }

    fn json(&mut self, text: &str, found: &mut Findings) {
        let Some(Report { benchmarks }) = found.decode(text) else {
            return;
        };
        let runs = benchmarks.into_iter();
        let runs = runs
            .filter_map(|entry| reported_run(entry, found))
            .collect();
        for row in without_aggregates(runs) {
            self.rows.reported(row, found);
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        self.add_printed(found);
        self.rows.finish(found);
    }
}

impl GoogleBenchmark {
    fn add_printed(&mut self, found: &mut Findings) {
        for row in without_aggregates(take(&mut self.runs)) {
            self.rows.printed(row, found);
        }
    }

    fn printed_run(&self, line: &str, found: &mut Findings) -> Option<Run> {
        let row = regex!(r"^\s*(\S.*?)\s+(\S+) ([num]?s)\s+(\S+) ([num]?s)\s+([0-9]+)(\s.*|$)");
        let (_, [name, real, real_unit, cpu, cpu_unit, iterations, rest]) =
            row.captures(line)?.extract();
        let time = |value, unit| nanoseconds(number::parse(value)?, unit);
        let mut rows = times(name, time(real, real_unit)?, time(cpu, cpu_unit));
        let mut counters: Vec<(&str, &str)> = match self.columns.as_deref() {
            None | Some([]) => {
                let pairs = regex!(r"([^=\s][^=]*)=(\S*)").captures_iter(rest);
                let pairs = pairs.map(|pair| pair.extract().1);
                // The label that follows the counters may hold a `=` too.
                let pairs = pairs.map(|[key, value]| (key, value));
                pairs
                    .take_while(|(key, value)| counter(name, key, value).is_some())
                    .collect()
            }
            Some(columns) => {
                let pairs = columns
                    .iter()
                    .map(String::as_str)
                    .zip(rest.split_whitespace());
                let pairs = pairs.filter(|(key, value)| counter(name, key, value).is_some());
                let mut pairs: Vec<_> = pairs.collect();
                if pairs.len() < columns.len() {
                    found.unreadable("a number under each counter", line);
                    pairs.clear();
                }
                pairs
            }
        };
        let may_be_cut = |(_, value): &mut (&str, &str)| {
            found.unterminated && line.ends_with(*value) && !value.ends_with('s')
        };
        if counters.pop_if(may_be_cut).is_some() {
            found.unreadable("a line ending after the last counter", line);
        }
        rows.extend(
            counters
                .iter()
                .filter_map(|(key, value)| counter(name, key, value)),
        );
        Some(Run {
            name: name.to_owned(),
            iterations: iterations.parse().ok()?,
            aggregate: None,
            rows,
        })
    }
}

fn report_error(name: &str, message: &str, found: &mut Findings) {
    found.failure(format!("`{}` failed: {}", excerpt(name), excerpt(message)));
}

fn report_skip(name: &str, message: &str, found: &mut Findings) {
    found.warn(format!(
        "`{}` was skipped: {}",
        excerpt(name),
        excerpt(message)
    ));
}

fn times(name: &str, real: f64, cpu: Option<f64>) -> Vec<Row> {
    let cpu = cpu.map(|cpu| Row::secondary(name, "cpu_time", cpu, "ns"));
    [Row::time(name, real, "ns")]
        .into_iter()
        .chain(cpu)
        .collect()
}

/// The JSON has no units for counters, so only those that the library itself defines get one.
fn counter_row(name: &str, key: &str, value: f64) -> Row {
    let unit = match key {
        BYTES => "B/s",
        "items_per_second" => "items/s",
        _ => "",
    };
    Row::secondary(name, key, value, unit)
}

/// A counter as the console has it, such as `1.5k`, `1.07Gi/s` or `83ns`.
fn counter(name: &str, key: &str, text: &str) -> Option<Row> {
    let parts = regex!(r"^(-?[0-9.]+(?:e[-+][0-9]+)?|-?nan|-?inf)([kKMGTPEmunpfa]?)(i?)(/s|s|)$");
    let (_, [value, prefix, binary, per]) = parts.captures(text)?.extract();
    let value: f64 = value.parse().ok()?;
    let power = |prefixes: &str, prefix: &str| Some(prefixes.find(prefix)? as i32 + 1);
    let value = match (
        power("munpfa", prefix),
        power("KMGTPE", &prefix.to_uppercase()),
    ) {
        _ if prefix.is_empty() || !value.is_finite() => value,
        (Some(power), _) => format!("{value}e-{}", 3 * power).parse().ok()?,
        // Older versions print no `i`, and count bytes in powers of 1024 all the same.
        (_, power) if binary == "i" || key == BYTES => value * 1024_f64.powi(power?),
        (_, power) => format!("{value}e{}", 3 * power?).parse().ok()?,
    };
    let row = counter_row(name, key, value);
    Some(match per {
        "s" => row.better(Better::Lower),
        "/s" => row.better(implied_direction(key, Some("1/s"))?),
        _ => row,
    })
}

fn reported_run(entry: Entry, found: &mut Findings) -> Option<Run> {
    let name = &entry.name;
    if entry.error_occurred {
        report_error(name, &entry.error_message, found);
        return None;
    }
    if entry.skipped {
        report_skip(name, &entry.error_message, found);
        return None;
    }
    let aggregate = entry.run_type.map(|kind| kind == "aggregate");
    let time = |value: Option<f64>| nanoseconds(value?, entry.time_unit.as_deref()?);
    let Some(real) = time(entry.real_time) else {
        if aggregate != Some(true) && !name.ends_with("_BigO") && !name.ends_with("_RMS") {
            found.unreadable("a benchmark with `real_time` and `time_unit`", name);
        }
        return None;
    };
    let mut rows = times(name, real, time(entry.cpu_time));
    let counters = entry
        .other
        .iter()
        .filter(|(key, _)| !BOOKKEEPING.contains(&key.as_str()));
    rows.extend(counters.filter_map(|(key, value)| Some(counter_row(name, key, value.as_f64()?))));
    Some(Run {
        name: entry.name,
        iterations: entry.iterations,
        aggregate,
        rows,
    })
}

/// The single runs, and the mean of each benchmark that has only aggregates.
fn without_aggregates(mut runs: Vec<Run>) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut repetitions: HashMap<String, u64> = HashMap::new();
    // How the names of the aggregates in hand start, and the count that they all show.
    let mut group: Option<(String, u64)> = None;
    for at in 0..runs.len() {
        let own_rows = take(&mut runs[at].rows);
        let run = &runs[at];
        let is_mean_of = |name: &&str| {
            run.aggregate.unwrap_or_else(|| {
                let next = runs[at + 1..].iter().take(2);
                let next = next.filter(|next| next.iterations == run.iterations);
                let next = next.filter_map(|next| next.name.strip_prefix(*name));
                next.eq(["_median", "_stddev"])
                    || (run.iterations > 1 && repetitions.get(*name) == Some(&run.iterations))
            })
        };
        let in_group = group
            .as_ref()
            .is_some_and(|(start, count)| run.name.starts_with(start) && run.iterations == *count);
        if let Some(name) = run.name.strip_suffix("_mean").filter(is_mean_of) {
            group = Some((format!("{name}_"), run.iterations));
            if repetitions.remove(name).is_none() {
                rows.extend(own_rows.into_iter().map(|row| Row {
                    benchmark: name.to_owned(),
                    ..row
                }));
            }
        } else if !run.aggregate.unwrap_or(in_group) {
            group = None;
            *repetitions.entry(run.name.clone()).or_default() += 1;
            rows.extend(own_rows);
        }
    }
    rows
}
