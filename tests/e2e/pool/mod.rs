//! A pool that many teams share: kinds of worker, turns, flaky tests, secrets and usage.

pub(crate) mod broken;
mod flaky;
mod labels;
mod reports;
mod sharing;

use serde_json::{Value, json};

use crate::rig::Rig;

/// Writes `NAME.yml`, a build of project `p`.
pub(crate) fn write_build(rig: &Rig, name: &str, tasks: Value) -> String {
    let file = format!("{name}.yml");
    rig.write(&file, json!({"project": "p", "tasks": tasks}).to_string());
    file
}

/// Runs one task on the embedded state.
#[track_caller]
pub(crate) fn run(rig: &Rig, status: i32, mut task: Value) -> Value {
    task["name"] = json!("t");
    let file = write_build(rig, "b", json!([task]));
    rig.json(status, &["run", &file, "--workers=1"])
}
