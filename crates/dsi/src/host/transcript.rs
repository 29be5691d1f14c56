//! The log of one command: without secrets, and of bounded size.

use std::io::{self, Write};
use std::path::Path;

use perflane_formats::results::Reader;

use crate::base::error::{OrBlame, Result};
use crate::config::redact::{Redactor, Stream};
use crate::host::{CappedLog, Tail};

pub(crate) struct Transcript {
    redactor: Stream,
    log: CappedLog,
    tail: Tail,
    /// Masks `tail`, which is kept unmasked because the stream withholds an unfinished line.
    tail_redactor: Redactor,
    /// They get all of the output, before anything is masked or cut.
    pub(crate) readers: Vec<Reader>,
}

impl Transcript {
    pub(crate) fn create(path: &Path, redactor: &Redactor) -> Result<Self> {
        Ok(Self {
            redactor: redactor.stream(),
            log: CappedLog::create(path)
                .or_infrastructure(format!("cannot write {}", path.display()))?,
            tail: Tail::new(16 << 10),
            tail_redactor: redactor.clone(),
            readers: Vec::new(),
        })
    }

    /// The end of the output, short enough for a message.
    pub(crate) fn last_lines(&self) -> String {
        let mut end = Tail::new(2 << 10);
        let _ = end.write_all(self.tail_redactor.text(&self.tail.text()).as_bytes());
        end.last_lines(10)
    }

    pub(crate) fn finish(self, footer: &str) -> Result<()> {
        let Self {
            mut redactor,
            mut log,
            ..
        } = self;
        let rest = [redactor.finish().as_slice(), footer.as_bytes()].concat();
        log.write_all(&rest)
            .and_then(|()| log.finish())
            .or_infrastructure("cannot finish a log")
    }
}

impl Write for Transcript {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for reader in &mut self.readers {
            reader.write_all(bytes)?;
        }
        self.tail.write_all(bytes)?;
        self.log.write_all(&self.redactor.push(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.log.flush()
    }
}
