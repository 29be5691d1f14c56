//! Assertions and waits that every part of the suite uses.

use std::fs;
use std::path::Path;
use std::process::Output;
use std::time::{Duration, Instant};

#[allow(unused_imports, reason = "each test binary uses some of them")]
pub(crate) use crate::skip::{corpus, installed, server_url, skip, skip_even_in_ci};

#[track_caller]
pub(crate) fn expect(status: i32, output: &Output) -> String {
    let text = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(status), "{text}");
    text
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

/// How many live processes work under `dir` or, like a server that has forked, were given a file
/// there.
pub(crate) fn processes_in(dir: &Path) -> usize {
    let here = |entry: &fs::DirEntry| {
        let arguments = fs::read_to_string(entry.path().join("cmdline")).unwrap_or_default();
        arguments.contains(&format!("--config={}/", dir.display()))
            || fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(dir))
    };
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter(here)
        .count()
}

/// What `look` finds, once it finds anything.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, condition: impl Fn() -> bool) {
    eventually(what, || condition().then_some(()));
}

pub(crate) fn sorted(mut tests: Vec<String>) -> Vec<String> {
    tests.sort();
    tests
}
