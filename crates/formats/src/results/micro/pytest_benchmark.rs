//! pytest-benchmark's tables and JSON.

use std::collections::HashSet;

use serde::Deserialize;

use super::rows::{MAX_HELD, Row, Rows, is_rule};
use crate::metric::{number, unit};
use crate::results::{Findings, Parser, excerpt};

#[derive(Default)]
pub(super) struct PytestBenchmark {
    rows: Rows,
    /// The group that the last title named, and a `/`.
    group: String,
    /// Whether the last line was a title, which a header must follow.
    after_title: bool,
    table: Option<Table>,
    /// A name that one table has twice, for tests in different files or classes.
    repeated: Option<String>,
}

struct Table {
    unit: String,
    columns: usize,
    mean: usize,
    names: HashSet<String>,
    /// Whether the rule under the header has passed.
    open: bool,
}

#[derive(Deserialize)]
struct Report {
    benchmarks: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    #[serde(default)]
    fullname: String,
    stats: Stats,
}

#[derive(Deserialize)]
struct Stats {
    mean: f64,
    #[serde(default)]
    data: Vec<f64>,
}

impl Parser for PytestBenchmark {
    fn line(&mut self, line: &str, found: &mut Findings) {
        let summary = regex!(r"^=* ?(?:[0-9]+ \w+, )*[0-9]+ (?:failed|errors?)\b.* in [0-9.]+ ?s");
        if line.trim().is_empty() {
            return;
        }
        let after_title = std::mem::take(&mut self.after_title);
        if let Some(title) = regex!(r"^-* benchmark(?: '(.*)')?: [0-9]+ tests").captures(line) {
            self.check_table_ended(found);
            let group = title.get(1).map(|group| format!("{}/", group.as_str()));
            self.group = group.unwrap_or_default();
            self.after_title = true;
        } else if let Some(header) = regex!(r"^Name\s\(time\sin\s(\S+)\)(.*)").captures(line) {
            self.start_table(&header[1], &header[2]);
        } else if after_title {
            found.unreadable("a header that starts with `Name (time in`", line);
        } else if summary.is_match(line) {
            let summary = excerpt(line.trim_matches(['=', ' ']));
            found.failure(format!("pytest reported `{summary}`"));
        } else if is_rule(line, b'-') {
            self.table = self.table.take().filter(|table| !table.open);
            self.table.iter_mut().for_each(|table| table.open = true);
        } else if self.table.is_some() && self.row(line, found).is_none() {
            found.unreadable("a name and a number in each column", line);
        }
    }

    fn json(&mut self, text: &str, found: &mut Findings) {
        let Some(Report { benchmarks }) = found.decode(text) else {
            return;
        };
        for Entry {
            name,
            fullname,
            stats,
        } in benchmarks
        {
            let scope = fullname.strip_suffix(&name).unwrap_or(&fullname);
            let row = Row::time(&name, stats.mean, "s").samples(stats.data);
            self.rows.reported(row.scope(scope), found);
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        self.check_table_ended(found);
        if let Some(name) = self
            .repeated
            .take()
            .filter(|name| !self.rows.is_reported(name))
        {
            found.problem(format!(
                "two tests are shown as `{}`; use `--benchmark-name=long` or `--benchmark-json`",
                excerpt(&name)
            ));
        }
        self.rows.finish(found);
    }
}

impl PytestBenchmark {
    fn check_table_ended(&mut self, found: &mut Findings) {
        if self.table.take().is_some() {
            found.problem("the table of benchmarks is cut off");
        }
    }

    fn start_table(&mut self, unit: &str, header: &str) {
        let columns = header
            .split_whitespace()
            .filter(|word| !word.starts_with('('));
        let columns: Vec<_> = columns.collect();
        let mean = columns.iter().position(|column| *column == "Mean");
        self.table = mean.map(|mean| Table {
            unit: unit.to_owned(),
            columns: columns.len(),
            mean,
            names: HashSet::new(),
            open: false,
        });
        if mean.is_none() {
            self.rows
                .unread_form("the table has no Mean; add `mean` to `--benchmark-columns`");
        }
    }

    fn row(&mut self, line: &str, found: &mut Findings) -> Option<()> {
        let table = self.table.as_mut().filter(|_| !found.unterminated)?;
        // A name may hold spaces and numbers, so the cells are taken from the right.
        let last_cell = regex!(r"\s([0-9][0-9,.;]*|inf)(?:\s+\([^()\s]+\))?\s*$");
        let (mut name, mut mean) = (line, "");
        for column in (0..table.columns).rev() {
            let cell = last_cell.captures(name)?;
            name = name[..cell.get_match().start()].trim_end();
            if column == table.mean {
                mean = cell.get(1)?.as_str();
            }
        }
        // With `--benchmark-compare` each name ends in the run that it is from.
        let name = match name.rsplit_once(" (").filter(|_| name.ends_with(')')) {
            None => name,
            Some((name, "NOW)")) => name,
            Some(_) => {
                self.rows
                    .unread_form("the table has only saved runs; use their JSON files");
                return Some(());
            }
        };
        let mean = unit::convert(number::parse_grouped(mean)?, &table.unit, "s")?;
        let path = name.split('[').next()?.rfind("::").map_or(0, |at| at + 2);
        let (path, test) = name.split_at(path);
        if table.names.len() < MAX_HELD && !table.names.insert(name.to_owned()) {
            self.repeated = Some(test.to_owned());
            return Some(());
        }
        let scope = if path.is_empty() { &self.group } else { path };
        self.rows
            .printed(Row::time(test, mean, "s").scope(scope), found);
        Some(())
    }
}
