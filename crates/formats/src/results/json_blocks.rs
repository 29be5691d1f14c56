//! Finds the JSON documents among the other lines of an output.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::IgnoredAny;

use super::{Findings, Parser};

/// The largest JSON document that is read.
pub(super) const MAX_DOCUMENT: usize = 32 << 20;

/// Collects each run of lines that could be JSON, and parses it when it ends.
pub(super) struct JsonBlocks {
    marker: &'static str,
    block: String,
    first_line: usize,
    too_large: bool,
}

impl JsonBlocks {
    pub(super) fn new(marker: &'static str) -> Self {
        Self {
            marker,
            block: String::new(),
            first_line: 0,
            too_large: false,
        }
    }

    pub(super) fn line(&mut self, line: &str, parser: &mut dyn Parser, found: &mut Findings) {
        let text = line.trim_start();
        let opens = text.starts_with(['{', '[']);
        let continues = if opens {
            self.block.trim_end().ends_with([',', ':', '['])
        } else {
            text.starts_with(|c: char| "\"}],:-".contains(c) || c.is_ascii_digit())
                || ["", "true", "false", "null", "NaN", "Infinity"]
                    .contains(&text.trim_end().trim_end_matches(','))
        };
        if !continues {
            self.finish(parser, found);
        }
        if self.block.is_empty() {
            if !opens {
                return;
            }
            self.first_line = found.line;
        }
        self.too_large |= self.block.len() + line.len() >= MAX_DOCUMENT;
        if !self.too_large || self.block.is_empty() {
            self.block.push_str(line);
            self.block.push('\n');
        }
    }

    pub(super) fn finish(&mut self, parser: &mut dyn Parser, found: &mut Findings) {
        if self.block.contains(self.marker) {
            let line = found.line;
            self.parse(parser, found);
            found.line = line;
        }
        self.block.clear();
        self.too_large = false;
    }

    fn parse(&self, parser: &mut dyn Parser, found: &mut Findings) {
        let text = null_for_nan(self.block.trim_end());
        let mut documents = serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>();
        let mut start = 0;
        found.line = self.first_line;
        while let Some(document) = documents.next() {
            match document {
                Ok(_) => {
                    let document = &text[start..documents.byte_offset()];
                    if document.contains(self.marker) {
                        parser.json(document, found);
                    }
                    found.line += document.matches('\n').count();
                    start += document.len();
                }
                Err(_) if !text[start..].contains(self.marker) => return,
                Err(_) if self.too_large => {
                    let limit = MAX_DOCUMENT >> 20;
                    return found.problem(format!("the JSON is larger than {limit} MiB"));
                }
                Err(error) => {
                    found.line = self.first_line;
                    return found.json_problem("not valid JSON", &error);
                }
            }
        }
    }
}

/// Python and Google Benchmark write `NaN` and `Infinity`, which JSON does not have.
fn null_for_nan(text: &str) -> Cow<'_, str> {
    static STRING_OR_NAN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"("(?:[^"\\\n]|\\.)*")|-?(?:NaN|Infinity)"#).expect("the pattern is valid")
    });
    if !text.contains("NaN") && !text.contains("Infinity") {
        return Cow::Borrowed(text);
    }
    STRING_OR_NAN.replace_all(text, |found: &Captures| {
        found.get(1).map_or("null", |text| text.as_str()).to_owned()
    })
}
