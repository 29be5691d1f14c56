//! A service's logs and core files: finding new faults in them, and copying them to the reports.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use perflane_formats::results::excerpt;
use regex::Regex;

use super::instance::Instance;
use crate::base::error::{Blame, Error, Result};
use crate::host::{Command, Ending, Host, quote};
use crate::runtime::service::Fault;
use crate::runtime::task_run::TaskRun;

const QUOTED_LINES: usize = 5;
/// A longer line is matched in pieces of this size.
const LONGEST_LINE: usize = 1 << 20;
/// Where `system_setup` has the kernel write core files, unless its `core_pattern` is changed.
const TUNED_CORES: &str = "data/logs/";

/// The core files that were seen already, so that each fails one test. How far each log has been
/// read is noted on its host, where a stage that is run by hand finds it too.
#[derive(Default)]
pub(super) struct Progress {
    reported_cores: HashSet<Core>,
    collected_cores: HashSet<Core>,
}

struct LogFile {
    inode: u64,
    size: u64,
    path: String,
}

impl LogFile {
    async fn call(&self, run: &TaskRun, of: &Instance, function: &str) -> Result<String> {
        let path = quote(&of.dir.resolve(&self.path));
        let call = format!("{function} {} {path} {}", self.inode, self.size);
        of.call(run, &call, Blame::Infrastructure).await
    }

    async fn bytes_read(&self, run: &TaskRun, of: &Instance) -> Result<u64> {
        let printed = self.call(run, of, "bytes_read").await?;
        let bytes = printed.lines().last().and_then(|line| line.parse().ok());
        Ok(bytes.unwrap_or(0))
    }

    async fn mark_read(&self, run: &TaskRun, of: &Instance) -> Result<()> {
        self.call(run, of, "mark_read").await.map(drop)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Core {
    host: String,
    written_at: String,
    path: String,
}

impl Progress {
    /// The fatal lines and the core files that are new since the last call.
    pub(super) async fn new_faults(&mut self, run: &TaskRun, of: &Instance) -> Result<Vec<Fault>> {
        let mut faults = Vec::new();
        let patterns = of.spec.fatal()?;
        if !patterns.is_empty() {
            let mut matches = Matches::new(&patterns);
            for log in log_files(run, of).await? {
                let from = log.bytes_read(run, of).await?;
                if from < log.size {
                    matches.scan(run, of, &log, from).await?;
                    log.mark_read(run, of).await?;
                }
            }
            faults.extend(matches.describe(of).map(Fault::logged));
        }
        for core in cores(run, of).await? {
            let message = format!("{of} crashed and left the core file {}", core.path);
            faults.extend(
                self.reported_cores
                    .insert(core)
                    .then(|| Fault::logged(message)),
            );
        }
        Ok(faults)
    }

    /// Copies the logs, and the core files that no earlier call copied, to `<target>/<instance>/`.
    pub(super) async fn collect(
        &mut self,
        run: &TaskRun,
        of: &Instance,
        target: &Path,
    ) -> Result<()> {
        let folder = target.join(&of.name);
        let output = PathBuf::from(format!("{}.log", of.spec.id));
        for log in log_files(run, of).await? {
            let name = match place_in_reports(of, &log.path) {
                _ if log.path == of.dir.output() => output.clone(),
                // The service's own log may have the name that its output gets.
                name if name == output => Path::new("logs").join(name),
                name => name,
            };
            run.cancellable(of.dir.download(&log.path, &folder.join(name)))
                .await?;
        }
        for core in cores(run, of).await? {
            if !self.collected_cores.contains(&core) {
                let copy = folder.join(place_in_reports(of, &core.path));
                run.cancellable(of.dir.download(&core.path, &copy)).await?;
                self.collected_cores.insert(core);
            }
        }
        Ok(())
    }
}

/// Passes over all that is logged so far, such as the errors of a shutdown or of an earlier task.
pub(super) async fn skip_to_end(run: &TaskRun, of: &Instance) -> Result<()> {
    if of.spec.fatal()?.is_empty() {
        return Ok(());
    }
    of.call(run, "forget_read", Blame::Infrastructure).await?;
    for log in log_files(run, of).await? {
        log.mark_read(run, of).await?;
    }
    Ok(())
}

/// The path below the service's directory or its host's home, or else the whole path.
fn place_in_reports(of: &Instance, path: &str) -> PathBuf {
    let path = Path::new(path);
    let within = [of.dir.home(), of.dir.host.home()]
        .into_iter()
        .find_map(|top| path.strip_prefix(top).ok());
    let parts = within.unwrap_or(path).components();
    parts
        .filter(|part| matches!(part, Component::Normal(_)))
        .collect()
}

async fn log_files(run: &TaskRun, of: &Instance) -> Result<Vec<LogFile>> {
    let listing = of.call(run, &of.list_logs(), Blame::Infrastructure).await?;
    let parse = |line: &str| {
        let mut fields = line.splitn(3, ' ');
        Some(LogFile {
            inode: fields.next()?.parse().ok()?,
            size: fields.next()?.parse().ok()?,
            path: fields.next()?.to_owned(),
        })
    };
    let mut seen = HashSet::new();
    let logs = listing.split('\0').filter_map(parse);
    Ok(logs.filter(|log| seen.insert(log.path.clone())).collect())
}

async fn cores(run: &TaskRun, of: &Instance) -> Result<Vec<Core>> {
    let mut call = "list_cores".to_owned();
    if of.dir.may_tune() {
        let tuned = format!("{}/{TUNED_CORES}", of.dir.host.home());
        call += &format!(" {}", quote(&tuned));
    }
    let listing = of.call(run, &call, Blame::Infrastructure).await?;
    let cores = listing.split('\0').filter_map(|line| line.split_once(' '));
    let core = |(written_at, path): (&str, &str)| Core {
        host: of.dir.name().to_owned(),
        written_at: written_at.to_owned(),
        path: path.to_owned(),
    };
    Ok(cores.map(core).collect())
}

/// The lines that match any of a service's `fatal` patterns, in text that is written to it.
struct Matches<'a> {
    patterns: &'a [Regex],
    line: Vec<u8>,
    count: usize,
    quoted: Vec<String>,
}

impl<'a> Matches<'a> {
    fn new(patterns: &'a [Regex]) -> Self {
        Self {
            patterns,
            line: Vec::new(),
            count: 0,
            quoted: Vec::new(),
        }
    }

    async fn scan(&mut self, run: &TaskRun, of: &Instance, log: &LogFile, from: u64) -> Result<()> {
        let command = Command::new(format!(
            "exec <{} && tail -c +{} | head -c {}",
            quote(&of.dir.resolve(&log.path)),
            from + 1,
            log.size - from
        ));
        let ending = of.dir.host.run(&command, self, run.cancel()).await?;
        self.end_line();
        match ending {
            Ending::Exited(0) => Ok(()),
            Ending::Cancelled => Err(Error::cancelled()),
            _ => Err(Error::infrastructure(format!(
                "cannot read {} of {of}",
                log.path
            ))),
        }
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(&self.line);
        let line = line.trim_end_matches(['\r', '\n']);
        if !self.line.is_empty() && self.patterns.iter().any(|fatal| fatal.is_match(line)) {
            self.count += 1;
            if self.quoted.len() < QUOTED_LINES {
                self.quoted.push(excerpt(line));
            }
        }
        self.line.clear();
    }

    fn describe(&self, of: &Instance) -> Option<String> {
        let lines = match self.count {
            0 => return None,
            1 => "a fatal line".to_owned(),
            count => format!("{count} fatal lines"),
        };
        Some(format!("{of} logged {lines}:\n{}", self.quoted.join("\n")))
    }
}

impl Write for Matches<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece);
            if piece.ends_with(b"\n") || self.line.len() >= LONGEST_LINE {
                self.end_line();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_matched_whole_however_it_arrives() {
        let patterns = [Regex::new(r"^PANIC \d+$").unwrap()];
        let log = b"fine\nPANIC 1\r\nnot PANIC 2\n\xff\nPANIC 3";
        for size in 1..log.len() {
            let mut matches = Matches::new(&patterns);
            for piece in log.chunks(size) {
                matches.write_all(piece).unwrap();
            }
            matches.end_line();
            assert_eq!(matches.quoted, ["PANIC 1", "PANIC 3"]);
        }
    }
}
