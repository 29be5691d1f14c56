//! BenchmarkDotNet's summary table, on the console or in Markdown, and its JSON.

use quick_xml::escape;
use serde::Deserialize;

use super::rows::{Row, Rows, nanoseconds, with_parameters};
use crate::metric::{number, unit};
use crate::results::{Findings, Parser, excerpt};

const FORM: &str = "a row whose numbers have only one reading (`--exporters json` gives those)";
/// The columns that describe the job. Any other before `Mean` is a parameter.
const JOB_COLUMNS: &str = "Job Runtime Platform Jit Toolchain Affinity EnvironmentVariables \
    PowerPlanMode Server Concurrent Force BuildConfiguration Arguments NuGetReferences \
    RunStrategy LaunchCount WarmupCount IterationCount IterationTime InvocationCount \
    UnrollFactor MinIterationCount MaxIterationCount MinWarmupIterationCount \
    MaxWarmupIterationCount";

#[derive(Default)]
pub(super) struct BenchmarkDotNet {
    rows: Rows,
    /// The class that ran last, which the table leaves out unless it joins several.
    class: Option<String>,
    /// The header of the table in hand.
    columns: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Report {
    benchmarks: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    /// `Class.Method: Job [parameters]`.
    #[serde(default)]
    display_info: String,
    namespace: Option<String>,
    r#type: String,
    method: String,
    method_title: Option<String>,
    /// `a=1&b=2`.
    #[serde(default)]
    parameters: String,
    statistics: Option<Statistics>,
    memory: Option<Memory>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Statistics {
    mean: f64,
    #[serde(default)]
    original_values: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Memory {
    bytes_allocated_per_operation: Option<f64>,
}

impl Parser for BenchmarkDotNet {
    fn line(&mut self, line: &str, found: &mut Findings) {
        if let Some(running) = line.strip_prefix("// Benchmark: ") {
            self.class = running.split_once('.').map(|(class, _)| class.to_owned());
        } else if line.starts_with("Method,") || line.starts_with("Method;") {
            let advice =
                "BenchmarkDotNet's CSV is not read; use its Markdown or `--exporters json`";
            self.rows.unread_form(advice);
        }
        if !line.contains('|') {
            return self.columns.clear();
        }
        let cells = cells(line);
        if self.columns.is_empty() {
            if !cells.iter().any(|cell| cell == "Method") {
                return;
            }
            if cells.iter().any(|cell| split_header(cell).0 == "Mean") {
                self.columns = cells;
            } else {
                self.rows
                    .unread_form("the table has no Mean; show it, or use `--exporters json`");
            }
        } else if line.contains(char::is_alphanumeric)
            && (!line.trim_end().ends_with('|') || self.row(&cells, found).is_none())
        {
            found.unreadable(FORM, line);
        }
    }

    fn json(&mut self, text: &str, found: &mut Findings) {
        let Some(Report { benchmarks }) = found.decode(text) else {
            return;
        };
        for entry in benchmarks {
            let title = entry.method_title.as_ref().unwrap_or(&entry.method);
            // A value may hold `&`, so it ends where the next key starts.
            let key = regex!(r"(?:^|&)(\w+)=");
            let pairs = key
                .captures_iter(&entry.parameters)
                .zip(key.split(&entry.parameters).skip(1));
            let pairs = pairs.map(|(key, value)| (key[1].to_owned(), value));
            let name = name(title, pairs);
            let Some(statistics) = entry.statistics else {
                report_failure(&name, found);
                continue;
            };
            let job = entry.display_info.split_once(&format!("{title}: "));
            let job = job.and_then(|(_, job)| job.split(" [").next());
            let class: Vec<_> = entry.namespace.into_iter().chain([entry.r#type]).collect();
            let scope = scope(&class.join("."), job.unwrap_or_default());
            let time = Row::time(&name, statistics.mean, "ns").samples(statistics.original_values);
            let bytes = entry
                .memory
                .and_then(|memory| memory.bytes_allocated_per_operation);
            for row in [time]
                .into_iter()
                .chain(bytes.map(|bytes| allocated(&name, bytes)))
            {
                self.rows.reported(row.scope(&scope), found);
            }
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        self.rows.finish(found);
    }
}

impl BenchmarkDotNet {
    fn row(&mut self, cells: &[String], found: &mut Findings) -> Option<()> {
        if cells.len() != self.columns.len() {
            return None;
        }
        let columns = self.columns.iter().map(|column| split_header(column));
        let row: Vec<_> = columns.zip(cells.iter().map(String::as_str)).collect();
        let at = |title: &str| row.iter().position(|((column, _), _)| *column == title);
        let (method, mean) = (at("Method")?, at("Mean")?);
        let described = row
            .get(method + 1..mean)?
            .iter()
            .map(|((column, _), cell)| (*column, *cell));
        let (job, parameters): (Vec<_>, Vec<_>) = described
            .filter(|(column, _)| *column != "Categories")
            .partition(|(column, _)| JOB_COLUMNS.split(' ').any(|job| job == *column));
        let name = name(row[method].1, parameters);
        let ((_, header_unit), cell) = row[mean];
        if cell == "NA" {
            report_failure(&name, found);
            return Some(());
        }
        let (value, unit) = quantity(cell, header_unit)?;
        let time = Row::time(&name, nanoseconds(value, unit)?, "ns");

        let class = match &row[..method] {
            [] => self
                .class
                .clone()
                .unwrap_or_else(|| class_of_file(&found.source)),
            before => before
                .iter()
                .map(|(_, cell)| *cell)
                .collect::<Vec<_>>()
                .join("."),
        };
        let job: Vec<_> = job.into_iter().map(|(_, cell)| cell).collect();
        let scope = scope(&class, &job.join(" "));
        self.rows.printed(time.scope(&scope), found);
        let bytes = match at("Allocated").map(|at| row[at]) {
            None | Some((_, "NA" | "?")) => return Some(()),
            Some((_, "-")) => 0.0,
            Some(((_, header_unit), cell)) => {
                let (value, unit) = quantity(cell, header_unit)?;
                // Its KB has 1024 bytes.
                let unit = if unit == "B" {
                    unit.to_owned()
                } else {
                    unit.replace('B', "iB")
                };
                unit::convert(value, &unit, "B")?
            }
        };
        self.rows
            .printed(allocated(&name, bytes).scope(&scope), found);
        Some(())
    }
}

/// The text of each cell, without the bold type and the entities of the GitHub exporter.
fn cells(line: &str) -> Vec<String> {
    let line = line.trim().trim_start_matches('|');
    let line = line
        .strip_suffix('|')
        .unwrap_or(line)
        .replace("\\|", "&#124;");
    let cells = line.split('|').map(|cell| {
        let cell = cell.trim();
        let plain = cell
            .strip_prefix("**")
            .and_then(|cell| cell.strip_suffix("**"));
        let cell = plain.unwrap_or(cell).trim();
        escape::unescape(cell).unwrap_or(cell.into()).into_owned()
    });
    cells.collect()
}

/// `Mean [ns]` as its title and unit.
fn split_header(header: &str) -> (&str, &str) {
    let split = header
        .strip_suffix(']')
        .and_then(|header| header.split_once(" ["));
    split.unwrap_or((header, ""))
}

fn quantity<'a>(cell: &'a str, header_unit: &'a str) -> Option<(f64, &'a str)> {
    let digits = cell.trim_end_matches(char::is_alphabetic);
    let unit = [&cell[digits.len()..], header_unit]
        .into_iter()
        .find(|unit| !unit.is_empty())?;
    // Some cultures group thousands with a space.
    let joined = regex!(r"\s(\d{3})\b").replace_all(digits, "$1");
    Some((number::parse(&joined)?, unit))
}

/// A title with spaces is in quotes. `?` stands for null, and for a parameter of another method.
fn name<'a>(
    title: &str,
    parameters: impl IntoIterator<Item = (impl std::fmt::Display, &'a str)>,
) -> String {
    let parameters = parameters.into_iter().filter(|(_, value)| *value != "?");
    with_parameters(title.trim_matches('\''), parameters)
}

fn scope(class: &str, job: &str) -> String {
    // A job without a name gets one such as `Job-QWERTY`, which may differ in the next run.
    let job = regex!(r"\bJob-[A-Z]{6}\b|\bDefaultJob\b").replace_all(job, "");
    match (class, job.trim()) {
        ("", "") => String::new(),
        (_, "") => format!("{class}."),
        (_, job) => format!("{class}[{job}]."),
    }
}

/// An exported file is named `Namespace.Class-report-github.md`.
fn class_of_file(path: &str) -> String {
    let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
    file.split_once("-report")
        .map_or("", |(class, _)| class)
        .to_owned()
}

fn allocated(name: &str, bytes: f64) -> Row {
    Row::secondary(name, "allocated", bytes, "B")
}

fn report_failure(name: &str, found: &mut Findings) {
    found.failure(format!("`{}` failed and has no result", excerpt(name)));
}
