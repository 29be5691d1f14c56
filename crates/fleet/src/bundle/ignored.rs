//! What git ignores. Git is asked, as only it knows which files are tracked despite a pattern.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A name that only a pattern for all of a directory's contents matches.
const ANY_FILE: &str = "perflane-any-file";

/// The ignored files and directories below `directory`. There are none outside a checkout or
/// without git, and none in a directory that is ignored as a whole: who names that one wants it.
pub(super) fn below(directory: &Path) -> Vec<PathBuf> {
    let is_checkout = directory.join(".git").exists();
    if !is_checkout && git(directory, &["check-ignore", "--quiet", ANY_FILE]).is_some() {
        return Vec::new();
    }
    let ignored = ["--others", "--ignored", "--exclude-standard", "--directory"];
    let listed = git(directory, &[&["ls-files", "-z"], &ignored[..]].concat());
    let listed = listed.unwrap_or_default();
    let names = listed.split(|byte| *byte == 0).filter(|n| !n.is_empty());
    let paths = names.map(|name| directory.join(OsStr::from_bytes(name)));
    let paths: Vec<_> = paths.collect();
    match paths.iter().any(|path| path == directory) {
        true => Vec::new(),
        false => paths,
    }
}

/// What git printed, if it succeeded.
fn git(directory: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    let mut git = Command::new("git");
    // In a git hook these describe the hook's directory, not this one.
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        git.env_remove(variable);
    }
    git.args(arguments).current_dir(directory);
    let output = git.stdin(Stdio::null()).output().ok()?;
    output.status.success().then_some(output.stdout)
}
