//! The only ways in which a test may decline to run. The crates' own tests include this file too.

#![allow(dead_code, reason = "each test binary uses a part of this file")]

use std::env;
use std::fmt::Display;
use std::path::PathBuf;

/// Skips for want of a program or a server. With `CI=true` the test fails instead, as a run that
/// could not install one would otherwise pass without testing it.
#[track_caller]
pub(crate) fn skip(reason: impl Display) {
    assert!(
        !env::var("CI").is_ok_and(|value| value == "true"),
        "{reason}. With CI=true this test may not be skipped"
    );
    skip_even_in_ci(reason);
}

/// Skips for want of what cannot be installed: outside data, a privilege or a kernel feature.
pub(crate) fn skip_even_in_ci(reason: impl Display) {
    eprintln!("skipped: {reason}");
}

/// Where `program` is on PATH. Skips if it is not.
#[track_caller]
pub(crate) fn installed(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path)
        .map(|dir| dir.join(program))
        .find(|file| file.is_file());
    if found.is_none() {
        skip(format!("{program} is not on PATH; see docs/testing.md"));
    }
    found
}

/// The address of the `AMQP`, `REDIS` or `MOTO` server that `tests/run` starts. Skips without one.
#[track_caller]
pub(crate) fn server_url(server: &str) -> Option<String> {
    let variable = format!("PERFLANE_TEST_{server}_URL");
    let url = env::var(&variable).ok();
    if url.is_none() {
        skip(format!("{variable} is not set; tests/run sets it"));
    }
    url
}

/// A folder of the outside data in `PERFLANE_CORPUS`. Skips without it, even in CI.
pub(crate) fn corpus(folder: &str) -> Option<PathBuf> {
    let root = env::var_os("PERFLANE_CORPUS").filter(|root| !root.is_empty());
    if root.is_none() {
        skip_even_in_ci("PERFLANE_CORPUS is not set");
    }
    Some(PathBuf::from(root?).join(folder))
}
