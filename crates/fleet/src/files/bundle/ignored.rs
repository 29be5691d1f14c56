//! What git ignores. Git is asked, as only it knows which files are tracked despite a pattern.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// What people commit to keep a directory whose contents are ignored.
const PLACEHOLDERS: [&[u8]; 3] = [b".gitignore", b".gitkeep", b".keep"];

/// The ignored files and directories below `directory`. There are none outside a checkout or
/// without git. A directory that is ignored as a whole has none either, as it was listed
/// explicitly.
pub(super) fn below(directory: &Path) -> Vec<PathBuf> {
    let is_checkout = directory.join(".git").exists();
    if !is_checkout && is_all_ignored(directory) {
        return Vec::new();
    }
    let names = list(directory, &["--others", "--ignored", "--directory"]).into_iter();
    let paths = names.map(|name| directory.join(OsStr::from_bytes(&name)));
    let paths: Vec<_> = paths.collect();
    // Git lists the directory itself when it is all ignored and its `.git` is no repository.
    match paths.iter().any(|path| path == directory) {
        true => Vec::new(),
        false => paths,
    }
}

/// Whether all in `directory` is ignored, not counting placeholders and files that were added
/// despite a pattern.
fn is_all_ignored(directory: &Path) -> bool {
    let forced = list(directory, &["--cached", "--ignored"]);
    let forced: HashSet<_> = forced.into_iter().collect();
    let mut kept = list(directory, &["--cached", "--others"]).into_iter();
    kept.all(|name| forced.contains(&name) || PLACEHOLDERS.contains(&&name[..]))
}

fn list(directory: &Path, flags: &[&str]) -> Vec<Vec<u8>> {
    let command = ["ls-files", "-z", "--exclude-standard"];
    let listed = git(directory, &[&command[..], flags].concat()).unwrap_or_default();
    let names = listed.split(|byte| *byte == 0).filter(|n| !n.is_empty());
    names.map(<[u8]>::to_vec).collect()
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
