//! Telemetry, profiles, and what `explain` makes of them.

mod differences;
pub(crate) mod profiles;
mod telemetry;

use serde_json::{Value, json};

use crate::rig::Rig;

/// Runs a build of one task, which must pass.
#[track_caller]
pub(crate) fn run(rig: &Rig, mut task: Value, flags: &[&str]) -> Value {
    task["name"] = "t".into();
    rig.write(
        "b.yml",
        json!({"project": "p", "tasks": [task]}).to_string(),
    );
    rig.json(0, &[&["run", "b.yml"], flags].concat())
}

pub(crate) fn id(build: &Value) -> &str {
    build["id"].as_str().unwrap()
}

/// The differences of one kind, or of all, each as `name: baseline -> value`.
fn differences(rig: &Rig, builds: &[&Value], kind: Option<&str>) -> Vec<String> {
    let ids = Vec::from_iter(builds.iter().map(|build| id(build)));
    let explanation = rig.json(0, &[&["explain"], &ids[..]].concat());
    let all = explanation["differences"].as_array().unwrap().iter();
    let line = |one: &Value| {
        let [name, baseline, value] =
            ["name", "baseline", "value"].map(|key| one[key].as_str().unwrap_or("none"));
        format!("{name}: {baseline} -> {value}")
    };
    all.filter(|one| kind.is_none_or(|kind| one["kind"] == kind))
        .map(line)
        .collect()
}

/// One of the files that `fetch` gives for the first test.
fn fetched(rig: &Rig, build: &Value, name: &str) -> String {
    let (id, test) = (id(build), build["tests"][0]["name"].as_str().unwrap());
    if !rig.path(id).exists() {
        rig.expect(0, &["fetch", id, id]);
    }
    rig.read(&format!("{id}/observed/t/{test}/{name}"))
}
