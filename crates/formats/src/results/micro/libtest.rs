//! Rust's built-in `#[bench]` harness, as text or with `--format json`.

use indexmap::IndexSet;
use serde::Deserialize;

use super::rows::{MAX_HELD, Row, Rows, nanoseconds};
use crate::metric::number;
use crate::results::{Findings, Parser, excerpt};

const FORM: &str = "`test name ... bench: time ns/iter (+/- spread)`";

#[derive(Default)]
pub(super) struct Libtest {
    pub(super) rows: Rows,
    /// The name of the target that Cargo is running, and `::`.
    pub(super) target: String,
    /// Each as its name and hash.
    executables: IndexSet<(String, String)>,
    /// A test that printed something between its name and its result.
    waiting: Option<String>,
}

#[derive(Deserialize)]
struct Event {
    name: Option<String>,
    event: Option<String>,
    median: Option<f64>,
    /// Counts millions of bytes despite its name.
    mib_per_second: Option<f64>,
}

impl Parser for Libtest {
    fn line(&mut self, line: &str, found: &mut Findings) {
        if line.starts_with("{ \"type\": ") {
            return self.event(line, found);
        }
        if line.contains("time:   [") {
            self.rows
                .unread_form("this is Criterion's output; use `format: criterion`");
        } else if line.contains("Running ") {
            self.note_target(line);
        }
        let failures = [
            "test result: FAILED",
            "error: bench failed",
            "error: could not compile",
        ];
        if failures.iter().any(|start| line.starts_with(start)) {
            return found.failure(format!("the run reported `{}`", excerpt(line)));
        }
        let mut rest = line;
        if line.contains(" ...")
            && let Some(test) = regex!(r"(?:^|\W)test (.+?) +\.\.\.(?: |$)(.*)").captures(line)
        {
            let (_, [name, after]) = test.extract();
            self.waiting = Some(name.to_owned());
            rest = after;
        }
        if rest.contains("bench:") && (self.waiting.is_some() || rest.contains("/iter")) {
            if self.result(rest, found).is_none() {
                found.unreadable(FORM, line);
            }
        } else if let Some(name) = &self.waiting {
            match rest.split([' ', ',']).next() {
                Some("FAILED") => found.failure(format!("`{}` failed", excerpt(name))),
                Some("ok" | "ignored") if rest != line || line == "ok" => {}
                _ => return,
            }
            self.waiting = None;
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        if let Some(name) = self.waiting.take() {
            found.unreadable("a result after the benchmark's name", &name);
        }
        self.rows.finish(found);
    }
}

impl Libtest {
    fn note_target(&mut self, line: &str) {
        let running = regex!(r"^\s*Running .*[/\\](\w+)-([0-9a-f]{16})\b");
        let Some((_, [name, hash])) = running.captures(line).map(|found| found.extract()) else {
            return;
        };
        if self.executables.len() == MAX_HELD {
            self.executables.clear();
        }
        // Two crates may each have a target of this name. The hash changes with the compiler.
        let (at, _) = self
            .executables
            .insert_full((name.to_owned(), hash.to_owned()));
        let earlier = self.executables.iter().take(at);
        self.target = match earlier.filter(|(other, _)| other == name).count() {
            0 => format!("{name}::"),
            count => format!("{name}#{}::", count + 1),
        };
    }

    fn result(&mut self, text: &str, found: &mut Findings) -> Option<()> {
        let name = self.waiting.take()?;
        let parts = regex!(r"bench:\s*(\S+) (\S+)/iter \(\+/- [^)]+\)(.*)").captures(text)?;
        let (_, [value, unit, rest]) = parts.extract();
        let row = measurement(&name, number::parse_grouped(value)?, unit);
        self.rows.printed(row.scope(&self.target), found);
        if let Some(rate) = rest.trim().strip_prefix('=') {
            let rate = number::parse_grouped(rate.strip_suffix("MB/s")?)?;
            let row = Row::secondary(&name, "MB/s", rate, "MB/s");
            self.rows.printed(row.scope(&self.target), found);
        }
        Some(())
    }

    fn event(&mut self, line: &str, found: &mut Findings) {
        let Ok(event) = serde_json::from_str::<Event>(line) else {
            return found.unreadable("an event of libtest's JSON", line);
        };
        let Some(name) = event.name else { return };
        if event.event.as_deref() == Some("failed") {
            found.failure(format!("`{}` failed", excerpt(&name)));
        }
        let time = event.median.map(|time| Row::time(&name, time, "ns"));
        let rate = event.mib_per_second;
        let rate = rate.map(|rate| Row::secondary(&name, "MB/s", rate, "MB/s"));
        for row in time.into_iter().chain(rate) {
            self.rows.reported(row.scope(&self.target), found);
        }
    }
}

/// A time in nanoseconds, or in its own unit what else Criterion was set to measure, such as cycles.
pub(super) fn measurement(name: &str, value: f64, unit: &str) -> Row {
    match nanoseconds(value, unit) {
        Some(time) => Row::time(name, time, "ns"),
        None => Row::time(name, value, unit),
    }
}
