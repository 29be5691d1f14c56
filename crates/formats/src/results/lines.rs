//! Splits output into lines as it arrives, in bounded memory whatever a tool prints.

use std::borrow::Cow;

/// One line of output, without colour codes.
pub(super) struct Line<'a> {
    /// Counted from 1.
    pub(super) number: usize,
    pub(super) text: &'a str,
    /// Whether its end was dropped for being over the limit.
    pub(super) cut: bool,
}

/// LF, CRLF and a lone CR all end a line, so a progress bar that redraws itself is many lines.
pub(super) struct Lines {
    limit: usize,
    marker: Option<u8>,
    unfinished: Vec<u8>,
    cut: bool,
    count: usize,
    after_cr: bool,
}

impl Lines {
    /// Lines that lack `marker` are counted, and may not be visited.
    pub(super) fn new(limit: usize, marker: Option<u8>) -> Self {
        Self {
            limit,
            marker,
            unfinished: Vec::new(),
            cut: false,
            count: 0,
            after_cr: false,
        }
    }

    pub(super) fn push(&mut self, mut bytes: &[u8], mut visit: impl FnMut(Line)) {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            self.keep(&bytes[..end]);
            let ends_no_text = self.after_cr && self.unfinished.is_empty();
            // A terminal turns CRLF into CR CR LF, which is still one ending.
            if !ends_no_text {
                self.emit(&mut visit);
            }
            self.after_cr = bytes[end] == b'\r';
            bytes = self.skip_unmarked(&bytes[end + 1..]);
        }
        self.keep(bytes);
    }

    pub(super) fn finish(&mut self, mut visit: impl FnMut(Line)) {
        if !self.unfinished.is_empty() {
            self.emit(&mut visit);
        }
    }

    /// Counts the leading lines that lack the marker and returns what follows them, which is much
    /// faster than visiting each. `bytes` starts a line.
    fn skip_unmarked<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let Some(marker) = self.marker.filter(|_| !self.after_cr) else {
            return bytes;
        };
        // A line over the limit is visited, so that it gets its warning.
        let ahead = &bytes[..bytes.len().min(self.limit)];
        let unmarked = memchr::memchr2(marker, b'\r', ahead).unwrap_or(ahead.len());
        let whole_lines = memchr::memrchr(b'\n', &ahead[..unmarked]).map_or(0, |end| end + 1);
        self.count += memchr::memchr_iter(b'\n', &ahead[..whole_lines]).count();
        &bytes[whole_lines..]
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = self.limit - self.unfinished.len();
        self.cut |= bytes.len() > room;
        self.unfinished
            .extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    fn emit(&mut self, visit: &mut impl FnMut(Line)) {
        self.count += 1;
        // `String::from_utf8_lossy` would take a fifth of the time of reading a long output.
        let (mut text, _) = encoding_rs::UTF_8.decode_without_bom_handling(&self.unfinished);
        if memchr::memchr(0x1b, text.as_bytes()).is_some() {
            text = Cow::Owned(anstream::adapter::strip_str(&text).to_string());
        }
        visit(Line {
            number: self.count,
            text: text.trim_start_matches('\u{feff}'),
            cut: self.cut,
        });
        self.unfinished.clear();
        self.cut = false;
    }
}

/// A line cut to a length that suits a message.
pub fn excerpt(line: &str) -> String {
    const SHOWN: usize = 1000;
    if line.len() <= SHOWN {
        return line.to_owned();
    }
    // Cutting between words leaves no half of a secret, which the redactor would not know.
    let head = &line[..line.floor_char_boundary(SHOWN)];
    format!(
        "{} ...",
        head.rsplit_once([' ', '"']).map_or("", |(words, _)| words)
    )
}
