//! What a build tests, what it is based on, and whether it joins the history.

use perflane_fleet::build_file::{BuildFile, check_name};
use perflane_fleet::records::{Base, Kind, Origin};

use super::Submission;
use crate::error::Error;

/// The submitter's values override the build file's.
pub(super) fn resolve(submission: &Submission, file: &BuildFile) -> Result<(Origin, Base), Error> {
    let mut origin = submission.origin.clone().over(file.origin.clone());
    let mut base = submission.base.clone();
    base.revision = base.revision.or(file.base.revision.clone());
    base.branch = base.branch.or(file.base.branch.clone());
    base.ancestors.truncate(Base::MOST_ANCESTORS);
    // A file's `base_branch` may serve mainline builds too, so it alone does not make a patch.
    let has_base = base.revision.is_some() || submission.base.branch.is_some();
    // A profiler slows a test down, which must not reach the trends by accident.
    if has_base || submission.against.is_some() || submission.profile {
        origin.kind = origin.kind.or(Some(Kind::Patch));
    }
    check(&origin, &base, file)?;
    Ok((origin, base))
}

/// Warns if the build's kind probably has an unintended effect on the trends.
pub(super) fn warning(origin: &Origin, submission: &Submission) -> Option<String> {
    let flag = match (origin.kind, &origin.tag) {
        (Some(Kind::Patch), Some(tag)) if submission.supplied.facts.is_empty() => {
            return Some(format!(
                "a patch joins no history, so `{tag}` will not be a release baseline"
            ));
        }
        (None, _) if submission.binary.is_some() => "--binary",
        (None, _) if !submission.set.is_empty() => "--set",
        _ => return None,
    };
    Some(format!(
        "this build has {flag} and no --kind, so its results join the mainline's history; \
         give --kind patch to keep them out, or --kind mainline if that is meant"
    ))
}

fn check(origin: &Origin, base: &Base, file: &BuildFile) -> Result<(), Error> {
    if origin.project.is_empty() {
        let cause = "`project` is missing; it names whose history and results these are";
        return Err(file.place("project").error(cause).into());
    }
    let fields = [
        ("project", Some(&origin.project)),
        ("revision", origin.revision.as_ref()),
        ("branch", origin.branch.as_ref()),
        ("author", origin.author.as_ref()),
        ("tag", origin.tag.as_ref()),
        ("base_revision", base.revision.as_ref()),
        ("base.named", base.named.as_ref()),
        ("base_branch", base.branch.as_ref()),
    ];
    let ancestors = base
        .ancestors
        .iter()
        .map(|one| ("base.ancestors", Some(one)));
    for (key, value) in fields.into_iter().chain(ancestors) {
        if let Some(Err(rule)) = value.map(|value| check_name(value)) {
            return Err(file.place(key).error(format!("`{key}` {rule}")).into());
        }
    }
    Ok(())
}
