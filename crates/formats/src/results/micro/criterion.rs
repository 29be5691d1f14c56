//! Criterion.rs: its console, its bencher form, cargo-criterion's messages and `estimates.json`.

use serde::Deserialize;

use super::libtest::{Libtest, measurement};
use super::rows::Row;
use crate::metric::number;
use crate::results::{Findings, Parser, excerpt};

const FORM: &str = "`name time: [low estimate high]`";

#[derive(Default)]
pub(super) struct Criterion {
    /// Reads `--output-format bencher` and Cargo's own lines.
    libtest: Libtest,
    /// A long name is on the line before its times.
    previous: String,
}

/// A `benchmark-complete` message of cargo-criterion.
#[derive(Deserialize)]
struct Message {
    id: String,
    typical: Typical,
    #[serde(default)]
    iteration_count: Vec<f64>,
    #[serde(default)]
    measured_values: Vec<f64>,
}

#[derive(Deserialize)]
struct Typical {
    estimate: f64,
    unit: String,
}

#[derive(Deserialize)]
struct Estimates {
    mean: Estimate,
    slope: Option<Estimate>,
}

#[derive(Deserialize)]
struct Estimate {
    point_estimate: f64,
}

impl Parser for Criterion {
    fn line(&mut self, line: &str, found: &mut Findings) {
        if line.starts_with("thread 'main' ") && line.contains(" panicked at ") {
            return found.failure(format!("the run reported `{}`", excerpt(line)));
        }
        if let Some((name, times)) = split_times(line) {
            // The change since the last run has the same layout, in percent.
            if !times.contains('%') && self.result(name, times, found).is_none() {
                found.unreadable(FORM, line);
            }
            return self.previous.clear();
        }
        self.libtest.line(line, found);
        if line.starts_with("Testing ") {
            let advice = "Criterion ran in test mode, which measures nothing; use `cargo bench`";
            self.libtest.rows.unread_form(advice);
        }
        // Progress goes to standard error, so it may come between a name and its times.
        if !line.trim().is_empty() && !line.starts_with("Benchmarking ") {
            line.trim().clone_into(&mut self.previous);
        }
    }

    fn json(&mut self, text: &str, found: &mut Findings) {
        let row = if text.contains("\"benchmark-complete\"") {
            found.decode(text).map(message)
        } else if text.contains("\"point_estimate\"") {
            estimates(text, found)
        } else {
            None
        };
        if let Some(row) = row {
            let Libtest { rows, target, .. } = &mut self.libtest;
            rows.reported(row.scope(target), found);
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        self.libtest.finish(found);
    }
}

impl Criterion {
    fn result(&mut self, name: &str, times: &str, found: &mut Findings) -> Option<()> {
        let parts = regex!(r"^\S+ \S+ +(\S+) (\S+) +\S+ \S+\]").captures(times.trim_start())?;
        let (_, [value, unit]) = parts.extract();
        let name = [name, &self.previous]
            .into_iter()
            .find(|name| !name.is_empty())?;
        let row = measurement(name, number::parse(value)?, unit);
        let Libtest { rows, target, .. } = &mut self.libtest;
        rows.printed(row.scope(target), found);
        Some(())
    }
}

/// What is before `time: [` and what is after it.
fn split_times(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.rsplit_once("time:")?;
    let times = rest.trim_start().strip_prefix('[')?;
    let in_column = rest.starts_with("  ") || rest.starts_with('\t');
    in_column.then_some((name.trim(), times))
}

fn message(message: Message) -> Row {
    let Typical { estimate, unit } = &message.typical;
    let batches = message.measured_values.iter().zip(&message.iteration_count);
    let samples = batches.map(|(total, count)| measurement("", total / count, unit).value);
    measurement(&message.id, *estimate, unit).samples(samples.collect())
}

/// The file does not hold the benchmark's name, so that comes from its path.
fn estimates(text: &str, found: &mut Findings) -> Option<Row> {
    let path = found.source.replace('\\', "/");
    let Some(folder) = path.strip_suffix("/new/estimates.json") else {
        found.problem(
            "Criterion's estimates are read only from the `new` folder of a benchmark; \
             use `file: target/criterion/**/new/estimates.json`",
        );
        return None;
    };
    let below = |root| folder.split_once(root).map(|(_, name)| name);
    let name = below("target/criterion/").or_else(|| below("criterion/"));
    let Estimates { mean, slope } = found.decode(text)?;
    // This is the estimate that the console shows.
    let typical = slope.unwrap_or(mean).point_estimate;
    Some(Row::time(name.unwrap_or(folder), typical, "ns"))
}
