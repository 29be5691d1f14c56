//! Reads a machine's `/proc`: directly on this machine, and through commands on another.
//!
//! No program has to be installed on a host, as its files are parsed here.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use procfs_core::FromRead;
use procfs_core::process::Stat;
use tokio_util::sync::CancellationToken;

use super::counters::{Counters, FILES};
use super::processes::Processes;
use crate::base::error::{Error, OrBlame, Result};
use crate::host::{Command, Host, process};
use crate::runtime::task_run::blocking;

const EVERY: Duration = Duration::from_secs(1);
/// A lost host must not hold up the end of a test for long.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// No file of a reading holds either of these.
const AFTER_FILE: u8 = 0x1f;
const AFTER_READING: u8 = 0x1e;
const MOST_READING_BYTES: usize = 4 << 20;
const LIST_PROCESSES: &str = "grep -asH '^Max file locks' /proc/[0-9]*/limits
cat /proc/[0-9]*/stat 2>/dev/null; true";

/// Prints the uptime and the [`FILES`]. It starts one process, as it runs every second.
fn print_counters() -> String {
    format!(
        r#"awk 'FNR == 1 && NR > 1 {{ printf "\037" }} 1; END {{ printf "\036" }}' /proc/uptime {}"#,
        FILES.join(" ")
    )
}

fn parse_printed(reading: &[u8]) -> Result<Counters> {
    let mut parts: Vec<_> = reading.split(|byte| *byte == AFTER_FILE).collect();
    // In a container the list of disks may be empty, and awk then prints nothing for it.
    if parts.len() == FILES.len() {
        parts.insert(3, b"");
    }
    let [uptime, stat, memory, disks, network] = parts[..] else {
        let said = String::from_utf8_lossy(&reading[..reading.len().min(200)]);
        return Err(Error::infrastructure(format!(
            "it printed `{}`",
            said.trim()
        )));
    };
    let uptime = String::from_utf8_lossy(uptime);
    let at = uptime.split(' ').next().unwrap_or_default().parse();
    let at = at.or_infrastructure("/proc/uptime")?;
    Counters::parse(at, [stat, memory, disks, network]).or_infrastructure("/proc")
}

async fn output_of(host: &dyn Host, script: &str, cancel: &CancellationToken) -> Result<Vec<u8>> {
    let (command, mut output) = (Command::new(script), Vec::new());
    let ran = tokio::time::timeout(ANSWER_WITHIN, host.run(&command, &mut output, cancel));
    ran.await.or_infrastructure("it does not answer")??;
    Ok(output)
}

pub(super) async fn counters(host: &dyn Host, cancel: &CancellationToken) -> Result<Counters> {
    if !host.is_local() {
        let output = output_of(host, &print_counters(), cancel).await?;
        return parse_printed(output.strip_suffix(&[AFTER_READING]).unwrap_or(&output));
    }
    static CLOCK: LazyLock<Instant> = LazyLock::new(Instant::now);
    let [stat, memory, disks, network] =
        FILES.map(|file| std::fs::read(file).or_infrastructure(file));
    let files = [&*stat?, &*memory?, &*disks?, &*network?];
    Counters::parse(CLOCK.elapsed().as_secs_f64(), files).or_infrastructure("/proc")
}

/// Gives `take` a reading every second, until `stop`. Readings that fail are left out.
pub(super) async fn keep_reading(
    host: &dyn Host,
    take: &mut (dyn FnMut(Counters) + Send),
    stop: &CancellationToken,
) {
    while stop
        .run_until_cancelled(tokio::time::sleep(EVERY))
        .await
        .is_some()
    {
        if host.is_local() {
            counters(host, stop).await.into_iter().for_each(&mut *take);
            continue;
        }
        // One command serves the whole test, as a new SSH session for each reading costs too much.
        let (print, pause) = (print_counters(), EVERY.as_secs());
        let command = Command::new(format!("while {print}; do sleep {pause}; done"));
        let mut readings = Readings {
            unfinished: Vec::new(),
            take,
        };
        let _ = host.run(&command, &mut readings, stop).await;
        return;
    }
}

struct Readings<'a> {
    unfinished: Vec<u8>,
    take: &'a mut (dyn FnMut(Counters) + Send),
}

impl Write for Readings<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == AFTER_READING) {
            self.unfinished.extend(piece);
            if let Some(reading) = self.unfinished.strip_suffix(&[AFTER_READING]) {
                parse_printed(reading).into_iter().for_each(&mut *self.take);
                self.unfinished.clear();
            }
        }
        self.unfinished.truncate(MOST_READING_BYTES);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) async fn processes(
    host: &dyn Host,
    families: &[u64],
    cancel: &CancellationToken,
) -> Result<Processes> {
    if host.is_local() {
        let families = families.to_vec();
        return blocking(move || Ok(Processes::new(process::all_with_marks(), &families))).await;
    }
    let output = output_of(host, LIST_PROCESSES, cancel).await?;
    let output = String::from_utf8_lossy(&output);
    let mark = |line: &str| {
        let (id, limits) = line
            .strip_prefix("/proc/")?
            .split_once("/limits:Max file locks")?;
        Some((
            id.parse().ok()?,
            limits.split_whitespace().next()?.parse().ok()?,
        ))
    };
    let marks: HashMap<i32, u64> = output.lines().filter_map(mark).collect();
    let stats = output.lines().filter(|line| !line.starts_with('/'));
    let stats = stats.filter_map(|line| Stat::from_read(line.as_bytes()).ok());
    let marked = stats.map(|stat| (marks.get(&stat.pid).copied(), stat));
    Ok(Processes::new(
        marked.map(|(mark, stat)| (stat, mark)),
        families,
    ))
}
