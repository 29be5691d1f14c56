//! `go test -bench`, with or without `-v` and `-json`.

use std::collections::HashMap;
use std::mem::take;

use serde::Deserialize;

use super::rows::{MAX_HELD, Row};
use crate::results::{Findings, Parser, excerpt};

const FORM: &str = "`BenchmarkName iterations value unit ...`";
const UNITS: [&str; 4] = ["ns/op", "MB/s", "B/op", "allocs/op"];
/// The longest line that is put together from `-json` events.
const MAX_LINE: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Go {
    /// The import path and a dot.
    package: String,
    /// A benchmark that printed something between its name and its numbers.
    waiting: Option<String>,
    /// The start of a line that the next `-json` event continues.
    unfinished: String,
    /// Held back, because only all the names of a package tell what their endings mean.
    rows: Vec<Row>,
    /// By package: the `-8` for GOMAXPROCS that all its names end in, or nothing.
    endings: HashMap<String, String>,
    failed: bool,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "Output", default)]
    output: String,
}

impl Parser for Go {
    fn line(&mut self, line: &str, found: &mut Findings) {
        if !line.starts_with('{') || !line.contains("\"Action\":") {
            return self.text(line, found);
        }
        let Ok(Event { output }) = serde_json::from_str(line) else {
            return found.unreadable("an event of `go test -json`", line);
        };
        for part in output.split_inclusive('\n') {
            self.unfinished.push_str(part);
            if part.ends_with('\n') || self.unfinished.len() > MAX_LINE {
                let line = take(&mut self.unfinished);
                self.text(line.trim_end_matches(['\r', '\n']), found);
            }
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        if self.unfinished.starts_with("Benchmark") {
            found.unreadable(FORM, &self.unfinished);
        }
        self.stop_waiting(found);
        self.add_rows(found);
    }
}

impl Go {
    fn text(&mut self, line: &str, found: &mut Findings) {
        if let Some(package) = line.strip_prefix("pkg: ") {
            self.stop_waiting(found);
            self.package = format!("{}.", package.trim());
            return;
        }
        // What `b.Log` wrote may quote a result or a failure.
        if line.starts_with("    ") && regex!(r"^ +\S+\.go:\d+: ").is_match(line) {
            return;
        }
        let (name, rest) = split_name(line).map_or((None, line), |(name, rest)| (Some(name), rest));
        let fatal = ["panic: ", "fatal error: ", "FAIL\t"];
        if rest.contains("--- FAIL")
            || fatal.iter().any(|start| rest.starts_with(start))
            || (line == "FAIL" && !self.failed)
        {
            self.failed = true;
            self.waiting = None;
            let words: Vec<_> = line.split_whitespace().collect();
            return found.failure(format!("Go reported `{}`", excerpt(&words.join(" "))));
        }
        if rest.contains("--- SKIP") {
            self.waiting = None;
            return;
        }
        let values = name
            .and_then(|_| values(rest))
            .or_else(|| values_after_text(rest));
        let values = values.filter(|values| !(found.unterminated && ends_in_part_of_unit(values)));
        match (name, values) {
            (Some(name), Some(values)) => {
                self.stop_waiting(found);
                self.hold(name, &values, found);
            }
            (None, Some(values)) => match self.waiting.take() {
                Some(name) => self.hold(&name, &values, found),
                None => found.unreadable(FORM, line),
            },
            (Some(_), None) if rest.contains(" ns/") || regex!(r"^\s*\d+\t").is_match(rest) => {
                found.unreadable(FORM, line);
            }
            (Some(name), None) if line.contains('\t') => {
                self.stop_waiting(found);
                self.waiting = Some(name.to_owned());
            }
            _ => {}
        }
    }

    fn stop_waiting(&mut self, found: &mut Findings) {
        if let Some(name) = self.waiting.take() {
            found.unreadable("numbers after the benchmark's name", &name);
        }
    }

    fn hold(&mut self, name: &str, values: &[(f64, &str)], found: &mut Findings) {
        let ending = processors_ending(name);
        let common = self.endings.entry(self.package.clone());
        let common = common.or_insert_with(|| ending.to_owned());
        if common != ending {
            common.clear();
        }
        self.rows.extend(values.iter().map(|&(value, unit)| {
            let row = match unit {
                "ns/op" => Row::time(name, value, unit),
                _ => Row::secondary(name, unit, value, unit),
            };
            row.scope(&self.package)
        }));
        if self.rows.len() >= MAX_HELD {
            self.add_rows(found);
        }
    }

    fn add_rows(&mut self, found: &mut Findings) {
        for mut row in self.rows.drain(..) {
            let ending = self.endings.get(&row.scope).map_or(0, String::len);
            row.benchmark.truncate(row.benchmark.len() - ending);
            row.add_to(found);
        }
    }
}

/// The benchmark's name and what follows it. Text without a line ending may come before the name.
fn split_name(line: &str) -> Option<(&str, &str)> {
    if !line.contains("Benchmark") {
        return None;
    }
    let found = regex!(r"(Benchmark(?:[^\s\p{Ll}]\S*)?) *\t(.*)")
        .captures(line)
        .or_else(|| regex!(r"^\s*(Benchmark(?:[^\s\p{Ll}]\S*)?) +(.*)").captures(line))?;
    let (_, [name, rest]) = found.extract();
    Some((name, rest))
}

/// The values and units of `iterations value unit ...`.
fn values(text: &str) -> Option<Vec<(f64, &str)>> {
    let mut words = text.split_whitespace();
    words.next()?.parse::<u64>().ok()?;
    let mut values = Vec::new();
    while let Some(value) = words.next() {
        let unit = words.next().filter(|unit| unit.parse::<f64>().is_err())?;
        values.push((value.parse().ok()?, unit));
    }
    // Without Go's tabs or its own unit, this may be something that the benchmark printed.
    (!values.is_empty() && (text.trim().contains('\t') || text.contains("ns/op"))).then_some(values)
}

/// The same after text that the benchmark printed.
fn values_after_text(text: &str) -> Option<Vec<(f64, &str)>> {
    if !text.contains(" ns/op") {
        return None;
    }
    values(regex!(r"\d\t *\S+ ns/op.*").find(text)?.as_str())
}

fn ends_in_part_of_unit(values: &[(f64, &str)]) -> bool {
    let is_part = |last: &str| {
        UNITS
            .iter()
            .any(|unit| *unit != last && unit.starts_with(last))
    };
    values.last().is_some_and(|(_, last)| is_part(last))
}

/// The end of `name` that could be GOMAXPROCS, which Go leaves out when it is 1.
fn processors_ending(name: &str) -> &str {
    // A function's name has no hyphen of its own, while `size-1024` may name a sub-benchmark.
    let ending = if name.contains('/') {
        regex!(r"-(?:[2-9]|[1-9][0-9]{1,2})$")
    } else {
        regex!(r"-[0-9]+$")
    };
    ending.find(name).map_or("", |ending| ending.as_str())
}
