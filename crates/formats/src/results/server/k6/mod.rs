//! k6's end-of-test summary, on the console or as JSON.

mod console;
mod json;
#[cfg(test)]
mod tests;

use self::console::Console;
use super::{latency, throughput};
use crate::results::findings::{Label, MAX_VALUES};
use crate::results::{Findings, Parser, excerpt};

/// The default summary lacks most of these, and rounds the data rates to two digits.
const LEFT_OUT: [&str; 10] = [
    "http_req_blocked",
    "http_req_connecting",
    "http_req_receiving",
    "http_req_sending",
    "http_req_tls_handshaking",
    "http_req_waiting",
    "group_duration",
    "data_received",
    "data_sent",
    "checks_total",
];

#[derive(Default)]
pub(super) struct K6 {
    console: Console,
    /// Held until the end, since JSON in the same output says the same more exactly.
    printed: Vec<Entry>,
    has_json: bool,
    saw_points: bool,
}

/// What a summary says about one metric, whose name has its tags in braces.
struct Entry {
    name: String,
    kind: Kind,
}

enum Kind {
    Counter {
        count: f64,
        per_second: f64,
    },
    Rate {
        hits: f64,
        total: f64,
    },
    /// Times are in milliseconds.
    Trend {
        is_time: bool,
        statistics: Vec<(String, f64)>,
    },
    CrossedThreshold,
}

impl Parser for K6 {
    fn line(&mut self, line: &str, found: &mut Findings) {
        self.saw_points |= line.starts_with('{') && line.contains(r#""type":"Point""#);
        // k6 counts an iteration that throws as complete, and exits with 0.
        if line.contains("source=stacktrace") {
            found.operations("iterations", 0.0, 1.0);
        }
        if self.printed.len() < MAX_VALUES && self.console.read(line, &mut self.printed).is_none() {
            found.unreadable("a metric of k6's summary", line);
        }
    }

    fn json(&mut self, text: &str, found: &mut Findings) {
        if let Some(entries) = json::read(text, found) {
            self.has_json = true;
            entries.into_iter().for_each(|entry| entry.add(found));
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        if self.has_json {
            return;
        }
        if self.saw_points && self.printed.is_empty() {
            found.problem("the points of `--out json` are not read; use `--summary-export FILE`");
        }
        self.printed.drain(..).for_each(|entry| entry.add(found));
    }
}

impl Entry {
    fn add(self, found: &mut Findings) {
        let name = &*self.name;
        let base = name.split('{').next().unwrap_or(name);
        match self.kind {
            Kind::CrossedThreshold => {
                found.failure(format!("a threshold on `{}` was crossed", excerpt(name)));
            }
            // k6 adds this copy of `http_req_duration` by itself.
            _ if name.ends_with("{expected_response:true}") => {}
            _ if LEFT_OUT.contains(&name) => {}
            Kind::Counter { count, .. } if name == "dropped_iterations" => {
                found.operations("iterations", count, count);
            }
            Kind::Counter { count, per_second } => {
                if name == "iterations" {
                    found.operations("iterations", count, 0.0);
                }
                let metric = format!("{name}_per_sec");
                let label = match base {
                    "http_reqs" => throughput(metric, "req/s"),
                    "iterations" => throughput(metric, "iter/s"),
                    // A script's own counter may count errors, which its name tells.
                    _ => Label::new(metric).unit("1/s"),
                };
                found.add(label, per_second);
            }
            Kind::Rate { hits, total } => match name {
                "http_req_failed" => found.operations("HTTP requests", total, hits),
                "checks" | "checks_succeeded" => found.operations("checks", total, total - hits),
                _ if matches!(base, "http_req_failed" | "checks" | "checks_failed") => {}
                _ if total > 0.0 => found.add(Label::new(name).unit("%"), 100.0 * hits / total),
                _ => {}
            },
            Kind::Trend {
                is_time,
                statistics,
            } => add_trend(name, is_time, &statistics, found),
        }
    }
}

fn add_trend(name: &str, is_time: bool, statistics: &[(String, f64)], found: &mut Findings) {
    // A trend without samples is all zeros.
    if statistics.iter().all(|(_, value)| *value == 0.0) {
        return;
    }
    if is_time && statistics.contains(&("avg".to_owned(), 0.0)) {
        let name = excerpt(name);
        return found.warn(format!(
            "left out `{name}`, which `--summary-time-unit` rounds to 0"
        ));
    }
    let has_median = statistics.iter().any(|(key, _)| key == "med");
    for (key, value) in statistics {
        let percent = key.strip_prefix("p(").and_then(|key| key.strip_suffix(')'));
        let statistic = match (key.as_str(), percent) {
            ("avg", _) => "avg".to_owned(),
            ("med", _) => "p50".to_owned(),
            (_, Some(percent)) if percent != "50" || !has_median => format!("p{percent}"),
            _ => continue,
        };
        let unit = if is_time { "ms" } else { "" };
        found.add(latency(format!("{name}_{statistic}"), unit), *value);
    }
}
