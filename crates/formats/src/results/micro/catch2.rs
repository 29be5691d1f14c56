//! The console and XML reporters of Catch2, versions 2 and 3.

use std::mem::take;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, escape};

use super::rows::{Row, Rows, is_rule, nanoseconds};
use crate::metric::number;
use crate::results::{Findings, Parser, excerpt};

/// The most lines of a wrapped name or heading, and the deepest sections, that are kept.
const MAX_PARTS: usize = 50;
/// How much of a table's rule is over the columns that follow the name.
const NUMBERS_WIDTH: usize = 42;

#[derive(Default)]
pub(super) struct Catch2 {
    rows: Rows,
    console: Console,
    /// Present from the root element's start to its end.
    xml: Option<Xml>,
}

impl Parser for Catch2 {
    fn line(&mut self, line: &str, found: &mut Findings) {
        if line.contains("<Catch") && regex!(r"<Catch(?:2TestRun)?[ >]").is_match(line) {
            self.check_xml_ended(found);
            self.xml = Some(Xml::default());
        } else if line.contains("<testsuite") || line.contains("\"test-run\"") {
            self.rows.unread_form(
                "this reporter's output is not read; use `--reporter console` or `--reporter xml`",
            );
        }
        match &mut self.xml {
            Some(xml) if line.trim_start().starts_with('<') => {
                xml.line(line, &mut self.rows, found);
                if line.contains("</Catch") {
                    self.xml = None;
                }
            }
            _ => self.console.line(line, &mut self.rows, found),
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        self.check_xml_ended(found);
        self.console.stop_waiting(found);
        self.rows.finish(found);
    }
}

impl Catch2 {
    fn check_xml_ended(&self, found: &mut Findings) {
        if self.xml.is_some() {
            found.problem("the XML report is cut off");
        }
    }
}

#[derive(Default)]
struct Console {
    /// The lines since the last rule, and those between the last two rules.
    since_rule: Vec<String>,
    between_rules: Vec<String>,
    rule_width: usize,
    /// The test case and its sections, each followed by `/`.
    scope: String,
    /// In a table: whether the mean is in a row's first line, as with `--benchmark-no-analysis`.
    one_line_rows: Option<bool>,
    /// The lines of the name in hand, and whether each was padded to the column's width.
    name: Vec<(String, bool)>,
    /// A benchmark whose mean is on a later line.
    waiting: Option<String>,
}

impl Console {
    fn line(&mut self, line: &str, rows: &mut Rows, found: &mut Findings) {
        if is_rule(line, b'-') {
            self.between_rules = take(&mut self.since_rule);
            self.rule_width = line.trim_end().len();
            return self.name.clear();
        }
        if self.since_rule.len() < MAX_PARTS {
            self.since_rule.push(excerpt(line.trim_end()));
        }
        if is_rule(line, b'.') && line.trim_end().len() == self.rule_width {
            self.stop_waiting(found);
            self.scope = heading(&self.between_rules);
            self.one_line_rows = None;
        } else if line.starts_with("benchmark name ") && line.contains(" iterations ") {
            self.one_line_rows = Some(line.trim_end().ends_with(" mean"));
        } else if line.starts_with("test cases:") {
            self.one_line_rows = None;
            // A test that is allowed to fail is counted as `failed as expected`.
            if regex!(r"[1-9][0-9]* failed *(?:\||$)").is_match(line) {
                found.failure(format!("Catch2 reported `{}`", excerpt(line)));
            }
        } else if let Some(one_line_rows) = self.one_line_rows {
            self.table_line(line, one_line_rows, rows, found);
        }
    }

    fn table_line(&mut self, line: &str, one_line: bool, rows: &mut Rows, found: &mut Findings) {
        if line.trim().is_empty() {
            return;
        }
        self.note_name(line);
        let first_line = regex!(r"\s[0-9]+\s+[0-9]+\s+(\S+) ([num]?s|m)\s*$");
        let means = regex!(r"(\S+) ([num]?s|m)(?:\s+\S+ (?:[num]?s|m)){2}\s*$");
        let (name, mean) = if let Some((_, cause)) = line.split_once("Benchmark failed (") {
            let name = self.waiting.take().unwrap_or_else(|| self.take_name(line));
            let cause = cause.trim_end();
            return report_failure(&name, cause.strip_suffix(')').unwrap_or(cause), found);
        } else if let Some(numbers) = first_line.captures(line) {
            self.stop_waiting(found);
            let name = self.take_name(line);
            if !one_line {
                self.waiting = Some(name);
                return;
            }
            (name, numbers)
        } else if let Some(numbers) = means.captures(line)
            && let Some(name) = self.waiting.take()
        {
            self.name.clear();
            (name, numbers)
        } else {
            if self.waiting.is_none() && regex!(r"\s\s[0-9]+\s\s+[0-9]+\b").is_match(line) {
                self.name.clear();
                found.unreadable("`name samples iterations time unit`", line);
            }
            return;
        };
        // At the very end of the output, `m` may be the start of `ms`.
        let cut = found.unterminated && line.ends_with('m');
        match number::parse(&mean[1]).and_then(|value| nanoseconds(value, &mean[2])) {
            Some(time) if !cut => {
                rows.printed(Row::time(&name, time, "ns").scope(&self.scope), found)
            }
            _ => found.unreadable("a benchmark's name and mean", line),
        }
    }

    /// The widest text of the name's column, which two spaces follow.
    fn name_width(&self) -> usize {
        self.rule_width.saturating_sub(NUMBERS_WIDTH + 2)
    }

    fn note_name(&mut self, line: &str) {
        // Catch2 pads by bytes.
        let (text, rest) = line.split_at(line.floor_char_boundary(self.name_width()));
        if !text.trim().is_empty() && (rest.is_empty() || rest.starts_with("  ")) {
            if self.name.len() == MAX_PARTS {
                self.name.remove(0);
            }
            self.name.push((text.trim().to_owned(), !rest.is_empty()));
        }
    }

    /// Puts the name together again. `row` is the line on which it ends.
    fn take_name(&mut self, row: &str) -> String {
        let width = self.name_width();
        let mut name = String::new();
        let mut split_word = false;
        // A line without padding is the test's own output, unless an editor trimmed every line.
        let parts = self
            .name
            .drain(..)
            .filter(|(_, padded)| *padded || !row.ends_with(' '));
        for (part, _) in parts {
            if split_word {
                name.pop();
            } else if !name.is_empty() && !regex!(r"\S[-/\\=.:+*&]$").is_match(&name) {
                name.push(' ');
            }
            name.push_str(&part);
            split_word = part.len() == width && regex!(r"^\w+-$").is_match(&part);
        }
        name
    }

    fn stop_waiting(&mut self, found: &mut Findings) {
        if let Some(name) = self.waiting.take() {
            found.unreadable("a mean after the benchmark's name", &name);
        }
    }
}

/// Sections are indented under their test case, whose own name may be wrapped.
fn heading(lines: &[String]) -> String {
    let mut scope = String::new();
    for line in lines {
        if !scope.is_empty() {
            scope.push(if line.starts_with(' ') { '/' } else { ' ' });
        }
        scope.push_str(line.trim());
    }
    scope + "/"
}

fn report_failure(name: &str, cause: &str, found: &mut Findings) {
    found.failure(format!("`{}` failed: {}", excerpt(name), excerpt(cause)));
}

/// Catch2 writes each tag within one line, so the report is read line by line as it arrives.
#[derive(Default)]
struct Xml {
    /// The open test case and sections.
    path: Vec<String>,
    benchmark: Option<String>,
}

impl Xml {
    fn line(&mut self, line: &str, rows: &mut Rows, found: &mut Findings) {
        let mut reader = Reader::from_str(line);
        reader.config_mut().allow_unmatched_ends = true;
        reader.config_mut().expand_empty_elements = true;
        loop {
            match reader.read_event() {
                Ok(Event::Start(tag)) => {
                    if self.open(&tag, rows, found).is_none() {
                        found.unreadable("a benchmark's name and mean", line);
                    }
                }
                Ok(Event::End(tag)) if tag.name().0 == "Section" => drop(self.path.pop()),
                Ok(Event::Eof) => return,
                Ok(_) => {}
                Err(_) => return found.unreadable("a whole XML tag", line),
            }
        }
    }

    fn open(&mut self, tag: &BytesStart, rows: &mut Rows, found: &mut Findings) -> Option<()> {
        let attribute = |name: &str| {
            let attribute = tag.try_get_attribute(name).ok()??;
            Some(escape::unescape(&attribute.value).ok()?.trim().to_owned())
        };
        match tag.name().0 {
            "TestCase" => self.path = vec![attribute("name")?],
            "Section" if self.path.len() < MAX_PARTS => self.path.push(attribute("name")?),
            "BenchmarkResults" => self.benchmark = attribute("name"),
            "mean" => {
                let name = self.benchmark.take()?;
                let row = Row::time(&name, number::parse(&attribute("value")?)?, "ns");
                rows.reported(row.scope(&(self.path.join("/") + "/")), found);
            }
            "failed" => {
                let name = self.benchmark.take().unwrap_or_default();
                report_failure(&name, &attribute("message").unwrap_or_default(), found);
            }
            "OverallResult" if attribute("success").as_deref() == Some("false") => {
                let name = excerpt(&self.path.join("/"));
                found.failure(format!("the test case `{name}` failed"));
            }
            _ => {}
        }
        Some(())
    }
}
