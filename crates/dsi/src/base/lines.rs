//! Reads the output of tools line by line, in bounded memory whatever they print.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

/// What a line has beyond this many bytes is dropped.
const MAX_LINE: usize = 1 << 20;

/// Calls `visit` with the number and text of each line. LF, CRLF and a lone CR all end one.
pub(crate) fn for_each_line(path: &Path, mut visit: impl FnMut(usize, &str)) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(64 << 10, File::open(path)?);
    let (mut line, mut number, mut after_cr) = (Vec::new(), 0, false);
    let mut emit = |line: &mut Vec<u8>| {
        number += 1;
        visit(
            number,
            String::from_utf8_lossy(line).trim_start_matches('\u{feff}'),
        );
        line.clear();
    };
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            break;
        }
        let end = chunk.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let text = &chunk[..end.unwrap_or(chunk.len())];
        line.extend(&text[..text.len().min(MAX_LINE - line.len())]);
        let ending = end.map(|end| chunk[end]);
        if ending.is_some() && !(after_cr && end == Some(0) && ending == Some(b'\n')) {
            emit(&mut line);
        }
        after_cr = ending == Some(b'\r');
        let used = text.len() + usize::from(ending.is_some());
        reader.consume(used);
    }
    if !line.is_empty() {
        emit(&mut line);
    }
    Ok(())
}
