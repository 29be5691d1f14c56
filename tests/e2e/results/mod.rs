//! Metrics of plain tasks: from what a command prints or writes to a build's JSON.

mod declared;
mod printed;

use serde_json::{Value, json};

use crate::rig::Rig;

/// Runs a build of the one `task`, which must give the exit `status`, and returns its first test.
#[track_caller]
fn run_task(rig: &Rig, status: i32, mut task: Value, flags: &[&str]) -> Value {
    task["name"] = "t".into();
    rig.write(
        "b.yml",
        json!({"project": "p", "tasks": [task]}).to_string(),
    );
    rig.json(status, &[&["run", "b.yml"], flags].concat())["tests"][0].take()
}

/// A recorded output of a real tool.
fn sample(path: &str) -> String {
    crate::rig::shipped(&format!("crates/formats/samples/results/{path}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
