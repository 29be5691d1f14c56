//! The files of other commits, in a temporary directory. Nothing is written to the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::git;
use crate::failure::Failure;

/// With these, git would leave files out, or write to the checkout's `.git`.
const SWITCHED_OFF: [&str; 4] = [
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
];

pub(crate) struct Tree {
    /// The checkout's top directory.
    top: PathBuf,
    scratch: TempDir,
}

impl Tree {
    /// None outside a checkout.
    pub(crate) fn new() -> Result<Option<Self>, Failure> {
        let Some(top) = git(&["rev-parse", "--show-toplevel"]) else {
            return Ok(None);
        };
        let scratch = tempfile::tempdir().map_err(Failure::infrastructure)?;
        let top = fs::canonicalize(top).map_err(Failure::infrastructure)?;
        let tree = Self { top, scratch };
        fs::create_dir(tree.files()).map_err(Failure::infrastructure)?;
        Ok(Some(tree))
    }

    fn files(&self) -> PathBuf {
        self.scratch.path().join("files")
    }

    /// Only the files that differ from the last commit are written again.
    pub(crate) fn switch_to(&self, commit: &str) -> Result<(), Failure> {
        let mut git = Command::new("git");
        git.args(SWITCHED_OFF.iter().flat_map(|setting| ["-c", setting]));
        git.arg("--work-tree").arg(self.files());
        git.args(["read-tree", "-u", "--reset", "--no-recurse-submodules"]);
        git.args(["--end-of-options", commit]);
        git.env("GIT_INDEX_FILE", self.scratch.path().join("index"));
        let ran = git.current_dir(&self.top).stdin(Stdio::null()).output();
        let ran = ran.map_err(Failure::infrastructure)?;
        match ran.status.success() {
            true => Ok(()),
            false => Err(Failure::infrastructure(format!(
                "git cannot read the files of {commit}: {}",
                String::from_utf8_lossy(&ran.stderr).trim()
            ))),
        }
    }

    /// Where the commit's version of a real path of the checkout is, if it has one.
    pub(crate) fn version_of(&self, path: &Path) -> Option<PathBuf> {
        let own = self.files().join(path.strip_prefix(&self.top).ok()?);
        own.canonicalize().ok()
    }

    /// A file below a directory of the checkout that git neither tracks nor ignores.
    pub(crate) fn untracked_below(directory: &Path) -> Option<String> {
        let place = directory.to_str()?;
        let listed = git(&["-C", place, "ls-files", "--others", "--exclude-standard"])?;
        listed.lines().next().map(str::to_owned)
    }
}
