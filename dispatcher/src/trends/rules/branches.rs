//! Which branches may be the mainline of a patch.

use perflane_fleet::records::Base;

use crate::intake::short_branch;

/// A patch that names its base branch is compared with no other named branch. One whose base
/// was guessed forked from the default branch, so release branches are left out.
pub(crate) fn candidates(
    branches: Vec<Option<String>>,
    own: &Option<String>,
    base: &Base,
) -> Vec<Option<String>> {
    let own_is_first = base.branch.is_none() && !base.guessed;
    let mut branches = ranked(branches, if own_is_first { own } else { &base.branch });
    if base.branch.is_some() {
        branches.retain(|branch| short(branch) == short(&base.branch) || branch.is_none());
        branches.truncate(1);
    } else if base.guessed {
        branches.retain(|branch| !short(branch).is_some_and(is_release));
    }
    branches
}

pub(crate) fn ranked(
    mut branches: Vec<Option<String>>,
    first: &Option<String>,
) -> Vec<Option<String>> {
    branches.sort_by_key(|branch| match short(branch) {
        Some(_) if branch == first => 0,
        name @ Some(_) if name == short(first) => 1,
        Some("main" | "master") => 2,
        Some("trunk" | "develop") => 3,
        None => 4,
        Some(name) if !is_release(name) => 5,
        Some(_) => 6,
    });
    branches
}

/// A CI job may have recorded its history under a name such as `origin/main`.
fn short(branch: &Option<String>) -> Option<&str> {
    branch.as_deref().map(short_branch)
}

/// Such as `release/2.0`, `stable-7`, `v8.0` and `2.x`.
fn is_release(branch: &str) -> bool {
    let version = branch.strip_prefix('v').unwrap_or(branch);
    let is_version = version.starts_with(|c: char| c.is_ascii_digit()) && version.contains('.');
    is_version
        || ["release", "rel-", "rel/", "stable", "maint", "hotfix"]
            .iter()
            .any(|start| branch.starts_with(start))
}
