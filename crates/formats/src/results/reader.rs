//! Feeds a command's output, or files, to the parser of a format.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;

use super::json_blocks::{JsonBlocks, MAX_DOCUMENT};
use super::lines::{Line, Lines};
use super::{Findings, Format, Parser};

/// What a line of text has beyond this many bytes is dropped.
const MAX_LINE: usize = 1 << 20;

/// Takes output as it arrives, through [`Write`], and keeps none but the line or document in hand.
pub struct Reader {
    lines: Lines,
    parsing: Parsing,
}

struct Parsing {
    parser: Box<dyn Parser>,
    json: Option<JsonBlocks>,
    found: Findings,
}

impl Reader {
    /// `test` is the test's id, and `source` is what messages call the output.
    pub fn new(format: Format, test: &str, source: &str) -> Self {
        Self::adding_to(Findings::new(format, test), source)
    }

    fn adding_to(mut found: Findings, source: &str) -> Self {
        let format = found.format;
        found.source = source.to_owned();
        found.line = 0;
        let limit = format.json_marker.map_or(MAX_LINE, |_| MAX_DOCUMENT);
        Self {
            lines: Lines::new(limit, format.line_marker),
            parsing: Parsing {
                parser: (format.parser)(),
                json: format.json_marker.map(JsonBlocks::new),
                found,
            },
        }
    }

    pub fn finish(mut self) -> Findings {
        self.parsing.found.unterminated = true;
        self.lines.finish(|line| self.parsing.line(line));
        self.parsing.found.unterminated = false;
        let Parsing {
            mut parser,
            json,
            mut found,
        } = self.parsing;
        if let Some(mut json) = json {
            json.finish(&mut *parser, &mut found);
        }
        found.line = 0;
        parser.finish(&mut found);
        found
    }
}

impl Parsing {
    fn line(&mut self, line: Line) {
        self.found.line = line.number;
        let mut text = line.text;
        if let Some(json) = &mut self.json {
            json.line(text, &mut *self.parser, &mut self.found);
        }
        if line.cut {
            // The last word may be the start of a longer number.
            text = text.rsplit_once(' ').map_or("", |(words, _)| words);
            self.found
                .warn("the line is too long, so its end was not read");
        }
        self.parser.line(text, &mut self.found);
    }
}

impl Write for Reader {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.lines.push(bytes, |line| self.parsing.line(line));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Findings {
    /// Adds what is in the file at `path`, which messages call `source`.
    #[must_use]
    pub fn with_file(self, path: &Path, source: &str) -> Self {
        let before = self.values_read();
        let mut reader = Reader::adding_to(self, source);
        let copied = File::open(path)
            .and_then(|file| io::copy(&mut DecodeReaderBytes::new(file), &mut reader));
        let mut found = reader.finish();
        match copied {
            Err(error) => found.problem(format!("cannot read the file: {error}")),
            Ok(_) if found.values_read() == before => found.empty_files.push(source.to_owned()),
            Ok(_) => {}
        }
        found
    }
}
