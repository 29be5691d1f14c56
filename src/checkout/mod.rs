//! What the git checkout in the current directory says about a build.

mod tree;

use std::process::{Command, Stdio};

use perflane_dispatcher::bisection::{LOG_FORMAT, Revision, revisions_in_log};
use perflane_dispatcher::intake::{Overrides, Submission, repository_name, short_branch};
use perflane_fleet::build_file::BuildFile;
use perflane_fleet::records::{Base, Kind, Origin};

pub(crate) use self::tree::Tree;
use crate::console::note;
use crate::failure::Failure;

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

/// Fills in what neither the flags nor the build file say. If either gives a revision, as CI
/// does, the checkout may be of another commit and is not read.
pub(crate) fn describe(given: &mut Overrides, written: &Origin) {
    if given.revision.is_some() || written.revision.is_some() {
        return;
    }
    given.revision = commit("HEAD");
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
    // An untagged build of a checkout is a patch, even on the main branch, so trends ignore it.
    if given.tag.is_none() && written.tag.is_none() {
        fill(&mut given.kind, &written.kind, Some(Kind::Patch));
    }
    if git(&["--no-optional-locks", "status", "--porcelain", "-uno"]).is_some() {
        note("the checkout has changes that its revision does not hold");
    }
}

/// Finds where a patch left its base branch, or else the default branch. A CI job's checkout may be
/// too shallow to show that; the build then runs with a less exact baseline.
pub(crate) fn find_base(submission: &mut Submission, file: &BuildFile) {
    let (given, base) = (&submission.origin, &mut submission.base);
    let is_patch = match given.kind.or(file.origin.kind) {
        Some(kind) => kind == Kind::Patch,
        None => !base.is_empty() || file.base.revision.is_some(),
    };
    if !is_patch {
        return;
    }
    if let Some(name) = base.revision.clone().or(file.base.revision.clone()) {
        match commit(&name) {
            Some(hash) if hash.starts_with(&name) => base.ancestors = ancestors(&hash),
            Some(hash) => {
                set_revision(base, Some(hash));
                base.named = Some(name);
            }
            None => {}
        }
        return;
    }
    let tested = given.revision.as_ref().or(file.origin.revision.as_ref());
    let tested = tested.map_or("HEAD", String::as_str);
    let Some(branch) = base.branch.clone().or(file.base.branch.clone()) else {
        let fork = default_branch().and_then(|branch| merge_base(tested, &branch));
        set_revision(base, fork);
        base.guessed = base.revision.is_some();
        return;
    };
    set_revision(base, merge_base(tested, short_branch(&branch)));
    if base.revision.is_none() {
        note(format!(
            "warning: no checkout here shows where {tested} left `{branch}`; \
             fetch that branch, or give --base-revision"
        ));
    }
}

fn log(arguments: &[&str]) -> Option<String> {
    let command = ["log", "--no-show-signature", "--encoding=UTF-8", LOG_FORMAT];
    git(&[&command, arguments, &["--"]].concat())
}

/// The first parents from `good` to `bad`, with both.
pub(crate) fn first_parents(good: &str, bad: &str) -> Result<Vec<Revision>, Failure> {
    let resolve = |name| {
        commit(name).ok_or_else(|| {
            Failure::bad_input(match git(&["rev-parse", "--git-dir"]) {
                Some(_) => format!("this checkout has no commit `{name}`; fetch it first"),
                None => "this is no git checkout; list the revisions with --revisions FILE".into(),
            })
        })
    };
    let (oldest, newest) = (resolve(good)?, resolve(bad)?);
    let later = log(&[
        "--first-parent",
        "--reverse",
        &format!("{oldest}..{newest}"),
    ]);
    let logs = Vec::from_iter(log(&["--no-walk", &oldest]).into_iter().chain(later));
    revisions_in_log(&logs.join("\n"), good, bad).map_err(Failure::bad_input)
}

/// The commits that `names` stand for. None unless the checkout has them all.
pub(crate) fn commits(names: &[&str]) -> Option<Vec<Revision>> {
    let names: Vec<_> = names.iter().map(|n| format!("{n}^{{commit}}")).collect();
    let mut arguments = vec!["--no-walk=unsorted", "--end-of-options"];
    arguments.extend(names.iter().map(String::as_str));
    let log = log(&arguments)?;
    let found = log.lines().filter_map(Revision::from_log_line);
    let found: Vec<_> = found.map(|(commit, _)| commit).collect();
    (found.len() == names.len()).then_some(found)
}

pub(crate) fn commit(name: &str) -> Option<String> {
    let name = format!("{name}^{{commit}}");
    git(&[
        "rev-parse",
        "--verify",
        "--quiet",
        "--end-of-options",
        &name,
    ])
}

/// The branch itself, and its copies in the remotes that people use for the project's own
/// repository.
fn tips(branch: &str) -> Vec<String> {
    let places = ["refs/heads", "refs/remotes/origin", "refs/remotes/upstream"];
    places
        .iter()
        .filter_map(|place| commit(&format!("{place}/{branch}")))
        .collect()
}

fn default_branch() -> Option<String> {
    let head = git(&["symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"]);
    let remote = head
        .as_deref()
        .and_then(|head| head.strip_prefix("refs/remotes/origin/"));
    let mut names = remote
        .into_iter()
        .chain(["main", "master", "trunk", "develop"]);
    names.find(|name| !tips(name).is_empty()).map(str::to_owned)
}

/// With all copies of the branch at once, git gives the newest base, whichever copy is behind.
fn merge_base(tested: &str, branch: &str) -> Option<String> {
    let (tested, tips) = (commit(tested)?, tips(branch));
    let mut arguments = vec!["merge-base", &tested];
    arguments.extend(tips.iter().map(String::as_str));
    git(&arguments)
}

fn ancestors(hash: &str) -> Vec<String> {
    let count = format!("--max-count={}", Base::MOST_ANCESTORS);
    let listed = git(&["rev-list", "--first-parent", "--skip=1", &count, hash]);
    listed
        .iter()
        .flat_map(|text| text.lines())
        .map(str::to_owned)
        .collect()
}

fn set_revision(base: &mut Base, found: Option<String>) {
    base.ancestors = found.as_deref().map(ancestors).unwrap_or_default();
    base.revision = found;
}

fn fill<T>(given: &mut Option<T>, written: &Option<T>, found: Option<T>) {
    if given.is_none() && written.is_none() {
        *given = found;
    }
}
