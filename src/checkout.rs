//! What the git checkout in the current directory says about a build.

use std::process::{Command, Stdio};

use perflane_dispatcher::intake::{Overrides, repository_name};
use perflane_fleet::records::{Kind, Origin};

use crate::console::note;

/// None outside a checkout, and without git.
fn git(arguments: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    let output = git.args(arguments).stdin(Stdio::null()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    (output.status.success() && !text.is_empty()).then_some(text)
}

pub(crate) fn project() -> Option<String> {
    let remote = git(&["config", "--get", "remote.origin.url"]);
    repository_name(&remote.or_else(|| git(&["rev-parse", "--show-toplevel"]))?)
}

/// Fills in what neither the flags nor the build file say. Who names a revision, as CI does,
/// is not asking about the checkout.
pub(crate) fn describe(given: &mut Overrides, written: &Origin) {
    if given.revision.is_some() || written.revision.is_some() {
        return;
    }
    given.revision = git(&["rev-parse", "--verify", "--quiet", "HEAD"]);
    if given.revision.is_none() {
        return;
    }
    let head = git(&["symbolic-ref", "--quiet", "HEAD"]);
    let branch = head.and_then(|head| Some(head.strip_prefix("refs/heads/")?.to_owned()));
    let author = git(&["config", "user.email"])
        .or_else(|| git(&["config", "user.name"]))
        .or_else(|| std::env::var("USER").ok().filter(|user| !user.is_empty()));
    fill(&mut given.branch, &written.branch, branch);
    fill(&mut given.author, &written.author, author);
    // Even on the main branch it is someone's own try, which the trends must not count.
    fill(&mut given.kind, &written.kind, Some(Kind::Patch));
    if git(&["--no-optional-locks", "status", "--porcelain", "-uno"]).is_some() {
        note("the checkout has changes that its revision does not hold");
    }
}

fn fill<T>(given: &mut Option<T>, written: &Option<T>, found: Option<T>) {
    if given.is_none() && written.is_none() {
        *given = found;
    }
}
