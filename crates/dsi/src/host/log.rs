//! Places for a command's output that stay small however much it prints.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

const HEAD_BYTES: usize = 32 << 20;
const TAIL_BYTES: usize = 4 << 20;

/// Keeps the last bytes written to it, in memory.
#[derive(Debug)]
pub struct Tail {
    bytes: VecDeque<u8>,
    capacity: usize,
    dropped: u64,
}

impl Tail {
    pub fn new(capacity: usize) -> Self {
        Self {
            bytes: VecDeque::new(),
            capacity,
            dropped: 0,
        }
    }

    pub fn text(&self) -> String {
        let (front, back) = self.bytes.as_slices();
        String::from_utf8_lossy(&[front, back].concat()).into_owned()
    }

    /// The last `count` lines that are not blank. Of a line that was redrawn to show progress,
    /// only its last text is kept.
    pub fn last_lines(&self, count: usize) -> String {
        let text = self.text();
        let lines: Vec<_> = text
            .lines()
            .filter_map(|line| line.rsplit('\r').find(|text| !text.trim().is_empty()))
            .collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }
}

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let kept = &bytes[bytes.len().saturating_sub(self.capacity)..];
        let excess = (self.bytes.len() + kept.len()).saturating_sub(self.capacity);
        self.bytes.drain(..excess);
        self.bytes.extend(kept);
        self.dropped += (excess + bytes.len() - kept.len()) as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A log file that holds the first 32 MiB and the last 4 MiB of what is written to it.
#[derive(Debug)]
pub struct CappedLog {
    file: File,
    head_left: usize,
    tail: Tail,
}

impl CappedLog {
    /// Creates the file and its directory.
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::with_limits(path, HEAD_BYTES, TAIL_BYTES)
    }

    fn with_limits(path: &Path, head: usize, tail: usize) -> io::Result<Self> {
        if let Some(directory) = path.parent() {
            fs::create_dir_all(directory)?;
        }
        Ok(Self {
            file: File::create(path)?,
            head_left: head,
            tail: Tail::new(tail),
        })
    }

    /// Writes the tail, which until now was held back.
    pub fn finish(mut self) -> io::Result<()> {
        if self.tail.dropped > 0 {
            let dropped = self.tail.dropped;
            writeln!(self.file, "\n[perflane left out {dropped} bytes of output]")?;
        }
        self.file.write_all(self.tail.bytes.make_contiguous())
    }
}

impl Write for CappedLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (head, rest) = bytes.split_at(bytes.len().min(self.head_left));
        self.file.write_all(head)?;
        self.head_left -= head.len();
        self.tail.write_all(rest)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(chunks: &[&str]) -> String {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("new/output.log");
        let mut log = CappedLog::with_limits(&path, 4, 3).unwrap();
        for chunk in chunks {
            log.write_all(chunk.as_bytes()).unwrap();
        }
        log.finish().unwrap();
        fs::read_to_string(path).unwrap()
    }

    #[test]
    fn the_last_lines_leave_out_blanks_and_redrawn_progress() {
        let mut tail = Tail::new(100);
        tail.write_all(b"first\nstarted\r\n\n1%\r  \r2%\r  \r")
            .unwrap();
        assert_eq!(tail.last_lines(2), "started\n2%");
    }

    #[test]
    fn output_within_the_cap_is_kept_whole() {
        assert_eq!(logged(&["ab", "cdefg"]), "abcdefg");
    }

    #[test]
    fn output_over_the_cap_keeps_head_and_tail_and_says_what_is_missing() {
        assert_eq!(
            logged(&["abcdefghijk", "l", "mn"]),
            "abcd\n[perflane left out 7 bytes of output]\nlmn"
        );
    }
}
