//! hyperfine's console output and JSON.

use std::collections::HashMap;

use serde::Deserialize;

use super::rows::{MAX_HELD, Row, Rows};
use crate::metric::{number, unit};
use crate::results::{Findings, Parser, excerpt};

#[derive(Default)]
pub(super) struct Hyperfine {
    rows: Rows,
    names: Names,
    /// The command in hand, and whether its time is still to come.
    command: String,
    waiting: bool,
}

/// Tells apart the commands of one run that are alike, as with two `--prepare` steps.
#[derive(Default)]
struct Names(HashMap<String, usize>);

impl Names {
    fn next(&mut self, command: &str) -> String {
        // On the console, the further lines of a command cannot be told from other output.
        let name = command.lines().next().unwrap_or_default().trim();
        let count = self.0.entry(name.to_owned()).or_default();
        *count += 1;
        match count {
            1 => name.to_owned(),
            _ => format!("{name} #{count}"),
        }
    }
}

#[derive(Deserialize)]
struct Report {
    results: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    command: String,
    mean: f64,
    times: Option<Vec<f64>>,
    /// A run that a signal ended has none.
    #[serde(default)]
    exit_codes: Vec<Option<i64>>,
}

impl Parser for Hyperfine {
    fn line(&mut self, line: &str, found: &mut Findings) {
        if let Some(title) = regex!(r"^\s*Benchmark\s#?([0-9]+):\s(.*)").captures(line) {
            self.stop_waiting(found);
            if &title[1] == "1" || self.names.0.len() == MAX_HELD {
                self.names = Names::default();
            }
            self.command = self.names.next(&title[2]);
            self.waiting = true;
        } else if regex!(r"Time\s\((?:mean|abs)\s").is_match(line) {
            match seconds(line).filter(|_| self.waiting) {
                Some(mean) => self
                    .rows
                    .printed(Row::time(&self.command, mean, "s"), found),
                None => found.unreadable("a command, and then its time and unit", line),
            }
            self.waiting = false;
        } else if line.contains("Warning: Ignoring non-zero exit code")
            || (line.starts_with("Error: ") && line.contains(" terminated "))
        {
            self.waiting = false;
            let (command, line) = (excerpt(&self.command), excerpt(line.trim()));
            found.failure(format!("hyperfine reported for `{command}`: {line}"));
        } else if line.starts_with("command,mean,")
            || regex!(r"^\| *Command *\| *Mean ").is_match(line)
        {
            self.rows
                .unread_form("this export is not read; use the console output or `--export-json`");
        }
    }

    fn json(&mut self, text: &str, found: &mut Findings) {
        let Some(Report { results }) = found.decode(text) else {
            return;
        };
        let mut names = Names::default();
        for entry in results {
            let name = names.next(&entry.command);
            let failed = entry
                .exit_codes
                .iter()
                .filter(|code| **code != Some(0))
                .count();
            if failed > 0 {
                let (name, runs) = (excerpt(&name), entry.exit_codes.len());
                found.failure(format!("`{name}` failed in {failed} of {runs} runs"));
            }
            let row = Row::time(&name, entry.mean, "s");
            self.rows
                .reported(row.samples(entry.times.unwrap_or_default()), found);
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        self.stop_waiting(found);
        self.rows.finish(found);
    }
}

impl Hyperfine {
    fn stop_waiting(&mut self, found: &mut Findings) {
        if std::mem::take(&mut self.waiting) {
            found.unreadable("a time after the command", &self.command);
        }
    }
}

fn seconds(line: &str) -> Option<f64> {
    let (_, [value, unit]) = regex!(r"\):\s+(\S+)\s(\S+)\s").captures(line)?.extract();
    unit::convert(number::parse(value)?, unit, "s")
}
