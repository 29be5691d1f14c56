//! Finding marked processes and their descendants, and ending them.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

/// How long SIGKILL may take. Only a process stuck in the kernel needs longer.
const KILL_LIMIT: Duration = Duration::from_secs(10);

struct Process {
    id: i32,
    parent: i32,
    session: i32,
    mark: Option<u64>,
}

fn read(id: i32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The fields follow the program's name, which may itself hold spaces and brackets.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    // A zombie whose other threads are still exiting holds on to its files and ports.
    if matches!(*fields.first()?, "Z" | "X") && *fields.get(17)? == "1" {
        return None;
    }
    let limits = fs::read_to_string(format!("/proc/{id}/limits")).unwrap_or_default();
    let mark = limits
        .lines()
        .find_map(|line| line.strip_prefix("Max file locks"))
        .and_then(|values| values.split_whitespace().next()?.parse().ok());
    Some(Process {
        id,
        parent: fields.get(1)?.parse().ok()?,
        session: fields.get(3)?.parse().ok()?,
        mark,
    })
}

fn find(marks: &Range<u64>, session: Option<i32>) -> HashSet<i32> {
    let all: Vec<Process> = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| read(entry.ok()?.file_name().to_str()?.parse().ok()?))
        .collect();
    let mut found = HashSet::new();
    loop {
        let before = found.len();
        for process in &all {
            if process.mark.is_some_and(|mark| marks.contains(&mark))
                || Some(process.session) == session
                || found.contains(&process.parent)
            {
                found.insert(process.id);
            }
        }
        if found.len() == before {
            found.remove(&std::process::id().cast_signed());
            return found;
        }
    }
}

/// Ends the processes that carry one of `marks` or belong to `session`, and their descendants.
/// They get SIGTERM and `grace` to act on it, then SIGKILL. Blocks until they are gone.
///
/// The leader of `session` must not have been waited for, so that its id is still ours.
pub(super) fn end(marks: &Range<u64>, session: Option<i32>, grace: Duration) {
    let started = Instant::now();
    let mut warned = HashSet::new();
    let mut pause = Duration::from_millis(2);
    loop {
        let alive = find(marks, session);
        if alive.is_empty() {
            break;
        }
        if started.elapsed() > grace + KILL_LIMIT {
            tracing::warn!("processes {alive:?} could not be ended");
            break;
        }
        let out_of_grace = started.elapsed() >= grace;
        for id in alive {
            // An error means that the process has gone already.
            if out_of_grace {
                let _ = kill(Pid::from_raw(id), Signal::SIGKILL);
            } else if warned.insert(id) {
                let _ = kill(Pid::from_raw(id), Signal::SIGTERM);
            }
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(50));
    }
    if let Some(leader) = session {
        // All that can be done on a system without /proc.
        let _ = killpg(Pid::from_raw(leader), Signal::SIGKILL);
    }
}
