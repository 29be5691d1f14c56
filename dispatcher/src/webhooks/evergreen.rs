//! Evergreen's webhook, whose body is a bare version, patch, build or task.

use std::collections::BTreeMap;

use perflane_fleet::records::{Base, Kind};
use serde_json::Value;

use super::{Announcement, text};
use crate::intake::{Overrides, Supplied};

/// The headers are not signed, so the kind of object is read from the first of these keys in the
/// body.
const OBJECTS: [(&str, &str); 4] = [
    ("task", "/task_id"),
    ("patch", "/patch_id"),
    ("build", "/_id"),
    ("version", "/version_id"),
];

pub(crate) fn read(body: &Value) -> Result<Announcement, &'static str> {
    let get = |pointer| text(body, pointer);
    let found = OBJECTS.iter().find_map(|(o, key)| Some((*o, get(key)?)));
    let (object, id) = found.ok_or("the body is no Evergreen version, patch, build or task")?;
    let only_in = |wanted, value: Option<String>| value.filter(|_| object == wanted);
    let requester = get("/requester").or(get("/origin"));
    let kind = match (object, requester.as_deref().unwrap_or_default()) {
        ("patch", _)
        | (_, "patch" | "patch_request" | "github_pull_request" | "github_merge_request") => {
            Some(Kind::Patch)
        }
        (_, "gitter_request" | "commit") => Some(Kind::Mainline),
        _ => None,
    };
    let status = get("/status").unwrap_or_default();
    let revision = get("/revision").or(get("/git_hash"));
    let project_id = get("/project_id").or(get("/project"));
    let task = only_in("task", get("/display_name"));
    let execution = get("/execution");
    let origin = Overrides {
        project: get("/project_identifier").or(project_id.clone()),
        // For a pull request, the other fields name the target branch.
        revision: get("/github_patch_data/head_hash").or(revision.clone()),
        // A patch's `branch` holds the id of its project.
        branch: get("/github_patch_data/head_branch")
            .or(get("/branch_name"))
            .or(only_in("version", get("/branch"))),
        // A patch's `order` is its patch number, not a position in a branch.
        order: body["order"].as_i64().filter(|_| kind != Some(Kind::Patch)),
        author: get("/author_id").or(get("/author")),
        kind,
        tag: get("/triggered_by_git_tag/tag"),
    };
    let mut base = Base::default();
    if kind == Some(Kind::Patch) {
        base.revision.clone_from(&revision);
        base.branch = get("/github_patch_data/base_branch");
    }
    let identity = match object {
        // A restarted task has built a new binary, so it starts a new build.
        "task" => format!("task/{id}/{}", execution.as_deref().unwrap_or("0")),
        "build" => format!("build/{id}"),
        // A patch can arrive as a patch and as a version with the same id; both make one build.
        _ => format!("version/{id}"),
    };
    let facts = vec![
        ("version_id", get("/version_id").or(get("/version"))),
        ("build_id", get("/build_id").or(get("/_id"))),
        ("build_variant", get("/build_variant")),
        ("task_id", get("/task_id")),
        ("task_name", task.clone()),
        ("execution", execution),
        ("patch_id", get("/patch_id")),
        ("patch_number", get("/patch_number")),
        ("project_id", project_id),
        ("requester", requester),
        ("base_revision", revision),
    ];
    let succeeded = matches!(status.as_str(), "success" | "succeeded");
    Ok(Announcement {
        about: format!("{object} {id}"),
        identity: format!("evergreen/{identity}"),
        reason_to_ignore: (!succeeded).then(|| format!("its status is `{status}`, not `success`")),
        origin,
        base,
        task,
        supplied: Supplied {
            facts,
            parameters: parameters(body),
            ..Supplied::default()
        },
        ..Announcement::default()
    })
}

fn parameters(body: &Value) -> BTreeMap<String, String> {
    let pair = |entry| {
        Some((
            text(entry, "/key")?,
            text(entry, "/value").unwrap_or_default(),
        ))
    };
    let entries = body["parameters"].as_array().into_iter().flatten();
    entries.filter_map(pair).collect()
}
